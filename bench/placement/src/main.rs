//! The scheduler's real decision, on simulated nodes and traffic. Every version has requests, which
//! is the most work that there can be.

use std::collections::BTreeMap;
use std::time::Duration;

use gale_scheduler::simulation::{STEP, Simulation, Traffic};
use gale_scheduler::{Page, Scaling, VersionId};

const NODES: usize = 1000;
const NODES_PER_RACK: usize = 40;
const VERSIONS: usize = 100_000;
/// Of all the nodes' CPU.
const LOAD: f32 = 0.5;
const REQUESTS_PER_BUSY_NODE: f32 = 8.0;
/// Each version's traffic is off by up to this, anew for each report.
const NOISE: f32 = 0.2;

struct Run {
    cluster: Simulation,
    usual: BTreeMap<VersionId, Traffic>,
    random: fastrand::Rng,
}

fn main() {
    let mut run = Run::new();
    run.phase("all start at once", 240);
    run.phase("steady", 120);
    run.cluster.nodes.drain(..NODES_PER_RACK);
    run.phase("a rack is lost", 120);
    (0..NODES_PER_RACK).for_each(|_| run.cluster.add_node());
    run.phase("it is replaced", 120);
}

impl Run {
    /// The nth busiest version has one nth of the traffic of the busiest, and every second one has data.
    fn new() -> Self {
        let (mut cluster, mut random) = (Simulation::of(NODES), fastrand::Rng::with_seed(1));
        for (index, node) in cluster.nodes.iter_mut().enumerate() {
            node.rack = Some((index / NODES_PER_RACK).to_string());
        }
        let weights: f32 = (1..=VERSIONS).map(|rank| 1.0 / rank as f32).sum();
        let mut usual = BTreeMap::new();
        for rank in 1..=VERSIONS {
            let (id, cpu) = (VersionId(random.u64(..)), LOAD * NODES as f32 / weights / rank as f32);
            let data_at = random.bool().then(|| cluster.nodes[random.usize(..NODES)].address);
            cluster.deploy(id, Scaling { instances_max: u32::MAX, ..Scaling::AUTOMATIC });
            usual.insert(
                id,
                Traffic { requests: cpu * REQUESTS_PER_BUSY_NODE, cpu, data_at, ..Traffic::default() },
            );
        }
        Self { cluster, usual, random }
    }

    fn phase(&mut self, name: &str, seconds: u64) {
        let (mut times, mut changes) = (Vec::new(), 0);
        for _ in 0..Duration::from_secs(seconds).div_duration_f32(STEP) as usize {
            let vary = |(&id, usual): (_, &Traffic)| {
                let factor = 1.0 + NOISE * (2.0 * self.random.f32() - 1.0);
                (id, Traffic { requests: usual.requests * factor, cpu: usual.cpu * factor, ..*usual })
            };
            self.cluster.traffic = self.usual.iter().map(vary).collect();
            changes += self.cluster.step().len();
            times.push(self.cluster.decided_in.as_secs_f32() * 1000.0);
        }
        let reports = || self.cluster.nodes.iter().filter_map(|node| node.report.as_deref());
        let busy = reports().map(|report| report.busy * 100.0).collect();
        let instances =
            reports().map(|report| report.loads.iter().map(|(_, load)| load.instances).sum::<u32>() as f32);
        let stored: usize =
            self.cluster.placement.to_pages().iter().map(Page::encode).map(|page| page.len()).sum();
        print(name, "a decision", " ms", times);
        print(name, "a node's CPU", "%", busy);
        print(name, "instances on a node", "", instances.collect());
        print(name, "changes to versions", "", vec![changes as f32]);
        print(name, "the stored placement", " KiB", vec![(stored >> 10) as f32]);
    }
}

/// One line, with tabs between its parts.
fn print(phase: &str, what: &str, unit: &str, figures: Vec<f32>) {
    let figures: Vec<_> = figures.iter().map(f32::to_string).collect();
    println!("{phase}: {what}\t{unit}\t{}", figures.join("\t"));
}
