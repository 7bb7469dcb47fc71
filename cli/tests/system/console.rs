//! The console, in Chromium. With `GALE_SCREENSHOTS` set to a folder, it leaves a picture of every page there.

use serde_json::json;

use crate::browser::Browser;
use crate::support::datastore::*;
use crate::support::jobs::Files;
use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)><b>bold</b>";
const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";
const LEFT: &str = "\u{e012}";

async fn signed_in(node: &Remote) -> Browser {
    let browser = Browser::open().await;
    browser.visit(&node.admin_url).await;
    browser.until_shown("Sign in").await;
    browser.press(&format!("{}{ENTER}", node.token)).await;
    browser.until_shown("Your role").await;
    browser
}

async fn open(browser: &Browser, page: &str, shown: &str) {
    browser.evaluate(&format!("location.hash = {}", json!(format!("#/{page}")))).await;
    browser.until_shown(shown).await;
}

#[tokio::test]
async fn every_page_shows_its_data_as_text() {
    let app = App::of("probe", "")
        .with("cron.yaml", "cron: [{url: /work, schedule: every 24 hours, description: Nightly report}]")
        .with("queue.yaml", "queue: [{name: reports, rate: 5/s}]")
        .with(
            "index.yaml",
            "indexes:\n- kind: Note\n  properties: [{name: author}, {name: score, direction: desc}]",
        );
    let node = Node::serving("", app).await;
    let note = json!({"key": key("Note", 1), "properties": {MARKUP: {"stringValue": MARKUP}, "score": {"integerValue": "9007199254740993"}}});
    node.api("app").put([note]).await;
    for place in [
        "log/%3Cimg%20src=x%20onerror=alert(1)%3E%3Cb%3Ebold%3C%2Fb%3E",
        "data/increment",
        "cache/set/greeting",
        "blobs/write/1234",
    ] {
        node.text(&format!("app/{place}")).await;
    }
    node.add_task(json!({"queue": "reports", "path": "/work", "body": MARKUP, "delay_ms": 3_600_000})).await;
    let mail = node
        .send_mail(json!({"to": ["zoe@a.example"], "subject": MARKUP, "text": "Hello", "html": MARKUP}))
        .await
        .unwrap();
    let files = Files::new();
    let job = node.start_job(&format!("obey --input {}", files.add("words", "one\ntwo\n"))).await;
    node.until_job_ends(&job).await;
    node.gale("secrets set API_KEY=sesame").await.unwrap();
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let traced = node
        .request(reqwest::Method::GET, "app/data/increment")
        .header("traceparent", format!("00-{trace}-00f067aa0ba902b7-01"));
    traced.send().await.unwrap();
    eventually("the requests are charted", async || {
        node.ask("apps/app/chart").await["versions"].get(0).map(drop)
    })
    .await;

    let browser = signed_in(&node).await;
    let pages = [
        ("cluster", "With too few copies"),
        ("audit", "Set the secret API_KEY"),
        ("", "app.localhost"),
        ("apps/app/", "Requests a second"),
        ("apps/app/versions", "one-dot-default-dot-app"),
        ("apps/app/logs", MARKUP),
        ("apps/app/traces", "GET /data/increment"),
        (&format!("apps/app/traces/{trace}"), "chunkserver.write"),
        ("apps/app/datastore?gql=SELECT * FROM Note", "9007199254740993"),
        ("apps/app/datastore?gql=SELECT COUNT(*) AS notes FROM Note", "Result\nnotes\n1"),
        ("apps/app/datastore?gql=SELEC", "GQL"),
        ("apps/app/indexes", "author ↑, score ↓"),
        ("apps/app/memcache?key=greeting", "kept"),
        ("apps/app/blobs", "1.21 KiB"),
        ("apps/app/queues/reports", MARKUP),
        ("apps/app/cron", "Nightly report"),
        ("apps/app/jobs", "100%"),
        (&format!("apps/app/jobs/{job}"), "Counters"),
        ("apps/app/mail", "zoe@a.example"),
        (&format!("apps/app/mail/{mail}"), "text/html"),
        ("apps/app/settings", "API_KEY"),
        ("apps/absent/", "no app absent"),
    ];
    for (number, (page, shown)) in pages.into_iter().enumerate() {
        open(&browser, page, shown).await;
        let text = browser.evaluate("document.querySelector('main').innerText").await.to_string();
        assert!(
            !["undefined", "NaN", "[object", "sesame"].iter().any(|part| text.contains(part)),
            "{page}: {text}"
        );
        assert_eq!(
            browser.evaluate("document.querySelectorAll('main img, main b').length").await,
            0,
            "{page}"
        );
        for theme in ["light", "dark"] {
            browser.evaluate(&format!("document.documentElement.dataset.theme = '{theme}'")).await;
            browser.keep_picture(&format!("{number:02}-{theme}")).await;
        }
    }
    let outside = "performance.getEntriesByType('resource').filter((it) => !it.name.startsWith(location.origin)).length";
    assert_eq!(browser.evaluate(outside).await, 0);

    open(&browser, "apps/app/logs", "Newest first").await;
    node.text("app/log/just-now").await;
    browser.until_shown("just-now").await;
}

#[tokio::test]
async fn an_entity_is_edited_and_what_is_untouched_stays_exactly() {
    let node = Node::serving("", App::of("plain", "")).await;
    let (api, mut properties) = (node.api("app"), every_type("app"));
    properties["a_title"] = json!({"stringValue": "old"});
    properties["lines"] = json!({"stringValue": "one\r\ntwo"});
    api.put([json!({"key": key("Note", 1), "properties": properties})]).await;
    api.put((2..=400).map(|id| entity("Note", id, &[]))).await;
    let mut expected = api.get(key("Note", 1)).await.unwrap();
    let browser = signed_in(&node).await;
    open(&browser, "apps/app/datastore", "Entities: 50 and more").await;
    for shown in
        (100..400).step_by(50).map(|count| format!("Entities: {count} and more")).chain(["Note(400)".into()])
    {
        browser.click_on("Show more").await;
        browser.until_shown(&shown).await;
    }

    let edit = async |suffix: &str| {
        browser.click_on("Edit").await;
        browser.until_shown("Add a property").await;
        browser.fill("[aria-label='Value of a_title']", suffix).await;
    };
    edit(" and new").await;
    browser.keep_picture("editor").await;
    browser.click_on("Save").await;
    browser.until_shown("Entities: 50 and more").await;
    expected["properties"]["a_title"]["stringValue"] = "old and new".into();
    assert_eq!(api.get(key("Note", 1)).await.unwrap(), expected);
    assert_has(node.gale("audit").await.unwrap(), "update the entity Note(1)");

    edit("er").await;
    api.put([entity("Note", 1, &[("theirs", 1)])]).await;
    browser.click_on("Save").await;
    browser.until_shown("has changed since it was opened").await;
    assert_eq!(api.ids("SELECT * FROM Note WHERE theirs = 1").await.unwrap(), [1]);
}

#[tokio::test]
async fn traffic_is_moved_by_keyboard_and_a_viewer_is_offered_no_change() {
    let node = Node::serving("", App::of("probe", "")).await;
    node.deploy("app", &App::of("probe", ""), &["--version", "two", "--no-promote"]).await.unwrap();
    let browser = signed_in(&node).await;
    for (control, shown) in [
        ("app", "Requests a second"),
        ("Versions", "Split traffic"),
        ("Promote", "Promote two?"),
        ("Promote", "traffic has moved"),
    ] {
        let is_reached = async || {
            browser.press(TAB).await;
            (browser.evaluate("document.activeElement.innerText").await == control).then_some(())
        };
        eventually(&format!("Tab reaches {control}"), is_reached).await;
        browser.press(ENTER).await;
        browser.until_shown(shown).await;
    }
    assert_eq!(node.text("app/").await, "two");

    open(&browser, "apps/app/", "Requests a second").await;
    browser.evaluate("document.querySelector('.chart').focus()").await;
    let moment = "document.activeElement.closest('.card').querySelector('header').innerText";
    let latest = browser.evaluate(moment).await;
    browser.press(LEFT).await;
    assert_ne!(browser.evaluate(moment).await, latest);

    browser.click_on("Sign out").await;
    browser.until_shown("Sign in").await;
    browser.press(&format!("guess{ENTER}")).await;
    browser.until_shown("refused the token").await;
    browser.press(&format!("{}{ENTER}", node.with_token("--app app --role viewer").await.token)).await;
    browser.until_shown("Requests a second").await;
    open(&browser, "apps/app/versions", "Its own address").await;
    let text = browser.evaluate("document.body.innerText").await.to_string();
    assert!(!["Promote", "Datastore", "Cluster"].iter().any(|part| text.contains(part)), "{text}");
}
