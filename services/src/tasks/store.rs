//! Tasks as entities of the app's services database. Indexed properties put them in order:
//!
//! ```text
//! Task("QUEUE/NAME")  due      QUEUE '/' time:u64 serial:u64 size:u32   while it waits
//!                     tagged   QUEUE '/' length:u16 TAG time serial size
//!                     failed   QUEUE '/' time serial size               once its retries are spent
//!                     expires  a time                                   when only its name is left
//! Paused("QUEUE")
//! ```

use std::ops::Range;
use std::time::Duration;

use bytes::{Buf, BufMut};
use gale_entities::{
    Action, Database, Entity, Key, More, Mutation, Operator, Query, Reader, Select, Value, Versioned,
};
use gale_machine::{Format, Micros};

use super::task::{Place, Task};
use crate::Result;
use crate::background::later;
use crate::records::{Records, compare, if_at};

const FORMAT: Format = Format { name: "task", version: 1 };
const KIND: &str = "Task";
const EXPIRES: &str = "expires";
const NAME_KEPT_FOR: Duration = Duration::from_hours(9 * 24);
const PLACE_AND_SIZE_BYTES: usize = 20;
pub const PAGE_TASKS: u32 = 256;

#[derive(Clone)]
pub struct Store(pub Records);

/// One ordering of a queue's tasks.
#[derive(Clone, Copy)]
pub enum Line<'a> {
    Waiting(&'a str),
    Tagged(&'a str, &'a str),
    Failed(&'a str),
}

pub struct Found {
    pub task: Task,
    pub version: Micros,
}

pub struct Page {
    pub found: Vec<Found>,
    /// Where the next one starts. It is the range's end if nothing is left.
    pub next: Place,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
    pub first: Option<Micros>,
}

impl Line<'_> {
    fn property(self) -> &'static str {
        match self {
            Self::Waiting(_) => "due",
            Self::Tagged(..) => "tagged",
            Self::Failed(_) => "failed",
        }
    }

    fn position(self, Place(time, serial): Place) -> Vec<u8> {
        let (Self::Waiting(queue) | Self::Tagged(queue, _) | Self::Failed(queue)) = self;
        let mut position = [queue.as_bytes(), b"/"].concat();
        if let Self::Tagged(_, tag) = self {
            position.put_u16(tag.len() as u16);
            position.put_slice(tag.as_bytes());
        }
        position.put_u64(time.max(0) as u64);
        position.put_u64(serial);
        position
    }

    fn query(self, places: &Range<Place>, limit: Option<u32>) -> Query {
        let bound =
            |operator, place| compare(self.property(), operator, Value::Blob(self.position(place).into()));
        let filters = vec![bound(Operator::GreaterOrEqual, places.start), bound(Operator::Less, places.end)];
        Query { kind: Some(KIND.into()), filters, limit, ..Query::default() }
    }
}

impl Store {
    pub fn new(database: Database) -> Self {
        Self(Records { database, format: FORMAT })
    }

    pub fn entity(&self, task: &Task) -> Entity {
        let lines = match task.has_failed {
            true => [Some(Line::Failed(&task.queue)), None],
            false => [Some(Line::Waiting(&task.queue)), task.tag().map(|tag| Line::Tagged(&task.queue, tag))],
        };
        let mut entity = self.0.entity(key(&task.queue, &task.name), task);
        for line in lines.into_iter().flatten() {
            let mut position = line.position(task.place);
            position.put_u32(task.size_bytes() as u32);
            entity.properties.push((line.property().into(), Value::Blob(position.into()).indexed()));
        }
        entity
    }

    /// Left out if the task has changed or gone since it was at `version`. At zero, if its name is taken.
    pub fn put(&self, task: &Task, version: Micros) -> Mutation {
        if_at(version, Mutation::new(Action::Upsert, self.entity(task)))
    }

    pub fn removal(&self, task: &Task, now: Micros) -> Mutation {
        let key = key(&task.queue, &task.name);
        if !task.is_named {
            return Mutation::delete(key);
        }
        let expiry = Value::Integer(later(now, NAME_KEPT_FOR)).indexed();
        Mutation::new(Action::Upsert, Entity { key, properties: vec![(EXPIRES.into(), expiry)] })
    }

    pub async fn get(&self, queue: &str, name: &str) -> Result<Option<Found>> {
        let stored = self.0.database.reader(None).await?.lookup(&[key(queue, name)]).await?.pop().flatten();
        stored
            .filter(|stored| stored.entity.get(EXPIRES).is_none())
            .map(|stored| self.decode(&stored))
            .transpose()
    }

    /// It has at least one task if the range does, and stops early at a few MiB.
    pub async fn page(&self, line: Line<'_>, places: Range<Place>, count_max: u32) -> Result<Page> {
        if places.is_empty() {
            return Ok(Page { found: Vec::new(), next: places.end });
        }
        let (reader, mut query) = (self.0.database.reader(None).await?, line.query(&places, Some(count_max)));
        loop {
            let results = reader.query_afresh(&query).await?;
            let found = results.rows.iter().map(|row| self.decode(&row.found)).collect::<Result<Vec<_>>>()?;
            match found.last().map(|last| last.task.place.next()) {
                _ if results.more == More::None => return Ok(Page { found, next: places.end }),
                Some(next) => return Ok(Page { found, next }),
                None => query.after = Some(results.cursor.clone()),
            }
            tokio::task::yield_now().await;
        }
    }

    /// Reads the index alone.
    pub async fn tally(&self, line: Line<'_>, from: Place, count_max: Option<u32>) -> Result<Tally> {
        let select = Select::Properties(vec![line.property().into()]);
        let mut tally = Tally::default();
        let count = |found: &Versioned| {
            let position = position_of(found, line)?;
            let mut place_and_size = &position[position.len() - PLACE_AND_SIZE_BYTES..];
            tally.first.get_or_insert(place_and_size.get_u64() as Micros);
            place_and_size.advance(size_of::<u64>());
            tally.bytes += u64::from(place_and_size.get_u32());
            tally.count += 1;
            Ok(())
        };
        self.0.visit(Query { select, ..line.query(&(from..Place::LAST), count_max) }, count).await?;
        Ok(tally)
    }

    /// Those that have a task in this kind of line, whether or not `queue.yaml` still lists them.
    pub async fn queues_with(&self, line: fn(&'static str) -> Line<'static>) -> Result<Vec<String>> {
        let (line, mut names) = (line(""), Vec::<String>::new());
        loop {
            // `0` follows `/`.
            let past_the_last = names.last().map(|name| format!("{name}0")).unwrap_or_default();
            let query = Query {
                kind: Some(KIND.into()),
                select: Select::Properties(vec![line.property().into()]),
                filters: vec![compare(
                    line.property(),
                    Operator::GreaterOrEqual,
                    Value::Blob(past_the_last.into()),
                )],
                limit: Some(1),
                ..Query::default()
            };
            let mut next = None;
            let note = |found: &Versioned| {
                let name = position_of(found, line)?.split(|&byte| byte == b'/').next();
                next = name.map(|name| String::from_utf8_lossy(name).into_owned());
                Ok(())
            };
            self.0.visit(query, note).await?;
            let Some(next) = next else { return Ok(names) };
            names.push(next);
        }
    }

    pub async fn free_old_names(&self, now: Micros) -> Result<()> {
        let mut from = Micros::MIN;
        loop {
            let bound = |operator, time| compare(EXPIRES, operator, Value::Integer(time));
            let filters = vec![bound(Operator::GreaterOrEqual, from), bound(Operator::LessOrEqual, now)];
            let query =
                Query { kind: Some(KIND.into()), filters, limit: Some(PAGE_TASKS), ..Query::default() };
            let mut deletions = Vec::new();
            let delete = |found: &Versioned| {
                if let Some(&Value::Integer(expiry)) = found.entity.get(EXPIRES) {
                    from = expiry;
                }
                deletions.push(if_at(found.version, Mutation::delete(found.entity.key.clone())));
                Ok(())
            };
            self.0.visit(query, delete).await?;
            if deletions.is_empty() {
                return Ok(());
            }
            self.0.commit(deletions).await?;
        }
    }

    pub async fn is_paused(&self, reader: &Reader<'_>, queue: &str) -> Result<bool> {
        Ok(self.0.get_through::<()>(reader, pause_key(queue)).await?.is_some())
    }

    pub async fn set_paused(&self, queue: &str, is_paused: bool) -> Result<()> {
        let mutation =
            if is_paused { self.0.put(pause_key(queue), &()) } else { Mutation::delete(pause_key(queue)) };
        Ok(self.0.commit(vec![mutation]).await?)
    }

    /// Gives, for each mutation, whether its condition held.
    pub async fn commit(&self, mutations: Vec<Mutation>) -> Result<Vec<bool>> {
        Ok(self
            .0
            .database
            .commit(mutations)
            .await?
            .outcomes
            .iter()
            .map(|outcome| !outcome.conflicted)
            .collect())
    }

    fn decode(&self, stored: &Versioned) -> Result<Found> {
        Ok(Found { task: self.0.decode(stored)?, version: stored.version })
    }
}

fn position_of<'a>(found: &'a Versioned, line: Line) -> gale_entities::Result<&'a [u8]> {
    match found.entity.get(line.property()) {
        Some(Value::Blob(position)) if position.len() > PLACE_AND_SIZE_BYTES => Ok(position),
        _ => Err(FORMAT.damaged().into()),
    }
}

fn key(queue: &str, name: &str) -> Key {
    Key::root(KIND, &*format!("{queue}/{name}"))
}

fn pause_key(queue: &str) -> Key {
    Key::root("Paused", queue)
}
