//! Blobs on their way into a backup, and out of one.

use std::collections::HashSet;

use gale_entities::{Entity, OwnerId};
use gale_gfs::{FileReader, FileWriter, Urgency};

use super::loose::LOOSE;
use super::{BLOB, Blobstore, FORMAT, PACKED, Record, absent, file_path, is_key};
use crate::Result;
use crate::records::{decode, name_of};

/// Leaves out the contents that no blob has. Their markers' kind sorts before their own.
#[derive(Default)]
pub struct BlobSieve {
    loose: HashSet<String>,
}

impl BlobSieve {
    pub fn sift(&mut self, entities: &mut Vec<Entity>) -> Result<Vec<String>> {
        let (mut kept, mut with_files) = (Vec::new(), Vec::new());
        for entity in entities.drain(..) {
            let key = name_of(&entity.key);
            match entity.key.path.first().map_or("", |root| &root.kind) {
                LOOSE => _ = self.loose.insert(key.into()),
                PACKED if self.loose.contains(key) => (),
                BLOB if !decode::<Record>(FORMAT, &entity)?.is_packed => {
                    with_files.push(key.into());
                    kept.push(entity);
                }
                _ => kept.push(entity),
            }
        }
        *entities = kept;
        Ok(with_files)
    }
}

impl Blobstore {
    pub async fn open_file(&self, owner: OwnerId, key: &str) -> Result<FileReader> {
        Ok(self.0.gfs.open(&file_path(owner, key)).await?)
    }

    pub async fn create_file(&self, owner: OwnerId, key: &str) -> Result<FileWriter> {
        let path = is_key(key).then(|| file_path(owner, key)).ok_or_else(|| absent(key))?;
        Ok(self.0.gfs.create(&path, None, Urgency::Ordinary).await?)
    }

    /// The small blobs are entities, and are not counted here.
    pub async fn file_bytes(&self, owner: OwnerId) -> Result<u64> {
        let files = self.0.gfs.describe(&file_path(owner, "")).await?;
        Ok(files.iter().flat_map(|file| &file.chunks).filter_map(|chunk| chunk.bytes).map(u64::from).sum())
    }
}
