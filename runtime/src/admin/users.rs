//! The admin API's routes for accounts.

use axum::Json;
use axum::extract::State;
use gale_services::users::{Account, Source};

use super::handlers::{Node, timestamp};
use crate::api::{AccountChange, AccountSummary};
use crate::error::Result;

pub async fn list(State(platform): Node) -> Result<Json<Vec<AccountSummary>>> {
    let summarise = |account: Account| AccountSummary {
        is_admin: account.is_admin || account.user().is_in(&platform.config.users.admins),
        email: account.email.to_string(),
        id: account.id,
        issuer: if let Source::Provider { issuer, .. } = account.source { Some(issuer) } else { None },
        created: timestamp(account.created),
    };
    Ok(Json(platform.users.accounts().await?.into_iter().map(summarise).collect()))
}

pub async fn change(State(platform): Node, Json(change): Json<AccountChange>) -> Result<Json<()>> {
    let users = &platform.users;
    match change {
        AccountChange::Add { email, password, is_admin } => users.add(&email, password, is_admin).await?,
        AccountChange::SetPassword { email, password } => users.set_password(&email, password).await?,
        AccountChange::SetAdmin { email, is_admin } => users.set_admin(&email, is_admin).await?,
        AccountChange::Remove { email } => users.remove(&email).await?,
    }
    Ok(Json(()))
}
