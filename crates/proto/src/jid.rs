//! Job ids.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::InvalidName;

/// How many origins a tree's job ids tell apart.
pub const ORIGIN_TAGS: u16 = 1000;

/// The start of the year 9999, which keeps every id at 20 digits.
const MAX_MICROS: u64 = 253_370_764_800_000_000;

/// Twenty digits, `YYYYMMDDhhmmssffffff` in UTC as in Salt, whose last three name the origin.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(try_from = "u64")]
pub struct JobId(u64);

impl JobId {
    /// The id for a job issued at `unix_millis`: above `last` even if the clock stood still or went back.
    pub fn next(last: Option<Self>, unix_millis: u64, origin_tag: u16) -> Self {
        let millis = unix_millis.max(last.map_or(0, |last| last.unix_millis() + 1));
        Self(millis.min(MAX_MICROS / 1000 - 1) * 1000 + u64::from(origin_tag % ORIGIN_TAGS))
    }

    pub fn unix_millis(self) -> u64 {
        self.0 / 1000
    }

    pub fn origin_tag(self) -> u16 {
        (self.0 % u64::from(ORIGIN_TAGS)) as u16
    }

    /// Bytes that sort as ids do.
    pub fn to_bytes(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    /// The time as Salt's job cache shows it: `2026, Dec 25 06:16:29.123456`.
    pub fn start_time(self) -> String {
        self.timestamp().strftime("%Y, %b %d %H:%M:%S.%6f").to_string()
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0 as i64).expect("ids are below MAX_MICROS")
    }
}

impl TryFrom<u64> for JobId {
    type Error = &'static str;

    fn try_from(micros: u64) -> Result<Self, Self::Error> {
        if micros < MAX_MICROS { Ok(Self(micros)) } else { Err("the job id is out of range") }
    }
}

impl FromStr for JobId {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let parse = || {
            if text.len() != 20 || !text.bytes().all(|byte| byte.is_ascii_digit()) {
                return None;
            }
            let time = DateTime::strptime("%Y%m%d%H%M%S", &text[..14]).ok()?;
            let seconds = u64::try_from(Offset::UTC.to_timestamp(time).ok()?.as_second()).ok()?;
            let jid = Self::try_from(seconds * 1_000_000 + text[14..].parse::<u64>().ok()?).ok()?;
            // A leap second would name another job.
            (&text[12..14] < "60").then_some(jid)
        };
        parse().ok_or_else(|| InvalidName::new(text, "job id", "expected 20 digits, YYYYMMDDhhmmssffffff"))
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.timestamp().strftime("%Y%m%d%H%M%S%6f").fmt(formatter)
    }
}
