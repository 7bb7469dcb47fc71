//! An app's composite indexes. Deploys add them, and only a prune removes any.

use std::sync::Arc;

use gale_entities::{IndexDefinition, IndexState, Indexes};
use gale_manifest::IndexFile;

use crate::api::{IndexDeclaration, IndexPruning};
use crate::changes::Changing;
use crate::error::{Error, Result, no_such_app};
use crate::platform::Platform;

pub fn of_app(platform: &Platform, app: &str) -> Result<Indexes> {
    Ok(platform.datastore.indexes(platform.apps.get(app).ok_or_else(|| no_such_app(app))?.app.owner))
}

pub fn parse(file: &str) -> Result<Vec<IndexDefinition>> {
    IndexFile::parse(file)
        .map(|file| file.indexes)
        .map_err(|problem| Error::Invalid(problem.in_file_named("index.yaml")))
}

/// Starts the builds, and does not wait for them.
pub async fn declare(platform: Arc<Platform>, app: String, declaration: IndexDeclaration) -> Result<()> {
    let wanted = parse(&declaration.file)?;
    let changing = Changing::begin(&platform).await?;
    let mut record = changing.app(&app).await?;
    platform.datastore.indexes(record.owner).declare(&wanted).await?;
    let Some(service) = declaration.record_for else { return Ok(()) };
    if !service.is_empty() && !record.serving.contains_key(&service) {
        return Err(Error::NotFound(format!("{app} has no service `{service:.63}`; deploy its folder")));
    }
    record.indexes.insert(service, wanted);
    changing.commit(&app, platform.catalog.store_app(&record, &[], &[])).await
}

/// Gives the indexes that go.
pub async fn prune(
    platform: Arc<Platform>,
    app: String,
    pruning: IndexPruning,
) -> Result<Vec<IndexDefinition>> {
    let changing = Changing::begin(&platform).await?;
    let record = changing.app(&app).await?;
    let kept = match pruning.file {
        Some(file) => parse(&file)?,
        None => record.indexes.into_values().flatten().collect(),
    };
    let indexes = platform.datastore.indexes(record.owner);
    if !pruning.is_dry_run {
        return Ok(indexes.remove_all_but(&kept).await?);
    }
    let present = indexes.list().await?.into_iter().filter(|index| index.state != IndexState::Deleting);
    Ok(present.map(|index| index.definition).filter(|index| !kept.contains(index)).collect())
}
