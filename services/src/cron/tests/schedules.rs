use jiff::Timestamp;

use crate::cron::{Schedule, time_zone};

/// A Friday.
const START: &str = "2027-01-01T00:00:00Z";

fn times(schedule: &str, zone: &str, from: &str, count: usize, pattern: &str) -> String {
    let (schedule, zone) = (Schedule::parse(schedule).unwrap(), time_zone(zone).unwrap());
    let next = |time: &Timestamp| schedule.next_after(*time, &zone);
    let times = std::iter::successors(next(&from.parse().unwrap()), next).take(count);
    times.map(|time| time.strftime(pattern).to_string()).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn assert_runs(schedule: &str, pattern: &str, expected: &str) {
    assert_eq!(times(schedule, "UTC", START, expected.split(", ").count(), pattern), expected, "{schedule}");
}

#[test]
fn intervals_run_as_on_app_engine() {
    let cases = [
        ("every 90 minutes", "01:30, 03:00, 04:30"),
        ("every 25 hours", "01:00, 02:00"),
        ("every 120 mins from 10:00 to 14:00", "10:00, 12:00, 14:00, 10:00"),
        ("every 50 minutes from 22:00 to 01:00", "00:30, 22:00, 22:50, 23:40, 00:30"),
        ("every 1 hours from 22:00 to 02:00", "01:00, 02:00, 22:00, 23:00, 00:00"),
        ("every 8 hours synchronized", "08:00, 16:00, 00:00"),
    ];
    cases.into_iter().for_each(|(schedule, expected)| assert_runs(schedule, "%R", expected));
}

#[test]
fn days_run_as_on_app_engine() {
    let cases = [
        ("every day 00:00", "01-02, 01-03"),
        ("every mon, wed 09:00", "01-04, 01-06, 01-11"),
        ("every mon,fri 9:00", "01-01, 01-04, 01-08"),
        ("2nd wednesday of march 17:00", "03-10, 03-08"),
        ("1st,third monday of month 04:00", "01-04, 01-18, 02-01"),
        ("1st,second mon,wed,fri of may 10:00", "05-03, 05-05, 05-07, 05-10, 05-12, 05-14, 05-01"),
        ("1,8,15,22 of month 09:00", "01-01, 01-08, 01-15, 01-22, 02-01"),
        ("31 of month 08:00", "01-31, 03-31, 05-31"),
        ("2nd day of month 06:00", "01-02, 02-02"),
        ("31st day of jan, dec 06:00", "01-31, 12-31"),
        ("first sunday of quarter 00:00", "01-03, 04-04, 07-04, 10-03"),
        ("1 of 2nd,3rd month of quarter 00:00", "02-01, 03-01, 05-01, 06-01"),
        ("every tuesday of february", "02-02, 02-09"),
    ];
    cases.into_iter().for_each(|(schedule, expected)| assert_runs(schedule, "%m-%d", expected));
    assert_runs("every mon, wed 09:00", "%a %R", "Mon 09:00, Wed 09:00");
    assert_runs("5th monday of feb 00:00", "%F", "2044-02-29, 2072-02-29, 2112-02-29");
}

#[test]
fn five_fields_run_as_in_cron() {
    let cases = [
        ("*/20 * * * *", "01 00:20, 01 00:40, 01 01:00"),
        ("30 9,17 * * MON-FRI", "01 09:30, 01 17:30, 04 09:30"),
        ("0 0 * * 7", "03 00:00, 10 00:00"),
        // With both a day and a weekday, either will do.
        ("0 6 5 * 0", "03 06:00, 05 06:00, 10 06:00"),
        ("0 9 L * *", "31 09:00, 28 09:00"),
        ("0 9 * * 5L", "29 09:00, 26 09:00"),
        ("@daily", "02 00:00, 03 00:00"),
    ];
    cases.into_iter().for_each(|(schedule, expected)| assert_runs(schedule, "%d %R", expected));
}

#[test]
fn a_skipped_time_is_left_out_and_a_repeated_one_runs_twice() {
    let in_new_york = |schedule, from, count| times(schedule, "America/New_York", from, count, "%d %R");
    for schedule in ["every day 02:30", "30 2 * * *"] {
        assert_eq!(in_new_york(schedule, "2027-03-13T00:00:00Z", 2), "13 07:30, 15 06:30");
    }
    for schedule in ["every day 01:30", "30 1 * * *"] {
        assert_eq!(in_new_york(schedule, "2027-11-07T00:00:00Z", 3), "07 05:30, 07 06:30, 08 06:30");
        assert_eq!(in_new_york(schedule, "2027-11-07T06:10:00Z", 1), "07 06:30");
    }
    for schedule in ["every 30 minutes synchronized", "*/30 * * * *"] {
        assert_eq!(
            in_new_york(schedule, "2027-11-07T05:15:00Z", 4),
            "07 05:30, 07 06:00, 07 06:30, 07 07:00"
        );
        assert_eq!(in_new_york(schedule, "2027-03-14T06:15:00Z", 3), "14 06:30, 14 07:00, 14 07:30");
    }
    assert_eq!(in_new_york("every 1 hours", "2027-11-07T04:30:00Z", 3), "07 05:30, 07 06:30, 07 07:30");
}

#[test]
fn a_schedule_that_is_nearly_right_means_what_it_says() {
    let cases = [
        ("every 1 hour", "every 1 hours"),
        ("every hour", "every 60 minutes"),
        ("Every 5min", "every 5 minutes"),
        ("  Every\tMonday  9:00 ", "every monday 09:00"),
        ("every Mondays and Thurs at 5:30 PM", "every mon,thu 17:30"),
        ("every day at 12am", "every day 00:00"),
        ("every weekday noon", "every mon,tue,wed,thu,fri 12:00"),
        ("every fri-mon 09:00:00", "every fri,sat,sun,mon 09:00"),
        ("15 day of month 09:00", "15 of month 09:00"),
        ("the 1st of every month 09:00", "1 of month 09:00"),
        ("every 2nd Tuesday of the month 8:15", "second tue of month 08:15"),
        ("every 2 hours synchronised", "every 120 mins from 00:00 to 23:59"),
    ];
    for (typed, strict) in cases {
        assert_eq!(Schedule::parse(typed), Ok(Schedule::parse(strict).unwrap()), "{typed}");
    }
}

#[test]
fn any_other_gets_the_fix() {
    let cases = [
        ("", "as in `every 5 minutes`"),
        ("every 6 hours mon", "`0 */6 * * mon`"),
        ("every 30 seconds", "once a minute"),
        ("every second", "once a minute"),
        ("every 2 days", "`every 48 hours`"),
        ("every second monday 09:00", "add `of month`"),
        ("every 2nd day 09:00", "every other"),
        ("every week", "`every monday 09:00`"),
        ("every 0 minutes", "`every 1 minutes`"),
        ("every 99999999999 hours", "to a year"),
        ("every 5", "`every 5 minutes`"),
        ("every 1.5 hours", "whole number"),
        ("every 7 hours synchronized", "divides 24 hours"),
        ("every 5 minutes from 10:00", "`to` and a time"),
        ("every wendesday 09:00", "did you mean `wednesday`?"),
        ("every monday 9", "`09:00`"),
        ("every day 24:00", "`23:59`"),
        ("every day 09:00, 17:00", "a job for each"),
        ("every day 09:00 UTC", "`timezone`"),
        ("1,15 09:00", "need `of`"),
        ("6th monday of month 09:00", "`5th`"),
        ("32 of month 09:00", "1 to 31"),
        ("30 of february 09:00", "never comes"),
        ("last friday of month 09:00", "`0 9 * * 5L`"),
        ("0 0 9 * * *", "has 6 fields"),
        ("61 * * * *", r#""61" is not a minute (0-59)"#),
        ("0 9 * * 1-8", r#""1-8" is not a weekday (0-7)"#),
        ("0 0 30 2 *", "never comes"),
    ];
    for (typed, fix) in cases {
        let refusal = Schedule::parse(typed).unwrap_err();
        assert!(refusal.contains(fix), "{refusal}");
    }
}

#[test]
fn no_text_makes_it_panic_or_go_back_in_time() {
    let words = "every 0 1 5 31 4294967295 1st 5th 32nd first mon fri-mon day month quarter of from to 00:00 23:59 \
                 13pm am hours mins synchronized feb * */0 */7 1-5 L # @ é , -";
    let (words, zone): (Vec<_>, _) = (words.split(' ').collect(), time_zone("Pacific/Apia").unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let text =
            (0..random.usize(1..7)).map(|_| *random.choice(&words).unwrap()).collect::<Vec<_>>().join(" ");
        let from =
            random.choice([Timestamp::MIN, Timestamp::MAX, "2011-12-29T12:00:00Z".parse().unwrap()]).unwrap();
        let next = Schedule::parse(&text).ok().and_then(|schedule| schedule.next_after(from, &zone));
        assert!(next.is_none_or(|next| next > from), "{text}");
    }
}

#[test]
fn a_zone_is_found_in_any_case_and_an_unknown_one_is_named() {
    assert_eq!(time_zone("us/pacific").unwrap().iana_name(), Some("US/Pacific"));
    assert_eq!(
        time_zone("Paris").unwrap_err(),
        "there is no time zone \"Paris\"; did you mean `Europe/Paris`?"
    );
    assert!(time_zone("Mars/Olympus").unwrap_err().contains("\"Mars/Olympus\"; give a name"));
}
