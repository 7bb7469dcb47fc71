use std::time::Duration;

use gale_machine::Clock;

use super::*;
use crate::background::testing::{OWNER, Rig, until};
use crate::images::Images;

const SMALL: usize = 512 << 10;
const LARGE: usize = 6 << 20;
const SECOND: Duration = Duration::from_secs(1);

fn open(rig: &Rig) -> Blobs {
    let store = Blobstore::new(rig.bigtable.gfs().clone(), Tokens::new(&[7; 32], rig.clock.clone()).into());
    store.for_app(rig.context(), Images::new("absent".into(), 1).for_app().into()).open()
}

fn contents(size_bytes: usize) -> Vec<u8> {
    (0..size_bytes).map(|place| (place % 251) as u8).collect()
}

async fn begin(blobs: &Blobs, size_bytes: usize) -> Result<Writer> {
    let description = Description { content_type: UNKNOWN_TYPE.into(), filename: None, is_uploaded: false };
    let mut writer = blobs.create(description)?;
    for piece in contents(size_bytes).chunks(100_000) {
        writer.write(piece).await?;
    }
    Ok(writer)
}

async fn put(blobs: &Blobs, size_bytes: usize) -> Result<BlobInfo> {
    Ok(blobs.commit(vec![begin(blobs, size_bytes).await?.close().await?], None).await?.remove(0))
}

/// The kinds of all the entities, and a `file` for each GFS file.
async fn stored(blobs: &Blobs) -> Vec<String> {
    let files = blobs.app.shared.gfs.list("/blobs/").await.unwrap();
    let mut all: Vec<_> = files.iter().map(|_| "file".to_owned()).collect();
    let note = |found: &gale_entities::Versioned| {
        all.push(found.entity.key.kind().into());
        Ok(())
    };
    blobs.records.visit(Query::default(), note).await.unwrap();
    all
}

#[tokio::test]
async fn a_small_blob_takes_no_file_and_any_range_of_either_reads_back() {
    let rig = Rig::new().await;
    let blobs = open(&rig);
    assert_eq!(put(&blobs, 0).await.unwrap().md5_in_hex(), "d41d8cd98f00b204e9800998ecf8427e");
    let infos = [
        put(&blobs, SMALL).await.unwrap(),
        put(&blobs, SMALL + 1).await.unwrap(),
        put(&blobs, LARGE).await.unwrap(),
    ];
    assert_eq!(stored(&blobs).await, ["file", "file", BLOB, BLOB, BLOB, BLOB, PACKED, PACKED]);

    let rig = rig.after_power_loss(SECOND).await;
    let (blobs, mut random) = (open(&rig), fastrand::Rng::with_seed(1));
    for info in infos {
        let (blob, expected) = (blobs.open(&info.key).await.unwrap(), contents(info.size_bytes as usize));
        assert_eq!(blob.info.md5, <[u8; 16]>::from(<md5::Md5 as md5::Digest>::digest(&expected)));
        assert_eq!(blob.read(0..u64::MAX).await.unwrap(), expected);
        let start = random.usize(..expected.len() - 9);
        assert_eq!(blob.read(start as u64..start as u64 + 9).await.unwrap(), expected[start..start + 9]);
    }
    let keys = blobs.list(None, 10).await.unwrap().into_iter().map(|info| info.key).collect();
    blobs.delete(keys).await.unwrap();
    assert!(stored(&blobs).await.is_empty());
}

#[tokio::test]
async fn a_blob_that_is_abandoned_leaves_nothing() {
    let rig = Rig::new().await;
    let blobs = open(&rig);
    let unfinished = begin(&blobs, LARGE).await.unwrap();
    let uncommitted = begin(&blobs, SMALL).await.unwrap().close().await.unwrap();
    until(async || stored(&blobs).await == ["file", "Loose", "Loose", PACKED]).await;
    drop((unfinished, uncommitted));
    until(async || stored(&blobs).await.is_empty()).await;
}

#[tokio::test]
async fn uploads_that_stall_leave_room_for_the_apps_own_writes() {
    let rig = Rig::new().await;
    let blobs = open(&rig);
    let upload =
        || blobs.create(Description { content_type: UNKNOWN_TYPE.into(), filename: None, is_uploaded: true });
    let stalled: Vec<_> = std::iter::from_fn(|| upload().ok()).take(1000).collect();
    assert_eq!(stalled.len(), 96);
    put(&blobs, 1).await.unwrap();
}

#[tokio::test]
async fn a_blob_ends_at_100_gib() {
    let rig = Rig::new().await;
    let mut writer = begin(&open(&rig), 1).await.unwrap();
    writer.size_bytes = (100 << 30) - 1;
    writer.write(b"a").await.unwrap();
    assert_eq!(writer.write(b"a").await.unwrap_err().message, "a blob may have at most 100 GiB");
    assert_eq!(writer.close().await.err().map(|error| error.code), Some(Code::TooLarge));
}

#[tokio::test]
async fn after_power_loss_at_any_step_a_blob_is_whole_or_swept_away() {
    for steps in 0.. {
        let rig = Rig::new().await;
        let blobs = open(&rig);
        rig.disk.fail_power_after(steps);
        let written = put(&blobs, SMALL * 3).await;
        let was_deleted = match &written {
            Ok(info) => blobs.delete(vec![info.key.clone()]).await.is_ok(),
            Err(_) => false,
        };
        let is_last = rig.disk.has_power();

        let rig = rig.after_power_loss(SECOND).await;
        let blobs = open(&rig);
        blobs.sweep(rig.clock.now()).await.unwrap();
        match &blobs.list(None, 10).await.unwrap()[..] {
            [info] if !was_deleted => {
                assert_eq!(stored(&blobs).await, ["file", BLOB], "after {steps} steps");
                assert_eq!(
                    blobs.open(&info.key).await.unwrap().read(0..u64::MAX).await.unwrap(),
                    contents(SMALL * 3)
                );
            }
            _ => assert_eq!(stored(&blobs).await, [""; 0], "after {steps} steps"),
        }
        if is_last {
            return assert!(steps > 10 && was_deleted);
        }
    }
}

#[tokio::test]
async fn a_sweep_spares_newer_writes_and_an_older_one_then_cannot_finish() {
    let rig = Rig::new().await;
    let blobs = open(&rig);
    let older = begin(&blobs, LARGE).await.unwrap().close().await.unwrap();
    rig.clock.advance(SECOND);
    let newer = begin(&blobs, LARGE).await.unwrap().close().await.unwrap();
    open(&rig).sweep(rig.clock.now()).await.unwrap();
    assert_eq!(blobs.commit(vec![older], None).await.unwrap_err().code, Code::TimedOut);
    blobs.commit(vec![newer], None).await.unwrap();
    assert_eq!(stored(&blobs).await, ["file", BLOB]);
    Blobstore(blobs.app.shared.clone()).erase(OWNER).await.unwrap();
    assert_eq!(stored(&blobs).await, [BLOB]);
}

#[tokio::test]
async fn of_two_uploads_with_one_ticket_the_second_stores_nothing() {
    let rig = Rig::new().await;
    let blobs = open(&rig);
    let url = || {
        let rules = UploadRules {
            success_path: "/".into(),
            blob_bytes_max: None,
            total_bytes_max: None,
            lifetime: None,
        };
        blobs.upload_url(rules).unwrap()[UPLOAD_PATH.len()..].to_owned()
    };
    let (used, unused) = (url(), url());
    let ticket = blobs.ticket(&used).await.unwrap();
    for expected in [Ok(()), Err(Code::NotFound)] {
        let staged = begin(&blobs, 1).await.unwrap().close().await.unwrap();
        assert_eq!(
            blobs.commit(vec![staged], Some(&ticket)).await.map(drop).map_err(|error| error.code),
            expected
        );
    }
    until(async || stored(&blobs).await == [BLOB, PACKED, tickets::SPENT]).await;
    assert!(blobs.ticket(&used).await.is_err() && blobs.ticket(&unused).await.is_ok());
    rig.clock.advance(600 * SECOND);
    assert!(blobs.ticket(&unused).await.is_err());
    rig.clock.advance(Duration::from_hours(49));
    blobs.sweep(0).await.unwrap();
    assert_eq!(stored(&blobs).await, [BLOB, PACKED]);
}
