//! The admin API, called as a program would, and with other tokens than the node's.

use std::path::Path;

use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tokio::io::AsyncWriteExt;

use super::{Remote, run};

impl Remote {
    /// `line` is split at its spaces. Unlike [`gale`](Self::gale), it names no app.
    pub async fn run(&self, line: &str) -> Result<String, String> {
        run(&mut self.command(&Vec::from_iter(line.split(' ')))).await
    }

    pub async fn run_with_input(&self, line: &str, input: &[u8]) -> Result<(), String> {
        let mut command = self.command(&Vec::from_iter(line.split(' ')));
        let piped = std::process::Stdio::piped;
        let mut process = command.stdin(piped()).stdout(piped()).stderr(piped()).spawn().unwrap();
        // It may refuse before it has read all.
        let _ = process.stdin.take().unwrap().write_all(input).await;
        let output = process.wait_with_output().await.unwrap();
        output.status.success().then_some(()).ok_or(String::from_utf8(output.stderr).unwrap())
    }

    /// The same node, for the holder of a new token.
    pub async fn with_token(&self, flags: &str) -> Self {
        let made = self.run(&format!("tokens create --json {flags}")).await.unwrap();
        Self {
            token: serde_json::from_str::<Value>(&made).unwrap()["token"].as_str().unwrap().into(),
            ..self.clone()
        }
    }

    pub fn admin(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.admin_url));
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
    }

    /// `path` is under `/api/v1/`.
    pub async fn ask(&self, path: &str) -> Value {
        let response = self.admin(Method::GET, &format!("/api/v1/{path}")).send().await.unwrap();
        assert!(response.status().is_success(), "{}", response.text().await.unwrap());
        response.json().await.unwrap()
    }

    /// Of the app named `app`.
    pub async fn log_entries(&self, flags: &str) -> Vec<Value> {
        let lines = self.gale(&format!("logs --json {flags}")).await.unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Whether any file under the folder has these bytes.
pub fn is_on_disk(folder: &Path, text: &str) -> bool {
    let has_it = |file: &Path| {
        std::fs::read(file).is_ok_and(|all| memchr::memmem::find(&all, text.as_bytes()).is_some())
    };
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).any(|path| match path.is_dir() {
        true => is_on_disk(&path, text),
        false => has_it(&path),
    })
}
