//! A request that comes to a node without an instance, and services that any node reaches.

use reqwest::Method;
use serde_json::{Value, json};

use super::rig::Rig;
use crate::peers::{Peer, free_port};
use crate::support::services::PASSWORD;
use crate::support::visitor::Visitor;
use crate::support::*;

#[tokio::test]
async fn a_forwarded_request_is_like_any_other_and_is_repeated_only_if_that_is_safe() {
    let mut rig = Rig::start(1, "request_body = '4 MiB'").await;
    let single = "request_timeout: 1h\nautomatic_scaling: {min_instances: 1, max_instances: 1, max_concurrent_requests: 2}";
    rig.remote(0).deploy("app", &App::of("probe", single), &[]).await.unwrap();
    let place = rig.remote(0).until_instances("app", 1).await[0]["node"].clone();
    let host = (0..3).find(|&node| place == rig.address(node)).unwrap();
    let [front, third] = [1, 2].map(|step| rig.remote((host + step) % 3));

    let request = front.request(Method::GET, "app/headers").header("x-a", "1").header("x-a", "2");
    let answer = request.header("x-appengine-cron", "true").send().await.unwrap();
    assert_eq!(answer.headers().get_all("set-cookie").iter().count(), 2);
    let seen = answer.text().await.unwrap();
    assert!(seen.contains("x-appengine-user-ip: 10.") && !seen.contains("x-appengine-cron"), "{seen}");
    third.users(&["add", "kim@a.example"], PASSWORD).await.unwrap();
    let mut visitor =
        Visitor { node: front.address, ..Visitor::signed_in(&third, "app", "kim@a.example").await };
    assert_eq!(visitor.user_at("app").await.unwrap().0, "kim@a.example");

    for size in [0, 1000, 300_000, 3_000_000] {
        assert_eq!(front.text(&format!("app/text/{size}")).await.len(), size);
        let sent: Vec<_> = (0..size).map(|place| (place % 251) as u8).collect();
        let echo = front.request(Method::POST, "app/echo").body(sent.clone()).send().await.unwrap();
        assert!(echo.bytes().await.unwrap() == sent, "{size}");
    }
    let mut wire = front.begin("POST /echo", "Transfer-Encoding: chunked\r\n").await;
    for word in ["first", "other"] {
        wire.send(&format!("5\r\n{word}\r\n")).await;
        wire.until(word).await;
    }
    wire.send("not a chunk\r\n").await;
    assert!(!wire.until_closed().await.ends_with("0\r\n\r\n"), "a broken request must not look whole");
    assert!(front.get("app/short").await.bytes().await.is_err());
    assert_eq!(front.get("app/panic").await.status(), 500);
    // There are two seats, so each client that leaves must free one.
    for _ in 0..5 {
        drop(front.occupy("/endless").await);
    }
    front.text("app/log/from-the-host").await;
    let log = third.logs("app").await;
    ["from-the-host", "GET /panic 500", "the probe gives up"].iter().for_each(|line| assert_has(&log, line));
    assert_eq!(third.instances("app").await.len(), 1);

    let nap = async |method: Method| {
        front.request(method.clone(), &format!("app/nap/{method}")).send().await.unwrap().status()
    };
    let kill = async {
        let both_nap = async || (third.logs("app").await.matches(" naps").count() == 2).then_some(());
        eventually("both requests run", both_nap).await;
        rig.kill(host).await;
    };
    let (get, post, ()) = tokio::join!(nap(Method::GET), nap(Method::POST), kill);
    assert_eq!([get, post], [200, 502]);
}

#[tokio::test]
async fn memcache_queues_and_mail_are_one_across_the_nodes_and_outlive_each() {
    let (mut rig, port) = (Rig::without_nodes(1).await, free_port());
    rig.start_three(&format!("[mail]\nrelay = '{}:{port}'\ntls = 'none'", rig.switch.address)).await;
    rig.remote(0)
        .deploy("app", &App::of("probe", "automatic_scaling: {min_instances: 3}"), &[])
        .await
        .unwrap();
    for name in ["operations", "computing", "limits"] {
        let status = rig.remote(1).get(&format!("app/cache/{name}")).await.status();
        assert!(status == 200, "{name}: {}", rig.remote(1).logs("app").await);
    }
    let nodes = [0, 1, 2].map(|node| rig.remote(node));
    let add = async |turn: usize| nodes[turn % 3].json("app/cache/swap").await.as_u64().unwrap();
    let mut seen = futures_util::future::join_all((0..24).map(add)).await;
    seen.sort();
    assert_eq!(seen, Vec::from_iter(1..=24));

    // Whichever node owns the queue or the mail, it dies in one of the rounds.
    for victim in 0..3 {
        let (before, after) = (&nodes[victim], &nodes[(victim + 1) % 3]);
        before.send_mail(json!({"to": ["zoe@a.example"], "subject": victim.to_string()})).await.unwrap();
        before.add_task(json!({"path": format!("/marks/{victim}"), "delay_ms": 2000})).await;
        rig.kill(victim).await;
        let mut relay =
            Peer::start("relay.py", &[&port.to_string(), "none", &rig.switch.address], rig.home.path()).await;
        let message: Value = serde_json::from_str(&relay.next_line().await).unwrap();
        assert_eq!(message["subject"], victim.to_string());
        let is_sent = async || {
            after.mail_list().await.iter().all(|mail| mail["recipients"][0]["state"] == "sent").then_some(())
        };
        eventually("the mail is recorded as sent", is_sent).await;
        let has_run = async || (after.json("app/marks").await.as_array()?.len() == victim + 1).then_some(());
        eventually("the task has run", has_run).await;
        rig.launch(victim);
        rig.until_whole().await;
        after.text(&format!("app/cache/set/{victim}")).await;
        assert_eq!(before.text(&format!("app/cache/get/{victim}")).await, "kept");
    }
}
