//! What the node posts to an app, as extractors for its handlers.

use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use bytes::Bytes;
use mail_parser::{Address, MessageParser, MimeHeaders};

use super::{Attachment, Mailbox};
use crate::{Error, Result};

/// A message at `/_ah/mail/{address}`. Anyone can write any `from`, so never trust it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inbound {
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
    pub cc: Vec<Mailbox>,
    pub reply_to: Vec<Mailbox>,
    pub subject: String,
    /// With no angle brackets. A message may arrive twice, and this tells.
    pub message_id: Option<String>,
    /// Made from the HTML, if there is only that. Its lines end in LF.
    pub text: String,
    /// As it came, scripts and all.
    pub html: Option<String>,
    pub attachments: Vec<Attachment>,
    /// It says that a program sent it, so an automatic answer could start a loop.
    pub is_automatic: bool,
    pub raw: Bytes,
}

/// The report at `/_ah/bounce` that a message will not reach some of its recipients.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Bounce {
    /// What [`Message::send`](super::Message::send) gave.
    pub id: String,
    pub subject: String,
    pub recipients: Vec<String>,
    /// A line for each recipient, with the relay's words.
    pub cause: String,
}

impl<S: Sync> FromRequest<S> for Inbound {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let raw = body_from_node(request).await?;
        let message = MessageParser::new().parse(&raw[..]).unwrap_or_default();
        let attachment = |part: &mail_parser::MessagePart| Attachment {
            filename: part.attachment_name().unwrap_or_default().into(),
            media_type: part
                .content_type()
                .and_then(|kind| Some(format!("{}/{}", kind.ctype(), kind.subtype()?))),
            content_id: part.content_id().map(String::from),
            contents: part.contents().into(),
        };
        let texts: Vec<_> =
            (0..message.text_body_count()).filter_map(|place| message.body_text(place)).collect();
        let is_automatic =
            message.header_raw("Auto-Submitted").is_some_and(|how| !how.trim().eq_ignore_ascii_case("no"));
        Ok(Self {
            from: mailboxes(message.from()).into_iter().next().unwrap_or_default(),
            to: mailboxes(message.to()),
            cc: mailboxes(message.cc()),
            reply_to: mailboxes(message.reply_to()),
            subject: message.subject().unwrap_or_default().into(),
            message_id: message.message_id().map(String::from),
            text: texts.join("\n").replace("\r\n", "\n"),
            html: message
                .html_bodies()
                .find(|part| part.is_text_html())
                .and_then(|part| part.text_contents())
                .map(String::from),
            attachments: message.attachments().map(attachment).collect(),
            is_automatic: is_automatic || raw.starts_with(b"Return-Path: <>"),
            raw: raw.clone(),
        })
    }
}

impl<S: Sync> FromRequest<S> for Bounce {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let mut bounce = Self::default();
        for (name, value) in form_urlencoded::parse(&body_from_node(request).await?) {
            match &*name {
                "original-id" => bounce.id = value.into(),
                "original-subject" => bounce.subject = value.into(),
                "failed-recipients" => bounce.recipients = value.split(", ").map(String::from).collect(),
                "notification-text" => bounce.cause = value.into(),
                _ => (),
            }
        }
        Ok(bounce)
    }
}

/// The node has bounded its size.
async fn body_from_node(request: Request) -> Result<Bytes> {
    if !request.headers().contains_key("x-appengine-mail") {
        return Err(Error::new(StatusCode::FORBIDDEN, "Only the node delivers mail."));
    }
    Ok(axum::body::to_bytes(request.into_body(), usize::MAX).await?)
}

fn mailboxes(header: Option<&Address>) -> Vec<Mailbox> {
    let all = header.into_iter().flat_map(Address::iter);
    all.filter_map(|mailbox| Some((mailbox.name().unwrap_or_default(), mailbox.address()?).into())).collect()
}
