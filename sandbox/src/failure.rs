//! Why a component cannot be loaded, and why a request got no answer.

#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    /// The same file will always fail.
    #[error("{0}")]
    Rejected(String),
    #[error("{0}")]
    Unavailable(String),
}

/// The text goes to the app's log.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The request may succeed when there are fewer.
    #[error("{0}")]
    Overloaded(String),
    #[error("the request passed its deadline, which is `request_timeout` in app.yaml")]
    TimedOut,
    #[error("{0}")]
    Crashed(String),
}

impl From<wasmtime::Error> for Failure {
    fn from(error: wasmtime::Error) -> Self {
        if let Some(failure) = error.downcast_ref::<Self>() {
            return failure.clone();
        }
        let mut text = format!("the app crashed: {}", error.root_cause());
        let frames = error.downcast_ref::<wasmtime::WasmBacktrace>().map_or(&[][..], |trace| trace.frames());
        for name in frames.iter().filter_map(|frame| frame.func_name()) {
            text += &format!("\n    in {:#}", rustc_demangle::demangle(name));
        }
        Self::Crashed(text)
    }
}
