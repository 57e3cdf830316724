//! Runs a job's calls, and turns what they give into Salt's return and retcode.

use std::panic::{AssertUnwindSafe, catch_unwind};

use brine_proto::{Call, Job, Return, Work};
use brine_value::{Map, Value};
use nix::sys::signal::Signal;

use crate::error::Error;
use crate::extensions::returners::{self, LateReturners};
use crate::extensions::{self, Kind};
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

/// Whether there is a native function of this name.
pub fn has_function(name: &str) -> bool {
    Function::named(name).is_some()
}

/// Of native functions alone. The daemon asks [`Host::traits`].
pub fn traits(work: &Work) -> Traits {
    let effects = work.calls().iter().filter_map(|call| Function::named(&call.function));
    let effect = effects.map(|function| function.effect).max().unwrap_or(Effect::Instant);
    Traits { read_only: effect <= Effect::Reads, instant: effect == Effect::Instant }
}

impl Host {
    /// Python may block, and may change anything.
    pub fn traits(&self, work: &Work) -> Traits {
        let settings = self.settings();
        if work.calls().iter().any(|call| self.extensions.may_answer(&settings, &call.function)) {
            return Traits { read_only: false, instant: false };
        }
        let native = traits(work);
        Traits { instant: native.instant && returners::of(&settings, work).is_empty(), ..native }
    }
}

/// Runs the job on this thread. The return is at most 64 KiB larger than `max_output_bytes`.
pub fn run(host: &Host, job: &Job, control: &JobControl) -> Return {
    let (result, late) = run_promptly(host, job, control);
    late.run(host, job, &result);
    result
}

/// The same for a caller that passes the return on before it waits for any returner.
pub fn run_promptly(host: &Host, job: &Job, control: &JobControl) -> (Return, LateReturners) {
    let mut cx = Context::new(host, job, control);
    extensions::grains::prepare_call(&mut cx);
    let result = run_work(&mut cx);
    let late = returners::queue(&cx, &result);
    if let Some(unit) = control.unit_to_restart.get() {
        // The job's own control would end the command if the job has been signalled since.
        crate::service::restart_own_unit(&Context::new(host, job, &JobControl::default()), unit);
    }
    (result, late)
}

/// For a job that is [`Traits::instant`]. It runs no extension, even one that has come since.
pub fn run_instant(host: &Host, job: &Job) -> Return {
    let control = JobControl::default();
    let mut cx = Context::new(host, job, &control);
    cx.extensions.is_off.set(true);
    run_work(&mut cx)
}

fn run_work(cx: &mut Context) -> Return {
    let job = cx.job;
    let max_bytes = cx.max_output_bytes.saturating_add(MAX_OVERHEAD_BYTES);
    let (value, retcode) = match &job.work {
        Work::Single(call) => run_call(cx, call),
        Work::Multiple(calls) => run_calls(cx, calls),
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
    cx.retcode = 0;
    let outcome = catch_unwind(AssertUnwindSafe(|| dispatch(cx, call))).unwrap_or_else(|_| {
        let error = Error::Exception("a bug in Brine; the minion's stderr says where".into());
        Err(error.into_message(&call.function, "").into())
    });
    stopped(cx.control).unwrap_or_else(|| match outcome {
        Ok((value, 0)) if reports_failure(&value) => (value, 1),
        Ok(returned) => returned,
        Err(message) => (message, 1),
    })
}

/// Gives the return and retcode, or what stands for them.
fn dispatch(cx: &mut Context, call: &Call) -> Result<(Value, i32), Value> {
    let (name, args, kwargs) = (&call.function, &call.args, &call.own_keywords());
    match (cx.extension(Kind::Modules, name), cx.function(name)) {
        (Ok(extension), _) => extension
            .call(cx, args, kwargs, cx.publication(cx.job))
            .map_err(|error| error.into_message(name, extension.doc().as_str().unwrap_or_default()).into()),
        (Err(None), Some(function)) => match function.call(cx, args, kwargs) {
            Ok(value) => Ok((value, cx.retcode)),
            Err(error) => Err(error.into_message(name, &function.doc()).into()),
        },
        (Err(Some(reason)), _) => Err(reason.into()),
        (Err(None), None) => Err(unavailable(cx, name)),
    }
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
    let mut docs = sys::docs_beginning(cx, name);
    if docs.is_empty() {
        return message.into();
    }
    docs.set(name, message);
    docs.into()
}
