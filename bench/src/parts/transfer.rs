//! A large file goes from the master to every minion of a site, and should cross the site's link once.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::statvfs::statvfs;

use crate::line::Line;
use crate::report::{Section, Series, Target};
use crate::rounds::PAUSE;
use crate::sandbox::START_TIMEOUT;
use crate::tree::lines::SYNDIC;
use crate::tree::{MASTER, Tree};
use crate::{interrupt, load, usage};

const MAX_CROSSINGS: f64 = 1.1;
const MEGABYTE: usize = 1_000_000;
const PATIENCE_SECONDS: &str = "900";

#[derive(clap::Args)]
#[group(id = "transfer")]
pub struct Options {
    /// Minion processes that fetch the file
    #[arg(long, default_value = "50")]
    transfer_minions: NonZeroUsize,
    /// The size of the file
    #[arg(long, default_value = "100", value_name = "MB")]
    transfer_size: NonZeroUsize,
    /// Transfers, each of a new file
    #[arg(long, default_value = "3")]
    transfer_rounds: NonZeroUsize,
}

struct Site {
    tree: Tree,
    line: Line,
    minions: Vec<String>,
}

struct Transfer {
    wall: Duration,
    bytes_on_line: u64,
}

pub fn measure(options: &Options, brine: &Path) -> Result<Section> {
    let (minions, size) = (options.transfer_minions.get(), options.transfer_size.get() * MEGABYTE);
    let rounds = options.transfer_rounds.get();
    // The master and the syndic keep every round's file, and a minion only the last.
    check_room(size * (minions + 2 * rounds))?;
    let site = Site::start(brine, minions)?;
    let transfers = (1..=rounds).map(|round| site.transfer(round, size)).collect::<Result<Vec<_>>>()?;

    let on_line = || transfers.iter().map(|transfer| transfer.bytes_on_line as f64);
    let megabytes = on_line().map(|bytes| bytes / MEGABYTE as f64).collect();
    let peak = |name: &str| site.peak_mib(name);
    let largest_minion = site.minions.iter().try_fold(0.0, |most, id| peak(id).map(|mib| mib.max(most)))?;
    let most_crossings = on_line().fold(0.0, f64::max) / size as f64;
    Ok(Section {
        title: format!("A file of {} MB, to {minions} minions behind one syndic", options.transfer_size),
        series: vec![
            Series::milliseconds("brine exec '*' cp.cache_file", transfers.iter().map(|it| it.wall)),
            Series::new("on the master-syndic link", "MB", megabytes),
            Series::new("master's peak RSS", "MiB", vec![peak(MASTER)?]),
            Series::new("syndic's peak RSS", "MiB", vec![peak(SYNDIC)?]),
            Series::new("largest minion's peak RSS", "MiB", vec![largest_minion]),
        ],
        targets: vec![Target::at_most("link / file, in the worst round", most_crossings, MAX_CROSSINGS)],
        notes: vec![
            "each round has a new random file, and every minion's copy is compared byte for byte.".into(),
            "a UDP forwarder counts the payloads in both directions, without IP and UDP headers.".into(),
            "every node shares this machine's cores and disk, which bound the time.".into(),
        ],
    })
}

impl Site {
    fn start(brine: &Path, count: usize) -> Result<Self> {
        eprintln!("transfer: starting {count} minions");
        let (mut tree, line) = Tree::with_syndic_on_line(brine)?;
        let minions: Vec<_> = (0..count).map(|index| load::minion_id(index, 1)).collect();
        minions.iter().try_for_each(|id| tree.add_minion(id, tree.syndics[0]))?;
        tree.wait_for_minions(count, START_TIMEOUT)?;
        // That the minions waited to be accepted is no news.
        tree.sandbox.daemons.iter_mut().for_each(|daemon| drop(daemon.read_log()));
        Ok(Self { tree, line, minions })
    }

    fn transfer(&self, round: usize, size: usize) -> Result<Transfer> {
        eprintln!("transfer: round {round}");
        let (name, mut content) = (format!("release-{round}.bin"), vec![0; size]);
        fastrand::fill(&mut content);
        let root = self.tree.sandbox.dir(MASTER).join("srv/salt");
        fs_err::create_dir_all(&root)?;
        fs_err::write(root.join(&name), &content)?;
        interrupt::sleep(PAUSE)?;

        let (url, before) = (format!("salt://{name}"), self.line.bytes());
        let job = ["exec", "*", "cp.cache_file", &url, "-t", PATIENCE_SECONDS, "--static", "--out=json"];
        let finished = self.tree.run(&job)?;
        // Whatever was put off counts too.
        interrupt::sleep(PAUSE)?;
        let bytes_on_line = self.line.bytes() - before;

        let paths = finished.json()?;
        for id in &self.minions {
            let copy = paths[id].as_str().map(Path::new);
            let copy = copy.filter(|path| path.starts_with(self.tree.sandbox.dir(id)));
            let copy = copy.with_context(|| format!("{id} has no copy of its own: {}", paths[id]))?;
            ensure!(fs_err::read(copy)? == content, "{id} has a copy that differs");
            self.tree.empty_file_cache(id)?;
        }
        ensure!(bytes_on_line >= size as u64, "the file went round the forwarder");
        Ok(Transfer { wall: finished.wall, bytes_on_line })
    }

    fn peak_mib(&self, name: &str) -> Result<f64> {
        usage::status_mib(self.tree.sandbox.pid(name)?, "VmHWM")
    }
}

/// Asks for twice the bytes, so as not to leave the disk full.
fn check_room(bytes: usize) -> Result<()> {
    let folder = std::env::temp_dir();
    let disk = statvfs(&folder)?;
    let (free, wanted) = (disk.blocks_available() * disk.fragment_size(), 2 * bytes as u64);
    let (folder, megabytes) = (folder.display(), wanted / MEGABYTE as u64);
    ensure!(free >= wanted, "{folder} needs {megabytes} MB free; set TMPDIR, or lower --transfer-size");
    Ok(())
}
