//! Walks forwards through the rows that share a prefix, a page at a time.

use std::collections::VecDeque;

use gale_bigtable::{Cell, RowRange};

use crate::view::View;
use crate::{Cost, Result, ordered};

/// Pages start again at the least after a jump, and double while they are read through.
pub const PAGE_ROWS_MIN: usize = 16;
const PAGE_ROWS_MAX: usize = 1024;

pub struct Scanner {
    prefix_bytes: usize,
    unread: RowRange,
    page: VecDeque<Cell>,
    page_rows: usize,
    has_read: bool,
}

/// Each holds what follows the prefix in a row's key.
pub enum Next<'a> {
    Row(&'a [u8]),
    /// A page held only deleted rows. Nothing lies before this.
    Gap(&'a [u8]),
    End,
}

impl Scanner {
    pub fn new(prefix: &[u8], endings: std::ops::Range<&[u8]>, rows_wanted: usize) -> Self {
        let unread =
            RowRange { start: [prefix, endings.start].concat(), end: Some([prefix, endings.end].concat()) };
        let page_rows = rows_wanted.clamp(1, PAGE_ROWS_MAX);
        Self { prefix_bytes: prefix.len(), unread, page: VecDeque::new(), page_rows, has_read: false }
    }

    pub fn over(prefix: &[u8]) -> Self {
        Self::new(prefix, &[]..ordered::END, 1)
    }

    /// The cell of the row that the last seek found.
    pub fn cell(&self) -> &Cell {
        self.page.front().expect("the caller found a row")
    }

    /// The first row whose key ends in `ending` or later. It reads at most one page.
    pub async fn seek(&mut self, view: &View<'_>, ending: &[u8], cost: &mut Cost) -> Result<Next<'_>> {
        let at = self.prefix_bytes;
        while self.page.front().is_some_and(|cell| &cell.row()[at..] < ending) {
            self.page.pop_front();
        }
        if self.page.is_empty() {
            let is_jump = &self.unread.start[at..] < ending;
            if is_jump {
                self.unread.start.truncate(at);
                self.unread.start.extend_from_slice(ending);
            }
            if !self.is_finished() {
                self.read_page(view, is_jump, cost).await?;
            }
        }
        Ok(match self.page.front() {
            Some(cell) => Next::Row(&cell.row()[at..]),
            None if self.is_finished() => Next::End,
            None => Next::Gap(&self.unread.start[at..]),
        })
    }

    /// As `seek`, however many deleted rows are in the way. Says whether there is a row.
    pub async fn seek_across_gaps(
        &mut self,
        view: &View<'_>,
        ending: &[u8],
        cost: &mut Cost,
    ) -> Result<bool> {
        loop {
            match self.seek(view, ending, cost).await? {
                Next::Row(_) => return Ok(true),
                Next::End => return Ok(false),
                Next::Gap(_) => tokio::task::yield_now().await,
            }
        }
    }

    async fn read_page(&mut self, view: &View<'_>, is_jump: bool, cost: &mut Cost) -> Result<()> {
        if std::mem::replace(&mut self.has_read, true) {
            self.page_rows = if is_jump { 0 } else { 2 * self.page_rows }.clamp(PAGE_ROWS_MIN, PAGE_ROWS_MAX);
        }
        let page = view.scan(&self.unread, self.page_rows).await?;
        // A page with no cells may still have passed over many that are too new or were erased.
        let passed_over = if page.resume_at.is_some() { self.page_rows } else { 0 };
        cost.index_entries += page.cells.len().max(passed_over) as u64;
        self.page = page.cells.into();
        self.page.retain(|cell| !cell.value().is_empty());
        self.unread.start = page.resume_at.or_else(|| self.unread.end.clone()).unwrap_or_default();
        Ok(())
    }

    fn is_finished(&self) -> bool {
        Some(&self.unread.start) >= self.unread.end.as_ref()
    }
}
