//! One job's Python processes, and what they have been told.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use brine_python::{Class, Raised, Worker};
use brine_value::{Map, Value, map};

use super::callbacks::Callbacks;
use super::lookup::Catalog;
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Submission};

/// Where a Salt's folder has its Python: in a venv or the onedir package, or directly.
const PYTHONS_OF_SALT: [&str; 3] = ["bin/python3", "bin/python", "python3"];

#[derive(Default)]
pub struct Session {
    /// The job runs on the daemon's event loop, and so has no extensions.
    pub is_off: Cell<bool>,
    pub(super) catalog: RefCell<Catalog>,
    pub(super) submissions: RefCell<HashMap<u64, Submission>>,
    pub(super) last_submission: Cell<u64>,
    /// Known only while a runner runs.
    pub(super) native_runners: RefCell<Vec<&'static str>>,
    slots: [RefCell<Slot>; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Interpreter {
    Own,
    Fallback,
}

#[derive(Clone, Copy)]
pub enum Patience {
    /// For functions, states and runners.
    Long,
    /// For what only gathers data, and has others waiting for it.
    Short,
}

#[derive(Default)]
struct Slot {
    worker: Option<Rc<Worker>>,
    /// The worker outlives the job.
    is_kept_warm: bool,
    seen: Seen,
}

/// What a worker has fetched and may still hold.
#[derive(Default)]
pub struct Seen {
    pub grains: Option<Arc<Map>>,
    pub pillar: Option<Arc<Map>>,
    pub options: Option<Arc<Map>>,
    pub lowstate: Option<Arc<Vec<Map>>>,
    pub environment: Map,
    /// Further changes that it must hear of.
    news: Vec<&'static str>,
}

impl Context<'_> {
    pub(super) fn ask_python(
        &mut self,
        interpreter: Interpreter,
        patience: Patience,
        request: &str,
        mut arguments: Map,
    ) -> Result<Value> {
        let worker = self.worker(interpreter)?;
        // Within a state run, the run has weighed the option already.
        let is_test = self.is_test || (self.call_depth == 0 && self.settings.flag("test"));
        arguments.extend(
            map! { "changed" => self.changes(interpreter), "test" => is_test, "log_level" => log_level() },
        );
        let limit = self.time_limit(patience)?;
        Ok(worker.call(request, arguments, limit, &mut Callbacks { cx: self, interpreter })?)
    }

    /// From here on the job finds and loads its extensions afresh, and they their libraries.
    pub fn reload_extensions(&self) {
        self.extensions.catalog.borrow_mut().forget();
        for slot in &self.extensions.slots {
            let news = &mut slot.borrow_mut().seen.news;
            news.extend((!news.contains(&"modules")).then_some("modules"));
        }
    }

    pub(super) fn note_seen(&self, interpreter: Interpreter, note: impl FnOnce(&mut Seen)) {
        note(&mut self.extensions.slots[interpreter as usize].borrow_mut().seen);
    }

    /// Names what the worker must forget.
    pub(super) fn changes(&self, interpreter: Interpreter) -> Vec<&'static str> {
        fn is_stale<T>(seen: &mut Option<Arc<T>>, now: impl FnOnce() -> Option<Arc<T>>) -> bool {
            seen.take_if(|seen| now().is_none_or(|now| !Arc::ptr_eq(seen, &now))).is_some()
        }
        let seen = &mut self.extensions.slots[interpreter as usize].borrow_mut().seen;
        let mut changes = std::mem::take(&mut seen.news);
        changes.extend(is_stale(&mut seen.grains, || Some(self.host.grains())).then_some("grains"));
        changes.extend(is_stale(&mut seen.pillar, || self.pillar().ok()).then_some("pillar"));
        changes.extend(is_stale(&mut seen.options, || Some(self.options())).then_some("opts"));
        changes.extend(is_stale(&mut seen.lowstate, || Some(self.lowstate.clone())).then_some("lowstate"));
        changes.extend((seen.environment != self.environment_changes()).then_some("environment"));
        changes
    }

    /// What `environ.setenv` has done.
    pub(super) fn environment_changes(&self) -> Map {
        let bytes = |text: std::ffi::OsString| Value::Bytes(text.into_encoded_bytes());
        self.changed_variables().into_iter().map(|(name, value)| (bytes(name), value.map(bytes))).collect()
    }

    /// A context of the same job and the same Python, for those who hold this one without the right to change it.
    pub fn twin(&self) -> Self {
        let mut twin = Context::new(self.host, self.job, self.control);
        self.sources().into_iter().for_each(|sources| twin.adopt_sources(sources));
        (twin.settings, twin.policy) = (self.settings.clone(), self.policy.clone());
        (twin.templates, twin.extensions) = (self.templates.clone(), self.extensions.clone());
        (twin.saltenv, twin.is_test, twin.call_depth) = (self.saltenv.clone(), self.is_test, self.call_depth);
        twin
    }

    /// Replaces one that has died.
    pub(super) fn worker(&self, interpreter: Interpreter) -> Result<Rc<Worker>> {
        let slot = &mut *self.extensions.slots[interpreter as usize].borrow_mut();
        if let Some(worker) = slot.worker.as_ref().filter(|worker| worker.is_alive()) {
            return Ok(worker.clone());
        }
        let (program, setting) = self.program(interpreter);
        slot.is_kept_warm = interpreter == Interpreter::Own && self.is_relays_own();
        let warm = slot.is_kept_warm.then(|| brine_python::take_warm(&program)).flatten();
        let worker =
            warm.map_or_else(|| Worker::start(&program, self.settings.is_call), Ok).map_err(|error| {
                let program = program.display();
                Error::Execution(format!(
                    "cannot start {program}: {error}\nhint: install it, or correct `{setting}`"
                ))
            })?;
        let news = vec!["job", "modules", "grains", "pillar", "opts", "lowstate"];
        slot.seen = Seen { news, ..Seen::default() };
        Ok(slot.worker.insert(worker.into()).clone())
    }

    /// With the setting that chose it.
    fn program(&self, interpreter: Interpreter) -> (PathBuf, &'static str) {
        let setting = if interpreter == Interpreter::Own { "python_executable" } else { "salt_fallback" };
        let name = self.settings.text(setting).unwrap_or_else(|| "python3".into());
        let within = PYTHONS_OF_SALT.iter().map(|python| Path::new(&name).join(python));
        let found = within.filter(|path| path.is_absolute()).find(|path| which::is_executable(path));
        (found.unwrap_or_else(|| which::find(&name).unwrap_or(name).into()), setting)
    }

    fn time_limit(&self, patience: Patience) -> Result<Option<(Duration, &'static str)>> {
        let read = |setting: &'static str, default| {
            let given = self.settings.options.get_str(setting).filter(|it| **it != Value::Null).cloned();
            let seconds = given.map_or(Ok(default), f64::from_value).ok();
            let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let time =
                time.ok_or_else(|| Error::Execution(format!("`{setting}` must be a number of seconds")))?;
            Ok::<_, Error>((!time.is_zero()).then_some((time, setting)))
        };
        let long = read("python_timeout", 3600.0)?;
        Ok(match patience {
            Patience::Long => long,
            Patience::Short => long.into_iter().chain(read("python_render_timeout", 60.0)?).min(),
        })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(worker) = self.worker.take().and_then(Rc::into_inner).filter(|_| self.is_kept_warm) {
            brine_python::keep_warm(worker);
        }
    }
}

/// Ours, as a number of Python's `logging`.
fn log_level() -> i32 {
    match log::max_level() {
        log::LevelFilter::Off => 100,
        log::LevelFilter::Error => 40,
        log::LevelFilter::Warn => 30,
        log::LevelFilter::Info => 20,
        log::LevelFilter::Debug => 10,
        log::LevelFilter::Trace => 1,
    }
}

impl From<Raised> for Error {
    fn from(Raised { class, text }: Raised) -> Self {
        match class {
            Class::Execution => Self::Execution(text),
            Class::Invocation => Self::Invocation(text),
            Class::Signature => Self::Signature(text),
            Class::Other => Self::Exception(text),
        }
    }
}

impl From<Error> for Raised {
    fn from(error: Error) -> Self {
        let class = match error {
            Error::Execution(_) => Class::Execution,
            Error::Invocation(_) => Class::Invocation,
            Error::Signature(_) => Class::Signature,
            Error::Exception(_) => Class::Other,
        };
        Self { class, text: error.into_text() }
    }
}
