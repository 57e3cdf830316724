//! What a line of the log can say.

use std::cell::RefCell;

use brine_proto::{JobId, NodeId};
use log::{Level, Record};

pub(super) struct Entry<'a> {
    pub time: jiff::Timestamp,
    pub level: Level,
    /// The Rust module that wrote it.
    pub name: &'a str,
    pub path: &'a str,
    pub line: u32,
    pub message: String,
    pub subject: Option<Subject>,
}

/// What a thread is working on.
#[derive(Clone)]
pub enum Subject {
    Job(JobId),
    /// Its pillar, at a relay.
    Minion(NodeId),
}

thread_local! {
    static SUBJECT: RefCell<Option<Subject>> = const { RefCell::new(None) };
}

/// All that `work` logs on this thread names `subject`.
pub fn about<T>(subject: Subject, work: impl FnOnce() -> T) -> T {
    /// The thread may go on to other work even after a panic.
    struct Restore(Option<Subject>);

    impl Drop for Restore {
        fn drop(&mut self) {
            SUBJECT.set(self.0.take());
        }
    }

    let _restore = Restore(SUBJECT.replace(Some(subject)));
    work()
}

impl<'a> Entry<'a> {
    pub fn new(record: &Record<'a>) -> Self {
        Self {
            level: record.level(),
            name: record.target(),
            path: record.file().unwrap_or_default(),
            line: record.line().unwrap_or_default(),
            message: record.args().to_string(),
            ..Self::error("")
        }
    }

    pub fn error(message: &str) -> Self {
        Self {
            time: jiff::Timestamp::now(),
            level: Level::Error,
            name: "brine",
            path: "",
            line: 0,
            message: message.to_owned(),
            // A thread that is ending has none.
            subject: SUBJECT.try_with(|subject| subject.borrow().clone()).ok().flatten(),
        }
    }

    /// Salt's name and number for the level.
    pub fn salt_level(&self) -> (&'static str, u32) {
        match self.level {
            Level::Error => ("ERROR", 40),
            Level::Warn => ("WARNING", 30),
            Level::Info => ("INFO", 20),
            Level::Debug => ("DEBUG", 10),
            Level::Trace => ("TRACE", 5),
        }
    }
}
