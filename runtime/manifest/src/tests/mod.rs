//! Tests through the public interface.

mod background;
mod dispatch;
mod files;
mod indexes;
mod limits;
mod names;
mod routing;
mod settings;
mod syntax;

use crate::{Manifest, Problem, Route};

/// Parses `body` below a first line of `runtime: wasm`.
#[track_caller]
fn parse(body: &str) -> Manifest {
    Manifest::parse(&format!("runtime: wasm\n{body}")).unwrap()
}

/// Checks that `body`, below a first line of `runtime: wasm`, is refused at `line` for `cause`.
#[track_caller]
fn assert_refused(body: &str, line: u64, cause: &str) {
    let problem = Manifest::parse(&format!("runtime: wasm\n{body}")).unwrap_err();
    assert_eq!(problem.line, Some(line), "{problem}");
    assert!(problem.message.contains(cause), "{problem}");
}

fn lines(problems: &[Problem]) -> Vec<u64> {
    problems.iter().filter_map(|problem| problem.line).collect()
}

/// Where each matching handler leads: to `app`, to a file, or to `nothing`.
fn targets(manifest: &Manifest, path: &str) -> Vec<String> {
    let target = |route| match route {
        Route::App { .. } => "app".to_owned(),
        Route::Static { file, .. } => file.unwrap_or_else(|| "nothing".to_owned()),
    };
    manifest.routes(path).map(target).collect()
}
