//! What an operator does with a cluster.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::client::{APP, Client};
use super::rig::{Rig, flip_a_byte_in};
use crate::support::*;

#[tokio::test]
async fn one_command_starts_a_cluster_that_keeps_its_data_between_runs() {
    let home = tempfile::tempdir().unwrap();
    for text in ["first", "second"] {
        let (mut up, output) = (gale(home.path()), home.path().join("output"));
        up.args(["cluster", "up", "--nodes", "3", "--port", "21000"]).current_dir(&home);
        let mut up = spawn_into(&mut up, &output);
        until_printed(&mut up, &output, "The cluster is up", 1).await;
        let node = |index: u16| Remote {
            address: ([127, 0, 0, 1], 21080 + 10 * index).into(),
            admin_url: format!("http://127.0.0.1:{}", 21000 + 10 * index),
            api_url: String::new(),
            mail_address: String::new(),
            token: fs::read_to_string(home.path().join("gale-cluster/node-3/admin-token")).unwrap(),
            http: http().build().unwrap(),
        };
        node(0).deploy(APP, &App::example("guestbook"), &[]).await.unwrap();
        assert_eq!(node(1).sign(text).await.unwrap(), 303);
        let greetings = node(2).greetings().await;
        assert!(greetings.contains(&text.into()) && greetings.contains(&"first".into()), "{greetings:?}");
        assert_has(run(&mut node(2).command(&["cluster", "status"])).await.unwrap(), "serving, leader");
        let second =
            run(gale(home.path()).args(["cluster", "up", "--port", "21000"]).current_dir(&home)).await;
        assert_has(second.unwrap_err(), "cannot listen on 127.0.0.1:21000");

        kill_process(Pid::from_raw(up.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
        assert!(up.wait().await.unwrap().success());
    }
}

#[tokio::test]
async fn a_new_node_takes_its_share_and_a_drained_one_can_go_with_another() {
    let mut rig = Rig::start(1, "tablet_size = '512 KiB'").await;
    let written = rig.client(0).fill("Item", 40).await;
    rig.launch(3);
    let has_share = |status: &Value| {
        status["nodes"][3]["tablets"].as_u64() > Some(0) && status["nodes"][3]["chunks"].as_u64() > Some(0)
    };
    rig.until_status(0, "the new node has tablets and chunks", has_share).await;

    assert_has(rig.gale(1, &format!("cluster drain {}", rig.address(0))).await.unwrap(), "is drained");
    assert_has(rig.gale(1, &format!("cluster drain {}", rig.address(1))).await.unwrap(), "only two copies");
    assert_has(
        rig.gale(1, &format!("cluster drain {}", rig.address(2))).await.unwrap_err(),
        "start another one",
    );
    assert_has(rig.gale(1, "cluster drain nobody").await.unwrap_err(), "no running node");
    rig.kill(0).await;
    rig.kill(1).await;
    assert_eq!(rig.client(3).all_eventually("Item").await, written);
    assert_eq!(rig.remote(3).text("app/").await, "served");
}

#[tokio::test]
async fn files_are_listed_and_a_bad_copy_is_found_and_replaced() {
    let rig = Rig::start(1, "").await;
    let mut large = vec![0; 3 << 20];
    fastrand::Rng::with_seed(1).fill(&mut large);
    rig.remote(0).deploy("large", &App::of("hello", "").with("large", large), &[]).await.unwrap();
    let files = rig.json(1, "gfs ls").await;
    let file = files.as_array().unwrap().iter().find(|file| file["bytes"] == 3 << 20).unwrap();
    let stat = rig.gale(2, &format!("gfs stat {}", file["path"].as_str().unwrap())).await.unwrap();
    (0..3).for_each(|node| assert_has(&stat, &rig.address(node)));
    assert_has(rig.gale(2, "gfs stat /nothing").await.unwrap_err(), "no file /nothing");

    let handle = file["chunks"][0]["handle"].as_str().unwrap();
    let copy =
        rig.chunks(1, ".sealed").into_iter().find(|copy| copy.to_str().unwrap().contains(handle)).unwrap();
    flip_a_byte_in(&copy, &mut fastrand::Rng::with_seed(1));
    for found in [1, 0] {
        let checked = rig.json(0, "gfs fsck").await;
        let figures = ["bad_replicas_found", "bad_replicas", "under_replicated_chunks"]
            .map(|name| checked[name].clone());
        assert_eq!(figures, [found, 0, 0], "{checked}");
    }

    let listed = rig.json(0, "chubby ls").await;
    let mut members = String::new();
    for path in listed.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()) {
        if path.contains("members") {
            members += &rig.gale(0, &format!("chubby cat {path}")).await.unwrap();
        }
    }
    (0..3).for_each(|node| assert_has(&members, &format!("address {}", rig.address(node))));
    assert_has(rig.gale(0, "chubby cat /nothing").await.unwrap_err(), "no file");
}

#[tokio::test]
async fn a_single_node_becomes_the_first_of_a_cluster_and_can_then_be_lost() {
    let mut rig = Rig::without_nodes(1).await;
    rig.launch_as(0, rig.serve_alone(0));
    rig.until_serving(0).await;
    rig.remote(0).deploy(APP, &App::example("guestbook"), &[]).await.unwrap();
    let written = rig.client(0).fill("Item", 5).await;
    let convert =
        format!("cluster convert --data {} --etcd {}", rig.nodes[0].data.display(), rig.etcd.urls());
    assert_has(rig.gale(0, &convert).await.unwrap_err(), "in use by another process");
    let token = rig.remote(0).token;
    rig.kill(0).await;
    assert_has(run(&mut rig.serve(0)).await.unwrap_err(), "gale cluster convert");

    assert_has(rig.gale(0, &convert).await.unwrap(), "Converted");
    assert_has(rig.gale(0, &convert).await.unwrap_err(), "belongs to a cluster already");
    assert_has(run(&mut rig.serve_alone(0)).await.unwrap_err(), "--etcd");
    (0..3).for_each(|node| rig.launch(node));
    rig.until_whole().await;
    rig.until_status(1, "nothing is amiss", |status| status["warnings"] == serde_json::json!([])).await;
    rig.kill(0).await;
    fs::remove_dir_all(&rig.nodes[0].data).unwrap();
    assert_eq!(Client(Remote { token, ..rig.remote(1) }).all_eventually("Item").await, written);
    assert_eq!(rig.remote(2).sign("after").await.unwrap(), 303);

    rig.launch_as(3, rig.serve_alone(3));
    rig.until_serving(3).await;
    rig.kill(3).await;
    assert_has(
        rig.gale(1, &convert.replace("node0", "node3")).await.unwrap_err(),
        "holds a Gale cluster already",
    );
}
