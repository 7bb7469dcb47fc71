use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::value::Value;
use super::*;
use crate::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Point,
    Circle(f64),
    Line(i8, i8),
    Box { wide: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Stamped {
    at: Timestamp,
    owner: Key<Everything>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Everything {
    count: u64,
    absent: Option<String>,
    shapes: Vec<Shape>,
    by_year: BTreeMap<i32, char>,
    nested: Vec<Stamped>,
    #[serde(flatten)]
    flat: Stamped,
}

impl Entity for Everything {
    const KIND: &str = "Everything";
    const UNINDEXED: &[&str] = &["count", "nested.at"];
}

fn everything() -> Everything {
    let stamped = Stamped {
        at: "1969-12-31T23:59:59.25Z".parse().unwrap(),
        owner: Key::with_id(7).under(&Key::<Everything>::named("a")),
    };
    Everything {
        count: 3,
        absent: None,
        shapes: vec![Shape::Point, Shape::Circle(1.5), Shape::Line(-1, 1), Shape::Box { wide: true }],
        by_year: [(1999, 'é')].into(),
        nested: vec![stamped.clone()],
        flat: stamped,
    }
}

#[test]
fn an_entity_comes_back_as_it_was_stored() {
    let properties = value::from_fields(value::to_fields(encode(&everything()).unwrap()));
    assert_eq!(decode(&Key::<Everything>::with_id(1), &properties).unwrap(), everything());
}

#[test]
fn timestamps_and_keys_are_stored_as_such_and_are_text_in_json() {
    let fields = value::to_fields(encode(&everything()).unwrap());
    let named = |name: &'static str| fields.iter().filter(move |field| field.name == name);
    let times: Vec<_> = named("at").map(|field| (field.value.clone(), field.indexed)).collect();
    assert_eq!(times, [false, true].map(|indexed| (host::Value::Timestamp(-750_000), indexed)));
    assert_eq!(named("owner").filter(|field| matches!(field.value, host::Value::Key(_))).count(), 2);

    let json = serde_json::to_value(everything().flat).unwrap();
    assert_eq!(
        json,
        json!({"at": "1969-12-31T23:59:59.25Z", "owner": "AQACCkV2ZXJ5dGhpbmcAAWEKRXZlcnl0aGluZw4A"})
    );
    assert_eq!(serde_json::from_value::<Stamped>(json).unwrap(), everything().flat);
}

#[test]
fn a_mismatch_names_the_entity_and_the_property() {
    let stored = ser::to_properties(&json!({"lines": [{"item": 5}]})).unwrap();
    let error = decode(&Key::<Order>::named("x"), &stored).unwrap_err();
    assert!(
        error.to_string().starts_with("cannot read Order(\"x\"): in `lines.item`, invalid type"),
        "{error}"
    );
    let error = encode(&Everything { count: u64::MAX, ..everything() }).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conversion);
}

#[test]
fn the_text_of_a_key_is_only_read_as_its_own_kind() {
    let text = Key::<Order>::with_id(1).to_string();
    assert_eq!(text.parse::<Key<Order>>().unwrap().id(), Some(1));
    assert!(text.parse::<Key<Everything>>().is_err());
    assert!((0..text.len()).all(|length| text[..length].parse::<Key<Order>>().is_err()));
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Order {
    #[serde(alias = "client", skip_serializing_if = "Option::is_none")]
    customer: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<Line>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    notes: BTreeMap<String, Line>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Line {
    item: String,
    amount: i64,
}

impl Entity for Order {
    const KIND: &str = "Order";
}

fn updated(stored: Json, edit: impl FnOnce(&mut Order)) -> Json {
    let stored = ser::to_properties(&stored).unwrap();
    let mut order = de::from_properties(&stored.clone()).unwrap();
    edit(&mut order);
    let mut properties = encode(&order).unwrap();
    merge::keep_unknown::<Order>(stored, &mut properties).unwrap();
    de::from_properties(&properties).unwrap()
}

#[test]
fn an_update_keeps_unknown_properties_and_still_removes_known_ones() {
    let stored = json!({"customer": "a", "gift": true, "notes": {"x": {"item": "x", "amount": 1, "tax": 2}, "y": {"item": "y", "amount": 1}}});
    let after = updated(stored, |order| {
        order.customer = None;
        order.notes.remove("y");
    });
    assert_eq!(after, json!({"gift": true, "notes": {"x": {"item": "x", "amount": 1, "tax": 2}}}));
}

#[test]
fn an_alias_is_not_an_unknown_property() {
    assert_eq!(updated(json!({"client": "a"}), |_| ()), json!({"customer": "a"}));
}

#[test]
fn unknown_properties_follow_their_elements_through_an_array() {
    let line = |item, amount, tax| json!({"item": item, "amount": amount, "tax": tax});
    let stored = json!({"lines": [line("a", 1, 10), line("b", 2, 20), line("c", 3, 30)]});
    let after = updated(stored, |order| {
        order.lines.remove(0);
        order.lines[0].amount = 5;
        order.lines.reverse();
        order.lines.push(Line { item: "d".into(), amount: 4 });
    });
    assert_eq!(after, json!({"lines": [line("c", 3, 30), line("b", 5, 20), {"item": "d", "amount": 4}]}));
}

#[test]
fn an_unknown_property_keeps_its_type_and_its_indexing() {
    let unknown =
        Property { indexed: false, ..Property::new("place", Value::Single(host::Value::Point((1.0, 2.0)))) };
    let mut properties = Vec::new();
    merge::keep_unknown::<Order>(vec![unknown.clone()], &mut properties).unwrap();
    assert_eq!(value::to_fields(properties), value::to_fields(vec![unknown]));
}

#[test]
fn a_query_on_an_unindexed_property_is_refused() {
    assert_eq!(Everything::query().equal("count", 1).keys().unwrap_err().kind(), ErrorKind::Invalid);
}
