//! Writes the audit log, and reads it. A change is recorded before it is made and again when it ends,
//! so one that a crash interrupts still shows.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use gale_machine::{Micros, random_id};
use gale_services::audit::{Audit, AuditEntry, Outcome, WHOLE_INSTALLATION};
use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{Cause, Node};
use crate::api::{AUDIT_LISTED_MAX, AuditQuery, AuditRecord, timestamp};
use crate::error::Result;
use crate::platform::Platform;

const TEXT_BYTES_MAX: usize = 1000;
const LISTED_BY_DEFAULT: usize = 100;
/// A node whose disk is full, or whose cluster is broken, must still take the calls that mend it.
const WAIT_FOR_STORAGE_MAX: Duration = Duration::from_secs(2);

/// A call that may change something. Its handler can say more about it.
#[derive(Clone)]
pub struct Act(Arc<Recording>);

struct Recording {
    audit: Audit,
    entry: Mutex<AuditEntry>,
}

/// On a response whose handler will conclude the act itself.
#[derive(Clone)]
pub struct StillUnderWay;

impl Act {
    pub fn new(platform: &Platform, who: String, from: &str) -> Self {
        let (id, at, apps, what) = (random_id(), platform.now(), Vec::new(), String::new());
        let entry = AuditEntry { id, at, who, from: from.into(), apps, what, outcome: Outcome::Unknown };
        Self(Arc::new(Recording { audit: platform.audit.clone(), entry: entry.into() }))
    }

    pub fn describe(&self, what: impl Display) {
        self.0.entry.lock().what = clipped(what);
    }

    pub fn concerns(&self, app: &str, serial: u64) {
        let apps = &mut self.0.entry.lock().apps;
        if apps.iter().all(|(_, known)| *known != serial) {
            apps.push((app.into(), serial));
        }
    }

    pub async fn store_ahead(&self) {
        let entry = self.0.entry.lock().clone();
        store(self.0.audit.clone(), entry).await
    }

    pub async fn conclude(&self, outcome: Outcome) {
        self.0.entry.lock().outcome = outcome;
        self.store_ahead().await
    }
}

impl Drop for Recording {
    /// The caller has left, and the change may be going on. What the handler said of it is still news.
    fn drop(&mut self) {
        let entry = self.entry.get_mut();
        if let (Outcome::Unknown, Ok(runtime)) = (&entry.outcome, tokio::runtime::Handle::try_current()) {
            runtime.spawn(store(self.audit.clone(), entry.clone()));
        }
    }
}

pub fn outcome_of(response: &Response) -> Option<Outcome> {
    let cause =
        || response.extensions().get().map_or(response.status().to_string(), |Cause(cause)| cause.clone());
    response.extensions().get::<StillUnderWay>().is_none().then(|| match response.status() {
        StatusCode::FORBIDDEN => Outcome::Denied,
        status if status.is_success() => Outcome::Done,
        _ => Outcome::Failed(clipped(cause())),
    })
}

async fn store(audit: Audit, entry: AuditEntry) {
    let stored = tokio::spawn(async move {
        if let Err(error) = audit.store(std::slice::from_ref(&entry)).await {
            tracing::warn!("the audit log lacks that {} asked to {:?}: {error}", entry.who, entry.what);
        }
    });
    let _ = timeout(WAIT_FOR_STORAGE_MAX, stored).await;
}

fn clipped(text: impl Display) -> String {
    let mut text = text.to_string();
    text.truncate(text.floor_char_boundary(TEXT_BYTES_MAX));
    text
}

pub async fn of_app(
    State(platform): Node,
    Path(app): Path<String>,
    Query(query): Query<AuditQuery>,
) -> Result<Json<Vec<AuditRecord>>> {
    list(&platform, platform.existing_app(&app)?.record.serial, query).await
}

pub async fn of_installation(
    State(platform): Node,
    Query(query): Query<AuditQuery>,
) -> Result<Json<Vec<AuditRecord>>> {
    list(&platform, WHOLE_INSTALLATION, query).await
}

async fn list(
    platform: &Platform,
    scope: u64,
    AuditQuery { before, limit }: AuditQuery,
) -> Result<Json<Vec<AuditRecord>>> {
    let describe = |AuditEntry { at, who, from, apps, what, outcome, .. }| {
        let (outcome, cause) = match outcome {
            Outcome::Unknown => ("unknown", None),
            Outcome::Done => ("done", None),
            Outcome::Failed(cause) => ("failed", Some(cause)),
            Outcome::Denied => ("denied", None),
        };
        let apps = apps.into_iter().filter(|(_, serial)| [*serial, WHOLE_INSTALLATION].contains(&scope));
        AuditRecord {
            at: timestamp(at),
            who,
            from,
            apps: apps.map(|(id, _)| id).collect(),
            what,
            outcome: outcome.into(),
            cause,
        }
    };
    let (before, limit) =
        (before.map_or(Micros::MAX, |time| time.as_microsecond()), limit.unwrap_or(LISTED_BY_DEFAULT));
    Ok(Json(
        platform
            .audit
            .before(scope, before, limit.min(AUDIT_LISTED_MAX))
            .await?
            .into_iter()
            .map(describe)
            .collect(),
    ))
}
