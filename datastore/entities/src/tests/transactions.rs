use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use tokio::task::JoinSet;

use super::*;
use crate::timeline::Timeline;

fn is_pending(future: std::pin::Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

async fn transfer(database: &Database, from: i64, to: i64) {
    let mut transaction = database.begin();
    loop {
        let attempt = async {
            let from_balance = number(&transaction.lookup(&[key(from)]).await?[0]).unwrap();
            tokio::task::yield_now().await;
            let to_balance = number(&transaction.lookup(&[key(to)]).await?[0]).unwrap();
            transaction.commit(vec![set(from, from_balance - 1), set(to, to_balance + 1)]).await
        };
        match attempt.await {
            Err(Error::Contended) => transaction.restart(),
            outcome => return drop(outcome.unwrap()),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_transfers_all_finish_and_no_reader_sees_half_of_one() {
    let database = database().await;
    database.commit((1..=4).map(|id| set(id, 0)).collect()).await.unwrap();
    let mut clients = JoinSet::new();
    for seed in 0..16 {
        let database = database.clone();
        clients.spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut moved = [0; 4];
            for _ in 0..40 {
                let from = random.usize(..4);
                let to = (from + random.usize(1..4)) % 4;
                transfer(&database, from as i64 + 1, to as i64 + 1).await;
                moved[from] -= 1;
                moved[to] += 1;
                let accounts =
                    database.query(&sorted_by("n", Direction::Ascending)).await.unwrap().entities.clone();
                let balances: Vec<_> =
                    accounts.into_iter().filter_map(|account| number(&Some(account))).collect();
                assert!(
                    balances.len() == 4 && balances.is_sorted() && balances.iter().sum::<i64>() == 0,
                    "{balances:?}"
                );
            }
            moved
        });
    }
    let moved = clients.join_all().await;
    for account in 0..4 {
        assert_eq!(
            read(&database, account as i64 + 1).await,
            Some(moved.iter().map(|moved| moved[account]).sum())
        );
    }
}

#[tokio::test]
async fn write_skew_is_prevented() {
    let database = database().await;
    let (mut older, mut younger) = (database.begin(), database.begin());
    older.lookup(&[key(1)]).await.unwrap();
    younger.lookup(&[key(2)]).await.unwrap();
    older.commit(vec![set(2, 1)]).await.unwrap();
    assert_eq!(younger.commit(vec![set(1, 1)]).await, Err(Error::Contended));
    assert_eq!(read(&database, 1).await, None);
}

#[tokio::test]
async fn a_query_keeps_phantoms_out_of_its_range_alone() {
    let database = database().await;
    let mut transaction = database.begin();
    let large = Query { filters: vec![filter("n", Operator::Greater, Value::Integer(10))], ..items() };
    assert!(transaction.query(&large).await.unwrap().entities.is_empty());
    database.commit(vec![set(1, 5)]).await.unwrap();

    let mut phantom = pin!(database.commit(vec![set(2, 50)]));
    assert!(is_pending(phantom.as_mut()));
    // A later commit has been through the log, so the phantom would have been too.
    database.commit(vec![set(3, 6)]).await.unwrap();
    assert!(is_pending(phantom.as_mut()));
    assert!(transaction.query(&large).await.unwrap().entities.is_empty());
    drop(transaction);
    phantom.await.unwrap();
    assert_eq!(read(&database, 2).await, Some(50));
}

#[tokio::test]
async fn an_abandoned_transaction_expires_and_frees_its_locks() {
    let clock = Arc::new(ManualClock::starting_at(START));
    let database = open_on(&SimulatedDisk::default(), clock.clone()).await.database(OWNER, "");
    let mut abandoned = database.begin();
    abandoned.lookup(&[key(1)]).await.unwrap();
    clock.advance(Duration::from_secs(61));
    database.commit(vec![set(1, 1)]).await.unwrap();
    assert!(abandoned.commit(vec![set(1, 2)]).await.is_err());
    assert_eq!(read(&database, 1).await, Some(1));
}

#[tokio::test]
async fn a_commit_that_is_dropped_midway_keeps_its_locks_until_it_lands() {
    let database = database().await;
    database.commit(vec![set(1, 1)]).await.unwrap();
    let mut older = database.begin();
    assert!(is_pending(pin!(database.commit(vec![set(1, 2), set(2, 2)]))));
    let seen = older.lookup(&[key(1), key(2)]).await.unwrap();
    assert_eq!((number(&seen[0]), number(&seen[1])), (Some(2), Some(2)));
}

#[tokio::test]
async fn a_strong_read_waits_for_an_earlier_commit_but_not_for_a_later_one() {
    let timeline = Timeline::above(0);
    let (first, second, _third) = (timeline.stamp(10), timeline.stamp(20), timeline.stamp(30));
    timeline.finish(second, true);
    let mut snapshot = pin!(timeline.snapshot());
    assert!(is_pending(snapshot.as_mut()));
    timeline.finish(first, true);
    assert_eq!(snapshot.await, Ok(20));
}
