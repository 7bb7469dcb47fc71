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
    let properties = encode(&everything()).unwrap();
    assert_eq!(decode::<Everything>(Key::<Everything>::with_id(1).raw(), properties).unwrap(), everything());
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
    let error = decode::<Order>(Key::<Order>::named("x").raw(), stored).unwrap_err();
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
    let rearranged = updated(stored.clone(), |order| {
        order.lines.remove(0);
        order.lines.reverse();
        order.lines.push(Line { item: "d".into(), amount: 4 });
    });
    assert_eq!(
        rearranged,
        json!({"lines": [line("c", 3, 30), line("b", 2, 20), {"item": "d", "amount": 4}]})
    );
    let edited = updated(stored, |order| order.lines.iter_mut().for_each(|line| line.amount += 1));
    assert_eq!(edited, json!({"lines": [line("a", 2, 10), line("b", 3, 20), line("c", 4, 30)]}));
}

#[test]
fn an_unknown_property_keeps_its_type_and_its_indexing() {
    let unknown = Property {
        indexed: false,
        meaning: 9,
        ..Property::new("place", Value::Single(host::Value::Point((1.0, 2.0))))
    };
    let mut properties = Vec::new();
    merge::keep_unknown::<Order>(vec![unknown.clone()], &mut properties).unwrap();
    assert_eq!(value::to_fields(properties), value::to_fields(vec![unknown]));
}

#[test]
fn points_and_vectors_are_stored_as_such_and_are_plain_in_json() {
    let both = (GeoPoint { latitude: 1.0, longitude: -2.5 }, Vector(vec![0.5, 3.0]));
    let stored = Property::new("both", ser::to_value(&both).unwrap());
    let expected = [Value::Single(host::Value::Point((1.0, -2.5))), Value::Vector(vec![0.5, 3.0])];
    assert_eq!(stored.value, Value::Array(expected.map(|value| Property::new("", value)).into()));
    assert_eq!(de::from_property::<(GeoPoint, Vector)>(&stored).unwrap(), both);

    let json = serde_json::to_value(&both).unwrap();
    assert_eq!(json, json!([{"latitude": 1.0, "longitude": -2.5}, [0.5, 3.0]]));
    assert_eq!(serde_json::from_value::<(GeoPoint, Vector)>(json).unwrap(), both);
}

#[test]
fn a_key_keeps_the_namespace_and_database_in_which_it_was_made() {
    let key = in_database("archive", || in_namespace("acme", || Key::<Order>::with_id(1)));
    let child: Key<Order> = Key::<Order>::with_id(2).under(&key).to_string().parse().unwrap();
    assert_eq!((child.database(), child.namespace()), ("archive", "acme"));
    assert_eq!(in_namespace("acme", || in_namespace("", || Key::with_id(1))), Key::<Order>::with_id(1));
    assert_ne!(key, Key::with_id(1));
}

#[test]
fn a_query_on_an_unindexed_property_is_refused() {
    assert_eq!(Everything::query().equal("count", 1).keys().unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_catch_all_map_changes_no_type_and_no_indexing() {
    #[derive(Serialize, Deserialize)]
    struct Open {
        #[serde(flatten)]
        rest: BTreeMap<String, Json>,
    }
    impl Entity for Open {
        const KIND: &str = "Everything";
    }
    let stored = encode(&everything()).unwrap();
    let mut properties = encode(&de::from_properties::<Open>(&stored).unwrap()).unwrap();
    merge::keep_unknown::<Open>(stored.clone(), &mut properties).unwrap();
    let [before, after] = [stored, properties].map(|mut properties| {
        properties.sort_by_key(|property| property.name.clone());
        value::to_fields(properties)
    });
    assert_eq!(before, after);
}

#[test]
fn a_put_that_cannot_tell_what_to_keep_is_refused() {
    let line = |item: &str, amount| Line { item: item.into(), amount };
    let one = json!({"lines": [{"item": "a", "amount": 1, "tax": 10}]});
    let two =
        json!({"lines": [{"item": "a", "amount": 1, "tax": 10}, {"item": "b", "amount": 1, "tax": 20}]});
    let unreadable = json!({"lines": [{"item": "a", "amount": "a few", "tax": 10}]});
    let cases = [
        (&one, vec![line("z", 1), line("a", 2)]),
        (&one, vec![line("z", 9)]),
        (&two, vec![line("b", 1), line("c", 1)]),
        (&unreadable, vec![line("a", 1)]),
    ];
    for (stored, lines) in cases {
        let order = Order { lines, ..Order::default() };
        let outcome =
            merge::keep_unknown::<Order>(ser::to_properties(&stored).unwrap(), &mut encode(&order).unwrap());
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Conversion, "{stored}");
    }
}

#[test]
fn a_filter_takes_the_type_of_its_field_or_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Item {
        prices: Option<Vec<f64>>,
        inner: Stamped,
        count: u8,
    }
    use host::Value::*;
    let fit = |path, value| shape::fit(shape::of::<Item>(path), path, value);
    assert_eq!(fit("prices", Integer(100)).unwrap(), Double(100.0));
    assert_eq!(fit("prices", Null).unwrap(), Null);
    assert_eq!(fit("inner.at", Text("1970-01-01T00:00:01Z".into())).unwrap(), Timestamp(1_000_000));
    assert_eq!(fit("undeclared", Boolean(true)).unwrap(), Boolean(true));
    assert!(
        fit("count", Text("3".into())).is_err()
            && fit("count", Double(0.5)).is_err()
            && fit("inner.at", Integer(5)).is_err()
    );
}

#[test]
fn a_misspelt_unindexed_property_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Note {
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<String>,
        body: String,
    }
    impl Entity for Note {
        const KIND: &str = "Note";
        const UNINDEXED: &[&str] = &["title", "bdy"];
    }
    assert!(encode(&Note { title: None, body: "".into() }).unwrap_err().to_string().contains("`bdy`"));
}
