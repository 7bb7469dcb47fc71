//! Reads, writes and swaps of single entities, and the check that their history is linearizable.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

use super::client::{Client, Failure, Outcome, put};

const KIND: &str = "Register";
const REGISTERS: u8 = 6;

#[derive(Default)]
pub struct Registers {
    /// Orders the calls and the returns, and gives each write a value of its own.
    ticks: AtomicI64,
    history: Mutex<Vec<Operation<Register>>>,
}

#[derive(Clone)]
struct Register;

#[derive(Clone, Copy, Debug)]
struct Access {
    register: u8,
    saw: Option<Option<i64>>,
    wrote: Option<i64>,
}

impl Model for Register {
    type State = Option<i64>;
    type Op = Access;
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let of = |register| history.iter().filter(|it| it.op.register == register).cloned().collect();
        (0..REGISTERS).map(of).collect()
    }

    fn init() -> Self::State {
        None
    }

    fn step(value: &Self::State, access: &Access) -> (bool, Self::State) {
        (access.saw.is_none_or(|saw| saw == *value), access.wrote.or(*value))
    }
}

impl Registers {
    /// Says whether a write was acknowledged.
    pub async fn step(&self, client: &Client, only_reads: bool, random: &mut fastrand::Rng) -> Outcome<bool> {
        let (register, called) = (random.u8(..REGISTERS), self.tick());
        let name = format!("r{register}");
        if only_reads {
            let saw = Some(client.get(KIND, &name, None).await?);
            self.record(Access { register, saw, wrote: None }, called, self.tick());
            return Ok(false);
        }
        let (mut transaction, mut saw) = (None, None);
        if random.bool() {
            transaction = Some(client.begin().await?);
            saw = Some(client.get(KIND, &name, transaction.as_ref()).await?);
        }
        let outcome = client.commit(vec![put(KIND, &name, called)], transaction.as_ref()).await;
        let access = Access { register, saw, wrote: Some(called) };
        match outcome {
            Ok(()) => self.record(access, called, self.tick()),
            Err(Failure::Unknown) => self.record(access, called, i64::MAX),
            Err(Failure::Refused(_)) => (),
        }
        outcome.map(|()| true)
    }

    /// Reads each once more, so that a lost last write shows.
    pub async fn read_all(&self, client: &Client) {
        let called = self.tick();
        let found = client.all_eventually(KIND).await;
        for register in 0..REGISTERS {
            let value =
                found.iter().find(|(name, _)| *name == format!("r{register}")).map(|(_, value)| *value);
            self.record(Access { register, saw: Some(value), wrote: None }, called, self.tick());
        }
    }

    pub fn are_linearizable(&self) -> bool {
        let mut history = self.history.lock().unwrap().clone();
        // A write in doubt whose value nobody saw may as well not have happened.
        let seen: HashSet<_> = history.iter().filter_map(|it| it.op.saw).collect();
        history.retain(|it| it.return_time != i64::MAX || seen.contains(&it.op.wrote));
        let result = check_operations_timeout(&history, Duration::from_secs(600));
        assert!(result != CheckResult::Unknown, "the checker gave up");
        eprintln!("{} operations on registers: {result:?}", history.len());
        result == CheckResult::Ok
    }

    fn tick(&self) -> i64 {
        self.ticks.fetch_add(1, SeqCst)
    }

    fn record(&self, op: Access, call_time: i64, return_time: i64) {
        self.history.lock().unwrap().push(Operation {
            client_id: None,
            call_time,
            return_time,
            op,
            metadata: None,
        });
    }
}

#[test]
fn the_checker_refuses_a_stale_read() {
    for (saw, is_right) in [(2, true), (1, false)] {
        let registers = Registers::default();
        registers.record(Access { register: 0, saw: None, wrote: Some(1) }, 0, 1);
        registers.record(Access { register: 0, saw: None, wrote: Some(2) }, 2, 3);
        registers.record(Access { register: 0, saw: Some(Some(saw)), wrote: None }, 4, 5);
        assert_eq!(registers.are_linearizable(), is_right);
    }
}
