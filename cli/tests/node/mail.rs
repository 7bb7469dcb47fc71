//! Mail with no relay, and inbound mail. The system tests have a real relay.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const RECEIVING: &str = "inbound_services: [mail]\nhandlers: [{url: /_ah/.*, script: auto, login: admin, secure: always}, {url: /.*, script: auto}]";

fn letter(field: &str, value: Value) -> Value {
    let mut letter = json!({"to": ["zoe@a.example"], "subject": "Hello", "text": "Hello"});
    letter[field] = value;
    letter
}

#[tokio::test]
async fn with_no_relay_mail_is_kept_and_shown() {
    let node = Node::serving("", App::of("probe", "")).await;
    let letter = json!({"to": ["Grün, Zoë <zoe@a.example>"], "subject": "Grüße", "text": "a\u{1b}[2Jb", "files": {"a.pdf": 5}});
    let id = node.send_mail(letter).await.unwrap();
    assert_has(node.logs("app").await, &format!("no relay is set up; `gale mail show {id} --app app`"));

    let node = node.restart("").await;
    let listed = node.mail(&["list"]).await.unwrap();
    assert!([&*id, "kept", "zoe@a.example", "Grüße"].iter().all(|part| listed.contains(part)), "{listed}");
    let shown = node.mail(&["show", &id]).await.unwrap();
    for part in [
        "From: noreply@app.localhost\n",
        "To: Grün, Zoë <zoe@a.example>\n",
        "a.pdf (5 bytes)",
        "a\\u{1b}[2Jb",
    ] {
        assert_has(&shown, part);
    }
    assert_has(node.mail(&["show", &id, "--raw"]).await.unwrap(), "Content-Type: application/pdf\r\n");
    assert_has(node.mail(&["show", "1"]).await.unwrap_err(), "has no mail 1");
    let refusal = run(node.command(&["mail", "list", "--app", "app"]).env_remove("GALE_TOKEN")).await;
    assert_has(refusal.unwrap_err(), "no token");
}

#[tokio::test]
async fn a_bad_message_is_a_typed_error_and_is_not_stored() {
    let node = Node::serving("", App::of("probe", "")).await;
    let cases = [
        ("subject", json!("a\r\nBcc: b@b.example"), "Invalid: the subject holds a line break"),
        ("to", json!(["a\nb <a@a.example>"]), "Invalid: a name holds a line break"),
        ("headers", json!({"References": "a\rb"}), "Invalid: References holds a line break"),
        ("headers", json!({"Bcc": "b@b.example"}), "Invalid: the header \"Bcc\""),
        ("files", json!({"a\n.txt": 1}), "Invalid: an attachment's name"),
        ("to", json!([]), "Invalid: the message has no recipient"),
        ("to", json!(["zoe"]), "BadAddress"),
        ("cc", json!(["a@a.example, b@b.example"]), "BadAddress"),
        ("bcc", json!(["a@a.example>\r\nRCPT TO:<b@b.example"]), "BadAddress"),
        ("files", json!({"setup.EXE. ": 1}), "NotAllowed"),
        ("files", json!({"a.bin": 24_000_000}), "TooLarge"),
        ("files", json!({"a.bin": 50_000_000}), "TooLarge"),
        ("to", json!(vec!["a@a.example"; 501]), "TooLarge"),
    ];
    for (field, value, cause) in cases {
        assert_has(node.send_mail(letter(field, value)).await.unwrap_err(), cause);
    }
    assert_eq!(node.mail_list().await.len(), 0);
}

#[tokio::test]
async fn senders_and_the_quota_are_each_apps_own_and_outlast_a_restart() {
    let config = "[quotas]\nmail = 4\n[apps.app]\nsenders = ['shop@a.example', 'b.example']\n[apps.other]\nsenders = ['c.example']";
    let node = Node::serving(config, App::of("probe", "")).await;
    for from in ["boss@a.example", "a@c.example", "a@other.localhost"] {
        assert_has(node.send_mail(letter("from", json!(from))).await.unwrap_err(), "NotAllowed");
    }
    for from in ["Shop <SHOP@a.example>", "a@b.example", "a@app.localhost"] {
        node.send_mail(letter("from", json!(from))).await.unwrap();
    }
    let node = node.restart(config).await;
    assert_has(node.send_mail(letter("bcc", json!(["kim@a.example"]))).await.unwrap_err(), "OverQuota");
    node.send_mail(letter("bcc", json!(["zoe@a.example"]))).await.unwrap();
    node.deploy("other", &App::of("probe", ""), &[]).await.unwrap();
    assert!(node.post_json("other/mail/send", letter("from", json!("a@c.example"))).await.is_string());
    assert_eq!(node.mail_list().await.len(), 4);
}

#[tokio::test]
async fn a_relay_that_hangs_holds_up_no_send() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = format!("[mail]\nrelay = '{}'\ntimeout = '200ms'", silent.local_addr().unwrap());
    let node = Node::serving(&config, App::of("probe", "")).await;
    for _ in 0..10 {
        node.send_mail(letter("cc", json!([]))).await.unwrap();
    }
    let deferred = node.until_mail_meets("did not answer").await;
    assert_eq!(deferred["recipients"][0]["state"], "waiting");
    assert_has(node.mail(&["retry", deferred["id"].as_str().unwrap()]).await.unwrap_err(), "still waits");
}

#[tokio::test]
async fn inbound_mail_is_stored_before_it_is_acknowledged_and_retried_until_the_app_takes_it() {
    let node = Node::serving("https = true", App::of("probe", RECEIVING)).await;
    node.text("app/mail/refuse/503").await;
    let body = format!("caf=E9\r\n..dot\r\n{}", "x".repeat(900_000));
    let head =
        "From: =?utf-8?q?Zo=C3=AB?= <z@a.example>\r\nSubject: Hi\r\nContent-Type: text/plain; charset=latin1";
    node.mail_in(
        "a+b/c?@APP.localhost",
        &format!("{head}\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n{body}"),
    )
    .await;
    node.until_mail_meets("503").await;

    let node = node.restart("https = true").await;
    let mail = &node.until_received(1).await[0];
    assert_eq!((&mail["address"], &mail["from"]), (&json!("a+b/c?@app.localhost"), &json!("Zoë")));
    assert!(mail["text"].as_str().unwrap().trim_end() == format!("café\n.dot\n{}", "x".repeat(900_000)));
    eventually("it is deleted", async || node.mail_list().await.is_empty().then_some(())).await;

    node.text("app/mail/refuse/400").await;
    node.mail_in("a@app.localhost", "Subject: Unwanted\r\n\r\nText").await;
    let failed = node.until_mail_meets("400").await;
    assert_eq!(failed["recipients"][0]["state"], "failed");
    assert_has(node.mail(&["show", failed["id"].as_str().unwrap()]).await.unwrap(), "Text");
    node.text("app/mail/refuse/200").await;
    node.mail(&["retry", failed["id"].as_str().unwrap()]).await.unwrap();
    assert_eq!(node.until_received(2).await[1]["subject"], "Unwanted");
}

#[tokio::test]
async fn the_listener_never_relays_and_refuses_cleanly() {
    let node = Node::serving("", App::of("probe", RECEIVING)).await;
    node.deploy("deaf", &App::of("probe", ""), &[]).await.unwrap();
    let from = "MAIL FROM:<>\r\n";
    for to in [
        "a@a.example",
        "a@app.localhost.a.example",
        "a@absent.localhost",
        "a@deaf.localhost",
        "a@x-dot-app.localhost",
    ] {
        assert_eq!(
            node.smtp(&format!("{from}RCPT TO:<{to}>\r\nDATA\r\n")).await,
            "220 250 550 503 221",
            "{to}"
        );
    }
    assert_eq!(
        node.smtp("RCPT TO:<a@app.localhost>\r\nMAIL FROM:<> SIZE=40000000\r\nMAIL\r\nX\r\n").await,
        "220 503 552 501 502 221"
    );
    let begin = format!("{from}RCPT TO:<a@app.localhost>\r\nDATA\r\n");
    let large = format!("{}\r\n", "x".repeat(998)).repeat(32_000);
    assert_eq!(node.smtp(&format!("{begin}{large}.\r\nNOOP\r\n")).await, "220 250 250 354 552 250 221");

    let smuggled = format!("{begin}Subject: One\r\n\r\na\n.\n{begin}b\n.\r\n{begin}c\r\n.\r\n");
    assert_eq!(node.smtp(&smuggled).await, "220 250 250 354 250 221");
    assert_has(node.until_received(1).await[0]["text"].as_str().unwrap(), "DATA\nc");
    for path in ["_ah/mail/a@app.localhost", "_ah/%6dail/a", "_ah/bounce"] {
        let forged = node.request(Method::POST, &format!("deaf/{path}")).header("x-appengine-mail", "true");
        assert_eq!(forged.send().await.unwrap().status(), 403, "{path}");
    }
}

#[tokio::test]
async fn one_client_cannot_take_every_connection() {
    let node = Node::start().await;
    let mut held = Vec::new();
    for reply in std::iter::repeat_n("220 ", 32).chain(["421 "]) {
        let mut wire = Wire::to(&node.mail_address).await;
        wire.until(reply).await;
        held.push(wire);
    }
}
