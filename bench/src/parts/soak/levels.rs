//! What a relay holds over time, and whether that levels off.

use anyhow::Result;

use crate::report::{Series, Target};
use crate::tree::regions::Regions;
use crate::usage;

/// The last third's mean may exceed the middle third's by this share of it, plus the gauge's slack.
pub const TOLERANCE: f64 = 0.05;
/// Name, unit and slack. The job cache grows and shrinks by files of 4 MiB.
pub const GAUGES: [(&str, &str, f64); 4] =
    [("RSS", "MiB", 2.0), ("descriptors", "", 3.0), ("threads", "", 2.0), ("cache folder", "MiB", 4.0)];

pub struct Levels {
    relay: String,
    /// In the order of [`GAUGES`].
    samples: Vec<[f64; 4]>,
}

impl Levels {
    pub fn of(relay: &str) -> Self {
        Self { relay: relay.to_owned(), samples: Vec::new() }
    }

    pub fn sample(&mut self, regions: &Regions) -> Result<()> {
        let pid = regions.pid(&self.relay)?;
        let count = |folder| fs_err::read_dir(format!("/proc/{pid}/{folder}")).map(|it| it.count() as f64);
        let disk = || usage::disk_mib(&regions.cache_dir(&self.relay));
        // A file may go between its listing and its measuring.
        let disk = disk().or_else(|_| disk()).or_else(|_| disk())?;
        self.samples.push([usage::status_mib(pid, "VmRSS")?, count("fd")?, count("task")?, disk]);
        Ok(())
    }

    pub fn judge(&self) -> impl Iterator<Item = (Series, Target)> {
        GAUGES.into_iter().enumerate().map(|(index, (gauge, unit, slack))| {
            let name = format!("{}: {gauge}", self.relay);
            let samples: Vec<_> = self.samples.iter().map(|sample| sample[index]).collect();
            let (growth, allowed) = growth_and_allowance(&samples, slack);
            let target = Target::at_most(&format!("{name}, growth"), growth, (allowed * 10.0).floor() / 10.0);
            (Series::new(name, unit, samples), target)
        })
    }
}

/// With too few samples they are not numbers, and the target is missed.
fn growth_and_allowance(samples: &[f64], slack: f64) -> (f64, f64) {
    let third = samples.len() / 3;
    let mean = |skip| samples.iter().rev().skip(skip).take(third).sum::<f64>() / third as f64;
    (mean(0) - mean(third), mean(third) * TOLERANCE + slack)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_growth_after_the_first_third_counts() {
        assert_eq!(growth_and_allowance(&[1.0, 50.0, 90.0, 110.0, 110.0, 90.0], 2.0), (0.0, 7.0));
        assert_eq!(growth_and_allowance(&[70.0, 80.0, 90.0, 110.0, 120.0, 130.0], 2.0), (25.0, 7.0));
        assert!(growth_and_allowance(&[1.0, 1.0], 2.0).0.is_nan());
    }
}
