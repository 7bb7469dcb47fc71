//! A bound on the bytes that the front end holds for clients, however many of them stall.

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const BYTES_MAX: usize = 128 << 20;

#[derive(Clone)]
pub struct Buffers(Arc<Semaphore>);

pub struct Room(OwnedSemaphorePermit);

struct Held {
    contents: Bytes,
    _room: OwnedSemaphorePermit,
}

impl Default for Buffers {
    fn default() -> Self {
        Self::of(BYTES_MAX)
    }
}

impl Buffers {
    pub fn of(bytes: usize) -> Self {
        Self(Semaphore::new(bytes).into())
    }

    pub fn try_room(&self, bytes: u32) -> Option<Room> {
        self.0.clone().try_acquire_many_owned(bytes).ok().map(Room)
    }

    pub async fn room(&self, bytes: u32) -> Room {
        Room(self.0.clone().acquire_many_owned(bytes).await.expect("it is never closed"))
    }
}

impl Room {
    /// The room is free again when the bytes are dropped.
    pub fn fill(self, contents: Bytes) -> Bytes {
        Bytes::from_owner(Held { contents, _room: self.0 })
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.contents
    }
}
