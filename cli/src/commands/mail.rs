//! `gale mail`.

use std::io::{IsTerminal, Write};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gale_runtime::api::{MAIL_LISTED_MAX, MailContents, MailMessage, MailPart, MailQuery, MailSummary};

use crate::app_folder::AppArgument;
use crate::client::NodeArguments;
use crate::table;
use crate::terminal::inert;

const HEADING: [&str; 6] = ["ID", "CREATED", "KIND", "STATE", "TO", "SUBJECT"];
const GONE: &str = "The message itself was deleted once it was delivered";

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
    /// List the last 30 days' outbound mail, and inbound mail that the app has not taken, newest first
    List {
        /// How many to show
        #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=MAIL_LISTED_MAX as i64))]
        limit: u32,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a message, and what became of it for each recipient
    Show {
        #[arg(value_parser = parse_id)]
        id: String,
        /// Print the message as it is sent, which a mail program can open as an .eml file
        #[arg(long)]
        raw: bool,
    },
    /// Try a message again, for the recipients for whom it has failed
    Retry {
        #[arg(value_parser = parse_id)]
        id: String,
    },
}

pub async fn run(Arguments { action, app, node }: Arguments) -> Result<()> {
    let (app, client, mut output) = (app.id()?, node.connect_as_anyone()?, std::io::stdout());
    match action {
        Action::List { limit, json } => {
            let all = client.mail(&app, MailQuery { limit: Some(limit as usize) }).await?;
            table::list(all, json, "The app has no mail.", HEADING, row_of)?;
        }
        Action::Retry { id } => {
            client.retry_mail(&app, &id).await?;
            println!("Trying {id} again");
        }
        Action::Show { id, raw: wants_raw } => {
            let MailMessage { summary, raw, contents } = client.mail_message(&app, &id).await?;
            let raw = raw.map(|raw| BASE64_STANDARD.decode(raw)).transpose()?;
            ensure!(
                !wants_raw || !output.is_terminal(),
                "--raw prints the sender's bytes as they are, so send it to a file or a pipe"
            );
            match wants_raw {
                true => output.write_all(&raw.context(GONE.to_lowercase())?)?,
                false => describe(&summary, raw.is_some(), contents)
                    .iter()
                    .try_for_each(|line| writeln!(output, "{}", inert(line)))?,
            }
        }
    }
    Ok(())
}

fn parse_id(text: &str) -> Result<String, &'static str> {
    u64::from_str_radix(text, 16).map(|_| text.into()).map_err(|_| "give an id from `gale mail list`")
}

fn row_of(mail: MailSummary) -> [String; 6] {
    let mut states: Vec<_> = mail.recipients.iter().map(|recipient| &*recipient.state).collect();
    states.sort();
    states.dedup();
    let to = match &mail.recipients[..] {
        [first, rest @ ..] if !rest.is_empty() => format!("{} +{}", first.address, rest.len()),
        all => all.iter().map(|recipient| &*recipient.address).collect(),
    };
    let subject = mail.subject.chars().take(80).collect();
    [mail.id, table::time(mail.created), mail.kind, states.join(", "), to, subject]
}

fn describe(summary: &MailSummary, is_stored: bool, contents: Option<MailContents>) -> Vec<String> {
    let mut lines = Vec::new();
    for recipient in &summary.recipients {
        let cause = recipient.cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default();
        lines.push(format!("{}: {}{cause}", recipient.address, recipient.state));
    }
    lines.push(String::new());
    let Some(MailContents { headers, parts }) = contents else {
        lines.push(format!("Subject: {}", summary.subject));
        lines.push(if is_stored { "--raw shows what the app is sent".into() } else { GONE.into() });
        return lines;
    };
    lines.extend(headers.iter().map(|(name, value)| format!("{name}: {value}")));
    for MailPart { media_type, filename, size_bytes, text } in parts {
        lines.push(String::new());
        match text {
            Some(text) => lines.extend(text.lines().map(|line| line.replace('\t', "    "))),
            None => {
                lines.push(format!("Attachment: {} ({size_bytes} bytes)", filename.unwrap_or(media_type)))
            }
        }
    }
    lines
}
