//! The same files and pillar for stock minions, which ask about one file at a time.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use brine_classic::{Found, Wanted};
use brine_git::Standing;
use brine_proto::wire::Member;
use brine_proto::{Job, JobId, NodeId};
use tokio::time::Instant;

use super::git::Edition;
use super::serving::open_at;
use super::{Library, blocking, lock};

/// A list of files serves this long, unless a job is published or a minion asks for pillar, as each run does.
const RUN: Duration = Duration::from_secs(5);
const CHUNK_BYTES: u64 = 512 << 10;
/// A run may end unseen, so after this long a minion gets the latest commits again.
const PINNED: Duration = Duration::from_secs(1800);
const RUN_FUNCTIONS: &str = "state.apply state.high state.highstate state.low state.single state.sls state.sls_id \
    state.template state.template_str state.test state.top";

pub(super) type Runs = Mutex<HashMap<NodeId, Run>>;

/// It begins when a minion is sent a state job, or else when it asks for pillar, as a run does first.
pub(super) struct Run {
    began: Instant,
    /// Until this job ends, other jobs and requests for pillar leave the run alone.
    job: Option<JobId>,
    /// How git stood when the minion first asked for a file.
    standing: Option<Standing>,
}

impl Run {
    fn new(job: Option<JobId>) -> Self {
        Self { began: Instant::now(), job, standing: None }
    }

    fn is_recent(&self) -> bool {
        self.began.elapsed() < PINNED
    }
}

impl Library {
    /// These are being sent a new job. `is_running` says whether a minion still owes the return of an earlier one.
    pub fn stock_job_sent(&self, job: &Job, minions: &[Member], is_running: impl Fn(JobId, &NodeId) -> bool) {
        *lock(&self.stock_run_at) = Instant::now();
        let calls_any = |names: &str| {
            job.work.calls().iter().any(|call| names.split_whitespace().any(|name| call.function == name))
        };
        // The command line sends these while it waits for a run.
        if calls_any("saltutil.find_job") {
            return;
        }
        let (is_run, mut runs) = (calls_any(RUN_FUNCTIONS), lock(&self.stock_runs));
        for Member { id, .. } in minions {
            if is_run {
                runs.insert(id.clone(), Run::new(Some(job.jid)));
            } else if !runs.get(id).and_then(|run| run.job).is_some_and(|jid| is_running(jid, id)) {
                runs.remove(id);
            }
        }
    }

    /// The minion may only have fallen silent, so the commits stay until its next job or request for pillar.
    pub fn stock_job_ended(&self, jid: JobId, id: &NodeId) {
        if let Some(run) = lock(&self.stock_runs).get_mut(id) {
            run.job.take_if(|it| *it == jid);
        }
    }

    fn stock_run_may_begin(&self, id: &NodeId) {
        *lock(&self.stock_run_at) = Instant::now();
        let mut runs = lock(&self.stock_runs);
        if !runs.get(id).is_some_and(|run| run.job.is_some() && run.is_recent()) {
            runs.insert(id.clone(), Run::new(None));
        }
    }

    /// Empty outside a run.
    async fn stock_standing(&self, id: &NodeId, since: Instant) -> Result<Standing> {
        let run = lock(&self.stock_runs).get(id).filter(|it| it.is_recent()).map(|it| it.standing.clone());
        let Some(None) = run else { return Ok(run.flatten().unwrap_or_default()) };
        let standing = Standing::take_from(&mut self.overview(since).await?.0.options);
        let mut runs = lock(&self.stock_runs);
        Ok(runs.get_mut(id).map(|run| run.standing.get_or_insert(standing).clone()).unwrap_or_default())
    }

    pub async fn answer_stock(self: Arc<Self>, member: Member, wanted: Wanted) -> Result<Found> {
        let since =
            Instant::now().checked_sub(RUN).max(Some(*lock(&self.stock_run_at))).unwrap_or_else(Instant::now);
        Ok(match wanted {
            Wanted::Overview => {
                let (mut overview, _) = self.overview(since).await?;
                Standing::take_from(&mut overview.options);
                Found::Overview(overview)
            }
            Wanted::Names { saltenv } => {
                let pins = self.stock_standing(&member.id, since).await?.pins;
                Found::Names(self.edition(Edition { saltenv, pins }, since).await?.0.catalogue.names.clone())
            }
            Wanted::File { saltenv, path, offset } => {
                let Standing { pins, gaps, .. } = self.stock_standing(&member.id, since).await?;
                if !gaps.is_empty() {
                    // A highstate would leave their files out in silence.
                    let top = self.overview(since).await?.0.options.remove_str("state_top");
                    let top = top.map_or("top.sls".into(), |top| top.to_string());
                    anyhow::ensure!(top.trim_start_matches("salt://") != path, "{}", gaps.join(" "));
                }
                let (shelf, _) = self.edition(Edition { saltenv, pins }, since).await?;
                let Some(&file) = shelf.catalogue.infos.get(&path) else {
                    anyhow::ensure!(
                        !shelf.catalogue.names.files.contains(&path),
                        "{path:?} cannot be read at the master"
                    );
                    return Ok(Found::File(None));
                };
                let mut chunk = Vec::new();
                if let Some(offset) = offset.filter(|offset| *offset < file.size) {
                    // A file counts once, however many chunks it has.
                    let place =
                        if offset == 0 { self.serve_content(file).await } else { self.content(file).await };
                    let place = place.map_err(|error| error.context(format!("cannot get {path:?}")))?;
                    let read = move || {
                        Ok(open_at(&place, offset)?
                            .take(CHUNK_BYTES)
                            .read_to_end(&mut chunk)
                            .map(|_| chunk)?)
                    };
                    chunk = blocking(read).await?;
                }
                Found::File(Some((file, chunk)))
            }
            Wanted::Upload(piece) => self.upload(Some(member), piece).await.map(|()| Found::Nothing)?,
            Wanted::Petition(petition) => Found::Value(self.stock_petition(member, petition).await?),
            Wanted::Returns { jid } => Found::Value(self.collect_returns(&member, &jid)),
            Wanted::Pillar(request) => {
                self.stock_run_may_begin(&member.id);
                let (id, (pillar, age)) = (member.id.clone(), self.pillar(Some(member), request).await?);
                age.inspect(|age| {
                    log::warn!("{id} gets pillar that is {} s old: the master is out of reach", age.as_secs())
                });
                Found::Pillar(pillar)
            }
        })
    }
}
