//! The transactions of the request being served. No id is used twice.

use gale_entities::{Database, Entity, Error, Mutation, Outcome, Reader, Result, Transaction};
use gale_services::tasks::{Queues, Task};

use super::wit::Access;

const OPEN_MAX: usize = 16;

#[derive(Default)]
pub struct Transactions {
    open: Vec<Open>,
    last_id: u64,
}

struct Open {
    id: u64,
    access: Access,
    /// `None` until its first call shows which database it is on.
    started: Option<(Database, Transaction)>,
    /// To be added with its commit.
    tasks: Vec<Task>,
    /// So is this, which says how far an update job is.
    mark: Option<Entity>,
}

impl Transactions {
    pub fn held_bytes(&self) -> usize {
        let of_locks =
            self.open.iter().flat_map(|open| &open.started).map(|(_, transaction)| transaction.held_bytes());
        of_locks.chain(self.open.iter().flat_map(|open| &open.tasks).map(Task::size_bytes)).sum()
    }

    pub fn tasks_of(&mut self, id: u64) -> Result<&mut Vec<Task>> {
        match self.find(id)? {
            Open { access: Access::ReadWrite, tasks, .. } => Ok(tasks),
            _ => Err(Error::Invalid("a read-only transaction cannot add a task".into())),
        }
    }

    pub fn set_mark(&mut self, id: u64, mark: Entity) -> Result<()> {
        self.find(id).map(|open| open.mark = Some(mark))
    }

    pub fn end_all(&mut self) {
        self.open.clear();
    }

    pub(super) fn begin(&mut self, access: Access) -> Result<u64> {
        if self.open.len() >= OPEN_MAX {
            return Err(Error::Invalid(format!("a request may have at most {OPEN_MAX} transactions open")));
        }
        self.last_id += 1;
        self.open.push(Open { id: self.last_id, access, started: None, tasks: Vec::new(), mark: None });
        Ok(self.last_id)
    }

    pub(super) async fn reader<'a>(
        &'a mut self,
        database: &'a Database,
        within: Option<u64>,
    ) -> Result<Reader<'a>> {
        match within {
            Some(id) => self.find(id)?.on(database).await?.reader(),
            None => database.reader(None).await,
        }
    }

    pub(super) async fn commit(
        &mut self,
        id: u64,
        database: &Database,
        mutations: Vec<Mutation>,
        queues: &Queues,
    ) -> Result<Vec<Outcome>> {
        let open = self.find(id)?;
        let tasks = std::mem::take(&mut open.tasks);
        let mut enclosure = (!tasks.is_empty() || open.mark.is_some()).then(|| queues.enclose(&tasks));
        enclosure.iter_mut().for_each(|enclosure| enclosure.entities.extend(open.mark.take()));
        let transaction = match &mut open.started {
            // A commit of nothing names no database.
            None if mutations.is_empty() && enclosure.is_none() => return Ok(Vec::new()),
            Some((_, transaction)) if mutations.is_empty() => transaction,
            _ => open.on(database).await?,
        };
        Ok(transaction.commit_enclosing(mutations, enclosure).await?.outcomes)
    }

    pub(super) fn restart(&mut self, id: u64) {
        if let Ok(Open { started, tasks, mark, .. }) = self.find(id) {
            *mark = None;
            tasks.clear();
            started.iter_mut().for_each(|(_, transaction)| transaction.restart());
        }
    }

    pub(super) fn end(&mut self, id: u64) {
        self.open.retain(|open| open.id != id);
    }

    fn find(&mut self, id: u64) -> Result<&mut Open> {
        let found = self.open.iter_mut().find(|open| open.id == id);
        found.ok_or_else(|| Error::Invalid("the transaction has ended".into()))
    }
}

impl Open {
    async fn on(&mut self, database: &Database) -> Result<&mut Transaction> {
        if self.started.is_none() {
            let transaction = match self.access {
                Access::ReadWrite => database.begin(None),
                Access::ReadOnly(time) => Box::pin(database.begin_read_only(time)).await?,
            };
            self.started = Some((database.clone(), transaction));
        }
        match &mut self.started {
            Some((own, transaction)) if own == database => Ok(transaction),
            _ => Err(Error::Invalid("a transaction must keep to one database".into())),
        }
    }
}
