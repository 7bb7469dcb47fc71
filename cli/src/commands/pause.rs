//! `gale pause` and `gale resume`.

use anyhow::Result;
use gale_runtime::api::PauseChange;
use gale_services::background::Pauses;
use reqwest::Method;

use crate::app_folder::AppArgument;
use crate::client::NodeArguments;

#[derive(clap::Args)]
pub struct Arguments {
    /// Which of them [default: all three]
    #[arg(value_name = "WORK")]
    kinds: Vec<Work>,
    #[command(flatten)]
    app: AppArgument,
    /// For every app
    #[arg(long, conflicts_with = "app")]
    all: bool,
    #[command(flatten)]
    node: NodeArguments,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Work {
    Queues,
    Cron,
    Mail,
}

pub async fn run(Arguments { kinds, app, all, node }: Arguments, is_paused: bool) -> Result<()> {
    let client = node.connect_as_anyone()?;
    let apps =
        if all { client.apps().await?.into_iter().map(|app| app.id).collect() } else { vec![app.id()?] };
    let [queues, cron, mail] = [Work::Queues, Work::Cron, Work::Mail]
        .map(|kind| (kinds.is_empty() || kinds.contains(&kind)).then_some(is_paused));
    for app in apps {
        let request = client.request(Method::PATCH, &format!("apps/{app}/pauses"));
        match spell(client.send(request.json(&PauseChange { queues, cron, mail })).await?) {
            Some(paused) => println!("Paused in {app}: {paused}"),
            None => println!("The queues, cron and mail of {app} are running"),
        }
    }
    Ok(())
}

pub fn spell(Pauses { queues, cron, mail }: Pauses) -> Option<String> {
    let all = [(queues, "queues"), (cron, "cron"), (mail, "mail")];
    let paused: Vec<_> = all.into_iter().filter_map(|(is_paused, name)| is_paused.then_some(name)).collect();
    (!paused.is_empty()).then(|| paused.join(", "))
}
