//! Mail through aiosmtpd, and inbound mail from Python's smtplib.

use serde_json::{Value, json};
use tokio::process::Command;

use crate::peers::*;
use crate::support::*;

fn config(port: u16, rest: &str) -> String {
    format!("[mail]\nrelay = 'localhost:{port}'\n{rest}")
}

async fn relay(node: &Node, port: u16, tls: &str) -> Peer {
    Peer::start("relay.py", &[&port.to_string(), tls], node.home.path()).await
}

async fn next_message(relay: &mut Peer) -> Value {
    serde_json::from_str(&relay.next_line().await).unwrap()
}

#[tokio::test]
async fn a_message_arrives_as_the_app_wrote_it() {
    let port = free_port();
    let node = Node::serving(&config(port, "tls = 'none'"), App::of("probe", "")).await;
    let mut relay = relay(&node, port, "none").await;
    let text = format!("Привет\n.\n..\nFrom me\rx\n{}", "long ".repeat(1000).trim());
    let letter = json!({
        "to": ["Grün, Zoë <zoe@a.example>"],
        "cc": [r#""A \"B\" <c>" <kim@bücher.example>"#, "山田 太郎 <yamada@a.example>", "=?utf-8?q?x?= <x@a.example>"],
        "bcc": ["hidden@a.example"],
        "reply_to": ["help@a.example"],
        "subject": "Grüße  aus 東京 🎉 ".repeat(9).trim(),
        "text": text,
        "html": "<img src=\"cid:logo\">",
        "files": {"logo.png": 300, "Résumé \"final\".pdf": 3_000_000, "a;b.txt": 0},
    });
    let id = node.send_mail(letter.clone()).await.unwrap();
    let expected = json!({
        "from": "noreply@app.localhost",
        "recipients": ["zoe@a.example", "kim@xn--bcher-kva.example", "yamada@a.example", "x@a.example", "hidden@a.example"],
        "to": [["Grün, Zoë", "zoe@a.example"]],
        "cc": [["A \"B\" <c>", "kim@xn--bcher-kva.example"], ["山田 太郎", "yamada@a.example"], ["=?utf-8?q?x?=", "x@a.example"]],
        "reply-to": [["", "help@a.example"]],
        "subject": letter["subject"],
        "parts": [
            "multipart/mixed",
            "multipart/alternative",
            ["text/plain", text.replace('\r', "\n")],
            "multipart/related",
            ["text/html", letter["html"]],
            ["image/png", "logo.png", 300, "<logo>"],
            ["application/pdf", "Résumé \"final\".pdf", 3_000_000, null],
            ["text/plain", "a;b.txt", 0, null],
        ],
    });
    assert_eq!(next_message(&mut relay).await, expected);
    eventually("it is recorded", async || {
        node.mail(&["show", &id]).await.ok().filter(|shown| shown.contains(": sent"))
    })
    .await;

    for subject in
        ["=?utf-8?q?not_encoded?=".into(), "x".repeat(2000), "word ".repeat(400).trim().into(), String::new()]
    {
        node.send_mail(json!({"to": ["zoe@a.example"], "subject": subject})).await.unwrap();
        assert_eq!(next_message(&mut relay).await["subject"], subject);
    }
}

#[tokio::test]
async fn mail_accepted_while_the_relay_is_down_arrives_after_a_kill_and_a_restart() {
    let port = free_port();
    let node = Node::serving("", App::of("probe", "")).await;
    node.send_mail(json!({"to": ["zoe@a.example"], "subject": "Before any relay"})).await.unwrap();
    let config = config(port, "tls = 'none'");
    let node = node.restart(&config).await;
    node.send_mail(json!({"to": ["zoe@a.example"], "subject": "Tried"})).await.unwrap();
    node.until_mail_meets("cannot use the relay").await;
    node.send_mail(json!({"to": ["zoe@a.example"], "subject": "Just accepted"})).await.unwrap();
    let node = node.restart(&config).await;

    let (mut relay, mut subjects) = (relay(&node, port, "none").await, Vec::new());
    for _ in 0..3 {
        subjects.push(next_message(&mut relay).await["subject"].as_str().unwrap().to_owned());
    }
    subjects.sort();
    assert_eq!(subjects, ["Before any relay", "Just accepted", "Tried"]);
}

#[tokio::test]
async fn each_recipient_is_retried_or_bounced_alone() {
    let port = free_port();
    let node = Node::serving(&config(port, "tls = 'none'"), App::of("probe", "")).await;
    let mut relay = relay(&node, port, "none").await;
    let id = node
        .send_mail(
            json!({"to": ["unknown@a.example", "later@a.example", "zoe@a.example"], "subject": "Grüße"}),
        )
        .await;
    assert_eq!(next_message(&mut relay).await["recipients"], json!(["zoe@a.example"]));
    assert_eq!(next_message(&mut relay).await["recipients"], json!(["later@a.example"]));
    let cause = "unknown@a.example: 550 5.1.1 No such user\n";
    let bounce = json!({"bounce": id.unwrap(), "subject": "Grüße", "recipients": ["unknown@a.example"], "cause": cause});
    assert_eq!(node.until_received(1).await, [bounce]);

    node.send_mail(json!({"to": ["zoe@a.example"], "bcc": ["kim@a.example"], "subject": "Spam"}))
        .await
        .unwrap();
    assert_eq!(node.until_received(2).await[1]["recipients"], json!(["zoe@a.example", "kim@a.example"]));
}

#[tokio::test]
async fn a_fault_of_tls_or_the_password_defers_mail_until_it_is_mended() {
    for tls in ["starttls", "implicit"] {
        let port = free_port();
        let with_password =
            |password| config(port, &format!("tls = '{tls}'\nusername = 'gale'\npassword = '{password}'"));
        let node = Node::serving(&with_password("secret"), App::of("probe", "")).await;
        let (folder, elsewhere) = (node.home.path().to_owned(), tempfile::tempdir().unwrap());
        make_certificates(&folder).await;
        make_certificates(elsewhere.path()).await;
        let mut impostor = Peer::start("relay.py", &[&port.to_string(), tls], elsewhere.path()).await;
        node.send_mail(json!({"to": ["zoe@a.example"], "subject": tls})).await.unwrap();
        node.until_mail_meets("certificate").await;
        impostor.process.kill().await.unwrap();

        let node = node.restart(&with_password("wrong")).await;
        let mut relay = relay(&node, port, tls).await;
        node.until_mail_meets("535").await;
        let node = node.restart(&config(port, &format!("tls = '{tls}'"))).await;
        node.until_mail_meets("530").await;
        let _node = node.restart(&with_password("secret")).await;
        assert_eq!(next_message(&mut relay).await["subject"], tls);
    }
}

#[tokio::test]
async fn nothing_goes_in_the_clear_unless_the_operator_says_so() {
    let port = free_port();
    let node = Node::serving(&config(port, ""), App::of("probe", "")).await;
    let _relay = relay(&node, port, "none").await;
    node.send_mail(json!({"to": ["zoe@a.example"]})).await.unwrap();
    node.until_mail_meets("STARTTLS is not supported").await;
}

#[tokio::test]
async fn a_real_client_sends_mail_in() {
    let node = Node::serving("", App::of("probe", "inbound_services: [mail]")).await;
    let script = "
import email.message, smtplib, sys
mail = email.message.EmailMessage()
mail['From'], mail['To'], mail['Subject'] = '\"Grün, Zoë\" <zoe@a.example>', 'in@app.localhost, out@a.example', '東京'
mail.set_content('.\\nGrüße')
mail.add_attachment(bytes(5_000_000), maintype='image', subtype='png', filename='é.png')
print(list(smtplib.SMTP(sys.argv[1], local_hostname='test').send_message(mail)))";
    let refused = run(Command::new("python3").args(["-c", script, &node.mail_address])).await.unwrap();
    assert_eq!(refused, "['out@a.example']\n");
    let expected = json!({"address": "in@app.localhost", "from": "Grün, Zoë", "subject": "東京", "text": ".\nGrüße\n", "files": [["é.png", 5_000_000]]});
    assert_eq!(node.until_received(1).await, [expected]);
}

#[tokio::test]
async fn paused_mail_waits_while_another_apps_goes() {
    let port = free_port();
    let node = Node::serving(&config(port, "tls = 'none'"), App::of("probe", "")).await;
    node.deploy("other", &App::of("probe", ""), &[]).await.unwrap();
    let mut relay = relay(&node, port, "none").await;
    node.gale("pause mail").await.unwrap();
    for app in ["app", "other", "other"] {
        node.post_json(
            &format!("{app}/mail/send"),
            json!({"to": ["zoe@a.example"], "subject": "Hello", "text": "Hello"}),
        )
        .await;
    }
    for _ in 0..2 {
        assert_eq!(next_message(&mut relay).await["from"], "noreply@other.localhost");
    }
    assert_eq!(node.mail_list().await[0]["attempts"], 0);
    node.gale("resume").await.unwrap();
    assert_eq!(next_message(&mut relay).await["from"], "noreply@app.localhost");
}
