//! Many requests at once, each of which takes all that it can.

use futures_util::future::join_all;

use super::Victim;
use crate::support::assert_has;

/// As many as an app may have sandboxes.
const AT_ONCE: usize = 128;
const LINGER: &str = "wasi.sleep [500000000]";

impl Victim {
    /// Some request must be told `sign`, or the flood did not reach what it was meant to.
    async fn flood(&self, requests: usize, script: &str, sign: &str) {
        let abuse = async {
            let run = async |request: usize| self.run(&script.replace("OWN", &request.to_string())).await;
            let outcomes = format!("{:?}", join_all((0..requests).map(run)).await);
            assert!(
                outcomes.contains(sign) && !outcomes.contains("Mistake"),
                "{outcomes:.3000} for {script}"
            );
        };
        self.endure(&format!("{script:.60?}"), abuse).await;
    }
}

fn key(name: &str) -> String {
    format!(r#"{{"path": [{{"kind": "Item", "id": {{"Name": "{name}"}}}}]}}"#)
}

fn upsert(name: &str, value: &str) -> String {
    let field = format!(r#"{{"name": "a", "indexed": false, "meaning": 0, "value": {value}}}"#);
    format!(r#"{{"action": "Upsert", "key": {}, "fields": [{field}], "transforms": []}}"#, key(name))
}

fn fetch(path: &str, body: &str) -> String {
    let rest = format!(r#""headers": [], "body": [{body}], "follows_redirects": false"#);
    format!(r#"fetch.send [{{"method": "POST", "url": "http://REMOTE/{path}", {rest}}}]"#)
}

#[tokio::test]
async fn endless_handles_end_at_a_limit() {
    let victim = Victim::start().await;
    let wasi = ["timer [1]", "list [0]", "header [60000]", "request [1000000]", "response [4096]"];
    for call in wasi {
        victim.flood(AT_ONCE, &format!("1000000 wasi.{call}\n{LINGER}"), "Err(50").await;
    }
    let platform = [
        (r#"datastore.begin ["ReadWrite"]"#.into(), "16 transactions"),
        (r#"blobs.create ["text/plain", null]"#.into(), "Err(503)"),
        (fetch("hang", ""), "Err(503)"),
    ];
    for (call, sign) in platform {
        victim.flood(AT_ONCE, &format!("1000000 {call}\n{LINGER}"), sign).await;
    }
}

#[tokio::test]
async fn arguments_that_cost_the_guest_nothing_are_not_copied_without_bound() {
    let victim = Victim::start().await;
    let (keys, many) = (r#"{"count": 1000, "bytes": 40000}"#, r#"{"count": 100000, "bytes": 100000}"#);
    let calls = [
        format!("blobs.describe [{keys}]"),
        format!("blobs.delete [{keys}]"),
        format!(r#"memcache.get ["", {keys}]"#),
        format!(r#"memcache.delete ["", {keys}, 0]"#),
        format!(r#"tasks.delete ["pull", {keys}]"#),
        format!(r#"datastore.lookup [[{}], {{"count": 20000, "bytes": 1500}}, null]"#, key("a")),
    ];
    for call in calls {
        victim.flood(AT_ONCE, &call, "Ok(").await;
    }
    victim.flood(AT_ONCE, &format!("blobs.describe [{many}]"), "Err(500)").await;
}

#[tokio::test]
async fn answers_that_are_far_larger_than_their_questions_count() {
    let victim = Victim::start().await;
    let cell = r#"{"Set": [{"family": "f", "qualifier": [#]}, null, [<1000000,7>]]}"#;
    let fill = format!(
        r#"memcache.store ["", [{{"key": "x", "value": [<1000000,7>], "flags": 0, "expiry": "Never", "policy": "Set"}}]]
        datastore.commit [[{}], null]
        tables.create ["t", {{"families": [{{"name": "f", "rule": []}}], "has_microseconds": false}}, []]
        30 tables.write ["t", [{{"key": [1], "mutations": [{cell}]}}]]
        blobs.create ["text/plain", null]
        8 blobs.write [1, [<1000000,7>]]
        blobs.finish [1]"#,
        upsert("large", r#"{"Text": "<1000000*x>"}"#)
    );
    let filled = victim.run(&fill).await.unwrap();
    assert!(filled.lines().all(|line| line.starts_with("Ok(")), "{filled}");
    let blob = filled.rsplit_once("key: ").unwrap().1.split_once(',').unwrap().0;
    let calls = [
        r#"memcache.get ["", {"count": 30, "bytes": 1}]"#.into(),
        format!("datastore.lookup [[<1000,{}>], null, null]", key("large")),
        r#"tables.read ["t", {"ranges": [{"start": []}], "filter": [], "is_reversed": false}]"#.into(),
        format!("blobs.read [{blob}, 0, 4000000000]"),
    ];
    for call in calls {
        victim.flood(AT_ONCE, &format!("{call}\n{LINGER}"), "Err(503)").await;
    }
}

#[tokio::test]
async fn transactions_that_are_never_finished_hold_nothing_afterwards() {
    let victim = Victim::start().await;
    let begin = r#"datastore.begin ["ReadWrite"]"#;
    let hoard =
        format!("{begin}\n100 datastore.lookup [[<1000,{}>], null, 1]\n{LINGER}", key("OWN-#-@-<1000*x>"));
    victim.flood(32, &hoard, "Err(503)").await;
    let lock = format!("{begin}\ndatastore.lookup [[{}], null, 1]", key("a"));
    // The second ending is a trap.
    for (ending, sign) in [("", "Ok("), ("response-stream.finish", "Err(500)"), (LINGER, "Ok(")] {
        victim.flood(AT_ONCE, &format!("{lock}\n{ending}"), sign).await;
        let write = format!("datastore.commit [[{}], null]", upsert("a", r#""Null""#));
        assert!(victim.run(&write).await.unwrap().starts_with("Ok("));
    }
}

#[tokio::test]
async fn floods_of_logs_tasks_mail_and_fetches_leave_room_for_the_neighbour() {
    let victim = Victim::start().await;
    let task = r#"{"queue": "default", "due": {"After": 0}, "namespace": "", "payload": [], "work":
        {"Push": {"method": "POST", "path": "/", "headers": []}}}"#
        .replace('\n', " ");
    let mail =
        r#"{"to": [{"name": "", "address": "kim\u0040example.com"}], "cc": [], "bcc": [], "reply_to": [],
        "subject": "a", "text": "<100000*x>", "attachments": [], "headers": []}"#
            .replace('\n', " ");
    victim.flood(AT_ONCE, r#"500 log.write ["Error", "<16000*x>"]"#, "()").await;
    victim.flood(AT_ONCE, "2000 wasi.print-zeros [4096]", "Ok(())").await;
    victim.flood(AT_ONCE, &format!("5 tasks.add [[<100,{task}>], null]"), "Ok([Some").await;
    victim.flood(AT_ONCE, &format!("5 mail.send [{mail}]"), r#"Ok(\""#).await;
    victim.flood(AT_ONCE, &format!("500 {}\n{LINGER}", fetch("flood", "")), "Err(503)").await;
    victim.flood(AT_ONCE, &format!("500 {}\n{LINGER}", fetch("hang", "<100000,7>")), "Err(503)").await;
    assert_has(victim.node.gale("logs --text allowance").await.unwrap(), "entries were dropped");
}
