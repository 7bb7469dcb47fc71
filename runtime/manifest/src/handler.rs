//! `handlers`: which requests go to the app, and which to a static file.

use std::time::Duration;

use http::StatusCode;
use regex::Regex;

use crate::field::{Field, Section};
use crate::pattern;
use crate::problem::{Findings, Problem};
use crate::static_options::StaticOptions;
use crate::static_source::StaticSource;

/// App Engine's limit.
const HANDLERS_MAX: usize = 100;

const COMMON_KEYS: &[&str] = &["url", "login", "auth_fail_action", "secure", "redirect_http_response_code"];
const TARGET_KEYS: &[&str] = &["script", "static_dir", "static_files", "api_endpoint"];
const STATIC_KEYS: &[&str] = &["upload", "expiration", "mime_type", "http_headers", "require_matching_file"];
const IGNORED_KEYS: &[&str] = &["application_readable", "position"];

const LOGIN_CHOICES: &[(&str, Login)] =
    &[("optional", Login::Optional), ("required", Login::Required), ("admin", Login::Admin)];
const AUTH_FAIL_CHOICES: &[(&str, bool)] = &[("redirect", true), ("unauthorized", false)];
const SECURE_CHOICES: &[(&str, Secure)] = &[
    ("optional", Secure::Optional),
    ("always", Secure::Always),
    ("never", Secure::Never),
    ("default", Secure::Optional),
];
const REDIRECT_CHOICES: &[(&str, StatusCode)] = &[
    ("301", StatusCode::MOVED_PERMANENTLY),
    ("302", StatusCode::FOUND),
    ("303", StatusCode::SEE_OTHER),
    ("307", StatusCode::TEMPORARY_REDIRECT),
];

/// One entry of `handlers`.
#[derive(Debug, Clone)]
pub struct Handler {
    pub login: Login,
    /// If not, a visitor who must sign in gets a 401.
    pub redirects_to_login: bool,
    pub secure: Secure,
    /// The status of the redirect that `secure` causes.
    pub redirect_status: StatusCode,
    /// It is the catch-all that the file did not have.
    pub(crate) is_implicit: bool,
    target: Target,
}

/// Who may reach a handler.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Login {
    Optional,
    Required,
    Admin,
}

/// Whether a handler is served over HTTPS.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Secure {
    Optional,
    Always,
    Never,
}

/// A handler that matches a request.
#[derive(Debug, Clone)]
pub enum Route<'a> {
    App {
        handler: &'a Handler,
    },
    Static {
        handler: &'a Handler,
        /// The file's relative path, normalised. `None` if the request names a folder, holds
        /// `..`, or names a file that the handler does not publish.
        file: Option<String>,
        options: &'a StaticOptions,
    },
}

#[derive(Debug, Clone)]
enum Target {
    /// The usual case, kept apart so that most requests run no regular expression.
    AppForAnyPath,
    App(Regex),
    Static(Box<StaticSource>, StaticOptions),
}

/// Reads the handlers, and adds a catch-all for the app if none of them leads to it.
pub(crate) fn read_all(
    list: Option<Field>,
    default_expiration: Duration,
    findings: &mut Findings,
) -> Result<Vec<Handler>, Problem> {
    let mut handlers = Vec::new();
    for item in list.map_or(Ok(Vec::new()), |list| list.items(HANDLERS_MAX))? {
        if handlers.iter().any(|earlier: &Handler| matches!(earlier.target, Target::AppForAnyPath)) {
            findings.warnings.push(Problem::at(
                item.line,
                "an earlier handler takes every path, so this one is never reached; move it up",
            ));
        }
        handlers.push(Handler::read(item, default_expiration, findings)?);
    }
    if handlers.iter().all(|handler| handler.static_source().is_some()) {
        handlers.push(Handler {
            login: Login::Optional,
            redirects_to_login: true,
            secure: Secure::Optional,
            redirect_status: StatusCode::FOUND,
            is_implicit: true,
            target: Target::AppForAnyPath,
        });
    }
    Ok(handlers)
}

impl Handler {
    fn read(item: Field, default_expiration: Duration, findings: &mut Findings) -> Result<Self, Problem> {
        let keys = [COMMON_KEYS, TARGET_KEYS, STATIC_KEYS].concat();
        let handler = item.section(&keys, IGNORED_KEYS, findings)?;
        Ok(Self {
            login: handler.read("login", |field| field.choice(LOGIN_CHOICES))?.unwrap_or(Login::Optional),
            redirects_to_login: handler
                .read("auth_fail_action", |field| field.choice(AUTH_FAIL_CHOICES))?
                .unwrap_or(true),
            secure: handler.read("secure", |field| field.choice(SECURE_CHOICES))?.unwrap_or(Secure::Optional),
            redirect_status: handler
                .read("redirect_http_response_code", |field| field.choice(REDIRECT_CHOICES))?
                .unwrap_or(StatusCode::FOUND),
            is_implicit: false,
            target: Target::read(&handler, default_expiration, findings)?,
        })
    }

    pub(crate) fn route(&self, path: &str) -> Option<Route<'_>> {
        match &self.target {
            Target::AppForAnyPath => Some(Route::App { handler: self }),
            Target::App(url) => url.is_match(path).then_some(Route::App { handler: self }),
            Target::Static(source, options) => source.matches(path).then(|| Route::Static {
                handler: self,
                file: source.file_for(path),
                options,
            }),
        }
    }

    pub(crate) fn static_source(&self) -> Option<&StaticSource> {
        match &self.target {
            Target::Static(source, _) => Some(source),
            Target::AppForAnyPath | Target::App(_) => None,
        }
    }
}

impl Target {
    fn read(
        handler: &Section,
        default_expiration: Duration,
        findings: &mut Findings,
    ) -> Result<Self, Problem> {
        let url = handler.require("url", "/.*")?;
        if url.text()?.ends_with("/*") {
            findings.warnings.push(
                url.problem("is a regular expression, in which `/*` matches only slashes; write `/.*`"),
            );
        }
        let Some(target) = handler.at_most_one_of(TARGET_KEYS)? else {
            return Err(url.problem(
                "leads nowhere; add `script: auto`, `static_dir` or `static_files` to its handler",
            ));
        };
        let source = match target.key {
            "static_files" => StaticSource::read_files(url, target, handler, findings)?,
            "static_dir" => {
                refuse_keys(handler, &["upload"], target)?;
                StaticSource::read_dir(url, target, findings)?
            }
            _ => {
                refuse_keys(handler, STATIC_KEYS, target)?;
                return Self::read_app(url, target, findings);
            }
        };
        let options = StaticOptions::read(handler, default_expiration)?;
        Ok(Self::Static(Box::new(source), options))
    }

    fn read_app(url: Field, target: Field, findings: &mut Findings) -> Result<Self, Problem> {
        target.text()?;
        if target.key == "api_endpoint" {
            let problem = target.problem("is a handler that Gale lacks; use `script: auto`");
            findings.obstacles.push(problem);
        }
        match pattern::unanchored(url)?.trim_end_matches('$') {
            "/.*" | ".*" | "/(.*)" | "(.*)" => Ok(Self::AppForAnyPath),
            _ => pattern::url(url).map(Self::App),
        }
    }
}

fn refuse_keys(handler: &Section, keys: &[&str], target: Field) -> Result<(), Problem> {
    match keys.iter().find_map(|key| handler.get(key)) {
        Some(field) => {
            Err(field.problem(format_args!("does not apply to a `{}` handler; remove it", target.key)))
        }
        None => Ok(()),
    }
}
