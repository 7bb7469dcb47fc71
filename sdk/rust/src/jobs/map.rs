//! A job's first step, and what may follow it.

use std::cell::RefCell;
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::combiner::Combine;
use super::output::Partitioner;
use super::runner::{self, Pace};
use super::{Job, Line, Orders, Output, Shape, SortKey, Source, Values, host, invalid, reduce};
use crate::Result;
use crate::datastore::{Key, Query, batches};
use crate::tables::{Row, Scan};

type MapBatch<K, V> = Box<dyn FnMut(host::Batch, &mut Pace, &mut Output<K, V>) -> Result<()>>;

/// It becomes a [`Job`] by [`reduce`](Self::reduce), [`reduce_by`](Self::reduce_by) or
/// [`without_reduce`](Self::without_reduce).
#[must_use]
pub struct Map<K, V> {
    source: Result<Source>,
    map_batch: MapBatch<K, V>,
    combine: Option<Combine<V>>,
    partitioner: Option<Partitioner<K>>,
}

/// Calls `map` for each line of the job's input files.
pub fn map_lines<K: SortKey, V: Serialize>(
    mut map: impl FnMut(&Line, &mut Output<K, V>) -> Result<()> + 'static,
) -> Map<K, V> {
    Map::new(Ok(Source::Lines), move |batch, pace, out| {
        let host::Batch::Lines(lines) = batch else { return Err(invalid("the input is not lines")) };
        Line::all(&lines).enumerate().try_for_each(|(place, line)| {
            pace.step(place, || None, || map(&line, out).and_then(|()| out.check()))
        })
    })
}

/// Calls `map` for each result of the query, as it was when the job began to run.
pub fn map_entities<T: 'static, R: 'static, K: SortKey, V: Serialize>(
    query: Query<T, R>,
    mut map: impl FnMut(Key<T>, R, &mut Output<K, V>) -> Result<()> + 'static,
) -> Map<K, V> {
    Map::new(batches::source(&query).map(Source::Entities), move |batch, pace, out| {
        let host::Batch::Entities(packed) = batch else { return Err(invalid("the input is not entities")) };
        batches::rows(&query, &packed).enumerate().try_for_each(|(place, row)| {
            pace.step(
                place,
                || None,
                || row.and_then(|(key, row)| map(key, row, out)).and_then(|()| out.check()),
            )
        })
    })
}

/// Calls `map` for each row that the scan gives, as the row is when its task reads it.
pub fn map_rows<K: SortKey, V: Serialize>(
    scan: Scan,
    mut map: impl FnMut(Row, &mut Output<K, V>) -> Result<()> + 'static,
) -> Map<K, V> {
    Map::new(scan.into_source().map(Source::Rows), move |batch, pace, out| {
        let host::Batch::Rows(rows) = batch else { return Err(invalid("the input is not rows")) };
        rows.into_iter().enumerate().try_for_each(|(place, row)| {
            pace.step(place, || None, || map(Row::from_host(row), out).and_then(|()| out.check()))
        })
    })
}

impl<K: SortKey, V: Serialize> Map<K, V> {
    fn new(
        source: Result<Source>,
        map_batch: impl FnMut(host::Batch, &mut Pace, &mut Output<K, V>) -> Result<()> + 'static,
    ) -> Self {
        Self { source, map_batch: Box::new(map_batch), combine: None, partitioner: None }
    }
}

impl<K: SortKey, V: Serialize + 'static> Map<K, V> {
    /// Joins a key's later value into an earlier one before they travel to the reduce. It is called
    /// for some pairs of values and not for others, so the reduce must not depend on it.
    pub fn combine(self, combine: impl FnMut(&mut V, V) + 'static) -> Self {
        Self { combine: Some(Box::new(combine)), ..self }
    }

    /// Sends each key to one of `count` reduce tasks, each of which writes one sorted file. Without
    /// this, the platform samples the keys and gives each task a range, so the whole output is sorted.
    pub fn partition(self, count: u32, partition_of: impl FnMut(&K) -> u32 + 'static) -> Self {
        Self { partitioner: Some((count, Box::new(partition_of))), ..self }
    }

    /// Calls `reduce` once for each key, in order.
    pub fn reduce<L: SortKey, W: Serialize>(
        self,
        reduce: impl FnMut(K, Values<V>, &mut Output<L, W>) -> Result<()> + 'static,
    ) -> Job
    where
        V: DeserializeOwned,
    {
        let Self { source, map_batch, combine, partitioner } = self;
        let partitions = partitioner.as_ref().map(|(count, _)| *count);
        let run = move |orders: &Orders| match orders.is_reduce {
            true => reduce::run(partitions.is_some(), reduce),
            false => run(map_batch, Output::to_reduce(combine, partitioner), orders),
        };
        Job { source, shape: Shape::MapReduce(partitions), timeout: None, run: Box::new(run) }
    }

    /// Uses one function to combine and to reduce, and emits each key with its total.
    pub fn reduce_by(self, join: impl FnMut(&mut V, V) + 'static) -> Job
    where
        V: DeserializeOwned,
    {
        let join = Rc::new(RefCell::new(join));
        let join = move |total: &mut V, value| join.borrow_mut()(total, value);
        self.combine(join.clone()).reduce(move |key, mut values, out: &mut Output<K, V>| {
            if let Some(mut total) = values.next() {
                values.for_each(|value| join(&mut total, value));
                out.emit(&key, total);
            }
            Ok(())
        })
    }

    /// The map's own pairs are the output, in the order of the input.
    pub fn without_reduce(self) -> Job {
        let Self { mut source, map_batch, combine, partitioner } = self;
        if combine.is_some() || partitioner.is_some() {
            source = Err(invalid("`combine` and `partition` need a reduce"));
        }
        let run = move |orders: &Orders| run(map_batch, Output::to_files(), orders);
        Job { source, shape: Shape::MapOnly, timeout: None, run: Box::new(run) }
    }
}

fn run<K: SortKey, V: Serialize>(
    mut map: MapBatch<K, V>,
    mut out: Output<K, V>,
    orders: &Orders,
) -> Result<()> {
    let mut pace = Pace::default();
    while let Some(batch) = runner::read() {
        map(batch, &mut pace, &mut out)?;
        if orders.flushes_each_batch {
            Pace::leave_records();
            out.flush()?;
        }
    }
    out.flush()
}
