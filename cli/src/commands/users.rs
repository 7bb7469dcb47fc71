//! `gale users`.

use std::io::{IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use gale_runtime::api::{AccountChange, AccountSummary};

use crate::client::NodeArguments;
use crate::{table, text};

const INPUT_BYTES_MAX: u64 = 16 << 10;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    node: NodeArguments,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add an account. It asks for the password, or reads it from standard input
    Add {
        email: String,
        /// Make it an administrator of every app
        #[arg(long)]
        admin: bool,
    },
    /// List the accounts, with those that came from a provider
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete an account, which ends its sign-ins
    Delete { email: String },
    /// Give an account a new password, which ends its sign-ins
    Passwd { email: String },
    /// Make an account an administrator of every app
    Promote { email: String },
    /// Undo `promote` or `add --admin`
    Demote { email: String },
}

pub async fn run(Arguments { action, node }: Arguments) -> Result<()> {
    let client = node.connect()?;
    let (report, change) = match action {
        Action::List { json } => return list(client.accounts().await?, json),
        Action::Add { email, admin } => (
            format!("Added {email}"),
            AccountChange::Add { email, password: read_password()?, is_admin: admin },
        ),
        Action::Delete { email } => (format!("Deleted {email}"), AccountChange::Delete { email }),
        Action::Passwd { email } => (
            format!("Changed the password of {email}"),
            AccountChange::SetPassword { email, password: read_password()? },
        ),
        Action::Promote { email } => {
            (format!("Promoted {email}"), AccountChange::SetAdmin { email, is_admin: true })
        }
        Action::Demote { email } => {
            (format!("Demoted {email}"), AccountChange::SetAdmin { email, is_admin: false })
        }
    };
    client.change_account(&change).await?;
    println!("{report}");
    Ok(())
}

/// Never from an argument, which other users of the machine could see.
fn read_password() -> Result<String> {
    if std::io::stdin().is_terminal() {
        let password = rpassword::prompt_password("Password: ")?;
        ensure!(rpassword::prompt_password("Again: ")? == password, "the two differ, so nothing was changed");
        return Ok(password);
    }
    let mut bytes = Vec::new();
    let read = std::io::stdin().take(INPUT_BYTES_MAX).read_to_end(&mut bytes);
    read.context("cannot read the password from standard input")?;
    let password = text::decode(&bytes, "standard input")?.trim_end_matches(['\r', '\n']);
    ensure!(
        !password.contains(char::is_control),
        "standard input must hold the password alone, on one line of UTF-8"
    );
    Ok(password.into())
}

fn list(accounts: Vec<AccountSummary>, as_json: bool) -> Result<()> {
    let row = |account: AccountSummary| {
        let role = if account.is_admin { "admin" } else { "user" };
        [
            account.email,
            role.into(),
            account.issuer.unwrap_or("password".into()),
            table::time(account.created),
            account.id,
        ]
    };
    let none = "The node has no accounts. `gale users add` adds one.";
    table::list(accounts, as_json, none, ["EMAIL", "ROLE", "SOURCE", "CREATED", "ID"], row)
}
