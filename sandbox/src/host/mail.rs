//! `gale:platform/mail`.

use gale_services::mail::{Attachment, Mailbox, Message};

use super::Host;
use super::bindings::gale::platform::mail as wit;
use super::errors::{Answer, answer};
use crate::budget::Charge;

/// The parts, their encodings, the whole message and the log record.
const MESSAGE_COPIES: usize = 4;

impl wit::Host for Host {
    async fn send(&mut self, message: wit::Message) -> Answer<String> {
        let _span = gale_trace::enter("mail.send");
        let mailbox = |wit::Mailbox { name, address }| Mailbox { name, address };
        let mailboxes = |list: Vec<_>| list.into_iter().map(mailbox).collect();
        let attachment = |wit::Attachment { filename, media_type, content_id, contents }| Attachment {
            filename,
            media_type,
            content_id,
            contents,
        };
        let message = Message {
            from: message.from.map(mailbox),
            to: mailboxes(message.to),
            cc: mailboxes(message.cc),
            bcc: mailboxes(message.bcc),
            reply_to: mailboxes(message.reply_to),
            subject: message.subject,
            text: message.text,
            html: message.html,
            attachments: message.attachments.into_iter().map(attachment).collect(),
            headers: message.headers,
        };
        let _charge = Charge::new(&self.tenant, message.size_bytes() * MESSAGE_COPIES)?;
        let sent = self.tenant.services.mail.send(message, self.user.as_ref().map(|user| &user.email)).await;
        answer(sent.map(|id| id.to_string()))
    }

    fn domain(&mut self) -> wasmtime::Result<String> {
        Ok(self.tenant.services.mail.domain().into())
    }
}
