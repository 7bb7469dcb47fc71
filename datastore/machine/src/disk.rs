//! A folder of files. Every call but `read_cached_at` blocks, and nothing is durable until it is synced.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::local_file::LocalFile;

/// What a disk writes as one.
pub const BLOCK_BYTES: usize = 4096;

pub trait Disk: Send + Sync + 'static {
    /// The folder `name` inside this one, durably created if it is absent.
    fn folder(&self, name: &str) -> io::Result<Arc<dyn Disk>>;
    /// Creates an empty file, in place of any that has this name.
    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Makes earlier creations, renames and removals in this folder durable.
    fn sync_names(&self) -> io::Result<()>;
    fn free_bytes(&self) -> io::Result<u64>;
}

pub trait DiskFile: Send + Sync + 'static {
    fn size(&self) -> io::Result<u64>;
    /// Fills `into`, or fails.
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;
    fn write_at(&self, offset: u64, data: &[u8]) -> io::Result<()>;
    fn resize(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;

    /// A write and its sync. From `offset` to the end of the last block that it touches, the file must
    /// have zeros that are durable.
    fn write_durably_over_zeros(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.write_at(offset, data).and_then(|()| self.sync())
    }

    /// Fills `into` if that needs no wait for the disk, and says whether it did.
    fn read_cached_at(&self, _offset: u64, _into: &mut [u8]) -> bool {
        false
    }

    fn read_all(&self) -> io::Result<Vec<u8>> {
        let mut contents = vec![0; self.size()? as usize];
        self.read_at(0, &mut contents)?;
        Ok(contents)
    }
}

/// After a crash the file is either whole or as it was before.
pub fn write_atomically(disk: &dyn Disk, name: &str, contents: &[u8]) -> io::Result<()> {
    let draft = format!("{name}.draft");
    let file = disk.create(&draft)?;
    file.write_at(0, contents)?;
    file.sync()?;
    disk.rename(&draft, name)?;
    disk.sync_names()
}

pub struct LocalDisk {
    path: PathBuf,
}

impl LocalDisk {
    /// Opens the folder, and durably creates it and its parents if they are absent.
    pub fn at(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let absent = path.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(&path)?;
        for parent in path.ancestors().skip(1).take(absent) {
            File::open(parent)?.sync_all()?;
        }
        Ok(Self { path })
    }

    fn options() -> fs::OpenOptions {
        let mut options = File::options();
        options.read(true).write(true);
        options
    }
}

impl Disk for LocalDisk {
    fn folder(&self, name: &str) -> io::Result<Arc<dyn Disk>> {
        Ok(Arc::new(Self::at(&self.path.join(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(LocalFile::from(Self::options().create(true).truncate(true).open(self.path.join(name))?)))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(LocalFile::from(Self::options().open(self.path.join(name))?)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn sync_names(&self) -> io::Result<()> {
        File::open(&self.path)?.sync_all()
    }

    fn free_bytes(&self) -> io::Result<u64> {
        free_bytes_at(&self.path)
    }
}

pub fn free_bytes_at(path: &Path) -> io::Result<u64> {
    let usage = rustix::fs::statvfs(path)?;
    Ok(usage.f_bavail.saturating_mul(usage.f_frsize))
}
