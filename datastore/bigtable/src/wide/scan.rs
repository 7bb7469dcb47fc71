//! A tablet server's part in a read: filtered rows of one tablet, all as of one moment.

use std::cmp::Reverse;

use bytes::Bytes;
use gale_machine::Micros;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;

use super::limits::{KEY_BYTES_MAX, ROW_BYTES_MAX};
use super::sieve::{Candidate, Families, Sieve, Skip};
use super::snapshot::Snapshot;
use super::{Filter, Row, RowCell, require};
use crate::cell::{CellRef, Position};
use crate::merge::Merge;
use crate::server::Server;
use crate::shadow::{Seen, Shadow};
use crate::tablet::Tablet;
use crate::{Column, Result, RowRange};

/// A portion ends after the row that takes it past either of these.
const PORTION_BYTES: usize = 1 << 20;
const PORTION_EFFORT: usize = 1 << 17;
/// A reader that has this much of one row takes room for all that it could come to.
const WIDE_ROW_BYTES: usize = 4 << 20;
/// A unit of effort is a cell, a step of a filter, or this many bytes that were passed over.
const BYTES_PER_EFFORT: usize = 128;
const EFFORT_PER_SEEK: usize = 16;
const EFFORT_BETWEEN_YIELDS: usize = 1 << 13;

#[derive(Clone, Serialize, Deserialize)]
pub struct Portion {
    /// Apart, and in the order of reading.
    pub ranges: Vec<RowRange>,
    pub is_reversed: bool,
    pub filter: Filter,
    pub families: Option<Vec<String>>,
    pub rows_max: u64,
}

#[derive(Serialize, Deserialize)]
pub struct PortionRead {
    pub rows: Vec<Row>,
    pub ranges_done: usize,
    /// What is left of the next range, if it was begun.
    pub rest: Option<RowRange>,
}

/// The tablet must have the row that the first range is read from.
pub async fn read_portion(server: &Server, tablet: &Tablet, portion: &Portion) -> Result<PortionRead> {
    tablet.traffic.count();
    let room = server.workspace_for(bytes_to_read_a_cell(tablet)).await?;
    let layers = tablet.layers();
    let snapshot = Snapshot::new(server, tablet, &layers);
    let read = async {
        let mut reader = Reader::new(snapshot, &portion.filter, portion.families.as_deref())?;
        reader.room = room;
        reader.read(&tablet.rows, portion).await
    }
    .await;
    server.confirm().await.and(read)
}

/// At worst: as it is stored, as it is decoded, and as it is given.
pub fn bytes_to_read_a_cell(tablet: &Tablet) -> usize {
    Some(tablet.layers.borrow().largest_piece_bytes())
        .filter(|bytes| *bytes > 2 * PORTION_BYTES)
        .map_or(0, |bytes| 3 * bytes)
}

pub async fn passes_any_cell(
    snapshot: Snapshot<'_>,
    key: &[u8],
    filter: &Filter,
    families: Option<&[String]>,
) -> Result<bool> {
    let mut reader = Reader::new(snapshot, filter, families)?;
    reader.wants_any_cell = true;
    let mut merge =
        Merge::starting_at(snapshot.sources(Some(key), reader.families), Position::row_start(key)).await?;
    Ok(reader.read_row(&mut merge, Bytes::copy_from_slice(key)).await?.is_some())
}

struct Reader<'a> {
    snapshot: Snapshot<'a>,
    sieve: Sieve,
    shadow: Shadow,
    families: Families,
    wants_any_cell: bool,
    /// It takes room once at most, so that no two readers wait for each other.
    room: Option<OwnedSemaphorePermit>,
    effort: usize,
    yielded_at: usize,
    rows: Vec<Row>,
    size_bytes: usize,
}

impl<'a> Reader<'a> {
    fn new(snapshot: Snapshot<'a>, filter: &Filter, readable: Option<&[String]>) -> Result<Self> {
        let known = &snapshot.layers.schema.families;
        let sieve = Sieve::new(filter, known)?;
        let is_readable = |index: &usize| {
            readable.is_none_or(|names| names.iter().any(|name| **name == *known[*index].name))
        };
        let families =
            sieve.families & (0..known.len()).filter(is_readable).fold(0, |all, index| all | 1 << index);
        Ok(Self {
            snapshot,
            sieve,
            shadow: Shadow::default(),
            families,
            wants_any_cell: false,
            room: None,
            effort: 0,
            yielded_at: 0,
            rows: vec![],
            size_bytes: 0,
        })
    }

    async fn read(&mut self, tablet: &RowRange, portion: &Portion) -> Result<PortionRead> {
        let (mut ranges_done, mut rest) = (0, None);
        for range in &portion.ranges {
            if self.is_full(portion) {
                break;
            } else if range.is_one_row() && tablet.contains(&range.start) {
                self.read_forwards(range, portion).await?;
                ranges_done += 1;
                continue;
            }
            let Some(own) = range.overlap(tablet) else { break };
            rest = if portion.is_reversed {
                let end = Box::pin(self.read_backwards(&own, portion)).await?;
                Some(RowRange { start: range.start.clone(), end: Some(end) })
            } else {
                let start = self.read_forwards(&own, portion).await?.or(own.end);
                start.map(|start| RowRange { start, end: range.end.clone() })
            };
            rest = rest.filter(|rest| !rest.is_empty());
            if rest.is_some() {
                break;
            }
            ranges_done += 1;
        }
        Ok(PortionRead { rows: std::mem::take(&mut self.rows), ranges_done, rest })
    }

    fn is_full(&self, portion: &Portion) -> bool {
        self.rows.len() as u64 >= portion.rows_max
            || self.size_bytes >= PORTION_BYTES
            || self.effort >= PORTION_EFFORT
    }

    /// Gives the first row that it left unread.
    async fn read_forwards(&mut self, range: &RowRange, portion: &Portion) -> Result<Option<Vec<u8>>> {
        let only_row = range.is_one_row().then_some(&range.start[..]);
        let sources = self.snapshot.sources(only_row, self.families);
        let seeks = sources.len();
        let mut merge = Merge::starting_at(sources, Position::row_start(&range.start)).await?;
        while let Some(key) = merge.current().map(|cell| cell.row()).filter(|key| range.contains(key)) {
            if self.is_full(portion) {
                return Ok(Some(key.into()));
            }
            let key = Bytes::copy_from_slice(key);
            let row = self.read_row(&mut merge, key).await?;
            self.give(row);
        }
        // Only now, so that a range that is begun gives its first row.
        self.effort += seeks * EFFORT_PER_SEEK;
        Ok(None)
    }

    /// Gives the row from which on it has read all.
    async fn read_backwards(&mut self, range: &RowRange, portion: &Portion) -> Result<Vec<u8>> {
        let mut merge = Merge::of(self.snapshot.sources(None, self.families));
        let mut end = range.end.clone().unwrap_or_else(after_every_key);
        while let Some(key) = merge.row_before(&end).await?.filter(|key| *key >= range.start) {
            if self.is_full(portion) {
                return Ok(end);
            }
            merge.seek(Position::row_start(&key)).await?;
            let row = self.read_row(&mut merge, Bytes::copy_from_slice(&key)).await?;
            self.give(row);
            (end, self.effort) = (key, self.effort + EFFORT_PER_SEEK);
        }
        Ok(range.start.clone())
    }

    fn give(&mut self, row: Option<Row>) {
        self.size_bytes += row.as_ref().map_or(0, Row::size_bytes);
        self.rows.extend(row);
    }

    /// Takes the merge from the start of the row to its end.
    async fn read_row(&mut self, merge: &mut Merge<'_>, key: Bytes) -> Result<Option<Row>> {
        let mut cells = Vec::with_capacity(1);
        self.sieve.enter_row();
        while !self.sieve.begin_pass() {
            self.pass(merge, &key, &mut cells).await?;
            merge.seek(Position::row_start(&key)).await?;
        }
        self.pass(merge, &key, &mut cells).await?;
        Ok((!cells.is_empty()).then_some(Row { key, cells }))
    }

    async fn pass(&mut self, merge: &mut Merge<'_>, key: &[u8], cells: &mut Vec<RowCell>) -> Result<()> {
        self.shadow.enter_row();
        let (mut row_bytes, mut sought_in_column) = (0, 0);
        while let Some(cell) = merge.current().filter(|cell| cell.row() == key) {
            self.effort += 1 + cell.encoded().len() / BYTES_PER_EFFORT;
            let skip = match self.snapshot.shows(cell.sequence()) && self.shadow.judge(cell) == Seen::Value {
                true => self.sift(cell, cells, &mut row_bytes)?,
                false => Skip::Nothing,
            };
            let column = self.shadow.column();
            let start_of =
                |family, qualifier| Position::before(key, Column { family, qualifier }, Micros::MAX);
            match &skip {
                Skip::ToVersion(Reverse(time)) if sought_in_column != self.shadow.columns_entered => {
                    sought_in_column = self.shadow.columns_entered;
                    merge.advance().await?;
                    merge.skip_values_to(Position::before(key, column, *time)).await?;
                }
                Skip::Nothing | Skip::ToVersion(_) => merge.advance().await?,
                Skip::Column => merge.step_to(Position::after(key, column)).await?,
                Skip::ToQualifier(qualifier) => merge.step_to(start_of(column.family, qualifier)).await?,
                Skip::Family => merge.step_to(start_of(column.family + 1, b"")).await?,
                Skip::Row => merge.step_to(start_of(u16::MAX, b"")).await?,
            }
            if self.effort - self.yielded_at >= EFFORT_BETWEEN_YIELDS {
                self.yielded_at = self.effort;
                tokio::task::yield_now().await;
                if row_bytes > WIDE_ROW_BYTES && self.room.is_none() {
                    self.room = self.snapshot.server.workspace_for(ROW_BYTES_MAX).await?;
                }
            }
        }
        Ok(())
    }

    fn sift(&mut self, cell: CellRef, cells: &mut Vec<RowCell>, row_bytes: &mut usize) -> Result<Skip> {
        let (schema, Column { family, qualifier }) = (&self.snapshot.layers.schema, cell.column());
        let Some(index) = schema.index_of(family).filter(|index| self.families >> index & 1 != 0) else {
            return Ok(Skip::Family);
        };
        let (key, timestamp, value) = (cell.row(), cell.timestamp(), cell.value());
        let column_number = self.shadow.columns_entered;
        let candidate = Candidate { key, family: 1 << index, qualifier, column_number, timestamp, value };
        let (copies, skip) = self.sieve.sift(candidate, &mut self.effort)?;
        for copy in copies {
            let value = if copy.is_stripped || self.wants_any_cell { &[] } else { value };
            *row_bytes += size_of::<RowCell>() + qualifier.len() + value.len();
            require(*row_bytes <= ROW_BYTES_MAX, || {
                let (key, most) = (key[..key.len().min(100)].escape_ascii(), ROW_BYTES_MAX >> 20);
                format!("row `{key}` has over {most} MiB to give; read it in parts, with a filter")
            })?;
            // Copied, since a shared cell would keep its whole block or log record in memory.
            cells.push(RowCell {
                family: schema.families[index].name.clone(),
                qualifier: Bytes::copy_from_slice(qualifier),
                timestamp,
                value: Bytes::copy_from_slice(value),
                label: copy.label.clone(),
            });
        }
        Ok(if self.wants_any_cell && !cells.is_empty() { Skip::Row } else { skip })
    }
}

/// After every row and every edge of a tablet.
pub fn after_every_key() -> Vec<u8> {
    vec![u8::MAX; KEY_BYTES_MAX + 2]
}
