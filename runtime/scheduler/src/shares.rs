//! Deals the shares out evenly. One passes to another node only when its holder has let go of it or
//! has left the cluster, so it never has two.

use std::cmp::Reverse;
use std::collections::HashSet;

use gale_services::shares::Grant;

use crate::fleet::Fleet;

pub fn deal(fleet: &Fleet, last: &[Grant], count: usize) -> Vec<Grant> {
    let takers: Vec<_> = (0..fleet.nodes.len()).filter(|&node| fleet.is_open(node)).collect();
    if takers.is_empty() {
        return last.into();
    }
    let reports = || fleet.nodes.iter().filter_map(|node| node.report.as_deref());
    let released: HashSet<_> = reports().flat_map(|report| &report.released_shares).collect();
    let busy: HashSet<_> = reports().flat_map(|report| &report.busy_shares).collect();
    let is_free = |share: usize, grant: &Grant| {
        fleet.index_of(grant.holder).is_none()
            || (grant.is_ending && released.contains(&(share as u16, grant.serial)))
    };
    let mut grants: Vec<_> =
        (0..count).map(|share| last.get(share).filter(|grant| !is_free(share, grant)).copied()).collect();

    let mut surplus = vec![0_isize; fleet.nodes.len()];
    let lasting = grants.iter().flatten().filter(|grant| !grant.is_ending);
    lasting.filter_map(|grant| fleet.index_of(grant.holder)).for_each(|node| surplus[node] += 1);
    // A node that is silent keeps what it has.
    let is_silent = |node: &usize| fleet.nodes[*node].report.is_none();
    let dealt =
        count - (0..fleet.nodes.len()).filter(is_silent).map(|node| surplus[node] as usize).sum::<usize>();
    let mut by_holdings = takers.clone();
    by_holdings.sort_by_key(|&node| Reverse(surplus[node]));
    for (rank, &node) in by_holdings.iter().enumerate() {
        surplus[node] -= (dealt / takers.len() + usize::from(rank < dealt % takers.len())) as isize;
    }

    for (share, grant) in grants.iter_mut().enumerate() {
        let Some(grant) = grant.as_mut().filter(|grant| !grant.is_ending) else { continue };
        let Some(node) = fleet.index_of(grant.holder).filter(|node| !is_silent(node)) else { continue };
        if !fleet.is_open(node) || (surplus[node] > 0 && !busy.contains(&(share as u16))) {
            grant.is_ending = true;
            surplus[node] -= 1;
        }
    }

    let serial = last.iter().map(|grant| grant.serial).max().unwrap_or(0) + 1;
    let room = takers.iter().flat_map(|&node| std::iter::repeat_n(node, (-surplus[node]).max(0) as usize));
    let mut next = room.chain(takers.iter().copied().cycle()).map(|node| &fleet.nodes[node]);
    let mut grant_anew = || {
        let node = next.next().expect("the takers come round for ever");
        Grant { holder: node.tenure, address: node.address, serial, is_ending: false }
    };
    grants.into_iter().map(|grant| grant.unwrap_or_else(&mut grant_anew)).collect()
}
