//! The thread that empties one queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use brine_proto::NodeId;
use brine_store::{ExportChange, Exports};

use super::pace::{MAX_DELAY, Pace};
use super::plan::Destination;
use super::rows;
use crate::backoff::doubled;
use crate::clock;
use crate::hub::HubHandle;

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
const REPEAT_LOG_AFTER: Duration = Duration::from_secs(300);
const RETENTION_INTERVAL: Duration = Duration::from_secs(60);

/// Dropping it ends the thread, after the write that is under way.
pub struct Courier {
    news: mpsc::Sender<News>,
    oldest_unsent: Arc<AtomicU64>,
}

enum News {
    Queued,
    Moved(Destination),
}

struct Round {
    queue: String,
    relay: NodeId,
    hub: HubHandle,
    destination: Destination,
    pace: Pace,
    retention_due: Instant,
    /// When the oldest entry that is being sent was queued, in microseconds since the epoch; or 0.
    oldest_unsent: Arc<AtomicU64>,
    /// The last failure that was logged, and when.
    failure: Option<(String, Instant)>,
}

/// The hub has stopped, or the destination is no longer configured.
#[derive(Debug, thiserror::Error)]
#[error("the node is stopping")]
struct Dismissed;

impl Courier {
    pub fn start(
        queue: String,
        relay: NodeId,
        hub: HubHandle,
        destination: Destination,
        pace: Pace,
    ) -> Result<Self> {
        let ((sender, news), oldest_unsent) = (mpsc::channel(), Arc::<AtomicU64>::default());
        let round = Round {
            queue,
            relay,
            hub,
            destination,
            pace,
            retention_due: Instant::now(),
            oldest_unsent: oldest_unsent.clone(),
            failure: None,
        };
        // The stack is for the deepest return.
        let thread = std::thread::Builder::new().name("export".into()).stack_size(16 << 20);
        thread.spawn(move || round.serve(&news)).context("cannot start a thread")?;
        Ok(Self { news: sender, oldest_unsent })
    }

    /// How far the destination is behind.
    pub fn lag(&self) -> Duration {
        match self.oldest_unsent.load(Ordering::Relaxed) {
            0 => Duration::ZERO,
            micros => clock::since_epoch().saturating_sub(Duration::from_micros(micros)),
        }
    }

    /// Something has been handed to the store for its queue.
    pub fn wake(&self) {
        let _ = self.news.send(News::Queued);
    }

    pub fn redirect(&self, destination: Destination) {
        let _ = self.news.send(News::Moved(destination));
    }
}

impl Round {
    fn serve(mut self, news: &Receiver<News>) -> Result<(), Dismissed> {
        let mut failures = 0;
        loop {
            match self.work() {
                Ok(has_more) => {
                    if self.failure.take().is_some() {
                        log::warn!("{} can be written again", self.queue);
                    }
                    failures = 0;
                    if has_more { self.rest(news, Duration::ZERO)? } else { self.await_news(news)? }
                }
                Err(error) if error.is::<Dismissed>() => return Err(Dismissed),
                Err(error) => {
                    self.report(format!("{error:#}"));
                    self.rest(news, doubled(FIRST_RETRY, failures, LONGEST_RETRY))?;
                    failures += 1;
                }
            }
        }
    }

    /// Says whether there is more to do at once. What is queued meanwhile has its own news.
    fn work(&mut self) -> Result<bool> {
        let (queue, (answer, answered)) = (self.queue.clone(), mpsc::channel());
        self.hub.tell(move |hub| hub.read_store(move |cache| drop(answer.send(cache.exports(&queue)))));
        let Exports { places, has_more, oldest, jobs, events } = answered.recv().map_err(|_| Dismissed)??;
        self.oldest_unsent.store(oldest.unwrap_or(0), Ordering::Relaxed);
        if !places.is_empty() {
            match &mut self.destination {
                Destination::Jobs(database, _) => database.store_history(&rows::history(jobs))?,
                Destination::Events(returner) => returner.store_events(&rows::events(events, &self.relay))?,
            }
            let (done, (answer, answered)) =
                (ExportChange::Done(self.queue.clone(), places), mpsc::channel());
            self.hub.tell(move |hub| hub.commit_export(done, move |synced| drop(answer.send(synced))));
            answered.recv().map_err(|_| Dismissed)?.map_err(anyhow::Error::msg)?;
        }
        if !has_more {
            self.oldest_unsent.store(0, Ordering::Relaxed);
        }
        Ok(self.remove_old() || has_more)
    }

    /// A failure, as for lack of the right to delete, stops no write.
    fn remove_old(&mut self) -> bool {
        if self.retention_due > Instant::now() {
            return false;
        }
        self.retention_due = Instant::now() + RETENTION_INTERVAL;
        let Destination::Jobs(database, Some(retention)) = &mut self.destination else { return false };
        let removed = database.remove_old(*retention);
        let has_more =
            removed.inspect_err(|error| log::warn!("cannot remove old jobs: {error:#}")).unwrap_or(false);
        self.retention_due =
            Instant::now() + if has_more { Duration::ZERO } else { retention.keep.min(RETENTION_INTERVAL) };
        has_more
    }

    fn await_news(&mut self, news: &Receiver<News>) -> Result<(), Dismissed> {
        if !self.hear(news, self.retention_due.saturating_duration_since(Instant::now()))? {
            return Ok(());
        }
        let (began, mut pause) = (Instant::now(), Duration::ZERO);
        while began.elapsed() < MAX_DELAY {
            pause = self.pace.pause(pause);
            if !self.hear(news, pause)? {
                self.pace.note_silence(pause);
                break;
            }
        }
        Ok(())
    }

    fn rest(&mut self, news: &Receiver<News>, time: Duration) -> Result<(), Dismissed> {
        let until = Instant::now() + time;
        while self.hear(news, until.saturating_duration_since(Instant::now()))? {}
        Ok(())
    }

    /// Whether any news comes in time.
    fn hear(&mut self, news: &Receiver<News>, patience: Duration) -> Result<bool, Dismissed> {
        match news.recv_timeout(patience) {
            Ok(News::Queued) => Ok(true),
            Ok(News::Moved(destination)) => {
                (self.destination, self.retention_due) = (destination, Instant::now());
                Ok(true)
            }
            Err(RecvTimeoutError::Timeout) => Ok(false),
            Err(RecvTimeoutError::Disconnected) => Err(Dismissed),
        }
    }

    fn report(&mut self, failure: String) {
        if self.failure.as_ref().is_none_or(|(last, at)| *last != failure || at.elapsed() > REPEAT_LOG_AFTER)
        {
            log::error!("{} cannot be written, and waits in the job cache: {failure}", self.queue);
            self.failure = Some((failure, Instant::now()));
        }
    }
}
