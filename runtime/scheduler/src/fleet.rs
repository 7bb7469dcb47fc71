//! The nodes during one decision, with what it has put on each so far.

use std::collections::{BTreeSet, HashMap};

use gale_chubby::TenureId;
use gale_network::Address;

use crate::{Capacity, Node};

/// A node that would be busier than this gets nothing for being near the data.
pub const COOL: f32 = 0.6;
/// If this many of the least used nodes lack the memory, the rest are not asked.
const REFUSALS_MAX: usize = 32;

/// What one instance takes of a node.
#[derive(Clone, Copy)]
pub struct Weight {
    pub cpu: f32,
    pub memory_bytes: u64,
}

pub struct Fleet<'a> {
    pub nodes: &'a [Node],
    by_tenure: HashMap<TenureId, usize>,
    by_address: HashMap<Address, usize>,
    uses: Vec<Use>,
    /// The open nodes as (rack, score, node), each once with `None` and once with its rack, if any.
    ranking: BTreeSet<(Option<&'a str>, u64, usize)>,
}

#[derive(Clone, Copy)]
struct Use {
    is_open: bool,
    capacity: Capacity,
    busy: f32,
    memory_bytes: u64,
}

impl<'a> Fleet<'a> {
    pub fn new(nodes: &'a [Node]) -> Self {
        let stays =
            |node: &Node| node.report.as_ref().is_some_and(|report| !report.is_stopping && !node.is_draining);
        // With nowhere to go, work stays on nodes that are on their way out.
        let any_stays = nodes.iter().any(stays);
        let use_of = |node: &Node| Use {
            is_open: if any_stays { stays(node) } else { node.report.is_some() },
            capacity: node.report.as_ref().map(|report| report.capacity).unwrap_or_default(),
            busy: node.report.as_ref().map_or(0.0, |report| report.busy),
            memory_bytes: 0,
        };
        Self {
            nodes,
            by_tenure: nodes.iter().enumerate().map(|(index, node)| (node.tenure, index)).collect(),
            by_address: nodes.iter().enumerate().map(|(index, node)| (node.address, index)).collect(),
            uses: nodes.iter().map(use_of).collect(),
            ranking: BTreeSet::new(),
        }
    }

    /// For instances that run already, whose CPU is in the node's report. Call it before `rank`.
    pub fn count_memory(&mut self, node: usize, bytes: u64) {
        self.uses[node].memory_bytes += bytes;
    }

    pub fn rank(&mut self) {
        self.ranking = (0..self.nodes.len()).flat_map(|node| self.entries(node)).collect();
    }

    pub fn index_of(&self, tenure: TenureId) -> Option<usize> {
        self.by_tenure.get(&tenure).copied()
    }

    pub fn node_at(&self, address: Address) -> Option<usize> {
        self.by_address.get(&address).copied()
    }

    /// Whether it may be given work.
    pub fn is_open(&self, node: usize) -> bool {
        self.uses[node].is_open
    }

    pub fn open_capacities(&self) -> impl Iterator<Item = Capacity> {
        self.uses.iter().filter(|used| used.is_open).map(|used| used.capacity)
    }

    pub fn busy(&self, node: usize) -> f32 {
        self.uses[node].busy
    }

    /// For one more instance of a version that has `present` there.
    pub fn has_room(&self, node: usize, present: u32, weight: Weight) -> bool {
        let Use { is_open, capacity, memory_bytes, .. } = self.uses[node];
        is_open
            && present < capacity.instances_max(weight.memory_bytes)
            && memory_bytes + weight.memory_bytes <= capacity.memory_bytes
    }

    /// The node with the data, or else the least used in its rack, or else the least used of all.
    pub fn best(
        &self,
        data: Option<usize>,
        weight: Weight,
        is_taken: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let is_cool = |&node: &usize| self.busy(node) + weight.cpu <= COOL;
        let least_used = |rack| {
            let ranked = self.ranking.range((rack, 0, 0)..=(rack, u64::MAX, usize::MAX)).map(|entry| entry.2);
            ranked
                .filter(|&node| !is_taken(node))
                .take(REFUSALS_MAX)
                .find(|&node| self.has_room(node, 0, weight))
        };
        data.filter(|&node| !is_taken(node) && self.has_room(node, 0, weight))
            .filter(is_cool)
            .or_else(|| least_used(Some(self.nodes[data?].rack.as_deref()?)).filter(is_cool))
            .or_else(|| least_used(None))
    }

    /// A negative count takes instances off.
    pub fn put(&mut self, node: usize, instances: i32, weight: Weight) {
        self.entries(node).for_each(|entry| _ = self.ranking.remove(&entry));
        let used = &mut self.uses[node];
        used.busy = (used.busy + instances as f32 * weight.cpu).max(0.0);
        used.memory_bytes =
            used.memory_bytes.saturating_add_signed(i64::from(instances) * weight.memory_bytes as i64);
        self.ranking.extend(self.entries(node));
    }

    fn entries(&self, node: usize) -> impl Iterator<Item = (Option<&'a str>, u64, usize)> + use<'a> {
        let Use { is_open, capacity, busy, memory_bytes } = self.uses[node];
        let score =
            ((f64::from(busy) + memory_bytes as f64 / capacity.memory_bytes.max(1) as f64) * 1e9) as u64;
        let racks = [None].into_iter().chain(self.nodes[node].rack.as_deref().map(Some));
        racks.filter(move |_| is_open).map(move |rack| (rack, score, node))
    }
}
