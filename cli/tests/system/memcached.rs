//! libmemcached's checker, against the emulator.

use tokio::process::Command;

use crate::support::*;

#[tokio::test]
async fn the_emulator_passes_memccapable() {
    let home = tempfile::tempdir().unwrap();
    let output = home.path().join("output");
    let mut emulator =
        spawn_into(gale(home.path()).args(["emulator", "--listen", "0", "--memcache-listen", "0"]), &output);
    let printed = until_printed(&mut emulator, &output, "MEMCACHE_SERVERS=127.0.0.1:", 1).await;
    let port = printed.lines().next().unwrap();
    let checked = Command::new("memccapable")
        .args(["-a", "-t", "10", "-h", "127.0.0.1", "-p", port])
        .output()
        .await
        .unwrap();
    let report = String::from_utf8(checked.stdout).unwrap();
    assert!(checked.status.success() && report.matches("[pass]").count() == 27, "{report}");
}
