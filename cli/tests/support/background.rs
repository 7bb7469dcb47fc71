//! What the tests of tasks, cron and blobs share. The app is named `app`.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Remote, eventually, run};

pub const FORM_TYPE: &str = "multipart/form-data; boundary=edge";

/// An input's name, the file's name and type if it is a file, and the contents.
pub type Part<'a> = (&'a str, Option<(&'a str, &'a str)>, &'a [u8]);

pub fn form(parts: &[Part]) -> Vec<u8> {
    let mut body = Vec::new();
    for (name, file, contents) in parts {
        let file = file
            .map(|(filename, media_type)| format!("; filename=\"{filename}\"\r\nContent-Type: {media_type}"));
        let head = format!(
            "--edge\r\nContent-Disposition: form-data; name=\"{name}\"{}\r\n\r\n",
            file.unwrap_or_default()
        );
        body.extend([head.as_bytes(), contents, b"\r\n"].concat());
    }
    [&body[..], b"--edge--\r\n"].concat()
}

impl Remote {
    /// `line` is split at its spaces.
    pub async fn gale(&self, line: &str) -> Result<String, String> {
        run(self.command(&line.split(' ').collect::<Vec<_>>()).args(["--app", "app"])).await
    }

    pub async fn listing(&self, line: &str) -> Vec<Value> {
        serde_json::from_str(&self.gale(&format!("{line} --json")).await.unwrap()).unwrap()
    }

    pub async fn add_task(&self, task: Value) -> Value {
        self.post_json("app/tasks/add", json!([task])).await
    }

    /// Those that the probe's handlers have had, oldest first.
    pub async fn until_calls(&self, count: usize) -> Vec<Value> {
        let calls =
            async || self.json("app/calls").await.as_array().filter(|all| all.len() >= count).cloned();
        eventually(&format!("there are {count} calls"), calls).await
    }

    pub async fn until_queue_has(&self, name: &str, waiting: u64, failed: u64) {
        let is_so =
            |queue: &Value| queue["name"] == name && queue["waiting"] == waiting && queue["failed"] == failed;
        let check = async || self.listing("queues list").await.iter().any(is_so).then_some(());
        eventually(&format!("{name} has {waiting} waiting and {failed} failed"), check).await
    }

    pub async fn post_form(&self, path: &str, body: Vec<u8>) -> reqwest::Response {
        let request = self.request(Method::POST, &format!("app{path}")).header("content-type", FORM_TYPE);
        request.body(body).send().await.unwrap()
    }
}
