//! The outcome of a change that a program may refuse.

use brine_value::Value;

use crate::error::{Error, Result};
use crate::process::Output;

/// Holds the program's complaint. Functions give only True or False, as in Salt; states give the reason too.
#[must_use]
pub struct Attempt(Option<String>);

impl Attempt {
    pub const DONE: Self = Self(None);

    pub fn refused(reason: impl Into<String>) -> Self {
        Self(Some(reason.into()))
    }

    pub fn checked(self) -> Result<()> {
        self.0.map_or(Ok(()), |complaint| Err(Error::Execution(complaint)))
    }
}

impl From<Output> for Attempt {
    fn from(output: Output) -> Self {
        Self(output.complaint())
    }
}

impl From<Attempt> for Value {
    fn from(attempt: Attempt) -> Self {
        attempt.0.inspect(|complaint| log::warn!("{complaint}")).is_none().into()
    }
}

/// The options whose condition holds.
pub fn flags<const N: usize>(choices: [(bool, &str); N]) -> Vec<String> {
    choices.into_iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| flag.to_owned()).collect()
}
