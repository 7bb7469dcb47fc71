//! The Rust SDK, which travels in this binary so that an app needs no checkout of Gale.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};

pub const FOLDER: &str = "gale-sdk";

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../sdk/rust/src");
static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../sdk/wit");

/// Writes the SDK into an app whose `Cargo.toml` asks for it, unless it is there.
pub fn provide(app: &Path) -> Result<()> {
    let is_wanted = fs::read_to_string(app.join("Cargo.toml"))
        .is_ok_and(|manifest| manifest.contains(&format!("\"{FOLDER}/rust\"")));
    let folder = app.join(FOLDER);
    if !is_wanted || folder.join("rust/Cargo.toml").exists() {
        return Ok(());
    }
    let write = || {
        for (files, place) in [(&SOURCE, "rust/src"), (&WIT, "wit")] {
            fs::create_dir_all(folder.join(place))?;
            files.extract(folder.join(place))?;
        }
        fs::write(folder.join("LICENSE"), include_str!("../../LICENSE"))?;
        // Last, since it marks the copy as whole.
        fs::write(folder.join("rust/Cargo.toml"), include_str!("../../sdk/rust/Cargo.toml"))
    };
    write().with_context(|| format!("cannot write the SDK into {}", folder.display()))
}
