use std::fmt::Debug;

use super::combiner::Combiner;
use super::sort_key::Encode;
use super::text::{self, Field};
use super::{Line, Params, SortKey, host};
use crate::Timestamp;

fn assert_sorts_and_returns<K: SortKey + PartialEq + Debug>(ascending: &[K]) {
    let encode = |key: &K| {
        let mut bytes = Vec::new();
        key.encode(true, &mut bytes);
        bytes
    };
    for key in ascending {
        assert_eq!(K::decode(&mut &encode(key)[..], true).as_ref(), Some(key));
    }
    for pair in ascending.windows(2) {
        assert!(encode(&pair[0]) < encode(&pair[1]), "{pair:?}");
    }
}

fn lines(text: &[u8]) -> host::Lines {
    host::Lines { file: "notes.txt".into(), offset: 100, text: text.into() }
}

#[test]
fn keys_sort_as_their_bytes_do() {
    assert_sorts_and_returns(&[i64::MIN, -256, -1, 0, 1, 256, i64::MAX]);
    assert_sorts_and_returns(&[0, 255, 256, u32::MAX]);
    assert_sorts_and_returns(&[-1, 0, 1].map(|micros| Timestamp::from_micros(micros).unwrap()));
    let texts = ["", "\0", "\0\0", "\0a", "\u{1}", "a", "a\0", "a\0b", "ab", "é"].map(String::from);
    assert_sorts_and_returns(&texts);
    let with_tails = |text: &String| {
        [(false, vec![0xff]), (true, vec![]), (true, vec![0])].map(|tail| (text.clone(), tail))
    };
    assert_sorts_and_returns(&texts.iter().flat_map(with_tails).collect::<Vec<_>>());
}

#[test]
fn any_two_strings_come_back_from_their_line() {
    let plain = ["", "word", "12", "null", "\"quoted\"", " \"spaced\"", "back\\n", "é"];
    let awkward = ["a\tb", "a\nb", "end\r", "\u{feff}mark", r#""a\nb""#, r#""\"a\\tb\"""#];
    for key in plain.iter().chain(&awkward) {
        for value in plain.iter().chain(&awkward) {
            let mut written = Vec::new();
            key.write_text(Field::First, &mut written).unwrap();
            written.push(b'\t');
            text::write(value, Field::Last, &mut written).unwrap();
            if plain.contains(key) && plain.contains(value) {
                assert_eq!(written, format!("{key}\t{value}").as_bytes());
            }
            let batch = lines(&written);
            let read: Vec<(String, String)> = Line::all(&batch).map(|line| line.pair().unwrap()).collect();
            assert_eq!(read, [(key.to_string(), value.to_string())]);
        }
    }
}

#[test]
fn a_line_is_read_as_the_types_that_are_asked_for() {
    let batch = lines(b"[\"a\",-2]\t[1,2]\nkey\talone\nword\tmany");
    let [tuple, alone, wrong] = Line::all(&batch).collect::<Vec<_>>()[..] else { panic!("three lines") };
    assert_eq!(tuple.pair::<(String, i32), Vec<u8>>().unwrap(), (("a".into(), -2), vec![1, 2]));
    assert_eq!(alone.pair::<String, ()>().unwrap().0, "key\talone");
    assert!(wrong.pair::<String, u64>().unwrap_err().to_string().contains("not such a key and value"));
}

#[test]
fn lines_lose_their_endings_and_keep_their_offsets() {
    let batch = lines(b"one\r\n\ncaf\xe9\nlast");
    let read: Vec<_> = Line::all(&batch).map(|line| (line.offset(), line.lossy())).collect();
    assert_eq!(
        read,
        [(100, "one".into()), (105, "".into()), (106, "caf\u{fffd}".into()), (111, "last".into())]
    );
    let error = Line::all(&batch).nth(2).unwrap().text().unwrap_err();
    assert_eq!(error.to_string(), "byte 4 of the line is not UTF-8");
}

#[test]
fn a_combiner_joins_in_order_and_fills_up_when_its_values_grow() {
    let mut combiner = Combiner::new(Box::new(|all: &mut String, more: String| all.push_str(&more)));
    for (key, value) in [("a", "1"), ("b", "2"), ("a", "3")] {
        combiner.add(key.as_bytes(), value.into());
    }
    let mut drained = Vec::new();
    combiner.drain(|key, value| drained.push((key.to_vec(), value.clone())));
    drained.sort();
    assert_eq!(drained, [(b"a".to_vec(), "13".into()), (b"b".to_vec(), "2".into())]);

    (0..15).for_each(|_| combiner.add(b"a", "x".repeat(1 << 20)));
    assert!(!combiner.is_full());
    combiner.add(b"a", "x".repeat(1 << 20));
    assert!(combiner.is_full());
}

#[test]
fn a_combiner_tells_apart_keys_that_differ_in_any_one_byte_or_in_length() {
    let mut combiner = Combiner::new(Box::new(|total: &mut u32, more| *total += more));
    let marked = |length, place| (0..length).map(|at| u8::from(at == place)).collect::<Vec<_>>();
    let mut keys: Vec<_> =
        (0..20).flat_map(|length| (0..=length).map(move |place| marked(length, place))).collect();
    keys.iter().chain(&keys).for_each(|key| combiner.add(key, 1));
    let mut drained = Vec::new();
    combiner.drain(|key, count| drained.push((key.to_vec(), *count)));
    drained.sort();
    keys.sort();
    assert_eq!(drained, keys.into_iter().map(|key| (key, 2)).collect::<Vec<_>>());
}

#[test]
fn a_parameter_that_is_missing_wrong_or_unknown_is_named() {
    let params = Params::new("id".into(), vec![("top".into(), "ten".into()), ("patern".into(), "a".into())]);
    assert_eq!(
        params.get::<String>("pattern").unwrap_err().to_string(),
        "it needs the parameter `pattern`, and was given `top`, `patern`"
    );
    assert!(
        params
            .get::<u32>("top")
            .unwrap_err()
            .to_string()
            .starts_with("the parameter `top` cannot be \"ten\"")
    );
    assert_eq!(params.check_all_read().unwrap_err().to_string(), "it has no parameter `patern`");
}
