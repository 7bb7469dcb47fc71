//! `examples/standup` in a browser, with a built-in account.

use crate::browser::Browser;
use crate::support::services::{PASSWORD, flag};
use crate::support::*;

#[tokio::test]
async fn a_member_signs_in_sets_an_avatar_and_posts() {
    let node = Node::serving("", App::example("standup")).await;
    node.users(&["add", "zoe@a.example"], PASSWORD).await.unwrap();
    let photo = node.home.path().join("photo.jpg");
    std::fs::write(&photo, flag(image::ImageFormat::Jpeg)).unwrap();
    let browser = Browser::open().await;
    browser.visit(&node.url("app/settings")).await;
    browser.fill("[name=email]", "zoe@a.example").await;
    browser.fill("[name=password]", "wrong\n").await;
    browser.until_shown("the password is wrong").await;
    browser.fill("[name=password]", &format!("{PASSWORD}\n")).await;
    browser.until_shown("Post by mail").await;

    browser.fill("[name=photo]", photo.to_str().unwrap()).await;
    browser.fill("[name=name]", " <Grün>\n").await;
    browser.until_shown("Nobody has posted").await;
    browser.fill("textarea", "Shipped it").await;
    browser.click("button").await;
    browser.until_shown("Change my update").await;
    assert_eq!(browser.evaluate("document.querySelector('article b').textContent").await, "zoe <Grün>");
    let has_avatar = async || {
        (browser.evaluate("document.querySelector('article img').naturalWidth").await == 128).then_some(())
    };
    eventually("the avatar shows", has_avatar).await;

    browser.click("#sign-out").await;
    browser.until_shown("Sign in to app").await;
}
