use serde_json::json;

use crate::support::datastore::*;
use crate::support::*;

async fn post(emulator: &Emulator, path: &str) {
    emulator.http.post(format!("{}{path}", emulator.url)).send().await.unwrap().error_for_status().unwrap();
}

#[tokio::test]
async fn projects_are_apart_and_a_reset_empties_them_all() {
    let emulator = Emulator::start(&[]).await;
    assert_eq!(emulator.http.get(&emulator.url).send().await.unwrap().text().await.unwrap(), "Ok\n");
    let other = emulator.of("other");
    emulator.put([entity("A", 1, &[])]).await;
    other.put([entity("A", 2, &[])]).await;
    assert_eq!((emulator.ids("SELECT *").await, other.ids("SELECT *").await), (Ok(vec![1]), Ok(vec![2])));
    let open = emulator.call("beginTransaction", json!({})).await.unwrap();

    post(&emulator, "/reset").await;
    let late = json!({"transaction": open["transaction"], "mutations": [{"upsert": entity("A", 3, &[])}]});
    assert_has(emulator.call("commit", late).await.unwrap_err(), "400 INVALID_ARGUMENT");
    assert_eq!((emulator.ids("SELECT *").await, other.ids("SELECT *").await), (Ok(vec![]), Ok(vec![])));
}

#[tokio::test]
async fn a_missing_index_is_built_on_the_spot() {
    let emulator = Emulator::start(&[]).await;
    emulator.put((1..=6).map(|id| entity("A", id, &[("odd", id % 2), ("n", id)]))).await;
    assert_eq!(emulator.ids("SELECT * FROM A WHERE odd = 1 ORDER BY n DESC").await, Ok(vec![5, 3, 1]));
}

#[tokio::test]
async fn data_and_resets_outlive_the_process_only_in_a_data_folder() {
    let folder = tempfile::tempdir().unwrap();
    let in_folder = ["--data", folder.path().to_str().unwrap()];
    for (flags, kept) in [(&[][..], vec![]), (&in_folder, vec![2])] {
        let mut emulator = Emulator::start(flags).await;
        emulator.put([entity("A", 1, &[])]).await;
        post(&emulator, "/reset").await;
        emulator.put([entity("A", 2, &[])]).await;
        emulator.process.kill().await.unwrap();

        let mut emulator = Emulator::start(flags).await;
        assert_eq!(emulator.ids("SELECT *").await, Ok(kept));
        post(&emulator, "/shutdown").await;
        assert!(emulator.process.wait().await.unwrap().success());
    }
}

#[tokio::test]
async fn what_takes_no_credentials_is_kept_to_this_machine() {
    let app = App::of("plain", "");
    for flags in [
        &["emulator", "--listen", "0.0.0.0:0"][..],
        &["emulator", "--listen", "0", "--memcache-listen", "0.0.0.0:0"],
        &["dev", "--api-listen", "0.0.0.0:0"],
    ] {
        assert_has(
            run(gale(app.0.path()).args(flags).current_dir(&app.0)).await.unwrap_err(),
            "must be on loopback",
        );
    }
    let emulator = Emulator::start(&[]).await;
    emulator.put([entity("A", 1, &[])]).await;
    let from = |origin| emulator.request("beginTransaction").header("origin", origin);
    outcome(from("http://localhost:3000")).await.unwrap();
    assert_has(outcome(from("https://example.com")).await.unwrap_err(), "403 PERMISSION_DENIED");
    let reset = emulator.http.post(format!("{}/reset", emulator.url)).header("origin", "null");
    assert_has(outcome(reset).await.unwrap_err(), "403 PERMISSION_DENIED");
    assert_eq!(emulator.ids("SELECT *").await, Ok(vec![1]));
}
