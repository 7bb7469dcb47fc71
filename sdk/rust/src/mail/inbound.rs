//! What the node posts to an app, as extractors for its handlers.

use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use bytes::Bytes;
use mailparse::{DispositionType, MailAddr, MailHeaderMap, ParsedMail, SingleInfo};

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
        let malformed =
            |error| Error::new(StatusCode::BAD_REQUEST, format!("The message is malformed: {error}"));
        Self::parse(&body_from_node(request).await?).map_err(malformed)
    }
}

impl Inbound {
    fn parse(raw: &Bytes) -> Result<Self, mailparse::MailParseError> {
        let message = mailparse::parse_mail(raw)?;
        let (mut texts, mut html, mut attachments) = (Vec::new(), None, Vec::new());
        for part in message.parts().filter(|part| part.subparts.is_empty()) {
            let disposition = part.get_content_disposition();
            let filename = disposition.params.get("filename").or(part.ctype.params.get("name")).cloned();
            let is_body = filename.is_none() && disposition.disposition != DispositionType::Attachment;
            match &*part.ctype.mimetype {
                "text/plain" if is_body => texts.push(text_of(part)?),
                "text/html" if is_body => html.get_or_insert_with(String::new).push_str(&text_of(part)?),
                _ => attachments.push(Attachment {
                    filename: filename.unwrap_or_default(),
                    media_type: Some(part.ctype.mimetype.clone()),
                    content_id: id_in(part, "Content-ID"),
                    contents: part.get_body_raw()?,
                }),
            }
        }
        if texts.is_empty() {
            texts.extend(html.as_deref().map(nanohtml2text::html2text));
        }
        let submitted = message.headers.get_first_value("Auto-Submitted");
        Ok(Self {
            from: mailboxes(&message, "From").into_iter().next().unwrap_or_default(),
            to: mailboxes(&message, "To"),
            cc: mailboxes(&message, "Cc"),
            reply_to: mailboxes(&message, "Reply-To"),
            subject: message.headers.get_first_value("Subject").unwrap_or_default(),
            message_id: id_in(&message, "Message-ID"),
            text: texts.join("\n").replace("\r\n", "\n"),
            is_automatic: submitted.is_some_and(|how| !how.trim().eq_ignore_ascii_case("no"))
                || raw.starts_with(b"Return-Path: <>"),
            raw: raw.clone(),
            html,
            attachments,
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

/// Text that names no charset is ASCII by the standard, and UTF-8 in practice.
fn text_of(part: &ParsedMail) -> Result<String, mailparse::MailParseError> {
    match part.ctype.charset.eq_ignore_ascii_case("us-ascii") {
        true => Ok(String::from_utf8_lossy(&part.get_body_raw()?).into()),
        false => part.get_body(),
    }
}

fn id_in(part: &ParsedMail, header: &str) -> Option<String> {
    Some(part.headers.get_first_value(header)?.trim_matches([' ', '<', '>']).into())
}

fn mailboxes(message: &ParsedMail, header: &str) -> Vec<Mailbox> {
    let list =
        message.headers.get_first_header(header).and_then(|header| mailparse::addrparse_header(header).ok());
    let members = list.into_iter().flat_map(|list| list.into_inner()).flat_map(|entry| match entry {
        MailAddr::Single(single) => vec![single],
        MailAddr::Group(group) => group.addrs,
    });
    members.map(|SingleInfo { display_name, addr }| (display_name.unwrap_or_default(), addr).into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Inbound {
        Inbound::parse(&Bytes::copy_from_slice(text.as_bytes())).unwrap()
    }

    #[test]
    fn html_alone_gives_text_and_a_group_its_members() {
        let mail = parse(
            "To: Team: a@a.example, B <b@a.example>;\nContent-Type: text/html\n\n<p>Tom &amp; <b>Zoë</b></p>",
        );
        assert_eq!(
            (mail.text.trim(), mail.to),
            ("Tom & Zoë", vec!["a@a.example".into(), "B <b@a.example>".into()])
        );
    }

    #[test]
    fn an_attached_message_is_a_file_however_deep_it_goes() {
        let mail = parse(&"Content-Type: message/rfc822\n\n".repeat(100_000));
        assert_eq!((mail.attachments.len(), &*mail.text), (1, ""));
    }
}
