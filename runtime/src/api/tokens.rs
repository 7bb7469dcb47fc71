//! Roles, tokens, and the log of what they were used to change.

use std::fmt;

use gale_services::tables::Rights;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const AUDIT_LISTED_MAX: usize = 1000;

/// Each may do all that those before it may. Their order is also a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Viewer,
    Deployer,
    Owner,
    /// Of the whole installation.
    Admin,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TokenRequest {
    /// Who or what holds it, which the audit log shows.
    pub name: String,
    pub expires: Option<Timestamp>,
    pub all_apps: Option<Role>,
    pub grants: Vec<Grant>,
}

/// What a token may do in one app.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub app: String,
    pub role: Option<Role>,
    /// This and `tables` are for Google's APIs, in which an owner may do anything.
    #[serde(default)]
    pub datastore: bool,
    #[serde(default)]
    pub tables: Rights,
}

#[derive(Serialize, Deserialize)]
pub struct TokenSummary {
    pub id: String,
    pub name: String,
    pub created: Timestamp,
    pub created_by: String,
    pub expires: Option<Timestamp>,
    pub all_apps: Option<Role>,
    pub grants: Vec<Grant>,
}

#[derive(Serialize, Deserialize)]
pub struct NewToken {
    /// It is never shown again.
    pub token: String,
    #[serde(flatten)]
    pub summary: TokenSummary,
}

#[derive(Serialize, Deserialize)]
pub struct Revoked {
    /// It had rights in apps that the caller does not own, and keeps those.
    pub has_other_rights: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Caller {
    pub name: String,
    pub all_apps: Option<Role>,
    pub expires: Option<Timestamp>,
    pub is_development: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    /// The `at` of the last entry of the page before.
    pub before: Option<Timestamp>,
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct AuditRecord {
    pub at: Timestamp,
    pub who: String,
    /// The address that the call came from.
    pub from: String,
    pub apps: Vec<String>,
    pub what: String,
    /// `done`, `failed`, `denied` or `unknown`.
    pub outcome: String,
    pub cause: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RouteSummary {
    pub method: String,
    pub path: String,
    /// `None` if any token will do.
    pub role: Option<Role>,
    /// If so the role is needed in all apps, and not only in that of the path.
    pub in_all_apps: bool,
    pub does: String,
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

impl TokenSummary {
    /// For people to read.
    pub fn rights(&self) -> String {
        let in_app = |Grant { app, role, datastore, tables }: &Grant| {
            let mut rights = Vec::from_iter(role.map(|role| role.to_string()));
            rights.extend(tables.read.iter().map(|scope| format!("read {scope}")));
            rights.extend(tables.write.iter().map(|scope| format!("write {scope}")));
            rights.extend(tables.admin.then(|| "manage tables".into()));
            rights.extend(datastore.then(|| "datastore".into()));
            format!("{} in {app}", rights.join(", "))
        };
        let everywhere = self.all_apps.map(|role| format!("{role} in all apps"));
        everywhere.into_iter().chain(self.grants.iter().map(in_app)).collect::<Vec<_>>().join("; ")
    }
}
