//! Signing in through oidc-provider-mock.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::peers::*;
use crate::support::visitor::{Page, Visitor};
use crate::support::*;

struct Provider {
    peer: Peer,
    port: u16,
}

impl Provider {
    async fn start(port: u16) -> Self {
        Self { peer: Peer::start("provider.py", &[&port.to_string()], &std::env::temp_dir()).await, port }
    }

    fn config(&self, users: &str) -> String {
        let issuer = format!("http://127.0.0.1:{}/", self.port);
        format!(
            "[users]\n{users}\n[users.oidc]\nissuer = '{issuer}'\nclient_id = 'gale'\nclient_secret = 'secret'"
        )
    }

    async fn knows(&self, subject: &str, email: &str, is_verified: impl Into<Value>) {
        let request = http().build().unwrap().put(format!("http://127.0.0.1:{}/users/{subject}", self.port));
        request
            .json(&json!({"email": email, "email_verified": is_verified.into()}))
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }
}

/// Goes as far as the provider's redirect.
async fn authorize(visitor: &mut Visitor, node: &Node, choice: (&str, &str)) -> Page {
    let question = visitor.get(&node.url("app/nested/user")).await;
    let at_provider = visitor.post(question.url.as_str(), &[]).await;
    visitor.step(at_provider.url.as_str(), Some(&[choice])).await
}

async fn sign_in(node: &Node, subject: &str) -> (Visitor, Page) {
    let mut visitor = Visitor::of(node);
    let redirect = authorize(&mut visitor, node, ("sub", subject)).await;
    let page = visitor.follow(redirect).await;
    (visitor, page)
}

#[tokio::test]
async fn a_browser_signs_in_to_two_apps_through_one_redirect_address_and_out_again() {
    let provider = Provider::start(free_port()).await;
    provider.knows("1", "kim@a.example", true).await;
    let node = Node::serving(&provider.config(""), App::of("probe", "")).await;
    node.deploy("other", &App::of("probe", ""), &[]).await.unwrap();
    let browser = Browser::open().await;
    for app in ["app", "other"] {
        browser.visit(&node.url(&format!("{app}/nested/user"))).await;
        browser.until_shown(&format!("Sign in to {app}")).await;
        browser.click("button").await;
        browser.until_shown(&format!("http://localhost:{}/_ah/callback", node.address.port())).await;
        browser.fill("input[name=sub]", "1\n").await;
        browser.until_shown("kim@a.example").await;
        assert_eq!(
            browser.evaluate("location.href + document.cookie").await,
            node.url(&format!("{app}/nested/user"))
        );
    }

    // A form on the other app's page posts as nobody.
    let post =
        format!("(document.body.innerHTML = '<form method=post action={}><button>')", node.url("app/user"));
    browser.evaluate(&post).await;
    browser.click("button").await;
    browser.until_shown("null").await;
    browser.visit(&node.url("app/_ah/logout?continue=/nested/user")).await;
    browser.until_shown("Sign in to app").await;
}

#[tokio::test]
async fn an_id_is_stable_through_a_new_key_a_new_address_and_a_restart() {
    let mut provider = Provider::start(free_port()).await;
    provider.knows("1", "kim@a.example", true).await;
    let node = Node::serving(&provider.config("admins = ['boss@a.example']"), App::of("probe", "")).await;
    let (mut first, _) = sign_in(&node, "1").await;
    let (_, is_admin, id) = first.user_at("app").await.unwrap();
    assert!(!is_admin);

    provider.peer.process.kill().await.unwrap();
    let provider = Provider::start(provider.port).await;
    provider.knows("1", "Boss@a.example", true).await;
    provider.knows("2", "kim@a.example", true).await;
    assert_eq!(
        sign_in(&node, "1").await.0.user_at("app").await,
        Some(("boss@a.example".into(), true, id.clone()))
    );
    assert_ne!(sign_in(&node, "2").await.0.user_at("app").await.unwrap().2, id);

    let node = node.restart(&provider.config("")).await;
    first.node = node.address;
    assert_eq!(first.user_at("app").await.unwrap().2, id);
    node.users(&["delete", "boss@a.example"], "").await.unwrap();
    assert_eq!(first.user_at("app").await, None);
    assert_has(
        node.users(&["add", "zoe@a.example"], "a long password").await.unwrap_err(),
        "come from 127.0.0.1",
    );
}

#[tokio::test]
async fn the_provider_must_vouch_for_an_allowed_address_in_this_very_flow() {
    let mut provider = Provider::start(free_port()).await;
    let node = Node::serving(&provider.config("allow = ['a.example']"), App::of("probe", "")).await;
    let cases = [
        ("kim@a.example", json!(false), "has not verified"),
        ("kim@a.example", Value::Null, "has not verified"),
        ("kim@b.example", json!(true), "not among those"),
    ];
    for (email, is_verified, cause) in cases {
        provider.knows("1", email, is_verified).await;
        let (mut visitor, page) = sign_in(&node, "1").await;
        assert_has(page.text, cause);
        assert_eq!((page.status, visitor.user_at("app").await), (403, None));
    }

    provider.knows("1", "kim@a.example", true).await;
    let (mut attacker, mut victim) = (Visitor::of(&node), Visitor::of(&node));
    let denied = authorize(&mut victim, &node, ("action", "deny")).await;
    assert_has(victim.follow(denied).await.text, "access_denied");
    let planted = authorize(&mut attacker, &node, ("sub", "1")).await.location().unwrap();
    let own = authorize(&mut victim, &node, ("sub", "1")).await.location().unwrap();
    assert_eq!(victim.get(planted.as_str()).await.status, 400);
    // The right state, with a code that was given for another nonce.
    let pairs = planted
        .query_pairs()
        .filter(|(name, _)| name == "code")
        .chain(own.query_pairs().filter(|(name, _)| name == "state"));
    let mut mixed = own.clone();
    mixed.query_pairs_mut().clear().extend_pairs(pairs);
    assert_eq!((victim.get(mixed.as_str()).await.status, victim.user_at("app").await), (503, None));

    provider.peer.process.kill().await.unwrap();
    assert_eq!(victim.get(own.as_str()).await.status, 503);
}
