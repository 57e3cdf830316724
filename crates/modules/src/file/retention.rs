//! `file.retention_schedule`: thins out a folder of backups.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;

use brine_value::{Map, Value, map};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::outcome::{change, refuse, unchanged};
use super::path::{Name, basename, shown};
use super::tree;
use crate::error::Result;
use crate::function::{Context, FromValue, Plan, Report, Unsupported, states};

states!(
    /// Keeps the newest entries of a folder, and the first of recent hours, days, weeks, months and years.
    #[state("file.retention_schedule")]
    fn retention_schedule(
        _: &mut Context,
        name: Name,
        retain: Map,
        strptime_format: Option<String>,
        _timezone: Unsupported,
    ) -> Result<Plan> {
        if !name.is_dir() {
            refuse!("Name provided to file.retention must be a directory");
        }
        let (mut dated, mut ignored) = (BTreeSet::new(), vec![".".to_owned(), "..".into()]);
        for entry in tree::walk(&name, Some(1))? {
            let file = basename(&shown(&entry.path)).to_owned();
            let time = match &strptime_format {
                Some(format) => DateTime::strptime(format, &file).ok(),
                None => Timestamp::from_second(entry.found.mtime())
                    .ok()
                    .map(|it| TimeZone::system().to_datetime(it)),
            };
            match time {
                Some(time) => drop(dated.insert((time, file))),
                None => ignored.push(file),
            }
        }
        let mut retained = BTreeSet::new();
        for (rule, count) in &retain {
            retained.extend(select(&dated, &rule.to_string(), count)?);
        }
        let all: BTreeSet<_> = dated.into_iter().map(|(_, file)| file).collect();
        let doomed: Vec<_> = all.into_iter().rev().filter(|file| !retained.contains(file)).collect();
        let [predicted, comment] = ["would have been", "were"]
            .map(|verb| format!("{} backups {verb} removed from {name}.\n", doomed.len()));
        if doomed.is_empty() {
            return Ok(unchanged(predicted, comment));
        }
        ignored.sort_by(|a, b| b.cmp(a));
        let planned = map! {
            "retained" => retained.into_iter().rev().collect::<Value>(),
            "deleted" => doomed.clone(),
            "ignored" => ignored,
        };
        Ok(change(Report::pending(predicted, planned.clone()), move |_, changes| {
            let mut count = 0;
            let result =
                doomed.iter().try_for_each(|file| tree::remove(&name.join(file)).map(|_| count += 1));
            if count > 0 {
                *changes = planned;
                changes.set("deleted", doomed[..count].to_vec());
            }
            result.map(|()| comment)
        }))
    }
);

/// The first entry of each of the latest `count` periods.
fn select(dated: &BTreeSet<(DateTime, String)>, rule: &str, count: &Value) -> Result<Vec<String>> {
    let count = match u64::from_value(count.clone()) {
        Ok(count) => count as usize,
        Err(_) if count.as_str() == Some("all") => usize::MAX,
        Err(_) => refuse!("The count for {rule} must be a number or 'all'"),
    };
    // Salt keeps one week more than is asked, for the week that a new year splits.
    let (format, count) = match rule {
        "most_recent" => return Ok(dated.iter().rev().take(count).map(|(_, file)| file.clone()).collect()),
        "first_of_hour" => ("%Y%m%d%H", count),
        "first_of_day" => ("%Y%m%d", count),
        "first_of_week" => ("%Y%V", count.saturating_add(1)),
        "first_of_month" => ("%Y%m", count),
        "first_of_year" => ("%Y", count),
        _ => {
            refuse!("retain takes most_recent and first_of_hour, _day, _week, _month and _year, not '{rule}'")
        }
    };
    let firsts: BTreeMap<_, _> =
        dated.iter().rev().map(|(time, file)| (time.strftime(format).to_string(), file)).collect();
    Ok(firsts.into_values().rev().take(count).cloned().collect())
}
