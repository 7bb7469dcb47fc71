//! Signing in with built-in accounts and under `gale dev`. The system tests have a provider and a browser.

use serde_json::{Value, json};

use crate::support::services::{PASSWORD, serve};
use crate::support::visitor::Visitor;
use crate::support::*;

const KIM: &str = "kim@a.example";
const SESSION: &str = "gale-auth-session";
const HANDLERS: &str = "handlers:
- {url: /files, static_dir: files, login: required, expiration: 1d}
- {url: /count, script: auto, login: admin}
- {url: /echo, script: auto, login: required, auth_fail_action: unauthorized}
- {url: /headers, script: auto, login: required}
- {url: /.*, script: auto}";

fn guarded() -> App {
    App::of("probe", HANDLERS).with("files/plan.txt", "the plan")
}

async fn node_with_kim(config: &str) -> Node {
    let node = Node::serving(config, guarded()).await;
    node.users(&["add", "Kim@A.example"], &format!("\u{feff}{PASSWORD}\r\n")).await.unwrap();
    node
}

#[tokio::test]
async fn handlers_keep_out_those_who_may_not_come_in() {
    let node = node_with_kim("[apps.other]\nadmins = ['kim@a.example']").await;
    let mut visitor = Visitor::of(&node);
    assert_eq!(visitor.get(&node.url("app/echo")).await.status, 401);
    for place in ["app/count", "app/headers", "app/%66iles/plan.txt", "app/nested/user"] {
        assert_has(visitor.get(&node.url(place)).await.text, "Sign in to app");
    }
    for path in ["/x/../count", "/x/%2E%2e/count", "/./count", "/x\\..\\count", "//x/count"] {
        node.begin(&format!("GET {path}"), "").await.until("HTTP/1.1 400").await;
    }
    let form = visitor.get(&node.url("app/files/plan.txt?a=b&c")).await;
    assert_eq!(form.url.host_str(), Some("localhost"));
    let file = visitor.post(form.url.as_str(), &[("email", " KIM@a.example "), ("password", PASSWORD)]).await;
    assert_eq!((file.url.as_str(), &*file.text), (&*node.url("app/files/plan.txt?a=b&c"), "the plan"));
    assert!(file.headers["cache-control"] == "no-cache, private" && !file.headers.contains_key("expires"));

    assert_eq!(visitor.step(&node.url("app/count"), None).await.status, 403);
    node.users(&["promote", KIM], "").await.unwrap();
    assert_eq!(visitor.get(&node.url("app/count")).await.status, 200);
    node.users(&["demote", KIM], "").await.unwrap();
    node.deploy("other", &guarded(), &[]).await.unwrap();
    let here = visitor.user_at("app").await.unwrap();
    let there = Visitor::signed_in(&node, "other", KIM).await.user_at("other").await.unwrap();
    assert_eq!((&*here.0, here.1, there.1, &here.2), (KIM, false, true, &there.2));
    // The same sandbox, just after it served a user.
    assert_eq!(Visitor::of(&node).user_at("app").await, None);

    let links = node.json("app/user/links").await;
    assert_eq!(links, json!(["/_ah/login?continue=%2Fa%3Fb%26c", "/_ah/logout?continue=%2F"]));
    assert_eq!(visitor.get(&node.url("app/_ah/logout?continue=/user")).await.text, "null");
    let redirect = visitor.step(&node.url("app/nested/user?a"), None).await.location().unwrap();
    assert_eq!(redirect.query(), Some("continue=%2Fnested%2Fuser%3Fa"));
}

#[tokio::test]
async fn a_plain_component_gets_headers_that_no_client_can_forge_and_no_app_sees_the_cookie() {
    let node = node_with_kim("").await;
    node.deploy("plain", &App::of("plain", ""), &[]).await.unwrap();
    let forged = |visitor: &Visitor| visitor.with_header("X-AppEngine-User-Is-Admin", "1");
    assert_eq!(forged(&Visitor::of(&node)).get(&node.url("plain/user")).await.text, "");
    let accounts: Value =
        serde_json::from_str(&run(&mut node.command(&["users", "list", "--json"])).await.unwrap()).unwrap();
    let told = forged(&Visitor::signed_in(&node, "plain", KIM).await).get(&node.url("plain/user")).await.text;
    assert_eq!(told, format!("{KIM} kim a.example 0 {}", accounts[0]["id"].as_str().unwrap()));
    node.users(&["add", "zoë@a.example"], PASSWORD).await.unwrap();
    assert_has(
        Visitor::signed_in(&node, "plain", "zoë@a.example").await.get(&node.url("plain/user")).await.text,
        "zoë@a.example zoë ",
    );

    let mut visitor = Visitor::signed_in(&node, "app", KIM).await.with_header("cookie", "own=1");
    let heard = visitor.get(&node.url("app/headers")).await.text;
    assert!(heard.contains("cookie: own=1\n") && !heard.contains("gale-auth"), "{heard}");
}

#[tokio::test]
async fn a_sign_in_survives_a_restart_and_ends_with_its_account_or_password() {
    let node = node_with_kim("").await;
    let mut visitor = Visitor::signed_in(&node, "app", KIM).await;
    let before = visitor.user_at("app").await.unwrap();
    let node = node.restart("").await;
    visitor.node = node.address;
    assert_eq!(visitor.user_at("app").await.as_ref(), Some(&before));

    node.users(&["passwd", KIM], PASSWORD).await.unwrap();
    assert_eq!(visitor.user_at("app").await, None);
    let mut visitor = Visitor::signed_in(&node, "app", KIM).await;
    assert_eq!(visitor.user_at("app").await, Some(before));
    node.users(&["delete", KIM], "").await.unwrap();
    assert_eq!(visitor.user_at("app").await, None);
    node.users(&["add", KIM, "--admin"], PASSWORD).await.unwrap();
    assert_eq!(visitor.user_at("app").await, None);

    assert_has(node.users(&["add", KIM], PASSWORD).await.unwrap_err(), "has an account");
    assert_has(node.users(&["add", "zoe@a.example"], "short").await.unwrap_err(), "8 to 1,000");
    assert_has(node.users(&["add", "zoe"], PASSWORD).await.unwrap_err(), "not one e-mail address");
    assert_has(node.users(&["delete", "zoe@a.example"], "").await.unwrap_err(), "has no account");
    assert_has(run(&mut node.command(&["users", "list"])).await.unwrap(), "kim@a.example  admin  password");
}

#[tokio::test]
async fn a_forged_borrowed_or_expired_cookie_is_nobody() {
    let node = node_with_kim("").await;
    node.deploy("other", &guarded(), &[]).await.unwrap();
    let token_for = async |app: &str| {
        Visitor::signed_in(&node, app, KIM).await.cookies[&format!("{app}.localhost")][SESSION].clone()
    };
    let (own, others) = (token_for("app").await, token_for("other").await);
    let is_user = async |token: &str| {
        Visitor::of(&node).with_header("cookie", &format!("{SESSION}={token}")).user_at("app").await.is_some()
    };
    let (own_parts, others_parts): (Vec<_>, Vec<_>) = (own.split('.').collect(), others.split('.').collect());
    assert!(is_user(&own).await);
    // The second starts with {"alg":"none"}.
    let forgeries = [
        [own_parts[0], own_parts[1], others_parts[2]].join("."),
        format!("eyJhbGciOiJub25lIn0.{}.", own_parts[1]),
    ];
    for token in [&others, &forgeries[0], &forgeries[1], &node.token, "", "x.y.z"] {
        assert!(!is_user(token).await, "{token}");
    }
    run(&mut node.command(&["apps", "delete", "app"])).await.unwrap();
    node.deploy("app", &guarded(), &[]).await.unwrap();
    assert!(!is_user(&own).await);

    let node = node.restart("[users]\nsession_lifetime = '1s'").await;
    let visitor = Visitor::signed_in(&node, "app", KIM).await;
    assert!(visitor.cookies["app.localhost"].contains_key(SESSION));
    eventually("the sign-in expires", async || visitor.clone().user_at("app").await.is_none().then_some(()))
        .await;
}

#[tokio::test]
async fn a_sibling_app_can_neither_act_for_a_user_nor_sign_them_in_or_out() {
    let node = node_with_kim("").await;
    let (sibling, credentials) = (node.url("evil/"), [("email", KIM), ("password", PASSWORD)]);
    let from = |visitor: &Visitor, origin: &str| visitor.with_header("origin", origin.trim_end_matches('/'));
    let mut visitor = Visitor::of(&node);
    let form = visitor.get(&node.url("app/headers")).await.url;
    assert_eq!(from(&visitor, &sibling).post(form.as_str(), &credentials).await.status, 403);
    let ticket = from(&visitor, &form.origin().ascii_serialization())
        .step(form.as_str(), Some(&credentials))
        .await
        .location()
        .unwrap();
    let mut victim = Visitor::of(&node);
    victim.get(&node.url("app/headers")).await;
    assert_eq!(victim.get(ticket.as_str()).await.status, 400);
    assert_eq!(visitor.get(ticket.as_str()).await.status, 200);

    assert_eq!(from(&visitor, &sibling).post(&node.url("app/user"), &[]).await.text, "null");
    assert_eq!(from(&visitor, &sibling).post(&node.url("app/headers"), &[]).await.status, 403);
    for own in ["app/", "api-dot-app/"] {
        assert_has(from(&visitor, &node.url(own)).post(&node.url("app/user"), &[]).await.text, KIM);
    }
    assert_eq!(from(&visitor, &sibling).post(&node.url("app/_ah/logout"), &[]).await.status, 403);
    let asked =
        visitor.with_header("sec-fetch-site", "same-site").step(&node.url("app/_ah/logout"), None).await;
    assert!(asked.text.contains("Sign out of app") && !asked.headers.contains_key("set-cookie"));

    for path in ["login", "logout"] {
        for outside in [&*sibling, "//a.example", "/%5Ca.example", "javascript:a"] {
            assert_eq!(
                visitor.step(&node.url(&format!("app/_ah/{path}?continue={outside}")), None).await.status,
                400
            );
        }
    }
    let mut odd_host = Wire::to(node.address).await;
    odd_host.send("GET /_ah/login HTTP/1.1\r\nHost: a.example/-dot-app.localhost\r\n\r\n").await;
    odd_host.until("HTTP/1.1 400").await;
}

#[tokio::test]
async fn guessing_is_throttled_and_tells_nothing() {
    let node = node_with_kim("https = true").await;
    let mut guesser = Visitor::of(&node).with_header("x-forwarded-for", "192.0.2.1");
    let form = guesser.get("https://app.localhost/headers").await.url;
    for email in [KIM, "nobody@a.example"] {
        for expected in [403, 403, 403, 403, 403, 429] {
            assert_eq!(
                guesser.post(form.as_str(), &[("email", email), ("password", "guess")]).await.status,
                expected
            );
        }
    }
    assert_eq!(guesser.post(form.as_str(), &[("email", KIM), ("password", PASSWORD)]).await.status, 429);
    assert!(!guesser.post(form.as_str(), &[("email", "\"><script>")]).await.text.contains("<script>"));

    let mut owner = guesser.with_header("x-forwarded-for", "192.0.2.2");
    let ticket =
        owner.step(form.as_str(), Some(&[("email", KIM), ("password", PASSWORD)])).await.location().unwrap();
    let cookie = owner.step(ticket.as_str(), None).await.headers["set-cookie"].to_str().unwrap().to_owned();
    assert!(cookie.starts_with("__Host-") && cookie.ends_with("HttpOnly; SameSite=Lax; Secure"), "{cookie}");
    assert_eq!(ticket.scheme(), "https");
    node.users(&["passwd", KIM], PASSWORD).await.unwrap();
    assert_eq!(guesser.post(form.as_str(), &[("email", KIM), ("password", PASSWORD)]).await.status, 200);
}

#[tokio::test]
async fn under_gale_dev_anyone_signs_in_and_mail_and_loopback_need_no_set_up() {
    let app = guarded();
    let (folder, output) = (app.0.path(), app.0.path().join(".output"));
    let admin = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut command = gale(folder);
    let mut dev = spawn_into(
        command
            .args(["dev", "--listen", "0", "--api-listen", "0", "--admin-listen", &admin])
            .current_dir(folder),
        &output,
    );
    let url = until_printed(&mut dev, &output, "Serving at ", 1).await.split(' ').next().unwrap().to_owned();
    let node = url.replace("http://localhost", "127.0.0.1").parse().unwrap();
    let mut visitor = Visitor { node, cookies: Default::default(), headers: Vec::new() };
    let form = visitor.get(&format!("{url}/count")).await;
    assert_eq!(visitor.post(form.url.as_str(), &[("email", KIM), ("admin", "on")]).await.text, "1");

    let http = http().build().unwrap();
    let post = async |path, body: Value| {
        http.post(format!("http://{node}{path}"))
            .json(&body)
            .send()
            .await
            .unwrap()
            .json::<Value>()
            .await
            .unwrap()
    };
    let remote = serve(axum::Router::new().fallback(async || "near")).await;
    assert_eq!(post("/fetch", json!([{"url": format!("http://{remote}")}])).await[0]["text"], "near");
    assert!(
        post("/mail/send", json!({"from": "any@a.example", "to": [KIM], "subject": "Kept"}))
            .await
            .is_string()
    );
    assert_has(
        run(gale(folder).args(["mail", "list", "--app", "any", "--server", &admin])).await.unwrap(),
        "Kept",
    );
    let rebound =
        http.get(format!("http://{admin}/api/v1/apps/dev/mail?limit=1")).header("host", "a.example");
    assert_eq!(rebound.send().await.unwrap().status(), 401);

    dev.kill().await.unwrap();
    let home = tempfile::tempdir().unwrap();
    std::fs::rename(folder.join(".gale"), home.path().join("data")).unwrap();
    std::fs::write(home.path().join("gale.toml"), "").unwrap();
    let production = Node::start_in(home).await;
    let cookie = format!("{SESSION}={}", visitor.cookies["localhost"][SESSION]);
    assert_eq!(Visitor::of(&production).with_header("cookie", &cookie).user_at("dev").await, None);
}
