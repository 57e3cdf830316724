//! The job's states and functions, as the engine wants them.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::Scope;
use std::time::Duration;

use brine_state::{Call, Chunk, Host, Parameters, Work};
use brine_target::Glob;
use brine_value::{Map, Value, map};
use nix::sys::stat::{Mode, umask};

use super::request::{Run, Setting};
use crate::control::Deadline;
use crate::error::{Error, Result};
use crate::extensions::{self, Kind};
use crate::function::{Context, Report, State};

/// A `parallel` state may render templates, as a job does.
const STACK_BYTES: usize = 16 << 20;

impl Run<'_> {
    /// Returns when all that `body` started in the background has ended.
    pub fn with_host<T>(&mut self, chunks: &[Chunk], body: impl FnOnce(&mut dyn Host) -> T) -> T {
        let Self { cx, setting, .. } = self;
        cx.lowstate = Arc::new(chunks.iter().map(|chunk| chunk.0.clone()).collect());
        std::thread::scope(|scope| body(&mut Minion { cx, setting, scope }))
    }
}

struct Minion<'a, 'job, 'scope, 'env> {
    cx: &'a mut Context<'job>,
    setting: &'scope Setting,
    scope: &'scope Scope<'scope, 'env>,
}

impl<'job: 'scope, 'scope> Host for Minion<'_, 'job, 'scope, '_> {
    fn parameters(&self, function: &str) -> Option<Parameters> {
        let extension = self.cx.extension(Kind::States, function).ok().map(|extension| extension.signature());
        let signature = extension.or_else(|| Some(state(function)?.signature()))?;
        Some(Parameters {
            names: signature.names().collect(),
            required: signature.required().collect(),
            takes_others: signature.takes_keywords(),
        })
    }

    fn why_missing(&self, function: &str) -> Option<String> {
        self.cx.extension(Kind::States, function).err()?
    }

    fn state_functions(&self) -> Vec<&'static str> {
        State::all_states().map(|state| state.name).collect()
    }

    fn apply(&mut self, call: Call) -> Map {
        let was_test = std::mem::replace(&mut self.cx.is_test, call.is_test);
        self.cx.saltenv = Some(call.saltenv.clone());
        self.cx.low_index = call.position;
        // The states that have run must still be reported.
        let report = catch_unwind(AssertUnwindSafe(|| self.carry_out(&call))).unwrap_or_else(|_| {
            Err(Error::Exception("a bug in Brine; the minion's stderr says where".into()))
        });
        self.cx.is_test = was_test;
        let Report { result, comment, changes, extra } =
            report.unwrap_or_else(|error| Report::failed(error.into_text(), Map::new()));
        extensions::states::reload_after(self.cx, !changes.is_empty());
        let mut result = map! { "changes" => changes, "result" => result, "comment" => comment };
        result.extend(extra);
        result
    }

    fn has_function(&self, name: &str) -> bool {
        self.cx.signature_of(name).is_some()
    }

    fn call(
        &mut self,
        name: &str,
        args: &[Value],
        kwargs: &Map,
    ) -> std::result::Result<(Value, i32), String> {
        self.cx.call_for_retcode(name, args, kwargs).map_err(Error::into_text)
    }

    fn path_exists(&self, path: &str) -> bool {
        std::path::Path::new(path).exists()
    }

    fn reload_grains(&mut self) -> std::result::Result<(), String> {
        extensions::grains::refresh(self.cx).map_err(Error::into_text)?;
        self.cx.forget_pillar();
        Ok(())
    }

    fn reload_pillar(&mut self) {
        self.cx.forget_pillar();
    }

    fn announce(&mut self, fire_event: &Value, result: &Map, total: usize) {
        self.cx.announce_state(fire_event, result, total);
    }

    fn time_of_day(&self) -> String {
        jiff::ZonedDateTime::now().strftime("%H:%M:%S.%6f").to_string()
    }

    fn sleep(&self, duration: Duration) {
        self.cx.control.sleep(duration);
    }

    fn is_stopped(&self) -> bool {
        self.cx.control.stopped_by().is_some()
    }

    fn in_background(&mut self, work: Work) {
        let Context { host, job, control, is_test, .. } = *self.cx;
        let Self { setting, scope, .. } = *self;
        let (lowstate, accumulators) = (self.cx.lowstate.clone(), self.cx.accumulators.clone());
        let (sources, deadline) = (self.cx.sources(), Deadline::current());
        let started = std::thread::Builder::new().name("state".into()).stack_size(STACK_BYTES).spawn_scoped(
            scope,
            move || {
                let _limit = Deadline::set(deadline);
                let mut cx = Context::new(host, job, control);
                sources.into_iter().for_each(|sources| cx.adopt_sources(sources));
                setting.impose(&mut cx);
                (cx.is_test, cx.lowstate, cx.accumulators) = (is_test, lowstate, accumulators);
                work(&mut Minion { cx: &mut cx, setting, scope });
            },
        );
        if let Err(error) = started {
            log::error!("job {}: cannot start a parallel state: {error}", job.jid);
        }
    }
}

impl Minion<'_, '_, '_, '_> {
    fn carry_out(&mut self, call: &Call) -> Result<Report> {
        let function = call.function;
        if let Some(pattern) = disabled_by(self.cx, function) {
            return Err(Error::Execution(format!(
                "The state function \"{function}\" is currently disabled by \"{pattern}\"\nhint: remove it from the grain \
                 `state_runs_disabled`"
            )));
        }
        if self.setting.is_mock {
            return Ok(Report::done("Not called, mocked", Map::new()));
        }
        if !self.meets_global_conditions(function)? {
            return Ok(Report::pending(
                "Failed to meet global state conditions. State not called.",
                Map::new(),
            ));
        }
        match self.cx.extension(Kind::States, function) {
            Ok(extension) => return Ok(extension.apply(self.cx, &[], &call.arguments, call.umask)),
            Err(Some(reason)) => return Err(Error::Execution(reason)),
            Err(None) => {}
        }
        let state =
            state(function).ok_or_else(|| Error::Execution(format!("'{function}' is not available.")))?;
        if !self.cx.policy.offers_state(state) {
            return Err(Error::Execution(format!(
                "'{function}' is not available: the minion's config excludes its module"
            )));
        }
        let _restored = call.umask.map(Umask::set).transpose()?;
        state.call(self.cx, &[], &call.arguments)?.carry_out(self.cx, call.is_test)
    }

    fn meets_global_conditions(&mut self, function: &str) -> Result<bool> {
        let options = self.cx.options();
        let all = options.get_str("global_state_conditions").and_then(Value::as_map).into_iter().flatten();
        let module = function.split('.').next();
        let own = all.filter(|(key, _)| [Some("*"), Some(function), module].contains(&key.as_str()));
        let conditions: Vec<_> = own.flat_map(|(_, it)| it.one_or_many()).collect();
        for condition in &conditions {
            if self.cx.top_matches(&condition.to_string(), "compound")? {
                return Ok(true);
            }
        }
        Ok(conditions.is_empty())
    }
}

fn state(function: &str) -> Option<&'static State> {
    State::all_states().find(|state| state.name == function)
}

/// The pattern in the grain `state_runs_disabled` that matches an SLS or a state function.
pub fn disabled_by(cx: &Context, name: &str) -> Option<String> {
    let grains = cx.host.grains();
    let mut patterns = grains.get_str("state_runs_disabled")?.as_list()?.iter().map(Value::to_string);
    patterns.find(|pattern| Glob::new(pattern).matches(name))
}

/// Holds the mask to put back.
struct Umask(Mode);

impl Umask {
    /// For this thread alone, since other jobs share the process.
    fn set(mask: u32) -> Result<Self> {
        // SAFETY: `unshare` touches no memory.
        if unsafe { libc::unshare(libc::CLONE_FS) } != 0 {
            return Err(Error::Execution(format!(
                "cannot give the state its own umask: {}",
                io::Error::last_os_error()
            )));
        }
        Ok(Self(umask(Mode::from_bits_truncate(mask))))
    }
}

impl Drop for Umask {
    fn drop(&mut self) {
        umask(self.0);
    }
}
