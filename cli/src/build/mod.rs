//! Gets an app's component: the file that `entrypoint` names, or what is built from the folder.

mod cargo;
mod component;
mod programs;
mod scripted;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use gale_runtime::SharedCode;

use crate::app_folder::AppFolder;
use crate::sdk::{self, Language};

const WORK_FOLDER: &str = ".gale-build";

#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    QuickBuild,
    FastApp,
}

#[derive(Default)]
pub struct Built {
    pub component: Option<Vec<u8>>,
    /// To be deployed beside the app's own, by their paths there.
    pub files: BTreeMap<String, PathBuf>,
    /// The files and folders that it was made from, such as crates outside the app's folder.
    pub sources: Vec<PathBuf>,
}

pub enum Recipe {
    Ready(PathBuf),
    Source(Language),
    StaticSite,
}

impl Recipe {
    /// A `package.json` without the SDK comes last, since other apps and sites may have one for their pages.
    pub fn of(app: &AppFolder) -> Result<Self> {
        let has = |file| app.path.join(file).exists();
        match &app.manifest.entrypoint {
            Some(file) if app.path.join(file).is_file() => Ok(Self::Ready(app.path.join(file))),
            Some(file) => bail!("the entrypoint {file} does not exist; build it, or correct app.yaml"),
            None if has("Cargo.toml") => Ok(Self::Source(Language::Rust)),
            None if has("main.py") => Ok(Self::Source(Language::Python)),
            None if sdk::is_named_in(&app.path.join("package.json"), "js") => Ok(Self::Source(Language::Js)),
            None if app.manifest.is_static_site() => Ok(Self::StaticSite),
            None if has("package.json") => Ok(Self::Source(Language::Js)),
            None if has("pyproject.toml") || has("requirements.txt") => {
                bail!(
                    "a Python app needs a main.py with a WSGI app in `app`, such as `from shop.wsgi import application as app`"
                )
            }
            None => bail!(
                "the folder has no Cargo.toml, main.py or package.json to build; add one, or name a component with `entrypoint: FILE.wasm`"
            ),
        }
    }
}

pub async fn build(app: &AppFolder, aim: Aim) -> Result<Built> {
    let language = match Recipe::of(app)? {
        Recipe::Ready(file) => {
            return Ok(Built {
                component: Some(component::read(&file)?),
                sources: vec![file],
                ..Built::default()
            });
        }
        Recipe::StaticSite => return Ok(Built::default()),
        Recipe::Source(language) => language,
    };
    sdk::provide(&app.path, language)?;
    match language {
        Language::Rust => cargo::build(&app.path, aim).await,
        Language::Python => scripted::FOR_PYTHON.build(&app.path, aim).await,
        Language::Js => scripted::FOR_JAVASCRIPT.build(&app.path, aim).await,
    }
}

/// Describes the language's tools, or says which is missing and how to get it.
pub async fn examine(language: Language, folder: &Path) -> Result<String> {
    match language {
        Language::Rust => cargo::examine(folder).await,
        Language::Python => scripted::examine_python().await,
        Language::Js => scripted::examine_javascript().await,
    }
}

/// Where the app's `gale dev` and its tests keep machine code for each other.
pub fn shared_code(app: &Path) -> Option<SharedCode> {
    work_folder(app).ok().map(|folder| SharedCode { folder: folder.join("code"), files_kept: 4 })
}

/// All that is in it can be made again.
fn work_folder(app: &Path) -> Result<PathBuf> {
    let folder = app.join(WORK_FOLDER);
    let make = || fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(".gitignore"), "*\n"));
    make().with_context(|| format!("cannot write {}", folder.display()))?;
    Ok(folder)
}
