//! Whoever has made a request, and the way back to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use brine_proto::Outcome;
use brine_proto::local::{Progress, Response};
use tokio::sync::mpsc;

use crate::access::Rights;
use crate::reactor::Chain;

/// Returns that wait for a command line which is not reading. Beyond it, they are only in the job cache.
const MAX_CLIENT_BACKLOG_BYTES: usize = 1 << 30;

/// Whoever asked: the command line, or a runner on its behalf. Dropping every clone ends the answer.
#[derive(Clone)]
pub struct Client {
    pub user: String,
    /// `None`: all.
    pub rights: Option<Arc<Rights>>,
    /// It has come in by `publisher_acl` or `external_auth`, whatever its rights are by now.
    pub is_by_acl: bool,
    /// Otherwise the jobs of a user of that name are not its own.
    pub is_name_proven: bool,
    /// The reactions that have led to the request.
    pub chain: Option<Arc<Chain>>,
    responses: mpsc::UnboundedSender<(Response, usize)>,
    backlog_bytes: Arc<AtomicUsize>,
    /// Shared with its deputies.
    was_denied: Arc<AtomicBool>,
}

pub struct Responses {
    queue: mpsc::UnboundedReceiver<(Response, usize)>,
    backlog_bytes: Arc<AtomicUsize>,
    was_denied: Arc<AtomicBool>,
}

impl Client {
    pub fn new(user: String) -> (Self, Responses) {
        let ((responses, queue), backlog_bytes) = (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
        let was_denied = Arc::<AtomicBool>::default();
        (
            Self {
                user,
                rights: None,
                is_by_acl: false,
                is_name_proven: true,
                chain: None,
                was_denied: was_denied.clone(),
                responses,
                backlog_bytes: backlog_bytes.clone(),
            },
            Responses { queue, backlog_bytes, was_denied },
        )
    }

    /// For a request on this one's behalf, whose answers go elsewhere.
    pub fn deputy(&self) -> (Self, Responses) {
        let (Self { responses, backlog_bytes, .. }, answers) = Self::new(String::new());
        (Self { responses, backlog_bytes, ..self.clone() }, answers)
    }

    pub fn send(&self, response: Response) {
        let size = |(_, progress): &(u32, Progress)| match progress {
            Progress::Ended(Outcome::Returned(result)) => result.data.len(),
            _ => 0,
        };
        let bytes = if let Response::Progress(news) = &response { news.iter().map(size).sum() } else { 0 };
        self.send_weighing(response, bytes);
    }

    /// The response counts for `bytes` of the backlog until it is read.
    pub fn send_weighing(&self, response: Response, bytes: usize) {
        self.backlog_bytes.fetch_add(bytes, Ordering::Relaxed);
        let _ = self.responses.send((response, bytes));
    }

    pub fn fail(&self, message: impl Into<String>) {
        self.send(Response::Error { message: message.into(), usage: false });
    }

    /// The request itself was wrong.
    pub fn refuse(&self, message: impl Into<String>) {
        self.send(Response::Error { message: message.into(), usage: true });
    }

    pub fn note_denial(&self) {
        self.was_denied.store(true, Ordering::Relaxed);
    }

    pub fn has_hung_up(&self) -> bool {
        self.responses.is_closed()
    }

    pub async fn hangs_up(&self) {
        self.responses.closed().await
    }

    pub fn backlog_bytes(&self) -> usize {
        self.backlog_bytes.load(Ordering::Relaxed)
    }

    pub fn is_too_slow(&self) -> bool {
        self.backlog_bytes() > MAX_CLIENT_BACKLOG_BYTES
    }
}

impl Responses {
    /// Whether an error came of a lack of rights.
    pub fn was_denied(&self) -> bool {
        self.was_denied.load(Ordering::Relaxed)
    }

    pub async fn next(&mut self) -> Option<Response> {
        let (response, bytes) = self.queue.recv().await?;
        self.backlog_bytes.fetch_sub(bytes, Ordering::Relaxed);
        Some(response)
    }
}
