//! What was acknowledged is still there, and the app serves without a new deploy.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use gale_machine::SimulatedDisk;

use crate::support::*;

/// Signs from 32 clients, and does `disaster` in the thick of it. Gives what was acknowledged.
async fn sign_through(remote: &Remote, round: u64, disaster: impl Future<Output = ()>) -> Vec<String> {
    let acknowledged = Mutex::new(Vec::new());
    let client = async |client| {
        for count in 0.. {
            let text = format!("{round}-{client}-{count}");
            match remote.sign(&text).await {
                Ok(status) if status == 303 => acknowledged.lock().unwrap().push(text),
                _ => break,
            }
        }
    };
    let strike = async {
        eventually("many have signed", async || (acknowledged.lock().unwrap().len() > 1000).then_some(()))
            .await;
        disaster.await;
    };
    tokio::join!(futures_util::future::join_all((0..32).map(client)), strike);
    acknowledged.into_inner().unwrap()
}

async fn assert_all_there(remote: &Remote, acknowledged: &[String]) {
    let found: HashSet<_> = remote.greetings().await.into_iter().collect();
    let lost: Vec<_> = acknowledged.iter().filter(|text| !found.contains(*text)).collect();
    assert!(lost.is_empty(), "lost {lost:?}");
    assert_has(remote.text("app/static/style.css").await, "body");
}

#[tokio::test]
async fn greetings_survive_kill_9() {
    let mut node = Node::serving("", App::example("guestbook")).await;
    let (token, mut acknowledged) = (node.token.clone(), Vec::new());
    for round in 0..3 {
        acknowledged
            .extend(sign_through(&node, round, async { node.signal(rustix::process::Signal::KILL) }).await);
        node = Node::start_in(node.kill().await).await;
        assert_all_there(&node, &acknowledged).await;
    }
    assert_eq!(node.token, token);
}

#[tokio::test(flavor = "multi_thread")]
async fn greetings_survive_a_disk_that_drops_unsynced_bytes() {
    let (mut disk, mut acknowledged) = (SimulatedDisk::default(), Vec::new());
    for round in 0..3 {
        // A new folder each time, so that nothing but the simulated disk carries over.
        let data = tempfile::tempdir().unwrap();
        let (node, remote) = in_process::start(data.path(), Some(Arc::new(disk.clone())), None).await;
        if round == 0 {
            remote.deploy("app", &App::example("guestbook"), &[]).await.unwrap();
        }
        assert_all_there(&remote, &acknowledged).await;
        if round < 2 {
            let cut_power = async {
                disk = if round == 0 { disk.lose_power() } else { disk.lose_power_tearing_writes(round) }
            };
            acknowledged.extend(sign_through(&remote, round, cut_power).await);
        }
        node.drain().await;
    }
}

#[tokio::test]
async fn sled_and_the_compiled_code_can_be_lost_or_damaged() {
    let overwrite_files = |folder: &Path| {
        for file in
            folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file())
        {
            fs::write(&file, vec![0xA5; file.metadata().unwrap().len() as usize]).unwrap();
        }
    };
    let delete = |folder: &Path| fs::remove_dir_all(folder).unwrap();
    let mishaps =
        [("sled", delete as fn(&Path)), ("sled", overwrite_files), ("code", overwrite_files), ("", delete)];
    let mut node = Node::serving("", App::example("guestbook")).await;
    let mut acknowledged = Vec::new();
    for (folder, mishap) in mishaps {
        acknowledged.push(acknowledged.len().to_string());
        assert_eq!(node.sign(acknowledged.last().unwrap()).await.unwrap(), 303);
        let home = node.kill().await;
        mishap(&home.path().join("data/cache").join(folder));
        node = Node::start_in(home).await;
        assert_all_there(&node, &acknowledged).await;
    }
}

#[tokio::test]
async fn a_restart_finds_its_compiled_code() {
    let home = Node::serving("", App::of("plain", "")).await.kill().await;
    fs::write(home.path().join("gale.toml"), "compile_timeout = \"1ns\"").unwrap();
    assert_eq!(Node::start_in(home).await.text("app/").await, "plain");
}
