//! Reads a schedule: App Engine's two forms, or five cron fields.
//!
//! ```text
//! every N minutes|hours [from H:MM to H:MM | synchronized]
//! [every] [ORDINALS] WEEKDAYS|day [of MONTHS] [H:MM]      or      NUMBERS of MONTHS [H:MM]
//! MONTHS = month | NAMES | quarter | ORDINALS month of quarter
//! ```

use std::time::Duration;

use croner::parser::{CronParser, Seconds, Year};

use super::schedule::{Calendar, Form};
use super::words::{self, Word};
use crate::error::quoted;

const TEXT_BYTES_MAX: usize = 1000;
const DAY_MINUTES: u32 = 24 * 60;
const INTERVAL_MINUTES_MAX: u32 = 366 * DAY_MINUTES;
const ALL: u32 = u32::MAX;
const EXAMPLES: &str =
    "as in `every 5 minutes`, `every monday 09:00`, `1st friday of month 17:00` or `0 9 * * 1`";

type Parsed<T> = Result<T, String>;

/// The words that are left, each with its text.
struct Rest<'a>(&'a [(Word, String)]);

pub fn parse(text: &str) -> Parsed<Form> {
    if text.len() > TEXT_BYTES_MAX {
        return Err(format!("it has over {TEXT_BYTES_MAX} bytes"));
    }
    let text = text.trim();
    if is_five_fields(text) {
        return five_fields(text);
    }
    let words = words::read(text)?;
    let mut rest = Rest(&words);
    let has_every = rest.skip(Word::Every);
    let has_months = words.iter().any(|(word, _)| *word == Word::Of);
    let form = match rest.0 {
        [(Word::Ordinal(_), ordinal), ..] if has_every && !has_months => {
            return Err(format!(
                "`every {ordinal}` has two meanings; for the {ordinal} of each month, add `of month`, and for \
                 every other day or week, give an interval such as `every 48 hours`"
            ));
        }
        [(Word::Number(_), _), (Word::Day, _), ..] if has_months && !has_every => {
            Form::Calendar(rest.calendar()?)
        }
        [(Word::Number(_), _), (Word::Unit(_) | Word::Day | Word::Months, _), ..]
        | [(Word::Unit(_), _), ..] => rest.interval()?,
        [(Word::Months | Word::Quarter, _), ..] => {
            return Err("it names no day; write, for example, `1 of month 09:00`".into());
        }
        [(Word::Number(count), _)] if has_every => {
            return Err(format!("it has no unit; write `every {count} minutes` or `every {count} hours`"));
        }
        _ => Form::Calendar(rest.calendar()?),
    };
    if rest.0.is_empty() { Ok(form) } else { Err(rest.unexpected("the end")) }
}

fn is_five_fields(text: &str) -> bool {
    let is_numeric =
        |field: &str| field.bytes().all(|byte| byte.is_ascii_digit() || b"*/,-?".contains(&byte));
    let is_english =
        text.contains(':') || text.split_whitespace().any(|word| word.eq_ignore_ascii_case("of"));
    let fields: Vec<_> = text.split_whitespace().take(2).collect();
    text.starts_with(['*', '@']) || (fields.len() == 2 && fields.into_iter().all(is_numeric) && !is_english)
}

fn five_fields(text: &str) -> Parsed<Form> {
    const FIELDS: [&str; 5] =
        ["a minute (0-59)", "an hour (0-23)", "a day (1-31)", "a month (1-12)", "a weekday (0-7)"];
    let count = text.split_whitespace().count();
    if count != 5 && !text.starts_with('@') {
        return Err(format!(
            "it has {count} fields, and a cron expression has five: minute, hour, day, month and weekday, \
             as in `0 9 * * 1`"
        ));
    }
    let parser =
        CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
    let parser = parser.build();
    let cron = parser.parse(text).map_err(|_| {
        let is_wrong = |&(place, field): &(usize, &str)| {
            let mut alone = ["*"; 5];
            alone[place] = field;
            parser.parse(&alone.join(" ")).is_err()
        };
        match text.split_whitespace().enumerate().filter(|_| count == 5).find(is_wrong) {
            Some((place, field)) => format!("{} is not {}", quoted(field), FIELDS[place]),
            None => "write five fields, or @hourly, @daily, @weekly, @monthly or @yearly".into(),
        }
    })?;
    Ok(Form::FiveFields(cron.into()))
}

impl Rest<'_> {
    fn interval(&mut self) -> Parsed<Form> {
        let count =
            self.take(|word| if let Word::Number(count) = word { Some(count) } else { None }).unwrap_or(1);
        let unit_seconds = match self.take(Some) {
            Some(Word::Unit(seconds @ (60 | 3600))) => seconds,
            Some(Word::Unit(1)) => {
                return Err("a job runs at most once a minute; write `every 1 minutes`, or let a task add \
                            itself again with a delay"
                    .into());
            }
            Some(Word::Months) => return Err("name the day and months, as in `1 of jan,jul 09:00`".into()),
            unit => {
                let (hours, fixed) = match unit {
                    Some(Word::Day) => (24, "every day 09:00"),
                    _ => (7 * 24, "every monday 09:00"),
                };
                let hours = count.saturating_mul(hours);
                return Err(format!(
                    "an interval is in minutes or hours; write `every {hours} hours`, or for a fixed time, `{fixed}`"
                ));
            }
        };
        let period = count.saturating_mul(unit_seconds / 60);
        if !(1..=INTERVAL_MINUTES_MAX).contains(&period) {
            return Err("an interval is from `every 1 minutes` to a year".into());
        }
        let (start, length) = if self.skip(Word::Synchronized) {
            if !DAY_MINUTES.is_multiple_of(period) {
                return Err(
                    "`synchronized` needs an interval that divides 24 hours; leave it out, or write \
                            `from 00:00 to 23:59`"
                        .into(),
                );
            }
            (0, DAY_MINUTES - 1)
        } else if self.skip(Word::From) {
            let start = self.time()?;
            if !self.skip(Word::To) {
                return Err(self.unexpected("`to` and a time, as in `from 10:00 to 14:00`"));
            }
            (start, (self.time()? + DAY_MINUTES - start) % DAY_MINUTES)
        } else {
            self.refuse_days()?;
            return Ok(Form::Interval(Duration::from_mins(period.into())));
        };
        self.refuse_days()?;
        let minutes =
            (0..=length).step_by(period as usize).map(|offset| ((start + offset) % DAY_MINUTES) as u16);
        let mut minutes: Vec<_> = minutes.collect();
        minutes.sort();
        Ok(Form::Calendar(Calendar { months: ALL, days: ALL, weekdays: ALL, minutes }))
    }

    fn refuse_days(&self) -> Parsed<()> {
        match self.0.first() {
            Some((Word::Weekdays(_) | Word::Of | Word::Ordinal(_), _)) => Err(
                "an interval cannot be limited to certain days; five cron fields can, as in `0 */6 * * mon`"
                    .into(),
            ),
            Some((Word::Time(_), time)) => {
                Err(format!("an interval takes a range of times, as in `from {time} to 23:59`, or none"))
            }
            _ => Ok(()),
        }
    }

    fn calendar(&mut self) -> Parsed<Calendar> {
        let numbers =
            self.numbers(|word| if let Word::Number(day) = word { Some(day) } else { None }, 31, "day")?;
        let ordinals = self.ordinals(31, "day")?;
        let weekdays = self.set(|word| if let Word::Weekdays(set) = word { Some(set) } else { None });
        let has_day = weekdays == 0 && self.skip(Word::Day);
        let has_months = self.skip(Word::Of);
        let days = match (numbers, ordinals) {
            (0, 0) if weekdays != 0 || has_day => ALL,
            (0, 0) => return Err(format!("it must start with an interval or with days, {EXAMPLES}")),
            (0, weeks) if weekdays != 0 && weeks < 1 << 6 => {
                (1..=31).filter(|day| weeks >> ((day + 6) / 7) & 1 == 1).fold(0, |days, day| days | 1 << day)
            }
            (0, _) if weekdays != 0 => {
                return Err("a month has a weekday at most five times, `1st` to `5th`".into());
            }
            _ if weekdays != 0 => {
                return Err("a weekday takes an ordinal, as in `2nd monday of month 09:00`".into());
            }
            _ if has_months || has_day => numbers | ordinals,
            _ => return Err("days of the month need `of`, as in `1,15 of month 09:00`".into()),
        };
        let months = if has_months { self.months()? } else { ALL };
        let minute = if self.0.is_empty() { 0 } else { self.time()? };
        if let Some((Word::Time(_), _)) = self.0.first() {
            return Err(
                "it has more than one time; make a job for each, or use five fields, as in `0 9,17 * * *`"
                    .into(),
            );
        }
        let weekdays = if weekdays == 0 { ALL } else { weekdays };
        Ok(Calendar { months, days, weekdays, minutes: vec![minute as u16] })
    }

    fn months(&mut self) -> Parsed<u32> {
        self.skip(Word::Every);
        let mut of_quarter = self.ordinals(3, "month of a quarter")?;
        let has_month = self.skip(Word::Months);
        if has_month && of_quarter == 0 {
            return Ok(ALL);
        } else if of_quarter != 0 {
            let is_whole =
                has_month && self.skip(Word::Of) && (self.skip(Word::Every), self.skip(Word::Quarter)).1;
            is_whole.then_some(()).ok_or_else(|| self.unexpected("`month of quarter`"))?;
        } else if self.skip(Word::Quarter) {
            of_quarter = 1 << 1;
        }
        match self.set(|word| if let Word::Month(month) = word { Some(1 << month) } else { None }) {
            0 if of_quarter == 0 => Err(self.unexpected("`month`, `quarter` or months such as `jan,jul`")),
            named => Ok((0..4).fold(named, |months, quarter| months | of_quarter << (3 * quarter))),
        }
    }

    fn time(&mut self) -> Parsed<u32> {
        if let Some((Word::Number(hour @ 0..24), _)) = self.0.first() {
            return Err(format!("a time has hours and minutes; write `{hour:02}:00`"));
        }
        let minute = self.take(|word| if let Word::Time(minute) = word { Some(minute) } else { None });
        minute.ok_or_else(|| self.unexpected("a time such as `09:00`"))
    }

    fn ordinals(&mut self, max: u32, what: &str) -> Parsed<u32> {
        self.numbers(|word| if let Word::Ordinal(number) = word { Some(number) } else { None }, max, what)
    }

    fn numbers(&mut self, read: fn(Word) -> Option<u32>, max: u32, what: &str) -> Parsed<u32> {
        std::iter::from_fn(|| self.take(read)).try_fold(0, |set, number| match (1..=max).contains(&number) {
            true => Ok(set | 1 << number),
            false => Err(format!("there is no {what} {number}; they run from 1 to {max}")),
        })
    }

    fn set(&mut self, read: fn(Word) -> Option<u32>) -> u32 {
        std::iter::from_fn(|| self.take(read)).fold(0, |set, more| set | more)
    }

    fn skip(&mut self, wanted: Word) -> bool {
        self.take(|word| (word == wanted).then_some(())).is_some()
    }

    fn take<T>(&mut self, read: impl Fn(Word) -> Option<T>) -> Option<T> {
        let ((word, _), rest) = self.0.split_first()?;
        read(*word).inspect(|_| self.0 = rest)
    }

    fn unexpected(&self, wanted: &str) -> String {
        match self.0.first() {
            Some((_, text)) => format!("`{text}` stands where {wanted} should"),
            None => format!("it must go on with {wanted}"),
        }
    }
}
