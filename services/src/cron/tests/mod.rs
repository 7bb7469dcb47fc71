mod schedules;

use std::time::Duration;

use gale_machine::Clock;

use super::*;
use crate::background::Pauses;
use crate::background::testing::{Rig, until};
use crate::shares::Grant;

const MOMENT: Duration = Duration::from_millis(5);
const HOUR: Duration = Duration::from_hours(1);

/// A moment before nine.
async fn rig() -> Rig {
    Rig::at("2027-01-04T08:59:59.995Z").await
}

fn job(schedule: &str) -> Job {
    Job {
        url: "/job".into(),
        schedule: Schedule::parse(schedule).unwrap(),
        schedule_text: schedule.into(),
        zone: TimeZone::UTC,
        description: String::new(),
        target: None,
        retry: RetryPolicy { retries_max: Some(0), ..Default::default() },
    }
}

async fn open(rig: &Rig, job: Job) -> Arc<AppCron> {
    let (cron, key) = (AppCron::new(rig.context()), job.key());
    cron.configure(vec![job], rig.clock.now());
    until(async || cron.records().get::<JobState>(key.clone()).await.unwrap().is_some()).await;
    cron
}

async fn until_next_is(cron: &AppCron, expected: &str) {
    let next = async || Timestamp::from_microsecond(cron.statuses().await.unwrap()[0].state.due).unwrap();
    until(async || next().await.strftime("%d %R").to_string() == expected).await
}

#[tokio::test]
async fn a_restart_neither_loses_nor_doubles_a_run() {
    let (rig, daily) = (rig().await, job("every day 09:00"));
    open(&rig, daily.clone()).await;
    // Three runs come due while the node is down, and it makes up for them once.
    let rig = rig.after_power_loss(50 * HOUR).await;
    open(&rig, daily.clone()).await;
    let _cut_off = rig.call().await;

    let rig = rig.after_power_loss(MOMENT).await;
    let cron = open(&rig, daily.clone()).await;
    rig.call().await.answer(200);
    until_next_is(&cron, "07 09:00").await;

    let rig = rig.after_power_loss(MOMENT).await;
    let (id, cron) = (daily.id(), open(&rig, daily).await);
    // It takes its turn after anything that the start has set off.
    tokio::join!(cron.run_now(&id), async { rig.call().await.answer(200) }).0.unwrap();
    assert!(rig.calls_left().await.is_empty());
    until_next_is(&cron, "07 09:00").await;
}

#[tokio::test]
async fn an_interval_counts_from_the_end_of_a_run_and_a_deploy_does_not_reset_it() {
    let rig = rig().await;
    rig.clock.advance(MOMENT);
    open(&rig, job("every 90 minutes")).await;
    let rig = rig.after_power_loss(HOUR).await;
    until_next_is(&*open(&rig, job("every 90 minutes")).await, "04 10:30").await;
    let rig = rig.after_power_loss(HOUR / 2).await;
    let cron = open(&rig, job("every 90 minutes")).await;
    let call = rig.call().await;
    rig.clock.advance(HOUR);
    call.answer(200);
    until_next_is(&cron, "04 13:00").await;
}

#[tokio::test]
async fn a_job_does_not_overlap_itself_even_if_its_schedule_changes() {
    let rig = rig().await;
    let cron = open(&rig, job("every 1 hours synchronized")).await;
    rig.clock.advance(MOMENT);
    let first = rig.call().await;
    let id = job("every 1 hours synchronized").id();
    assert!(cron.run_now(&id).await.unwrap_err().message.contains("is running now"));
    cron.configure(vec![job("every 30 minutes synchronized")], rig.clock.now());
    rig.clock.advance(HOUR);
    until(async || cron.records().all::<JobState>(KIND, None).await.unwrap().is_empty()).await;
    rig.clock.advance(HOUR);
    first.answer(200);
    let second = rig.call().await;
    assert_eq!(second.at, rig.clock.now());
    // The times that pass while it runs are left out.
    rig.clock.advance(HOUR + MOMENT);
    second.answer(200);
    until_next_is(&cron, "04 12:30").await;
    assert!(rig.calls_left().await.is_empty());
}

#[tokio::test]
async fn a_failed_run_is_tried_again_only_as_often_as_its_job_says() {
    for retries in [0, 2] {
        let rig = rig().await;
        let retry =
            RetryPolicy { retries_max: Some(retries), backoff_min: Duration::ZERO, ..Default::default() };
        let cron = open(&rig, Job { retry, ..job("every day 09:00") }).await;
        rig.clock.advance(MOMENT);
        for _ in 0..=retries {
            rig.call().await.answer(500);
        }
        until_next_is(&cron, "05 09:00").await;
        assert_eq!(cron.statuses().await.unwrap()[0].state.last.unwrap().answer, Answer::Status(500));
        assert!(rig.calls_left().await.is_empty());
    }
}

#[tokio::test]
async fn only_the_newest_owner_runs_a_job() {
    let rig = rig().await;
    let old = open(&rig, job("every day 09:00")).await;
    let new = open(&rig, job("every day 09:00")).await;
    until(async || new.table.lock().ownership.as_ref().unwrap().fence.initialized()).await;
    rig.clock.advance(MOMENT);
    let call = rig.call().await;
    until(async || Arc::strong_count(&old) == 1).await;
    call.answer(200);
    until_next_is(&new, "05 09:00").await;
    assert!(rig.calls_left().await.is_empty());
}

#[tokio::test]
async fn a_share_is_let_go_only_once_its_run_is_recorded() {
    let rig = rig().await;
    let cron = open(&rig, job("every day 09:00")).await;
    rig.clock.advance(MOMENT);
    let call = rig.call().await;
    rig.shares.follow(&[Grant { is_ending: true, ..rig.grant }]);
    tokio::task::yield_now().await;
    assert_eq!((rig.shares.busy(), rig.shares.released()), (vec![0], vec![]));
    call.answer(200);
    rig.shares.until_released().await;
    assert_eq!(rig.shares.released(), [(0, rig.grant.serial)]);

    rig.shares.follow(&[Grant { serial: 2, ..rig.grant }]);
    cron.resume();
    until_next_is(&cron, "05 09:00").await;
    assert!(rig.calls_left().await.is_empty());
}

#[tokio::test]
async fn a_run_ends_with_its_share_and_the_next_owner_makes_up_for_it() {
    let rig = rig().await;
    let cron = open(&rig, job("every day 09:00")).await;
    rig.clock.advance(MOMENT);
    let _cut_off = rig.call().await;
    rig.shares.follow(&[]);
    until(async || cron.running_here().is_empty()).await;
    rig.shares.follow(&[Grant { serial: 2, ..rig.grant }]);
    cron.resume();
    rig.call().await.answer(200);
    until_next_is(&cron, "05 09:00").await;
}

#[tokio::test]
async fn a_paused_job_makes_up_for_its_runs_once_when_it_is_resumed() {
    let (rig, daily) = (rig().await, job("every day 09:00"));
    open(&rig, daily.clone()).await;
    let rig = rig.after_power_loss(50 * HOUR).await;
    let (id, cron) = (daily.id(), AppCron::new(rig.context()));
    cron.context.set_pauses(Pauses { cron: true, ..Pauses::default() });
    cron.configure(vec![daily], rig.clock.now());
    // It takes its turn after anything that the start has set off.
    tokio::join!(cron.run_now(&id), async { rig.call().await.answer(200) }).0.unwrap();
    until_next_is(&cron, "04 09:00").await;

    cron.context.set_pauses(Pauses::default());
    rig.call().await.answer(200);
    until_next_is(&cron, "07 09:00").await;
}
