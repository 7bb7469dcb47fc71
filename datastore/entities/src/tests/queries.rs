use std::collections::BTreeMap;

use super::*;

const OPERATORS: [Operator; 4] =
    [Operator::Less, Operator::LessOrEqual, Operator::Greater, Operator::GreaterOrEqual];

fn passes(n: i64, filter: &Filter) -> bool {
    let Value::Integer(bound) = filter.value else { unreachable!() };
    match filter.operator {
        Operator::Equal => n == bound,
        Operator::Less => n < bound,
        Operator::LessOrEqual => n <= bound,
        Operator::Greater => n > bound,
        Operator::GreaterOrEqual => n >= bound,
    }
}

async fn all_pages(database: &Database, mut query: Query) -> Vec<i64> {
    let mut found = Vec::new();
    loop {
        let results = database.query(&query).await.unwrap();
        assert!(found.is_empty() || !results.entities.is_empty(), "a page was promised");
        found.extend(ids(&results));
        if results.more == More::None {
            return found;
        }
        query.after = Some(results.cursor.clone());
    }
}

#[tokio::test]
async fn paged_queries_over_arrays_agree_with_a_model() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let database = database().await;
        let mut model = BTreeMap::<i64, Vec<i64>>::new();
        for _ in 0..300 {
            let id = random.i64(1..30);
            let numbers: Vec<_> = (0..random.usize(0..4)).map(|_| random.i64(-5..5)).collect();
            let value = match numbers[..] {
                [single] => Value::Integer(single),
                _ => Value::Array(numbers.iter().map(|&n| Value::Integer(n).indexed()).collect()),
            };
            if random.u8(..5) == 0 {
                database.commit(vec![Mutation::Delete(key(id))]).await.unwrap();
                model.remove(&id);
            } else {
                database.commit(vec![Mutation::Upsert(entity(key(id), "n", value))]).await.unwrap();
                model.insert(id, numbers);
            }

            let sign = if random.bool() { 1 } else { -1 };
            let mut query =
                sorted_by("n", if sign > 0 { Direction::Ascending } else { Direction::Descending });
            let operators = match random.usize(..4) {
                3 => vec![Operator::Equal],
                count => (0..count).map(|_| OPERATORS[random.usize(..4)]).collect(),
            };
            query.filters = operators
                .into_iter()
                .map(|operator| filter("n", operator, Value::Integer(random.i64(-5..5))))
                .collect();
            query.limit = Some(random.u32(1..8));
            query.keys_only = random.bool();
            let rank = |numbers: &[i64]| {
                numbers
                    .iter()
                    .filter(|&&n| query.filters.iter().all(|filter| passes(n, filter)))
                    .map(|n| n * sign)
                    .min()
            };
            let mut expected: Vec<_> =
                model.iter().filter_map(|(&id, numbers)| Some((rank(numbers)?, id))).collect();
            expected.sort();
            let expected: Vec<_> = expected.into_iter().map(|(_, id)| id).collect();
            assert_eq!(all_pages(&database, query.clone()).await, expected, "seed {seed}: {query:?}");
        }
    }
}

#[tokio::test]
async fn more_is_promised_only_if_there_is_more() {
    let database = database().await;
    let with_limit = async |limit| database.query(&Query { limit: Some(limit), ..items() }).await.unwrap();
    let empty = with_limit(1).await;
    assert_eq!((ids(&empty), empty.more), (vec![], More::None));

    database.commit(vec![set(1, 1), set(2, 2), set(3, 3), set(4, 4)]).await.unwrap();
    database.commit(vec![Mutation::Delete(key(4))]).await.unwrap();
    for (limit, more) in [(0, More::AfterLimit), (2, More::AfterLimit), (3, More::None), (10, More::None)] {
        let results = with_limit(limit).await;
        assert_eq!((results.entities.len(), results.more), (limit.min(3) as usize, more));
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
    database.commit(vec![Mutation::Delete(key(3)), set(4, 40)]).await.unwrap();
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
    let put = |(n, key): (i64, Key)| Mutation::Upsert(entity(key, "n", Value::Integer(n % 2)));
    database.commit((0..).zip(keys).map(put).collect()).await.unwrap();
    let below = Query { ancestor: Some(key(1)), ..items() };
    assert_eq!(all_pages(&database, below.clone()).await, [1, 7, 5]);
    assert_eq!(all_pages(&database, Query { kind: None, ..below.clone() }).await, [1, 7, 8, 5]);
    let even = vec![filter("n", Operator::Equal, Value::Integer(0))];
    assert_eq!(all_pages(&database, Query { filters: even, ..below }).await, [1, 7]);
    let later = vec![filter("__key__", Operator::Greater, Value::Key(key(1).into()))];
    assert_eq!(all_pages(&database, Query { filters: later, ..items() }).await, [7, 5, 2]);
}

#[tokio::test]
async fn embedded_values_are_indexed_unless_their_holder_is_not() {
    let database = database().await;
    let inner = Value::Entity { key: None, properties: vec![("b".into(), Value::Null.indexed())] };
    let hidden = Entity { key: key(2), properties: vec![("a".into(), inner.clone().unindexed())] };
    database
        .commit(vec![Mutation::Upsert(entity(key(1), "a", inner)), Mutation::Upsert(hidden)])
        .await
        .unwrap();
    assert_eq!(all_pages(&database, sorted_by("a.b", Direction::Ascending)).await, [1]);
}

#[tokio::test]
async fn a_query_on_two_properties_is_refused() {
    let database = database().await;
    let by_n = sorted_by("n", Direction::Ascending);
    let queries = [
        Query { filters: vec![filter("m", Operator::Equal, Value::Null)], ..by_n.clone() },
        Query { ancestor: Some(key(1)), ..by_n },
        sorted_by("__key__", Direction::Descending),
    ];
    for query in queries {
        assert!(matches!(database.query(&query).await, Err(Error::NeedsIndex(_))), "{query:?}");
    }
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
