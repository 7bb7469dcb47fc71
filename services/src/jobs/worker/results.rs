//! What an attempt gives. Text and mutations go to parked files, which count only if the master accepts
//! the attempt. Mutations are stored as batches, each after its length in four bytes.

use gale_entities::Mutation;
use gale_machine::Format;

use super::watch::Watch;
use crate::blobs::{Description, Writer};
use crate::jobs::protocol::{Report, Setback};
use crate::jobs::shuffle::Sorter;
use crate::jobs::{Counters, Jobs, counters};
use crate::{Error, Result};

const FORMAT: Format = Format { name: "job's entities", version: 1 };
const MUTATIONS_PER_COMMIT: usize = 500;
const BYTES_PER_COMMIT: usize = 2 << 20;

pub enum Piece {
    Pairs(Vec<u8>),
    Text(Vec<u8>),
    /// Each with the name of its database.
    Mutations(Vec<(String, Mutation)>),
}

pub struct Results {
    jobs: Jobs,
    job: String,
    filename: String,
    /// Only a map that has a reduce has one, and it has nothing else.
    sorter: Option<Sorter>,
    text: Option<Writer>,
    mutations: Option<Writer>,
}

impl Piece {
    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Pairs(bytes) | Self::Text(bytes) => bytes.len(),
            Self::Mutations(mutations) => {
                mutations.iter().map(|(_, mutation)| mutation.footprint_bytes()).sum()
            }
        }
    }
}

impl Results {
    pub fn new(jobs: Jobs, job: String, filename: String, sorter: Option<Sorter>) -> Self {
        Self { jobs, job, filename, sorter, text: None, mutations: None }
    }

    pub async fn add(&mut self, piece: Piece, counters: &mut Counters) -> Result<(), Setback> {
        let (file, contents) = match (piece, &mut self.sorter) {
            (Piece::Pairs(pairs), Some(sorter)) => return sorter.add(&pairs),
            (Piece::Text(text), None) => {
                counters.add(counters::WRITTEN, memchr::memchr_iter(b'\n', &text).count() as i64);
                (&mut self.text, text)
            }
            (Piece::Mutations(mutations), None) => {
                let batch = FORMAT.encode(&mutations);
                (&mut self.mutations, [&(batch.len() as u32).to_le_bytes()[..], &batch].concat())
            }
            _ => {
                return Err(Setback::Fatal(
                    "the app gave a kind of output that this task does not have".into(),
                ));
            }
        };
        let writer = match file {
            Some(writer) => writer,
            None => {
                let filename = Some(self.filename.clone());
                let description =
                    Description { content_type: "text/plain".into(), filename, is_uploaded: false };
                file.insert(self.jobs.blobs.create_for(Some(&self.job), description)?)
            }
        };
        Ok(writer.write(&contents).await?)
    }

    pub async fn finish(&mut self, counters: Counters) -> Result<Report, Setback> {
        let (runs, samples) = self.sorter.take().map(Sorter::finish).transpose()?.unwrap_or_default();
        let (text, mutations) = (self.text.take(), self.mutations.take());
        Ok(Report {
            counters,
            runs,
            samples,
            text: self.park(text).await?,
            mutations: self.park(mutations).await?,
            ..Report::default()
        })
    }

    async fn park(&self, writer: Option<Writer>) -> Result<Option<String>> {
        let Some(writer) = writer else { return Ok(None) };
        self.jobs.blobs.park(writer.close().await?, &self.job).await.map(Some)
    }
}

/// Commits the mutations in a parked file. Doing so twice does no harm.
pub async fn commit(jobs: &Jobs, job: &str, file: &str, watch: &Watch) -> Result<Report, Setback> {
    let blob = jobs.blobs.open_for(job, file).await?;
    let (mut offset, mut commit, mut counters) = (0, Commit::default(), Counters::default());
    while offset < blob.info.size_bytes {
        let length =
            blob.read(offset..offset + 4).await?[..].try_into().map_err(|_| Error::from(FORMAT.damaged()))?;
        let batch = offset + 4..offset + 4 + u64::from(u32::from_le_bytes(length));
        offset = batch.end;
        let mutations: Vec<(String, Mutation)> =
            FORMAT.decode(&blob.read(batch).await?).map_err(Error::from)?;
        for (database, mutation) in mutations {
            if database != commit.database || commit.is_full() {
                std::mem::replace(&mut commit, Commit { database, ..Commit::default() }).send(jobs).await?;
                watch.note_headway(offset as f64 / blob.info.size_bytes as f64, &counters);
            }
            let is_deletion = mutation.action == gale_entities::Action::Delete;
            counters.add(if is_deletion { counters::DELETED } else { counters::STORED }, 1);
            commit.size_bytes += mutation.footprint_bytes();
            commit.mutations.push(mutation);
        }
    }
    commit.send(jobs).await.map(|()| Report { counters, ..Report::default() })
}

#[derive(Default)]
struct Commit {
    database: String,
    mutations: Vec<Mutation>,
    size_bytes: usize,
}

impl Commit {
    fn is_full(&self) -> bool {
        self.mutations.len() >= MUTATIONS_PER_COMMIT || self.size_bytes >= BYTES_PER_COMMIT
    }

    async fn send(self, jobs: &Jobs) -> Result<(), Setback> {
        if !self.mutations.is_empty() {
            jobs.store.0.database.sibling(&self.database)?.commit(self.mutations).await?;
        }
        Ok(())
    }
}
