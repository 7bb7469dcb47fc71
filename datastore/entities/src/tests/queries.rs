use super::*;

async fn all_pages(database: &Database, mut query: Query) -> Vec<i64> {
    let mut found = Vec::new();
    loop {
        let results = database.query(&query).await.unwrap();
        assert!(found.is_empty() || !results.rows.is_empty(), "a page was promised");
        found.extend(ids(&results));
        if results.more == More::None {
            return found;
        }
        query.after = Some(results.cursor.clone());
    }
}

#[tokio::test]
async fn more_is_promised_only_if_there_is_more() {
    let database = database().await;
    let with_limit = async |limit| database.query(&Query { limit: Some(limit), ..items() }).await.unwrap();
    let empty = with_limit(1).await;
    assert_eq!((ids(&empty), empty.more), (vec![], More::None));

    database.commit(vec![set(1, 1), set(2, 2), set(3, 3), set(4, 4)]).await.unwrap();
    database.commit(vec![Mutation::delete(key(4))]).await.unwrap();
    for (limit, more) in [(0, More::AfterLimit), (2, More::AfterLimit), (3, More::None), (10, More::None)] {
        let results = with_limit(limit).await;
        assert_eq!((results.rows.len(), results.more), (limit.min(3) as usize, more));
    }
    assert_eq!(all_pages(&database, Query { after: Some(empty.cursor.clone()), ..items() }).await, [1, 2, 3]);
}

#[tokio::test]
async fn a_large_answer_comes_in_batches() {
    let database = database().await;
    database.commit((1..=2500).map(|id| set(id, id)).collect()).await.unwrap();
    assert_eq!(database.query(&items()).await.unwrap().more, More::NotFinished);
    assert_eq!(all_pages(&database, items()).await, (1..=2500).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_cursor_outlives_its_entity_and_serves_only_its_query() {
    let database = database().await;
    database.commit(vec![set(1, 10), set(2, 20), set(3, 30)]).await.unwrap();
    let query = Query { limit: Some(1), ..sorted_by("n", Direction::Descending) };
    let cursor = database.query(&query).await.unwrap().cursor.clone();
    database.commit(vec![Mutation::delete(key(3)), set(4, 40)]).await.unwrap();
    assert_eq!(all_pages(&database, Query { after: Some(cursor.clone()), ..query.clone() }).await, [2, 1]);

    let elsewhere = Query { after: Some(cursor.clone()), ..sorted_by("n", Direction::Ascending) };
    assert_eq!(database.query(&elsewhere).await.unwrap_err(), Error::InvalidCursor);
    for place in 0..cursor.len() {
        let mut damaged = cursor.clone();
        damaged[place] ^= 1;
        let outcome = database.query(&Query { after: Some(damaged), ..query.clone() }).await;
        assert_eq!(outcome.unwrap_err(), Error::InvalidCursor);
    }
}

#[tokio::test]
async fn an_ancestor_matches_itself_and_its_descendants() {
    let database = database().await;
    let keys = [
        key(1),
        key(1).child("Item", 5),
        key(1).child("Box", 6).child("Item", 7),
        key(1).child("Box", 8),
        key(2),
    ];
    let put = |(n, key): (i64, Key)| upsert(entity(key, "n", Value::Integer(n % 2)));
    database.commit((0..).zip(keys).map(put).collect()).await.unwrap();
    let below = Query { filters: vec![Filter::Ancestor(key(1))], ..items() };
    assert_eq!(all_pages(&database, below.clone()).await, [1, 7, 5]);
    assert_eq!(all_pages(&database, Query { kind: None, ..below.clone() }).await, [1, 7, 8, 5]);
    let even = vec![Filter::Ancestor(key(1)), filter("n", Operator::Equal, Value::Integer(0))];
    assert_eq!(all_pages(&database, Query { filters: even, ..below }).await, [1, 7]);
    let later = vec![filter("__key__", Operator::Greater, Value::Key(key(1).into()))];
    assert_eq!(all_pages(&database, Query { filters: later, ..items() }).await, [7, 5, 2]);
}

#[tokio::test]
async fn embedded_values_are_indexed_unless_their_holder_is_not() {
    let database = database().await;
    let inner = Value::Entity { key: None, properties: vec![("b".into(), Value::Null.indexed())] };
    let hidden = Entity { key: key(2), properties: vec![("a".into(), inner.clone().unindexed())] };
    database.commit(vec![upsert(entity(key(1), "a", inner)), upsert(hidden)]).await.unwrap();
    assert_eq!(all_pages(&database, sorted_by("a.b", Direction::Ascending)).await, [1]);
}

#[tokio::test]
async fn an_answer_is_reused_until_the_next_commit() {
    let database = database().await;
    database.commit(vec![set(1, 1)]).await.unwrap();
    let first = database.query(&items()).await.unwrap();
    assert!(Arc::ptr_eq(&first, &database.query(&items()).await.unwrap()));
    database.commit(vec![set(2, 2)]).await.unwrap();
    assert_eq!(ids(&database.query(&items()).await.unwrap()), [1, 2]);
}

#[tokio::test]
async fn negations_and_lists_select_what_they_say() {
    let database = database().await;
    database.commit(vec![set(1, 1), set(2, 2), set(3, 3)]).await.unwrap();
    for (filter, expected) in
        [("n != 2", &[1, 3][..]), ("n IN ARRAY(1, 3)", &[1, 3]), ("n NOT IN ARRAY(1, 3)", &[2])]
    {
        assert_eq!(select(&database, &format!("SELECT * FROM Item WHERE {filter}")).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn an_offset_is_used_up_over_several_batches() {
    let database = database().await;
    database.commit((1..=1100).map(|id| set(id, id)).collect()).await.unwrap();
    let text = "SELECT * FROM Item LIMIT 1 OFFSET 1005";
    let first = database.query(&gql(text).query).await.unwrap();
    assert_eq!((first.skipped, first.rows.len(), first.more), (1000, 0, More::NotFinished));
    assert_eq!(first.skipped_cursor.as_ref(), Some(&first.cursor));
    assert_eq!(select(&database, text).await.unwrap(), [1006]);
}

#[tokio::test]
async fn a_projection_gives_a_row_for_each_element_and_keeps_timestamps() {
    let database = database().await;
    database
        .commit(vec![upsert(item(1, &[("a", integers([1, 2, 3, 2])), ("t", Value::Timestamp(5))]))])
        .await
        .unwrap();
    let project =
        async |text| all_rows(&database.reader(None).await.unwrap(), gql(text).query).await.unwrap().0;
    assert_eq!(project("SELECT a FROM Item").await, [1, 2, 3].map(|a| item(1, &[("a", Value::Integer(a))])));
    assert_eq!(project("SELECT t FROM Item").await, [item(1, &[("t", Value::Timestamp(5))])]);
}

#[tokio::test]
async fn what_a_query_reads_follows_its_result() {
    let database = obliging_database().await;
    let entity = |id: i64| {
        let [low, high, group] = [id <= 2505, id > 2495, false].map(Value::Boolean);
        upsert(item(
            id,
            &[
                ("low", low),
                ("high", high),
                ("all", group),
                ("n", Value::Integer(id)),
                ("k", Value::Integer(id / 1000)),
            ],
        ))
    };
    database.commit((1..=5000).map(entity).collect()).await.unwrap();
    for (text, results) in [
        ("SELECT * FROM Item WHERE low = TRUE AND high = TRUE AND all = FALSE", 10),
        ("SELECT * FROM Item WHERE n > 4000 ORDER BY n DESC LIMIT 10", 10),
        ("SELECT * FROM Item WHERE k IN (1, 3) ORDER BY n DESC LIMIT 10", 10),
        ("SELECT DISTINCT k FROM Item", 6),
        (
            "SELECT * FROM Item WHERE __key__ IN (KEY(Item, 9), KEY(Item, 4000), KEY(Item, 'none')) ORDER BY n",
            2,
        ),
        ("SELECT * FROM Item WHERE __key__ = KEY(Item, 4000) AND n > 0", 1),
        ("SELECT * FROM Item WHERE k >= 0 AND n > 4990", 10),
        ("SELECT * FROM Item WHERE all != FALSE", 0),
        ("SELECT * FROM __property__", 5),
    ] {
        let found = database.query(&gql(text).query).await.unwrap();
        assert_eq!(found.rows.len(), results, "{text}");
        assert!(found.cost.index_entries < 300 && found.cost.entities <= 10, "{text}: {:?}", found.cost);
    }
}

#[tokio::test]
async fn a_query_that_finds_little_still_comes_in_bounded_batches() {
    let database = database().await;
    for start in (0..120_000).step_by(20_000) {
        let name = if start % 40_000 == 0 { "a" } else { "b" };
        let ids = (1..=20_000).map(|step| 2 * (start / 40_000 * 20_000 + step) + i64::from(name == "a"));
        database.commit(ids.map(|id| upsert(item(id, &[(name, Value::Null)]))).collect()).await.unwrap();
    }
    database.commit(vec![upsert(item(999_999, &[("a", Value::Null), ("b", Value::Null)]))]).await.unwrap();
    let text = "SELECT * FROM Item WHERE a IS NULL AND b IS NULL";
    let first = database.query(&gql(text).query).await.unwrap();
    assert_eq!((first.rows.len(), first.more), (0, More::NotFinished));
    assert_eq!(select(&database, text).await.unwrap(), [999_999]);
}

#[tokio::test]
async fn a_query_that_breaks_a_rule_is_refused() {
    let database = obliging_database().await;
    let numbers = |count: i64| (0..count).map(|n| n.to_string()).collect::<Vec<_>>().join(", ");
    let ranges = (0..11).map(|n| format!("p{n} > 0")).collect::<Vec<_>>().join(" AND ");
    for (rest, named) in [
        ("* FROM Item WHERE a > 0 ORDER BY b".into(), "`a`"),
        ("* FROM Item WHERE a != 0 AND b != 0".into(), "!="),
        ("* FROM Item WHERE a NOT IN (1) AND b IN (1, 2)".into(), "NOT IN"),
        (format!("* FROM Item WHERE a NOT IN ({})", numbers(11)), "a NOT IN"),
        (format!("* FROM Item WHERE a IN ({0}) AND b IN ({0})", numbers(6)), "30"),
        (format!("* FROM Item WHERE {ranges}"), "10 properties"),
        ("* FROM Item WHERE __key__ HAS ANCESTOR KEY(A, 1) OR a = 1".into(), "ancestor"),
        ("* FROM Item WHERE __key__ = 1".into(), "__key__"),
        ("a FROM Item WHERE a = 1".into(), "`a`"),
        ("a, a FROM Item".into(), "`a`"),
        ("DISTINCT ON (a) * FROM Item ORDER BY b, a".into(), "distinct"),
        ("* WHERE a = 1".into(), "no kind"),
        ("* ORDER BY __key__ DESC".into(), "no kind"),
        ("* FROM __kind__ ORDER BY a".into(), "__kind__"),
    ] {
        let refusal = select(&database, &format!("SELECT {rest}")).await;
        assert!(
            matches!(&refusal, Err(Error::Invalid(cause)) if cause.contains(named)),
            "{rest}: {refusal:?}"
        );
    }
}

#[tokio::test]
async fn aggregations_skip_what_is_no_number() {
    let database = database().await;
    let values = [
        Value::Integer(i64::MAX),
        Value::Integer(3),
        Value::Text("7".into()),
        Value::Timestamp(9),
        Value::Double(0.5),
    ];
    database.commit((1..).zip(values).map(|(id, n)| upsert(item(id, &[("n", n)]))).collect()).await.unwrap();
    database.commit(vec![upsert(item(9, &[("m", Value::Double(f64::NAN))]))]).await.unwrap();
    let aggregate = async |text: &str| {
        let Statement { query, aggregations } = gql(text);
        let values =
            database.reader(None).await.unwrap().aggregate(&query, &aggregations).await.unwrap().values;
        values.iter().map(|(alias, value)| format!("{alias}={value:?}")).collect::<Vec<_>>().join(" ")
    };
    for (text, expected) in [
        (
            "SELECT COUNT(*), COUNT_UP_TO(2) AS two, COUNT_UP_TO(0) FROM Item",
            "property_1=Integer(6) two=Integer(2) property_2=Integer(0)",
        ),
        ("SELECT SUM(n) AS s, AVG(n) AS a FROM Item WHERE n < 100", "s=Integer(3) a=Double(3.0)"),
        ("SELECT SUM(n) AS s FROM Item WHERE n = 3", "s=Integer(3)"),
        ("SELECT SUM(n) AS s FROM Item WHERE n < TRUE", "s=Double(9.223372036854776e18)"),
        ("SELECT SUM(n) AS s FROM Item WHERE n > TRUE", "s=Double(0.5)"),
        ("SELECT SUM(m) AS s FROM Item", "s=Double(NaN)"),
        ("SELECT SUM(z) AS s, AVG(z) AS a FROM Item", "s=Integer(0) a=Null"),
        ("AGGREGATE COUNT(*) AS c OVER (SELECT * FROM Item LIMIT 4 OFFSET 3)", "c=Integer(3)"),
    ] {
        assert_eq!(aggregate(text).await, expected, "{text}");
    }
}

#[tokio::test]
async fn metadata_lists_what_live_entities_have() {
    let database = database().await;
    let mixed = Value::Array(
        [Value::Null, Value::Timestamp(1), Value::Text("t".into()), Value::Blob("b".into())]
            .map(Value::indexed)
            .into(),
    );
    let hidden =
        Entity { key: Key::root("Box", 1), properties: vec![("hidden".into(), Value::Null.unindexed())] };
    let elsewhere = entity(Key { namespace: "n".into(), ..Key::root("Far", 1) }, "f", Value::Null);
    let gone = entity(Key { namespace: "gone".into(), ..Key::root("Gone", 1) }, "g", Value::Null);
    let entities = [
        item(1, &[("a", mixed), ("b", Value::Double(1.0))]),
        item(2, &[("b", Value::Null)]),
        hidden,
        elsewhere,
        gone.clone(),
    ];
    database.commit(entities.map(upsert).into()).await.unwrap();
    database.commit(vec![Mutation::delete(gone.key)]).await.unwrap();
    let list = async |text: &str| {
        let (mut query, mut keys) = (Query { limit: Some(1), ..gql(text).query }, Vec::new());
        loop {
            let results = database.query(&query).await.unwrap();
            keys.extend(
                results.rows.iter().map(|row| row.found.entity.key.to_string().replace(['"', '_'], "")),
            );
            if results.more == More::None {
                return keys.join(" ");
            }
            query.after = Some(results.cursor.clone());
        }
    };
    for (rest, expected) in [
        ("__namespace__", "namespace(1) namespace(n)"),
        ("__namespace__ WHERE __key__ > KEY(__namespace__, 1)", "namespace(n)"),
        ("__kind__", "kind(Box) kind(Item)"),
        ("__kind__ WHERE __key__ >= KEY(__kind__, 'C')", "kind(Item)"),
        ("__property__", "kind(Item)/property(a) kind(Item)/property(b)"),
        ("__property__ WHERE __key__ HAS ANCESTOR KEY(__kind__, 'Box')", ""),
        ("__property__ WHERE __key__ > KEY(__kind__, 'Item', __property__, 'a')", "kind(Item)/property(b)"),
    ] {
        assert_eq!(list(&format!("SELECT __key__ FROM {rest}")).await, expected, "{rest}");
    }
    let properties = database.query(&gql("SELECT * FROM __property__").query).await.unwrap();
    let names = ["NULL", "INT64", "STRING"].map(|name| Value::Text(name.into()).indexed());
    assert_eq!(
        properties.rows[0].found.entity.get("property_representation"),
        Some(&Value::Array(names.into()))
    );
}

#[tokio::test]
async fn the_nearest_vectors_come_first() {
    let database = database().await;
    let vectors = [&[1.0, 0.0][..], &[0.0, 1.0], &[5.0, 1.0], &[1.0, 0.0, 0.0]];
    let put = |(id, numbers): (i64, &[f64])| {
        let numbers = Value::Array(numbers.iter().map(|&number| Value::Double(number).indexed()).collect());
        upsert(Entity {
            key: key(id),
            properties: vec![("v".into(), Datum { meaning: VECTOR_MEANING, ..numbers.unindexed() })],
        })
    };
    database.commit((1..).zip(vectors).map(put).collect()).await.unwrap();
    for (distance, threshold, expected) in [
        (Distance::Euclidean, None, &[1, 2][..]),
        (Distance::Cosine, None, &[1, 3]),
        (Distance::DotProduct, None, &[3, 1]),
        (Distance::DotProduct, Some(3.0), &[3]),
    ] {
        let nearest = Nearest {
            property: "v".into(),
            vector: vec![2.0, 0.0],
            distance,
            limit: 2,
            distance_property: None,
            threshold,
        };
        assert_eq!(
            ids(&database.query(&Query { nearest: Some(nearest), ..items() }).await.unwrap()),
            expected
        );
    }
}
