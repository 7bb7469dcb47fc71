//! The form that tells an app of recipients who will never get its message.

use mail_parser::{HeaderName, MessageParser};

use super::record::Record;

/// Of the text and of the whole message, so that the form fits in any framework's default limit.
const QUOTED_BYTES_MAX: usize = 128 << 10;

/// It has App Engine's fields, and `original-id` and `failed-recipients` too.
pub fn form(original: &Record, message: &[u8], refusals: &[(String, String)]) -> String {
    let message = &message[..message.len().min(QUOTED_BYTES_MAX)];
    let parsed = MessageParser::new().parse(message).unwrap_or_default();
    let addresses_in = |header: HeaderName| {
        let mailboxes = parsed
            .header(header)
            .and_then(|value| value.as_address())
            .into_iter()
            .flat_map(|list| list.iter());
        mailboxes.filter_map(|mailbox| mailbox.address()).collect::<Vec<_>>().join(", ")
    };
    let bcc: Vec<_> =
        original.recipients.iter().filter(|each| each.is_bcc).map(|each| &*each.address).collect();
    let failed: Vec<_> = refusals.iter().map(|(address, _)| &**address).collect();
    let causes: String = refusals.iter().map(|(address, cause)| format!("{address}: {cause}\n")).collect();
    let fields = [
        ("original-id", &*original.id.to_string()),
        ("original-from", &original.from),
        ("original-to", &addresses_in(HeaderName::To)),
        ("original-cc", &addresses_in(HeaderName::Cc)),
        ("original-bcc", &bcc.join(", ")),
        ("original-subject", &original.subject),
        ("original-text", &parsed.body_text(0).unwrap_or_default()),
        ("notification-from", "mailer-daemon"),
        ("notification-to", &original.from),
        ("notification-cc", ""),
        ("notification-bcc", ""),
        ("notification-subject", "Delivery failed"),
        ("notification-text", &causes),
        ("failed-recipients", &failed.join(", ")),
        ("raw-message", &String::from_utf8_lossy(message)),
    ];
    serde_urlencoded::to_string(fields).expect("they are pairs of text")
}
