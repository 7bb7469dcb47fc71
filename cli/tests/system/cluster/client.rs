//! Datastore through its REST API, with each failure sorted by what it promises.

use base64::Engine;
use serde_json::{Value, json};

use crate::support::*;

pub const APP: &str = "app";

#[derive(Clone)]
pub struct Client(pub Remote);

#[derive(Debug)]
pub enum Failure {
    /// Nothing was written.
    Refused(String),
    Unknown,
}

pub type Outcome<T> = Result<T, Failure>;

/// Every entity here has a name and a number.
pub fn put(kind: &str, name: &str, number: i64) -> Value {
    json!({"upsert": {"key": key(kind, name), "properties": {"n": {"integerValue": number.to_string()}}}})
}

/// With bytes that do not compress, so that tablets grow.
pub fn padded(mut put: Value, size_bytes: usize, random: &mut fastrand::Rng) -> Value {
    let mut noise = vec![0; size_bytes];
    random.fill(&mut noise);
    let noise = base64::prelude::BASE64_STANDARD.encode(noise);
    put["upsert"]["properties"]["padding"] = json!({"blobValue": noise, "excludeFromIndexes": true});
    put
}

fn key(kind: &str, name: &str) -> Value {
    json!({"path": [{"kind": kind, "name": name}]})
}

fn name_and_number(result: &Value) -> (String, i64) {
    let (entity, text) = (&result["entity"], |value: &Value| value.as_str().unwrap().to_owned());
    (
        text(&entity["key"]["path"][0]["name"]),
        text(&entity["properties"]["n"]["integerValue"]).parse().unwrap(),
    )
}

impl Client {
    pub async fn begin(&self) -> Outcome<Value> {
        Ok(self.call("beginTransaction", json!({})).await?["transaction"].take())
    }

    pub async fn get(&self, kind: &str, name: &str, transaction: Option<&Value>) -> Outcome<Option<i64>> {
        let options = transaction.map_or(json!({}), |id| json!({"transaction": id}));
        let answer = self.call("lookup", json!({"keys": [key(kind, name)], "readOptions": options})).await;
        if let (Err(_), Some(id)) = (&answer, transaction) {
            let _ = self.call("rollback", json!({"transaction": id})).await;
        }
        Ok(answer?["found"].get(0).map(|found| name_and_number(found).1))
    }

    /// In order of number, so from an index.
    pub async fn all(&self, kind: &str) -> Outcome<Vec<(String, i64)>> {
        let mut query = json!({"kind": [{"name": kind}], "order": [{"property": {"name": "n"}}]});
        let mut found = Vec::new();
        loop {
            let batch = self.call("runQuery", json!({"query": query})).await?["batch"].take();
            found.extend(batch["entityResults"].as_array().into_iter().flatten().map(name_and_number));
            if batch["moreResults"] != "NOT_FINISHED" {
                return Ok(found);
            }
            query["startCursor"] = batch["endCursor"].clone();
        }
    }

    pub async fn commit(&self, mutations: Vec<Value>, transaction: Option<&Value>) -> Outcome<()> {
        let request = match transaction {
            Some(id) => json!({"mutations": mutations, "mode": "TRANSACTIONAL", "transaction": id}),
            None => json!({"mutations": mutations, "mode": "NON_TRANSACTIONAL"}),
        };
        self.call("commit", request).await.map(drop)
    }

    /// Writes this many entities of 100 kB, and gives what [`all`](Self::all) should then find.
    pub async fn fill(&self, kind: &str, count: i64) -> Vec<(String, i64)> {
        let (mut random, written) =
            (fastrand::Rng::with_seed(1), (0..count).map(|number| (format!("e{number}"), number)));
        for (name, number) in written.clone() {
            let put = padded(put(kind, &name, number), 100_000, &mut random);
            eventually("a write succeeds", async || self.commit(vec![put.clone()], None).await.ok()).await;
        }
        written.collect()
    }

    pub async fn all_eventually(&self, kind: &str) -> Vec<(String, i64)> {
        eventually("a query succeeds", async || self.all(kind).await.ok()).await
    }

    async fn call(&self, method: &str, request: Value) -> Outcome<Value> {
        let Remote { api_url, token, http, .. } = &self.0;
        let request =
            http.post(format!("{api_url}/v1/projects/{APP}:{method}")).bearer_auth(token).json(&request);
        let answer: Value = match async { request.send().await?.json().await }.await {
            Ok(answer) => answer,
            Err(error) if error.is_connect() => return Err(Failure::Refused(error.to_string())),
            Err(_) => return Err(Failure::Unknown),
        };
        let cause = answer["error"]["message"].to_string();
        match answer["error"]["status"].as_str() {
            None => Ok(answer),
            Some("UNKNOWN") => Err(Failure::Unknown),
            Some("ABORTED" | "UNAVAILABLE" | "RESOURCE_EXHAUSTED") => Err(Failure::Refused(cause)),
            // The node that began it has been started again.
            Some("INVALID_ARGUMENT") if cause.contains("transaction") => Err(Failure::Refused(cause)),
            Some(_) => panic!("{method} on {api_url} failed with {answer}"),
        }
    }
}
