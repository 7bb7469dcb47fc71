//! The transaction that is under way, if any. Every call to the host passes through here.

use std::cell::RefCell;
use std::collections::HashMap;

use super::value::{self, Property};
use super::{host, key, unpack};
use crate::{Error, ErrorKind, IS_HOSTED, Result};

const ATTEMPTS_MAX: u32 = 32;
const KEYS_PER_CALL_MAX: usize = 1000;

pub enum Write {
    Insert(host::Key, Vec<Property>),
    Upsert(host::Key, Vec<Property>),
    Delete(host::Key),
}

#[derive(Default)]
struct Attempt {
    id: host::Transaction,
    writes: Vec<Write>,
    /// The places in `writes` of each key's writes, by the key's text.
    places: HashMap<String, Vec<usize>>,
    is_contended: bool,
}

thread_local! {
    static CURRENT: RefCell<Option<Attempt>> = const { RefCell::new(None) };
}

/// Runs `work` as one serializable transaction. Every Datastore call inside it is part of it, and
/// its writes happen together when it returns `Ok`, or not at all.
///
/// If another transaction gets in the way, `work` runs again, so it should change nothing but
/// Datastore. Inside it, [`get`](super::get) sees its own writes and a query does not. A
/// transaction inside another joins it.
pub fn transaction<T>(mut work: impl FnMut() -> Result<T>) -> Result<T> {
    if let Some(earlier_writes) = CURRENT.with_borrow(|outer| outer.as_ref().map(|outer| outer.writes.len()))
    {
        return work().inspect_err(|_| {
            CURRENT
                .with_borrow_mut(|outer| outer.iter_mut().for_each(|outer| outer.undo_after(earlier_writes)))
        });
    }
    let id = call(|_| host::begin())?;
    let mut attempts = 0;
    loop {
        attempts += 1;
        CURRENT.set(Some(Attempt { id, ..Attempt::default() }));
        let outcome = work().and_then(|output| {
            let writes = CURRENT.with_borrow_mut(|attempt| {
                attempt.as_mut().map(|attempt| std::mem::take(&mut attempt.writes))
            });
            commit(writes.unwrap_or_default()).map(|_| output)
        });
        // Asked of the attempt and not of the outcome, since `work` may have swallowed the error.
        let is_contended = CURRENT.take().is_some_and(|attempt| attempt.is_contended);
        if !is_contended || attempts == ATTEMPTS_MAX {
            host::end(id);
            return if is_contended {
                Err(Error::of(
                    ErrorKind::Contended,
                    "the transaction kept meeting others on the same entities",
                ))
            } else {
                outcome
            };
        }
        host::restart(id);
    }
}

pub fn call<T>(function: impl FnOnce(Option<host::Transaction>) -> Result<T, host::Error>) -> Result<T> {
    if !IS_HOSTED {
        return Err(Error::of(
            ErrorKind::Unavailable,
            "Datastore exists only inside Gale; run the app with `gale dev`",
        ));
    }
    function(CURRENT.with_borrow(|attempt| attempt.as_ref().map(|attempt| attempt.id))).map_err(|error| {
        let kind = match error.code {
            host::Code::Contended => ErrorKind::Contended,
            host::Code::AlreadyExists => ErrorKind::AlreadyExists,
            host::Code::NotFound => ErrorKind::NotFound,
            host::Code::Invalid => ErrorKind::Invalid,
            host::Code::InvalidCursor => ErrorKind::InvalidCursor,
            host::Code::NeedsIndex => ErrorKind::NeedsIndex,
            host::Code::Unavailable => ErrorKind::Unavailable,
            host::Code::OutcomeUnknown => ErrorKind::OutcomeUnknown,
            host::Code::Internal => ErrorKind::Other,
        };
        CURRENT.with_borrow_mut(|attempt| {
            attempt.iter_mut().for_each(|attempt| attempt.is_contended |= kind == ErrorKind::Contended)
        });
        Error::of(kind, error.message)
    })
}

pub fn read(keys: &[host::Key]) -> Result<Vec<Option<Vec<Property>>>> {
    let mut found = Vec::with_capacity(keys.len());
    while found.len() < keys.len() {
        let asked = &keys[found.len()..keys.len().min(found.len() + KEYS_PER_CALL_MAX)];
        found.extend(unpack::found(&call(|within| host::lookup(asked, within))?));
    }
    CURRENT.with_borrow(|attempt| {
        for (key, found) in keys.iter().zip(&mut found) {
            match attempt.as_ref().and_then(|attempt| attempt.last_write(key)) {
                Some(Write::Insert(_, properties) | Write::Upsert(_, properties)) => {
                    *found = Some(properties.clone())
                }
                Some(Write::Delete(_)) => *found = None,
                None => (),
            }
        }
    });
    Ok(found)
}

/// Commits at once, or with the transaction. Gives the keys, each with an id.
pub fn write(mut writes: Vec<Write>) -> Result<Vec<host::Key>> {
    if CURRENT.with_borrow(Option::is_none) {
        return commit(writes);
    }
    let lacks_id =
        |key: &&mut host::Key| key.path.last().is_some_and(|element| element.id == host::Id::Unassigned);
    let mut drafts: Vec<_> = writes.iter_mut().map(Write::key_mut).filter(lacks_id).collect();
    for drafts in drafts.chunks_mut(KEYS_PER_CALL_MAX) {
        let asked: Vec<_> = drafts.iter().map(|draft| (**draft).clone()).collect();
        drafts.iter_mut().zip(call(|_| host::allocate_ids(&asked))?).for_each(|(draft, key)| **draft = key);
    }
    let keys: Vec<_> = writes.iter_mut().map(|write| write.key_mut().clone()).collect();
    CURRENT.with_borrow_mut(|attempt| {
        let attempt = attempt.as_mut().expect("a transaction is under way");
        for (key, write) in keys.iter().zip(writes) {
            attempt.places.entry(key::to_text(key)).or_default().push(attempt.writes.len());
            attempt.writes.push(write);
        }
    });
    Ok(keys)
}

fn commit(writes: Vec<Write>) -> Result<Vec<host::Key>> {
    let entity = |key, properties| host::Entity { key, fields: value::to_fields(properties) };
    let to_mutation = |write| match write {
        Write::Insert(key, properties) => host::Mutation::Insert(entity(key, properties)),
        Write::Upsert(key, properties) => host::Mutation::Upsert(entity(key, properties)),
        Write::Delete(key) => host::Mutation::Delete(key),
    };
    let mutations: Vec<_> = writes.into_iter().map(to_mutation).collect();
    call(|within| host::commit(&mutations, within))
}

impl Write {
    fn key_mut(&mut self) -> &mut host::Key {
        let (Self::Insert(key, _) | Self::Upsert(key, _) | Self::Delete(key)) = self;
        key
    }
}

impl Attempt {
    fn last_write(&self, key: &host::Key) -> Option<&Write> {
        if self.writes.is_empty() {
            return None;
        }
        self.writes.get(*self.places.get(&key::to_text(key))?.last()?)
    }

    fn undo_after(&mut self, kept: usize) {
        for mut write in self.writes.split_off(kept) {
            self.places.entry(key::to_text(write.key_mut())).or_default().pop();
        }
    }
}
