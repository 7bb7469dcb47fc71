//! Group commit. One task logs all the batches that are waiting with one append, and so one sync,
//! applies them to the memtables, and only then answers their callers.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use gale_gfs::{FileWriter, Urgency};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use crate::cell::Sequence;
use crate::server::Server;
use crate::{Batch, Error, Result, log};

/// A group stops growing here, so that a small batch does not wait behind many large ones.
const GROUP_BYTES: usize = 4 << 20;

pub struct Submission {
    pub batch: Batch,
    pub reply: oneshot::Sender<Result<()>>,
    /// Its share of the bound on queued bytes.
    pub _room: OwnedSemaphorePermit,
}

struct LogFile {
    path: String,
    writer: FileWriter,
}

/// Batches as they were sent to the log.
struct Group {
    bytes: Bytes,
    file_offset: u64,
    /// Each with the places of its parts in `bytes`.
    batches: Vec<(Batch, Vec<Range<usize>>)>,
}

pub struct Committer {
    server: Arc<Server>,
    last_sequence: Sequence,
    file: Option<LogFile>,
    files_made: u64,
    /// A group whose append failed. Nothing is logged until we know how much of it is durable.
    in_doubt: Option<Group>,
}

impl Committer {
    pub fn new(server: Arc<Server>) -> Self {
        let last_sequence = server.tablets().iter().map(|tablet| tablet.visible_through()).max().unwrap_or(0);
        Self { server, last_sequence, file: None, files_made: 0, in_doubt: None }
    }

    pub async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Submission>) {
        while let Some(first) = queue.recv().await {
            // Writers that are ready to run on this thread can then join the group.
            tokio::task::yield_now().await;
            let mut group_bytes = first.batch.size_bytes();
            let mut waiting = vec![first];
            while group_bytes < GROUP_BYTES
                && let Ok(next) = queue.try_recv()
            {
                group_bytes += next.batch.size_bytes();
                waiting.push(next);
            }
            let batches =
                waiting.iter_mut().map(|submission| std::mem::take(&mut submission.batch)).collect();
            let outcome = self.commit(batches, group_bytes).await;
            for (index, submission) in waiting.into_iter().enumerate() {
                let _ = submission.reply.send(match &outcome {
                    Err(Failure { committed, error }) if index >= *committed => Err(error.clone()),
                    _ => Ok(()),
                });
            }
            self.freeze_full_memtables();
        }
    }

    /// Succeeds once no earlier write is in doubt.
    async fn settle(&mut self) -> Result<usize> {
        let (Some(group), Some(file)) = (&self.in_doubt, &mut self.file) else { return Ok(0) };
        let durable_bytes = (file.writer.settle().await? - group.file_offset) as usize;
        let committed = group.apply(durable_bytes);
        self.in_doubt = None;
        if durable_bytes > 0 {
            // It may end inside a record, which nothing may follow.
            self.close_file().await;
        }
        Ok(committed)
    }

    async fn commit(&mut self, batches: Vec<Batch>, size_bytes: usize) -> std::result::Result<(), Failure> {
        self.settle().await?;
        if size_bytes == 0 {
            return Ok(());
        }
        if self.file.as_ref().is_some_and(|file| file.writer.size() >= self.server.settings.log_file_bytes) {
            self.close_file().await;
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
        match self.settle().await {
            Ok(committed) => Err(Failure { committed, error: error.into() }),
            Err(_) => Err(Error::OutcomeUnknown(error.to_string()).into()),
        }
    }

    async fn create_file(&mut self) -> Result<LogFile> {
        self.files_made += 1;
        let lock = &self.server.catalog.lock;
        let path = format!("{}{:016x}", log::folder_of(lock.epoch()), self.files_made);
        // Fenced, or a deposed server could log to a file that its successor never listed.
        let writer = self.server.gfs.create(&path, Some(lock), Urgency::Ordinary).await?;
        Ok(LogFile { path, writer })
    }

    async fn close_file(&mut self) {
        let Some(file) = self.file.take() else { return };
        if let Err(error) = file.writer.finish().await {
            tracing::warn!("cannot seal {}, which recovery will do if it is needed: {error}", file.path);
        }
        let previous_end = self.server.closed_logs.lock().back().map_or(0, |(_, last)| *last);
        // A quiet tablet would otherwise keep old log files for ever.
        for tablet in self.server.tablets() {
            if tablet.layers().active.first_sequence().is_some_and(|first| first <= previous_end) {
                tablet.freeze();
            }
        }
        self.server.closed_logs.lock().push_back((file.path, self.last_sequence));
        self.server.flush_wanted.notify_one();
    }

    fn freeze_full_memtables(&self) {
        for tablet in self.server.tablets.read().values() {
            if tablet.layers().active.size_bytes() >= self.server.settings.memtable_bytes {
                tablet.freeze();
                self.server.flush_wanted.notify_one();
            }
        }
    }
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
        batches: Vec<Batch>,
        size_bytes: usize,
        file_offset: u64,
        last_sequence: &mut Sequence,
    ) -> Self {
        let mut bytes = Vec::with_capacity(size_bytes + 32 * batches.len());
        if file_offset == 0 {
            bytes.push(log::FORMAT.version);
        }
        let encode = |batch| {
            let parts = log::encode(&batch, last_sequence, &mut bytes);
            (batch, parts)
        };
        let batches = batches.into_iter().map(encode).collect();
        Self { bytes: bytes.into(), file_offset, batches }
    }

    /// Applies the batches that lie wholly in the first `durable_bytes`, and counts them.
    fn apply(&self, durable_bytes: usize) -> usize {
        let is_durable = |(_, parts): &&(Batch, Vec<Range<usize>>)| {
            parts.last().is_none_or(|part| part.end <= durable_bytes)
        };
        let apply = |(batch, parts): &(Batch, Vec<Range<usize>>)| {
            for ((tablet, _), part) in batch.parts.iter().zip(parts) {
                tablet.apply(&self.bytes.slice(part.clone())).expect("a batch holds whole cells");
            }
        };
        self.batches.iter().take_while(is_durable).map(apply).count()
    }
}
