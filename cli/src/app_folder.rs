//! An app on the user's disk: its folder, its `app.yaml` and its id.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use gale_manifest::{Manifest, Problem};

use crate::background_yaml::Kind;
use crate::index_yaml::{self, IndexYaml};
use crate::yaml_file::{exists, read_yaml};

/// Those of App Engine's configuration files that Gale does not read.
const OTHER_FILES: [&str; 1] = ["dos.yaml"];

#[derive(clap::Args)]
pub struct AppArgument {
    /// The app's id [default: that of the app in this folder]
    #[arg(long, value_name = "ID", global = true)]
    pub app: Option<String>,
}

#[derive(clap::Args)]
pub struct ServiceArguments {
    #[command(flatten)]
    app: AppArgument,
    /// The service [default: without --app that of this folder, and otherwise `default`]
    #[arg(long, value_name = "NAME", global = true, value_parser = parse_service)]
    pub service: Option<String>,
}

pub struct AppFolder {
    /// Absolute.
    pub path: PathBuf,
    pub manifest: Manifest,
    pub manifest_text: String,
    /// As the user would name it.
    manifest_path: PathBuf,
}

impl AppFolder {
    /// `place` is the folder, or the YAML file of one of the app's services.
    pub fn open(place: &Path) -> Result<Self> {
        let manifest_path = match place {
            _ if place == Path::new(".") => "app.yaml".into(),
            _ if place.is_dir() => place.join("app.yaml"),
            _ => place.to_owned(),
        };
        let shown = manifest_path.display();
        if OTHER_FILES.iter().any(|name| manifest_path.ends_with(name)) {
            bail!("Gale cannot deploy {shown}; name an app's folder, or its app.yaml");
        }
        if !manifest_path.exists() {
            ensure!(
                !manifest_path.with_extension("yml").exists(),
                "there is no {shown}, but one ending in .yml; rename that"
            );
            bail!("there is no {shown}; name a folder with an app.yaml in it, or make one with `gale new`");
        }
        let manifest_text = read_yaml(&manifest_path)?;
        let manifest =
            Manifest::parse(&manifest_text).map_err(|problem| anyhow!(problem.in_file_named(shown)))?;
        Ok(Self { path: Self::folder_of(place)?, manifest, manifest_text, manifest_path })
    }

    pub fn folder_of(place: &Path) -> Result<PathBuf> {
        let folder = if place.is_dir() { place } else { place.parent().unwrap_or(place) };
        Path::new(".")
            .join(folder)
            .canonicalize()
            .with_context(|| format!("cannot open {}", folder.display()))
    }

    /// From `--app`, or else `application:`, or else the folder's name.
    pub fn id(&self, chosen: Option<String>) -> Result<String> {
        if let Some(id) = chosen.or(self.manifest.application.clone()) {
            return Ok(id);
        }
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        gale_manifest::check_app_id(&name)
            .map_err(|cause| anyhow!("{cause}. It is the folder's name; choose another with --app, or with `application:` in app.yaml"))?;
        Ok(name.into())
    }

    pub fn describe(&self, problem: &Problem) -> String {
        problem.in_file_named(self.manifest_path.display())
    }

    pub fn index_yaml(&self) -> Result<IndexYaml> {
        IndexYaml::read_if_present(&self.manifest_path.with_file_name(index_yaml::NAME))
    }

    pub fn background_yaml(&self, kind: Kind) -> Result<Option<String>> {
        kind.read_beside(&self.manifest_path)
    }

    pub fn check_manifest(&self) -> Result<()> {
        self.warn_of(&self.manifest.warnings);
        let obstacles: Vec<_> =
            self.manifest.obstacles.iter().map(|obstacle| self.describe(obstacle)).collect();
        if !obstacles.is_empty() {
            bail!("{}", obstacles.join("\nerror: "));
        }
        Ok(())
    }

    pub fn warn_of_other_files(&self) {
        for name in OTHER_FILES.iter().filter(|name| self.path.join(name).exists()) {
            eprintln!("warning: {name} has no effect in Gale");
        }
    }

    pub fn warn_of<'a>(&self, problems: impl IntoIterator<Item = &'a Problem>) {
        problems.into_iter().for_each(|problem| eprintln!("warning: {}", self.describe(problem)));
    }
}

impl AppArgument {
    pub fn id(self) -> Result<String> {
        parse_app_id(&self.project()?).map_err(anyhow::Error::msg)
    }

    /// A project of the emulator may have a name that no app can.
    pub fn project(self) -> Result<String> {
        let advice = "name the app with --app, or run this in its folder";
        ensure!(self.app.is_some() || exists(Path::new("app.yaml")), advice);
        let of_folder = || AppFolder::open(Path::new("."))?.id(None);
        self.app.map_or_else(of_folder, Ok).context(advice)
    }
}

impl ServiceArguments {
    /// The app's id, and the service.
    pub fn names(self) -> Result<(String, String)> {
        let folder = self.app.app.is_none().then(|| AppFolder::open(Path::new(".")).ok()).flatten();
        let service = self.service.or(folder.map(|folder| folder.manifest.service));
        Ok((self.app.id()?, service.unwrap_or(gale_runtime::DEFAULT_SERVICE.into())))
    }
}

fn parse_service(name: &str) -> Result<String, String> {
    gale_manifest::check_service(name).map(|()| name.into())
}

pub fn parse_app_id(id: &str) -> Result<String, String> {
    gale_manifest::check_app_id(id).map(|()| id.into())
}
