//! An attempt's input. A map's is read ahead, by a task of its own.

use gale_machine::BackgroundTask;
use tokio::sync::mpsc;

use super::Batch;
use crate::jobs::protocol::Setback;
use crate::jobs::shuffle::Merge;

pub enum Feed {
    Records { items: mpsc::Receiver<Result<Option<Item>, Setback>>, _reading: BackgroundTask },
    Pairs(Merge),
}

pub struct Item {
    /// Or the name of a record that cannot be read, and why.
    pub batch: Result<Batch, (String, String)>,
    /// Of the whole input, up to its end.
    pub fraction: f64,
}

pub struct Chute(mpsc::Sender<Result<Option<Item>, Setback>>);

impl Feed {
    pub fn ahead<F>(read: impl FnOnce(Chute) -> F) -> Self
    where
        F: Future<Output = Result<(), Setback>> + Send + 'static,
    {
        let (sender, items) = mpsc::channel(1);
        let reading = read(Chute(sender.clone()));
        let read_all = async move { drop(sender.send(reading.await.map(|()| None)).await) };
        Self::Records { items, _reading: BackgroundTask::spawn(read_all) }
    }

    /// It must not be called again after it has given `None`.
    pub async fn next(&mut self) -> Result<Option<Item>, Setback> {
        match self {
            Self::Records { items, .. } => {
                items.recv().await.unwrap_or_else(|| Err(Setback::Passing("the input was cut off".into())))
            }
            Self::Pairs(merge) => {
                let pairs = Some(merge.next_batch().await?).filter(|pairs| !pairs.is_empty());
                Ok(pairs
                    .map(|pairs| Item { batch: Ok(Batch::Pairs(pairs.into())), fraction: merge.fraction() }))
            }
        }
    }
}

impl Chute {
    pub async fn send(&self, item: Item) {
        // The task that sends is ended when the receiver goes.
        let _ = self.0.send(Ok(Some(item))).await;
    }
}
