//! What a master asks of workers, and workers of one another.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use gale_bigtable::wide;
use gale_entities::{OwnerId, Query};
use gale_machine::Micros;
use gale_network::Address;
use serde::{Deserialize, Serialize};

use super::shuffle::{KeyRange, Run, Sample};
use super::store::Job;
use super::{Counters, Shape};
use crate::local_apps::AppName;
use crate::{Code, Error};

gale_network::service! {
    pub(super) trait WorkerService at "jobs", fails with Error {
        /// The attempt is given up if the caller leaves.
        async fn run_task(&self, order: Box<Order>) -> Result<Report, Setback>;

        /// The job's runs are deleted if these stop coming.
        async fn ping(&self, app: AppName, bench: BenchId) -> Pulse;

        /// Ends the job's attempts, and deletes its runs.
        async fn forget(&self, bench: BenchId) -> ();

        /// Where the pieces of a run start that hold the range, and where the last one ends.
        async fn locate(&self, bench: BenchId, run: u64, range: KeyRange) -> Vec<u64>;

        async fn read_run(&self, bench: BenchId, run: u64, piece: Range<u64>) -> Bytes;
    }
}

/// Names what one job has on a worker.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BenchId(pub OwnerId, pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    Map,
    Reduce,
    /// Writes the entities and rows that the tasks before it gave.
    Store,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub app: AppName,
    pub job: Job,
    pub shape: Shape,
    pub timeout: Duration,
    pub task: u32,
    pub attempt: u64,
    /// An earlier attempt failed, so this one keeps track of every record.
    pub is_careful: bool,
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    /// An update waits for `pause` before each entity.
    Map {
        split: Split,
        pause: Option<Duration>,
    },
    /// The runs are in the order of the input.
    Reduce {
        range: KeyRange,
        runs: Vec<(Address, Run)>,
    },
    Store {
        file: String,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Split {
    /// The lines that start in each of these parts of files.
    Lines(Vec<(String, Range<u64>)>),
    /// The query's limit is the number of its results.
    Entities { database: String, time: Micros, query: Box<Query> },
    /// With about how much it will read.
    Rows { table: String, query: wide::Query, size_bytes: u64 },
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub counters: Counters,
    pub runs: Vec<Run>,
    /// The runs are gone once the worker's pulse has another.
    pub bench_serial: u64,
    pub samples: Vec<Sample>,
    /// The keys of parked files.
    pub text: Option<String>,
    pub mutations: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Pulse {
    pub slots: usize,
    pub bench_serial: u64,
    pub attempts: Vec<(u64, Headway)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Headway {
    pub fraction: f64,
    pub counters: Counters,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Setback {
    /// The app's code failed.
    Fault(String),
    Passing(String),
    /// This node's runs cannot be read.
    Lost(Address, String),
    Fatal(String),
}

impl Order {
    pub fn bench(&self) -> BenchId {
        BenchId(self.app.1, self.job.tag)
    }

    /// Whether it commits to the app's database, and so holds locks that requests may wait for.
    pub fn commits(&self) -> bool {
        self.shape.is_update() || matches!(self.work, Work::Store { .. })
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Map => "map",
            Self::Reduce => "reduce",
            Self::Store => "store",
        })
    }
}

impl Setback {
    pub fn cause(&self) -> &str {
        let (Self::Fault(cause) | Self::Passing(cause) | Self::Lost(_, cause) | Self::Fatal(cause)) = self;
        cause
    }
}

impl From<Error> for Setback {
    fn from(Error { code, message }: Error) -> Self {
        match code {
            Code::Unavailable | Code::OutcomeUnknown | Code::TimedOut => Self::Passing(message),
            _ => Self::Fatal(message),
        }
    }
}

impl From<gale_entities::Error> for Setback {
    fn from(error: gale_entities::Error) -> Self {
        use gale_entities::Error::*;
        match error {
            Contended | IndexNotReady(..) | DiskFull | Unavailable(_) | Moved(_) | OutcomeUnknown(_) => {
                Self::Passing(error.to_string())
            }
            _ => Self::Fatal(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Setback {
    fn from(error: std::io::Error) -> Self {
        Self::Passing(format!("a worker cannot use its disk: {error}"))
    }
}
