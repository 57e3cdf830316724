//! Writing frames to a stream without waiting.
//!
//! Nearly every frame fits the stream's window and is written on the spot. A channel and a task in between
//! would cost more than the write, since with thousands of links each of them is cold in the CPU's cache.

use std::collections::VecDeque;
use std::future::poll_fn;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;

use crate::engine::SendStream;

const FINISH_POLL: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(crate) struct Writer(Arc<Mutex<State>>);

struct State {
    stream: SendStream,
    /// While this has anything, one task is writing it.
    backlog: VecDeque<Bytes>,
    backlog_bytes: usize,
}

impl Writer {
    pub fn new(stream: SendStream) -> Self {
        Self(Arc::new(Mutex::new(State { stream, backlog: VecDeque::new(), backlog_bytes: 0 })))
    }

    /// Returns how much was waiting ahead of it. If the stream has failed, the link's reader says so.
    pub fn write(&self, frame: Vec<u8>) -> usize {
        let mut state = self.state();
        let (ahead, mut frame) = (state.backlog_bytes, Bytes::from(frame));
        if state.backlog.is_empty() {
            let written = state.stream.poll_write(&mut Context::from_waker(Waker::noop()), &mut frame);
            if frame.is_empty() || matches!(written, Poll::Ready(Err(_))) {
                return ahead;
            }
            let writer = self.clone();
            tokio::spawn(poll_fn(move |cx| writer.state().poll_backlog(cx)));
        }
        state.backlog_bytes += frame.len();
        state.backlog.push_back(frame);
        ahead
    }

    pub fn backlog_bytes(&self) -> usize {
        self.state().backlog_bytes
    }

    /// Ends the stream, and waits until the peer has all of it.
    pub async fn finish(&self) {
        while self.backlog_bytes() > 0 {
            tokio::time::sleep(FINISH_POLL).await;
        }
        let received = self.state().stream.finish();
        received.await;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn poll_backlog(&mut self, cx: &mut Context) -> Poll<()> {
        while let Some(frame) = self.backlog.front_mut() {
            let before = frame.len();
            let Ok(()) = ready!(self.stream.poll_write(cx, frame)) else { break };
            self.backlog_bytes -= before - frame.len();
            self.backlog.pop_front_if(|frame| frame.is_empty());
        }
        (self.backlog, self.backlog_bytes) = Default::default();
        Poll::Ready(())
    }
}
