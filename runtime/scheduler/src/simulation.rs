//! Nodes that exist only as numbers, around the real decision. They start instances at once, and
//! divide a version's requests evenly among its instances.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use gale_chubby::TenureId;

use crate::{
    Capacity, Decision, Load, Node, Placement, Report, Scaling, Setback, Site, Situation, Version, VersionId,
    Versions, decide,
};

pub const STEP: Duration = Duration::from_millis(500);
/// The defaults on a machine with 32 GiB.
const CAPACITY: Capacity = Capacity { memory_bytes: 16 << 30, app_memory_bytes: 8 << 30, app_sandboxes: 128 };

pub struct Simulation {
    pub now: Duration,
    pub nodes: Vec<Node>,
    pub versions: Versions,
    pub traffic: BTreeMap<VersionId, Traffic>,
    pub placement: Placement,
    pub capacity: Capacity,
    /// What the last decision took, on the real clock.
    pub decided_in: Duration,
    nodes_added: u32,
    last_requests: HashMap<VersionId, Duration>,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// At once.
    pub requests: f32,
    /// What the requests would take, in nodes.
    pub cpu: f32,
    /// For those that find no seat.
    pub wait: Duration,
    pub data_at: Option<gale_network::Address>,
    pub instance_bytes: u64,
    pub fails_to_start: bool,
}

impl Simulation {
    pub fn of(node_count: usize) -> Self {
        let (now, nodes, versions, traffic, placement, decided_in, nodes_added, last_requests) =
            Default::default();
        let mut simulation = Self {
            now,
            nodes,
            versions,
            traffic,
            placement,
            capacity: CAPACITY,
            decided_in,
            nodes_added,
            last_requests,
        };
        (0..node_count).for_each(|_| simulation.add_node());
        simulation
    }

    pub fn add_node(&mut self) {
        self.nodes_added += 1;
        let address = (Ipv4Addr::from_bits((10 << 24) + self.nodes_added), 8002).into();
        let (tenure, name) = (TenureId(self.nodes_added.into()), format!("node {}", self.nodes_added));
        self.nodes.push(Node { tenure, address, name, rack: None, is_draining: false, report: None });
    }

    pub fn deploy(&mut self, id: VersionId, scaling: Scaling) {
        self.versions.insert(id, Version { scaling, has_traffic: true });
    }

    pub fn step(&mut self) -> Vec<Decision> {
        self.gather_reports();
        self.decide()
    }

    pub(crate) fn decide(&mut self) -> Vec<Decision> {
        self.now += STEP;
        let (now, nodes, versions, began) = (self.now, &self.nodes[..], &self.versions, Instant::now());
        let situation =
            Situation { now, nodes, versions, scale_down_after: Duration::from_secs(60), share_count: 4096 };
        let (next, decisions) = decide(&situation, &self.placement);
        (self.decided_in, self.placement) = (began.elapsed(), next);
        decisions
    }

    pub(crate) fn gather_reports(&mut self) {
        let by_tenure: HashMap<_, _> =
            self.nodes.iter().enumerate().map(|(index, node)| (node.tenure, index)).collect();
        let mut reports = vec![Report { capacity: self.capacity, ..Report::default() }; self.nodes.len()];
        for (&id, version) in &self.versions.all {
            let traffic = self.traffic.get(&id).copied().unwrap_or_default();
            let last_request = self.last_requests.entry(id).or_insert(self.now);
            if traffic.requests > 0.0 {
                *last_request = self.now;
            }
            let locate = |site: &Site| Some((*by_tenure.get(&site.tenure)?, site.instances));
            let mut places: Vec<_> = self.placement.sites(id).iter().filter_map(locate).collect();
            let is_unplaced = places.is_empty() && traffic.requests > 0.0;
            places.extend(is_unplaced.then_some(((id.0 % self.nodes.len() as u64) as usize, 1)));
            let total: u32 = places.iter().map(|(_, instances)| instances).sum();
            for (node, instances) in places {
                let load = traffic.on(instances, total, version.scaling.seats);
                reports[node].busy += load.cpu;
                reports[node]
                    .loads
                    .push((id, Load { idle_for: self.now - *last_request, is_unplaced, ..load }));
            }
        }
        for (share, grant) in (0..).zip(&self.placement.grants).filter(|(_, grant)| grant.is_ending) {
            by_tenure
                .get(&grant.holder)
                .inspect(|&&node| reports[node].released_shares.push((share, grant.serial)));
        }
        for (node, mut report) in self.nodes.iter_mut().zip(reports) {
            report.loads.iter_mut().for_each(|(_, load)| load.cpu /= report.busy.max(1.0));
            node.report = Some(Report { busy: report.busy.min(1.0), ..report }.into());
        }
    }
}

impl Traffic {
    fn on(&self, instances: u32, of_all: u32, seats: u32) -> Load {
        if self.fails_to_start {
            return Load {
                setback: Some(Setback { cause: "it crashed".into(), is_of_node: false }),
                ..Load::default()
            };
        }
        let part = instances as f32 / of_all as f32;
        let running = (self.requests * part).min((instances * seats) as f32);
        let waiting = (self.requests * part - running).round() as u32;
        Load {
            instances,
            running,
            waiting,
            longest_wait: if waiting > 0 { self.wait } else { Duration::ZERO },
            cpu: self.cpu * part,
            memory_bytes: self.instance_bytes * u64::from(instances),
            data_at: self.data_at,
            ..Load::default()
        }
    }
}
