//! The `gale` command.

mod app_folder;
mod background_yaml;
mod build;
mod client;
mod commands;
mod index_yaml;
mod listeners;
mod local_node;
mod login_file;
#[cfg(test)]
mod manual_tests;
mod prompt;
mod sdk;
mod signals;
mod table;
mod terminal;
mod text;
mod upload;
mod walk;
mod watch;
mod words;
mod yaml_file;

use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser, Subcommand};
use commands::{
    apps, audit, backup, bigtable, chubby, cluster, cron, datastore, deploy, dev, doctor, domains, emulator,
    gfs, harness, indexes, instances, job, login, logs, mail, new, pause, queues, quotas, secrets, serve,
    tokens, traces, traffic, users, versions,
};
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
const RETURN_MEMORY_EVERY: Duration = Duration::from_secs(5);

/// App Engine that you can host, for WebAssembly apps
#[derive(Parser)]
#[command(name = "gale", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a new app into a new folder
    New(new::Arguments),
    /// Build and serve one app, and reload it when its files change
    Dev(dev::Arguments),
    /// Run a node
    Serve(serve::Arguments),
    /// Run Datastore and Bigtable alone, in place of Google's emulators, and Memcache in place of memcached
    Emulator(emulator::Arguments),
    /// Save a node's address and token for the other commands
    Login(login::Arguments),
    /// Build and upload an app, and move its traffic to the new version
    Deploy(deploy::Arguments),
    /// List, create or delete a node's apps
    Apps(apps::Arguments),
    /// List or delete an app's versions
    Versions(versions::Arguments),
    /// Move all of a service's traffic to a version, after a health check
    Promote(traffic::Promotion),
    /// Move a service's traffic back to where it was before its last change
    Rollback(traffic::Place),
    /// Divide a service's traffic among versions, or show how it is divided
    Traffic(traffic::Arguments),
    /// Set, list or delete an app's secrets
    Secrets(secrets::Arguments),
    /// Add, list or delete an app's own host names
    Domains(domains::Arguments),
    /// Show or set an app's quotas
    Quotas(quotas::Arguments),
    /// Write a snapshot of an app, or of the whole installation, while it runs
    Backup(backup::Backup),
    /// Bring back what `gale backup` wrote, with queues, cron and mail paused
    Restore(backup::Restore),
    /// Hold back an app's queues, cron and mail
    Pause(pause::Arguments),
    /// Let an app's queues, cron and mail go on
    Resume(pause::Arguments),
    /// List an app's instances, and why it has as many as it has
    Instances(instances::Arguments),
    /// Show or search an app's log
    Logs(logs::Arguments),
    /// List or show an app's traces
    Traces(traces::Arguments),
    /// Query, export, import or copy an app's data
    Datastore(datastore::Arguments),
    /// Read, write and manage an app's Bigtable tables, with single commands or in a shell
    Bigtable(bigtable::Arguments),
    /// Create, list or revoke the tokens of people and programs
    Tokens(tokens::Arguments),
    /// Show who changed what
    Audit(audit::Arguments),
    /// List or prune an app's composite indexes
    Indexes(indexes::Arguments),
    /// List, show or retry an app's mail
    Mail(mail::Arguments),
    /// List, pause, resume, purge or retry an app's task queues
    Queues(queues::Arguments),
    /// List or run an app's cron jobs, or try out a schedule
    Cron(cron::Arguments),
    /// Run, list, watch or cancel an app's MapReduce jobs
    #[command(alias = "jobs")]
    Job(job::Arguments),
    /// Manage the accounts with which people sign in to apps
    Users(users::Arguments),
    /// Start a local cluster, show a cluster's state, drain a node, or make a cluster of one node
    Cluster(cluster::Arguments),
    /// List or check the files that all data is stored in
    Gfs(gfs::Arguments),
    /// Read the small files with which nodes agree
    Chubby(chubby::Arguments),
    /// Say which of the tools that build apps are missing, and how to get them
    Doctor(doctor::Arguments),
    /// Print the script with which a shell completes gale's commands
    Completions { shell: clap_complete::Shell },
    /// An app's tests run this, through the SDK
    #[command(hide = true)]
    Harness(harness::Arguments),
    /// The node runs this in a child process
    #[command(name = gale_runtime::IMAGE_COMMAND, hide = true)]
    ProcessImage { memory_bytes_max: u64 },
    /// The node runs this in a child process
    #[command(name = gale_runtime::COMPILE_COMMAND, hide = true)]
    Compile { memory_bytes_max: u64 },
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::New(arguments) => new::run(arguments),
        Command::Dev(arguments) => block_on(dev::run(arguments)),
        Command::Serve(arguments) => block_on(serve::run(arguments)),
        Command::Emulator(arguments) => block_on(emulator::run(arguments)),
        Command::Login(arguments) => block_on(login::run(arguments)),
        Command::Deploy(arguments) => block_on(deploy::run(arguments)),
        Command::Apps(arguments) => block_on(apps::run(arguments)),
        Command::Versions(arguments) => block_on(versions::run(arguments)),
        Command::Promote(arguments) => block_on(traffic::promote(arguments)),
        Command::Rollback(arguments) => block_on(traffic::roll_back(arguments)),
        Command::Traffic(arguments) => block_on(traffic::run(arguments)),
        Command::Secrets(arguments) => block_on(secrets::run(arguments)),
        Command::Domains(arguments) => block_on(domains::run(arguments)),
        Command::Quotas(arguments) => block_on(quotas::run(arguments)),
        Command::Backup(arguments) => block_on(backup::back_up(arguments)),
        Command::Restore(arguments) => block_on(backup::restore(arguments)),
        Command::Pause(arguments) => block_on(pause::run(arguments, true)),
        Command::Resume(arguments) => block_on(pause::run(arguments, false)),
        Command::Traces(arguments) => block_on(traces::run(arguments)),
        Command::Audit(arguments) => block_on(audit::run(arguments)),
        Command::Instances(arguments) => block_on(instances::run(arguments)),
        Command::Logs(arguments) => block_on(logs::run(arguments)),
        Command::Datastore(arguments) => block_on(datastore::run(arguments)),
        Command::Bigtable(arguments) => block_on(bigtable::run(arguments)),
        Command::Tokens(arguments) => block_on(tokens::run(arguments)),
        Command::Indexes(arguments) => block_on(indexes::run(arguments)),
        Command::Mail(arguments) => block_on(mail::run(arguments)),
        Command::Queues(arguments) => block_on(queues::run(arguments)),
        Command::Cron(arguments) => block_on(cron::run(arguments)),
        Command::Job(arguments) => block_on(job::run(arguments)),
        Command::Users(arguments) => block_on(users::run(arguments)),
        Command::Cluster(arguments) => block_on(cluster::run(arguments)),
        Command::Gfs(arguments) => block_on(gfs::run(arguments)),
        Command::Chubby(arguments) => block_on(chubby::run(arguments)),
        Command::Doctor(arguments) => block_on(doctor::run(arguments)),
        Command::Completions { shell } => print_completions(shell),
        Command::Harness(arguments) => block_on(harness::run(arguments)),
        Command::ProcessImage { memory_bytes_max } => {
            return as_child(gale_runtime::process_standard_input(memory_bytes_max));
        }
        Command::Compile { memory_bytes_max } => {
            return as_child(gale_runtime::compile_standard_input(memory_bytes_max));
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // A reader such as `head` has seen enough.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            terminal::print_error(&error);
            ExitCode::FAILURE
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator would offer the hidden commands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("gale").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "gale", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

fn as_child(outcome: Result<(), String>) -> ExitCode {
    ExitCode::from(u8::from(outcome.inspect_err(|cause| eprintln!("{cause}")).is_err()))
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_env("GALE_LOG")
        .unwrap_or_else(|_| "error,gale=info,rustls_platform_verifier=off".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    let runtime = tokio::runtime::Runtime::new()?;
    runtime.spawn(keep_returning_memory());
    let outcome = runtime.block_on(command);
    runtime.shutdown_background();
    outcome
}

/// The allocator does this only as it allocates, so a node that falls quiet would stay at its peak.
async fn keep_returning_memory() {
    loop {
        tokio::time::sleep(RETURN_MEMORY_EVERY).await;
        mimalloc::collect(false);
    }
}
