/// Why a target selects nothing at all.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the target is empty; use '*' for every minion")]
    Empty,
    #[error("invalid compound target: {0}")]
    Syntax(String),
    #[error("{0} targets are not supported; target by id, grain, pillar, address, nodegroup or site")]
    Unsupported(&'static str),
    #[error("{pattern} is not a valid regular expression: {reason}")]
    Regex { pattern: String, reason: String },
    #[error("the target {target} has no value; write it as NAME{delimiter}VALUE")]
    GrainWithoutValue { target: String, delimiter: String },
    #[error("the grain delimiter is empty; the default is ':'")]
    EmptyDelimiter,
    #[error("{text} is not an IP address or network: {reason}")]
    Network { text: String, reason: String },
    #[error("there is no nodegroup {0}; define it under `nodegroups` in the master's config")]
    UnknownNodegroup(String),
    #[error("nodegroup {0} contains itself")]
    NodegroupCycle(String),
    #[error("in nodegroup {name}: {cause}")]
    InNodegroup { name: String, cause: Box<Error> },
    #[error("{0}")]
    MalformedNodegroups(String),
    #[error("the target is too large: the limit is {limit} {unit}")]
    TooLarge { limit: usize, unit: &'static str },
    #[error("{0} needs too much backtracking; simplify the pattern")]
    Backtracking(String),
}

impl Error {
    pub(crate) fn check_limit(size: usize, limit: usize, unit: &'static str) -> Result<(), Self> {
        if size > limit { Err(Self::TooLarge { limit, unit }) } else { Ok(()) }
    }
}

/// Quotes the operator's text for a message, and keeps it short.
pub(crate) fn quote(text: &str) -> String {
    const MAX_QUOTED_CHARS: usize = 80;
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}
