//! `gale audit`.

use anyhow::Result;
use gale_runtime::api::{AUDIT_LISTED_MAX, AuditQuery, AuditRecord};
use jiff::Timestamp;

use crate::app_folder::parse_app_id;
use crate::client::NodeArguments;
use crate::{table, words};

const CAUSE_CHARS_MAX: usize = 80;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only what concerns this app [default: the whole installation]
    #[arg(long, value_name = "ID", value_parser = parse_app_id)]
    app: Option<String>,
    /// How many of the last entries to show
    #[arg(long, short = 'n', default_value_t = 50)]
    limit: usize,
    /// Only those before this time, such as 2d or "2030-01-31 14:00"
    #[arg(long, value_name = "TIME", value_parser = words::past_time)]
    until: Option<Timestamp>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: NodeArguments,
}

pub async fn run(Arguments { app, limit, until, json, node }: Arguments) -> Result<()> {
    let (client, path) =
        (node.connect_as_anyone()?, app.map_or("audit".into(), |app| format!("apps/{app}/audit")));
    let mut entries = Vec::<AuditRecord>::new();
    while entries.len() < limit {
        let (before, wanted) =
            (entries.last().map(|last| last.at).or(until), (limit - entries.len()).min(AUDIT_LISTED_MAX));
        let page: Vec<_> = client.ask(&path, &AuditQuery { before, limit: Some(wanted) }).await?;
        let is_last = page.len() < wanted;
        entries.extend(page);
        if is_last {
            break;
        }
    }
    entries.truncate(limit);
    entries.reverse();
    let row = |it: AuditRecord| {
        let cause = it
            .cause
            .map(|cause| {
                format!(
                    " ({cause:.CAUSE_CHARS_MAX$}{})",
                    if cause.chars().count() > CAUSE_CHARS_MAX { "…" } else { "" }
                )
            })
            .unwrap_or_default();
        [table::second(it.at), it.who, it.from, it.apps.join(", "), it.outcome, it.what + &cause]
    };
    table::list(
        entries,
        json,
        "Nothing has been changed.",
        ["TIME", "WHO", "FROM", "APP", "OUTCOME", "WHAT"],
        row,
    )
}
