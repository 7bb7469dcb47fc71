//! Mail in Bigtable. Numbers in row keys are big-endian, and ids are inverted, so that a scan meets
//! the newest first. A message and its record are written in one batch.
//!
//! ```text
//! 'r' owner:u64 !id:u64             its record
//! 'm' owner:u64 !id:u64 piece:u32   the message, in pieces of 1 MiB
//! 'q' owner:u64                     how much of its quota the app has used
//! ```

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use gale_bigtable::{Batch, Bigtable, Column, Family, Home, Retention, RowRange, Splitting, Table};
use gale_chubby::Cluster;
use gale_entities::OwnerId;
use gale_machine::{Format, Micros};
use gale_network::Address;
use serde::{Deserialize, Serialize};

use super::record::{MessageId, Record};
use crate::{Code, Result};

const FORMAT: Format = Format { name: "mail record", version: 1 };
const COLUMN: Column = Column::unqualified(1);
const RECORD: u8 = b'r';
const MESSAGE: u8 = b'm';
const QUOTA: u8 = b'q';
const PIECE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct QuotaUse {
    /// Since 1970, in UTC.
    pub day: i64,
    pub recipients: u64,
}

#[derive(Clone)]
pub struct Store(Table);

/// Changes that happen together or not at all.
pub struct Change<'a> {
    table: &'a Table,
    owner: OwnerId,
    batch: Batch,
}

impl Store {
    pub async fn open(bigtable: &Bigtable) -> Result<Self> {
        let family = Family::new(COLUMN.family, "mail", Retention::Newest);
        Ok(Self(bigtable.table("mail", &[family], Splitting::Never).await?))
    }

    pub fn now(&self) -> Micros {
        self.0.bigtable().clock().now()
    }

    pub fn cluster(&self) -> &Cluster {
        self.0.bigtable().cluster()
    }

    /// `None` unless this node has the table's one tablet.
    pub fn home(&self) -> Option<Home> {
        Home::of(&self.0, &[RECORD])
    }

    /// Of the node that had it when last asked.
    pub async fn address(&self) -> Result<Address> {
        Ok(self.0.address_of(&[RECORD]).await?)
    }

    pub fn forget_address(&self) {
        self.0.forget_address_of(&[RECORD]);
    }

    pub fn change(&self, home: &Home, owner: OwnerId) -> Change<'_> {
        Change { table: &self.0, owner, batch: home.batch() }
    }

    pub async fn record(&self, owner: OwnerId, id: MessageId) -> Result<Option<Record>> {
        self.get(&row(RECORD, owner, id)).await
    }

    pub async fn quota_use(&self, owner: OwnerId) -> Result<QuotaUse> {
        Ok(self.get(&prefix(QUOTA, owner)).await?.unwrap_or_default())
    }

    pub fn pieces(&self, record: &Record) -> impl Stream<Item = Result<Bytes>> + Send + use<> {
        let table = self.0.clone();
        stream::iter(piece_rows(record)).then(move |row| {
            let table = table.clone();
            async move {
                let piece = table.get(&row, COLUMN, Micros::MAX).await?;
                Ok(Bytes::copy_from_slice(
                    piece.ok_or_else(|| Code::Internal.because("the message is gone"))?.value(),
                ))
            }
        })
    }

    pub async fn message(&self, record: &Record) -> Result<Vec<u8>> {
        Ok(self.pieces(record).try_collect::<Vec<_>>().await?.concat())
    }

    /// Those of one app or of all, for as long as `visit` gives true.
    pub async fn visit(&self, owner: Option<OwnerId>, mut visit: impl FnMut(Record) -> bool) -> Result<()> {
        let rows = RowRange::prefixed(&owner.map_or(vec![RECORD], |owner| prefix(RECORD, owner)));
        crate::rows::visit(&self.0, rows, |cell| Ok(visit(FORMAT.decode(cell.value())?))).await
    }

    pub async fn erase(&self, owner: OwnerId) -> Result<()> {
        for tag in [RECORD, MESSAGE, QUOTA] {
            self.0.delete_rows(RowRange::prefixed(&prefix(tag, owner))).await?;
        }
        Ok(())
    }

    async fn get<T: serde::de::DeserializeOwned>(&self, row: &[u8]) -> Result<Option<T>> {
        Ok(self.0.get(row, COLUMN, Micros::MAX).await?.map(|cell| FORMAT.decode(cell.value())).transpose()?)
    }
}

impl Change<'_> {
    pub fn add(&mut self, record: &Record, message: &[u8]) -> Result<()> {
        for (row, piece) in piece_rows(record).zip(message.chunks(PIECE_BYTES)) {
            self.batch.set(self.table, &row, COLUMN, 0, piece)?;
        }
        self.update(record)
    }

    pub fn update(&mut self, record: &Record) -> Result<()> {
        self.replace(&row(RECORD, self.owner, record.id), record)
    }

    pub fn set_quota_use(&mut self, used: QuotaUse) -> Result<()> {
        self.replace(&prefix(QUOTA, self.owner), &used)
    }

    pub fn delete_message(&mut self, record: &Record) -> Result<()> {
        Ok(piece_rows(record).try_for_each(|row| self.batch.delete_row(self.table, &row))?)
    }

    pub fn delete(&mut self, record: &Record) -> Result<()> {
        self.delete_message(record)?;
        Ok(self.batch.delete_row(self.table, &row(RECORD, self.owner, record.id))?)
    }

    pub async fn write(self) -> Result<()> {
        Ok(self.table.bigtable().write(self.batch).await?)
    }

    /// The order of writes decides which one stands, and not the clock, which may go back.
    fn replace(&mut self, row: &[u8], value: &impl Serialize) -> Result<()> {
        self.batch.delete_row(self.table, row)?;
        Ok(self.batch.set(self.table, row, COLUMN, 0, &FORMAT.encode(value))?)
    }
}

fn prefix(tag: u8, owner: OwnerId) -> Vec<u8> {
    [&[tag][..], &owner.0.to_be_bytes()].concat()
}

fn row(tag: u8, owner: OwnerId, id: MessageId) -> Vec<u8> {
    [&prefix(tag, owner)[..], &(!id.0).to_be_bytes()].concat()
}

fn piece_rows(record: &Record) -> impl Iterator<Item = Vec<u8>> + use<> {
    let start = row(MESSAGE, record.owner, record.id);
    (0..record.size_bytes.div_ceil(PIECE_BYTES as u32))
        .map(move |piece| [&start[..], &piece.to_be_bytes()].concat())
}
