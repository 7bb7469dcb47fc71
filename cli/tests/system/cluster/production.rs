//! Releases, backups, traces, secrets and TLS, across nodes.

use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use reqwest::Method;
use serde_json::{Value, json};

use super::bank::Bank;
use super::bucket::start_minio;
use super::client::{APP, Client};
use super::rig::Rig;
use crate::peers::{free_port, make_certificates};
use crate::support::traffic::Traffic;
use crate::support::*;

#[tokio::test]
async fn backups_during_transfers_restore_to_a_consistent_total_on_an_installation_of_another_size() {
    let rig = Rig::start(1, "tablet_size = '256 KiB'").await;
    let address = format!("{}:{}", rig.switch.address, free_port());
    let _minio = start_minio(&rig, &address).await;
    let with_bucket = async |node: &Remote, line: &str| {
        let mut command = node.command(&Vec::from_iter(line.split(' ')));
        command.envs([("AWS_ACCESS_KEY_ID", "gale"), ("AWS_SECRET_ACCESS_KEY", "password")]);
        run(command.env("AWS_ENDPOINT_URL", format!("http://{address}"))).await
    };
    let (bank, is_over, transfers) = (Bank::default(), AtomicBool::new(false), AtomicUsize::new(0));
    let keep_transferring = async |node: usize| {
        let (client, mut random) = (rig.client(node), fastrand::Rng::with_seed(node as u64));
        while !is_over.load(Relaxed) {
            transfers.fetch_add(bank.transfer(&client, &mut random).await.is_ok().into(), Relaxed);
        }
    };
    let back_up = async {
        let mut floors = Vec::new();
        for round in 0..3 {
            let floor = transfers.load(Relaxed) + 100;
            eventually("transfers go on", async || (transfers.load(Relaxed) >= floor).then_some(())).await;
            with_bucket(&rig.remote(round), &format!("backup --all s3://chunks/backups/{round}"))
                .await
                .unwrap();
            floors.push(floor);
        }
        is_over.store(true, Relaxed);
        floors
    };
    let (floors, ..) =
        tokio::join!(back_up, keep_transferring(0), keep_transferring(1), keep_transferring(2));
    bank.check_the_books(&rig.client(0)).await;

    let alone = Node::start().await;
    for (round, floor) in floors.into_iter().enumerate() {
        with_bucket(&alone, &format!("restore --all --overwrite s3://chunks/backups/{round}")).await.unwrap();
        assert!(bank.check_a_snapshot(&Client(alone.remote.clone())).await >= floor);
    }
    assert_eq!(alone.text("app/").await, "served");
    assert_has(
        with_bucket(&alone, "restore s3://chunks/absent").await.unwrap_err(),
        "cannot read s3://chunks/absent",
    );

    let file = rig.home.path().join("back").display().to_string();
    alone.run(&format!("backup --all {file}")).await.unwrap();
    rig.gale(1, &format!("restore --all --overwrite {file}")).await.unwrap();
    assert_eq!(
        bank.check_a_snapshot(&rig.client(2)).await,
        bank.check_a_snapshot(&Client(alone.remote.clone())).await
    );
}

#[tokio::test]
async fn every_node_follows_releases_secrets_and_quotas_and_one_trace_crosses_all_three() {
    let rig = Rig::start(1, "").await;
    let nodes = [0, 1, 2].map(|node| rig.remote(node));
    assert_has(rig.log(0), "--admin-listen 0.0.0.0:8000 cross the network in the clear");
    let app = App::of("probe", "automatic_scaling: {max_instances: 1}");
    nodes[0].deploy(APP, &app, &["--version", "v1"]).await.unwrap();
    nodes[1].deploy(APP, &app, &["--version", "v2", "--no-promote"]).await.unwrap();
    let traffic = Traffic::to([nodes.clone(), nodes.clone()].concat(), Method::POST, "app/echo");
    for (node, (line, version)) in
        nodes.iter().cycle().zip([("promote v2", "v2"), ("rollback", "v1")].repeat(2))
    {
        traffic.until_more_answers().await;
        node.gale(line).await.unwrap();
        for node in &nodes {
            assert_eq!(node.text("app/").await, version);
        }
    }
    nodes[2].gale("secrets set KEY=hQ7-zx91LmPw4Rk0vB8e").await.unwrap();
    for node in &nodes {
        assert_eq!(node.text("app/env/KEY").await, "hQ7-zx91LmPw4Rk0vB8e");
    }
    traffic.assert_none_failed().await;
    assert!(!admin::is_on_disk(rig.home.path(), "hQ7-zx91LmPw4Rk0vB8e"));

    let is_alone = async || {
        Some(nodes[0].instances(APP).await)
            .filter(|all| all.iter().filter(|it| it["version"] == "v1").count() == 1)
    };
    let instances = eventually("v1 has one instance", is_alone).await;
    let host = &instances.iter().find(|it| it["version"] == "v1").unwrap()["node"];
    let (front, trace) =
        ((0..3).find(|node| *host != rig.address(*node)).unwrap(), "4bf92f3577b34da6a3ce929d0e0e4736");
    let request = nodes[front]
        .request(Method::POST, "app/tasks/add")
        .header("traceparent", format!("00-{trace}-00f067aa0ba902b7-01"));
    request.json(&json!([{"path": "/work"}])).send().await.unwrap().error_for_status().unwrap();
    let is_whole = |spans: &Vec<Value>| {
        spans.iter().any(|span| span["name"] == "POST /work")
            && spans.iter().filter(|span| span["depth"] == 0).count() == 1
    };
    let spans = eventually("the trace is one tree", async || {
        Some(nodes[2].listing(&format!("traces show {trace}")).await).filter(is_whole)
    })
    .await;
    let nodes_of = |name| {
        BTreeSet::from_iter(
            spans.iter().filter(|span| span["name"] == name).map(|span| span["node"].to_string()),
        )
    };
    assert_eq!(
        (&spans[0]["node"], nodes_of("sandbox")),
        (&json!(rig.address(front)), [host.to_string()].into())
    );
    assert_eq!(nodes_of("chunkserver.write").len(), 3, "{spans:?}");

    nodes[0].gale("quotas set --cpu 1ms").await.unwrap();
    for node in &nodes {
        eventually("the node has heard of the time spent", async || {
            (node.get("app/").await.status() == 503).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn a_node_with_a_certificate_takes_no_token_in_the_clear_from_another_machine() {
    let mut rig = Rig::without_nodes(1).await;
    let (folder, host) = (rig.home.path().to_owned(), rig.nodes[0].machine.address_for_clients.clone());
    make_certificates(&folder).await;
    crate::https::issue(&folder, "node", &format!("IP:{host}")).await;
    fs::write(
        folder.join("gale.toml"),
        "https = true\n[[certificates]]\ncertificate = 'node.pem'\nkey = 'node.key'",
    )
    .unwrap();
    rig.launch_as(0, rig.serve_alone(0));
    rig.until_serving(0).await;
    let node = rig.remote(0);
    assert_has(node.run("apps list").await.unwrap_err(), "only over TLS");
    assert_has(node.api(APP).gql("SELECT *").await.unwrap_err(), "only over TLS");
    let secure = Remote { admin_url: format!("https://{host}:8000"), ..node.clone() };
    let (app, mut deploy) = (App::of("probe", ""), secure.command(&["deploy", "--app", APP]));
    run(deploy.arg(app.0.path()).env("SSL_CERT_FILE", folder.join("ca.pem"))).await.unwrap();

    // Nor is that machine believed as a proxy.
    let claims = node
        .request(Method::GET, "app/headers")
        .header("x-forwarded-for", "192.0.2.1")
        .header("x-forwarded-proto", "https");
    let headers = claims.send().await.unwrap().text().await.unwrap();
    assert!(headers.contains("x-appengine-https: off") && !headers.contains("192.0.2.1"), "{headers}");
    assert!(rig.log(0).contains("`trusted_proxies`") && !rig.log(0).contains("in the clear"));
}
