use super::*;
use crate::rows::Layout;
use crate::value::encode_entity;

fn encoded(value: &Value, direction: Direction) -> Vec<u8> {
    ordered::along(direction, &ordered::value(value))
}

fn key_value(key: Key) -> Value {
    Value::Key(key.into())
}

fn values_in_order() -> Vec<Value> {
    let blob = |bytes: &'static [u8]| Value::Blob(bytes.into());
    let text = |text: &str| Value::Text(text.into());
    let point = |latitude, longitude| Value::Point { latitude, longitude };
    let mut values = vec![Value::Null];
    values.extend([i64::MIN, -1, 0, 7].map(Value::Integer));
    values.extend([
        Value::Timestamp(8),
        Value::Integer(i64::MAX),
        Value::Boolean(false),
        Value::Boolean(true),
    ]);
    values.extend([blob(b""), blob(b"\0"), blob(b"\0\0"), blob(b"\0\x01"), blob(b"\x01"), blob(b"\xff")]);
    values.extend(["", "a", "a\0", "a\0b", "ab", "é", "\u{ffff}", "😀"].map(text));
    values.extend(
        [f64::NEG_INFINITY, -3.5, -5e-324, 0.0, 5e-324, 3.2, f64::INFINITY, f64::NAN].map(Value::Double),
    );
    values.extend([point(-10.0, 170.0), point(0.0, -1.0), point(0.0, 1.0)]);
    let keys = [
        Key::root("A", -4),
        Key::root("A", 2),
        Key::root("A", 2).child("A", 1),
        Key::root("A", 10),
        Key::root("A", "1"),
        Key::root("AB", 1),
        Key { namespace: "n".into(), ..Key::root("A", 1) },
    ];
    values.extend(keys.map(key_value));
    values
}

#[test]
fn bytes_compare_as_their_values_do_whatever_follows_them() {
    let values = values_in_order();
    for (place, lower) in values.iter().enumerate() {
        for higher in &values[place + 1..] {
            let followed = |value, direction, tail| [encoded(value, direction), vec![tail; 4]].concat();
            let (up, down) = (Direction::Ascending, Direction::Descending);
            assert!(followed(lower, up, 0xFF) < followed(higher, up, 0), "{lower:?} < {higher:?}");
            assert!(followed(lower, down, 0) > followed(higher, down, 0xFF), "{lower:?} < {higher:?}");
        }
    }
}

#[test]
fn a_value_reads_back_and_its_end_is_found() {
    for value in values_in_order() {
        let bytes = ordered::value(&value);
        assert_eq!(ordered::value(&ordered::read_value(&bytes).unwrap()), bytes);
        for direction in [Direction::Ascending, Direction::Descending] {
            let followed = [encoded(&value, direction), vec![0, 1, 0xFF, 0xFE]].concat();
            assert_eq!(ordered::value_length(&followed, direction), Some(bytes.len()), "{value:?}");
            assert!((0..bytes.len()).all(|cut| ordered::value_length(&followed[..cut], direction).is_none()));
        }
    }
}

#[test]
fn equal_values_share_an_encoding() {
    let up = |value| encoded(&value, Direction::Ascending);
    assert_eq!(up(Value::Double(-0.0)), up(Value::Double(0.0)));
    assert_eq!(up(Value::Double(-f64::NAN)), up(Value::Double(f64::NAN)));
    assert_eq!(up(Value::Timestamp(5)), up(Value::Integer(5)));
}

#[test]
fn a_path_reads_back_and_a_cut_one_does_not() {
    let path = Key::root("K\0ind", -9).child("é", "na\0me\0").path;
    let mut bytes = Vec::new();
    ordered::push_path(&path, &mut bytes);
    assert_eq!(ordered::read_path(&bytes), Some(path));
    for length in 0..bytes.len() {
        assert_eq!(ordered::read_path(&bytes[..length]), None);
    }
}

#[test]
fn row_keys_keep_their_format() {
    let layout = Layout::new(OwnerId(1), "");
    let key = Key::root("K", 2);
    let (owner, path) = ("00000000000000010001", "014b000101800000000000000200");
    assert_eq!(hex::encode(layout.entity(&key)), format!("{owner}450001{path}"));
    let by_p = vec![Order { property: "p".into(), direction: Direction::Descending }];
    let definition = IndexDefinition::new("K".into(), true, by_p);
    let indexes =
        index::IndexSet::new(vec![index::Index { id: 9, definition, state: index::State::Building }]);
    let properties = vec![("p".into(), Value::Text("v".into()).indexed())];
    let entries = index::changes(&layout, &indexes, &key, None, Some(&properties)).unwrap();
    let rows: Vec<_> = entries.iter().map(|(row, cell)| (hex::encode(row), hex::encode(cell))).collect();
    let expected = [
        ("4100014b000170000150760001", "0100"),
        (&format!("4300000000000000090001{path}af89fffe"), "0100"),
        ("4400014b0001700001af89fffe", "0100"),
        ("4b00014b0001", "01"),
    ];
    assert_eq!(rows, expected.map(|(middle, cell)| (format!("{owner}{middle}{path}"), cell.to_owned())));
}

#[test]
fn stored_entities_keep_their_format() {
    let values = [
        (Value::Null, "00"),
        (Value::Integer(-2), "0103"),
        (Value::Timestamp(1), "0202"),
        (Value::Boolean(true), "0301"),
        (Value::Blob(b"b"[..].into()), "040162"),
        (Value::Text("t".into()), "050174"),
        (Value::Double(1.0), "06000000000000f03f"),
        (Value::Point { latitude: 1.0, longitude: 2.0 }, "07000000000000f03f0000000000000040"),
        (key_value(Key::root("K", 1).child("L", "n")), "0800000002014b0102014c02016e"),
        (Value::Entity { key: None, properties: vec![] }, "090000"),
        (Value::Array(vec![Value::Null.unindexed()]), "0a01000000"),
    ];
    for (value, bytes) in values {
        let properties: Properties = vec![("p".into(), value.indexed())];
        let stored = hex::decode(format!("01010e010170{bytes}0100")).unwrap();
        assert_eq!(encode_entity(Some(7), &properties), stored);
    }
}
