//! Memcache. A route that makes assertions answers 200 if they hold.

use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use gale::memcache::{self, Cache, Swap};
use gale::{ErrorKind, Result, Timestamp};

const TEXTS: Cache<String> = Cache::new("");
const NUMBERS: Cache<u64> = Cache::new("");

pub fn routes() -> Router {
    Router::new()
        .route("/operations", get(operations))
        .route("/computing", get(computing))
        .route("/limits", get(limits))
        .route(
            "/get/{key}",
            get(async |Path(key): Path<String>| TEXTS.get(&key).map(Option::unwrap_or_default)),
        )
        .route("/set/{key}", get(async |Path(key): Path<String>| TEXTS.set(&key, &"kept".into())))
        .route(
            "/brief/{key}",
            get(async |Path(key): Path<String>| TEXTS.expiring(Duration::from_millis(200)).set(&key, &key)),
        )
        .route("/swap", get(swap))
        .route("/flood", get(flood))
        .route("/flush", get(async || memcache::flush()))
}

async fn operations() -> Result<()> {
    assert_eq!(
        (NUMBERS.replace("a", &1)?, NUMBERS.add("a", &2)?, NUMBERS.add("a", &3)?),
        (false, true, false)
    );
    assert_eq!(
        (NUMBERS.increment("a", 5)?, NUMBERS.decrement("a", 9)?, NUMBERS.increment("b", 4)?),
        (7, 0, 4)
    );
    assert_eq!((NUMBERS.offset("c", 1, None)?, NUMBERS.offset("c", -1, Some(10))?), (None, Some(9)));
    assert_eq!(NUMBERS.increment_all([("a", 1), ("a", 1)])?, [1, 2]);
    assert_eq!(NUMBERS.get_all(["a", "absent", "c"])?, [Some(2), None, Some(9)]);
    assert_eq!(NUMBERS.in_namespace("other").get("a")?, None);

    let (_, version) = NUMBERS.get_versioned("a")?.unwrap();
    let swaps =
        NUMBERS.compare_and_swap_all([("a", &3, version), ("a", &4, version), ("absent", &5, version)])?;
    assert_eq!(swaps, [Swap::Stored, Swap::Changed, Swap::Missing]);
    assert_eq!(NUMBERS.expiring_at(Timestamp::now()).touch_all(["b", "absent"])?, [true, false]);
    assert_eq!(NUMBERS.delete_all(["a", "b"])?, [true, false]);

    TEXTS.set_all([("x", &"é".to_owned()), ("y", &String::new())])?;
    assert_eq!(Cache::of_bytes("").get("x")?.unwrap(), "\"é\"".as_bytes());
    assert_eq!(NUMBERS.increment("x", 1).unwrap_err().kind(), ErrorKind::Conversion);
    let stats = memcache::stats()?;
    assert_eq!((stats.hits, stats.misses, stats.items), (4, 2, 3));
    memcache::flush()?;
    assert_eq!((TEXTS.get("y")?, memcache::stats()?.bytes), (None, 0));
    Ok(())
}

async fn computing() -> Result<()> {
    let compute = |key, text: &str| TEXTS.get_or_compute(key, || Ok(text.into()));
    assert_eq!([compute("k", "first")?, compute("k", "second")?], ["first", "first"]);
    TEXTS.delete_and_hold("k", Duration::from_secs(3600))?;
    assert_eq!([compute("k", "stale")?, compute("k", "fresh")?], ["stale", "fresh"]);
    NUMBERS.set("retyped", &1)?;
    assert_eq!([compute("retyped", "first")?, compute("retyped", "second")?], ["first", "first"]);
    assert_eq!(compute("large", &"x".repeat(2 << 20))?.len(), 2 << 20);
    assert_eq!((NUMBERS.get_or_compute_async("n", async { Ok(1) }).await?, NUMBERS.get("n")?), (1, Some(1)));
    Ok(())
}

async fn limits() -> Result<()> {
    let bytes = Cache::of_bytes("");
    bytes.set(&"k".repeat(5000), &vec![0; 1_000_000])?;
    assert_eq!(bytes.get(&"k".repeat(5000))?.unwrap().len(), 1_000_000);
    for size in [1_000_001, 50 << 20] {
        assert_eq!(bytes.set("k", &vec![0; size]).unwrap_err().kind(), ErrorKind::TooLarge);
    }
    assert_eq!(bytes.get_all(vec![""; 10_001]).unwrap_err().kind(), ErrorKind::TooLarge);
    Ok(())
}

/// Adds one the slow way.
async fn swap() -> Result<String> {
    NUMBERS.add("swapped", &0)?;
    loop {
        let (number, version) = NUMBERS.get_versioned("swapped")?.unwrap();
        gale::sleep(Duration::from_micros(100)).await;
        if NUMBERS.compare_and_swap("swapped", &(number + 1), version)? == Swap::Stored {
            return Ok((number + 1).to_string());
        }
    }
}

/// Stores 100 MB, and gives how much is left.
async fn flood() -> Result<String> {
    let value = vec![0; 100_000];
    (0..1000).try_for_each(|number| Cache::of_bytes("flood").set(&number.to_string(), &value))?;
    Ok(memcache::stats()?.bytes.to_string())
}
