//! Fetches several repositories, each on a thread of its own, so that a silent one holds up no other.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, SystemTime};

use crate::{Refreshed, Repository};

/// Between the starts of two fetches. An SSH server drops connections that all come at once.
const STAGGER: Duration = Duration::from_millis(50);

/// Fetches each repository at its interval, until it is dropped.
#[derive(Default)]
pub struct Refresher {
    followed: Vec<Repository>,
    /// A thread ends when its sender is dropped.
    threads: Vec<Sender<()>>,
}

impl Refresher {
    /// Takes these in the place of the earlier ones. It does not wait for any remote.
    pub fn follow(&mut self, all: Vec<Repository>) {
        if all == self.followed {
            return;
        }
        self.threads.clear();
        let mut distinct: Vec<_> = all.iter().collect();
        distinct.sort_by_key(|it| (it.folder(), it.interval()));
        distinct.dedup_by_key(|it| it.folder());
        for (index, repository) in (0..).zip(distinct) {
            repository.expect_first_fetch();
            let ((sender, stop), repository, all) = (mpsc::channel(), repository.clone(), all.clone());
            let keep_up = move || {
                let mut pause = STAGGER * index;
                while stop.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    refresh(&repository, &all, SystemTime::now());
                    pause = repository.interval();
                }
            };
            match std::thread::Builder::new().name("git".into()).spawn(keep_up) {
                Ok(_) => self.threads.push(sender),
                Err(error) => log::error!("cannot start a thread to fetch from git: {error}"),
            }
        }
        self.followed = all;
    }
}

/// Fetches those of `wanted` that have not been tried since the time that `since` gives for their interval.
///
/// `all` are the repositories of the same kind that the config names.
pub fn refresh_all(
    wanted: &[Repository],
    all: &[Repository],
    since: impl Fn(Duration) -> SystemTime,
) -> Vec<Refreshed> {
    let first_like = |it: &Repository| wanted.iter().position(|other| other.folder() == it.folder());
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let start = |(index, repository): (usize, _)| {
            (first_like(repository) == Some(index)).then(|| {
                let since = since(Repository::interval(repository));
                std::thread::sleep(STAGGER * u32::from(index > 0));
                scope.spawn(move || refresh(repository, all, since))
            })
        };
        let threads: Vec<_> = wanted.iter().enumerate().map(start).collect();
        threads.into_iter().map(|thread| thread?.join().ok()).collect()
    });
    let outcome = |it| first_like(it).and_then(|index| outcomes[index].clone());
    wanted.iter().map(|it| outcome(it).unwrap_or_else(|| Refreshed::Stale("a bug in Brine".into()))).collect()
}

fn refresh(repository: &Repository, all: &[Repository], since: SystemTime) -> Refreshed {
    let outcome = repository.refresh(since);
    match &outcome {
        Refreshed::Changed => {
            log::info!("{} has changed", repository.label());
            let entries = all.iter().filter(|it| it.folder() == repository.folder());
            entries.filter_map(Repository::missing_base).for_each(|warning| log::warn!("{warning}"));
        }
        Refreshed::Unchanged => {}
        Refreshed::Stale(message) | Refreshed::NeverFetched(message) => log::warn!("{message}"),
    }
    if let Err(error) = repository.store.tidy(all) {
        log::warn!("cannot remove old files of git's: {error}");
    }
    outcome
}

/// For a masterless minion, which fetches when a job needs it: once in a `call`, and else at each interval.
pub fn refresh_for_job(wanted: &[Repository], all: &[Repository], is_call: bool) {
    static FIRST_NEED: std::sync::LazyLock<SystemTime> = std::sync::LazyLock::new(SystemTime::now);
    let since = |interval| if is_call { *FIRST_NEED } else { SystemTime::now() - interval };
    let due: Vec<_> = wanted.iter().filter(|it| !it.was_tried(since(it.interval()))).cloned().collect();
    refresh_all(&due, all, since);
}
