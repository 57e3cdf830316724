//! How a function fails.

use std::{fmt, io};

pub type Result<T> = std::result::Result<T, Error>;

/// One variant for each way in which a stock minion words a failure, since scripts match on those words.
#[derive(Debug)]
pub enum Error {
    /// The work could not be done: Salt's `CommandExecutionError`.
    Execution(String),
    /// An argument has a bad value: Salt's `SaltInvocationError`.
    Invocation(String),
    /// The arguments do not fit the signature: Python's `TypeError`.
    Signature(String),
    /// Anything else.
    Exception(String),
}

impl Error {
    /// The return of a call to the function `name` that failed so.
    pub fn into_message(self, name: &str, doc: &str) -> String {
        match self {
            Self::Execution(text) => format!("ERROR: {text}"),
            Self::Invocation(text) => format!("ERROR executing '{name}': {text}"),
            Self::Signature(text) => {
                format!("Passed invalid arguments to {name}: {text}\n\n{doc}")
            }
            Self::Exception(text) => format!("The minion function caused an exception: {text}"),
        }
    }

    pub fn into_text(self) -> String {
        let (Self::Execution(text) | Self::Invocation(text) | Self::Signature(text) | Self::Exception(text)) =
            self;
        text
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Execution(text) | Self::Invocation(text) | Self::Signature(text) | Self::Exception(text)) =
            self;
        formatter.write_str(text)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Execution(error.to_string())
    }
}
