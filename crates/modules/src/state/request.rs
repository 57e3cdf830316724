//! The options that the `state` functions share, and the setting that they make for a run.

use brine_state::{CompileOptions, Errors, Finished, Matches, RunOptions};
use brine_value::{Map, Value, map};

use super::lock::{self, Refusal};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, State, argument_group};

/// A run can start another through a template or `module.run`, and each needs much stack.
const MAX_CALL_DEPTH: usize = 8;

const COMPILER_ERROR: i32 = 1;
const STATE_FAILURE: i32 = 2;
const PILLAR_FAILURE: i32 = 5;

argument_group!(
    #[derive(Default)]
    pub struct Request {
        test: Option<Value>,
        exclude: Option<Value>,
        #[last_positional("queue")]
        queue: Option<Value>,
        pillar: Option<Value>,
        saltenv: Option<String>,
        pillarenv: Option<String>,
        whitelist: Option<Names>,
        concurrent: Option<bool>,
        force: Option<bool>,
        mock: Option<bool>,
        terse: Option<bool>,
    }
);

/// A list, or a text with commas between the items.
pub struct Names(pub Vec<String>);

impl FromValue for Names {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let texts = Vec::<String>::from_value(value)?;
        let names = texts.iter().flat_map(|text| text.split(',')).map(str::trim);
        Ok(Self(names.filter(|name| !name.is_empty()).map(str::to_owned).collect()))
    }
}

/// Why nothing ran.
pub enum Failure {
    /// Returned as a list.
    Compiler(Errors),
    Error(Error),
}

impl From<Errors> for Failure {
    fn from(errors: Errors) -> Self {
        Self::Compiler(errors)
    }
}

type Outcome = std::result::Result<Value, Failure>;

impl Request {
    pub fn dry(self) -> Self {
        Self { test: Some(true.into()), ..self }
    }

    /// Those of the options that, in `state.single`, are the state's too.
    pub fn state_arguments(&self) -> Map {
        let mut arguments = map! { "saltenv" => self.saltenv.clone(), "force" => self.force, "exclude" => self.exclude.clone() };
        arguments.retain(|_, value| *value != Value::Null);
        arguments
    }

    /// Runs `body` once no other run is going on.
    pub fn change(
        self,
        cx: &mut Context,
        others: &Map,
        body: impl FnOnce(&mut Run) -> Outcome,
    ) -> Result<Value> {
        self.check(others)?;
        let queue =
            self.queue.as_ref().or(cx.settings.options.get_str("state_queue")).cloned().unwrap_or_default();
        let _held = match (self.concurrent != Some(true)).then(|| lock::acquire(cx, &queue)).transpose() {
            Ok(held) => held,
            Err(Refusal::Io(error)) => return Err(error.into()),
            Err(Refusal::Busy(holder)) => {
                cx.retcode = COMPILER_ERROR;
                return Ok(vec![holder].into());
            }
        };
        self.carry_out(cx, body)
    }

    pub fn show(
        self,
        cx: &mut Context,
        others: &Map,
        body: impl FnOnce(&mut Run) -> Outcome,
    ) -> Result<Value> {
        self.check(others)?;
        self.carry_out(cx, body)
    }

    /// Salt ignores any other keyword. We refuse those whose loss would apply what was not meant.
    fn check(&self, others: &Map) -> Result<()> {
        if self.pillar.as_ref().is_some_and(|pillar| pillar.as_map().is_none()) {
            return Err(Error::Invocation(
                "Pillar data must be formatted as a dictionary, unless pillar_enc is specified.\nhint: write pillar='{key: value}'".into(),
            ));
        }
        for (key, value) in others {
            let key = key.to_string();
            let known = ["test", "exclude", "queue", "pillar", "saltenv", "pillarenv", "whitelist", "mock"];
            if let Some(meant) = brine_state::nearest(&key, known).or((key == "env").then_some("saltenv")) {
                return Err(Error::Invocation(format!(
                    "there is no argument `{key}`\nhint: did you mean `{meant}`?"
                )));
            }
            if matches!(key.as_str(), "pillar_enc" | "localconfig" | "cache") && value.is_truthy() {
                return Err(Error::Invocation(format!("{key} is not supported")));
            }
        }
        Ok(())
    }

    fn carry_out(self, caller: &mut Context, body: impl FnOnce(&mut Run) -> Outcome) -> Result<Value> {
        if caller.call_depth > MAX_CALL_DEPTH {
            return Err(Error::Execution("state runs start each other too deeply".into()));
        }
        let setting = Setting {
            saltenv: self.saltenv.clone().or_else(|| caller.settings.text("saltenv")),
            pillarenv: self.pillarenv.clone(),
            pillar: self.pillar.as_ref().and_then(Value::as_map).cloned().unwrap_or_default(),
            is_mock: self.mock == Some(true),
            call_depth: caller.call_depth + 1,
        };
        // A context of its own, so that the run's pillar and mode end with it.
        let mut cx = Context::new(caller.host, caller.job, caller.control);
        cx.adopt_sources(caller.sources()?);
        setting.impose(&mut cx);
        let pillar = cx.pillar()?;
        if let Some(errors) =
            pillar.get_str("_errors").filter(|it| it.is_truthy() && self.force != Some(true))
        {
            caller.retcode = PILLAR_FAILURE;
            let errors = errors.one_or_many().iter().cloned();
            return Ok(["Pillar failed to render with the following messages:".into()]
                .into_iter()
                .chain(errors)
                .collect());
        }
        // As in Salt, any `test` but False is a dry run.
        cx.is_test = match &self.test {
            Some(test) => *test != false.into(),
            None => {
                let is_set = |data: &Map| data.get_str("test") == Some(&true.into());
                caller.is_test || cx.settings.flag("test") || is_set(&pillar) || is_set(&cx.host.grains())
            }
        };
        let mut run = Run { cx, setting, request: self, retcode: 0 };
        let outcome = body(&mut run);
        caller.retcode = run.retcode;
        match outcome {
            Ok(value) => Ok(value),
            Err(Failure::Error(error)) => Err(error),
            Err(Failure::Compiler(errors)) => {
                caller.retcode = COMPILER_ERROR;
                // A remote that was never fetched is both an error and a part of the warning.
                let staleness = run.staleness();
                let is_own = |error: &String| staleness.as_ref().is_none_or(|text| !text.contains(error));
                Ok(errors.into_iter().filter(is_own).chain(staleness.clone()).collect())
            }
        }
    }
}

/// What a context needs to take part in a run.
#[derive(Clone, Default)]
pub struct Setting {
    pub saltenv: Option<String>,
    pillarenv: Option<String>,
    pillar: Map,
    pub is_mock: bool,
    call_depth: usize,
}

impl Setting {
    pub fn impose(&self, cx: &mut Context) {
        cx.set_pillar_options(self.saltenv.clone(), self.pillarenv.clone(), self.pillar.clone());
        cx.call_depth = self.call_depth;
    }
}

pub struct Run<'a> {
    pub cx: Context<'a>,
    pub setting: Setting,
    request: Request,
    retcode: i32,
}

impl<'a> Run<'a> {
    /// With no option given.
    pub fn plain(cx: Context<'a>) -> Self {
        Self { cx, setting: Setting::default(), request: Request::default(), retcode: 0 }
    }

    /// That of SLS files which are named outright.
    pub fn saltenv(&self) -> String {
        self.setting.saltenv.clone().unwrap_or_else(|| "base".into())
    }

    pub fn option(&self, key: &str) -> Value {
        self.cx.options().get_str(key).cloned().unwrap_or_default()
    }

    pub fn option_list(&self, key: &str) -> Vec<String> {
        Option::<Vec<String>>::from_value(self.option(key)).ok().flatten().unwrap_or_default()
    }

    pub fn options(&self) -> RunOptions {
        RunOptions {
            is_test: self.cx.is_test,
            failhard: self.option("failhard").is_truthy(),
            max_parallel: self
                .option("state_max_parallel")
                .as_int()
                .and_then(|it| it.try_into().ok())
                .unwrap_or(0),
        }
    }

    pub fn compile_options(&self) -> CompileOptions<'static> {
        CompileOptions {
            disabled_requisites: self.option_list("disabled_requisites"),
            // Whether an extension has a `mod_watch` is known only when its state runs.
            can_watch: &|module| {
                State::all_states().any(|state| state.name.strip_suffix(".mod_watch") == Some(module))
                    || State::all_states().all(|state| state.module() != module)
            },
        }
    }

    pub fn exclusions(&self) -> Vec<Value> {
        match self.request.exclude.clone() {
            Some(Value::List(items)) => items,
            Some(Value::Str(names)) => names.split(',').map(|name| name.trim().into()).collect(),
            other => other.into_iter().collect(),
        }
    }

    pub fn whitelisted(&self, mut matches: Matches) -> Matches {
        if let Some(Names(wanted)) = self.request.whitelist.as_ref().filter(|names| !names.0.is_empty()) {
            matches.0.iter_mut().for_each(|(_, names)| names.retain(|name| wanted.contains(name)));
        }
        matches
    }

    /// Honours the grain in which Salt's `state.disable` lists SLS names, and `highstate`.
    pub fn check_enabled(&self, names: &[String]) -> std::result::Result<(), Errors> {
        let is_disabled = |name: &&String| super::host::disabled_by(&self.cx, name).is_some();
        let refuse = |name| {
            format!(
                "The state file \"{name}\" is currently disabled\nhint: remove it from the grain `state_runs_disabled`"
            )
        };
        let errors: Errors = names.iter().filter(is_disabled).map(refuse).collect();
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    /// Gives the return, and sets the retcode.
    pub fn conclude(&mut self, Finished { mut results, has_failed }: Finished) -> Value {
        // Salt counts a run of nothing as a failure.
        self.set_failed(has_failed || results.is_empty());
        if let Some((_, Value::Map(first))) = results.first_mut() {
            self.note_staleness(first);
        }
        if self.request.terse == Some(true) {
            let is_notable = |result: &Map| {
                let has = |key| result.get_str(key).is_some_and(Value::is_truthy);
                !has("result") || has("changes") || has("warnings")
            };
            results.retain(|_, result| result.as_map().is_some_and(is_notable));
        }
        results.into()
    }

    pub fn set_failed(&mut self, has_failed: bool) {
        self.retcode = if has_failed { STATE_FAILURE } else { 0 };
    }

    pub fn note_staleness(&self, result: &mut Map) {
        if let Some(staleness) = self.staleness()
            && let Value::List(warnings) = result.entry("warnings".into()).or_insert(Value::List(Vec::new()))
        {
            warnings.push(staleness.into());
        }
    }

    fn staleness(&self) -> Option<String> {
        self.cx.sources().ok()?.staleness()
    }
}
