//! Who changed what. Each entry is a row under the whole installation, which is scope zero, and one
//! under each app that it concerns: `scope:u64 !time:u64 id:u64`, big-endian.

use std::time::Duration;

use gale_bigtable::{Batch, Bigtable, Column, Family, Retention, RowRange, Splitting, Table};
use gale_machine::{Format, Micros};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::rows::visit;

pub const WHOLE_INSTALLATION: u64 = 0;
const FORMAT: Format = Format { name: "audit entry", version: 1 };
const COLUMN: Column = Column::unqualified(1);
const KEPT_FOR: Duration = Duration::from_secs(400 * 24 * 3600);

#[derive(Clone, Serialize, Deserialize)]
pub struct AuditEntry {
    pub id: u64,
    pub at: Micros,
    pub who: String,
    pub from: String,
    /// The id and the scope of each.
    pub apps: Vec<(String, u64)>,
    pub what: String,
    pub outcome: Outcome,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// It is under way, or the node or the caller left before its end.
    Unknown,
    Done,
    Failed(String),
    Denied,
}

#[derive(Clone)]
pub struct Audit(Table);

impl Audit {
    pub async fn open(bigtable: &Bigtable) -> Result<Self> {
        let family = Family::new(COLUMN.family, "entries", Retention::MaxAge(KEPT_FOR));
        Ok(Self(bigtable.table("audit", &[family], Splitting::BetweenGroups(8)).await?))
    }

    /// Each replaces what was stored of it before.
    pub async fn store(&self, entries: &[AuditEntry]) -> Result<()> {
        let mut batch = Batch::default();
        for entry in entries {
            for scope in entry.apps.iter().map(|(_, scope)| *scope).chain([WHOLE_INSTALLATION]) {
                let row = [rows_at(scope, entry.at), entry.id.to_be_bytes().into()].concat();
                batch.set(&self.0, &row, COLUMN, entry.at, &FORMAT.encode(entry))?;
            }
        }
        Ok(self.0.bigtable().write_in_parts(batch).await?)
    }

    /// Newest first. It gives more than `count` only to end with all that have the last one's time.
    pub async fn before(&self, scope: u64, time: Micros, count: usize) -> Result<Vec<AuditEntry>> {
        let kept_from = self.0.bigtable().clock().now() - KEPT_FOR.as_micros() as Micros;
        let rows = RowRange {
            start: rows_at(scope, time.saturating_sub(1).max(kept_from)),
            end: Some(rows_at(scope, kept_from)),
        };
        let mut entries = Vec::<AuditEntry>::new();
        visit(&self.0, rows, |cell| {
            let is_wanted =
                entries.len() < count || entries.last().is_some_and(|last| last.at == cell.timestamp());
            entries.extend(is_wanted.then(|| FORMAT.decode(cell.value())).transpose()?);
            Ok(is_wanted)
        })
        .await?;
        Ok(entries)
    }
}

fn rows_at(scope: u64, time: Micros) -> Vec<u8> {
    [scope, !(time as u64)].map(u64::to_be_bytes).concat()
}
