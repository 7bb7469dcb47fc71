//! `/metrics`: what this node has counted since it started, of the apps that the caller may view.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::IntoResponse;
use gale_services::usage::{LATENCY_BUCKETS, Tally, bucket_end_micros};
use http::header::CONTENT_TYPE;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;
use tokio::time::timeout;

use super::Node;
use crate::access::Holder;
use crate::apps::{App, Routes};
use crate::platform::Platform;
use crate::version::Version;

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const WAIT_FOR_MASTER_MAX: Duration = Duration::from_secs(2);
const CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];

type Labels = Vec<(&'static str, String)>;
/// The end and the count of each.
type Buckets = Vec<(f64, u64)>;

#[derive(Debug, Default)]
struct Snapshot {
    families: Vec<Family>,
    /// With the sum in seconds.
    latencies: Vec<(Labels, f64, Buckets)>,
}

#[derive(Debug)]
struct Family {
    name: &'static str,
    kind: MetricType,
    help: &'static str,
    samples: Vec<(Labels, f64)>,
}

pub async fn metrics(State(platform): Node, Extension(holder): Extension<Holder>) -> impl IntoResponse {
    let mut apps = platform.apps.all();
    apps.retain(|routes| holder.role_in(Some(routes.record.serial)).is_some());
    let mut snapshot = Snapshot::default();
    snapshot.add_requests(&apps);
    snapshot.add_apps(&platform, &apps);
    if holder.everywhere().is_some() {
        snapshot.add_node(&platform).await;
    }
    let (mut registry, mut page) = (Registry::default(), String::new());
    registry.register_collector(Box::new(snapshot));
    text::encode(&mut page, &registry).expect("a string takes any text");
    ([(CONTENT_TYPE, MEDIA_TYPE)], page)
}

impl Snapshot {
    fn add_requests(&mut self, apps: &[Arc<Routes>]) {
        let mut samples = Vec::new();
        for version in apps.iter().flat_map(|routes| routes.versions()) {
            let (tally, labels) = (version.tally.read(), labels_of(version));
            if tally == Tally::default() {
                continue;
            }
            let of_class = |(class, count): (&str, u64)| {
                ([&labels[..], &[("code", class.into())]].concat(), count as f64)
            };
            samples.extend(CLASSES.into_iter().zip(tally.by_status).map(of_class));
            let end = |bucket| {
                if bucket + 1 < LATENCY_BUCKETS {
                    bucket_end_micros(bucket) as f64 / 1e6
                } else {
                    f64::INFINITY
                }
            };
            self.latencies.push((
                labels,
                tally.latency_micros as f64 / 1e6,
                (0..).map(end).zip(tally.by_latency).collect(),
            ));
        }
        self.add(
            "gale_requests",
            Counter,
            "Requests that came to this node, by their answer's class",
            samples,
        );
    }

    fn add_apps(&mut self, platform: &Platform, apps: &[Arc<Routes>]) {
        let of_each = |read: fn(&App) -> f64| {
            apps.iter().map(|routes| (vec![("app", routes.app.id.clone())], read(&routes.app))).collect()
        };
        let cpu = of_each(|app| app.meter.computed_nanos.load(Relaxed) as f64 / 1e9);
        self.add("gale_app_cpu_seconds", Counter, "Time for which the app's code had a core", cpu);
        let memory = of_each(|app| app.meter.memory.used_bytes() as f64);
        self.add("gale_app_memory_bytes", Gauge, "Memory that counts against the app's quota", memory);
        self.add(
            "gale_app_log_bytes",
            Counter,
            "Log entries written",
            of_each(|app| app.log.written_bytes() as f64),
        );
        let mut instances = BTreeMap::<_, f64>::new();
        for (version, count) in platform.hosts.instance_counts() {
            if apps.iter().any(|routes| routes.app.owner == version.app.owner) {
                *instances.entry(labels_of(&version)).or_default() += count as f64;
            }
        }
        self.add("gale_instances", Gauge, "Instances on this node", instances.into_iter().collect());
    }

    async fn add_node(&mut self, platform: &Platform) {
        let (cluster, roster) = (platform.cluster(), platform.cluster().roster());
        let one = |value: u64| vec![(Labels::new(), value as f64)];
        let is_leader = roster.leader().is_some_and(|leader| leader.node == cluster.node());
        self.add("gale_apps", Gauge, "Apps that are deployed", one(platform.apps.all().len() as u64));
        self.add(
            "gale_cluster_nodes",
            Gauge,
            "Nodes that this one knows to be up",
            one(roster.members.len() as u64),
        );
        self.add(
            "gale_node_is_member",
            Gauge,
            "Whether this node holds its lease",
            one(cluster.is_member().into()),
        );
        self.add("gale_node_is_leader", Gauge, "Whether this node runs the masters", one(is_leader.into()));
        self.add(
            "gale_spans_dropped",
            Counter,
            "Spans that passed a limit",
            one(cluster.network().spans().dropped()),
        );
        if let Ok(Ok(health)) = timeout(WAIT_FOR_MASTER_MAX, platform.bigtable.gfs().health()).await {
            self.add("gale_chunks", Gauge, "Chunks in the cluster", one(health.chunks));
            self.add(
                "gale_chunks_under_replicated",
                Gauge,
                "Chunks with too few copies",
                one(health.under_replicated_chunks),
            );
            if let Some(disk) = health.disks.iter().find(|disk| disk.node == cluster.node()) {
                self.add(
                    "gale_disk_used_bytes",
                    Gauge,
                    "What chunks take on this node",
                    one(disk.used_bytes),
                );
                self.add("gale_disk_free_bytes", Gauge, "Free space on this node", one(disk.free_bytes));
            }
        }
    }

    fn add(&mut self, name: &'static str, kind: MetricType, help: &'static str, samples: Vec<(Labels, f64)>) {
        self.families.push(Family { name, kind, help, samples });
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Family { name, kind, help, samples } in &self.families {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for (labels, value) in samples {
                let encode = |sample: &mut MetricEncoder| match kind {
                    Counter => sample.encode_counter::<NoLabelSet, _, f64>(value, None),
                    _ => sample.encode_gauge(value),
                };
                if labels.is_empty() {
                    encode(&mut family)
                } else {
                    encode(&mut family.encode_family(labels)?)
                }?;
            }
        }
        let help = "Time from a request's arrival to the head of its answer";
        let mut family = encoder.encode_descriptor("gale_request_duration_seconds", help, None, Histogram)?;
        for (labels, sum, buckets) in &self.latencies {
            let count = buckets.iter().map(|(_, count)| count).sum();
            family.encode_family(labels)?.encode_histogram::<NoLabelSet>(*sum, count, buckets, None)?;
        }
        Ok(())
    }
}

/// Ids and names hold nothing that would need escaping.
fn labels_of(Version { app, record, .. }: &Version) -> Labels {
    vec![("app", app.id.clone()), ("service", record.service.clone()), ("version", record.name.clone())]
}
