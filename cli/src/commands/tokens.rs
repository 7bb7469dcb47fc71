//! `gale tokens`.

use anyhow::Result;
use gale_runtime::api::{NewToken, TokenGrant, TokenSummary};
use gale_services::tables::{Rights, Scope};
use reqwest::Method;

use crate::app_folder::AppArgument;
use crate::client::{ANSWER_TIME_MAX, NodeArguments};
use crate::table;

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
    /// Print a new token. With no rights named, it has all of them, for this app's data alone
    Create {
        /// It may read this table or family. `*` is any table. Repeat it for more
        #[arg(long, value_name = "TABLE[:FAMILY]")]
        read: Vec<Scope>,
        /// It may write to this table or family. `*` is any table. Repeat it for more
        #[arg(long, value_name = "TABLE[:FAMILY]")]
        write: Vec<Scope>,
        /// It may create, alter and drop tables
        #[arg(long)]
        admin: bool,
        /// It may read and write the app's Datastore
        #[arg(long)]
        datastore: bool,
        /// What it is for, which `list` shows
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        note: String,
    },
    /// List the app's tokens, without their secrets
    List,
    /// End a token. When this returns, no node takes it
    Revoke { id: String },
}

pub async fn run(Arguments { action, app, node, json }: Arguments) -> Result<()> {
    let (app, client) = (app.id()?, node.connect()?);
    let request = |method, rest: &str| {
        client.request(method, &format!("apps/{app}/tokens{rest}")).timeout(ANSWER_TIME_MAX)
    };
    match action {
        Action::Create { read, write, admin, datastore, note } => {
            let grant = match (Rights { read, write, admin }) {
                tables if tables == Rights::default() && !datastore => {
                    TokenGrant { note, datastore: true, tables: Rights::all() }
                }
                tables => TokenGrant { note, datastore, tables },
            };
            let made: NewToken = client.send(request(Method::POST, "").json(&grant)).await?;
            if json {
                return table::print_json(&made);
            }
            println!("{}", made.token);
            eprintln!(
                "The token {} for {app} has: {}. It is not shown again.",
                made.summary.id,
                rights_of(&grant)
            );
        }
        Action::List => match client.send::<Vec<TokenSummary>>(request(Method::GET, "")).await? {
            tokens if json => table::print_json(&tokens)?,
            tokens if tokens.is_empty() => eprintln!("{app} has no tokens. `gale tokens create` makes one."),
            tokens => {
                let row =
                    |it: TokenSummary| [it.id, table::time(it.created), rights_of(&it.grant), it.grant.note];
                let heading = ["ID", "CREATED", "RIGHTS", "NOTE"].map(String::from);
                table::print([heading].into_iter().chain(tokens.into_iter().map(row)))?;
            }
        },
        Action::Revoke { id } => {
            // Not repeated, since it may be the token itself.
            let is_id = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit());
            anyhow::ensure!(is_id, "that is not a token's id; `gale tokens list` shows them");
            client.send::<()>(request(Method::DELETE, &format!("/{id}"))).await?;
            println!("Revoked {id}");
        }
    }
    Ok(())
}

fn rights_of(TokenGrant { datastore, tables, .. }: &TokenGrant) -> String {
    let scopes = [("read", &tables.read), ("write", &tables.write)];
    let scopes = scopes
        .into_iter()
        .flat_map(|(verb, scopes)| scopes.iter().map(move |scope| format!("{verb} {scope}")));
    let flags = [(tables.admin, "admin"), (*datastore, "datastore")];
    scopes
        .chain(flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, name)| name.into()))
        .collect::<Vec<_>>()
        .join(", ")
}
