//! The cell of a single node.
//!
//! Its only clients live in its own process, so a session lasts until it is closed or the process
//! ends. A laptop that sleeps past its lease therefore renews it and goes on.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gale_machine::{Disk, blocking, random_id};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::cell::FILE_BYTES_MAX;
use crate::store::Store;
use crate::{Cell, Change, Condition, Error, File, Listing, Result, Revision, SessionId};

pub struct EmbeddedCell {
    shared: Arc<Shared>,
}

struct Shared {
    disk: Arc<dyn Disk>,
    /// Held through each commit. `None` after a failed one, since redb must then be opened again.
    store: Mutex<Option<Store>>,
    /// Apart from the store, so that a renewal never waits for the disk.
    sessions: Mutex<HashSet<SessionId>>,
    tree: watch::Sender<Tree>,
}

#[derive(Default)]
struct Tree {
    revision: Revision,
    files: BTreeMap<String, File>,
    ephemeral: HashMap<String, SessionId>,
    /// A commit failed, so the disk may hold changes that these files lack.
    in_doubt: bool,
}

impl EmbeddedCell {
    pub async fn open(disk: Arc<dyn Disk>) -> Result<Arc<Self>> {
        let tree = watch::Sender::new(Tree { in_doubt: true, ..Tree::default() });
        let shared = Shared { disk, store: Mutex::default(), sessions: Mutex::default(), tree };
        let cell = Self { shared: Arc::new(shared) };
        cell.with_tree(|_| ()).await?;
        Ok(Arc::new(cell))
    }

    async fn with_tree<T>(&self, read: impl FnOnce(&Tree) -> T) -> Result<T> {
        if self.shared.tree.borrow().in_doubt {
            let shared = self.shared.clone();
            blocking(move || shared.opened(&mut shared.store.lock()).map(drop)).await?;
        }
        Ok(read(&self.shared.tree.borrow()))
    }
}

impl Shared {
    fn opened<'a>(&self, slot: &'a mut Option<Store>) -> Result<&'a Store> {
        if let Some(store) = slot {
            return Ok(store);
        }
        let (store, revision, files) = Store::open(&*self.disk)?;
        self.tree.send_modify(|tree| {
            tree.files.retain(|path, _| tree.ephemeral.contains_key(path));
            tree.files.extend(files.into_iter().map(|file| (file.path.clone(), file)));
            tree.revision = tree.revision.max(revision);
            tree.in_doubt = false;
        });
        Ok(slot.insert(store))
    }

    fn commit(
        &self,
        slot: &mut Option<Store>,
        conditions: &[Condition],
        changes: Vec<Change>,
    ) -> Result<Revision> {
        let store = self.opened(slot)?;
        changes.iter().try_for_each(|change| self.check(change))?;
        conditions.iter().try_for_each(|condition| self.tree.borrow().check(condition))?;
        let revision = Revision(self.tree.borrow().revision.0 + 1);
        if let Err(error) = store.commit(revision, &changes) {
            *slot = None;
            self.tree.send_modify(|tree| tree.in_doubt = true);
            return Err(error);
        }
        self.tree.send_modify(|tree| tree.apply(revision, changes));
        Ok(revision)
    }

    fn check(&self, change: &Change) -> Result<()> {
        match change {
            Change::Write(path, contents) | Change::WriteEphemeral(path, contents, _)
                if contents.len() > FILE_BYTES_MAX =>
            {
                Err(Error::TooLarge(path.clone()))
            }
            Change::WriteEphemeral(_, _, session) => self.check_session(*session),
            _ => Ok(()),
        }
    }

    fn check_session(&self, session: SessionId) -> Result<()> {
        self.sessions.lock().contains(&session).then_some(()).ok_or(Error::SessionEnded)
    }

    fn close_session(&self, session: SessionId) -> Result<()> {
        let mut slot = self.store.lock();
        self.sessions.lock().remove(&session);
        let deletions = self.tree.borrow().deletions_for(session);
        self.commit(&mut slot, &[], deletions).map(drop)
    }
}

impl Tree {
    fn check(&self, condition: &Condition) -> Result<()> {
        let (path, expected) = condition.expectation();
        let found = self.files.get(path).map(|file| file.revision);
        (found == expected).then_some(()).ok_or_else(|| Error::Conflict(path.into()))
    }

    fn apply(&mut self, revision: Revision, changes: Vec<Change>) {
        self.revision = revision;
        for change in changes {
            let (path, contents, session) = match change {
                Change::Write(path, contents) => (path, Some(contents), None),
                Change::WriteEphemeral(path, contents, session) => (path, Some(contents), Some(session)),
                Change::Delete(path) => (path, None, None),
            };
            match session {
                Some(session) => self.ephemeral.insert(path.clone(), session),
                None => self.ephemeral.remove(&path),
            };
            match contents {
                Some(contents) => self.files.insert(path.clone(), File { path, contents, revision }),
                None => self.files.remove(&path),
            };
        }
    }

    fn deletions_for(&self, session: SessionId) -> Vec<Change> {
        let owned = self.ephemeral.iter().filter(|(_, owner)| **owner == session);
        owned.map(|(path, _)| Change::Delete(path.clone())).collect()
    }
}

#[async_trait]
impl Cell for EmbeddedCell {
    async fn read(&self, path: &str) -> Result<Option<File>> {
        self.with_tree(|tree| tree.files.get(path).cloned()).await
    }

    async fn list(&self, prefix: &str) -> Result<Listing> {
        self.with_tree(|tree| {
            let from_prefix = tree.files.range(prefix.to_owned()..).map(|(_, file)| file);
            let files = from_prefix.take_while(|file| file.path.starts_with(prefix)).cloned().collect();
            Listing { files, revision: tree.revision, cell: 0 }
        })
        .await
    }

    async fn commit(&self, conditions: Vec<Condition>, changes: Vec<Change>) -> Result<Revision> {
        let shared = self.shared.clone();
        blocking(move || shared.commit(&mut shared.store.lock(), &conditions, changes)).await
    }

    async fn watch(&self, _prefix: &str, seen: Revision) -> Result<()> {
        let mut tree = self.shared.tree.subscribe();
        tree.wait_for(|tree| tree.revision > seen).await.expect("the cell holds the sender");
        Ok(())
    }

    async fn open_session(&self, _lease: Duration) -> Result<SessionId> {
        let session = SessionId(random_id());
        self.shared.sessions.lock().insert(session);
        Ok(session)
    }

    async fn renew_session(&self, session: SessionId) -> Result<()> {
        self.shared.check_session(session)
    }

    async fn close_session(&self, session: SessionId) -> Result<()> {
        let shared = self.shared.clone();
        blocking(move || shared.close_session(session)).await
    }
}
