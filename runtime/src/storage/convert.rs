//! Makes a single node's folder the first node of a cluster, by moving its Chubby cell into etcd.
//!
//! Until the folder is marked it is still a single node's, and until the claim in etcd is withdrawn
//! no node joins. So after an interruption at any point, running it again finishes the work.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use gale_bigtable::Bigtable;
use gale_chubby::{Cell, Change, Condition, EmbeddedCell};
use gale_gfs::Gfs;

use super::EtcdUrls;
use crate::Config;
use crate::data_folder::DataFolder;

/// It holds the installation record of the folder that is being converted.
pub(super) const CONVERSION_PATH: &str = "/cluster/conversion";
const WAIT_FOR_ETCD_MAX: Duration = Duration::from_secs(5);
/// Under etcd's default limits of 128 operations and 1.5 MiB.
const CHANGES_PER_COMMIT: usize = 100;
const BYTES_PER_COMMIT: usize = 256 << 10;

pub async fn convert_to_cluster(data: &Path, etcd: EtcdUrls, config: &Config) -> Result<()> {
    ensure!(data.is_dir(), "{} is not a folder", data.display());
    let folder = DataFolder::lock(data)?;
    if !folder.embedded_cell().exists() {
        ensure!(folder.is_in_cluster(), "{} holds no node's data", data.display());
        anyhow::bail!("{} belongs to a cluster already; start it with `gale serve --etcd`", data.display());
    }
    let disk = folder.storage()?;
    let embedded = EmbeddedCell::open(disk.folder(Bigtable::CELL_FOLDER)?).await?;
    let files = embedded.list("/").await?.files;
    let installation = files.iter().find(|file| file.path == Gfs::INSTALLATION_PATH);
    let installation = installation.map(|file| file.contents.clone()).unwrap_or_default();
    let etcd = etcd.connect(config.etcd.tls()?, WAIT_FOR_ETCD_MAX).await?;
    let held = etcd.list("/").await?.files;
    let holds = |path| held.iter().any(|file| file.path == path && file.contents == installation);

    if folder.is_in_cluster() {
        ensure!(holds(Gfs::INSTALLATION_PATH), "the folder's cell went to another etcd; name that one");
    } else {
        if !holds(CONVERSION_PATH) {
            ensure!(
                held.is_empty(),
                "this etcd holds a Gale cluster already; a folder can only begin a new one"
            );
            let unused = [CONVERSION_PATH, Gfs::INSTALLATION_PATH].map(|path| Condition::Absent(path.into()));
            etcd.commit(unused.into(), vec![Change::Write(CONVERSION_PATH.into(), installation.clone())])
                .await?;
        }
        let stale = held.iter().filter(|file| file.path != CONVERSION_PATH);
        commit_in_parts(&*etcd, stale.map(|file| Change::Delete(file.path.clone())).collect()).await?;
        commit_in_parts(
            &*etcd,
            files.into_iter().map(|file| Change::Write(file.path, file.contents)).collect(),
        )
        .await?;
        Gfs::forget_cell(&*disk.folder(Bigtable::CHUNKS_FOLDER)?)?;
        folder.mark_as_in_cluster()?;
    }
    etcd.commit(vec![], vec![Change::Delete(CONVERSION_PATH.into())]).await?;
    drop(embedded);
    Ok(std::fs::remove_dir_all(folder.embedded_cell())?)
}

async fn commit_in_parts(cell: &dyn Cell, changes: Vec<Change>) -> Result<()> {
    let (mut part, mut size_bytes, mut changes) = (Vec::new(), 0, changes.into_iter().peekable());
    while let Some(change) = changes.next() {
        size_bytes += if let Change::Write(_, contents) = &change { contents.len() } else { 0 };
        part.push(change);
        if part.len() == CHANGES_PER_COMMIT || size_bytes >= BYTES_PER_COMMIT || changes.peek().is_none() {
            cell.commit(vec![], std::mem::take(&mut part)).await?;
            size_bytes = 0;
        }
    }
    Ok(())
}
