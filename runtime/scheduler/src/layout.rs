//! Which nodes one version's instances are on.

use std::collections::HashSet;

use crate::fleet::{COOL, Fleet, Weight};
use crate::{Load, Site, SiteState};

/// A step at most doubles the nodes, or reaches this many, since each must first compile the version.
const FIRST_STEP_NODES: usize = 3;
/// Well above [`COOL`], so that a move does not call for the opposite one.
const HOT: f32 = 0.85;
/// Moving less than this off a hot node would not be noticed.
const SHED_CPU_MIN: f32 = 0.02;
/// If so many nodes cannot start a version, the fault is probably the whole cluster's.
const UNABLE_NODES_MAX: usize = 3;

pub struct Layout<'a, 'f> {
    pub fleet: &'a mut Fleet<'f>,
    /// Each with the index of its node.
    pub sites: Vec<(usize, Site)>,
    pub loads: &'a [(usize, &'a Load)],
    pub weight: Weight,
    pub data: Option<usize>,
    pub reasons: Vec<String>,
}

impl<'a> Layout<'a, '_> {
    /// Those that stay.
    pub fn instances(&self) -> u32 {
        self.staying().map(|(_, site)| site.instances).sum()
    }

    pub fn has(&self, state: SiteState) -> bool {
        self.sites.iter().any(|(_, site)| site.state == state)
    }

    /// Brings the sites' states up to date with the nodes and their reports.
    pub fn observe(&mut self) {
        let has_no_other = self.staying().next().is_none();
        for index in 0..self.sites.len() {
            let (node, site) = self.sites[index];
            let (load, name) = (self.load_on(node), &self.fleet.nodes[node].name);
            let is_closed = !self.fleet.is_open(node) && self.fleet.nodes[node].report.is_some();
            let runs = load.is_some_and(|load| load.instances > 0);
            self.sites[index].1.state = match (site.state, load) {
                (SiteState::Leaving, _) if is_closed || !has_no_other => continue,
                (SiteState::Unable, _) if is_closed || (runs && !has_no_other) => SiteState::Leaving,
                (SiteState::Unable, _) if !runs => continue,
                _ if is_closed => {
                    self.reasons.push(format!("{name} is draining"));
                    SiteState::Leaving
                }
                (state, Some(Load { setback: Some(setback), instances: 0, .. })) => {
                    if state != SiteState::Failing {
                        let cause = setback.cause.lines().next().unwrap_or_default();
                        self.reasons.push(format!("it does not start on {name}: {cause}"));
                    }
                    if setback.is_of_node && self.may_try_elsewhere() {
                        SiteState::Unable
                    } else {
                        SiteState::Failing
                    }
                }
                (state, Some(Load { instances: 1.., .. })) => {
                    if state == SiteState::Failing {
                        self.reasons.push(format!("it has started on {name} after all"));
                    }
                    SiteState::Ready
                }
                (state, _) => state,
            };
        }
    }

    /// Takes over an instance that a node started by itself, if there is no other.
    pub fn adopt(&mut self) {
        let found = self
            .loads
            .iter()
            .find(|(node, load)| load.is_unplaced && self.fleet.has_room(*node, 0, self.weight));
        if let (Some(&(node, _)), true) = (found, self.sites.is_empty()) {
            self.open_site(node, 1);
            self.reasons.push("a request came".into());
        }
    }

    /// It may stop short for lack of memory.
    pub fn grow_to(&mut self, instances: u32) {
        let settled = self.staying().filter(|(_, site)| site.state != SiteState::Starting).count();
        let nodes_max = FIRST_STEP_NODES.max(2 * settled);
        let (mut taken, mut has_fresh) = (HashSet::new(), true);
        for _ in self.instances()..instances {
            taken.extend(self.sites.iter().skip(taken.len()).map(|(node, _)| *node));
            let emptiest = self.emptiest_with_room();
            let mut fresh = None;
            if has_fresh && (emptiest.is_none() || self.staying().count() < nodes_max) {
                fresh = self.fleet.best(self.data, self.weight, |node| taken.contains(&node));
                has_fresh = fresh.is_some();
            }
            match (fresh, emptiest) {
                (Some(node), _) => self.open_site(node, 1),
                (None, Some(index)) => self.change(index, 1),
                (None, None) => return,
            }
        }
    }

    /// What is useless goes first, and what is next to the data last.
    pub fn shrink_to(&mut self, instances: u32) {
        for _ in instances..self.instances() {
            let order = |(index, (node, site)): (usize, &(usize, Site))| {
                let running = self.load_on(*node).map_or(0.0, |load| load.running) as u32;
                let key = (
                    site.state == SiteState::Failing,
                    site.instances,
                    Some(*node) != self.data,
                    !running,
                    index,
                );
                site.stays().then_some(key)
            };
            let Some((.., index)) = self.sites.iter().enumerate().filter_map(order).max() else { return };
            self.change(index, -1);
        }
    }

    pub fn drop_replaced_sites(&mut self, is_wanted: bool) {
        if self.sites.iter().all(|(_, site)| site.stays()) {
            return;
        }
        let has_done_its_best = |(node, site): &(usize, Site)| {
            self.load_on(*node).is_some_and(|load| load.instances >= site.instances || load.setback.is_some())
        };
        let is_replaced = self.has(SiteState::Ready) && self.staying().all(has_done_its_best);
        let loads = self.loads;
        let serves = |node: usize| loads.iter().any(|(at, load)| *at == node && load.instances > 0);
        self.sites.retain(|(node, site)| match site.state {
            SiteState::Leaving => is_wanted && !is_replaced && serves(*node),
            SiteState::Unable => is_wanted,
            _ => true,
        });
    }

    /// Whether every instance that was asked for runs. Nothing is moved until then.
    pub fn is_settled(&self) -> bool {
        let runs = |(node, site): &(usize, Site)| {
            site.state == SiteState::Ready
                && self.load_on(*node).is_some_and(|load| load.instances == site.instances)
        };
        !self.sites.is_empty() && self.sites.iter().all(runs)
    }

    /// Moves one instance from the fullest site, to a new node while the load could use more nodes,
    /// and otherwise to the emptiest site.
    pub fn even_out(&mut self, needed: u32) {
        let fullest = (0..self.sites.len()).max_by_key(|&index| self.sites[index].1.instances);
        let Some(from) = fullest.filter(|&index| self.sites[index].1.instances > 1) else { return };
        let is_far_emptier =
            |&index: &usize| self.sites[index].1.instances + 1 < self.sites[from].1.instances;
        let fresh = (needed as usize > self.sites.len()).then(|| self.best_new_node(self.weight)).flatten();
        if let Some(node) = fresh {
            self.open_site(node, 1);
            self.reasons.push(format!("{} can take some of its load", self.fleet.nodes[node].name));
        } else if let Some(index) = self.emptiest_with_room().filter(is_far_emptier) {
            self.change(index, 1);
        } else {
            return;
        }
        self.change(from, -1);
    }

    /// Moves a site off a node that others keep busy, or to the node with the data. Gives true if so.
    pub fn improve(&mut self) -> bool {
        for index in 0..self.sites.len() {
            let (node, Site { instances, .. }) = self.sites[index];
            let cpu = self.load_on(node).map_or(0.0, |load| load.cpu);
            let whole = Weight { cpu, memory_bytes: self.weight.memory_bytes * u64::from(instances) };
            let is_crowded = self.fleet.busy(node) > HOT && cpu >= SHED_CPU_MIN;
            let is_far = self.data.is_some_and(|data| !self.is_on(data));
            let best = (is_crowded || is_far).then(|| self.best_new_node(whole)).flatten();
            let Some(to) = best.filter(|&to| self.fleet.busy(to) + cpu <= COOL) else { continue };
            let [from_name, to_name] = [node, to].map(|node| &self.fleet.nodes[node].name);
            self.reasons.push(match Some(to) == self.data {
                true => format!("its data is on {to_name}"),
                false if is_crowded => format!("{from_name} is busy, and {to_name} is not"),
                false => continue,
            });
            self.sites[index].1.state = SiteState::Leaving;
            self.fleet.put(node, -1, whole);
            self.open_site(to, instances);
            return true;
        }
        false
    }

    fn staying(&self) -> impl Iterator<Item = &(usize, Site)> {
        self.sites.iter().filter(|(_, site)| site.stays())
    }

    fn may_try_elsewhere(&self) -> bool {
        let unable = self.sites.iter().filter(|(_, site)| site.state == SiteState::Unable).count();
        unable < UNABLE_NODES_MAX && self.fleet.open_capacities().nth(unable + 1).is_some()
    }

    fn is_on(&self, node: usize) -> bool {
        self.sites.iter().any(|(at, _)| *at == node)
    }

    /// `loads` is in order of node.
    fn load_on(&self, node: usize) -> Option<&'a Load> {
        self.loads.binary_search_by_key(&node, |(at, _)| *at).ok().map(|index| self.loads[index].1)
    }

    fn best_new_node(&self, weight: Weight) -> Option<usize> {
        self.fleet.best(self.data, weight, |node| self.is_on(node))
    }

    fn emptiest_with_room(&self) -> Option<usize> {
        let has_room = |&index: &usize| {
            let (node, site) = self.sites[index];
            matches!(site.state, SiteState::Starting | SiteState::Ready)
                && self.fleet.has_room(node, site.instances, self.weight)
        };
        (0..self.sites.len()).filter(has_room).min_by_key(|&index| self.sites[index].1.instances)
    }

    fn open_site(&mut self, node: usize, instances: u32) {
        let (tenure, address) = (self.fleet.nodes[node].tenure, self.fleet.nodes[node].address);
        self.sites.push((node, Site { tenure, address, instances: 0, state: SiteState::Starting }));
        self.change(self.sites.len() - 1, instances as i32);
    }

    fn change(&mut self, index: usize, by: i32) {
        let (node, site) = &mut self.sites[index];
        site.instances = site.instances.saturating_add_signed(by);
        self.fleet.put(*node, by, self.weight);
        if site.instances == 0 {
            self.sites.remove(index);
        }
    }
}
