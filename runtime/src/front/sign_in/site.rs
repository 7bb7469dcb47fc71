//! The host that a browser is talking to: its origin, its cookies, and the places inside it.

use std::time::Duration;

use gale_services::users::DESTINATION_BYTES_MAX;
use http::header::{COOKIE, HOST, ORIGIN, REFERER};
use http::request::Parts;
use http::{HeaderMap, HeaderValue};
use url::{Position, Url};

use crate::front::Problem;
use crate::front::addresses::without_port;

/// Every cookie of ours has a name that starts with this. Apps never see them.
const COOKIE_PREFIX: &str = "gale-auth-";
/// Under HTTPS, a browser lets no sibling host set a cookie whose name has this.
const HOST_ONLY: &str = "__Host-";

pub struct Site<'a> {
    pub head: &'a Parts,
    pub is_https: bool,
}

impl Site<'_> {
    pub fn host(&self) -> &str {
        self.head.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default()
    }

    /// Another host of this node, on the port by which the browser came to this one.
    pub fn origin_of(&self, name: &str) -> String {
        let port = &self.host()[without_port(self.host()).len()..];
        format!("{}://{name}{port}", if self.is_https { "https" } else { "http" })
    }

    pub fn origin(&self) -> String {
        self.origin_of(without_port(self.host()))
    }

    /// Whether a page of another origin caused the request. A client that says nothing is no browser.
    pub fn is_from_elsewhere(&self, is_friend: impl Fn(&Url) -> bool) -> bool {
        let headers = &self.head.headers;
        let is_own = |url: Url| {
            Url::parse(&self.origin()).is_ok_and(|own| own.origin() == url.origin()) || is_friend(&url)
        };
        match (
            headers.get("sec-fetch-site").map(HeaderValue::as_bytes),
            headers.get(ORIGIN).or(headers.get(REFERER)),
        ) {
            (Some(b"same-origin" | b"none"), _) => false,
            (_, Some(source)) => {
                !source.to_str().ok().and_then(|source| Url::parse(source).ok()).is_some_and(is_own)
            }
            (site, None) => site.is_some(),
        }
    }

    /// Reads `wanted` as a browser would, and gives it as a path on this host.
    pub fn destination(&self, wanted: &str) -> Result<String, Problem> {
        let inside = || {
            let own = Url::parse(&self.origin()).ok()?;
            let url = own
                .join(wanted)
                .ok()
                .filter(|url| url.scheme() == own.scheme() && url.origin() == own.origin())?;
            let path = &url[Position::BeforePath..];
            // With two slashes at its start it would name a host.
            Some(if path.starts_with("//") { format!("/.{path}") } else { path.into() })
        };
        match inside() {
            Some(path) if path.len() <= DESTINATION_BYTES_MAX => Ok(path),
            Some(_) => Ok("/".into()),
            None => Err(Problem::bad_request("`continue` must lead to a page of this app.")),
        }
    }

    /// Two of one name count as none, since a sibling host has planted one of them.
    pub fn cookie(&self, name: &str) -> Option<&str> {
        let start = format!("{}=", self.cookie_name(name));
        let mut values =
            cookies(&self.head.headers).filter_map(|cookie| cookie.strip_prefix(start.as_bytes()));
        values.next().filter(|_| values.next().is_none()).and_then(|value| str::from_utf8(value).ok())
    }

    /// A value for `Set-Cookie`. A lifetime of zero removes the cookie.
    pub fn set_cookie(&self, name: &str, value: &str, lifetime: Duration) -> String {
        let (name, seconds) = (self.cookie_name(name), lifetime.as_secs());
        let secure = if self.is_https { "; Secure" } else { "" };
        format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}")
    }

    fn cookie_name(&self, name: &str) -> String {
        format!("{}{COOKIE_PREFIX}{name}", if self.is_https { HOST_ONLY } else { "" })
    }
}

/// The app's own cookies on one line, which HTTP/2 may have split.
pub fn cookies_for_app(headers: &HeaderMap) -> Option<HeaderValue> {
    let is_ours = |cookie: &[u8]| {
        cookie.strip_prefix(HOST_ONLY.as_bytes()).unwrap_or(cookie).starts_with(COOKIE_PREFIX.as_bytes())
    };
    let kept: Vec<_> = cookies(headers).filter(|cookie| !is_ours(cookie)).collect();
    HeaderValue::from_bytes(&kept.join(&b"; "[..])).ok().filter(|line| !line.is_empty())
}

/// By bytes, since one cookie of the app's that is not ASCII must not hide ours.
fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(COOKIE).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';')).map(<[u8]>::trim_ascii)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(headers: &[(&str, &str)]) -> Parts {
        let request = http::Request::builder().header(HOST, "a.example:8080");
        headers
            .iter()
            .fold(request, |request, &(name, value)| request.header(name, value.as_bytes()))
            .body(())
            .unwrap()
            .into_parts()
            .0
    }

    #[test]
    fn a_destination_stays_inside_the_app() {
        let site = Site { head: &head(&[]), is_https: false };
        let inside = [
            ("", "/"),
            ("/é?a=b#c", "/%C3%A9?a=b#c"),
            ("http://A.example:8080/x", "/x"),
            ("/.//b.example", "/.//b.example"),
        ];
        for (wanted, expected) in inside {
            assert_eq!(site.destination(wanted).ok().as_deref(), Some(expected));
        }
        let outside = [
            "//b.example",
            "/\\b.example",
            "/\t/b.example",
            "http://a.example:8080@b.example",
            "http://a.example",
        ];
        for wanted in outside.into_iter().chain([
            "javascript:alert(1)",
            "blob:http://a.example:8080/x",
            "https:b.example",
        ]) {
            assert!(site.destination(wanted).is_err(), "{wanted}");
        }
    }

    #[test]
    fn a_sibling_is_elsewhere() {
        let is_elsewhere =
            |headers: &[_]| Site { head: &head(headers), is_https: false }.is_from_elsewhere(|_| false);
        assert!(!is_elsewhere(&[]) && !is_elsewhere(&[("origin", "http://a.example:8080")]));
        assert!(!is_elsewhere(&[("origin", "null"), ("sec-fetch-site", "same-origin")]));
        for header in [
            ("origin", "http://b.example:8080"),
            ("origin", "null"),
            ("referer", "http://a.example/"),
            ("sec-fetch-site", "same-site"),
        ] {
            assert!(is_elsewhere(&[header]), "{header:?}");
        }
    }

    #[test]
    fn a_planted_cookie_is_not_taken_for_ours() {
        let head = head(&[
            ("cookie", "gale-auth-a=1; é=é;gale-auth-b=2"),
            ("cookie", "gale-auth-a=3; __Host-gale-auth-a=4"),
        ]);
        let [plain, secure] = [false, true].map(|is_https| Site { head: &head, is_https });
        assert_eq!(
            [plain.cookie("a"), plain.cookie("b"), secure.cookie("a"), secure.cookie("b")],
            [None, Some("2"), Some("4"), None]
        );
        assert_eq!(cookies_for_app(&head.headers).unwrap(), "é=é".as_bytes());
    }
}
