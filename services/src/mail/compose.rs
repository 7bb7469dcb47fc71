//! Checks an app's message, and writes it as MIME. Nothing that the app gives can leave its header.

use std::fmt::Write;
use std::time::SystemTime;

use email_encoding::headers::writer::EmailWriter;
use email_encoding::headers::{quoted_string, rfc2047};
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{self, Body, MultiPart, SinglePart};

use super::MESSAGE_BYTES_MAX;
use crate::email::Address;
use crate::error::quoted;
use crate::{Code, Result};

const RECIPIENTS_MAX: usize = 500;
const ATTACHMENTS_MAX: usize = 100;
const NAME_BYTES_MAX: usize = 500;
const SUBJECT_BYTES_MAX: usize = 4000;
const HEADER_BYTES_MAX: usize = 16 << 10;
/// A line of mail may have 998 bytes, and a word cannot be folded.
const WORD_BYTES_MAX: usize = 900;
const EXTRA_HEADERS: &[&str] = &[
    "Auto-Submitted",
    "In-Reply-To",
    "List-Id",
    "List-Unsubscribe",
    "List-Unsubscribe-Post",
    "On-Behalf-Of",
    "References",
    "Resent-Date",
    "Resent-From",
    "Resent-To",
];
/// App Engine's list of what Windows would run.
const BLOCKED_EXTENSIONS: &str = "ade adp bat chm cmd com cpl exe hta ins isp jse lib mde msc msp mst pif scr \
                                  sct shb sys vb vbe vbs vxd wsc wsf wsh";

#[derive(Clone, Default)]
pub struct Mailbox {
    pub name: String,
    pub address: String,
}

#[derive(Default)]
pub struct Attachment {
    pub filename: String,
    /// By default, that of the file's extension.
    pub media_type: Option<String>,
    /// Lets the HTML show it, as `cid:ID`.
    pub content_id: Option<String>,
    pub contents: Vec<u8>,
}

#[derive(Default)]
pub struct Message {
    /// By default `noreply` at the app's own domain.
    pub from: Option<Mailbox>,
    pub to: Vec<Mailbox>,
    pub cc: Vec<Mailbox>,
    pub bcc: Vec<Mailbox>,
    pub reply_to: Vec<Mailbox>,
    pub subject: String,
    pub text: Option<String>,
    pub html: Option<String>,
    pub attachments: Vec<Attachment>,
    pub headers: Vec<(String, String)>,
}

pub(super) struct Composed {
    pub from: Address,
    pub recipients: Vec<Address>,
    pub bcc: Vec<Address>,
    pub subject: String,
    pub raw: Vec<u8>,
}

enum Part {
    Single(SinglePart),
    Multi(MultiPart),
}

impl Message {
    pub fn size_bytes(&self) -> usize {
        let attached: usize = self.attachments.iter().map(|attachment| attachment.contents.len()).sum();
        attached + self.text.iter().chain(&self.html).map(String::len).sum::<usize>()
    }
}

/// `message_id` has no angle brackets.
pub(super) fn compose(message: Message, domain: &str, message_id: &str, now: SystemTime) -> Result<Composed> {
    check_counts(&message)?;
    let from =
        message.from.unwrap_or_else(|| Mailbox { name: String::new(), address: format!("noreply@{domain}") });
    let sender = Address::parse(&from.address)?;
    let addresses = |mailboxes: &[Mailbox]| -> Result<Vec<_>> {
        mailboxes.iter().map(|mailbox| Address::parse(&mailbox.address)).collect()
    };
    let bcc = addresses(&message.bcc)?;
    let mut recipients = [addresses(&message.to)?, addresses(&message.cc)?, bcc.clone()].concat();
    let mut seen = std::collections::HashSet::new();
    recipients.retain(|address| seen.insert(address.folded()));

    let mut headers = vec![subject_header(&message.subject)?];
    let lists =
        [("From", &[from][..]), ("To", &message.to), ("Cc", &message.cc), ("Reply-To", &message.reply_to)];
    for (name, mailboxes) in lists.into_iter().filter(|(_, mailboxes)| !mailboxes.is_empty()) {
        headers.push(mailbox_header(name, mailboxes)?);
    }
    for (name, value) in &message.headers {
        headers.push(extra_header(name, value)?);
    }
    let body = body(message.text, message.html, message.attachments)?;
    let unused: lettre::Address = "a@b.c".parse().expect("it is an address");
    let builder = lettre::Message::builder()
        // The courier has an envelope of its own, and this keeps lettre from deriving one.
        .envelope(lettre::address::Envelope::new(None, vec![unused]).expect("it has a recipient"))
        .date(now)
        .message_id(Some(format!("<{message_id}>")));
    let builder = headers.into_iter().fold(builder, |builder, header| builder.raw_header(header));
    let built = match body {
        Part::Single(part) => builder.singlepart(part),
        Part::Multi(part) => builder.multipart(part),
    };
    let raw = built
        .map_err(|error| Code::Invalid.because(format!("the message cannot be written: {error}")))?
        .formatted();
    check_size(raw.len())?;
    Ok(Composed { from: sender, recipients, bcc, subject: message.subject, raw })
}

fn check_counts(message: &Message) -> Result<()> {
    let recipients = message.to.len() + message.cc.len() + message.bcc.len();
    if recipients == 0 {
        return Err(Code::Invalid.because("the message has no recipient"));
    } else if recipients.max(message.reply_to.len()) > RECIPIENTS_MAX {
        return Err(Code::TooLarge.because(format!("a message may have at most {RECIPIENTS_MAX} recipients")));
    } else if message.attachments.len().max(message.headers.len()) > ATTACHMENTS_MAX {
        let limit = format!("{ATTACHMENTS_MAX} attachments, and as many headers");
        return Err(Code::TooLarge.because(format!("a message may have at most {limit}")));
    }
    check_size(message.size_bytes())
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > MESSAGE_BYTES_MAX {
        return Err(Code::TooLarge.because(format!(
            "a message may have {MESSAGE_BYTES_MAX} bytes once it is encoded, which makes attachments a third larger"
        )));
    }
    Ok(())
}

fn check_line(what: &str, text: &str, bytes_max: usize) -> Result<()> {
    if text.chars().any(|c| c.is_control() && c != '\t') {
        return Err(Code::Invalid
            .because(format!("{what} holds a line break or a control character: {}", quoted(text))));
    } else if text.len() > bytes_max {
        return Err(Code::TooLarge.because(format!("{what} may have at most {bytes_max} bytes")));
    }
    Ok(())
}

fn is_foldable_ascii(text: &str) -> bool {
    text.is_ascii() && text.split(' ').all(|word| word.len() <= WORD_BYTES_MAX)
}

fn subject_header(subject: &str) -> Result<HeaderValue> {
    check_line("the subject", subject, SUBJECT_BYTES_MAX)?;
    // lettre would pass on what looks like an encoded word, and a reader would decode it.
    if is_foldable_ascii(subject) && !subject.contains("=?") && !subject.contains("  ") {
        return Ok(HeaderValue::new(HeaderName::new_from_ascii_str("Subject"), subject.into()));
    }
    Ok(encoded_header("Subject", |writer| rfc2047::encode(subject, writer)))
}

/// lettre's own builder parses the header again for each mailbox, and drops those it cannot parse.
fn mailbox_header(header: &'static str, mailboxes: &[Mailbox]) -> Result<HeaderValue> {
    let check = |mailbox: &'_ Mailbox| {
        check_line("a name", &mailbox.name, NAME_BYTES_MAX)?;
        Ok((mailbox.name.trim().to_owned(), Address::parse(&mailbox.address)?))
    };
    let mailboxes: Vec<_> = mailboxes.iter().map(check).collect::<Result<_>>()?;
    Ok(encoded_header(header, |writer| {
        for (place, (name, address)) in mailboxes.iter().enumerate() {
            if place > 0 {
                writer.write_char(',')?;
                writer.new_line()?;
                writer.space();
            }
            if !name.is_empty() {
                quoted_string::encode(name, writer)?;
                writer.space();
            }
            writer.folding().write_str(&if name.is_empty() {
                address.to_string()
            } else {
                format!("<{address}>")
            })?;
        }
        Ok(())
    }))
}

fn encoded_header(
    name: &'static str,
    write: impl FnOnce(&mut EmailWriter) -> std::fmt::Result,
) -> HeaderValue {
    let mut encoded = String::new();
    write(&mut EmailWriter::new(&mut encoded, name.len() + ": ".len(), 0, false))
        .expect("a string takes every write");
    // lettre parses the plain form only to see that there is one sender.
    HeaderValue::dangerous_new_pre_encoded(HeaderName::new_from_ascii_str(name), "a@b.c".into(), encoded)
}

fn extra_header(name: &str, value: &str) -> Result<HeaderValue> {
    let Some(name) = EXTRA_HEADERS.iter().find(|allowed| allowed.eq_ignore_ascii_case(name)) else {
        let allowed = EXTRA_HEADERS.join(", ");
        return Err(Code::Invalid.because(format!("the header {} is not one of {allowed}", quoted(name))));
    };
    check_line(name, value, HEADER_BYTES_MAX)?;
    if value.split(' ').any(|word| word.len() > WORD_BYTES_MAX) {
        return Err(
            Code::TooLarge.because(format!("a word of {name} may have at most {WORD_BYTES_MAX} bytes"))
        );
    }
    let value = value.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    Ok(HeaderValue::new(HeaderName::new_from_ascii_str(name), value))
}

fn body(text: Option<String>, html: Option<String>, attachments: Vec<Attachment>) -> Result<Part> {
    let (inline, attached): (Vec<_>, Vec<_>) =
        attachments.into_iter().partition(|attachment| attachment.content_id.is_some() && html.is_some());
    let with = |first: Part, kind: message::MultiPartBuilder, rest: Vec<Attachment>| -> Result<Part> {
        if rest.is_empty() {
            return Ok(first);
        }
        let add = |all: MultiPart, attachment| Ok(all.singlepart(attachment_part(attachment)?));
        rest.into_iter().try_fold(first.added_to(kind.build()), add).map(Part::Multi)
    };
    let html =
        html.map(|html| with(Part::Single(SinglePart::html(with_crlf(&html))), MultiPart::related(), inline));
    let content = match (text.map(|text| SinglePart::plain(with_crlf(&text))), html.transpose()?) {
        (Some(text), Some(html)) => Part::Multi(html.added_to(MultiPart::alternative().singlepart(text))),
        (None, Some(html)) => html,
        (text, None) => Part::Single(text.unwrap_or_else(|| SinglePart::plain(String::new()))),
    };
    with(content, MultiPart::mixed(), attached)
}

impl Part {
    fn added_to(self, whole: MultiPart) -> MultiPart {
        match self {
            Self::Single(part) => whole.singlepart(part),
            Self::Multi(part) => whole.multipart(part),
        }
    }
}

/// lettre does this in quadratic time, and leaves a lone CR, with which a relay can be made to see
/// the message end early.
fn with_crlf(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n").replace('\n', "\r\n")
}

fn attachment_part(
    Attachment { filename, media_type, content_id, contents }: Attachment,
) -> Result<SinglePart> {
    check_line("an attachment's name", &filename, NAME_BYTES_MAX)?;
    // Windows ignores dots and spaces at the end of a name.
    let extension =
        filename.trim_end_matches(['.', ' ']).rsplit_once('.').map_or("", |(_, extension)| extension);
    if BLOCKED_EXTENSIONS.split(' ').any(|blocked| blocked.eq_ignore_ascii_case(extension)) {
        return Err(Code::NotAllowed.because(format!("an attachment's name may not end in .{extension}")));
    }
    let media_type =
        media_type.unwrap_or_else(|| mime_guess::from_ext(extension).first_or_octet_stream().to_string());
    // RFC 2046 forbids base64 for these, and nothing else carries any bytes unchanged.
    let is_composite =
        ["message/", "multipart/"].iter().any(|kind| media_type.to_ascii_lowercase().starts_with(kind));
    let media_type = if is_composite { "application/octet-stream".into() } else { media_type };
    check_line("a media type", &media_type, NAME_BYTES_MAX)?;
    let media_type = ContentType::parse(&media_type).map_err(|_| {
        Code::Invalid.because(format!("{} is not a media type, such as image/png", quoted(&media_type)))
    })?;
    let is_id = |id: &str| {
        (1..=NAME_BYTES_MAX).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>".contains(&byte))
    };
    let part = match content_id {
        Some(id) if is_id(&id) => message::Attachment::new_inline_with_name(id, filename),
        Some(id) => {
            return Err(Code::Invalid.because(format!("{} is not a content id, such as logo", quoted(&id))));
        }
        None => message::Attachment::new(filename),
    };
    Ok(part.body(
        Body::new_with_encoding(contents, ContentTransferEncoding::Base64).expect("base64 takes any bytes"),
        media_type,
    ))
}
