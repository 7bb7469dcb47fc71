//! Which files a static handler publishes, and which of them a request names.

use regex::Regex;

use crate::field::{Field, Section};
use crate::file_template::FileTemplate;
use crate::problem::{Findings, Problem, quoted};
use crate::{path, pattern};

#[derive(Debug, Clone)]
pub(crate) struct StaticSource {
    url: Regex,
    files: Files,
    /// What to say if the app has none of the files.
    pub if_absent: Problem,
}

#[derive(Debug, Clone)]
enum Files {
    Under(String),
    One(String),
    Matching { upload: Regex, template: FileTemplate },
}

impl StaticSource {
    pub fn read_dir(url: Field, dir: Field, findings: &mut Findings) -> Result<Self, Problem> {
        if url.text()?.trim_end_matches([')', '$']).ends_with('*') {
            findings.warnings.push(url.problem(
                "is a prefix beside `static_dir`, so its wildcard swallows folder names; \
                 remove the wildcard",
            ));
        }
        Ok(Self {
            url: pattern::url_prefix(url)?,
            files: Files::Under(path::read(dir)?),
            if_absent: absent(dir, "holds no file")?,
        })
    }

    pub fn read_files(
        url: Field,
        static_files: Field,
        handler: &Section,
        findings: &mut Findings,
    ) -> Result<Self, Problem> {
        let url = pattern::url(url)?;
        let template = FileTemplate::read(static_files, &url)?;
        let upload = handler.require("upload", "static/.*")?;
        let fixed = template.fixed();
        let files = match &fixed {
            // The same text twice is a path, though `img\a (1).png` is no pattern for itself.
            Some(file) if upload.text()? == static_files.text()? => Files::One(file.clone()),
            _ => Files::Matching { upload: pattern::file(upload)?, template },
        };
        let source = Self { url, files, if_absent: absent(upload, "matches no file")? };
        if fixed.is_some_and(|file| !source.publishes(&file)) {
            findings
                .warnings
                .push(upload.problem(
                    "does not match `static_files`, so the handler serves nothing; make them agree",
                ));
        }
        Ok(source)
    }

    pub fn matches(&self, request_path: &str) -> bool {
        self.url.is_match(request_path)
    }

    /// The published file that a matching request names.
    pub fn file_for(&self, request_path: &str) -> Option<String> {
        let named = match &self.files {
            Files::One(file) => return Some(file.clone()),
            Files::Under(dir) => {
                let groups = self.url.captures(request_path)?;
                format!("{dir}/{}", groups.get(groups.len() - 1)?.as_str())
            }
            Files::Matching { template, .. } => template.expand(&self.url.captures(request_path)?),
        };
        path::normalise(&named)
            .filter(|file| !named.ends_with('/') && !file.is_empty() && self.publishes(file))
    }

    pub fn publishes(&self, file: &str) -> bool {
        match &self.files {
            Files::Under(dir) => path::is_under(dir, file),
            Files::One(published) => published == file,
            Files::Matching { upload, .. } => upload.is_match(file),
        }
    }
}

fn absent(field: Field, fault: &str) -> Result<Problem, Problem> {
    Ok(field.problem(format_args!(
        "is {}, which {fault} in the upload; add the files, or correct the path",
        quoted(field.text()?)
    )))
}
