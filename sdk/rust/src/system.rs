//! What the standard library cannot do on `wasm32-unknown-unknown`. These also work in native tests.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crate::{IS_HOSTED, executor};

/// A variable from `env_variables` in `app.yaml`, or one of Gale's own, such as `GAE_VERSION`.
pub fn env(name: &str) -> Option<String> {
    static VARIABLES: LazyLock<BTreeMap<String, String>> =
        LazyLock::new(|| wasip2::cli::environment::get_environment().into_iter().collect());
    if IS_HOSTED { VARIABLES.get(name).cloned() } else { std::env::var(name).ok() }
}

pub async fn sleep(duration: Duration) {
    if !IS_HOSTED {
        return std::thread::sleep(duration);
    }
    let nanos = duration.as_nanos().try_into().unwrap_or(u64::MAX);
    let timer = Arc::new(wasip2::clocks::monotonic_clock::subscribe_duration(nanos));
    std::future::poll_fn(|context| executor::poll_ready(&timer, context)).await;
}

/// The bytes are fit for keys and tokens.
pub fn fill_random(bytes: &mut [u8]) {
    #[cfg(target_family = "wasm")]
    for chunk in bytes.chunks_mut(64 << 10) {
        chunk.copy_from_slice(&wasip2::random::random::get_random_bytes(chunk.len() as u64));
    }
    #[cfg(not(target_family = "wasm"))]
    getrandom::fill(bytes).expect("the operating system supplies random bytes");
}
