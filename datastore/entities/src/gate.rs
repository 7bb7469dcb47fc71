//! What stands between an owner's writers and storage, so that a quota can stop them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Action, Error, Mutation, Result};

/// One owner's, on one node. It is open until whoever holds it says otherwise.
#[derive(Default)]
pub struct Gate {
    is_shut: AtomicBool,
    has_news: AtomicBool,
}

impl Gate {
    pub fn set_shut(&self, is_shut: bool) {
        self.is_shut.store(is_shut, Relaxed);
    }

    /// Whether any write has come since the last call. One that is refused counts, since room may have
    /// come free by itself, as when cells expire.
    pub fn take_news(&self) -> bool {
        self.has_news.swap(false, Relaxed)
    }

    /// A write that only deletes always passes.
    pub fn pass(&self, only_deletes: bool) -> Result<()> {
        if !self.has_news.load(Relaxed) {
            self.has_news.store(true, Relaxed);
        }
        if only_deletes || !self.is_shut.load(Relaxed) { Ok(()) } else { Err(Error::OverQuota) }
    }

    pub(crate) fn pass_all(&self, mutations: &[Mutation]) -> Result<()> {
        match mutations {
            [] => Ok(()),
            _ => self.pass(mutations.iter().all(|mutation| mutation.action == Action::Delete)),
        }
    }
}
