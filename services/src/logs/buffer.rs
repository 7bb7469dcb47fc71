//! An app's entries that are not stored yet, and its allowance for more.

use gale_machine::Micros;

use super::entry::FORMAT;
use super::{Entry, Event, Level, RequestId, Source};

const CELL_BYTES: usize = 64 << 10;
pub(super) const BURST_BYTES: i64 = 32 << 20;
/// One byte in this time is about 1 GiB a day.
const MICROS_PER_BYTE: Micros = 80;

#[derive(Default)]
pub(super) struct Buffer {
    cells: Vec<Vec<u8>>,
    dropped: u64,
    /// Each sort of entry has its own, so that neither traffic nor chatter can hide an error.
    allowances: [Allowance; 3],
    /// Since the node started.
    pub written_bytes: u64,
    /// Where its quota ends, on that count.
    pub written_bytes_max: Option<u64>,
    has_told_of_quota: bool,
}

#[derive(Default)]
struct Allowance {
    /// When it will be full again.
    full_at: Micros,
}

impl Buffer {
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty() && self.dropped == 0
    }

    pub fn push(&mut self, entry: &Entry) {
        let is_over_quota = self.written_bytes_max.is_some_and(|max| self.written_bytes >= max);
        if !std::mem::replace(&mut self.has_told_of_quota, is_over_quota) && is_over_quota {
            self.warn(
                entry.at,
                "the app has used up its quota of logs, so entries are dropped until midnight UTC".into(),
            );
        }
        if is_over_quota {
            return;
        }
        let sort = match entry.event {
            Event::Answered { .. } => 0,
            Event::Message { level: Level::Error, .. } => 1,
            Event::Message { .. } => 2,
        };
        let full_at = self.allowances[sort].full_at.max(entry.at);
        if full_at - entry.at >= BURST_BYTES * MICROS_PER_BYTE {
            self.dropped += 1;
        } else {
            let size_bytes = self.append(entry);
            self.allowances[sort].full_at = full_at + size_bytes as Micros * MICROS_PER_BYTE;
            self.written_bytes += size_bytes as u64;
        }
    }

    pub fn take(&mut self, now: Micros) -> Vec<Vec<u8>> {
        if self.dropped > 0 {
            let text =
                format!("{} entries were dropped, since the app logs more than its allowance", self.dropped);
            self.warn(now, text);
            self.dropped = 0;
        }
        std::mem::take(&mut self.cells)
    }

    fn warn(&mut self, at: Micros, text: String) {
        let event = Event::Message { level: Level::Warning, text: text.into() };
        self.append(&Entry { at, source: Source::default(), request: RequestId::default(), event });
    }

    /// Gives the entry's size.
    fn append(&mut self, entry: &Entry) -> usize {
        let cell = self.cells.pop_if(|cell| cell.len() < CELL_BYTES).unwrap_or_else(|| vec![FORMAT.version]);
        let start = cell.len();
        let cell = postcard::to_extend(entry, cell).expect("an entry has known lengths");
        let size_bytes = cell.len() - start;
        self.cells.push(cell);
        size_bytes
    }
}
