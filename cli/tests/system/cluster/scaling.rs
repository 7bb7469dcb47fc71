//! Apps across real nodes that come and go.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use rustix::process::Signal;

use super::rig::Rig;
use crate::support::traffic::Traffic;
use crate::support::*;

/// Each has its cron table on one node, and this many leave no node without one but by rare chance.
const APPS_WITH_CRON: usize = 12;

async fn until_on_nodes(node: &Remote, count: usize) {
    let places =
        async || BTreeSet::from_iter(node.instances("app").await.iter().map(|one| one["node"].to_string()));
    eventually(&format!("the app is on {count} nodes"), async || {
        (places().await.len() == count).then_some(())
    })
    .await
}

/// Gives a time to come, at which each of the apps has a job due.
async fn deploy_cron_jobs(node: &Remote) -> Timestamp {
    let probe = App::of("probe", "");
    for number in 0..APPS_WITH_CRON {
        node.deploy(&format!("timed{number}"), &probe, &[]).await.unwrap();
    }
    let second = Timestamp::now().as_second() + 15;
    let due = Timestamp::from_second(second - second % 60 + 60).unwrap();
    let file = probe
        .with("cron.yaml", format!("cron: [{{url: /work, schedule: '{} * * * *'}}]", due.strftime("%M")));
    for number in 0..APPS_WITH_CRON {
        let mut deploy = node.command(&["deploy", "--app", &format!("timed{number}")]);
        run(deploy.arg(file.0.path().join("cron.yaml"))).await.unwrap();
    }
    due
}

async fn sleep_until_just_before(due: Timestamp) {
    let time = due.duration_since(Timestamp::now()) - SignedDuration::from_secs(1);
    tokio::time::sleep(Duration::try_from(time).expect("the jobs were deployed in time")).await
}

async fn assert_each_job_ran_once(node: &Remote) {
    for app in (0..APPS_WITH_CRON).map(|number| format!("timed{number}")) {
        let has_run = async || {
            run(&mut node.command(&["cron", "list", "--app", &app]))
                .await
                .ok()
                .filter(|job| job.contains("200 OK"))
        };
        eventually("the job's run is recorded", has_run).await;
        assert_eq!(node.json(&format!("{app}/calls")).await.as_array().unwrap().len(), 1, "{app}");
    }
}

#[tokio::test]
async fn an_app_spreads_to_three_nodes_and_back_to_none_and_outlives_the_scheduler() {
    let rig = &mut Rig::start(1, "scale_down_after = '3s'").await;
    let leader = rig.until_whole().await;
    let [one, other] = [1, 2].map(|step| rig.remote((leader + step) % 3));
    // The nodes share this machine's cores, so under the load one's compiler would get almost none.
    let on_every_node = App::of("probe", "automatic_scaling: {min_instances: 3}");
    one.deploy("app", &on_every_node, &[]).await.unwrap();
    until_on_nodes(&one, 3).await;

    // With so many seats, only the CPU can call for more instances.
    let app =
        App::of("probe", "automatic_scaling: {max_concurrent_requests: 1000, target_cpu_utilization: 0.5}");
    one.deploy("app", &app, &[]).await.unwrap();
    let trickle = Traffic::to([other.clone()], Method::GET, "app/");
    until_on_nodes(&one, 1).await;
    let load = Traffic::to(vec![one.clone(); 16], Method::GET, "app/burn/100");
    until_on_nodes(&one, 3).await;
    let all_serve = async || one.instances("app").await.iter().all(|one| one["requests"] != 0).then_some(());
    eventually("each instance has had requests", all_serve).await;
    other.until_decided("app", "it uses the CPU of").await;
    load.assert_none_failed().await;
    trickle.assert_none_failed().await;
    until_on_nodes(&other, 0).await;
    other.until_decided("app", "to 0 instances: it has had no request for 3s").await;

    one.deploy("app", &on_every_node, &[]).await.unwrap();
    until_on_nodes(&one, 3).await;
    let due = deploy_cron_jobs(&one).await;
    sleep_until_just_before(due).await;
    let load = Traffic::to([&one, &other].repeat(4).into_iter().cloned(), Method::GET, "app/burn/5");
    load.until_more_answers().await;
    rig.kill(leader).await;
    let is_new = |status: &serde_json::Value| {
        status["scheduler"].is_string() && status["scheduler"] != rig.address(leader)
    };
    rig.until_status((leader + 1) % 3, "there is a new scheduler", is_new).await;
    one.until_decided("app", &format!("the node {} has left", rig.address(leader))).await;
    load.assert_none_failed().await;
    assert_each_job_ran_once(&one).await;
}

#[tokio::test]
async fn a_node_that_was_paused_runs_no_job_and_serves_no_item_that_is_now_anothers() {
    let rig = Rig::start(1, "").await;
    let (paused, other) = (rig.remote(0), rig.remote(1));
    other.deploy("app", &App::of("probe", "automatic_scaling: {min_instances: 3}"), &[]).await.unwrap();
    let due = deploy_cron_jobs(&other).await;
    let keys = || (0..30).map(|number| format!("key{number}"));
    for key in keys() {
        other.text(&format!("app/cache/set/{key}")).await;
    }
    sleep_until_just_before(due).await;
    rig.signal(0, Signal::STOP);
    rig.until_gone(0).await;
    assert_each_job_ran_once(&other).await;
    other.text("app/cache/flush").await;
    rig.signal(0, Signal::CONT);
    for key in keys() {
        assert_ne!(paused.get(&format!("app/cache/get/{key}")).await.text().await.unwrap(), "kept");
    }
    rig.until_whole().await;
    assert_each_job_ran_once(&paused).await;
}

#[tokio::test]
async fn adding_draining_and_restarting_nodes_drops_no_request() {
    let mut rig = Rig::start(1, "").await;
    let app = App::of(
        "probe",
        "automatic_scaling: {min_instances: 3, max_concurrent_requests: 2, max_instances: 6}",
    );
    rig.remote(0).deploy("app", &app, &[]).await.unwrap();
    rig.remote(0).deploy("single", &App::of("probe", "manual_scaling: {instances: 1}"), &[]).await.unwrap();
    // POSTs, which no node may repeat.
    let traffic_through = |rig: &Rig, node| {
        ["app/text/10", "single/text/10", "app/marks/a"]
            .map(|place| Traffic::to(vec![rig.remote(node); 2], Method::POST, place))
    };
    for node in 0..3 {
        let traffic = traffic_through(&rig, (node + 1) % 3);
        let direct = rig.remote(node);
        let is_told_to_leave = async || {
            let answer = direct.request(Method::POST, "app/text/10").send().await.unwrap();
            answer.headers().get("connection").is_some_and(|value| value == "close").then_some(())
        };
        tokio::join!(rig.stop(node), eventually("its own clients are told to leave", is_told_to_leave));
        rig.launch(node);
        rig.until_whole().await;
        for each in traffic {
            each.assert_none_failed().await;
        }
    }

    let (traffic, crowd) = (traffic_through(&rig, 0), rig.remote(1).crowd("app", 6));
    rig.launch(3);
    let (front, new, drained) = (rig.remote(1), rig.address(3), rig.address(0));
    let has_served = async || {
        front.instances("app").await.into_iter().find(|one| one["node"] == new && one["requests"] != 0)
    };
    eventually("the new node takes load", has_served).await;
    drop(crowd);
    assert_has(rig.gale(1, &format!("cluster drain {drained}")).await.unwrap(), "is drained");
    for app in ["app", "single"] {
        let has_left =
            async || front.instances(app).await.iter().all(|one| one["node"] != drained).then_some(());
        eventually("the drained node has no instance", has_left).await;
    }
    for each in traffic {
        each.assert_none_failed().await;
    }
}
