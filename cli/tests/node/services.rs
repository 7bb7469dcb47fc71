//! An app of several services.

use std::fs;

use serde_json::json;

use crate::support::background::form;
use crate::support::*;

const DISPATCH: &str = "dispatch:
- {url: '*/env/GAE_SERVICE', service: api}
- {url: 'app.localhost/work*', service: api}
- {url: '*/blobs/uploaded', service: api}
";

async fn add_api(node: &Node) {
    node.deploy("app", &App::of("probe", "service: api"), &["--version", "of-api"]).await.unwrap();
}

#[tokio::test]
async fn rules_divide_requests_among_services_except_at_a_versions_own_address() {
    let (node, app) = (Node::start().await, App::of("probe", "").with("dispatch.yaml", DISPATCH));
    let deployed = node.deploy("app", &app, &["--version", "one"]).await.unwrap();
    assert_has(deployed, "dispatch.yaml:2: app has no service `api`");
    assert_eq!(node.text("app/env/GAE_SERVICE").await, "default");
    add_api(&node).await;
    let cases = [
        ("app/env/GAE_SERVICE?query", "api"),
        ("app/env/GAE%5FSERVICE", "api"),
        ("default-dot-app/env/GAE_SERVICE", "api"),
        ("one-dot-app/env/GAE_SERVICE", "default"),
        ("one-dot-default-dot-app/env/GAE_SERVICE", "default"),
        ("app/", "one"),
        ("api-dot-app/", "of-api"),
    ];
    for (place, answer) in cases {
        assert_eq!(node.text(place).await, answer, "{place}");
    }

    let url = node.text("app/blobs/url").await;
    assert_eq!(node.post_form(&url, form(&[("f", Some(("f", "text/plain")), b"abc")])).await.status(), 200);
    let requests = async |service: &str| {
        node.instances("app").await.into_iter().find(|one| one["service"] == service).unwrap()["requests"]
            .clone()
    };
    assert_eq!(requests("api").await, 5, "the upload's last step is dispatched too");

    let withdrawn = node.deploy("app", &App::of("probe", ""), &[]).await.unwrap();
    assert_has(withdrawn, "no longer has a dispatch.yaml");
    assert_eq!(node.text("app/env/GAE_SERVICE").await, "default");
}

#[tokio::test]
async fn the_file_is_deployed_alone_once_its_services_exist_and_outlasts_a_restart() {
    let node = Node::serving("", App::of("probe", "")).await;
    let file = node.home.path().join("dispatch.yaml");
    fs::write(&file, "dispatch: [{url: '*/work', service: api}]").unwrap();
    let deploy = format!("deploy {}", file.display());
    assert_has(node.gale(&format!("{deploy} --dry-run")).await.unwrap(), "cannot tell whether the app has");
    assert_has(node.gale(&deploy).await.unwrap_err(), "has no service `api`; deploy that service first");
    add_api(&node).await;
    node.gale(&deploy).await.unwrap();
    let cron = "cron: [{url: /work, schedule: 1 of jan 00:00, target: default}]";
    node.deploy("app", &App::of("probe", "").with("cron.yaml", cron), &[]).await.unwrap();
    let node = node.restart("").await;
    node.gale("cron run").await.unwrap();
    assert_eq!(node.until_calls(1).await[0]["version"], "of-api");
}

#[tokio::test]
async fn services_call_each_other_and_share_the_apps_data() {
    let node = Node::serving("", App::of("probe", "")).await;
    add_api(&node).await;
    assert_eq!(node.text("app/call/api/call/default/env/GAE_VERSION").await, "one");
    assert_eq!(node.text("app/call/api/data/increment").await, "1");
    assert_eq!(node.text("app/data/counter").await, "1");
}

#[tokio::test]
async fn gale_dev_runs_several_services() {
    let app = App::of("probe", "").with("api.yaml", "runtime: wasm\nentrypoint: app.wasm\nservice: api");
    let (app, home) = (app.with("dispatch.yaml", DISPATCH), tempfile::tempdir().unwrap());
    let (mut dev, output) = (gale(home.path()), home.path().join("output"));
    dev.args("dev . api.yaml --listen 0 --admin-listen 0 --api-listen 0".split(' ')).current_dir(&app.0);
    let mut dev = spawn_into(&mut dev, &output);
    until_printed(&mut dev, &output, "Serving at http://api-dot-dev.localhost:", 1).await;
    let rest = until_printed(&mut dev, &output, "Serving at http://localhost:", 1).await;
    let origin = format!("http://127.0.0.1:{}", rest.split(' ').next().unwrap());
    let http = http().build().unwrap();
    let get = async |path| http.get(format!("{origin}{path}")).send().await.unwrap().text().await.unwrap();
    assert_eq!(get("/env/GAE_SERVICE").await, "api");
    assert_eq!([get("/count").await, get("/call/api/count").await, get("/count").await], ["1", "1", "2"]);
    let task = json!([{"path": "/count", "method": "GET", "target": "api"}]);
    http.post(format!("{origin}/tasks/add")).json(&task).send().await.unwrap();
    until_printed(&mut dev, &output, "GET /count 200", 4).await;
    assert_eq!(get("/call/api/count").await, "3");
}
