//! What the results of a state's requisites mean for it.

use brine_value::{Map, Value};

use crate::chunk::Requisite;

pub enum Verdict {
    Run,
    /// If the state changes nothing, its `mod_watch` follows.
    RunOrWatch,
    /// Its `watch` saw only changes that are marked `skip_req`.
    RunWithoutWatch,
    Skip(&'static str),
    Fail,
}

/// What was seen among the targets of one kind of requisite.
#[derive(Clone, Copy, Default)]
struct Tally {
    succeeded: bool,
    failed: bool,
    changed: bool,
    unchanged: bool,
    /// It has changes, which `skip_req` says are to set nothing off.
    muted: bool,
    /// It would change something.
    pending: bool,
    /// It was not passed over, and either succeeded or is pending.
    ran_well: bool,
    ran_without_success: bool,
}

impl Verdict {
    pub fn of<'a>(results: impl Iterator<Item = (Requisite, &'a Map)>) -> Self {
        use Requisite::*;
        let mut tallies = [Tally::default(); Requisite::ALL.len()];
        for (requisite, result) in results {
            let tally = &mut tallies[requisite as usize];
            let (outcome, ran) = (
                result.get_str("result").and_then(Value::as_bool),
                result.get_str("__state_ran__").is_none(),
            );
            let muted = outcome != Some(false) && result.get_str("skip_req").is_some_and(Value::is_truthy);
            let changed = outcome != Some(false) && has_changes(result) && !muted;
            tally.muted |= muted;
            tally.succeeded |= outcome == Some(true);
            tally.failed |= outcome == Some(false);
            tally.pending |= outcome.is_none() && !muted;
            tally.changed |= changed;
            tally.unchanged |= !changed;
            tally.ran_well |= ran && outcome != Some(false);
            tally.ran_without_success |= ran && outcome != Some(true);
        }
        let any = |kinds: &[Requisite], test: fn(Tally) -> bool| {
            kinds.iter().any(|&kind| test(tallies[kind as usize]))
        };
        if any(&[Require, Watch, Prereq], |it| it.failed)
            || any(&[RequireAny, WatchAny], |it| it.failed && !it.ran_well)
        {
            return Self::Fail;
        }
        let triggers = [Onchanges, OnchangesAny, Prereq];
        if any(&triggers, |it| it.muted)
            && !any(&triggers, |it| it.changed)
            && !any(&[Prereq], |it| it.pending)
        {
            return Self::Skip("State was not run because requisites were skipped by another state");
        }
        // In Salt, a mixed `prereq` overrules the requisites below.
        if any(&[Prereq], |it| it.succeeded) {
            return if any(&[Prereq], |it| it.pending) {
                Self::Run
            } else {
                Self::Skip("No changes detected")
            };
        }
        let lacks_failure = any(&[Onfail, OnfailAny], |it| it.succeeded && !it.ran_without_success)
            || any(&[OnfailAll], |it| it.succeeded);
        let has_change = any(&[Onchanges, OnchangesAny], |it| it.changed);
        let is_watch_fired = any(&[Watch, WatchAny], |it| it.changed);
        if lacks_failure && !(has_change && is_watch_fired) {
            Self::Skip("State was not run because onfail req did not change")
        } else if !has_change && any(&[Onchanges, OnchangesAny], |it| it.unchanged) {
            Self::Skip("State was not run because none of the onchanges reqs changed")
        } else if is_watch_fired {
            Self::RunOrWatch
        } else if any(&[Watch, WatchAny], |it| it.muted) {
            Self::RunWithoutWatch
        } else {
            Self::Run
        }
    }
}

pub fn has_failed(result: &Map) -> bool {
    result.get_str("result") == Some(&Value::Bool(false))
}

pub fn has_changes(result: &Map) -> bool {
    result.get_str("changes").is_some_and(Value::is_truthy)
}
