//! The progress line on a terminal's stderr. It is wiped before anything else is written, and never wraps.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use brine_proto::SitePath;

use super::report::{Minion, Stage};
use crate::printer::is_smart_terminal;

/// Also the pause after other output, in which a program at the end of a pipe can print it undisturbed.
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const DEFAULT_COLUMNS: usize = 80;
const WIPE: &str = "\r\x1b[K";

pub struct ProgressLine {
    sites: Vec<SitePath>,
    enabled: bool,
    visible: bool,
    stale: bool,
    not_before: Instant,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    matched: usize,
    returned: usize,
    running: usize,
    out_of_reach: usize,
}

impl ProgressLine {
    pub fn new(sites: Vec<SitePath>) -> Self {
        let enabled = is_smart_terminal(&io::stderr());
        Self { sites, enabled, visible: false, stale: true, not_before: Instant::now() + REDRAW_INTERVAL }
    }

    pub fn mark_stale(&mut self) {
        self.stale = true;
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.visible) {
            let _ = io::stderr().write_all(WIPE.as_bytes());
        }
        self.stale = true;
        self.not_before = Instant::now() + REDRAW_INTERVAL;
    }

    /// Returns how soon to call again, if it is too early to draw.
    pub fn draw_if_due(&mut self, minions: &[Minion]) -> Option<Duration> {
        if !self.enabled || !self.stale {
            return None;
        }
        let now = Instant::now();
        if now < self.not_before {
            return Some((self.not_before - now).max(Duration::from_millis(1)));
        }
        let columns = terminal_size::terminal_size_of(io::stderr())
            .map_or(DEFAULT_COLUMNS, |(columns, _)| columns.0.into());
        let text = describe(&self.sites, minions.iter().map(|minion| (minion.site, minion.stage)), columns);
        let _ = io::stderr().write_all(format!("{WIPE}{text}").as_bytes());
        (self.visible, self.stale, self.not_before) = (true, false, now + REDRAW_INTERVAL);
        None
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Tally {
    fn add(&mut self, stage: Stage) {
        self.matched += usize::from(stage != Stage::Dissolved);
        match stage {
            Stage::Waiting | Stage::Skipped | Stage::Dissolved => {}
            Stage::Running => self.running += 1,
            Stage::Succeeded | Stage::Failed => self.returned += 1,
            Stage::NotConnected | Stage::NoResponse => self.out_of_reach += 1,
        }
    }
}

/// The totals, then each site's returned/running/out of reach: those with the most left to return first.
fn describe(sites: &[SitePath], minions: impl Iterator<Item = (u32, Stage)>, columns: usize) -> String {
    let mut all = Tally::default();
    let mut by_site: Vec<_> = sites.iter().map(|site| (site.name(), Tally::default())).collect();
    for (site, stage) in minions {
        all.add(stage);
        if let Some((_, tally)) = by_site.get_mut(site as usize) {
            tally.add(stage);
        }
    }
    by_site.retain(|(_, tally)| tally.matched > 0);
    by_site.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.matched - tally.returned));

    let Tally { matched, returned, running, out_of_reach } = all;
    let mut text =
        format!("{returned} of {matched} returned / {running} running / {out_of_reach} out of reach");
    for (name, Tally { returned, running, out_of_reach, .. }) in by_site {
        text.push_str(&format!(" | {name} {returned}/{running}/{out_of_reach}"));
    }
    // The last column stays empty, since some terminals wrap on it. Letters beyond ASCII may be two wide.
    let mut used = 0;
    let fits = |letter: &char| {
        used += if letter.is_ascii() { 1 } else { 2 };
        used < columns
    };
    text.chars().take_while(fits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_sites_come_first_and_the_line_fits() {
        let sites = ["top", "top/eu", "top/us"].map(|path| path.parse().unwrap());
        let minions =
            [(1, Stage::Succeeded), (1, Stage::Failed), (2, Stage::Running), (2, Stage::NoResponse)];
        let line = |columns| describe(&sites, minions.into_iter(), columns);
        assert_eq!(line(80), "2 of 4 returned / 1 running / 1 out of reach | us 0/1/1 | eu 2/0/0");
        assert_eq!(line(16), "2 of 4 returned");
        assert_eq!(line(0), "");
    }
}
