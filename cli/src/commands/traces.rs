//! `gale traces`.

use std::time::Duration;

use anyhow::Result;
use gale_runtime::api::{PlacedSpan, SpanSummary, TRACES_LISTED_MAX, TraceQuery};

use crate::app_folder::AppArgument;
use crate::client::NodeArguments;
use crate::table;

const BAR_WIDTH: u64 = 24;
const INDENT_MAX: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    app: AppArgument,
    #[command(flatten)]
    node: NodeArguments,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the requests that were traced, newest first
    List {
        /// How many to show
        #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=TRACES_LISTED_MAX as i64))]
        limit: u32,
        /// Only those that took at least this long, such as 200ms
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        slower_than: Option<Duration>,
        /// Only those that were answered with a 5xx
        #[arg(long)]
        failed: bool,
    },
    /// Show a trace's spans as a tree
    Show {
        /// Or a whole `traceparent` header
        #[arg(value_parser = parse_id)]
        id: String,
    },
}

pub async fn run(Arguments { action, app, node, json }: Arguments) -> Result<()> {
    let (path, client) = (format!("apps/{}/traces", app.id()?), node.connect_as_anyone()?);
    match action {
        Action::List { limit, slower_than, failed } => {
            let slower_than_micros = slower_than.unwrap_or_default().as_micros() as u64;
            let query = TraceQuery { limit: Some(limit as usize), slower_than_micros, only_failed: failed };
            let row = |mut it: SpanSummary| {
                let [status, version] =
                    ["status", "version"].map(|name| it.notes.remove(name).unwrap_or_default());
                [it.trace_id, table::second(it.began), millis(it.duration_micros), status, version, it.name]
            };
            let heading = ["TRACE", "BEGAN", "TOOK", "STATUS", "VERSION", "REQUEST"];
            table::list(client.ask(&path, &query).await?, json, "No traced request matches.", heading, row)
        }
        Action::Show { id } => {
            let spans: Vec<PlacedSpan> = client.get(&format!("{path}/{id}")).await?;
            let whole = spans
                .iter()
                .map(|it| it.offset_micros + it.span.duration_micros)
                .max()
                .unwrap_or_default()
                .max(1);
            let row = |PlacedSpan { depth, offset_micros, span }| {
                let [lead, length] =
                    [offset_micros, span.duration_micros].map(|micros| (micros * BAR_WIDTH / whole) as usize);
                let notes = span.notes.iter().map(|(name, value)| format!("{name}={value}"));
                let notes: Vec<_> =
                    notes.chain(span.failure.map(|cause| format!("FAILED: {cause}"))).collect();
                let (name, bar) = (
                    "  ".repeat(depth.min(INDENT_MAX)) + &span.name,
                    " ".repeat(lead) + &"=".repeat(length.max(1)),
                );
                [name, span.node, millis(offset_micros), millis(span.duration_micros), bar, notes.join(" ")]
            };
            table::list(spans, json, "", ["SPAN", "NODE", "AT", "TOOK", "", "NOTES"], row)
        }
    }
}

fn millis(micros: u64) -> String {
    format!("{:.2} ms", micros as f64 / 1000.0)
}

fn parse_id(typed: &str) -> Result<String, &'static str> {
    let is_id = |part: &&str| part.len() == 32 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    typed
        .trim()
        .split('-')
        .find(is_id)
        .map(String::from)
        .ok_or("give an id of 32 digits, from `gale traces list`")
}
