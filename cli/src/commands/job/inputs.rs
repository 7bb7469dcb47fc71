//! The files that a job is to read.

use std::path::{Path, PathBuf};
use std::pin::Pin;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use gale_services::jobs::INPUTS_MAX;
use ignore::WalkBuilder;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::io::AsyncRead;

use super::RemoteJob;
use crate::upload::{UPLOADS_AT_ONCE, streamed};

const STANDARD_INPUT: &str = "-";

pub struct Inputs {
    pub paths: Vec<PathBuf>,
    total_bytes: u64,
}

impl Inputs {
    /// A folder stands for the files under it that are not hidden, in the order of their names.
    pub fn find(given: &[PathBuf]) -> Result<Self> {
        let mut inputs = Self { paths: Vec::new(), total_bytes: 0 };
        for path in given {
            if !path.is_dir() {
                inputs.add(path)?;
                continue;
            }
            let (mut walk, count_before) = (WalkBuilder::new(path), inputs.paths.len());
            for entry in walk
                .standard_filters(false)
                .hidden(true)
                .follow_links(true)
                .sort_by_file_name(Ord::cmp)
                .build()
            {
                let entry = entry.with_context(|| unreadable(path))?;
                if entry.file_type().is_some_and(|kind| kind.is_file()) {
                    inputs.add(entry.path())?;
                }
            }
            ensure!(inputs.paths.len() > count_before, "the folder {} has no files", path.display());
        }
        Ok(inputs)
    }

    /// Gives their keys, in order.
    pub async fn upload(&self, job: &RemoteJob<'_>) -> Result<Vec<String>> {
        let style = ProgressStyle::with_template("upload {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let progress = ProgressBar::new(self.total_bytes).with_style(style);
        let upload = async |path: &PathBuf| {
            let reader: Pin<Box<dyn AsyncRead + Send>> = match path == STANDARD_INPUT {
                true => Box::pin(tokio::io::stdin()),
                false => Box::pin(tokio::fs::File::open(path).await.with_context(|| unreadable(path))?),
            };
            let name = if path == STANDARD_INPUT { "standard input".into() } else { path.to_string_lossy() };
            let key = job.upload(name.to_string(), streamed(reader, progress.clone())).await;
            key.with_context(|| format!("cannot upload {name}"))
        };
        stream::iter(&self.paths).map(upload).buffered(UPLOADS_AT_ONCE).try_collect().await
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        ensure!(
            self.paths.len() < INPUTS_MAX,
            "a job may have at most {INPUTS_MAX} input files; join some with `cat`"
        );
        if path == STANDARD_INPUT {
            ensure!(!self.paths.iter().any(|other| other == path), "standard input can be read only once");
        } else {
            self.total_bytes += path.metadata().with_context(|| unreadable(path))?.len();
        }
        self.paths.push(path.into());
        Ok(())
    }
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
