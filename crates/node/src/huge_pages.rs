//! Huge pages for a large heap. A job touches a little of every link's state, and with small pages finding that
//! memory takes a quarter of a relay's time.

use std::ops::Range;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(1);
const PAGE_BYTES: usize = 2 << 20;
/// A smaller heap is left alone, as is the start of any: there the pages' unused parts would count.
const LEAST_HEAP_BYTES: usize = 32 << 20;
/// Linux has it from 6.1 on, and older kernels refuse it.
const MADV_COLLAPSE: libc::c_int = 25;
const SETTING: &str = "/sys/kernel/mm/transparent_hugepage/enabled";

/// Follows the heap of the main thread, where the links live.
pub struct HugePages {
    /// The part that has been given huge pages. `None` if the host has them turned off.
    done: Option<Range<usize>>,
}

impl Default for HugePages {
    fn default() -> Self {
        let is_allowed = std::fs::read_to_string(SETTING).is_ok_and(|it| !it.contains("[never]"));
        let start = heap_end().next_multiple_of(PAGE_BYTES);
        Self { done: is_allowed.then_some(start..start) }
    }
}

impl HugePages {
    /// The work of moving what the heap has gained since the last call, if there is any. It may block.
    pub fn gained(&mut self) -> Option<impl FnOnce() + Send + use<>> {
        let (done, end) = (self.done.as_mut()?, heap_end() / PAGE_BYTES * PAGE_BYTES);
        if end < done.start + LEAST_HEAP_BYTES {
            done.end = done.end.min(end).max(done.start);
            return None;
        }
        let gained = std::mem::replace(&mut done.end, end)..end;
        (!gained.is_empty()).then_some(move || {
            for page in gained.step_by(PAGE_BYTES) {
                // SAFETY: it changes no content, and fails for a range that is no longer mapped.
                unsafe { libc::madvise(page as *mut libc::c_void, PAGE_BYTES, MADV_COLLAPSE) };
            }
        })
    }
}

/// For a process with many links. It never ends.
pub fn keep_huge_pages() -> impl Future<Output = ()> {
    let mut pages = HugePages::default();
    async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            if let Some(work) = pages.gained() {
                let _ = tokio::task::spawn_blocking(work).await;
            }
        }
    }
}

fn heap_end() -> usize {
    // SAFETY: with no increment it only reads.
    unsafe { libc::sbrk(0) as usize }
}
