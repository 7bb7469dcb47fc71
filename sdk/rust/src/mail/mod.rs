//! Sends and receives e-mail.
//!
//! ```no_run
//! use gale::mail::Message;
//!
//! # fn main() -> gale::Result<()> {
//! Message::new("Your order").to(("Grün, Zoë", "zoe@example.com")).text("It is on its way.").send()?;
//! # Ok(()) }
//! ```

mod inbound;
mod mailbox;

use crate::error::check_call;
use crate::platform::mail as host;
use crate::{IS_HOSTED, Result};
pub use inbound::{Bounce, Inbound};
pub use mailbox::Mailbox;

/// Nothing is checked until it is sent.
#[derive(Clone, Debug)]
pub struct Message(host::Message);

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attachment {
    pub filename: String,
    /// By default, that of the file's extension.
    pub media_type: Option<String>,
    /// Lets the HTML show it, as `cid:ID`.
    pub content_id: Option<String>,
    pub contents: Vec<u8>,
}

/// The app may send from any address at this domain, and receives the mail for all of them.
pub fn domain() -> String {
    if IS_HOSTED { host::domain() } else { "localhost".into() }
}

impl Message {
    pub fn new(subject: impl Into<String>) -> Self {
        Self(host::Message {
            from: None,
            to: Vec::new(),
            cc: Vec::new(),
            bcc: Vec::new(),
            reply_to: Vec::new(),
            subject: subject.into(),
            text: None,
            html: None,
            attachments: Vec::new(),
            headers: Vec::new(),
        })
    }

    /// By default `noreply` at the app's own [`domain`].
    pub fn from(mut self, sender: impl Into<Mailbox>) -> Self {
        self.0.from = Some(sender.into().for_host());
        self
    }

    /// Each call adds one.
    pub fn to(mut self, recipient: impl Into<Mailbox>) -> Self {
        self.0.to.push(recipient.into().for_host());
        self
    }

    pub fn cc(mut self, recipient: impl Into<Mailbox>) -> Self {
        self.0.cc.push(recipient.into().for_host());
        self
    }

    pub fn bcc(mut self, recipient: impl Into<Mailbox>) -> Self {
        self.0.bcc.push(recipient.into().for_host());
        self
    }

    pub fn reply_to(mut self, recipient: impl Into<Mailbox>) -> Self {
        self.0.reply_to.push(recipient.into().for_host());
        self
    }

    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.0.text = Some(text.into());
        self
    }

    pub fn html(mut self, html: impl Into<String>) -> Self {
        self.0.html = Some(html.into());
        self
    }

    pub fn attach(mut self, attachment: Attachment) -> Self {
        let Attachment { filename, media_type, content_id, contents } = attachment;
        self.0.attachments.push(host::Attachment { filename, media_type, content_id, contents });
        self
    }

    /// Only a few are allowed, such as `In-Reply-To` and `List-Unsubscribe`.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.headers.push((name.into(), value.into()));
        self
    }

    /// Returns once the message is in the durable outbox, and gives its id there.
    pub fn send(&self) -> Result<String> {
        let host::Message { from, to, cc, bcc, reply_to, subject, text, html, attachments, headers } =
            &self.0;
        let mailboxes = from.iter().chain([to, cc, bcc, reply_to].into_iter().flatten());
        let texts = (mailboxes.flat_map(|mailbox| [&mailbox.name, &mailbox.address]))
            .chain(headers.iter().flat_map(|(name, value)| [name, value]))
            .chain(attachments.iter().map(|attachment| &attachment.filename))
            .chain([subject].into_iter().chain(text).chain(html));
        let attached = attachments.iter().map(|attachment| attachment.contents.len());
        check_call(
            texts.map(String::len).chain(attached).map(|bytes| bytes + size_of::<String>() * 2).sum(),
        )?;
        Ok(host::send(&self.0)?)
    }
}

impl Attachment {
    pub fn new(filename: impl Into<String>, contents: impl Into<Vec<u8>>) -> Self {
        Self { filename: filename.into(), media_type: None, content_id: None, contents: contents.into() }
    }

    pub fn media_type(self, media_type: impl Into<String>) -> Self {
        Self { media_type: Some(media_type.into()), ..self }
    }

    pub fn content_id(self, id: impl Into<String>) -> Self {
        Self { content_id: Some(id.into()), ..self }
    }
}
