//! A checked `app.yaml`, and the questions that a deploy and the front end ask of it.

use std::time::Duration;

use gale_scheduler::Scaling;
use regex::Regex;

use crate::error_page::{ErrorKind, ErrorPage};
use crate::handler::{Handler, Route};
use crate::problem::Problem;
use crate::static_source::StaticSource;
use crate::{path, top_level, yaml};

/// A checked `app.yaml`. Every file path here is relative to the app's folder, with `/` between
/// its parts.
#[derive(Debug, Clone)]
pub struct Manifest {
    pub application: Option<String>,
    /// `default` if the file names none.
    pub service: String,
    pub version: Option<String>,
    /// The `.wasm` file of an app that is already built.
    pub entrypoint: Option<String>,
    /// Each value is the text as typed, so `1.10` is not `1.1`.
    pub env: Vec<(String, String)>,
    pub request_timeout: Duration,
    /// For tasks and cron jobs.
    pub background_timeout: Duration,
    pub instance_reuse: Option<bool>,
    /// `inbound_services` has `mail`.
    pub receives_mail: bool,
    /// `inbound_services` has `warmup`.
    pub wants_warm_up: bool,
    pub scaling: Scaling,
    /// In order. If none in the file leads to the app, a catch-all that does comes last.
    pub handlers: Vec<Handler>,
    /// Some handler has a `login`.
    pub has_login: bool,
    /// Keys that have no effect in Gale, and likely slips, by line.
    pub warnings: Vec<Problem>,
    /// Valid App Engine that Gale cannot run, by line. A manifest with any must not be served.
    pub obstacles: Vec<Problem>,
    pub(crate) error_pages: Vec<ErrorPage>,
    pub(crate) skip_files: Vec<Regex>,
}

impl Manifest {
    /// Reads and checks the text of an `app.yaml`, and stops at the first error.
    pub fn parse(text: &str) -> Result<Manifest, Problem> {
        let root = yaml::load(text)?
            .ok_or_else(|| Problem::in_file("the file is empty; start it with `runtime: wasm`"))?;
        let mut manifest = top_level::read(&root)?;
        if manifest.publishes("app.yaml") {
            manifest.warnings.push(Problem::in_file(
                "a static handler covers the whole folder, `app.yaml` and any secret in it \
                 included; move the public files into a folder of their own",
            ));
        }
        manifest.warnings.sort_by_key(|problem| problem.line);
        manifest.obstacles.sort_by_key(|problem| problem.line);
        Ok(manifest)
    }

    /// The handlers whose `url` matches the whole of a percent-decoded path, in order.
    ///
    /// A catch-all `script` handler costs no allocation and runs no regular expression.
    pub fn routes<'a>(&'a self, path: &'a str) -> impl Iterator<Item = Route<'a>> + 'a {
        self.handlers.iter().filter_map(move |handler| handler.route(path))
    }

    /// Whether the file has handlers, and all of them are static. Such an app needs no code.
    pub fn is_static_site(&self) -> bool {
        self.handlers.len() > 1 && self.handlers.last().is_some_and(|handler| handler.is_implicit)
    }

    /// The page for this kind of error, or else the default page.
    pub fn error_page(&self, kind: ErrorKind) -> Option<&ErrorPage> {
        let page_for = |kind| self.error_pages.iter().find(|page| page.kind == kind);
        page_for(kind).or_else(|| page_for(ErrorKind::Default))
    }

    pub fn error_pages(&self) -> &[ErrorPage] {
        &self.error_pages
    }

    /// Whether a static handler or an error page names this file.
    pub fn publishes(&self, file: &str) -> bool {
        self.static_sources().any(|source| source.publishes(file))
            || self.error_pages.iter().any(|page| page.file == file)
    }

    /// Whether `skip_files` excludes this file or folder, or a folder that holds it.
    pub fn skips(&self, file: &str) -> bool {
        path::with_ancestors(file).any(|path| self.skip_files.iter().any(|pattern| pattern.is_match(path)))
    }

    /// A problem for each `static_dir`, `upload` and error page that none of `files` satisfies.
    pub fn absent_files(&self, files: &[&str]) -> Vec<Problem> {
        let sources = self
            .static_sources()
            .filter(|source| !files.iter().any(|file| source.publishes(file)))
            .map(|source| source.if_absent.clone());
        let pages = self
            .error_pages
            .iter()
            .filter(|page| !files.contains(&page.file.as_str()))
            .map(ErrorPage::absent);
        sources.chain(pages).collect()
    }

    fn static_sources(&self) -> impl Iterator<Item = &StaticSource> {
        self.handlers.iter().filter_map(Handler::static_source)
    }
}
