//! Chooses among the versions that share a service's traffic.

use gale_services::local_apps::Caller;
use headers::{Cookie, HeaderMapExt};
use http::HeaderValue;
use http::request::Parts;
use xxhash_rust::xxh3::xxh3_64;

use super::Client;
use crate::api::SplitBy;
use crate::traffic::WHOLE;

/// App Engine's name, and its values from 0 to 999.
const COOKIE: &str = "GOOGAPPUID";
const COOKIE_SECONDS: u32 = 365 * 24 * 3600;

/// `None` stands for the version with the largest share, whose `cron.yaml` and `app.yaml` are in force.
/// `new_cookie` gets a value for `Set-Cookie` if the visitor needs one.
pub fn draw(by: SplitBy, client: &Client, head: &Parts, new_cookie: &mut Option<HeaderValue>) -> Option<u16> {
    let random = fastrand::u16(..WHOLE);
    Some(match (&client.caller, by) {
        (Some(Caller::Cron | Caller::Mail), _) => return None,
        // A task's next attempt can then reach the version that knows its path.
        (Some(_), _) | (None, SplitBy::Random) => random,
        (None, SplitBy::Ip) => (xxh3_64(client.user_ip(head).as_bytes()) % u64::from(WHOLE)) as u16,
        (None, SplitBy::Cookie) => {
            let sent = head.headers.typed_get::<Cookie>().and_then(|all| all.get(COOKIE)?.parse().ok());
            sent.filter(|draw| *draw < WHOLE).unwrap_or_else(|| {
                let cookie = format!("{COOKIE}={random}; Path=/; Max-Age={COOKIE_SECONDS}; SameSite=Lax");
                *new_cookie = cookie.try_into().ok();
                random
            })
        }
    })
}
