//! Why a link could not be made or has ended, in words for an operator.

use brine_proto::wire::Close;
use quinn_proto::{ConnectionError, TransportErrorCode};

/// TLS's `no_application_protocol` alert.
const NO_COMMON_PROTOCOL: u8 = 120;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("no answer: the relay is down, or UDP port {0} is blocked on the way to it")]
    NoAnswer(u16),
    #[error("it is not ready: it is waiting for its own certificate, or is busy")]
    NotReady,
    #[error("it went silent")]
    Silent,
    #[error("it has restarted")]
    Restarted,
    #[error("it speaks another wire version; upgrade the older of the two nodes")]
    OtherVersion,
    #[error("it closed the link: {reason}")]
    ClosedByPeer { code: u64, reason: String },
    #[error("this node closed the link")]
    ClosedByUs,
    /// The peer broke the protocol or a limit.
    #[error("{0}")]
    Violation(String),
    #[error("{0}")]
    Failed(String),
}

impl LinkError {
    pub fn is_closed_with(&self, close: Close) -> bool {
        matches!(self, Self::ClosedByPeer { code, .. } if *code == close as u64)
    }

    pub(crate) fn failed(error: impl Into<anyhow::Error>) -> Self {
        Self::Failed(format!("{:#}", error.into()))
    }
}

/// A peer's words, made safe for a log.
fn quoted(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).take(500).collect()
}

impl From<ConnectionError> for LinkError {
    fn from(error: ConnectionError) -> Self {
        match error {
            ConnectionError::TimedOut => Self::Silent,
            ConnectionError::Reset => Self::Restarted,
            ConnectionError::LocallyClosed => Self::ClosedByUs,
            ConnectionError::ApplicationClosed(close) => Self::ClosedByPeer {
                code: close.error_code.into(),
                reason: quoted(&String::from_utf8_lossy(&close.reason)),
            },
            ConnectionError::ConnectionClosed(close) => match close.error_code {
                TransportErrorCode::CONNECTION_REFUSED => Self::NotReady,
                code if code == TransportErrorCode::crypto(NO_COMMON_PROTOCOL) => Self::OtherVersion,
                _ => Self::Failed(format!("it refused us: {}", quoted(&close.to_string()))),
            },
            ConnectionError::TransportError(error)
                if error.code == TransportErrorCode::crypto(NO_COMMON_PROTOCOL) =>
            {
                Self::OtherVersion
            }
            ConnectionError::TransportError(error) => {
                Self::Failed(quoted(error.reason.trim_start_matches("unexpected error: ")))
            }
            other => Self::failed(other),
        }
    }
}
