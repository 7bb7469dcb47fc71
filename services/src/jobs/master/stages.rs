//! A job from its plan to its output: maps, then reduces, then the storing of entities and rows.

use std::time::Duration;

use super::Master;
use super::board::{Board, Rules};
use super::driver::{Driver, StageRun};
use super::plan::{self, Plan};
use crate::jobs::protocol::{Setback, Stage, Work};
use crate::jobs::shuffle::{self, KeyRange};
use crate::jobs::store::Part;
use crate::jobs::{Shape, UPDATE_SLOTS};

const REDUCES_MAX: u64 = 1000;
/// A slower update runs one task at a time.
const RATE_PER_TASK_MIN: f64 = 50.0;
/// Of the whole job's progress, where the maps end if there are reduces, and where the storing starts.
const MAPS_END: f64 = 0.55;
const STORE_START: f64 = 0.97;

/// Gives the keys of the output, in order.
pub async fn run(master: &Master<'_>) -> Result<Vec<String>, Setback> {
    let (store, id, shape) = (&master.jobs.store, master.job.id(), master.setup.description.shape);
    let plan = match store.part(id, Part::Plan).await? {
        Some(plan) => plan,
        None => {
            let plan = Plan::make(master).await?;
            master.checkpoint(store.0.put(Part::Plan.of(id), &plan)).await?;
            plan
        }
    };
    let mut driver = Driver::new(master, store.all_done(id).await?);
    let mut ranges: Option<Vec<KeyRange>> = store.part(id, Part::Ranges).await?;
    loop {
        if ranges.as_ref().is_none_or(|ranges| driver.done(Stage::Reduce).count() < ranges.len()) {
            map(master, &mut driver, &plan).await?;
        }
        let Shape::MapReduce { partitions } = shape else { break };
        if ranges.is_none() {
            let chosen = ranges.insert(choose_ranges(&driver, partitions));
            master.checkpoint(store.0.put(Part::Ranges.of(id), chosen)).await?;
        }
        if reduce(master, &mut driver, ranges.as_deref().unwrap_or_default()).await? {
            break;
        }
    }
    let last = || driver.done(if shape.has_reduce() { Stage::Reduce } else { Stage::Map });
    let outputs = last().filter_map(|done| done.report.text.clone()).collect();
    let files: Vec<_> = last().filter_map(|done| done.report.mutations.clone()).collect();
    if !files.is_empty() {
        store_entities(&mut driver, &files).await?;
    }
    Ok(outputs)
}

async fn map(master: &Master<'_>, driver: &mut Driver<'_>, plan: &Plan) -> Result<(), Setback> {
    let (description, mut rules, mut pause) = (&master.setup.description, rules(master), None);
    let splits = plan.splits(&description.source);
    if let Shape::Update { rate } = description.shape {
        rules.has_backups = false;
        if let Some(rate) = master.job.options.rate.or(rate) {
            rules.running_max =
                ((rate / RATE_PER_TASK_MIN) as usize).min(splits.len()).clamp(1, UPDATE_SLOTS);
            pause = Some(Duration::from_secs_f64(rules.running_max as f64 / rate));
        }
    }
    let board =
        Board::new(plan::homes(master, &splits).await, |task| driver.is_done(Stage::Map, task), rules);
    let work = |task: u32| Work::Map { split: splits[task as usize].clone(), pause };
    let span = 0.0..if description.shape.has_reduce() { MAPS_END } else { STORE_START };
    driver
        .run(StageRun { stage: Stage::Map, board, count: splits.len() as u32, work: &work, span })
        .await
        .map(drop)
}

fn choose_ranges(driver: &Driver, partitions: Option<u32>) -> Vec<KeyRange> {
    let samples: Vec<_> = driver.done(Stage::Map).flat_map(|done| done.report.samples.clone()).collect();
    let range_bytes = plan::task_bytes(samples.iter().map(|sample| sample.bytes).sum(), REDUCES_MAX);
    partitions.map_or_else(|| shuffle::by_samples(samples, range_bytes), shuffle::by_partition)
}

/// Gives false if some maps must run again first.
async fn reduce(master: &Master<'_>, driver: &mut Driver<'_>, ranges: &[KeyRange]) -> Result<bool, Setback> {
    let runs: Vec<_> = driver
        .done(Stage::Map)
        .flat_map(|done| done.report.runs.iter().map(|run| (done.node, *run)))
        .collect();
    let board =
        Board::new(vec![Vec::new(); ranges.len()], |task| driver.is_done(Stage::Reduce, task), rules(master));
    let work = |task: u32| Work::Reduce { range: ranges[task as usize].clone(), runs: runs.clone() };
    let (count, span) = (ranges.len() as u32, MAPS_END..STORE_START);
    driver.run(StageRun { stage: Stage::Reduce, board, count, work: &work, span }).await
}

async fn store_entities(driver: &mut Driver<'_>, files: &[String]) -> Result<(), Setback> {
    // They all commit through one node, which has requests to serve too.
    let rules = Rules { has_backups: false, running_max: UPDATE_SLOTS };
    let board = Board::new(vec![Vec::new(); files.len()], |task| driver.is_done(Stage::Store, task), rules);
    let work = |task: u32| Work::Store { file: files[task as usize].clone() };
    let (count, span) = (files.len() as u32, STORE_START..0.99);
    driver.run(StageRun { stage: Stage::Store, board, count, work: &work, span }).await.map(drop)
}

fn rules(master: &Master) -> Rules {
    Rules { has_backups: !master.job.options.forbids_backups, running_max: usize::MAX }
}
