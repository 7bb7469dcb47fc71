//! Compiles uploads, in a child process.

use gale_services::child::{self, Child, ChildError};

use crate::{LoadError, engine};

const MAGIC: &[u8] = b"\0asm";
/// What follows the magic in a core module.
const CORE_MODULE_VERSION: &[u8] = &[1, 0, 0, 0];

pub(crate) async fn compile(compiler: &Child, wasm: &[u8]) -> Result<Vec<u8>, LoadError> {
    check_preamble(wasm)?;
    compiler.run(wasm).await.map_err(|error| match error {
        ChildError::CannotRun(error) => {
            LoadError::Unavailable(format!("cannot run the compiler {}: {error}", compiler.program.display()))
        }
        ChildError::TimedOut => LoadError::Rejected(format!(
            "compiling it took over {:?}, which is `compile_timeout` in gale.toml",
            compiler.time_max
        )),
        ChildError::Refused(cause) => LoadError::Rejected(format!("it is not a valid component: {cause}")),
        ChildError::Died(status) => LoadError::Rejected(format!(
            "the compiler died on it ({status}); it may need over {} MiB, which is `compile_memory` in gale.toml",
            compiler.memory_bytes_max >> 20
        )),
    })
}

fn check_preamble(wasm: &[u8]) -> Result<(), LoadError> {
    let cause = match wasm.strip_prefix(MAGIC) {
        None => "it is not a WebAssembly component, nor any other WebAssembly file",
        Some(rest) if rest.starts_with(CORE_MODULE_VERSION) => {
            "it is a core WebAssembly module, not a component; build for `wasm32-wasip2`, or run `wasm-tools component new` on it"
        }
        Some(_) => return Ok(()),
    };
    Err(LoadError::Rejected(cause.into()))
}

/// The child's side: a component on standard input, and its machine code on standard output.
pub fn compile_standard_input(memory_bytes_max: u64) -> Result<(), String> {
    child::serve(memory_bytes_max, |wasm| {
        let compiled = engine::for_compiling().and_then(|engine| engine.precompile_component(&wasm));
        compiled.map_err(|error| format!("{error:#}"))
    })
}
