//! `examples/standup`. The system tests use it in a browser, with an avatar.

use axum::Router;
use axum::response::Html;

use crate::support::services::{PASSWORD, serve};
use crate::support::visitor::Visitor;
use crate::support::*;

#[tokio::test]
async fn a_team_posts_in_the_browser_and_by_replying_to_a_reminder() {
    let page = "<html><head><title>Plan &amp; &lt;b&gt;budget</title><meta name=description content='For next year'>";
    let wiki = serve(Router::new().fallback(async move || Html(page))).await;
    let node = Node::serving(&format!("[fetch]\nallow = ['{wiki}']"), App::example("standup")).await;
    node.users(&["add", "kim@a.example", "--admin"], PASSWORD).await.unwrap();
    node.users(&["add", "zoe@a.example"], PASSWORD).await.unwrap();
    let mut kim = Visitor::signed_in(&node, "app", "kim@a.example").await;
    let mut zoe = Visitor::signed_in(&node, "app", "zoe@a.example").await;
    let home = node.url("app/");
    assert_has(zoe.get(&home).await.text, "Nobody has posted");

    kim.post(&home, &[("text", &format!("<i>Wrote</i> http://{wiki}/plan. See {}.", node.admin_url))]).await;
    let feed = zoe.get(&home).await.text;
    assert_has(&feed, "<b>Plan &#38; &#60;b&#62;budget</b> <span class=\"quiet\">For next year");
    assert!(!feed.contains("<i>") && feed.matches("class=\"preview\"").count() == 1, "{feed}");

    assert_eq!(zoe.post(&node.url("app/remind"), &[]).await.status, 403);
    assert_has(kim.post(&node.url("app/remind"), &[]).await.text, "Reminders sent: 1.");
    let reminder = node.mail(&["show", node.mail_list().await[0]["id"].as_str().unwrap()]).await.unwrap();
    let inbox = reminder.split_once("Reply-To: Standup <").unwrap().1.split_once('>').unwrap().0;
    node.mail_in("update-0@app.localhost", "From: zoe@a.example\r\n\r\nForged").await;
    node.mail_in(
        inbox,
        "Subject: Re\r\n\r\nFixed the build.\r\n\r\nOn Friday, Standup\r\nwrote:\r\n> What did you do",
    )
    .await;
    node.mail_in(inbox, "Auto-Submitted: auto-replied\r\n\r\nAway").await;
    eventually("all is delivered", async || (node.mail_list().await.len() == 1).then_some(())).await;
    let feed = kim.get(&home).await.text;
    assert!(feed.contains("<p>Fixed the build.</p>") && !feed.contains("Forged"), "{feed}");
    node.mail_in(
        inbox,
        &format!("Subject: Re\r\n\r\nDone.\r\n<{inbox}> wrote:\r\n> What\r\nSent from my phone"),
    )
    .await;
    let feed = eventually("it shows", async || {
        Some(kim.get(&home).await.text).filter(|feed| feed.contains("Done."))
    })
    .await;
    assert!(!feed.contains(inbox), "{feed}");
    assert_has(kim.get(&node.url("app/?week=2020-01-01")).await.text, "Week of 30 December 2019");
}

#[tokio::test]
async fn each_member_gets_one_digest_however_often_its_job_runs() {
    let node = Node::serving("", App::example("standup")).await;
    for (email, text) in [("kim@a.example", "Wrote the plan"), ("zoe@a.example", "Fixed the build")] {
        node.users(&["add", email], PASSWORD).await.unwrap();
        Visitor::signed_in(&node, "app", email).await.post(&node.url("app/"), &[("text", text)]).await;
    }
    assert_eq!(node.listing("cron list").await[0]["schedule"], "every monday 09:00");
    for _ in 0..2 {
        node.gale("cron run /digest").await.unwrap();
        node.until_queue_has("mail", 0, 0).await;
    }
    let mail = node.mail_list().await;
    assert!(mail.len() == 2 && mail[0]["recipients"] != mail[1]["recipients"], "{mail:?}");
    let digest = node.mail(&["show", mail[0]["id"].as_str().unwrap()]).await.unwrap();
    assert!(digest.contains("Wrote the plan") && digest.contains("zoe, on "), "{digest}");
}
