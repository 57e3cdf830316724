//! Reactions that lead to further reactions, through the jobs and events that they cause.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use brine_proto::JobId;

/// Reactions in a row.
const MAX_LENGTH: usize = 16;
/// Reactions of a file to what it has itself caused, from one first event. A loop may widen as it goes.
const MAX_REPEATS: usize = 1000;
/// Jobs whose chain is remembered.
const MAX_JOBS: usize = 100_000;

/// One reaction, and those before it.
pub struct Chain {
    files: Vec<String>,
    before: Option<Arc<Chain>>,
    length: usize,
    shared: Arc<Shared>,
}

/// By all that comes of one first event.
#[derive(Default)]
struct Shared {
    repeats: AtomicUsize,
    has_been_stopped: AtomicBool,
}

impl Chain {
    /// The error lists the files that have led here, oldest first.
    pub fn extend(before: Option<Arc<Self>>, files: Vec<String>) -> Result<Arc<Self>, Vec<String>> {
        let earlier = || std::iter::successors(before.as_deref(), |chain| chain.before.as_deref());
        let (length, shared) =
            before.as_ref().map(|chain| (chain.length, chain.shared.clone())).unwrap_or_default();
        let is_repeat = earlier().any(|chain| chain.files.iter().any(|file| files.contains(file)));
        if length >= MAX_LENGTH
            || (is_repeat && shared.repeats.fetch_add(1, Ordering::Relaxed) >= MAX_REPEATS)
        {
            let mut path: Vec<_> = earlier().flat_map(|chain| chain.files.clone()).collect();
            path.reverse();
            path.dedup();
            return Err(path);
        }
        Ok(Arc::new(Self { files, before, length: length + 1, shared }))
    }

    /// True only once for all that comes of one first event.
    pub fn is_first_stop(&self) -> bool {
        !self.shared.has_been_stopped.swap(true, Ordering::Relaxed)
    }

    pub fn with_one_left(&self) -> Arc<Self> {
        Arc::new(Self {
            files: Vec::new(),
            before: None,
            length: MAX_LENGTH - 1,
            shared: self.shared.clone(),
        })
    }
}

#[derive(Default)]
pub struct Chains(BTreeMap<JobId, Arc<Chain>>);

impl Chains {
    pub fn of(&self, jid: JobId) -> Option<Arc<Chain>> {
        self.0.get(&jid).cloned()
    }

    pub fn insert(&mut self, jid: JobId, chain: Arc<Chain>) {
        self.0.insert(jid, chain);
        if self.0.len() > MAX_JOBS {
            self.0.pop_first();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reactions(width: usize, file_at: impl Fn(usize) -> String) -> usize {
        let (mut open, mut count) = (vec![(None, 0)], 0);
        while let Some((before, depth)) = open.pop() {
            if let Ok(chain) = Chain::extend(before, vec![file_at(depth)]) {
                count += 1;
                open.extend(vec![(Some(chain), depth + 1); if depth < 2 || width < 100 { width } else { 0 }]);
            }
        }
        count
    }

    #[test]
    fn a_loop_ends_however_it_widens_and_a_wide_chain_is_no_loop() {
        assert_eq!(reactions(1, |_| "a".into()), MAX_LENGTH);
        assert_eq!(reactions(10, |depth| (depth % 2).to_string()), 1 + 10 + MAX_REPEATS);
        assert_eq!(reactions(100, |depth| depth.to_string()), 1 + 100 + 10_000);
    }
}
