//! Asking the parents, and noticing soon that none answers.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use brine_proto::files::{Answer, Query};
use brine_quic::{Answers, Queries};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::lock;
use crate::enrolment::printable;

/// How long all parents together may be silent, for one who has a copy to fall back on.
pub(super) const BRIEF: Duration = Duration::from_secs(4);
pub(super) const PATIENT: Duration = Duration::from_secs(30);
/// A parent that is at work says so more often than this.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Uplinks {
    links: Mutex<Vec<Arc<Uplink>>>,
    pub added: Notify,
}

struct Uplink {
    rank: usize,
    queries: Queries,
    /// When it last said anything, and whether a query has met silence since.
    health: Mutex<(Instant, bool)>,
}

#[derive(Debug, thiserror::Error)]
#[error("the way to the master is cut")]
pub(super) struct OutOfReach;

impl Uplinks {
    pub fn add(&self, rank: usize, queries: Queries) {
        let mut links = lock(&self.links);
        links.retain(|link| !link.queries.is_closed());
        links.push(Arc::new(Uplink { rank, queries, health: Mutex::new((Instant::now(), false)) }));
        links.sort_by_key(|link| link.rank);
        self.added.notify_waiters();
    }

    pub fn any(&self) -> bool {
        lock(&self.links).iter().any(|link| !link.queries.is_closed())
    }

    /// Fails with [`OutOfReach`], or with what the parent said.
    pub async fn ask(&self, query: &Query, patience: Duration) -> Result<(Answer, Answers)> {
        let mut links = {
            let mut links = lock(&self.links);
            links.retain(|link| !link.queries.is_closed());
            links.clone()
        };
        links.sort_by_key(|link| link.is_suspect());
        if patience == BRIEF {
            links.retain(|link| !link.is_suspect());
        }
        let patience = patience.checked_div(links.len() as u32).unwrap_or_default().max(LEAST_PATIENCE);
        for link in links {
            let since = Instant::now();
            let answered = tokio::select! {
                answered = link.ask(query) => answered,
                () = link.falls_silent(since, patience) => None,
            };
            match answered {
                Some((Answer::Failed(reason), _)) => return Err(anyhow!(printable(&reason))),
                Some(answered) => return Ok(answered),
                None => link.suspect(),
            }
        }
        Err(OutOfReach.into())
    }

    /// For what must not happen twice: only one parent is asked.
    pub async fn ask_once(&self, query: &Query) -> Result<Answer> {
        let open = lock(&self.links)
            .iter()
            .filter(|link| !link.queries.is_closed())
            .min_by_key(|link| link.is_suspect())
            .cloned();
        let link = open.ok_or(OutOfReach)?;
        let answered = tokio::select! {
            answered = link.ask(query) => answered,
            () = link.falls_silent(Instant::now(), PATIENT) => None,
        };
        match answered {
            Some((Answer::Failed(reason), _)) => Err(anyhow!(printable(&reason))),
            Some((answer, _)) => Ok(answer),
            None => Err(anyhow!("the relay fell silent, and may or may not have acted")),
        }
    }
}

impl Uplink {
    async fn ask(&self, query: &Query) -> Option<(Answer, Answers)> {
        let mut answers = self.queries.ask(query).await.ok()?;
        loop {
            let answer = answers.next().await.ok()?;
            *lock(&self.health) = (Instant::now(), false);
            if answer != Answer::Wait {
                return Some((answer, answers));
            }
        }
    }

    /// A large answer may take long to arrive, so its packets count as signs of life too.
    async fn falls_silent(&self, mut since: Instant, patience: Duration) {
        loop {
            let received = self.queries.stream_frames_received();
            sleep_until(since + patience).await;
            let heard = lock(&self.health).0;
            since = match heard > since {
                true => heard,
                false if self.queries.stream_frames_received() > received + 16 => Instant::now(),
                false => return,
            };
        }
    }

    fn is_suspect(&self) -> bool {
        lock(&self.health).1
    }

    /// It is spared further brief queries until it answers this one, or its link ends.
    fn suspect(self: Arc<Self>) {
        if !std::mem::replace(&mut lock(&self.health).1, true) {
            tokio::spawn(async move { drop(self.ask(&Query::Overview).await) });
        }
    }
}
