use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::*;

/// Chromium, driven through WebDriver.
struct Browser {
    session_url: String,
    driver: Child,
}

async fn post(url: &str, body: Value) -> Value {
    let response = http().build().unwrap().post(url).json(&body).send().await.unwrap();
    let (status, mut answer) = (response.status(), response.json::<Value>().await.unwrap());
    assert!(status.is_success(), "{answer}");
    answer["value"].take()
}

impl Browser {
    async fn open() -> Self {
        let mut driver = Command::new("chromedriver")
            .arg("--port=0")
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        let port = loop {
            if let Some((_, port)) =
                lines.next_line().await.unwrap().unwrap().split_once("successfully on port ")
            {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
        ];
        flags.extend(["--disable-component-update", "--disable-sync", "--no-proxy-server"]);
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut browser = Self { session_url: format!("http://127.0.0.1:{port}/session"), driver };
        let session = post(
            &browser.session_url,
            json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": flags}}}}),
        )
        .await;
        browser.session_url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    async fn command(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session_url), body).await
    }

    async fn act(&self, selector: &str, action: &str, body: Value) {
        let element = self.command("element", json!({"using": "css selector", "value": selector})).await;
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.command(&format!("element/{id}/{action}"), body).await;
    }

    async fn evaluate(&self, expression: &str) -> Value {
        self.command("execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }
}

/// The driver's process group holds the browser too.
impl Drop for Browser {
    fn drop(&mut self) {
        if let Some(group) = self.driver.id().and_then(|id| rustix::process::Pid::from_raw(id as i32)) {
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
    }
}

#[tokio::test]
async fn a_visitor_signs_the_guestbook() {
    let node = Node::serving("", App::guestbook()).await;
    let browser = Browser::open().await;
    browser.command("url", json!({"url": format!("http://app.localhost:{}/", node.address.port())})).await;
    let greeting = "Grüße <b>& more</b>";
    browser.act("textarea", "value", json!({"text": greeting})).await;
    browser.act("button", "click", json!({})).await;
    let shown = async || {
        browser.evaluate("document.querySelector('article p')?.textContent").await.as_str().map(String::from)
    };
    assert_eq!(eventually("the greeting shows", shown).await, greeting);
    let is_styled = async || {
        (browser.evaluate("getComputedStyle(document.forms[0]).display").await == "grid").then_some(())
    };
    eventually("the style sheet applies", is_styled).await;
}
