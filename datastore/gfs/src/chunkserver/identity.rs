//! What ties a disk to its cell. Against another cell, or an older state of its own, the chunks
//! would look like garbage.

use std::io::ErrorKind;
use std::sync::Arc;

use gale_chubby::{Cell, NodeId};
use gale_machine::{Disk, Format, blocking, random_id, write_atomically};
use serde::de::DeserializeOwned;

use crate::protocol::Witnessed;
use crate::{Error, Result};

/// The disk's id and the installation's.
const IDENTITY: Format = Format { name: "chunk disk identity", version: 1 };
const IDENTITY_FILE: &str = "identity";
const WITNESS: Format = Format { name: "chunk disk witness", version: 1 };
const WITNESS_FILE: &str = "witness";
/// A random number.
const INSTALLATION: Format = Format { name: "GFS installation record", version: 1 };
pub const INSTALLATION_PATH: &str = "/gfs/installation";

/// Gives the node's id and the installation's.
pub async fn establish(
    cell: &Arc<dyn Cell>,
    disk: &Arc<dyn Disk>,
    has_chunks: bool,
) -> Result<(NodeId, u64)> {
    let disk = disk.clone();
    let known: Option<(NodeId, u64)> = read(&*disk, IDENTITY_FILE, IDENTITY)?;
    let recorded = match known.is_some() || has_chunks {
        true => cell.read(INSTALLATION_PATH).await?.map(|file| file.contents),
        false => Some(cell.agree_on(INSTALLATION_PATH, INSTALLATION.encode(&random_id()).into()).await?),
    };
    let installation: Option<u64> = recorded.map(|record| INSTALLATION.decode(&record)).transpose()?;
    match (known, installation) {
        (Some(identity), Some(installation)) if identity.1 == installation => Ok(identity),
        (None, Some(installation)) => {
            let identity = (NodeId(random_id()), installation);
            blocking(move || write_atomically(&*disk, IDENTITY_FILE, &IDENTITY.encode(&identity))).await?;
            Ok(identity)
        }
        _ => Err(Error::Refused(
            "the data folder belongs to another installation than the Chubby cell does, and was left as it is. \
             In a cluster, name its own etcd, or give this node an empty folder; on one node, restore the folder as a whole"
                .into(),
        )),
    }
}

pub fn witnessed(disk: &dyn Disk) -> Result<Option<Witnessed>> {
    read(disk, WITNESS_FILE, WITNESS)
}

pub fn witness(disk: &dyn Disk, state: Witnessed) -> Result<()> {
    Ok(write_atomically(disk, WITNESS_FILE, &WITNESS.encode(&state))?)
}

pub fn forget_witnessed(disk: &dyn Disk) -> Result<()> {
    if witnessed(disk)?.is_some() {
        disk.remove(WITNESS_FILE)?;
    }
    Ok(disk.sync_names()?)
}

fn read<T: DeserializeOwned>(disk: &dyn Disk, name: &str, format: Format) -> Result<Option<T>> {
    match disk.open(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => Ok(Some(format.decode(&opened?.read_all()?)?)),
    }
}
