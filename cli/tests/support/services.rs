//! What the tests of the apps' services share.

use std::io::Cursor;
use std::process::Stdio;

use image::{ImageFormat, Rgb, RgbImage};
use reqwest::Method;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use super::{Remote, Wire, eventually, run};

pub const PASSWORD: &str = "correct horse & é";

/// 64 by 32 and blue, with a red quarter at the top left.
pub fn flag(format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    let colour = |x, y| Rgb(if x < 32 && y < 16 { [255, 0, 0] } else { [0, 0, 255] });
    RgbImage::from_fn(64, 32, colour).write_to(&mut file, format).unwrap();
    file.into_inner()
}

/// A server on loopback, for apps to fetch from. Gives its host and port.
pub async fn serve(router: axum::Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async {
        axum::serve(listener, router.into_make_service_with_connect_info::<std::net::SocketAddr>()).await
    });
    address
}

impl Remote {
    pub async fn post_json(&self, place: &str, body: Value) -> Value {
        self.request(Method::POST, place)
            .json(&body)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap()
            .json()
            .await
            .unwrap()
    }

    /// `gale users`, with this on its standard input.
    pub async fn users(&self, arguments: &[&str], input: &str) -> Result<(), String> {
        let mut command = self.command(&["users"]);
        let mut child = command
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // A command that takes no password may have ended already.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
        let output = child.wait_with_output().await.unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
    }

    /// `gale mail`, for the app named `app`.
    pub async fn mail(&self, arguments: &[&str]) -> Result<String, String> {
        run(self.command(&["mail", "--app", "app"]).args(arguments)).await
    }

    pub async fn mail_list(&self) -> Vec<Value> {
        serde_json::from_str(&self.mail(&["list", "--json"]).await.unwrap()).unwrap()
    }

    /// Has the probe send it, and gives its id or the error.
    pub async fn send_mail(&self, letter: Value) -> Result<String, String> {
        let answer = self.post_json("app/mail/send", letter).await;
        answer.as_str().map(String::from).ok_or_else(|| answer["error"].as_str().unwrap().into())
    }

    /// The mail and the bounces that the probe has taken.
    pub async fn until_received(&self, count: usize) -> Vec<Value> {
        let received = async || {
            self.json("app/mail/received").await.as_array().filter(|all| all.len() >= count).cloned()
        };
        eventually("the app has its mail", received).await
    }

    /// Waits until the newest message has failed, for now or for good, with this in the cause.
    pub async fn until_mail_meets(&self, cause: &str) -> Value {
        let has_cause =
            |mail: &Value| mail["recipients"][0]["cause"].as_str().is_some_and(|found| found.contains(cause));
        eventually(&format!("the mail meets `{cause}`"), async || {
            self.mail_list().await.into_iter().next().filter(has_cause)
        })
        .await
    }

    /// Says these lines to the node's SMTP port, and gives the codes of its replies.
    pub async fn smtp(&self, lines: &str) -> String {
        let mut wire = Wire::to(&self.mail_address).await;
        wire.send(&format!("{lines}QUIT\r\n")).await;
        let replies = wire.until_closed().await;
        replies
            .lines()
            .filter(|reply| &reply[3..4] == " ")
            .map(|reply| &reply[..3])
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub async fn mail_in(&self, to: &str, message: &str) {
        let lines =
            format!("EHLO test\r\nMAIL FROM:<kim@a.example>\r\nRCPT TO:<{to}>\r\nDATA\r\n{message}\r\n.\r\n");
        assert_eq!(self.smtp(&lines).await, "220 250 250 250 354 250 221");
    }
}
