//! The places that a sealed chunk's bytes can come from.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use gale_network::Network;

use crate::bucket::BucketFolder;
use crate::protocol::{SealedChunk, Site};
use crate::{Error, Result};

pub struct Sources {
    pub network: Arc<Network>,
    pub bucket: Option<BucketFolder>,
}

impl Sources {
    /// From the first that has these bytes intact. It is `Damaged` only if none might have them.
    pub async fn read_at_sites(
        &self,
        chunk: SealedChunk,
        sites: &[Site],
        wanted: Range<u32>,
    ) -> Result<Bytes> {
        let (offset, length) = (wanted.start, wanted.end - wanted.start);
        let mut failure = None;
        for site in sites {
            match site.ask(&self.network, |server| server.read(chunk.handle, offset, length)).await {
                Ok(bytes) => return Ok(bytes),
                Err(_) if matches!(failure, Some(Error::Unavailable(_))) => {}
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(|| match self.network.is_alone() {
            true => Error::Damaged(format!("chunk {} is missing", chunk.handle)),
            false => Error::Unavailable(format!("no node that is up has chunk {}", chunk.handle)),
        }))
    }

    /// `failure` is what the disks said, and stands if the bucket does not have the chunk either.
    pub async fn read_in_bucket(
        &self,
        chunk: SealedChunk,
        wanted: Range<u32>,
        failure: Error,
    ) -> Result<Bytes> {
        let Some(bucket) = &self.bucket else { return Err(failure) };
        match bucket.read(chunk, wanted).await {
            Err(Error::Damaged(cause)) => Err(match failure {
                Error::Damaged(first) => Error::Damaged(format!("{first}, and {cause}")),
                first => Error::Unavailable(format!("{first}, and {cause}")),
            }),
            outcome => outcome,
        }
    }
}
