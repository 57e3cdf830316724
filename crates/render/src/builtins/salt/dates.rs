//! `strftime`, and the dates that it reads.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::builtins::Builtin;
use crate::builtins::jinja::numbers::to_float;
use crate::error::fault;
use crate::object::Obj;

const DATE_FORMATS: &str =
    "%d-%m-%Y|%Y-%m-%d|%m/%d/%Y|%Y/%m/%d|%d.%m.%Y|%d %B %Y|%d %b %Y|%B %d %Y|%b %d %Y|%a %d %b %Y";

pub const FILTERS: &[Builtin] = &[Builtin("strftime date_format", "format", |_, date, args| {
    let moment = match date.defined()? {
        Obj::None => Some(Timestamp::now().to_zoned_datetime(TimeZone::system())),
        _ if let Some(moment) = date.as_str().and_then(from_text) => {
            TimeZone::UTC.to_zoned_datetime(moment).ok()
        }
        _ => to_float(date)
            .and_then(|seconds| Timestamp::from_microsecond((seconds * 1e6).round() as i64).ok())
            .map(|moment| moment.to_zoned_datetime(TimeZone::system())),
    };
    let moment = moment.ok_or_else(|| {
        fault!("Unable to parse the date")
            .hint("give seconds since 1970, `2002-12-25 10:30`, `3 days ago` or None")
    })?;
    let format = args.str_or("format", "%Y-%m-%d")?.replace("%f", "%6f");
    strtime::format(&format, &moment).map(Obj::from).map_err(|error| fault!("{error}"))
})];

/// As in Salt, words count from the present in UTC, and a zone in the text is ignored.
fn from_text(text: &str) -> Option<DateTime> {
    let in_utc = |moment| TimeZone::UTC.to_datetime(moment);
    let (now, text) = (in_utc(Timestamp::now()), text.trim().to_lowercase().replace(',', ""));
    match text.as_str() {
        "now" => Some(now),
        "today" | "midnight" => Some(now.start_of_day()),
        "tomorrow" => now.start_of_day().tomorrow().ok(),
        "yesterday" => now.start_of_day().yesterday().ok(),
        _ if let Some(seconds) = text.strip_prefix('@') => {
            Timestamp::from_second(seconds.parse().ok()?).ok().map(in_utc)
        }
        _ if text.bytes().all(|byte| byte.is_ascii_digit()) => {
            text.parse::<Date>().ok().filter(|_| text.len() == "yyyymmdd".len()).map(DateTime::from)
        }
        _ => DATE_FORMATS
            .split('|')
            .find_map(|format| written_as(format, &text))
            .or_else(|| now.checked_add(text.parse::<Span>().ok()?).ok()),
    }
}

fn written_as(format: &str, text: &str) -> Option<DateTime> {
    let (parts, length) = strtime::BrokenDownTime::parse_prefix(format, text).ok()?;
    // Fewer digits in the year mean that the fields are in another order.
    let date = parts.to_date().ok().filter(|date| date.year() >= 1000)?;
    let clock = text.get(length..)?.trim_start_matches([' ', 't']).split([' ', 'z', '+', '-']).next()?;
    Some(date.to_datetime(if length == text.len() { Time::midnight() } else { clock.parse().ok()? }))
}
