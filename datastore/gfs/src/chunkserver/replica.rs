//! One chunk on one disk: `HANDLE.open` while it grows, `HANDLE.sealed` afterwards.
//!
//! Sealing is a rename, which a full disk does not prevent. Every call here blocks.

use std::io::ErrorKind;
use std::sync::Arc;

use bytes::Bytes;
use gale_machine::{Disk, DiskFile, random_id};
use parking_lot::{Mutex, RwLock};

use super::Inventory;
use super::frame::{HEADER_BYTES, Header, Layout};
use crate::protocol::{CHUNK_BYTES_MAX, Chunk, ChunkHandle, Urgency};
use crate::{Error, Result};

/// Free space that ordinary writes leave, for Chubby and for flushing every memtable.
pub const RESERVE_BYTES: u64 = 64 << 20;
/// Free space that even essential writes leave, for Chubby.
const LAST_RESERVE_BYTES: u64 = 4 << 20;
/// Zeros are written ahead of small appends, since a sync that changes no file size is faster.
const WRITE_AHEAD_BYTES_MAX: usize = 1 << 20;
const SMALL_APPEND_BYTES_MAX: usize = 64 << 10;

pub struct Replica {
    header: Header,
    file: Arc<dyn DiskFile>,
    /// Held through each append and seal, so that no append can pass a seal.
    state: Mutex<State>,
    /// Covers only what is synced, or what was found at start.
    layout: RwLock<Layout>,
}

enum State {
    Growing {
        file_bytes: usize,
    },
    /// A write failed or the server restarted, so the file's tail is unknown.
    Stopped,
    Sealed,
}

fn open_name(handle: ChunkHandle) -> String {
    format!("{handle}.open")
}

fn sealed_name(handle: ChunkHandle) -> String {
    format!("{handle}.sealed")
}

pub fn handle_of(file_name: &str) -> Option<ChunkHandle> {
    let handle = file_name.strip_suffix(".sealed").or(file_name.strip_suffix(".open"))?;
    u64::from_str_radix(handle, 16).ok().map(ChunkHandle)
}

fn check_room(disk: &dyn Disk, bytes: usize, urgency: Urgency) -> Result<()> {
    let reserve = if urgency == Urgency::Essential { LAST_RESERVE_BYTES } else { RESERVE_BYTES };
    if disk.free_bytes()? < reserve + bytes as u64 { Err(Error::DiskFull) } else { Ok(()) }
}

impl Replica {
    pub fn create(disk: &dyn Disk, chunk: Chunk, urgency: Urgency) -> Result<Self> {
        check_room(disk, HEADER_BYTES, urgency)?;
        let header = Header { chunk, salt: random_id() as u32 };
        let file = disk.create(&open_name(chunk.handle))?;
        file.write_at(0, &header.encode())?;
        file.sync()?;
        disk.sync_names()?;
        let state = State::Growing { file_bytes: HEADER_BYTES };
        Ok(Self { header, file, state: state.into(), layout: RwLock::default() })
    }

    pub fn load(disk: &dyn Disk, inventory: &Inventory, handle: ChunkHandle) -> Result<Self> {
        let (file, sealed) = match disk.open(&sealed_name(handle)) {
            Err(error) if error.kind() == ErrorKind::NotFound => (disk.open(&open_name(handle))?, false),
            opened => (opened?, true),
        };
        let mut header = [0; HEADER_BYTES];
        file.read_at(0, &mut header)?;
        let header = Header::decode(&header)?;
        let layout = if !sealed {
            let contents = file.read_all()?;
            let layout = header.scan_open(&contents);
            // If its sync failed it is only in the page cache, marked clean, where the seal's sync
            // would pass it over.
            if let Some(last) = layout.as_ref().map(|layout| header.last_append(&contents, layout.end)) {
                file.write_at(last.start as u64, &contents[last])?;
            }
            layout
        } else if let Some(known) = inventory.layout(handle, header.salt, file.size()?) {
            Some(known)
        } else {
            header
                .scan_sealed(&file.read_all()?)
                .inspect(|layout| inventory.remember(handle, header.salt, layout))
        };
        let layout = layout.ok_or_else(|| Error::Damaged(format!("chunk {handle} fails its checksums")))?;
        let state = if sealed { State::Sealed } else { State::Stopped };
        Ok(Self { header, file, state: state.into(), layout: layout.into() })
    }

    pub fn remove(disk: &dyn Disk, handle: ChunkHandle) -> std::io::Result<()> {
        disk.remove(&sealed_name(handle)).or_else(|_| disk.remove(&open_name(handle)))
    }

    pub fn chunk(&self) -> Chunk {
        self.header.chunk
    }

    pub fn append(&self, disk: &dyn Disk, offset: u32, data: &[u8], urgency: Urgency) -> Result<()> {
        let mut state = self.state.lock();
        let end = self.layout.read().end;
        let fits = offset == end.offset && data.len() <= (CHUNK_BYTES_MAX - offset) as usize;
        let (&State::Growing { file_bytes }, true) = (&*state, fits) else {
            return Err(Error::Unavailable(format!(
                "chunk {} takes no append at {offset}",
                self.chunk().handle
            )));
        };
        let position = end.position as usize;
        let mut bytes = self.header.frame(end.position, data);
        if position + bytes.len() > file_bytes {
            if data.len() <= SMALL_APPEND_BYTES_MAX {
                bytes.resize(bytes.len() + position.min(WRITE_AHEAD_BYTES_MAX), 0);
            }
            check_room(disk, bytes.len(), urgency)?;
        }
        *state = State::Stopped;
        self.file.write_at(position as u64, &bytes)?;
        self.file.sync()?;
        *state = State::Growing { file_bytes: file_bytes.max(position + bytes.len()) };
        self.layout.write().add_append(data);
        Ok(())
    }

    pub fn seal(&self, disk: &dyn Disk, inventory: &Inventory) -> Result<u32> {
        let mut state = self.state.lock();
        let layout = self.layout.read();
        if !matches!(*state, State::Sealed) {
            *state = State::Stopped;
            let handle = self.chunk().handle;
            self.file.resize(layout.end.position.into())?;
            self.file.sync()?;
            disk.rename(&open_name(handle), &sealed_name(handle))?;
            *state = State::Sealed;
            inventory.remember(handle, self.header.salt, &layout);
        }
        // Also when sealed already: an earlier call, or process, may have stopped after the rename.
        disk.sync_names()?;
        Ok(layout.end.offset)
    }

    pub fn read(&self, offset: u32, length: u32) -> Result<Bytes> {
        let damaged =
            |problem| Error::Damaged(format!("chunk {} {problem} at {offset}", self.chunk().handle));
        let end = offset.saturating_add(length);
        let (first, last) = self.layout.read().around(offset, end);
        if end > last.offset {
            return Err(damaged("is too short for a read"));
        }
        let mut framed = vec![0; (last.position - first.position) as usize];
        self.file.read_at(first.position.into(), &mut framed)?;
        let data = self.header.unframe(first.position, &framed);
        let data = data.filter(|data| data.len() == (last.offset - first.offset) as usize);
        let data = Bytes::from(data.ok_or_else(|| damaged("fails its checksum"))?);
        Ok(data.slice((offset - first.offset) as usize..(end - first.offset) as usize))
    }
}
