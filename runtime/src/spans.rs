//! Takes the spans that have ended on this node to Bigtable, and to the operator's collector.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gale_chubby::Complaints;
use gale_entities::OwnerId;
use gale_services::traces::StoredSpan;

use crate::error::Result;
use crate::platform::Platform;
use crate::scaling::name_of;

/// So that the spans of one request are mostly one row.
const GATHER_FOR: Duration = Duration::from_millis(500);

pub async fn keep_storing(platform: Arc<Platform>) {
    let mut complaints = Complaints::default();
    loop {
        platform.cluster().network().spans().until_any().await;
        tokio::time::sleep(GATHER_FOR).await;
        if let Err(error) = store(&platform).await {
            complaints.add(format_args!("some traces are lost: {error}"));
        }
    }
}

pub async fn store(platform: &Platform) -> Result<()> {
    let _turn = platform.storing_spans.lock().await;
    let network = platform.cluster().network();
    let (node, ended) = (name_of(platform.cluster(), network.address()), network.spans().take());
    let app_of = |(owner, _): &(u64, _)| Some((OwnerId(*owner), platform.apps.of_owner(OwnerId(*owner))?));
    let apps: HashMap<_, _> = ended.iter().filter_map(app_of).collect();
    let located = |(owner, record)| (OwnerId(owner), StoredSpan { node: node.clone(), record });
    let mut spans: Vec<_> =
        ended.into_iter().map(located).filter(|(owner, _)| apps.contains_key(owner)).collect();
    spans.sort_by_key(|(owner, span)| (owner.0, span.record.trace.0));
    if let Some(exporter) = &platform.exporter {
        for of_app in spans.chunk_by(|left, right| left.0 == right.0) {
            exporter
                .offer(&apps[&of_app[0].0].app.id, &of_app.iter().map(|(_, span)| span).collect::<Vec<_>>());
        }
    }
    Ok(platform.traces.store(&spans).await?)
}
