//! Lets those who want the same thing at the same time share the work.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::time::Instant;

use super::lock;

/// Results that nobody waits for are forgotten above this many.
const MAX_IDLE: usize = 256;

type Flight<T> = Arc<tokio::sync::Mutex<Option<(Instant, Result<T, String>)>>>;

pub(super) struct Flights<K, T>(Mutex<HashMap<K, Flight<T>>>);

impl<K, T> Default for Flights<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, T: Clone> Flights<K, T> {
    /// The result of work that began at `since` or later. `work` is given the last good one.
    pub async fn share<F: Future<Output = Result<T>>>(
        &self,
        key: K,
        since: Instant,
        work: impl FnOnce(Option<T>) -> F,
    ) -> Result<T> {
        self.share_if(key, since, |_| true, work).await
    }

    /// The same, where only some of the others' results will do.
    pub async fn share_if<F: Future<Output = Result<T>>>(
        &self,
        key: K,
        since: Instant,
        fits: impl Fn(&T) -> bool,
        work: impl FnOnce(Option<T>) -> F,
    ) -> Result<T> {
        let flight = {
            let mut flights = lock(&self.0);
            if flights.len() >= MAX_IDLE && flights.len() == flights.capacity() {
                flights.retain(|_, flight| Arc::strong_count(flight) > 1);
            }
            flights.entry(key).or_default().clone()
        };
        let mut last = flight.lock().await;
        let (_, result) = match last.as_ref().filter(|(began, it)| *began >= since && it.iter().all(&fits)) {
            Some(recent) => recent,
            None => {
                let (began, good) = (Instant::now(), last.as_ref().and_then(|(_, it)| it.clone().ok()));
                last.insert((began, work(good).await.map_err(|error| format!("{error:#}"))))
            }
        };
        result.clone().map_err(anyhow::Error::msg)
    }
}
