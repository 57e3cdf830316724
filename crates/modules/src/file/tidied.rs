//! `file.tidied` and `file.pruned`: removal by age, size and emptiness.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use brine_render::regex::Regex;
use brine_value::{Map, Value, map};
use jiff::{Timestamp, ZonedDateTime};

use super::document::pattern;
use super::outcome::{change, refuse};
use super::path::{Name, basename, shown};
use super::tree;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Plan, Report, argument_group, functions, states};

const SECONDS_PER_DAY: i64 = 86_400;

states!(
    /// Removes from a folder what matches and is at least `age` days old or `size` bytes long.
    #[state("file.tidied")]
    fn tidied(_: &mut Context, name: Name, rule: Rule) -> Result<Plan> {
        name.require_absolute()?;
        if !name.is_dir() {
            refuse!("{name} does not exist or is not a directory.");
        }
        let compile = |patterns: &[String]| patterns.iter().map(|it| pattern(it)).collect::<Result<Vec<_>>>();
        let included = compile(rule.matches.as_deref().unwrap_or(&[".*".into()]))?;
        let excluded = compile(rule.exclude.as_deref().unwrap_or_default())?;
        let (now, mut doomed) = (ZonedDateTime::now(), Vec::new());
        for entry in tree::walk_through(&name, None, rule.followlinks)?.iter().rev() {
            let path = shown(&entry.path);
            let label = if rule.full_path_match { &path } else { basename(&path) };
            if rule.covers(&entry.found, &now)
                && any_matches(&included, label)?
                && !any_matches(&excluded, label)?
            {
                doomed.push(entry.path.clone());
            }
        }
        if doomed.is_empty() {
            return Ok(Plan::unchanged(format!("Nothing to remove from directory {name}")));
        }
        let list = |paths: &[std::path::PathBuf]| {
            map! {
                "removed" => paths.iter().map(|path| shown(path)).collect::<Value>(),
            }
        };
        Ok(change(Report::pending(format!("{name} is set for tidy"), list(&doomed)), move |_, changes| {
            let mut count = 0;
            let result = doomed.iter().try_for_each(|path| tree::remove(path).map(|_| count += 1));
            if count > 0 {
                *changes = list(&doomed[..count]);
            }
            result.map(|()| format!("Removed {count} files or directories from directory {name}"))
        }))
    }

    /// Removes a folder if it is empty, and with `recurse` the empty folders in it first.
    #[state("file.pruned")]
    fn pruned(
        _: &mut Context,
        name: Name,
        #[default_to(false)] recurse: bool,
        #[default_to(false)] ignore_errors: bool,
        older_than: Option<i32>,
    ) -> Result<Plan> {
        if !name.is_dir() {
            return Ok(Plan::unchanged(format!("Directory {name} is not present")));
        }
        let recurse = recurse || ignore_errors;
        let predicted = Report::pending(
            format!("Directory {name} is set for removal"),
            map! { "deleted" => name.as_str() },
        );
        Ok(change(predicted, move |_, changes| {
            let Pruning { mut deleted, errors } = prune(&name, recurse, older_than)?;
            if !errors.is_empty() && !ignore_errors {
                *changes = map! { "deleted" => deleted, "errors" => errors };
                refuse!("Failed to remove directory {name}");
            }
            deleted.sort();
            if deleted.is_empty() {
                Ok(format!("Nothing to remove from directory {name}"))
            } else if recurse {
                changes.set("deleted", deleted);
                Ok(format!("Recursively removed empty directories under {name}"))
            } else {
                changes.set("deleted", name.as_str());
                Ok(format!("Removed directory {name}"))
            }
        }))
    }
);

functions!(
    /// Removes an empty folder, and with `recurse` the empty folders in it first.
    ///
    /// CLI Example: `salt '*' file.rmdir /tmp/scratch`
    #[function("file.rmdir", Changes)]
    fn rmdir(
        _: &mut Context,
        path: Name,
        #[default_to(false)] recurse: bool,
        #[default_to(false)] verbose: bool,
        older_than: Option<i32>,
    ) -> Result<Value> {
        path.require_absolute_argument()?;
        if !path.is_dir() {
            return Err(Error::Invocation(format!("A valid directory was not specified: {path}")));
        }
        let Pruning { deleted, errors } = prune(&path, recurse, older_than)?;
        let result = errors.is_empty() && (recurse || !deleted.is_empty());
        let details: Map = map! { "deleted" => deleted, "errors" => errors, "result" => result };
        Ok(if verbose { details.into() } else { result.into() })
    }
);

#[derive(Default)]
struct Pruning {
    deleted: Vec<String>,
    /// Pairs of a path and a message.
    errors: Vec<Value>,
}

fn prune(root: &Path, recurse: bool, older_than_days: Option<i32>) -> Result<Pruning> {
    let limit = older_than_days
        .filter(|days| *days != 0)
        .map(|days| Timestamp::now().as_second() - i64::from(days) * SECONDS_PER_DAY);
    let inner = if recurse { tree::walk(root, None)? } else { Vec::new() };
    let folders = inner.iter().rev().filter(|entry| entry.found.is_dir()).map(|entry| entry.path.as_path());
    let mut pruning = Pruning::default();
    for folder in folders.chain([root]) {
        if limit.is_none_or(|limit| folder.metadata().is_ok_and(|found| found.mtime() < limit)) {
            match fs_err::remove_dir(folder) {
                Ok(()) => pruning.deleted.push(shown(folder)),
                Err(error) => pruning.errors.push(vec![shown(folder), error.to_string()].into()),
            }
        }
    }
    Ok(pruning)
}

argument_group!(
    pub struct Rule {
        #[default_to(0)]
        age: i32,
        matches: Option<Vec<String>>,
        #[default_to(false)]
        rmdirs: bool,
        #[default_to(0)]
        size: Size,
        exclude: Option<Vec<String>>,
        #[default_to(false)]
        full_path_match: bool,
        #[default_to(false)]
        followlinks: bool,
        #[default_to("atime")]
        time_comparison: String,
        #[default_to("OR")]
        age_size_logical_operator: String,
        age_size_only: Option<String>,
        #[default_to(true)]
        rmlinks: bool,
    }
);

impl Rule {
    fn covers(&self, found: &Metadata, now: &ZonedDateTime) -> bool {
        let second = match self.time_comparison.to_lowercase().as_str() {
            "ctime" => found.ctime(),
            "mtime" => found.mtime(),
            _ => found.atime(),
        };
        // Salt counts calendar days.
        let day = |time| {
            (i64::from(now.time_zone().to_offset(time).seconds()) + Timestamp::as_second(time))
                .div_euclid(SECONDS_PER_DAY)
        };
        let is_old = Timestamp::from_second(second)
            .is_ok_and(|then| (day(now.timestamp()) - day(then)).abs() >= self.age.into());
        let is_large = self.size.0 <= if found.is_file() { found.len() } else { 0 };
        let is_due = match self.age_size_only.as_deref().map(str::to_lowercase).as_deref() {
            Some("age") => is_old,
            Some("size") => is_large,
            _ if self.age_size_logical_operator.eq_ignore_ascii_case("and") => is_old && is_large,
            _ => is_old || is_large,
        };
        is_due && (self.rmlinks || !found.is_symlink()) && (self.rmdirs || !found.is_dir())
    }
}

fn any_matches(patterns: &[Regex], text: &str) -> Result<bool> {
    patterns.iter().try_fold(false, |found, pattern| Ok(found || pattern.match_start(text)?.is_some()))
}

/// Bytes. `1K` and `1KiB` are 1024, and `1KB` is 1000.
struct Size(u64);

impl FromValue for Size {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        const EXPECTED: &str = "a size such as 4096, 10M or 2GiB";
        let text = value.to_string().to_lowercase();
        let (number, unit) =
            text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
        let (prefix, rest) = unit.split_at_checked(unit.len().min(1)).ok_or(EXPECTED)?;
        let base: f64 = match rest {
            "" | "ib" => 1024.0,
            "b" => 1000.0,
            _ => return Err(EXPECTED),
        };
        let power = "bkmgtpe".find(prefix).ok_or(EXPECTED)?;
        let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).ok_or(EXPECTED)?;
        Ok(Self((number * base.powi(power as i32)) as u64))
    }
}
