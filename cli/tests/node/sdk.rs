//! The Rust SDK, inside a real guest.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn contended_transactions_are_retried_until_each_has_counted_once() {
    let node = Node::serving("", App::of("probe", "")).await;
    let client = async |_| {
        let mut seen = Vec::new();
        for _ in 0..10 {
            seen.push(node.json("app/data/increment").await.as_i64().unwrap());
        }
        seen
    };
    let mut seen = futures_util::future::join_all((0..32).map(client)).await.concat();
    seen.sort();
    assert_eq!(seen, (1..=320).collect::<Vec<_>>());
}

#[tokio::test]
async fn datastore_does_what_its_functions_say() {
    let node = Node::start().await;
    let cases = [
        ("older-struct", json!([[2, "2020-02-03T04:05:06Z"], 1, true])),
        ("family", json!([true, true, [1, 2], [null, 2]])),
        ("types", json!([true, true])),
        ("rollback", json!([true, 2, 2])),
        ("many", json!([2500, 2000, 400, 499, null, []])),
    ];
    for (name, expected) in cases {
        node.deploy(name, &App::of("probe", ""), &[]).await.unwrap();
        assert_eq!(node.json(&format!("{name}/data/{name}")).await, expected, "{name}");
    }
    assert_ne!(
        node.get("many/random").await.bytes().await.unwrap(),
        node.get("many/random").await.bytes().await.unwrap()
    );
}

/// Each of these routes makes its own assertions, and a failed one is in the log.
#[tokio::test]
async fn every_query_and_write_of_the_sdk_gives_what_it_promises() {
    let index = "indexes:\n- {kind: Book, properties: [{name: shelf}, {name: year, direction: desc}]}";
    let (node, app) = (Node::start().await, App::of("probe", "").with("index.yaml", index));
    let queries = ["filters", "projections", "paging", "totals", "gql", "mistakes", "nearest"];
    for name in queries.into_iter().chain(["changes", "conditions", "ids", "partitions", "moments"]) {
        node.deploy(name, &app, &[]).await.unwrap();
        let status = node.get(&format!("{name}/data/{name}")).await.status();
        assert!(status == 200, "{name}: {}", node.logs(name).await);
    }
}

#[tokio::test]
async fn a_panic_is_logged_with_its_message_line_and_request() {
    let node = Node::serving("", App::of("probe", "")).await;
    let page = node.get("app/panic").await.text().await.unwrap();
    assert!(!page.contains("gives up"));
    let line = include_str!("../guests/probe/src/lib.rs")
        .lines()
        .position(|line| line.contains("gives up"))
        .unwrap()
        + 1;
    let logs = node.logs("app").await;
    let entry = logs.lines().find(|entry| entry.contains("the probe gives up")).unwrap();
    assert_has(entry, &format!("src/lib.rs:{line}:"));
    assert_has(entry, &page.split_once("<small>Request ").unwrap().1[..16]);
}

#[tokio::test]
async fn each_message_has_the_id_of_its_own_request_and_stays_text() {
    let node = Node::serving("", App::of("probe", "")).await;
    node.text("app/log/one").await;
    node.text("app/log/two%1B%5B2J%0Aforged").await;
    assert_has(node.logs("app").await, "two\\u{1b}[2J\n    forged");
    let lines = run(&mut node.command(&["logs", "--app", "app", "--json"])).await.unwrap();
    let entries: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        entries.iter().map(|entry| &entry["level"]).collect::<Vec<_>>(),
        ["warning", "request", "warning", "request"]
    );
    let id = |place: usize| &entries[place]["request_id"];
    assert!(id(0) == id(1) && id(1) != id(2) && id(2) == id(3));
}
