//! A job's own files: those that were uploaded for it, and those that its tasks write. Their markers
//! describe them, so the job can read them, but they are no blobs unless it publishes them.

use gale_gfs::ChunkStatus;

use super::loose::{Marker, Parking, marker};
use super::{Blob, Blobs, KEYS_PER_CALL_MAX, Staged, absent, blob_key};
use crate::Result;
use crate::records::only_at;

impl Blobs {
    /// Gives its key.
    pub(crate) async fn park(&self, mut staged: Staged, job: &str) -> Result<String> {
        let parking = Parking { job: job.into(), record: Some(staged.record.clone()) };
        let marking = self.mark_loose(&staged.unclaimed.key, Some(parking));
        self.records.commit(vec![only_at(staged.unclaimed.version, marking)]).await?;
        staged.unclaimed.is_claimed = true;
        Ok(staged.record.info.key)
    }

    /// Opens a blob, or a file of this job's.
    pub(crate) async fn open_for(&self, job: &str, key: &str) -> Result<Blob> {
        let reader = self.records.database.reader(None).await?;
        let record = match &reader.lookup(&[blob_key(key)?, marker(key)]).await?[..] {
            [Some(blob), _] => Some(self.records.decode(blob)?),
            [None, Some(marker)] => {
                let Marker { parking, .. } = self.records.decode(marker)?;
                parking.filter(|parking| parking.job == job).and_then(|parking| parking.record)
            }
            _ => None,
        };
        self.open_contents(&reader, record.ok_or_else(|| absent(key))?).await
    }

    /// Makes blobs of those that are still parked.
    pub(crate) async fn publish(&self, keys: &[String]) -> Result<()> {
        for keys in keys.chunks(KEYS_PER_CALL_MAX) {
            let (mut markers, mut claims) =
                (keys.iter().map(|key| marker(key)).collect::<Vec<_>>(), Vec::new());
            while !markers.is_empty() {
                let found = self.records.database.reader(None).await?.lookup(&markers).await?;
                markers.drain(..found.len());
                for found in found.iter().flatten() {
                    let Marker { parking, .. } = self.records.decode(found)?;
                    let record = parking.and_then(|parking| parking.record);
                    claims.extend(record.iter().flat_map(|record| self.claim(found.version, record)));
                }
            }
            self.records.commit(claims).await?;
        }
        Ok(())
    }

    /// A packed one has none.
    pub(crate) async fn chunks_of(&self, blob: &Blob) -> Result<Vec<ChunkStatus>> {
        if blob.packed().is_some() {
            return Ok(Vec::new());
        }
        let files = self.app.shared.gfs.describe(&self.path_of(&blob.info.key)).await?;
        Ok(files.into_iter().flat_map(|file| file.chunks).collect())
    }
}
