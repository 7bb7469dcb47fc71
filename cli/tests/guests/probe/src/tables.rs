//! The SDK's tables. Each route checks what it gets, and panics on a surprise.

use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use gale::jobs::{self, Job, Output, Params};
use gale::tables::*;
use gale::{ErrorKind, Result, Timestamp};

const TABLE: Table = Table::new("probe");

pub fn routes() -> Router {
    Router::new().route("/tour", get(tour)).route("/fill/{rows}", get(fill)).route("/pages", get(pages))
}

fn at(milliseconds: u64) -> Timestamp {
    Timestamp::default() + Duration::from_millis(milliseconds)
}

fn shown(scan: Scan) -> Result<String> {
    let show = |row: &Row, cell: &Cell| {
        format!(
            "{}={}{}",
            row.key.escape_ascii(),
            cell.value.escape_ascii(),
            cell.label.as_deref().unwrap_or_default()
        )
    };
    Ok(scan
        .all()?
        .iter()
        .flat_map(|row| row.cells.iter().map(|cell| show(row, cell)))
        .collect::<Vec<_>>()
        .join(" "))
}

async fn tour() -> Result<()> {
    let rule = Rule::any([
        Rule::max_versions(9),
        Rule::all([Rule::max_age(Duration::from_secs(1)), Rule::max_versions(5)]),
    ]);
    let first = Family::new("f")
        .rule(rule)
        .group(Group::new("hot").in_memory(true).block_bytes(4096).compression(Compression::None));
    let schema = || {
        Schema::new()
            .family(first.clone())
            .family(Family::new("top").aggregate(Aggregate::Max))
            .split_at(["b"])
    };
    assert!(TABLE.create_if_absent(schema())? && !TABLE.create_if_absent(schema())?);
    assert_eq!((&TABLE.schema()?.families()[0], list()?), (&first, vec![TABLE]));

    let versions =
        Change::new().set_at("f", "q", at(1), "1").set_at("f", "q", at(2) + Duration::from_micros(7), "2");
    let bad = Change::new().set("f", "q", "lost").set("absent", "q", "");
    let outcomes =
        TABLE.write_each([("a", versions), ("b", bad), ("c", Change::new().set("f", "r", "3"))])?;
    assert_eq!(
        Vec::from_iter(outcomes.iter().map(|it| it.as_ref().err().map(|error| error.kind()))),
        [None, Some(ErrorKind::NotFound), None]
    );
    assert_eq!(TABLE.get("a")?.and_then(|row| row.cell("f", "q").map(Cell::timestamp)), Some(at(2)));
    assert_eq!(shown(TABLE.scan().reversed())?, "c=3 a=2 a=1");
    assert_eq!(shown(TABLE.scan().keys([""; 0]))?, "");
    assert_eq!(
        [shown(TABLE.scan().after("a"))?, shown(TABLE.scan().after("c").reversed())?],
        ["c=3", "a=2 a=1"]
    );
    assert_eq!(shown(TABLE.scan().range("a"..="c").filter(Filter::times(..at(2))))?, "a=1");
    let labelled =
        Filter::when(Filter::value("3"), Filter::label("x"), Filter::skip_cells(1).then(Filter::label("y")));
    assert_eq!(shown(TABLE.scan().filter(labelled))?, "a=1y c=3x");
    let deep = (0..30).fold(Filter::all(), |inner, _| Filter::interleave([inner]));
    for bad in [deep, Filter::value_matches("(")] {
        assert_eq!(TABLE.scan().filter(bad).first().unwrap_err().kind(), ErrorKind::Invalid);
    }

    let claim =
        || TABLE.write_if("d", Filter::column("f", "q"), Change::new(), Change::new().set("f", "q", "mine"));
    assert_eq!((claim()?, claim()?), (false, true));
    assert_eq!(TABLE.modify("d", Modify::new().append("f", "q", "!"))?.value("f", "q"), Some(&b"mine!"[..]));
    assert_eq!((TABLE.increment("e", "f", "n", 2)?, TABLE.increment("e", "f", "n", -5)?), (2, -3));
    TABLE.write(
        "e",
        Change::new().delete_versions("f", "n", at(1)..).add("top", "", at(0), 7).add("top", "", at(0), 4),
    )?;
    assert_eq!(TABLE.get("e")?.map(|row| row.cells[0].integer().ok()), Some(Some(7)));

    TABLE.write("a", Change::new().delete_cell("f", "q", at(2) + Duration::from_micros(7)))?;
    TABLE.delete_range("b".."e")?;
    TABLE.alter(Alter::new().group("top", Group::new("hot")).drop_family("top"))?;
    assert_eq!(TABLE.schema()?.families(), [first]);
    assert_eq!(shown(TABLE.scan())?, "a=1");
    assert_eq!(
        Vec::from_iter(TABLE.samples()?.into_iter().map(|sample| sample.key)),
        [Some(b"b".into()), None]
    );
    TABLE.delete_table()?;
    assert_eq!(TABLE.get("a").unwrap_err().kind(), ErrorKind::NotFound);
    Ok(())
}

/// Rows of a kilobyte that does not compress.
async fn fill(Path(rows): Path<u32>) -> Result<()> {
    TABLE.create(Schema::new().family(Family::new("f")).split_at(["01000", "02000"]))?;
    TABLE.write_all((0..rows).map(|row| {
        let mut value = [0; 1000];
        gale::fill_random(&mut value);
        (format!("{row:05}"), Change::new().set("f", "q", value))
    }))
}

async fn pages() -> Result<String> {
    let ends = |scan: Scan| {
        let keys = scan.into_iter().map(|row| Ok(row?.key_text()?.to_owned())).collect::<Result<Vec<_>>>()?;
        Result::<_>::Ok(format!("{} from {} to {}\n", keys.len(), keys[0], keys[keys.len() - 1]))
    };
    let every_other = TABLE.scan().keys((0..3000).step_by(2).map(|row| format!("{row:05}")));
    [TABLE.scan(), TABLE.scan().reversed().limit(2500), every_other.clone(), every_other.reversed()]
        .into_iter()
        .map(ends)
        .collect()
}

/// Copies rows to the table `to`, and the row `01500` as `odd` says.
pub fn copy_rows(params: &Params) -> Result<Job> {
    let (to, odd) =
        (Table::named(params.get::<String>("to")?), params.optional::<String>("odd")?.unwrap_or_default());
    let copy = jobs::map_rows(TABLE.scan().range("00100"..), move |row, out: &mut Output| {
        let change = match (row.key_text()?, &*odd) {
            ("01500", "panic") => panic!("told to"),
            ("01500", "add") => Change::new().add("sum", "", at(0), 1),
            ("01500", "family") => Change::new().set("absent", "", ""),
            _ => Change::new().set("f", "q", &row.cells[0].value),
        };
        out.write(&to, &row.key, change);
        Ok(())
    });
    Ok(copy.without_reduce())
}
