//! Compiles uploads in a child process, which can be killed and cannot take the node with it.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rlimit::Resource;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::{LoadError, engine};

const MAGIC: &[u8] = b"\0asm";
/// What follows the magic in a core module.
const CORE_MODULE_VERSION: &[u8] = &[1, 0, 0, 0];
/// Compiling gives way to serving.
const NICENESS: i32 = 10;
/// Ends a child whose node was killed before it could.
const CPU_SECONDS_MAX: u64 = 3600;

#[derive(Clone, Debug)]
pub struct Compiler {
    /// It must call [`compile_standard_input`] with the number that follows `argument`.
    pub program: PathBuf,
    pub argument: &'static str,
    pub time_max: Duration,
    pub memory_bytes_max: u64,
}

impl Compiler {
    pub(crate) async fn compile(&self, wasm: &[u8]) -> Result<Vec<u8>, LoadError> {
        check_preamble(wasm)?;
        let unavailable = |error| {
            LoadError::Unavailable(format!("cannot run the compiler {}: {error}", self.program.display()))
        };
        let mut child = Command::new(&self.program)
            .args([self.argument, &self.memory_bytes_max.to_string()])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(unavailable)?;
        let mut input = child.stdin.take().expect("it is piped");
        // If the child dies before it has read everything, its status says why.
        let feed = async move { drop(input.write_all(wasm).await) };
        let Ok(((), output)) =
            tokio::time::timeout(self.time_max, async { tokio::join!(feed, child.wait_with_output()) }).await
        else {
            let limit = format!("{:?}, which is `compile_timeout` in gale.toml", self.time_max);
            return Err(LoadError::Rejected(format!("compiling it took over {limit}")));
        };
        let output = output.map_err(unavailable)?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(1) => Err(LoadError::Rejected(format!("it is not a valid component: {}", complaint.trim()))),
            _ => Err(LoadError::Rejected(format!(
                "the compiler died on it ({}); it may need over {} MiB, which is `compile_memory` in gale.toml",
                output.status,
                self.memory_bytes_max >> 20
            ))),
        }
    }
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
    // A limit fails to apply only where a stricter one is in force, or on macOS for memory.
    let _ = Resource::DATA.set(memory_bytes_max, memory_bytes_max);
    let _ = Resource::CPU.set(CPU_SECONDS_MAX, CPU_SECONDS_MAX);
    let _ = Resource::CORE.set(0, 0);
    let _ = rustix::process::nice(NICENESS);
    let compile = || -> wasmtime::Result<()> {
        let mut wasm = Vec::new();
        std::io::stdin().read_to_end(&mut wasm)?;
        let mut output = std::io::stdout();
        output.write_all(&engine::for_compiling()?.precompile_component(&wasm)?)?;
        Ok(output.flush()?)
    };
    compile().map_err(|error| format!("{error:#}"))
}
