//! `gale tokens`.

use anyhow::{Result, ensure};
use gale_runtime::api::{Grant, NewToken, Revoked, Role, TokenRequest, TokenSummary};
use gale_services::tables::{Rights, Scope};
use jiff::Timestamp;
use reqwest::Method;

use crate::app_folder::{AppArgument, parse_app_id};
use crate::client::{ANSWER_TIME_MAX, NodeArguments};
use crate::{table, words};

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
    /// Print a new token. With no role or rights named, it may do anything to this app's data, and nothing else
    Create(Wish),
    /// List the tokens that you manage, without their secrets. With --app, only that app's
    List,
    /// End a token. When this returns, no node takes it
    Revoke {
        /// Or the token itself
        id: String,
    },
}

#[derive(clap::Args)]
struct Wish {
    /// Who or what will hold it, which the audit log shows
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    name: String,
    /// Its role in the app. With --all-apps it may also be admin
    #[arg(long, value_name = "viewer|deployer|owner", value_parser = words::parse::<Role>)]
    role: Option<Role>,
    /// Give it that role in every app, and in those to come
    #[arg(long, conflicts_with = "app")]
    all_apps: bool,
    /// A role in another app. Repeat it for more
    #[arg(long, value_name = "APP=ROLE", value_parser = parse_grant)]
    grant: Vec<(String, Role)>,
    /// When it stops working, such as 90d or 2030-01-31 [default: never]
    #[arg(long, value_name = "TIME", value_parser = words::future_time)]
    expires: Option<Timestamp>,
    /// It may read this table or family. `*` is any table. Repeat it for more
    #[arg(long, value_name = "TABLE[:FAMILY]", conflicts_with = "all_apps")]
    read: Vec<Scope>,
    /// It may write to this table or family. `*` is any table. Repeat it for more
    #[arg(long, value_name = "TABLE[:FAMILY]", conflicts_with = "all_apps")]
    write: Vec<Scope>,
    /// It may create, alter and drop tables
    #[arg(long, conflicts_with = "all_apps")]
    manage_tables: bool,
    /// It may read and write the app's Datastore
    #[arg(long, conflicts_with = "all_apps")]
    datastore: bool,
}

pub async fn run(Arguments { action, app, node, json }: Arguments) -> Result<()> {
    let client = node.connect()?;
    match action {
        Action::Create(wish) => {
            let request = client.request(Method::POST, "tokens").json(&wish.into_request(app)?);
            let made: NewToken = client.send(request.timeout(ANSWER_TIME_MAX)).await?;
            if json {
                return table::print_json(&made);
            }
            println!("{}", made.token);
            eprintln!("The token {} has: {}. It is not shown again.", made.summary.id, made.summary.rights());
        }
        Action::List => {
            let (mut tokens, only): (Vec<TokenSummary>, _) = (client.get("tokens").await?, app.app);
            tokens.retain(|token| {
                only.as_ref().is_none_or(|app| token.grants.iter().any(|grant| grant.app == *app))
            });
            let row = |it: TokenSummary| {
                let (rights, expires) = (it.rights(), it.expires.map_or("never".into(), table::time));
                [it.id, it.name, rights, table::time(it.created), expires]
            };
            let none = "There are no tokens that you manage. `gale tokens create` makes one.";
            table::list(tokens, json, none, ["ID", "NAME", "RIGHTS", "CREATED", "EXPIRES"], row)?;
        }
        Action::Revoke { id } => {
            let id = id.strip_prefix("gale_").and_then(|rest| rest.split('_').next()).unwrap_or(&id);
            // Not repeated, since it may be a token all the same.
            let is_id = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit());
            ensure!(is_id, "that is not a token's id; `gale tokens list` shows them");
            match client.send(client.request(Method::DELETE, &format!("tokens/{id}"))).await? {
                Revoked { has_other_rights: false } => println!("Revoked {id}"),
                Revoked { has_other_rights: true } => {
                    println!("Revoked {id} in your apps. It keeps its rights in others")
                }
            }
        }
    }
    Ok(())
}

impl Wish {
    fn into_request(self, app: AppArgument) -> Result<TokenRequest> {
        let Self { name, role, all_apps, grant, expires, read, write, manage_tables, datastore } = self;
        ensure!(!all_apps || role.is_some(), "with --all-apps, give a --role");
        ensure!(all_apps || role != Some(Role::Admin), "an admin has every app, so give --all-apps too");
        let of_role =
            |(app, role)| Grant { app, role: Some(role), datastore: false, tables: Rights::default() };
        let (mut grants, tables): (Vec<_>, _) =
            (grant.into_iter().map(of_role).collect(), Rights { read, write, admin: manage_tables });
        let names_rights = role.is_some() || datastore || tables != Rights::default();
        if !all_apps && names_rights {
            grants.push(Grant { app: app.id()?, role, datastore, tables });
        } else if !all_apps && (grants.is_empty() || app.app.is_some()) {
            grants.push(Grant { app: app.id()?, role, datastore: true, tables: Rights::all() });
        }
        Ok(TokenRequest { name, expires, all_apps: role.filter(|_| all_apps), grants })
    }
}

fn parse_grant(typed: &str) -> Result<(String, Role), String> {
    let (app, role) = typed.split_once(['=', ':']).ok_or("write an app and a role, such as shop=viewer")?;
    Ok((parse_app_id(app)?, words::parse(role)?))
}
