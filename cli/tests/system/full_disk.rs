use std::fs;
use std::io::Write;
use std::path::Path;

use tokio::process::Command;

use crate::support::*;

fn fill(file: &Path) {
    let mut ballast = fs::File::create(file).unwrap();
    while ballast.write_all(&[1; 4096]).is_ok() {}
}

async fn node_on_small_disk() -> Node {
    let home = tempfile::tempdir().unwrap();
    run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=192m", "gale-test"]).arg(home.path()))
        .await
        .unwrap();
    fs::write(home.path().join("gale.toml"), "").unwrap();
    Node::start_in(home).await
}

#[tokio::test]
async fn a_job_leaves_the_last_of_the_disk_to_storage() {
    let (node, files) = (node_on_small_disk().await, jobs::Files::new());
    node.deploy("app", &App::example("search"), &[]).await.unwrap();
    let id = node.start_job(&format!("wordcount --input {}", files.add("text", "a b a"))).await;
    let setback =
        async || node.ask(&format!("apps/app/jobs/{id}")).await["last_setback"].as_str().map(String::from);
    assert_has(eventually("a map is refused", setback).await, "less than 256 MiB free");
}

#[tokio::test]
async fn a_full_disk_is_named_and_loses_nothing() {
    let node = node_on_small_disk().await;
    let ballast = node.home.path().join("ballast");
    node.deploy("app", &App::example("guestbook"), &[]).await.unwrap();
    assert_eq!(node.sign("before").await.unwrap(), 303);

    fill(&ballast);
    let mut large = vec![0; 8 << 20];
    fastrand::Rng::with_seed(1).fill(&mut large);
    assert_has(
        node.deploy("app", &App::of("hello", "").with("large", large), &[]).await.unwrap_err(),
        "disk is full",
    );
    let mut acknowledged = vec!["before".to_owned()];
    // The log's file has some room left in it.
    let refusal = loop {
        let text = format!("{}{}", acknowledged.len(), "x".repeat(9000));
        match node.sign(&text).await.unwrap() {
            status if status == 303 => acknowledged.insert(0, text),
            status => break status,
        }
    };
    assert_eq!(refusal, 503);
    assert_has(node.logs("app").await, "the disk is full");
    assert!(node.greetings().await == acknowledged);

    let node = Node::start_in(node.kill().await).await;
    assert!(node.greetings().await == acknowledged);
    fs::remove_file(ballast).unwrap();
    eventually("writes work again", async || (node.sign("after").await.unwrap() == 303).then_some(())).await;
    acknowledged.insert(0, "after".into());
    let node = Node::start_in(node.kill().await).await;
    assert!(node.greetings().await == acknowledged);

    let home = node.kill().await;
    run(Command::new("umount").arg(home.path())).await.unwrap();
}
