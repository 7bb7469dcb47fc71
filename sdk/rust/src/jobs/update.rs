//! A job that edits entities where they are.

use super::runner::{self, Pace};
use super::{Job, Orders, Output, Shape, Source, count, counters, host};
use crate::Result;
use crate::datastore::{self, Entity, Key, Query, batches};

const CHANGED: &str = "entities changed";

/// Calls `edit` for each entity that the query found when the job began to run, in a transaction of
/// its own and with the entity as it is now. It is written if it then differs from what is stored,
/// and properties that the struct lacks are kept.
///
/// That commit happens exactly once, whatever fails, and so do the other writes and the tasks of
/// `edit`. A dry run commits nothing, and its output says what would change.
pub fn update<T: Entity + 'static>(
    query: Query<T>,
    mut edit: impl FnMut(&Key<T>, &mut T) -> Result<()> + 'static,
) -> Job {
    let run = move |orders: &Orders| {
        let (mut out, mut pace) = (Output::to_files(), Pace::default());
        while let Some(host::Batch::Entities(packed)) = runner::read() {
            for (place, key) in batches::keys(&packed).enumerate() {
                let edit = |entity: &mut T| {
                    // The transaction may be running for a second time.
                    counters::reset();
                    edit(&key, entity)
                };
                let visit = || match orders.is_dry_run {
                    true => preview(&key, edit, &mut out),
                    false => datastore::commit_edit(&key, edit, seal),
                };
                pace.step(place, || None, visit)?;
            }
        }
        Ok(())
    };
    let source = batches::source(&query).map(Source::Entities);
    Job { source, shape: Shape::Update(None), timeout: None, run: Box::new(run) }
}

fn seal(transaction: host::Transaction) {
    count(CHANGED, 1);
    host::seal(transaction, &counters::so_far());
}

fn preview<T: Entity>(
    key: &Key<T>,
    edit: impl FnMut(&mut T) -> Result<()>,
    out: &mut Output<String, String>,
) -> Result<()> {
    if let Some(changes) = datastore::preview_edit(key, edit)? {
        count(CHANGED, 1);
        out.emit(&format!("{key:?}"), changes);
    }
    out.flush()
}
