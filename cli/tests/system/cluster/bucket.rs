//! Sealed chunks in a real S3 server.

use std::fs;

use tokio::process::{Child, Command};

use super::rig::Rig;
use crate::peers::free_port;
use crate::support::*;

pub async fn start_minio(rig: &Rig, address: &str) -> Child {
    fs::create_dir_all(rig.home.path().join("minio/chunks")).unwrap();
    let mut minio = Command::new(std::env::var_os("GALE_MINIO").unwrap());
    minio.args(["server", "--address", address, "minio"]).current_dir(&rig.home).env("HOME", rig.home.path());
    minio.envs([
        ("MINIO_ROOT_USER", "gale"),
        ("MINIO_ROOT_PASSWORD", "password"),
        ("MINIO_BROWSER", "off"),
        ("MINIO_UPDATE", "off"),
    ]);
    let output = rig.home.path().join("minio.log");
    let mut minio = spawn_into(minio.kill_on_drop(true), &output);
    until_printed(&mut minio, &output, "API: ", 1).await;
    minio
}

#[tokio::test]
async fn chunks_wait_for_an_absent_bucket_and_are_read_from_it_once_every_local_copy_is_wiped() {
    let mut rig = Rig::without_nodes(1).await;
    let address = format!("{}:{}", rig.switch.address, free_port());
    let config = format!(
        "tablet_size = '1 MiB'\n[bucket]\nname = 'chunks'\nendpoint = 'http://{address}'\n\
         access_key_id = 'gale'\nsecret_access_key = 'password'"
    );
    fs::write(rig.home.path().join("gale.toml"), &config).unwrap();
    assert_has(run(&mut rig.serve(0)).await.unwrap_err(), "cannot write to the bucket");
    let mut minio = start_minio(&rig, &address).await;
    rig.start_three(&config).await;
    minio.kill().await.unwrap();
    let written = rig.client(0).fill("Item", 30).await;
    rig.until_status(1, "the bucket is missed", |status| status["warnings"].to_string().contains("bucket"))
        .await;

    let _minio = start_minio(&rig, &address).await;
    let in_bucket = eventually("every sealed chunk is in the bucket", async || {
        let files = rig.json(1, "gfs ls").await;
        let chunks = files.as_array().unwrap().iter().flat_map(|file| file["chunks"].as_array().unwrap());
        let sealed = chunks.filter(|chunk| chunk["bytes"].is_number());
        let handle = |chunk: &serde_json::Value| {
            (chunk["is_in_bucket"] == true).then(|| chunk["handle"].as_str().unwrap().to_owned())
        };
        sealed.map(handle).collect::<Option<Vec<_>>>()
    })
    .await;
    let mut wiped_bytes = 0;
    for node in 0..3 {
        rig.kill(node).await;
    }
    for file in (0..3).flat_map(|node| rig.chunks(node, ".sealed")) {
        if in_bucket.iter().any(|handle| file.to_str().unwrap().contains(handle)) {
            wiped_bytes += fs::metadata(&file).unwrap().len();
            fs::remove_file(file).unwrap();
        }
    }
    assert!(wiped_bytes > 2_000_000, "only {wiped_bytes} bytes were wiped");

    (0..3).for_each(|node| rig.launch(node));
    rig.until_whole().await;
    assert_eq!(rig.client(2).all_eventually("Item").await, written);
}
