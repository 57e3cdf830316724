//! What carries one connection's traffic while a call blocks on it.

use std::time::Duration;

use anyhow::{Result, anyhow};

/// It may be dropped on any thread.
pub struct Runtime(Option<tokio::runtime::Runtime>);

impl Runtime {
    pub fn new() -> Result<Self> {
        Ok(Self(Some(tokio::runtime::Builder::new_current_thread().enable_all().build()?)))
    }

    pub fn run_within<T>(&self, limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
        let runtime = self.0.as_ref().expect("it is taken only by the drop");
        let done = runtime.block_on(async { tokio::time::timeout(limit, work).await });
        done.map_err(|_| anyhow!("no answer in {} s", limit.as_secs()))?
    }
}

/// A plain drop would panic on a thread that runs async code, and wait for a look-up of a name that hangs.
impl Drop for Runtime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}
