use std::path::Path;

use serde_json::json;

use crate::support::*;

const YEARLY: &str = "cron:
- {url: '/work?until=go', schedule: 1 of jan 00:00, description: slow}
- {url: '/work?answers=500', schedule: 1 of jan 00:00, timezone: Asia/Tokyo}
";

async fn urls(node: &Node) -> Vec<String> {
    node.listing("cron list").await.iter().map(|job| job["url"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn a_job_runs_on_time_as_cron_and_a_kill_does_not_repeat_it() {
    let handlers = "handlers:\n- {url: /work, script: auto, login: admin}\n- {url: /.*, script: auto}";
    let node = Node::serving("", App::of("probe", handlers)).await;
    // The next minute that leaves time to deploy.
    let second = jiff::Timestamp::now().as_second() + 10;
    let due = jiff::Timestamp::from_second(second - second % 60 + 60).unwrap();
    let cron = format!("cron: [{{url: /work, schedule: '{} * * * *'}}]", due.strftime("%M"));
    let file = App::of("probe", handlers).with("cron.yaml", cron);
    node.gale(&format!("deploy {}/cron.yaml", file.0.path().display())).await.unwrap();
    assert_eq!(node.listing("cron list").await[0]["next_run"], due.to_string());
    tokio::time::sleep(due.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default()).await;

    let call = &node.until_calls(1).await[0];
    let headers = &call["headers"];
    assert_eq!(
        json!([call["request"], headers["x-appengine-cron"], headers["x-appengine-user-ip"]]),
        json!(["GET /work", "true", "0.1.0.2"])
    );
    assert!(call["at"].as_i64().unwrap() >= due.as_microsecond());
    let ended = async || node.listing("cron list").await.pop().filter(|job| job["last_run"]["status"] == 200);
    let job = eventually("the run is recorded", ended).await;
    assert_eq!(job["next_run"], (due + jiff::SignedDuration::from_hours(1)).to_string());
    let node = node.restart("").await;
    assert_eq!(node.listing("cron list").await, [job]);
    node.gale("cron run").await.unwrap();
    assert_eq!(node.until_calls(2).await.len(), 2);
}

#[tokio::test]
async fn run_waits_for_the_job_and_does_not_overlap_it() {
    let node = Node::serving("", App::of("probe", "").with("cron.yaml", YEARLY)).await;
    let rival = async {
        node.until_calls(1).await;
        assert_has(node.gale("cron list").await.unwrap(), "running now");
        assert_has(node.gale("cron run /work?until=go").await.unwrap_err(), "does not overlap");
        node.get("app/marks/go").await;
    };
    assert_has(tokio::join!(node.gale("cron run slow"), rival).0.unwrap(), "answered 200 OK");
    assert_has(node.gale("cron run work?answers=500").await.unwrap_err(), "got 500 Internal Server Error");
    assert_has(node.gale("cron run /other").await.unwrap_err(), "no job /other; it has:");
    let job = &node.listing("cron list").await[1];
    assert_eq!(job["last_run"]["status"], 500);
    assert_has(job["next_run"].as_str().unwrap(), "-12-31T15:00:00Z");
}

#[tokio::test]
async fn only_a_promoted_deploy_changes_cron_and_queues() {
    let with = |name: &str| {
        let app = App::of("probe", "")
            .with("cron.yaml", format!("cron: [{{url: /{name}, schedule: every 9 hours}}]"));
        app.with("queue.yaml", format!("queue: [{{name: {name}, rate: 1/s}}]"))
    };
    let node = Node::serving("", with("first")).await;
    let before = (node.listing("cron list").await, node.listing("queues list").await);
    let second = with("second");
    let alone = format!("deploy {}/cron.yaml", second.0.path().display());
    assert_has(node.deploy("app", &second, &["--no-promote"]).await.unwrap(), "stay as they are");
    node.gale(&format!("{alone} --no-promote")).await.unwrap();
    node.deploy("app", &App::of("probe", "service: other"), &[]).await.unwrap();
    let refusal =
        node.deploy("app", &with("third").with("queue.yaml", "queue: [{name: a, rate: 5}]"), &[]).await;
    assert_has(refusal.unwrap_err(), "queue.yaml line 1");
    node.deploy("app", &with("first"), &[]).await.unwrap();
    assert_eq!((node.listing("cron list").await, node.listing("queues list").await), before);

    node.gale(&alone).await.unwrap();
    assert_eq!(urls(&node).await, ["/second"]);
    assert_has(node.deploy("app", &App::of("probe", ""), &[]).await.unwrap(), "no longer has a cron.yaml");
    assert!(urls(&node).await.is_empty() && node.listing("queues list").await.len() == 1);
}

#[tokio::test]
async fn next_prints_times_in_utc_with_no_node() {
    let next = async |arguments: &[&str]| {
        run(gale(Path::new("/nonexistent")).args(["cron", "next"]).args(arguments)).await
    };
    let from = "--from=2027-03-12T12:00:00+01:00";
    assert_eq!(
        next(&["every 90 minutes", from, "-n", "2"]).await.unwrap(),
        "2027-03-12T12:30:00Z\n2027-03-12T14:00:00Z\n"
    );
    let weekly = next(&["Every Friday 9:00", "--timezone", "US/Eastern", from, "-n2"]).await.unwrap();
    assert_eq!(weekly, "2027-03-12T14:00:00Z\n2027-03-19T13:00:00Z\n");
    assert_has(next(&["every 2 days"]).await.unwrap_err(), "`every 48 hours`");
    assert_has(next(&["@daily", "--timezone", "Mars/Base"]).await.unwrap_err(), "Mars/Base");
    assert_has(next(&["@daily", "--from", "tomorrow"]).await.unwrap_err(), "RFC 3339");
}
