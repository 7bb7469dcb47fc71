//! `gale bigtable`, as single commands and as a shell.

use serde_json::{Value, json};

use crate::support::datastore::*;
use crate::support::jobs::Files;
use crate::support::*;

/// Each cell that a scan shows, as `row/column=value`.
async fn scanned(api: &Api, options: &str) -> String {
    let printed = run(&mut api.bigtable(&["shell", "--json", "-e", &format!("scan 't', {{{options}}}")]))
        .await
        .unwrap();
    let cells = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).flat_map(|row| {
        let show = |cell: &Value| {
            format!("{}/{}:{}={}", row["key"], cell["family"], cell["qualifier"], cell["value"])
        };
        row["cells"].as_array().unwrap().iter().map(show).collect::<Vec<_>>()
    });
    cells.collect::<Vec<_>>().join(" ").replace('"', "")
}

#[tokio::test]
async fn a_first_session_goes_as_it_does_in_hbase() {
    let emulator = Emulator::start(&[]).await;
    let script = r#"
        create 'test', 'cf'
        list
        put 'test', 'row1', 'cf:a', 'old', 1
        put 'test', 'row1', 'cf:a', 'value1', 2
        put 'test', 'row2', 'cf:b', "é\x00\n", 3
        flush 'test'; split 'test', 'row2'; get_splits 'test'
        scan 'test'
        get 'test', 'row1'
        count 'test'
        incr 'test', 'row3', 'cf:n', 5; get_counter 'test', 'row3', 'cf:n'
        alter 'test', {NAME => 'cf', VERSIONS => 3, TTL => '100000 days'}, {NAME => 'big', COMPRESSION => 'GZ'}
        desc 'test'
        delete 'test', 'row2', 'cf:b'; deleteall 'test', 'row3'; major_compact 'test'; count 'test'
        disable 'test'; drop 'test'; exists 'test'"#;
    let expected = r"Created table test
TABLE
test
1 row(s)
SPLIT AT
row2
1 row(s)
ROW COLUMN+CELL
row1 column=cf:a, timestamp=2, value=value1
row2 column=cf:b, timestamp=3, value=é\x00\x0A
2 row(s)
COLUMN CELL
cf:a timestamp=2, value=value1
1 row(s)
2 row(s)
COUNTER VALUE = 5
COUNTER VALUE = 5
COLUMN FAMILIES DESCRIPTION
{NAME => 'cf', VERSIONS => '3', TTL => '8640000000', MIN_VERSIONS => '0', IN_MEMORY => 'false', GROUP => 'default', COMPRESSION => 'LZ4', BLOCKSIZE => '16384'}
{NAME => 'big', VERSIONS => '1', TTL => 'FOREVER', MIN_VERSIONS => '0', IN_MEMORY => 'false', GROUP => 'big', COMPRESSION => 'DEFLATE', BLOCKSIZE => '16384'}
2 row(s)
1 row(s)
Dropped table test
Table test does not exist
";
    assert_eq!(emulator.shell(script).await.unwrap(), expected);
}

#[tokio::test]
async fn it_adds_to_aggregates_and_deletes_by_prefix_and_by_age() {
    let emulator = Emulator::start(&[]).await;
    let script = "create 't', {NAME: 'f', VERSIONS: 9, KEEP_DELETED_CELLS: 'FALSE'}, {NAME: 'least', AGGREGATE: 'min'}
        add 't', 'a1', 'least:', 5; add 't', 'a1', 'least:', 3; add 't', 'a1', 'least:', 4; get_counter 't', 'a1', 'least:'
        put 't', 'b', 'f:q', 1, 1; put 't', 'b', 'f:q', 2, 2; put 't', 'b', 'f:q', 3, 3; put 't', 'b', 'f:q', 4, 4
        deleteall 't', {ROWPREFIXFILTER => 'a'}; delete 't', 'b', 'f:q', 4; deleteall 't', 'b', 'f:q', 2";
    assert_has(emulator.shell(script).await.unwrap(), "COUNTER VALUE = 3\n");
    assert_eq!(scanned(&emulator, "VERSIONS => 'ALL'").await, "b/f:q=3");
}

#[tokio::test]
async fn scans_take_hbases_options_and_filters() {
    let emulator = Emulator::start(&[]).await;
    let script = "create 't', {NAME => 'f', VERSIONS => 5}, 'g'
        put 't', 'a1', 'f:x', 'old', 1; put 't', 'a1', 'f:x', 'new', 2; put 't', 'a1', 'g:y', 'Gale'
        put 't', 'a2', 'f:x', 'a.c', 3; put 't', 'b1', 'g:z', 'abc'";
    emulator.shell(script).await.unwrap();
    for (options, expected) in [
        ("STARTROW => 'a2', STOPROW => 'b1'", "a2/f:x=a.c"),
        ("STARTROW => 'b1', STOPROW => 'a1', REVERSED => true", "b1/g:z=abc a2/f:x=a.c"),
        ("ROWPREFIXFILTER => 'a', REVERSED => true, LIMIT => 1", "a2/f:x=a.c"),
        ("COLUMNS => ['f', 'f:x'], VERSIONS => 2, LIMIT => 1", "a1/f:x=new a1/f:x=old"),
        ("TIMERANGE => [0, 2]", "a1/f:x=old"),
        (r#"FILTER => "ValueFilter(=, 'binary:a.c')""#, "a2/f:x=a.c"),
        (r#"FILTER => "ValueFilter(=, 'regexstring:^a.c')""#, "a2/f:x=a.c b1/g:z=abc"),
        (
            r#"FILTER => "KeyOnlyFilter() AND (ValueFilter(=,'substring:gal') OR ColumnPrefixFilter('y'))""#,
            "a1/g:y=",
        ),
        (
            r#"FILTER => "SingleColumnValueFilter('f', 'x', >, 'binary:b', true, true)""#,
            "a1/f:x=new a1/g:y=Gale",
        ),
        (r#"FILTER => "RowFilter(!=, 'binaryprefix:a') AND FamilyFilter(=, 'binary:g')""#, "b1/g:z=abc"),
    ] {
        assert_eq!(scanned(&emulator, options).await, expected, "{options}");
    }
}

#[tokio::test]
async fn single_commands_take_back_what_they_show_and_page_through_a_large_table() {
    let emulator = Emulator::start(&[]).await;
    let gale =
        async |line: &str| run(&mut emulator.bigtable(&Vec::from_iter(line.split(' ')))).await.unwrap();
    gale("create t f g --versions 2 --split m --microseconds").await;
    gale(r"put t k\xFF f:q \x5Cx41 --timestamp 1.5").await;
    let cell = json!({"family": "f", "qualifier": "q", "timestamp_micros": 1500, "value": r"\x5Cx41"});
    let row: Value = serde_json::from_str(&gale(r"get t k\xFF --json").await).unwrap();
    assert_eq!(row, json!({"key": r"k\xFF", "cells": [cell]}));
    gale(r"delete t k\xFF f:q --timestamp 1.5").await;

    let puts: String =
        (0..30).map(|row| format!("put 't', 'r{row:02}', 'g:q', '{}'\r\n", "x".repeat(200_000))).collect();
    let files = Files::new();
    gale(&format!("shell {}", files.add("puts.rb", format!("\u{feff}{puts}")))).await;
    assert_eq!(gale("count t").await, "30 row(s)\n");
    let keys =
        |printed: String| Vec::from_iter(printed.lines().map(|line| line[line.len() - 5..][..3].to_owned()));
    let expected = Vec::from_iter((5..30).rev().map(|row| format!("r{row:02}")));
    assert_eq!(keys(gale("scan t --reverse --limit 25 --json").await), expected);
    gale("alter t g --drop").await;
    assert_eq!(gale("count t").await, "0 row(s)\n");
}

#[tokio::test]
async fn a_mistake_is_named_with_its_line_and_a_script_that_cannot_be_read_does_nothing() {
    let emulator = Emulator::start(&[]).await;
    emulator.shell("create 't', 'f'").await.unwrap();
    for (script, cause) in [
        ("drop 't'\nput 't' 'r'", "line 2: expected a comma at `'r'`"),
        ("drop 't'\nscna 't'", "line 2: there is no command `scna`"),
        ("drop 't'\nput 't', 'r", "not finished"),
        ("put 't', 'r', 'g:q', 'v'", "the table \"t\" has no column family \"g\""),
        ("put 't', 'r', 'f:q'", "needs a value"),
        ("list\nscan 'absent'", "line 2: there is no table \"absent\""),
        ("scan 't', LIMT => 1", "no option \"LIMT\" here; there are STARTROW"),
        ("scan 't', FILTER => \"ValueFilter(=, 'regexstring:(')\"", "unclosed group"),
        ("create 't', 'f'", "already a table"),
        ("create 'u', {NAME => 'a b'}", "a family cannot be named \"a b\""),
        ("alter 't', NAME => 'f', VERSIONS => 0", "VERSIONS must be"),
    ] {
        assert_has(emulator.shell(script).await.unwrap_err(), cause);
    }
    assert_eq!(emulator.shell("list").await.unwrap(), "TABLE\nt\n1 row(s)\n");
}
