//! Reads a log backwards, and keeps the entries that match.

use gale_bigtable::{Result, RowRange, Scan};
use gale_entities::OwnerId;
use gale_machine::Micros;

use super::{Entry, Event, KEPT_FOR, Level, Logs, RequestId, entry, peers, rows_at};

/// A search stops going back once it has this much,
const FOUND_BYTES_MAX: usize = 8 << 20;
/// or has read this much.
const READ_BYTES_MAX: usize = 64 << 20;
const ROWS_PER_SCAN: usize = 64;
/// A row is dated when its entries are gathered, which is far less than this after they are written.
const GATHERED_WITHIN: Micros = 10_000_000;

#[derive(Default)]
pub struct Search {
    /// The `position` of an earlier answer.
    pub after: Micros,
    /// The `unsearched` of an earlier answer.
    pub through: Option<Micros>,
    pub count: usize,
    pub since: Option<Micros>,
    pub until: Option<Micros>,
    /// At least this. A request's line is an error if its status is a 5xx, and otherwise info.
    pub level: Option<Level>,
    pub only_requests: bool,
    pub service: Option<String>,
    pub version: Option<String>,
    pub request: Option<RequestId>,
    pub text: Option<String>,
}

/// The end of a log, oldest entry first.
pub struct Tail {
    pub entries: Vec<Entry<'static>>,
    /// Pass this as `after` to get what comes next.
    pub position: Micros,
    /// The search gave up before it had enough. Pass this as `through` to go on.
    pub unsearched: Option<Micros>,
}

/// A tail in the making, newest entry first.
struct Gathered<'a> {
    search: &'a Search,
    tail: Tail,
    found_bytes: usize,
    read_bytes: usize,
    last_row_at: Micros,
}

impl Logs {
    /// The last `count` entries that came after the position.
    pub async fn tail(&self, owner: OwnerId, after: Micros, count: usize) -> Result<Tail> {
        self.search(owner, &Search { after, count, ..Search::default() }).await
    }

    /// It sees everything that any node has written until now.
    pub async fn search(&self, owner: OwnerId, search: &Search) -> Result<Tail> {
        let shared = &self.shared;
        let kept_from = shared.now() - KEPT_FOR.as_micros() as Micros;
        let after = search.after.max(kept_from).max(search.since.map_or(0, |since| since.saturating_sub(1)));
        let tail = Tail { entries: Vec::new(), position: after, unsearched: None };
        let mut gathered = Gathered { search, tail, found_bytes: 0, read_bytes: 0, last_row_at: 0 };
        let latest =
            search.until.map(|until| until.saturating_add(GATHERED_WITHIN)).into_iter().chain(search.through);
        let cut = latest.fold(peers::flush_all(shared.table.bigtable().cluster()).await, Micros::min);
        let backlog = shared.flush().await;
        for unstored in backlog.rows_of(owner).rev().filter(|row| row.at > after && row.at <= cut) {
            gathered.add(unstored.at, &unstored.cell)?;
        }
        let newest = backlog.stored_through().min(cut).max(after);
        let mut rows = RowRange { start: rows_at(owner, newest), end: Some(rows_at(owner, after)) };
        drop(backlog);
        while !gathered.is_done() {
            let page =
                shared.table.scan(Scan { rows: &rows, at: Micros::MAX, rows_max: ROWS_PER_SCAN }).await?;
            page.cells.iter().try_for_each(|cell| gathered.add(cell.timestamp(), cell.value()))?;
            let Some(next) = page.resume_at else { break };
            rows.start = next;
            tokio::task::yield_now().await;
        }
        let mut tail = gathered.tail;
        // Rows of different nodes overlap in time.
        tail.entries.sort_by_key(|entry| std::cmp::Reverse(entry.at));
        tail.entries.truncate(search.count);
        tail.entries.reverse();
        Ok(tail)
    }
}

impl Gathered<'_> {
    fn is_done(&self) -> bool {
        let has_enough = self.tail.entries.len() >= self.search.count || self.found_bytes >= FOUND_BYTES_MAX;
        self.tail.unsearched.is_some() || (has_enough && self.read_bytes > 0)
    }

    fn add(&mut self, at: Micros, cell: &[u8]) -> Result<()> {
        if self.is_done() {
            return Ok(());
        } else if self.read_bytes >= READ_BYTES_MAX && at != self.last_row_at {
            self.tail.unsearched = Some(at);
            return Ok(());
        }
        for entry in entry::decode_all(cell)?.into_iter().rev().filter(|entry| self.search.matches(entry)) {
            self.found_bytes += text_of(&entry.event).len();
            self.tail.entries.push(entry);
        }
        (self.tail.position, self.last_row_at) = (self.tail.position.max(at), at);
        self.read_bytes += cell.len();
        Ok(())
    }
}

impl Search {
    fn matches(&self, Entry { at, source, request, event }: &Entry) -> bool {
        let level = match event {
            Event::Message { .. } if self.only_requests => return false,
            Event::Message { level, .. } => *level,
            Event::Answered { status: 500.., .. } => Level::Error,
            Event::Answered { .. } => Level::Info,
        };
        self.since.is_none_or(|since| *at >= since)
            && self.until.is_none_or(|until| *at < until)
            && self.level.is_none_or(|least| level >= least)
            && self.service.as_ref().is_none_or(|service| *service == source.service)
            && self.version.as_ref().is_none_or(|version| *version == source.version)
            && self.request.is_none_or(|id| id == *request)
            && self.text.as_ref().is_none_or(|text| text_of(event).contains(text))
    }
}

fn text_of<'a>(event: &'a Event) -> &'a str {
    let (Event::Message { text, .. } | Event::Answered { path: text, .. }) = event;
    text
}
