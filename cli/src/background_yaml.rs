//! A `cron.yaml`, `queue.yaml` or `dispatch.yaml` on the user's disk.

use std::path::Path;

use anyhow::{Result, anyhow};
use gale_manifest::{CronFile, DispatchFile, Problem, QueueFile};

use crate::yaml_file::{exists, read_yaml};

#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    /// Gives the warnings.
    check: fn(&str) -> Result<Vec<Problem>, Problem>,
}

pub const CRON: Kind = Kind { name: "cron.yaml", check: |text| Ok(CronFile::parse(text)?.warnings) };
pub const QUEUES: Kind = Kind { name: "queue.yaml", check: |text| Ok(QueueFile::parse(text)?.warnings) };
pub const DISPATCH: Kind =
    Kind { name: "dispatch.yaml", check: |text| Ok(DispatchFile::parse(text)?.warnings) };

impl Kind {
    /// Gives its text, and prints its warnings.
    pub fn read(self, path: &Path) -> Result<String> {
        let text = read_yaml(path)?;
        let warnings =
            (self.check)(&text).map_err(|problem| anyhow!(problem.in_file_named(path.display())))?;
        warnings.iter().for_each(|warning| eprintln!("warning: {}", warning.in_file_named(path.display())));
        Ok(text)
    }

    pub fn read_beside(self, manifest: &Path) -> Result<Option<String>> {
        let path = manifest.with_file_name(self.name);
        exists(&path).then(|| self.read(&path)).transpose()
    }
}
