//! The admin API's routes for an app's traces.

use std::collections::{HashMap, HashSet};

use axum::Json;
use axum::extract::{Path, Query, State};
use gale_services::traces::{Listing, StoredSpan};
use gale_trace::TraceId;

use super::{Node, app_named};
use crate::api::{PlacedSpan, SpanSummary, TRACES_LISTED_MAX, TraceQuery, timestamp};
use crate::error::{Error, Result};
use crate::scaling::store_spans_everywhere;

const LISTED_BY_DEFAULT: usize = 50;

pub async fn list(
    State(platform): Node,
    Path(app): Path<String>,
    Query(query): Query<TraceQuery>,
) -> Result<Json<Vec<SpanSummary>>> {
    let count = query.limit.unwrap_or(LISTED_BY_DEFAULT).min(TRACES_LISTED_MAX);
    let listing =
        Listing { count, slower_than_micros: query.slower_than_micros, only_failed: query.only_failed };
    let owner = app_named(&platform, &app)?.owner;
    store_spans_everywhere(&platform).await;
    Ok(Json(platform.traces.requests(owner, listing).await?.into_iter().map(summarise).collect()))
}

pub async fn show(
    State(platform): Node,
    Path((app, id)): Path<(String, String)>,
) -> Result<Json<Vec<PlacedSpan>>> {
    let trace = TraceId::parse(&id.to_ascii_lowercase());
    let trace = trace.ok_or_else(|| Error::Invalid("a trace's id is 32 hexadecimal digits".into()))?;
    let owner = app_named(&platform, &app)?.owner;
    store_spans_everywhere(&platform).await;
    match platform.traces.spans(owner, trace).await? {
        none if none.is_empty() => {
            Err(Error::NotFound(format!("the app has no trace {trace}; it was not sampled, or has expired")))
        }
        spans => Ok(Json(as_tree(spans))),
    }
}

/// They are in the order in which they began. One whose parent is not among them is a root.
fn as_tree(spans: Vec<StoredSpan>) -> Vec<PlacedSpan> {
    let ids: HashSet<_> = spans.iter().map(|span| span.record.id).collect();
    let began = spans.first().map_or(0, |span| span.record.began);
    let mut children = HashMap::<_, Vec<_>>::new();
    for span in spans.into_iter().rev() {
        children.entry(span.record.parent.filter(|parent| ids.contains(parent))).or_default().push(span);
    }
    let (mut placed, mut waiting) = (Vec::new(), Vec::new());
    waiting.extend(children.remove(&None).into_iter().flatten().map(|span| (0, span)));
    while let Some((depth, span)) = waiting.pop() {
        waiting.extend(
            children.remove(&Some(span.record.id)).into_iter().flatten().map(|child| (depth + 1, child)),
        );
        placed.push(PlacedSpan {
            depth,
            offset_micros: span.record.began.abs_diff(began),
            span: summarise(span),
        });
    }
    placed
}

fn summarise(StoredSpan { node, record }: StoredSpan) -> SpanSummary {
    SpanSummary {
        trace_id: record.trace.to_string(),
        id: record.id.to_string(),
        parent_id: record.parent.map(|id| id.to_string()),
        name: record.name,
        node,
        began: timestamp(record.began),
        duration_micros: record.duration_micros,
        notes: record.notes.into_iter().collect(),
        failure: record.failure,
    }
}
