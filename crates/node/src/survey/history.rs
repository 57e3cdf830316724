//! The view `jobs`: a page of the job cache, newest first, each job with a count of its outcomes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use brine_proto::record::IssuedJob;
use brine_proto::{Call, JobId};
use brine_store::{Cache, CachedJob};
use brine_value::{Map, Value, map};
use tokio::sync::Mutex;

use super::recent::{MAX_REST, Recent};
use super::tallies::Reader;
use super::tally::Counts;
use super::{Page, Survey, shortened};
use crate::access::Family;
use crate::clock;
use crate::lowstate::Fields;
use crate::runners::Misuse;

/// Looked at for one page, during which the store commits nothing. A search may have to be continued.
const MAX_SCANNED_JOBS: usize = 2000;
const MAX_SCANNING: Duration = Duration::from_millis(100);
/// The outcomes of a job with more than this are counted only on its own page.
const MAX_COUNTED_BYTES: usize = 8 << 20;
/// After this, the remaining jobs of a page are left for the next request to count.
const MAX_COUNTING: Duration = Duration::from_millis(200);
const MAX_OUTLINES: usize = 4096;
const MAX_DETAIL_BYTES: usize = 200;

pub type Outlines = Mutex<BTreeMap<JobId, Recent<Outline>>>;

#[derive(Clone, Copy)]
pub struct Outline {
    minions: usize,
    counts: Option<Counts>,
    /// It need never be counted again.
    is_last: bool,
}

impl Survey<'_> {
    pub(super) async fn history(&self, mut low: Fields) -> Result<Map> {
        let (page, find) = (Page::read(&mut low)?, low.parsed::<String>("find")?.unwrap_or_default());
        let before: Option<JobId> = low.parsed("before")?;
        low.finish()?;
        anyhow::ensure!(page.offset == 0, Misuse("jobs are paged by `before`, not by `offset`".into()));
        let (sees_all, is_own) =
            (self.is_granted(Family::Runner, "jobs.list_jobs", None), self.client.may_see());
        let is_wanted = move |job: &CachedJob| {
            let IssuedJob { job: issued, target, .. } = &job.issued;
            let texts = [&issued.jid.to_string(), &issued.work.to_string(), &target.expression, &issued.user];
            (sees_all || is_own(job)) && texts.iter().any(|text| text.contains(&find))
        };
        let read = move |cache: &Cache, ()| scan(cache, before, page.limit, is_wanted);
        let (jobs, next) = self.hub.read(|_| (), read).await?;

        let (mut rows, deadline) = (Vec::new(), Instant::now() + MAX_COUNTING);
        for job in &jobs {
            let mut row = describe(job, MAX_DETAIL_BYTES);
            row.set("may_read", self.may_read(job));
            if self.may_read(job)
                && let Some(outline) = self.outline(job.issued.job.jid, deadline).await?
            {
                row.extend(
                    map! { "minions" => outline.minions, "counts" => outline.counts.map(Counts::to_map) },
                );
            }
            rows.push(row);
        }
        Ok(map! { "jobs" => rows, "next" => next.map(|jid| jid.to_string()) })
    }

    async fn outline(&self, jid: JobId, deadline: Instant) -> Result<Option<Outline>> {
        let (mut outlines, start) = (self.services.surveys.outlines.lock().await, Instant::now());
        let known = outlines.get(&jid);
        if start > deadline || known.is_some_and(|it| it.value.is_last || it.is_fresh()) {
            return Ok(known.map(|it| it.value));
        }
        let reader =
            Reader::open(&self.hub, jid, false).await?.catch_up(&self.hub, MAX_COUNTED_BYTES).await?;
        let count = move || Outline {
            minions: reader.tally.rows.len(),
            counts: reader.is_all_read.then(|| reader.tally.counts()),
            is_last: if reader.is_all_read {
                reader.tally.is_settled()
            } else {
                reader.bytes_read > MAX_COUNTED_BYTES
            },
        };
        let outline = tokio::task::spawn_blocking(count).await?;
        if outlines.len() >= MAX_OUTLINES {
            outlines.pop_first();
        }
        // While a site is cut off, many large jobs stay open, and the older ones seldom change.
        let age = clock::since_epoch().saturating_sub(Duration::from_millis(jid.unix_millis()));
        outlines.insert(jid, Recent::for_at_most(MAX_REST.max(age / 4), outline, start.elapsed()));
        Ok(Some(outline))
    }
}

/// The jobs, and the `before` of the next page if there may be one.
fn scan(
    cache: &Cache,
    mut before: Option<JobId>,
    limit: usize,
    is_wanted: impl Fn(&CachedJob) -> bool,
) -> Result<(Vec<CachedJob>, Option<JobId>)> {
    let (mut jobs, start) = (Vec::new(), Instant::now());
    for _ in 0..MAX_SCANNED_JOBS {
        let Some(job) = cache.job_before(before)? else { return Ok((jobs, None)) };
        if jobs.len() == limit {
            break;
        }
        before = Some(job.issued.job.jid);
        jobs.extend(Some(job).filter(&is_wanted));
        if start.elapsed() > MAX_SCANNING {
            break;
        }
    }
    Ok((jobs, before))
}

/// What was issued, by whom and where. No text is longer than `max_bytes`.
pub fn describe(cached: &CachedJob, max_bytes: usize) -> Map {
    let IssuedJob { job, target, ttl, batch } = &cached.issued;
    let arguments: Vec<_> = job.work.calls().iter().map(arguments).collect();
    map! {
        "jid" => job.jid.to_string(),
        "time" => job.jid.unix_millis(),
        "function" => shortened(&job.work.to_string(), max_bytes),
        "arguments" => shortened(&arguments.join(" , "), max_bytes),
        "tgt" => shortened(&target.expression, max_bytes),
        "tgt_type" => target.kind.as_str(),
        "tgt_sites" => shortened(&target.sites.join(", "), max_bytes),
        "user" => shortened(&job.user, max_bytes),
        "origin" => job.origin.as_str(),
        "is_from_below" => cached.issued_below.is_some(),
        "ttl" => ttl.as_secs_f64(),
        "is_batch" => batch.is_some(),
    }
}

/// Much as they were typed.
fn arguments(call: &Call) -> String {
    let word = |value: &Value| match value {
        Value::Str(text) if text.is_empty() || text.contains(char::is_whitespace) => value.repr(),
        _ => value.to_string(),
    };
    let keywords = call.own_keywords().into_iter().map(|(name, value)| format!("{name}={}", word(&value)));
    call.args.iter().map(word).chain(keywords).collect::<Vec<_>>().join(" ")
}
