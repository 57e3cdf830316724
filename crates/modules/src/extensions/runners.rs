//! Users' `_runners`, for a relay.

use brine_proto::{Job, Work};
use brine_value::{Map, Value};

use super::files::Folders;
use super::{Kind, outside_a_job};
use crate::error::Error;
use crate::function::Context;
use crate::{Host, JobControl};

/// Whether [`run_runner`] is worth a thread. It only lists folders.
pub fn may_have_runner(host: &Host, name: &str, is_native: bool) -> bool {
    let files = Folders(&host.settings()).files(Kind::Runners);
    files.iter().any(|file| !is_native || name.split('.').next() == Some(&file.stem))
}

/// Gives the return and retcode of the job's one call, or `None` if no extension has that name. It blocks.
///
/// `native` names the relay's own runners, which the runner finds in `__salt__` too.
pub fn run_runner(
    host: &Host,
    job: &Job,
    control: &JobControl,
    native: Vec<&'static str>,
) -> Option<(Value, i32)> {
    let Work::Single(call) = &job.work else { return None };
    let cx = &mut Context::new(host, job, control);
    cx.extensions.native_runners.replace(native);
    let runner = match cx.extension(Kind::Runners, &call.function) {
        Ok(runner) => runner,
        Err(reason) => return reason.map(|reason| (reason.into(), 1)),
    };
    let publication = brine_value::map! { "jid" => job.jid.to_string(), "user" => job.user.as_str() };
    Some(runner.call(cx, &call.args, &call.kwargs, publication).unwrap_or_else(|error| {
        let message = match error {
            Error::Signature(text) => {
                format!(
                    "\nPassed invalid arguments: {text}\n\nUsage:\n{}",
                    runner.doc().as_str().unwrap_or_default()
                )
            }
            error => format!("Exception occurred in runner {}: {}", runner.name, error.into_text()),
        };
        (message.into(), 1)
    }))
}

/// It blocks.
pub fn runner_docs(host: &Host) -> Map {
    let runners = outside_a_job(host, "doc.runner", |cx| cx.all_extensions(Kind::Runners));
    runners.into_iter().map(|(name, runner)| (name, runner.doc())).collect()
}
