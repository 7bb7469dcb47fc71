//! A release's Python and JavaScript apps build with this one, and read that release's data.

use serde_json::json;

use super::Language;
use crate::support::samples::{FORMATS, sample, unpack};
use crate::support::*;

#[tokio::test]
async fn an_apps_source_builds_with_this_sdk_and_reads_the_old_data() {
    for format in FORMATS {
        for language in [Language::Python, Language::Js] {
            let node = Node::start_in(unpack(format).await).await;
            let app = language.app_from(&sample(format, &language.name())).await;
            let app = app.with("app.yaml", "runtime: wasm");
            node.deploy("app", &app, &["--version", "new", "--no-promote"]).await.unwrap();
            let report = json!({
                "books": [[2003, false], [2002, true], [2001, false]],
                "sum": 6006, "blobs": [5, 7, 600_000], "secret": "sesame", "visits": 1,
            });
            assert_eq!(node.json("new-dot-app/").await, report, "{language:?}");
        }
    }
}
