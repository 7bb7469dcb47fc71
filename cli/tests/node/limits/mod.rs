//! Every row of `docs/limits.md`, at its limit and just beyond it.
//!
//! Each TOML file in this folder is an [`Area`] of that table. They are read as the tests run, so a change
//! needs no build. `LIMITS=tasks` runs one file, and `LIMITS=tasks/lease` its rows that have that word.

mod connections;
mod manual;
mod step;
#[path = "../../guests/puppet/src/template.rs"]
mod template;

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;

use crate::support::{Node, puppet, workspace};
use step::{Step, Trial};

const PUPPET_SETTINGS: &str = "instance_class: F4\ninbound_services: [mail]";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Area {
    name: String,
    /// Texts that its cases share, each written `{name}`.
    #[serde(default)]
    fragments: BTreeMap<String, String>,
    #[serde(default, rename = "case")]
    cases: Vec<Case>,
    /// Rows that a test in Rust covers, with its `FILE::FUNCTION`.
    #[serde(default)]
    tested: BTreeMap<String, String>,
    /// Rows that have no test, with the reason.
    #[serde(default)]
    untested: BTreeMap<String, String>,
}

/// In its texts `{N}` is the amount, which may be adjusted as in `{N-3}`; `{app}` and `{url}` are the
/// puppet's; and `{id}` is a name that no other trial has. [`template`] says how to repeat a part.
#[derive(Deserialize)]
struct Case {
    row: String,
    /// As the manual writes it. Hours and days become microseconds.
    limit: String,
    /// Replaces the limit as the amount that is accepted, for the reason in `inexact`.
    within: Option<String>,
    inexact: Option<String>,
    /// Replaces one more than the limit as the amount that is refused.
    beyond: Option<String>,
    /// Why it is only run beyond the limit.
    only_beyond: Option<String>,
    #[serde(default)]
    isolation: Isolation,
    /// For a command, by path. A key may be several paths with commas between them.
    #[serde(default)]
    files: BTreeMap<String, String>,
    /// The same, with the size of a file that takes no disk.
    #[serde(default)]
    sparse_files: BTreeMap<String, String>,
    first: Option<Step>,
    #[serde(flatten)]
    step: Step,
    then: Option<Step>,
    #[serde(flatten)]
    expected: Expected,
}

#[derive(Deserialize, Default, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Isolation {
    #[default]
    SharedApp,
    AppForEachTrial,
    /// The second trial adds one to what the first has left, in an app of the case's own.
    Cumulative,
}

/// Words of what comes back beyond the limit.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Expected {
    Refusal(String),
    /// For a limit that cuts, and does not refuse.
    Answer(String),
}

/// With their files' names.
fn areas() -> Vec<(String, Area)> {
    let files = fs::read_dir(workspace().join("cli/tests/node/limits")).unwrap();
    let mut areas = Vec::new();
    for path in files.map(|file| file.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "toml") {
            let area = toml::from_str(&fs::read_to_string(&path).unwrap());
            let area: Area = area.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            areas.push((path.file_stem().unwrap().display().to_string(), area));
        }
    }
    areas
}

fn amount(figure: &str) -> f64 {
    let (number, unit) = figure.split_once(' ').unwrap_or((figure, ""));
    let factor: u64 = match unit {
        "" => 1,
        "million" => 1_000_000,
        "KiB" => 1 << 10,
        "MiB" => 1 << 20,
        "GiB" => 1 << 30,
        "hour" | "hours" => 3_600_000_000,
        "days" => 24 * 3_600_000_000,
        _ => panic!("`{figure}` has an unknown unit"),
    };
    number.replace(',', "").parse::<f64>().unwrap() * factor as f64
}

struct Runner<'a> {
    node: Node,
    area: &'a Area,
    names_given: usize,
}

impl<'a> Runner<'a> {
    async fn start(area: &'a Area) -> Self {
        let node = Node::serving("", puppet::app(PUPPET_SETTINGS)).await;
        Self { node, area, names_given: 0 }
    }

    async fn check(&mut self, case: &Case) -> Result<(), String> {
        assert_eq!(case.within.is_some(), case.inexact.is_some(), "{}: `within` needs a reason", case.row);
        let mut app = self.app_for(case).await;
        if case.only_beyond.is_none() {
            let within = amount(case.within.as_ref().unwrap_or(&case.limit));
            let outcome = self.try_at(within, case, &app).await;
            outcome.map_err(|refusal| format!("{within} is refused: {refusal}"))?;
            if case.isolation == Isolation::AppForEachTrial {
                app = self.app_for(case).await;
            }
        }
        let beyond = match case.isolation {
            Isolation::Cumulative => 1.0,
            _ => case.beyond.as_deref().map_or(amount(&case.limit) + 1.0, amount),
        };
        let began = std::time::Instant::now();
        let outcome = self.try_at(beyond, case, &app).await;
        println!("  {} ms beyond the limit", began.elapsed().as_millis());
        match (outcome, &case.expected) {
            (Err(text), Expected::Refusal(words)) | (Ok(text), Expected::Answer(words)) => {
                if text.contains(words) { Ok(()) } else { Err(format!("expected `{words}` in: {text}")) }
            }
            (Ok(answer), _) => Err(format!("{beyond} is accepted: {answer}")),
            (Err(refusal), _) => Err(format!("{beyond} is refused: {refusal}")),
        }
    }

    async fn app_for(&mut self, case: &Case) -> String {
        if case.isolation == Isolation::SharedApp {
            return "app".into();
        }
        let app = self.new_name();
        self.node.deploy(&app, &puppet::app(PUPPET_SETTINGS), &[]).await.unwrap();
        app
    }

    fn new_name(&mut self) -> String {
        self.names_given += 1;
        format!("n{:03}", self.names_given)
    }

    async fn try_at(&mut self, amount: f64, case: &Case, app: &str) -> Result<String, String> {
        let (id, url) = (self.new_name(), self.node.url(&format!("{app}/")));
        let mut texts = self.area.fragments.clone();
        texts.extend([("app".into(), app.into()), ("id".into(), id), ("url".into(), url)]);
        let fill = |text: &str| fill(text, amount, &texts);
        let trial = Trial { node: &self.node, app, case, fill: &fill };
        let mut answer = String::new();
        for step in case.first.iter().chain([&case.step]).chain(&case.then) {
            answer = trial.take(step).await?;
        }
        Ok(answer)
    }
}

/// Leaves the braces of JSON and YAML alone.
fn fill(text: &str, amount: f64, texts: &BTreeMap<String, String>) -> String {
    let meaning = |name: &str| match name.strip_prefix('N') {
        Some("") => Some(amount.to_string()),
        Some(adjustment) => Some((amount + adjustment.parse::<f64>().ok()?).to_string()),
        None => Some(fill(texts.get(name)?, amount, texts)),
    };
    let mut pieces = text.split('{');
    let start = pieces.next().unwrap().to_owned();
    pieces.fold(start, |filled, piece| {
        let replaced = piece.split_once('}').and_then(|(name, rest)| Some(meaning(name)? + rest));
        filled + &replaced.unwrap_or_else(|| format!("{{{piece}"))
    })
}

#[tokio::test]
async fn each_limit_can_be_reached_and_not_passed() {
    let chosen = std::env::var("LIMITS").unwrap_or_default();
    let (chosen_file, chosen_word) = chosen.split_once('/').unwrap_or((&chosen, ""));
    let mut failures = Vec::new();
    for (file, area) in areas() {
        if area.cases.is_empty() || !file.contains(chosen_file) {
            continue;
        }
        let mut runner = Runner::start(&area).await;
        for case in area.cases.iter().filter(|case| case.row.contains(chosen_word)) {
            // It names the case in which a helper panics.
            println!("{file}/{}", case.row);
            if let Err(failure) = runner.check(case).await {
                failures.push(format!("{file}/{}: {failure:.900}", case.row));
            }
        }
    }
    assert!(failures.is_empty(), "{} cases failed:\n\n{}", failures.len(), failures.join("\n\n"));
}
