//! One job of a schedule, read from its settings.

use std::ops::RangeInclusive;
use std::time::Duration;

use brine_proto::{Call, Job, Return, Work};
use brine_value::{Map, Value, map};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::{Timestamp, ZonedDateTime};

use super::moment::Moment;
use crate::automation::report_of;
use crate::function::FromValue;

type Result<T> = std::result::Result<T, String>;

pub const UNITS: [(&str, f64); 4] =
    [("seconds", 1.0), ("minutes", 60.0), ("hours", 3600.0), ("days", 86_400.0)];
pub const TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%S";
/// The longest interval or splay: a hundred years.
const MAX_SECONDS: f64 = 100.0 * 365.0 * 86_400.0;
const UNSUPPORTED: &str = "skip_function run_after_skip_range run_explicit skip_explicit dry_run";

#[derive(Debug)]
pub struct Scheduled {
    pub name: String,
    pub call: Call,
    pub max_running: usize,
    pub(super) rule: Rule,
    /// In seconds.
    pub(super) splay: RangeInclusive<u64>,
    pub(super) runs_on_start: bool,
    /// Each with whether the job runs inside it, and Salt's word for not running.
    windows: Vec<(Window, bool, &'static str)>,
    is_reported: bool,
    returners: Vec<String>,
    return_config: Option<String>,
    return_kwargs: Option<Map>,
    metadata: Option<Map>,
}

#[derive(Debug)]
pub(super) enum Rule {
    Every(Duration),
    Cron(Box<Cron>),
    /// None, for a job that only `schedule.run_job` starts.
    At(Vec<Moment>),
}

#[derive(Debug)]
enum Window {
    Between(Moment, Moment),
    Before(Moment),
}

struct Fields<'a> {
    given: &'a Map,
    /// Names for times.
    whens: &'a Map,
}

impl Scheduled {
    pub fn parse(name: &str, given: &Map, whens: &Map) -> Result<Self> {
        let fields = Fields { given, whens };
        if let Some(key) = UNSUPPORTED.split(' ').find(|key| fields.get(key).is_some_and(Value::is_truthy)) {
            return Err(format!("Brine does not support `{key}`"));
        }
        let call = Call {
            function: fields.first_of(&["function", "func", "fun"])?.ok_or("`function` is missing")?,
            args: fields.first_of(&["args", "job_args"])?.unwrap_or_default(),
            kwargs: fields.first_of(&["kwargs", "job_kwargs"])?.unwrap_or_default(),
        };
        let rule = fields.rule()?;
        Ok(Self {
            name: name.to_owned(),
            call,
            max_running: fields.first_of::<u64>(&["maxrunning"])?.map_or(1, |most| most.max(1) as usize),
            runs_on_start: fields
                .get("run_on_start")
                .map_or(matches!(rule, Rule::Every(_)), Value::is_truthy),
            rule,
            splay: fields.splay()?,
            windows: fields.windows()?,
            is_reported: fields.get("return_job").is_none_or(Value::is_truthy),
            returners: fields.first_of(&["returner"])?.unwrap_or_default(),
            return_config: fields.first_of(&["return_config"])?,
            return_kwargs: fields.first_of(&["return_kwargs"])?,
            metadata: fields.first_of(&["metadata"])?,
        })
    }

    /// `shared` is the setting `schedule_returner`.
    pub fn work(&self, shared: Option<&Value>) -> Work {
        let shared = shared.filter(|it| it.is_truthy()).and_then(|it| Vec::from_value(it.clone()).ok());
        let returners = [self.returners.clone(), shared.unwrap_or_default()].concat().join(",");
        Work::Single(self.call.clone()).with_returners(Some(&returners)).with_returner_fields(map! {
            "schedule" => self.name.as_str(),
            "metadata" => self.metadata.clone(),
            "ret_config" => self.return_config.clone(),
            "ret_kwargs" => self.return_kwargs.clone(),
        })
    }

    /// The request that tells the relays of a run, unless `return_job` is off.
    pub fn report(&self, job: &Job, result: &Return) -> Option<Map> {
        let mut report = self.is_reported.then(|| report_of(job, result))?;
        if let Some(Value::Map(data)) = report.get_str_mut("data") {
            data.set("schedule", self.name.as_str());
            if let Some(mut metadata) = self.metadata.clone() {
                let now = ZonedDateTime::now();
                metadata.extend(map! {
                    "_TOS" => now.strftime("%z").to_string(),
                    "_TS" => now.strftime("%a %b %e %H:%M:%S %Y").to_string(),
                    "_TT" => now.timestamp().strftime("%Y %B %d %a %H %m").to_string(),
                });
                data.set("metadata", metadata);
            }
        }
        Some(report)
    }

    pub(super) fn reason_to_skip(&self, now: DateTime) -> Option<&'static str> {
        self.windows
            .iter()
            .find(|(window, runs_inside, _)| window.contains(now) != *runs_inside)
            .map(|it| it.2)
    }
}

impl Rule {
    /// `None` for an interval, which the calendar does not decide.
    pub fn next_after(&self, now: &ZonedDateTime) -> Option<Timestamp> {
        match self {
            Self::Every(_) => None,
            Self::Cron(cron) => {
                let second = Timestamp::from_second(now.timestamp().as_second()).ok()?;
                let from = second.to_zoned_datetime(now.time_zone().clone());
                Some(cron.find_next_occurrence(&from, false).ok()?.timestamp())
            }
            Self::At(moments) => moments.iter().filter_map(|moment| moment.next_after(now)).min(),
        }
    }
}

impl Window {
    fn contains(&self, now: DateTime) -> bool {
        let place = |moment: &Moment| moment.on_or_after(now.date());
        match self {
            Self::Before(end) => now < place(end),
            Self::Between(start, end) if place(start) <= place(end) => {
                (place(start)..=place(end)).contains(&now)
            }
            Self::Between(Moment::Once(_), _) | Self::Between(_, Moment::Once(_)) => false,
            // It spans midnight, or began earlier in the week.
            Self::Between(start, end) => now >= place(start) || now <= place(end),
        }
    }
}

impl Fields<'_> {
    fn get(&self, key: &str) -> Option<&Value> {
        self.given.get_str(key).filter(|value| **value != Value::Null)
    }

    fn first_of<T: FromValue>(&self, keys: &[&str]) -> Result<Option<T>> {
        let Some((key, value)) = keys.iter().find_map(|key| Some((key, self.get(key)?))) else {
            return Ok(None);
        };
        T::from_value(value.clone()).map(Some).map_err(|expected| format!("`{key}` must be {expected}"))
    }

    fn rule(&self) -> Result<Rule> {
        let unit = UNITS.iter().map(|(unit, _)| *unit).find(|unit| self.get(unit).is_some());
        let kinds = ["when", "cron", "once"].into_iter().filter(|key| self.get(key).is_some());
        match unit.into_iter().chain(kinds).collect::<Vec<_>>()[..] {
            [] => Ok(Rule::At(Vec::new())),
            ["when"] => {
                let times: Vec<Value> = self.first_of(&["when"])?.unwrap_or_default();
                times.iter().map(|time| self.moment("when", time)).collect::<Result<_>>().map(Rule::At)
            }
            ["cron"] => cron(&self.first_of::<String>(&["cron"])?.unwrap_or_default()),
            ["once"] => self.once().map(|moment| Rule::At(vec![moment])),
            [_] => self.interval().map(Rule::Every),
            [one, other, ..] => Err(format!("`{one}` and `{other}` cannot be used together")),
        }
    }

    fn interval(&self) -> Result<Duration> {
        let mut total = 0.0;
        for (unit, seconds) in UNITS {
            total += self.first_of::<f64>(&[unit])?.unwrap_or_default() * seconds;
        }
        let interval = (1.0..=MAX_SECONDS).contains(&total).then(|| Duration::from_secs_f64(total));
        interval.ok_or_else(|| "the interval must be between a second and a hundred years".into())
    }

    fn once(&self) -> Result<Moment> {
        let text: String = self.first_of(&["once"])?.unwrap_or_default();
        let Some(format) = self.first_of::<String>(&["once_fmt"])? else {
            let moment = Moment::parse(&text).filter(|moment| matches!(moment, Moment::Once(_)));
            return moment.ok_or_else(|| format!("`once` must be like 2026-12-25T08:30:00, and is {text:?}"));
        };
        let moment = strtime::parse(&format, &text).and_then(|parts| parts.to_datetime());
        moment.map(Moment::Once).map_err(|error| format!("`once` does not fit `once_fmt`: {error}"))
    }

    fn moment(&self, key: &str, given: &Value) -> Result<Moment> {
        let given = self.whens.get(given).unwrap_or(given);
        // YAML reads an unquoted 17:00 as 1020.
        given.as_str().and_then(Moment::parse).ok_or_else(|| {
            format!(
                "`{key}` has {given}, which is no time like '17:00', 'Monday 5:00pm' or '2026-12-25 17:00'"
            )
        })
    }

    fn splay(&self) -> Result<RangeInclusive<u64>> {
        let seconds =
            |value: &Value| u64::from_value(value.clone()).ok().filter(|it| *it <= MAX_SECONDS as u64);
        let range = match self.get("splay").filter(|splay| splay.is_truthy()) {
            None => Some(0..=0),
            Some(Value::Map(ends)) => {
                let end = |key| seconds(ends.get_str(key)?);
                end("start").zip(end("end")).map(|(start, end)| start..=end)
            }
            Some(most) => seconds(most).map(|most| most.min(1)..=most),
        };
        let wrong = || "`splay` must be seconds, or a `start` and an `end` that is no smaller".into();
        range.filter(|range| !range.is_empty()).ok_or_else(wrong)
    }

    fn windows(&self) -> Result<Vec<(Window, bool, &'static str)>> {
        let mut windows = Vec::new();
        for key in ["range", "skip_during_range"] {
            let Some(range) = self.first_of::<Map>(&[key])? else { continue };
            let end = |name| self.moment(key, range.get_str(name).ok_or(format!("`{key}` lacks `{name}`"))?);
            let (start, end) = (end("start")?, end("end")?);
            if matches!((start, end), (Moment::Once(start), Moment::Once(end)) if end <= start) {
                return Err(format!("`{key}` must end after it starts"));
            }
            let runs_inside = key == "range" && !range.get_str("invert").is_some_and(Value::is_truthy);
            let reason = if runs_inside { "not_in_range" } else { "in_skip_range" };
            windows.push((Window::Between(start, end), runs_inside, reason));
        }
        for (key, runs_before, reason) in
            [("until", true, "until_passed"), ("after", false, "after_not_passed")]
        {
            if let Some(given) = self.get(key) {
                windows.push((Window::Before(self.moment(key, given)?), runs_before, reason));
            }
        }
        Ok(windows)
    }
}

fn cron(text: &str) -> Result<Rule> {
    let mut fields: Vec<_> = text.split_whitespace().collect();
    // In Salt the seconds come last, and in the library first.
    fields.get_mut(..6).into_iter().for_each(|six| six.rotate_right(1));
    let parser = CronParser::builder().sloppy_ranges(true).fixed_time_rule(FixedTimeRule::NoWildcard).build();
    let cron = parser.parse(&fields.join(" ")).map_err(|error| format!("`cron` cannot be read: {error}"))?;
    Ok(Rule::Cron(Box::new(cron)))
}
