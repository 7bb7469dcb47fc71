//! Group commit. One task logs all the batches that are waiting with one append, and so one sync,
//! applies them to the memtables, and only then answers their callers.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use bytes::Bytes;
use gale_gfs::{FileWriter, Urgency};
use gale_trace::Context;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};

use super::Server;
use super::gathering::{Gathering, LINGER_MAX};
use crate::cell::Sequence;
use crate::log::{self, Kind};
use crate::protocol::Authority;
use crate::tablet::Tablet;
use crate::{Error, Result};

/// A group stops growing here, so that a small batch does not wait behind many large ones.
const GROUP_BYTES: usize = 4 << 20;
/// What has been in the log this long is flushed, so that the log can go.
pub const LOG_AGE_MAX: Duration = Duration::from_secs(600);

type Parts = Vec<(Arc<Tablet>, Bytes)>;
type Reply = oneshot::Sender<Result<()>>;

/// An empty one succeeds once every earlier one is visible, or never will be.
#[derive(Default)]
pub struct Submission {
    pub parts: Parts,
    pub authority: Option<Authority>,
    /// Its share of the bound on queued bytes, and its row locks, which outlast a caller that leaves.
    pub _held: Vec<OwnedSemaphorePermit>,
    /// Gets a new memtable afterwards.
    pub freeze: Option<Arc<Tablet>>,
    pub trace: Context,
}

pub struct Queued {
    submission: Submission,
    reply: Reply,
    is_taken: Arc<AtomicBool>,
}

pub struct Log {
    queue: mpsc::UnboundedSender<Queued>,
    gathering: Gathering,
    /// Oldest first, each with the last sequence in it.
    pub closed_files: watch::Sender<VecDeque<(String, Sequence)>>,
    /// A batch that has been answered may yet become visible.
    pub is_in_doubt: AtomicBool,
}

impl Log {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Queued>) {
        let (queue, submissions) = mpsc::unbounded_channel();
        (
            Self {
                queue,
                gathering: Gathering::default(),
                closed_files: watch::Sender::default(),
                is_in_doubt: false.into(),
            },
            submissions,
        )
    }

    pub async fn submit(&self, submission: Submission) -> Result<()> {
        let (reply, outcome) = oneshot::channel();
        let stopped = || "the tablet server has stopped".into();
        let call = self.gathering.call_later();
        let queued = Queued { submission, reply, is_taken: call.is_taken.clone() };
        self.queue.send(queued).map_err(|_| Error::Elsewhere(stopped()))?;
        tokio::task::yield_now().await;
        drop(call);
        outcome.await.unwrap_or_else(|_| Err(Error::OutcomeUnknown(stopped())))
    }
}

struct LogFile {
    path: String,
    writer: FileWriter,
    made_at: Duration,
}

/// Batches as they were sent to the log.
struct Group {
    bytes: Bytes,
    file_offset: u64,
    /// The tablet of each part of each batch, with the part's place in `bytes`.
    batches: Vec<Vec<(Arc<Tablet>, Range<usize>)>>,
}

pub struct Committer {
    server: Arc<Server>,
    kind: Kind,
    last_sequence: Sequence,
    file: Option<LogFile>,
    files_made: u64,
    /// A group whose append failed. Nothing is logged until we know how much of it is durable.
    in_doubt: Option<Group>,
}

impl Committer {
    pub fn new(server: Arc<Server>, kind: Kind) -> Self {
        Self { server, kind, last_sequence: 0, file: None, files_made: 0, in_doubt: None }
    }

    pub async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Queued>) {
        let (server, mut answered_at) = (self.server.clone(), Instant::now());
        let gathering = &server.log(self.kind).gathering;
        while let Some(first) = queue.recv().await {
            let came_promptly = answered_at.elapsed() < LINGER_MAX;
            gathering.until_called().await;
            let (mut first, mut group, mut group_bytes) = (Some(first), Vec::new(), 0);
            while group_bytes < GROUP_BYTES
                && let Some(Queued { submission, reply, is_taken }) =
                    first.take().or_else(|| queue.try_recv().ok())
            {
                is_taken.store(true, SeqCst);
                match submission
                    .parts
                    .iter()
                    .try_for_each(|(tablet, _)| tablet.admit(submission.authority.as_ref()))
                {
                    Ok(()) => {
                        group_bytes += submission.parts.iter().map(|(_, cells)| cells.len()).sum::<usize>();
                        group.push((submission, reply));
                    }
                    refusal => _ = reply.send(refusal),
                }
            }
            if group_bytes >= GROUP_BYTES {
                // Some that it has left may have called already.
                gathering.call_now();
            }
            let is_one_writers_loop = came_promptly && group.len() == 1;
            let outcome = trace_of(&group).cover(self.commit(&group, group_bytes)).await;
            for (index, (submission, reply)) in group.into_iter().enumerate() {
                let full =
                    submission.parts.iter().map(|(tablet, _)| tablet).filter(|tablet| self.is_full(tablet));
                full.chain(&submission.freeze).for_each(|tablet| self.freeze(tablet));
                let _ = reply.send(match &outcome {
                    Err(Failure { committed, error }) if index >= *committed => Err(error.clone()),
                    _ => Ok(()),
                });
            }
            answered_at = Instant::now();
            if is_one_writers_loop {
                gathering.linger();
            }
        }
    }

    /// Succeeds once no earlier write is in doubt.
    async fn settle(&mut self) -> Result<usize> {
        let (Some(group), Some(file)) = (&self.in_doubt, &mut self.file) else { return Ok(0) };
        let durable_bytes = (file.writer.settle().await? - group.file_offset) as usize;
        let committed = group.apply(durable_bytes);
        self.in_doubt = None;
        self.server.log(self.kind).is_in_doubt.store(false, SeqCst);
        if durable_bytes > 0 {
            // It may end inside a record, which nothing may follow.
            self.close_file(false).await;
        }
        Ok(committed)
    }

    async fn commit(
        &mut self,
        batches: &[(Submission, Reply)],
        size_bytes: usize,
    ) -> std::result::Result<(), Failure> {
        self.settle().await?;
        if let Some(file) = &self.file {
            let is_old = self.elapsed() - file.made_at >= LOG_AGE_MAX;
            if is_old || file.writer.size() >= self.server.settings.log_file_bytes {
                self.close_file(is_old).await;
            }
        }
        if size_bytes == 0 {
            return Ok(());
        }
        let file = match self.file.take() {
            Some(file) => file,
            None => self.create_file().await?,
        };
        let writer = &mut self.file.insert(file).writer;
        let group = Group::encode(batches, size_bytes, writer.size(), &mut self.last_sequence);
        let Err(error) = writer.append(group.bytes.clone()).await else {
            group.apply(group.bytes.len());
            return Ok(());
        };
        self.in_doubt = Some(group);
        self.server.log(self.kind).is_in_doubt.store(true, SeqCst);
        match self.settle().await {
            Ok(committed) => Err(Failure { committed, error: error.into() }),
            Err(_) => Err(Error::OutcomeUnknown(error.to_string()).into()),
        }
    }

    async fn create_file(&mut self) -> Result<LogFile> {
        self.files_made += 1;
        let tenure = &self.server.tenure;
        let path = format!("{}{:016x}", self.kind.folder(tenure.id), self.files_made);
        let urgency = if self.kind == Kind::Metadata { Urgency::Essential } else { Urgency::Ordinary };
        // Fenced, or a deposed server could log to a file that its successor never listed.
        let writer = self.server.gfs.create(&path, Some(&tenure.sequencer), urgency).await?;
        Ok(LogFile { path, writer, made_at: self.elapsed() })
    }

    async fn close_file(&mut self, flush_all: bool) {
        let Some(file) = self.file.take() else { return };
        if let Err(error) = file.writer.finish().await {
            tracing::warn!("cannot seal {}, which recovery will do if it is needed: {error}", file.path);
        }
        let closed = &self.server.log(self.kind).closed_files;
        // A quiet tablet would otherwise keep old log files for ever.
        let due_through =
            if flush_all { self.last_sequence } else { closed.borrow().back().map_or(0, |(_, last)| *last) };
        for tablet in self.server.tablets_of(self.kind) {
            if tablet.layers().active.first_sequence().is_some_and(|first| first <= due_through) {
                tablet.freeze();
            }
        }
        closed.send_modify(|closed| closed.push_back((file.path, self.last_sequence)));
        self.server.flush_wanted.notify_one();
    }

    fn is_full(&self, tablet: &Tablet) -> bool {
        tablet.layers.borrow().active.size_bytes() >= self.server.settings.memtable_bytes
    }

    fn freeze(&self, tablet: &Tablet) {
        tablet.freeze();
        self.server.flush_wanted.notify_one();
    }

    fn elapsed(&self) -> Duration {
        self.server.router.cluster.clock().elapsed()
    }
}

/// One append serves the whole group, and its spans go to the first trace that is sampled.
fn trace_of(group: &[(Submission, Reply)]) -> Context {
    let mut sampled =
        group.iter().map(|(submission, _)| &submission.trace).filter(|trace| trace.is_sampled());
    let first = sampled.next().cloned().unwrap_or_default();
    sampled.for_each(|trace| trace.note("log", "its append is shared, and is in another trace"));
    first
}

/// The first `committed` batches of the group succeeded all the same.
struct Failure {
    committed: usize,
    error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { committed: 0, error }
    }
}

impl Group {
    fn encode(
        batches: &[(Submission, Reply)],
        size_bytes: usize,
        file_offset: u64,
        last_sequence: &mut Sequence,
    ) -> Self {
        let mut bytes = Vec::with_capacity(size_bytes + 32 * batches.len());
        if file_offset == 0 {
            bytes.push(log::FORMAT.version);
        }
        let encode = |(Submission { parts, .. }, _): &(Submission, Reply)| {
            let places = log::encode(parts, last_sequence, &mut bytes);
            parts.iter().map(|(tablet, _)| tablet.clone()).zip(places).collect()
        };
        let batches = batches.iter().map(encode).collect();
        Self { bytes: bytes.into(), file_offset, batches }
    }

    /// Applies the batches that lie wholly in the first `durable_bytes`, and counts them.
    fn apply(&self, durable_bytes: usize) -> usize {
        let durable = self
            .batches
            .iter()
            .take_while(|parts| parts.last().is_none_or(|(_, place)| place.end <= durable_bytes));
        for (tablet, place) in durable.clone().flatten() {
            tablet.apply(&self.bytes.slice(place.clone())).expect("a batch holds whole cells");
        }
        durable.count()
    }
}
