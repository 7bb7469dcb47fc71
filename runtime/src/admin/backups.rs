//! The admin API's routes that stream a backup out, and one in.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::StreamExt;
use gale_services::audit::Outcome;
use http::header::CONTENT_TYPE;

use super::audit::{Act, StillUnderWay};
use super::bodies::{ignore_rest, pieces_of};
use super::{Node, app_named};
use crate::api::{RestoreQuery, Restored};
use crate::backup;
use crate::error::Result;
use crate::platform::Platform;

pub async fn of_app(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path(app): Path<String>,
) -> Result<Response> {
    let id = app_named(&platform, &app)?.id.clone();
    Ok(send(platform, act, Some(id)))
}

pub async fn of_installation(State(platform): Node, Extension(act): Extension<Act>) -> Response {
    send(platform, act, None)
}

pub async fn restore(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Query(query): Query<RestoreQuery>,
    body: Body,
) -> Result<Json<Restored>> {
    let manner = if query.overwrite { ", over what is there" } else { "" };
    act.describe(format_args!("restore a backup{manner}"));
    let restore = async move {
        let mut pieces = pieces_of(body);
        let outcome = backup::restore(&platform, query, &mut pieces).await;
        // The refusal does not wait for the rest of a file that may be huge.
        tokio::spawn(ignore_rest(pieces));
        for routes in
            outcome.iter().flat_map(|restored| &restored.apps).filter_map(|app| platform.apps.get(&app.id))
        {
            act.concerns(&routes.record.id, routes.record.serial);
        }
        outcome
    };
    tokio::spawn(restore).await?.map(Json)
}

fn send(platform: Arc<Platform>, act: Act, app: Option<String>) -> Response {
    let (frames, outcome) = backup::dump(platform, app);
    tokio::spawn(async move {
        if let Ok(outcome) = outcome.await {
            act.conclude(outcome.map_or_else(|error| Outcome::Failed(error.to_string()), |()| Outcome::Done))
                .await;
        }
    });
    let body = Body::from_stream(frames.map(Ok::<_, Infallible>));
    ([(CONTENT_TYPE, "application/octet-stream")], Extension(StillUnderWay), body).into_response()
}
