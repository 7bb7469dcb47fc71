//! A file on a real disk, with what Linux offers to make it faster.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::DiskFile;

pub struct LocalFile {
    file: File,
    #[cfg(target_os = "linux")]
    direct: parking_lot::Mutex<linux::Direct>,
}

impl From<File> for LocalFile {
    fn from(file: File) -> Self {
        Self {
            file,
            #[cfg(target_os = "linux")]
            direct: Default::default(),
        }
    }
}

impl DiskFile for LocalFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(into, offset)
    }

    #[cfg(target_os = "linux")]
    fn read_cached_at(&self, offset: u64, into: &mut [u8]) -> bool {
        let (length, flags) = (into.len(), rustix::io::ReadWriteFlags::NOWAIT);
        rustix::io::preadv2(&self.file, &mut [io::IoSliceMut::new(into)], offset, flags) == Ok(length)
    }

    fn write_at(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        {
            self.direct.lock().forget_last_block();
            if data.len() >= linux::STREAMED_BYTES_MIN {
                return linux::write_streaming(&self.file, offset, data);
            }
        }
        self.file.write_all_at(data, offset)
    }

    #[cfg(target_os = "linux")]
    fn write_durably_over_zeros(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        let written = self.direct.lock().write(&self.file, offset, data);
        written.unwrap_or_else(|| self.write_at(offset, data).and_then(|()| self.sync()))
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        std::mem::take(&mut *self.direct.lock());
        self.file.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::os::fd::AsRawFd;

    use rustix::fs::{Advice, Mode, OFlags};

    use super::*;
    use crate::BLOCK_BYTES;

    /// Only blobs and the largest commits are written in such pieces, and they are seldom read soon.
    pub const STREAMED_BYTES_MIN: usize = 2 << 20;

    /// The advice starts each slice on its way to the disk while the next is copied, so the sync that
    /// follows has little to wait for.
    pub fn write_streaming(file: &File, mut offset: u64, data: &[u8]) -> io::Result<()> {
        const SLICE_BYTES: usize = 512 << 10;
        for slice in data.chunks(SLICE_BYTES) {
            file.write_all_at(slice, offset)?;
            let _ = rustix::fs::fadvise(
                file,
                offset,
                std::num::NonZero::new(slice.len() as u64),
                Advice::DontNeed,
            );
            offset += slice.len() as u64;
        }
        Ok(())
    }

    /// Writes whole blocks past the page cache, and syncs them in the same call. That took 140 µs
    /// where a write and a sync took 165.
    #[derive(Default)]
    pub struct Direct {
        /// The inner `None` is for a file system that cannot do it.
        file: Option<Option<File>>,
        /// Where the last write ended, and what its last block has up to there.
        last_block: Option<(u64, Vec<u8>)>,
    }

    impl Direct {
        pub fn forget_last_block(&mut self) {
            self.last_block = None;
        }

        /// `None` if it has written nothing, and never will.
        pub fn write(&mut self, cached: &File, offset: u64, data: &[u8]) -> Option<io::Result<()>> {
            let (path, flags) =
                (|| format!("/proc/self/fd/{}", cached.as_raw_fd()), OFlags::DIRECT | OFlags::DSYNC);
            let open = || rustix::fs::open(path(), flags | OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty());
            let file = self.file.get_or_insert_with(|| open().ok().map(File::from)).as_ref()?;
            let (before, known) = (offset as usize % BLOCK_BYTES, self.last_block.take());
            let (start, end) = (offset - before as u64, before + data.len());
            let mut buffer = vec![0; end.next_multiple_of(BLOCK_BYTES) + BLOCK_BYTES];
            let padding = buffer.as_ptr().addr().wrapping_neg() % BLOCK_BYTES;
            let blocks = &mut buffer[padding..][..end.next_multiple_of(BLOCK_BYTES)];
            let mut write = || {
                match known.as_ref().filter(|(ended_at, _)| *ended_at == offset) {
                    Some((_, known)) => blocks[..before].copy_from_slice(known),
                    None => cached.read_exact_at(&mut blocks[..before], start)?,
                }
                blocks[before..end].copy_from_slice(data);
                file.write_all_at(blocks, start)?;
                Ok(blocks[end - end % BLOCK_BYTES..end].to_vec())
            };
            match write() {
                // The disk's blocks are larger.
                Err::<_, io::Error>(error) if error.kind() == io::ErrorKind::InvalidInput => {
                    self.file = Some(None);
                    None
                }
                outcome => {
                    Some(outcome.map(|last| self.last_block = Some((offset + data.len() as u64, last))))
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Disk, LocalDisk};

    #[test]
    fn durable_writes_among_plain_ones_leave_exactly_their_bytes() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let disk = LocalDisk::at(folder.path()).unwrap();
        let (file, mut expected, mut end) = (disk.create("log").unwrap(), vec![0; 1 << 20], 0);
        file.write_at(0, &expected).unwrap();
        for _ in 0..100 {
            let size = [1, 4096 - end % 4096, random.usize(1..9000)][random.usize(..3)];
            let data = &mut expected[end..end + size];
            random.fill(data);
            match random.u8(..4) {
                0 => file.write_at(end as u64, data).unwrap(),
                _ => file.write_durably_over_zeros(end as u64, data).unwrap(),
            }
            end += size;
            assert!(disk.open("log").unwrap().read_all().unwrap() == expected);
        }
    }
}
