use image::ImageFormat;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::background::{FORM_TYPE, Part, form};
use crate::support::services::flag;
use crate::support::*;

const LARGE: usize = 9_000_000;

fn pattern(size_bytes: usize) -> Vec<u8> {
    (0..size_bytes).map(|place| (place % 251) as u8).collect()
}

async fn upload(node: &Node, rules: &str, parts: &[Part<'_>]) -> reqwest::Response {
    node.post_form(&node.text(&format!("app/blobs/url{rules}")).await, form(parts)).await
}

async fn store(node: &Node, media_type: &str, contents: &[u8]) -> String {
    let answer: Value =
        upload(node, "", &[("f", Some(("f", media_type)), contents)]).await.json().await.unwrap();
    answer["files"][0][1]["key"].as_str().unwrap().into()
}

fn header<'a>(response: &'a reqwest::Response, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

#[tokio::test]
async fn a_forms_files_become_blobs_and_its_fields_reach_the_app() {
    let node = Node::serving("request_body = '1 MiB'", App::of("probe", "")).await;
    let (url, large) = (node.text("app/blobs/url").await, pattern(LARGE));
    let body = form(&[
        ("title", None, "Grün\r\n--edg".as_bytes()),
        ("files", Some(("C:\\photos\\été; 1.txt", "text/plain")), b"abc"),
        ("files", Some(("large", "nonsense")), &large),
        ("none", Some(("", "application/octet-stream")), b""),
    ]);
    let answer: Value = node.post_form(&url, body.clone()).await.json().await.unwrap();
    assert_eq!(answer["fields"], json!([["title", "Grün\r\n--edg"], ["none", ""]]));
    let (small, big) = (&answer["files"][0][1], &answer["files"][1][1]);
    assert_eq!(
        json!([small["filename"], small["type"], small["md5"], big["type"], big["size"]]),
        json!([
            "été; 1.txt",
            "text/plain",
            "900150983cd24fb0d6963f7d28e17f72",
            "application/octet-stream",
            LARGE
        ])
    );

    let node = node.restart("").await;
    assert_eq!(node.post_form(&url, body).await.status(), 404);
    assert_eq!(node.json("app/blobs/list").await, json!([small, big]));
    let key = big["key"].as_str().unwrap();
    assert!(node.get(&format!("app/blobs/serve/{key}")).await.bytes().await.unwrap() == large);
    node.deploy("other", &App::of("probe", ""), &[]).await.unwrap();
    assert_eq!(node.get(&format!("other/blobs/serve/{key}")).await.status(), 404);
    node.text(&format!("app/blobs/delete/{key}")).await;
    assert_eq!(node.get(&format!("app/blobs/serve/{key}")).await.status(), 404);
}

#[tokio::test]
async fn a_component_without_the_sdk_gets_app_engines_form() {
    let node = Node::serving("", App::of("probe", "")).await;
    let forwarded = upload(&node, "?path=/echo", &[("f", Some(("a.txt", "text/plain")), b"abc")]).await;
    let (forwarded, key) =
        (forwarded.text().await.unwrap(), node.json("app/blobs/list").await[0]["key"].take());
    assert_has(
        &forwarded,
        &format!("filename=\"a.txt\"\r\nContent-Type: message/external-body; blob-key={key}"),
    );
    assert_has(
        &forwarded,
        "\r\n\r\nContent-Type: text/plain\r\nContent-Length: 3\r\nContent-MD5: kAFQmDzST7DWlj99KOF/cg==",
    );

    // Nobody can name that blob in a form of their own.
    let claim = format!("message/external-body; blob-key={key}");
    let request = node.request(Method::POST, "app/blobs/uploaded").header("x-appengine-blobupload", "true");
    let forged = request.header("content-type", FORM_TYPE).body(form(&[("f", Some(("a", &claim)), b"")]));
    assert_eq!(forged.send().await.unwrap().status(), 403);
    assert_ne!(store(&node, &claim, b"").await, key);
}

#[tokio::test]
async fn an_upload_that_is_refused_or_cut_off_leaves_no_blob_and_its_url_still_works() {
    let handlers = "handlers:\n- {url: /private, script: auto, login: required}\n- {url: /.*, script: auto}";
    let node = Node::serving("", App::of("probe", handlers)).await;
    let large = pattern(LARGE);
    let parts = [("a", Some(("a", "a/b")), &b"small"[..]), ("b", Some(("b", "a/b")), &large)];
    let cases = [("?each=8999999", 413), ("?total=9000004", 413), ("?total=5", 413), ("?path=/private", 302)];
    for (rules, status) in cases {
        assert_eq!(upload(&node, rules, &parts).await.status(), status, "{rules}");
    }
    let (url, whole) = (node.text("app/blobs/url?each=9000000&total=9000005").await, form(&parts));
    let endless_head = [&b"--edge\r\nX: "[..], &vec![b'x'; LARGE]].concat();
    for body in [whole[..LARGE].into(), large.clone(), endless_head, Vec::new()] {
        assert_eq!(node.post_form(&url, body).await.status(), 400);
    }
    assert_eq!(node.post_form(&url, form(&[("text", None, &large)])).await.status(), 413);
    assert_eq!(node.post_form(&format!("{url}x"), whole.clone()).await.status(), 404);
    let mut cut_off = node
        .begin(&format!("POST {url}"), &format!("Content-Type: {FORM_TYPE}\r\nContent-Length: {LARGE}\r\n"))
        .await;
    cut_off
        .send(
            str::from_utf8(&form(&[parts[0], ("b", Some(("b", "a/b")), &[b'x'; 5 << 20])])[..4 << 20])
                .unwrap(),
        )
        .await;
    drop(cut_off);
    assert_eq!(node.get(&format!("app/blobs/write/{LARGE}?panic")).await.status(), 500);

    assert_eq!(node.json("app/blobs/list").await, json!([]));
    assert_eq!(node.post_form(&url, whole).await.status(), 200);
    assert_eq!(node.json("app/blobs/list").await.as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn app_code_streams_a_blob_larger_than_its_memory() {
    let node = Node::serving("", App::of("probe", "")).await;
    let size = 400 << 20;
    let info = node.json(&format!("app/blobs/write/{size}")).await;
    assert_eq!(json!([info["size"], info["filename"]]), json!([size, "made.csv"]));
    let key = info["key"].as_str().unwrap();
    let end = node.get(&format!("app/blobs/read/{key}/3000000")).await.bytes().await.unwrap();
    assert!(end.iter().copied().eq((size - 3_000_000..size).map(|place| (place % 251) as u8)));
    let head = node.request(Method::HEAD, &format!("app/blobs/serve/{key}")).send().await.unwrap();
    assert_eq!(
        [header(&head, "content-type"), header(&head, "content-length")],
        ["text/csv", &size.to_string()]
    );
}

#[tokio::test]
async fn a_blob_is_served_by_range_and_by_condition() {
    let node = Node::serving("", App::of("probe", "")).await;
    for contents in [pattern(100), pattern(LARGE)] {
        let (key, size) = (store(&node, "a/b", &contents).await, contents.len());
        let get = async |query: &str, headers: &[(&str, &str)]| {
            let request = node.request(Method::GET, &format!("app/blobs/serve/{key}{query}"));
            headers
                .iter()
                .fold(request, |request, (name, value)| request.header(*name, *value))
                .send()
                .await
                .unwrap()
        };
        let tag = header(&get("", &[]).await, "etag").to_owned();
        let cases = [
            ("", "bytes=10-19", 10..20),
            ("", "bytes=-5", size - 5..size),
            ("", "bytes=7-", 7..size),
            ("?until=3", "bytes=10-19", 0..3),
        ];
        for (query, asked, range) in cases {
            let part = get(query, &[("range", asked), ("if-range", &tag)]).await;
            assert_eq!(
                header(&part, "content-range"),
                format!("bytes {}-{}/{size}", range.start, range.end - 1)
            );
            assert_eq!((part.status().as_u16(), header(&part, "x-appengine-blobkey")), (206, ""));
            assert!(part.bytes().await.unwrap() == contents[range]);
        }
        for asked in ["bytes=0-1,5-6", "bytes=9-2", "bytes=x", &format!("bytes={size}-")] {
            let refusal = get("", &[("range", asked)]).await;
            assert_eq!(
                (refusal.status().as_u16(), header(&refusal, "content-range")),
                (416, &*format!("bytes */{size}"))
            );
        }
        assert_eq!(get("", &[("if-none-match", &tag)]).await.status(), 304);
        assert_eq!(get("", &[("range", "bytes=0-1"), ("if-range", "\"other\"")]).await.status(), 200);
    }
}

#[tokio::test]
async fn an_upload_is_served_only_as_a_type_that_the_app_chose() {
    let node = Node::serving("", App::of("probe", "")).await;
    let key = store(&node, "text/html", b"<script>alert(1)</script>").await;
    for (query, expected) in [("", "application/octet-stream"), ("?type=text/plain", "text/plain")] {
        let response = node.get(&format!("app/blobs/serve/{key}{query}")).await;
        assert_eq!(
            [header(&response, "content-type"), header(&response, "x-content-type-options")],
            [expected, "nosniff"]
        );
    }
    let page = node.get(&format!("app/blobs/serve/{key}?type=image/svg%2Bxml")).await;
    assert_has(header(&page, "content-security-policy"), "sandbox");
    let saved = node.get(&format!("app/blobs/serve/{key}?save_as=a%22%0D%0A%20%C3%A9.html")).await;
    assert_eq!(
        header(&saved, "content-disposition"),
        "attachment; filename*=UTF-8''a%22%0D%0A%20%C3%A9.html"
    );
    assert_has(node.text(&format!("app/blobs/image/{key}")).await, "BadImage");
}

#[tokio::test]
async fn an_image_url_resizes_and_crops_until_it_is_revoked() {
    let node = Node::serving("", App::of("probe", "")).await;
    let key = store(&node, "text/html", &[&flag(ImageFormat::Jpeg)[..], b"<script>"].concat()).await;
    let image_url =
        async || format!("app{}", node.json(&format!("app/blobs/image/{key}")).await.as_str().unwrap());
    let url = image_url().await;
    assert!(url == image_url().await && !url.contains(&key));
    for (suffix, size) in
        [("", (64, 32)), ("=s16", (16, 8)), ("=s16-c", (16, 16)), ("=s3200-c", (32, 32)), ("=s0", (64, 32))]
    {
        let response = node.get(&format!("{url}{suffix}")).await;
        assert_eq!(
            [header(&response, "content-type"), header(&response, "cache-control")],
            ["image/jpeg", "public, max-age=86400"]
        );
        let again = node
            .request(Method::GET, &format!("{url}{suffix}"))
            .header("if-none-match", header(&response, "etag"));
        assert_eq!(again.send().await.unwrap().status(), 304);
        let file = response.bytes().await.unwrap();
        assert!(!file.ends_with(b"<script>"));
        assert_eq!(image::load_from_memory(&file).unwrap().into_rgb8().dimensions(), size, "{suffix}");
    }
    for suffix in ["=s3201", "=w5", "=s", "=s5%22"] {
        assert_eq!(node.get(&format!("{url}{suffix}")).await.status(), 400, "{suffix}");
    }
    for action in ["revoke", "delete"] {
        let url = image_url().await;
        node.text(&format!("app/blobs/{action}/{key}")).await;
        assert_eq!(node.get(&format!("{url}=s16")).await.status(), 404);
    }
}
