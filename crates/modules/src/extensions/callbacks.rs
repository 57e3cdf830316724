//! What Python can ask of the node while it has a call to answer.

use std::time::{Duration, Instant};

use brine_python::{Peer, Raised};
use brine_value::{Map, Value, map, yaml};

use super::lookup::Home;
use super::session::Interpreter;
use super::{Kind, states};
use crate::control::Deadline;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, State};

/// Such as listeners for events that user code has not closed.
const MAX_OPEN_SUBMISSIONS: usize = 256;

pub struct Callbacks<'a, 'job> {
    pub cx: &'a mut Context<'job>,
    pub interpreter: Interpreter,
}

struct Arguments(Map);

impl Peer for Callbacks<'_, '_> {
    fn answer(
        &mut self,
        request: &str,
        arguments: Map,
        deadline: Option<Instant>,
    ) -> std::result::Result<Value, Raised> {
        if self.cx.control.stopped_by().is_some() {
            return Err(Error::Exception("the job was stopped".into()).into());
        }
        let _limit = Deadline::set(deadline);
        Ok(self.dispatch(request, &mut Arguments(arguments), deadline)?)
    }

    fn waits_for(&mut self, group: Option<u32>) {
        match group {
            Some(group) => self.cx.control.attach(group),
            None => self.cx.control.detach(),
        }
    }
}

impl Callbacks<'_, '_> {
    fn dispatch(&mut self, request: &str, given: &mut Arguments, deadline: Option<Instant>) -> Result<Value> {
        let cx = &*self.cx;
        Ok(match request {
            "grains" | "pillar" | "opts" | "lowstate" | "environment" => self.show(request)?.into(),
            "function" | "native_function" | "state" | "native_state" | "runner" => {
                self.run(request, given)?
            }
            "locate" => locate(cx, given.kind()?, &given.take::<String>("name")?),
            "can_run" => brine_render::Host::can_run(cx, &given.take::<String>("name")?).into(),
            "is_native" => cx.is_native(given.kind()?, &given.take::<String>("name")?).into(),
            "names" => names(cx, given.kind()?),
            "utils_folders" => cx
                .extension_folders()
                .of(Kind::Utils)
                .iter()
                .map(|it| it.to_string_lossy().into_owned())
                .collect(),
            "load_yaml" => yaml::load(&given.take::<String>("text")?)
                .map_err(|error| Error::Execution(error.to_string()))?,
            "dump_yaml" => dump_yaml(given)?.into(),
            "submit" => submit(cx, given.take("low")?)?.into(),
            "next" => next_reply(cx, given.take("handle")?, given.take("timeout")?, deadline)?,
            "close" => cx.extensions.submissions.borrow_mut().remove(&given.take("handle")?).is_some().into(),
            "environments" => cx.sources()?.environments().map_err(Error::Execution)?.into(),
            "listing" => listing(cx, &given.take::<String>("saltenv")?)?,
            "fetch" => fetch(cx, &given.take::<String>("saltenv")?, &given.take::<String>("path")?)?,
            _ => return Err(Error::Exception(format!("the node has no request `{request}`"))),
        })
    }

    /// Gives one of the job's dicts, and notes that Python has it.
    fn show(&self, name: &str) -> Result<Map> {
        let Self { cx, interpreter } = self;
        let note = |note: &dyn Fn(&mut super::session::Seen)| cx.note_seen(*interpreter, note);
        Ok(match name {
            "grains" => {
                let grains = cx.host.grains();
                note(&|seen| seen.grains = Some(grains.clone()));
                Map::clone(&grains)
            }
            "pillar" => {
                let pillar = cx.pillar()?;
                note(&|seen| seen.pillar = Some(pillar.clone()));
                Map::clone(&pillar)
            }
            "opts" => {
                let options = cx.options();
                note(&|seen| seen.options = Some(options.clone()));
                let mut options = Map::clone(&options);
                options.set("extension_modules", &*cx.extension_folders().synced().to_string_lossy());
                options
            }
            "lowstate" => {
                note(&|seen| seen.lowstate = Some(cx.lowstate.clone()));
                map! { "chunks" => cx.lowstate.to_vec() }
            }
            _ => {
                note(&|seen| seen.environment = cx.environment_changes());
                cx.environment_changes()
            }
        })
    }

    fn run(&mut self, request: &str, given: &mut Arguments) -> Result<Value> {
        let cx = &mut *self.cx;
        let name: String = given.take("name")?;
        let (args, kwargs): (Vec<Value>, Map) = (given.take("args")?, given.take("kwargs")?);
        let is_test = given.take::<Option<bool>>("test")?.unwrap_or(cx.is_test);
        let was_test = std::mem::replace(&mut cx.is_test, is_test);
        let result = match request {
            "function" => cx.call_for_retcode(&name, &args, &kwargs),
            "native_function" => cx.call_native(&name, &args, &kwargs),
            "runner" => run_native_runner(cx, &name, args, kwargs),
            _ => states::call(cx, &name, &args, &kwargs, request == "state").map(|result| (result.into(), 0)),
        };
        cx.is_test = was_test;
        let (value, retcode) = result?;
        Ok(map! { "value" => value, "retcode" => retcode, "changed" => cx.changes(self.interpreter) }.into())
    }
}

impl Arguments {
    fn take<T: FromValue>(&mut self, name: &str) -> Result<T> {
        T::from_value(self.0.remove_str(name).unwrap_or_default())
            .map_err(|expected| Error::Invocation(format!("{name} must be {expected}")))
    }

    fn kind(&mut self) -> Result<Kind> {
        Kind::named(&self.take::<String>("kind")?).ok_or_else(|| Error::Invocation("no such kind".into()))
    }
}

/// Its file and name if Python can call it by itself, and otherwise whether it exists.
fn locate(cx: &Context, kind: Kind, name: &str) -> Value {
    match cx.extension(kind, name) {
        Ok(extension) => match &extension.home {
            Home::File(path) => vec![&*path.to_string_lossy(), extension.function()].into(),
            Home::Fallback | Home::Unloaded => (kind != Kind::Returners).into(),
        },
        Err(_) if kind == Kind::Modules => cx.function(name).is_some().into(),
        Err(_) => cx.is_native(kind, name).into(),
    }
}

fn names(cx: &Context, kind: Kind) -> Value {
    let native = match kind {
        Kind::Modules => cx.functions().map(|function| function.name).collect(),
        Kind::States => State::all_states().map(|state| state.name).collect(),
        Kind::Runners => cx.extensions.native_runners.borrow().clone(),
        _ => Vec::new(),
    };
    let others = cx.all_extensions(kind).into_keys().filter(|name| !cx.is_native(kind, name));
    native.into_iter().map(String::from).chain(others).collect()
}

fn dump_yaml(given: &mut Arguments) -> Result<String> {
    let (data, flow): (Value, Option<bool>) = (given.take("data")?, given.take("flow")?);
    let indent = given.take::<Option<u64>>("indent")?.and_then(|it| it.try_into().ok()).unwrap_or(2);
    let style = yaml::Style { flow: flow == Some(true), indent };
    Ok(match (given.take("sort_keys")?, flow) {
        (true, None) => yaml::dump_with_flow_leaves(&data, &style),
        (true, Some(_)) => yaml::dump(&data, &style),
        (false, _) => yaml::dump_laid_out(
            &data,
            &style,
            &yaml::Layout { flow_leaves: flow.is_none(), ..Default::default() },
        ),
    })
}

fn run_native_runner(cx: &Context, name: &str, args: Vec<Value>, kwargs: Map) -> Result<(Value, i32)> {
    let low = map! { "client" => "runner", "fun" => name, "arg" => args, "kwarg" => kwargs };
    Ok(cx.submit(low)?.next(cx, None)?.unwrap_or_default())
}

/// Gives the handle for its replies.
fn submit(cx: &Context, low: Map) -> Result<u64> {
    let session = &cx.extensions;
    if session.submissions.borrow().len() >= MAX_OPEN_SUBMISSIONS {
        return Err(Error::Execution(format!(
            "{MAX_OPEN_SUBMISSIONS} requests to the node are open already"
        )));
    }
    let (submission, handle) = (cx.submit(low)?, session.last_submission.get() + 1);
    session.last_submission.set(handle);
    session.submissions.borrow_mut().insert(handle, submission);
    Ok(handle)
}

/// A value and its retcode; nothing of the two when the time is up; or `None` at the end.
fn next_reply(cx: &Context, handle: u64, timeout: Option<f64>, limit: Option<Instant>) -> Result<Value> {
    let submissions = &cx.extensions.submissions;
    let Some(mut submission) = submissions.borrow_mut().remove(&handle) else { return Ok(Value::Null) };
    let own = timeout.and_then(|it| Instant::now().checked_add(Duration::try_from_secs_f64(it).ok()?));
    let deadline = own.into_iter().chain(limit).min();
    let reply = match submission.next(cx, deadline)? {
        Some((value, retcode)) => vec![value, retcode.into()],
        None if deadline.is_some_and(|deadline| deadline <= Instant::now()) => Vec::new(),
        None => return Ok(Value::Null),
    };
    submissions.borrow_mut().insert(handle, submission);
    Ok(reply.into())
}

/// Files, folders and links.
fn listing(cx: &Context, saltenv: &str) -> Result<Value> {
    let names = cx.sources()?.names(saltenv).map_err(Error::Execution)?;
    let [files, folders] =
        [&names.files, &names.folders].map(|paths| paths.iter().cloned().collect::<Value>());
    Ok(vec![files, folders, names.links.clone().into_iter().collect::<Map>().into()].into())
}

/// Where the file can be read, and its mode at the master.
fn fetch(cx: &Context, saltenv: &str, path: &str) -> Result<Value> {
    let sources = cx.sources()?;
    let Some(info) = sources.describe(saltenv, path).map_err(Error::Execution)? else {
        return Ok(Value::Null);
    };
    let place = sources.fetch(saltenv, path).map_err(Error::Execution)?;
    Ok(place
        .map(|place| vec![Value::from(&*place.to_string_lossy()), (libc::S_IFREG | info.mode).into()])
        .into())
}
