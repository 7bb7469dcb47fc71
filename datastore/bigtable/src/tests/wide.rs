//! What a model does not show of wide tables: collection, locality, races, drops and limits.

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::join_all;

use super::cluster::eventually;
use super::*;
use crate::sstable::Sstable;
use crate::wide::*;

pub fn family(name: &str, rule: Option<GcRule>) -> Alteration {
    Alteration::AddFamily(NewFamily { name: name.into(), rule, aggregate: None })
}

pub async fn read_all(table: &WideTable, query: Query) -> Result<Vec<Row>> {
    let (mut reading, mut all) = (table.read(query)?, Vec::new());
    while let Some(rows) = reading.next().await? {
        all.extend(rows);
    }
    Ok(all)
}

fn set(family: &str, time: Micros, value: impl Into<Bytes>) -> Mutation {
    Mutation::Set {
        family: family.into(),
        qualifier: "q".into(),
        timestamp: Stamp::Exact(time),
        value: value.into(),
    }
}

fn in_own_group(family: &str, group: GroupChoice) -> Alteration {
    Alteration::MoveFamily { family: family.into(), group: GroupChoice { name: family.into(), ..group } }
}

async fn create(node: &Node, alterations: &[Alteration]) -> (WideTable, Schema) {
    let (table, schema) = (node.bigtable.wide_table("wide"), Schema::empty(Granularity::Microseconds));
    let schema = schema.altered(alterations).unwrap();
    table.create(&schema, vec![]).await.map(|()| (table, schema)).unwrap()
}

async fn write(table: &WideTable, key: &str, mutations: Vec<Mutation>) -> Result<()> {
    table.mutate(&[RowChange { key: key.to_owned().into(), mutations }]).await?.remove(0)
}

async fn cells(table: &WideTable, filter: Filter) -> Result<Vec<RowCell>> {
    let rows = read_all(table, Query { filter, ..Query::of(vec![RowRange::default()]) }).await?;
    Ok(rows.into_iter().flat_map(|row| row.cells).collect())
}

fn only(family: &str) -> Filter {
    Filter::FamilyPattern(family.into())
}

fn stored(node: &Node) -> Vec<Arc<Sstable>> {
    node.server().tablet("wide", b"").unwrap().layers().sstables.clone()
}

#[tokio::test]
async fn compactions_collect_by_count_and_by_age_and_an_altered_rule_reaches_old_cells() -> Result<()> {
    let (node, hour) = (Node::new(Settings::default()).await, HOUR.as_micros() as Micros);
    let rules = || vec![GcRule::MaxVersions(2), GcRule::MaxAge(7 * HOUR / 2)];
    let cases = [
        ("none", None, 5),
        ("count", Some(rules().remove(0)), 2),
        ("age", Some(rules().remove(1)), 3),
        ("any", Some(GcRule::Union(rules())), 2),
        ("all", Some(GcRule::Intersection(rules())), 3),
    ];
    let (table, schema) = create(&node, &cases.clone().map(|(name, rule, _)| family(name, rule))).await;
    for time in 0..5 {
        write(&table, "row", cases.iter().map(|(name, ..)| set(name, time * hour, "x")).collect()).await?;
    }
    node.clock.advance(5 * HOUR);
    table.compact().await?;
    for (name, _, kept) in cases {
        let times: Vec<_> =
            cells(&table, only(name)).await?.iter().map(|cell| cell.timestamp / hour).collect();
        assert_eq!(times, [4, 3, 2, 1, 0][..kept], "{name}");
    }
    let rule = Some(GcRule::MaxVersions(1));
    table.alter(&schema.altered(&[Alteration::SetRule { family: "none".into(), rule }])?).await?;
    eventually(async || (cells(&table, only("none")).await.unwrap().len() == 1).then_some(())).await;
    Ok(())
}

#[tokio::test]
async fn collecting_a_value_does_not_bring_back_the_one_that_it_overwrote() -> Result<()> {
    let node = Node::new(Settings::default()).await;
    let (table, _) =
        create(&node, &[family("f", Some(GcRule::MaxVersions(1))), family("filler", None)]).await;
    let filler = (0..99).map(|time| set("filler", time, "so that little has perished"));
    write(&table, "row", filler.chain([set("f", 1, "secret")]).collect()).await?;
    table.flush().await?;
    write(&table, "row", vec![set("f", 1, "struck out"), set("f", 2, "newest")]).await?;
    table.flush().await?;
    assert_eq!(stored(&node).len(), 2);
    assert_eq!(
        Vec::from_iter(cells(&table, only("f")).await?.into_iter().map(|cell| cell.value)),
        ["newest"]
    );
    Ok(())
}

#[tokio::test]
async fn groups_have_their_own_files_compression_and_memory() -> Result<()> {
    let node = Node::new(Settings::default()).await;
    let groups = [
        in_own_group("plain", GroupChoice { compression: Some(Compression::None), ..GroupChoice::default() }),
        in_own_group(
            "small",
            GroupChoice { compression: Some(Compression::Deflate), ..GroupChoice::default() },
        ),
        in_own_group("hot", GroupChoice { is_in_memory: Some(true), ..GroupChoice::default() }),
    ];
    let names = ["plain", "small", "hot"];
    let (table, _) = create(&node, &[names.map(|name| family(name, None)), groups].concat()).await;
    let mut random = fastrand::Rng::with_seed(1);
    for row in 0..100 {
        let value: Bytes = (0..1000).map(|_| random.u8(b'a'..=b'd')).collect();
        write(&table, &row.to_string(), names.map(|name| set(name, 0, value.clone())).into()).await?;
    }
    let node = node.after_power_loss(0).await;
    let (table, server) = (node.bigtable.wide_table("wide"), node.server());
    let [plain, small, hot] = &stored(&node)[..] else { panic!("each group has a file") };
    assert!(
        small.size_bytes() < hot.size_bytes() && hot.size_bytes() < 100_000 && plain.size_bytes() > 100_000
    );

    eventually(async || (server.resident.weight() > 100_000).then_some(())).await;
    let before = server.cache.weight();
    assert_eq!(cells(&table, only("hot")).await?.len(), 100);
    assert_eq!(server.cache.weight(), before);
    assert_eq!(cells(&table, only("small")).await?.len(), 100);
    assert!((100_000..150_000).contains(&(server.cache.weight() - before)));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_increments_and_claims_lose_nothing_while_the_tablet_splits() -> Result<()> {
    let node = Node::new(tiny()).await;
    let sum =
        Alteration::AddFamily(NewFamily { name: "sum".into(), rule: None, aggregate: Some(Aggregate::Sum) });
    let (table, _) =
        create(&node, &[family("count", Some(GcRule::MaxVersions(1))), family("claim", None), sum]).await;
    let race = async |table: WideTable| {
        let mut claims = 0;
        for round in 0..20 {
            let increment = Modification {
                family: "count".into(),
                qualifier: "q".into(),
                operation: Operation::Increment(1),
            };
            table.modify(b"m", &[increment]).await.unwrap();
            let add = Mutation::Add {
                family: "sum".into(),
                qualifier: "q".into(),
                timestamp: Stamp::Exact(0),
                number: 2,
            };
            write(&table, "m", vec![add]).await.unwrap();
            let claim = Conditional {
                predicate: Filter::PassAll,
                families: None,
                then: vec![],
                otherwise: vec![set("claim", 0, "")],
            };
            claims += usize::from(!table.check_and_mutate(&[b'n', round], &claim).await.unwrap());
        }
        claims
    };
    let racers: Vec<_> = (0..8).map(|_| tokio::spawn(race(table.clone()))).collect();
    for row in b'a'..b'm' {
        table.split(Some(&[row])).await?;
    }
    assert_eq!(join_all(racers).await.into_iter().map(|claims| claims.unwrap()).sum::<usize>(), 20);
    for (name, total) in [("count", 160_i64), ("sum", 320)] {
        assert_eq!(cells(&table, only(name)).await?[0].value[..], total.to_be_bytes());
    }
    Ok(())
}

#[tokio::test]
async fn no_predicate_is_judged_while_an_earlier_write_may_yet_appear() -> Result<()> {
    let node = Node::new(Settings::default()).await;
    let (table, _) = create(&node, &[family("f", None)]).await;
    let increment =
        [Modification { family: "f".into(), qualifier: "q".into(), operation: Operation::Increment(1) }];
    table.modify(b"row", &increment).await?;
    node.disk.fail_next_syncs(u32::MAX);
    assert!(matches!(table.modify(b"row", &increment).await, Err(Error::OutcomeUnknown(_))));
    let check = Conditional {
        predicate: Filter::PassAll,
        families: None,
        then: vec![],
        otherwise: vec![Mutation::DeleteRow],
    };
    assert!(matches!(table.check_and_mutate(b"row", &check).await, Err(Error::Unavailable(_))));
    node.disk.fail_next_syncs(0);
    assert!(table.check_and_mutate(b"row", &check).await?);
    Ok(())
}

#[tokio::test]
async fn a_drop_that_power_cuts_short_is_finished_later_and_leaves_no_file_and_no_record() {
    for seed in 0..25 {
        let node = Node::new(tiny()).await;
        let (table, _) = create(&node, &[family("f", None)]).await;
        for row in ["a", "b", "c"] {
            write(&table, row, vec![set("f", 0, "x")]).await.unwrap();
            table.split(Some(row.as_bytes())).await.unwrap();
        }
        node.table.set(b"other", LATEST, 0, b"kept").await.unwrap();
        node.disk.fail_power_after(1 + seed * 3);
        tokio::select! {
            Ok(()) = table.discard() => {}
            () = async { while node.disk.has_power() { tokio::task::yield_now().await } } => {}
        }
        let node = node.after_power_loss(seed).await;
        let table = node.bigtable.wide_table("wide");
        table.discard().await.unwrap();
        assert_eq!(write(&table, "c", vec![set("f", 0, "x")]).await, Err(Error::NoTable));
        assert!(node.bigtable.router().record_of("wide", b"").await.unwrap().is_none());
        assert_eq!(node.value("other", LATEST, 0).await.as_deref(), Some("kept"));
        eventually(async || {
            node.bigtable.tend().await.unwrap();
            let tablets =
                ["test", record::METADATA, record::ROOT].map(|name| node.server().tablet(name, b"").unwrap());
            let needed: usize = tablets.iter().map(|tablet| tablet.layers().sstables.len()).sum();
            (node.bigtable.gfs().list(Sstable::FOLDER).await.unwrap().len() == needed).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn writers_to_many_tablets_wait_for_flushes_that_none_of_them_alone_would_cause() -> Result<()> {
    let node = Node::new(Settings { memtable_bytes: 1 << 20, ..tiny() }).await;
    let table = node.bigtable.wide_table("wide");
    let schema = Schema::empty(Granularity::Microseconds).altered(&[family("f", None)])?;
    table.create(&schema, (b'b'..=b'z').map(|row| vec![row]).collect()).await?;
    let server = node.server();
    let stuck = server.tablet("wide", b"")?;
    let flushing = stuck.flushing.lock().await;
    let fill = async {
        for row in ('a'..='z').cycle().take(100) {
            write(&table, &row.to_string(), vec![set("f", 0, vec![0; 1000])]).await?;
        }
        Ok(())
    };
    let mut fill = std::pin::pin!(fill);
    let is_waiting = || tokio::task::unconstrained(server.wait_for_turn(&stuck)).now_or_never().is_none();
    tokio::select! {
        _ = &mut fill => panic!("no writer waited"),
        () = eventually(async || is_waiting().then_some(())) => {}
    }
    node.table.set(b"row", LATEST, 0, b"the platform still writes").await?;
    drop(flushing);
    fill.await
}

#[tokio::test]
async fn a_filter_that_would_multiply_a_cell_without_end_is_refused() -> Result<()> {
    let node = Node::new(Settings::default()).await;
    let (table, _) = create(&node, &[family("f", None)]).await;
    write(&table, "row", vec![set("f", 0, "x")]).await?;
    let doubling = |times| Filter::Chain(vec![Filter::Interleave(vec![Filter::PassAll; 2]); times]);
    assert_eq!(cells(&table, doubling(8)).await?.len(), 256);
    assert!(matches!(cells(&table, doubling(60)).await, Err(Error::Invalid(_))));
    Ok(())
}

#[tokio::test]
async fn a_sample_passes_about_its_share_of_whole_rows() -> Result<()> {
    let node = Node::new(Settings::default()).await;
    let (table, _) = create(&node, &[family("f", None)]).await;
    let change = |row: u32| RowChange {
        key: row.to_string().into(),
        mutations: vec![set("f", 0, ""), set("f", 1, "")],
    };
    table.mutate(&Vec::from_iter((0..4000).map(change))).await?;
    let rows =
        read_all(&table, Query { filter: Filter::RowSample(0.25), ..Query::of(vec![RowRange::default()]) })
            .await?;
    assert!(
        (750..1250).contains(&rows.len()) && rows.iter().all(|row| row.cells.len() == 2),
        "{}",
        rows.len()
    );
    Ok(())
}

#[tokio::test]
async fn no_row_is_lost_where_a_portion_ends_for_its_effort() -> Result<()> {
    let node = Node::new(Settings::default()).await;
    let (table, _) = create(&node, &[family("f", None)]).await;
    let key = |row: usize| Bytes::from(format!("{row:03}"));
    // The first and the last row shift the place at which the effort runs out.
    for shift in (0..72_000).step_by(1500) {
        let change = |row| RowChange {
            key: key(row),
            mutations: vec![set("f", 0, vec![0; if row % 249 == 0 { shift } else { 70_000 }])],
        };
        table
            .mutate(&Vec::from_iter((0..250).filter(|row| shift == 0 || row % 249 == 0).map(change)))
            .await?;
        for is_reversed in [false, true] {
            let keys = Query::of((0..250).map(|row| RowRange::only(&key(row))).collect());
            assert_eq!(
                read_all(&table, Query { is_reversed, filter: Filter::StripValue, ..keys }).await?.len(),
                250
            );
        }
    }
    Ok(())
}
