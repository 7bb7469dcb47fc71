use std::time::Duration;

use gale_services::RetryPolicy;
use gale_services::tasks::QueueSettings;

use super::{lines, parse};
use crate::{CronFile, QueueFile};

#[test]
fn a_job_has_all_of_app_engines_keys() {
    let text = "cron:\n- description: Sum up\n  url: /sum up?all=é\n  schedule: every  monday 09:00\n  \
                timezone: US/Pacific\n  target: v2.batch\n  retry_parameters: {job_age_limit: 5d, min_backoff_seconds: 2.5}\n\
                - {url: /a, schedule: '0 9 * * 1'}\n- {url: /a, schedule: '0 9 * * 1'}";
    let CronFile { jobs, warnings } = CronFile::parse(text).unwrap();
    let [full, bare] = &jobs[..] else { panic!("the repeated job is left out") };
    assert_eq!(
        (&*full.url, &*full.schedule_text, full.zone.iana_name(), full.target.as_deref()),
        ("/sum%20up?all=%C3%A9", "every monday 09:00", Some("US/Pacific"), Some("v2.batch"))
    );
    let age_max = Some(Duration::from_hours(5 * 24));
    assert_eq!(full.retry, RetryPolicy { age_max, backoff_min: Duration::from_millis(2500), ..bare.retry });
    assert_eq!((bare.retry.retries_max, lines(&warnings)), (Some(0), vec![9]));
    assert!(["", "cron:", "cron: []"].iter().all(|text| CronFile::parse(text).unwrap().jobs.is_empty()));
}

#[test]
fn a_queue_has_all_of_app_engines_keys() {
    let text = "total_storage_limit: 1.5G\nqueue:\n- name: mail\n  rate: 6/m\n  bucket_size: 2\n  \
                max_concurrent_requests: 3\n  target: notifier\n  retry_parameters:\n    task_retry_limit: 0\n    \
                task_age_limit: 3m\n    max_backoff_seconds: 20\n    max_doublings: 1\n\
                - name: votes\n  mode: pull\n  rate: 1/s\n  acl: []";
    let QueueFile { table, warnings } = QueueFile::parse(text).unwrap();
    let retry = RetryPolicy {
        retries_max: Some(0),
        age_max: Some(Duration::from_mins(3)),
        backoff_max: Duration::from_secs(20),
        doublings_max: 1,
        ..Default::default()
    };
    let (rate_per_second, target) = (0.1, Some("notifier".into()));
    let mail = QueueSettings {
        rate_per_second,
        bucket_size: 2,
        concurrency_max: 3,
        target,
        retry,
        ..QueueSettings::named("mail")
    };
    assert_eq!(table.queues, [mail, QueueSettings { is_pull: true, ..QueueSettings::named("votes") }]);
    assert_eq!((table.storage_bytes_max, lines(&warnings)), (Some(3 << 29), vec![16, 15]));
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let of_job = |more| CronFile::parse(&format!("cron:\n- url: /a\n  {more}")).unwrap_err();
    let of_queue = |more| QueueFile::parse(&format!("queue:\n- name: a\n  {more}")).unwrap_err();
    let cases = [
        (of_job("schedule: every 6 hours mon"), 3, "`0 */6 * * mon`"),
        (of_job("schedule: */5 * * * *"), 3, "write `schedule: '*/5 * * * *'`"),
        (of_job("shedule: every 5 minutes"), 3, "nearest known key is `schedule`"),
        (of_job("description: none"), 2, "`schedule` is missing"),
        (
            of_job("schedule: every hour\n  timezone: Europe/Pairs"),
            4,
            "\"Europe/Pairs\"; did you mean `Europe/Paris`",
        ),
        (of_job("schedule: every hour\n  retry_parameters: {job_retry_limit: 6}"), 4, "from 0 to 5"),
        (
            CronFile::parse("cron: [{url: 'http://a/b', schedule: every hour}]").unwrap_err(),
            1,
            "start with `/`",
        ),
        (of_queue("rate: 5"), 3, "such as `5/s`"),
        (of_queue("rate: -1/s"), 3, "such as `5/s`"),
        (of_queue("max_concurrent_requests: 5001"), 3, "1 to 5000"),
        (of_queue("target: Big_One"), 3, "\"Big_One\""),
        (of_queue("retry_parameters: {min_backoff_seconds: 9, max_backoff_seconds: 1}"), 3, "swap them"),
        (of_queue("rate: 1/s\n- name: a"), 4, "listed twice"),
        (of_queue("rate: 1/s\n- name: a_b"), 4, "\"a_b\" must be"),
    ];
    for (problem, line, cause) in cases {
        assert!(problem.line == Some(line) && problem.message.contains(cause), "{problem}");
    }
}

#[test]
fn background_work_has_ten_minutes_unless_the_app_sets_a_deadline() {
    assert_eq!(["", "request_timeout: 2h"].map(|text| parse(text).background_timeout.as_secs()), [600, 7200]);
}
