//! The length and layout of each sealed replica, so that opening one does not mean reading it all.
//!
//! It is only a cache. An entry that is missing, or that does not fit its file, is made again.

use gale_machine::Format;

use crate::frame::Layout;
use crate::protocol::ChunkHandle;

const FORMAT: Format = Format { name: "chunk inventory entry", version: 1 };

/// The default remembers nothing.
#[derive(Default)]
pub struct Inventory(Option<sled::Tree>);

impl Inventory {
    pub fn in_tree(tree: sled::Tree) -> Self {
        Self(Some(tree))
    }

    pub(super) fn layout(&self, handle: ChunkHandle, salt: u32, file_bytes: u64) -> Option<Layout> {
        let entry = self.0.as_ref()?.get(handle.0.to_be_bytes()).ok()??;
        let (recorded_salt, layout): (u32, Layout) = FORMAT.decode(&entry).ok()?;
        (recorded_salt == salt && u64::from(layout.end.position) == file_bytes).then_some(layout)
    }

    pub(super) fn remember(&self, handle: ChunkHandle, salt: u32, layout: &Layout) {
        self.update(|tree| tree.insert(handle.0.to_be_bytes(), FORMAT.encode(&(salt, layout))));
    }

    pub(super) fn forget(&self, handle: ChunkHandle) {
        self.update(|tree| tree.remove(handle.0.to_be_bytes()));
    }

    fn update<T>(&self, change: impl FnOnce(&sled::Tree) -> sled::Result<T>) {
        if let Some(Err(error)) = self.0.as_ref().map(|tree| change(tree).and_then(|_| tree.flush())) {
            tracing::debug!("cannot update the chunk inventory: {error}");
        }
    }
}
