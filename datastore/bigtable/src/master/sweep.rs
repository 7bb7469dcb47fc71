//! Deletes the SSTables that no record names, and the logs of dead servers that own nothing.

use std::collections::HashSet;

use super::Master;
use crate::record::Level;
use crate::sstable::Sstable;
use crate::{Result, log};

impl Master {
    /// The order matters. A file that is listed first is, by the second step, either still its
    /// writer's or in a record, which the third then sees.
    pub(super) async fn sweep(&self) -> Result<()> {
        let gfs = &self.host.gfs;
        let (sstables, logs) = (gfs.list(Sstable::FOLDER).await?, gfs.list(log::FOLDER).await?);
        let (roster, statuses) = (self.cluster().current_roster().await?, self.statuses().await);
        let mut needed: HashSet<_> =
            statuses.iter().flat_map(|(_, status)| &status.unpublished).copied().collect();
        for level in [Level::Root, Level::Metadata, Level::Data] {
            for record in self.host.router.records_of(level).await? {
                // A dead or silent owner may yet write a record, and its log is needed.
                if record.owner.is_some_and(|owner| statuses.iter().all(|(_, status)| status.tenure != owner))
                {
                    return Ok(());
                }
                needed.extend(record.sstables);
            }
        }
        // A still that was taken since may read what the records have just lost.
        needed.extend(self.statuses().await.iter().flat_map(|(_, status)| &status.unpublished));
        let needed: HashSet<_> = needed.into_iter().map(Sstable::path_of).collect();
        let is_live = |path: &String| {
            roster.members.iter().any(|member| path.starts_with(&log::folder_of(member.tenure)))
        };
        let unneeded: Vec<_> = sstables
            .into_iter()
            .filter(|path| !needed.contains(path))
            .chain(logs.into_iter().filter(|path| !is_live(path)))
            .collect();
        for path in unneeded {
            gfs.delete(&path).await?;
        }
        Ok(())
    }
}
