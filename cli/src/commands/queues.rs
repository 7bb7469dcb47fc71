//! `gale queues`.

use anyhow::{Result, ensure};
use gale_runtime::api::{QueueChange, QueueSummary, TASKS_LISTED_MAX, TaskQuery, TaskSummary};

use crate::app_folder::AppArgument;
use crate::client::NodeArguments;
use crate::{prompt, table};

const PAYLOAD_SHOWN_CHARS_MAX: usize = 60;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    app: AppArgument,
    #[command(flatten)]
    node: NodeArguments,
}

#[derive(clap::Args)]
struct Queue {
    #[arg(value_name = "QUEUE", value_parser = parse_queue)]
    name: String,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the app's queues, or one queue's tasks: those that have failed, and then those that wait
    List {
        #[arg(value_parser = parse_queue)]
        queue: Option<String>,
        /// Only the tasks that have used up their retries
        #[arg(long, requires = "queue")]
        failed: bool,
        /// How many tasks to show
        #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=TASKS_LISTED_MAX as i64))]
        limit: u32,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Start no more of a queue's tasks. They can still be added
    Pause(Queue),
    /// Let a paused queue go on
    Resume(Queue),
    /// Delete a queue's tasks for good
    Purge {
        #[command(flatten)]
        queue: Queue,
        /// Only these
        #[arg(value_name = "TASK")]
        tasks: Vec<String>,
        /// Only those that have used up their retries
        #[arg(long, conflicts_with = "tasks")]
        failed: bool,
        /// Do not ask first. Only a terminal is ever asked
        #[arg(long, short)]
        yes: bool,
    },
    /// Run again the tasks that have used up their retries
    Retry {
        #[command(flatten)]
        queue: Queue,
        /// Only this one, which may also be one that waits
        task: Option<String>,
    },
}

pub async fn run(Arguments { action, app, node }: Arguments) -> Result<()> {
    let (app, client) = (app.id()?, node.connect_as_anyone()?);
    let change =
        async |queue: &str, change| anyhow::Ok(count(client.change_queue(&app, queue, &change).await?.tasks));
    match action {
        Action::List { queue: None, json, .. } => match client.queues(&app).await? {
            queues if json => table::print_json(&queues)?,
            queues => print_queues(queues)?,
        },
        Action::List { queue: Some(queue), failed, limit, json } => {
            match client
                .tasks(&app, &queue, TaskQuery { only_failed: failed, limit: Some(limit as usize) })
                .await?
            {
                tasks if json => table::print_json(&tasks)?,
                tasks if tasks.is_empty() => {
                    eprintln!("{queue} has no {}tasks.", if failed { "failed " } else { "" })
                }
                tasks => print_tasks(tasks)?,
            }
        }
        Action::Pause(Queue { name }) => {
            change(&name, QueueChange::Pause {}).await.map(|_| println!("Paused {name}"))?
        }
        Action::Resume(Queue { name }) => {
            change(&name, QueueChange::Resume {}).await.map(|_| println!("Resumed {name}"))?
        }
        Action::Purge { queue: Queue { name }, tasks, failed, yes } => {
            let which = if failed { "the failed" } else { "all the" };
            let question =
                format!("This deletes {which} tasks of {app}'s queue {name}. Type its name to go on: ");
            ensure!(
                yes || !tasks.is_empty() || prompt::is_answered(&question, &name)?,
                "that is not the queue's name, so nothing was deleted"
            );
            let purge = if tasks.is_empty() {
                QueueChange::Purge { only_failed: failed }
            } else {
                QueueChange::Delete { tasks }
            };
            println!("Deleted {} from {name}", change(&name, purge).await?);
        }
        Action::Retry { queue: Queue { name }, task } => {
            println!("Made {} of {name} due now", change(&name, QueueChange::Retry { task }).await?)
        }
    }
    Ok(())
}

fn parse_queue(name: &str) -> Result<String, String> {
    gale_services::tasks::check_queue_name(name).map(|()| name.into())
}

fn count(tasks: u64) -> String {
    format!("{tasks} task{}", if tasks == 1 { "" } else { "s" })
}

fn print_queues(queues: Vec<QueueSummary>) -> Result<()> {
    let row = |queue: QueueSummary| {
        let state = match &queue.mode {
            None => "not in queue.yaml",
            Some(_) if queue.is_paused || queue.rate_per_second == Some(0.0) => "paused",
            Some(_) => "running",
        };
        [
            queue.name,
            queue.mode.unwrap_or_default(),
            queue.rate_per_second.map(rate).unwrap_or_default(),
            state.into(),
            queue.waiting.to_string(),
            queue.failed.to_string(),
            queue.first_due.map(table::time).unwrap_or_default(),
        ]
    };
    let heading = ["QUEUE", "MODE", "RATE", "STATE", "WAITING", "FAILED", "FIRST DUE"].map(String::from);
    Ok(table::print([heading].into_iter().chain(queues.into_iter().map(row)))?)
}

/// In the shortest unit in which it is at least one.
fn rate(per_second: f64) -> String {
    let mut units = [(1.0, "s"), (60.0, "m"), (3600.0, "h")].into_iter();
    let (seconds, unit) = units.find(|(seconds, _)| per_second * seconds >= 0.999).unwrap_or((86_400.0, "d"));
    format!("{}/{unit}", (per_second * seconds * 1000.0).round() / 1000.0)
}

fn print_tasks(tasks: Vec<TaskSummary>) -> Result<()> {
    let row = |task: TaskSummary| {
        let request = task.method.zip(task.path).map(|(method, path)| format!("{method} {path}"));
        let mut payload: String = task.payload.chars().take(PAYLOAD_SHOWN_CHARS_MAX).collect();
        payload.extend((payload.len() < task.payload.len()).then_some('…'));
        [
            task.name,
            task.state,
            table::time(task.at),
            task.attempts.to_string(),
            task.last_answer.unwrap_or_default(),
            request.or(task.tag).unwrap_or_default(),
            payload,
        ]
    };
    let heading =
        ["TASK", "STATE", "AT", "ATTEMPTS", "LAST ANSWER", "REQUEST OR TAG", "PAYLOAD"].map(String::from);
    Ok(table::print([heading].into_iter().chain(tasks.into_iter().map(row)))?)
}
