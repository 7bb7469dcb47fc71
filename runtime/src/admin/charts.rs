//! The admin API's route for an app's rate, latency and errors, on all nodes together.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query, State};
use gale_machine::Micros;
use gale_services::usage::{Tally, VersionTally};

use super::{Node, app_named};
use crate::api::{Chart, ChartPoint, ChartQuery, RequestFigures, VersionFigures, timestamp};
use crate::error::{Error, Result};
use crate::quotas::{ROUND_MICROS, reports_for};

const MINUTES_BY_DEFAULT: u32 = 60;
const MINUTES_MAX: u32 = 24 * 60;
const POINTS_MAX: u64 = 120;
const SECOND: Micros = 1_000_000;

pub async fn show(
    State(platform): Node,
    Path(app): Path<String>,
    Query(query): Query<ChartQuery>,
) -> Result<Json<Chart>> {
    let minutes = query.minutes.unwrap_or(MINUTES_BY_DEFAULT);
    if !(1..=MINUTES_MAX).contains(&minutes) {
        return Err(Error::Invalid(format!("a chart covers from 1 to {MINUTES_MAX} minutes")));
    }
    let rounds = (Micros::from(minutes) * 60 * SECOND / ROUND_MICROS) as u64;
    let rounds_per_step = rounds.div_ceil(POINTS_MAX);
    let (step, count) = (rounds_per_step as Micros * ROUND_MICROS, rounds.div_ceil(rounds_per_step));
    // The last round's reports take a moment to land.
    let end = (platform.now() - SECOND) / ROUND_MICROS * ROUND_MICROS;
    let start = end - step * count as Micros;

    let (reports, mut steps) = (reports_for(start..end), vec![Tally::default(); count as usize]);
    let mut versions = BTreeMap::<_, Tally>::new();
    let add = |at: Micros, VersionTally { service, version, tally }| {
        let in_step = steps.get_mut(((at - reports.start) / step) as usize);
        for sum in in_step.into_iter().chain([versions.entry((service, version)).or_default()]) {
            *sum = sum.combine(&tally, u64::saturating_add);
        }
    };
    platform.usage.requests(app_named(&platform, &app)?.owner, reports.clone(), add).await?;

    let total = steps.iter().fold(Tally::default(), |sum, tally| sum.combine(tally, u64::saturating_add));
    let point = |(tally, number): (&Tally, Micros)| ChartPoint {
        at: timestamp(start + number * step),
        figures: figures(tally),
    };
    let of_version =
        |((service, version), tally)| VersionFigures { service, version, figures: figures(&tally) };
    Ok(Json(Chart {
        step_seconds: step / SECOND,
        points: steps.iter().zip(1..).map(point).collect(),
        total: figures(&total),
        versions: versions.into_iter().map(of_version).collect(),
    }))
}

fn figures(tally: &Tally) -> RequestFigures {
    let [p50_ms, p95_ms, p99_ms] =
        [0.5, 0.95, 0.99].map(|part| tally.quantile_micros(part).map(|micros| micros.round() / 1000.0));
    let [.., client_errors, server_errors] = tally.by_status;
    RequestFigures {
        requests: tally.by_status.iter().sum(),
        client_errors,
        server_errors,
        p50_ms,
        p95_ms,
        p99_ms,
    }
}
