//! Starts a node's parts in order, and stops them.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, ready};
use gale_entities::MissingIndexes;
use gale_machine::{BackgroundTask, Clock, Disk};
use gale_network::Offer;
use gale_sandbox::SharedCode;
use gale_services::fetch::StandIn;
use gale_services::mail::SmtpServer;
use gale_wire::Status;
use hyper::service::service_fn;
use tokio::time::timeout;

use crate::access::{Doorman, RootKey};
use crate::client_api::{AppsAsProjects, ClientApi, Guard};
use crate::data_folder::DataFolder;
use crate::front::{Addresses, FrontEnd};
use crate::listener::{Connections, Listener};
use crate::opening::open_platform;
use crate::platform::Platform;
use crate::scaling::{self, Scaler};
use crate::storage::{Joining, StorageRuntime, insist};
use crate::tls::{self, Files, StoredPem};
use crate::{Config, admin, background, changes, janitor, quotas, secrets, spans};

/// Given this argument and a number, [`Options::program`] must call [`compile_standard_input`](crate::compile_standard_input).
pub const COMPILE_COMMAND: &str = "compile-component";
const LEAVE_TIME_MAX: Duration = Duration::from_secs(2);
const ADMIN_CONNECTIONS_MAX: usize = 1024;
/// Google's clients may have this fraction as many connections as the apps' visitors.
const API_CONNECTIONS_SHARE: usize = 4;
const MAIL_CONNECTIONS_MAX: usize = 1024;
/// For a backup or a restore.
const ADMIN_CALL_TIME_MAX: Duration = Duration::from_hours(48);

pub struct Options {
    pub data: PathBuf,
    pub listen: SocketAddr,
    pub https_listen: Option<SocketAddr>,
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
    /// Where one developer's nodes leave compiled code for each other.
    pub shared_code: Option<SharedCode>,
    pub stand_ins: Option<StandIns>,
}

/// What takes the place of the world outside, in an app's tests. With them, queues have no rates.
pub struct StandIns {
    pub clock: Arc<dyn Clock>,
    pub web: StandIn,
}

pub struct Node {
    pub address: SocketAddr,
    pub https_address: Option<SocketAddr>,
    /// Whether the admin and API addresses have a certificate for a client that names no host.
    pub has_tls: bool,
    /// Where the admin address gets a certificate by ACME.
    pub admin_url_by_acme: Option<String>,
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
    _janitors: Vec<BackgroundTask>,
    _announcements: Offer,
    _storage: StorageRuntime,
    _folder: DataFolder,
}

impl Node {
    /// Apps run on the caller's runtime. When this returns, all addresses answer.
    pub fn start(options: Options) -> LocalBoxFuture<'static, Result<Self>> {
        // Boxed, so that the code of a request's path is compiled with this crate and not with its caller.
        Box::pin(Self::start_parts(options))
    }

    async fn start_parts(options: Options) -> Result<Self> {
        ensure!(
            options.https_listen.is_none() || options.config.has_certificates(),
            "--https-listen needs [[certificates]] or [acme] in the file that --config names"
        );
        let certificate_files = Files::read(&options.config.certificates)?;
        let connections = Connections::new(options.config.connections.get(), options.config.request_timeout)?;
        let local_guard =
            options.is_development.then(|| Guard::local(options.api_listen, "--api-listen")).transpose()?;
        let folder = DataFolder::lock(&options.data)?;
        let listener = Listener::bind(options.listen, "--listen")?;
        let https_listener =
            options.https_listen.map(|address| Listener::bind(address, "--https-listen")).transpose()?;
        let https_address = https_listener.as_ref().map(|listener| listener.address);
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
        .with_https_port(https_address.map(|address| address.port()))
        .in_cluster(options.cluster.is_some());
        let storage = StorageRuntime::new()?;
        let cannot_open = || match options.cluster {
            Some(_) => format!("cannot join the cluster with the data in {}", options.data.display()),
            None => format!("cannot open the data in {}", options.data.display()),
        };
        let platform = Arc::new(
            open_platform(&folder, &storage, &options, addresses, certificate_files)
                .await
                .with_context(cannot_open)?,
        );
        let front_end = FrontEnd::new(platform.clone());
        platform.link.set(Arc::downgrade(&front_end) as _);
        let (cluster, admin_token_file) = (platform.bigtable.cluster(), folder.admin_token());
        let _announcements = changes::accept_announcements(&platform);
        insist(cluster, || changes::publish_all(&platform)).await.with_context(cannot_open)?;
        let _scaler = Scaler::start(&platform).await;
        insist(cluster, || platform.mail.resume()).await.with_context(cannot_open)?;
        let (root, admin_token) = insist(cluster, || RootKey::open(&platform, &admin_token_file)).await?;
        move_to_first_key(&platform).await;
        warn_of_exposure(&options);

        let doorman = Arc::new(Doorman { root, platform: platform.clone() });
        let guarded = ClientApi::new(AppsAsProjects::all(&platform), Guard::Token(doorman.clone()));
        let client_api_at =
            |address: SocketAddr| match local_guard.clone().filter(|_| address.ip().is_loopback()) {
                Some(guard) => ClientApi { guard, ..guarded.clone() },
                None => guarded.clone(),
            };
        let (address, admin_address, api_address) =
            (listener.address, admin_listener.address, api_listener.address);
        for listener in
            https_listener.map(|listener| listener.with_tls(&platform)).into_iter().chain([listener])
        {
            let (serving, share) = (front_end.clone(), 1 + usize::from(https_address.is_some()));
            let connections =
                Connections { count_max: connections.count_max.div_ceil(share), ..connections.clone() };
            connections
                .tasks
                .spawn(listener.serve(connections.clone(), move |peer| serving.service_for(peer)));
        }
        let mail_address = mail_listener.map(|listener| receive_mail(listener, &platform, &connections));
        let admin = admin::services(doorman, client_api_at(admin_address));
        let admin_connections = Connections {
            count_max: ADMIN_CONNECTIONS_MAX,
            linger_max: ADMIN_CALL_TIME_MAX,
            ..connections.clone()
        };
        connections.tasks.spawn(admin_listener.with_tls(&platform).serve(admin_connections, admin));
        let (client_api, api_platform) = (client_api_at(api_address), platform.clone());
        let client_api_for = move |peer| {
            let (client_api, exposure) = (client_api.clone(), tls::check_privacy(&api_platform, peer));
            service_fn(move |request: http::Request<_>| match exposure {
                Ok(()) => client_api.clone().answer(request).left_future(),
                Err(cause) => {
                    ready(Ok(gale_wire::refusal(request.headers(), &Status::permission_denied(cause))))
                        .right_future()
                }
            })
        };
        let api_connections = Connections {
            count_max: connections.count_max.div_ceil(API_CONNECTIONS_SHARE),
            ..connections.clone()
        };
        connections.tasks.spawn(api_listener.with_tls(&platform).serve(api_connections, client_api_for));
        let _janitors = vec![
            BackgroundTask::spawn(guarded.datastore.keep_sweeping()),
            BackgroundTask::spawn(platform.tables.clone().keep_settling()),
            BackgroundTask::spawn(janitor::keep_unloading(platform.clone())),
            BackgroundTask::spawn(janitor::keep_cleaning(platform.clone())),
            BackgroundTask::spawn(janitor::keep_deleting_old_mail(platform.clone())),
            BackgroundTask::spawn(janitor::keep_sweeping(platform.clone())),
            BackgroundTask::spawn(janitor::keep_reserve(folder.reserve())),
            BackgroundTask::spawn(quotas::keep_accounts(platform.clone())),
            BackgroundTask::spawn(spans::keep_storing(platform.clone())),
            BackgroundTask::spawn(platform.certificate_files.clone().keep_reloading()),
            BackgroundTask::spawn(changes::keep_following(platform.clone())),
            BackgroundTask::spawn(background::keep_finding_tasks(platform.clone())),
            BackgroundTask::spawn(background::keep_resuming_mail(platform.clone())),
        ];
        Ok(Self {
            address,
            https_address,
            has_tls: platform.certificate_files.first().is_some(),
            admin_url_by_acme: platform
                .acme
                .as_ref()
                .map(|_| format!("https://{}:{}", platform.addresses.domain(), admin_address.port())),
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
        // Something may have been logged of an app that sleeps.
        platform.apps.note_all_awake();
        let _ =
            timeout(LEAVE_TIME_MAX, async { tokio::join!(quotas::report(platform), spans::store(platform)) })
                .await;
        if platform.cluster().is_alone() {
            return platform.logs.flush().await;
        }
        // The other nodes, or etcd, may have been stopped first.
        let _ = timeout(LEAVE_TIME_MAX, platform.logs.flush()).await;
        let _ = timeout(LEAVE_TIME_MAX, platform.cluster().leave()).await;
    }
}

/// A node on a full disk serves all the same.
async fn move_to_first_key(platform: &Arc<Platform>) {
    let reseal = || async {
        secrets::move_to_first_key(platform).await?;
        anyhow::Ok(StoredPem::move_to_first_key(platform).await?)
    };
    if let Err(error) = insist(platform.cluster(), reseal).await {
        tracing::warn!("some secrets may still be under an older key: {error}");
    }
}

fn warn_of_exposure(options: &Options) {
    let config = &options.config;
    for (address, flag) in [(options.admin_listen, "--admin-listen"), (options.api_listen, "--api-listen")] {
        if !address.ip().is_loopback() && !config.has_certificates() {
            tracing::warn!(
                "tokens sent to {flag} {address} cross the network in the clear; add [[certificates]] or [acme] to gale.toml, or keep it on loopback"
            );
        }
    }
    let proxies = config.trusted_proxies();
    if config.https
        && options.https_listen.is_none()
        && !options.listen.ip().is_loopback()
        && proxies.iter().all(|range| range.addr().is_loopback())
    {
        tracing::warn!(
            "a proxy on another machine is believed about HTTPS only if `trusted_proxies` names it"
        );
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
