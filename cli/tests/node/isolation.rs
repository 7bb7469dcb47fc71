//! An app cannot read, starve or crash another app or the node.

use crate::support::*;

#[tokio::test]
async fn an_app_that_misbehaves_gets_a_5xx_and_its_neighbour_an_answer() {
    let node = Node::serving("", App::of("probe", "request_timeout: 2s")).await;
    node.deploy("neighbour", &App::of("hello", ""), &[]).await.unwrap();
    let cases = [
        ("loop", 504, "deadline"),
        ("allocate", 500, "out of memory at 384 MiB"),
        ("recurse", 500, "stack"),
        ("panic", 500, "gives up"),
    ];
    for (path, status, cause) in cases {
        assert_eq!(node.get(&format!("app/{path}")).await.status(), status, "{path}");
        assert_has(node.logs("app").await, cause);
        assert_eq!(node.text("neighbour/").await, "Hello, world\n");
        assert_eq!(node.text("app/count").await, "1", "the sandbox must be a new one");
    }
}

#[tokio::test]
async fn neighbours_and_deploys_go_on_while_every_core_spins() {
    let node = Node::serving("app_sandboxes = 64", App::of("probe", "request_timeout: 1h")).await;
    let _spinning = futures_util::future::join_all((0..64).map(|_| node.occupy("/spin"))).await;
    node.deploy("neighbour", &App::of("plain", ""), &[]).await.unwrap();
    for _ in 0..20 {
        assert_eq!(node.text("neighbour/").await, "plain");
    }
}

#[tokio::test]
async fn an_apps_sandboxes_share_one_memory_budget() {
    let node = Node::serving("app_memory = \"100 MiB\"\nmemory = \"160 MiB\"", App::of("probe", "")).await;
    node.deploy("neighbour", &App::of("probe", ""), &[]).await.unwrap();
    let held = node.occupy("/hold/80").await;
    assert_eq!(node.get("app/hold/40").await.status(), 503);
    assert_has(node.logs("app").await, "`app_memory`");
    assert_eq!(node.get("neighbour/hold/90").await.status(), 503);
    assert_has(node.logs("neighbour").await, "the node has used up");
    assert_eq!(node.get("neighbour/hold/40").await.status(), 200);
    drop(held);
    eventually("the memory is free", async || node.get("app/hold/80").await.error_for_status().ok()).await;
}

#[tokio::test]
async fn what_the_host_holds_for_a_guest_counts() {
    let node = Node::serving("app_memory = \"32 MiB\"", App::of("plain", "")).await;
    assert_eq!(node.get("app/leak").await.status(), 503);
    assert_has(node.logs("app").await, "`app_memory`");
    assert_eq!(node.text("app/").await, "plain");
}

#[tokio::test]
async fn a_full_pool_evicts_another_apps_idle_sandbox() {
    let node = Node::serving("sandboxes = 1", App::of("probe", "")).await;
    assert_eq!((node.text("app/count").await, node.text("app/count").await), ("1".into(), "2".into()));
    node.deploy("neighbour", &App::of("plain", ""), &[]).await.unwrap();
    assert_eq!((node.text("neighbour/").await, node.text("app/count").await), ("plain".into(), "1".into()));
}

#[tokio::test]
async fn an_idle_app_is_unloaded_and_comes_back() {
    let node = Node::serving("idle_timeout = \"200ms\"", App::of("plain", "instance_reuse: true")).await;
    // A version's files are unpacked for as long as it is loaded.
    let is_loaded = || node.data().join("cache/files").read_dir().unwrap().next().is_some();
    let busy = node.occupy("/endless").await;
    assert!(is_loaded());
    assert_eq!(node.text("app/count").await, "1");
    drop(busy);
    eventually("it is unloaded", async || (!is_loaded()).then_some(())).await;
    assert_eq!(node.text("app/count").await, "1");
}

#[tokio::test]
async fn a_plain_component_is_reused_only_if_it_asks() {
    let node = Node::serving("", App::of("plain", "")).await;
    node.deploy("reused", &App::of("plain", "instance_reuse: true"), &[]).await.unwrap();
    for count in ["1", "2", "3"] {
        assert_eq!(
            (node.text("app/count").await, node.text("reused/count").await),
            ("1".into(), count.into())
        );
    }
}

#[tokio::test]
async fn a_guest_reads_its_own_files_and_reaches_nothing_else() {
    let node = Node::serving("", App::of("plain", "").with("notes/a.txt", "a note")).await;
    assert_eq!(node.text("app/read?notes/a.txt").await, "a note");
    let token_file = node.data().join("admin-token");
    for place in ["write?notes/a.txt", "read?../../../admin-token", &format!("read?{}", token_file.display())]
    {
        assert_eq!(node.text(&format!("app/{place}")).await, "refused", "{place}");
    }
    assert_has(node.text("app/socket").await, "access-denied");
    assert_has(node.text(&format!("app/fetch?{}", node.address)).await, "DestinationIpProhibited");
}

#[tokio::test]
async fn apps_do_not_share_data() {
    let node = Node::serving("", App::of("probe", "")).await;
    node.deploy("neighbour", &App::of("probe", ""), &[]).await.unwrap();
    node.text("app/data/increment").await;
    assert_eq!(
        (node.text("app/data/counter").await, node.text("neighbour/data/counter").await),
        ("1".into(), "0".into())
    );
}

#[tokio::test]
async fn a_client_that_leaves_frees_its_locks() {
    let node = Node::serving("", App::of("probe", "request_timeout: 1h")).await;
    let holder = node.occupy("/data/lock-and-spin").await;
    eventually("it has the lock", async || node.logs("app").await.contains("locked").then_some(())).await;
    drop(holder);
    assert_eq!(node.text("app/data/increment").await, "1");
}

#[tokio::test]
async fn host_calls_with_no_loop_between_them_cannot_keep_a_core() {
    let calls = "(call $write (i32.const 1) (i32.const 0) (i32.const 16777216))".repeat(5000);
    let text = format!(
        r#"(component
          (import "gale:platform/log@1.0.0" (instance $log
            (type $levels (enum "debug" "info" "warning" "error"))
            (export "level" (type $level (eq $levels)))
            (export "write" (func (param "level" $level) (param "message" string)))))
          (core module $memory (memory (export "memory") 256))
          (core instance $memory (instantiate $memory))
          (core func $write (canon lower (func $log "write") (memory (core memory $memory "memory"))))
          (core module $caller (import "" "write" (func $write (param i32 i32 i32))) (func $start {calls}) (start $start))
          (core instance (instantiate $caller (with "" (instance (export "write" (func $write))))))
          {HANDLER})"#
    );
    assert_has(
        Node::start().await.deploy("app", &App::from_text(&text), &[]).await.unwrap_err(),
        "cannot be interrupted",
    );
}
