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

#[tokio::test]
async fn the_gallery_keeps_pictures_and_nothing_else() {
    let node = Node::serving("", App::example("gallery")).await;
    let after =
        |page: &str, start: &str| page.split_once(start).unwrap().1.split('"').next().unwrap().to_owned();
    let picture = services::flag(image::ImageFormat::Png);
    let body = background::form(&[
        ("photos", Some(("flag.png", "image/png")), &picture),
        ("photos", Some(("page.png", "image/png")), b"<html>"),
        ("caption", None, b"<b>Ours</b>"),
    ]);
    let response = node.post_form(&after(&node.text("app/").await, "action=\""), body).await;
    assert_eq!(response.headers()["location"], "/?refused=1");
    let page = node.text("app/").await;
    assert!(
        page.matches("<figure>").count() == 1 && page.contains("Ours") && !page.contains("<b>"),
        "{page}"
    );
    let original = after(&page, "<a href=\"/photos/");
    assert_eq!(node.get(&format!("app/photos/{original}")).await.bytes().await.unwrap(), picture);

    let thumbnail = format!("app{}", after(&page, "<img src=\""));
    assert_eq!(node.get(&thumbnail).await.status(), 200);
    node.post_form(&format!("/photos/{}", original.replace("original", "remove")), Vec::new()).await;
    eventually("its blob is deleted", async || (node.get(&thumbnail).await.status() == 404).then_some(()))
        .await;
}
