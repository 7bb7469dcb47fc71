//! A table as a task's input, and as its output.

use std::collections::HashMap;
use std::sync::Arc;

use gale_bigtable::Schema;
use gale_bigtable::wide::{Mutation, Query, Row, RowChange, Stamp};
use gale_machine::Micros;

use super::Batch;
use super::feed::{Chute, Item};
use crate::jobs::protocol::Setback;
use crate::tables::{AppTables, error_in};

/// Few enough that running a batch again, after a bad record, costs little.
const ROWS_PER_BATCH: usize = 200;

pub async fn read(
    (tables, table): (AppTables, String),
    query: Query,
    expected_bytes: u64,
    chute: Chute,
) -> Result<(), Setback> {
    let (mut reading, mut read_bytes) = (tables.read(&table, query).await?, 0.0);
    while let Some(all) = reading.next().await?.map(Arc::<[Row]>::from) {
        for first in (0..all.len()).step_by(ROWS_PER_BATCH) {
            let rows = first..all.len().min(first + ROWS_PER_BATCH);
            read_bytes += all[rows.clone()].iter().map(Row::size_bytes).sum::<usize>() as f64;
            // Only a guess, since the rows are compressed where they are measured, and then filtered.
            let fraction = read_bytes / (read_bytes + expected_bytes as f64 / 2.0);
            chute.send(Item { batch: Ok(Batch::Rows { all: all.clone(), rows }), fraction }).await;
        }
    }
    Ok(())
}

pub fn size_bytes(change: &RowChange) -> usize {
    change.check().unwrap_or_default() + size_of_val(&change.mutations[..])
}

/// Finds a bad change when it is given, and so before the job has stored anything.
pub struct ChangeChecker {
    tables: AppTables,
    job_started: Micros,
    schemas: HashMap<String, Schema>,
}

impl ChangeChecker {
    pub fn new(tables: AppTables, job_started: Micros) -> Self {
        Self { tables, job_started, schemas: HashMap::new() }
    }

    /// A task that stores may run twice.
    pub async fn make_repeatable(&mut self, table: &str, changes: &mut [RowChange]) -> Result<(), Setback> {
        if !self.schemas.contains_key(table) {
            self.schemas.insert(table.into(), self.tables.describe(table).await?);
        }
        for change in changes {
            let checked = change.check().and_then(|_| self.schemas[table].check(&change.mutations));
            checked.map_err(|error| Setback::Fatal(format!("cannot write: {}", error_in(table, error))))?;
            for mutation in &mut change.mutations {
                match mutation {
                    Mutation::Set { timestamp: stamp @ Stamp::ServerTime, .. } => {
                        *stamp = Stamp::RoundedDown(self.job_started);
                    }
                    Mutation::Add { .. } => {
                        return Err(Setback::Fatal(
                            "a job cannot add to a cell; reduce to a total, and set that".into(),
                        ));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
