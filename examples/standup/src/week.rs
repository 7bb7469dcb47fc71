use std::fmt;

use axum::http::StatusCode;
use gale::{Error, Result, Timestamp};

const DAY_MICROS: i64 = 24 * 3600 * 1_000_000;

/// From Monday to Sunday, in UTC. It is written as its Monday's date.
#[derive(Clone, Copy, PartialEq)]
pub struct Week(Timestamp);

impl Week {
    pub fn now() -> Self {
        Self::around(Timestamp::now())
    }

    pub fn parse(date: &str) -> Result<Self> {
        let moment = format!("{date}T00:00:00Z").parse().ok().filter(|moment| *moment > Timestamp::default());
        moment
            .map(Self::around)
            .ok_or_else(|| Error::new(StatusCode::BAD_REQUEST, "Write the week as 2026-01-05."))
    }

    pub fn moved_by(self, weeks: i64) -> Self {
        Timestamp::from_micros(self.0.as_micros() + weeks * 7 * DAY_MICROS).map_or(self, Self)
    }

    pub fn title(self) -> String {
        self.0.format("%-d %B %Y")
    }

    pub fn around(moment: Timestamp) -> Self {
        let day = moment.as_micros().div_euclid(DAY_MICROS);
        // 1970 began on a Thursday.
        Self(Timestamp::from_micros((day - (day + 3).rem_euclid(7)) * DAY_MICROS).unwrap_or(moment))
    }
}

impl fmt::Display for Week {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0.format("%F"))
    }
}
