//! Results, as a table and as JSON.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::usage;

#[derive(Serialize)]
pub struct Report {
    unix_time: u64,
    brine: PathBuf,
    cpu: Option<String>,
    cores: usize,
    kernel: String,
    /// Over the minute before the run. Other work on the machine disturbs the figures.
    load_average: String,
    pub sections: Vec<Section>,
}

#[derive(Serialize)]
pub struct Section {
    pub title: String,
    pub series: Vec<Series>,
    pub targets: Vec<Target>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Series {
    name: String,
    unit: &'static str,
    median: f64,
    min: f64,
    max: f64,
    samples: Vec<f64>,
}

#[derive(Serialize)]
pub struct Target {
    name: String,
    value: f64,
    wanted: String,
    met: bool,
}

impl Report {
    pub fn new(brine: &Path) -> Result<Self> {
        Ok(Self {
            unix_time: SystemTime::UNIX_EPOCH.elapsed()?.as_secs(),
            brine: brine.to_owned(),
            cpu: usage::field(&fs_err::read_to_string("/proc/cpuinfo")?, "model name"),
            cores: std::thread::available_parallelism()?.get(),
            kernel: fs_err::read_to_string("/proc/sys/kernel/osrelease")?.trim().to_owned(),
            load_average: fs_err::read_to_string("/proc/loadavg")?.split(' ').take(1).collect(),
            sections: Vec::new(),
        })
    }

    pub fn machine(&self) -> String {
        let Self { brine, cpu, cores, kernel, load_average, .. } = self;
        let (brine, cpu) = (brine.display(), cpu.as_deref().unwrap_or("unknown CPU"));
        format!("{brine} on {cores} cores ({cpu}), Linux {kernel}, load average {load_average}")
    }

    pub fn is_met(&self) -> bool {
        self.sections.iter().flat_map(|section| &section.targets).all(|target| target.met)
    }

    /// In `bench/` of the build folder that this program stands in.
    pub fn default_path(&self) -> Result<PathBuf> {
        let program = std::env::current_exe()?;
        let folder =
            program.ancestors().nth(2).context("no build folder is known; give --json")?.join("bench");
        fs_err::create_dir_all(&folder)?;
        Ok(folder.join(format!("{}.json", self.unix_time)))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        Ok(fs_err::write(path, serde_json::to_string_pretty(self)? + "\n")?)
    }
}

impl Series {
    /// There must be at least one sample.
    pub fn new(name: impl Into<String>, unit: &'static str, samples: Vec<f64>) -> Self {
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Self { name: name.into(), unit, median, min: sorted[0], max: sorted[last], samples }
    }

    pub fn milliseconds(name: impl Into<String>, samples: impl IntoIterator<Item = Duration>) -> Self {
        Self::new(name, "ms", samples.into_iter().map(|sample| sample.as_secs_f64() * 1000.0).collect())
    }

    pub fn median(&self) -> f64 {
        self.median
    }

    /// The ratio of the medians.
    pub fn over(&self, other: &Self) -> f64 {
        self.median / other.median
    }
}

impl Target {
    pub fn at_most(name: &str, value: f64, limit: f64) -> Self {
        Self { name: name.to_owned(), value, wanted: format!("at most {limit}"), met: value <= limit }
    }

    pub fn at_least(name: &str, value: f64, limit: f64) -> Self {
        Self { name: name.to_owned(), value, wanted: format!("at least {limit}"), met: value >= limit }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "{}\n  {:48} {:>10}      {:>19} {:>7}",
            self.title, "", "median", "min-max", "samples"
        )?;
        for Series { name, unit, median, min, max, samples } in &self.series {
            let spread = format!("{min:.1}-{max:.1}");
            writeln!(out, "  {name:48} {median:10.1} {unit:4} {spread:>19} {:7}", samples.len())?;
        }
        for Target { name, value, wanted, met } in &self.targets {
            let (verdict, value) = (if *met { "MET" } else { "MISSED" }, (value * 100.0).round() / 100.0);
            writeln!(out, "  {verdict:6} {name:41} {value:10}      wanted: {wanted}")?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "  Note: {note}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_has_its_median_and_spread() {
        let summary = |samples: &[f64]| {
            let series = Series::new("", "", samples.to_vec());
            [series.min, series.median, series.max]
        };
        assert_eq!(summary(&[7.0]), [7.0, 7.0, 7.0]);
        assert_eq!(summary(&[9.0, 1.0, 2.0]), [1.0, 2.0, 9.0]);
        assert_eq!(summary(&[9.0, 1.0, 4.0, 2.0]), [1.0, 3.0, 9.0]);
    }

    #[test]
    fn a_verdict_is_not_rounded() {
        assert!(Target::at_most("", 2.0, 2.0).met && !Target::at_most("", 2.001, 2.0).met);
        assert!(Target::at_least("", 50.0, 50.0).met && !Target::at_least("", 49.999, 50.0).met);
    }
}
