//! A ping of one minion behind a syndic, against stock Salt with no syndic.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::process::Finished;
use crate::report::{Section, Series, Target};
use crate::rounds::PAUSE;
use crate::salt::Salt;
use crate::tree::{Binaries, Tree};
use crate::{Options, interrupt, load};

const MIN_SPEED_UP: f64 = 50.0;

/// Brine and Salt, each with one minion of the same id.
pub struct Rivals {
    pub brine: Tree,
    pub salt: Salt,
    id: String,
}

pub fn measure(options: &Options, brine: &Path) -> Result<Section> {
    eprintln!("single: starting Brine and Salt");
    let rivals = Rivals::start(options, brine, Binaries::Shared)?;
    rivals.ping_each()?;
    let rounds = (0..options.rounds.get()).map(|_| rivals.ping_each()).collect::<Result<Vec<_>>>()?;
    let ours = Series::milliseconds("brine exec ID test.ping", rounds.iter().map(|(brine, _)| *brine));
    let theirs = Series::milliseconds("salt ID test.ping", rounds.iter().map(|(_, salt)| *salt));
    Ok(Section {
        title: format!("One minion behind a syndic, against {} with no syndic", rivals.salt.version()?),
        targets: vec![Target::at_least("Salt / Brine", theirs.over(&ours), MIN_SPEED_UP)],
        series: vec![ours, theirs],
        notes: vec!["the two take turns, and each is timed from the CLI's spawn to its exit.".into()],
    })
}

impl Rivals {
    pub fn start(options: &Options, brine: &Path, binaries: Binaries) -> Result<Self> {
        let id = load::minion_id(0, 1);
        let brine = Tree::with_one_minion(brine, &id, binaries)?;
        Ok(Self { brine, salt: Salt::with_one_minion(&options.salt_venv()?, &id, json!({}))?, id })
    }

    /// Returns Brine's time and Salt's.
    pub fn ping_each(&self) -> Result<(Duration, Duration)> {
        interrupt::sleep(PAUSE)?;
        let brine = self.check(&self.brine.run(&["exec", &self.id, "test.ping"])?).context("Brine's ping")?;
        interrupt::sleep(PAUSE)?;
        let salt = self.check(&self.salt.run(&[&self.id, "test.ping"])?).context("Salt's ping")?;
        Ok((brine, salt))
    }

    fn check(&self, ping: &Finished) -> Result<Duration> {
        let text = ping.text()?;
        ensure!(text == format!("{}:\n    True\n", self.id), "the answer is {text:?}");
        Ok(ping.wall)
    }
}
