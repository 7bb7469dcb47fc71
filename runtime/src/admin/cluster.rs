//! The admin API's routes for the nodes, GFS and Chubby.

use std::time::Duration;

use axum::extract::{Query, State};
use axum::{Extension, Json};
use gale_chubby::{Member, describe_member};
use gale_gfs::{ChunkStatus, FileStatus, Health};
use gale_services::tables::Tables;
use tokio::time::timeout;

use super::Node;
use super::audit::Act;
use crate::api::{
    ChubbyContents, ChubbyFile, ClusterStatus, Drain, GfsCheck, GfsChecked, GfsChunk, GfsFile, NodeState,
    NodeStatus, PathQuery, TabletSummary,
};
use crate::error::{Error, Result};
use crate::scaling::{self, name_of};
use crate::storage::NODES_MIN;

/// The status is wanted most when a part does not answer.
const WAIT_FOR_PART_MAX: Duration = Duration::from_secs(3);

pub async fn status(State(platform): Node) -> Json<ClusterStatus> {
    let (bigtable, cluster) = (&platform.bigtable, platform.bigtable.cluster());
    let (roster, health, tablets, capacities) = tokio::join!(
        timeout(WAIT_FOR_PART_MAX, cluster.current_roster()),
        timeout(WAIT_FOR_PART_MAX, bigtable.gfs().health()),
        bigtable.tablets(WAIT_FOR_PART_MAX),
        scaling::capacities(cluster),
    );
    let view = platform.view.borrow().clone();
    let (current, health) = (roster.ok().and_then(|read| read.ok()), health.ok().and_then(|told| told.ok()));
    let roster = current.clone().unwrap_or_else(|| cluster.roster());
    let describe = |member: &Member| {
        let disk = health.iter().flat_map(|health| &health.disks).find(|disk| disk.node == member.node);
        let tablets = tablets.iter().find(|(node, _)| *node == member.node).map(|(_, tablets)| tablets.len());
        let state = match (tablets, member.is_draining) {
            (None, _) => NodeState::Silent,
            (_, false) => NodeState::Serving,
            (Some(0), true)
                if disk.is_some_and(|disk| disk.chunks_to_move == 0)
                    && !view.has_work_for(member.address) =>
            {
                NodeState::Drained
            }
            (_, true) => NodeState::Draining,
        };
        NodeStatus {
            address: name_of(cluster, member.address),
            id: member.node.to_string(),
            rack: member.rack.clone(),
            release: member.release.clone(),
            state,
            tablets,
            chunks: disk.map(|disk| disk.chunks),
            used_bytes: disk.map(|disk| disk.used_bytes),
            free_bytes: disk.map(|disk| disk.free_bytes),
        }
    };
    let mut nodes: Vec<_> = roster.members.iter().map(describe).collect();
    nodes.sort_by(|left, right| left.address.cmp(&right.address));
    let mut warnings = health.as_ref().map_or_else(|| vec!["no master answers".into()], warnings_of);
    if current.is_none() {
        warnings.insert(
            0,
            "etcd does not answer, so storage has stopped, and these nodes are as last heard".into(),
        );
    } else if !cluster.is_alone() && nodes.len() < NODES_MIN {
        warnings.insert(0, "writes are refused until a second node is up".into());
    } else if roster.members.iter().filter(|member| !member.is_draining).count() == NODES_MIN {
        warnings.insert(0, "only two nodes take chunks, so there are only two copies; start a third".into());
    }
    let leader = current.and_then(|roster| roster.leader().map(|leader| name_of(cluster, leader.address)));
    Json(ClusterStatus {
        scheduler: capacities.and(leader.clone()),
        leader,
        nodes,
        under_replicated_chunks: health.as_ref().map(|health| health.under_replicated_chunks),
        chunks: health.as_ref().map(|health| health.chunks),
        chunks_in_bucket: health.as_ref().map(|health| health.chunks_in_bucket),
        warnings,
    })
}

fn warnings_of(health: &Health) -> Vec<String> {
    let unreadable = health.unreadable_files.len();
    let unreadable = (unreadable > 0).then(|| {
        format!("{unreadable} files have a chunk that no node has whole; `gale gfs fsck` lists them")
    });
    let halted = health.collection_halted.as_ref().map(|cause| format!("nothing is being deleted: {cause}"));
    unreadable.into_iter().chain(halted).chain(health.obstacles.clone()).collect()
}

/// It leaves out their rows' keys, which are apps' data.
pub async fn tablets(State(platform): Node) -> Json<Vec<TabletSummary>> {
    let (cluster, roster, apps) = (platform.cluster(), platform.cluster().roster(), platform.apps.all());
    let prefixes: Vec<_> =
        apps.iter().map(|routes| (Tables::prefix_of(routes.app.owner), &routes.app.id)).collect();
    let mut all = Vec::new();
    for (node, tablets) in platform.bigtable.tablets(WAIT_FOR_PART_MAX).await {
        let node =
            roster.node(node).map_or_else(|| node.to_string(), |member| name_of(cluster, member.address));
        all.extend(tablets.into_iter().map(|tablet| {
            let app = prefixes
                .iter()
                .find(|(prefix, _)| tablet.table.starts_with(prefix))
                .map(|(_, id)| (*id).clone());
            let (size_bytes, calls_per_second) = (tablet.size_bytes, tablet.calls_per_second);
            (
                tablet.rows.start,
                TabletSummary { table: tablet.table, app, node: node.clone(), size_bytes, calls_per_second },
            )
        }));
    }
    all.sort_by(|left, right| {
        (&left.1.app, &left.1.table, &left.0).cmp(&(&right.1.app, &right.1.table, &right.0))
    });
    Json(all.into_iter().map(|(_, tablet)| tablet).collect())
}

/// Gives the node's id.
pub async fn drain(
    State(platform): Node,
    Extension(act): Extension<Act>,
    Json(Drain { node, is_draining }): Json<Drain>,
) -> Result<Json<String>> {
    let cluster = platform.bigtable.cluster();
    act.describe(format_args!("{} the node {node}", if is_draining { "drain" } else { "stop draining" }));
    let roster = cluster.current_roster().await?;
    let is_named = |member: &&Member| [member.address.to_string(), member.node.to_string()].contains(&node);
    let member = roster.members.iter().find(is_named).ok_or_else(|| {
        Error::NotFound(format!(
            "no running node has the address or id {node:?}; `gale cluster status` lists them, and one that \
             is lost needs no draining"
        ))
    })?;
    let others =
        roster.members.iter().filter(|other| other.node != member.node && !other.is_draining).count();
    if is_draining && others < NODES_MIN {
        return Err(Error::Invalid(format!("{NODES_MIN} other nodes must remain; start another one first")));
    }
    cluster.set_draining(member.node, is_draining).await?;
    Ok(Json(member.node.to_string()))
}

pub async fn gfs_files(State(platform): Node, Query(query): Query<PathQuery>) -> Result<Json<Vec<GfsFile>>> {
    let cluster = platform.bigtable.cluster();
    let chunk = |ChunkStatus { handle, bytes, replicas, is_in_bucket }| {
        let replicas = replicas.into_iter().map(|address| name_of(cluster, address)).collect();
        GfsChunk { handle, bytes, replicas, is_in_bucket }
    };
    let file = |FileStatus { path, chunks }| GfsFile {
        path,
        bytes: chunks.iter().filter_map(|chunk| chunk.bytes).map(u64::from).sum(),
        chunks: chunks.into_iter().map(chunk).collect(),
    };
    Ok(Json(platform.bigtable.gfs().describe(&query.path).await?.into_iter().map(file).collect()))
}

pub async fn check_gfs(State(platform): Node, Json(check): Json<GfsCheck>) -> Result<Json<GfsChecked>> {
    let gfs = platform.bigtable.gfs();
    if check.resume_collection {
        gfs.resume_collection().await?;
    }
    let (before, after) = gfs.check().await?;
    Ok(Json(GfsChecked {
        files: after.files,
        chunks: after.chunks,
        bad_replicas_found: before.bad_replicas,
        bad_replicas: after.bad_replicas,
        under_replicated_chunks: after.under_replicated_chunks,
        unreadable_files: after.unreadable_files,
        collection_halted: after.collection_halted,
    }))
}

pub async fn chubby_files(
    State(platform): Node,
    Query(query): Query<PathQuery>,
) -> Result<Json<Vec<ChubbyFile>>> {
    let files = platform.bigtable.cluster().cell().list(&query.path).await?.files.into_iter();
    let summarise = |file: gale_chubby::File| ChubbyFile {
        path: file.path,
        bytes: file.contents.len(),
        revision: file.revision.0,
    };
    Ok(Json(files.map(summarise).collect()))
}

pub async fn chubby_file(
    State(platform): Node,
    Query(PathQuery { path }): Query<PathQuery>,
) -> Result<Json<ChubbyContents>> {
    let file = platform.bigtable.cluster().cell().read(&path).await?;
    let missing = || Error::NotFound(format!("Chubby has no file {path:?}; `gale chubby ls` lists them"));
    let contents = file.ok_or_else(missing)?.contents;
    let plain = str::from_utf8(&contents).ok().filter(|text| !text.contains(char::is_control));
    let text = describe_member(&path, &contents).or(plain.map(String::from));
    Ok(Json(ChubbyContents { hex: hex::encode(&contents), text }))
}
