//! The table. A page's key starts with its host name reversed, so a domain's pages lie together.

use axum::http::{StatusCode, Uri};
use gale::tables::{Change, Compression, Family, Filter, Group, Rule, Schema, Table};
use gale::{Error, Result};

use crate::html;

pub const PAGES: Table = Table::new("webtable");
/// One column, with the page as it was at each crawl.
pub const CONTENTS: &str = "contents";
/// A column for each page that links here, with the link's text.
pub const ANCHOR: &str = "anchor";
pub const COUNTS: &str = "counts";
pub const VERSIONS: u32 = 3;
const KEY_BYTES_MAX: usize = 4096;
const LINKS_MAX: usize = 5000;

pub fn create_table() -> Result<bool> {
    // Pages are large and alike. A read of the anchors alone does not touch their files.
    let bodies = Group::new("bodies").compression(Compression::Deflate).block_bytes(64 << 10);
    let newest = || Rule::max_versions(1);
    PAGES.create_if_absent(
        Schema::new()
            .family(Family::new(CONTENTS).rule(Rule::max_versions(VERSIONS)).group(bodies))
            .family(Family::new(ANCHOR).rule(newest()).group(Group::new("links").in_memory(true)))
            .family(Family::new(COUNTS).rule(newest())),
    )
}

pub fn newest_of(family: &str) -> Filter {
    Filter::family(family).then(Filter::newest(1))
}

/// `maps.example.com` becomes `com.example.maps`.
pub fn reversed(host: &str) -> String {
    host.to_lowercase().rsplit('.').collect::<Vec<_>>().join(".")
}

/// `https://maps.example.com/a?b` becomes `com.example.maps/a?b`.
fn key_of(link: &str, base: Option<&str>) -> Option<String> {
    let url: Uri = gale::fetch::resolve_url(link, base).ok()?.parse().ok()?;
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let key = format!("{}{port}{}", reversed(url.host()?), url.path_and_query()?);
    (matches!(url.scheme_str()?, "http" | "https") && key.len() <= KEY_BYTES_MAX).then_some(key)
}

/// Adds a version of the page, and an anchor to each page that it links to. Gives its key.
pub fn store(url: &str, contents: &[u8]) -> Result<String> {
    let key = key_of(url, None)
        .ok_or_else(|| Error::new(StatusCode::BAD_REQUEST, "that is no web page's address"))?;
    let last_version = PAGES.scan().key(&key).filter(newest_of(CONTENTS)).first()?;
    let links_of = |contents: &[u8]| {
        let links = html::read(contents).links.into_iter().take(LINKS_MAX);
        links
            .filter_map(|(link, text)| Some((key_of(&link, Some(url))?, text)))
            .filter(|(target, _)| *target != key)
    };
    // Changes to one row apply in order, so a link that is still there is deleted and then set again.
    let old_links = last_version.iter().flat_map(|row| links_of(&row.cells[0].value));
    let deletions = old_links.map(|(target, _)| (target, Change::new().delete_column(ANCHOR, &key)));
    let anchors = links_of(contents).map(|(target, text)| (target, Change::new().set(ANCHOR, &key, text)));
    PAGES.write_all(deletions.chain(anchors))?;
    PAGES.write(&key, Change::new().set(CONTENTS, "", contents))?;
    Ok(key)
}
