//! Each quota is reached, stops only its own app, and lets go when there is room again.

use serde_json::{Value, json};

use crate::support::datastore::*;
use crate::support::*;

async fn with_a_neighbour(config: &str) -> Node {
    let node = Node::serving(config, App::of("probe", "")).await;
    node.deploy("other", &App::of("probe", ""), &[]).await.unwrap();
    node
}

async fn used(node: &Node, resource: &str) -> u64 {
    let all = node.listing("quotas").await;
    all.iter().find(|quota| quota["resource"] == resource).unwrap()["used"].as_u64().unwrap()
}

#[tokio::test]
async fn storage_stops_every_kind_of_write_but_no_read_or_delete() {
    let node = with_a_neighbour("[quotas]\nstorage = '3 MiB'").await;
    let api = node.api("app");
    api.shell("create 't', 'f'; put 't', 'a', 'f:q', 'kept'").await.unwrap();
    api.put([entity("Item", 1, &[]), entity("Item", 2, &[])]).await;
    let blob = node.json("app/blobs/write/4000000").await;
    let write = async || api.commit([json!({"upsert": entity("Item", 3, &[])})]).await;
    assert_has(eventually("the quota is reached", async || write().await.err()).await, "storage quota");
    assert!((4_000_000..4_100_000).contains(&used(&node, "storage").await));
    assert_has(node.gale("quotas").await.unwrap(), "used up");

    assert_has(api.shell("put 't', 'b', 'f:q', 'more'").await.unwrap_err(), "storage quota");
    assert_has(node.json("app/blobs/write/10").await.to_string(), "OverQuota");
    assert_has(node.add_task(json!({"path": "/work"})).await.to_string(), "OverQuota");
    assert_eq!(
        [node.get("app/data/increment").await.status(), node.get("other/data/increment").await.status()],
        [503, 200]
    );
    assert!(api.get(key("Item", 1)).await.is_some());
    api.commit([json!({"delete": key("Item", 2)})]).await.unwrap();
    api.shell("deleteall 't', 'a'").await.unwrap();

    node.text(&format!("app/blobs/delete/{}", blob["key"].as_str().unwrap())).await;
    eventually("there is room again", async || write().await.ok()).await;
}

#[tokio::test]
async fn cpu_time_runs_out_for_the_day_and_a_restart_does_not_give_it_back() {
    let mut node = with_a_neighbour("").await;
    node.gale("quotas set --cpu 300ms").await.unwrap();
    let refused = eventually("the quota is reached", async || {
        Some(node.get("app/burn/20").await).filter(|it| it.status() == 503)
    })
    .await;
    assert_has(refused.text().await.unwrap(), "quota of CPU time");
    assert!(used(&node, "cpu").await >= 300);
    assert_eq!(node.text("other/burn/20").await, "");

    node.signal(rustix::process::Signal::TERM);
    node.process.wait().await.unwrap();
    let node = Node::start_in(node.home).await;
    assert!(used(&node, "cpu").await >= 300);
    assert_eq!(node.get("app/").await.status(), 503);
    node.gale("quotas set --cpu none").await.unwrap();
    assert_eq!(node.text("app/").await, "one");
}

#[tokio::test]
async fn memory_is_refused_past_the_quota() {
    let node = with_a_neighbour("").await;
    node.gale("quotas set --memory 64MiB").await.unwrap();
    let _held = node.occupy("/hold/40").await;
    assert!(used(&node, "memory").await > 40 << 20);
    assert_eq!(
        [node.get("app/hold/40").await.status(), node.get("other/hold/80").await.status()],
        [503, 200]
    );
    assert_has(node.logs("app").await, "used up its 64 MiB of memory");
    node.gale("quotas set --memory default").await.unwrap();
    assert_eq!(node.get("app/hold/40").await.status(), 200);
}

#[tokio::test]
async fn logs_and_mail_stop_while_requests_go_on() {
    let node = with_a_neighbour("").await;
    node.gale("quotas set --logs 4KiB --mail 1").await.unwrap();
    let letter = || json!({"to": ["zoe@a.example"], "subject": "Hello", "text": "Hello"});
    node.send_mail(letter()).await.unwrap();
    assert_has(node.send_mail(letter()).await.unwrap_err(), "OverQuota");
    for app in ["app", "other"] {
        for text in ["x".repeat(1000), "y".repeat(3000), "last".into()] {
            node.text(&format!("{app}/log/{text}")).await;
        }
    }
    let log = node.logs("app").await;
    assert!(log.contains("used up its quota of logs") && !log.contains("last"), "{log}");
    assert_has(node.logs("other").await, "last");
    assert!(used(&node, "logs").await >= 4096 && used(&node, "mail").await == 1);

    for (flags, cause) in
        [("--storage 10", "with its unit"), ("--cpu soon", "90m"), ("--memory 1MiB", "at least 16")]
    {
        assert_has(node.gale(&format!("quotas set --logs none {flags}")).await.unwrap_err(), cause);
    }
    let limits: Vec<Value> =
        node.listing("quotas").await.iter().map(|quota| quota["limit"].clone()).collect();
    assert_eq!((&limits[0], &limits[3..]), (&Value::Null, &[json!(1), json!(4096)][..]));
}
