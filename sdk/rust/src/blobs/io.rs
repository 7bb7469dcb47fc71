//! Blobs as `std::io` streams, in little memory whatever their size.

use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};

use super::{Info, host};
use crate::error::check_call;
use crate::platform::errors::Error as HostError;
use crate::{Error, ErrorKind, Result};

const WRITTEN_PIECE_BYTES: usize = 256 << 10;
const READ_PIECE_BYTES: u32 = 1 << 20;

/// The blob exists once [`finish`](Self::finish) succeeds. Dropping it before that stores nothing.
pub struct Writer {
    id: host::Writer,
    unsent: Vec<u8>,
}

pub struct Reader {
    info: Info,
    position: u64,
    piece: Vec<u8>,
    piece_start: u64,
}

impl Writer {
    pub fn new(content_type: &str) -> Result<Self> {
        Self::create(content_type, None)
    }

    pub fn with_filename(content_type: &str, filename: &str) -> Result<Self> {
        Self::create(content_type, Some(filename))
    }

    pub fn finish(mut self) -> Result<Info> {
        self.send()?;
        Ok(Info::of(host::finish(self.id)?))
    }

    pub(super) fn append(&mut self, contents: &[u8]) -> Result<(), HostError> {
        for piece in contents.chunks(WRITTEN_PIECE_BYTES) {
            self.unsent.extend_from_slice(piece);
            if self.unsent.len() >= WRITTEN_PIECE_BYTES {
                self.send()?;
            }
        }
        Ok(())
    }

    fn create(content_type: &str, filename: Option<&str>) -> Result<Self> {
        check_call(content_type.len() + filename.map_or(0, str::len))?;
        Ok(Self { id: host::create(content_type, filename)?, unsent: Vec::new() })
    }

    fn send(&mut self) -> Result<(), HostError> {
        let sent = host::write(self.id, &self.unsent);
        self.unsent.clear();
        sent
    }
}

impl Write for Writer {
    fn write(&mut self, contents: &[u8]) -> io::Result<usize> {
        self.append(contents).map(|()| contents.len()).map_err(io::Error::other)
    }

    /// Nothing is durable before `finish`.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        host::abandon(self.id);
    }
}

impl Reader {
    /// Fails with [`ErrorKind::NotFound`] if there is no such blob.
    pub fn open(key: &str) -> Result<Self> {
        let info =
            super::info(key)?.ok_or_else(|| Error::of(ErrorKind::NotFound, "there is no such blob"))?;
        Ok(Self { info, position: 0, piece: Vec::new(), piece_start: 0 })
    }

    pub fn info(&self) -> &Info {
        &self.info
    }
}

impl BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position >= self.info.size {
            return Ok(&[]);
        }
        if !(self.piece_start..self.piece_start + self.piece.len() as u64).contains(&self.position) {
            let piece = host::read(&self.info.key, self.position, READ_PIECE_BYTES);
            (self.piece, self.piece_start) = (piece.map_err(io::Error::other)?, self.position);
        }
        Ok(&self.piece[(self.position - self.piece_start) as usize..])
    }

    fn consume(&mut self, count: usize) {
        self.position += count as u64;
    }
}

impl Read for Reader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(into).inspect(|count| self.consume(*count))
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.info.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "that is before the blob's start"))?;
        Ok(self.position)
    }
}
