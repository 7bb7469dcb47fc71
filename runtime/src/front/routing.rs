//! Finds a request's handler by its path, and decides whether the client may reach it.

use bytes::Bytes;
use gale_manifest::{Handler, Login, Route, Secure};
use gale_sandbox::Body;
use gale_services::blobs::{IMAGE_PATH, UPLOAD_PATH};
use gale_services::users::User;
use http::Response;
use http::header::{COOKIE, HOST, LOCATION};
use http::request::Parts;
use percent_encoding::percent_decode_str;

use super::{
    Client, FrontEnd, IncomingBody, Problem, Signal, Visit, addresses, sign_in, static_files, whole,
};

/// Where the SDKs put their task handlers.
const TASK_PATH: &str = "/_ah/task/";
const QUEUE_PATH: &str = "/_ah/queue/";
pub const MAIL_PATH: &str = "/_ah/mail/";

pub enum Admission<'a> {
    To(Route<'a>, Option<Box<User>>),
    /// To sign in, or to the other scheme.
    Redirected(Box<Response<Body>>),
}

impl FrontEnd {
    pub(super) async fn route(
        &self,
        visit: &Visit<'_>,
        raw_path: &str,
        head: Box<Parts>,
        body: IncomingBody,
    ) -> Result<Response<Body>, Problem> {
        let path = percent_decode_str(raw_path).decode_utf8_lossy();
        if path.starts_with("/_ah/") {
            if sign_in::is_own_path(&path) {
                return Box::pin(self.sign_in_or_out(visit, &path, &head, body)).await;
            } else if let Some(token) = path.strip_prefix(UPLOAD_PATH) {
                return Box::pin(self.receive_upload(visit, token, head, body)).await;
            } else if let Some(name) = path.strip_prefix(IMAGE_PATH) {
                return Box::pin(self.send_image(visit, name, &head)).await;
            } else if !visit.client.is_mail() && is_for_mail(&path) {
                return Err(Problem::OnlyForMail);
            } else if !visit.client.is_task() && (path.starts_with(TASK_PATH) || path.starts_with(QUEUE_PATH))
            {
                return Err(Problem::OnlyForTasks);
            } else if Signal::has_path(&path) {
                return Err(Problem::OnlyForNode);
            }
        }
        match self.admit(visit, &path, &head).await? {
            Admission::Redirected(response) => Ok(*response),
            Admission::To(Route::App { .. }, user) => self.run_app(visit, head, body, user).await,
            Admission::To(Route::Static { handler, file, options }, _) => {
                let stored = file.and_then(|file| visit.loaded.files.get_key_value(&file));
                let (path, file) = stored.ok_or(Problem::NotFound)?;
                let mut response =
                    Box::pin(self.static_files.serve(&self.platform, visit, &head, path, *file, options))
                        .await?;
                if handler.login != Login::Optional {
                    static_files::make_private(response.headers_mut());
                }
                Ok(response)
            }
        }
    }

    /// `path` is percent-decoded.
    pub(super) async fn admit<'a>(
        &self,
        visit: &Visit<'a>,
        path: &'a str,
        head: &Parts,
    ) -> Result<Admission<'a>, Problem> {
        let (manifest, client) = (&visit.loaded.manifest, visit.client);
        // Nobody else can reach these paths, so no `login` is meant for them.
        let is_exempt = client.is_mail() || (client.is_task() && path.starts_with(TASK_PATH));
        if manifest.has_login && !is_exempt && sign_in::is_ambiguous(path) {
            return Err(Problem::bad_request(
                "The path has a `.` or `..` part, a backslash, or two slashes at its start.",
            ));
        }
        let is_stored =
            |file: &Option<String>| file.as_ref().is_some_and(|file| visit.loaded.files.contains_key(file));
        let passes_on = |route: &Route| matches!(route, Route::Static { file, options, .. } if options.require_matching_file && !is_stored(file));
        let route = manifest.routes(path).find(|route| !passes_on(route)).ok_or(Problem::NotFound)?;
        let (Route::App { handler } | Route::Static { handler, .. }) = route;
        if let Some(redirect) = self.redirect(handler, client, head) {
            return Ok(Admission::Redirected(redirect.into()));
        }
        let is_for_app = matches!(route, Route::App { .. });
        let user = match (is_for_app || handler.login != Login::Optional) && head.headers.contains_key(COOKIE)
        {
            true => Box::pin(self.find_user(visit, head)).await?,
            false => None,
        };
        if !is_exempt && let Some(refusal) = self.turn_away(visit, head, handler, user.as_deref()) {
            return refusal.map(|redirect| Admission::Redirected(redirect.into()));
        }
        if is_for_app && visit.version.record.component.is_none() {
            return Err(Problem::NotFound);
        }
        Ok(Admission::To(route, user))
    }

    fn redirect(&self, handler: &Handler, client: &Client, head: &Parts) -> Option<Response<Body>> {
        let (scheme, target) = match (handler.secure, client.is_https(head)) {
            _ if self.platform.addresses.is_development() || client.is_mail() || client.is_background() => {
                return None;
            }
            (Secure::Always, false) => ("https", head.uri.path_and_query()?.as_str()),
            // The query may hold what should not cross the network in the clear.
            (Secure::Never, true) => ("http", head.uri.path()),
            _ => return None,
        };
        let host = addresses::without_port(head.headers.get(HOST)?.to_str().ok()?);
        let port = self.platform.addresses.port_for(scheme == "https");
        let response = Response::builder()
            .status(handler.redirect_status)
            .header(LOCATION, format!("{scheme}://{host}{port}{target}"));
        Some(response.body(whole(Bytes::new())).unwrap_or_else(|_| Problem::NoHost.own_page(None)))
    }
}

fn is_for_mail(path: &str) -> bool {
    path.starts_with(MAIL_PATH) || path.trim_end_matches('/') == "/_ah/bounce"
}
