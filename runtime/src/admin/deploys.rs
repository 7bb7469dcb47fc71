//! The admin API's routes for uploads, deploys and indexes.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::{Extension, Json};
use gale_entities::{IndexDefinition, IndexStatus};
use tokio_util::sync::CancellationToken;

use super::audit::Act;
use super::bodies::{ignore_rest, pieces_of};
use super::{Node, checked, id_of};
use crate::api::{Deployed, Deployment, IndexDeclaration, IndexPruning};
use crate::error::Result;
use crate::{Digest, deploy, indexes};

pub async fn missing_files(
    State(platform): Node,
    Path(app): Path<String>,
    Json(digests): Json<Vec<Digest>>,
) -> Result<Json<Vec<Digest>>> {
    let app = checked(app)?;
    let mut missing = Vec::new();
    for digest in digests {
        if platform.objects.size(&app, digest).await?.is_none() {
            missing.push(digest);
        }
        tokio::task::consume_budget().await;
    }
    Ok(Json(missing))
}

pub async fn upload(
    State(platform): Node,
    Path((app, digest)): Path<(String, Digest)>,
    body: Body,
) -> Result<Json<()>> {
    let mut pieces = pieces_of(body);
    let outcome = platform.objects.write(&checked(app)?, digest, &mut pieces).await;
    ignore_rest(pieces).await;
    outcome.map(Json)
}

pub async fn deploy(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path(app): Path<String>,
    Json(deployment): Json<Deployment>,
) -> Result<Json<Deployed>> {
    let client_left = CancellationToken::new();
    let _on_leaving = client_left.clone().drop_guard();
    let deployed = tokio::spawn(deploy::deploy(platform, checked(app)?, deployment, client_left)).await??;
    let traffic = if deployed.has_traffic { "with" } else { "without" };
    act.describe(format_args!(
        "deploy the version {} of {}, {traffic} traffic",
        deployed.version, deployed.service
    ));
    Ok(Json(deployed))
}

pub async fn list_indexes(State(platform): Node, Path(app): Path<String>) -> Result<Json<Vec<IndexStatus>>> {
    Ok(Json(indexes::of_app(&platform, &id_of(&platform, app)?)?.list().await?))
}

pub async fn declare_indexes(
    State(platform): Node,
    Path(app): Path<String>,
    Json(declaration): Json<IndexDeclaration>,
) -> Result<Json<()>> {
    tokio::spawn(indexes::declare(platform, checked(app)?, declaration)).await?.map(Json)
}

pub async fn prune_indexes(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Path(app): Path<String>,
    Json(pruning): Json<IndexPruning>,
) -> Result<Json<Vec<IndexDefinition>>> {
    if pruning.is_dry_run {
        act.describe("ask what a prune of indexes would remove");
    }
    tokio::spawn(indexes::prune(platform, checked(app)?, pruning)).await?.map(Json)
}
