//! Gives a commit its timestamp, and writes its rows as one batch.

use std::sync::Arc;
use std::time::Duration;

use gale_bigtable::Batch;
use gale_machine::Micros;
use tokio::sync::oneshot;

use super::commit::Changes;
use crate::coordinator::Coordinator;
use crate::locks::Holder;
use crate::rows::{Mark, VERSIONS};
use crate::timeline::{Stamp, Timeline};
use crate::{Error, Result};

const SETTLE_RETRY_AFTER: Duration = Duration::from_millis(100);

/// What a commit writes to one database, whose timeline has been started.
pub struct Part {
    pub coordinator: Arc<Coordinator>,
    pub holder: Holder,
    pub changes: Changes,
}

pub struct Enclosed {
    pub part: Part,
    pub on_written: Box<dyn FnOnce() + Send>,
}

/// Gives the timestamp of `main`.
pub async fn land(main: Part, enclosed: Option<Box<Enclosed>>) -> Result<Micros> {
    let (reply, outcome) = oneshot::channel();
    tokio::spawn(async move {
        match enclosed.map(|enclosed| *enclosed) {
            None => write([main], reply).await,
            Some(Enclosed { part, on_written }) => {
                write([main, part], reply).await;
                on_written();
            }
        }
    });
    outcome.await.unwrap_or_else(|_| Err(Error::OutcomeUnknown("the node is stopping".into())))
}

/// Runs as its own task: once a commit has a timestamp, it keeps its locks until its fate is known.
async fn write<const N: usize>(parts: [Part; N], reply: oneshot::Sender<Result<Micros>>) {
    let bigtable = parts[0].coordinator.table.bigtable();
    let stamps = parts.each_ref().map(|part| part.timeline().stamp(bigtable.clock().now()));
    let mut batch = Batch::default();
    let outcome = match parts.iter().zip(&stamps).try_for_each(|(part, stamp)| part.add_to(&mut batch, stamp))
    {
        Ok(()) => bigtable.write(batch).await.map(|()| stamps[0].timestamp).map_err(Error::from),
        Err(error) => Err(error),
    };
    if let Err(Error::OutcomeUnknown(_)) = outcome {
        parts.iter().zip(&stamps).for_each(|(part, stamp)| part.timeline().doubt(stamp));
        let _ = reply.send(outcome);
        while bigtable.settle().await.is_err() {
            tokio::time::sleep(SETTLE_RETRY_AFTER).await;
        }
        return parts.iter().zip(stamps).for_each(|(part, stamp)| part.timeline().finish(stamp, false));
    }
    for (part, stamp) in parts.iter().zip(stamps) {
        part.timeline().finish(stamp, outcome.is_ok());
        part.holder.release();
    }
    let _ = reply.send(outcome);
}

impl Part {
    fn timeline(&self) -> &Timeline {
        self.coordinator.started_timeline()
    }

    fn add_to(&self, batch: &mut Batch, stamp: &Stamp) -> Result<()> {
        let Coordinator { table, layout, .. } = &*self.coordinator;
        for (row, cell) in self.changes.rows.iter().zip(&self.changes.cells) {
            batch.set(table, row, VERSIONS, stamp.timestamp, cell)?;
        }
        if let Some(ceiling) = stamp.new_ceiling {
            layout.raise_mark(batch, table, Mark::TimestampCeiling, ceiling)?;
        }
        Ok(())
    }
}
