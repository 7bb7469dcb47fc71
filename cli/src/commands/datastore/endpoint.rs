//! One database of any server of the Datastore API, called over HTTP with protobuf.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use gale_wire::{Code, PROTOBUF, RpcStatus, proto};
use prost::Message;
use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;

use crate::client::{checked_token, http_client};

const ATTEMPTS_MAX: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// An aggregation may read a whole kind.
const ANSWER_TIME_MAX: Duration = Duration::from_secs(1800);

pub struct Endpoint {
    http: reqwest::Client,
    pub server: String,
    token: Option<String>,
    pub project: String,
    pub database: String,
}

/// The server understood the call, and would not do it.
#[derive(Debug)]
pub struct Refusal {
    pub code: Code,
    message: String,
}

impl Endpoint {
    pub fn new(
        server: String,
        token: Option<&str>,
        project: String,
        database: Option<String>,
    ) -> Result<Self> {
        let database = database.filter(|name| name != "(default)").unwrap_or_default();
        Ok(Self {
            http: http_client(&server)?,
            server,
            token: token.map(checked_token).transpose()?,
            project,
            database,
        })
    }

    pub fn partition(&self, namespace: &str) -> proto::PartitionId {
        proto::PartitionId {
            project_id: self.project.clone(),
            database_id: self.database.clone(),
            namespace_id: namespace.into(),
        }
    }

    pub fn query_request(
        &self,
        namespace: &str,
        query: proto::run_query_request::QueryType,
    ) -> proto::RunQueryRequest {
        proto::RunQueryRequest {
            project_id: self.project.clone(),
            database_id: self.database.clone(),
            partition_id: Some(self.partition(namespace)),
            query_type: Some(query),
            ..Default::default()
        }
    }

    /// Repeats a call that met contention or a busy server, so it must be safe to repeat.
    pub async fn call<T: Message + Default>(&self, method: &str, request: &impl Message) -> Result<T> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            match self.call_once(method, request).await {
                Err(error)
                    if attempts < ATTEMPTS_MAX
                        && is_refused_as(&error, &[Code::Aborted, Code::Unavailable]) =>
                {
                    tokio::time::sleep(FIRST_PAUSE * (1 << attempts)).await
                }
                outcome => return outcome,
            }
        }
    }

    async fn call_once<T: Message + Default>(&self, method: &str, message: &impl Message) -> Result<T> {
        let unreachable =
            |error: reqwest::Error| anyhow!("cannot reach {}: {}", self.server, anyhow!(error).root_cause());
        let mut url = reqwest::Url::parse(&self.server)?;
        let call = format!("{}:{method}", self.project);
        url.path_segments_mut()
            .map_err(|()| anyhow!("{} takes no path", self.server))?
            .pop_if_empty()
            .extend(["v1", "projects", &call]);
        let mut request = self.http.post(url).header(CONTENT_TYPE, PROTOBUF).timeout(ANSWER_TIME_MAX);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.body(message.encode_to_vec()).send().await.map_err(unreachable)?;
        let is_protobuf = response
            .headers()
            .get(CONTENT_TYPE)
            .is_some_and(|media| media.as_bytes().starts_with(PROTOBUF.as_bytes()));
        let (status, body) = (response.status(), response.bytes().await.map_err(unreachable)?);
        match (status, is_protobuf) {
            (StatusCode::OK, true) => Ok(T::decode(body)?),
            (_, true) => {
                let RpcStatus { code, message } = RpcStatus::decode(body)?;
                Err(Refusal { code: code.into(), message }.into())
            }
            _ => bail!("{} answered {status}, and not as the Datastore API does", self.server),
        }
    }
}

pub fn is_refused_as(error: &anyhow::Error, codes: &[Code]) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| codes.contains(&refusal.code))
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}
