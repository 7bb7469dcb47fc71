//! Traces and metrics, as OpenTelemetry's and Prometheus's own libraries read them.

use reqwest::Method;
use serde_json::{Value, json};

use crate::peers::*;
use crate::support::*;

#[tokio::test]
async fn spans_are_exported_and_metrics_are_scraped() {
    let (port, trace, caller) = (free_port(), "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
    let config = format!(
        "[telemetry]\notlp_endpoint = 'http://127.0.0.1:{port}'\notlp_headers = {{x-key = 'sesame'}}"
    );
    let node = Node::serving(&config, App::of("probe", "")).await;
    let mut collector = Peer::start("collector.py", &[&port.to_string()], node.home.path()).await;
    let before = jiff::Timestamp::now().as_millisecond() as f64 / 1000.0;
    node.request(Method::GET, "app/panic")
        .header("traceparent", format!("00-{trace}-{caller}-01"))
        .send()
        .await
        .unwrap();
    let mut span = Value::Null;
    while span["name"] != "GET /panic" {
        span = serde_json::from_str(&collector.next_line().await).unwrap();
    }
    let [start, end]: [f64; 2] = serde_json::from_value(span["seconds"].take()).unwrap();
    assert!(before <= start && start < end && end < before + PATIENCE.as_secs_f64(), "{start} to {end}");
    let expected = json!({
        "request": ["/v1/traces", "application/x-protobuf", "sesame"],
        "resource": {"service.name": "app", "service.instance.id": "local"},
        "trace": trace,
        "parent": caller,
        "name": "GET /panic",
        "kind": "SPAN_KIND_SERVER",
        "status": "STATUS_CODE_ERROR",
        "seconds": null,
    });
    assert_eq!(span, expected);

    let page = node.admin(Method::GET, "/metrics").send().await.unwrap().bytes().await.unwrap();
    let parsed = node.http.put(format!("http://127.0.0.1:{port}/")).body(page).send().await.unwrap();
    let samples: Value = parsed.json().await.unwrap();
    for name in
        ["gale_requests_total", "gale_request_duration_seconds_bucket", "gale_node_is_leader", "gale_apps"]
    {
        assert_eq!(samples[name].as_f64(), Some(1.0), "{name} in {samples}");
    }
}
