//! Doing the same for several hosts, a few at a time.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;

use crate::Cloud;

const DEFAULT_THREADS: u64 = 10;
const MAX_THREADS: u64 = 1000;

impl Cloud<'_> {
    /// The results are in the order of the items.
    pub(crate) fn each<T: Sync, R: Send + Sync>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> R + Sync,
    ) -> Result<Vec<R>> {
        if !self.is_parallel {
            return Ok(items.iter().map(work).collect());
        }
        let threads = self.config.main.count("pool_size", MAX_THREADS)?.unwrap_or(DEFAULT_THREADS);
        let (next, results) = (AtomicUsize::new(0), Vec::from_iter(items.iter().map(|_| OnceLock::new())));
        std::thread::scope(|scope| {
            for _ in 0..items.len().min(threads as usize) {
                scope.spawn(|| {
                    let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                    for index in indices.take_while(|index| *index < items.len()) {
                        results[index].get_or_init(|| work(&items[index]));
                    }
                });
            }
        });
        Ok(results.into_iter().filter_map(OnceLock::into_inner).collect())
    }
}
