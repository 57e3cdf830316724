//! The views of one job: its counts and folds, the minions of a fold, and one minion's return.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, bail};
use brine_output::host_ranges;
use brine_proto::{JobId, NodeId, SitePath};
use brine_store::CachedJob;
use brine_value::{Map, Value, map};

use super::history::describe;
use super::tallies::Reader;
use super::tally::{Counts, Row, STANDINGS, Tally};
use super::{Page, Survey, returns};
use crate::access::{Family, audit};
use crate::lowstate::Fields;
use crate::runners::{Misuse, not_cached};

/// The room for the ids of a fold, as ranges. A single range may take twice this.
const MAX_RANGES_BYTES: usize = 120;
/// Shown in place of ranges that would take more.
const FIRST_IDS: usize = 3;
const MAX_DETAIL_BYTES: usize = 4096;

/// Which of a job's minions are wanted.
struct Filter {
    site: Option<SitePath>,
    standing: Option<usize>,
    /// A part of the id.
    find: String,
}

impl Survey<'_> {
    pub(super) async fn job(&self, mut low: Fields) -> Result<Map> {
        let (job, filter, page) =
            (self.job_named(&mut low).await?, Filter::read(&mut low)?, Page::read(&mut low)?);
        low.finish()?;
        let jid = job.issued.job.jid;
        let mut view = describe(&job, MAX_DETAIL_BYTES);
        let may_cancel = self.client.may_see()(&job)
            || self.is_granted(Family::Runner, "jobs.cancel", Some(jid.to_string().into()));
        view.set("may_cancel", may_cancel && job.issued_below.is_none());
        let summarise = move |reader: &Reader| {
            let mut summary = counts(&reader.tally);
            summary.extend(folds(&reader.tally, &filter, page));
            summary.set("is_settled", reader.is_all_read && reader.tally.is_settled());
            summary
        };
        view.extend(self.services.surveys.tallies.view(&self.hub, jid, summarise).await?);
        Ok(view)
    }

    pub(super) async fn job_minions(&self, mut low: Fields) -> Result<Map> {
        let (job, filter, page) =
            (self.job_named(&mut low).await?, Filter::read(&mut low)?, Page::read(&mut low)?);
        let fold: Option<usize> = low.parsed("fold")?;
        low.finish()?;
        let list = move |Reader { tally, .. }: &Reader| {
            let rows = || filter.rows(tally).filter(|(_, row)| fold.is_none_or(|fold| row.fold == fold));
            let row = |(id, row): (&NodeId, &Row)| {
                map! {
                    "id" => id.as_str(),
                    "site" => tally.sites[row.site].as_str(),
                    "standing" => STANDINGS[tally.folds[row.fold].standing],
                }
            };
            map! { "total" => rows().count(), "minions" => page.of(rows()).map(row).collect::<Value>() }
        };
        self.services.surveys.tallies.view(&self.hub, job.issued.job.jid, list).await
    }

    pub(super) async fn job_return(&self, mut low: Fields) -> Result<Map> {
        let jid = self.job_named(&mut low).await?.issued.job.jid;
        let id: NodeId = low.parsed("minion")?.ok_or_else(|| Misuse("`minion` is missing".into()))?;
        low.finish()?;
        let absent = Misuse(format!("job {jid} has no return from {id}"));
        let found = self.services.surveys.tallies.view(&self.hub, jid, |reader| reader.return_of(id)).await?;
        let Some(read) = found else { bail!(absent) };
        let Some(result) = self.hub.read(|_| (), |cache, ()| read(cache)).await? else { bail!(absent) };
        Ok(tokio::task::spawn_blocking(move || returns::show(&result.value())).await?)
    }

    /// As `jobs.list_job` would: a user's own jobs, and all if that runner is granted.
    pub(super) fn may_read(&self, job: &CachedJob) -> bool {
        let jid = job.issued.job.jid.to_string();
        self.client.may_see()(job) || self.is_granted(Family::Runner, "jobs.list_job", Some(jid.into()))
    }

    async fn job_named(&self, low: &mut Fields) -> Result<CachedJob> {
        let jid: JobId = low.parsed("jid")?.ok_or_else(|| Misuse("`jid` is missing".into()))?;
        match self.hub.read(|_| (), move |cache, ()| cache.job(jid)).await? {
            None => bail!(Misuse(not_cached(jid))),
            Some(job) if self.may_read(&job) => Ok(job),
            Some(_) => bail!(audit::refusal(&self.services.config(), self.client, &format!("job {jid}"))),
        }
    }
}

fn counts(tally: &Tally) -> Map {
    let mut by_site = vec![Counts::default(); tally.sites.len()];
    tally.rows.values().for_each(|row| by_site[row.site].0[tally.folds[row.fold].standing] += 1);
    let mut sites: Vec<_> = tally.sites.iter().zip(by_site).collect();
    sites.sort_by(|(one, _), (other, _)| one.names().cmp(other.names()));
    let site =
        |(path, counts): (&SitePath, Counts)| map! { "path" => path.as_str(), "counts" => counts.to_map() };
    map! {
        "minions" => tally.rows.len(),
        "counts" => tally.counts().to_map(),
        "sites" => sites.into_iter().map(site).collect::<Value>(),
    }
}

/// The most urgent first, and of those the largest.
fn folds(tally: &Tally, filter: &Filter, page: Page) -> Map {
    let mut members = BTreeMap::<usize, Vec<&str>>::new();
    filter.rows(tally).for_each(|(id, row)| members.entry(row.fold).or_default().push(id.as_str()));
    let mut folds = Vec::from_iter(members);
    folds.sort_by_key(|(index, ids)| (tally.folds[*index].standing, Reverse(ids.len()), ids[0]));
    let show = |(index, ids): &(usize, Vec<&str>)| {
        let (fold, (ranges, more)) = (&tally.folds[*index], name_some(ids));
        map! {
            "fold" => *index,
            "standing" => STANDINGS[fold.standing],
            "retcode" => fold.retcode(),
            "gist" => fold.gist.as_str(),
            "count" => ids.len(),
            "first" => ids[0],
            "ranges" => ranges,
            "more" => more,
        }
    };
    map! { "total" => folds.len(), "folds" => page.of(folds.iter()).map(show).collect::<Value>() }
}

/// As many of the ids as a line can name, and how many that leaves out.
fn name_some(ids: &[&str]) -> (Vec<String>, usize) {
    let (mut named, mut bytes, mut more) = (Vec::new(), 0, ids.len());
    for range in host_ranges(ids.iter().copied()) {
        bytes += range.pattern.len();
        if bytes > if named.is_empty() { 2 * MAX_RANGES_BYTES } else { MAX_RANGES_BYTES } {
            break;
        }
        more = more.saturating_sub(range.count);
        named.push(range.pattern);
    }
    if named.is_empty() {
        named.extend(ids.iter().take(FIRST_IDS).map(|id| (*id).to_owned()));
        more -= named.len();
    }
    (named, more)
}

impl Filter {
    fn read(low: &mut Fields) -> Result<Self, Misuse> {
        let standing = |name: String| {
            let unknown = || Misuse(format!("`standing` must be one of {}", STANDINGS.join(", ")));
            STANDINGS.iter().position(|known| *known == name).ok_or_else(unknown)
        };
        Ok(Self {
            site: low.parsed("site")?,
            standing: low.parsed("standing")?.map(standing).transpose()?,
            find: low.parsed("find")?.unwrap_or_default(),
        })
    }

    fn rows<'a>(&'a self, tally: &'a Tally) -> impl Iterator<Item = (&'a NodeId, &'a Row)> {
        tally.rows.iter().filter(|(id, row)| {
            self.site.as_ref().is_none_or(|site| *site == tally.sites[row.site])
                && self.standing.is_none_or(|standing| standing == tally.folds[row.fold].standing)
                && id.as_str().contains(&self.find)
        })
    }
}
