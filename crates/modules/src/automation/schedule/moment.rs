//! The times that a schedule names, such as `5:00pm`, `Monday 17:00` or `2026-12-25 08:30`. All are local.

use jiff::civil::{Date, DateTime, Time};
use jiff::{Timestamp, ZonedDateTime};

const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DATE_FORMATS: &str = "%Y-%m-%d|%Y/%m/%d|%m/%d/%Y|%d %B %Y|%d %b %Y|%B %d %Y|%b %d %Y";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Daily(Time),
    /// Monday is 0.
    Weekly(i8, Time),
    Once(DateTime),
}

impl Moment {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase().replace(',', " ").replace(" am", "am").replace(" pm", "pm");
        let (mut weekday, mut time, mut date) = (None, None, Vec::new());
        for word in text.split_whitespace().filter(|word| !matches!(*word, "at" | "on")).flat_map(split_iso) {
            if let Some(day) = WEEKDAYS.iter().position(|day| word.len() >= 3 && day.starts_with(word)) {
                weekday.replace(day as i8).is_none().then_some(())?;
            } else if word.contains(':') || word.ends_with("am") || word.ends_with("pm") {
                time.replace(time_of_day(word)?).is_none().then_some(())?;
            } else {
                date.push(word);
            }
        }
        if date.is_empty() {
            return weekday.map(|day| Self::Weekly(day, time.unwrap_or_default())).or(time.map(Self::Daily));
        }
        let date = date.join(" ");
        // Fewer digits in the year mean that the fields are in another order.
        let read = |format| Date::strptime(format, &date).ok().filter(|date| date.year() >= 1000);
        Some(Self::Once(DATE_FORMATS.split('|').find_map(read)?.to_datetime(time.unwrap_or_default())))
    }

    /// A time that the clocks skip comes that much later, and one that they repeat counts the first time.
    pub fn next_after(self, now: &ZonedDateTime) -> Option<Timestamp> {
        let days = std::iter::successors(Some(now.date()), |day| day.tomorrow().ok()).take(2);
        let moments = days.filter_map(|day| now.time_zone().to_timestamp(self.on_or_after(day)).ok());
        moments.into_iter().find(|moment| *moment > now.timestamp())
    }

    pub fn on_or_after(self, day: Date) -> DateTime {
        match self {
            Self::Daily(time) => day.to_datetime(time),
            Self::Weekly(weekday, time) => {
                let mut days = std::iter::successors(Some(day), |day| day.tomorrow().ok());
                days.find(|day| day.weekday().to_monday_zero_offset() == weekday)
                    .unwrap_or(day)
                    .to_datetime(time)
            }
            Self::Once(moment) => moment,
        }
    }
}

/// Parts `2026-12-25t08:30`.
fn split_iso(word: &str) -> Vec<&str> {
    match word.split_once('t') {
        Some((date, time)) if date.contains('-') => vec![date, time],
        _ => vec![word],
    }
}

fn time_of_day(word: &str) -> Option<Time> {
    let (digits, half_day) = match (word.strip_suffix("am"), word.strip_suffix("pm")) {
        (Some(digits), _) => (digits, Some(0)),
        (_, Some(digits)) => (digits, Some(12)),
        _ => (word, None),
    };
    let digits = match digits.split_once('.') {
        Some((whole, fraction)) if whole.matches(':').count() == 2 && fraction.parse::<u64>().is_ok() => {
            whole
        }
        _ => digits,
    };
    let mut parts: Vec<i8> = digits.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    parts.resize(parts.len().max(3), 0);
    let [hour, minute, second] = parts[..] else { return None };
    let hour = match half_day {
        Some(half_day) => (0..=12).contains(&hour).then_some(hour % 12 + half_day)?,
        None => hour,
    };
    Time::new(hour, minute, second, 0).ok()
}
