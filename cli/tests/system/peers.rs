//! Other people's servers, and certificates for them.

use std::path::Path;
use std::process::Stdio;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::*;

/// One of the Python scripts beside this file.
pub struct Peer {
    pub process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

/// One that stays free while its server is down, since the system hands out only higher ones.
pub fn free_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(20_000);
    NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
}

/// Writes `ca.pem`, and `server.pem` and `server.key` for `localhost`.
pub async fn make_certificates(folder: &Path) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let authority = "-subj /CN=authority -keyout ca.key -out ca.pem";
    let server = "-subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
                  -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false";
    for rest in [authority, server] {
        run(Command::new("openssl").args(request.split(' ')).args(rest.split(' ')).current_dir(folder))
            .await
            .unwrap();
    }
}

impl Peer {
    pub async fn start(script: &str, arguments: &[&str], folder: &Path) -> Self {
        let python = std::env::var_os("GALE_PEER_PYTHON").expect("run this with `make test-system`");
        let mut command = Command::new(python);
        command.arg(workspace().join("cli/tests/system").join(script)).args(arguments).current_dir(folder);
        let mut process = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut peer = Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process };
        assert_eq!(peer.next_line().await, "ready");
        peer
    }

    pub async fn next_line(&mut self) -> String {
        tokio::time::timeout(PATIENCE, self.lines.next_line())
            .await
            .expect("the peer said nothing")
            .unwrap()
            .unwrap()
    }
}

#[tokio::test]
async fn an_app_fetches_over_https_only_from_the_name_on_the_certificate() {
    let node = Node::serving("[fetch]\nallow = ['127.0.0.1']", App::of("probe", "")).await;
    let (port, folder) = (free_port(), node.home.path());
    make_certificates(folder).await;
    let mut server = Command::new("openssl");
    server
        .args(format!("s_server -WWW -cert server.pem -key server.key -accept 127.0.0.1:{port}").split(' '));
    let mut server = spawn_into(server.current_dir(folder).kill_on_drop(true), &folder.join("output"));
    until_printed(&mut server, &folder.join("output"), "ACCEPT", 1).await;
    let orders =
        ["localhost", "127.0.0.1"].map(|host| json!({"url": format!("https://{host}:{port}/gale.toml")}));
    let answers = node.post_json("app/fetch", json!(orders)).await;
    assert_eq!(answers[0]["text"], "[fetch]\nallow = ['127.0.0.1']", "{answers}");
    assert_has(answers[1]["error"].as_str().unwrap(), "certificate is not trusted");
}
