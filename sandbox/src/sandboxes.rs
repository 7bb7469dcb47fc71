//! The node's one engine, with everything that a guest may import linked once.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use gale_machine::{Clock, blocking};
use gale_services::child::Child;
use parking_lot::Mutex;
use wasmtime::component::Linker;

use crate::code_cache::CodeCache;
use crate::host::{self, Host};
use crate::pool::Pool;
use crate::ticker::Ticker;
use crate::{Code, LoadError, Services, SharedCode, Tenant, compiler, engine};

#[derive(Clone)]
pub struct Settings {
    /// The threads that run guests.
    pub cores: usize,
    pub sandboxes: u32,
    pub app_sandboxes: u32,
    /// How many of an app's requests may wait for a sandbox.
    pub app_queue: usize,
    pub memory_bytes: usize,
    /// It must call [`compile_standard_input`](crate::compile_standard_input).
    pub compiler: Child,
    pub shared_code: Option<SharedCode>,
    pub clock: Arc<dyn Clock>,
}

pub struct Sandboxes {
    settings: Settings,
    linker: Linker<Host>,
    pool: Arc<Pool>,
    cache: Arc<CodeCache>,
    /// Held while the cache changes, and so by the one compilation that may run at a time.
    compiling: tokio::sync::Mutex<()>,
    /// Since a collection began, whose list of what is wanted may lack them.
    newly_loaded: Arc<Mutex<Option<HashSet<String>>>>,
}

impl Sandboxes {
    /// Compiled code goes in `code_folder`, and its index in `code_index`. Both may be lost.
    pub fn new(settings: Settings, code_folder: PathBuf, code_index: sled::Tree) -> Result<Self, LoadError> {
        let start = || -> wasmtime::Result<Self> {
            let engine = engine::for_running(settings.sandboxes, settings.cores)?;
            Ok(Self {
                linker: host::linker(&engine)?,
                pool: Arc::new(Pool::new(&settings, Ticker::start(engine.clone())?)),
                cache: Arc::new(CodeCache::new(engine, code_folder, code_index)),
                compiling: ().into(),
                newly_loaded: Arc::default(),
                settings,
            })
        };
        start().map_err(|error| LoadError::Unavailable(format!("cannot start the sandbox: {error:#}")))
    }

    pub fn tenant(&self, services: Services) -> Arc<Tenant> {
        Arc::new(Tenant::new(self.pool.clone(), &self.settings, services))
    }

    /// Loads the component whose contents have this digest, in hexadecimal. It awaits `wasm` only
    /// if it has to compile it.
    pub async fn load<E: From<LoadError>>(
        &self,
        digest: &str,
        wasm: impl Future<Output = Result<bytes::Bytes, E>>,
    ) -> Result<Code, E> {
        self.newly_loaded.lock().iter_mut().for_each(|digests| _ = digests.insert(digest.into()));
        let cached = || {
            let (cache, digest) = (self.cache.clone(), digest.to_owned());
            blocking(move || cache.load(&digest))
        };
        if let Some(component) = cached().await {
            return Ok(Code::link(&self.linker, &component)?);
        }
        let _compiling = self.compiling.lock().await;
        let component = match cached().await {
            Some(component) => component,
            None => {
                let compile =
                    async { Ok::<_, E>(compiler::compile(&self.settings.compiler, &wasm.await?).await?) };
                let machine_code = match &self.settings.shared_code {
                    Some(shared) => shared.find_or(&self.cache.name(digest), compile).await?,
                    None => compile.await?,
                };
                let (cache, digest) = (self.cache.clone(), digest.to_owned());
                let stored = blocking(move || cache.store(&digest, &machine_code)).await;
                stored
                    .map_err(|error| LoadError::Rejected(format!("it does not fit the sandbox: {error:#}")))?
            }
        };
        Ok(Code::link(&self.linker, &component)?)
    }

    /// Whether [`load`](Self::load) would be spared the compiling.
    pub fn has_code(&self, digest: &str) -> bool {
        self.cache.has(digest)
    }

    /// What is loaded from now on outlasts the next [`forget_code_except`](Self::forget_code_except).
    pub fn begin_collection(&self) {
        *self.newly_loaded.lock() = Some(HashSet::new());
    }

    pub async fn forget_code_except(&self, digests: HashSet<String>) {
        let _compiling = self.compiling.lock().await;
        let (cache, newly_loaded) = (self.cache.clone(), self.newly_loaded.clone());
        let is_new = move |digest: &str| newly_loaded.lock().as_ref().is_some_and(|new| new.contains(digest));
        blocking(move || cache.retain(|digest| digests.contains(digest) || is_new(digest))).await;
        *self.newly_loaded.lock() = None;
    }

    pub fn evict_sandboxes_idle_for(&self, time: Duration) {
        self.pool.evict_idle_for(time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn code_that_is_loaded_during_a_collection_outlasts_it_but_not_the_next() {
        const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";
        let compiler =
            Child { program: PathBuf::new(), argument: "", time_max: Duration::ZERO, memory_bytes_max: 0 };
        let settings = Settings {
            cores: 1,
            sandboxes: 1,
            app_sandboxes: 1,
            app_queue: 1,
            memory_bytes: 1 << 20,
            compiler,
            shared_code: None,
            clock: Arc::new(gale_machine::SystemClock),
        };
        let folder = tempfile::tempdir().unwrap();
        let index = sled::open(folder.path().join("index")).unwrap().open_tree("code").unwrap();
        let sandboxes = Sandboxes::new(settings, folder.path().join("code"), index).unwrap();
        let machine_code = sandboxes.linker.engine().precompile_component(EMPTY_COMPONENT).unwrap();
        ["old", "new"].iter().for_each(|digest| drop(sandboxes.cache.store(digest, &machine_code).unwrap()));

        sandboxes.begin_collection();
        let loaded = sandboxes.load::<LoadError>("new", std::future::pending()).await;
        assert!(matches!(loaded, Err(LoadError::Rejected(_))), "it exports no handler");
        sandboxes.forget_code_except(HashSet::new()).await;
        assert_eq!([sandboxes.has_code("old"), sandboxes.has_code("new")], [false, true]);

        sandboxes.begin_collection();
        sandboxes.forget_code_except(HashSet::new()).await;
        assert!(!sandboxes.has_code("new"));
    }
}
