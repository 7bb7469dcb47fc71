mod cluster;
mod encoding;
mod gql;
mod indexes;
mod model;
mod mutations;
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
    open_with(disk, clock, MissingIndexes::Refuse).await
}

async fn open_with(disk: &SimulatedDisk, clock: Arc<dyn Clock>, missing: MissingIndexes) -> Datastore {
    let settings = Settings { memtable_bytes: 64 << 10, ..Settings::default() };
    let bigtable = Bigtable::on_one_node(disk, clock, Default::default(), settings).await.unwrap();
    Datastore::open(&bigtable, missing).await.unwrap()
}

async fn database_on(disk: &SimulatedDisk) -> Database {
    open_on(disk, clock()).await.database(OWNER)
}

fn clock() -> Arc<ManualClock> {
    Arc::new(ManualClock::starting_at(START))
}

/// One that builds the indexes that its queries need.
async fn obliging_database() -> Database {
    let check_declarable = |index: &IndexDefinition| {
        let declared = IndexDefinition::new(index.kind.clone(), index.ancestor, index.properties.clone());
        assert!(declared == *index && !index.is_built_in(), "index.yaml cannot declare {index}");
    };
    open_with(&SimulatedDisk::default(), clock(), MissingIndexes::Build(Arc::new(check_declarable)))
        .await
        .database(OWNER)
}

/// Reads of the present, in one call.
trait Reading {
    async fn lookup(&self, keys: &[Key]) -> Result<Vec<Option<Versioned>>>;
    async fn query(&self, query: &Query) -> Result<Arc<Results>>;
}

impl Reading for Database {
    async fn lookup(&self, keys: &[Key]) -> Result<Vec<Option<Versioned>>> {
        self.reader(None).await?.lookup(keys).await
    }

    async fn query(&self, query: &Query) -> Result<Arc<Results>> {
        self.reader(None).await?.query(query).await
    }
}

fn gql(text: &str) -> Statement {
    Gql { text, allows_literals: true, ..Gql::default() }.parse().unwrap()
}

/// Follows the batches as a client does, up to the query's limit.
async fn all_rows(reader: &Reader<'_>, mut query: Query) -> Result<(Vec<Entity>, Arc<Results>)> {
    let mut found = Vec::new();
    loop {
        let results = reader.query(&query).await?;
        found.extend(results.rows.iter().map(|row| row.found.entity.clone()));
        if results.more != More::NotFinished {
            return Ok((found, results));
        }
        query.after = Some(results.cursor.clone());
        query.offset -= results.skipped;
        query.limit = query.limit.map(|limit| limit - results.rows.len() as u32);
    }
}

async fn select(database: &Database, text: &str) -> Result<Vec<i64>> {
    Ok(all_rows(&database.reader(None).await?, gql(text).query).await?.0.iter().map(id_of).collect())
}

fn upsert(entity: Entity) -> Mutation {
    Mutation::new(Action::Upsert, entity)
}

fn item(id: i64, properties: &[(&str, Value)]) -> Entity {
    let properties = properties.iter().map(|(name, value)| ((*name).into(), value.clone().indexed()));
    Entity { key: key(id), properties: properties.collect() }
}

fn integers(numbers: impl IntoIterator<Item = i64>) -> Value {
    Value::Array(numbers.into_iter().map(|number| Value::Integer(number).indexed()).collect())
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
    upsert(entity(key(id), "n", Value::Integer(n)))
}

fn number(entity: &Option<Versioned>) -> Option<i64> {
    entity.as_ref().map(|entity| match entity.entity.get("n") {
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
    Filter::Compare { property: property.into(), operator, value }
}

fn sorted_by(property: &str, direction: Direction) -> Query {
    Query { orders: vec![Order { property: property.into(), direction }], ..items() }
}

fn id_of(entity: &Entity) -> i64 {
    match entity.key.path.last().unwrap().id {
        Id::Number(id) => id,
        _ => panic!("{} has no number", entity.key),
    }
}

fn ids(results: &Results) -> Vec<i64> {
    results.rows.iter().map(|row| id_of(&row.found.entity)).collect()
}
