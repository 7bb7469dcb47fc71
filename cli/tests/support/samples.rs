//! `cli/tests/releases/N` has the samples of format N, which never change once that is released.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use tokio::process::Command;

use super::{run, workspace};

pub const FORMATS: [u8; 1] = [1];

pub fn sample(format: u8, name: &str) -> PathBuf {
    workspace().join(format!("cli/tests/releases/{format}/{name}"))
}

/// Gives a home for a node.
pub async fn unpack(format: u8) -> TempDir {
    let home = TempDir::new().unwrap();
    fs::write(home.path().join("gale.toml"), "").unwrap();
    fs::create_dir(home.path().join("data")).unwrap();
    let mut tar = Command::new("tar");
    run(tar.arg("-xzf").arg(sample(format, "data.tar.gz")).current_dir(home.path().join("data")))
        .await
        .unwrap();
    home
}
