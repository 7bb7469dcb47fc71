//! Reads every cell of a tablet, in parts that may end inside a row, so that no row is too wide for it.

use bytes::Bytes;
use gale_chubby::Patience;
use gale_machine::Micros;
use serde::{Deserialize, Serialize};

use super::scan::bytes_to_read_a_cell;
use super::sieve::Families;
use super::snapshot::Snapshot;
use super::{Row, RowCell, WideTable};
use crate::cell::Position;
use crate::merge::Merge;
use crate::router::patiently;
use crate::server::Server;
use crate::shadow::{Seen, Shadow};
use crate::tablet::Tablet;
use crate::{Column, Result, RowRange};

/// A part ends after the cell that takes it past this, or after the row that takes it past the next.
const PART_BYTES: usize = if cfg!(test) { 1 << 8 } else { 1 << 20 };
const CELLS_SEEN_MAX: usize = 1 << 17;

/// Where a part begins.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bookmark {
    pub row: Vec<u8>,
    /// The family, qualifier and timestamp of its first cell, unless it has the whole row.
    cell: Option<(u16, Vec<u8>, Micros)>,
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    pub rows: Vec<Row>,
    /// `None` at the end of the tablet.
    pub next: Option<Bookmark>,
}

impl Bookmark {
    pub fn at(row: Vec<u8>) -> Self {
        Self { row, cell: None }
    }
}

impl Part {
    /// Of the keys and values, with a row's key once for each cell.
    fn size_bytes(&self) -> u64 {
        let of_row = |row: &Row| -> usize {
            row.cells.iter().map(|cell| row.key.len() + cell.qualifier.len() + cell.value.len()).sum()
        };
        self.rows.iter().map(of_row).sum::<usize>() as u64
    }
}

pub async fn read_part(snapshot: Snapshot<'_>, tablet: &RowRange, start: Bookmark) -> Result<Part> {
    let (schema, sources) = (&snapshot.layers.schema, snapshot.sources(None, Families::MAX));
    let (mut merge, mut shadow) =
        (Merge::starting_at(sources, Position::row_start(&start.row)).await?, Shadow::default());
    let first =
        start.cell.as_ref().map(|(family, qualifier, at)| (Column { family: *family, qualifier }, *at));
    if let Some((column, at)) = first {
        snapshot.skip_to_version(&mut merge, &mut shadow, &start.row, column, at).await?;
    }
    let (mut rows, mut key) = (Vec::<Row>::new(), Bytes::copy_from_slice(&start.row));
    let (mut size_bytes, mut cells_seen) = (0, 0);
    while let Some(cell) = merge.current().filter(|cell| tablet.contains(cell.row())) {
        if cell.row() != key {
            if cells_seen >= CELLS_SEEN_MAX {
                return Ok(Part { rows, next: Some(Bookmark::at(cell.row().into())) });
            }
            key = Bytes::copy_from_slice(cell.row());
            shadow.enter_row();
        }
        let (column, timestamp) = (cell.column(), cell.timestamp());
        let was_given =
            key == start.row && first.is_some_and(|(first, at)| column == first && timestamp > at);
        if snapshot.shows(cell.sequence())
            && shadow.judge(cell) == Seen::Value
            && let Some(family) = schema.index_of(column.family).filter(|_| !was_given)
        {
            if size_bytes >= PART_BYTES {
                let cell = Some((column.family, column.qualifier.into(), timestamp));
                return Ok(Part { rows, next: Some(Bookmark { row: key.into(), cell }) });
            } else if rows.last().is_none_or(|row| row.key != key) {
                rows.push(Row { key: key.clone(), cells: Vec::new() });
            }
            let [qualifier, value] = [column.qualifier, cell.value()].map(Bytes::copy_from_slice);
            size_bytes += size_of::<RowCell>() + key.len() + qualifier.len() + value.len();
            let (family, label) = (schema.families[family].name.clone(), None);
            rows.last_mut().expect("it has this row").cells.push(RowCell {
                family,
                qualifier,
                timestamp,
                value,
                label,
            });
        }
        cells_seen += 1;
        merge.advance().await?;
        tokio::task::consume_budget().await;
    }
    Ok(Part { rows, next: None })
}

/// Gives the part's size, and where the table's next one begins.
pub async fn measure_part(
    server: &Server,
    tablet: &Tablet,
    start: Bookmark,
) -> Result<(u64, Option<Bookmark>)> {
    let (_room, layers) = (server.workspace_for(bytes_to_read_a_cell(tablet)).await?, tablet.layers());
    let part = read_part(Snapshot::new(server, tablet, &layers), &tablet.rows, start).await?;
    Ok((part.size_bytes(), part.next.or(tablet.rows.end.clone().map(Bookmark::at))))
}

impl WideTable {
    /// Of the keys and values of all its cells, before compression. It reads them all.
    pub async fn size_bytes(&self) -> Result<u64> {
        let (mut total, mut next) = (0, Some(Bookmark::default()));
        while let Some(start) = next {
            let ask = || {
                self.router().call(self.name(), &start.row, |server| {
                    server.measure(self.place(&start.row), start.clone())
                })
            };
            let size_bytes;
            (size_bytes, next) = patiently(Patience::FAILOVER, ask).await?;
            total += size_bytes;
        }
        Ok(total)
    }
}
