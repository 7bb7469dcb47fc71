//! The files that apps upload, stored by app and digest. A small one is a Bigtable cell and a
//! large one is a GFS file, so that many small files do not fill GFS's namespace.
//!
//! ```text
//! 'r' app '/' digest   its record: the size, and the place of its contents
//! 'c' app '/' digest   the contents of a small one, unless they are in the record
//! ```

use std::collections::HashSet;
use std::ops::Range;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use gale_bigtable::{Batch, Bigtable, Column, Family, Retention, RowRange, Scan, Splitting, Table};
use gale_gfs::{FileReader, FileWriter, Gfs, Urgency};
use gale_machine::{Format, Micros, random_id};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::Digest;
use crate::api::FILE_BYTES_MAX;
use crate::error::{Error, Result};

const FORMAT: Format = Format { name: "uploaded file's record", version: 1 };
const COLUMN: Column = Column::unqualified(1);
const RECORD: u8 = b'r';
const CONTENTS: u8 = b'c';
/// Enough for most versions' lists of files, which each collection reads. Among the contents, each would
/// bring a block of other files into the cache.
const IN_RECORD_BYTES_MAX: usize = 2 << 10;
const SMALL_BYTES_MAX: usize = 1 << 20;
pub const PIECE_BYTES: u64 = 64 << 10;
const GFS_FOLDER: &str = "/objects/";
/// An upload may wait this long for the deploy that names it.
const UPLOAD_GRACE: Duration = Duration::from_secs(3 * 3600);

#[derive(Serialize, Deserialize)]
struct Record {
    size_bytes: u64,
    place: Place,
}

#[derive(Serialize, Deserialize)]
enum Place {
    Cell,
    GfsFile(String),
    InRecord(Bytes),
}

impl Record {
    fn into_gfs_path(self) -> Option<String> {
        if let Place::GfsFile(path) = self.place { Some(path) } else { None }
    }
}

pub struct Objects {
    table: Table,
}

pub enum Object {
    Small(Bytes),
    Large(FileReader),
}

impl Objects {
    pub async fn open(bigtable: &Bigtable) -> Result<Self> {
        let family = Family::new(COLUMN.family, "object", Retention::Newest);
        Ok(Self { table: bigtable.table("objects", &[family], Splitting::Never).await? })
    }

    pub async fn size(&self, app: &str, digest: Digest) -> Result<Option<u64>> {
        Ok(self.record(app, digest).await?.map(|record| record.size_bytes))
    }

    /// The object exists only once all of it is durable and matches its digest.
    pub async fn write(
        &self,
        app: &str,
        digest: Digest,
        pieces: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let path = format!("{GFS_FOLDER}{:016x}-{:016x}", self.now(), random_id());
        let outcome = self.write_using(&path, app, digest, pieces).await;
        // After any other error, a record that names the file may still appear.
        if matches!(outcome, Err(Error::Invalid(_) | Error::DiskFull)) {
            let _ = self.gfs().delete(&path).await;
        }
        outcome
    }

    pub async fn read(&self, app: &str, digest: Digest) -> Result<Object> {
        let absent = || Error::Unavailable(format!("the stored file {digest} is missing"));
        Ok(match self.record(app, digest).await?.ok_or_else(absent)?.place {
            Place::InRecord(contents) => Object::Small(contents),
            Place::GfsFile(path) => Object::Large(self.gfs().open(&path).await?),
            Place::Cell => {
                let cell = self.table.get(&row(CONTENTS, app, digest), COLUMN, Micros::MAX).await?;
                Object::Small(Bytes::copy_from_slice(cell.ok_or_else(absent)?.value()))
            }
        })
    }

    pub async fn read_all(&self, app: &str, digest: Digest) -> Result<Bytes> {
        match self.read(app, digest).await? {
            Object::Small(contents) => Ok(contents),
            Object::Large(file) => Ok(file.read(0, file.size() as usize).await?),
        }
    }

    pub async fn delete_all_of(&self, app: &str) -> Result<()> {
        self.delete_unless(&format!("{app}/"), |_, _| false, Micros::MAX).await.map(drop)
    }

    /// Deletes the objects that no version names, and the files of uploads that never finished.
    pub async fn collect_garbage(&self, wanted: &HashSet<(String, Digest)>) -> Result<()> {
        let recent_from = self.now() - UPLOAD_GRACE.as_micros() as Micros;
        let is_wanted = |app: &str, digest| wanted.contains(&(app.into(), digest));
        let named = self.delete_unless("", is_wanted, recent_from).await?;
        let first_recent = format!("{GFS_FOLDER}{recent_from:016x}");
        for path in self.gfs().list(GFS_FOLDER).await? {
            if path < first_recent && !named.contains(&path) {
                self.gfs().delete(&path).await?;
            }
        }
        Ok(())
    }

    async fn write_using(
        &self,
        path: &str,
        app: &str,
        digest: Digest,
        pieces: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let mut pieces = pin!(pieces);
        let (mut hasher, mut size_bytes, mut buffer) = (Sha256::new(), 0, Vec::new());
        let mut file: Option<FileWriter> = None;
        while let Some(piece) = pieces.try_next().await? {
            size_bytes += piece.len() as u64;
            if size_bytes > FILE_BYTES_MAX {
                return Err(Error::Invalid(format!("a file may have at most {} MiB", FILE_BYTES_MAX >> 20)));
            }
            hasher.update(&piece);
            buffer.extend_from_slice(&piece);
            if buffer.len() > SMALL_BYTES_MAX {
                let writer = match file.take() {
                    Some(writer) => writer,
                    None => self.gfs().create(path, None, Urgency::Ordinary).await?,
                };
                file.insert(writer).append(std::mem::take(&mut buffer).into()).await?;
            }
        }
        if Digest(hasher.finalize().into()) != digest {
            return Err(Error::Invalid("a file changed while it was being uploaded; deploy again".into()));
        }
        let (mut batch, now) = (Batch::default(), self.now());
        let place = match file {
            Some(mut writer) => {
                if !buffer.is_empty() {
                    writer.append(buffer.into()).await?;
                }
                writer.finish().await?;
                Place::GfsFile(path.into())
            }
            None if buffer.len() <= IN_RECORD_BYTES_MAX => Place::InRecord(buffer.into()),
            None => {
                batch.set(&self.table, &row(CONTENTS, app, digest), COLUMN, now, &buffer)?;
                Place::Cell
            }
        };
        batch.set(
            &self.table,
            &row(RECORD, app, digest),
            COLUMN,
            now,
            &FORMAT.encode(&Record { size_bytes, place }),
        )?;
        Ok(self.table.bigtable().write(batch).await?)
    }

    /// Also keeps what was stored at `recent_from` or later. Gives the GFS paths of what it kept.
    async fn delete_unless(
        &self,
        prefix: &str,
        is_wanted: impl Fn(&str, Digest) -> bool,
        recent_from: Micros,
    ) -> Result<HashSet<String>> {
        let mut rows = RowRange::prefixed(&[&[RECORD], prefix.as_bytes()].concat());
        let mut kept = HashSet::new();
        loop {
            let page = self.table.scan(Scan { rows: &rows, at: Micros::MAX, rows_max: 1000 }).await?;
            let (mut batch, mut unwanted) = (Batch::default(), Vec::new());
            for cell in &page.cells {
                let (app, digest) = parse_row(cell.row()).ok_or(FORMAT.damaged())?;
                let record: Record = FORMAT.decode(cell.value())?;
                if cell.timestamp() >= recent_from || is_wanted(app, digest) {
                    kept.extend(record.into_gfs_path());
                } else {
                    batch.delete_row(&self.table, cell.row())?;
                    batch.delete_row(&self.table, &row(CONTENTS, app, digest))?;
                    unwanted.extend(record.into_gfs_path());
                }
            }
            self.table.bigtable().write(batch).await?;
            for path in unwanted {
                self.gfs().delete(&path).await?;
            }
            let Some(next) = page.resume_at else { return Ok(kept) };
            rows.start = next;
        }
    }

    async fn record(&self, app: &str, digest: Digest) -> Result<Option<Record>> {
        let cell = self.table.get(&row(RECORD, app, digest), COLUMN, Micros::MAX).await?;
        Ok(cell.map(|cell| FORMAT.decode(cell.value())).transpose()?)
    }

    fn gfs(&self) -> &Gfs {
        self.table.bigtable().gfs()
    }

    fn now(&self) -> Micros {
        self.table.bigtable().clock().now()
    }
}

impl Object {
    pub fn size_bytes(&self) -> u64 {
        match self {
            Self::Small(contents) => contents.len() as u64,
            Self::Large(file) => file.size(),
        }
    }

    /// The range must lie within the object.
    pub fn stream(self, range: Range<u64>) -> impl Stream<Item = Result<Bytes>> + Send {
        self.stream_by(range, PIECE_BYTES)
    }

    pub fn stream_by(self, range: Range<u64>, piece_bytes: u64) -> impl Stream<Item = Result<Bytes>> + Send {
        stream::try_unfold((self, range), move |(object, range)| async move {
            if range.is_empty() {
                return Ok(None);
            }
            let end = range.end.min(range.start + piece_bytes);
            let piece = match &object {
                Self::Small(contents) => contents.slice(range.start as usize..end as usize),
                Self::Large(file) => file.read(range.start, (end - range.start) as usize).await?,
            };
            Ok(Some((piece, (object, end..range.end))))
        })
    }
}

fn row(tag: u8, app: &str, digest: Digest) -> Vec<u8> {
    [&[tag], app.as_bytes(), b"/", &digest.0].concat()
}

fn parse_row(row: &[u8]) -> Option<(&str, Digest)> {
    let (start, digest) = row.split_last_chunk()?;
    Some((str::from_utf8(start.get(1..)?.strip_suffix(b"/")?).ok()?, Digest(*digest)))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use gale_machine::{ManualClock, SimulatedDisk};

    use super::*;

    async fn store(objects: &Objects, app: &str, contents: Vec<u8>) -> Digest {
        let digest = Digest::of(&contents);
        objects.write(app, digest, stream::iter([Ok(contents.into())])).await.unwrap();
        digest
    }

    async fn open() -> (Objects, Arc<ManualClock>) {
        let (clock, disk) = (Arc::new(ManualClock::starting_at(1 << 50)), SimulatedDisk::default());
        let bigtable = Bigtable::on_one_node(&disk, clock.clone(), Default::default(), Default::default());
        (Objects::open(&bigtable.await.unwrap()).await.unwrap(), clock)
    }

    #[tokio::test]
    async fn a_file_reads_back_from_each_kind_of_place() {
        let (objects, _) = open().await;
        for size in [0, IN_RECORD_BYTES_MAX, IN_RECORD_BYTES_MAX + 1, SMALL_BYTES_MAX, SMALL_BYTES_MAX + 1] {
            let contents: Vec<_> = (0..size).map(|index| (index % 251) as u8).collect();
            let digest = store(&objects, "a", contents.clone()).await;
            assert!(objects.read_all("a", digest).await.unwrap() == contents, "{size}");
        }
    }

    #[tokio::test]
    async fn collection_spares_what_is_named_or_recent_and_frees_the_rest() {
        let (objects, clock) = open().await;
        let large = |byte| vec![byte; SMALL_BYTES_MAX + 1];
        let named = store(&objects, "a", large(1)).await;
        let unnamed = [store(&objects, "a", large(2)).await, store(&objects, "a", vec![3]).await];
        let cut_off = stream::iter([Ok(large(4).into()), Err(Error::Unavailable("cut off".into()))]);
        objects.write("a", Digest::of(b"never"), cut_off).await.unwrap_err();
        clock.advance(UPLOAD_GRACE * 2);
        let recent = store(&objects, "ab", vec![5]).await;

        objects.collect_garbage(&[("a".into(), named)].into()).await.unwrap();
        assert_eq!(objects.read_all("a", named).await.unwrap(), large(1));
        for digest in unnamed {
            assert_eq!(objects.size("a", digest).await.unwrap(), None);
        }
        assert_eq!(objects.gfs().list(GFS_FOLDER).await.unwrap().len(), 1);

        objects.delete_all_of("a").await.unwrap();
        assert!(objects.gfs().list(GFS_FOLDER).await.unwrap().is_empty());
        assert_eq!(objects.size("ab", recent).await.unwrap(), Some(1));
    }
}
