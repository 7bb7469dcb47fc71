//! A tablet server's part in a write: it turns mutations into cells, under the row's lock.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gale_machine::Micros;
use tokio::sync::OwnedSemaphorePermit;

use super::mutation::{check_row_bytes, check_value_bytes};
use super::scan::{bytes_to_read_a_cell, passes_any_cell};
use super::snapshot::{PROVISIONAL, Snapshot};
use super::{Conditional, Modification, Mutation, Operation, Row, RowCell, RowChange, Stamp, require};
use crate::cell::{self, Position, Sequence};
use crate::memtable::Memtable;
use crate::server::Server;
use crate::tablet::{Layers, Tablet};
use crate::{Aggregate, Cell, Column, Error, Family, Result, Schema};

pub async fn mutate(
    server: &Server,
    tablet: &Arc<Tablet>,
    changes: &[&RowChange],
) -> Result<Vec<Result<()>>> {
    let rows: Vec<_> =
        changes.iter().map(|it| (&it.key[..], it.mutations.iter().any(Mutation::reads))).collect();
    let size_bytes = changes.iter().map(|change| change.check()).sum::<Result<_>>()?;
    let mut draft = Draft::begin(server, tablet, rows, size_bytes).await?;
    let mut outcomes = Vec::with_capacity(changes.len());
    for RowChange { key, mutations } in changes {
        let outcome = match tablet.rows.contains(key) {
            true => draft.schema.check(mutations),
            false => Err(Error::elsewhere(&tablet.table)),
        };
        if outcome.is_ok() {
            draft.add(key, mutations).await?;
        }
        outcomes.push(outcome);
    }
    draft.commit().await.map(|()| outcomes)
}

pub async fn check_and_mutate(
    server: &Server,
    tablet: &Arc<Tablet>,
    key: &[u8],
    it: Conditional,
) -> Result<bool> {
    let mut draft = Draft::begin(server, tablet, vec![(key, true)], it.check(key)?).await?;
    draft.schema.check(&it.then).and(draft.schema.check(&it.otherwise))?;
    let holds =
        passes_any_cell(draft.snapshot(&tablet.layers()), key, &it.predicate, it.families.as_deref()).await?;
    draft.add(key, if holds { &it.then } else { &it.otherwise }).await?;
    draft.commit().await.map(|()| holds)
}

pub async fn modify(
    server: &Server,
    tablet: &Arc<Tablet>,
    key: &[u8],
    modifications: &[Modification],
) -> Result<Row> {
    let given_bytes = Modification::check_all(key, modifications)?;
    let mut draft = Draft::begin(server, tablet, vec![(key, true)], given_bytes).await?;
    let (schema, mut size_bytes) = (draft.schema.clone(), 0);
    let mut columns = BTreeMap::<Column, (&Family, Micros, Vec<u8>)>::new();
    for Modification { family, qualifier, operation } in modifications {
        let family = schema.family_named(family)?;
        require(family.aggregate.is_none(), || {
            format!("{:?} is an aggregate family: add to its cells", family.name)
        })?;
        let (value, is_absent) = match columns.entry(Column { family: family.id, qualifier }) {
            Entry::Occupied(entry) => (&mut entry.into_mut().2, false),
            Entry::Vacant(entry) => {
                let newest = draft.newest(key, *entry.key(), Micros::MAX).await?;
                let after_newest = |cell: &Cell| {
                    cell.timestamp().checked_add(schema.granularity.tick()).unwrap_or(cell.timestamp())
                };
                let timestamp = newest.as_ref().map_or(0, after_newest).max(draft.now);
                let value = newest.as_ref().map_or(vec![], |cell| cell.value().into());
                size_bytes += size_of::<RowCell>() + key.len() + qualifier.len() + value.len();
                (&mut entry.insert((family, timestamp, value)).2, newest.is_none())
            }
        };
        match operation {
            Operation::Append(bytes) => {
                check_value_bytes(value.len() + bytes.len())?;
                value.extend_from_slice(bytes);
                size_bytes += bytes.len();
            }
            Operation::Increment(amount) => {
                let before = if is_absent { 0 } else { number_in(value)? };
                *value = before.wrapping_add(*amount).to_be_bytes().into();
            }
        }
        check_row_bytes(size_bytes)?;
    }
    // Or a busy counter's timestamps would run ahead of the clock, and hide what is set there later.
    let next_tick = draft.now + schema.granularity.tick();
    if columns.values().any(|(_, timestamp, _)| *timestamp == next_tick) && server.now() < next_tick {
        tokio::time::sleep(
            Duration::from_micros(next_tick.abs_diff(server.now())).min(Duration::from_millis(1)),
        )
        .await;
    }
    let mut cells = Vec::with_capacity(columns.len());
    for (column, (family, timestamp, value)) in columns {
        Position::before(key, column, timestamp).encode(&value, &mut draft.cells);
        let (family, qualifier) = (family.name.clone(), Bytes::copy_from_slice(column.qualifier));
        cells.push(RowCell { family, qualifier, timestamp, value: value.into(), label: None });
    }
    draft.commit().await.map(|()| Row { key: Bytes::copy_from_slice(key), cells })
}

/// One record of the log, as it is put together.
struct Draft<'a> {
    server: &'a Server,
    tablet: &'a Arc<Tablet>,
    locks: Vec<OwnedSemaphorePermit>,
    schema: Arc<Schema>,
    now: Micros,
    cells: Vec<u8>,
    /// The first `pending_bytes` of the cells, for later mutations to read.
    pending: Memtable,
    pending_bytes: usize,
    last_pending: Sequence,
}

impl<'a> Draft<'a> {
    /// Takes each row with whether it will be read.
    async fn begin(
        server: &'a Server,
        tablet: &'a Arc<Tablet>,
        rows: Vec<(&[u8], bool)>,
        size_bytes: usize,
    ) -> Result<Self> {
        server.wait_for_turn(tablet).await?;
        let reads = rows.iter().any(|(_, is_read)| *is_read);
        let room =
            server.workspace_for(size_bytes + if reads { bytes_to_read_a_cell(tablet) } else { 0 }).await?;
        let mut locks = tablet.row_locks.lock(rows).await;
        locks.extend(room);
        if reads {
            server.settle_doubts().await?;
        }
        let schema = tablet.layers().schema.clone();
        let (now, pending) = (schema.granularity.round_down(server.now()), Memtable::default());
        Ok(Self {
            server,
            tablet,
            locks,
            schema,
            now,
            cells: vec![],
            pending,
            pending_bytes: 0,
            last_pending: PROVISIONAL,
        })
    }

    fn time_of(&self, stamp: Stamp) -> Micros {
        match stamp {
            Stamp::ServerTime => self.now,
            Stamp::Exact(time) | Stamp::RoundedDown(time) => self.schema.granularity.round_down(time),
        }
    }

    /// They must have passed the schema's check.
    async fn add(&mut self, key: &[u8], mutations: &[Mutation]) -> Result<()> {
        for mutation in mutations {
            let known = mutation.family().and_then(|name| self.schema.family(name));
            let (family, aggregate) = known.map_or((0, None), |family| (family.id, family.aggregate));
            let at = |qualifier, timestamp| Position::before(key, Column { family, qualifier }, timestamp);
            match mutation {
                Mutation::Set { qualifier, timestamp, value, .. } => {
                    at(qualifier, self.time_of(*timestamp)).encode(value, &mut self.cells);
                }
                Mutation::Add { qualifier, timestamp, number, .. } => {
                    let timestamp = self.time_of(*timestamp);
                    let newest = self.newest(key, Column { family, qualifier }, timestamp).await?;
                    let held = newest.filter(|cell| cell.timestamp() == timestamp);
                    let number = match (held.map(|cell| number_in(cell.value())).transpose()?, aggregate) {
                        (Some(held), Some(Aggregate::Sum)) => held.wrapping_add(*number),
                        (Some(held), Some(Aggregate::Min)) => held.min(*number),
                        (Some(held), Some(Aggregate::Max)) => held.max(*number),
                        _ => *number,
                    };
                    at(qualifier, timestamp).encode(&number.to_be_bytes(), &mut self.cells);
                }
                Mutation::DeleteCell { qualifier, timestamp, .. } => {
                    let timestamp = self.time_of(*timestamp);
                    at(qualifier, timestamp).encode_deletion_from(timestamp, &mut self.cells);
                }
                Mutation::DeleteCells { times, .. } if times.end == Some(times.start) => {}
                Mutation::DeleteCells { qualifier, times, .. } => {
                    let last = times.end.map_or(Micros::MAX, |end| end - 1);
                    at(qualifier, last).encode_deletion_from(times.start, &mut self.cells);
                }
                Mutation::DeleteFamily(_) => {
                    let column = Column { qualifier: &family.to_be_bytes(), ..Column::ROW_DELETION };
                    Position::before(key, column, Micros::MAX).encode(b"", &mut self.cells);
                }
                Mutation::DeleteRow => Position::row_start(key).encode(b"", &mut self.cells),
            }
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    fn snapshot<'s>(&'s self, layers: &'s Layers) -> Snapshot<'s> {
        Snapshot::new(self.server, self.tablet, layers)
    }

    async fn newest(&mut self, key: &[u8], column: Column<'_>, at: Micros) -> Result<Option<Cell>> {
        let mut added = self.cells[std::mem::replace(&mut self.pending_bytes, self.cells.len())..].to_vec();
        cell::number(&mut added, &mut self.last_pending);
        let added = Bytes::from(added);
        cell::split(&added).flatten().for_each(|cell| self.pending.insert(cell.share(&added)));
        self.snapshot(&self.tablet.layers()).newest(&self.pending, key, column, at).await
    }

    async fn commit(self) -> Result<()> {
        if self.cells.is_empty() {
            // What was read is stale if another tablet or server has taken over.
            return self.tablet.admit(None).and(self.server.confirm().await);
        }
        self.server.commit(vec![(self.tablet.clone(), self.cells.into())], None, self.locks).await
    }
}

fn number_in(value: &[u8]) -> Result<i64> {
    value.try_into().map(i64::from_be_bytes).map_err(|_| {
        Error::Invalid(format!(
            "only an 8-byte integer can be incremented, and the cell has {} bytes",
            value.len()
        ))
    })
}
