//! An `index.yaml` on the user's disk.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, anyhow};
use gale_entities::IndexDefinition;
use gale_manifest::IndexFile;

use crate::yaml_file::{exists, read_yaml};

pub const NAME: &str = "index.yaml";

#[derive(Default)]
pub struct IndexYaml {
    pub text: String,
    pub indexes: Vec<IndexDefinition>,
}

impl IndexYaml {
    /// Prints its warnings.
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_yaml(path)?;
        let file =
            IndexFile::parse(&text).map_err(|problem| anyhow!(problem.in_file_named(path.display())))?;
        file.warnings
            .iter()
            .for_each(|warning| eprintln!("warning: {}", warning.in_file_named(path.display())));
        Ok(Self { text, indexes: file.indexes })
    }

    pub fn read_if_present(path: &Path) -> Result<Self> {
        if exists(path) { Self::read(path) } else { Ok(Self::default()) }
    }
}

/// Gives false if the file had it already.
pub fn add(path: &Path, index: &IndexDefinition) -> Result<bool> {
    let text = if path.exists() { read_yaml(path)? } else { String::new() };
    let Some(added) =
        IndexFile::with_added(&text, index).map_err(|problem| anyhow!(problem.in_file_named(NAME)))?
    else {
        return Ok(false);
    };
    // Mostly it only grows, and then no failure can lose what the user wrote.
    match added.strip_prefix(&text) {
        Some(more) => {
            std::fs::File::options().create(true).append(true).open(path)?.write_all(more.as_bytes())?
        }
        None => std::fs::write(path, added)?,
    }
    Ok(true)
}
