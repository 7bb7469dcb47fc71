//! Secrets, and the keys that they are stored under.

use std::fs;

use crate::support::admin::is_on_disk;
use crate::support::*;

const VALUE: &str = "hQ7-zx91LmPw4Rk0vB8e";

#[tokio::test]
async fn a_secret_changes_with_no_deploy_and_is_never_shown_or_stored_in_the_clear() {
    let node = Node::serving("", App::of("probe", "env_variables: {KEY: plain}")).await;
    node.deploy("other", &App::of("probe", ""), &[]).await.unwrap();
    assert_eq!(node.text("app/env/KEY").await, "plain");
    let pem = format!("-----BEGIN-----\r\n{VALUE}\r\n");
    for (typed, value) in [
        (format!("\u{feff}{VALUE}\r\n"), VALUE),
        (pem.clone(), &pem),
        (format!(" é={VALUE}"), &format!(" é={VALUE}")),
    ] {
        node.run_with_input("secrets set KEY --app app", typed.as_bytes()).await.unwrap();
        assert_eq!([node.text("app/env/KEY").await, node.text("other/env/KEY").await], [value, ""]);
    }
    let mistakes: [(_, &[u8], _); 5] = [
        ("KEY", b"", "empty"),
        ("KEY", b"\xff\xfea\0", "not UTF-8"),
        ("KEY", &[b'a'; 40_000], "32 KiB"),
        ("GAE_ENV", b"a", "`GAE`"),
        (VALUE, b"a", "a secret's name"),
    ];
    for (name, input, cause) in mistakes {
        let refusal = node.run_with_input(&format!("secrets set {name} --app app"), input).await.unwrap_err();
        assert!(refusal.contains(cause) && !refusal.contains(VALUE), "{refusal}");
    }

    let backup = node.home.path().join("app.backup");
    node.gale(&format!("backup {}", backup.display())).await.unwrap();
    for line in ["secrets list", "secrets list --json", "audit --json", "logs"] {
        let shown = node.gale(line).await.unwrap();
        assert!(shown.contains("KEY") && !shown.contains(VALUE), "{shown}");
    }
    // An entity's text is found there, so a secret's would be.
    let entity = serde_json::json!({"key": datastore::key("Note", 1), "properties": {"text": {"stringValue": "Zp3-uN58cXq1Ty7dGw2a"}}});
    node.api("app").put([entity]).await;
    assert!(is_on_disk(node.home.path(), "Zp3-uN58cXq1Ty7dGw2a") && !is_on_disk(node.home.path(), VALUE));

    let node = node.restart("").await;
    assert_has(node.text("app/env/KEY").await, VALUE);
    node.gale("secrets delete KEY").await.unwrap();
    assert_eq!(node.text("app/env/KEY").await, "plain");
}

#[tokio::test]
async fn a_new_key_takes_over_and_a_lost_one_stops_the_app_with_its_cause() {
    let node = Node::serving("", App::of("probe", "")).await;
    node.gale(&format!("secrets set KEY={VALUE}")).await.unwrap();
    for name in ["first", "second"] {
        fs::write(node.home.path().join(name), name.repeat(8)).unwrap();
    }
    let node = node.restart("secrets_keys = ['first']").await;
    fs::remove_file(node.data().join("secrets-key")).unwrap();
    let node = node.restart("secrets_keys = ['first']").await;
    assert_eq!(node.text("app/env/KEY").await, VALUE);

    let node = node.restart("secrets_keys = ['second']").await;
    assert_eq!(node.get("app/env/KEY").await.status(), 503);
    assert_has(node.logs("app").await, "lacks the key of the secret KEY");
    node.gale("secrets set KEY=again").await.unwrap();
    assert_eq!(node.text("app/env/KEY").await, "again");
}
