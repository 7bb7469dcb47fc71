//! Finds and reads any of an app's YAML files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gale_manifest::MANIFEST_BYTES_MAX;

use crate::text;

/// Warns of one that has nearly its name.
pub fn exists(yaml: &Path) -> bool {
    let (stem, exists) = (yaml.file_stem().unwrap_or_default().display(), yaml.exists());
    for near in [format!("{stem}.yml"), format!("{stem}s.yaml")] {
        if !exists && yaml.with_file_name(&near).exists() {
            eprintln!("warning: {near} has no effect; rename it to {stem}.yaml");
        }
    }
    exists
}

pub fn read_yaml(path: &Path) -> Result<String> {
    let (shown, mut bytes) = (path.display(), Vec::new());
    let read =
        File::open(path).and_then(|file| file.take(MANIFEST_BYTES_MAX as u64 + 1).read_to_end(&mut bytes));
    ensure!(
        read.with_context(|| format!("cannot read {shown}"))? <= MANIFEST_BYTES_MAX,
        "{shown} has over {} KiB, so it is no configuration file",
        MANIFEST_BYTES_MAX >> 10
    );
    text::decode(&bytes, shown).map(String::from)
}
