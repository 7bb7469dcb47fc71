//! Which of the entities in an app's services database a backup takes.

use gale_entities::Entity;

use crate::Result;
use crate::background::Fence;
use crate::blobs::BlobSieve;
use crate::jobs::store::JOB;

/// While an app has a pin whose name starts with this, no blob's file is deleted.
pub const PIN_PREFIX: &str = "backup-";

#[derive(Default)]
pub struct Sieve(BlobSieve);

impl Sieve {
    /// Give it all of them, in order. It leaves out jobs, which rest on their nodes' disks, and owners'
    /// tokens. It gives the keys of the blobs whose contents are in files.
    pub fn sift(&mut self, entities: &mut Vec<Entity>) -> Result<Vec<String>> {
        entities.retain(|entity| {
            entity.key.path.first().is_some_and(|root| ![JOB, Fence::KIND].contains(&&*root.kind))
        });
        self.0.sift(entities)
    }
}
