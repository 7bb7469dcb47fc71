//! One round of the scheduler.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use gale_chubby::TenureId;
use gale_network::Address;

use crate::fleet::{Fleet, Weight};
use crate::history::History;
use crate::layout::Layout;
use crate::placement::Placed;
use crate::sizing::{Demand, Sizing};
use crate::{Kind, Load, Placement, Report, SiteState, Version, VersionId, Versions, shares};

/// Long enough for the nodes' reports to show what the last moves did.
const BALANCE_EVERY: Duration = Duration::from_secs(5);

pub struct Situation<'a> {
    /// On a clock that does not go back.
    pub now: Duration,
    /// Every member of the cluster.
    pub nodes: &'a [Node],
    pub versions: &'a Versions,
    pub scale_down_after: Duration,
    pub share_count: usize,
}

#[derive(Clone)]
pub struct Node {
    pub tenure: TenureId,
    pub address: Address,
    /// For the reasons.
    pub name: String,
    pub rack: Option<String>,
    pub is_draining: bool,
    /// Without a recent one it keeps what it has, and gets no more.
    pub report: Option<Arc<Report>>,
}

/// A change to a version's instances and its reason, in words for the app's owner.
#[derive(Debug)]
pub struct Decision {
    pub version: VersionId,
    pub text: String,
}

struct Round<'a> {
    situation: &'a Situation<'a>,
    fleet: Fleet<'a>,
    may_balance: bool,
    open_nodes: u32,
    sandboxes: u32,
}

/// A version that runs somewhere, or should.
struct Case<'a> {
    id: VersionId,
    version: &'a Version,
    last: Option<&'a Placed>,
    loads: &'a [(usize, &'a Load)],
    instance_bytes: u64,
}

pub fn decide(situation: &Situation, last: &Placement) -> (Placement, Vec<Decision>) {
    let mut loads: HashMap<_, Vec<_>> = HashMap::new();
    for (index, node) in situation.nodes.iter().enumerate() {
        for (id, load) in node.report.iter().flat_map(|report| &report.loads) {
            loads.entry(*id).or_default().push((index, load));
        }
    }
    let Versions { all, always_on } = situation.versions;
    let placed = last.all_sites().map(|(id, _)| id);
    let has_unplaced = |loads: &[(usize, &Load)]| loads.iter().any(|(_, load)| load.is_unplaced);
    let unplaced = loads.iter().filter(|(_, loads)| has_unplaced(loads)).map(|(id, _)| *id);
    let mut live: Vec<_> = placed.chain(always_on.iter().copied()).chain(unplaced).collect();
    live.sort();
    live.dedup();
    let to_case =
        |id| Some(Case::of(id, all.get(&id)?, last.versions.get(&id), loads.get(&id).map_or(&[], |all| all)));
    let cases: Vec<_> = live.into_iter().filter_map(to_case).collect();

    let mut round = Round::begin(situation, last, &cases);
    let (mut versions, mut decisions) = (Vec::with_capacity(cases.len()), Vec::new());
    for case in cases {
        let (placed, text) = round.place(&case);
        decisions.extend(text.map(|text| Decision { version: case.id, text }));
        versions.push((case.id, placed));
    }
    let placement = Placement {
        grants: shares::deal(&round.fleet, &last.grants, situation.share_count),
        versions: versions.into_iter().collect(),
        balanced_at: if round.may_balance { situation.now } else { last.balanced_at },
    };
    (placement, decisions)
}

impl<'a> Case<'a> {
    fn of(
        id: VersionId,
        version: &'a Version,
        last: Option<&'a Placed>,
        loads: &'a [(usize, &'a Load)],
    ) -> Self {
        let measured = loads.iter().map(|(_, load)| load.memory_bytes / u64::from(load.instances.max(1)));
        let instance_bytes = measured.fold(version.scaling.assumed_memory_bytes(), u64::max);
        Self { id, version, last, loads, instance_bytes }
    }

    fn last_sites(&self) -> &'a [crate::Site] {
        self.last.map_or(&[], |last| &last.sites)
    }
}

impl<'a> Round<'a> {
    fn begin(situation: &'a Situation, last: &Placement, cases: &[Case]) -> Self {
        let mut fleet = Fleet::new(situation.nodes);
        for (case, site) in
            cases.iter().flat_map(|case| case.last_sites().iter().map(move |site| (case, site)))
        {
            if let Some(node) = fleet.index_of(site.tenure) {
                fleet.count_memory(node, case.instance_bytes * u64::from(site.instances));
            }
        }
        fleet.rank();
        Self {
            situation,
            may_balance: situation.now.saturating_sub(last.balanced_at) >= BALANCE_EVERY,
            open_nodes: fleet.open_capacities().count() as u32,
            sandboxes: fleet
                .open_capacities()
                .map(|capacity| capacity.app_sandboxes)
                .fold(0, u32::saturating_add),
            fleet,
        }
    }

    fn place(&mut self, case: &Case) -> (Placed, Option<String>) {
        let (now, scaling) = (self.situation.now, &case.version.scaling);
        let before: u32 =
            case.last_sites().iter().filter(|site| site.stays()).map(|site| site.instances).sum();
        let mut history =
            case.last.and_then(|last| last.history).unwrap_or_else(|| History::begin(now, before));
        let sizing = Sizing {
            version: case.version,
            demand: Demand::of(case.loads.iter().map(|(_, load)| *load)),
            now,
            linger: scaling.idle_timeout.unwrap_or(self.situation.scale_down_after),
            open_nodes: self.open_nodes,
            sandboxes: self.sandboxes,
        };
        let used_now = case.loads.iter().find_map(|(_, load)| Some((load.data_at?, now)));
        history.data = used_now.or(history.data).filter(|(_, used)| now - *used < sizing.linger);
        let mut layout = Layout {
            sites: case
                .last_sites()
                .iter()
                .filter_map(|site| Some((self.fleet.index_of(site.tenure)?, *site)))
                .collect(),
            loads: case.loads,
            weight: Weight {
                cpu: sizing.demand.cpu / before.max(1) as f32,
                memory_bytes: case.instance_bytes,
            },
            data: history.data.and_then(|(address, _)| self.fleet.node_at(address)),
            reasons: Vec::new(),
            fleet: &mut self.fleet,
        };
        for site in case.last_sites().iter().filter(|site| layout.fleet.index_of(site.tenure).is_none()) {
            layout.reasons.push(format!("the node {} has left, or has lost its lease", site.address));
        }
        if sizing.demand.idle_for.is_some_and(|idle_for| idle_for < sizing.linger) {
            layout.adopt();
        }
        layout.observe();
        resize(&mut layout, &sizing, &mut history, before);
        if scaling.kind == Kind::Automatic && layout.reasons.is_empty() && layout.is_settled() {
            if self.may_balance && now - history.moved >= sizing.linger && layout.improve() {
                history.moved = now;
            } else {
                layout.even_out(sizing.needed());
            }
        }
        let text = (!layout.reasons.is_empty()).then(|| describe(&layout, before));
        (
            Placed {
                sites: layout.sites.into_iter().map(|(_, site)| site).collect(),
                history: Some(history),
            },
            text,
        )
    }
}

/// Instances that were lost, or are leaving, are replaced.
fn resize(layout: &mut Layout, sizing: &Sizing, history: &mut History, before: u32) {
    let (present, current) = (layout.instances(), layout.instances().max(before));
    let only_fails = layout.has(SiteState::Failing) && !layout.has(SiteState::Ready);
    let change = sizing.resize(current, history).filter(|(count, _)| !only_fails || *count < current);
    let wanted = change.as_ref().map_or(current, |(count, _)| *count);
    layout.grow_to(wanted);
    layout.shrink_to(wanted);
    if layout.instances() != present {
        layout.reasons.extend(change.map(|(_, reason)| reason));
    }
    let lacks_room = layout.instances() < wanted;
    if lacks_room && !history.lacked_room {
        layout.reasons.push(format!("it should have {wanted}, but no node has room for more"));
    }
    history.lacked_room = lacks_room;
    layout.drop_replaced_sites(wanted > 0);
}

fn describe(layout: &Layout, before: u32) -> String {
    let counted = |count: usize, thing| format!("{count} {thing}{}", if count == 1 { "" } else { "s" });
    let (after, nodes) = (layout.instances(), layout.sites.iter().filter(|(_, site)| site.stays()).count());
    let from = if before == after { String::new() } else { format!("from {before} to ") };
    let place = if nodes == 0 { String::new() } else { format!(" on {}", counted(nodes, "node")) };
    format!("{from}{}{place}: {}", counted(after as usize, "instance"), layout.reasons.join("; "))
}
