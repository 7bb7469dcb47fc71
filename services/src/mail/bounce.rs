//! The form that tells an app of recipients who will never get its message.

use mailparse::{MailAddr, MailHeaderMap};

use super::record::Record;

/// Of the text and of the whole message, so that the form fits in any framework's default limit.
const QUOTED_BYTES_MAX: usize = 128 << 10;

/// It has App Engine's fields, and `original-id` and `failed-recipients` too.
pub fn form(original: &Record, message: &[u8], refusals: &[(String, String)]) -> String {
    let parsed = mailparse::parse_mail(message).ok();
    let addresses_in = |header| {
        let list = parsed
            .as_ref()
            .and_then(|parsed| mailparse::addrparse_header(parsed.headers.get_first_header(header)?).ok());
        let address = |entry| if let MailAddr::Single(single) = entry { Some(single.addr) } else { None };
        list.into_iter().flat_map(|list| list.into_inner()).filter_map(address).collect::<Vec<_>>().join(", ")
    };
    let body = parsed.as_ref().and_then(|parsed| parsed.parts().find(|part| part.subparts.is_empty()));
    let text = body.and_then(|body| body.get_body().ok()).unwrap_or_default();
    let bcc: Vec<_> =
        original.recipients.iter().filter(|each| each.is_bcc).map(|each| &*each.address).collect();
    let failed: Vec<_> = refusals.iter().map(|(address, _)| &**address).collect();
    let causes: String = refusals.iter().map(|(address, cause)| format!("{address}: {cause}\n")).collect();
    let fields = [
        ("original-id", &*original.id.to_string()),
        ("original-from", &original.from),
        ("original-to", &addresses_in("To")),
        ("original-cc", &addresses_in("Cc")),
        ("original-bcc", &bcc.join(", ")),
        ("original-subject", &original.subject),
        ("original-text", &text[..text.floor_char_boundary(QUOTED_BYTES_MAX)]),
        ("notification-from", "mailer-daemon"),
        ("notification-to", &original.from),
        ("notification-cc", ""),
        ("notification-bcc", ""),
        ("notification-subject", "Delivery failed"),
        ("notification-text", &causes),
        ("failed-recipients", &failed.join(", ")),
        ("raw-message", &String::from_utf8_lossy(&message[..message.len().min(QUOTED_BYTES_MAX)])),
    ];
    serde_urlencoded::to_string(fields).expect("they are pairs of text")
}
