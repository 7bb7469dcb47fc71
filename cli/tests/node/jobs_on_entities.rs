//! Jobs that read, store and update entities.

use serde_json::json;

use crate::support::datastore::{entity, key};
use crate::support::*;

async fn probe_with_items(count: i64) -> Node {
    let node = Node::serving("", App::of("probe", "")).await;
    node.put_items(0..count).await;
    node
}

fn sums_of(scores: impl Iterator<Item = i64> + Clone) -> String {
    let sum = |digit| scores.clone().filter(|score| score % 10 == digit).sum::<i64>();
    (0..10).map(|digit| format!("{digit}\t{}\n", sum(digit))).collect()
}

#[tokio::test]
async fn a_kind_is_read_from_one_snapshot_in_even_splits_and_entities_are_stored_at_the_end() {
    let node = probe_with_items(5000).await;
    let id = node.start_job("sums --param order=go").await;
    assert_eq!(node.until_job_is_held_up(&id, "map").await["stage"]["tasks"], 20);
    node.api("app")
        .put([entity("Item", 2, &[("score", 999_999)]), entity("Item", 9000, &[("score", 5)])])
        .await;
    assert_eq!(node.count("Sum").await, 0);
    // Every map runs again, after the writes.
    let node = node.restart("").await;
    node.open_gate("go").await;
    let (output, remarks) = node.job(&format!("output {id}")).await.unwrap();
    assert_eq!(String::from_utf8(output).unwrap(), sums_of(0..5000));
    assert_has(remarks, "10  entities stored");
    assert_eq!(node.count("Sum WHERE total = 1247500").await, 1);
    assert_eq!(run(&mut node.command(&["chubby", "ls", "/pins/", "--json"])).await.unwrap().trim(), "[]");
}

#[tokio::test]
async fn a_query_keeps_its_filters_order_offset_and_limit_when_it_is_split() {
    let node = probe_with_items(3000).await;
    let sums = async |gql: &str| {
        run(&mut node.command(&[
            "job",
            "run",
            "sums",
            "--app",
            "app",
            "--param",
            &format!("gql=SELECT {gql}"),
        ]))
        .await
    };
    let part =
        sums("* FROM Item WHERE score >= 100 ORDER BY score DESC LIMIT 1500 OFFSET 1203").await.unwrap();
    assert!(part.ends_with(&sums_of(297..1797)), "{part}");
    assert!(!sums("* FROM Item WHERE score < 0").await.unwrap().contains('\t'));
    assert_has(
        sums("* FROM Item WHERE foreign > 1 ORDER BY foreign, score").await.unwrap_err(),
        "index.yaml",
    );
    assert_has(sums("COUNT(*) FROM Item").await.unwrap_err(), "its GQL aggregates");
}

#[tokio::test]
async fn an_entity_that_cannot_be_read_or_stored_is_named_and_nothing_is_stored() {
    let node = probe_with_items(100).await;
    assert_has(node.job("run sums --param label_bytes=2000").await.unwrap_err(), "cannot store: ");
    node.api("app").put([entity("Item", 50, &[])]).await;
    let refusal = node.job("run sums").await.unwrap_err();
    assert_has(&refusal, "the map failed 3 times on the entity Item");
    assert_has(&refusal, "cannot read Item(50): it has no `score`");
    assert_eq!(node.count("Sum").await, 0);
    assert_eq!(
        node.job_text("run sums --skip-bad-records").await,
        sums_of((0..100).filter(|score| *score != 49))
    );
}

#[tokio::test]
async fn an_update_previews_then_writes_only_what_differs_and_keeps_unknown_properties() {
    let node = Node::serving("", App::of("probe", "")).await;
    node.put_items([5, -1]).await;
    let (preview, remarks) = node.job("run visit --dry-run").await.unwrap();
    assert_eq!(preview, b"Item(1)\tvisits: absent -> 1\nItem(2)\tother writes and tasks: 1\n");
    assert_has(remarks, "It was a dry run");
    assert_eq!((node.count("Item").await, node.count("Item WHERE visits = 1").await), (2, 0));

    // The field's default is all that a backfill needs.
    assert_has(node.job("run visit --param by=0").await.unwrap().1, "2  entities changed");
    let stored = node.api("app").get(key("Item", 1)).await.unwrap();
    let number = |number: &str| json!({"integerValue": number});
    assert_eq!(
        stored["properties"],
        json!({"score": number("5"), "visits": number("0"), "foreign": number("7")})
    );
    assert_eq!(node.count("Item").await, 1);
    assert!(!node.job("run visit --param by=0").await.unwrap().1.contains("changed"));
}

#[tokio::test]
async fn an_update_changes_each_entity_once_though_its_node_is_killed_again_and_again() {
    let mut node = probe_with_items(3000).await;
    let id = node.start_job("visit --rate 1000 --param order=go").await;
    for visited in [300, 900, 1500] {
        eventually("it gets on", async || {
            (node.count("Item WHERE visits > 0").await > visited).then_some(())
        })
        .await;
        node = node.restart("").await;
    }
    node.open_gate("go").await;
    let counters = &node.until_job_ends(&id).await["counters"];
    assert_eq!(counters, &json!({"records read": 3000, "entities changed": 3000, "visits": 3000}));
    assert_eq!(node.count("Item WHERE visits = 1").await, 3000);
}

#[tokio::test]
async fn an_update_keeps_to_its_rate_and_can_skip_an_entity() {
    let node = probe_with_items(200).await;
    let began = std::time::Instant::now();
    assert_has(
        node.job("run visit --rate 100 --param order=panic --skip-bad-records").await.unwrap().1,
        "199  visits",
    );
    assert!(began.elapsed().as_secs() >= 2);
    assert_eq!(node.count("Item WHERE visits = 1").await, 199);
}
