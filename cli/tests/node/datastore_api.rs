//! Google's Datastore API: its transports, its answers and its refusals.

use futures_util::future::join_all;
use gale_wire::proto::datastore_client::DatastoreClient;
use gale_wire::{Code, PROTOBUF, RpcStatus, proto};
use prost::Message;
use serde_json::{Value, json};

use crate::support::datastore::*;
use crate::support::*;

fn message<T: Message + Default>(name: &str, json: Value) -> T {
    T::decode(&*gale_wire::json::to_protobuf(name, json.to_string().as_bytes()).unwrap()).unwrap()
}

#[tokio::test]
async fn one_port_gives_the_same_answers_and_errors_in_three_transports() {
    let emulator = Emulator::start(&[]).await;
    emulator.put([json!({"key": key("A", 1), "properties": every_type("test")})]).await;
    assert_eq!(emulator.get(key("A", 1)).await.unwrap()["properties"], every_type("test"));

    let mut grpc = DatastoreClient::new(
        tonic::transport::Endpoint::new(emulator.url.clone()).unwrap().connect().await.unwrap(),
    );
    let post = async |method, body: Vec<u8>| {
        let response =
            emulator.request(method).header("content-type", PROTOBUF).body(body).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], PROTOBUF);
        (response.status(), response.bytes().await.unwrap())
    };
    let lookup = json!({"projectId": "test", "keys": [key("A", 1)]});
    let request: proto::LookupRequest = message("LookupRequest", lookup.clone());
    let answers = [
        message("LookupResponse", emulator.call("lookup", lookup).await.unwrap()),
        proto::LookupResponse::decode(post("lookup", request.encode_to_vec()).await.1).unwrap(),
        grpc.lookup(request).await.unwrap().into_inner(),
    ];
    // As bytes, since NaN equals nothing.
    let found = answers.map(|answer| answer.found[0].encode_to_vec());
    assert!(found[0] == found[1] && found[1] == found[2]);

    let again = json!({"projectId": "test", "mode": "NON_TRANSACTIONAL", "mutations": [{"insert": entity("A", 1, &[])}]});
    let request: proto::CommitRequest = message("CommitRequest", again.clone());
    let (status, body) = post("commit", request.encode_to_vec()).await;
    let (over_http, over_grpc) = (RpcStatus::decode(body).unwrap(), grpc.commit(request).await.unwrap_err());
    assert_eq!(
        (status.as_u16(), over_http.code.into(), over_grpc.code()),
        (409, Code::AlreadyExists, Code::AlreadyExists)
    );
    assert_eq!(over_http.message, over_grpc.message());
    assert_eq!(
        emulator.call("commit", again).await,
        Err(format!("409 ALREADY_EXISTS: {}", over_http.message))
    );
}

#[tokio::test]
async fn a_batch_says_truly_how_it_ended() {
    let emulator = Emulator::start(&[]).await;
    emulator.put((1..=3).map(|n| entity("A", n, &[("n", n)]))).await;
    let all = emulator.gql("SELECT * FROM A LIMIT 10").await.unwrap();
    assert_eq!((ids_in(&all), &all["moreResults"]), (vec![1, 2, 3], &json!("NO_MORE_RESULTS")));
    assert_eq!(
        emulator.gql("SELECT * FROM A LIMIT 2").await.unwrap()["moreResults"],
        "MORE_RESULTS_AFTER_LIMIT"
    );
    let until = json!({"kind": [{"name": "A"}], "endCursor": all["entityResults"][0]["cursor"]});
    let first = emulator.call("runQuery", json!({"query": until})).await.unwrap()["batch"].take();
    assert_eq!((ids_in(&first), &first["moreResults"]), (vec![1], &json!("MORE_RESULTS_AFTER_CURSOR")));

    let none = emulator.gql("SELECT * FROM Empty LIMIT 1").await.unwrap();
    assert!(ids_in(&none).is_empty() && none["endCursor"].is_string(), "{none}");
}

#[tokio::test]
async fn negations_lists_and_projections_give_their_rows() {
    let emulator = Emulator::start(&[]).await;
    emulator.put((1..=3).map(|n| entity("A", n, &[("n", n)]))).await;
    assert_eq!(emulator.ids("SELECT * FROM A WHERE n != 2").await, Ok(vec![1, 3]));
    assert_eq!(emulator.ids("SELECT * FROM A WHERE n IN ARRAY(1, 3)").await, Ok(vec![1, 3]));
    assert_eq!(emulator.ids("SELECT * FROM A WHERE n NOT IN ARRAY(1, 3)").await, Ok(vec![2]));

    let values = [1, 2, 3].map(|n| json!({"integerValue": n}));
    let properties =
        json!({"a": {"arrayValue": {"values": values}}, "at": {"timestampValue": "1970-01-01T00:00:01Z"}});
    emulator.put([json!({"key": key("B", 7), "properties": properties})]).await;
    assert_eq!(emulator.ids("SELECT a FROM B").await, Ok(vec![7, 7, 7]));
    let projected = emulator.gql("SELECT at FROM B").await.unwrap();
    assert_eq!(
        projected["entityResults"][0]["entity"]["properties"]["at"],
        json!({"integerValue": "1000000", "meaning": 18})
    );
    let among =
        json!({"arrayValue": {"values": [projected["entityResults"][0]["entity"]["properties"]["at"]]}});
    let filter = json!({"propertyFilter": {"property": {"name": "at"}, "op": "IN", "value": among}});
    let answer =
        emulator.call("runQuery", json!({"query": {"kind": [{"name": "B"}], "filter": filter}})).await;
    assert_eq!(ids_in(&answer.unwrap()["batch"]), [7]);
    assert_eq!(
        emulator.ids("SELECT * FROM B WHERE at < DATETIME('9999-12-31T23:59:59Z')").await,
        Ok(vec![7])
    );
}

#[tokio::test]
async fn a_long_offset_is_used_up_as_clients_resume() {
    let emulator = Emulator::start(&[]).await;
    emulator.put((1..=1100).map(|id| entity("A", id, &[]))).await;
    let gql = json!({"queryString": "SELECT * FROM A LIMIT 1 OFFSET 1005", "allowLiterals": true});
    let Value::Object(mut answer) = emulator.call("runQuery", json!({"gqlQuery": gql})).await.unwrap() else {
        panic!()
    };
    let (mut query, first) = (answer.remove("query").unwrap(), &answer["batch"]);
    assert_eq!(
        (ids_in(first), &first["skippedResults"], &first["moreResults"]),
        (vec![], &json!(1000), &json!("NOT_FINISHED"))
    );
    (query["startCursor"], query["offset"]) = (first["endCursor"].clone(), json!(5));
    assert_eq!(ids_in(&emulator.call("runQuery", json!({"query": query})).await.unwrap()["batch"]), [1006]);
}

#[tokio::test]
async fn of_ten_concurrent_increments_each_counts_or_is_aborted() {
    let emulator = Emulator::start(&[]).await;
    emulator.put([entity("Counter", 1, &[("n", 0)])]).await;
    let count_in =
        |entity: &Value| entity["properties"]["n"]["integerValue"].as_str().unwrap().parse::<i64>().unwrap();
    let increment = async |_| {
        let read = json!({"keys": [key("Counter", 1)], "readOptions": {"newTransaction": {}}});
        let answer = emulator.call("lookup", read).await?;
        let update = entity("Counter", 1, &[("n", count_in(&answer["found"][0]["entity"]) + 1)]);
        emulator
            .call("commit", json!({"transaction": answer["transaction"], "mutations": [{"update": update}]}))
            .await
    };
    let refusals: Vec<_> =
        join_all((0..10).map(increment)).await.into_iter().filter_map(Result::err).collect();
    refusals.iter().for_each(|refusal| assert_has(refusal, "409 ABORTED"));
    assert!(refusals.len() < 10);
    assert_eq!(count_in(&emulator.get(key("Counter", 1)).await.unwrap()), 10 - refusals.len() as i64);
}

#[tokio::test]
async fn conditions_masks_transforms_and_the_past_work_over_the_wire() {
    let emulator = Emulator::start(&[]).await;
    let first =
        emulator.commit([json!({"insert": entity("A", 1, &[("a", 1), ("b", 1), ("c", 1)])})]).await.unwrap();
    let version = &first["mutationResults"][0]["version"];
    let edit = json!({
        "update": entity("A", 1, &[("a", 2), ("c", 9)]),
        "baseVersion": version,
        "propertyMask": {"paths": ["a", "b"]},
        "propertyTransforms": [{"property": "c", "increment": {"integerValue": "4"}}],
    });
    let edited = emulator.commit([edit.clone()]).await.unwrap();
    assert_eq!(edited["mutationResults"][0]["transformResults"], json!([{"integerValue": "5"}]));
    assert_eq!(emulator.commit([edit]).await.unwrap()["mutationResults"][0]["conflictDetected"], true);
    assert_eq!(
        emulator.get(key("A", 1)).await.unwrap()["properties"],
        entity("A", 1, &[("a", 2), ("c", 5)])["properties"]
    );

    let then = json!({"keys": [key("A", 1)], "readOptions": {"readTime": first["commitTime"]}, "propertyMask": {"paths": ["b"]}});
    let found = emulator.call("lookup", then).await.unwrap()["found"][0].take();
    assert_eq!(
        (&found["version"], &found["entity"]["properties"]),
        (version, &json!({"b": {"integerValue": "1"}}))
    );
}

#[tokio::test]
async fn a_commit_past_a_limit_names_the_cause_and_writes_nothing() {
    let emulator = Emulator::start(&[]).await;
    let with = |value: Value| json!({"upsert": {"key": key("A", 2), "properties": {"culprit": value}}});
    let keyed = |key: Value| json!({"upsert": {"key": key}});
    let unindexed = |size| json!({"stringValue": "x".repeat(size), "excludeFromIndexes": true});
    let array = |values: Vec<Value>| json!({"arrayValue": {"values": values}});
    let embedding = |value: Value| json!({"entityValue": {"properties": {"inner": value}}});
    let nested = (0..21).fold(
        json!({"nullValue": null}),
        |inner, _| json!({"entityValue": {"properties": {"culprit": inner}}}),
    );
    let transform = json!({"property": "n", "increment": {"integerValue": "1"}});
    let cases = [
        (with(json!({"stringValue": "x".repeat(1501)})), "`culprit` has 1501 bytes"),
        (with(unindexed(1_048_488)), "`culprit` has 1048488 bytes"),
        (with(array(vec![unindexed(600_000); 2])), "the entity A(2) has"),
        (
            with(array(vec![json!({"nullValue": null, "excludeFromIndexes": true}); 140_000])),
            "the entity A(2) has",
        ),
        (with(nested), "culprit.culprit` is nested"),
        (with(embedding(json!({"stringValue": "x".repeat(1501)}))), "`culprit.inner` has 1501 bytes"),
        (with(embedding(json!({}))), "in `culprit`, the property `inner` has no value"),
        (with(array(vec![array(vec![])])), "`culprit` holds an array"),
        (
            with(json!({"arrayValue": {"values": [{"nullValue": null}]}, "excludeFromIndexes": true})),
            "`culprit`",
        ),
        (with(array((0..20_001).map(|n| json!({"integerValue": n})).collect())), "A(2)"),
        (with(json!({"geoPointValue": {"latitude": 91}})), "`culprit`"),
        (with(json!({})), "`culprit`"),
        (
            json!({"upsert": {"key": key("A", 2), "properties": {"__a__": {"nullValue": null}}}}),
            "`__a__` is reserved",
        ),
        (json!({"upsert": entity("A", 2, &[]), "propertyTransforms": vec![transform; 501]}), "A(2)"),
        (keyed(key("A", 0)), "must not be zero"),
        (keyed(key(&"k".repeat(1501), 1)), "kkk` has 1501 bytes"),
        (keyed(json!({"path": vec![json!({"kind": "A", "id": 1}); 101]})), "1 to 100 elements"),
        (keyed(json!({"path": vec![json!({"kind": "A", "name": "n".repeat(1500)}); 5]})), "6144 bytes"),
        (keyed(json!({"partitionId": {"namespaceId": "a b"}, "path": [{"kind": "A"}]})), "namespace `a b`"),
        (keyed(json!({"partitionId": {"projectId": "other"}, "path": [{"kind": "A"}]})), "other"),
        (json!({"delete": {"path": [{"kind": "A"}]}}), "has no id"),
        (json!({"insert": entity("A", 1, &[])}), "A(1)"),
    ];
    for (mutation, cause) in cases {
        let refusal =
            emulator.commit([json!({"upsert": entity("A", 1, &[])}), mutation]).await.expect_err(cause);
        assert_has(&refusal, "400 INVALID_ARGUMENT");
        assert_has(&refusal, cause);
    }
    let missing =
        emulator.commit([json!({"upsert": entity("A", 1, &[])}), json!({"update": entity("A", 2, &[])})]);
    assert_has(missing.await.unwrap_err(), "404 NOT_FOUND: the entity A(2)");
    assert_eq!(emulator.ids("SELECT *").await, Ok(vec![]));
}

#[tokio::test]
async fn a_request_that_is_malformed_huge_or_deep_is_refused() {
    let emulator = Emulator::start(&[]).await;
    let read_only =
        emulator.call("beginTransaction", json!({"transactionOptions": {"readOnly": {}}})).await.unwrap();
    let gql = |text: &str| json!({"gqlQuery": {"queryString": text, "allowLiterals": true}});
    let cases = [
        ("lookup", json!({"keys": vec![key("A", 1); 1001]}), "1000"),
        ("lookup", json!({"kees": []}), "kees"),
        ("lookup", json!({"databaseId": "(default)", "keys": [key("A", 1)]}), "(default)"),
        (
            "lookup",
            json!({"keys": [key("A", 1)], "readOptions": {"readTime": "2020-01-01T00:00:00Z"}}),
            "hour",
        ),
        ("commit", json!({"transaction": "AAAA"}), "transaction"),
        (
            "commit",
            json!({"transaction": read_only["transaction"], "mutations": [{"delete": key("A", 1)}]}),
            "read-only",
        ),
        ("commit", json!({"singleUseTransaction": {}, "mutations": vec![json!({}); 200_000]}), "100000"),
        ("runQuery", json!({"query": {"kind": [{"name": "A"}], "startCursor": "AAAA"}}), "cursor"),
        ("runQuery", gql("SELECT *\nFROM A WHERE n ~ 1"), "line 2, column 16"),
        ("runQuery", gql(&format!("SELECT * FROM A WHERE {}", "(".repeat(100_000))), "nest"),
    ];
    for (method, body, cause) in cases {
        let refusal = emulator.call(method, body).await.expect_err(cause);
        assert_has(&refusal, "400 INVALID_ARGUMENT");
        assert_has(&refusal, cause);
    }
    let deep_filter = r#"{"compositeFilter": {"filters": ["#.repeat(100_000);
    let bodies = [
        (format!(r#"{{"query": {{"filter": {deep_filter}"#), "recursion limit"),
        (" ".repeat(21 << 20), "at most 20 MiB"),
    ];
    for (body, cause) in bodies {
        assert_has(outcome(emulator.request("runQuery").body(body)).await.unwrap_err(), cause);
    }
    let refusal_of = async |body: Vec<u8>| {
        let response =
            emulator.request("runQuery").header("content-type", PROTOBUF).body(body).send().await.unwrap();
        RpcStatus::decode(response.bytes().await.unwrap()).unwrap().message
    };
    let wrap = |inner: Vec<u8>, tag| {
        let mut outer = Vec::new();
        prost::encoding::bytes::encode(tag, &inner, &mut outer);
        outer
    };
    // The numbers of `filters`, `composite_filter`, `filter` and `query`.
    let deep = [2, 1].repeat(1000).into_iter().chain([4, 3]).fold(Vec::new(), wrap);
    assert_has(refusal_of(deep).await, "nested too deeply");
    let empty_filters = wrap(Vec::new(), 2).repeat(2_000_000);
    assert_has(refusal_of([1, 4, 3].into_iter().fold(empty_filters, wrap)).await, "at most 1500000 values");
    let body = format!(r#"{{"query": {{"order": [{}{{}}]}}}}"#, "{},".repeat(2_000_000));
    assert_has(outcome(emulator.request("runQuery").body(body)).await.unwrap_err(), "at most 1500000 values");
    assert_has(refusal_of(vec![0; 11 << 20]).await, "at most 10 MiB");
    assert_has(emulator.call("export", json!({})).await.unwrap_err(), "404 NOT_FOUND");
}

#[tokio::test]
async fn a_node_serves_an_apps_own_data_to_the_holder_of_its_token() {
    let node = Node::serving("", App::of("probe", "")).await;
    node.deploy("other", &App::of("plain", ""), &[]).await.unwrap();
    let counter = json!({"path": [{"kind": "Counter", "name": "counter"}]});
    node.api("app").put([json!({"key": counter, "properties": {"value": {"integerValue": "41"}}})]).await;
    assert_eq!(node.json("app/data/increment").await, 42);
    assert_eq!(
        node.api("app").get(counter.clone()).await.unwrap()["properties"]["value"]["integerValue"],
        "42"
    );
    assert_eq!(node.api("other").get(counter).await, None);
    assert_has(node.api("absent").gql("SELECT *").await.unwrap_err(), "404 NOT_FOUND");

    for (url, token) in [&node.api_url, &node.admin_url]
        .into_iter()
        .flat_map(|url| [(url, None), (url, Some("wrong".into()))])
    {
        let stranger = Api { url: url.clone(), token, ..node.api("app") };
        assert_has(stranger.gql("SELECT *").await.unwrap_err(), "401 UNAUTHENTICATED");
    }
    let mut grpc = DatastoreClient::new(
        tonic::transport::Endpoint::new(node.api_url.clone()).unwrap().connect().await.unwrap(),
    );
    let begin = || {
        tonic::Request::new(proto::BeginTransactionRequest { project_id: "app".into(), ..Default::default() })
    };
    assert_eq!(grpc.begin_transaction(begin()).await.unwrap_err().code(), Code::Unauthenticated);
    let mut request = begin();
    request.metadata_mut().insert("authorization", format!("Bearer {}", node.token.trim()).parse().unwrap());
    grpc.begin_transaction(request).await.unwrap();

    let reset =
        node.http.post(format!("{}/reset", node.api_url)).bearer_auth(&node.token).send().await.unwrap();
    assert_eq!((reset.status().as_u16(), node.json("app/data/counter").await), (404, json!(42)));
}
