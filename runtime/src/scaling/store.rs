//! The placement in Chubby: its pages, and an index with the hash of each, which is all that a node
//! watches.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use gale_chubby::{Cell, Change, Condition, Result, Revision, Sequencer};
use gale_machine::Format;
use gale_scheduler::{PAGES, Page};
use xxhash_rust::xxh3::xxh3_64;

const INDEX_PATH: &str = "/scheduler/index";
const INDEX_FORMAT: Format = Format { name: "index of the placement", version: 1 };
/// Far under etcd's limits on a request.
const PAGES_AT_ONCE: usize = 16;

pub struct StoredPage {
    pub page: Page,
    pub hash: u64,
}

impl StoredPage {
    pub fn of(page: Page) -> Self {
        Self { hash: xxh3_64(&page.encode()), page }
    }
}

/// Gives the pages whose hashes are not the `known` ones, each with its number.
pub async fn read_changes(cell: &dyn Cell, known: Vec<u64>) -> Result<(Vec<(usize, StoredPage)>, Revision)> {
    let listing = cell.list(INDEX_PATH).await?;
    let hashes = decode_index(listing.files.first().map(|file| &file.contents))?;
    let changed: Vec<_> = (0..PAGES).filter(|&number| hashes.get(number) != known.get(number)).collect();
    let read = |number| async move {
        let page =
            cell.read(&page_path(number)).await?.map(|file| Page::decode(&file.contents)).transpose()?;
        Result::Ok((number, StoredPage::of(page.unwrap_or_default())))
    };
    Ok((stream::iter(changed).map(read).buffered(PAGES_AT_ONCE).try_collect().await?, listing.revision))
}

pub async fn until_changed(cell: &dyn Cell, seen: Revision) -> Result<()> {
    cell.watch(INDEX_PATH, seen).await
}

/// After an error, write the same pages again: some may have been stored, and been followed.
pub async fn write(cell: &dyn Cell, leader: &Sequencer, pages: &[StoredPage]) -> Result<()> {
    let index = cell.read(INDEX_PATH).await?;
    let mut hashes = decode_index(index.as_ref().map(|file| &file.contents))?;
    let mut revision = index.map(|file| file.revision);
    // From the last, which has the grants.
    let changed: Vec<_> = (0..PAGES).rev().filter(|&number| hashes[number] != pages[number].hash).collect();
    for numbers in changed.chunks(PAGES_AT_ONCE) {
        let mut changes = Vec::new();
        for &number in numbers {
            hashes[number] = pages[number].hash;
            changes.push(Change::Write(page_path(number), pages[number].page.encode().into()));
        }
        changes.push(Change::Write(INDEX_PATH.into(), INDEX_FORMAT.encode(&hashes).into()));
        // So that a commit that timed out cannot land after a later one.
        let is_next = match revision {
            Some(revision) => Condition::Unchanged(INDEX_PATH.into(), revision),
            None => Condition::Absent(INDEX_PATH.into()),
        };
        revision = Some(cell.commit(vec![leader.condition(), is_next], changes).await?);
    }
    Ok(())
}

fn decode_index(contents: Option<&Bytes>) -> Result<Vec<u64>> {
    let mut hashes: Vec<u64> =
        contents.map(|bytes| INDEX_FORMAT.decode(bytes)).transpose()?.unwrap_or_default();
    hashes.resize(PAGES, StoredPage::of(Page::default()).hash);
    Ok(hashes)
}

fn page_path(number: usize) -> String {
    format!("/scheduler/pages/{number:03}")
}
