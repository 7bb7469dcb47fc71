use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::*;

const BY_GROUP: &str = "SELECT * FROM Item WHERE group = 1 ORDER BY n DESC";

fn member(id: i64, group: i64, n: i64) -> Mutation {
    upsert(item(id, &[("group", Value::Integer(group)), ("n", Value::Integer(n))]))
}

async fn lacking(database: &Database, text: &str) -> IndexDefinition {
    match select(database, text).await {
        Err(Error::NeedsIndex(definition)) => definition,
        other => panic!("{text}: {other:?}"),
    }
}

async fn until_listed(indexes: &Indexes, is_wanted: impl Fn(&[IndexStatus]) -> bool) {
    let wait = async {
        while !is_wanted(&indexes.list().await.unwrap()) {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap()
}

#[tokio::test]
async fn a_query_names_the_index_that_it_lacks() {
    let database = database().await;
    for (rest, index) in [
        ("* FROM Item WHERE b = 1 AND a = 1 AND c > 1 ORDER BY c DESC, d", "Item(a, b, c desc, d)"),
        ("* FROM Item WHERE __key__ HAS ANCESTOR KEY(Box, 1) ORDER BY a", "Item(ancestor, a)"),
        ("* FROM Item ORDER BY __key__ DESC", "Item(__key__ desc)"),
        ("z, a FROM Item WHERE m > 1 AND k < 1", "Item(k, m, a, z)"),
    ] {
        assert_eq!(lacking(&database, &format!("SELECT {rest}")).await.to_string(), index);
    }
    let refusal = select(&database, "SELECT * FROM `no` WHERE `a: b` = 1 ORDER BY n DESC").await.unwrap_err();
    let yaml =
        "indexes:\n- kind: \"no\"\n  properties:\n  - name: \"a: b\"\n  - name: n\n    direction: desc\n";
    assert!(refusal.to_string().ends_with(yaml), "{refusal}");
}

#[tokio::test]
async fn declared_indexes_are_combined_and_settle_an_open_order() {
    let datastore = open_on(&SimulatedDisk::default(), clock()).await;
    let database = datastore.database(OWNER);
    let three = |id: i64| {
        upsert(item(
            id,
            &[("a", Value::Integer(id % 2)), ("b", Value::Integer(id % 3)), ("n", Value::Integer(id))],
        ))
    };
    database.commit((1..=20).map(three).collect()).await.unwrap();
    for name in ["a", "b"] {
        let definition =
            lacking(&database, &format!("SELECT * FROM Item WHERE {name} = 0 ORDER BY n DESC")).await;
        datastore.indexes(OWNER).build(&[definition]).await.unwrap();
    }
    assert_eq!(
        select(&database, "SELECT * FROM Item WHERE a = 0 AND b = 0 ORDER BY n DESC").await.unwrap(),
        [18, 12, 6]
    );
    assert_eq!(select(&database, "SELECT * FROM Item WHERE b = 0 AND n > 14").await.unwrap(), [18, 15]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_index_that_is_built_under_writes_misses_none() {
    let datastore = open_on(&SimulatedDisk::default(), clock()).await;
    let databases = [datastore.database(OWNER), datastore.database(OWNER).sibling("other").unwrap()];
    let is_built = Arc::new(AtomicBool::new(false));
    let mut writers = tokio::task::JoinSet::new();
    for (seed, database) in (0..).zip(&databases) {
        database.commit((1..=3000).map(|id| member(id, id % 2, id)).collect()).await.unwrap();
        let (database, is_built) = (database.clone(), is_built.clone());
        writers.spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            while !is_built.load(Relaxed) {
                let mut change = || match random.i64(1..3500) {
                    id if random.u8(..4) == 0 => Mutation::delete(key(id)),
                    id => member(id, random.i64(0..2), random.i64(0..99)),
                };
                database.commit((0..20).map(|_| change()).collect()).await.unwrap();
            }
        });
    }
    datastore.indexes(OWNER).build(&[lacking(&databases[0], BY_GROUP).await]).await.unwrap();
    is_built.store(true, Relaxed);
    writers.join_all().await;
    for database in &databases {
        let (mut all, _) =
            all_rows(&database.reader(None).await.unwrap(), sorted_by("n", Direction::Descending))
                .await
                .unwrap();
        all.retain(|entity| entity.get("group") == Some(&Value::Integer(1)));
        assert_eq!(select(database, BY_GROUP).await.unwrap(), all.iter().map(id_of).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn a_build_shows_its_progress_serves_no_query_and_goes_on_after_a_power_cut() {
    let disk = SimulatedDisk::default();
    let datastore = open_on(&disk, clock()).await;
    let (database, indexes) = (datastore.database(OWNER), datastore.indexes(OWNER));
    database.commit((1..=600).map(|id| member(id, id / 600, id)).collect()).await.unwrap();
    let mut obstacle = database.begin(Some(0));
    obstacle.reader().unwrap().lookup(&[key(600)]).await.unwrap();
    indexes.declare(&[lacking(&database, BY_GROUP).await]).await.unwrap();
    until_listed(&indexes, |listed| listed[0].state == IndexState::Building { done: 512, total: 600 }).await;
    assert!(matches!(select(&database, BY_GROUP).await, Err(Error::IndexNotReady(..))));

    let datastore = open_on(&disk.lose_power(), clock()).await;
    until_listed(&datastore.indexes(OWNER), |listed| listed[0].state == IndexState::Ready).await;
    assert_eq!(select(&datastore.database(OWNER), BY_GROUP).await.unwrap(), [600]);
}

#[tokio::test]
async fn a_new_index_serves_reads_of_the_past_as_far_as_it_reaches() {
    let database = obliging_database().await;
    let first = database.commit(vec![member(1, 1, 1), member(2, 1, 2), member(3, 0, 3)]).await.unwrap().time;
    database.commit(vec![Mutation::delete(key(1)), member(2, 0, 2), member(3, 1, 3)]).await.unwrap();
    let at = async |time, text| {
        Ok::<_, Error>(ids(&*database.reader(Some(time)).await?.query(&gql(text).query).await?))
    };
    assert_eq!(at(first, BY_GROUP).await.unwrap(), [2, 1]);
    assert_eq!(select(&database, BY_GROUP).await.unwrap(), [3]);

    for n in 0..100 {
        database.commit(vec![member(2, 1, n)]).await.unwrap();
    }
    assert!(matches!(at(first, "SELECT * FROM Item ORDER BY n, group").await, Err(Error::IndexNotReady(..))));
}

#[tokio::test]
async fn an_entity_that_would_explode_an_index_fails_the_build_or_the_write() {
    let datastore = open_on(&SimulatedDisk::default(), clock()).await;
    let (database, indexes) = (datastore.database(OWNER), datastore.indexes(OWNER));
    let exploding = upsert(item(7, &[("group", integers(0..200)), ("n", integers(0..200))]));
    database.commit(vec![exploding.clone()]).await.unwrap();
    let definitions = [lacking(&database, BY_GROUP).await];
    assert!(indexes.build(&definitions).await.unwrap_err().to_string().contains("Item(7)"));

    database.commit(vec![member(7, 1, 1)]).await.unwrap();
    indexes.build(&definitions).await.unwrap();
    assert!(
        matches!(database.commit(vec![exploding]).await, Err(Error::Invalid(cause)) if cause.contains("Item(7)"))
    );
    assert_eq!(select(&database, BY_GROUP).await.unwrap(), [7]);
}

#[tokio::test]
async fn a_removed_index_is_erased_and_ends_the_transactions_that_relied_on_it() {
    let datastore = open_on(&SimulatedDisk::default(), clock()).await;
    let (database, indexes) = (datastore.database(OWNER), datastore.indexes(OWNER));
    database.commit(vec![member(1, 1, 1)]).await.unwrap();
    let definition = lacking(&database, BY_GROUP).await;
    indexes.build(std::slice::from_ref(&definition)).await.unwrap();
    assert_eq!(select(&database, BY_GROUP).await.unwrap(), [1]);
    let mut transaction = database.begin(None);
    transaction.reader().unwrap().query(&gql(BY_GROUP).query).await.unwrap();

    assert_eq!(indexes.remove_all_but(&[]).await.unwrap(), [definition]);
    until_listed(&indexes, <[_]>::is_empty).await;
    lacking(&database, BY_GROUP).await;
    let rows =
        gale_bigtable::RowRange::prefixed(&rows::Layout::new(OWNER, "").rows(rows::Tag::Composite, &[]));
    let table = &database.0.local().unwrap().table;
    let left = table.scan(gale_bigtable::Scan { rows: &rows, at: i64::MAX, rows_max: 1 }).await.unwrap();
    assert!(left.cells.is_empty());
    database.commit(vec![member(2, 1, 2)]).await.unwrap();
    assert_eq!(transaction.commit(vec![set(9, 9)]).await, Err(Error::Contended));
}
