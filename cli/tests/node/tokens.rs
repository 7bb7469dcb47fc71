//! Tokens for one app, and their rights to its tables.

use gale_wire::bigtable::proto::{self, row_filter::Filter};
use serde_json::Value;
use tonic::Code::{self, PermissionDenied, Unauthenticated};

use crate::support::bigtable::*;
use crate::support::datastore::*;
use crate::support::*;

/// With its id.
async fn token(node: &Node, rights: &str) -> (Api, String) {
    let made: Value =
        serde_json::from_str(&node.gale(format!("tokens create --json {rights}").trim()).await.unwrap())
            .unwrap();
    (
        Api { token: made["token"].as_str().map(String::from), ..node.api("app") },
        made["id"].as_str().unwrap().into(),
    )
}

fn code<T>(outcome: Result<T, tonic::Status>) -> Code {
    outcome.err().map_or(Code::Ok, |status| status.code())
}

#[tokio::test]
async fn a_token_reads_and_writes_only_its_families() {
    let node = Node::serving("", App::of("plain", "")).await;
    let setup = "create 't', 'open', 'secret', 'log'; create 'other', 'open'
        put 't', 'a', 'open:q', 'hello', 1; put 't', 'a', 'secret:q', 'pin'; put 't', 'b', 'secret:q', 'pin'";
    node.api("app").shell(setup).await.unwrap();
    let (api, _) = token(&node, "--read t:open --write t:log").await;
    let tables = api.tables().await;

    assert_eq!(
        tables.read(tables.all_of("t")).await.unwrap(),
        [("a".into(), "open:q".into(), 1000, b"hello".into())]
    );
    // Nor can a filter or a predicate tell what the other families hold.
    let has_pin = || proto::RowFilter { filter: Some(Filter::ValueRegexFilter("pin".into())) };
    let then = Some(Box::default());
    let condition = proto::row_filter::Condition {
        predicate_filter: Some(has_pin().into()),
        true_filter: then,
        false_filter: None,
    };
    assert_eq!(tables.filtered("t", Filter::Condition(condition.into())).await.unwrap(), []);
    let request = proto::CheckAndMutateRowRequest {
        table_name: tables.name("t"),
        row_key: "a".into(),
        predicate_filter: Some(has_pin()),
        true_mutations: vec![set("log:q", 0, "")],
        false_mutations: vec![],
    };
    assert!(
        !tables
            .call::<proto::CheckAndMutateRowResponse>("CheckAndMutateRow", request)
            .await
            .unwrap()
            .predicate_matched
    );

    tables.mutate("t", "a", vec![set("log:q", 0, "mine")]).await.unwrap();
    let refusals = [
        code(tables.mutate("t", "a", vec![set("log:q", 0, "overwritten"), set("open:q", 0, "")]).await),
        code(tables.mutate("t", "a", vec![delete_row()]).await),
        code(tables.increment("t", "a", "log").await),
        code(tables.read(tables.all_of("other")).await),
        code(tables.read(tables.all_of("absent")).await),
        code(tables.create("new", &["f"]).await),
    ];
    assert_eq!(refusals, [PermissionDenied; 6]);
    for command in [
        "drop 't'",
        "truncate 't'",
        "alter 't', 'delete' => 'secret'",
        "get_splits 't'",
        "flush 't'",
        "describe 'other'",
    ] {
        assert_has(api.shell(command).await.unwrap_err(), "the token may not");
    }
    assert_eq!(api.shell("list").await.unwrap(), "TABLE\nt\n1 row(s)\n");
    assert_has(api.gql("SELECT *").await.unwrap_err(), "403 PERMISSION_DENIED");
    assert_has(node.api("app").shell("get 't', 'a', 'log'").await.unwrap(), "value=mine");
}

#[tokio::test]
async fn a_token_is_for_one_apps_data_and_ends_when_it_is_revoked_or_the_app_is_deleted() {
    let node = Node::serving("", App::of("plain", "")).await;
    node.deploy("shop", &App::of("plain", ""), &[]).await.unwrap();
    let ((api, id), (kept, _)) = (token(&node, "--name ci").await, token(&node, "").await);
    api.shell("create 't', 'f'").await.unwrap();
    api.put([entity("Task", 1, &[])]).await;
    assert_eq!(node.api("shop").shell("list").await.unwrap(), "TABLE\n0 row(s)\n");
    for project in ["shop", "absent"] {
        assert_eq!(code(api.of(project).tables().await.create("t", &[]).await), PermissionDenied);
        assert_has(api.of(project).gql("SELECT *").await.unwrap_err(), "not for the app");
    }
    let holder = Remote { token: api.token.clone().unwrap(), ..node.remote.clone() };
    assert_eq!(holder.ask("apps").await, Value::Array(vec![]));
    for line in ["tokens create", "logs"] {
        assert_has(holder.gale(line).await.unwrap_err(), "needs the role");
    }
    let listed = node.gale("tokens list").await.unwrap();
    assert_has(listed, &format!("{id}  ci    read *, write *, manage tables, datastore in app"));

    let read = async |api: &Api| {
        let tables = api.tables().await;
        code(tables.read(tables.all_of("t")).await)
    };
    assert_eq!(
        [read(&api).await, read(&Api { token: None, ..api.clone() }).await],
        [Code::Ok, Unauthenticated]
    );
    node.gale(&format!("tokens revoke {id}")).await.unwrap();
    assert_eq!([read(&api).await, read(&kept).await], [Unauthenticated, Code::Ok]);

    run(&mut node.command(&["apps", "delete", "app"])).await.unwrap();
    node.deploy("app", &App::of("plain", ""), &[]).await.unwrap();
    assert!(matches!(read(&kept).await, PermissionDenied | Unauthenticated));
    assert_eq!(read(&node.api("app")).await, Code::NotFound);
}
