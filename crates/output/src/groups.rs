//! A job's returns, with those that are the same folded together.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::HashMap;

use brine_value::{Map, Value, map};

use crate::incidentals;
use crate::ranges::{HostRange, host_ranges, patterns};

/// The room for ids in a heading. A single id may take more.
pub const MAX_HEADING_ID_BYTES: usize = 200;

/// How a job ended on a minion.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Ending {
    Returned {
        retcode: i32,
    },
    /// With the name of its outcome.
    Absent(&'static str),
}

/// Keeps one copy of each distinct return, and the ids of those who gave it.
pub struct Groups<Id>(HashMap<(Ending, Value), Vec<Id>>);

pub struct Group<Id> {
    pub ending: Ending,
    /// Without the times and process ids, which differ on every host.
    pub value: Value,
    /// Sorted, and never empty.
    pub minions: Vec<Id>,
}

pub struct Heading {
    pub text: String,
    /// Whether it leaves out some of the ids.
    pub is_cut: bool,
}

impl<Id> Default for Groups<Id> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<Id: Ord> Groups<Id> {
    pub fn add(&mut self, id: Id, ending: Ending, mut value: Value) {
        incidentals::remove(&mut value);
        self.0.entry((ending, value)).or_default().push(id);
    }

    /// Those of one size are in the order of their first ids.
    pub fn largest_first(self) -> Vec<Group<Id>> {
        let finish = |((ending, mut value), mut minions): (_, Vec<Id>)| {
            incidentals::renumber_states(&mut value);
            minions.sort_unstable();
            Group { ending, value, minions }
        };
        let mut groups: Vec<_> = self.0.into_iter().map(finish).collect();
        groups.sort_unstable_by(|a, b| {
            b.minions.len().cmp(&a.minions.len()).then_with(|| a.minions.cmp(&b.minions))
        });
        groups
    }
}

impl<Id: Borrow<str>> Group<Id> {
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Returned { retcode: 0 }
    }

    /// Such as `web[1-3] (3 minions, failed)`. It is short, unless it `lists_all`.
    pub fn heading(&self, lists_all: bool) -> Heading {
        let mut ranges = host_ranges(self.ids());
        if !lists_all && !fits(&ranges) {
            ranges = self.excerpt(&ranges);
        }
        let count = self.minions.len();
        let left_out = count.saturating_sub(covered(&ranges));
        let ids = ranges.into_iter().map(|range| range.pattern).collect::<Vec<_>>().join(",");
        let more = if left_out > 0 { format!(" and {left_out} more") } else { String::new() };
        let noun = if count == 1 { "minion" } else { "minions" };
        let verdict = match self.ending {
            Ending::Returned { retcode: 0 } => String::new(),
            Ending::Returned { retcode: 1 } => ", failed".into(),
            Ending::Returned { retcode } => format!(", failed with code {retcode}"),
            Ending::Absent(_) => ", no return".into(),
        };
        Heading { text: format!("{ids}{more} ({count} {noun}{verdict})"), is_cut: left_out > 0 }
    }

    /// The form for programs, which leaves nothing out.
    pub fn into_record(self) -> Map {
        let (outcome, retcode) = match self.ending {
            Ending::Returned { retcode } => ("returned", Some(retcode)),
            Ending::Absent(outcome) => (outcome, None),
        };
        map! {
            "count" => self.minions.len(),
            "ranges" => patterns(self.ids()).collect::<Value>(),
            "minions" => self.ids().collect::<Value>(),
            "outcome" => outcome,
            "retcode" => retcode,
            "return" => self.value,
        }
    }

    fn ids(&self) -> impl Iterator<Item = &str> {
        self.minions.iter().map(Borrow::borrow)
    }

    /// The largest of the `ranges` that fit whole, or the first few ids if those are more.
    fn excerpt(&self, ranges: &[HostRange]) -> Vec<HostRange> {
        let mut candidates: Vec<_> = ranges.iter().collect();
        candidates.sort_by_key(|range| Reverse(range.count));
        let mut largest = Vec::new();
        for range in candidates {
            if fits(largest.iter().chain([range])) {
                largest.push(range.clone());
            }
        }
        let first = |count| host_ranges(self.ids().take(count));
        let longer = (2..self.minions.len().min(MAX_HEADING_ID_BYTES)).map(first);
        let first = longer.take_while(|ranges| fits(ranges)).last().unwrap_or_else(|| first(1));
        if covered(&first) >= covered(&largest) { first } else { largest }
    }
}

/// Each is counted with its comma.
fn fits<'a>(ranges: impl IntoIterator<Item = &'a HostRange>) -> bool {
    ranges.into_iter().map(|range| range.pattern.len() + 1).sum::<usize>() <= MAX_HEADING_ID_BYTES
}

fn covered(ranges: &[HostRange]) -> usize {
    ranges.iter().map(|range| range.count).sum()
}
