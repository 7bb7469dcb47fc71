//! What was stored, backed up or written with a release works with this one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use gale_machine::{Clock, Micros, SystemClock};
use gale_runtime::StandIns;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use wit_component::IndexType;
use wit_parser::{ManglingAndAbi, Resolve};

use crate::support::samples::{FORMATS, sample, unpack};
use crate::support::services::PASSWORD;
use crate::support::visitor::Visitor;
use crate::support::*;

const TRACE: &str = "0123456789abcdef0123456789abcdef";
const KEPT_OF_A_FOLDER: [&str; 4] = ["format", "admin-token", "secrets-key", "storage"];

fn expected(format: u8) -> Value {
    serde_json::from_slice(&fs::read(sample(format, "contents.json")).unwrap()).unwrap()
}

fn app(format: u8) -> App {
    App::of(
        &format!("release_{format}"),
        "handlers: [{url: /file, static_files: a.txt, upload: a.txt}, {url: /.*, script: auto}]",
    )
    .with("a.txt", "a file")
    .with("index.yaml", "indexes: [{kind: Book, properties: [{name: shelf}, {name: year, direction: desc}]}]")
    .with("queue.yaml", "queue: [{name: votes, mode: pull}]")
    .with("cron.yaml", "cron: [{url: /report, schedule: every 24 hours}]")
}

async fn post(node: &Remote, path: &str) -> String {
    let response = node.request(Method::POST, &format!("app/{path}")).send().await.unwrap();
    response.error_for_status().unwrap().text().await.unwrap()
}

/// The restart puts the first of it into SSTables, and the rest stays in a commit log. Gives a viewer's token too.
async fn filled_node(format: u8) -> (Node, String) {
    let node = Node::serving("", app(format)).await;
    node.deploy("app", &app(format), &["--version", "two"]).await.unwrap();
    for line in ["traffic set one=0.25 two=0.75", "secrets set KEY=sesame", "quotas set --mail 7", "pause"] {
        node.gale(line).await.unwrap();
    }
    node.users(&["add", "kim@a.example", "--admin"], PASSWORD).await.unwrap();
    let token = node.with_token("--app app --role viewer").await.token;
    let traced =
        node.request(Method::POST, "app/start").header("traceparent", format!("00-{TRACE}-{:016}-01", 1));
    assert_eq!(traced.send().await.unwrap().status(), 200);
    for path in ["add/2001", "add/2002"] {
        post(&node, path).await;
    }
    node.job_text("run years --keep").await;
    let node = Node::start_in(node.stop().await).await;
    post(&node, "add/2003").await;
    (node, token)
}

async fn contents_of(node: &Remote) -> Value {
    let app = node.ask("apps/app").await;
    json!({
        "reports": [node.json("one-dot-app/report").await, node.json("two-dot-app/report").await],
        "file": node.text("app/file").await,
        "traffic": app["services"][0]["shares"],
        "cron": node.ask("apps/app/cron").await[0]["url"],
        "mail quota": node.ask("apps/app/quotas").await[3]["limit"],
    })
}

/// The tasks that waited run, a job runs, and new data goes beside the old.
async fn check_work_goes_on(node: &Node) {
    assert_eq!(post(node, "votes").await, r#"["2001","2002","2003"]"#);
    node.gale("resume").await.unwrap();
    post(node, "add/2004").await;
    node.until_queue_has("default", 0, 0).await;
    assert_eq!(node.count("Book WHERE is_lent = true").await, 4);
    assert_eq!(node.job_text("run years").await, "x\t8010\n");
}

async fn check_sample(node: &Node, format: u8) {
    let expected = expected(format);
    let viewer = Remote { token: expected["token"].as_str().unwrap().into(), ..node.remote.clone() };
    assert_eq!(contents_of(&viewer).await, expected["contents"]);
    let mut kim = Visitor::of(node);
    let form = kim.get(&node.url("app/_ah/login?continue=/file")).await;
    let page = kim.post(form.url.as_str(), &[("email", "kim@a.example"), ("password", PASSWORD)]).await;
    assert_eq!(page.text, "a file");
    check_work_goes_on(node).await;
}

#[tokio::test]
async fn a_data_folder_opens_and_the_app_in_it_runs() {
    for format in FORMATS {
        check_sample(&Node::start_in(unpack(format).await).await, format).await;
    }
}

/// The system's clock, put back.
struct ClockBehindBy(Micros);

impl Clock for ClockBehindBy {
    fn now(&self) -> Micros {
        SystemClock.now() - self.0
    }

    fn elapsed(&self) -> Duration {
        SystemClock.elapsed()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_kept_only_for_a_time_is_read_on_the_day_that_it_was_written() {
    for format in FORMATS {
        let (home, written) = (unpack(format).await, expected(format)["written"].as_i64().unwrap());
        let clock = Arc::new(ClockBehindBy(SystemClock.now() - written));
        let stand_ins = StandIns { clock, web: Arc::new(|_| Ok(Default::default())) };
        let (_node, node) = in_process::start(&home.path().join("data"), None, Some(stand_ins)).await;

        assert_eq!(node.log_entries("--text library").await[0]["level"], "warning");
        assert_eq!(node.log_entries("--text /start").await[0]["trace_id"], TRACE);
        assert_has(node.gale(&format!("traces show {TRACE}")).await.unwrap(), "mail.send");
        let letter = &node.mail_list().await[0];
        assert_eq!(letter["subject"], "Grüße");
        assert_has(
            node.mail(&["show", letter["id"].as_str().unwrap()]).await.unwrap(),
            "The library is open.",
        );
        assert_has(node.ask("apps/app/audit").await.to_string(), "KEY");
        let job = &node.ask("apps/app/jobs").await[0];
        assert_eq!(node.job_text(&format!("output {}", job["id"].as_str().unwrap())).await, "x\t4003\n");
    }
}

#[tokio::test]
async fn a_backup_is_restored_and_the_app_in_it_runs() {
    for format in FORMATS {
        let node = Node::start().await;
        run(node.command(&["restore", "--all"]).arg(sample(format, "all.backup"))).await.unwrap();
        check_sample(&node, format).await;
    }
}

#[tokio::test]
async fn an_apps_source_builds_with_this_sdk_and_does_the_same() {
    for format in FORMATS {
        let (node, _) = filled_node(format).await;
        assert_eq!(contents_of(&node).await, expected(format)["contents"]);
        check_work_goes_on(&node).await;
    }
}

/// A later release may add fields, and items to a list.
fn has_all_of(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (Value::Object(found), Value::Object(wanted)) => {
            wanted.iter().all(|(name, part)| found.get(name).is_some_and(|found| has_all_of(found, part)))
        }
        (Value::Array(found), Value::Array(wanted)) => {
            wanted.iter().all(|item| found.iter().any(|found| has_all_of(found, item)))
        }
        _ => found == wanted,
    }
}

#[tokio::test]
async fn the_harness_answers_what_a_releases_sdks_say_to_it() {
    for format in FORMATS {
        let (app, piped) = (app(format), Stdio::piped);
        let mut command = gale(app.0.path());
        let mut harness =
            command.arg("harness").arg(app.0.path()).stdin(piped()).stdout(piped()).spawn().unwrap();
        let mut replies = BufReader::new(harness.stdout.take().unwrap()).lines();
        let mut next_reply = async || replies.next_line().await.unwrap().unwrap().parse::<Value>().unwrap();
        let started = &next_reply().await["value"];
        assert!(started["url"].is_string() && started["api_address"].is_string(), "{started}");
        for line in fs::read_to_string(sample(format, "harness.jsonl")).unwrap().lines() {
            let turn: Value = line.parse().unwrap();
            harness
                .stdin
                .as_mut()
                .unwrap()
                .write_all(format!("{}\n", turn["order"]).as_bytes())
                .await
                .unwrap();
            let reply = next_reply().await;
            assert!(has_all_of(&reply, &turn["reply"]), "{reply} after {line}");
        }
    }
}

#[tokio::test]
async fn every_import_of_a_releases_wit_still_links() {
    let node = Node::start().await;
    for format in FORMATS {
        let mut resolve = Resolve::default();
        let (package, _) = resolve.push_dir(sample(format, "wit")).unwrap();
        let world = resolve.select_world(&[package], Some("app-with-jobs")).unwrap();
        let mut module =
            wit_component::dummy_module(&resolve, world, ManglingAndAbi::Standard32, IndexType::I32);
        wit_component::embed_component_metadata(&mut module, &resolve, world, Default::default(), false)
            .unwrap();
        // Its exports only trap, and nothing runs unless all of them and of its imports have the node's types.
        let refusal = node.deploy("app", &App::with_component(&module, ""), &[]).await.unwrap_err();
        assert_has(refusal, "unreachable");
    }
}

#[tokio::test]
async fn a_newer_folder_or_backup_is_refused_by_name_and_left_alone() {
    let home = unpack(FORMATS[0]).await;
    let data = home.path().join("data");
    fs::write(data.join("format"), "200\n").unwrap();
    let before = files_in(&data.join("storage"));
    for command in [&["serve", "--admin-listen", "0", "--api-listen", "0"][..], &["emulator"]] {
        let refusal = run(gale(home.path()).args(command).args(["--listen", "0", "--data"]).arg(&data)).await;
        assert_has(
            refusal.unwrap_err(),
            "a data folder has format 200, and this release of Gale reads format",
        );
    }
    assert!(files_in(&data.join("storage")) == before);

    let (node, newer) = (Node::start().await, home.path().join("newer.backup"));
    let mut backup = fs::read(sample(FORMATS[0], "all.backup")).unwrap();
    backup["GALEBAK".len()] = 200;
    fs::write(&newer, backup).unwrap();
    assert_has(
        run(node.command(&["restore", "--all"]).arg(newer)).await.unwrap_err(),
        "a backup has format 200",
    );
}

fn files_in(folder: &Path) -> std::collections::BTreeMap<PathBuf, Vec<u8>> {
    let files = |path: PathBuf| match path.is_dir() {
        true => files_in(&path),
        false => [(path.clone(), fs::read(path).unwrap())].into(),
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| files(entry.unwrap().path())).collect()
}

/// With `GALE_WRITE_SAMPLES` set, it also makes them.
#[tokio::test]
async fn the_format_that_a_node_writes_has_its_samples() {
    let newest = FORMATS[FORMATS.len() - 1];
    let (node, token) = filled_node(newest).await;
    assert_eq!(fs::read_to_string(node.data().join("format")).unwrap(), format!("{newest}\n"));
    if std::env::var_os("GALE_WRITE_SAMPLES").is_some() {
        let contents = contents_of(&node).await;
        run(node.command(&["backup", "--all"]).arg(sample(newest, "all.backup"))).await.unwrap();
        let (home, mut tar) = (node.kill().await, Command::new("tar"));
        let about = json!({"token": token, "contents": contents, "written": SystemClock.now()});
        fs::write(sample(newest, "contents.json"), format!("{about:#}\n")).unwrap();
        tar.arg("-czf").arg(sample(newest, "data.tar.gz")).args(KEPT_OF_A_FOLDER);
        run(tar.current_dir(home.path().join("data"))).await.unwrap();
    }
}
