use std::sync::Arc;

use super::*;

fn holdings(cluster: &Simulation) -> Vec<usize> {
    let held_by = |node: &crate::Node| {
        cluster.placement.grants.iter().filter(|grant| grant.holder == node.tenure).count()
    };
    cluster.nodes.iter().map(held_by).collect()
}

#[test]
fn a_new_node_gets_its_part_and_no_other_share_moves() {
    let mut cluster = Simulation::of(3);
    cluster.run(1);
    let before = cluster.placement.grants.clone();
    cluster.add_node();
    cluster.run(2);
    assert_eq!(holdings(&cluster), [1024; 4]);
    assert_eq!(before.iter().zip(&cluster.placement.grants).filter(|(old, new)| old != new).count(), 1024);
}

#[test]
fn a_share_changes_hands_only_when_its_holder_has_let_go_or_left() {
    let (mut cluster, mut random) = (Simulation::of(4), fastrand::Rng::with_seed(3));
    let mut moves = 0;
    for _ in 0..300 {
        let node = random.usize(..cluster.nodes.len());
        match random.u8(..12) {
            0 => cluster.add_node(),
            1 if cluster.nodes.len() > 1 => drop(cluster.nodes.remove(node)),
            2 => cluster.nodes[node].is_draining ^= true,
            _ => (),
        }
        cluster.gather_reports();
        for node in &mut cluster.nodes {
            Arc::make_mut(node.report.as_mut().unwrap()).released_shares.retain(|_| random.bool());
            node.report.take_if(|_| random.u8(..5) == 0);
        }
        let before = cluster.placement.grants.clone();
        cluster.decide();
        for (share, (old, new)) in (0..).zip(before.iter().zip(&cluster.placement.grants)) {
            if (old.holder, old.serial) != (new.holder, new.serial) {
                let holder = cluster.nodes.iter().find(|node| node.tenure == old.holder);
                let has_let_go =
                    |report: &Arc<crate::Report>| report.released_shares.contains(&(share, old.serial));
                assert!(holder.is_none_or(|holder| holder.report.as_ref().is_some_and(has_let_go)));
                assert!(new.serial > old.serial);
                moves += 1;
            }
        }
    }
    assert!(moves > 4096, "{moves}");
}
