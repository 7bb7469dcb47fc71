use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::*;

/// Chromium, driven through WebDriver.
pub struct Browser {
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
    pub async fn open() -> Self {
        Self::open_with(&[]).await
    }

    pub async fn open_with(more_flags: &[&str]) -> Self {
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
        flags.extend([
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--window-size=1360,960",
        ]);
        flags.extend(more_flags);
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

    pub async fn visit(&self, url: &str) {
        self.command("url", json!({"url": url})).await;
    }

    pub async fn fill(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({"text": text})).await;
    }

    pub async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    /// The first button with this label that is not behind a dialog.
    pub async fn click_on(&self, label: &str) {
        let buttons = "[...(document.querySelector('dialog') ?? document).querySelectorAll('button')]";
        let button =
            self.evaluate(&format!("{buttons}.find((it) => it.innerText === {})", json!(label))).await;
        self.act_on(&button, "click", json!({})).await;
    }

    /// The keys go to whatever has the focus.
    pub async fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.command(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}),
        )
        .await;
    }

    /// In the folder that `GALE_SCREENSHOTS` names, if it is set.
    pub async fn keep_picture(&self, name: &str) {
        let Some(folder) = std::env::var_os("GALE_SCREENSHOTS") else { return };
        let response =
            http().build().unwrap().get(format!("{}/screenshot", self.session_url)).send().await.unwrap();
        let picture =
            BASE64_STANDARD.decode(response.json::<Value>().await.unwrap()["value"].as_str().unwrap());
        std::fs::write(std::path::Path::new(&folder).join(format!("{name}.png")), picture.unwrap()).unwrap();
    }

    pub async fn until_shown(&self, text: &str) {
        let shows =
            async || self.evaluate("document.body?.innerText").await.as_str()?.contains(text).then_some(());
        eventually(&format!("the page shows `{text}`"), shows).await;
    }

    async fn act(&self, selector: &str, action: &str, body: Value) {
        let element = self.command("element", json!({"using": "css selector", "value": selector})).await;
        self.act_on(&element, action, body).await;
    }

    async fn act_on(&self, element: &Value, action: &str, body: Value) {
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.command(&format!("element/{id}/{action}"), body).await;
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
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
    let node = Node::serving("", App::example("guestbook")).await;
    let browser = Browser::open().await;
    browser.visit(&node.url("app/")).await;
    let greeting = "Grüße <b>& more</b>";
    browser.fill("textarea", greeting).await;
    browser.click("button").await;
    let shown = async || {
        browser.evaluate("document.querySelector('article p')?.textContent").await.as_str().map(String::from)
    };
    assert_eq!(eventually("the greeting shows", shown).await, greeting);
    let is_styled = async || {
        (browser.evaluate("getComputedStyle(document.forms[0]).display").await == "grid").then_some(())
    };
    eventually("the style sheet applies", is_styled).await;
}
