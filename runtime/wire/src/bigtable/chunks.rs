//! Rows as the chunks of `ReadRows`, a response at a time.
//!
//! Google's Python client needs a row key in the first chunk of each response, and its Go client
//! refuses one inside a cell. So a cell is never split, and a wide row's key is repeated.

use std::iter::Peekable;
use std::sync::Arc;
use std::vec::IntoIter;

use bytes::Bytes;
use gale_services::tables::{Row, RowCell, Rows};
use prost::Message;

use super::proto::ReadRowsResponse;
use super::proto::read_rows_response::{CellChunk, cell_chunk};
use crate::Result;
use crate::status::of_service;

/// A response ends with the cell that takes it past this.
const RESPONSE_BYTES: usize = 64 << 10;

pub struct Chunker {
    source: Rows,
    rows: IntoIter<Row>,
    key: Bytes,
    cells: Peekable<IntoIter<RowCell>>,
    /// `None` at the start of a row or a response.
    last_column: Option<(Arc<str>, Bytes)>,
}

impl Chunker {
    pub fn new(source: Rows) -> Self {
        let (rows, key, last_column) = Default::default();
        Self { source, rows, key, cells: IntoIter::default().peekable(), last_column }
    }

    pub async fn next(&mut self) -> Result<Option<ReadRowsResponse>> {
        let (mut chunks, mut size_bytes) = (Vec::new(), 0);
        self.last_column = None;
        while size_bytes < RESPONSE_BYTES {
            if let Some(chunk) = self.next_chunk() {
                size_bytes += chunk.encoded_len();
                chunks.push(chunk);
            } else if !chunks.is_empty() {
                // The next row may be long in coming.
                break;
            } else if let Some(rows) = self.source.next().await.map_err(of_service)? {
                self.rows = rows.into_iter();
            } else {
                return Ok(None);
            }
        }
        Ok(Some(ReadRowsResponse { chunks }))
    }

    fn next_chunk(&mut self) -> Option<CellChunk> {
        if self.cells.peek().is_none() {
            let Row { key, cells } = self.rows.next()?;
            (self.key, self.cells, self.last_column) = (key, cells.into_iter().peekable(), None);
        }
        let RowCell { family, qualifier, timestamp, value, label } = self.cells.next()?;
        let last = self.last_column.replace((family.clone(), qualifier.clone()));
        let row_key = if last.is_none() { self.key.clone() } else { Bytes::new() };
        let same_family = last.filter(|(last, _)| *last == family);
        Some(CellChunk {
            row_key,
            family_name: same_family.is_none().then(|| family.to_string()),
            qualifier: same_family.is_none_or(|(_, last)| last != qualifier).then(|| qualifier.into()),
            timestamp_micros: timestamp,
            labels: label.iter().map(ToString::to_string).collect(),
            value,
            row_status: self.cells.peek().is_none().then_some(cell_chunk::RowStatus::CommitRow(true)),
        })
    }
}
