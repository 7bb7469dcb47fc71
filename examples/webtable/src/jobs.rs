//! Jobs that read the table, and write to it.

use axum::http::StatusCode;
use gale::jobs::{self, Job, Output, Params};
use gale::tables::{Change, Filter};
use gale::{Error, Result};

use crate::html;
use crate::pages::{ANCHOR, CONTENTS, COUNTS, PAGES, newest_of};

/// The pages whose newest version has the keyword in its text, and how often.
pub fn find(params: &Params) -> Result<Job> {
    let keyword = params.get::<String>("keyword")?.trim().to_lowercase();
    if keyword.is_empty() {
        return Err(Error::new(StatusCode::BAD_REQUEST, "the keyword is empty"));
    }
    let pages = jobs::map_rows(
        PAGES.scan().filter(newest_of(CONTENTS)),
        move |row, out: &mut Output<String, usize>| {
            let text = html::read(&row.cells[0].value).text.to_lowercase();
            let is_edge = |side: Option<char>| !side.is_some_and(char::is_alphanumeric);
            let is_whole = |(at, word): &(usize, &str)| {
                is_edge(text[..*at].chars().next_back()) && is_edge(text[at + word.len()..].chars().next())
            };
            match text.match_indices(&keyword).filter(is_whole).count() {
                0 => {}
                count => out.emit(row.key_text()?, count),
            }
            Ok(())
        },
    );
    Ok(pages.without_reduce())
}

/// Writes into each row how many pages link to it.
pub fn count_links(_: &Params) -> Result<Job> {
    let rows = PAGES.scan().filter(Filter::newest(1)).filter(Filter::strip_values());
    let counted = jobs::map_rows(rows, |row, out: &mut Output| {
        out.write(
            &PAGES,
            &row.key,
            Change::new().set(COUNTS, "links", row.family(ANCHOR).count().to_string()),
        );
        Ok(())
    });
    Ok(counted.without_reduce())
}
