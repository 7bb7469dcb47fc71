//! Upload URLs. One is a signed ticket, so showing a form writes nothing. Its use is recorded in the
//! commit that adds its blobs.

use std::time::Duration;

use gale_entities::{Action, Key, Mutation};
use gale_machine::Micros;
use serde::{Deserialize, Serialize};

use super::{BLOB_BYTES_MAX, Blobs, new_key};
use crate::background::{check_path, later};
use crate::error::require;
use crate::records::Records;
use crate::{Code, Error, Result};

pub const UPLOAD_PATH: &str = "/_ah/upload/";
pub(super) const SPENT: &str = "SpentTicket";
const LIFETIME_DEFAULT: Duration = Duration::from_mins(10);
const LIFETIME_HOURS_MAX: u64 = 24;
const TOTAL_BYTES_DEFAULT: u64 = 10 << 30;
/// An upload that began in time may end this much later.
const REMEMBERED_FOR: Duration = Duration::from_hours(48);

pub struct UploadRules {
    pub success_path: String,
    pub blob_bytes_max: Option<u64>,
    pub total_bytes_max: Option<u64>,
    pub lifetime: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
pub struct Ticket {
    /// It starts with the time of expiry.
    id: String,
    pub success_path: String,
    pub blob_bytes_max: u64,
    pub total_bytes_max: u64,
}

impl Blobs {
    /// A path, which works on any of the app's hosts.
    pub fn upload_url(&self, rules: UploadRules) -> Result<String> {
        let lifetime = rules.lifetime.unwrap_or(LIFETIME_DEFAULT);
        require(lifetime <= Duration::from_hours(LIFETIME_HOURS_MAX), || {
            format!("an upload URL lasts at most {LIFETIME_HOURS_MAX} hours")
        })?;
        let success_path = check_path(&rules.success_path).map_err(|cause| Code::Invalid.because(cause))?;
        require(!success_path.starts_with("/_ah/"), || "an upload cannot lead to a path under /_ah/".into())?;
        let ticket = Ticket {
            id: new_key(later(self.app.context.now(), lifetime)),
            success_path,
            blob_bytes_max: rules.blob_bytes_max.unwrap_or(u64::MAX).min(BLOB_BYTES_MAX),
            total_bytes_max: rules
                .total_bytes_max
                .unwrap_or(TOTAL_BYTES_DEFAULT.max(rules.blob_bytes_max.unwrap_or(0))),
        };
        Ok(format!("{UPLOAD_PATH}{}", self.app.shared.tokens.sign(&self.audience(), lifetime, &ticket)))
    }

    /// `token` is what follows [`UPLOAD_PATH`].
    pub async fn ticket(&self, token: &str) -> Result<Ticket> {
        let ticket: Ticket = self.app.shared.tokens.verify(&self.audience(), token).ok_or_else(stale)?;
        match self.records.get::<()>(key(&ticket.id)).await? {
            None => Ok(ticket),
            Some(()) => Err(stale()),
        }
    }

    fn audience(&self) -> String {
        format!("upload {:x}", self.app.context.owner.0)
    }
}

impl Ticket {
    pub(super) fn spending(&self, records: &Records) -> Mutation {
        Mutation::new(Action::Insert, records.entity(key(&self.id), &()))
    }
}

pub(super) fn key(id: &str) -> Key {
    Key::root(SPENT, id)
}

pub(super) fn forgotten_before(now: Micros) -> Micros {
    now - REMEMBERED_FOR.as_micros() as Micros
}

pub(super) fn stale() -> Error {
    Code::NotFound.because("This upload address has expired, or has been used. Load the form again.")
}
