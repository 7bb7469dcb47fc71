//! Routes that check the SDK's queries, each in an empty database.

use axum::Router;
use axum::routing::get;
use gale::datastore::{self, Distance, Entity, GeoPoint, Key, Query, Row, Vector};
use gale::{ErrorKind, Result, Timestamp};
use serde::{Deserialize, Serialize};

pub fn routes() -> Router {
    Router::new()
        .route("/filters", get(filters))
        .route("/projections", get(projections))
        .route("/paging", get(paging))
        .route("/totals", get(totals))
        .route("/gql", get(gql))
        .route("/mistakes", get(mistakes))
        .route("/nearest", get(nearest))
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Book {
    shelf: String,
    year: i64,
    tags: Vec<i64>,
    bought: Timestamp,
    printed_at: GeoPoint,
    text: String,
}

impl Entity for Book {
    const KIND: &str = "Book";
    const UNINDEXED: &[&str] = &["text"];
}

fn book(id: i64) -> Book {
    Book {
        shelf: ["even", "odd"][id as usize % 2].into(),
        year: 2000 + id,
        tags: vec![id, id + 1, id + 2],
        bought: Timestamp::from_micros(id).unwrap(),
        printed_at: GeoPoint { latitude: -0.01 * id as f64, longitude: 4.9 },
        text: "Once".into(),
    }
}

fn shelve(count: i64) -> Result<()> {
    let books: Vec<_> = (1..=count).map(|id| (Key::with_id(id), book(id))).collect();
    datastore::put_all(books.iter().map(|(key, book)| (key, book)))
}

fn ids<R>(query: Query<Book, R>) -> Result<Vec<i64>> {
    query.iter().map(|found| Ok(found?.0.id().unwrap())).collect()
}

async fn filters() -> Result<()> {
    shelve(5)?;
    assert_eq!(ids(Book::query().not_equal("year", 2002))?, [1, 3, 4, 5]);
    assert_eq!(ids(Book::query().one_of("year", [2003, 2001]))?, [1, 3]);
    assert_eq!(ids(Book::query().none_of("year", [2001, 2003]))?, [2, 4, 5]);
    assert_eq!(ids(Book::query().equal("tags", 3).equal("shelf", "odd"))?, [1, 3]);
    assert_eq!(
        ids(Book::query().equal("shelf", "odd").at_most("year", 2003).order_descending("year"))?,
        [3, 1]
    );
    assert_eq!(ids(Book::query().greater_than("__key__", Key::<Book>::with_id(3)))?, [4, 5]);
    assert_eq!(ids(Book::query().order_ascending("printed_at").limit(2))?, [5, 4]);
    let old_or_tagged =
        [Book::query().equal("year", 2001), Book::query().equal("tags", 6).equal("shelf", "odd")];
    assert_eq!(ids(Book::query().any_of(old_or_tagged))?, [1, 5]);

    let (key, row) = Row::query().first()?.unwrap();
    assert_eq!((key.of::<Book>(), row.read::<Book>()?), (Some(Key::with_id(1)), book(1)));
    Ok(())
}

async fn projections() -> Result<()> {
    #[derive(Deserialize)]
    struct Bought {
        bought: Timestamp,
    }
    #[derive(Deserialize)]
    struct Tag {
        tags: i64,
    }
    #[derive(Deserialize)]
    struct Shelf {
        shelf: String,
    }
    shelve(1)?;
    assert_eq!(Book::query().project::<Bought>().first()?.unwrap().1.bought, book(1).bought);
    let untyped = Row::gql("SELECT bought FROM Book").first()?.unwrap().1;
    assert_eq!(untyped.get::<serde_json::Value>("bought")?, "1970-01-01T00:00:00.000001Z");
    let tags = Book::query().project::<Tag>().fetch()?;
    assert_eq!(
        tags.items.iter().map(|(key, tag)| (key.id().unwrap(), tag.tags)).collect::<Vec<_>>(),
        [(1, 1), (1, 2), (1, 3)]
    );

    shelve(5)?;
    let shelves = Book::query().project::<Shelf>().distinct_on("shelf").fetch()?;
    assert_eq!(shelves.entities().map(|found| &found.shelf).collect::<Vec<_>>(), ["even", "odd"]);
    assert_eq!(datastore::get_part::<Shelf>(&Key::<Book>::with_id(2))?.unwrap().shelf, "even");
    Ok(())
}

async fn paging() -> Result<()> {
    shelve(1100)?;
    assert_eq!(ids(Book::query().offset(1005).limit(1))?, [1006]);
    assert_eq!(ids(Book::query().keys_only())?, (1..=1100).collect::<Vec<_>>());
    let after = |count| Book::query().limit(count).fetch().map(|page| page.next);
    assert_eq!(ids(Book::query().after(after(2)?).until(after(4)?))?, [3, 4]);
    assert!(after(1100)?.is_none());

    let explained = Book::query().equal("shelf", "odd").order_descending("year").limit(3).explain()?;
    assert_eq!(
        (&*explained.indexes.concat(), explained.results, explained.entities_read),
        ("Book(shelf, year desc)", 3, 3)
    );
    assert!(explained.index_entries_read < 10);
    Ok(())
}

async fn totals() -> Result<()> {
    assert_eq!((Book::query().sum::<i64>("year")?, Book::query().average("year")?), (0, None));
    shelve(4)?;
    assert_eq!((Book::query().count()?, Book::query().limit(3).count()?), (4, 3));
    assert_eq!((Book::query().sum::<i64>("year")?, Book::query().average("year")?), (8010, Some(2002.5)));
    let totals = Book::gql("SELECT COUNT(*) AS books, SUM(year) AS years FROM Book").totals()?;
    assert_eq!((totals.get::<u32>("books")?, totals.get::<f64>("years")?), (4, 8010.0));

    assert_eq!(datastore::kinds()?, ["Book"]);
    assert_eq!(datastore::properties("Book")?, ["bought", "printed_at", "shelf", "tags", "year"]);
    Ok(())
}

async fn gql() -> Result<()> {
    shelve(5)?;
    let query =
        Book::gql("SELECT * FROM Book WHERE shelf = @shelf ORDER BY year DESC LIMIT 2").bind("shelf", "odd");
    let first = query.clone().fetch()?;
    assert_eq!(first.entities().collect::<Vec<_>>(), [&book(5), &book(3)]);
    assert_eq!(ids(query.after(first.next))?, [1]);
    assert_eq!(ids(Book::gql("SELECT * FROM Book WHERE year IN @1").bind("1", [2002, 2004]))?, [2, 4]);
    assert_eq!(
        ids(Book::gql("SELECT * FROM Book WHERE shelf = @1").bind("1", "odd' OR shelf = 'even"))?,
        [0; 0]
    );
    Ok(())
}

async fn mistakes() {
    let cases = [
        (
            Book::query().equal("shelf", "odd").order_ascending("bought"),
            ErrorKind::NeedsIndex,
            "- name: bought",
        ),
        (Book::query().equal("text", "Once"), ErrorKind::Invalid, "`text` is in `UNINDEXED`"),
        (Book::query().one_of("year", 0..31), ErrorKind::Invalid, "30"),
        (Book::query().any_of([Book::query().limit(1)]), ErrorKind::Invalid, "may only filter"),
        (Book::gql("SELECT * FROM Book WHERE"), ErrorKind::Invalid, "column 25"),
        (Book::gql("SELECT * FROM Film"), ErrorKind::Invalid, "Film"),
    ];
    for (query, kind, cause) in cases {
        let error = query.fetch().err().expect(cause);
        assert!(error.kind() == kind && error.to_string().contains(cause), "expected `{cause}` in: {error}");
    }
}

#[derive(Serialize, Deserialize)]
struct Song {
    sound: Vector,
    #[serde(default, skip_serializing)]
    distance: f64,
}

impl Entity for Song {
    const KIND: &str = "Song";
}

async fn nearest() -> Result<()> {
    for x in [9.0, 3.0, 1.0, 6.0] {
        datastore::add(&Song { sound: Vector(vec![x, 0.0]), distance: 0.0 })?;
    }
    let query = Song::query()
        .nearest("sound", &Vector(vec![4.0, 0.0]), Distance::Euclidean, 3)
        .distance_into("distance");
    let found = |query: Query<Song>| {
        query
            .fetch()
            .map(|page| page.entities().map(|song| (song.sound.0[0], song.distance)).collect::<Vec<_>>())
    };
    assert_eq!(found(query.clone())?, [(3.0, 1.0), (6.0, 2.0), (1.0, 3.0)]);
    assert_eq!(found(query.within(1.5))?, [(3.0, 1.0)]);
    Ok(())
}
