//! A wide table beside a simple model of one, which filters whole rows in the plainest way.

use std::cmp::Reverse;

use bytes::Bytes;
use fastrand::Rng;

use super::wide::{family, read_all};
use super::*;
use crate::sstable::Sstable;
use crate::wide::*;

/// `two` keeps two versions, and is read through a filter that hides those which are due to go.
const FAMILIES: [&str; 4] = ["a", "b", "sum", "two"];

/// By family's id and qualifier, and then newest first.
type Cells = BTreeMap<(u16, Bytes, Reverse<Micros>), Bytes>;

struct Model {
    schema: Schema,
    now: Micros,
    rows: BTreeMap<Bytes, Cells>,
}

impl Model {
    fn id(&self, family: &str) -> u16 {
        self.schema.family(family).unwrap().id
    }

    fn apply(&mut self, key: &Bytes, mutations: &[Mutation]) {
        for mutation in mutations {
            let id = mutation.family().map_or(0, |family| self.id(family));
            let cells = self.rows.entry(key.clone()).or_default();
            match mutation.clone() {
                Mutation::Set { qualifier, timestamp: Stamp::Exact(time), value, .. } => {
                    cells.insert((id, qualifier, Reverse(time)), value);
                }
                Mutation::Add { qualifier, timestamp: Stamp::Exact(time), number, .. } => {
                    let value = cells.entry((id, qualifier, Reverse(time))).or_insert(vec![0; 8].into());
                    *value = (i64::from_be_bytes(value[..].try_into().unwrap()) + number)
                        .to_be_bytes()
                        .to_vec()
                        .into();
                }
                Mutation::DeleteCells { qualifier, times, .. } => {
                    cells.retain(|(family, other, time), _| {
                        !(*family == id && *other == qualifier && times.contains(time.0))
                    });
                }
                Mutation::DeleteFamily(_) => cells.retain(|(family, ..), _| *family != id),
                Mutation::DeleteRow => cells.clear(),
                other => unreachable!("{other:?}"),
            }
        }
    }

    fn append(&mut self, key: &Bytes, qualifier: &Bytes, bytes: &[u8]) -> (Micros, Bytes) {
        let (id, cells) = (self.id("a"), self.rows.entry(key.clone()).or_default());
        let newest = cells.iter().find(|((family, other, _), _)| *family == id && other == qualifier);
        let (time, value) = newest.map_or((0, &[][..]), |((.., time), value)| (time.0 + 1, value));
        let (time, value) = (time.max(self.now), Bytes::from([value, bytes].concat()));
        cells.insert((id, qualifier.clone(), Reverse(time)), value.clone());
        (time, value)
    }

    fn row(&self, key: &Bytes, filter: &Filter) -> Option<Row> {
        let cell = |((id, qualifier, time), value): (&(u16, Bytes, Reverse<Micros>), &Bytes)| RowCell {
            family: self.schema.families[self.schema.index_of(*id).unwrap()].name.clone(),
            qualifier: qualifier.clone(),
            timestamp: time.0,
            value: value.clone(),
            label: None,
        };
        let mut sunk = Vec::new();
        let mut cells = self.filter(filter, key, self.rows.get(key)?.iter().map(cell).collect(), &mut sunk);
        cells.append(&mut sunk);
        (!cells.is_empty()).then(|| Row { key: key.clone(), cells: self.in_order(cells) })
    }

    fn read(&self, query: &Query) -> Vec<Row> {
        let mut keys: Vec<_> =
            self.rows.keys().filter(|key| query.ranges.iter().any(|it| it.contains(key))).collect();
        if query.is_reversed {
            keys.reverse();
        }
        keys.into_iter()
            .filter_map(|key| self.row(key, &query.filter))
            .take(query.rows_max as usize)
            .collect()
    }

    fn in_order(&self, mut cells: Vec<RowCell>) -> Vec<RowCell> {
        cells.sort_by_key(|cell| (self.id(&cell.family), cell.qualifier.clone(), Reverse(cell.timestamp)));
        cells
    }

    fn filter(
        &self,
        filter: &Filter,
        key: &[u8],
        mut cells: Vec<RowCell>,
        sunk: &mut Vec<RowCell>,
    ) -> Vec<RowCell> {
        // The patterns here are hex escapes, perhaps followed by `\C*`.
        let matches = |pattern: &[u8], text: &[u8]| match pattern.strip_suffix(br"\C*") {
            Some(start) => spelled(text).starts_with(start),
            None => spelled(text) == pattern,
        };
        match filter {
            Filter::PassAll => {}
            Filter::BlockAll => cells.clear(),
            Filter::Sink => sunk.append(&mut cells),
            Filter::Chain(parts) => {
                return parts.iter().fold(cells, |cells, part| self.filter(part, key, cells, sunk));
            }
            Filter::Interleave(parts) => {
                return self.in_order(
                    parts.iter().flat_map(|part| self.filter(part, key, cells.clone(), sunk)).collect(),
                );
            }
            Filter::Condition(parts) => {
                let holds = !self.filter(&parts[0], key, cells.clone(), sunk).is_empty();
                return self.filter(&parts[if holds { 1 } else { 2 }], key, cells, sunk);
            }
            Filter::KeyPattern(pattern) => cells.retain(|_| matches(pattern, key)),
            Filter::FamilyPattern(names) => {
                cells.retain(|cell| names.split('|').any(|name| *name == *cell.family))
            }
            Filter::QualifierPattern(pattern) => cells.retain(|cell| matches(pattern, &cell.qualifier)),
            Filter::ValuePattern(pattern) => {
                cells.retain(|cell| matches(pattern, &cell.value[..cell.value.len().min(4)]))
            }
            Filter::Columns { family, qualifiers } => {
                cells.retain(|cell| **family == *cell.family && qualifiers.contains(&cell.qualifier));
            }
            Filter::Times(times) => cells.retain(|cell| times.contains(cell.timestamp)),
            Filter::Values(values) => cells.retain(|cell| values.contains(&cell.value)),
            Filter::Bitmask(mask) => {
                cells.retain(|cell| cell.value.len() == 1 && cell.value[0] & mask[0] == mask[0])
            }
            Filter::SkipInRow(count) => _ = cells.drain(..cells.len().min(*count as usize)),
            Filter::FirstInRow(count) => cells.truncate(*count as usize),
            Filter::NewestInColumn(count) => {
                let columns = cells.chunk_by(|left, right| {
                    (&left.family, &left.qualifier) == (&right.family, &right.qualifier)
                });
                return columns.flat_map(|column| column.iter().take(*count as usize)).cloned().collect();
            }
            Filter::StripValue => cells.iter_mut().for_each(|cell| cell.value.clear()),
            Filter::Label(label) => {
                cells.iter_mut().for_each(|cell| cell.label = Some(label.as_str().into()))
            }
            Filter::RowSample(_) => unreachable!("it is not repeatable"),
        }
        cells
    }
}

fn spelled(bytes: &[u8]) -> Bytes {
    bytes.iter().map(|byte| format!(r"\x{byte:02X}")).collect::<Vec<_>>().concat().into()
}

fn some_bytes(random: &mut Rng, lengths: std::ops::Range<usize>) -> Bytes {
    (0..random.usize(lengths)).map(|_| random.choice([0, 1, 255]).unwrap()).collect()
}

fn some_range(random: &mut Rng) -> RowRange {
    match random.u8(..4) {
        0 => RowRange::only(&some_bytes(random, 0..4)),
        1 => RowRange::prefixed(&some_bytes(random, 0..2)),
        _ => RowRange {
            start: some_bytes(random, 0..3).into(),
            end: random.bool().then(|| some_bytes(random, 0..4).into()),
        },
    }
}

fn some_times(random: &mut Rng) -> TimeRange {
    let start = random.i64(0..12);
    TimeRange { start, end: (random.u8(..4) > 0).then(|| start + random.i64(0..6)) }
}

fn some_mutations(random: &mut Rng) -> Vec<Mutation> {
    let some = |random: &mut Rng| {
        let (family, qualifier) = (random.choice(FAMILIES).unwrap().to_owned(), some_bytes(random, 0..3));
        let timestamp = Stamp::Exact(random.i64(0..14));
        match (random.u8(..60), &*family) {
            (0, _) => Mutation::DeleteRow,
            (1..3, _) => Mutation::DeleteFamily(family),
            // Whether a deletion of newer versions shows an older one depends on when it was collected.
            (3..8, "two") => Mutation::DeleteCells { family, qualifier, times: TimeRange::default() },
            (3..12, "a" | "b" | "sum") => {
                Mutation::DeleteCells { family, qualifier, times: some_times(random) }
            }
            (_, "sum") => Mutation::Add { family, qualifier, timestamp, number: random.i64(-9..9) },
            (12..16, _) => Mutation::Set {
                family,
                qualifier,
                timestamp,
                value: (0..600).map(|_| random.u8(..)).collect(),
            },
            _ => Mutation::Set { family, qualifier, timestamp, value: some_bytes(random, 0..3) },
        }
    };
    (0..random.usize(1..12)).map(|_| some(random)).collect()
}

fn some_filter(random: &mut Rng, depth: u8) -> Filter {
    let pattern = |random: &mut Rng| {
        [&spelled(&some_bytes(random, 0..3))[..], random.choice([&b""[..], br"\C*"]).unwrap()].concat().into()
    };
    let parts =
        |random: &mut Rng, count| (0..count).map(|_| some_filter(random, depth + 1)).collect::<Vec<_>>();
    let (count, family) = (random.usize(..4), random.choice(FAMILIES).unwrap());
    match random.u8(if depth < 3 { 0 } else { 12 }..if depth == 0 { 16 } else { 28 }) {
        0..5 => Filter::Chain(parts(random, count + 1)),
        5..9 => Filter::Interleave(parts(random, count)),
        9..12 => Filter::Condition(parts(random, 3).try_into().unwrap()),
        12 => Filter::PassAll,
        13 => Filter::Times(some_times(random)),
        14 => Filter::NewestInColumn(random.u32(1..3)),
        15 => Filter::Columns { family: family.into(), qualifiers: some_range(random) },
        16 => Filter::FamilyPattern(format!("a|{family}")),
        17 => Filter::KeyPattern(pattern(random)),
        18 => Filter::QualifierPattern(pattern(random)),
        19 => Filter::ValuePattern(pattern(random)),
        20 => Filter::Values(some_range(random)),
        21 => Filter::Bitmask(some_bytes(random, 1..2)),
        22 => Filter::SkipInRow(random.u32(0..6)),
        23 => Filter::FirstInRow(random.u32(0..12)),
        24 => Filter::StripValue,
        25 => Filter::Label(family.into()),
        26 => Filter::Sink,
        _ => Filter::BlockAll,
    }
}

fn some_valid_filter(random: &mut Rng) -> Filter {
    let filter =
        std::iter::repeat_with(|| some_filter(random, 0)).find(|filter| filter.check().is_ok()).unwrap();
    let newest_two = Filter::Chain(vec![Filter::FamilyPattern("two".into()), Filter::NewestInColumn(2)]);
    Filter::Chain(vec![Filter::Interleave(vec![Filter::FamilyPattern("a|b|sum".into()), newest_two]), filter])
}

fn some_alteration(random: &mut Rng) -> Vec<Alteration> {
    let name = random.choice(["default", "x", "y"]).unwrap();
    let compression = random.choice([Compression::None, Compression::Lz4, Compression::Deflate]).unwrap();
    let group = GroupChoice {
        name: name.into(),
        compression: Some(compression),
        is_in_memory: Some(random.bool()),
        block_bytes: Some(1024),
    };
    match random.u8(..5) {
        0 => vec![Alteration::DropFamily("b".into()), family("b", None)],
        _ => vec![Alteration::MoveFamily { family: random.choice(FAMILIES).unwrap().into(), group }],
    }
}

/// The order of a cell's copies is not defined where a sink has taken some.
fn comparable(mut rows: Vec<Row>) -> Vec<Row> {
    for row in &mut rows {
        let same_cell = |left: &RowCell, right: &RowCell| {
            (&left.family, &left.qualifier, left.timestamp)
                == (&right.family, &right.qualifier, right.timestamp)
        };
        row.cells
            .chunk_by_mut(same_cell)
            .for_each(|copies| copies.sort_by_key(|it| (it.value.clone(), it.label.clone())));
    }
    rows
}

async fn take_a_step(random: &mut Rng, model: &mut Model, table: &WideTable) -> Result<()> {
    let key = some_bytes(random, 1..4);
    match random.u8(..100) {
        0 => table.compact().await?,
        1..4 => table.flush().await?,
        4 => table.split(random.bool().then_some(&key)).await?,
        5..7 => {
            model.schema = model.schema.altered(&some_alteration(random))?;
            table.alter(&model.schema).await?;
            let is_kept = |id: u16| model.schema.index_of(id).is_some();
            model.rows.values_mut().for_each(|cells| cells.retain(|(id, ..), _| is_kept(*id)));
        }
        7 => {
            let rows = RowRange::prefixed(&some_bytes(random, 2..3));
            model.rows.retain(|key, _| !rows.contains(key));
            table.delete_rows(rows).await?;
        }
        8..14 => {
            let (qualifier, bytes) = (some_bytes(random, 0..3), some_bytes(random, 0..3));
            let expected = model.append(&key, &qualifier, &bytes);
            let append = Modification { family: "a".into(), qualifier, operation: Operation::Append(bytes) };
            let cell = table.modify(&key, &[append]).await?.cells.remove(0);
            assert_eq!((cell.timestamp, cell.value), expected);
        }
        14..26 => {
            let (predicate, then, otherwise) =
                (some_valid_filter(random), some_mutations(random), some_mutations(random));
            let holds = model.row(&key, &predicate).is_some();
            model.apply(&key, if holds { &then } else { &otherwise });
            let conditional = Conditional { predicate, families: None, then, otherwise };
            assert_eq!(table.check_and_mutate(&key, &conditional).await?, holds, "{conditional:?}");
        }
        _ => {
            let change = |_| RowChange { key: some_bytes(random, 1..4), mutations: some_mutations(random) };
            let changes: Vec<_> = (0..4).map(change).collect();
            changes.iter().for_each(|change| model.apply(&change.key, &change.mutations));
            table.mutate(&changes).await?.into_iter().collect::<Result<()>>()?;
        }
    }
    Ok(())
}

async fn compare_reads(random: &mut Rng, model: &Model, table: &WideTable, when: &str) {
    for _ in 0..3 {
        let query = Query {
            is_reversed: random.bool(),
            filter: some_valid_filter(random),
            rows_max: random.u64(1..30),
            ..Query::of((0..random.usize(1..4)).map(|_| some_range(random)).collect())
        };
        let found = read_all(table, query.clone()).await.unwrap();
        assert_eq!(comparable(found), comparable(model.read(&query)), "{when}: {query:?}");
    }
}

async fn begin(bigtable: &Bigtable) -> Model {
    let sum =
        Alteration::AddFamily(NewFamily { name: "sum".into(), rule: None, aggregate: Some(Aggregate::Sum) });
    let families = [family("a", None), family("b", None), sum, family("two", Some(GcRule::MaxVersions(2)))];
    let schema = Schema::empty(Granularity::Microseconds).altered(&families).unwrap();
    bigtable.wide_table("wide").create(&schema, vec![vec![1, 0]]).await.unwrap();
    Model { schema, now: bigtable.clock().now(), rows: BTreeMap::new() }
}

#[tokio::test]
async fn a_table_agrees_with_a_model_through_flushes_compactions_splits_alterations_and_restarts() {
    for seed in 0..8 {
        let (mut random, mut node) =
            (Rng::with_seed(seed), Node::new(Settings { tablet_bytes: 24 << 10, ..tiny() }).await);
        let mut model = begin(&node.bigtable).await;
        for step in 1..=400 {
            take_a_step(&mut random, &mut model, &node.bigtable.wide_table("wide")).await.unwrap();
            if step % 90 == 0 {
                node = node.after_power_loss(seed).await;
            }
            compare_reads(
                &mut random,
                &model,
                &node.bigtable.wide_table("wide"),
                &format!("seed {seed}, step {step}"),
            )
            .await;
        }
        let samples = node.bigtable.wide_table("wide").samples().await.unwrap();
        assert!(samples.iter().filter(|sample| sample.ends_tablet).count() > 2);
    }
}

#[tokio::test]
async fn it_agrees_from_any_node_of_a_cluster() {
    let (mut random, cluster) =
        (Rng::with_seed(9), cluster::Cluster::new(Settings { tablet_bytes: 24 << 10, ..tiny() }).await);
    let mut model = begin(cluster.tables[0].bigtable()).await;
    let mut tables = cluster.tables.iter().map(|table| table.bigtable().wide_table("wide")).cycle();
    for step in 1..=300 {
        take_a_step(&mut random, &mut model, &tables.next().unwrap()).await.unwrap();
        compare_reads(&mut random, &model, &tables.next().unwrap(), &format!("step {step}")).await;
    }
}

#[tokio::test]
async fn a_still_keeps_its_moment_while_the_table_changes_merges_and_splits() -> Result<()> {
    let cells_of = |rows: Vec<Row>| -> Vec<_> {
        rows.into_iter()
            .flat_map(|row| row.cells.into_iter().map(move |cell| (row.key.clone(), cell)))
            .collect()
    };
    for seed in 0..4 {
        let (mut random, node) =
            (Rng::with_seed(seed), Node::new(Settings { tablet_bytes: 24 << 10, ..tiny() }).await);
        let (mut model, table) = (begin(&node.bigtable).await, node.bigtable.wide_table("wide"));
        for round in 0..6 {
            // What is past keeping may go at any time.
            let is_lasting = |(_, cell): &(Bytes, RowCell)| &*cell.family != "two";
            let mut expected = cells_of(model.read(&Query::of(vec![RowRange::default()])));
            let (still, tablets) = cluster::eventually(async || {
                let still = Still::new(&node.bigtable);
                let tablets = still.capture(&table).await.ok()?;
                still.let_writes_go().await.ok().map(|()| (still, tablets))
            })
            .await;
            for _ in 0..60 {
                take_a_step(&mut random, &mut model, &table).await?;
            }
            table.compact().await?;
            let files = node.bigtable.gfs().list(Sstable::FOLDER).await?;
            let is_there = |id: &u64| files.contains(&Sstable::path_of(*id));
            assert!(node.server().captures.sstables().iter().all(is_there), "seed {seed}, round {round}");
            let mut found = Vec::new();
            for mut tablet in tablets {
                while let Some(rows) = still.read(&mut tablet).await? {
                    found.extend(cells_of(rows));
                }
            }
            [&mut found, &mut expected].into_iter().for_each(|cells| cells.retain(is_lasting));
            assert_eq!(found, expected, "seed {seed}, round {round}");
        }
    }
    Ok(())
}
