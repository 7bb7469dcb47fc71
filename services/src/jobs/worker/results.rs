//! What an attempt gives. Text and mutations go to parked files, which count only if the master accepts
//! the attempt.

use gale_bigtable::wide::RowChange;
use gale_entities::Mutation;

use super::rows::{self, ChangeChecker};
use super::storing::Parked;
use crate::Result;
use crate::blobs::{Description, Writer};
use crate::jobs::protocol::{Report, Setback};
use crate::jobs::shuffle::Sorter;
use crate::jobs::store::Job;
use crate::jobs::{Counters, Jobs, counters};

pub enum Piece {
    Pairs(Vec<u8>),
    Text(Vec<u8>),
    /// Each with the name of its database.
    Mutations(Vec<(String, Mutation)>),
    /// To the table of this name.
    Changes(String, Vec<RowChange>),
}

pub struct Results {
    jobs: Jobs,
    job: String,
    filename: String,
    /// Only a map that has a reduce has one, and it has nothing else.
    sorter: Option<Sorter>,
    text: Option<Writer>,
    mutations: Option<Writer>,
    checker: ChangeChecker,
}

impl Piece {
    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Pairs(bytes) | Self::Text(bytes) => bytes.len(),
            Self::Mutations(mutations) => {
                mutations.iter().map(|(_, mutation)| mutation.footprint_bytes()).sum()
            }
            Self::Changes(_, changes) => changes.iter().map(rows::size_bytes).sum(),
        }
    }
}

impl Results {
    pub fn new(jobs: Jobs, job: &Job, filename: String, sorter: Option<Sorter>) -> Self {
        let checker = ChangeChecker::new(jobs.app.tables.clone(), job.started);
        Self { jobs, job: job.id().into(), filename, sorter, text: None, mutations: None, checker }
    }

    pub async fn add(&mut self, piece: Piece, counters: &mut Counters) -> Result<(), Setback> {
        let (file, contents) = match (piece, &mut self.sorter) {
            (Piece::Pairs(pairs), Some(sorter)) => return sorter.add(&pairs),
            (Piece::Text(text), None) => {
                counters.add(counters::WRITTEN, memchr::memchr_iter(b'\n', &text).count() as i64);
                (&mut self.text, text)
            }
            (Piece::Mutations(mutations), None) => {
                (&mut self.mutations, Parked::Entities(mutations).encode())
            }
            (Piece::Changes(table, mut changes), None) => {
                self.checker.make_repeatable(&table, &mut changes).await?;
                (&mut self.mutations, Parked::Rows(table, changes).encode())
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
