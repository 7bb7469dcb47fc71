//! Clients on every node work on while the cluster is broken, one fault at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::task::JoinSet;

use super::bank::Bank;
use super::client::{Client, Failure};
use super::registers::Registers;
use super::rig::{Rig, flip_a_byte_in};
use crate::support::*;

const BETWEEN_CALLS: Duration = Duration::from_millis(20);
/// Of each kind, after each fault and after each repair.
const WRITES_AWAITED: u64 = 20;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill(usize),
    KillLeader,
    Wipe(usize),
    Pause(usize),
    CutOff(usize),
    FlipBytes(usize),
    KillEtcdLeader,
    Drain(usize),
}

#[derive(Default)]
struct Work {
    registers: Registers,
    bank: Bank,
    writes: AtomicU64,
    transfers: AtomicU64,
    is_over: AtomicBool,
}

#[derive(Clone, Copy)]
enum Role {
    Reader,
    Writer,
    Teller,
    Auditor,
}

impl Work {
    fn start(rig: &Rig, roles: &[Role], random: &mut fastrand::Rng) -> (Arc<Self>, JoinSet<()>) {
        let (work, mut clients) = (Arc::new(Self::default()), JoinSet::new());
        for (node, role) in (0..3).flat_map(|node| roles.iter().map(move |role| (node, *role))) {
            clients.spawn(work.clone().act(rig.client(node), role, random.fork()));
        }
        (work, clients)
    }

    async fn act(self: Arc<Self>, client: Client, role: Role, mut random: fastrand::Rng) {
        while !self.is_over.load(SeqCst) {
            let count = |counter: &AtomicU64, by: bool| _ = counter.fetch_add(by.into(), SeqCst);
            let _: Result<(), Failure> = match role {
                Role::Reader | Role::Writer => {
                    let step = self.registers.step(&client, matches!(role, Role::Reader), &mut random);
                    step.await.map(|has_written| count(&self.writes, has_written))
                }
                Role::Teller => {
                    self.bank.transfer(&client, &mut random).await.map(|()| count(&self.transfers, true))
                }
                Role::Auditor => Bank::audit(&client).await,
            };
            tokio::time::sleep(BETWEEN_CALLS).await;
        }
    }

    async fn until_more_of(counter: &AtomicU64) {
        let wanted = counter.load(SeqCst) + WRITES_AWAITED;
        eventually("writes go on", async || (counter.load(SeqCst) >= wanted).then_some(())).await
    }

    async fn until_progress(&self) {
        tokio::join!(Self::until_more_of(&self.writes), Self::until_more_of(&self.transfers));
    }

    async fn end(&self, clients: JoinSet<()>, rig: &Rig) {
        self.is_over.store(true, SeqCst);
        clients.join_all().await;
        self.registers.read_all(&rig.client(0)).await;
    }
}

async fn suffer(fault: Fault, rig: &mut Rig, work: &Work, random: &mut fastrand::Rng) {
    let leader = rig.until_whole().await;
    let until_others_go_on = async |rig: &Rig, node| {
        rig.until_gone(node).await;
        work.until_progress().await;
    };
    match fault {
        Fault::KillLeader => Box::pin(suffer(Fault::Kill(leader), rig, work, random)).await,
        Fault::Kill(node) | Fault::Wipe(node) => {
            rig.kill(node).await;
            if let Fault::Wipe(_) = fault {
                std::fs::remove_dir_all(&rig.nodes[node].data).unwrap();
            }
            until_others_go_on(rig, node).await;
            rig.launch(node);
        }
        Fault::Pause(node) => {
            rig.signal(node, Signal::STOP);
            until_others_go_on(rig, node).await;
            rig.signal(node, Signal::CONT);
        }
        Fault::CutOff(node) => {
            rig.nodes[node].machine.cut_off().await;
            until_others_go_on(rig, node).await;
            rig.nodes[node].machine.reconnect().await;
        }
        Fault::FlipBytes(node) => {
            for file in [rig.chunks(node, ".sealed"), rig.chunks(node, ".open")].concat() {
                flip_a_byte_in(&file, random);
            }
            work.until_progress().await;
            let is_mended = async || (rig.json(node, "gfs fsck").await["bad_replicas"] == 0).then_some(());
            eventually("the bad copies are replaced", is_mended).await;
        }
        Fault::KillEtcdLeader => {
            let member = rig.etcd.leader().await;
            rig.etcd.kill(member).await;
            rig.etcd.leader().await;
            work.until_progress().await;
            rig.etcd.restart(member);
        }
        Fault::Drain(node) => {
            let drain = format!("cluster drain {}", rig.address(node));
            rig.gale(node, &drain).await.unwrap();
            work.until_progress().await;
            rig.gale(node, &format!("{drain} --undo")).await.unwrap();
        }
    }
    rig.until_whole().await;
    work.until_progress().await;
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn no_fault_loses_a_write_or_shows_a_stale_one() {
    let seed = setting("GALE_CHAOS_SEED").unwrap_or(1);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut rig = Rig::start(3, "tablet_size = '128 KiB'").await;
    let roles = [Role::Reader, Role::Writer, Role::Teller, Role::Auditor];
    let (work, mut clients) = Work::start(&rig, &roles, &mut random);
    let mut faults = Vec::new();
    while faults.len() < setting("GALE_CHAOS_FAULTS").unwrap_or(1) as usize {
        let mut round =
            vec![Fault::Kill(0), Fault::Kill(1), Fault::Kill(2), Fault::KillLeader, Fault::KillEtcdLeader];
        let on_any_node = [Fault::Wipe, Fault::Pause, Fault::CutOff, Fault::FlipBytes, Fault::Drain];
        round.extend(on_any_node.map(|fault| fault(random.usize(..3))));
        random.shuffle(&mut round);
        faults.extend(round);
    }
    let began = Instant::now();
    for fault in faults {
        eprintln!("seed {seed}, at {:.1?}: {fault:?}", began.elapsed());
        suffer(fault, &mut rig, &work, &mut random).await;
        clients.try_join_next().transpose().unwrap();
    }
    work.end(clients, &rig).await;
    work.bank.check_the_books(&rig.client(1)).await;
    assert!(work.registers.are_linearizable());
    let status = rig.json(2, "cluster status").await;
    assert_eq!(status["nodes"][0]["release"], env!("CARGO_PKG_VERSION"));
    let tablets: u64 =
        status["nodes"].as_array().unwrap().iter().filter_map(|node| node["tablets"].as_u64()).sum();
    assert!(tablets >= 9, "too few splits: {status}");
    assert!((0..3).all(|node| !rig.log(node).contains("panicked")));
}

/// It is the node that answers a read while the others are paused.
async fn find_coordinator(rig: &Rig) -> usize {
    let mut node = 0;
    eventually("a node reads by itself", async || {
        node = (node + 1) % 3;
        let signal_others = |signal| (1..3).for_each(|step| rig.signal((node + step) % 3, signal));
        signal_others(Signal::STOP);
        let client = rig.client(node);
        let read = async { client.get("Any", "a", None).await.and(client.get("Any", "a", None).await) };
        let read = tokio::time::timeout(Duration::from_millis(300), read).await;
        signal_others(Signal::CONT);
        matches!(read, Ok(Ok(_))).then_some(node)
    })
    .await
}

/// `make chaos` also runs this with fencing compiled out.
#[tokio::test(flavor = "multi_thread")]
async fn only_fencing_keeps_a_node_that_is_cut_off_from_serving_stale_reads() {
    let mut rig = Rig::start(1, "").await;
    let (work, clients) = Work::start(&rig, &[Role::Reader, Role::Writer], &mut fastrand::Rng::with_seed(1));
    Work::until_more_of(&work.writes).await;
    let node = find_coordinator(&rig).await;
    rig.nodes[node].machine.cut_off().await;
    rig.until_gone(node).await;
    Work::until_more_of(&work.writes).await;
    rig.kill(node).await;
    rig.nodes[node].machine.reconnect().await;
    rig.launch(node);
    rig.until_whole().await;
    work.end(clients, &rig).await;
    assert_eq!(work.registers.are_linearizable(), gale_chubby::IS_FENCED);
}
