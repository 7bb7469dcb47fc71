//! The Bigtable shell at a terminal.

use tokio::process::Command;

use crate::support::datastore::Emulator;
use crate::support::*;

/// Runs its arguments at a terminal, and types all its lines at the first prompt.
const TYPIST: &str = r#"
import contextlib, os, pty, sys
child, terminal = pty.fork()
if child == 0:
    os.execv(sys.argv[2], sys.argv[2:])
shown, typed = b"", sys.argv[1].encode()
with contextlib.suppress(OSError):
    while piece := os.read(terminal, 4096):
        shown += piece
        if typed and b"test> " in shown:
            typed = typed[os.write(terminal, typed):]
print(shown.decode())
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))"#;

#[tokio::test]
async fn the_shell_takes_lines_typed_ahead_and_open_commands_and_goes_on_after_an_error() {
    let (emulator, home) = (Emulator::start(&[]).await, tempfile::tempdir().unwrap());
    let lines = "create 't', 'f'\rscna 't'\rput 't', 'r',\r'f:q', 'v'\rcount 't'\rexit\r";
    let mut typist = Command::new("python3");
    typist.args(["-c", TYPIST, lines, GALE, "bigtable", "--app", "test", "--server", &emulator.url]);
    typist.env("XDG_CONFIG_HOME", home.path()).env("TERM", "xterm").kill_on_drop(true);
    let shown = tokio::time::timeout(PATIENCE, run(&mut typist)).await.unwrap().unwrap();
    for part in ["error: there is no command `scna`", "test* ", "1 row(s)"] {
        assert_has(&shown, part);
    }
}
