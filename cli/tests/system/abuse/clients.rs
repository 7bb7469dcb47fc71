//! Clients that are slow, silent or very many.

use futures_util::{StreamExt, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Victim;
use crate::support::*;

/// 10,000 in all, of which the apps' address may take only half as many as the node may have files open.
const VISITORS: usize = 9_800;
const API_CLIENTS: usize = 200;

impl Victim {
    async fn connect(&self, count: usize, text: &str) -> Vec<Wire> {
        let connect = async |_| {
            let mut wire = Wire::to(self.node.address).await;
            wire.send(text).await;
            wire
        };
        stream::iter(0..count).map(connect).buffer_unordered(64).collect().await
    }

    /// The neighbour is visited while they are open.
    async fn hold(&self, what: &str, count: usize, text: &str) -> Vec<Wire> {
        let mut wires = vec![];
        self.endure(what, async { wires = self.connect(count, text).await }).await;
        wires
    }
}

#[tokio::test]
async fn ten_thousand_open_connections_are_all_served() {
    let files_max = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: files_max, maximum: files_max }).unwrap();
    let victim = Victim::start().await;
    victim.node.deploy("hello", &App::of("hello", ""), &[]).await.unwrap();
    let unfinished = format!("GET / HTTP/1.1\r\nHost: hello.localhost\r\nX-A: {}", "a".repeat(8000));
    let api = victim.node.api_url.trim_start_matches("http://");
    let _silent: Vec<_> = stream::iter(0..API_CLIENTS).then(|_| Wire::to(api)).collect().await;
    let mut wires = victim.hold("unfinished heads", VISITORS, &unfinished).await;
    let finish = async |wire: &mut Wire| {
        wire.send("\r\n\r\n").await;
        wire.until("Hello, world").await;
    };
    victim.endure("their requests", stream::iter(&mut wires).for_each_concurrent(256, finish)).await;
}

#[tokio::test]
async fn slow_clients_hold_up_only_the_app_that_they_call() {
    let victim = Victim::start().await;
    let large = App::of("plain", "handlers:\n- url: /files\n  static_dir: files\n- url: /.*\n  script: auto");
    victim.node.deploy("large", &large.with("files/a", vec![7; 30 << 20]), &[]).await.unwrap();
    let post =
        |app: &str, framing: &str| format!("POST / HTTP/1.1\r\nHost: {app}.localhost\r\n{framing}\r\n\r\n");
    let get = |path: &str| format!("GET {path} HTTP/1.1\r\nHost: large.localhost\r\n\r\n");
    let endless = "response-stream.start [200, []]\n1000000 response-stream.write [[<1000000,7>]]";
    let cases = [
        ("small bodies that stall", post("neighbour", "Content-Length: 60000") + "a"),
        ("large bodies that stall", post("app", "Content-Length: 9000000") + &"a".repeat(200_000)),
        ("chunks that stall", post("app", "Transfer-Encoding: chunked") + "1\r\na\r\n"),
        ("responses that nobody reads", get("/large").repeat(4)),
        (
            "streams that nobody reads",
            post("streamer", &format!("Content-Length: {}", endless.len())) + endless,
        ),
        ("files that nobody reads", get("/files/a")),
    ];
    for (what, text) in cases {
        let _open = victim.hold(what, 1000, &text).await;
        let visits = stream::iter(0..100).for_each(async |_| drop(victim.node.text("neighbour/count").await));
        victim.endure(what, visits).await;
    }
    eventually("the app answers again", async || victim.run("users.current").await.ok()).await;
}

#[tokio::test]
async fn idle_connections_make_room_and_busy_ones_keep_theirs() {
    let node = Node::serving("connections = 4", App::of("probe", "")).await;
    let mut busy = node.begin("POST /echo", "Content-Length: 7\r\n").await;
    let (silent, mut unfinished) = (Wire::to(node.address).await, Wire::to(node.address).await);
    unfinished.send("GET / HTTP/1.1\r\n").await;
    let mut finished = node.begin("GET /count", "").await;
    finished.until("\r\n\r\n1").await;

    // Far less than the minute after which they would be closed anyway.
    let soon = std::time::Duration::from_secs(30);
    let newcomer = node.request(reqwest::Method::GET, "app/count").timeout(soon);
    assert_eq!(newcomer.send().await.unwrap().text().await.unwrap(), "2");
    assert_eq!([silent.until_closed().await, unfinished.until_closed().await], ["", ""]);
    busy.send("at last").await;
    busy.until("at last").await;
}
