//! `gale logs`.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use gale_runtime::api::{LOG_ENTRIES_MAX, LogEntry, LogQuery};
use jiff::tz::TimeZone;

use crate::app_folder::AppArgument;
use crate::client::{Client, NodeArguments, Unreachable};

const POLL_EVERY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    app: AppArgument,
    /// Go on showing entries as they are written
    #[arg(long, short)]
    follow: bool,
    /// How many of the last entries to show
    #[arg(long, short = 'n', default_value_t = 200, value_parser = clap::value_parser!(u32).range(..=LOG_ENTRIES_MAX as i64))]
    limit: u32,
    /// Print one JSON object for each entry
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArguments,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let app = arguments.app.id()?;
    let client = arguments.node.connect()?;
    let page = client.logs(&app, LogQuery { after: 0, limit: arguments.limit as usize }).await?;
    print(&page.entries, arguments.json)?;
    if arguments.follow { follow(&client, &app, page.position, arguments.json).await } else { Ok(()) }
}

/// Waits out a restart of the node.
pub async fn follow(client: &Client, app: &str, mut position: i64, as_json: bool) -> Result<()> {
    let mut is_reachable = true;
    loop {
        tokio::time::sleep(POLL_EVERY).await;
        match client.logs(app, LogQuery { after: position, limit: LOG_ENTRIES_MAX }).await {
            Ok(page) => {
                if page.entries.len() == LOG_ENTRIES_MAX {
                    eprintln!("warning: the app logs faster than this follows, so some entries are left out");
                }
                print(&page.entries, as_json)?;
                (position, is_reachable) = (page.position, true);
            }
            Err(error) if !error.is::<Unreachable>() => return Err(error),
            Err(_) if std::mem::take(&mut is_reachable) => {
                eprintln!("warning: the node does not answer; waiting for it")
            }
            Err(_) => (),
        }
    }
}

fn print(entries: &[LogEntry], as_json: bool) -> Result<()> {
    let (mut output, zone) = (std::io::stdout().lock(), TimeZone::system());
    for entry in entries {
        if as_json {
            writeln!(output, "{}", serde_json::to_string(entry)?)?;
        } else {
            let at = entry.at.to_zoned_datetime(zone.clone());
            let request = entry.request_id.as_deref().unwrap_or("-");
            writeln!(
                output,
                "{} {:7} {request} {}",
                at.strftime("%F %T%.3f"),
                entry.level.to_uppercase(),
                inert(&entry.message)
            )?;
        }
    }
    Ok(())
}

/// A message may hold a visitor's text, which must neither drive the terminal nor pass for an entry.
fn inert(message: &str) -> String {
    let mut shown = String::with_capacity(message.len());
    for character in message.chars() {
        match character {
            '\n' => shown.push_str("\n    "),
            _ if character.is_control() && character != '\t' => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}
