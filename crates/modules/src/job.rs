//! Runs a job's calls, and turns what they give into Salt's return and retcode.

use std::panic::{AssertUnwindSafe, catch_unwind};

use brine_proto::{Call, Job, Return, Work};
use brine_value::{Map, Value};
use nix::sys::signal::Signal;

use crate::error::Error;
use crate::function::{Context, Effect, Function};
use crate::limit::{self, MAX_OVERHEAD_BYTES};
use crate::{Host, JobControl, sys};

/// What the daemon may assume about some work before it runs.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Traits {
    /// Harmless to run twice.
    pub read_only: bool,
    /// Never blocks, and takes microseconds once the grains are cached.
    pub instant: bool,
}

pub fn traits(work: &Work) -> Traits {
    let effects = work.calls().iter().filter_map(|call| Function::named(&call.function));
    let effect = effects.map(|function| function.effect).max().unwrap_or(Effect::Instant);
    Traits { read_only: effect <= Effect::Reads, instant: effect == Effect::Instant }
}

/// Runs the job on this thread. The return is at most 64 KiB larger than `max_output_bytes`.
pub fn run(host: &Host, job: &Job, control: &JobControl) -> Return {
    let mut cx = Context::new(host, job, control);
    let max_bytes = cx.max_output_bytes.saturating_add(MAX_OVERHEAD_BYTES);
    let (value, retcode) = match &job.work {
        Work::Single(call) => run_call(&mut cx, call),
        Work::Multiple(calls) => run_calls(&mut cx, calls),
    };
    limit::pack(&value, retcode, max_bytes)
}

/// The calls share the output cap, and the first that fails gives the retcode.
fn run_calls(cx: &mut Context, calls: &[Call]) -> (Value, i32) {
    let mut room = cx.max_output_bytes.saturating_add(MAX_OVERHEAD_BYTES / 2);
    let mut values = Vec::new();
    let mut first_failure = None;
    for call in calls {
        let (value, retcode) = run_call(cx, call);
        // The floor spares a short return that follows a huge one.
        let packed = limit::pack(&value, retcode, room.max(MAX_OVERHEAD_BYTES / 16));
        room = room.saturating_sub(packed.data.len());
        cx.max_output_bytes = cx.max_output_bytes.saturating_sub(packed.data.len());
        first_failure = first_failure.or((packed.retcode != 0).then_some(packed.retcode));
        values.push(packed.value());
    }
    let value = if cx.settings.flag("multifunc_ordered") {
        Value::List(values)
    } else {
        calls.iter().map(|call| call.function.as_str()).zip(values).collect::<Map>().into()
    };
    (value, first_failure.unwrap_or(0))
}

fn run_call(cx: &mut Context, call: &Call) -> (Value, i32) {
    if let Some(stopped) = stopped(cx.control) {
        return stopped;
    }
    let Some(function) = cx.function(&call.function) else {
        return (unavailable(cx, &call.function), 1);
    };
    cx.retcode = 0;
    let result = catch_unwind(AssertUnwindSafe(|| function.call(cx, &call.args, &call.kwargs)))
        .unwrap_or_else(|_| Err(Error::Exception("a bug in Brine; the minion's stderr says where".into())));
    stopped(cx.control).unwrap_or_else(|| match result {
        Ok(value) if cx.retcode == 0 && reports_failure(&value) => (value, 1),
        Ok(value) => (value, cx.retcode),
        Err(error) => (error.into_message(function).into(), 1),
    })
}

/// The return of a job that a signal has ended, with the retcode that a shell would give.
fn stopped(control: &JobControl) -> Option<(Value, i32)> {
    let signal = control.stopped_by()?;
    let name = Signal::try_from(signal).map_or("unknown", Signal::as_str);
    Some((format!("ERROR: The job was stopped by signal {signal} ({name})").into(), 128 + signal))
}

fn reports_failure(value: &Value) -> bool {
    let is_false =
        |key| value.as_map().and_then(|map| map.get_str(key)).is_some_and(|flag| !flag.is_truthy());
    is_false("result") || is_false("success")
}

/// As in Salt, a name that begins other names brings their docs along.
fn unavailable(cx: &Context, name: &str) -> Value {
    let message = format!("'{name}' is not available.");
    let mut docs = sys::docs(cx.functions().filter(|function| function.name.starts_with(name)));
    if docs.is_empty() {
        return message.into();
    }
    docs.set(name, message);
    docs.into()
}
