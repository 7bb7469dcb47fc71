//! A disk for data that is not to be kept. Its files have no names in the system's temporary
//! folder, so they are gone however the process ends, and nothing is ever synced.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::disk::free_bytes_at;
use crate::local_file::LocalFile;
use crate::{Disk, DiskFile};

#[derive(Default)]
pub struct ScratchDisk {
    folders: Mutex<HashMap<String, Arc<ScratchDisk>>>,
    files: Mutex<HashMap<String, Arc<Unsynced>>>,
}

struct Unsynced(LocalFile);

impl Disk for ScratchDisk {
    fn folder(&self, name: &str) -> io::Result<Arc<dyn Disk>> {
        Ok(self.folders.lock().entry(name.into()).or_default().clone())
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let file = Arc::new(Unsynced(tempfile::tempfile()?.into()));
        self.files.lock().insert(name.into(), file.clone());
        Ok(file)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(self.files.lock().get(name).ok_or(ErrorKind::NotFound)?.clone())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.files.lock();
        let file = files.remove(from).ok_or(ErrorKind::NotFound)?;
        files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.files.lock().remove(name).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.lock().keys().cloned().collect())
    }

    fn sync_names(&self) -> io::Result<()> {
        Ok(())
    }

    fn free_bytes(&self) -> io::Result<u64> {
        free_bytes_at(&std::env::temp_dir())
    }
}

impl DiskFile for Unsynced {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.0.read_at(offset, into)
    }

    fn write_at(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.0.write_at(offset, data)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.0.resize(size)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
