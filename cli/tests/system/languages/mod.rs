//! Python and JavaScript apps, beside Rust ones. pip and npm find their packages in what
//! `scripts/app-packages` has fetched.

mod builds;
mod compatibility;
mod conformance;
mod extras;
mod interchange;
mod own_tests;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Language {
    Rust,
    Python,
    Js,
}

impl Language {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// What `gale new` has made, once its own test has passed. That installs the build tools.
    async fn template(self) -> &'static Path {
        static MADE: [OnceCell<PathBuf>; 3] = [const { OnceCell::const_new() }; 3];
        let make = async || {
            let home = fresh_folder(&format!("template é {}", self.name()));
            run(gale(&home).args(["new", "shop", "--lang", &self.name()]).current_dir(&home)).await.unwrap();
            assert_has(self.run_own_tests(&home.join("shop")).await.unwrap(), "Installing the build tools");
            home.join("shop")
        };
        MADE[self as usize].get_or_init(make).await
    }

    /// A copy of the folder. JavaScript apps share the template's tools and its component.
    async fn app_from(self, source: &Path) -> App {
        let app = App(TempDir::new().unwrap());
        copy(source, app.0.path());
        if self == Self::Js {
            let (shared, own) = (self.template().await.join(".gale-build"), app.0.path().join(".gale-build"));
            fs::create_dir_all(own.join("js")).unwrap();
            for name in ["code", "js/tools", "js/app.wasm", "js/app.wasm.stamp"] {
                symlink(shared.join(name), own.join(name)).unwrap();
            }
        }
        app
    }

    async fn conformance_app(self) -> &'static App {
        static MADE: [OnceCell<App>; 3] = [const { OnceCell::const_new() }; 3];
        let make = async || {
            let folder = workspace().join("cli/tests/conformance");
            let read = |name| fs::read_to_string(folder.join(name)).unwrap();
            let app = match self {
                Self::Rust => App::of("conformance", &read("app.yaml").replace("runtime: wasm", "")),
                _ => self.app_from(&folder.join(self.name())).await.with("app.yaml", read("app.yaml")),
            };
            let app = ["cron.yaml", "index.yaml", "queue.yaml"]
                .into_iter()
                .fold(app, |app, name| app.with(name, read(name)));
            // A static is never dropped, so it goes where the next run will clear it.
            let lasting = TempDir::new_in(fresh_folder(&format!("conformance {}", self.name()))).unwrap();
            assert!(
                Command::new("cp")
                    .arg("-a")
                    .arg(app.0.path().join("."))
                    .arg(lasting.path())
                    .status()
                    .await
                    .unwrap()
                    .success()
            );
            App(lasting)
        };
        MADE[self as usize].get_or_init(make).await
    }

    /// With the language's usual runner.
    async fn run_own_tests(self, folder: &Path) -> Result<String, String> {
        let script = match self {
            Self::Python => "\"$GALE_PEER_PYTHON\" -m pytest --capture=tee-sys -q 2>&1",
            _ => "npm install --no-audit --no-fund 2>&1 && npm run --if-present check 2>&1 && npm test 2>&1",
        };
        let output = Command::new("sh")
            .args(["-c", script])
            .current_dir(folder)
            .env("GALE", GALE)
            .output()
            .await
            .unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        if output.status.success() { Ok(printed) } else { Err(printed) }
    }
}

fn fresh_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// It leaves out what a build has put there.
fn copy(from: &Path, into: &Path) {
    fs::create_dir_all(into).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        match entry.file_type().unwrap().is_dir() {
            true if name.starts_with('.') || ["gale-sdk", "node_modules"].contains(&&*name) => (),
            true => copy(&entry.path(), &into.join(name)),
            false => drop(fs::copy(entry.path(), into.join(name)).unwrap()),
        }
    }
}

/// Languages differ in whether they write `3` or `3.0`.
#[track_caller]
fn assert_same(seen: serde_json::Value, expected: serde_json::Value) {
    use serde_json::Value;
    fn plain(value: Value) -> Value {
        match value {
            Value::Number(number) => number.as_f64().into(),
            Value::Array(items) => items.into_iter().map(plain).collect(),
            Value::Object(fields) => fields.into_iter().map(|(name, field)| (name, plain(field))).collect(),
            other => other,
        }
    }
    assert_eq!(plain(seen), plain(expected));
}
