mod layout;
mod shares;
mod sizing;

use std::time::Duration;

use crate::simulation::{STEP, Simulation, Traffic};
use crate::{Scaling, Site, VersionId};

const APP: VersionId = VersionId(0);
const AUTOMATIC: Scaling = Scaling::AUTOMATIC;

fn cluster(nodes: usize, scaling: Scaling, traffic: Traffic) -> Simulation {
    let mut cluster = Simulation::of(nodes);
    cluster.deploy(APP, scaling);
    cluster.traffic.insert(APP, traffic);
    cluster
}

fn requests(requests: f32) -> Traffic {
    Traffic { requests, ..Traffic::default() }
}

impl Simulation {
    /// Gives the reasons, one on each line.
    fn run(&mut self, seconds: u64) -> String {
        let steps = Duration::from_secs(seconds).div_duration_f32(STEP) as usize;
        (0..steps).flat_map(|_| self.step()).map(|decision| decision.text + "\n").collect()
    }

    fn sites(&self) -> &[Site] {
        self.placement.sites(APP)
    }

    fn instances(&self) -> u32 {
        self.sites().iter().map(|site| site.instances).sum()
    }
}

#[track_caller]
fn assert_has(text: String, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}
