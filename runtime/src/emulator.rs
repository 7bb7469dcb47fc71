//! Datastore, Bigtable and Memcache alone, for tests and local work. Any project or instance exists once it
//! is named, and a query that lacks an index waits for it to be built.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::{BoxFuture, LocalBoxFuture};
use gale_bigtable::Bigtable;
use gale_entities::{Database, Datastore, MissingIndexes, OwnerId};
use gale_gfs::Inventory;
use gale_machine::{BackgroundTask, Disk, ScratchDisk, SystemClock};
use gale_services::memcache::{Memcache, TextServer};
use gale_services::tables::{AppTables, Tables};
use gale_wire::{Body, Status};
use http::{Method, Request, Response};
use hyper::body::Incoming;
use hyper::service::service_fn;
use tokio::sync::RwLock;

use crate::catalog::{Catalog, PLATFORM, ProjectRecord, new_owner};
use crate::client_api::{ClientApi, Guard};
use crate::config::Config;
use crate::data_folder::DataFolder;
use crate::error::{Error, Result};
use crate::listener::{Connections, Listener};

const PROJECTS_MAX: usize = 100_000;
const ERASE_EVERY: Duration = Duration::from_secs(10);
const LINGER_MAX: Duration = Duration::from_secs(3600);
const DRAIN_TIME_MAX: Duration = Duration::from_secs(2);

pub struct Emulator {
    pub address: SocketAddr,
    pub memcache_address: Option<SocketAddr>,
    connections: Connections,
    _janitors: [BackgroundTask; 3],
    _folder: Option<DataFolder>,
}

#[derive(Clone)]
struct Projects(Arc<Storage>);

struct Storage {
    tables: Arc<Tables>,
    datastore: Datastore,
    catalog: Catalog,
    owners: RwLock<HashMap<String, OwnerId>>,
}

impl Emulator {
    /// Without `data` it keeps nothing. When this returns, the address answers.
    pub fn start(
        listen: SocketAddr,
        memcache_listen: Option<SocketAddr>,
        data: Option<&Path>,
    ) -> LocalBoxFuture<'_, anyhow::Result<Self>> {
        // Boxed, so that the code of a call's path is compiled with this crate and not with its caller.
        Box::pin(Self::start_parts(listen, memcache_listen, data))
    }

    async fn start_parts(
        listen: SocketAddr,
        memcache_listen: Option<SocketAddr>,
        data: Option<&Path>,
    ) -> anyhow::Result<Self> {
        anyhow::ensure!(
            memcache_listen.is_none_or(|address| address.ip().is_loopback()),
            "memcached's protocol takes no credentials, so --memcache-listen must be on loopback, such as 127.0.0.1:11211"
        );
        let guard = Guard::local(listen, "--listen")?;
        let connections = Connections::new(usize::MAX, LINGER_MAX)?;
        let folder = data.map(DataFolder::lock).transpose()?;
        folder.iter().try_for_each(|folder| crate::storage::check_kind(folder, false))?;
        let listener = Listener::bind(listen, "--listen")?;
        let memcache_listener =
            memcache_listen.map(|address| Listener::bind(address, "--memcache-listen")).transpose()?;
        let memcache_address = memcache_listener.as_ref().map(|listener| listener.address);
        let cache =
            Memcache::new(Config::default().memcache_bytes(), Arc::new(SystemClock)).for_app(PLATFORM);
        if let Some(listener) = memcache_listener {
            let server = Arc::new(TextServer::new(cache.clone()));
            connections.tasks.spawn(listener.serve_raw(connections.clone(), move |stream, _| {
                let server = server.clone();
                async move { server.converse(stream).await }
            }));
        }
        let disk = folder.as_ref().map_or(Ok(Arc::new(ScratchDisk::default()) as _), DataFolder::storage)?;
        let place = data.map_or_else(std::env::temp_dir, Path::to_owned);
        let projects = Projects::open(&*disk)
            .await
            .with_context(|| format!("cannot keep data in {}", place.display()))?;

        let api = ClientApi::new(projects.clone(), guard);
        let _janitors = [
            BackgroundTask::spawn(api.datastore.clone().keep_sweeping()),
            BackgroundTask::spawn(projects.0.tables.clone().keep_settling()),
            BackgroundTask::spawn(projects.clone().keep_erasing()),
        ];
        let (address, stopping) = (listener.address, connections.stopping.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let (api, projects, cache, stopping) =
                (api.clone(), projects.clone(), cache.clone(), stopping.clone());
            async move {
                let outcome = match (request.method(), request.uri().path()) {
                    _ if api.guard.check(request.headers()).await.is_err() => {
                        return api.answer(request).await;
                    }
                    (&Method::GET, "/") => Ok("Ok\n"),
                    (&Method::POST, "/reset") => {
                        // Only a cluster's cache can fail.
                        let _ = cache.flush().await;
                        detached(projects.reset()).await.map(|()| "Resetting...\n")
                    }
                    (&Method::POST, "/shutdown") => {
                        stopping.cancel();
                        Ok("Shutting down...\n")
                    }
                    _ => return api.answer(request).await,
                };
                Ok::<_, Infallible>(match outcome {
                    Ok(text) => Response::new(Body::new(text.to_owned())),
                    Err(status) => gale_wire::refusal(request.headers(), &status),
                })
            }
        });
        connections.tasks.spawn(listener.serve(connections.clone(), move |_| service.clone()));
        Ok(Self { address, memcache_address, connections, _janitors, _folder: folder })
    }

    /// Returns once a client has asked for `/shutdown`.
    pub async fn asked_to_stop(&self) {
        self.connections.stopping.cancelled().await
    }

    pub async fn drain(&self) {
        self.connections.drain(DRAIN_TIME_MAX).await
    }
}

impl Projects {
    async fn open(disk: &dyn Disk) -> Result<Self> {
        let bigtable = Bigtable::on_one_node(
            disk,
            Arc::new(SystemClock),
            Inventory::default(),
            Config::default().storage(),
        )
        .await?;
        let datastore = Datastore::open(&bigtable, MissingIndexes::Build(Arc::new(|_| ()))).await?;
        let catalog = Catalog::new(&datastore);
        let owners =
            catalog.projects().await?.into_iter().map(|project| (project.id, project.owner)).collect();
        let tables = Tables::new(bigtable, datastore.database(PLATFORM));
        Ok(Self(Arc::new(Storage { tables, datastore, catalog, owners: RwLock::new(owners) })))
    }

    async fn owner_of(&self, project: &str) -> std::result::Result<OwnerId, Status> {
        if let Some(owner) = self.0.owners.read().await.get(project) {
            return Ok(*owner);
        }
        detached(self.clone().add(project.into())).await
    }

    async fn add(self, id: String) -> Result<OwnerId> {
        let mut owners = self.0.owners.write().await;
        if let Some(owner) = owners.get(&id) {
            return Ok(*owner);
        } else if owners.len() >= PROJECTS_MAX {
            return Err(Error::Invalid(format!(
                "the emulator has {PROJECTS_MAX} projects; POST /reset drops them"
            )));
        }
        let project = ProjectRecord { id, owner: new_owner() };
        self.0.catalog.add_project(&project).await?;
        owners.insert(project.id, project.owner);
        Ok(project.owner)
    }

    /// It takes the same time however much is stored, since a project just gets a new owner.
    async fn reset(self) -> Result<()> {
        let mut owners = self.0.owners.write().await;
        for project in self.0.catalog.projects().await? {
            self.0.catalog.delete_project(&project).await?;
            owners.remove(&project.id);
        }
        Ok(())
    }

    async fn keep_erasing(self) {
        let Storage { datastore, tables, catalog, .. } = &*self.0;
        let erase = async || -> Result<()> {
            for owner in
                catalog.owners_to_erase().await?.into_iter().filter(|owner| !datastore.is_in_use(*owner))
            {
                datastore.erase(owner).await?;
                tables.erase(owner).await?;
                catalog.finish_erasure(owner).await?;
            }
            Ok(())
        };
        loop {
            tokio::time::sleep(ERASE_EVERY).await;
            if let Err(error) = erase().await {
                tracing::warn!("cannot erase what was reset: {error}");
            }
        }
    }
}

impl gale_wire::Projects for Projects {
    fn default_database<'a>(
        &'a self,
        project: &'a str,
    ) -> BoxFuture<'a, std::result::Result<Database, Status>> {
        Box::pin(async move { Ok(self.0.datastore.database(self.owner_of(project).await?)) })
    }

    fn tables<'a>(
        &'a self,
        project: &'a str,
        instance: &'a str,
    ) -> BoxFuture<'a, std::result::Result<AppTables, Status>> {
        Box::pin(
            async move { Ok(self.0.tables.for_app(self.owner_of(&format!("{project}/{instance}")).await?)) },
        )
    }
}

/// A client that leaves must not part the catalog from its copy in memory.
async fn detached<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> std::result::Result<T, Status> {
    tokio::spawn(work).await.unwrap_or_else(|error| Err(error.into())).map_err(|error| match error {
        Error::Unavailable(cause) => Status::unavailable(cause),
        other => Status::resource_exhausted(other.to_string()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn there_are_at_most_100_000_projects() {
        let disk = ScratchDisk::default();
        let projects = Projects::open(&disk).await.unwrap();
        projects.0.owners.write().await.extend((1..100_000).map(|number| (number.to_string(), new_owner())));
        let last = projects.owner_of("last").await.unwrap();
        assert!(projects.owner_of("one-more").await.unwrap_err().message().contains("has 100000 projects"));
        assert_eq!(projects.owner_of("last").await.unwrap(), last);
    }
}
