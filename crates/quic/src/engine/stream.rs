//! The two halves of a stream.

use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use quinn_proto::{FinishError, ReadError, StreamId, WriteError};
use tokio::task::coop::poll_proceed;

use super::Connection;
use super::connection::Wait;
use crate::LinkError;

/// Dropping it finishes the stream. What was written is still delivered.
pub(crate) struct SendStream {
    connection: Connection,
    id: StreamId,
}

/// Dropping it tells the peer to send no more.
pub(crate) struct RecvStream {
    connection: Connection,
    id: StreamId,
    is_finished: bool,
}

impl SendStream {
    pub(super) fn new(connection: Connection, id: StreamId) -> Self {
        Self { connection, id }
    }

    /// Streams with a higher one are sent first. The default is 0.
    pub fn set_priority(&self, priority: i32) {
        let _ = self.connection.shared().lock().protocol.send_stream(self.id).set_priority(priority);
    }

    /// Takes some bytes off the front.
    pub fn poll_write(&mut self, cx: &mut Context, bytes: &mut Bytes) -> Poll<Result<(), LinkError>> {
        self.connection.shared().prefetch();
        let mut state = self.connection.shared().lock();
        let written = match state.error {
            Some(_) => Err(WriteError::Blocked),
            None => state.protocol.send_stream(self.id).write_chunks(std::slice::from_mut(bytes)),
        };
        state.schedule();
        match written {
            Ok(_) => Poll::Ready(Ok(())),
            Err(WriteError::Blocked) => state.wait(Wait::Writable(self.id), cx).map_err(LinkError::from),
            Err(error) => Poll::Ready(Err(LinkError::failed(error))),
        }
    }

    pub async fn write_all(&mut self, mut bytes: Bytes) -> Result<(), LinkError> {
        while !bytes.is_empty() {
            poll_fn(|cx| self.poll_write(cx, &mut bytes)).await?;
        }
        Ok(())
    }

    /// Ends the stream. The future waits until the peer has all of it, or never will.
    pub fn finish(&mut self) -> impl Future<Output = ()> + use<> {
        self.end();
        let (connection, id) = (self.connection.clone(), self.id);
        async move {
            let is_over = |state: &mut super::connection::State| {
                (state.protocol.send_stream(id).stopped() != Ok(None)).then_some(())
            };
            let _ = connection.until(Wait::Writable(id), is_over).await;
        }
    }

    fn end(&mut self) {
        let mut state = self.connection.shared().lock();
        if state.error.is_none() {
            let mut stream = state.protocol.send_stream(self.id);
            if let Err(FinishError::Stopped(code)) = stream.finish() {
                let _ = stream.reset(code);
            }
            state.schedule();
        }
    }
}

impl Drop for SendStream {
    fn drop(&mut self) {
        self.end();
    }
}

impl RecvStream {
    pub(super) fn new(connection: Connection, id: StreamId) -> Self {
        Self { connection, id, is_finished: false }
    }

    /// `None` at the stream's end. What arrived before the connection's end can still be read.
    pub fn read(&mut self, max_bytes: usize) -> impl Future<Output = Result<Option<Bytes>, LinkError>> {
        poll_fn(move |cx| {
            // A peer that always has more must not keep other tasks waiting.
            let budget = ready!(poll_proceed(cx));
            let read = ready!(self.poll_read(cx, max_bytes));
            budget.made_progress();
            Poll::Ready(read)
        })
    }

    fn poll_read(&mut self, cx: &mut Context, max_bytes: usize) -> Poll<Result<Option<Bytes>, LinkError>> {
        if self.is_finished {
            return Poll::Ready(Ok(None));
        }
        let mut state = self.connection.shared().lock();
        let mut stream = state.protocol.recv_stream(self.id);
        let mut chunks = stream.read(true).map_err(LinkError::failed)?;
        let chunk = chunks.next(max_bytes);
        if chunks.finalize().should_transmit() {
            state.schedule();
        }
        match chunk {
            Ok(chunk) => {
                self.is_finished = chunk.is_none();
                Poll::Ready(Ok(chunk.map(|chunk| chunk.bytes)))
            }
            Err(ReadError::Blocked) => state.wait(Wait::Readable(self.id), cx).map_err(LinkError::from),
            Err(reset @ ReadError::Reset(_)) => Poll::Ready(Err(LinkError::Violation(reset.to_string()))),
        }
    }
}

impl Drop for RecvStream {
    fn drop(&mut self) {
        let mut state = self.connection.shared().lock();
        state.forget(Wait::Readable(self.id));
        if !self.is_finished && state.error.is_none() {
            let _ = state.protocol.recv_stream(self.id).stop(0_u32.into());
            state.schedule();
        }
    }
}
