//! Salt's flags that have no counterpart here. One that would change what Salt does is refused by name.

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches};

use crate::usage;

pub struct SaltFlag {
    /// The long names, the usual one first.
    names: &'static [&'static str],
    short: Option<char>,
    takes_value: bool,
    /// The feature that it needs. `None`: it is accepted, since what it changes does not exist here.
    needs: Option<&'static str>,
}

impl SaltFlag {
    pub const fn switch(names: &'static [&'static str]) -> Self {
        Self { names, short: None, takes_value: false, needs: None }
    }

    pub const fn value(names: &'static [&'static str]) -> Self {
        Self { takes_value: true, ..Self::switch(names) }
    }

    pub const fn short(self, short: char) -> Self {
        Self { short: Some(short), ..self }
    }

    pub const fn needs(self, feature: &'static str) -> Self {
        Self { needs: Some(feature), ..self }
    }

    pub(super) fn arg(&self) -> Arg {
        let action = if self.takes_value { ArgAction::Set } else { ArgAction::SetTrue };
        let name = self.names[0];
        Arg::new(name).long(name).aliases(&self.names[1..]).short(self.short).action(action).hide(true)
    }

    pub(super) fn check(&self, matches: &ArgMatches) -> Result<()> {
        let name = self.names[0];
        match self.needs {
            Some(feature) if matches.value_source(name) == Some(ValueSource::CommandLine) => {
                let short = self.short.map(|short| format!("-{short}/")).unwrap_or_default();
                Err(usage(format!("{short}--{name} needs {feature}, which this release of Brine lacks")))
            }
            _ => Ok(()),
        }
    }
}

/// These shape only Python tracebacks and the output of state runs.
pub const OUTPUT: &[SaltFlag] = &[SaltFlag::switch(&["hard-crash"])];

pub const EXECUTORS: &[SaltFlag] = &[
    SaltFlag::value(&["module-executors"]).needs("executors"),
    SaltFlag::value(&["executor-opts"]).needs("executors"),
];

pub const PROFILING: &[SaltFlag] = &[
    SaltFlag::switch(&["enable-profiling", "profiling-enabled"]).needs("Python's profiler"),
    SaltFlag::value(&["profiling-path"]).needs("Python's profiler"),
];
