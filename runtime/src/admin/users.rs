//! The admin API's routes for accounts.

use axum::extract::State;
use axum::{Extension, Json};
use gale_services::users::{Account, Source};

use super::Node;
use super::audit::Act;
use crate::api::{AccountChange, AccountSummary, timestamp};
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

pub async fn change(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Json(change): Json<AccountChange>,
) -> Result<Json<()>> {
    let users = &platform.users;
    act.describe(match &change {
        AccountChange::Add { email, is_admin: false, .. } => format!("add the account {email}"),
        AccountChange::Add { email, is_admin: true, .. } => {
            format!("add the account {email}, as an administrator")
        }
        AccountChange::SetPassword { email, .. } => format!("set the password of {email}"),
        AccountChange::SetAdmin { email, is_admin: true } => format!("make {email} an administrator"),
        AccountChange::SetAdmin { email, is_admin: false } => format!("make {email} no administrator"),
        AccountChange::Delete { email } => format!("delete the account {email}"),
    });
    match change {
        AccountChange::Add { email, password, is_admin } => users.add(&email, password, is_admin).await?,
        AccountChange::SetPassword { email, password } => users.set_password(&email, password).await?,
        AccountChange::SetAdmin { email, is_admin } => users.set_admin(&email, is_admin).await?,
        AccountChange::Delete { email } => users.remove(&email).await?,
    }
    Ok(Json(()))
}
