//! What the tests of jobs share. The app is named `app`.

use std::fs;
use std::path::{Path, PathBuf};

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Remote, eventually};

pub struct Files(pub TempDir);

impl Files {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Gives its path.
    pub fn add(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path.display().to_string()
    }
}

/// Lines of words, of which some are far more common than others.
pub fn prose(seed: u64, bytes: usize) -> String {
    let (mut random, mut text) = (fastrand::Rng::with_seed(seed), String::new());
    while text.len() < bytes {
        let rank = 50_000_f64.powf(random.f64()) as u64;
        text += &format!(
            "{}{:x}",
            ["w", "W", "é", "\"", ""][rank as usize % 5],
            rank.wrapping_mul(0x9e37_79b9) >> (rank % 32)
        );
        text += [" ", " ", " ", " ", " ", " ", "\t", "  ", "\n", " \n\n"][random.usize(..10)];
    }
    text
}

/// The standard output of a pipeline of coreutils, with this file as its input.
pub fn coreutils(pipeline: &str, input: &str) -> Vec<u8> {
    let mut shell = std::process::Command::new("sh");
    let output = shell
        .args(["-c", pipeline])
        .env("LC_ALL", "C")
        .stdin(fs::File::open(input).unwrap())
        .output()
        .unwrap();
    assert!(output.status.success() && !output.stdout.is_empty());
    output.stdout
}

pub fn count_words_with_coreutils(input: &str) -> Vec<u8> {
    coreutils(r#"tr -s '[:space:]' '\n' | sort | uniq -c | awk 'NF == 2 { print $2 "\t" $1 }'"#, input)
}

/// What maps have left in a node's data folder.
pub fn runs_in(data: &Path) -> Vec<PathBuf> {
    fs::read_dir(data.join("cache/jobs")).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

impl Remote {
    /// The job's output, and what else the command printed. `line` is split at its spaces.
    pub async fn job(&self, line: &str) -> Result<(Vec<u8>, String), String> {
        let mut command = self.command(&["job"]);
        let output = command.args(line.split(' ')).args(["--app", "app"]).output().await.unwrap();
        let remarks = String::from_utf8(output.stderr).unwrap();
        if output.status.success() { Ok((output.stdout, remarks)) } else { Err(remarks) }
    }

    pub async fn job_text(&self, line: &str) -> String {
        String::from_utf8(self.job(line).await.unwrap().0).unwrap()
    }

    /// Gives its id.
    pub async fn start_job(&self, line: &str) -> String {
        self.job_text(&format!("run {line} --detach")).await.trim().into()
    }

    pub async fn until_job(&self, id: &str, what: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        let status =
            async || serde_json::from_slice(&self.job(&format!("status {id} --json")).await.ok()?.0).ok();
        eventually(what, async || status().await.filter(&is_so)).await
    }

    pub async fn until_job_ends(&self, id: &str) -> Value {
        self.until_job(id, "the job has ended", |job| job["ended"].is_string()).await
    }

    /// All but one of the stage's tasks are done.
    pub async fn until_job_is_held_up(&self, id: &str, stage: &str) -> Value {
        let is_held_up = |job: &Value| {
            let Value::Object(now) = &job["stage"] else { return false };
            now["name"] == stage && now["tasks_done"].as_u64().unwrap() + 1 == now["tasks"].as_u64().unwrap()
        };
        self.until_job(id, &format!("one {stage} is left"), is_held_up).await
    }

    pub async fn open_gate(&self, name: &str) {
        let open = async || {
            self.request(Method::POST, &format!("app/gates/{name}"))
                .send()
                .await
                .ok()?
                .error_for_status()
                .ok()
        };
        eventually("the gate is open", open).await;
    }

    /// Those in GFS that hold blobs or a job's files.
    pub async fn blob_files(&self) -> Vec<Value> {
        let listing = super::run(&mut self.command(&["gfs", "ls", "/blobs/", "--json"])).await.unwrap();
        serde_json::from_str(&listing).unwrap()
    }

    /// The probe's items, with the ids 1, 2, … and these scores.
    pub async fn put_items(&self, scores: impl IntoIterator<Item = i64>) {
        let item = |(id, score)| super::datastore::entity("Item", id, &[("score", score), ("foreign", 7)]);
        for items in (1..).zip(scores).map(item).collect::<Vec<_>>().chunks(500) {
            self.api("app").put(items.to_vec()).await;
        }
    }

    pub async fn count(&self, gql: &str) -> u64 {
        let query = json!({"gqlQuery": {"queryString": format!("SELECT COUNT(*) AS n FROM {gql}"), "allowLiterals": true}});
        let answer = self.api("app").call("runAggregationQuery", query).await.unwrap();
        answer["batch"]["aggregationResults"][0]["aggregateProperties"]["n"]["integerValue"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    }
}
