//! Memcache, through a real guest.

use crate::support::*;

#[tokio::test]
async fn every_call_of_the_sdk_gives_what_it_promises() {
    let node = Node::serving("", App::of("probe", "")).await;
    for name in ["operations", "computing", "limits"] {
        assert!(
            node.get(&format!("app/cache/{name}")).await.status() == 200,
            "{name}: {}",
            node.logs("app").await
        );
    }
    assert_has(node.logs("app").await, "cannot cache a value");
    node.text("app/cache/brief/soon").await;
    eventually("the item expires", async || node.text("app/cache/get/soon").await.is_empty().then_some(()))
        .await;
}

#[tokio::test]
async fn rivals_that_compare_and_swap_lose_no_update() {
    let node = Node::serving("", App::of("probe", "")).await;
    let add = async |_| node.json("app/cache/swap").await.as_u64().unwrap();
    let mut seen = futures_util::future::join_all((0..40).map(add)).await;
    seen.sort();
    assert_eq!(seen, Vec::from_iter(1..=40));
}

#[tokio::test]
async fn an_apps_items_outlast_its_deploys_and_whatever_a_neighbour_does() {
    let (node, probe) =
        (Node::serving("memcache = '16 MiB'", App::of("probe", "")).await, App::of("probe", ""));
    node.deploy("neighbour", &probe, &[]).await.unwrap();
    node.text("app/cache/set/mine").await;
    assert_eq!(node.text("neighbour/cache/get/mine").await, "");
    let flooded_bytes = node.json("neighbour/cache/flood").await.as_u64().unwrap();
    assert!((15 << 20..=16 << 20).contains(&flooded_bytes), "{flooded_bytes}");
    node.text("neighbour/cache/flush").await;
    node.deploy("app", &probe, &["--version", "two"]).await.unwrap();
    assert_eq!(node.text("app/cache/get/mine").await, "kept");

    run(&mut node.command(&["apps", "delete", "app"])).await.unwrap();
    node.deploy("app", &probe, &[]).await.unwrap();
    assert_eq!(node.text("app/cache/get/mine").await, "");
}
