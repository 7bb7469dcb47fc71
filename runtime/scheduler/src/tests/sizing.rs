use super::*;

fn instances_after(seconds: u64, scaling: Scaling, traffic: Traffic) -> u32 {
    let mut cluster = cluster(10, scaling, traffic);
    cluster.run(seconds);
    cluster.instances()
}

#[test]
fn each_setting_changes_the_number_under_the_same_load() {
    let second = Duration::from_secs(1);
    let traffic = Traffic { requests: 24.0, cpu: 1.9, wait: second, ..Traffic::default() };
    let cases = [
        (AUTOMATIC, 4),
        (Scaling { seats: 4, ..AUTOMATIC }, 10),
        (Scaling { throughput_target: 0.5, ..AUTOMATIC }, 5),
        (Scaling { seats: 100, ..AUTOMATIC }, 4),
        (Scaling { seats: 100, cpu_target: 0.95, ..AUTOMATIC }, 2),
        (Scaling { instances_min: 7, ..AUTOMATIC }, 7),
        (Scaling { instances_max: 3, ..AUTOMATIC }, 3),
        (Scaling { idle_min: 2, ..AUTOMATIC }, 6),
        (Scaling { pending_min: 2 * second, ..AUTOMATIC }, 1),
        (Scaling::basic(9, second), 3),
        (Scaling::basic(2, second), 2),
        (Scaling::manual(6), 6),
    ];
    for (scaling, expected) in cases {
        assert_eq!(instances_after(10, scaling, traffic), expected, "{scaling:?}");
    }
}

#[test]
fn requests_that_have_not_waited_long_get_instances_step_by_step() {
    let patient = Scaling { pending_max: Duration::from_secs(5), ..AUTOMATIC };
    assert_eq!(
        (instances_after(1, patient, requests(96.0)), instances_after(1, AUTOMATIC, requests(96.0))),
        (4, 16)
    );
    assert_eq!(instances_after(10, patient, requests(96.0)), 16);
}

#[test]
fn it_withdraws_slowly_and_then_to_nothing() {
    let mut cluster = cluster(3, AUTOMATIC, requests(60.0));
    assert_has(
        cluster.run(5),
        "from 0 to 10 instances on 3 nodes: a request came; 10.0 requests run and 50 wait",
    );
    cluster.traffic.insert(APP, requests(1.0));
    assert_eq!(cluster.run(45), "");
    assert_has(cluster.run(30), "from 10 to 5 instances");
    cluster.run(60);
    assert_eq!(cluster.instances(), 1);
    cluster.traffic.clear();
    assert_eq!(cluster.run(55), "");
    assert_eq!(cluster.run(600), "from 1 to 0 instances: it has had no request for 60s\n");
}

#[test]
fn idle_instances_go_by_the_versions_own_settings() {
    let cases = [
        (AUTOMATIC, 10),
        (Scaling { idle_max: Some(2), ..AUTOMATIC }, 2),
        (Scaling::basic(9, Duration::from_secs(3)), 0),
        (Scaling::basic(9, Duration::from_secs(30)), 6),
    ];
    for (scaling, expected) in cases {
        let mut cluster = cluster(3, scaling, requests(60.0));
        cluster.run(5);
        cluster.traffic.clear();
        cluster.run(5);
        assert_eq!(cluster.instances(), expected, "{scaling:?}");
    }
}

#[test]
fn a_load_that_swings_does_not_make_it_flap() {
    let (mut cluster, mut random) = (cluster(5, AUTOMATIC, requests(30.0)), fastrand::Rng::with_seed(7));
    let mut decisions = 0;
    for _ in 0..1200 {
        let level = random.f32();
        cluster.traffic.insert(APP, Traffic { cpu: 2.0 * level, ..requests(1.0 + 40.0 * level) });
        decisions += cluster.step().len();
    }
    assert!((1..=6).contains(&decisions), "{decisions} decisions in ten minutes");
}

#[test]
fn a_floor_goes_with_the_traffic() {
    let mut cluster = cluster(3, Scaling::manual(2), Traffic::default());
    assert_eq!(cluster.run(300), "from 0 to 2 instances on 2 nodes: `instances` is 2\n");
    cluster.versions.insert(APP, crate::Version { has_traffic: false, ..cluster.versions.all[&APP] });
    assert_eq!(cluster.run(300), "from 2 to 0 instances: another version has the traffic\n");
}

#[test]
fn a_version_that_does_not_start_is_reported_once_and_does_not_spread() {
    let mut cluster = cluster(5, AUTOMATIC, Traffic { fails_to_start: true, ..requests(100.0) });
    let reasons = cluster.run(300);
    assert_eq!(
        (reasons.matches("it does not start on node 1: it crashed").count(), cluster.instances()),
        (1, 1)
    );
    cluster.traffic.insert(APP, requests(1.0));
    assert_has(cluster.run(1), "it has started on node 1 after all");
}
