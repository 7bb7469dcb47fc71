//! Reads a range of one of the platform's own tables.

use gale_bigtable::{Cell, RowRange, Scan, Table};
use gale_machine::Micros;

use crate::Result;

const ROWS_PER_SCAN: usize = 200;

/// The newest version of each cell, for as long as `each` gives true.
pub async fn visit(
    table: &Table,
    mut rows: RowRange,
    mut each: impl FnMut(&Cell) -> Result<bool>,
) -> Result<()> {
    loop {
        let page = table.scan(Scan { rows: &rows, at: Micros::MAX, rows_max: ROWS_PER_SCAN }).await?;
        for cell in &page.cells {
            if !each(cell)? {
                return Ok(());
            }
        }
        let Some(next) = page.resume_at else { return Ok(()) };
        rows.start = next;
        tokio::task::yield_now().await;
    }
}
