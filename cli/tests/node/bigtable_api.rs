//! Cloud Bigtable's API, where Google's own suite leaves off: refusals, limits and slow readers.

use gale_wire::bigtable::proto::mutation::{self, TimestampOrigin};
use gale_wire::bigtable::proto::row_filter::{Chain, Filter};
use gale_wire::bigtable::proto::{self, admin, value};
use tonic::Code;

use crate::support::bigtable::*;
use crate::support::datastore::*;
use crate::support::*;

async fn emulator_with_table() -> (Emulator, Tables) {
    let emulator = Emulator::start(&[]).await;
    let tables = emulator.tables().await;
    tables.create("t", &["f"]).await.unwrap();
    (emulator, tables)
}

fn nested(depth: usize) -> Filter {
    let wrap = |inner, _| Filter::Chain(Chain { filters: vec![proto::RowFilter { filter: Some(inner) }] });
    (0..depth).fold(Filter::PassAllFilter(true), wrap)
}

#[tokio::test]
async fn a_deleted_row_does_not_count_towards_a_limit() {
    let (_emulator, tables) = emulator_with_table().await;
    for key in ["r1", "r2", "r3"] {
        tables.mutate("t", key, vec![set("f:q", 0, "x")]).await.unwrap();
    }
    tables.mutate("t", "r1", vec![delete_row()]).await.unwrap();
    let limited = proto::ReadRowsRequest { rows_limit: 2, ..tables.all_of("t") };
    assert_eq!(keys(&tables.read(limited.clone()).await.unwrap()), ["r2", "r3"]);
    assert_eq!(
        keys(&tables.read(proto::ReadRowsRequest { reversed: true, ..limited }).await.unwrap()),
        ["r3", "r2"]
    );
}

#[tokio::test]
async fn an_increment_is_newer_than_the_cell_that_it_read() {
    let (_emulator, tables) = emulator_with_table().await;
    let far_ahead = 8_000_000_000_000_000;
    for (key, time) in [("now", -1), ("ahead", far_ahead)] {
        tables.mutate("t", key, vec![set("f:q", time, 41_i64.to_be_bytes().to_vec())]).await.unwrap();
        for _ in 0..5 {
            tables.increment("t", key, "f").await.unwrap();
        }
    }
    for row in tables.read(tables.all_of("t")).await.unwrap().chunks(6) {
        assert_eq!(Vec::from_iter(row.iter().map(|cell| cell.3[7])), [46, 45, 44, 43, 42, 41]);
        assert!(row.is_sorted_by(|newer, older| newer.2 > older.2 && newer.2 % 1000 == 0));
    }
}

#[tokio::test]
async fn a_bad_mutation_gets_its_status_and_none_of_its_row_applies() {
    let (_emulator, tables) = emulator_with_table().await;
    let add = |family: &str| {
        let value = |kind| Some(proto::Value { kind: Some(kind) });
        of_kind(mutation::Mutation::AddToCell(mutation::AddToCell {
            family_name: family.into(),
            column_qualifier: value(value::Kind::RawValue("q".into())),
            timestamp: value(value::Kind::RawTimestampMicros(0)),
            input: value(value::Kind::IntValue(1)),
        }))
    };
    let cases = [
        (set("absent:q", 0, ""), Code::NotFound, "no column family \"absent\""),
        (set("f:q", 1500, ""), Code::InvalidArgument, "not a multiple of 1000"),
        (set("f:q", -1000, ""), Code::InvalidArgument, "before zero"),
        (set(&format!("f:{}", "q".repeat(16_385)), 0, ""), Code::InvalidArgument, "at most 16384"),
        (set("f:q", 0, vec![0; (100 << 20) + 1]), Code::InvalidArgument, "at most 100 MiB"),
        (add("f"), Code::InvalidArgument, "not an aggregate family"),
        (proto::Mutation::default(), Code::InvalidArgument, "of no kind"),
    ];
    for (bad, code, cause) in cases {
        let entry = |key: &'static str, mutations| proto::mutate_rows_request::Entry {
            row_key: key.into(),
            mutations,
        };
        let entries =
            vec![entry("bad", vec![set("f:first", 0, ""), bad]), entry("good", vec![set("f:q", 0, "")])];
        let request = proto::MutateRowsRequest { table_name: tables.name("t"), entries };
        let response: proto::MutateRowsResponse = tables.call("MutateRows", request).await.unwrap();
        let statuses: Vec<_> =
            response.entries.into_iter().map(|entry| (entry.index, entry.status.unwrap())).collect();
        assert_eq!(
            Vec::from_iter(statuses.iter().map(|(index, it)| (*index, it.code))),
            [(0, code.into()), (1, 0)]
        );
        assert_has(&statuses[0].1.message, cause);
    }
    let one = || vec![set("f:q", 0, "")];
    for (table, key, mutations, code) in [
        ("absent", vec![b'k'], one(), Code::NotFound),
        ("(metadata)", vec![b'k'], one(), Code::InvalidArgument),
        ("t", vec![], one(), Code::InvalidArgument),
        ("t", vec![b'k'; 4097], one(), Code::InvalidArgument),
        ("t", vec![b'k'], vec![], Code::InvalidArgument),
        ("t", vec![b'k'], vec![delete_row(); 100_001], Code::InvalidArgument),
        ("t", vec![b'k'], vec![set("f:q", 0, vec![0; 70 << 20]); 2], Code::InvalidArgument),
    ] {
        assert_eq!(tables.mutate(table, key, mutations).await.unwrap_err().code(), code);
    }
    assert_eq!(tables.increment("t", "good", "f").await.unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(tables.read(tables.all_of("t")).await.unwrap(), [("good".into(), "f:q".into(), 0, vec![])]);
}

#[tokio::test]
async fn a_bad_filter_is_refused_even_where_there_is_no_row() {
    let (_emulator, tables) = emulator_with_table().await;
    assert_eq!(tables.filtered("t", nested(20)).await.unwrap(), []);
    for (filter, cause) in [
        (nested(21), "at most 20 deep"),
        (nested(300), "nested too deeply"),
        (Filter::ValueRegexFilter("a(".into()), "`a(` is not valid: unclosed group"),
        (Filter::RowKeyRegexFilter("a".repeat(20_481).into()), "at most 20480 bytes"),
        (Filter::FamilyNameRegexFilter("f:".into()), "colon"),
        (Filter::ApplyLabelTransformer("Upper".into()), "a label must be"),
        (Filter::RowSampleFilter(f64::NAN), "probability"),
        (Filter::CellsPerRowLimitFilter(-1), "cannot count -1"),
    ] {
        let refusal = tables.filtered("t", filter).await.unwrap_err();
        assert_eq!(refusal.code(), Code::InvalidArgument);
        assert_has(refusal.message(), cause);
    }
}

#[tokio::test]
async fn the_largest_key_qualifier_and_value_survive_a_kill() {
    let node = Node::serving("", App::of("plain", "")).await;
    let (key, column, mut value) =
        (vec![0xff; 4096], format!("f:{}", "q".repeat(16_384)), vec![0; 100 << 20]);
    fastrand::Rng::with_seed(1).fill(&mut value);
    let tables = node.api("app").tables().await;
    tables.create("t", &["f"]).await.unwrap();
    let automatic = TimestampOrigin::ClientAutoGenerated.into();
    let mutation = proto::Mutation { timestamp_origin: automatic, ..set(&column, 1999, value.clone()) };
    tables.mutate("t", &key, vec![mutation]).await.unwrap();

    let node = Node::start_in(node.kill().await).await;
    let tables = node.api("app").tables().await;
    let found = tables.read(proto::ReadRowsRequest { reversed: true, ..tables.all_of("t") }).await.unwrap();
    assert!(found == [(key.into(), column, 1000, value)]);
}

#[tokio::test]
async fn a_scan_goes_no_further_than_its_reader() {
    let (_emulator, tables) = emulator_with_table().await;
    for row in 0..200 {
        tables.mutate("t", format!("{row:03}"), vec![set("f:q", 0, vec![0; 100 << 10])]).await.unwrap();
    }
    let mut stalled = tables.stream::<proto::ReadRowsResponse>("ReadRows", tables.all_of("t")).await.unwrap();
    stalled.message().await.unwrap();
    // Meanwhile another reader has time to take it all.
    assert_eq!(tables.read(tables.all_of("t")).await.unwrap().len(), 200);
    tables.mutate("t", "150", vec![delete_row()]).await.unwrap();
    let mut rows = 1;
    while let Some(response) = stalled.message().await.unwrap() {
        rows += response.chunks.iter().filter(|chunk| !chunk.row_key.is_empty()).count();
    }
    assert_eq!(rows, 199);
}

#[tokio::test]
async fn the_emulator_keeps_instances_apart_and_forgets_them_at_a_reset() {
    let (emulator, tables) = emulator_with_table().await;
    assert_eq!(tables.create("t", &[]).await.unwrap_err().code(), Code::AlreadyExists);
    let mut other = tables.clone();
    other.instance = "projects/test/instances/other".into();
    for table in ["c", "a", "b"] {
        other.create(table, &[]).await.unwrap();
    }
    let list = async |page_token: String| {
        let request =
            admin::ListTablesRequest { parent: other.instance.clone(), view: 0, page_token, page_size: 2 };
        let page: admin::ListTablesResponse = other.call("ListTables", request).await.unwrap();
        (Vec::from_iter(page.tables.into_iter().map(|table| table.name)), page.next_page_token)
    };
    let (first, token) = list(String::new()).await;
    assert_eq!(
        (first, list(token).await),
        (vec![other.name("a"), other.name("b")], (vec![other.name("c")], String::new()))
    );

    emulator.http.post(format!("{}/reset", emulator.url)).send().await.unwrap().error_for_status().unwrap();
    assert_eq!(tables.read(tables.all_of("t")).await.unwrap_err().code(), Code::NotFound);
}
