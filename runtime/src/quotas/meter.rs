//! What one app uses on this node, and where each of its quotas stops it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gale_entities::{Gate, OwnerId};
use gale_machine::Micros;
use gale_sandbox::Budget;
use gale_services::logs::AppLog;
use gale_services::usage::{Report, Spent, Tally, VersionTally, day_of};
use parking_lot::Mutex;

use super::NANOS_PER_MILLI;
use crate::api::Resource;
use crate::apps::{App, Routes};
use crate::platform::Platform;
use crate::version::Version;

pub struct Meter {
    pub memory: Arc<Budget>,
    /// Since the node started.
    pub computed_nanos: Arc<AtomicU64>,
    pub mail_quota: Arc<AtomicU64>,
    /// Held while this node counts the app's stored bytes.
    pub(super) counting: Arc<tokio::sync::Mutex<()>>,
    /// Where the quota ends, on the count of `computed_nanos`.
    computed_nanos_max: AtomicU64,
    gate: Arc<Gate>,
    log: AppLog,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    limits: BTreeMap<Resource, u64>,
    day: i64,
    /// This node's counts when that day began.
    at_dawn: Spent,
    reported: Spent,
    elsewhere: Spent,
    stored_bytes: u64,
    /// A count of the stored bytes that began before this is out of date.
    written: Micros,
}

/// What a report has covered.
pub struct Receipt {
    app: Arc<App>,
    today: Spent,
    tallies: Vec<(Arc<Version>, Tally)>,
}

impl Meter {
    pub fn new(platform: &Platform, owner: OwnerId, log: AppLog) -> Self {
        let now = platform.now();
        Self {
            memory: Budget::of(platform.config.app_memory_bytes()).into(),
            computed_nanos: Arc::default(),
            mail_quota: Arc::default(),
            counting: Arc::default(),
            computed_nanos_max: u64::MAX.into(),
            gate: platform.datastore.gate(owner),
            log,
            books: Books { day: day_of(now), written: now, ..Books::default() }.into(),
        }
    }

    pub fn set_limits(&self, limits: BTreeMap<Resource, u64>) {
        self.edit(|books| books.limits = limits);
    }

    pub fn limit(&self, resource: Resource) -> Option<u64> {
        self.books.lock().limits.get(&resource).copied()
    }

    pub fn is_out_of_cpu(&self) -> bool {
        let max = self.computed_nanos_max.load(Relaxed);
        max != u64::MAX && self.computed_nanos.load(Relaxed) >= max
    }

    pub(super) fn learn(&self, day: i64, elsewhere: Spent) {
        self.turn_page(day);
        self.edit(|books| books.elsewhere = if books.day == day { elsewhere } else { books.elsewhere });
    }

    pub(super) fn learn_size(&self, stored_bytes: u64) {
        self.edit(|books| books.stored_bytes = stored_bytes);
    }

    /// No earlier than the last write through this node.
    pub(super) fn written(&self, now: Micros) -> Micros {
        let mut books = self.books.lock();
        if self.gate.take_news() {
            books.written = now;
        }
        books.written
    }

    /// On all nodes.
    pub(super) fn spent_today(&self, day: i64) -> Spent {
        let here = self.turn_page(day);
        combine(here, self.books.lock().elsewhere, u64::saturating_add)
    }

    pub(super) fn news(&self, routes: &Routes, day: i64) -> Option<(Report, Receipt)> {
        let (today, mut requests, mut tallies) = (self.turn_page(day), Vec::new(), Vec::new());
        for version in routes.versions() {
            let (all, record) = (version.tally.read(), &version.record);
            let tally = all.combine(&version.reported.lock(), u64::saturating_sub);
            if tally != Tally::default() {
                requests.push(VersionTally {
                    service: record.service.clone(),
                    version: record.name.clone(),
                    tally,
                });
                tallies.push((version.clone(), all));
            }
        }
        (!requests.is_empty() || today != self.books.lock().reported).then(|| {
            (
                Report { owner: routes.app.owner, requests, today },
                Receipt { app: routes.app.clone(), today, tallies },
            )
        })
    }

    /// Gives what the app has spent on this node today.
    fn turn_page(&self, day: i64) -> Spent {
        let counts =
            Spent { cpu_nanos: self.computed_nanos.load(Relaxed), log_bytes: self.log.written_bytes() };
        if day > self.books.lock().day {
            let none = Spent::default();
            self.edit(|books| {
                (books.day, books.at_dawn, books.reported, books.elsewhere) = (day, counts, none, none)
            });
        }
        combine(counts, self.books.lock().at_dawn, u64::saturating_sub)
    }

    fn edit(&self, edit: impl FnOnce(&mut Books)) {
        let mut books = self.books.lock();
        edit(&mut books);
        let Books { limits, at_dawn, elsewhere, stored_bytes, .. } = &*books;
        let limit = |resource| limits.get(&resource).copied();
        let end =
            |limit: u64, at_dawn: u64, elsewhere| at_dawn.saturating_add(limit.saturating_sub(elsewhere));
        let cpu_nanos = limit(Resource::Cpu).map(|millis| millis.saturating_mul(NANOS_PER_MILLI));
        let cpu_end = cpu_nanos.map(|limit| end(limit, at_dawn.cpu_nanos, elsewhere.cpu_nanos));
        self.computed_nanos_max.store(cpu_end.unwrap_or(u64::MAX), Relaxed);
        self.log
            .stop_at(limit(Resource::Logs).map(|limit| end(limit, at_dawn.log_bytes, elsewhere.log_bytes)));
        self.memory.set_limit(limit(Resource::Memory).map_or(usize::MAX, |limit| limit as usize));
        self.mail_quota.store(limit(Resource::Mail).unwrap_or(u64::MAX), Relaxed);
        self.gate.set_shut(limit(Resource::Storage).is_some_and(|limit| *stored_bytes >= limit));
    }
}

impl Receipt {
    pub fn file(self) {
        self.app.meter.books.lock().reported = self.today;
        self.tallies.into_iter().for_each(|(version, tally)| *version.reported.lock() = tally);
    }
}

fn combine(left: Spent, right: Spent, by: fn(u64, u64) -> u64) -> Spent {
    Spent { cpu_nanos: by(left.cpu_nanos, right.cpu_nanos), log_bytes: by(left.log_bytes, right.log_bytes) }
}
