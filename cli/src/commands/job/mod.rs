//! `gale job`.

mod inputs;
mod output;
mod remote;
mod run;
mod show;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use gale_runtime::api::{JobQuery, JobState, JobSummary};
use gale_services::jobs::LISTED_MAX;

use crate::app_folder::AppArgument;
use crate::client::{Client, NodeArguments};
use crate::table;
use remote::RemoteJob;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    app: AppArgument,
    #[command(flatten)]
    node: NodeArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Upload the inputs, run a job, and write its output. Ctrl-C cancels it
    #[command(override_usage = "gale job run <NAME> [OPTIONS]")]
    Run(run::Arguments),
    /// List the app's jobs, newest first
    List {
        /// How many to list
        #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 20)]
        limit: u32,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show how far a job is, its counters and its nodes
    Status {
        id: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Stop a job, and wait until its files are deleted
    Cancel { id: String },
    /// Wait for a job, and write its output
    Output {
        id: String,
        /// [default: standard output]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Delete a job's output from the node
    DeleteOutput { id: String },
}

pub async fn run(Arguments { action, app, node }: Arguments) -> Result<()> {
    let (app, client) = (app.id()?, node.connect_as_anyone()?);
    let job = |id: &str| RemoteJob::new(&client, &app, id);
    match action {
        Action::Run(arguments) => run::run(&client, &app, arguments).await?,
        Action::List { limit, json } => match list(&client, &app, limit).await? {
            jobs if json => table::print_json(&jobs)?,
            jobs if jobs.is_empty() => {
                eprintln!("The app has run no job. Start one with `gale job run`.")
            }
            jobs => show::print_list(&jobs)?,
        },
        Action::Status { id, json: true } => table::print_json(&job(&id)?.status().await?)?,
        Action::Status { id, json: false } => show::print_status(&job(&id)?.status().await?)?,
        Action::Cancel { id } => {
            let job = job(&id)?;
            job.cancel().await?;
            let state = job.until_ended(|_| ()).await?.state;
            ensure!(
                state == JobState::Cancelled,
                "it is too late to cancel the job, whose state is {}",
                show::state(state)
            );
            println!("Cancelled the job {}", job.id);
        }
        Action::Output { id, output } => {
            let (job, destination) = (job(&id)?, output::Destination::checked(output)?);
            job.status().await?;
            show::follow(&job).await?;
            destination.download(&job).await?;
        }
        Action::DeleteOutput { id } => {
            let job = job(&id)?;
            let had_output = job.status().await?.outputs.is_some();
            job.delete_output().await?;
            match had_output {
                true => println!("Deleted the output of the job {}", job.id),
                false => println!("The job {} has no output", job.id),
            }
        }
    }
    Ok(())
}

async fn list(client: &Client, app: &str, count: u32) -> Result<Vec<JobSummary>> {
    let mut jobs = Vec::<JobSummary>::new();
    loop {
        let limit = LISTED_MAX.min(count - jobs.len() as u32);
        let query = JobQuery { after: jobs.last().map(|job| job.id.clone()), limit: Some(limit) };
        let page: Vec<_> = client.ask(&format!("apps/{app}/jobs"), &query).await?;
        let is_last = page.len() < LISTED_MAX as usize;
        jobs.extend(page);
        if is_last {
            return Ok(jobs);
        }
    }
}
