//! The number of instances, on one node. The scheduler's own tests have the keys that need a CPU's
//! load or a wait to be just so.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

async fn deploy(node: &Node, id: &str, settings: &str) -> Result<String, String> {
    node.deploy(id, &App::of("probe", &format!("request_timeout: 1h\n{settings}")), &["--version", "one"])
        .await
}

#[tokio::test]
async fn each_key_changes_the_number_of_instances_for_twelve_requests() {
    let node = Node::configured("app_memory = '400 MiB'").await;
    let cases = [
        ("", 2, "aims at 6.0 for each"),
        ("automatic_scaling: {max_concurrent_requests: 4}", 5, "aims at 2.4"),
        (
            "automatic_scaling: {max_concurrent_requests: 4, target_throughput_utilization: 0.95}",
            4,
            "aims at 3.8",
        ),
        ("automatic_scaling: {max_concurrent_requests: 4, max_instances: 3}", 3, "at most 3"),
        ("automatic_scaling: {max_concurrent_requests: 4}\ninstance_class: F4_1G", 2, "no node has room"),
        ("automatic_scaling: {min_instances: 3}", 3, "`min_instances` is 3"),
        ("automatic_scaling: {min_idle_instances: 2}", 4, "`min_idle_instances` adds 2"),
        ("basic_scaling: {max_instances: 5}", 2, "aims at 10.0"),
        ("basic_scaling: {max_instances: 1}", 1, "a request came"),
        ("manual_scaling: {instances: 3}", 3, "`instances` is 3"),
    ];
    let mut crowds = Vec::new();
    for (number, (settings, count, reason)) in cases.into_iter().enumerate() {
        let app = format!("app{number}");
        deploy(&node, &app, settings).await.unwrap();
        crowds.push(node.crowd(&app, 12));
        node.until_decided(&app, reason).await;
        node.until_instances(&app, count).await;
    }
    for (number, (settings, count, _)) in cases.into_iter().enumerate() {
        assert_eq!(node.instances(&format!("app{number}")).await.len(), count, "{settings}");
    }
}

#[tokio::test]
async fn idle_instances_go_as_the_version_says() {
    let node = Node::configured("scale_down_after = '5m'").await;
    let cases = [
        ("usual", "automatic_scaling: {max_concurrent_requests: 4}", 5, 5),
        ("thrifty", "automatic_scaling: {max_concurrent_requests: 4, max_idle_instances: 1}", 5, 1),
        ("basic", "basic_scaling: {max_instances: 5, idle_timeout: 1s}", 2, 0),
    ];
    for (app, settings, busy, idle) in cases {
        deploy(&node, app, settings).await.unwrap();
        let crowd = node.crowd(app, 12);
        node.until_instances(app, busy).await;
        drop(crowd);
        node.until_instances(app, idle).await;
    }
    assert_eq!(node.instances("usual").await.len(), 5);
}

#[tokio::test]
async fn a_request_waits_for_min_pending_latency_before_it_gets_an_instance() {
    let node = Node::start().await;
    deploy(&node, "app", "automatic_scaling: {max_concurrent_requests: 1, min_pending_latency: 2s}")
        .await
        .unwrap();
    let (_first, began) = (node.occupy("/endless").await, Instant::now());
    assert_eq!(node.text("app/").await, "one");
    assert!(began.elapsed() >= Duration::from_secs(2));
}

#[tokio::test]
async fn an_app_starts_for_a_request_and_goes_back_to_nothing() {
    let node = Node::serving("scale_down_after = '3s'", App::of("probe", "")).await;
    assert_has(node.gale("instances list").await.unwrap(), "no instances");
    assert_eq!([node.text("app/count").await, node.text("app/count").await], ["1", "2"]);
    let instance =
        json!({"node": "local", "service": "default", "version": "one", "running": 0, "requests": 2});
    assert_eq!(node.instances("app").await, [instance]);
    node.until_decided("app", "from 1 to 0 instances: it has had no request for 3s").await;
    node.until_instances("app", 0).await;
    assert_eq!(node.text("app/count").await, "1");
    assert_has(node.gale("instances list").await.unwrap(), "a request came");
}

#[tokio::test]
async fn an_instance_is_warmed_up_before_its_first_request_if_the_app_asks() {
    let node = Node::serving("", App::of("probe", "")).await;
    let guarded = "handlers:\n- {url: /_ah/warmup, script: auto, login: admin}\n- {url: /.*, script: auto}";
    deploy(&node, "warm", &format!("inbound_services: [warmup]\n{guarded}")).await.unwrap();
    assert_eq!([node.text("app/is-warm").await, node.text("warm/is-warm").await], ["false", "true"]);
    assert_has(node.logs("warm").await, "GET /_ah/warmup 200");
    for path in ["warmup", "start", "stop/", "%73top"] {
        assert_eq!(node.get(&format!("app/_ah/{path}")).await.status(), 403, "{path}");
    }
}

#[tokio::test]
async fn manual_instances_are_told_when_they_start_and_stop() {
    let (mut node, app) = (Node::start().await, App::of("probe", "manual_scaling: {instances: 2}"));
    let count = async |node: &Node, line| node.logs("app").await.matches(line).count();
    for version in ["one", "two"] {
        node.deploy("app", &app, &["--version", version]).await.unwrap();
    }
    eventually("the old ones stop", async || (count(&node, "told to stop").await == 2).then_some(())).await;
    assert!(node.until_instances("app", 2).await.iter().all(|instance| instance["version"] == "two"));
    node.signal(Signal::TERM);
    assert!(node.process.wait().await.unwrap().success());
    let node = node.restart("").await;
    node.until_instances("app", 2).await;
    assert_eq!((count(&node, "/_ah/start 200").await, count(&node, "told to stop").await), (6, 4));
}

#[tokio::test]
async fn a_version_that_fails_to_start_is_backed_off_and_reported_until_it_starts() {
    let node = Node::serving("", App::of("probe", "")).await;
    let worker = "service: worker\nmanual_scaling: {instances: 1}\nenv_variables: {START_AFTER: mended}";
    assert_has(deploy(&node, "app", worker).await.unwrap(), "not all of its instances have started");
    let refusal = node.get("worker-dot-app/").await;
    assert_eq!((refusal.status().as_u16(), refusal.headers().contains_key("retry-after")), (503, true));
    node.until_decided("app", "it does not start on local: /_ah/start answered 500").await;
    let log = async || Some(node.logs("app").await).filter(|log| log.contains("next attempt is in 4s"));
    let log = eventually("the pause has doubled twice", log).await;
    assert_eq!(log.matches("/_ah/start 500").count(), log.matches("next attempt").count(), "{log}");
    node.text("app/cache/set/mended").await;
    node.until_decided("app", "it has started on local after all").await;
    assert_eq!(node.text("worker-dot-app/").await, "one");
}

#[tokio::test]
async fn past_its_maximum_an_app_queues_and_then_refuses_while_a_neighbour_serves() {
    let node = Node::start().await;
    deploy(&node, "app", "automatic_scaling: {max_instances: 1, max_concurrent_requests: 1}").await.unwrap();
    deploy(&node, "quiet", "").await.unwrap();
    let (occupant, began) = (node.occupy("/endless").await, Instant::now());
    let mut crowd = node.crowd("app", 50);
    assert_eq!(node.text("quiet/").await, "one");
    assert!(crowd.try_join_next().is_none());
    for refusal in crowd.join_all().await.into_iter().flatten() {
        assert_eq!((refusal.status().as_u16(), refusal.headers().contains_key("retry-after")), (503, true));
    }
    assert!(began.elapsed() >= Duration::from_secs(10));
    assert_eq!(node.logs("app").await.matches("no seat came free in 10s").count(), 50);
    drop(occupant);
    assert_eq!(node.text("app/").await, "one");
}

#[tokio::test]
async fn settings_that_cannot_be_met_are_refused_and_the_old_version_serves_on() {
    let node = Node::serving("app_sandboxes = 8", App::of("probe", "")).await;
    let cases = [
        ("automatic_scaling: {min_instances: 3, max_instances: 2}", "at most `max_instances`"),
        (
            "automatic_scaling: {min_instances: 9}",
            "`min_instances` in app.yaml asks for 9 instances, and there is room for 8",
        ),
        ("manual_scaling: {instances: 1000}", "there is room for 8"),
        ("manual_scaling: {instances: 1}\ninstance_class: F2", "a B class"),
    ];
    for (settings, cause) in cases {
        assert_has(node.deploy("app", &App::of("probe", settings), &[]).await.unwrap_err(), cause);
    }
    assert_eq!(node.text("app/").await, "one");
}

#[tokio::test]
async fn a_deploy_says_if_other_apps_leave_no_room_for_its_minimum() {
    let node = Node::configured("memory = '100 MiB'\napp_memory = '100 MiB'").await;
    let three = "automatic_scaling: {min_instances: 3}";
    assert!(!deploy(&node, "first", three).await.unwrap().contains("warning"));
    assert_has(deploy(&node, "second", three).await.unwrap(), "not all of its instances have started");
    node.until_decided("second", "it should have 3, but no node has room for more").await;
}
