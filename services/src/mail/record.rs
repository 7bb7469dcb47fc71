//! What is known of a stored message. The order of fields and variants is the stored format.

use std::fmt;
use std::str::FromStr;

use gale_entities::OwnerId;
use gale_machine::Micros;
use serde::{Deserialize, Serialize};

/// However small a message is, it counts as this much, which bounds how many there are.
const WEIGHT_BYTES_MIN: u32 = 16 << 10;

/// It rises with each of an app's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageId(pub(super) u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub(super) owner: OwnerId,
    pub(super) app: String,
    pub id: MessageId,
    pub kind: Kind,
    pub created: Micros,
    /// Of the envelope. It is empty if no reply is wanted.
    pub from: String,
    pub recipients: Vec<Recipient>,
    pub subject: String,
    pub size_bytes: u32,
    pub attempts: u32,
    /// The node had no relay when the app sent it.
    pub(super) was_kept: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Outbound,
    Inbound,
    /// Its message is the form that goes to `/_ah/bounce`.
    Bounce,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipient {
    pub address: String,
    pub is_bcc: bool,
    pub fate: Fate,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    Untried,
    Deferred(String),
    Accepted,
    Refused(String),
}

impl Record {
    pub fn is_waiting(&self) -> bool {
        self.recipients.iter().any(Recipient::is_waiting)
    }

    pub(super) fn has_failed(&self) -> bool {
        !self.is_waiting() && !self.is_delivered()
    }

    /// If so, only the record is still stored.
    pub fn is_delivered(&self) -> bool {
        self.recipients.iter().all(|recipient| recipient.fate == Fate::Accepted)
    }

    pub(super) fn weight_bytes(&self) -> u64 {
        if self.is_delivered() { 0 } else { self.size_bytes.max(WEIGHT_BYTES_MIN).into() }
    }

    /// Outbound mail has a lane of its own, so that a flood of inbound mail cannot hold it up.
    pub(super) fn lane(&self) -> usize {
        usize::from(self.kind != Kind::Outbound)
    }
}

impl Recipient {
    pub(super) fn new(address: impl ToString, is_bcc: bool) -> Self {
        Self { address: address.to_string(), is_bcc, fate: Fate::Untried }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.fate, Fate::Untried | Fate::Deferred(_))
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:x}", self.0)
    }
}

impl FromStr for MessageId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}
