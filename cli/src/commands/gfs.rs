//! `gale gfs`

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use gale_runtime::api::{GfsCheck, GfsChecked, GfsChunk, GfsFile};

use crate::client::NodeArguments;
use crate::table;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    node: NodeArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the files whose paths start like this
    Ls {
        #[arg(default_value = "/")]
        prefix: String,
    },
    /// Show a file's chunks, and where their copies are
    Stat { path: String },
    /// Check every copy of every chunk, and replace the bad ones
    Fsck {
        /// Accept etcd as it is after a restore, and delete the chunks that it does not name
        #[arg(long)]
        resume_collection: bool,
    },
}

pub async fn run(Arguments { action, json, node }: Arguments) -> Result<()> {
    let client = node.connect()?;
    match action {
        Action::Ls { prefix } => {
            let files = client.gfs_files(rooted(&prefix)).await?;
            if json { table::print_json(&files) } else { print_files(&files) }
        }
        Action::Stat { path } => {
            let path = rooted(&path);
            let file = client.gfs_files(path.clone()).await?.into_iter().find(|file| file.path == path);
            let file = file.with_context(|| format!("GFS has no file {path}; `gale gfs ls` lists them"))?;
            if json { table::print_json(&file) } else { print_chunks(&file.chunks) }
        }
        Action::Fsck { resume_collection } => {
            let checked = client.check_gfs(&GfsCheck { resume_collection }).await?;
            if json { table::print_json(&checked) } else { print_check(&checked) }?;
            ensure!(
                checked.unreadable_files.is_empty(),
                "some files cannot be read; start the nodes that are down, and check again"
            );
            Ok(())
        }
    }
}

pub fn rooted(path: &str) -> String {
    format!("/{}", path.trim_start_matches('/'))
}

fn print_files(files: &[GfsFile]) -> Result<()> {
    let row = |file: &GfsFile| {
        let is_open = file.chunks.iter().any(|chunk| chunk.bytes.is_none());
        let size = format!("{}{}", ByteSize(file.bytes), if is_open { " + open" } else { "" });
        [file.path.clone(), size, file.chunks.len().to_string()]
    };
    Ok(table::print([["PATH", "SIZE", "CHUNKS"].map(String::from)].into_iter().chain(files.iter().map(row)))?)
}

fn print_chunks(chunks: &[GfsChunk]) -> Result<()> {
    let row = |chunk: &GfsChunk| {
        let places =
            chunk.replicas.iter().map(String::as_str).chain(chunk.is_in_bucket.then_some("the bucket"));
        let size = chunk.bytes.map_or_else(|| "open".into(), |bytes| ByteSize(bytes.into()).to_string());
        [chunk.handle.clone(), size, places.collect::<Vec<_>>().join(", ")]
    };
    Ok(table::print(
        [["CHUNK", "SIZE", "COPIES"].map(String::from)].into_iter().chain(chunks.iter().map(row)),
    )?)
}

fn print_check(checked: &GfsChecked) -> Result<()> {
    let GfsChecked { files, chunks, bad_replicas_found, bad_replicas, under_replicated_chunks, .. } = checked;
    let mut lines = vec![
        format!("Checked {chunks} chunks of {files} files"),
        format!("Bad copies: {bad_replicas_found} found, {bad_replicas} left"),
        format!("Under-replicated chunks: {under_replicated_chunks}"),
    ];
    lines.extend(checked.collection_halted.iter().map(|cause| format!("Nothing is being deleted: {cause}")));
    lines.extend(checked.unreadable_files.iter().map(|path| format!("Unreadable: {path}")));
    Ok(table::print(lines.into_iter().map(|line| [line]))?)
}
