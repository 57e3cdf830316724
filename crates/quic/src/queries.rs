//! Queries for files and pillar. Each has a stream of its own, so that a large file delays no job.

use brine_proto::files::{Answer, Query};
use brine_proto::frame;
use bytes::Bytes;

use crate::engine::{Connection, RecvStream, SendStream};
use crate::reader::Reader;
use crate::{Budget, LinkError};

/// Grains, and pillar from the command line.
const MAX_QUERY_BYTES: usize = 20 << 20;
/// A catalogue of a million files.
const MAX_ANSWER_BYTES: usize = 512 << 20;
const COMPRESS_ABOVE_BYTES: usize = 16 << 10;
/// Below control messages and reports.
const PRIORITY: i32 = -2;

/// Either end of a link's queries. It does not keep the link open.
#[derive(Clone)]
pub struct Queries(pub(crate) Connection);

/// The child's end of one query.
pub struct Answers(Reader<'static>);

/// The parent's end of one query.
pub struct Inquiry(SendStream, Option<RecvStream>);

impl Queries {
    pub async fn ask(&self, query: &Query) -> Result<Answers, LinkError> {
        let (mut output, input) = self.0.open_bi().await?;
        output.set_priority(PRIORITY);
        output.write_all(frame::encode(query, COMPRESS_ABOVE_BYTES).into()).await?;
        Ok(Answers(Reader::new(input, MAX_ANSWER_BYTES, None, None)))
    }

    /// `None` once the link has ended.
    pub async fn next(&self) -> Option<Inquiry> {
        let (output, input) = self.0.accept_bi().await.ok()?;
        output.set_priority(PRIORITY);
        Some(Inquiry(output, Some(input)))
    }

    pub fn stream_frames_received(&self) -> u64 {
        self.0.read(|it| it.stats().frame_rx.stream)
    }

    pub fn is_closed(&self) -> bool {
        self.0.has_ended()
    }
}

impl Answers {
    pub async fn next(&mut self) -> Result<Answer, LinkError> {
        let answer = self.0.next().await?.map(|(answer, _)| answer);
        answer.ok_or_else(|| LinkError::Failed("the query was dropped".into()))
    }

    /// What follows [`Answer::Content`].
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, LinkError> {
        self.0.chunk().await
    }
}

impl Inquiry {
    /// Keep the hold while the query is handled.
    pub async fn query(&mut self, budget: &Budget) -> Result<Option<(Query, crate::Hold)>, LinkError> {
        let Some(input) = self.1.take() else { return Ok(None) };
        Reader::new(input, MAX_QUERY_BYTES, Some(budget), None).next().await
    }

    pub async fn answer(&mut self, answer: &Answer) -> Result<(), LinkError> {
        self.send(frame::encode(answer, COMPRESS_ABOVE_BYTES).into()).await
    }

    pub async fn send(&mut self, bytes: Bytes) -> Result<(), LinkError> {
        self.0.write_all(bytes).await
    }
}
