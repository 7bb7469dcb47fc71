//! `gale datastore import`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::endpoint::Endpoint;
use super::loader::Loader;
use super::portable::Portable;

/// The largest entity, if it is all tiny values, takes under half of this.
const LINE_BYTES_MAX: u64 = 128 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// One entity on each line, as `export` writes them [default: standard input]
    file: Option<PathBuf>,
}

pub async fn run(endpoint: &Endpoint, Arguments { file }: Arguments) -> Result<()> {
    let (name, input): (_, Box<dyn Read>) = match file.filter(|file| file != Path::new("-")) {
        None => ("standard input".into(), Box::new(std::io::stdin())),
        Some(file) => {
            let input = File::open(&file).with_context(|| format!("cannot read {}", file.display()))?;
            (file.display().to_string(), Box::new(input))
        }
    };
    let mut loader = Loader::new(endpoint);
    let outcome = read(BufReader::new(input), &mut loader).await;
    let count = loader.finish(outcome).await.with_context(|| format!("cannot import {name}"))?;
    println!("Imported {}", super::entities(count));
    Ok(())
}

async fn read(mut input: impl BufRead, loader: &mut Loader<'_>) -> Result<()> {
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        let size_bytes = input.by_ref().take(LINE_BYTES_MAX + 1).read_until(b'\n', &mut line)? as u64;
        if size_bytes == 0 {
            break;
        }
        ensure!(size_bytes <= LINE_BYTES_MAX, "line {number} has over {} MiB", LINE_BYTES_MAX >> 20);
        let text = str::from_utf8(&line).ok().filter(|text| !text.contains('\0'));
        let text = text.with_context(|| {
            format!("line {number} is not UTF-8 text; unpack the file, or save it as UTF-8")
        })?;
        let text = text.trim_start_matches('\u{feff}').trim_end();
        if !text.is_empty() {
            let entity = Portable::from_json(text.as_bytes()).map_err(|error| describe(number, &error))?;
            loader.add(Some(number), entity).await?;
        }
    }
    Ok(())
}

fn describe(line: u64, error: &serde_json::Error) -> anyhow::Error {
    // The parser saw only this line, and calls it the first.
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
    anyhow!(
        "line {line}, column {}: {cause:.300}; each line must be one whole entity, as `export` writes it",
        error.column()
    )
}
