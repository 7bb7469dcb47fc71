//! Which server should have which tablet.

use gale_chubby::Member;
use gale_network::Address;

use crate::protocol::{Place, ServerStatus, TabletStatus};

/// This many calls a second weigh as much as a full tablet's bytes.
const CALLS_PER_WEIGHT: f64 = 200.0;
/// A move pauses writers and aborts transactions, so the gap must be well over what it closes.
const GAP_PER_WEIGHT_MIN: f64 = 1.5;

pub struct Servers(Vec<Load>);

struct Load {
    member: Member,
    tablets: Vec<(Place, f64)>,
    weight: f64,
}

impl Servers {
    pub fn of(statuses: &[(Member, ServerStatus)], tablet_bytes: u64) -> Self {
        let weigh = |tablet: &TabletStatus| {
            (
                tablet.place(),
                1.0 + tablet.size_bytes as f64 / tablet_bytes as f64
                    + tablet.calls_per_second / CALLS_PER_WEIGHT,
            )
        };
        let load = |(member, status): &(Member, ServerStatus)| {
            let tablets: Vec<_> = status.tablets.iter().map(weigh).collect();
            Load { member: member.clone(), weight: tablets.iter().map(|(_, weight)| weight).sum(), tablets }
        };
        Self(statuses.iter().map(load).collect())
    }

    /// The server for one more tablet.
    pub fn take_one(&mut self) -> Option<Address> {
        let lightest = self.lightest()?;
        self.0[lightest].weight += 1.0;
        Some(self.0[lightest].member.address)
    }

    /// A tablet, its server, and the one that it should go to.
    pub fn best_move(&self) -> Option<(Place, Address, Address)> {
        let to = Some(&self.0[self.lightest()?]).filter(|to| !to.member.is_draining)?;
        let movable = self.0.iter().flat_map(|from| {
            let is_worthwhile = move |weight: f64| from.weight - to.weight >= GAP_PER_WEIGHT_MIN * weight;
            let tablets = from
                .tablets
                .iter()
                .filter(move |(_, weight)| from.member.is_draining || is_worthwhile(*weight));
            tablets.map(move |(place, weight)| (place, from, *weight))
        });
        let (place, from, _) = movable.max_by(|left, right| left.2.total_cmp(&right.2))?;
        Some((place.clone(), from.member.address, to.member.address))
    }

    fn lightest(&self) -> Option<usize> {
        let order = |(_, left): &(usize, &Load), (_, right): &(usize, &Load)| {
            left.member.is_draining.cmp(&right.member.is_draining).then(left.weight.total_cmp(&right.weight))
        };
        self.0.iter().enumerate().min_by(order).map(|(index, _)| index)
    }
}
