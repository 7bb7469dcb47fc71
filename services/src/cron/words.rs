//! The words of a schedule, in the spellings that people use.

use crate::error::quoted;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Word {
    Every,
    Of,
    From,
    To,
    Synchronized,
    Day,
    /// The word `month`.
    Months,
    Quarter,
    /// In seconds.
    Unit(u32),
    Number(u32),
    Ordinal(u32),
    /// A set, in which Monday is bit 1.
    Weekdays(u32),
    Month(u32),
    /// In minutes from midnight.
    Time(u32),
}

const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const ORDINALS: [&str; 5] = ["first", "second", "third", "fourth", "fifth"];
/// They change no meaning.
const FILLERS: [&str; 5] = ["", "and", "at", "on", "the"];
const KEYWORDS: [(&str, Word); 25] = [
    ("every", Word::Every),
    ("each", Word::Every),
    ("of", Word::Of),
    ("in", Word::Of),
    ("from", Word::From),
    ("to", Word::To),
    ("until", Word::To),
    ("synchronized", Word::Synchronized),
    ("synchronised", Word::Synchronized),
    ("day", Word::Day),
    ("daily", Word::Day),
    ("everyday", Word::Day),
    ("month", Word::Months),
    ("quarter", Word::Quarter),
    ("sec", Word::Unit(1)),
    ("minute", Word::Unit(60)),
    ("min", Word::Unit(60)),
    ("hour", Word::Unit(3600)),
    ("hr", Word::Unit(3600)),
    ("h", Word::Unit(3600)),
    ("week", Word::Unit(7 * 24 * 3600)),
    ("weekday", Word::Weekdays(0b0011_1110)),
    ("weekend", Word::Weekdays(0b1100_0000)),
    ("noon", Word::Time(12 * 60)),
    ("midnight", Word::Time(0)),
];

/// Each with its text. Commas count as spaces.
pub fn read(text: &str) -> Result<Vec<(Word, String)>, String> {
    let text = text.to_lowercase();
    let mut typed = Vec::<String>::new();
    for word in text.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !FILLERS.contains(word)) {
        let (count, unit) = word.split_at(word.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
        match typed.last_mut() {
            Some(time) if matches!(word, "am" | "pm") => time.push_str(word),
            _ if !count.is_empty() && matches!(named(unit), Some(Word::Unit(_))) => {
                typed.extend([count.into(), unit.into()])
            }
            _ => typed.push(word.into()),
        }
    }
    let is_every_second = typed == ["every", "second"];
    let read = |text: String| match &*text {
        "seconds" => Ok((Word::Unit(1), text)),
        "second" if is_every_second => Ok((Word::Unit(1), text)),
        word if word.starts_with(|c: char| c.is_ascii_digit()) => Ok((numeric(word)?, text)),
        word => Ok((named(word).or_else(|| range(word)).ok_or_else(|| unknown(word))?, text)),
    };
    typed.into_iter().map(read).collect()
}

fn named(word: &str) -> Option<Word> {
    let find = |word: &str| {
        let number_in = |names: &[&str]| {
            Some(names.iter().position(|name| word.len() >= 3 && name.starts_with(word))? as u32 + 1)
        };
        let keyword = KEYWORDS.iter().find(|(name, _)| *name == word).map(|(_, keyword)| *keyword);
        let ordinal =
            ORDINALS.iter().position(|name| *name == word).map(|place| Word::Ordinal(place as u32 + 1));
        keyword
            .or(ordinal)
            .or(number_in(&WEEKDAYS).map(|day| Word::Weekdays(1 << day)))
            .or(number_in(&MONTHS).map(Word::Month))
    };
    find(word).or_else(|| find(word.strip_suffix('s')?))
}

/// Such as `mon-fri`.
fn range(word: &str) -> Option<Word> {
    let day = |name| match named(name)? {
        Word::Weekdays(set) if set.is_power_of_two() => Some(set.ilog2()),
        _ => None,
    };
    let (first, last) = word.split_once('-').and_then(|(first, last)| day(first).zip(day(last)))?;
    let days = (0..=(last + 7 - first) % 7).map(|offset| (first - 1 + offset) % 7 + 1);
    Some(Word::Weekdays(days.fold(0, |set, day| set | 1 << day)))
}

fn numeric(word: &str) -> Result<Word, String> {
    let (digits, ending) = word.split_at(word.find(|c: char| !c.is_ascii_digit()).unwrap_or(word.len()));
    let number = digits.parse().unwrap_or(u32::MAX);
    match ending {
        "" => Ok(Word::Number(number)),
        "st" | "nd" | "rd" | "th" => Ok(Word::Ordinal(number)),
        _ => time(number, ending).map(Word::Time).ok_or_else(|| {
            format!("{} is neither a whole number nor a time from `00:00` to `23:59`", quoted(word))
        }),
    }
}

fn time(hour: u32, ending: &str) -> Option<u32> {
    let (minutes, hour) = match (ending.strip_suffix("am"), ending.strip_suffix("pm")) {
        (None, None) => (ending, hour),
        _ if !(1..=12).contains(&hour) => return None,
        (Some(minutes), _) => (minutes, hour % 12),
        (_, Some(minutes)) => (minutes, hour % 12 + 12),
    };
    let minute = match minutes.as_bytes() {
        [] => 0,
        [b':', tens @ b'0'..=b'5', ones @ b'0'..=b'9']
        | [b':', tens @ b'0'..=b'5', ones @ b'0'..=b'9', b':', b'0', b'0'] => {
            (tens - b'0') * 10 + (ones - b'0')
        }
        _ => return None,
    };
    (hour < 24).then(|| hour * 60 + u32::from(minute))
}

fn unknown(word: &str) -> String {
    let advice = match word {
        "last" => {
            "five cron fields can say that: `0 9 L * *` is a month's last day, and `0 9 * * 5L` its last Friday"
        }
        "hourly" => "write `every 1 hours`",
        "weekly" => "name the day, as in `every monday 09:00`",
        "monthly" => "name the day, as in `1 of month 09:00`",
        "yearly" | "annually" | "year" => "name the date, as in `1 of january 09:00`",
        "m" => "write `minutes`",
        _ if word.contains('/') || matches!(word, "utc" | "gmt") => "give the zone by itself, as `timezone`",
        _ => {
            let known =
                KEYWORDS.iter().map(|(name, _)| name).chain(&WEEKDAYS).chain(&MONTHS).chain(&ORDINALS);
            let scored = known.map(|known| (strsim::jaro_winkler(word, known), known));
            match scored.max_by(|left, right| left.0.total_cmp(&right.0)) {
                Some((0.8.., nearest)) => {
                    return format!("{} is not a word of it; did you mean `{nearest}`?", quoted(word));
                }
                _ => "write it like `every 5 minutes`, `every monday 09:00` or `0 9 * * 1`",
            }
        }
    };
    format!("{} is not a word of it; {advice}", quoted(word))
}
