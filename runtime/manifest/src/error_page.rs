//! `error_handlers`: the app's own pages for the errors that Gale answers.

use http::HeaderValue;

use crate::field::Field;
use crate::path;
use crate::problem::{Findings, Problem, quoted};
use crate::static_options::read_mime_type;

/// `None` is an error that Gale never answers.
const ERROR_CODES: &[(&str, Option<ErrorKind>)] = &[
    ("default", Some(ErrorKind::Default)),
    ("over_quota", Some(ErrorKind::OverQuota)),
    ("timeout", Some(ErrorKind::Timeout)),
    ("dos_api_denial", None),
];

/// The errors that can have a page of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    Default,
    OverQuota,
    Timeout,
}

/// One entry of `error_handlers`.
#[derive(Debug, Clone)]
pub struct ErrorPage {
    /// A relative path, normalised.
    pub file: String,
    pub mime_type: Option<HeaderValue>,
    pub(crate) kind: ErrorKind,
    line: u64,
}

impl ErrorPage {
    pub(crate) fn absent(&self) -> Problem {
        let file = quoted(&self.file);
        let message = format!("the error page {file} is not in the upload; add it, or correct the path");
        Problem::at(self.line, message)
    }
}

pub(crate) fn read_all(list: Field, findings: &mut Findings) -> Result<Vec<ErrorPage>, Problem> {
    let mut pages: Vec<ErrorPage> = Vec::new();
    for item in list.items(ERROR_CODES.len())? {
        let page = item.section(&["file", "mime_type", "error_code"], &[], findings)?;
        let file = page.require("file", "error.html")?;
        let code = page.read("error_code", |code| code.choice(ERROR_CODES))?;
        let Some(kind) = code.unwrap_or(Some(ErrorKind::Default)) else {
            let message = "Gale never answers `dos_api_denial`; you can remove this page";
            findings.warnings.push(Problem::at(item.line, message));
            continue;
        };
        if let Some(earlier) = pages.iter().find(|earlier| earlier.kind == kind) {
            return Err(item.problem(format_args!(
                "has a page for this error on line {}; remove one, or change its `error_code`",
                earlier.line
            )));
        }
        pages.push(ErrorPage {
            file: path::read(file)?,
            mime_type: page.read("mime_type", read_mime_type)?,
            kind,
            line: file.line,
        });
    }
    Ok(pages)
}
