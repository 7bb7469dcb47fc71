//! Jobs on three real nodes, of which one fails.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::Rig;
use crate::support::jobs::*;
use crate::support::*;

/// Otherwise a node that is slow to load the app may be overtaken in all its tasks.
const EACH_NODE_FINISHES_SOME: &str = " --no-backup-tasks";

struct Trial {
    rig: Rig,
    input: String,
    id: String,
    _files: Files,
}

async fn with_probe() -> Rig {
    let rig = Rig::start(1, "").await;
    rig.remote(0).deploy("app", &App::of("probe", ""), &[]).await.unwrap();
    rig
}

fn master_of(rig: &Rig, status: &Value) -> usize {
    (0..3).find(|&node| status["master"] == rig.address(node)).unwrap()
}

impl Trial {
    /// The job counts words, of which `order` is one.
    async fn start(order: &str, flags: &str) -> Self {
        let (rig, files) = (with_probe().await, Files::new());
        let input = files.add("input", [prose(1, 8 << 20), format!(" {order} "), prose(2, 8 << 20)].concat());
        let id = rig.remote(0).start_job(&format!("obey --input {input}{flags}")).await;
        Self { rig, input, id, _files: files }
    }

    /// Gives the job's status.
    async fn assert_output_is_right(&self, node: usize) -> Value {
        let remote = self.rig.remote(node);
        remote.open_gate("go").await;
        let status = remote.until_job_ends(&self.id).await;
        assert!(
            remote.job(&format!("output {}", self.id)).await.unwrap().0
                == count_words_with_coreutils(&self.input)
        );
        let text = std::fs::read_to_string(&self.input).unwrap();
        assert_eq!(status["counters"]["words"], text.split_whitespace().count());
        assert_eq!(status["counters"]["records read"], text.lines().count());
        remote.job(&format!("delete-output {}", self.id)).await.unwrap();
        assert_eq!((runs_in(&self.rig.nodes[node].data), remote.blob_files().await), (vec![], vec![]));
        status
    }
}

#[tokio::test]
async fn a_killed_workers_finished_maps_run_again() {
    for stage in ["map", "reduce"] {
        let mut trial = Trial::start(&format!("{stage}:go"), EACH_NODE_FINISHES_SOME).await;
        let status = trial.rig.remote(0).until_job_is_held_up(&trial.id, stage).await;
        let master = master_of(&trial.rig, &status);
        let has_runs = |node: &usize| {
            runs_in(&trial.rig.nodes[*node].data)
                .iter()
                .any(|folder| folder.read_dir().unwrap().next().is_some())
        };
        let worker = (0..3).filter(has_runs).find(|node| *node != master).expect("maps ran on other nodes");
        trial.rig.kill(worker).await;
        let has_noticed = |job: &Value| job["reruns"].as_u64() > Some(0);
        trial.rig.remote(master).until_job(&trial.id, "its maps are run again", has_noticed).await;
        trial.assert_output_is_right(master).await;
    }
}

#[tokio::test]
async fn another_node_resumes_a_killed_masters_job_from_its_checkpoints() {
    let mut trial = Trial::start("reduce:go", EACH_NODE_FINISHES_SOME).await;
    let before = trial.rig.remote(0).until_job_is_held_up(&trial.id, "reduce").await;
    let master = master_of(&trial.rig, &before);
    trial.rig.kill(master).await;
    let (other, is_resumed) = ((master + 1) % 3, |job: &Value| job["master"] != before["master"]);
    trial.rig.remote(other).until_job(&trial.id, "another node is its master", is_resumed).await;
    let after = trial.assert_output_is_right(other).await;
    let on_the_dead =
        after["nodes"].as_array().unwrap().iter().find(|node| node["address"] == before["master"]);
    assert!(on_the_dead.is_some(), "its finished reduces were run again: {after}");
    assert!(after["reruns"].as_u64() > Some(0), "{after}");
}

#[tokio::test]
async fn a_backup_task_overtakes_a_straggler_while_a_worker_stutters() {
    let trial = Trial::start("map:stall", "").await;
    let status =
        trial.rig.remote(0).until_job(&trial.id, "it has a master", |job| job["master"].is_string()).await;
    let master = master_of(&trial.rig, &status);
    let slow = (master + 1) % 3;
    let stutter = async {
        loop {
            for (signal, millis) in [(Signal::STOP, 300), (Signal::CONT, 100)] {
                trial.rig.signal(slow, signal);
                tokio::time::sleep(Duration::from_millis(millis)).await;
            }
        }
    };
    let status = tokio::select! {
        status = trial.assert_output_is_right(master) => status,
        never = stutter => never,
    };
    trial.rig.signal(slow, Signal::CONT);
    assert!(status["backups"].as_u64() > Some(0), "{status}");
}

#[tokio::test]
async fn an_update_changes_each_entity_once_though_a_node_is_paused_and_the_master_killed() {
    let mut rig = with_probe().await;
    rig.remote(0).put_items(0..2000).await;
    let id = rig.remote(0).start_job("visit --rate 200 --param order=go").await;
    let has_visited = |count: u64| move |job: &Value| job["counters"]["visits"].as_u64() > Some(count);
    let status = rig.remote(0).until_job(&id, "it gets on", has_visited(100)).await;
    let busiest =
        status["nodes"].as_array().unwrap().iter().max_by_key(|node| node["tasks_running"].as_u64()).unwrap();
    let paused = (0..3).find(|&node| busiest["address"] == rig.address(node)).unwrap();
    rig.signal(paused, Signal::STOP);
    rig.until_gone(paused).await;
    let status = rig.remote((paused + 1) % 3).until_job(&id, "others go on", has_visited(600)).await;
    rig.signal(paused, Signal::CONT);
    rig.until_whole().await;

    let master = master_of(&rig, &status);
    rig.kill(master).await;
    let remote = rig.remote((master + 1) % 3);
    remote.open_gate("go").await;
    let counters = &remote.until_job_ends(&id).await["counters"];
    assert_eq!(counters, &json!({"records read": 2000, "entities changed": 2000, "visits": 2000}));
    assert_eq!(remote.count("Item WHERE visits = 1").await, 2000);
}
