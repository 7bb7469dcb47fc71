//! `gale quotas`.

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use gale_runtime::api::{Limit, QuotaChange, QuotaUse, Resource};
use reqwest::Method;

use crate::app_folder::AppArgument;
use crate::client::NodeArguments;
use crate::table;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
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
    /// Show each quota, and how much of it is used. This is the default
    List,
    /// Change quotas. Each takes an amount, `none` for no limit, or `default` for the node's
    Set {
        /// Of entities, tables, blobs and tasks, such as 10GiB
        #[arg(long, value_name = "SIZE", value_parser = parse_size)]
        storage: Option<Limit>,
        /// Of computing in a day, such as 2h
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        cpu: Option<Limit>,
        /// On each node, such as 512MiB
        #[arg(long, value_name = "SIZE", value_parser = parse_size)]
        memory: Option<Limit>,
        /// Recipients in a day
        #[arg(long, value_name = "COUNT", value_parser = parse_count)]
        mail: Option<Limit>,
        /// Of log entries in a day, such as 1GiB
        #[arg(long, value_name = "SIZE", value_parser = parse_size)]
        logs: Option<Limit>,
    },
}

pub async fn run(Arguments { action, app, node, json }: Arguments) -> Result<()> {
    let (path, client) = (format!("apps/{}/quotas", app.id()?), node.connect_as_anyone()?);
    if let Some(Action::Set { storage, cpu, memory, mail, logs }) = action {
        let resources = [Resource::Storage, Resource::Cpu, Resource::Memory, Resource::Mail, Resource::Logs];
        let limits = resources.into_iter().zip([storage, cpu, memory, mail, logs]);
        let change: QuotaChange = limits.filter_map(|(resource, limit)| Some((resource, limit?))).collect();
        ensure!(!change.is_empty(), "name a quota, as in `gale quotas set --storage 10GiB`");
        client.send::<()>(client.request(Method::PATCH, &path).json(&change)).await?;
    }
    let row = |QuotaUse { resource, used, limit }| {
        let scope = match resource {
            Resource::Storage => "in all",
            Resource::Memory => "on a node",
            Resource::Cpu | Resource::Mail | Resource::Logs => "today, in UTC",
        };
        let state = if used.zip(limit).is_some_and(|(used, limit)| used >= limit) { "used up" } else { "" };
        let spell = |amount: Option<u64>, otherwise: &str| {
            amount.map_or(otherwise.into(), |amount| resource.spell(amount))
        };
        [resource.to_string(), spell(used, "counting"), spell(limit, "none"), scope.into(), state.into()]
    };
    table::list(client.get(&path).await?, json, "", ["QUOTA", "USED", "LIMIT", "COUNTED", ""], row)
}

fn parse_size(typed: &str) -> Result<Limit, String> {
    // A bare number is more likely a forgotten unit than a count of bytes.
    let has_unit = |size: &ByteSize| size.0 == 0 || typed.ends_with(char::is_alphabetic);
    parse_limit(
        typed,
        typed.parse().ok().filter(has_unit).map(|size| size.0),
        "a size with its unit, such as 10GiB",
    )
}

fn parse_time(typed: &str) -> Result<Limit, String> {
    let millis = humantime::parse_duration(typed).ok().and_then(|time| time.as_millis().try_into().ok());
    parse_limit(typed, millis, "a time with its unit, such as 90m")
}

fn parse_count(typed: &str) -> Result<Limit, String> {
    parse_limit(typed, typed.parse().ok(), "a whole number")
}

fn parse_limit(typed: &str, amount: Option<u64>, form: &str) -> Result<Limit, String> {
    match typed {
        "none" => Ok(Limit::None),
        "default" => Ok(Limit::Default),
        _ => amount.map(Limit::Of).ok_or_else(|| format!("write {form}, or `none` or `default`")),
    }
}
