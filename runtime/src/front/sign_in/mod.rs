//! Signing in, as it happens on an app's own host.
//!
//! `/_ah/login` marks the browser with a cookie, and sends it to the node's sign-in host with a
//! signed request. No app runs there, so none can read a password. The browser comes back with a
//! ticket, which only the marked browser can trade for the app's sign-in cookie.

mod hub;
mod pages;
mod site;

use std::time::Duration;

use gale_manifest::{Handler, Login};
use gale_sandbox::Body;
use gale_services::users::{self, LOGIN_PATH, LOGOUT_PATH, Method, Pass, User, Users, random_text};
use http::Response;
use http::request::Parts;
use serde::{Deserialize, Serialize};

use super::{FrontEnd, IncomingBody, Problem, Visit, without_port};
use crate::Digest;
use crate::apps::App;
use pages::{Fields, Form, Parameters, redirect};
use site::Site;
pub use site::cookies_for_app;

const RETURN_PATH: &str = "/_ah/login/return";
const SESSION_COOKIE: &str = "session";
const BROWSER_COOKIE: &str = "browser";
const REQUEST_AUDIENCE: &str = "sign-in request";
/// People leave the page open.
const REQUEST_LIFETIME: Duration = Duration::from_hours(24);

/// An app asks the sign-in host who this browser's user is.
#[derive(Serialize, Deserialize)]
struct Request {
    app: String,
    /// To go back to.
    host: String,
    ticket_audience: String,
    browser: Digest,
    destination: String,
}

#[derive(Serialize, Deserialize)]
struct Ticket {
    pass: Pass,
    browser: Digest,
    destination: String,
}

pub fn is_own_path(path: &str) -> bool {
    [LOGIN_PATH, RETURN_PATH, LOGOUT_PATH].contains(&path)
}

/// A guest that reads URLs as a browser does would take it for another path than the handlers did.
pub fn is_ambiguous(path: &str) -> bool {
    path.starts_with("//")
        || path.contains('\\')
        || path.split('/').any(|segment| matches!(segment, "." | ".."))
}

impl FrontEnd {
    /// A sign-in does not count for a change that another origin's page asks for. SameSite would see
    /// to that, were sibling apps not one site.
    pub(super) async fn find_user(
        &self,
        visit: &Visit<'_>,
        head: &Parts,
    ) -> Result<Option<Box<User>>, Problem> {
        let (site, app, users) = (self.site(head), &visit.version.app, &self.platform.users);
        let Some(pass) =
            site.cookie(SESSION_COOKIE).and_then(|token| users.tokens.verify(&audience(app), token))
        else {
            return Ok(None);
        };
        if self.is_forged(&site, app) {
            return Ok(None);
        }
        let user = users.user_of(&pass).await.map_err(|error| visit.unavailable(&error.into()))?;
        Ok(user.map(Box::new).map(|mut user| {
            user.is_admin = self.platform.config.is_admin(&app.id, &user);
            user
        }))
    }

    /// The answer to a visitor whom the handler's `login` keeps out.
    pub(super) fn turn_away(
        &self,
        visit: &Visit,
        head: &Parts,
        handler: &Handler,
        user: Option<&User>,
    ) -> Option<Result<Response<Body>, Problem>> {
        let target = || head.uri.path_and_query().map_or("/", |target| target.as_str());
        let url_of = |path| users::url_with_destination(path, target());
        Some(match (handler.login, user) {
            (Login::Optional, _) | (Login::Required, Some(_)) => return None,
            (Login::Admin, Some(user)) if user.is_admin => return None,
            (Login::Admin, _) if visit.client.is_background() => return None,
            (_, Some(user)) => {
                Err(Problem::NotAdmin { email: user.email.to_string(), logout_url: url_of(LOGOUT_PATH) })
            }
            _ if !handler.redirects_to_login => Err(Problem::NotSignedIn { login_url: url_of(LOGIN_PATH) }),
            _ if self.is_forged(&self.site(head), &visit.version.app) => Err(Problem::FromElsewhere),
            _ => redirect(&url_of(LOGIN_PATH), None),
        })
    }

    /// For a path of which [`is_own_path`] holds.
    pub(super) async fn sign_in_or_out(
        &self,
        visit: &Visit<'_>,
        path: &str,
        head: &Parts,
        body: IncomingBody,
    ) -> Result<Response<Body>, Problem> {
        let (site, app) = (self.site(head), &visit.version.app);
        if let Some(redirect) = self.insist_on_https(&site, visit.client) {
            return redirect;
        }
        let parameters = Parameters::of(&site)?;
        let (destination, posted) =
            (site.destination(&parameters.destination)?, Fields::posted(&site, body).await?);
        match (path, &self.platform.users.method, posted) {
            (LOGOUT_PATH, ..) if site.is_from_elsewhere(|_| false) => Ok(Form::SignOut.show(&app.id)),
            (LOGOUT_PATH, ..) => {
                redirect(&destination, Some(site.set_cookie(SESSION_COOKIE, "", Duration::ZERO)))
            }
            (RETURN_PATH, ..) => self.redeem(&site, app, &parameters.ticket),
            (_, Method::Development, None) => Ok(Form::Anyone.show("your app")),
            (_, Method::Development, Some(fields)) => {
                match Users::pretend(&fields.email, fields.admin.is_some()) {
                    Ok(pass) => self.start_session(&site, app, &pass, &destination),
                    Err(error) => Ok(Form::Anyone.show_again("your app", &fields.email, error)),
                }
            }
            _ => self.send_to_hub(&site, app, destination),
        }
    }

    fn send_to_hub(&self, site: &Site, app: &App, destination: String) -> Result<Response<Body>, Problem> {
        let addresses = &self.platform.addresses;
        // Tabs share one mark, so that signing in works in any of them.
        let mark = site.cookie(BROWSER_COOKIE).map_or_else(random_text, String::from);
        let host = (addresses.plain_label(site.host()).map(|label| addresses.host(&label)))
            .or_else(|| self.is_domain_of(app, site.host()).then(|| without_port(site.host()).to_owned()));
        let request = Request {
            app: app.id.clone(),
            host: host.ok_or(Problem::NoHost)?,
            ticket_audience: ticket_audience(app),
            browser: Digest::of(mark.as_bytes()),
            destination,
        };
        let request = self.platform.users.tokens.sign(REQUEST_AUDIENCE, REQUEST_LIFETIME, &request);
        let hub = site.origin_of(&addresses.sign_in_host());
        let cookie = site.set_cookie(BROWSER_COOKIE, &mark, REQUEST_LIFETIME);
        redirect(&format!("{hub}{}?request={request}", hub::SIGN_IN_PATH), Some(cookie))
    }

    fn redeem(&self, site: &Site, app: &App, ticket: &str) -> Result<Response<Body>, Problem> {
        let browser = site.cookie(BROWSER_COOKIE).map(|mark| Digest::of(mark.as_bytes()));
        let ticket = self.platform.users.tokens.verify::<Ticket>(&ticket_audience(app), ticket);
        let ticket = ticket.filter(|ticket| Some(ticket.browser) == browser).ok_or(Problem::StaleSignIn)?;
        self.start_session(site, app, &ticket.pass, &ticket.destination)
    }

    fn start_session(
        &self,
        site: &Site,
        app: &App,
        pass: &Pass,
        destination: &str,
    ) -> Result<Response<Body>, Problem> {
        let lifetime = self.platform.config.users.session_lifetime;
        let token = self.platform.users.tokens.sign(&audience(app), lifetime, pass);
        redirect(destination, Some(site.set_cookie(SESSION_COOKIE, &token, lifetime)))
    }

    /// The app's other services and versions are not elsewhere.
    fn is_forged(&self, site: &Site, app: &App) -> bool {
        let addresses = &self.platform.addresses;
        let is_of_app = |url: &url::Url| {
            let host = url.host_str().unwrap_or_default();
            (addresses.with_names(host, |id, _| Some(id == app.id)) == Some(true)
                || self.is_domain_of(app, host))
                && url.origin().ascii_serialization() == site.origin_of(host)
        };
        !site.head.method.is_safe() && site.is_from_elsewhere(is_of_app)
    }

    fn is_domain_of(&self, app: &App, host: &str) -> bool {
        self.platform.apps.with_domain(host).is_some_and(|routes| routes.app.owner == app.owner)
    }

    fn site<'a>(&self, head: &'a Parts) -> Site<'a> {
        Site { head, is_https: self.platform.addresses.has_https() }
    }

    fn insist_on_https(
        &self,
        site: &Site,
        client: &super::Client,
    ) -> Option<Result<Response<Body>, Problem>> {
        let target = site.head.uri.path_and_query()?;
        let (host, port) = (without_port(site.host()), self.platform.addresses.port_for(true));
        (site.is_https && !client.is_https(site.head))
            .then(|| redirect(&format!("https://{host}{port}{target}"), None))
    }
}

/// With the owner, so that an app which takes a deleted one's id does not get its sign-ins.
fn audience(app: &App) -> String {
    format!("{}/{:x}", app.id, app.owner.0)
}

fn ticket_audience(app: &App) -> String {
    format!("ticket for {}", audience(app))
}
