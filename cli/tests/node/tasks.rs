use std::collections::BTreeSet;

use futures_util::future::join_all;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

const QUEUES: &str = "queue:
- {name: default, rate: 100000/s}
- {name: once, rate: 100/s, retry_parameters: {task_retry_limit: 0}}
- {name: votes, mode: pull}
";

fn probe(settings: &str) -> App {
    App::of("probe", settings).with("queue.yaml", QUEUES)
}

fn header<'a>(call: &'a Value, name: &str) -> Option<&'a str> {
    call["headers"][format!("x-appengine-{name}")].as_str()
}

async fn marks(node: &Node, query: &str) -> BTreeSet<String> {
    serde_json::from_value(node.json(&format!("app/marks{query}")).await).unwrap()
}

#[tokio::test]
async fn a_task_is_retried_with_app_engines_headers_and_back_off_until_it_succeeds() {
    let node = Node::serving("", App::of("probe", "")).await;
    let headers = [("x-own", "1"), ("X-AppEngine-Cron", "true"), ("Host", "other.localhost")];
    let task = json!({"path": "/work?answers=500,500,200", "method": "PUT", "name": "n", "body": "é", "headers": headers});
    assert_eq!(node.add_task(task.clone()).await, json!(["n"]));
    node.until_queue_has("default", 0, 0).await;
    assert_eq!(node.add_task(task).await, json!([null]));

    let calls = node.until_calls(3).await;
    let column = |name| calls.iter().map(|call| header(call, name)).collect::<Vec<_>>();
    assert_eq!(column("taskretrycount"), ["0", "1", "2"].map(Some));
    assert_eq!(column("taskexecutioncount"), ["0", "1", "2"].map(Some));
    assert_eq!(column("taskpreviousresponse"), [None, Some("500"), Some("500")]);
    let last = &calls[2];
    let described =
        ["queuename", "taskname", "current-namespace", "user-ip", "cron"].map(|name| header(last, name));
    assert_eq!(described, [Some("default"), Some("n"), Some(""), Some("0.1.0.2"), None]);
    assert_eq!(
        json!([last["request"], last["body"], last["headers"]["x-own"]]),
        json!(["PUT /work?answers=500,500,200", "é", "1"])
    );
    let seconds = |call: &Value| call["at"].as_f64().unwrap() / 1e6;
    let due: f64 = header(last, "tasketa").unwrap().parse().unwrap();
    assert!(seconds(&calls[1]) + 0.2 <= due && due <= seconds(last));
}

#[tokio::test]
async fn a_task_exists_exactly_if_its_transaction_commits() {
    let node = Node::serving("", probe("")).await;
    for way in ["commit", "abort", "panic", "refused", "alone", "elsewhere", "nested", "namespace"] {
        node.get(&format!("app/tasks/transaction/{way}/{way}")).await;
    }
    for (way, cause) in [("six", "at most 5 tasks"), ("named", "cannot have a name"), ("read", "read-only")] {
        assert_has(node.text(&format!("app/tasks/transaction/{way}/{way}")).await, cause);
    }
    node.until_queue_has("default", 0, 0).await;
    let expected =
        "alone-0 commit commit-0 commit-1 commit-2 commit-3 commit-4 elsewhere-0 nested-0 nested-5";
    assert_eq!(Vec::from_iter(marks(&node, "").await).join(" "), expected);
    assert_eq!(marks(&node, "?namespace=tenant").await, ["namespace-0".to_owned()].into());

    node.gale("queues pause default").await.unwrap();
    let answers = join_all((0..40).map(|_| node.json("app/tasks/transaction/race/contended"))).await;
    assert!(answers.iter().all(Value::is_null), "{answers:?}");
    assert_eq!(node.listing("queues list default -n 1000").await.len(), 40);
}

#[tokio::test]
async fn ten_thousand_tasks_all_run_through_kills_and_none_of_an_aborted_transaction_does() {
    const WRITERS: usize = 16;
    let mut node = Node::serving("", probe("")).await;
    let (mut acknowledged, mut round) = (Vec::new(), 0);
    while acknowledged.len() < 2000 {
        round += 1;
        let (sender, mut commits) = tokio::sync::mpsc::unbounded_channel();
        for writer in 0..WRITERS {
            let (remote, sender) = (node.remote.clone(), sender.clone());
            tokio::spawn(async move {
                for number in 0.. {
                    let way = if number % 4 == 0 { "abort" } else { "commit" };
                    let id = format!("{way}{round}x{writer}x{number}");
                    let request = remote.request(Method::GET, &format!("app/tasks/transaction/{id}/{way}"));
                    let Ok(answer) = async { request.send().await?.text().await }.await else { return };
                    if answer == "null" {
                        sender.send(id).unwrap();
                    }
                }
            });
        }
        drop(sender);
        for _ in 0..600 {
            acknowledged.push(commits.recv().await.unwrap());
        }
        node = node.restart("").await;
        while let Some(id) = commits.recv().await {
            acknowledged.push(id);
        }
    }
    node.until_queue_has("default", 0, 0).await;
    let marks = marks(&node, "").await;
    let committed: Vec<_> = marks.iter().filter(|id| !id.contains('-')).collect();
    assert!(
        acknowledged.iter().all(|id| marks.contains(id))
            && committed.iter().all(|id| id.starts_with("commit"))
    );
    assert!(committed.iter().all(|id| (0..5).all(|number| marks.contains(&format!("{id}-{number}")))));
    assert_eq!(marks.len(), committed.len() * 6);
}

#[tokio::test]
async fn the_commands_pause_inspect_retry_and_purge_a_queue() {
    let node = Node::serving("", probe("")).await;
    node.add_task(json!({"queue": "once", "path": "/work?answers=418", "name": "bad", "body": "\u{1b}[2J"}))
        .await;
    node.until_queue_has("once", 0, 1).await;
    let table = node.gale("queues list once --failed").await.unwrap();
    assert_has(&table, "418 I'm a teapot  POST /work?answers=418  \\u{1b}[2J");
    assert_has(node.logs("app").await, "`gale queues retry once` runs it again");

    node.gale("queues pause once").await.unwrap();
    let node = node.restart("").await;
    node.add_task(json!({"queue": "once"})).await;
    assert_has(node.gale("queues retry once").await.unwrap(), "1 task");
    node.add_task(json!({"path": "/work"})).await;
    assert_eq!(node.until_calls(2).await[1]["request"], "POST /work");
    assert_has(node.gale("queues list").await.unwrap(), "paused   2");
    node.gale("queues resume once").await.unwrap();
    node.until_queue_has("once", 0, 1).await;
    assert!(node.until_calls(4).await.iter().any(|call| call["request"] == "POST /_ah/queue/once"));

    node.add_task(json!({"queue": "once", "delay_ms": 3_600_000})).await;
    node.deploy("app", &App::of("probe", ""), &[]).await.unwrap();
    assert_has(node.gale("queues list").await.unwrap(), "not in queue.yaml");
    assert_has(node.gale("queues purge once --failed").await.unwrap(), "Deleted 1 task");
    assert_has(node.gale("queues purge once").await.unwrap(), "Deleted 1 task");
    assert_has(node.gale("queues pause once").await.unwrap_err(), "no queue \"once\"");
}

#[tokio::test]
async fn a_pull_queue_leases_by_tag_and_takes_tasks_back() {
    let node = Node::serving("", probe("")).await;
    let expected = json!([[[2, 0]], [[1, 0], [3, 0]], "NotFound", [[2, 1]], [true, false], 2, 2]);
    assert_eq!(node.json("app/tasks/pull/votes").await, expected);
}

#[tokio::test]
async fn a_bad_task_is_refused_by_name_and_adds_none_of_its_batch() {
    let node = Node::serving("", probe("")).await;
    let cases = [
        (json!({"queue": "mial"}), "Invalid: the app has no queue \"mial\""),
        (json!({"path": "/big", "size": 100 << 10}), "TooLarge: the task for \"/big\" in the queue default"),
        (json!({"queue": "votes", "is_pull": true, "size": (1 << 20) + 1}), "the limit is 1024 KiB"),
        (json!({"queue": "votes"}), "is a pull queue"),
        (json!({"name": "a b"}), "the task name \"a b\""),
        (json!({"delay_ms": 31 * 86_400_000_u64}), "30 days"),
        (json!({"path": "http://example.invalid/"}), "must start with `/`"),
        (json!({"headers": [["x-a", "1\r\nx-b: 2"]]}), "the header \"x-a\""),
    ];
    for (task, cause) in cases {
        let answer = node.post_json("app/tasks/add", json!([{"delay_ms": 60_000}, task])).await;
        assert_has(answer["error"].as_str().unwrap(), cause);
    }
    assert_has(node.post_json("app/tasks/add", json!(vec![json!({}); 101])).await.to_string(), "at most 100");
    assert!(node.listing("queues list").await.iter().all(|queue| queue["waiting"] == 0));
}

#[tokio::test]
async fn only_a_queue_can_pass_for_one_and_it_passes_for_an_administrator_but_no_user() {
    let handlers = "handlers:\n- {url: /work, script: auto, login: admin, secure: always}\n\
                    - {url: '/(count|_ah/task/.*)', script: auto, login: required}\n- {url: /.*, script: auto}";
    let node = Node::serving("", probe(handlers)).await;
    for path in ["only-tasks", "only-cron", "_ah/queue/default", "_ah/task/mark", "%5Fah/task/mark"] {
        let forged = ["cron", "queuename", "taskname", "taskretrycount", "taskexecutioncount", "tasketa"];
        let request =
            forged.iter().fold(node.request(Method::POST, &format!("app/{path}")), |request, name| {
                request.header(format!("X-AppEngine-{name}"), "1")
            });
        assert_eq!(request.body(r#"{"id": "forged"}"#).send().await.unwrap().status(), 403, "{path}");
    }
    for path in ["/work", "/only-tasks", "/count"] {
        node.add_task(json!({"queue": "once", "path": path, "method": "GET"})).await;
    }
    node.get("app/tasks/transaction/typed/alone").await;
    node.until_queue_has("once", 0, 1).await;
    assert_has(node.gale("queues list once").await.unwrap(), "GET /count");
    node.until_queue_has("default", 0, 0).await;
    assert_eq!(marks(&node, "").await, ["typed-0".to_owned()].into());
}

#[tokio::test]
async fn a_handler_that_hangs_or_crashes_holds_up_no_other_queue_nor_visitors() {
    let few_seats = "automatic_scaling: {max_instances: 1, max_concurrent_requests: 8}";
    tokio::join!(hang_and_crash("app_sandboxes = 8", ""), hang_and_crash("", few_seats));
}

async fn hang_and_crash(config: &str, settings: &str) {
    let node = Node::serving(config, probe(settings)).await;
    node.post_json("app/tasks/add", json!(vec![json!({"queue": "once", "path": "/work?until=never"}); 100]))
        .await;
    node.until_calls(4).await;
    node.post_json("app/tasks/add", json!(vec![json!({"path": "/panic", "method": "GET"}); 20])).await;
    node.get("app/tasks/transaction/good/commit").await;
    eventually("the good tasks have run", async || (marks(&node, "").await.len() == 6).then_some(())).await;

    // Its tasks would otherwise keep it from being erased, or reach the app that takes its id.
    run(&mut node.command(&["apps", "delete", "app"])).await.unwrap();
    node.deploy("app", &probe(""), &[]).await.unwrap();
    node.add_task(json!({"path": "/work"})).await;
    node.until_queue_has("default", 0, 0).await;
    assert_eq!(node.until_calls(1).await.len(), 1);
}

#[tokio::test]
async fn a_stop_waits_for_running_tasks_and_does_not_repeat_them() {
    let mut node = Node::serving("", probe("")).await;
    node.deploy("app", &probe(""), &["--version", "two", "--no-promote"]).await.unwrap();
    node.add_task(json!({"path": "/work?until=echoed", "target": "two"})).await;
    assert_eq!(node.until_calls(1).await[0]["version"], "two");
    // This request outlasts the listener, and lets the task end.
    let mut last = node.begin("POST /marks/echoed", "Content-Length: 1\r\nExpect: 100-continue\r\n").await;
    last.until("100 Continue").await;
    node.signal(Signal::TERM);
    eventually("it listens no more", async || tokio::net::TcpStream::connect(node.address).await.err()).await;
    last.send("x").await;
    assert!(node.process.wait().await.unwrap().success());

    let node = Node::start_in(node.home).await;
    node.until_queue_has("default", 0, 0).await;
    assert_eq!(node.until_calls(1).await.len(), 1);
}
