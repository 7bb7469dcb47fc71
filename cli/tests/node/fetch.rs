//! URL Fetch, through real guests, against servers of the test's own on loopback.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{ConnectInfo, DefaultBodyLimit, Path, RawQuery};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::routing::{any, get};
use futures_util::stream;
use serde_json::{Value, json};

use crate::support::services::serve;
use crate::support::*;

async fn echo(method: Method, headers: HeaderMap, body: Bytes) -> String {
    let told = ["authorization", "x-a", "via", "x-forwarded-for", "x-appengine-inbound-appid"];
    let told = told.into_iter().filter(|name| headers.contains_key(*name));
    format!("{method} {} {}", body.len(), told.collect::<Vec<_>>().join(" ")).trim().into()
}

fn pieces(size: usize, pause: Duration) -> Body {
    Body::from_stream(stream::unfold((), move |()| async move {
        tokio::time::sleep(pause).await;
        Some((Ok::<_, String>(vec![0; size]), ()))
    }))
}

async fn remote() -> String {
    let all_there = Arc::new(tokio::sync::Barrier::new(20));
    let redirect = async |Path(status): Path<u16>, RawQuery(to): RawQuery| {
        (StatusCode::from_u16(status).unwrap(), [("location", to.unwrap_or_default())])
    };
    let router = Router::new()
        .route("/echo", any(echo))
        .route("/to/{status}", any(redirect))
        .route("/port", get(async |ConnectInfo(client): ConnectInfo<SocketAddr>| client.port().to_string()))
        .route("/meet", get(async move || all_there.wait().await.is_leader().to_string()))
        .route("/hang", any(std::future::pending::<()>))
        .route("/drip", get(async || pieces(1, Duration::from_millis(20))))
        .route("/flood", get(async || pieces(1 << 20, Duration::ZERO)));
    serve(router.layer(DefaultBodyLimit::disable())).await
}

async fn node_that_allows(hosts: &[&str]) -> Node {
    Node::serving(&format!("[fetch]\nallow = {hosts:?}"), App::of("probe", "")).await
}

async fn fetch(node: &Node, order: Value) -> Value {
    node.post_json("app/fetch", json!([order])).await[0].take()
}

async fn failure(node: &Node, order: Value) -> String {
    let answer = fetch(node, order).await;
    answer["error"].as_str().unwrap_or_else(|| panic!("it gave {answer}")).into()
}

#[tokio::test]
async fn requests_run_together_and_share_connections() {
    let remote = remote().await;
    let node = node_that_allows(&[&remote]).await;
    let port = json!({"url": format!("http://{remote}/port")});
    assert_eq!(fetch(&node, port.clone()).await, fetch(&node, port.clone()).await);
    node.deploy("other", &App::of("probe", ""), &[]).await.unwrap();
    assert_ne!(fetch(&node, port.clone()).await, node.post_json("other/fetch", json!([port])).await[0]);

    // None is answered until twenty have arrived.
    let orders =
        Value::from_iter((0..400).map(|number| json!({"url": format!("http://{remote}/meet?{number}")})));
    for (number, answer) in node.post_json("app/fetch", orders).await.as_array().unwrap().iter().enumerate() {
        assert_eq!(answer["url"], format!("http://{remote}/meet?{number}"), "{answer}");
    }
    assert_eq!(fetch(&node, json!({"url": format!(" http://{remote}/é x#y")})).await["status"], 404);
}

#[tokio::test]
async fn redirects_are_followed_as_a_browser_would() {
    let (remote, other) = (remote().await, remote().await);
    let node = node_that_allows(&[&remote, &other]).await;
    let headers = json!({"authorization": "secret", "x-a": "a", "via": "a", "x-forwarded-for": "a", "x-appengine-inbound-appid": "a"});
    let order =
        |path: &str| json!({"url": format!("http://{remote}{path}"), "post_bytes": 3, "headers": headers});
    let cases = [
        ("/to/302?/echo".into(), "GET 0 authorization x-a"),
        ("/to/307?308?../echo".into(), "POST 3 authorization x-a"),
        (format!("/to/307?//{other}/echo"), "POST 3 x-a"),
        ("/to/303?".repeat(5) + "/echo", "GET 0 authorization x-a"),
    ];
    for (path, expected) in cases {
        assert_eq!(fetch(&node, order(&path)).await["text"], expected, "{path}");
    }
    assert_has(failure(&node, order(&("/to/303?".repeat(6) + "/echo"))).await, "over 5 times");
    assert_has(failure(&node, order("/to/302?file:///etc/passwd")).await, "Upstream");
    assert_eq!(
        fetch(&node, json!({"url": format!("http://{remote}/to/301?/echo"), "no_redirects": true})).await["status"],
        301
    );
}

#[tokio::test]
async fn the_guard_holds_for_every_spelling_and_after_a_redirect() {
    let visits = Arc::new(AtomicUsize::new(0));
    let counting = visits.clone();
    let private =
        serve(Router::new().fallback(async move || counting.fetch_add(1, SeqCst).to_string())).await;
    let (remote, port) = (remote().await, private.split_once(':').unwrap().1);
    let node = node_that_allows(&[&remote]).await;
    node.deploy("plain", &App::of("plain", ""), &[]).await.unwrap();
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        assert_has(node.text(&format!("plain/fetch?{host}:{port}")).await, "DestinationIpProhibited");
        for url in [format!("http://{host}:{port}/"), format!("http://{remote}/to/302?http://{host}:{port}/")]
        {
            assert_has(failure(&node, json!({"url": url})).await, "NotAllowed");
        }
    }
    assert_eq!(visits.load(SeqCst), 0);
    assert_has(node.logs("app").await, "`allow` under [fetch]");
    assert_eq!(node.text(&format!("plain/fetch?{remote}")).await, "Ok(404)");
}

#[tokio::test]
async fn a_server_that_hangs_drips_or_floods_gives_a_typed_error() {
    let remote = remote().await;
    let node = node_that_allows(&[&remote]).await;
    for path in ["hang", "drip"] {
        assert_has(
            failure(&node, json!({"url": format!("http://{remote}/{path}"), "timeout_millis": 300})).await,
            "TimedOut",
        );
    }
    let flood = format!("http://{remote}/flood");
    assert_has(failure(&node, json!({"url": flood, "timeout_millis": 60_000})).await, "TooLarge");
    let cut = fetch(&node, json!({"url": flood, "truncate": 5000})).await;
    assert_eq!((&cut["text"], &cut["is_truncated"]), (&json!("5000 bytes"), &json!(true)));
    let mistakes = [
        (json!({"url": "example"}), "Invalid"),
        (json!({"url": flood, "timeout_millis": 61_000}), "Invalid"),
        (json!({"url": flood, "headers": {"x-a": "a\r\nx-b: b"}}), "Invalid"),
        (json!({"url": flood, "headers": {"x-a": "a".repeat(100_000)}}), "TooLarge"),
    ];
    for (order, kind) in mistakes {
        assert_has(failure(&node, order).await, kind);
    }
}

#[tokio::test]
async fn a_large_upload_completes_or_gets_a_size_error() {
    let remote = serve(Router::new().fallback(echo).layer(DefaultBodyLimit::disable())).await;
    let node = node_that_allows(&[&remote]).await;
    let order = |size: usize| json!({"url": format!("http://{remote}/"), "post_bytes": size, "timeout_millis": 60_000});
    assert_eq!(fetch(&node, order(10_000_000)).await["text"], "POST 10000000");
    assert_has(failure(&node, order(12_000_000)).await, "TooLarge");
    node.deploy("plain", &App::of("plain", ""), &[]).await.unwrap();
    assert_has(node.text(&format!("plain/post?{remote}")).await, "HttpRequestBodySize");
}

#[tokio::test]
async fn an_upload_that_is_never_read_ends_with_its_request() {
    let deaf = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = deaf.local_addr().unwrap();
    let node =
        Node::serving(&format!("[fetch]\nallow = ['{address}']"), App::of("plain", "request_timeout: 30s"))
            .await;
    assert_has(node.text(&format!("app/post-briefly?{address}")).await, "ConnectionReadTimeout");
}

#[tokio::test]
async fn apps_call_each_other_with_no_network_and_are_named_only_if_they_ask() {
    let node = node_that_allows(&[]).await;
    node.deploy("other", &App::of("probe", ""), &[]).await.unwrap();
    let heard = async |mut order: Value| {
        order["url"] = node.url("other/headers").into();
        fetch(&node, order).await["text"].as_str().unwrap().to_owned()
    };
    assert!(!heard(json!({"no_redirects": true})).await.contains("inbound-appid"));
    assert_has(heard(json!({"identify": true})).await, "x-appengine-inbound-appid: app\n");
    let forged =
        heard(json!({"headers": {"x-appengine-inbound-appid": "bank", "x-appengine-user-email": "bank"}}))
            .await;
    assert!(!forged.contains("bank"), "{forged}");
    // Its answer begins long before the body has all gone.
    assert_eq!(
        fetch(&node, json!({"url": node.url("other/echo"), "post_bytes": 3_000_000})).await["text"],
        "3000000 bytes"
    );
    assert_eq!(
        fetch(&node, json!({"url": node.url("other/_ah/mail/a@b"), "post_bytes": 1})).await["status"],
        403
    );
    assert_eq!(node.text("app/fetch/again").await, "++++++++NotAllowed");
}
