//! A large file crosses the line to one minion, while the site is pinged.

use std::io::{Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use super::{Options, Site};
use crate::line::Traffic;
use crate::report::Series;
use crate::rounds::Round;
use crate::tree::MASTER;

const NAME: &str = "image.bin";
const MEGABYTE: usize = 1_000_000;
/// Longer than the two round trips for which a lost packet may stall the file.
const GLANCE: Duration = Duration::from_millis(400);

pub struct Download {
    pub has_arrived: bool,
    /// Those that had the file beside them.
    pub pings: Vec<Round>,
    megabytes: usize,
    /// From when the file was first seen to flow until it was first seen not to any more.
    flow_time: Duration,
    traffic: Traffic,
}

impl Download {
    pub fn measure(site: &Site, options: &Options) -> Result<Self> {
        let (Site { tree, line, ids, .. }, megabytes) = (site, options.wan_file_size.get());
        let root = tree.sandbox.dir(MASTER).join("srv/salt");
        fs_err::create_dir_all(&root)?;
        let mut file = fs_err::File::create(root.join(NAME))?;
        content(megabytes).try_for_each(|block| file.write_all(&block))?;
        // Or the relays' syncs would wait for it.
        file.sync_all()?;

        let (id, before) = (ids.last().context("the site is empty")?, line.traffic());
        let issued = tree.run(&["exec", "--async", id, "cp.cache_file", &format!("salt://{NAME}")])?;
        let jid = issued.text()?.split_whitespace().next_back().context("`exec --async` gave no job id")?;
        let (start, mut pings, mut flow) = (Instant::now(), Vec::new(), None);
        let mut last_ping = None;
        let answer = loop {
            let glanced = Instant::now();
            let is_flowing = site.is_line_busy(GLANCE)?;
            if is_flowing || last_ping.is_some() {
                flow.get_or_insert(glanced..glanced).end = glanced;
            }
            pings.extend(last_ping.take().filter(|_| is_flowing));
            if start.elapsed().as_secs() >= options.wan_patience {
                break None;
            } else if is_flowing {
                last_ping = Some(site.ping()?.0);
            } else if let Some(answer) =
                tree.run(&["run", "jobs.lookup_jid", jid, "--out=json"])?.json()?.get(id)
            {
                break Some(answer.clone());
            }
        };

        let traffic = line.traffic().since(before);
        if let Some(answer) = &answer {
            let copy = answer.as_str().map(Path::new).filter(|path| path.starts_with(tree.sandbox.dir(id)));
            compare(copy.with_context(|| format!("{id} has no copy of its own: {answer}"))?, megabytes)?;
            ensure!(traffic.payload_bytes >= (megabytes * MEGABYTE) as u64, "the file went round the line");
        }
        let flow_time = flow.map_or_else(|| start.elapsed(), |flow| flow.end - flow.start);
        Ok(Self { has_arrived: answer.is_some(), pings, megabytes, flow_time, traffic })
    }

    pub fn series(&self) -> Vec<Series> {
        let Traffic { datagrams, overflows, .. } = self.traffic;
        let (on_line, seconds) =
            (self.traffic.bytes_with_headers() as f64 / MEGABYTE as f64, self.flow_time.as_secs_f64());
        let figures = [
            ("the file's time on the link", "s", seconds),
            ("on the link meanwhile", "MB", on_line),
            ("dropped by the link's queue", "%", 100.0 * overflows as f64 / datagrams as f64),
        ];
        let rate = self.has_arrived.then(|| ("the file's rate", "MB/s", self.megabytes as f64 / seconds));
        rate.into_iter().chain(figures).map(|(name, unit, it)| Series::new(name, unit, vec![it])).collect()
    }
}

/// The same on each call, a megabyte at a time.
fn content(megabytes: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut random = Rng::with_seed(1);
    (0..megabytes).map(move |_| {
        let mut block = vec![0; MEGABYTE];
        random.fill(&mut block);
        block
    })
}

fn compare(copy: &Path, megabytes: usize) -> Result<()> {
    let (mut file, mut found) = (fs_err::File::open(copy)?, vec![0; MEGABYTE]);
    ensure!(file.metadata()?.len() == (megabytes * MEGABYTE) as u64, "the copy has the wrong length");
    content(megabytes).try_for_each(|block| {
        file.read_exact(&mut found)?;
        ensure!(found == block, "the copy differs");
        Ok(())
    })
}
