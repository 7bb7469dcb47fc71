use std::time::Duration;

use gale_network::Address;
use tokio::time::Instant;

use super::board::{Attempt, Board, Rules};
use super::plan::{Splitter, split_files};
use crate::jobs::protocol::Setback;

const FREELY: Rules = Rules { has_backups: true, running_max: usize::MAX };
const SECOND: Duration = Duration::from_secs(1);

fn node(number: u16) -> Address {
    ([127, 0, 0, 1], number).into()
}

fn board(tasks: usize, rules: Rules) -> Board {
    Board::new(vec![Vec::new(); tasks], |_| false, rules)
}

fn placed(attempts: &[Attempt]) -> Vec<(u32, u16)> {
    let mut placed: Vec<_> = attempts.iter().map(|attempt| (attempt.task, attempt.node.port())).collect();
    placed.sort();
    placed
}

#[test]
fn tasks_go_to_their_data_first_and_then_to_any_free_node() {
    let homes = [vec![node(3)], vec![node(3)], vec![node(2)], vec![node(2)], vec![node(3)]];
    let mut board = Board::new(homes.into(), |task| task == 2, FREELY);
    let started = board.assign(&[(node(1), 1), (node(2), 1), (node(3), 1)], Instant::now());
    assert_eq!(placed(&started), [(0, 3), (1, 1), (3, 2)]);
}

#[test]
fn few_tasks_are_spread_over_the_nodes_and_a_limit_holds_over_all() {
    let nodes = [(node(1), 4), (node(2), 4), (node(3), 4)];
    assert_eq!(placed(&board(3, FREELY).assign(&nodes, Instant::now())), [(0, 1), (1, 2), (2, 3)]);
    assert_eq!(board(9, Rules { running_max: 2, ..FREELY }).assign(&nodes, Instant::now()).len(), 2);
}

#[test]
fn a_straggler_gets_one_backup_on_another_node_and_the_first_to_finish_wins() {
    let (start, nodes) = (Instant::now(), [(node(1), 2), (node(2), 2), (node(3), 2)]);
    for has_backups in [true, false] {
        let mut board = board(2, Rules { has_backups, ..FREELY });
        let [quick, slow] = board.assign(&nodes, start)[..] else { panic!("two tasks") };
        board.succeed(&quick, start + 2 * SECOND);
        assert!(board.assign(&nodes, start + 3 * SECOND).is_empty());
        assert!(board.assign(&[(slow.node, 2)], start + 4 * SECOND).is_empty());
        let backups = board.assign(&nodes, start + 4 * SECOND);
        assert_eq!(backups.len(), usize::from(has_backups));
        assert!(board.assign(&nodes, start + 60 * SECOND).is_empty());
        if let [backup] = backups[..] {
            assert!(backup.is_backup && backup.task == slow.task && backup.node != slow.node);
            board.succeed(&backup, start + 60 * SECOND);
            assert!(board.is_complete() && !board.is_running(slow.id));
        }
    }
}

#[test]
fn the_apps_fault_is_tried_three_times_and_a_passing_one_for_about_a_minute() {
    let tries = |setback: Setback| {
        let (start, mut board, mut carefully) = (Instant::now(), board(1, FREELY), Vec::new());
        for now in (0..).map(|tenths| start + tenths * SECOND / 10) {
            for attempt in board.assign(&[(node(1), 1)], now) {
                carefully.push(attempt.is_careful);
                if !board.fail(&attempt, &setback, now) {
                    return (carefully, (now - start).as_secs());
                }
            }
        }
        unreachable!()
    };
    assert_eq!(tries(Setback::Fault(String::new())), (vec![false, true, true], 0));
    assert_eq!(tries(Setback::Passing(String::new())), (vec![false; 30], 51));
    assert_eq!(tries(Setback::Fatal(String::new())), (vec![false], 0));
}

#[test]
fn a_lost_nodes_task_waits_again_unless_its_backup_runs() {
    let (start, mut board) = (Instant::now(), board(2, FREELY));
    board.assign(&[(node(1), 2)], start);
    let [backup] = board.assign(&[(node(2), 1)], start + 6 * SECOND)[..] else { panic!("one backup") };
    assert_eq!(board.withdraw(|attempt| attempt.node == node(1)), 2);
    assert_eq!(placed(&board.assign(&[(node(3), 2)], start + 6 * SECOND)), [(1 - backup.task, 3)]);
}

#[test]
fn files_are_split_as_if_they_were_one() {
    let files = [("a", 300 << 10), ("empty", 0), ("b", 100 << 10), ("c", 200 << 10)];
    let splits = split_files(&files.map(|(key, size)| (key.to_owned(), size)));
    let in_kib = |split: &Vec<(String, std::ops::Range<u64>)>| {
        split
            .iter()
            .map(|(key, part)| format!("{key} {}-{}", part.start >> 10, part.end >> 10))
            .collect::<Vec<_>>()
            .join(", ")
    };
    assert_eq!(
        splits.iter().map(in_kib).collect::<Vec<_>>(),
        ["a 0-256", "a 256-300, b 0-100, c 0-112", "c 112-200"]
    );
    assert_eq!(split_files(&vec![("large".into(), 100 << 30); 100]).len(), 10_000);
}

#[test]
fn results_are_split_evenly_whatever_their_number() {
    for total in [0_u32, 1, 33, 1024, 1025, 100_000, 3_000_000] {
        let mut splitter = Splitter::default();
        (1..=total).for_each(|number| splitter.add(&number.to_be_bytes()));
        let mut so_far = 0;
        for (count, end) in &splitter.splits {
            so_far += count;
            assert_eq!(end[..], so_far.to_be_bytes());
            assert!(*count == splitter.splits[0].0 || so_far == total);
        }
        assert_eq!(so_far, total);
        assert!(total < 1024 || (16..=46).contains(&splitter.splits.len()), "{total}");
    }
}
