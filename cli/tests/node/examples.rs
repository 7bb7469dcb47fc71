use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_guestbook_lists_greetings_newest_first_in_pages() {
    let node = Node::serving("", App::example("guestbook")).await;
    assert_eq!(node.json("app/greetings").await, json!({"greetings": [], "next": null}));
    for number in 1..=12 {
        assert_eq!(node.sign(&number.to_string()).await.unwrap(), 303);
    }
    let first = node.json("app/greetings").await;
    let newest = &first["greetings"][0];
    assert_eq!(first["greetings"].as_array().unwrap().len(), 10);
    assert_eq!((&newest["text"], &newest["author"]), (&json!("12"), &json!("Anonymous")));
    newest["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();

    let last = node.json(&format!("app/greetings?limit=2&after={}", first["next"].as_str().unwrap())).await;
    assert_eq!((&last["greetings"][1]["text"], &last["next"]), (&json!("1"), &json!(null)));
    for query in ["after=AAAA", "after=%21", "limit=many"] {
        assert_eq!(node.get(&format!("app/greetings?{query}")).await.status(), 400, "{query}");
    }
}

#[tokio::test]
async fn the_guestbook_takes_long_greetings_and_shows_markup_as_text() {
    let node = Node::serving("", App::example("guestbook")).await;
    assert_eq!(node.sign(&"%C3%A9".repeat(10_000)).await.unwrap(), 303);
    assert_eq!(node.sign("%3Cscript%3E").await.unwrap(), 303);
    assert_eq!(node.sign("+").await.unwrap(), 400);
    let page = node.text("app/").await;
    assert!(!page.contains("<script>") && page.contains("script") && page.contains(&"é".repeat(10_000)));
}
