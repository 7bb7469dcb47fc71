//! The embedded cell's durable files, in redb.
//!
//! Table `files` maps a path to its revision and contents. Table `counters` holds `format`, and
//! `revision`, which every commit raises.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use bytes::Bytes;
use gale_machine::{Disk, DiskFile, Format};
use redb::{BackendError, Database, ReadableDatabase, ReadableTable, TableDefinition};

use crate::{Change, Error, File, Result, Revision};

const FORMAT: Format = Format { name: "Chubby cell", version: 1 };
const FILE_NAME: &str = "cell.redb";
const DRAFT_NAME: &str = "cell.redb.draft";
const FILES: TableDefinition<&str, (u64, &[u8])> = TableDefinition::new("files");
const COUNTERS: TableDefinition<&str, u64> = TableDefinition::new("counters");
/// The cell answers reads from its own memory, so redb's cache only serves commits.
const CACHE_BYTES: usize = 1 << 20;

const PAGE_BYTES: usize = 4096;

type Failure = Box<dyn std::error::Error>;

pub(crate) struct Store(Database);

impl Store {
    /// Gives the store, its revision and its files.
    pub fn open(disk: &dyn Disk) -> Result<(Self, Revision, Vec<File>)> {
        let open = || -> std::result::Result<_, Failure> {
            let file = match disk.open(FILE_NAME) {
                Err(error) if error.kind() == ErrorKind::NotFound => Self::create(disk)?,
                opened => Self::make_durable(opened?)?,
            };
            let store = Self::on(file)?;
            let (revision, files) = store.load()?;
            Ok((store, revision, files))
        };
        open().map_err(|error| Error::Unavailable(format!("cannot open {FILE_NAME}: {error}")))
    }

    pub fn commit(&self, revision: Revision, changes: &[Change]) -> Result<()> {
        self.write(revision, changes)
            .map_err(|error| Error::Unavailable(format!("cannot write {FILE_NAME}: {error}")))
    }

    /// Builds the file under another name, so that a crash leaves no half-made cell.
    fn create(disk: &dyn Disk) -> std::result::Result<Arc<dyn DiskFile>, Failure> {
        let file = disk.create(DRAFT_NAME)?;
        Self::on(file.clone())?.write(Revision(0), &[])?;
        disk.rename(DRAFT_NAME, FILE_NAME)?;
        disk.sync_names()?;
        Ok(file)
    }

    /// After a failed sync, Linux keeps the pages visible and never writes them. Pages of zeros
    /// are left out, since they may be holes, and the disk full.
    fn make_durable(file: Arc<dyn DiskFile>) -> std::io::Result<Arc<dyn DiskFile>> {
        for (offset, page) in (0..).step_by(PAGE_BYTES).zip(file.read_all()?.chunks(PAGE_BYTES)) {
            if page.iter().any(|&byte| byte != 0) {
                file.write_at(offset, page)?;
            }
        }
        file.sync()?;
        Ok(file)
    }

    fn on(file: Arc<dyn DiskFile>) -> std::result::Result<Self, Failure> {
        Ok(Self(Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(Backend(file))?))
    }

    fn load(&self) -> std::result::Result<(Revision, Vec<File>), Failure> {
        let snapshot = self.0.begin_read()?;
        let counters = snapshot.open_table(COUNTERS)?;
        let counter = |name| -> std::result::Result<u64, Failure> {
            Ok(counters.get(name)?.ok_or(FORMAT.damaged())?.value())
        };
        FORMAT.check(counter("format")?.try_into()?)?;
        let mut files = Vec::new();
        for entry in snapshot.open_table(FILES)?.iter()? {
            let (path, stored) = entry?;
            let (revision, contents) = stored.value();
            files.push(File {
                path: path.value().into(),
                contents: Bytes::copy_from_slice(contents),
                revision: Revision(revision),
            });
        }
        Ok((Revision(counter("revision")?), files))
    }

    fn write(&self, revision: Revision, changes: &[Change]) -> std::result::Result<(), Failure> {
        let transaction = self.0.begin_write()?;
        {
            let mut counters = transaction.open_table(COUNTERS)?;
            counters.insert("format", u64::from(FORMAT.version))?;
            counters.insert("revision", revision.0)?;
            let mut files = transaction.open_table(FILES)?;
            for change in changes {
                match change {
                    Change::Write(path, contents) => {
                        files.insert(path.as_str(), (revision.0, &contents[..]))?
                    }
                    Change::WriteEphemeral(path, ..) | Change::Delete(path) => files.remove(path.as_str())?,
                };
            }
        }
        Ok(transaction.commit()?)
    }
}

struct Backend(Arc<dyn DiskFile>);

impl std::fmt::Debug for Backend {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(FILE_NAME)
    }
}

fn backend<T>(result: io::Result<T>) -> std::result::Result<T, BackendError> {
    Ok(result?)
}

impl redb::StorageBackend for Backend {
    fn len(&self) -> std::result::Result<u64, BackendError> {
        backend(self.0.size())
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> std::result::Result<(), BackendError> {
        backend(self.0.read_at(offset, into))
    }

    fn set_len(&self, size: u64) -> std::result::Result<(), BackendError> {
        backend(self.0.resize(size))
    }

    fn sync_data(&self) -> std::result::Result<(), BackendError> {
        backend(self.0.sync())
    }

    fn write(&self, offset: u64, data: &[u8]) -> std::result::Result<(), BackendError> {
        backend(self.0.write_at(offset, data))
    }
}
