//! One attempt at one task.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use gale_entities::{Query, Select};
use gale_network::{Address, Network};

use super::entities::{self, Pacer, Pages};
use super::feed::Feed;
use super::lines;
use super::port::{Parts, Port};
use super::results::Results;
use super::watch::{Watch, clipped};
use super::{rows, storing};
use crate::Result;
use crate::jobs::protocol::{BenchId, Order, Report, Setback, Split, Work, WorkerService};
use crate::jobs::shuffle::{KeyRange, Merge, RunSource, Sorter};
use crate::jobs::store::Mark;
use crate::jobs::{Halt, Jobs, Orders};

const MERGE_BYTES: u64 = 48 << 20;
/// For an app's maps together, within the bounds for each.
const SORT_BYTES: usize = 192 << 20;
const MAP_SORT_BYTES: Range<usize> = 16 << 20..48 << 20;
const BATCH_BYTES: u64 = 1 << 20;
/// What comes before a bad record in its batch is run again.
const SKIPPING_BATCH_BYTES: u64 = 64 << 10;

struct Peers(Arc<Network>, BenchId);

pub async fn run(jobs: &Jobs, order: Order, folder: &Path, watch: Arc<Watch>) -> Result<Report, Setback> {
    let (context, job) = (&jobs.app.context, &order.job);
    let (mut mark, mut pacer, mut sorter) = (Mark::default(), None, None);
    if order.shape.has_reduce() {
        std::fs::create_dir_all(folder)?;
    }
    let feed = match &order.work {
        Work::Store { file } => return storing::commit(jobs, job.id(), file, &watch).await,
        Work::Map { split, pause } => {
            if order.shape.is_update() {
                let stored = jobs.store.mark(job, order.task).await?;
                mark = stored.ok_or_else(|| Setback::Passing("the job has ended".into()))?;
            }
            pacer = pause.map(Pacer::new);
            let sort_bytes =
                (SORT_BYTES / jobs.app.slot_count).clamp(MAP_SORT_BYTES.start, MAP_SORT_BYTES.end);
            sorter = order.shape.has_reduce().then(|| Sorter::new(folder.into(), sort_bytes)).transpose()?;
            read_split(jobs, &order, split.clone(), mark.visited)?
        }
        Work::Reduce { range, runs } => {
            let network = context.cluster().network();
            let (peers, room) =
                (Peers(network.clone(), order.bench()), (network.address(), folder, MERGE_BYTES));
            Feed::Pairs(Merge::open(Arc::new(peers), runs.clone(), range, room).await?)
        }
    };
    let is_reduce = matches!(order.work, Work::Reduce { .. });
    let skips_bad_records = job.options.skips_bad_records && !is_reduce;
    let filename = format!("{}-{:05}.txt", job.call.name, order.task);
    let results = Results::new(jobs.clone(), job, filename, sorter);
    let parts = Parts {
        jobs: jobs.clone(),
        job: job.clone(),
        task: order.task,
        attempt: order.attempt,
        feed,
        results,
        pacer,
        skips_bad_records,
        mark,
    };
    let orders =
        Orders { is_reduce, flushes_each_batch: skips_bad_records, is_dry_run: job.options.is_dry_run };
    run_code(jobs, &order, orders, Port::new(parts, watch, order.is_careful)).await
}

async fn run_code(jobs: &Jobs, order: &Order, orders: Orders, port: Arc<Port>) -> Result<Report, Setback> {
    let (local_apps, app, origin) =
        (jobs.app.context.local_apps().clone(), order.app.clone(), order.job.origin.clone());
    // Loading may start threads, which must not have this one's priority.
    let code = gale_machine::uninterrupted(async move { local_apps.job_code(&app, &origin).await }).await?;
    loop {
        let outcome = tokio::select! {
            outcome = code.run(&order.job.call, orders, port.clone()) => outcome,
            () = port.watch.until_silent_for(order.timeout) => {
                let cause = format!("it ran for over {:?}, which is the job's `timeout`", order.timeout);
                Err(if port.is_sealed().await { Halt::Passing(cause) } else { Halt::Failed(cause) })
            }
        };
        match outcome {
            Ok(()) => return port.finish().await,
            Err(Halt::Passing(cause)) => return Err(Setback::Passing(clipped(cause))),
            Err(Halt::Failed(cause)) => port.recover(clipped(cause)).await?,
        }
    }
}

fn read_split(jobs: &Jobs, order: &Order, split: Split, visited: u32) -> Result<Feed, Setback> {
    Ok(match split {
        Split::Lines(parts) => {
            let batch_bytes =
                if order.job.options.skips_bad_records { SKIPPING_BATCH_BYTES } else { BATCH_BYTES };
            Feed::ahead(|chute| {
                lines::read((jobs.blobs.clone(), order.job.id().into()), parts, batch_bytes, chute)
            })
        }
        Split::Entities { database, time, query } => {
            let (count, is_update) = (query.limit.unwrap_or(0), order.shape.is_update());
            let rest = Query {
                offset: query.offset.saturating_add(visited),
                limit: Some(count.saturating_sub(visited)),
                select: if is_update { Select::Keys } else { query.select },
                ..*query
            };
            let pages = Pages::new(jobs.store.0.database.sibling(&database)?, time, rest);
            Feed::ahead(|chute| entities::read((pages, database), (visited, count), is_update, chute))
        }
        Split::Rows { table, query, size_bytes } => {
            Feed::ahead(|chute| rows::read((jobs.app.tables.clone(), table), query, size_bytes, chute))
        }
    })
}

#[async_trait]
impl RunSource for Peers {
    async fn locate(&self, node: Address, run: u64, range: KeyRange) -> Result<Vec<u64>> {
        self.0.reach::<dyn WorkerService>(node)?.locate(self.1, run, range).await
    }

    async fn read(&self, node: Address, run: u64, piece: Range<u64>) -> Result<Bytes> {
        self.0.reach::<dyn WorkerService>(node)?.read_run(self.1, run, piece).await
    }
}
