//! The front end, with both ways into an app. A chunked request enters the SDK by `wasi:http`.

use std::io::Read;

use reqwest::{Method, Version};
use rustix::process::Signal;

use crate::support::*;

const CHUNKED: &str = "Transfer-Encoding: chunked\r\n";
const LAST_CHUNK: &str = "0\r\n\r\n";

fn chunked(contents: Vec<u8>) -> reqwest::Body {
    reqwest::Body::wrap_stream(futures_util::stream::iter([std::io::Result::Ok(contents)]))
}

#[tokio::test]
async fn a_response_of_two_mebibytes_and_a_byte_all_arrives() {
    let size = (2 << 20) + 1;
    let node = Node::serving("", App::of("probe", "")).await;
    node.deploy("plain", &App::of("plain", ""), &[]).await.unwrap();
    assert_eq!(node.text(&format!("app/text/{size}")).await.len(), size);
    assert_eq!(node.text("plain/large").await.len(), size);
    let streamed =
        node.request(Method::POST, &format!("app/text/{size}")).body(chunked(vec![1])).send().await.unwrap();
    assert_eq!(streamed.bytes().await.unwrap().len(), size);
}

#[tokio::test]
async fn repeated_headers_are_kept_both_ways() {
    for (guest, framing, body) in [("probe", "", ""), ("probe", CHUNKED, LAST_CHUNK), ("plain", "", "")] {
        let node = Node::serving("", App::of(guest, "")).await;
        let mut wire = node.begin("POST /headers", &format!("X-A: a=1\r\nX-A: b=2\r\n{framing}")).await;
        wire.send(body).await;
        wire.until("\r\n\r\n").await;
        assert_has(&wire.received, "\r\nset-cookie: a=1\r\nset-cookie: b=2\r\n");
    }
}

#[tokio::test]
async fn a_body_shorter_than_declared_is_aborted_and_the_app_is_told() {
    let cases = [
        ("probe", "", "", "the body has 5 bytes, and its `content-length` is 10"),
        ("probe", CHUNKED, LAST_CHUNK, "HttpResponseBodySize"),
        ("plain", "", "", "finish gave Err(ErrorCode::HttpResponseBodySize(Some(5)))"),
    ];
    for (guest, framing, body, complaint) in cases {
        let node = Node::serving("", App::of(guest, "request_timeout: 1h")).await;
        let mut wire = node.begin("POST /short", framing).await;
        wire.send(body).await;
        let received = wire.until_closed().await;
        assert!(received.ends_with("\r\n\r\n12345"), "{received}");
        assert_has(node.logs("app").await, complaint);
    }
}

#[tokio::test]
async fn a_trap_or_a_deadline_in_the_middle_of_a_response_aborts_it() {
    let node = Node::serving("", App::of("plain", "request_timeout: 1s")).await;
    node.deploy("sdk", &App::of("probe", "request_timeout: 1s"), &[]).await.unwrap();
    for place in ["app/trap-midway", "app/endless", "sdk/endless"] {
        let whole = async { node.request(Method::GET, place).send().await?.error_for_status()?.text().await };
        assert!(!whole.await.unwrap_err().is_timeout(), "{place}");
    }
    assert_eq!(node.get("app/nothing").await.status(), 500);
}

#[tokio::test]
async fn a_client_that_leaves_frees_its_sandbox() {
    for guest in ["probe", "plain"] {
        let node = Node::serving("sandboxes = 1", App::of(guest, "request_timeout: 1h")).await;
        for _ in 0..3 {
            drop(node.occupy("/endless").await);
        }
        assert_eq!(node.text("app/count").await, "1");
    }
}

#[tokio::test]
async fn a_full_pool_queues_and_a_full_queue_refuses() {
    let node = Node::serving("app_sandboxes = 2\napp_queue = 1", App::of("probe", "")).await;
    let occupants = (node.occupy("/endless").await, node.occupy("/endless").await);
    let mut waiters =
        futures_util::future::select_all([Box::pin(node.get("app/")), Box::pin(node.get("app/"))]).await;
    assert_eq!(waiters.0.status(), 503);
    drop(occupants);
    assert_eq!(waiters.2.remove(0).await.status(), 200);
}

#[tokio::test]
async fn bodies_stream_both_ways_at_once() {
    let node = Node::serving("", App::of("probe", "")).await;
    let mut wire = node.begin("POST /echo", CHUNKED).await;
    for word in ["first", "other"] {
        wire.send(&format!("5\r\n{word}\r\n")).await;
        wire.until(word).await;
    }
    wire.send(LAST_CHUNK).await;
    wire.until("\r\n0\r\n\r\n").await;

    let mut large = vec![0; 12_000_000];
    fastrand::Rng::with_seed(1).fill(&mut large);
    let echoed = node.request(Method::POST, "app/echo").body(large.clone()).send().await.unwrap();
    assert!(echoed.bytes().await.unwrap() == large);
}

#[tokio::test]
async fn requests_past_a_limit_are_refused() {
    let node = Node::serving("request_body = 1000\nrequest_timeout = \"1s\"", App::of("probe", "")).await;
    node.begin("POST /echo", "Content-Length: 1001\r\n").await.until("HTTP/1.1 413").await;
    node.begin("POST /echo", "Content-Length: 10\r\n").await.until("HTTP/1.1 408").await;
    node.begin("GET /", &"X-A: 1\r\n".repeat(200)).await.until("HTTP/1.1 431").await;
    node.begin("GET /", &format!("X-A: {}\r\n", "a".repeat(66_000))).await.until("HTTP/1.1 431").await;
    node.begin("GET /", "Host: other.localhost\r\n").await.until("HTTP/1.1 400").await;
    let echoed = async {
        node.request(Method::POST, "app/echo").body(chunked(vec![1; 1001])).send().await?.bytes().await
    };
    assert!(echoed.await.is_err());
}

#[tokio::test]
async fn http_2_is_served_on_the_same_port() {
    let node = Node::serving("", App::of("probe", "")).await;
    let client = http().http2_prior_knowledge().resolve("app.localhost", node.address).build().unwrap();
    let url = format!("http://app.localhost:{}", node.address.port());
    let response = client
        .get(format!("{url}/headers"))
        .header("cookie", "a=1")
        .header("cookie", "b=2")
        .send()
        .await
        .unwrap();
    assert_eq!(response.version(), Version::HTTP_2);
    let seen = response.text().await.unwrap();
    assert_has(&seen, "cookie: a=1; b=2\n");
    assert_has(&seen, "host: app.localhost:");
    let echoed = client.post(format!("{url}/echo")).body(vec![7; 300_000]).send().await.unwrap();
    assert!(echoed.bytes().await.unwrap() == vec![7; 300_000]);
}

#[tokio::test]
async fn only_the_front_end_sets_the_headers_that_apps_trust() {
    let forged = async |node: &Node| {
        let names =
            ["X-AppEngine-User-Email", "X_Appengine_Cron", "X-Google-Anything", "X-Appengine-User-IP"];
        let request = names
            .iter()
            .fold(node.request(Method::GET, "app/headers"), |request, name| request.header(*name, "forged"));
        request.header("x-forwarded-for", "192.0.2.1, 192.0.2.2").send().await.unwrap().text().await.unwrap()
    };
    let seen = forged(&Node::serving("", App::of("probe", "")).await).await;
    assert!(!seen.contains("forged") && !seen.contains("192.0.2"), "{seen}");
    assert_has(&seen, "x-appengine-user-ip: 127.0.0.1\n");
    assert_has(&seen, "x-appengine-https: off\n");

    let behind_proxy = forged(&Node::serving("https = true", App::of("probe", "")).await).await;
    assert_has(&behind_proxy, "x-appengine-user-ip: 192.0.2.2\n");
    assert_has(&behind_proxy, "x-appengine-https: on\n");
}

#[tokio::test]
async fn the_app_sees_its_variables_as_they_were_typed() {
    let node = Node::serving("", App::of("probe", "env_variables: {N: 42, DEBUG: true}")).await;
    for (name, value) in [("N", "42"), ("DEBUG", "true"), ("GAE_APPLICATION", "app"), ("PATH", "")] {
        assert_eq!(node.text(&format!("app/env/{name}")).await, value);
    }
}

#[tokio::test]
async fn handlers_redirect_to_https_and_leave_other_paths_unserved() {
    let handlers = "handlers:\n- {url: /env/.*, script: auto, secure: always, redirect_http_response_code: 301}\n- {url: /, script: auto}";
    let node = Node::serving("", App::of("probe", handlers)).await;
    let redirect = node.get("app/env/N?x=1").await;
    assert_eq!(redirect.status(), 301);
    assert_eq!(redirect.headers()["location"], "https://app.localhost/env/N?x=1");
    assert_eq!(node.text("app/").await, "one");
    assert_eq!(node.get("app/count").await.status(), 404);
    assert_eq!(node.get("other/").await.status(), 404);
}

#[tokio::test]
async fn an_app_may_have_error_pages_of_its_own() {
    let settings =
        "request_timeout: 1s\nerror_handlers:\n- file: sorry.html\n- {file: slow.txt, error_code: timeout}";
    let node =
        Node::serving("", App::of("probe", settings).with("sorry.html", "<p>Sorry").with("slow.txt", "Slow"))
            .await;
    for (path, status, media_type, page) in
        [("panic", 500, "text/html", "<p>Sorry"), ("loop", 504, "text/plain", "Slow")]
    {
        let response = node.get(&format!("app/{path}")).await;
        assert_eq!(response.status(), status);
        assert_has(response.headers()["content-type"].to_str().unwrap(), media_type);
        assert_eq!(response.text().await.unwrap(), page);
    }
}

#[tokio::test]
async fn an_apps_text_is_compressed_for_a_client_that_asks() {
    let node = Node::serving("", App::of("probe", "")).await;
    let response = node
        .request(Method::GET, "app/text/5000")
        .header("accept-encoding", "br, gzip")
        .send()
        .await
        .unwrap();
    assert_eq!(response.headers()["content-encoding"], "gzip");
    let mut text = String::new();
    flate2::read::GzDecoder::new(&response.bytes().await.unwrap()[..]).read_to_string(&mut text).unwrap();
    assert_eq!(text, node.text("app/text/5000").await);
}

#[tokio::test]
async fn a_shutdown_lets_requests_finish() {
    let mut node = Node::serving("", App::of("probe", "")).await;
    let mut wire = node.begin("POST /echo", CHUNKED).await;
    wire.send("6\r\nbefore\r\n").await;
    wire.until("before").await;
    node.signal(Signal::TERM);
    eventually("it stops listening", async || tokio::net::TcpStream::connect(node.address).await.err()).await;
    wire.send(&format!("5\r\nafter\r\n{LAST_CHUNK}")).await;
    assert!(wire.until_closed().await.ends_with("after\r\n0\r\n\r\n"));
    assert!(node.process.wait().await.unwrap().success());
}

#[tokio::test]
async fn head_has_no_body_in_http_2_either() {
    let node = Node::serving("", App::of("plain", "")).await;
    let client = http()
        .http2_prior_knowledge()
        .resolve("app.localhost", node.address)
        .resolve("other.localhost", node.address);
    let client = client.build().unwrap();
    for label in ["app", "other"] {
        let response =
            client.head(format!("http://{label}.localhost:{}", node.address.port())).send().await.unwrap();
        assert_eq!(response.bytes().await.unwrap(), "");
    }
}

#[tokio::test]
async fn an_app_may_go_on_after_a_response_without_a_body() {
    let node = Node::serving("", App::of("plain", "")).await;
    assert_eq!(node.get("app/answer-first").await.status(), 204);
    eventually("it has finished", async || node.logs("app").await.contains("went on working").then_some(()))
        .await;
}

#[tokio::test]
async fn half_a_head_does_not_hold_up_a_shutdown() {
    let mut node = Node::configured("drain_timeout = \"1h\"").await;
    let mut stalled = tokio::net::TcpStream::connect(node.address).await.unwrap();
    tokio::io::AsyncWriteExt::write_all(&mut stalled, b"GET / HTTP/1.1\r\n").await.unwrap();
    // Connections are accepted in order, so the node has the stalled one by now.
    assert_eq!(node.get("app/").await.status(), 404);
    node.signal(Signal::TERM);
    eventually("it stops", async || node.process.try_wait().unwrap()).await;
}
