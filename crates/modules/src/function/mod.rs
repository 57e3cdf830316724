//! What a function is, and what it is given when it runs.

mod argument;
mod declare;
pub mod matchers;
mod options;
mod requests;
mod signature;
mod sources;
mod state;
mod switches;
mod templates;
mod words;

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use brine_proto::Job;
use brine_value::{Map, Value, map};

pub use argument::{Argument, FromValue, Keywords, Rest};
pub(crate) use declare::{argument_group, entries, functions, states};
pub use requests::Submission;
pub use signature::{Bound, Signature};
pub use sources::{SaltUrl, Sources};
pub use state::{Plan, Report, State};
pub use switches::{Switch, Unsupported};
pub use words::{Line, Word};

use crate::error::{Error, Result};
use crate::extensions::{Kind, Session};
use crate::policy::Policy;
use crate::{Host, JobControl, SUBJECTS, Settings};

/// A part of the registry, and a page of the reference. It lists functions and states by the file that declares them.
pub struct Subject {
    pub title: &'static str,
    pub functions: &'static [&'static [Function]],
    pub states: &'static [&'static [State]],
}

/// An entry of the registry, made by [`functions!`].
pub struct Function<T = Value> {
    /// `module.function`.
    pub name: &'static str,
    /// Differs from `name` in an alias.
    pub main_name: &'static str,
    pub effect: Effect,
    pub doc_comment: &'static str,
    pub declare: fn(&mut Signature),
    pub body: fn(&mut Context, &mut Bound) -> Result<T>,
}

/// What running a function does, from least to most.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Effect {
    /// Changes nothing and never blocks, so the daemon may run it on its event loop.
    Instant,
    /// Changes nothing, so it is harmless to run twice.
    Reads,
    /// Must start at most once.
    Changes,
}

impl Function {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        SUBJECTS.iter().flat_map(|subject| subject.functions).copied().flatten()
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        static BY_NAME: LazyLock<Vec<&'static Function>> = LazyLock::new(|| {
            let mut all: Vec<_> = Function::all().collect();
            all.sort_by_key(|function| function.name);
            all
        });
        let first = BY_NAME.get(BY_NAME.partition_point(|function| function.name < name));
        first.copied().filter(|function| function.name == name)
    }
}

impl<T> Function<T> {
    pub fn module(&self) -> &'static str {
        self.name.split_once('.').map_or(self.name, |(module, _)| module)
    }

    pub fn doc(&self) -> String {
        let lines = self.doc_comment.lines().map(|line| line.strip_prefix(' ').unwrap_or(line));
        lines.collect::<Vec<_>>().join("\n")
    }

    pub fn signature(&self) -> Signature {
        let mut signature = Signature::default();
        (self.declare)(&mut signature);
        signature
    }

    pub fn call(&self, cx: &mut Context, args: &[Value], kwargs: &Map) -> Result<T> {
        (self.body)(cx, &mut self.signature().bind(self.name, args, kwargs)?)
    }
}

/// The job that a function runs in.
pub struct Context<'a> {
    pub host: &'a Host,
    pub job: &'a Job,
    pub control: &'a JobControl,
    pub settings: Arc<Settings>,
    pub policy: Arc<Policy>,
    /// What the job's earlier calls have left of the output cap.
    pub max_output_bytes: usize,
    /// Set by a function that returns a value and yet has failed.
    pub retcode: i32,
    /// That of the state which is being rendered or run.
    pub saltenv: Option<String>,
    /// Whether states run with `test=True`.
    pub is_test: bool,
    /// How many calls by name are open, so 0 in the function that the job names.
    pub call_depth: usize,
    /// Set when a rehearsal has left out a call.
    pub has_skipped_call: bool,
    pub templates: templates::Templates,
    pub packages: crate::pkg::Memory,
    /// The low chunks of the state run, and which of them is running.
    pub lowstate: Arc<Vec<Map>>,
    pub low_index: usize,
    /// For the states that will wait for events, by position. `None` once one has.
    pub listeners: std::collections::BTreeMap<usize, Option<Submission>>,
    pub accumulators: crate::file::accumulated::Accumulators,
    pub extensions: Rc<Session>,
    sources: OnceCell<std::result::Result<Arc<dyn Sources>, String>>,
}

impl<'a> Context<'a> {
    pub fn new(host: &'a Host, job: &'a Job, control: &'a JobControl) -> Self {
        let settings = host.settings();
        let max_output_bytes = settings.max_output_bytes;
        let (policy, sources) = (host.policy(), OnceCell::new());
        Self {
            host,
            job,
            control,
            settings,
            policy,
            max_output_bytes,
            retcode: 0,
            saltenv: None,
            is_test: false,
            call_depth: 0,
            has_skipped_call: false,
            templates: Default::default(),
            packages: Default::default(),
            lowstate: Arc::default(),
            low_index: 0,
            listeners: Default::default(),
            accumulators: Default::default(),
            extensions: Rc::default(),
            sources,
        }
    }

    /// The functions that this minion offers.
    pub fn functions(&self) -> impl Iterator<Item = &'static Function> {
        Function::all().filter(|function| self.policy.offers(function))
    }

    pub fn function(&self, name: &str) -> Option<&'static Function> {
        Function::named(name).filter(|function| self.policy.offers(function))
    }

    /// That of an extension, or else of the native function. `None` if there is neither.
    pub fn signature_of(&self, name: &str) -> Option<Signature> {
        let extension = self.extension(Kind::Modules, name).ok().map(|extension| extension.signature());
        extension.or_else(|| Some(self.function(name)?.signature()))
    }

    /// Calls a function by name, as a template or a state does. It leaves the job's retcode alone.
    pub fn call(&mut self, name: &str, args: &[Value], kwargs: &Map) -> Result<Value> {
        self.call_for_retcode(name, args, kwargs).map(|(value, _)| value)
    }

    pub fn call_for_retcode(&mut self, name: &str, args: &[Value], kwargs: &Map) -> Result<(Value, i32)> {
        match self.extension(Kind::Modules, name) {
            Ok(extension) => extension.call(self, args, kwargs, Map::new()),
            Err(Some(reason)) => Err(Error::Execution(format!("'{name}' is not available: {reason}"))),
            Err(None) => self.call_native(name, args, kwargs),
        }
    }

    pub fn call_native(&mut self, name: &str, args: &[Value], kwargs: &Map) -> Result<(Value, i32)> {
        let function =
            self.function(name).ok_or_else(|| Error::Execution(format!("'{name}' is not available.")))?;
        if self.settings.is_rehearsal && function.effect == Effect::Changes {
            self.has_skipped_call = true;
            return Ok((rehearsed(name), 0));
        }
        let outer = std::mem::take(&mut self.retcode);
        self.call_depth += 1;
        let result = function.call(self, args, &self.without_shell(name, kwargs.clone()));
        self.call_depth -= 1;
        let retcode = std::mem::replace(&mut self.retcode, outer);
        Ok((result?, retcode))
    }

    /// The keywords for a function that a template or a state names. Its arguments may hold grains or pillar,
    /// so as in Salt, a `cmd` function uses a shell only if asked to.
    fn without_shell(&self, name: &str, mut kwargs: Map) -> Map {
        let is_safe = self.settings.options.get_str("cmd_safe") != Some(&false.into());
        let is_asked = kwargs.get_str("python_shell").is_some_and(|it| *it != Value::Null);
        if is_safe && !is_asked && (name.starts_with("cmd.run") || name == "cmd.retcode") {
            kwargs.set("python_shell", false);
        }
        kwargs
    }

    /// A job as Salt publishes it. The real target stays at the origin, so this minion's id stands for it.
    pub fn publication(&self, job: &Job) -> Map {
        map! {
            "fun" => job.function_value(),
            "arg" => job.arguments_value(),
            "tgt" => self.settings.id.as_str(),
            "jid" => job.jid.to_string(),
            "ret" => job.work.returners(),
            "tgt_type" => "glob",
            "user" => job.user.as_str(),
        }
    }
}

/// As if the function had succeeded and said nothing.
fn rehearsed(name: &str) -> Value {
    match name {
        "cmd.retcode" => 0.into(),
        "cmd.run_all" | "cmd.script" => {
            map! { "pid" => 0, "retcode" => 0, "stdout" => "", "stderr" => "" }.into()
        }
        _ => "".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_has_its_own_name_and_an_example() {
        for function in Function::all() {
            let name = function.name;
            assert_eq!(Function::all().filter(|other| other.name == name).count(), 1, "{name}");
            assert!(
                function.doc().contains(&format!("CLI Example: `salt '*' {}", function.main_name)),
                "{name}"
            );
        }
    }
}
