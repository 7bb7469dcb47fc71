//! The titles of the pages that an update links to.

use std::time::Duration;

use gale::fetch::{self, Response};
use linkify::{LinkFinder, LinkKind};
use serde::{Deserialize, Serialize};

const LINKS_MAX: usize = 5;
const PATIENCE: Duration = Duration::from_secs(3);
/// A page's head is near its start.
const PAGE_BYTES_MAX: usize = 512 << 10;
const TEXT_CHARS_MAX: usize = 200;

#[derive(Serialize, Deserialize)]
pub struct Preview {
    pub url: String,
    pub title: String,
    pub description: String,
}

/// The text in pieces, each with whether it is a link to the web.
pub fn pieces(text: &str) -> Vec<(&str, bool)> {
    let is_web = |link: &str| link.starts_with("https://") || link.starts_with("http://");
    let mut finder = LinkFinder::new();
    finder
        .kinds(&[LinkKind::Url])
        .spans(text)
        .map(|span| (span.as_str(), span.kind().is_some() && is_web(span.as_str())))
        .collect()
}

/// A link that is slow or broken gets none, and nor does one to a private address, which the node refuses.
pub async fn of(text: &str) -> Vec<Preview> {
    let mut links = Vec::new();
    for (link, _) in pieces(text).into_iter().filter(|(_, is_link)| *is_link) {
        if links.len() < LINKS_MAX && !links.contains(&link) {
            links.push(link);
        }
    }
    let pages =
        fetch::all(links.iter().map(|&link| fetch::get(link).timeout(PATIENCE).truncate(PAGE_BYTES_MAX)))
            .await;
    links.into_iter().zip(pages).filter_map(|(link, page)| read(link, page.ok()?)).collect()
}

fn read(url: &str, page: Response) -> Option<Preview> {
    let html = page.error_for_status().ok()?.text();
    let document = tl::parse(&html, tl::ParserOptions::default()).ok()?;
    let first = |selector| document.query_selector(selector)?.next()?.get(document.parser())?.as_tag();
    let meta = |selector| Some(first(selector)?.attributes().get("content")??.as_utf8_str());
    let title = meta(r#"meta[property="og:title"]"#)
        .or_else(|| Some(first("title")?.inner_text(document.parser())))?;
    let description =
        meta(r#"meta[property="og:description"]"#).or_else(|| meta(r#"meta[name="description"]"#));
    let plain =
        |html: &str| html_escape::decode_html_entities(html.trim()).chars().take(TEXT_CHARS_MAX).collect();
    Some(Preview {
        url: url.into(),
        title: plain(&title),
        description: plain(&description.unwrap_or_default()),
    })
}
