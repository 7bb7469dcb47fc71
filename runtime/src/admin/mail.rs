//! The admin API's routes for an app's mail.

use axum::Json;
use axum::extract::{Path, Query, State};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gale_entities::OwnerId;
use gale_services::mail::{Fate, Kind, Recipient, Record};
use mailparse::{MailHeaderMap, MailParseError, ParsedMail};

use super::{Node, app_named};
use crate::api::{
    MAIL_LISTED_MAX, MailContents, MailMessage, MailPart, MailQuery, MailRecipient, MailSummary, timestamp,
};
use crate::error::{Error, Result};
use crate::platform::Platform;

pub async fn list(
    State(platform): Node,
    Path(app): Path<String>,
    Query(query): Query<MailQuery>,
) -> Result<Json<Vec<MailSummary>>> {
    let records = platform
        .mail
        .list(owner_of(&platform, &app)?, query.limit.unwrap_or(MAIL_LISTED_MAX).min(MAIL_LISTED_MAX))
        .await?;
    Ok(Json(records.into_iter().map(|record| summarise(&platform, record)).collect()))
}

pub async fn show(
    State(platform): Node,
    Path((app, id)): Path<(String, String)>,
) -> Result<Json<MailMessage>> {
    let found = platform.mail.read(owner_of(&platform, &app)?, id.parse().map_err(|_| absent(&id))?).await?;
    let (record, raw) = found.ok_or_else(|| absent(&id))?;
    Ok(Json(MailMessage {
        contents: raw.as_deref().filter(|_| !matches!(record.kind, Kind::Bounce)).and_then(contents_of),
        summary: summarise(&platform, record),
        raw: raw.map(|raw| BASE64_STANDARD.encode(raw)),
    }))
}

pub async fn retry(State(platform): Node, Path((app, id)): Path<(String, String)>) -> Result<Json<()>> {
    let (owner, id) = (owner_of(&platform, &app)?, id.parse().map_err(|_| absent(&id))?);
    Ok(Json(tokio::spawn(async move { platform.mail.retry(owner, id).await }).await??))
}

fn contents_of(raw: &[u8]) -> Option<MailContents> {
    let message = mailparse::parse_mail(raw).ok()?;
    let header = |name: &str| Some((name.into(), message.headers.get_first_value(name)?));
    let describe = |part: &ParsedMail| {
        let (filename, media_type) =
            (part.get_content_disposition().params.remove("filename"), part.ctype.mimetype.clone());
        let text = (filename.is_none() && media_type.starts_with("text/"))
            .then(|| text_of(part).unwrap_or_default());
        MailPart {
            media_type,
            filename,
            size_bytes: part.get_body_raw().map_or(0, |contents| contents.len()),
            text,
        }
    };
    Some(MailContents {
        headers: ["From", "To", "Cc", "Reply-To", "Subject"].into_iter().filter_map(header).collect(),
        parts: message.parts().filter(|part| part.subparts.is_empty()).map(describe).collect(),
    })
}

/// Text that names no charset is ASCII by the standard, and UTF-8 in practice.
fn text_of(part: &ParsedMail) -> std::result::Result<String, MailParseError> {
    match part.ctype.charset.eq_ignore_ascii_case("us-ascii") {
        true => part.get_body_raw().map(|raw| String::from_utf8_lossy(&raw).into()),
        false => part.get_body(),
    }
}

fn absent(id: &str) -> Error {
    Error::NotFound(format!("the app has no mail {id}; `gale mail list` shows what it has"))
}

fn owner_of(platform: &Platform, app: &str) -> Result<OwnerId> {
    Ok(app_named(platform, app)?.owner)
}

fn summarise(platform: &Platform, record: Record) -> MailSummary {
    let waiting = if platform.mail.is_due(&record) { "waiting" } else { "kept" };
    let describe = |Recipient { address, fate, .. }| {
        let (state, cause) = match fate {
            Fate::Untried => (waiting, None),
            Fate::Deferred(cause) => (waiting, Some(cause)),
            Fate::Accepted => ("sent", None),
            Fate::Refused(cause) => ("failed", Some(cause)),
        };
        MailRecipient { address, state: state.into(), cause }
    };
    let kind = match record.kind {
        Kind::Outbound => "outbound",
        Kind::Inbound => "inbound",
        Kind::Bounce => "bounce",
    };
    MailSummary {
        id: record.id.to_string(),
        kind: kind.into(),
        created: timestamp(record.created),
        from: record.from,
        recipients: record.recipients.into_iter().map(describe).collect(),
        subject: record.subject,
        size_bytes: record.size_bytes,
        attempts: record.attempts,
    }
}
