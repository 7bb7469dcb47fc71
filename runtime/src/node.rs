//! Starts a node's parts in order, and stops them.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use gale_entities::{Datastore, MissingIndexes};
use gale_gfs::Inventory;
use gale_machine::{BackgroundTask, Disk};
use gale_network::Offer;
use gale_sandbox::Sandboxes;
use gale_services::background::Background;
use gale_services::blobs::Blobstore;
use gale_services::child::Child;
use gale_services::fetch::{Exception, Fetch};
use gale_services::images::Images;
use gale_services::jobs::Workshop;
use gale_services::local_apps::Link;
use gale_services::logs::Logs;
use gale_services::mail::{Mail, SmtpServer};
use gale_services::memcache::Memcache;
use gale_services::shares::Shares;
use gale_services::tables::Tables;
use gale_services::users::{Method, Users};
use hyper::service::service_fn;
use tokio::time::timeout;

use crate::app_tokens::AppTokens;
use crate::apps::Apps;
use crate::catalog::{Catalog, PLATFORM};
use crate::client_api::{AppsAsProjects, ClientApi, Guard};
use crate::data_folder::DataFolder;
use crate::front::{Addresses, FrontEnd};
use crate::listener::{Connections, Listener};
use crate::objects::Objects;
use crate::platform::Platform;
use crate::scaling::{self, Scaler};
use crate::storage::{Joining, StorageRuntime, insist};
use crate::token::Tokens;
use crate::{Config, admin, background, changes, janitor};

/// Given this argument and a number, [`Options::program`] must call [`compile_standard_input`](crate::compile_standard_input).
pub const COMPILE_COMMAND: &str = "compile-component";
const LEAVE_TIME_MAX: Duration = Duration::from_secs(2);
const ADMIN_CONNECTIONS_MAX: usize = 1024;
/// Google's clients may have this fraction as many connections as the apps' visitors.
const API_CONNECTIONS_SHARE: usize = 4;
const MAIL_CONNECTIONS_MAX: usize = 1024;
/// Or a quarter of the limit on open files, if that is less.
const OUTBOUND_CONNECTIONS_MAX: u64 = 8192;

pub struct Options {
    pub data: PathBuf,
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub api_listen: SocketAddr,
    pub mail_listen: Option<SocketAddr>,
    pub cluster: Option<Joining>,
    pub domain: String,
    pub config: Config,
    /// What the node runs as a child, to compile uploads and to work on images.
    pub program: PathBuf,
    /// By default storage is in the data folder.
    pub disk: Option<Arc<dyn Disk>>,
    /// For `gale dev`: what was deployed last answers under any host name, without HTTPS redirects,
    /// its data is open to any client on this machine, anyone signs in as anyone, and it may fetch
    /// from loopback.
    pub is_development: bool,
    pub missing_indexes: MissingIndexes,
}

pub struct Node {
    pub address: SocketAddr,
    pub admin_address: SocketAddr,
    pub api_address: SocketAddr,
    pub mail_address: Option<SocketAddr>,
    /// What to register with the sign-in provider, if there is one.
    pub redirect_uri: Option<String>,
    pub admin_token: String,
    pub admin_token_file: PathBuf,
    platform: Arc<Platform>,
    /// The services hold it weakly, and need it until the last request has drained.
    front_end: Arc<FrontEnd>,
    connections: Connections,
    _scaler: Scaler,
    _janitors: [BackgroundTask; 10],
    _announcements: Offer,
    _storage: StorageRuntime,
    _folder: DataFolder,
}

impl Node {
    /// Apps run on the caller's runtime. When this returns, all addresses answer.
    pub async fn start(options: Options) -> Result<Self> {
        let connections = Connections::new(options.config.connections.get(), options.config.request_timeout)?;
        let local_guard =
            options.is_development.then(|| Guard::local(options.api_listen, "--api-listen")).transpose()?;
        let folder = DataFolder::lock(&options.data)?;
        let listener = Listener::bind(options.listen, "--listen")?;
        let admin_listener = Listener::bind(options.admin_listen, "--admin-listen")?;
        let api_listener = Listener::bind(options.api_listen, "--api-listen")?;
        let mail_listener =
            options.mail_listen.map(|address| Listener::bind(address, "--mail-listen")).transpose()?;
        let addresses = Addresses::new(
            &options.domain,
            listener.address.port(),
            options.config.https,
            options.is_development,
        )?
        .in_cluster(options.cluster.is_some());
        let storage = StorageRuntime::new()?;
        let cannot_open = || match options.cluster {
            Some(_) => format!("cannot join the cluster with the data in {}", options.data.display()),
            None => format!("cannot open the data in {}", options.data.display()),
        };
        let link = Link::default();
        let platform = Arc::new(
            open_platform(&folder, &storage, &options, addresses, &link).await.with_context(cannot_open)?,
        );
        let front_end = FrontEnd::new(platform.clone());
        link.set(Arc::downgrade(&front_end) as _);
        let (cluster, admin_token_file) = (platform.bigtable.cluster(), folder.admin_token());
        let _announcements = changes::accept_announcements(&platform);
        insist(cluster, || changes::publish_all(&platform)).await.with_context(cannot_open)?;
        let _scaler = Scaler::start(&platform).await;
        insist(cluster, || platform.mail.resume()).await.with_context(cannot_open)?;
        let (tokens, admin_token) = insist(cluster, || Tokens::open(&platform, &admin_token_file)).await?;

        let tokens = Arc::new(tokens);
        let guarded =
            ClientApi::new(AppsAsProjects::all(&platform), Guard::Token(tokens.clone(), platform.clone()));
        let client_api_at =
            |address: SocketAddr| match local_guard.clone().filter(|_| address.ip().is_loopback()) {
                Some(guard) => ClientApi { guard, ..guarded.clone() },
                None => guarded.clone(),
            };
        let (address, admin_address, api_address) =
            (listener.address, admin_listener.address, api_listener.address);
        let serving = front_end.clone();
        connections
            .tasks
            .spawn(listener.serve(connections.clone(), move |client| serving.service_for(client)));
        let mail_address = mail_listener.map(|listener| receive_mail(listener, &platform, &connections));
        let admin = admin::service(platform.clone(), tokens.clone(), client_api_at(admin_address));
        let admin_connections = Connections { count_max: ADMIN_CONNECTIONS_MAX, ..connections.clone() };
        connections.tasks.spawn(admin_listener.serve(admin_connections, move |_| admin.clone()));
        let client_api = client_api_at(api_address);
        let client_api = service_fn(move |request| client_api.clone().answer(request));
        let api_connections = Connections {
            count_max: connections.count_max.div_ceil(API_CONNECTIONS_SHARE),
            ..connections.clone()
        };
        connections.tasks.spawn(api_listener.serve(api_connections, move |_| client_api.clone()));
        let _janitors = [
            BackgroundTask::spawn(guarded.datastore.keep_sweeping()),
            BackgroundTask::spawn(platform.tables.clone().keep_settling()),
            BackgroundTask::spawn(janitor::keep_unloading(platform.clone())),
            BackgroundTask::spawn(janitor::keep_cleaning(platform.clone())),
            BackgroundTask::spawn(janitor::keep_deleting_old_mail(platform.clone())),
            BackgroundTask::spawn(janitor::keep_sweeping(platform.clone())),
            BackgroundTask::spawn(janitor::keep_reserve(folder.reserve())),
            BackgroundTask::spawn(changes::keep_following(platform.clone())),
            BackgroundTask::spawn(background::keep_finding_tasks(platform.clone())),
            BackgroundTask::spawn(background::keep_resuming_mail(platform.clone())),
        ];
        Ok(Self {
            address,
            admin_address,
            api_address,
            mail_address,
            redirect_uri: platform.config.users.oidc.is_some().then(|| front_end.redirect_uri()),
            admin_token,
            admin_token_file,
            platform,
            front_end,
            connections,
            _scaler,
            _janitors,
            _announcements,
            _storage: storage,
            _folder: folder,
        })
    }

    /// Where an app's default service answers.
    pub fn url_of(&self, app: &str) -> String {
        self.platform.addresses.url(app, crate::apps::DEFAULT_SERVICE, None)
    }

    /// Passes its work to the other nodes. Then it takes no more connections, and lets requests, tasks,
    /// jobs and deliveries under way finish, and then stops its instances. Each step may take `drain_timeout`.
    pub async fn drain(&self) {
        let (platform, time_max) = (&self.platform, self.platform.config.drain_timeout);
        let _ = timeout(time_max, scaling::hand_over(platform)).await;
        let _ = tokio::join!(
            self.connections.drain(time_max),
            timeout(time_max, self.front_end.drain()),
            timeout(time_max, platform.mail.drain()),
            timeout(time_max, platform.background.drain())
        );
        let _ = timeout(time_max, platform.hosts.close()).await;
        if platform.cluster().is_alone() {
            return platform.logs.flush().await;
        }
        // The other nodes, or etcd, may have been stopped first.
        let _ = timeout(LEAVE_TIME_MAX, platform.logs.flush()).await;
        let _ = timeout(LEAVE_TIME_MAX, platform.cluster().leave()).await;
    }
}

fn receive_mail(listener: Listener, platform: &Platform, connections: &Connections) -> SocketAddr {
    let (server, address) =
        (Arc::new(SmtpServer::new(platform.mail.clone(), platform.addresses.domain())), listener.address);
    let count_max = MAIL_CONNECTIONS_MAX.min(connections.count_max.div_ceil(API_CONNECTIONS_SHARE));
    connections.tasks.spawn(listener.serve_raw(
        Connections { count_max, ..connections.clone() },
        move |stream, client| {
            let server = server.clone();
            async move { server.converse(stream, client.ip()).await }
        },
    ));
    address
}

async fn open_platform(
    folder: &DataFolder,
    storage: &StorageRuntime,
    options: &Options,
    addresses: Addresses,
    link: &Link,
) -> Result<Platform> {
    let (config, indexes) = (options.config.clone(), folder.indexes()?);
    let bigtable = storage.open(folder, options, Inventory::in_tree(indexes.chunks)).await?;
    let cluster = bigtable.cluster();
    let open_logs = || {
        let bigtable = bigtable.clone();
        storage.run(async move { Ok(Arc::new(Logs::open(&bigtable).await?)) })
    };
    let logs = insist(cluster, open_logs).await?;
    let datastore =
        Arc::new(insist(cluster, || Datastore::open(&bigtable, options.missing_indexes.clone())).await?);
    let settings = gale_sandbox::Settings {
        cores: tokio::runtime::Handle::current().metrics().num_workers(),
        sandboxes: config.sandboxes.get(),
        app_sandboxes: config.app_sandboxes(),
        app_queue: config.app_queue,
        memory_bytes: config.memory_bytes(),
        app_memory_bytes: config.app_memory_bytes(),
        compiler: Child {
            program: options.program.clone(),
            argument: COMPILE_COMMAND,
            time_max: config.compile_timeout,
            memory_bytes_max: config.compile_memory.0,
        },
    };
    let mut exceptions = config.fetch.allow.clone();
    exceptions.extend(options.is_development.then(Exception::loopback).into_iter().flatten());
    let outbound_max = OUTBOUND_CONNECTIONS_MAX.min(rlimit::Resource::NOFILE.get_soft()? / 4);
    let etcd = match &options.cluster {
        Some(joining) => joining.etcd.addresses().await,
        None => Vec::new(),
    };
    let members = cluster.clone();
    let cluster_addresses = move || {
        members.roster().members.iter().map(|member| member.address.ip()).chain(etcd.clone()).collect()
    };
    let fetch = Fetch::new(exceptions, cluster_addresses, outbound_max as usize, link.clone());
    let method = || match config.users.oidc.clone() {
        _ if options.is_development => Method::Development,
        Some(provider) => Method::provider(provider, &fetch),
        None => Method::Passwords,
    };
    let clock = bigtable.clock();
    let open_users =
        || Users::open(datastore.database(PLATFORM), clock.clone(), method(), config.users.allow.clone());
    let users = insist(cluster, open_users).await?;
    let open_mail = || async {
        anyhow::Ok(
            Mail::open(&bigtable, config.mail.relay()?, addresses.domain(), logs.clone(), link.clone())
                .await?,
        )
    };
    let shares = Shares::new(cluster.clone(), config.drain_timeout);
    Ok(Platform {
        memcache: match cluster.is_alone() {
            true => Memcache::new(config.memcache_bytes(), clock.clone()),
            false => Memcache::in_cluster(config.memcache_bytes(), shares.clone()),
        },
        mail: insist(cluster, open_mail).await?.into(),
        background: Background::new(datastore.clone(), shares.clone(), logs.clone(), link.clone()),
        blobstore: Blobstore::new(bigtable.gfs().clone(), users.tokens.clone()),
        tables: Tables::new(bigtable.clone(), datastore.database(PLATFORM)),
        app_tokens: AppTokens::new(&datastore),
        _workshop: Workshop::new(cluster.network(), folder.job_runs(), settings.cores, link.clone()),
        cores: settings.cores,
        users,
        images: Images::new(options.program.clone(), settings.cores),
        fetch,
        sandboxes: Sandboxes::new(settings, folder.compiled_code(), indexes.compiled_code)?,
        hosts: Default::default(),
        view: Default::default(),
        shares,
        started: clock.now(),
        catalog: Catalog::new(&datastore),
        objects: insist(cluster, || Objects::open(&bigtable)).await?,
        apps: Apps::default(),
        unpacked_files: folder.unpacked_files(),
        publishing: ().into(),
        cleanup_wanted: Default::default(),
        config,
        addresses,
        bigtable,
        datastore,
        logs,
    })
}
