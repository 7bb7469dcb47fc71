//! The nodes that a master may give tasks to, and what it has heard from each.

use std::collections::BTreeMap;
use std::time::Duration;

use gale_chubby::Roster;
use gale_network::Address;
use tokio::time::Instant;

const PING_EVERY: Duration = Duration::from_millis(500);
/// Then it counts as dead.
const MISSED_PINGS_MAX: u32 = 2;
const SHUNNED_FOR: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Crew(BTreeMap<Address, Node>);

#[derive(Default)]
struct Node {
    is_draining: bool,
    /// Unknown until it has answered a ping.
    slots: Option<usize>,
    shunned_until: Option<Instant>,
    is_being_pinged: bool,
    last_pinged: Option<Instant>,
    missed_pings: u32,
}

impl Crew {
    pub fn follow(&mut self, roster: &Roster) {
        let mut known = std::mem::take(&mut self.0);
        for member in &roster.members {
            let node = known.remove(&member.address).unwrap_or_default();
            self.0.insert(member.address, Node { is_draining: member.is_draining, ..node });
        }
    }

    pub fn has(&self, address: Address) -> bool {
        self.0.contains_key(&address)
    }

    /// The nodes that should get tasks, with how many each runs at once. Those in doubt are left out,
    /// unless all are.
    pub fn willing(&self, now: Instant) -> Vec<(Address, usize)> {
        let is_sound = |node: &Node| !node.is_draining && node.shunned_until.is_none_or(|until| until <= now);
        let is_any_sound = self.0.values().any(is_sound);
        let willing = self.0.iter().filter(|(_, node)| is_sound(node) || !is_any_sound);
        willing.map(|(address, node)| (*address, node.slots.unwrap_or(1))).collect()
    }

    pub fn shun(&mut self, address: Address, now: Instant) {
        self.0.entry(address).and_modify(|node| node.shunned_until = Some(now + SHUNNED_FOR));
    }

    /// If so, the ping counts as sent.
    pub fn is_due_a_ping(&mut self, address: Address, now: Instant) -> bool {
        let is_due = |node: &&mut Node| {
            !node.is_being_pinged && node.last_pinged.is_none_or(|last| now >= last + PING_EVERY)
        };
        let node = self.0.get_mut(&address).filter(is_due);
        node.map(|node| (node.is_being_pinged, node.last_pinged) = (true, Some(now))).is_some()
    }

    /// `slots` is `None` if it did not answer. Gives false if it now counts as dead.
    pub fn note_ping(&mut self, address: Address, slots: Option<usize>) -> bool {
        let Some(node) = self.0.get_mut(&address) else { return false };
        (node.is_being_pinged, node.slots) = (false, slots);
        node.missed_pings = if slots.is_some() { 0 } else { node.missed_pings + 1 };
        node.missed_pings < MISSED_PINGS_MAX
    }
}
