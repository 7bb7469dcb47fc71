//! A component that is linked and checked, and one version's way of running it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use gale_services::logs::{RequestId, Source};
use tempfile::TempDir;
use wasmtime::component::{Component, InstancePre, Linker};
use wasmtime_wasi_http::p2::bindings::ProxyIndices;

use crate::host::Host;
use crate::host::bindings::exports::gale::platform::handler::GuestIndices;
use crate::instance::Instance;
use crate::pool::Shelf;
use crate::turns::take_turns;
use crate::{Failure, LoadError, Tenant};

const START_TIME_MAX: Duration = Duration::from_secs(10);

pub struct Code {
    pub(crate) linked: InstancePre<Host>,
    pub(crate) streaming_entry: ProxyIndices,
    pub(crate) one_call_entry: Option<GuestIndices>,
    reads_files: bool,
}

pub struct ProgramSettings {
    pub source: Source<'static>,
    pub env: Vec<(String, String)>,
    pub memory_bytes: usize,
    /// By default an instance is reused if it has the SDKs' one-call export.
    pub reuse: Option<bool>,
    pub files: Option<Files>,
}

/// What the guest sees, read-only, as `/`.
pub struct Files {
    pub folder: TempDir,
    pub count: usize,
}

/// Dropping it frees its idle instances, and then its code.
pub struct Program {
    pub(crate) shelf: Arc<Shelf>,
    pub(crate) tenant: Arc<Tenant>,
    pub(crate) code: Code,
    pub(crate) settings: ProgramSettings,
}

impl Code {
    pub(crate) fn link(linker: &Linker<Host>, component: &Component) -> Result<Self, LoadError> {
        let rejected = |cause: &'static str| move |error| LoadError::Rejected(format!("{cause}: {error:#}"));
        let linked = linker
            .instantiate_pre(component)
            .map_err(rejected("it needs an import that Gale lacks; Gale has WASI 0.2 and `gale:platform`"))?;
        let streaming_entry = ProxyIndices::new(&linked).map_err(rejected(
            "it does not export `wasi:http/incoming-handler` 0.2, by which requests enter",
        ))?;
        let (engine, shape) = (component.engine(), component.component_type());
        let has_one_call_entry =
            shape.exports(engine).any(|(name, _)| name.starts_with("gale:platform/handler"));
        let one_call_entry = has_one_call_entry
            .then(|| GuestIndices::new(&linked))
            .transpose()
            .map_err(rejected("its `gale:platform/handler` export is not one that this Gale knows"))?;
        let reads_files = shape.imports(engine).any(|(name, _)| name.starts_with("wasi:filesystem/"));
        Ok(Self { linked, streaming_entry, one_call_entry, reads_files })
    }

    /// If not, the app's files need not be laid out for it.
    pub fn reads_files(&self) -> bool {
        self.reads_files
    }
}

impl Program {
    pub fn new(tenant: Arc<Tenant>, code: Code, settings: ProgramSettings) -> Arc<Self> {
        Arc::new(Self { shelf: tenant.pool.new_shelf(tenant.clone()), tenant, code, settings })
    }

    /// Starts an instance, which shows that the program can run and spares the first request a wait.
    pub async fn warm_up(&self, id: RequestId) -> Result<(), Failure> {
        let _admission = self.tenant.admit().await?;
        let _ticking = self.tenant.pool.ticker.keep_ticking();
        let too_slow = |_| Failure::Crashed(format!("the app took over {START_TIME_MAX:?} to start"));
        let start = pin!(tokio::time::timeout(START_TIME_MAX, Instance::start(self, id)));
        self.shelf.put(take_turns(&self.tenant, start).await.map_err(too_slow)??);
        Ok(())
    }

    pub(crate) fn reuses_instances(&self) -> bool {
        self.settings.reuse.unwrap_or(self.code.one_call_entry.is_some())
    }
}
