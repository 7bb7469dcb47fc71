//! Bodies that are streamed.

use axum::body::Body;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use gale_services::blobs::{Blob, READ_BYTES_MAX};

use crate::api::FILE_BYTES_MAX;
use crate::error::{Error, Result};

pub fn pieces_of(body: Body) -> impl Stream<Item = Result<Bytes>> + Unpin {
    body.into_data_stream().map_err(|error| Error::Invalid(format!("the upload was cut off: {error}")))
}

/// A client that is still sending would see a reset connection in place of the reason.
pub async fn ignore_rest(mut pieces: impl Stream<Item = Result<Bytes>> + Unpin) {
    let mut ignored_bytes = 0;
    while ignored_bytes < FILE_BYTES_MAX
        && let Some(Ok(piece)) = pieces.next().await
    {
        ignored_bytes += piece.len() as u64;
    }
}

pub fn contents_of(blob: Blob, start: u64) -> impl Stream<Item = gale_services::Result<Bytes>> {
    stream::try_unfold((blob, start), |(blob, offset)| async move {
        let piece = blob.read(offset..offset + READ_BYTES_MAX as u64).await?;
        let next = offset + piece.len() as u64;
        Ok((next > offset).then_some((piece, (blob, next))))
    })
}
