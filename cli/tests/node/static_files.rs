use std::io::Read;

use reqwest::{Method, Response};

use crate::support::*;

const HANDLERS: &str = r"
default_expiration: 1h
handlers:
- {url: /files, static_dir: public}
- {url: /icon, static_files: public/five.txt, upload: public/five\.txt, mime_type: image/x-icon, expiration: 2d, http_headers: {X-Frame-Options: DENY}}
- {url: /(.*), static_files: pages/\1, upload: pages/.*, require_matching_file: true}
- {url: /.*, script: auto}
";

fn large() -> Vec<u8> {
    let mut contents = vec![0; 3_000_000];
    fastrand::Rng::with_seed(1).fill(&mut contents);
    contents
}

async fn node() -> Node {
    let app = App::of("plain", HANDLERS)
        .with("public/five.txt", "hello")
        .with("public/empty.css", "")
        .with("public/né w.js", "let x;\n".repeat(1000))
        .with("public/large.bin", large())
        .with("public/.secret", "hidden")
        .with("pages/about", "about")
        .with("private.txt", "private");
    Node::serving("", app).await
}

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

async fn get_with(node: &Node, place: &str, headers: &[(&str, &str)]) -> Response {
    headers
        .iter()
        .fold(node.request(Method::GET, place), |request, (name, value)| request.header(*name, *value))
        .send()
        .await
        .unwrap()
}

#[tokio::test]
async fn a_file_has_its_type_and_expiration_and_head_has_no_body() {
    let node = node().await;
    let head = node.begin("HEAD /files/five.txt", "Connection: close\r\n").await.until_closed().await;
    assert_has(&head, "content-type: text/plain; charset=utf-8\r\n");
    assert_has(&head, "content-length: 5\r\n");
    assert_has(&head, "cache-control: public, max-age=3600\r\n");
    assert!(head.ends_with("\r\n\r\n"));

    let icon = node.get("app/icon").await;
    let headers = ["content-type", "cache-control", "x-frame-options"].map(|name| header(&icon, name));
    assert_eq!(headers, ["image/x-icon", "public, max-age=172800", "DENY"]);
    assert_eq!(node.text("app/files/empty.css").await, "");
    assert_eq!(node.request(Method::POST, "app/icon").send().await.unwrap().status(), 405);
}

#[tokio::test]
async fn only_published_files_are_served() {
    let node = node().await;
    assert_eq!(
        (node.text("app/about").await, node.text("app/private.txt").await),
        ("about".into(), "plain".into())
    );
    for path in ["absent", ".secret", "../private.txt", "%2e%2e/private.txt", "..%2fapp.yaml", ""] {
        node.begin(&format!("GET /files/{path}"), "").await.until("HTTP/1.1 404").await;
    }
}

#[tokio::test]
async fn a_tag_saves_the_download_until_the_file_changes() {
    let node = node().await;
    let tag = header(&node.get("app/files/five.txt").await, "etag").to_owned();
    assert_eq!(get_with(&node, "app/files/five.txt", &[("if-none-match", &tag)]).await.status(), 304);
    node.deploy("app", &App::of("plain", HANDLERS).with("public/five.txt", "HELLO"), &[]).await.unwrap();
    let stale = [("if-none-match", &*tag), ("if-range", &tag), ("range", "bytes=1-")];
    assert_eq!(get_with(&node, "app/files/five.txt", &stale).await.text().await.unwrap(), "HELLO");
}

#[tokio::test]
async fn ranges_are_served_from_small_and_large_files() {
    let node = node().await;
    let cases = [
        ("bytes=1-3", 206, "bytes 1-3/5", "ell"),
        ("bytes=3-99", 206, "bytes 3-4/5", "lo"),
        ("bytes=-2", 206, "bytes 3-4/5", "lo"),
        ("bytes=-99", 206, "bytes 0-4/5", "hello"),
        ("bytes=5-", 416, "bytes */5", ""),
        ("bytes=0-0,2-2", 200, "", "hello"),
        ("lines=1-2", 200, "", "hello"),
    ];
    for (range, status, content_range, text) in cases {
        let response = get_with(&node, "app/files/five.txt", &[("range", range)]).await;
        assert_eq!(
            (response.status().as_u16(), header(&response, "content-range")),
            (status, content_range),
            "{range}"
        );
        assert_eq!(response.text().await.unwrap(), text);
    }
    assert!(node.get("app/files/large.bin").await.bytes().await.unwrap() == large());
    let part = get_with(&node, "app/files/large.bin", &[("range", "bytes=1000000-2500000")]).await;
    assert!(part.bytes().await.unwrap() == large()[1_000_000..=2_500_000]);
}

#[tokio::test]
async fn text_is_compressed_only_for_a_client_that_takes_it() {
    let (node, place) = (node().await, "app/files/n%C3%A9%20w.js");
    let plain = get_with(&node, place, &[("accept-encoding", "gzip;q=0")]).await;
    let packed = get_with(&node, place, &[("accept-encoding", "br, GZip;q=0.5")]).await;
    assert_eq!((header(&plain, "content-encoding"), header(&packed, "content-encoding")), ("", "gzip"));
    assert_eq!(header(&plain, "vary"), "Accept-Encoding");
    assert_ne!(header(&plain, "etag"), header(&packed, "etag"));
    let mut text = String::new();
    flate2::read::GzDecoder::new(&packed.bytes().await.unwrap()[..]).read_to_string(&mut text).unwrap();
    assert_eq!(text, plain.text().await.unwrap());
}

#[tokio::test]
async fn a_site_of_static_files_needs_no_code() {
    let site = App(tempfile::tempdir().unwrap())
        .with("www/a.txt", "a")
        .with("app.yaml", "runtime: wasm\nhandlers: [{url: /w, static_dir: www}]");
    let node = Node::serving("", site).await;
    assert_eq!(node.text("app/w/a.txt").await, "a");
    assert_eq!(node.get("app/other").await.status(), 404);
}
