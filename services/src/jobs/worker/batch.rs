//! Records on their way into the sandbox.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use gale_bigtable::wide::Row;
use gale_entities::Results;

use crate::error::quoted;

const NAMED_BYTES_MAX: usize = 200;

#[derive(Clone)]
pub enum Batch {
    Lines { file: String, offset: u64, text: Bytes },
    Entities { database: String, results: Arc<Results>, rows: Range<usize> },
    Rows { all: Arc<[Row]>, rows: Range<usize> },
    Pairs(Bytes),
}

impl Batch {
    /// Pairs are not counted.
    pub(super) fn records(&self) -> usize {
        match self {
            Self::Lines { text, .. } => {
                memchr::memchr_iter(b'\n', text).count()
                    + usize::from(text.last().is_some_and(|last| *last != b'\n'))
            }
            Self::Entities { rows, .. } | Self::Rows { rows, .. } => rows.len(),
            Self::Pairs(_) => 0,
        }
    }

    /// What comes before the record, the record alone, and what comes after it.
    pub(super) fn split_at(&self, place: usize) -> Option<[Self; 3]> {
        match self {
            Self::Lines { file, offset, text } => {
                let ends = memchr::memchr_iter(b'\n', text).map(|feed| feed + 1);
                let mut starts = std::iter::once(0).chain(ends).skip(place);
                let start = starts.next().filter(|start| *start < text.len())?;
                let end = starts.next().unwrap_or(text.len());
                Some([0..start, start..end, end..text.len()].map(|part| Self::Lines {
                    file: file.clone(),
                    offset: offset + part.start as u64,
                    text: text.slice(part),
                }))
            }
            Self::Entities { database, results, rows } => {
                let row = rows.clone().nth(place)?;
                let part =
                    |rows| Self::Entities { database: database.clone(), results: results.clone(), rows };
                Some([rows.start..row, row..row + 1, row + 1..rows.end].map(part))
            }
            Self::Rows { all, rows } => {
                let row = rows.clone().nth(place)?;
                Some(
                    [rows.start..row, row..row + 1, row + 1..rows.end]
                        .map(|rows| Self::Rows { all: all.clone(), rows }),
                )
            }
            Self::Pairs(_) => None,
        }
    }

    /// Of one record, for a message.
    pub(super) fn name(&self) -> String {
        match self {
            Self::Lines { file, offset, text } => name_line(file, *offset, text),
            Self::Entities { results, rows, .. } => {
                format!("the entity {}", results.rows[rows.start].found.entity.key)
            }
            Self::Rows { all, rows } => {
                format!("the row {}", quoted(&String::from_utf8_lossy(&all[rows.start].key)))
            }
            Self::Pairs(_) => "a pair".into(),
        }
    }
}

pub fn name_line(file: &str, offset: u64, line: &[u8]) -> String {
    let text = String::from_utf8_lossy(&line[..line.len().min(NAMED_BYTES_MAX)]);
    format!("the line at byte {offset} of {file}, {}", quoted(text.trim_end_matches(['\r', '\n'])))
}
