//! Decides whether a call may reach its route, and has it recorded if it changes anything.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::body::{Body, to_bytes};
use axum::extract::{RawPathParams, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::request::Parts;
use http::{HeaderMap, HeaderValue};

use super::Node;
use super::audit::{Act, outcome_of};
use super::routes::{Access, Rule};
use crate::access::{Doorman, Holder};
use crate::api::Role;
use crate::client_api::is_local;
use crate::error::{Error, Result};
use crate::front::{Client, without_port};
use crate::listener::Peer;
use crate::platform::Platform;
use crate::tls;

#[derive(Clone)]
pub struct Door {
    pub doorman: Arc<Doorman>,
    pub rule: Rule,
    /// If so, a program on this machine needs a token only to deploy.
    pub is_open: bool,
}

/// Refuses a token that came in the clear, and a browser that is not on this address's own page.
pub async fn check_source(
    State(platform): Node,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    tls::check_privacy(&platform, peer).map_err(|cause| Error::Forbidden(cause.into()))?;
    // HTTP/2 has it in the URL.
    if let Some(Ok(host)) = request.uri().authority().map(|host| HeaderValue::from_str(host.as_str())) {
        request.headers_mut().insert(HOST, host);
    }
    check_page(&platform, request.headers(), request.uri().path())?;
    Ok(next.run(request).await)
}

fn check_page(platform: &Platform, headers: &HeaderMap, path: &str) -> Result<()> {
    let text_of = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let (host, origin) = (text_of(HOST).unwrap_or_default(), text_of(ORIGIN));
    if origin
        .is_some_and(|origin| origin.split_once("://").is_none_or(|(_, own)| !own.eq_ignore_ascii_case(host)))
    {
        return Err(Error::Forbidden("a page of another site may not call the admin address".into()));
    }
    // Any site can point a name of its own at this address.
    let is_browser = origin.is_some() || super::console::has_path(path);
    if is_browser && !is_own_name(platform, without_port(host)) {
        return Err(Error::Forbidden(format!(
            "the console does not answer under the name {:.253}; add it to `admin_names` in gale.toml",
            without_port(host)
        )));
    }
    Ok(())
}

pub async fn admit(
    State(door): State<Door>,
    Extension(peer): Extension<Peer>,
    parameters: RawPathParams,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (platform, rule, (mut head, body)) = (&door.doorman.platform, door.rule, request.into_parts());
    let holder = door.identify(&head.headers).await?;
    let app = parameters.iter().find_map(|(name, value)| (name == "app").then_some(value));
    let serial_now = || app.and_then(|id| Some(platform.app_named(id)?.record.serial));
    let verdict = check_role(&holder, rule, app.map(|id| (id, serial_now())));
    head.extensions.insert(holder.clone());
    if !rule.is_audited {
        verdict?;
        return Ok(pass_on(rule, head, body, next).await);
    }

    let from = Client::connected(peer, &platform.proxies).user_ip(&head);
    let act = Act::new(platform, holder.name(), from.to_str().unwrap_or_default());
    // A token or a value may have been typed in place of its name.
    let may_be_secret = ["/tokens/", "/secrets/"].iter().any(|part| rule.path.contains(part));
    let names: Vec<_> = parameters
        .iter()
        .filter(|(name, _)| *name != "app" && !may_be_secret)
        .map(|(_, value)| value)
        .collect();
    act.describe([rule.does.into(), names.join("/")].join(": ").trim_end_matches(": "));
    app.zip(serial_now()).inspect(|(id, serial)| act.concerns(id, *serial));
    let response = match verdict {
        Ok(()) => {
            act.store_ahead().await;
            head.extensions.insert(act.clone());
            pass_on(rule, head, body, next).await
        }
        Err(refusal) => refusal.into_response(),
    };
    app.zip(serial_now()).inspect(|(id, serial)| act.concerns(id, *serial));
    if let Some(outcome) = outcome_of(&response) {
        act.conclude(outcome).await;
    }
    Ok(response)
}

/// What a route would pass over may have been meant as a precaution, such as a dry run.
async fn pass_on(rule: Rule, head: Parts, mut body: Body, next: Next) -> Response {
    let refuse = |what| Error::Invalid(format!("this route takes no {what}")).into_response();
    if !rule.takes_query && head.uri.query().is_some_and(|query| !query.is_empty()) {
        return refuse("parameters");
    }
    if !rule.takes_body && to_bytes(std::mem::take(&mut body), 0).await.is_err() {
        return refuse("body");
    }
    next.run(Request::from_parts(head, body)).await
}

impl Door {
    async fn identify(&self, headers: &HeaderMap) -> Result<Holder> {
        let is_open = self.is_open
            && !matches!(self.rule.access, Access::App(Role::Deployer) | Access::AllApps(Role::Admin))
            // By the host name too, since a web page can point its own at this machine.
            && headers.get(HOST).is_some_and(is_local);
        match is_open && !headers.contains_key(AUTHORIZATION) {
            true => Ok(Holder::Local),
            // A token that was meant for another node.
            false => self
                .doorman
                .identify(headers)
                .await
                .or_else(|error| is_open.then_some(Holder::Local).ok_or(error)),
        }
    }
}

/// The refusal is the same whether or not there is such an app.
fn check_role(holder: &Holder, rule: Rule, app: Option<(&str, Option<u64>)>) -> Result<()> {
    let (id, serial) = app.unwrap_or_default();
    let (needed, held, place) = match rule.access {
        Access::Token => return Ok(()),
        Access::App(role) => (role, holder.role_in(serial), format!("{id:.63}")),
        Access::AllApps(role) => (role, holder.everywhere(), "all apps".into()),
    };
    if held >= Some(needed) {
        return Ok(());
    }
    let held = held.map_or("none there".into(), |role| format!("the role {role}"));
    Err(Error::Forbidden(format!(
        "to {} needs the role {needed} in {place}, and the token has {held}",
        rule.does
    )))
}

fn is_own_name(platform: &Platform, host: &str) -> bool {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || HeaderValue::from_str(&host).is_ok_and(|host| is_local(&host))
        || platform.addresses.is_under_domain(&host)
        || platform.config.is_admin_name(&host)
}
