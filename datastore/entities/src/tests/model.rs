//! Random queries, against a model that has no indexes: it tries every value of every entity.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

const PROPERTIES: [&str; 3] = ["a", "b", "c"];
const RANGES: [Operator; 4] =
    [Operator::Less, Operator::LessOrEqual, Operator::Greater, Operator::GreaterOrEqual];

type Term<'a> = (&'a str, Operator, &'a Value);

/// Its own order is the order of the values.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
enum Rank {
    Null,
    Integer(i64),
    Text(String),
    Double(f64),
    Key(Vec<(String, i64)>),
}

fn rank(value: &Value) -> Rank {
    let number = |id: &Id| if let Id::Number(number) = id { *number } else { unreachable!() };
    match value {
        Value::Integer(number) => Rank::Integer(*number),
        Value::Text(text) => Rank::Text(text.clone()),
        Value::Double(number) => Rank::Double(*number),
        Value::Key(key) => {
            Rank::Key(key.path.iter().map(|element| (element.kind.clone(), number(&element.id))).collect())
        }
        _ => Rank::Null,
    }
}

fn passes(value: &Value, operator: Operator, bound: &Value) -> bool {
    let (value, bound) = (rank(value), rank(bound));
    match operator {
        Operator::Equal => value == bound,
        Operator::Less => value < bound,
        Operator::LessOrEqual => value <= bound,
        Operator::Greater => value > bound,
        Operator::GreaterOrEqual => value >= bound,
        _ => value != bound,
    }
}

fn indexed_values(entity: &Entity, property: &str) -> Vec<Value> {
    match entity.properties.iter().find(|(name, datum)| name == property && datum.indexed) {
        _ if property == KEY_PROPERTY => vec![Value::Key(entity.key.clone().into())],
        Some((_, Datum { value: Value::Array(elements), .. })) => {
            elements.iter().map(|datum| datum.value.clone()).collect()
        }
        found => found.map(|(_, datum)| datum.value.clone()).into_iter().collect(),
    }
}

/// The ways in which the filters can all hold.
fn alternatives(filters: &[Filter]) -> Vec<Vec<Term<'_>>> {
    let Some((first, rest)) = filters.split_first() else { return vec![vec![]] };
    let own = match first {
        Filter::Compare { property, operator: Operator::In, value: Value::Array(all) } => {
            all.iter().map(|datum| vec![(&**property, Operator::Equal, &datum.value)]).collect()
        }
        Filter::Compare { property, operator: Operator::NotIn, value: Value::Array(all) } => {
            vec![all.iter().map(|datum| (&**property, Operator::NotEqual, &datum.value)).collect()]
        }
        Filter::Compare { property, operator, value } => vec![vec![(&**property, *operator, value)]],
        Filter::Ancestor(_) => vec![vec![]],
        Filter::All(all) => alternatives(all),
        Filter::Any(any) => any.chunks(1).flat_map(alternatives).collect(),
    };
    own.iter()
        .flat_map(|own| alternatives(rest).into_iter().map(move |rest| [own.clone(), rest].concat()))
        .collect()
}

/// Each choice of values for the orders under which the entity matches.
fn sort_values(entity: &Entity, terms: &[Term], orders: &[Order]) -> Vec<Vec<Value>> {
    let has = |(name, _, bound): &Term| {
        indexed_values(entity, name).iter().any(|value| passes(value, Operator::Equal, bound))
    };
    if !terms.iter().filter(|term| term.1 == Operator::Equal).all(has) {
        return vec![];
    }
    orders.iter().fold(vec![vec![]], |choices, order| {
        let (equal, ranges): (Vec<&Term>, Vec<_>) =
            terms.iter().filter(|term| term.0 == order.property).partition(|term| term.1 == Operator::Equal);
        let mut values = indexed_values(entity, &order.property);
        values.retain(|value| ranges.iter().all(|(_, operator, bound)| passes(value, *operator, bound)));
        values.retain(|value| {
            !ranges.is_empty() || equal.is_empty() || equal.iter().any(|term| term.2 == value)
        });
        choices
            .iter()
            .flat_map(|choice| {
                values.iter().map(move |value| [&choice[..], std::slice::from_ref(value)].concat())
            })
            .collect()
    })
}

/// The query must sort by every property that it ranges over, projects or is distinct on.
fn expected(entities: &BTreeMap<String, Entity>, query: &Query) -> Vec<Entity> {
    let is_below = |entity: &&Entity| {
        query
            .filters
            .iter()
            .all(|filter| !matches!(filter, Filter::Ancestor(key) if !entity.key.path.starts_with(&key.path)))
    };
    let mut rows = Vec::new();
    for entity in entities.values().filter(|entity| entity.key.kind() == "Item").filter(is_below) {
        for terms in alternatives(&query.filters) {
            rows.extend(
                sort_values(entity, &terms, &query.orders).into_iter().map(|values| (values, entity)),
            );
        }
    }
    let compare = |left: &Value, right: &Value| rank(left).partial_cmp(&rank(right)).unwrap();
    rows.sort_by(|left, right| {
        let by_orders = query.orders.iter().enumerate().map(|(place, order)| match order.direction {
            Direction::Ascending => compare(&left.0[place], &right.0[place]),
            Direction::Descending => compare(&right.0[place], &left.0[place]),
        });
        let by_key = compare(&Value::Key(left.1.key.clone().into()), &Value::Key(right.1.key.clone().into()));
        by_orders.fold(Ordering::Equal, Ordering::then).then(by_key)
    });
    let (mut seen, mut groups, mut results) = (Vec::new(), Vec::new(), Vec::new());
    for (values, entity) in rows {
        let pick = |names: &[String]| -> Properties {
            let place =
                |name: &String| query.orders.iter().position(|order| order.property == *name).unwrap();
            names.iter().map(|name| (name.clone(), values[place(name)].clone().indexed())).collect()
        };
        let properties = match &query.select {
            Select::Entities => entity.properties.clone(),
            Select::Keys => vec![],
            Select::Properties(names) => pick(names),
        };
        let (result, group) = (Entity { key: entity.key.clone(), properties }, pick(&query.distinct_on));
        if !seen.contains(&result) && (group.is_empty() || !groups.contains(&group)) {
            groups.push(group);
            results.push(result.clone());
        }
        seen.push(result);
    }
    results
}

fn random_key(random: &mut Rng) -> Key {
    let root = Key::root(["Item", "Item", "Box"][random.usize(..3)], random.i64(1..5));
    (0..random.usize(..3)).fold(root, |parent, _| parent.child("Item", random.i64(1..4)))
}

fn random_value(random: &mut Rng) -> Value {
    match random.u8(..12) {
        0 => Value::Null,
        1 => Value::Text(["", "x", "x\0"][random.usize(..3)].into()),
        2 => Value::Double(f64::from(random.i8(-1..2))),
        _ => Value::Integer(random.i64(-1..3)),
    }
}

fn random_entity(random: &mut Rng) -> Entity {
    let key = random_key(random);
    let property = |name: &str| {
        let datum = match random.u8(..12) {
            0 => return None,
            1 => random_value(random).unindexed(),
            2..6 => Value::Array((0..random.usize(..4)).map(|_| random_value(random).indexed()).collect())
                .indexed(),
            _ => random_value(random).indexed(),
        };
        Some((name.into(), datum))
    };
    Entity { key, properties: PROPERTIES.into_iter().filter_map(property).collect() }
}

fn random_filter(random: &mut Rng, depth: usize) -> Filter {
    let property = if random.u8(..8) == 0 { KEY_PROPERTY } else { PROPERTIES[random.usize(..3)] };
    let value = |random: &mut Rng| match property {
        KEY_PROPERTY => Value::Key(random_key(random).into()),
        _ => random_value(random),
    };
    let values =
        |random: &mut Rng| Value::Array((0..random.usize(1..4)).map(|_| value(random).indexed()).collect());
    let inner = |random: &mut Rng| vec![random_filter(random, depth + 1), random_filter(random, depth + 1)];
    match random.u8(..if depth < 2 { 16 } else { 13 }) {
        0..5 => filter(property, Operator::Equal, value(random)),
        5..9 => filter(property, RANGES[random.usize(..4)], value(random)),
        9 => filter(property, Operator::NotEqual, value(random)),
        10 => filter(property, Operator::NotIn, values(random)),
        11..13 => filter(property, Operator::In, values(random)),
        13 => Filter::All(inner(random)),
        _ => Filter::Any(inner(random)),
    }
}

/// `None` if it would break one of the rules on filters.
fn random_query(random: &mut Rng) -> Option<Query> {
    let mut query =
        Query { filters: (0..random.usize(..4)).map(|_| random_filter(random, 0)).collect(), ..items() };
    if random.u8(..5) == 0 {
        query.filters.push(Filter::Ancestor(random_key(random)));
    }
    let text = format!("{:?}", query.filters);
    let alternatives = alternatives(&query.filters);
    let has_alternatives = text.contains("Any") || text.contains(" In,");
    if text.matches("Not").count() > 1
        || (text.contains("NotIn") && has_alternatives)
        || alternatives.len() > 30
    {
        return None;
    }
    let terms = alternatives.concat();
    let mut sorted: Vec<&str> =
        terms.iter().filter(|term| term.1 != Operator::Equal).map(|term| term.0).collect();
    random.shuffle(&mut sorted);
    sorted.extend((0..random.usize(..3)).map(|_| ["a", "b", "c", KEY_PROPERTY][random.usize(..4)]));
    let mut orders: Vec<Order> = Vec::new();
    for property in sorted {
        if orders.iter().all(|order| order.property != property) {
            let direction = if random.bool() { Direction::Ascending } else { Direction::Descending };
            orders.push(Order { property: property.into(), direction });
        }
    }
    let names = || orders.iter().map(|order| order.property.clone());
    let may_project = |name: &String| {
        name != KEY_PROPERTY && !terms.iter().any(|term| term.0 == name && term.1 == Operator::Equal)
    };
    let select = match random.u8(..3) {
        0 => Select::Keys,
        1 => Select::Entities,
        _ => Select::of(names().filter(may_project).filter(|_| random.u8(..4) > 0).collect()),
    };
    let distinct_on = names().take(if random.u8(..4) == 0 { random.usize(1..3) } else { 0 }).collect();
    Some(Query { select, distinct_on, orders, ..query })
}

async fn check(database: &Database, query: &Query, expected: &[Entity], random: &mut Rng) {
    let reader = database.reader(None).await.unwrap();
    let run = async |query: Query| {
        all_rows(&reader, query.clone()).await.unwrap_or_else(|error| panic!("{error}: {query:?}"))
    };
    let (all, whole) = run(Query { wants_row_cursors: true, ..query.clone() }).await;
    assert_eq!(all, expected, "{query:?}");

    let (mut page, mut place) = (query.clone(), 0);
    loop {
        (page.offset, page.limit) = (random.u32(..3).saturating_sub(1), Some(random.u32(1..5)));
        let (found, results) = run(page.clone()).await;
        let start = (place + page.offset as usize).min(expected.len());
        place = (start + page.limit.unwrap() as usize).min(expected.len());
        assert_eq!(found, expected[start..place], "{page:?}");
        assert_eq!(
            results.more,
            if place < expected.len() { More::AfterLimit } else { More::None },
            "{page:?}"
        );
        if results.more == More::None {
            break;
        }
        page.after = Some(results.cursor.clone());
    }
    if let Some(last) = expected.len().checked_sub(1).map(|last| random.usize(..=last)) {
        let first = random.usize(..=last);
        let [after, until] = [first, last].map(|place| Some(whole.rows[place].cursor.clone()));
        assert_eq!(
            run(Query { after, until, ..query.clone() }).await.0,
            expected[first + 1..=last],
            "{query:?}"
        );
    }
    let count = [Aggregation { alias: None, function: Function::Count { up_to: None } }];
    assert_eq!(
        reader.aggregate(query, &count).await.unwrap().values[0].1,
        Value::Integer(expected.len() as i64)
    );
}

#[tokio::test]
async fn random_queries_and_their_pages_agree_with_a_model() {
    let mut answered = 0;
    for seed in 0..12 {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let (database, mut entities) = (obliging_database().await, BTreeMap::new());
        for round in 0..150 {
            let mut mutations = Vec::new();
            for entity in
                (0..if round == 0 { 60 } else { 3 }).map(|_| random_entity(random)).collect::<Vec<_>>()
            {
                if random.u8(..6) == 0 {
                    entities.remove(&entity.key.to_string());
                    mutations.push(Mutation::delete(entity.key));
                } else {
                    entities.insert(entity.key.to_string(), entity.clone());
                    mutations.push(upsert(entity));
                }
            }
            database.commit(mutations).await.unwrap();
            let Some(query) = random_query(random) else { continue };
            let expected = expected(&entities, &query);
            answered += usize::from(expected.len() > 1);
            check(&database, &query, &expected, random).await;
        }
    }
    assert!(answered > 600, "only {answered} queries had results");
}
