//! What the tests of scaling share.

use reqwest::Method;
use serde_json::Value;
use tokio::task::JoinSet;

use super::{Remote, eventually, run};

impl Remote {
    pub async fn instances(&self, app: &str) -> Vec<Value> {
        let listed = run(&mut self.command(&["instances", "list", "--json", "--app", app])).await;
        serde_json::from_str(&listed.unwrap()).unwrap()
    }

    pub async fn until_instances(&self, app: &str, count: usize) -> Vec<Value> {
        let listed = async || Some(self.instances(app).await).filter(|all| all.len() == count);
        eventually(&format!("{app} has {count} instances"), listed).await
    }

    /// Gives all the decisions.
    pub async fn until_decided(&self, app: &str, reason: &str) -> String {
        let decisions = async || run(&mut self.command(&["instances", "decisions", "--app", app])).await.ok();
        let check = async || decisions().await.filter(|all| all.contains(reason));
        eventually(&format!("a decision about {app} says `{reason}`"), check).await
    }

    /// Requests to the probe, each of which waits for a seat and keeps it until this is dropped.
    pub fn crowd(&self, app: &str, count: usize) -> JoinSet<reqwest::Result<reqwest::Response>> {
        (0..count).map(|_| self.request(Method::GET, &format!("{app}/endless")).send()).collect()
    }
}
