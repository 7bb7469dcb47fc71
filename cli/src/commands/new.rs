//! `gale new`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

use crate::sdk;

const RUST_TEMPLATE: [(&str, &str); 5] = [
    (".gitignore", include_str!("../../templates/rust/gitignore")),
    ("Cargo.toml", include_str!("../../templates/rust/Cargo.toml.template")),
    ("README.md", include_str!("../../templates/rust/README.md")),
    ("app.yaml", include_str!("../../templates/rust/app.yaml")),
    ("src/lib.rs", include_str!("../../templates/rust/src/lib.rs")),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to make. Its name is the app's id
    name: PathBuf,
    #[arg(long, default_value = "rust")]
    lang: Language,
}

#[derive(Clone, clap::ValueEnum)]
enum Language {
    Rust,
}

pub fn run(Arguments { name: folder, lang: Language::Rust }: Arguments) -> Result<()> {
    let shown = folder.display();
    let name = std::path::absolute(&folder)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
    gale_manifest::check_app_id(&name).map_err(|cause| anyhow!(cause))?;
    let is_free = !folder.exists() || fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, "{shown} exists already; choose another name");
    // The prefix keeps the package apart from its dependencies, and from names that cargo refuses.
    let package = format!("app-{name}");
    let write = || {
        fs::create_dir_all(folder.join("src"))?;
        RUST_TEMPLATE.iter().try_for_each(|(path, text)| {
            fs::write(folder.join(path), text.replace("{{name}}", &name).replace("{{package}}", &package))
        })
    };
    write().with_context(|| format!("cannot write {shown}"))?;
    sdk::provide(&folder)?;
    println!("Made the app {name}. To run it:\n\n    cd {shown}\n    gale dev");
    Ok(())
}
