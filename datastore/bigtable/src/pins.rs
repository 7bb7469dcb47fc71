//! A pin keeps what a read at one time needs of some rows, for longer than their families would.
//! Each is a Chubby file, `/pins/TABLE/PREFIX/NAME`, which compactions read before they start.

use gale_chubby::{Cell, Change};
use gale_machine::{Format, Micros};
use serde::{Deserialize, Serialize};

use crate::{Result, Retention, RowRange, Schema, Table};

const FORMAT: Format = Format { name: "pin", version: 1 };

#[derive(Serialize, Deserialize)]
struct Pin {
    prefix: Vec<u8>,
    name: String,
    time: Micros,
}

impl Table {
    /// `time` must be recent. Gives the time that is pinned, which is an earlier call's if there was one.
    pub async fn pin(&self, prefix: &[u8], name: &str, time: Micros) -> Result<Micros> {
        let proposal = FORMAT.encode(&Pin { prefix: prefix.into(), name: name.into(), time });
        let agreed = self.cell().agree_on(&self.pin_path(prefix, name), proposal.into()).await?;
        Ok(FORMAT.decode::<Pin>(&agreed)?.time)
    }

    pub async fn unpin(&self, prefix: &[u8], name: &str) -> Result<()> {
        self.cell().commit(Vec::new(), vec![Change::Delete(self.pin_path(prefix, name))]).await?;
        Ok(())
    }

    pub async fn pins(&self, prefix: &[u8]) -> Result<Vec<(String, Micros)>> {
        let pins = under(self.cell(), &self.pin_path(prefix, "")).await?;
        Ok(pins.into_iter().map(|pin| (pin.name, pin.time)).collect())
    }

    fn pin_path(&self, prefix: &[u8], name: &str) -> String {
        format!("{}{}/{name}", folder_of(&self.name), hex::encode(prefix))
    }

    fn cell(&self) -> &dyn Cell {
        &**self.bigtable().cluster().cell()
    }
}

/// `Micros::MAX` if none of the rows is pinned.
pub async fn earliest(cell: &dyn Cell, schema: &Schema, rows: &RowRange) -> Result<Micros> {
    if !schema.families.iter().any(|family| matches!(family.retention, Retention::Snapshots(_))) {
        return Ok(Micros::MAX);
    }
    let pins = under(cell, &folder_of(&schema.name)).await?;
    let overlaps = |pin: &&Pin| rows.contains(&pin.prefix) || rows.start.starts_with(&pin.prefix);
    Ok(pins.iter().filter(overlaps).map(|pin| pin.time).min().unwrap_or(Micros::MAX))
}

async fn under(cell: &dyn Cell, folder: &str) -> Result<Vec<Pin>> {
    cell.list(folder).await?.files.iter().map(|file| Ok(FORMAT.decode(&file.contents)?)).collect()
}

fn folder_of(table: &str) -> String {
    format!("/pins/{table}/")
}
