//! The node's sign-in host, which has the password form and the one address that a provider
//! redirects to. It remembers no one, so an app learns of a visitor only when they choose to sign in.

use std::time::Duration;

use gale_sandbox::Body;
use gale_services::Code;
use gale_services::users::{Flow, Method, Pass};
use http::Response;
use http::request::Parts;
use serde::{Deserialize, Serialize};

use super::pages::{Fields, Form, Parameters, explain, redirect};
use super::{REQUEST_AUDIENCE, RETURN_PATH, Request, Site, Ticket};
use crate::front::{Client, FrontEnd, IncomingBody, Problem};

pub const SIGN_IN_PATH: &str = "/_ah/sign-in";
const CALLBACK_PATH: &str = "/_ah/callback";
const FLOW_COOKIE: &str = "flow";
const FLOW_AUDIENCE: &str = "sign-in flow";
const FLOW_LIFETIME: Duration = Duration::from_mins(30);
const TICKET_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct AtProvider {
    flow: Flow,
    request: Request,
}

impl FrontEnd {
    pub(in crate::front) async fn answer_at_hub(
        &self,
        client: &Client,
        head: &Parts,
        body: IncomingBody,
    ) -> Result<Response<Body>, Problem> {
        let site = self.site(head);
        if let Some(redirect) = self.insist_on_https(&site, client) {
            return redirect;
        }
        match head.uri.path() {
            SIGN_IN_PATH => self.ask(&site, client, body).await,
            CALLBACK_PATH => self.hear_from_provider(&site).await,
            _ => Err(Problem::NoApp { pattern: self.platform.addresses.authority("APP") }),
        }
    }

    /// What the operator registers with the provider.
    pub fn redirect_uri(&self) -> String {
        self.platform.addresses.sign_in_origin() + CALLBACK_PATH
    }

    async fn ask(
        &self,
        site: &Site<'_>,
        client: &Client,
        body: IncomingBody,
    ) -> Result<Response<Body>, Problem> {
        let users = &self.platform.users;
        let request = users.tokens.verify(REQUEST_AUDIENCE, &Parameters::of(site)?.request);
        let request: Request = request.ok_or(Problem::StaleSignIn)?;
        let form = if let Method::Provider(provider) = &users.method {
            Form::Provider(provider.name())
        } else {
            Form::Password
        };
        let Some(Fields { email, password, .. }) = Fields::posted(site, body).await? else {
            return Ok(form.show(&request.app));
        };
        let error = if let Method::Provider(provider) = &users.method {
            match provider.begin(&(site.origin() + CALLBACK_PATH)).await {
                Ok((url, flow)) => {
                    let token =
                        users.tokens.sign(FLOW_AUDIENCE, FLOW_LIFETIME, &AtProvider { flow, request });
                    return redirect(&url, Some(site.set_cookie(FLOW_COOKIE, &token, FLOW_LIFETIME)));
                }
                Err(error) => error,
            }
        } else {
            let ip = client
                .user_ip(site.head)
                .to_str()
                .ok()
                .and_then(|ip| ip.parse().ok())
                .expect("it was an address");
            match users.sign_in_with_password(&email, password, ip).await {
                Ok(pass) => return self.send_back(site, request, pass),
                Err(error) => error,
            }
        };
        Ok(form.show_again(&request.app, &email, error))
    }

    async fn hear_from_provider(&self, site: &Site<'_>) -> Result<Response<Body>, Problem> {
        let (users, parameters) = (&self.platform.users, Parameters::of(site)?);
        let kept = site
            .cookie(FLOW_COOKIE)
            .and_then(|token| users.tokens.verify::<AtProvider>(FLOW_AUDIENCE, token));
        // Some providers leave the state out of a refusal, which grants nothing.
        let is_refused = parameters.error.is_some();
        let AtProvider { flow, request } = kept
            .filter(|kept| is_refused || kept.flow.state == parameters.state)
            .ok_or(Problem::StaleSignIn)?;
        let outcome = match parameters.error {
            Some(error) => Err(Code::NotAllowed.because(format!(
                "the provider answered {:.40}",
                error.split(' ').next().unwrap_or_default()
            ))),
            None => users.sign_in_with_code(&flow, &parameters.code, &(site.origin() + CALLBACK_PATH)).await,
        };
        match outcome.map_err(explain) {
            Ok(pass) => self.send_back(site, request, pass),
            Err((status, explanation)) => {
                let again = users.tokens.sign(REQUEST_AUDIENCE, FLOW_LIFETIME, &request);
                Err(Problem::SignInFailed {
                    status,
                    explanation,
                    retry_url: format!("{SIGN_IN_PATH}?request={again}"),
                })
            }
        }
    }

    fn send_back(&self, site: &Site, request: Request, pass: Pass) -> Result<Response<Body>, Problem> {
        let Request { host, ticket_audience, browser, destination, .. } = request;
        let ticket = self.platform.users.tokens.sign(
            &ticket_audience,
            TICKET_LIFETIME,
            &Ticket { pass, browser, destination },
        );
        let app = site.origin_of(&host);
        redirect(
            &format!("{app}{RETURN_PATH}?ticket={ticket}"),
            Some(site.set_cookie(FLOW_COOKIE, "", Duration::ZERO)),
        )
    }
}
