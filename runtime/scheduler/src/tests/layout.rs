use std::sync::Arc;

use super::*;
use crate::{Page, Placement, Setback, SiteState};

fn computing(cpu: f32) -> Traffic {
    Traffic { cpu, ..requests(1.0) }
}

#[test]
fn a_busy_cpu_spreads_a_version_over_the_nodes_and_onto_a_new_one() {
    let mut cluster = cluster(3, AUTOMATIC, computing(10.0));
    assert_has(cluster.run(5), "it uses the CPU of");
    assert_eq!(cluster.sites().len(), 3);
    cluster.add_node();
    cluster.run(5);
    assert_eq!(cluster.sites().len(), 4);
}

#[test]
fn a_version_moves_to_its_data_unless_that_node_is_busy() {
    for (rival_cpu, expected) in [(0.0, 2), (0.59, 0)] {
        let mut cluster = cluster(3, AUTOMATIC, computing(0.1));
        let data_at = Some(cluster.nodes[2].address);
        cluster.traffic.insert(APP, Traffic { data_at, ..computing(0.1) });
        cluster.deploy(VersionId(2), AUTOMATIC);
        cluster.traffic.insert(VersionId(2), computing(rival_cpu));
        cluster.run(90);
        let places: Vec<_> = cluster.sites().iter().map(|site| site.address).collect();
        assert_eq!((places, cluster.run(600)), (vec![cluster.nodes[expected].address], String::new()));
    }
}

#[test]
fn instances_are_not_put_where_there_is_no_memory_for_them() {
    let mut cluster = cluster(2, AUTOMATIC, Traffic { instance_bytes: 3 << 30, ..requests(60.0) });
    assert_has(cluster.run(30), "it should have 10, but no node has room for more");
    assert_eq!(cluster.sites().iter().map(|site| site.instances).collect::<Vec<_>>(), [2, 2]);
}

#[test]
fn a_larger_class_fits_fewer_times() {
    for (memory_mib, expected) in [(384, 10), (3072, 2)] {
        let mut cluster = cluster(1, Scaling { memory_bytes: memory_mib << 20, ..AUTOMATIC }, requests(60.0));
        cluster.capacity.app_memory_bytes = 400 << 20;
        cluster.run(5);
        assert_eq!(cluster.instances(), expected);
    }
}

#[test]
fn a_draining_node_serves_until_its_successor_is_ready() {
    let mut cluster = cluster(2, Scaling::manual(1), requests(1.0));
    cluster.run(2);
    cluster.nodes[0].is_draining = true;
    let states = |cluster: &Simulation| cluster.sites().iter().map(|site| site.state).collect::<Vec<_>>();
    cluster.step();
    assert_eq!(states(&cluster), [SiteState::Leaving, SiteState::Starting]);
    cluster.step();
    assert_eq!(
        (states(&cluster), cluster.sites()[0].address),
        (vec![SiteState::Ready], cluster.nodes[1].address)
    );
}

#[test]
fn the_instances_of_a_lost_node_are_replaced() {
    let mut cluster = cluster(3, Scaling::manual(3), Traffic::default());
    cluster.run(2);
    cluster.nodes.remove(0);
    assert_eq!(
        cluster.run(60),
        "3 instances on 2 nodes: the node 10.0.0.1:8002 has left, or has lost its lease\n"
    );
}

#[test]
fn a_new_scheduler_changes_nothing() {
    let mut cluster = cluster(4, AUTOMATIC, Traffic { cpu: 1.5, ..requests(40.0) });
    cluster.run(10);
    let stored = cluster.placement.to_pages().iter().map(Page::encode).collect::<Vec<_>>();
    let before = cluster.placement.clone();
    cluster.placement = Placement::from_pages(stored.iter().map(|page| Page::decode(page).unwrap()));
    assert_eq!(cluster.run(300), "");
    assert!(cluster.placement.is_same_as(&before) && before.sites(APP).len() > 1);
}

#[test]
fn versions_that_began_on_one_node_are_spread_until_none_is_hot() {
    let mut cluster = Simulation::of(10);
    for id in (0..40).map(|number| VersionId(10 * number)) {
        cluster.deploy(id, AUTOMATIC);
        cluster.traffic.insert(id, computing(0.1));
    }
    cluster.run(600);
    let hottest = cluster.nodes.iter().map(|node| node.report.as_ref().unwrap().busy).fold(0.0, f32::max);
    assert!(hottest <= 0.85, "{hottest}");
    assert_eq!(cluster.run(600), "");
}

#[test]
fn a_node_that_cannot_start_a_version_is_passed_over_unless_none_can() {
    for (sick_nodes, serving, tried) in [(1, 1, 2), (10, 0, 4)] {
        let mut cluster = cluster(10, AUTOMATIC, requests(1.0));
        for _ in 0..100 {
            cluster.gather_reports();
            for node in &mut cluster.nodes[..sick_nodes] {
                for (_, load) in &mut Arc::make_mut(node.report.as_mut().unwrap()).loads {
                    load.instances = 0;
                    load.setback = Some(Setback { cause: "the disk is full".into(), is_of_node: true });
                }
            }
            cluster.decide();
        }
        let ready = cluster.sites().iter().filter(|site| site.takes_requests()).count();
        assert_eq!((ready, cluster.sites().len()), (serving, tried));
        cluster.run(2);
        assert_eq!(cluster.sites().iter().map(|site| site.state).collect::<Vec<_>>(), [SiteState::Ready]);
    }
}

#[test]
fn a_draining_node_also_waits_for_a_successor_on_a_node_that_has_the_version() {
    let mut cluster = cluster(2, Scaling::manual(2), requests(1.0));
    cluster.run(2);
    cluster.nodes[0].is_draining = true;
    cluster.step();
    assert_eq!(cluster.instances(), 3);
    cluster.step();
    assert_eq!((cluster.instances(), cluster.sites().len()), (2, 1));
}
