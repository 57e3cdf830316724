//! Telling a damaged job cache from one that merely cannot be used now, and setting it aside.

use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use anyhow::Result;
use brine_proto::record::Unreadable;

/// Damage that we found ourselves.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Damaged(pub String);

/// Runs `open`. If the cache at `path` is damaged, it is renamed, that is logged, and `open` runs again.
pub(crate) fn open_or_set_aside<T>(path: &Path, open: impl Fn() -> Result<T>) -> Result<T> {
    let cause = match catch_unwind(AssertUnwindSafe(&open)) {
        Ok(Err(error)) if is_damage(&error) => format!("{error:#}"),
        Ok(opened) => return opened,
        // sled panics on some damage.
        Err(_) => "the database could not make sense of its files".into(),
    };
    let aside = (1..).map(|number| path.with_extension(format!("damaged-{number}"))).find(|it| !it.exists());
    let aside = aside.expect("the numbers do not run out");
    fs_err::rename(path, &aside)?;
    ::log::error!(
        "the job cache is damaged ({cause}). It has been set aside as {}, and an empty one takes its place. \
         The history and the queue of jobs issued here are lost. Keys are not affected, and minions send again \
         the returns that they hold. Remove that folder when you no longer need it",
        aside.display()
    );
    open()
}

/// A newer format, a full disk or a wrong permission is no reason to give up on what is there.
fn is_damage(error: &anyhow::Error) -> bool {
    let is_bad_data =
        |error: &io::Error| matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof);
    error.chain().any(|cause| match cause.downcast_ref() {
        Some(sled::Error::Io(error)) => is_bad_data(error),
        Some(_) => true,
        None => cause.is::<Damaged>() || matches!(cause.downcast_ref(), Some(Unreadable::Damaged(_))),
    })
}
