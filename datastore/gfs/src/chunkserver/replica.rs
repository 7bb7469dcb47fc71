//! One chunk on one disk: `HANDLE.open` while it grows, `HANDLE.LENGTH.sealed` afterwards, and
//! `HANDLE.RANDOM.draft` while it is being copied here.
//!
//! Sealing is a rename, which a full disk does not prevent. Every call here blocks.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use gale_machine::{BLOCK_BYTES, Disk, DiskFile, random_id};
use parking_lot::{Mutex, RwLock};

use super::shelf::Shelf;
use crate::frame::{HEADER_BYTES, Header, Layout};
use crate::protocol::{CHUNK_BYTES_MAX, ChunkHandle, Urgency, Vote};
use crate::{Error, Result};

/// Free space that ordinary writes leave, for Chubby and for flushing every memtable.
pub const RESERVE_BYTES: u64 = 64 << 20;
/// Free space that even essential writes leave, for Chubby.
const LAST_RESERVE_BYTES: u64 = 4 << 20;
/// Zeros are written ahead of small appends, since a sync that changes no file size is faster.
const WRITE_AHEAD_BYTES_MAX: usize = 1 << 20;
const SMALL_APPEND_BYTES_MAX: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Name {
    pub handle: ChunkHandle,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Draft(u64),
    Open,
    Sealed(u32),
}

pub struct Replica {
    /// Until it is sealed.
    name: Name,
    was_made_here: bool,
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

impl Name {
    pub fn parse(text: &str) -> Option<Self> {
        let (handle, rest) = text.split_once('.')?;
        let stage = match rest.split_once('.') {
            None if rest == "open" => Stage::Open,
            Some((length, "sealed")) => Stage::Sealed(length.parse().ok()?),
            Some((random, "draft")) => Stage::Draft(random.parse().ok()?),
            _ => return None,
        };
        Some(Self { handle: ChunkHandle::parse(handle)?, stage })
    }

    pub fn is_draft(self) -> bool {
        matches!(self.stage, Stage::Draft(_))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stage {
            Stage::Draft(random) => write!(formatter, "{}.{random}.draft", self.handle),
            Stage::Open => write!(formatter, "{}.open", self.handle),
            Stage::Sealed(length) => write!(formatter, "{}.{length}.sealed", self.handle),
        }
    }
}

fn check_room(disk: &dyn Disk, bytes: usize, urgency: Urgency) -> Result<()> {
    let reserve = if urgency == Urgency::Essential { LAST_RESERVE_BYTES } else { RESERVE_BYTES };
    if disk.free_bytes()? < reserve + bytes as u64 { Err(Error::DiskFull) } else { Ok(()) }
}

impl Replica {
    pub fn create(disk: &dyn Disk, name: Name, urgency: Urgency) -> Result<Self> {
        check_room(disk, HEADER_BYTES, urgency)?;
        let header = Header { handle: name.handle, salt: random_id() as u32 };
        let file = disk.create(&name.to_string())?;
        file.write_at(0, &header.encode())?;
        file.sync()?;
        disk.sync_names()?;
        let state = State::Growing { file_bytes: HEADER_BYTES }.into();
        Ok(Self { name, was_made_here: !name.is_draft(), header, file, state, layout: RwLock::default() })
    }

    pub fn load(Shelf { disk, inventory, .. }: &Shelf, name: Name) -> Result<Self> {
        let (handle, file) = (name.handle, disk.open(&name.to_string())?);
        let damaged = || Error::Damaged(format!("chunk {handle} fails its checksums"));
        if file.size()? < HEADER_BYTES as u64 {
            return Err(damaged());
        }
        let mut header = [0; HEADER_BYTES];
        file.read_at(0, &mut header)?;
        let header =
            Some(Header::decode(&header)?).filter(|header| header.handle == handle).ok_or_else(damaged)?;
        let (layout, state) = if let Stage::Sealed(length) = name.stage {
            let layout = match inventory.layout(handle, header.salt, file.size()?) {
                Some(known) => Some(known),
                None => (header.scan_sealed(&file.read_all()?))
                    .inspect(|layout| inventory.remember(handle, header.salt, layout)),
            };
            (layout.filter(|layout| layout.end.offset == length), State::Sealed)
        } else {
            let contents = file.read_all()?;
            let layout = header.scan_open(&contents);
            // If its sync failed it is only in the page cache, marked clean, where the seal's sync
            // would pass it over.
            if let Some(last) = layout.as_ref().map(|layout| header.last_append(&contents, layout.end)) {
                file.write_at(last.start as u64, &contents[last])?;
            }
            (layout, State::Stopped)
        };
        let layout = layout.ok_or_else(damaged)?.into();
        Ok(Self { name, was_made_here: false, header, file, state: state.into(), layout })
    }

    pub fn append(&self, disk: &dyn Disk, offset: u32, data: &[u8], urgency: Urgency) -> Result<()> {
        let mut state = self.state.lock();
        let end = self.layout.read().end;
        let fits = offset == end.offset && data.len() <= (CHUNK_BYTES_MAX - offset) as usize;
        let (&State::Growing { file_bytes }, true) = (&*state, fits) else {
            return Err(Error::Fenced(format!("chunk {}", self.name.handle)));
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
        if (position + bytes.len()).next_multiple_of(BLOCK_BYTES) <= file_bytes {
            self.file.write_durably_over_zeros(position as u64, &bytes)?;
        } else {
            self.file.write_at(position as u64, &bytes)?;
            self.file.sync()?;
        }
        *state = State::Growing { file_bytes: file_bytes.max(position + bytes.len()) };
        self.layout.write().add_append(data.len());
        Ok(())
    }

    pub fn seal(&self, Shelf { disk, inventory, renaming, .. }: &Shelf) -> Result<Vote> {
        let mut state = self.state.lock();
        let layout = self.layout.read();
        if !matches!(*state, State::Sealed) {
            *state = State::Stopped;
            self.file.resize(layout.end.position.into())?;
            self.file.sync()?;
            let sealed = Name { stage: Stage::Sealed(layout.end.offset), ..self.name };
            let renaming = renaming.lock();
            disk.rename(&self.name.to_string(), &sealed.to_string())?;
            drop(renaming);
            *state = State::Sealed;
            inventory.remember(self.name.handle, self.header.salt, &layout);
        }
        // Also when sealed already: an earlier call, or process, may have stopped after the rename.
        disk.sync_names()?;
        Ok(Vote { length: layout.end.offset, is_certain: self.was_made_here })
    }

    /// `None` if the replica is too short.
    pub fn read(&self, wanted: Range<u32>) -> Result<Option<Bytes>> {
        let Some((first, last)) = self.layout.read().around(wanted.clone()) else { return Ok(None) };
        let mut framed = vec![0; (last.position - first.position) as usize];
        self.file.read_at(first.position.into(), &mut framed)?;
        let damaged =
            || Error::Damaged(format!("chunk {} fails its checksum at {}", self.name.handle, first.offset));
        self.header.unframe((first, last), framed, wanted).ok_or_else(damaged).map(Some)
    }

    /// Never waits. `None` leaves it to `read` to fetch the bytes, or to say what is wrong.
    pub fn read_cached(&self, wanted: Range<u32>) -> Option<Bytes> {
        let (first, last) = self.layout.try_read()?.around(wanted.clone())?;
        let mut framed = vec![0; (last.position - first.position) as usize];
        let is_read = self.file.read_cached_at(first.position.into(), &mut framed);
        is_read.then(|| self.header.unframe((first, last), framed, wanted))?
    }
}
