//! Logs, traces and metrics.

use axum::http::HeaderMap;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::services::serve;
use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

fn messages(entries: &[Value]) -> Vec<&str> {
    entries
        .iter()
        .map(|entry| entry["message"].as_str().unwrap())
        .map(|text| text.split(" 200 ").next().unwrap())
        .collect()
}

#[tokio::test]
async fn a_log_is_searched_by_time_level_version_and_request() {
    let node = Node::serving("", App::of("probe", "")).await;
    node.text("app/log/early").await;
    node.deploy("app", &App::of("probe", ""), &["--version", "two"]).await.unwrap();
    let noon = jiff::Timestamp::now();
    node.text("app/log/late").await;
    let found = async |flags: &str| node.log_entries(flags).await;
    assert_eq!(messages(&found("--version one").await), ["early", "GET /log/early"]);
    assert_eq!(messages(&found("--level warning").await), ["early", "late"]);
    assert_eq!(messages(&found(&format!("--level request --until {noon}")).await), ["GET /log/early"]);
    assert_eq!(messages(&found(&format!("--since {noon} --text late --level warn")).await), ["late"]);
    assert_eq!(found("--since 1h --until 30m").await.len(), 0);
    let id = found("--text late -n 1").await[0]["request_id"].as_str().unwrap().to_owned();
    assert_eq!(messages(&found(&format!("--request {id}")).await), ["late", "GET /log/late"]);
    node.get("app/panic").await;
    assert_eq!(found("--level error").await.last().unwrap()["status"], 500);
    assert_has(node.gale("logs --request zzz").await.unwrap_err(), "hexadecimal");
    assert_has(node.gale("logs --since yesterday").await.unwrap_err(), "such as 90m");
}

#[tokio::test]
async fn no_control_character_reaches_the_terminal() {
    let node = Node::serving("", App::of("probe", "")).await;
    let wild = "a\u{1b}[2J\u{9b}31m\u{7f}\rb";
    node.text("app/log/a%1B%5B2J%C2%9B31m%7F%0Db").await;
    node.api("app")
        .put([json!({"key": datastore::key("Note", 1), "properties": {wild: {"stringValue": wild}}})])
        .await;
    let id =
        node.send_mail(json!({"to": ["zoe@a.example"], "subject": "Hello", "text": wild})).await.unwrap();
    let owner = node.with_token(&format!("--app app --role owner --name {wild}")).await;
    owner.gale("secrets set KEY=value").await.unwrap();
    let query = async |flags: &[&str]| {
        run(node.command(&["datastore", "query", "--app", "app", "SELECT * FROM Note"]).args(flags)).await
    };
    let mut outputs = vec![
        query(&[]).await.unwrap(),
        query(&["--json"]).await.unwrap(),
        node.gale(&format!("mail show {id}")).await.unwrap(),
    ];
    for line in ["logs", "audit", "tokens list"] {
        outputs.extend([node.gale(line).await.unwrap(), node.gale(&format!("{line} --json")).await.unwrap()]);
    }
    outputs.push(
        node.gale(&format!("promote one --service default --check {wild}"))
            .await
            .map_or_else(|refusal| refusal, |_| "31m".into()),
    );
    for output in outputs {
        assert!(
            output.contains("31m") && !output.contains(|it: char| it.is_control() && it != '\n'),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn a_trace_goes_down_to_the_disk_and_on_into_a_task_and_out_to_another_server() {
    let node = Node::serving(
        "[fetch]\nallow = ['127.0.0.1']\n[telemetry]\ntraces_per_second = 0",
        App::of("probe", ""),
    )
    .await;
    let traced = |place, flags| {
        node.request(Method::POST, place)
            .header("traceparent", format!("00-{TRACE}-{CALLER}-{flags}"))
            .header("tracestate", "a=b")
    };
    traced("app/tasks/add", "01").json(&json!([{"path": "/work"}])).send().await.unwrap();
    let has_task = async || {
        Some(node.listing(&format!("traces show {TRACE}")).await)
            .filter(|all| all.iter().any(|it| it["name"] == "POST /work"))
    };
    let spans = eventually("the task has run", has_task).await;
    assert_eq!((&spans[0]["name"], &spans[0]["parent_id"]), (&json!("POST /tasks/add"), &json!(CALLER)));
    assert_eq!(spans.iter().filter(|span| span["depth"] == 0).count(), 1, "{spans:?}");
    for name in
        ["sandbox", "tasks.add", "datastore.commit", "bigtable.commit", "gfs.append", "chunkserver.write"]
    {
        assert!(
            spans.iter().any(|span| span["name"] == name),
            "{name} is not in {}",
            node.gale(&format!("traces show {TRACE}")).await.unwrap()
        );
    }
    assert_eq!(node.log_entries("--text /tasks/add").await[0]["trace_id"], TRACE);

    let echo = async |headers: HeaderMap| format!("{:?} {:?}", headers["traceparent"], headers["tracestate"]);
    let server = serve(axum::Router::new().fallback(echo)).await;
    for flags in ["01", "00"] {
        let answer = traced("app/fetch", flags)
            .json(&json!([{"url": format!("http://{server}/")}]))
            .send()
            .await
            .unwrap();
        let sent = answer.json::<Value>().await.unwrap()[0]["text"].as_str().unwrap().to_owned();
        assert!(
            sent.starts_with(&format!("\"00-{TRACE}-")) && sent.ends_with(&format!("-{flags}\" \"a=b\"")),
            "{sent}"
        );
        assert_eq!(sent.contains(CALLER), flags == "00");
    }
    node.request(Method::GET, "app/")
        .header("traceparent", "00-nonsense-01")
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();
    let names: Vec<_> = node.listing("traces list").await.iter().map(|it| it["name"].clone()).collect();
    assert_eq!(names, ["POST /fetch", "POST /work", "POST /tasks/add"]);
    node.run("apps create other").await.unwrap();
    assert_has(node.run(&format!("traces show {TRACE} --app other")).await.unwrap_err(), "no trace");
}

#[tokio::test]
async fn requests_are_sampled_and_all_are_counted() {
    let node = Node::serving("[telemetry]\ntraces_per_second = 0.001", App::of("probe", "")).await;
    node.deploy("other", &App::of("probe", ""), &[]).await.unwrap();
    for place in ["app/panic", "app/absent", "app/absent", "other/"].into_iter().chain(["app/"; 7]) {
        node.get(place).await;
    }
    let traced = node.listing("traces list").await;
    assert_eq!((traced.len(), &traced[0]["notes"]["status"]), (1, &json!("500")));

    let metrics_for = async |caller: &Remote| {
        caller.admin(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap()
    };
    let (all, own) =
        (metrics_for(&node).await, metrics_for(&node.with_token("--app app --role viewer").await).await);
    let labels = r#"app="app",service="default",version="one""#;
    for (code, count) in [("2xx", 7), ("4xx", 2), ("5xx", 1)] {
        assert_has(&own, &format!("gale_requests_total{{{labels},code=\"{code}\"}} {count}"));
    }
    assert_has(&own, &format!("gale_request_duration_seconds_count{{{labels}}} 10\n"));
    assert!(
        all.contains("\"other\"")
            && all.contains("gale_cluster_nodes 1")
            && !own.contains("\"other\"")
            && !own.contains("gale_cluster")
    );

    let has_all = async || {
        Some(node.ask("apps/app/chart?minutes=5").await).filter(|chart| chart["total"]["requests"] == 10)
    };
    let chart = eventually("the chart has every request", has_all).await;
    assert_eq!(
        (&chart["versions"][0]["client_errors"], &chart["total"]["server_errors"]),
        (&json!(2), &json!(1))
    );
    assert_eq!(
        chart["points"]
            .as_array()
            .unwrap()
            .iter()
            .map(|point| point["requests"].as_u64().unwrap())
            .sum::<u64>(),
        10
    );
}

#[tokio::test]
async fn the_requests_of_an_app_that_is_unloaded_at_once_are_counted() {
    let node = Node::serving("idle_timeout = \"200ms\"", App::of("probe", "")).await;
    for total in 1..=3 {
        node.text("app/count").await;
        let is_counted =
            async || (node.ask("apps/app/chart?minutes=5").await["total"]["requests"] == total).then_some(());
        eventually("the chart has the request", is_counted).await;
    }
}
