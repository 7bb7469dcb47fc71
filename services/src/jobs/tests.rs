use std::time::Duration;

use gale_machine::Clock;

use super::store::{Ending, Job, Part};
use super::*;
use crate::background::testing::Rig;
use crate::blobs::Blobstore;
use crate::images::Images;
use crate::tables::Tables;
use crate::users::Tokens;
use gale_entities::OwnerId;

const DAY: Duration = Duration::from_secs(86_400);

fn open(rig: &Rig) -> Jobs {
    let store = Blobstore::new(rig.bigtable.gfs().clone(), Tokens::new(&[7; 32], rig.clock.clone()).into());
    let blobs = store.for_app(rig.context(), Images::new("absent".into(), 1).for_app().into());
    let tables = Tables::new(rig.bigtable.clone(), rig.context().database()).for_app(OwnerId(1));
    AppJobs::new(rig.context(), (blobs, AppQueues::new(rig.context(), 8), tables), 1, 4).open()
}

/// Stores a job, with a pin and one file, whose key it gives. No master runs.
async fn store_job(jobs: &Jobs, id: &str, has_ended: bool) -> String {
    let (now, key) = (jobs.app.context.now(), upload(jobs, id).await);
    let job = Job {
        call: Call { id: id.into(), name: "count".into(), params: Vec::new() },
        tag: 1,
        origin: Origin { service: "default".into(), version: "one".into(), fingerprint: String::new() },
        options: Options::default(),
        started: now,
        ending: has_ended.then(|| (Ending::Done, Progress::default())),
        ended: has_ended.then_some(now),
    };
    let outputs = jobs.store.0.put(Part::Outputs.of(id), &vec![&key]);
    jobs.store.0.commit(vec![jobs.store.put_job(&job, 0), outputs]).await.unwrap();
    jobs.store.0.database.pin(&job.pin()).await.unwrap();
    key
}

async fn upload(jobs: &Jobs, id: &str) -> String {
    let mut upload = jobs.upload(id, "notes.txt".into()).unwrap();
    upload.writer.write(b"one line").await.unwrap();
    upload.finish().await.unwrap()
}

#[tokio::test]
async fn a_jobs_files_are_its_own_and_are_swept_only_if_it_has_not_started_within_a_day() {
    let rig = Rig::new().await;
    let jobs = open(&rig);
    let (in_use, abandoned) = (store_job(&jobs, "running", false).await, upload(&jobs, "never").await);
    assert!(jobs.blobs.open(&in_use).await.is_err() && jobs.blobs.open_for("never", &in_use).await.is_err());
    for (wait, is_kept) in [(DAY / 2, true), (DAY, false)] {
        rig.clock.advance(wait);
        jobs.blobs.sweep(rig.clock.now()).await.unwrap();
        jobs.sweep().await.unwrap();
        assert_eq!(jobs.blobs.open_for("never", &abandoned).await.is_ok(), is_kept);
        jobs.blobs.open_for("running", &in_use).await.unwrap();
    }
}

#[tokio::test]
async fn an_old_job_is_forgotten_once_it_has_no_output_and_only_a_running_one_keeps_its_pin() {
    let rig = Rig::new().await;
    let jobs = open(&rig);
    store_job(&jobs, "running", false).await;
    for id in ["kept", "emptied"] {
        jobs.blobs.publish(&[store_job(&jobs, id, true).await]).await.unwrap();
    }
    jobs.delete_output("emptied").await.unwrap();
    for (wait, is_remembered) in [(29 * DAY, true), (2 * DAY, false)] {
        rig.clock.advance(wait);
        jobs.sweep().await.unwrap();
        assert_eq!(jobs.status("emptied").await.is_ok(), is_remembered);
        assert_eq!(jobs.outputs("kept").await.unwrap().len(), 1);
        assert_eq!(jobs.status("running").await.unwrap().state, State::Running);
        assert_eq!(jobs.store.0.database.pins().await.unwrap(), ["job-running"]);
    }
}
