//! `gale:platform/job-task`, and what `job-runner` says of a job.

use std::sync::Arc;
use std::time::Duration;

use gale_entities::Statement;
use gale_services::jobs::{Batch, Description, Port, Shape, Source};
use wasmtime::{Result, bail};

use super::bindings::exports::gale::platform::job_runner as runner;
use super::bindings::gale::platform::datastore::Mutation;
use super::bindings::gale::platform::job_task as wit;
use super::datastore::{Home, Packer, read_query};
use super::{Host, tables};

pub enum JobRole {
    None,
    Describing,
    Task(Arc<Port>),
}

impl Host {
    fn port(&self) -> Result<&Port> {
        let JobRole::Task(port) = &self.job_role else { bail!("it called `job-task` outside a job's task") };
        Ok(port)
    }
}

impl wit::Host for Host {
    async fn read(&mut self, counted: wit::Counters) -> Result<Option<wit::Batch>> {
        Ok(self.port()?.read(counted).await?.map(|batch| match batch {
            Batch::Lines { file, offset, text } => {
                wit::Batch::Lines(wit::Lines { file, offset, text: text.into() })
            }
            Batch::Entities { database, results, rows } => {
                wit::Batch::Entities(Packer::new(&Home(database)).rows(&results.rows[rows]))
            }
            Batch::Rows { all, rows } => wit::Batch::Rows(all[rows].iter().map(tables::write_row).collect()),
            Batch::Pairs(pairs) => wit::Batch::Pairs(pairs.into()),
        }))
    }

    async fn emit(&mut self, pairs: Vec<u8>) -> Result<()> {
        Ok(self.port()?.emit(pairs).await?)
    }

    async fn write(&mut self, text: Vec<u8>) -> Result<()> {
        Ok(self.port()?.write(text).await?)
    }

    async fn store(&mut self, mutations: Vec<Mutation>) -> Result<()> {
        let read = |mutation: Mutation| {
            let home = Home::of(Some(&mutation.key));
            home.mutation(mutation).map(|mutation| (home.0, mutation))
        };
        Ok(self.port()?.store(mutations.into_iter().map(read).collect()).await?)
    }

    async fn change_rows(&mut self, table: String, changes: Vec<wit::Change>) -> Result<()> {
        Ok(self.port()?.change(table, changes.into_iter().map(tables::read_change).collect()).await?)
    }

    fn progress(&mut self, place: u32, key: Option<String>) -> Result<u32> {
        Ok(self.port()?.progress(place, key))
    }

    fn explain(&mut self, message: String) -> Result<()> {
        self.port().map(|port| port.explain(message))
    }

    async fn seal(&mut self, within: u64, counted: wit::Counters) -> Result<()> {
        let mark = self.port()?.seal(counted).await?;
        Ok(self.transactions.set_mark(within, mark)?)
    }
}

pub fn read_description(
    runner::Description { source, shape, timeout }: runner::Description,
) -> Result<Description, String> {
    let source = match source {
        runner::Source::Lines => Source::Lines,
        runner::Source::Entities(query) => match read_query(query).map_err(|error| error.to_string())? {
            (_, Statement { aggregations, .. }) if !aggregations.is_empty() => {
                return Err("its GQL aggregates, so it gives totals and no entities".into());
            }
            (Home(database), Statement { query, .. }) => Source::Entities { database, query: query.into() },
        },
        runner::Source::Rows(runner::TablePart { table, ranges, filter }) => Source::Rows {
            table,
            ranges: ranges.into_iter().map(tables::read_span).collect(),
            filter: tables::read_filter(filter).map_err(|error| error.message)?,
        },
    };
    let shape = match shape {
        runner::Shape::MapOnly => Shape::MapOnly,
        runner::Shape::MapReduce(partitions) => Shape::MapReduce { partitions },
        runner::Shape::Update(rate) => Shape::Update { rate },
    };
    Ok(Description { source, shape, timeout: timeout.map(Duration::from_micros) })
}
