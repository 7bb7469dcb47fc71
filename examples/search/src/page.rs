//! The search page, which lists the documents that have every word of the query.

use std::collections::{BTreeSet, HashMap};

use askama::Template;
use axum::extract::Query;
use axum::response::Html;
use gale::Result;
use gale::datastore::{self, Key};
use serde::Deserialize;

use crate::index::{self, ANY_WORD, Found, Posting};

const WORDS_MAX: usize = 32;
const RESULTS_SHOWN: usize = 50;

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    q: String,
}

#[derive(Template)]
#[template(path = "search.html")]
struct Page {
    query: String,
    document_count: usize,
    result_count: usize,
    results: Vec<Found>,
}

pub async fn search(Query(Search { q: query }): Query<Search>) -> Result<Html<String>> {
    let words: BTreeSet<_> = index::words(&query).map(|(_, word)| word).take(WORDS_MAX).collect();
    let (mut document_count, mut results) = (0, Vec::new());
    if let Some(all) = datastore::get(&Key::<Posting>::named(ANY_WORD))? {
        let keys: Vec<_> = words.into_iter().map(Key::<Posting>::named).collect();
        let current = |posting: Option<Posting>| posting.filter(|posting| posting.job == all.job);
        let postings: Option<_> = datastore::get_all(&keys)?.into_iter().map(current).collect();
        (document_count, results) = (all.documents.len(), in_all(postings.unwrap_or_default()));
    }
    let result_count = results.len();
    results.truncate(RESULTS_SHOWN);
    Ok(Html(Page { query, document_count, result_count, results }.render()?))
}

/// Most occurrences first. The excerpts show the rarest word.
fn in_all(mut postings: Vec<Posting>) -> Vec<Found> {
    postings.sort_by_key(|posting| posting.documents.len());
    let mut postings = postings.into_iter();
    let mut results = postings.next().map(|rarest| rarest.documents).unwrap_or_default();
    for posting in postings {
        let counts: HashMap<_, _> =
            posting.documents.into_iter().map(|found| (found.document, found.count)).collect();
        results.retain_mut(|found| counts.get(&found.document).map(|count| found.count += count).is_some());
    }
    results.sort_by_key(|found| -found.count);
    results
}
