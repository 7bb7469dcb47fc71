mod encoding;
mod queries;
mod transactions;
mod writes;

use std::sync::Arc;

use gale_bigtable::{Bigtable, Settings};
use gale_machine::{Clock, ManualClock, SimulatedDisk};

use crate::*;

const OWNER: OwnerId = OwnerId(7);
const START: i64 = 1_800_000_000_000_000;

async fn open_on(disk: &SimulatedDisk, clock: Arc<dyn Clock>) -> Datastore {
    let settings = Settings { memtable_bytes: 64 << 10, ..Settings::default() };
    let bigtable = Bigtable::on_one_node(disk, clock, Default::default(), settings).await.unwrap();
    Datastore::open(&bigtable).await.unwrap()
}

async fn database_on(disk: &SimulatedDisk) -> Database {
    open_on(disk, Arc::new(ManualClock::starting_at(START))).await.database(OWNER, "")
}

async fn database() -> Database {
    database_on(&SimulatedDisk::default()).await
}

fn key(id: i64) -> Key {
    Key::root("Item", id)
}

fn entity(key: Key, name: &str, value: Value) -> Entity {
    Entity { key, properties: vec![(name.into(), value.indexed())] }
}

fn set(id: i64, n: i64) -> Mutation {
    Mutation::Upsert(entity(key(id), "n", Value::Integer(n)))
}

fn number(entity: &Option<Entity>) -> Option<i64> {
    entity.as_ref().map(|entity| match entity.get("n") {
        Some(Value::Integer(n)) => *n,
        other => panic!("n is {other:?}"),
    })
}

async fn read(database: &Database, id: i64) -> Option<i64> {
    number(&database.lookup(&[key(id)]).await.unwrap()[0])
}

fn items() -> Query {
    Query { kind: Some("Item".into()), ..Query::default() }
}

fn filter(property: &str, operator: Operator, value: Value) -> Filter {
    Filter { property: property.into(), operator, value }
}

fn sorted_by(property: &str, direction: Direction) -> Query {
    Query { orders: vec![Order { property: property.into(), direction }], ..items() }
}

fn ids(results: &Results) -> Vec<i64> {
    let id = |entity: &Entity| match entity.key.path.last().unwrap().id {
        Id::Number(id) => id,
        _ => panic!("{} has no number", entity.key),
    };
    results.entities.iter().map(id).collect()
}
