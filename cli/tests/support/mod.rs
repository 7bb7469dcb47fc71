//! Runs the real binary, as a user would.

// Each test binary uses a part of this.
#![allow(dead_code)]

pub mod admin;
pub mod background;
pub mod bigtable;
pub mod datastore;
pub mod in_process;
pub mod instances;
pub mod jobs;
pub mod puppet;
pub mod samples;
pub mod services;
pub mod traffic;
pub mod visitor;

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

pub const GALE: &str = env!("CARGO_BIN_EXE_gale");
pub const TARGET: &str = "wasm32-unknown-unknown";
/// Spares each node the compiler. A test of the compiler's limits goes without.
pub const SHARED_CODE: [&str; 2] = ["--shared-code", concat!(env!("CARGO_TARGET_TMPDIR"), "/machine-code")];
/// Only a failing test ever waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The parts of a component, in WebAssembly's text format, that export a handler which does nothing.
pub const HANDLER: &str = r#"
    (import "wasi:http/types@0.2.0" (instance $types
      (export "incoming-request" (type (sub resource)))
      (export "response-outparam" (type (sub resource)))))
    (alias export $types "incoming-request" (type $request))
    (alias export $types "response-outparam" (type $outparam))
    (core module $module (func (export "handle") (param i32 i32)))
    (core instance $core (instantiate $module))
    (func $handle (param "request" (own $request)) (param "response-out" (own $outparam))
      (canon lift (core func $core "handle")))
    (instance $handler (export "handle" (func $handle)))
    (export "wasi:http/incoming-handler@0.2.0" (instance $handler))"#;

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn guest_target_folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("guests")
}

pub static GUEST_CARGO: LazyLock<String> = LazyLock::new(|| {
    let found = std::process::Command::new(workspace().join("scripts/guest-cargo"))
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(found.status.success(), "there is no cargo for WebAssembly");
    String::from_utf8(found.stdout).unwrap().trim().into()
});

static GUESTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = std::process::Command::new(&*GUEST_CARGO);
    cargo.args([
        "build",
        "--quiet",
        "--release",
        "--target",
        TARGET,
        "-pprobe",
        "-pconformance",
        "-prelease-1",
        "-pwebtable",
        "-pplain",
        "-ppuppet",
        "-pone-call-puppet",
        "-phello",
        "-pguestbook",
        "-pstandup",
        "-pgallery",
        "-psearch",
    ]);
    assert!(
        cargo
            .current_dir(workspace())
            .env("CARGO_TARGET_DIR", guest_target_folder())
            .status()
            .unwrap()
            .success()
    );
    guest_target_folder().join(TARGET).join("release")
});

pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match check().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"))
}

pub fn http() -> reqwest::ClientBuilder {
    gale_network::install_crypto_provider();
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
        .timeout(PATIENCE)
}

/// The binary, with nothing from the environment that could lead it to a node of the user's.
pub fn gale(home: &Path) -> Command {
    let mut command = Command::new(GALE);
    command
        .env_remove("GALE_TOKEN")
        .env_remove("GALE_SERVER")
        .env("XDG_CONFIG_HOME", home)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

/// What the command printed, on both streams. It is an `Err` if the command failed.
pub async fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().await.unwrap();
    let (printed, complained) =
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    if output.status.success() { Ok(complained + &printed) } else { Err(complained) }
}

/// Both streams go to the file.
pub fn spawn_into(command: &mut Command, output: &Path) -> Child {
    let file = fs::File::create(output).unwrap();
    command.stdout(Stdio::from(file.try_clone().unwrap())).stderr(file).spawn().unwrap()
}

/// Gives what follows the `count`th appearance of `part`. A build may come first, so it is patient.
pub async fn until_printed(process: &mut Child, output: &Path, part: &str, count: usize) -> String {
    let began = std::time::Instant::now();
    loop {
        let printed = fs::read_to_string(output).unwrap();
        if let Some(rest) = printed.split(part).nth(count).filter(|rest| rest.contains('\n')) {
            return rest.into();
        }
        assert!(
            process.try_wait().unwrap().is_none() && began.elapsed() < PATIENCE * 15,
            "expected `{part}` in:\n{printed}"
        );
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected `{part}` in:\n{}", text.as_ref());
}

/// An app's folder.
pub struct App(pub TempDir);

impl App {
    /// `settings` are more lines of `app.yaml`.
    pub fn of(guest: &str, settings: &str) -> Self {
        Self::with_component(&fs::read(GUESTS.join(format!("{guest}.wasm"))).unwrap(), settings)
    }

    pub fn example(name: &str) -> Self {
        let folder = workspace().join("examples").join(name);
        let app = Self::of(
            name,
            &fs::read_to_string(folder.join("app.yaml")).unwrap().replace("runtime: wasm", ""),
        );
        let app = ["cron.yaml", "queue.yaml"].into_iter().fold(app, |app, name| {
            match fs::read(folder.join(name)) {
                Ok(text) => app.with(name, text),
                Err(_) => app,
            }
        });
        fs::read_dir(folder.join("static")).unwrap().map(Result::unwrap).fold(app, |app, file| {
            app.with(&format!("static/{}", file.file_name().display()), fs::read(file.path()).unwrap())
        })
    }

    pub fn from_text(text: &str) -> Self {
        Self::with_component(&wat::parse_str(text).unwrap(), "")
    }

    pub fn with_component(wasm: &[u8], settings: &str) -> Self {
        Self(TempDir::new().unwrap())
            .with("app.wasm", wasm)
            .with("app.yaml", format!("runtime: wasm\nentrypoint: app.wasm\n{settings}"))
    }

    pub fn with(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }
}

/// A running node as its users reach it.
#[derive(Clone)]
pub struct Remote {
    pub address: SocketAddr,
    pub admin_url: String,
    pub api_url: String,
    pub mail_address: String,
    pub token: String,
    pub http: reqwest::Client,
}

/// `gale serve`, on ports of its own.
pub struct Node {
    pub remote: Remote,
    pub process: Child,
    pub home: TempDir,
}

impl Node {
    pub async fn start() -> Self {
        Self::configured("").await
    }

    pub async fn configured(config: &str) -> Self {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("gale.toml"), config).unwrap();
        Self::start_in(home).await
    }

    /// `home` has the `gale.toml`, and gets the data folder. The node trusts its `ca.pem`.
    pub async fn start_in(home: TempDir) -> Self {
        Self::start_with(home, &[]).await
    }

    pub async fn start_with(home: TempDir, flags: &[&str]) -> Self {
        Self::start_logging_to(Stdio::inherit(), home, flags).await
    }

    pub async fn start_logging_to(messages: Stdio, home: TempDir, flags: &[&str]) -> Self {
        let mut command = gale(home.path());
        command.args([
            "serve",
            "--data",
            "data",
            "--config",
            "gale.toml",
            "--listen",
            "0",
            "--admin-listen",
            "0",
            "--api-listen",
            "0",
            "--mail-listen",
            "0",
        ]);
        if !fs::read_to_string(home.path().join("gale.toml")).is_ok_and(|config| config.contains("compile_"))
        {
            command.args(SHARED_CODE);
        }
        command.args(flags).env("SSL_CERT_FILE", home.path().join("ca.pem")).env_remove("SSL_CERT_DIR");
        let mut process =
            command.current_dir(home.path()).stdout(Stdio::piped()).stderr(messages).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let mut next_address = async || {
            let line = lines.next_line().await.unwrap().expect("the node did not start");
            line.split_once("://").unwrap().1.split_once(',').unwrap().0.to_owned()
        };
        let remote = Remote {
            address: next_address().await.parse().unwrap(),
            admin_url: format!("http://{}", next_address().await),
            api_url: format!("http://{}", next_address().await),
            mail_address: next_address().await,
            token: fs::read_to_string(home.path().join("data/admin-token")).unwrap(),
            http: http().build().unwrap(),
        };
        Self { remote, process, home }
    }

    pub async fn serving(config: &str, app: App) -> Self {
        let node = Self::configured(config).await;
        node.deploy("app", &app, &["--version", "one"]).await.unwrap();
        node
    }

    pub fn data(&self) -> PathBuf {
        self.home.path().join("data")
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.process.id().unwrap() as i32).unwrap(), signal).unwrap();
    }

    /// Kills it, and starts it again on other ports.
    pub async fn restart(self, config: &str) -> Self {
        let home = self.kill().await;
        fs::write(home.path().join("gale.toml"), config).unwrap();
        Self::start_in(home).await
    }

    /// With SIGTERM, so that it stores its logs and traces.
    pub async fn stop(mut self) -> TempDir {
        self.signal(Signal::TERM);
        assert!(self.process.wait().await.unwrap().success());
        self.home
    }

    /// With SIGKILL.
    pub async fn kill(mut self) -> TempDir {
        self.process.kill().await.unwrap();
        self.home
    }
}

impl std::ops::Deref for Node {
    type Target = Remote;

    fn deref(&self) -> &Remote {
        &self.remote
    }
}

impl Remote {
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = gale(Path::new("/nonexistent"));
        command.args(arguments).env("GALE_SERVER", &self.admin_url).env("GALE_TOKEN", &self.token);
        command
    }

    pub async fn deploy(&self, id: &str, app: &App, flags: &[&str]) -> Result<String, String> {
        run(self.command(&["deploy", "--app", id]).args(flags).arg(app.0.path())).await
    }

    pub async fn logs(&self, app: &str) -> String {
        run(&mut self.command(&["logs", "--app", app])).await.unwrap()
    }

    /// `place` is a host name's first label and a path, as in `app/count`.
    pub fn request(&self, method: Method, place: &str) -> RequestBuilder {
        let (label, path) = place.split_once('/').unwrap();
        self.http
            .request(method, format!("http://{}/{path}", self.address))
            .header("host", format!("{label}.localhost"))
    }

    /// As a browser would be given it.
    pub fn url(&self, place: &str) -> String {
        let (label, path) = place.split_once('/').unwrap();
        format!("http://{label}.localhost:{}/{path}", self.address.port())
    }

    pub async fn get(&self, place: &str) -> reqwest::Response {
        self.request(Method::GET, place).send().await.unwrap()
    }

    pub async fn text(&self, place: &str) -> String {
        self.get(place).await.error_for_status().unwrap().text().await.unwrap()
    }

    pub async fn json(&self, place: &str) -> Value {
        serde_json::from_str(&self.text(place).await).unwrap()
    }

    /// `text` must need no escaping.
    pub async fn sign(&self, text: &str) -> reqwest::Result<reqwest::StatusCode> {
        let request = self
            .request(Method::POST, "app/sign")
            .header("content-type", "application/x-www-form-urlencoded");
        Ok(request.body(format!("text={text}")).send().await?.status())
    }

    /// Every greeting's text, newest first.
    pub async fn greetings(&self) -> Vec<String> {
        let (mut texts, mut after) = (Vec::new(), String::new());
        loop {
            let page = self.json(&format!("app/greetings?limit=1000&after={after}")).await;
            texts.extend(
                page["greetings"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|greeting| greeting["text"].as_str().unwrap().to_owned()),
            );
            let Some(next) = page["next"].as_str() else { return texts };
            after = next.into();
        }
    }

    /// Sends the head of a request to `app`, which starts with `line` and has these headers.
    pub async fn begin(&self, line: &str, headers: &str) -> Wire {
        let mut wire = Wire::to(self.address).await;
        wire.send(&format!("{line} HTTP/1.1\r\nHost: app.localhost\r\n{headers}\r\n")).await;
        wire
    }

    /// A request whose response has begun, and which keeps its seat until it is dropped.
    pub async fn occupy(&self, path: &str) -> Wire {
        let mut wire = self.begin(&format!("GET {path}"), "").await;
        wire.until("the start").await;
        wire
    }
}

/// A connection, for tests of what is on the wire and when.
pub struct Wire {
    stream: TcpStream,
    pub received: String,
}

impl Wire {
    pub async fn to(address: impl tokio::net::ToSocketAddrs) -> Self {
        Self { stream: TcpStream::connect(address).await.unwrap(), received: String::new() }
    }

    pub async fn send(&mut self, text: &str) {
        self.stream.write_all(text.as_bytes()).await.unwrap();
    }

    pub async fn until(&mut self, part: &str) {
        while !self.received.contains(part) {
            assert!(self.receive().await, "the connection closed without `{part}`:\n{}", self.received);
        }
    }

    pub async fn until_closed(mut self) -> String {
        while self.receive().await {}
        self.received
    }

    async fn receive(&mut self) -> bool {
        let mut piece = Vec::with_capacity(64 << 10);
        let outcome = tokio::time::timeout(PATIENCE, self.stream.read_buf(&mut piece)).await;
        self.received += &String::from_utf8_lossy(&piece);
        outcome
            .unwrap_or_else(|_| panic!("nothing more came after:\n{}", self.received))
            .is_ok_and(|size| size > 0)
    }
}
