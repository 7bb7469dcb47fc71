//! Messages about an app's mail.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const MAIL_LISTED_MAX: usize = 1000;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MailQuery {
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct MailSummary {
    pub id: String,
    /// `outbound`, `inbound` or `bounce`.
    pub kind: String,
    pub created: Timestamp,
    pub from: String,
    pub recipients: Vec<MailRecipient>,
    pub subject: String,
    pub size_bytes: u32,
    pub attempts: u32,
}

#[derive(Serialize, Deserialize)]
pub struct MailRecipient {
    pub address: String,
    /// `kept`, `waiting`, `sent` or `failed`.
    pub state: String,
    /// Of the last failure.
    pub cause: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct MailMessage {
    #[serde(flatten)]
    pub summary: MailSummary,
    /// In base64. A message that was delivered to all is no longer stored.
    pub raw: Option<String>,
    /// What `raw` says, if it is mail that can be read.
    pub contents: Option<MailContents>,
}

#[derive(Serialize, Deserialize)]
pub struct MailContents {
    pub headers: Vec<(String, String)>,
    pub parts: Vec<MailPart>,
}

#[derive(Serialize, Deserialize)]
pub struct MailPart {
    pub media_type: String,
    pub filename: Option<String>,
    pub size_bytes: usize,
    /// `None` for an attachment.
    pub text: Option<String>,
}
