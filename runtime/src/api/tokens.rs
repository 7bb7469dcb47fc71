//! Tokens for one app's data.

use gale_services::tables::Rights;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct TokenGrant {
    /// What it is for, in its maker's words.
    pub note: String,
    pub datastore: bool,
    pub tables: Rights,
}

#[derive(Serialize, Deserialize)]
pub struct TokenSummary {
    pub id: String,
    pub created: Timestamp,
    #[serde(flatten)]
    pub grant: TokenGrant,
}

#[derive(Serialize, Deserialize)]
pub struct NewToken {
    /// It is never shown again.
    pub token: String,
    #[serde(flatten)]
    pub summary: TokenSummary,
}
