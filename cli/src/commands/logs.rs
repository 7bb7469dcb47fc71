//! `gale logs`.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use gale_runtime::api::{LOG_ENTRIES_MAX, LogEntry, LogLevel, LogPage, LogQuery};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::app_folder::AppArgument;
use crate::client::{Client, NodeArguments, Unreachable};
use crate::{terminal, words};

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
    /// Only from this time on, such as 90m or "2030-01-31 14:00"
    #[arg(long, value_name = "TIME", value_parser = words::past_time)]
    since: Option<Timestamp>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = words::past_time, conflicts_with = "follow")]
    until: Option<Timestamp>,
    /// Only this level and graver ones, where a 5xx is an error; or only the line of each request
    #[arg(long, value_name = "debug|info|warning|error|request", value_parser = words::parse::<LogLevel>)]
    level: Option<LogLevel>,
    /// Only this service's
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Only this version's
    #[arg(long, value_name = "NAME")]
    version: Option<String>,
    /// Only this request's
    #[arg(long, value_name = "ID")]
    request: Option<String>,
    /// Only those whose message or path has this text
    #[arg(long, value_name = "TEXT")]
    text: Option<String>,
    /// Print one JSON object for each entry
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArguments,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let Arguments {
        app,
        follow: follows,
        limit,
        since,
        until,
        level,
        service,
        version,
        request,
        text,
        json,
        node,
    } = arguments;
    let (app, client, limit) = (app.id()?, node.connect_as_anyone()?, limit as usize);
    let query = LogQuery {
        limit: Some(limit),
        since,
        until,
        level,
        service,
        version,
        request_id: request,
        text,
        ..LogQuery::default()
    };
    let LogPage { mut entries, position, mut unsearched } = client.logs(&app, &query).await?;
    while unsearched.is_some() && entries.len() < limit {
        let older = LogQuery { through: unsearched, limit: Some(limit - entries.len()), ..query.clone() };
        let page = client.logs(&app, &older).await?;
        entries.splice(..0, page.entries);
        unsearched = page.unsearched;
    }
    print(&entries, json)?;
    if entries.is_empty() && !follows && !json {
        eprintln!("No entry matches.");
    }
    if follows { follow(&client, &app, LogQuery { after: position, ..query }, json).await } else { Ok(()) }
}

/// Waits out a restart of the node.
pub async fn follow(client: &Client, app: &str, mut query: LogQuery, as_json: bool) -> Result<()> {
    let mut is_reachable = true;
    query.limit = Some(LOG_ENTRIES_MAX);
    loop {
        tokio::time::sleep(POLL_EVERY).await;
        match client.logs(app, &query).await {
            Ok(page) => {
                if page.entries.len() == LOG_ENTRIES_MAX {
                    eprintln!("warning: the app logs faster than this follows, so some entries are left out");
                }
                print(&page.entries, as_json)?;
                (query.after, is_reachable) = (page.position, true);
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
            writeln!(output, "{}", terminal::inert_json(&serde_json::to_string(entry)?))?;
        } else {
            let at = entry.at.to_zoned_datetime(zone.clone());
            let request = entry.request_id.as_deref().unwrap_or("-");
            writeln!(
                output,
                "{} {:7} {request} {}",
                at.strftime("%F %T%.3f"),
                entry.level.to_uppercase(),
                indented(&entry.message)
            )?;
        }
    }
    Ok(())
}

/// A message may hold a visitor's text, which must neither drive the terminal nor pass for an entry.
fn indented(message: &str) -> String {
    terminal::inert_lines(message).replace('\n', "\n    ")
}
