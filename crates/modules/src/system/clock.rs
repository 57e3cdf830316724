//! `system`: the date and the time. They go through `date`, which always has the host's current zone.

use brine_value::Value;
use jiff::civil::DateTime;

use crate::error::{Error, Result};
use crate::function::{Context, FromValue, functions};
use crate::process::Tool;

const FULL: &str = "%Y-%m-%d %H:%M:%S";
const TIMES: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S", "%H:%M"];
/// Those with short years come first, since `%Y` would take one as well.
const DATES: [&str; 6] = ["%m-%d-%y", "%m/%d/%y", "%m-%d-%Y", "%m/%d/%Y", "%Y-%m-%d", "%Y/%m/%d"];

/// Such as `-0500`, as a value of `TZ`.
struct Offset(String);

functions!(
    /// Gives the time, such as 03:04:05 PM, in the host's zone or at `utc_offset`, such as '-0500'.
    ///
    /// CLI Example: `salt '*' system.get_system_time`
    #[function("system.get_system_time", Reads)]
    fn get_system_time(cx: &mut Context, utc_offset: Option<Offset>) -> Result<String> {
        date(cx, utc_offset.as_ref(), "+%I:%M:%S %p")
    }

    /// Gives the date, such as Tue 05/12/2015, in the host's zone or at `utc_offset`.
    ///
    /// CLI Example: `salt '*' system.get_system_date`
    #[function("system.get_system_date", Reads)]
    fn get_system_date(cx: &mut Context, utc_offset: Option<Offset>) -> Result<String> {
        date(cx, utc_offset.as_ref(), "+%a %m/%d/%Y")
    }

    /// Gives both, such as 2015-05-12 15:04:05, in the host's zone or at `utc_offset`.
    ///
    /// CLI Example: `salt '*' system.get_system_date_time "'-0500'"`
    #[function("system.get_system_date_time", Reads)]
    fn get_system_date_time(cx: &mut Context, utc_offset: Option<Offset>) -> Result<String> {
        date(cx, utc_offset.as_ref(), &format!("+{FULL}"))
    }

    /// Sets the time of day, such as 15:04 or 03:04:05 PM. Gives False for one that it cannot read.
    ///
    /// CLI Example: `salt '*' system.set_system_time "'15:04'"`
    #[function("system.set_system_time", Changes)]
    fn set_system_time(cx: &mut Context, newtime: String, utc_offset: Option<Offset>) -> Result<bool> {
        let parse = |format| DateTime::strptime(format!("%F {format}"), format!("2000-01-01 {newtime}")).ok();
        let Some(time) = TIMES.into_iter().find_map(parse) else { return Ok(false) };
        let [hour, minute, second] =
            [time.hour(), time.minute(), time.second()].map(|part| Some(part.into()));
        set_system_date_time(cx, None, None, None, hour, minute, second, utc_offset)
    }

    /// Sets the date, such as 2015-05-12 or 05/12/15, and keeps the time of day.
    ///
    /// CLI Example: `salt '*' system.set_system_date 05/12/2015`
    #[function("system.set_system_date", Changes)]
    fn set_system_date(cx: &mut Context, newdate: String, utc_offset: Option<Offset>) -> Result<bool> {
        let parse = |format| DateTime::strptime(format!("{format} %H"), format!("{newdate} 00")).ok();
        let date = DATES.into_iter().filter_map(parse).find(|date| date.year() > 999);
        let date = date.ok_or_else(|| Error::Invocation("Invalid date format".into()))?;
        let [year, month, day] =
            [date.year(), date.month().into(), date.day().into()].map(|part| Some(part.into()));
        set_system_date_time(cx, year, month, day, None, None, None, utc_offset)
    }

    /// Sets the parts of the date and time that are given, and then the hardware clock if it can.
    ///
    /// CLI Example: `salt '*' system.set_system_date_time 2015 5 12 15 4 5 "'-0500'"`
    #[function("system.set_system_date_time", Changes)]
    fn set_system_date_time(
        cx: &mut Context,
        years: Option<i32>,
        months: Option<i32>,
        days: Option<i32>,
        hours: Option<i32>,
        minutes: Option<i32>,
        seconds: Option<i32>,
        utc_offset: Option<Offset>,
    ) -> Result<bool> {
        let now = date(cx, utc_offset.as_ref(), &format!("+{FULL}"))?;
        let mut current = now.split(['-', ' ', ':']);
        let [year, month, day, hour, minute, second] =
            [years, months, days, hours, minutes, seconds].map(|given| {
                let current = current.next().unwrap_or_default();
                given.map_or(current.into(), |part| part.to_string())
            });
        let wanted = format!("{year}-{month}-{day} {hour}:{minute}:{second}");
        let time = DateTime::strptime(FULL, &wanted).ok().filter(|time| time.year() > 999);
        let time = time.ok_or_else(|| Error::Invocation(format!("{wanted} is no date and time")))?;
        date(cx, utc_offset.as_ref(), &time.strftime("%m%d%H%M%Y.%S").to_string())?;
        if has_settable_hwclock(cx)?
            && let Some(complaint) = Tool::find("hwclock")?.args(["--systohc"]).run(cx)?.complaint()
        {
            log::warn!("job {}: cannot set the hardware clock: {complaint}", cx.job.jid);
        }
        Ok(true)
    }

    /// Says whether the host has a hardware clock that can be set.
    ///
    /// CLI Example: `salt '*' system.has_settable_hwclock`
    #[function("system.has_settable_hwclock", Reads)]
    fn has_settable_hwclock(cx: &mut Context) -> Result<bool> {
        let Ok(hwclock) = Tool::find("hwclock") else { return Ok(false) };
        Ok(hwclock.args(["--test", "--systohc"]).run(cx)?.is_success)
    }
);

fn date(cx: &Context, offset: Option<&Offset>, operand: &str) -> Result<String> {
    let date = offset.into_iter().fold(Tool::find("date")?, |date, Offset(zone)| date.env("TZ", zone));
    let output = date.args([operand]).run(cx)?.checked();
    output.map_err(|error| Error::Execution(format!("date failed: {error}")))
}

impl FromValue for Offset {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        // Unquoted, `-0500` arrives as a number.
        let text = value.as_int().map_or_else(|| value.to_string(), |number| format!("{number:+05}"));
        let digits = text.strip_prefix(['+', '-']).unwrap_or(&text);
        let number =
            digits.parse::<u16>().ok().filter(|it| digits.len() == 4 && it / 100 < 24 && it % 100 < 60);
        let number = number.ok_or("hours and minutes, such as '-0500'")?;
        // `TZ` counts westwards.
        let sign = if text.starts_with('-') { '+' } else { '-' };
        Ok(Self(format!("OFF{sign}{}:{:02}", number / 100, number % 100)))
    }
}
