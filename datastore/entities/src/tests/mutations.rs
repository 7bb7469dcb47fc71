use super::*;
use crate::Value::{Double, Integer, Null};

fn embedded(properties: &[(&str, Value)]) -> Value {
    Value::Entity { key: None, properties: item(1, properties).properties }
}

async fn stored(database: &Database) -> Versioned {
    database.lookup(&[key(1)]).await.unwrap().remove(0).unwrap()
}

fn masked(paths: &[&str], entity: Entity) -> Mutation {
    let paths: Vec<_> = paths.iter().map(|path| path.to_string()).collect();
    Mutation { mask: Some(Mask::parse(&paths).unwrap()), ..upsert(entity) }
}

fn transform(property: &str, change: Change) -> Mutation {
    Mutation {
        transforms: vec![Transform { property: property.into(), change }],
        ..masked(&[], item(1, &[]))
    }
}

#[tokio::test]
async fn a_version_rises_with_each_change_and_the_creation_time_stays() {
    let database = database().await;
    let first = database.commit(vec![set(1, 1)]).await.unwrap().time;
    let same = database.commit(vec![set(1, 1)]).await.unwrap();
    assert_eq!((same.outcomes[0].version, same.index_updates), (first, 0));
    let second = database.commit(vec![set(1, 2)]).await.unwrap().outcomes.remove(0);
    assert!(second.version > first && second.created == Some(first));
    let read = stored(&database).await;
    assert_eq!((read.version, read.created), (second.version, first));
    let again = database.commit(vec![Mutation::delete(key(1)), set(1, 2)]).await.unwrap();
    assert_eq!(stored(&database).await.created, again.time);
}

#[tokio::test]
async fn a_stale_condition_skips_its_mutation_or_fails_the_commit() {
    let database = database().await;
    let on = |version, on_conflict, mutation| Mutation {
        condition: Some(Condition { version, on_conflict }),
        ..mutation
    };
    let missing_at = database.reader(None).await.unwrap().time();
    let old = database.commit(vec![on(missing_at, OnConflict::FailCommit, set(1, 1))]).await.unwrap().time;
    let current = database.commit(vec![on(old, OnConflict::FailCommit, set(1, 2))]).await.unwrap().time;

    let skipped =
        database.commit(vec![on(old, OnConflict::SkipMutation, set(1, 3)), set(2, 1)]).await.unwrap();
    assert!(
        skipped.outcomes[0].conflicted
            && skipped.outcomes[0].version == current
            && !skipped.outcomes[1].conflicted
    );
    let failed =
        database.commit(vec![set(2, 2), on(0, OnConflict::FailCommit, Mutation::delete(key(1)))]).await;
    assert_eq!(failed, Err(Error::Conflict("Item(1)".into())));
    assert_eq!((read(&database, 1).await, read(&database, 2).await), (Some(2), Some(1)));

    database.commit(vec![Mutation::delete(key(1))]).await.unwrap();
    assert!(database.commit(vec![on(current, OnConflict::FailCommit, set(1, 4))]).await.is_err());
    database.commit(vec![on(0, OnConflict::FailCommit, set(1, 4))]).await.unwrap();
}

#[tokio::test]
async fn a_mask_writes_and_deletes_only_what_it_names() {
    let database = database().await;
    let inner = embedded(&[("x", Integer(1)), ("y", Integer(1)), ("z", Integer(1))]);
    let before = [("kept", Null), ("gone", Null), ("in", inner), ("a.b", Null)];
    database.commit(vec![upsert(item(1, &before))]).await.unwrap();
    let fresh = embedded(&[("x", Integer(2))]);
    let given = [("kept", Integer(2)), ("in", fresh.clone()), ("a.b", Integer(2)), ("new", fresh.clone())];
    database
        .commit(vec![masked(&["gone", "in.x", "in.y", r"a\.b", "new.x", "none.x"], item(1, &given))])
        .await
        .unwrap();
    let inner = embedded(&[("x", Integer(2)), ("z", Integer(1))]);
    let mut after = stored(&database).await.entity;
    assert_eq!(after, item(1, &[("kept", Null), ("in", inner), ("a.b", Integer(2)), ("new", fresh.clone())]));
    assert_eq!(select(&database, "SELECT * FROM Item WHERE `in`.y = 1").await.unwrap(), [0; 0]);

    Mask::parse(&["in.x".into(), "kept".into(), "new.y".into()]).unwrap().keep(&mut after.properties);
    assert_eq!(after, item(1, &[("kept", Null), ("in", fresh)]));
}

#[tokio::test]
async fn transforms_work_from_the_stored_value() {
    let database = database().await;
    let list = |values: &[Value]| values.iter().cloned().map(Value::indexed).collect::<Vec<_>>();
    let (text, nan, large) = (Value::Text("t".into()), Double(f64::NAN), 1 << 53);
    for (before, change, after) in [
        (Integer(1), Change::Increment(Integer(2).indexed()), Integer(3)),
        (Integer(i64::MAX), Change::Increment(Integer(2).indexed()), Integer(i64::MAX)),
        (Integer(1), Change::Increment(Double(2.0).indexed()), Double(3.0)),
        (text.clone(), Change::Increment(Integer(2).indexed()), Integer(2)),
        (Integer(3), Change::Maximum(Double(3.0).indexed()), Integer(3)),
        (Integer(large), Change::Maximum(Integer(large + 1).indexed()), Integer(large + 1)),
        (Integer(3), Change::Maximum(nan.clone().indexed()), nan.clone()),
        (nan.clone(), Change::Minimum(Integer(1).indexed()), nan.clone()),
        (Integer(3), Change::Minimum(Double(2.5).indexed()), Double(2.5)),
        (Null, Change::SetToRequestTime, Value::Timestamp(START)),
        (
            text,
            Change::AppendMissing(list(&[Integer(3), Double(3.0), Null])),
            Value::Array(list(&[Integer(3), Null])),
        ),
        (
            Value::Array(list(&[Integer(3), nan.clone(), Double(3.0), Null])),
            Change::RemoveAll(list(&[Integer(3), nan])),
            Value::Array(list(&[Null])),
        ),
    ] {
        let case = format!("{before:?} {change:?}");
        let committed =
            database.commit(vec![upsert(item(1, &[("p", before)])), transform("p", change)]).await.unwrap();
        let result = if matches!(after, Value::Array(_)) { &Null } else { &after };
        assert_eq!(format!("{:?}", committed.outcomes[1].transformed), format!("{:?}", [result]), "{case}");
        assert_eq!(
            format!("{:?}", stored(&database).await.entity.get("p")),
            format!("{:?}", Some(after)),
            "{case}"
        );
    }
    database.commit(vec![transform("deep.count", Change::Increment(Integer(7).indexed()))]).await.unwrap();
    assert_eq!(select(&database, "SELECT * FROM Item WHERE deep.count = 7").await.unwrap(), [1]);
}

#[tokio::test]
async fn a_transform_or_mask_cannot_take_an_entity_past_its_limits() {
    let database = database().await;
    let half = || Value::Blob(vec![0; 600_000].into()).unindexed();
    database
        .commit(vec![upsert(Entity { key: key(1), properties: vec![("a".into(), half())] })])
        .await
        .unwrap();
    let too_many = vec![Transform { property: "n".into(), change: Change::SetToRequestTime }; 501];
    for mutation in [
        masked(&["b"], Entity { key: key(1), properties: vec![("b".into(), half())] }),
        transform("b", Change::AppendMissing(vec![half()])),
        transform("b", Change::AppendMissing(vec![integers([1]).indexed()])),
        transform("b", Change::Increment(Null.indexed())),
        transform("__b__", Change::SetToRequestTime),
        Mutation { transforms: too_many, ..set(1, 1) },
    ] {
        assert!(matches!(database.commit(vec![set(2, 2), mutation]).await, Err(Error::Invalid(_))));
    }
    assert_eq!((stored(&database).await.entity.properties.len(), read(&database, 2).await), (1, None));
}
