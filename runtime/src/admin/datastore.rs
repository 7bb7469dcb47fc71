//! Changes to entities that people make by hand. It is Google's `commit`, with a line in the audit log.

use axum::Extension;
use axum::extract::Path;
use axum::response::IntoResponse;
use bytes::Bytes;
use http::Request;
use http_body_util::Full;
use serde_json::Value;

use super::audit::Act;
use super::checked;
use crate::client_api::ClientApi;
use crate::error::Result;

pub async fn commit(
    Extension(api): Extension<ClientApi>,
    Extension(act): Extension<Act>,
    Path(app): Path<String>,
    body: Bytes,
) -> Result<impl IntoResponse> {
    let message: Value = serde_json::from_slice(&body).unwrap_or_default();
    let changes: Vec<_> =
        message["mutations"].as_array().into_iter().flatten().filter_map(describe).collect();
    if !changes.is_empty() {
        act.describe(changes.join("; "));
    }
    let request = Request::post(format!("/v1/projects/{}:commit", checked(app)?)).body(Full::new(body));
    Ok(api.datastore.answer(&*api.projects, request.expect("the id is checked")).await)
}

fn describe(mutation: &Value) -> Option<String> {
    let verb =
        ["insert", "update", "upsert", "delete"].into_iter().find(|verb| mutation.get(verb).is_some())?;
    let path = mutation[verb].get("key").unwrap_or(&mutation[verb])["path"].as_array()?;
    let step = |step: &Value| {
        let text_of = |field| step[field].as_str().unwrap_or_default();
        format!("{}({})", text_of("kind"), step.get("name").map_or(text_of("id").into(), Value::to_string))
    };
    Some(format!("{verb} the entity {}", path.iter().map(step).collect::<Vec<_>>().join("/")))
}
