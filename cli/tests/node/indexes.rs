//! Composite indexes, from `index.yaml` to the queries that they serve.

use std::fs;

use serde_json::json;

use crate::support::datastore::*;
use crate::support::*;

const QUERY: &str = "SELECT * FROM A WHERE odd = 1 ORDER BY n DESC LIMIT 2";
const INDEX: &str = "indexes:\n- kind: A\n  properties:\n  - name: odd\n  - name: n\n    direction: desc\n";

fn numbered(id: i64) -> serde_json::Value {
    entity("A", id, &[("odd", id % 2), ("n", id)])
}

async fn indexes(node: &Node, arguments: &[&str]) -> String {
    run(node.command(&["indexes", "--app", "app"]).args(arguments)).await.unwrap()
}

#[tokio::test]
async fn the_yaml_in_an_error_is_what_the_query_needs_and_a_deploy_waits_for_it() {
    let node = Node::serving("", App::of("probe", "")).await;
    let api = node.api("app");
    api.put((1..=5000).map(numbered)).await;
    let refusal = api.ids(QUERY).await.unwrap_err();
    assert_has(&refusal, "400 FAILED_PRECONDITION");
    let app = App::of("probe", "").with("index.yaml", &refusal[refusal.find("indexes:").unwrap()..]);

    let query_once_it_serves = async {
        let mut newest = 5001;
        while node.text("app/").await == "one" {
            newest += 2;
            api.put([numbered(newest - 2), numbered(newest)]).await;
        }
        assert_eq!(api.ids(QUERY).await, Ok(vec![newest, newest - 2]));
    };
    let deploy = async { node.deploy("app", &app, &["--version", "two"]).await.unwrap() };
    tokio::join!(deploy, query_once_it_serves);
    assert_has(indexes(&node, &["list"]).await, "A(odd, n desc)  ready");

    let node = Node::start_in(node.kill().await).await;
    assert_eq!(node.api("app").ids(QUERY).await.unwrap().len(), 2);
}

#[tokio::test]
async fn only_a_prune_removes_an_index_and_only_an_unlisted_one() {
    let node = Node::serving("", App::of("plain", "").with("index.yaml", INDEX)).await;
    let api = node.api("app");
    api.put((1..=3).map(numbered)).await;
    node.deploy("app", &App::of("plain", ""), &["--no-promote"]).await.unwrap();
    assert_has(indexes(&node, &["prune"]).await, "No index of app is unlisted");

    node.deploy("app", &App::of("plain", ""), &[]).await.unwrap();
    assert_has(indexes(&node, &["prune", "--dry-run"]).await, "Would remove A(odd, n desc)");
    assert_eq!(api.ids(QUERY).await, Ok(vec![3, 1]));
    assert_has(indexes(&node, &["prune"]).await, "Removed A(odd, n desc)");
    assert_has(api.ids(QUERY).await.unwrap_err(), "FAILED_PRECONDITION");
    eventually("it is erased", async || (indexes(&node, &["list", "--json"]).await == "[]\n").then_some(()))
        .await;

    api.commit([json!({"delete": key("A", 3)})]).await.unwrap();
    let app = App::of("plain", "").with("index.yaml", INDEX);
    run(node.command(&["deploy", "--app", "app"]).arg(app.0.path().join("index.yaml"))).await.unwrap();
    assert_has(indexes(&node, &["prune"]).await, "No index of app is unlisted");
    assert_eq!(api.ids(QUERY).await, Ok(vec![1]));
}

#[tokio::test]
async fn an_index_that_is_misspelled_or_cannot_be_built_stops_the_deploy() {
    let node = Node::serving("", App::of("probe", "")).await;
    let deploy =
        async |text: &str| node.deploy("app", &App::of("probe", "").with("index.yaml", text), &[]).await;
    assert_has(deploy(&INDEX.replace("direction", "direktion")).await.unwrap_err(), "index.yaml line 6");

    let many =
        json!({"arrayValue": {"values": (0..200).map(|n| json!({"integerValue": n})).collect::<Vec<_>>()}});
    node.api("app").put([json!({"key": key("A", 7), "properties": {"odd": many, "n": many}})]).await;
    assert_has(deploy(INDEX).await.unwrap_err(), "A(7)");
    assert_has(indexes(&node, &["list"]).await, "failed: ");
    assert_eq!(node.text("app/").await, "one");

    node.api("app").put([numbered(7)]).await;
    deploy(INDEX).await.unwrap();
    assert_eq!(node.api("app").ids(QUERY).await, Ok(vec![7]));
}

#[tokio::test]
async fn gale_dev_adds_what_a_query_needs_to_index_yaml() {
    let own = "indexes:\r\n  # Mine\r\n  - kind: B\r\n    ancestor: yes\r\n    properties: [{name: n}]";
    let (app, home) = (App::of("plain", "").with("index.yaml", own), tempfile::tempdir().unwrap());
    let (output, file) = (home.path().join("output"), app.0.path().join("index.yaml"));
    let mut command = gale(home.path());
    command.args(["dev", "--listen", "0", "--admin-listen", "0", "--api-listen", "0"]).current_dir(&app.0);
    let mut dev = spawn_into(&mut command, &output);
    let address = until_printed(&mut dev, &output, "DATASTORE_EMULATOR_HOST=", 1).await;
    until_printed(&mut dev, &output, "Serving at ", 1).await;
    let api = Api::at(address.split_whitespace().next().unwrap(), "any-project");
    api.put((1..=3).map(numbered)).await;
    for _ in 0..2 {
        assert_eq!(api.ids(QUERY).await, Ok(vec![3, 1]));
    }
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.starts_with(own) && text.matches("kind: A").count() == 1, "{text}");

    let node = Node::serving("", app).await;
    assert_eq!(node.api("app").ids(QUERY).await, Ok(vec![]));
}
