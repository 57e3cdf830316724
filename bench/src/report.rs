//! Results, as a table, and as JSON with a chart beside it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{chart, usage};

#[derive(Deserialize, Serialize)]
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

#[derive(Deserialize, Serialize)]
pub struct Section {
    pub title: String,
    pub series: Vec<Series>,
    pub targets: Vec<Target>,
    pub notes: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Series {
    pub name: String,
    pub unit: String,
    #[serde(deserialize_with = "number")]
    median: f64,
    #[serde(deserialize_with = "number")]
    pub min: f64,
    #[serde(deserialize_with = "number")]
    pub max: f64,
    #[serde(deserialize_with = "numbers")]
    samples: Vec<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headline: Option<Side>,
}

/// Whose figure a headline is.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Brine,
    Reference,
}

#[derive(Deserialize, Serialize)]
pub struct Target {
    pub name: String,
    #[serde(deserialize_with = "number")]
    pub value: f64,
    pub wanted: Limit,
    pub met: bool,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(into = "String", try_from = "String")]
pub enum Limit {
    AtMost(f64),
    AtLeast(f64),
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
        let Self { brine, kernel, load_average, .. } = self;
        format!("{} on {}, Linux {kernel}, load average {load_average}", brine.display(), self.hardware())
    }

    pub fn hardware(&self) -> String {
        format!("{} cores ({})", self.cores, self.cpu.as_deref().unwrap_or("unknown CPU"))
    }

    pub fn is_met(&self) -> bool {
        self.sections.iter().flat_map(|section| &section.targets).all(|target| target.met)
    }

    /// In `bench/` of the build folder that this program stands in.
    pub fn default_path(&self) -> Result<PathBuf> {
        let program = std::env::current_exe()?;
        let folder =
            program.ancestors().nth(3).context("no build folder is known; give --json")?.join("bench");
        fs_err::create_dir_all(&folder)?;
        Ok(folder.join(format!("{}.json", self.unix_time)))
    }

    pub fn read(path: &Path) -> Result<Self> {
        serde_json::from_slice(&fs_err::read(path)?)
            .with_context(|| format!("{} is no report", path.display()))
    }

    /// The chart goes beside it, with the extension `svg`.
    pub fn write(&self, path: &Path) -> Result<()> {
        fs_err::write(path.with_extension("svg"), chart::draw(std::slice::from_ref(self)))?;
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
        let (min, max) = (sorted[0], sorted[last]);
        Self { name: name.into(), unit: unit.into(), median, min, max, samples, headline: None }
    }

    /// Gives it a bar at the top of the chart, on one scale with its section's other headlines of that unit.
    pub fn headline(self, side: Side) -> Self {
        Self { headline: Some(side), ..self }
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
        Self { name: name.to_owned(), value, wanted: Limit::AtMost(limit), met: value <= limit }
    }

    pub fn at_least(name: &str, value: f64, limit: f64) -> Self {
        Self { name: name.to_owned(), value, wanted: Limit::AtLeast(limit), met: value >= limit }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AtMost(limit) => write!(out, "at most {limit}"),
            Self::AtLeast(limit) => write!(out, "at least {limit}"),
        }
    }
}

impl From<Limit> for String {
    fn from(limit: Limit) -> Self {
        limit.to_string()
    }
}

impl TryFrom<String> for Limit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let after = |words| text.strip_prefix(words)?.parse().ok();
        let limit = after("at most ").map(Self::AtMost).or(after("at least ").map(Self::AtLeast));
        limit.ok_or_else(|| format!("{text:?} is not `at most` or `at least` and a number"))
    }
}

impl fmt::Display for Section {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "{}\n  {:48} {:>10}      {:>19} {:>7}",
            self.title, "", "median", "min-max", "samples"
        )?;
        for Series { name, unit, median, min, max, samples, .. } in &self.series {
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

/// JSON has `null` for a number that is not finite, such as a ratio to nothing.
fn number<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f64::NAN))
}

fn numbers<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<f64>, D::Error> {
    Ok(Vec::<Option<f64>>::deserialize(from)?.into_iter().map(|it| it.unwrap_or(f64::NAN)).collect())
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
    fn a_saved_section_reads_back() {
        let section = Section {
            title: "title".into(),
            series: vec![Series::new("a", "ms", vec![1.0, f64::NAN]).headline(Side::Brine)],
            targets: vec![Target::at_most("b", 1.0, 1.3), Target::at_least("c", f64::INFINITY, 50.0)],
            notes: Vec::new(),
        };
        let saved = serde_json::to_string(&section).unwrap();
        assert!(saved.contains(r#""wanted":"at most 1.3""#), "{saved}");
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Section>(&saved).unwrap()).unwrap(), saved);
    }

    #[test]
    fn a_verdict_is_not_rounded() {
        assert!(Target::at_most("", 2.0, 2.0).met && !Target::at_most("", 2.001, 2.0).met);
        assert!(Target::at_least("", 50.0, 50.0).met && !Target::at_least("", 49.999, 50.0).met);
    }
}
