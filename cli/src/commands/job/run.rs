//! `gale job run`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use gale_runtime::api::JobLaunch;

use super::inputs::Inputs;
use super::output::Destination;
use super::{RemoteJob, show};
use crate::client::{Client, Unreachable};
use crate::signals::StopSignals;

#[derive(clap::Args)]
pub struct Arguments {
    /// The name of the job's function
    name: String,
    /// A file of lines, a folder of such files, or - for standard input
    #[arg(long = "input", short, value_name = "FILE", num_args = 1..)]
    inputs: Vec<PathBuf>,
    /// A parameter of the job
    #[arg(long = "param", short, value_name = "NAME=VALUE", value_parser = parse_param)]
    params: Vec<(String, String)>,
    /// [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Wait for this job to succeed, and read its output
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// Count a record on which the map fails, and go on
    #[arg(long)]
    skip_bad_records: bool,
    /// For an update: commit nothing, and write what would change
    #[arg(long)]
    dry_run: bool,
    /// For an update: the most entities to visit in a second
    #[arg(long, value_name = "NUMBER", value_parser = parse_rate)]
    rate: Option<f64>,
    /// Print the job's id once it has started, and leave it running
    #[arg(long, conflicts_with = "output")]
    detach: bool,
    /// Leave the output in Blobstore after writing it
    #[arg(long)]
    keep: bool,
    /// Do not run a second attempt at a task that is slow
    #[arg(long)]
    no_backup_tasks: bool,
    /// The service that has the job [default: default]
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
}

fn by_name(typed: Vec<(String, String)>) -> Result<BTreeMap<String, String>> {
    let mut params = BTreeMap::new();
    for (name, value) in typed {
        ensure!(params.insert(name.clone(), value).is_none(), "the parameter {name:?} is given twice");
    }
    Ok(params)
}

pub async fn run(client: &Client, app: &str, arguments: Arguments) -> Result<()> {
    let Arguments { name, inputs, params, output, after, service, rate, detach, keep, .. } = arguments;
    let (inputs, destination) = (Inputs::find(&inputs)?, Destination::checked(output)?);
    let job = RemoteJob::new(client, app, &format!("{:016x}", getrandom::u64()?))?;
    let mut launch = JobLaunch {
        name,
        service,
        params: by_name(params)?,
        inputs: vec![String::new(); inputs.paths.len()],
        after: after.map(|id| id.trim().into()),
        skips_bad_records: arguments.skip_bad_records,
        is_dry_run: arguments.dry_run,
        rate,
        forbids_backups: arguments.no_backup_tasks,
    };
    job.check(&launch).await?;

    let mut signals = StopSignals::catch()?;
    let start = async {
        launch.inputs = inputs.upload(&job).await?;
        job.start(&launch).await
    };
    if let Err(error) =
        unless_stopped(&mut signals, start).await.unwrap_or_else(|| bail!("the job was cancelled"))
    {
        // It may have started after all.
        let _ = (job.cancel().await, job.discard_uploads().await);
        return Err(error);
    }
    if detach {
        println!("{}", job.id);
        return Ok(());
    }
    eprintln!("Started the job {}", job.id);
    let resume = || format!("`gale job output {} --app {app}` gets the output", job.id);
    match unless_stopped(&mut signals, show::follow(&job)).await {
        Some(Err(error)) if error.is::<Unreachable>() => bail!("{error}\nThe job goes on, and {}", resume()),
        Some(followed) => followed?,
        None => {
            eprintln!("Cancelling the job");
            let cancel = async {
                job.cancel().await?;
                show::follow(&job).await
            };
            unless_stopped(&mut signals, cancel).await.context("stopped waiting for the job")??;
        }
    }
    let written =
        unless_stopped(&mut signals, destination.download(&job)).await.unwrap_or_else(|| bail!("stopped"));
    let has_reader_left =
        |error: &anyhow::Error| error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe);
    match written {
        Err(error) if !has_reader_left(&error) => bail!("{error:#}\nThe job is done, and {}", resume()),
        _ if keep => Ok(()),
        _ => job.delete_output().await,
    }
}

async fn unless_stopped<T>(signals: &mut StopSignals, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        output = work => Some(output),
        () = signals.next() => None,
    }
}

fn parse_param(typed: &str) -> Result<(String, String), &'static str> {
    let (name, value) = typed.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().into(), value.into()))
}

fn parse_rate(typed: &str) -> Result<f64, &'static str> {
    let rate = typed.trim().trim_end_matches("/s").parse().ok();
    rate.filter(|rate: &f64| rate.is_finite() && *rate > 0.0)
        .ok_or("write a number of entities a second, such as 100")
}
