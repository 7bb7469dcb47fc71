//! The routes: a list of pages, one page, and two ways to add one.

use askama::Template;
use axum::Form;
use axum::body::Bytes;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use gale::tables::{Cell, Filter};
use gale::{Error, Result, fetch};
use serde::Deserialize;

use crate::html;
use crate::pages::{self, ANCHOR, CONTENTS, PAGES, VERSIONS, newest_of};

const KEYS_SHOWN: usize = 50;
const ANCHORS_SHOWN: u32 = 200;
const CHARACTERS_SHOWN: usize = 300;
const PAGE_BYTES_MAX: usize = 2 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Place {
    domain: String,
    after: String,
}

#[derive(Deserialize)]
pub struct Address {
    url: String,
}

#[derive(Deserialize)]
pub struct Key {
    key: String,
}

#[derive(Template)]
#[template(path = "list.html")]
struct List {
    domain: String,
    keys: Vec<String>,
    next: Option<String>,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page {
    key: String,
    versions: Vec<(String, String)>,
    anchors: Vec<(String, String)>,
}

pub async fn list(Query(Place { domain, after }): Query<Place>) -> Result<Html<String>> {
    let scan = match pages::reversed(domain.trim()) {
        host if host.is_empty() => PAGES.scan(),
        // Its own pages, its subdomains and its other ports.
        host => {
            ["/", ".", ":"].into_iter().fold(PAGES.scan(), |scan, next| scan.prefix(format!("{host}{next}")))
        }
    };
    let scan =
        scan.after(after).filter(newest_of(CONTENTS).then(Filter::strip_values())).limit(KEYS_SHOWN as u64);
    let keys = scan.into_iter().map(|row| Ok(row?.key_text()?.to_owned())).collect::<Result<Vec<_>>>()?;
    let next = keys.get(KEYS_SHOWN - 1).cloned();
    Ok(Html(List { domain, keys, next }.render()?))
}

pub async fn show(Query(Key { key }): Query<Key>) -> Result<Html<String>> {
    // Old versions go only when the table is compacted, so the read says how many it wants.
    let versions = Filter::family(CONTENTS).then(Filter::newest(VERSIONS));
    let cells = Filter::interleave([versions, newest_of(ANCHOR).then(Filter::take_cells(ANCHORS_SHOWN))]);
    let row = PAGES.scan().key(&key).filter(cells).first()?;
    let row = row.ok_or_else(|| Error::new(StatusCode::NOT_FOUND, "there is no such page"))?;
    let version = |cell: &Cell| {
        (
            cell.timestamp().format("%F %T"),
            html::read(&cell.value).text.chars().take(CHARACTERS_SHOWN).collect(),
        )
    };
    let anchor = |cell: &Cell| Ok((cell.qualifier_text()?.to_owned(), cell.text()?.to_owned()));
    let (versions, anchors) = (row.family(CONTENTS).map(version).collect(), row.family(ANCHOR).map(anchor));
    Ok(Html(Page { key, versions, anchors: anchors.collect::<Result<_>>()? }.render()?))
}

pub async fn crawl(Form(Address { url }): Form<Address>) -> Result<Redirect> {
    let response = fetch::get(&url).truncate(PAGE_BYTES_MAX).await?.error_for_status()?;
    let key = pages::store(&url, response.text().as_bytes())?;
    Ok(Redirect::to(&format!("/page?key={}", askama::filters::urlencode_strict(key)?.0)))
}

/// For a crawler that runs elsewhere.
pub async fn put(Query(Address { url }): Query<Address>, contents: Bytes) -> Result<String> {
    pages::store(&url, &contents).map(|key| key + "\n")
}
