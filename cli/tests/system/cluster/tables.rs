//! An app's table across nodes, one of which dies.

use super::rig::Rig;
use crate::support::bigtable::*;
use crate::support::datastore::Api;
use crate::support::*;

#[tokio::test]
async fn a_table_and_a_token_hold_on_every_node_and_outlive_one() {
    let mut rig = Rig::start(1, "").await;
    rig.remote(0).deploy("app", &App::of("probe", ""), &[]).await.unwrap();
    rig.remote(1).text("app/tables/fill/3000").await;
    let made: serde_json::Value =
        serde_json::from_str(&rig.remote(0).gale("tokens create --json").await.unwrap()).unwrap();
    let apis = [0, 1, 2]
        .map(|node| Api { token: made["token"].as_str().map(String::from), ..rig.remote(node).api("app") });
    apis[2].shell("create 'copy', 'f', SPLITS => ['01000', '02000']").await.unwrap();
    let count = async |api: &Api| {
        let tables = api.tables().await;
        for _ in 0..20 {
            tables.increment("probe", "counter", "f").await.unwrap();
        }
    };
    tokio::join!(count(&apis[0]), count(&apis[1]), count(&apis[2]));

    rig.kill(0).await;
    let is_whole = async || (apis[1].shell("count 'probe'").await.ok()? == "3001 row(s)\n").then_some(());
    eventually("the rows are back", is_whole).await;
    assert_eq!(apis[2].shell("get_counter 'probe', 'counter', 'f:q'").await.unwrap(), "COUNTER VALUE = 60\n");
    rig.remote(1).job("run copy_rows --param to=copy").await.unwrap();
    let tables = apis[2].tables().await;
    assert_eq!(keys(&tables.read(tables.all_of("copy")).await.unwrap()).len(), 2901);

    rig.remote(1).gale(&format!("tokens revoke {}", made["id"].as_str().unwrap())).await.unwrap();
    assert_has(apis[2].shell("list").await.unwrap_err(), "revoked");
}
