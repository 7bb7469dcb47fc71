use super::*;

fn refusal(gql: Gql) -> String {
    gql.parse().unwrap_err().to_string()
}

fn value_of(literal: &str) -> Value {
    let text = format!("SELECT * WHERE a = {literal}");
    let statement =
        Gql { text: &text, project: "own", namespace: "n", allows_literals: true, ..Gql::default() }.parse();
    match statement.unwrap().query.filters.remove(0) {
        Filter::Compare { value, .. } => value,
        other => panic!("{other:?}"),
    }
}

#[test]
fn every_clause_is_read() {
    let text = "\u{feff}select distinct on (a) Item.a, `b``c`, d.e from Item\r\n\twhere 3 < a and (b is null or c contains 'x' \
                and KEY(Box, 1) has descendant __key__) order by a desc, `b``c` asc limit first(@end, @1) offset @start + 2;";
    let named = [("start", 1), ("end", 2)].map(|(name, byte)| (name.to_owned(), Binding::Cursor(vec![byte])));
    let positional = vec![Binding::Value(Value::Integer(5))];
    let statement =
        Gql { text, allows_literals: true, named: named.into(), positional, ..Gql::default() }.parse();
    let second = Filter::All(vec![
        filter("c", Operator::Equal, Value::Text("x".into())),
        Filter::Ancestor(Key::root("Box", 1)),
    ]);
    let expected = Query {
        select: Select::Properties(["a", "b`c", "d.e"].map(String::from).into()),
        distinct_on: vec!["a".into()],
        filters: vec![
            filter("a", Operator::Greater, Value::Integer(3)),
            Filter::Any(vec![filter("b", Operator::Equal, Value::Null), second]),
        ],
        orders: [("a", Direction::Descending), ("b`c", Direction::Ascending)]
            .map(|(property, direction)| Order { property: property.into(), direction })
            .into(),
        after: Some(vec![1]),
        until: Some(vec![2]),
        offset: 2,
        limit: Some(5),
        ..items()
    };
    assert_eq!(statement.unwrap().query, expected);
    assert_eq!(gql("SELECT count, key FROM Order ORDER BY limit").query.kind.as_deref(), Some("Order"));
}

#[test]
fn every_literal_is_read() {
    let key = |project: &str, namespace: &str| {
        Value::Key(
            Key {
                project: project.into(),
                namespace: namespace.into(),
                ..Key::root("A", -1).child("B", "x")
            }
            .into(),
        )
    };
    for (literal, value) in [
        ("-9223372036854775808", Value::Integer(i64::MIN)),
        ("+1.5e-3", Value::Double(0.0015)),
        (".5", Value::Double(0.5)),
        ("3.", Value::Double(3.0)),
        ("False", Value::Boolean(false)),
        (r#"'it''s \"é\"\n'"#, Value::Text("it's \"é\"\n".into())),
        ("BLOB('_-8')", Value::Blob(vec![0xFF, 0xEF].into())),
        ("DATETIME('1970-01-01T00:59:59.9999995+01:00')", Value::Timestamp(-1)),
        ("KEY(A, -1, `B`, 'x')", key("", "n")),
        ("KEY(PROJECT('own'), NAMESPACE(''), A, -1, B, 'x')", key("", "")),
        ("KEY(PROJECT('other'), A, -1, B, 'x')", key("other", "n")),
    ] {
        assert_eq!(value_of(literal), value, "{literal}");
    }
}

#[test]
fn an_error_gives_its_line_and_column() {
    let deep = format!("SELECT * WHERE {}", "(".repeat(100_000));
    for (text, position) in [
        ("", "line 1, column 1"),
        ("SELECT FROM Item", "line 1, column 8"),
        ("SELECT * FORM Item", "line 1, column 10"),
        ("SELECT * FROM Item\nWHERE é = 'open", "line 2, column 11"),
        ("SELECT * FROM Item WHERE a = ‘x’", "line 1, column 30"),
        ("SELECT * FROM Item WHERE a = 9223372036854775808", "line 1, column 30"),
        ("SELECT * FROM Item WHERE a = DATETIME('today')", "line 1, column 39"),
        ("SELECT * FROM Item WHERE a = @missing", "line 1, column 30"),
        ("SELECT * FROM Item LIMIT -1", "line 1, column 26"),
        ("SELECT * FROM Item LIMIT 1, 2", "line 1, column 27"),
        ("SELECT MAX(a) FROM Item", "line 1, column 8"),
        (&deep, "line 1, column 47"),
    ] {
        let message = refusal(Gql { text, allows_literals: true, ..Gql::default() });
        assert!(message.contains(&format!("{position}:")), "{text:.60}: {message}");
    }
}

#[test]
fn values_must_be_bound_unless_literals_are_allowed_and_all_that_are_bound_must_be_used() {
    assert!(refusal(Gql { text: "SELECT * WHERE a = 1", ..Gql::default() }).contains("column 20"));
    let positional = vec![Binding::Value(Value::Null); 2];
    assert!(refusal(Gql { text: "SELECT * WHERE a = @1", positional, ..Gql::default() }).contains("@2"));
}

#[test]
fn no_mangled_text_panics() {
    let text: Vec<char> = "AGGREGATE SUM(a.b) AS s OVER (SELECT * FROM `K` WHERE a IN ARRAY(-1.e3, \"é\\n\") OR @x != KEY(K, 1))".chars().collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let mut mangled = text.clone();
        (0..3).for_each(|_| mangled[random.usize(..text.len())] = text[random.usize(..text.len())]);
        let mangled: String = mangled[..random.usize(..text.len())].iter().collect();
        assert!(
            Gql { text: &mangled, allows_literals: true, ..Gql::default() }.parse().is_err(),
            "{mangled}"
        );
    }
}
