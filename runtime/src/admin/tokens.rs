//! The admin API's routes for the tokens of one app.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use gale_machine::random_id;

use super::handlers::{Node, app_named, timestamp};
use crate::api::{NewToken, TokenGrant, TokenSummary};
use crate::app_tokens::AppToken;
use crate::error::{Error, Result};
use crate::token::{Holder, Tokens};

const TOKENS_MAX: usize = 1000;
const SCOPES_MAX: usize = 1000;
const NOTE_BYTES_MAX: usize = 200;

pub async fn list(State(platform): Node, Path(app): Path<String>) -> Result<Json<Vec<TokenSummary>>> {
    let owner = app_named(&platform, &app)?.owner;
    Ok(Json(platform.app_tokens.list(Some(owner)).await?.iter().map(summarise).collect()))
}

pub async fn create(
    State(platform): Node,
    Extension(tokens): Extension<Arc<Tokens>>,
    Path(app): Path<String>,
    Json(TokenGrant { note, datastore, tables }): Json<TokenGrant>,
) -> Result<Json<NewToken>> {
    let owner = app_named(&platform, &app)?.owner;
    if note.len() > NOTE_BYTES_MAX || tables.read.len() + tables.write.len() > SCOPES_MAX {
        let rule = format!(
            "a token's note may have {NOTE_BYTES_MAX} bytes, and it may name {SCOPES_MAX} tables or families"
        );
        return Err(Error::Invalid(rule));
    } else if platform.app_tokens.list(Some(owner)).await?.len() >= TOKENS_MAX {
        return Err(Error::Invalid(format!("an app may have at most {TOKENS_MAX} tokens; revoke some")));
    }
    let (id, created) = (random_id(), platform.now());
    let record = AppToken { owner, id, note, created, has_datastore: datastore, tables: tables.into() };
    let token = tokens.sign(Holder::App(owner, id)).map_err(|error| Error::Unavailable(error.to_string()))?;
    platform.app_tokens.add(&record).await?;
    Ok(Json(NewToken { token, summary: summarise(&record) }))
}

pub async fn revoke(State(platform): Node, Path((app, id)): Path<(String, String)>) -> Result<Json<()>> {
    let owner = app_named(&platform, &app)?.owner;
    let all = platform.app_tokens.list(Some(owner)).await?;
    let Some(token) = all.iter().find(|token| summarise(token).id == id) else {
        return Err(Error::NotFound(format!(
            "{app} has no token with that id; `gale tokens list` shows its ids"
        )));
    };
    platform.app_tokens.revoke(owner, token.id).await.map(Json)
}

fn summarise(token: &AppToken) -> TokenSummary {
    let grant = TokenGrant {
        note: token.note.clone(),
        datastore: token.has_datastore,
        tables: (*token.tables).clone(),
    };
    TokenSummary { id: format!("{:016x}", token.id), created: timestamp(token.created), grant }
}
