//! The layout of a commit log: GFS files named `/bigtable/logs/TENURE/KIND/NUMBER`, replayed in
//! order. Numbers are little-endian, and GFS checksums the bytes.
//!
//! ```text
//! file   = format:u8 record*
//! record = record_bytes:u32 part*            one batch
//! part   = tablet:u64 part_bytes:u32 cell*
//! ```
//!
//! A file may end inside a record. That batch was never acknowledged, and is ignored.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use gale_chubby::TenureId;
use gale_gfs::FileReader;
use gale_machine::Format;

use crate::Result;
use crate::cell::{self, Sequence};
use crate::record::Level;
use crate::tablet::{Tablet, TabletId};

pub const FORMAT: Format = Format { name: "commit log", version: 1 };
pub const FOLDER: &str = "/bigtable/logs/";
const PART_HEADER_BYTES: usize = 12;
const READ_BYTES: u64 = 1 << 20;

/// The root and METADATA have a log apart, which a full disk or a flood of writes does not stop.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Metadata,
    Data,
}

impl Kind {
    pub fn of(table: &str) -> Self {
        if Level::of(table) == Level::Data { Self::Data } else { Self::Metadata }
    }

    pub fn folder(self, owner: TenureId) -> String {
        format!("{}{}/", folder_of(owner), if self == Self::Data { "data" } else { "metadata" })
    }
}

pub fn folder_of(owner: TenureId) -> String {
    format!("{FOLDER}{:016x}/", owner.0)
}

/// Numbers a batch's cells from after `last`, and gives where each part's cells were put.
pub fn encode(parts: &[(Arc<Tablet>, Bytes)], last: &mut Sequence, into: &mut Vec<u8>) -> Vec<Range<usize>> {
    into.put_u32_le(parts.iter().map(|(_, cells)| PART_HEADER_BYTES + cells.len()).sum::<usize>() as u32);
    let put_part = |(tablet, cells): &(Arc<Tablet>, Bytes)| {
        // Its last server may have counted further than this one.
        *last = tablet.visible_through().max(*last);
        into.put_u64_le(tablet.id.0);
        into.put_u32_le(cells.len() as u32);
        let start = into.len();
        into.put_slice(cells);
        cell::number(&mut into[start..], last);
        start..into.len()
    };
    parts.iter().map(put_part).collect()
}

/// Hands over each part of each whole record.
pub async fn replay(file: &FileReader, mut apply: impl FnMut(TabletId, Bytes) -> Result<()>) -> Result<()> {
    let mut unparsed = BytesMut::new();
    for offset in (0..file.size()).step_by(READ_BYTES as usize) {
        unparsed.put(file.read(offset, READ_BYTES.min(file.size() - offset) as usize).await?);
        if offset == 0 {
            FORMAT.check(unparsed.get_u8())?;
        }
        while let Some(mut record) = take_record(&mut unparsed) {
            while !record.is_empty() {
                let (tablet, cells) = take_part(&mut record).ok_or(FORMAT.damaged())?;
                apply(tablet, cells)?;
            }
        }
    }
    Ok(())
}

fn take_record(unparsed: &mut BytesMut) -> Option<Bytes> {
    let end = 4 + u32::from_le_bytes(*unparsed.first_chunk()?) as usize;
    (end <= unparsed.len()).then(|| unparsed.split_to(end).freeze().slice(4..))
}

fn take_part(record: &mut Bytes) -> Option<(TabletId, Bytes)> {
    let tablet = TabletId(record.try_get_u64_le().ok()?);
    let length = record.try_get_u32_le().ok()? as usize;
    (length <= record.len()).then(|| (tablet, record.split_to(length)))
}
