//! Work on what a stranger sent, done in a child process that can be killed and cannot take the
//! node with it. The input goes in on standard input, and the result comes back on standard output.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rlimit::Resource;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// The child gives way to serving.
const NICENESS: i32 = 10;
/// Ends a child whose node was killed before it could.
const CPU_SECONDS_MAX: u64 = 3600;

#[derive(Clone, Debug)]
pub struct Child {
    /// It must call [`serve`] with the number that follows `argument`, and exit with 1 if that fails.
    pub program: PathBuf,
    pub argument: &'static str,
    pub time_max: Duration,
    pub memory_bytes_max: u64,
}

pub enum ChildError {
    CannotRun(std::io::Error),
    TimedOut,
    Refused(String),
    /// Most likely it ran out of memory.
    Died(ExitStatus),
}

impl Child {
    /// Dropping this kills the child.
    pub async fn run(&self, input: &[u8]) -> Result<Vec<u8>, ChildError> {
        let mut child = Command::new(&self.program)
            .args([self.argument, &self.memory_bytes_max.to_string()])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(ChildError::CannotRun)?;
        let mut pipe = child.stdin.take().expect("it is piped");
        // If the child dies before it has read everything, its status says why.
        let feed = async move { drop(pipe.write_all(input).await) };
        let both = async { tokio::join!(feed, child.wait_with_output()) };
        let ((), output) =
            tokio::time::timeout(self.time_max, both).await.map_err(|_| ChildError::TimedOut)?;
        let output = output.map_err(ChildError::CannotRun)?;
        match output.status.code() {
            Some(0) => Ok(output.stdout),
            Some(1) => Err(ChildError::Refused(String::from_utf8_lossy(&output.stderr).trim().into())),
            _ => Err(ChildError::Died(output.status)),
        }
    }
}

/// The child's side.
pub fn serve(
    memory_bytes_max: u64,
    work: impl FnOnce(Vec<u8>) -> Result<Vec<u8>, String>,
) -> Result<(), String> {
    // A limit fails to apply only where a stricter one is in force, or on macOS for memory.
    let _ = Resource::DATA.set(memory_bytes_max, memory_bytes_max);
    let _ = Resource::CPU.set(CPU_SECONDS_MAX, CPU_SECONDS_MAX);
    let _ = Resource::CORE.set(0, 0);
    let _ = rustix::process::nice(NICENESS);
    let (mut input, mut output) = (Vec::new(), std::io::stdout());
    std::io::stdin().read_to_end(&mut input).map_err(|error| error.to_string())?;
    output.write_all(&work(input)?).and_then(|()| output.flush()).map_err(|error| error.to_string())
}
