//! Backups of a running node, and what a restore brings back or refuses.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use futures_util::{StreamExt, stream};
use reqwest::{Body, Method};
use serde_json::{Value, json};

use crate::support::bigtable::set;
use crate::support::datastore::*;
use crate::support::services::PASSWORD;
use crate::support::visitor::Visitor;
use crate::support::*;

const TABLES: &str =
    "create 't', {NAME => 'f', VERSIONS => 3}, {NAME => 'sum', AGGREGATE => 'sum'}; create 'empty', 'f'
    put 't', 'a', 'f:q', 'old', 1; put 't', 'a', 'f:q', 'new', 2; incr 't', 'b', 'f:n', 7";

fn file_in(node: &Node, name: &str) -> String {
    node.home.path().join(name).display().to_string()
}

fn rich_app() -> App {
    App::of(
        "probe",
        "handlers: [{url: /file, static_files: large.bin, upload: large.bin}, {url: /.*, script: auto}]",
    )
    .with("large.bin", Vec::from_iter((0..3_000_000).map(|at: u32| (at % 251) as u8)))
    .with("index.yaml", "indexes:\n- kind: Item\n  properties: [{name: a}, {name: b, direction: desc}]")
    .with("cron.yaml", "cron: [{url: /work, schedule: every 24 hours}]")
}

/// All that the app named `id` has, as its users can see it.
async fn contents_of(node: &Remote, id: &str) -> Value {
    let (api, mut blobs) = (node.api(id), Vec::new());
    for blob in node.ask(&format!("apps/{id}/blobs")).await.as_array().unwrap() {
        let contents = node.get(&format!("{id}/blobs/serve/{}", blob["key"].as_str().unwrap())).await;
        blobs.push((blob.clone(), gale_runtime::Digest::of(&contents.bytes().await.unwrap())));
    }
    let app = node.ask(&format!("apps/{id}")).await;
    json!({
        "typed": api.get(key("Typed", 1)).await.map(|entity| entity["properties"].clone()),
        "by_index": api.ids("SELECT * FROM Item WHERE a = 1 ORDER BY b DESC").await.unwrap(),
        "tables": api.shell("list; describe 't'; scan 't', {VERSIONS => 3}").await.unwrap(),
        "blobs": blobs,
        "tasks": node.ask(&format!("apps/{id}/queues/default/tasks")).await,
        "traffic": app["services"][0]["shares"],
        "versions": [node.text(&format!("one-dot-{id}/")).await, node.text(&format!("two-dot-{id}/")).await],
        "file": gale_runtime::Digest::of(&node.get(&format!("{id}/file")).await.bytes().await.unwrap()),
        "secret": node.text(&format!("{id}/env/KEY")).await,
        "cron": node.ask(&format!("apps/{id}/cron")).await[0]["url"],
        "mail_quota": node.ask(&format!("apps/{id}/quotas")).await[3]["limit"],
    })
}

async fn rich_node() -> Node {
    let node = Node::serving("", rich_app()).await;
    node.deploy("app", &rich_app(), &["--version", "two"]).await.unwrap();
    for line in ["traffic set one=0.25 two=0.75", "secrets set KEY=sesame", "quotas set --mail 7"] {
        node.gale(line).await.unwrap();
    }
    let api = node.api("app");
    api.shell(TABLES).await.unwrap();
    api.put([json!({"key": key("Typed", 1), "properties": {"at": {"timestampValue": "2030-01-31T14:00:00Z"}, "raw": {"blobValue": "AP8=", "excludeFromIndexes": true}}})]).await;
    api.put((1..=600).map(|id| entity("Item", id, &[("a", id % 100), ("b", id)])).take(500)).await;
    for size in [10, 3_000_000] {
        node.json(&format!("app/blobs/write/{size}")).await;
    }
    node.add_task(json!({"path": "/work", "name": "later", "body": "payload", "delay_ms": 3_600_000})).await;
    node
}

#[tokio::test]
async fn an_app_comes_back_whole_and_paused_under_a_new_id_or_its_own() {
    let node = rich_node().await;
    let (file, before, viewer) = (
        file_in(&node, "app.backup"),
        contents_of(&node, "app").await,
        node.with_token("--app app --role viewer").await,
    );
    assert_eq!(
        (before["by_index"].as_array().unwrap().len(), before["blobs"].as_array().unwrap().len()),
        (5, 2)
    );
    let new_id = async |app| {
        node.api(app).call("allocateIds", json!({"keys": [{"path": [{"kind": "Item"}]}]})).await.unwrap()["keys"][0]["path"].clone()
    };
    let spent_id = new_id("app").await;
    node.gale(&format!("backup {file}")).await.unwrap();

    assert_has(node.run(&format!("restore {file} --app copy")).await.unwrap(), "entities: 501");
    assert_eq!(contents_of(&node, "copy").await, before);
    assert_ne!(new_id("copy").await, spent_id);
    assert_eq!(node.ask("apps/copy").await["paused"], json!({"queues": true, "cron": true, "mail": true}));
    viewer.run("versions list --app copy").await.unwrap_err();

    node.api("app").put([entity("Item", 9999, &[("a", 1), ("b", 1)])]).await;
    node.api("app").shell("drop 't'").await.unwrap();
    node.deploy("app", &App::of("probe", ""), &["--version", "three"]).await.unwrap();
    node.run(&format!("restore {file} --overwrite")).await.unwrap();
    let node = node.restart("").await;
    assert_eq!(contents_of(&node, "app").await, before);
    assert_eq!(Remote { token: viewer.token, ..node.remote.clone() }.listing("versions list").await.len(), 2);

    // The cron job is run by hand after the task is due, so the task would have come first.
    node.add_task(json!({"path": "/work", "name": "now"})).await;
    node.gale("cron run /work").await.unwrap();
    assert_eq!(node.until_calls(1).await.len(), 1);
    node.until_queue_has("default", 2, 0).await;
    node.gale("resume").await.unwrap();
    node.until_queue_has("default", 1, 0).await;
}

#[tokio::test]
async fn an_installation_comes_back_with_its_accounts_tokens_and_secrets() {
    let (old, new) = (rich_node().await, Node::start().await);
    old.users(&["add", "zoe@a.example"], PASSWORD).await.unwrap();
    old.run("apps create spare").await.unwrap();
    let deployer = old.with_token("--app app --role deployer").await;
    let (all, one) = (file_in(&old, "all.backup"), file_in(&old, "app.backup"));
    old.run(&format!("backup --all {all}")).await.unwrap();
    old.gale(&format!("backup {one}")).await.unwrap();
    assert_has(old.run(&format!("restore --all {all}")).await.unwrap_err(), "has apps");
    assert_has(new.run(&format!("restore {all}")).await.unwrap_err(), "with --all");
    assert_has(new.run(&format!("restore --all {one}")).await.unwrap_err(), "without --all");
    assert_has(new.run(&format!("restore {all} --app absent")).await.unwrap_err(), "it has: app, spare");

    new.run(&format!("restore --all {all}")).await.unwrap();
    assert_eq!(contents_of(&new, "app").await, contents_of(&old, "app").await);
    let user_at = async |node: &Node| {
        Visitor::signed_in(node, "app", "zoe@a.example").await.user_at("app").await.unwrap()
    };
    assert_eq!(user_at(&new).await, user_at(&old).await);
    Remote { token: deployer.token, ..new.remote.clone() }.gale("promote one").await.unwrap();
    assert_has(new.gale("audit").await.unwrap(), "set the secret KEY");

    assert_has(
        new.run(&format!("restore {one} --app copy")).await.unwrap(),
        "lacks the key of the secret KEY",
    );
    assert_eq!(new.get("copy/env/KEY").await.status(), 503);
    new.run("secrets set KEY=anew --app copy").await.unwrap();
    new.run(&format!("restore {one} --app copy --overwrite")).await.unwrap();
    assert_eq!(new.text("copy/env/KEY").await, "anew");
}

#[tokio::test]
async fn a_backup_that_is_cut_or_altered_or_would_replace_an_app_changes_nothing() {
    let node = rich_node().await;
    let (file, bad) = (file_in(&node, "app.backup"), file_in(&node, "bad.backup"));
    node.gale(&format!("backup {file}")).await.unwrap();
    node.api("app").put([entity("Item", 9999, &[("a", 1), ("b", 1)])]).await;
    let (whole, before) = (fs::read(&file).unwrap(), contents_of(&node, "app").await);
    assert_has(node.gale(&format!("restore {file}")).await.unwrap_err(), "--overwrite");

    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    let cases = [
        (whole[..whole.len() - 37].to_vec(), "cut off"),
        (whole[..whole.len() / 2].to_vec(), "cut off"),
        (flipped(whole.len() / 2), "altered"),
        (flipped(whole.len() - 1), "altered"),
        ([&whole[..], b"\n"].concat(), "after its end"),
        (flipped(7), "a later one"),
        (b"runtime: wasm".to_vec(), "not a file that"),
        (Vec::new(), "empty"),
    ];
    for (contents, cause) in cases {
        fs::write(&bad, contents).unwrap();
        for flags in ["--overwrite", "--app copy"] {
            assert_has(node.run(&format!("restore {bad} {flags}")).await.unwrap_err(), cause);
        }
    }
    assert_eq!(
        (contents_of(&node, "app").await, node.ask("apps").await.as_array().unwrap().len()),
        (before, 1)
    );
    let has_one_blob_file = async || (node.blob_files().await.len() == 1).then_some(());
    eventually("what the restores had written is erased", has_one_blob_file).await;

    assert_has(node.run(&format!("backup --app absent {file}")).await.unwrap_err(), "no app absent");
    assert_eq!(fs::read(&file).unwrap(), whole);
    assert_has(
        node.gale(&format!("backup {}", file_in(&node, "data/admin-token"))).await.unwrap_err(),
        "is no backup",
    );
}

/// The writer keeps an entity, a row of one table and a row of another in step, in that order.
#[tokio::test]
async fn entities_and_tables_are_of_one_moment() {
    let node = Node::serving("", App::of("plain", "")).await;
    let (api, is_over, written) = (node.api("app"), AtomicBool::new(false), AtomicI64::new(0));
    api.shell("create 'first', 'f'; create 'second', 'f'").await.unwrap();
    let write = async {
        let tables = api.tables().await;
        while !is_over.load(Relaxed) {
            let step = written.load(Relaxed) + 1;
            api.put([entity("Step", 1, &[("n", step)])]).await;
            for table in ["second", "first"] {
                tables.mutate(table, "a", vec![set("f:n", 0, step.to_string())]).await.unwrap();
            }
            written.store(step, Relaxed);
        }
    };
    let check = async {
        for round in 0..5 {
            let floor = written.load(Relaxed) + 3;
            eventually("the writer goes on", async || (written.load(Relaxed) >= floor).then_some(())).await;
            let backup = node
                .admin(Method::POST, "/api/v1/apps/app/backup")
                .send()
                .await
                .unwrap()
                .bytes()
                .await
                .unwrap();
            node.run_with_input(&format!("restore - --app copy{round}"), &backup).await.unwrap();
            let copy = node.api(&format!("copy{round}"));
            let (entity, tables) = (copy.get(key("Step", 1)).await.unwrap(), copy.tables().await);
            let mut steps =
                vec![entity["properties"]["n"]["integerValue"].as_str().unwrap().parse::<i64>().unwrap()];
            for table in ["second", "first"] {
                steps.push(
                    str::from_utf8(&tables.read(tables.all_of(table)).await.unwrap()[0].3)
                        .unwrap()
                        .parse()
                        .unwrap(),
                );
            }
            assert!(
                steps.iter().rev().is_sorted() && steps[0] - steps[2] <= 1 && steps[2] >= floor,
                "{steps:?}"
            );
        }
        is_over.store(true, Relaxed);
    };
    tokio::join!(write, check);
}

#[tokio::test]
async fn a_blob_that_is_deleted_while_a_backup_runs_is_still_in_it() {
    let node = Node::serving(
        "",
        App::of("probe", "").with("noise.bin", Vec::from_iter((0..30 << 20).map(|_| fastrand::u8(..)))),
    )
    .await;
    let key = node.json("app/blobs/write/3000000").await["key"].as_str().unwrap().to_owned();
    // The version's files come first, and are more than the connection holds.
    let mut response = node.admin(Method::POST, "/api/v1/apps/app/backup").send().await.unwrap();
    let mut backup = Vec::new();
    while backup.len() < 100_000 {
        backup.extend(response.chunk().await.unwrap().unwrap());
    }
    node.text(&format!("app/blobs/delete/{key}")).await;
    backup.extend(response.bytes().await.unwrap());
    node.run_with_input("restore - --app copy", &backup).await.unwrap();
    assert_eq!(node.get(&format!("copy/blobs/serve/{key}")).await.bytes().await.unwrap().len(), 3_000_000);
}

#[tokio::test]
async fn a_restore_that_a_crash_interrupts_leaves_nothing() {
    let node = Node::serving("", App::of("probe", "")).await;
    node.json("app/blobs/write/3000000").await;
    let backup =
        node.admin(Method::POST, "/api/v1/apps/app/backup").send().await.unwrap().bytes().await.unwrap();
    let endless =
        stream::iter([std::io::Result::Ok(backup.slice(..backup.len() - 1))]).chain(stream::pending());
    let _restore = tokio::spawn(
        node.admin(Method::POST, "/api/v1/restore?app=copy").body(Body::wrap_stream(endless)).send(),
    );
    eventually("the copy has its blob", async || (node.blob_files().await.len() == 2).then_some(())).await;
    let node = node.restart("").await;
    eventually("it is erased", async || (node.blob_files().await.len() == 1).then_some(())).await;
    assert_eq!(node.get("copy/").await.status(), 404);
}
