//! `dispatch.yaml`: which of an app's services gets a request, by its host and path.

use crate::field::Field;
use crate::names::check_service;
use crate::problem::{Findings, Problem, quoted};
use crate::yaml;

const RULES_MAX: usize = 20;
const URL_CHARS_MAX: usize = 100;

#[derive(Debug, Default)]
pub struct DispatchFile {
    /// The first that matches applies.
    pub rules: Vec<Rule>,
    pub warnings: Vec<Problem>,
}

#[derive(Debug)]
pub struct Rule {
    pub service: String,
    pub line: u64,
    /// In lower case.
    host: Part,
    path: Part,
}

/// A host that is open may have more before the text, and a path more after it.
#[derive(Debug)]
struct Part {
    text: String,
    is_open: bool,
}

impl DispatchFile {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let Some(root) = yaml::load(text)? else { return Ok(Self::default()) };
        let (mut rules, mut findings) = (Vec::<Rule>::new(), Findings::default());
        let top =
            Field::new("dispatch.yaml", &root).section(&["dispatch"], &["application"], &mut findings)?;
        for item in top.read("dispatch", |list| list.items(RULES_MAX))?.unwrap_or_default() {
            let rule = read_rule(item, &mut findings)?;
            if let Some(earlier) = rules.iter().find(|earlier| earlier.covers(&rule)) {
                let message =
                    format!("this rule never applies, since that on line {} comes first", earlier.line);
                findings.warnings.push(Problem::at(rule.line, message));
            }
            rules.push(rule);
        }
        Ok(Self { rules, warnings: findings.warnings })
    }
}

impl Rule {
    /// `host` has no port, and `path` no query.
    pub fn matches(&self, host: &str, path: &str) -> bool {
        let start = if self.host.is_open { host.len().saturating_sub(self.host.text.len()) } else { 0 };
        host.as_bytes()[start..].eq_ignore_ascii_case(self.host.text.as_bytes())
            && if self.path.is_open { path.starts_with(&self.path.text) } else { path == self.path.text }
    }

    fn covers(&self, other: &Self) -> bool {
        self.matches(&other.host.text, &other.path.text)
            && self.host.is_open >= other.host.is_open
            && self.path.is_open >= other.path.is_open
    }
}

fn read_rule(item: Field, findings: &mut Findings) -> Result<Rule, Problem> {
    let rule = item.section(&["url", "service", "module"], &[], findings)?;
    let (host, path) = rule.require("url", "\"*/api/*\"")?.parsed(parse_url)?;
    let service =
        rule.at_most_one_of(&["service", "module"])?.map_or_else(|| rule.require("service", "api"), Ok)?;
    let service = service.parsed(|name| check_service(name).map(|()| name.into()))?;
    Ok(Rule { service, line: item.line, host, path })
}

fn parse_url(url: &str) -> Result<(Part, Part), String> {
    let (host, path) = url.split_at(url.find('/').unwrap_or(url.len()));
    let part = |whole: &str, rest: Option<&str>| Part {
        text: rest.unwrap_or(whole).into(),
        is_open: rest.is_some(),
    };
    let (mut host, path) = (part(host, host.strip_prefix('*')), part(path, path.strip_suffix('*')));
    host.text.make_ascii_lowercase();
    let fault = if url.chars().count() > URL_CHARS_MAX {
        &format!("has over {URL_CHARS_MAX} characters")
    } else if host.text.contains(':') {
        "must have no scheme and no port"
    } else if path.text.is_empty() || (host.text.is_empty() && !host.is_open) {
        "must be a host and then a path, as in `*/api/*` or `shop.example.com/*`"
    } else if host.text.contains('*') || path.text.contains('*') {
        "may have a `*` only at the start of the host and at the end of the path"
    } else if path.text.contains(['?', '#']) || (path.is_open && path.text.ends_with("/.")) {
        "is matched as plain text, with no query and no regular expression; end it with `*` for any rest"
    } else if !host.text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte)) {
        "has a host with more than letters, digits, hyphens and dots"
    } else {
        return Ok((host, path));
    };
    Err(format!("the url {} {fault}", quoted(url)))
}
