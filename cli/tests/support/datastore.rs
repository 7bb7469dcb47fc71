//! The Datastore API, called with JSON, and `gale emulator`.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{Remote, gale, http};

/// One project, at one address.
#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub project: String,
    pub token: Option<String>,
    pub http: reqwest::Client,
}

pub struct Emulator {
    pub api: Api,
    pub process: Child,
}

impl Emulator {
    pub async fn start(flags: &[&str]) -> Self {
        let mut command = gale("/nonexistent".as_ref());
        let mut process =
            command.args(["emulator", "--listen", "0"]).args(flags).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap();
        let address =
            line.expect("the emulator did not start").replace("export DATASTORE_EMULATOR_HOST=", "");
        Self { api: Api::at(&address, "test"), process }
    }
}

impl std::ops::Deref for Emulator {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Remote {
    pub fn api(&self, app: &str) -> Api {
        Api {
            url: self.api_url.clone(),
            project: app.into(),
            token: Some(self.token.clone()),
            http: self.http.clone(),
        }
    }
}

impl Api {
    pub fn at(address: &str, project: &str) -> Self {
        Self {
            url: format!("http://{address}"),
            project: project.into(),
            token: None,
            http: http().build().unwrap(),
        }
    }

    pub fn of(&self, project: &str) -> Self {
        Self { project: project.into(), ..self.clone() }
    }

    pub fn request(&self, method: &str) -> reqwest::RequestBuilder {
        let request = self.http.post(format!("{}/v1/projects/{}:{method}", self.url, self.project));
        self.token.iter().fold(request, |request, token| request.bearer_auth(token))
    }

    /// A refusal reads like `409 ABORTED: the cause`.
    pub async fn call(&self, method: &str, body: Value) -> Result<Value, String> {
        outcome(self.request(method).json(&body)).await
    }

    pub async fn commit(&self, mutations: impl IntoIterator<Item = Value>) -> Result<Value, String> {
        let mutations: Vec<_> = mutations.into_iter().collect();
        self.call("commit", json!({"singleUseTransaction": {}, "mutations": mutations})).await
    }

    pub async fn put(&self, entities: impl IntoIterator<Item = Value>) {
        self.commit(entities.into_iter().map(|entity| json!({"upsert": entity}))).await.unwrap();
    }

    pub async fn get(&self, key: Value) -> Option<Value> {
        let answer = self.call("lookup", json!({"keys": [key]})).await.unwrap();
        answer["found"].get(0).map(|found| found["entity"].clone())
    }

    /// The first batch.
    pub async fn gql(&self, text: &str) -> Result<Value, String> {
        let request = json!({"gqlQuery": {"queryString": text, "allowLiterals": true}});
        Ok(self.call("runQuery", request).await?["batch"].take())
    }

    pub async fn ids(&self, gql: &str) -> Result<Vec<i64>, String> {
        Ok(ids_in(&self.gql(gql).await?))
    }

    /// `gale datastore`, for this project.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = gale("/nonexistent".as_ref());
        command.args(["datastore", "--server", &self.url, "--app", &self.project]).args(arguments);
        command.envs(self.token.iter().map(|token| ("GALE_TOKEN", token)));
        command
    }
}

pub async fn outcome(request: reqwest::RequestBuilder) -> Result<Value, String> {
    let response = request.send().await.unwrap();
    let (status, body) = (response.status().as_u16(), response.json::<Value>().await.unwrap());
    let Some(error) = body.get("error") else { return Ok(body) };
    assert_eq!(error["code"], status);
    Err(format!("{status} {}: {}", error["status"].as_str().unwrap(), error["message"].as_str().unwrap()))
}

pub fn ids_in(batch: &Value) -> Vec<i64> {
    let id = |result: &Value| result["entity"]["key"]["path"][0]["id"].as_str().unwrap().parse().unwrap();
    batch["entityResults"].as_array().into_iter().flatten().map(id).collect()
}

pub fn key(kind: &str, id: i64) -> Value {
    json!({"path": [{"kind": kind, "id": id.to_string()}]})
}

pub fn entity(kind: &str, id: i64, integers: &[(&str, i64)]) -> Value {
    let property =
        |(name, number): &(&str, i64)| (name.to_string(), json!({"integerValue": number.to_string()}));
    json!({"key": key(kind, id), "properties": integers.iter().map(property).collect::<serde_json::Map<_, _>>()})
}

/// The properties of an entity with every kind of value, as the API gives them back in `project`.
pub fn every_type(project: &str) -> Value {
    let path = json!([{"kind": "Parent", "name": "é"}, {"kind": "Child", "id": "-9223372036854775808"}]);
    json!({
        "null": {"nullValue": null},
        "false": {"booleanValue": false},
        "integer": {"integerValue": "9223372036854775807"},
        "zero": {"integerValue": "0"},
        "whole double": {"doubleValue": 3.0},
        "small double": {"doubleValue": 1.0000000000000002e-300},
        "nan": {"doubleValue": "NaN"},
        "infinity": {"doubleValue": "-Infinity"},
        "time": {"timestampValue": "1969-12-31T23:59:59.999999Z"},
        "text": {"stringValue": "two\nlines \u{0} 🌬"},
        "long text": {"stringValue": "x".repeat(2000), "excludeFromIndexes": true, "meaning": 15},
        "blob": {"blobValue": "AP8="},
        "key": {"keyValue": {"partitionId": {"projectId": project, "namespaceId": "other"}, "path": path}},
        "foreign key": {"keyValue": {"partitionId": {"projectId": "elsewhere", "databaseId": "b"}, "path": path}},
        "point": {"geoPointValue": {"latitude": -33.9, "longitude": 151.2}},
        "entity": {"entityValue": {"properties": {"a.b": {"entityValue": {}}}}},
        "array": {"arrayValue": {"values": [{"integerValue": "1"}, {"stringValue": "", "excludeFromIndexes": true}]}},
        "empty array": {"arrayValue": {}},
    })
}
