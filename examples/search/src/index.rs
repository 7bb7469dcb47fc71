//! An inverted index: for each word, the documents that have it. A document is one input file.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gale::Result;
use gale::datastore::{Entity, Key};
use gale::jobs::{self, Job, Output, Params};
use serde::{Deserialize, Serialize};

/// Every document has this word, and no text does.
pub const ANY_WORD: &str = "*";
const WORD_BYTES_MAX: usize = 100;
const EXCERPT_CHARS: usize = 160;
/// An entity holds a megabyte, so a common word keeps only its best documents, and fewer excerpts.
const POSTING_BYTES_MAX: usize = 900_000;
const EXCERPTS_MAX: usize = 50;

/// Its key is the word.
#[derive(Serialize, Deserialize)]
pub struct Posting {
    /// Words that only an earlier run found are no longer in the index.
    pub job: String,
    /// Best first.
    pub documents: Vec<Found>,
}

impl Entity for Posting {
    const KIND: &str = "Posting";
    const UNINDEXED: &[&str] = &["job", "documents"];
}

#[derive(Serialize, Deserialize)]
pub struct Found {
    pub document: String,
    pub count: i64,
    /// Around the word's first occurrence.
    pub excerpt: String,
}

/// Stores a [`Posting`] for each word, and also writes the word with its documents and their counts.
pub fn index(params: &Params) -> Result<Job> {
    let job = params.job_id().to_owned();
    let found = jobs::map_lines(|line, out: &mut Output<String, Vec<Found>>| {
        let text = line.lossy();
        for (start, word) in words(&text).chain([(0, ANY_WORD.into())]) {
            out.emit(
                &word,
                vec![Found { document: line.file().into(), count: 1, excerpt: excerpt(&text, start) }],
            );
        }
        Ok(())
    });
    Ok(found.combine(join).reduce(move |word, lists, out: &mut Output<String, BTreeMap<String, i64>>| {
        let mut documents = Vec::new();
        lists.for_each(|list| join(&mut documents, list));
        if word != ANY_WORD {
            out.emit(&word, documents.iter().map(|found| (found.document.clone(), found.count)).collect());
        }
        out.store(&Key::named(word), &Posting { job: job.clone(), documents: best(documents) });
        Ok(())
    }))
}

/// Runs of letters and digits, in lower case, each with where it starts.
pub fn words(text: &str) -> impl Iterator<Item = (usize, String)> {
    let words = text.split(|character: char| !character.is_alphanumeric());
    words
        .filter(|word| (1..=WORD_BYTES_MAX).contains(&word.len()))
        .map(|word| (word.as_ptr().addr() - text.as_ptr().addr(), word.to_lowercase()))
}

fn excerpt(text: &str, word_start: usize) -> String {
    let start = text[..word_start].char_indices().nth_back(EXCERPT_CHARS / 3).map_or(0, |(start, _)| start);
    text[start..].chars().take(EXCERPT_CHARS).collect()
}

/// Values come in the order of the input, so those of one document are neighbours.
fn join(earlier: &mut Vec<Found>, later: Vec<Found>) {
    for found in later {
        match earlier.last_mut() {
            Some(last) if last.document == found.document => last.count += found.count,
            _ => earlier.push(found),
        }
    }
}

fn best(mut documents: Vec<Found>) -> Vec<Found> {
    documents.sort_by_key(|found| Reverse(found.count));
    documents.iter_mut().skip(EXCERPTS_MAX).for_each(|found| found.excerpt.clear());
    let mut size_bytes = 0;
    documents.retain(|found| {
        size_bytes += found.document.len() + found.excerpt.len() + 64;
        size_bytes <= POSTING_BYTES_MAX
    });
    documents
}
