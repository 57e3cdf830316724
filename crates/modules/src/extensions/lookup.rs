//! Finds the Python function that a name stands for, and calls it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use brine_value::{Map, Value, map};

use super::Kind;
use super::files::File;
use super::session::{Interpreter, Patience};
use crate::error::{Error, Result};
use crate::function::{Context, Function, Signature, State};

/// In the reason why a module is missing, unless it has declined in its `__virtual__`.
const FAILED: &str = "' failed to load: ";

/// A function of a user's, or of the fallback's.
pub struct Extension {
    pub name: String,
    kind: Kind,
    pub(super) home: Home,
    /// From `describe` in loader.py.
    description: Map,
}

pub(super) enum Home {
    File(PathBuf),
    Fallback,
    /// In a rehearsal, where its file is only read.
    Unloaded,
}

/// The reason, where a module of that name exists and is not available.
pub type Found = std::result::Result<Rc<Extension>, Option<String>>;

/// What a job has found so far.
#[derive(Default)]
pub struct Catalog {
    files: HashMap<Kind, Rc<[File]>>,
    /// `None` while it loads, since its `__virtual__` may look for functions.
    modules: HashMap<PathBuf, Option<std::result::Result<Rc<Module>, String>>>,
    in_fallback: HashMap<(Kind, String), Found>,
}

struct Module {
    names: Vec<String>,
    functions: Map,
}

impl Catalog {
    pub fn forget(&mut self) {
        self.files.clear();
        self.modules.retain(|_, module| module.is_none());
        self.in_fallback.clear();
    }
}

impl Context<'_> {
    /// What takes the place of a native function or state, or stands in for one that we lack.
    pub fn extension(&self, kind: Kind, name: &str) -> Found {
        let (module, function) =
            name.split_once('.').filter(|_| !self.extensions.is_off.get()).ok_or(None)?;
        let (files, has_fallback) = (self.extension_files(kind), self.has_fallback(kind));
        if (files.is_empty() && !has_fallback) || !self.offers_module(kind, module) {
            return Err(None);
        }
        let is_native = self.is_native(kind, name);
        let (likely, others): (Vec<_>, Vec<_>) = files.iter().partition(|file| file.may_be_named(module));
        if self.settings.is_rehearsal {
            let is_defined = likely.iter().any(|file| file.may_define(function));
            let description = map! { "takes_rest" => true, "takes_keywords" => true };
            return is_defined
                .then(|| Extension::new(kind, name, Home::Unloaded, &description.into()))
                .ok_or(None);
        }
        let mut reason = None;
        // So that a native function costs no Python, a file must name it to replace it.
        for file in likely.into_iter().filter(|file| !is_native || file.may_define(function)) {
            match self.extension_in(kind, file, name) {
                Err(why) => reason = reason.or(why),
                found => return found,
            }
        }
        // The native function would not do what the operator has written in its place.
        if is_native {
            return Err(reason.filter(|reason| reason.contains(FAILED)));
        }
        let mut virtuals = others.into_iter().filter(|file| file.is_virtual());
        match virtuals.find_map(|file| self.extension_in(kind, file, name).ok()) {
            Some(extension) => Ok(extension),
            None if has_fallback && reason.is_none() => self.in_fallback(kind, name),
            None => Err(reason),
        }
    }

    /// The functions of all the users' modules that load, by name. Those of the fallback are not among them.
    pub fn all_extensions(&self, kind: Kind) -> BTreeMap<String, Rc<Extension>> {
        let mut all = BTreeMap::new();
        for file in self.extension_files(kind).iter() {
            for extension in self.extensions_in(kind, file) {
                all.entry(extension.name.clone()).or_insert(extension);
            }
        }
        all
    }

    /// For `'name' in salt`, where the name may be a module's.
    pub fn can_run_extension(&self, name: &str) -> bool {
        if name.contains('.') {
            return self.extension(Kind::Modules, name).is_ok();
        }
        let is_named = |file: &File| {
            let prefix = format!("{name}.");
            self.settings.is_rehearsal
                || self.extensions_in(Kind::Modules, file).iter().any(|it| it.name.starts_with(&prefix))
        };
        self.extension_files(Kind::Modules).iter().any(|file| file.may_be_named(name) && is_named(file))
    }

    pub(super) fn is_native(&self, kind: Kind, name: &str) -> bool {
        match kind {
            Kind::Modules => Function::named(name).is_some(),
            Kind::States => State::all_states().any(|state| state.name == name),
            Kind::Runners => self.extensions.native_runners.borrow().contains(&name),
            _ => false,
        }
    }

    pub(super) fn extension_files(&self, kind: Kind) -> Rc<[File]> {
        if self.extensions.is_off.get() {
            return Rc::default();
        }
        let list = || {
            let mut files = self.extension_folders().files(kind);
            if self.settings.is_rehearsal {
                files.extend(self.unsynced_files(kind));
            }
            files.retain(|file| kind != Kind::Modules || !self.policy.disables(&file.stem));
            files.into()
        };
        self.extensions.catalog.borrow_mut().files.entry(kind).or_insert_with(list).clone()
    }

    pub(super) fn extensions_in(&self, kind: Kind, file: &File) -> Vec<Rc<Extension>> {
        let Ok(module) = self.load(kind, file) else { return Vec::new() };
        let names = module.names.iter().filter(|name| self.offers_module(kind, name));
        let pairs = names.flat_map(|name| module.functions.iter().map(move |function| (name, function)));
        let extension = |(module, (function, description))| {
            Extension::new(kind, &format!("{module}.{function}"), Home::File(file.path.clone()), description)
        };
        pairs.map(extension).collect()
    }

    fn extension_in(&self, kind: Kind, file: &File, name: &str) -> Found {
        let (module, (wanted, function)) = (self.load(kind, file)?, name.split_once('.').ok_or(None)?);
        let description =
            module.functions.get_str(function).filter(|_| module.names.iter().any(|it| it == wanted));
        Ok(Extension::new(kind, name, Home::File(file.path.clone()), description.ok_or(None)?))
    }

    fn load(&self, kind: Kind, file: &File) -> std::result::Result<Rc<Module>, Option<String>> {
        let catalog = &self.extensions.catalog;
        if self.settings.is_rehearsal {
            return Err(None);
        }
        if let Some(known) = catalog.borrow().modules.get(&file.path) {
            return Ok(known.clone().ok_or(None)??);
        }
        catalog.borrow_mut().modules.insert(file.path.clone(), None);
        let arguments = map! { "kind" => kind.name(), "path" => &*file.path.to_string_lossy() };
        let loaded = match self.twin().ask_python(Interpreter::Own, Patience::Short, "load", arguments) {
            Ok(answer) => Ok(Rc::new(Module {
                names: part(&answer, "names")
                    .as_list()
                    .unwrap_or_default()
                    .iter()
                    .map(Value::to_string)
                    .collect(),
                functions: part(&answer, "functions").as_map().cloned().unwrap_or_default(),
            })),
            // It has declined, in its `__virtual__`.
            Err(Error::Invocation(reason)) => Err(reason),
            Err(error) => {
                let reason = format!("'{}{FAILED}{}", file.stem, error.into_text().trim_end());
                log::error!("{}: {reason}", file.path.display());
                Err(reason)
            }
        };
        catalog.borrow_mut().modules.insert(file.path.clone(), Some(loaded.clone()));
        Ok(loaded?)
    }

    fn offers_module(&self, kind: Kind, module: &str) -> bool {
        kind != Kind::Modules || self.policy.offers_foreign(module)
    }

    fn has_fallback(&self, kind: Kind) -> bool {
        matches!(kind, Kind::Modules | Kind::States | Kind::Returners) && self.settings.flag("salt_fallback")
    }

    fn in_fallback(&self, kind: Kind, name: &str) -> Found {
        let (catalog, key) = (&self.extensions.catalog, (kind, name.to_owned()));
        if let Some(known) = catalog.borrow().in_fallback.get(&key) {
            return known.clone();
        }
        let arguments = map! { "kind" => kind.name(), "name" => name };
        let found = match self.twin().ask_python(
            Interpreter::Fallback,
            Patience::Short,
            "describe_in_salt",
            arguments,
        ) {
            Ok(Value::Str(reason)) => Err((!reason.ends_with("is not available.")).then_some(reason)),
            Ok(description) => Ok(Extension::new(kind, name, Home::Fallback, &description)),
            Err(error) => Err(Some(format!("`salt_fallback` failed: {error}"))),
        };
        catalog.borrow_mut().in_fallback.insert(key, found.clone());
        found
    }
}

impl Extension {
    fn new(kind: Kind, name: &str, home: Home, description: &Value) -> Rc<Self> {
        let description = description.as_map().cloned().unwrap_or_default();
        Rc::new(Self { name: name.to_owned(), kind, home, description })
    }

    pub fn doc(&self) -> Value {
        self.description.get_str("doc").cloned().unwrap_or_default()
    }

    pub fn signature(&self) -> Signature {
        let flag = |key| self.description.get_str(key).is_some_and(Value::is_truthy);
        let listed = self.description.get_str("parameters").and_then(Value::as_list).unwrap_or_default();
        let parameters = listed.iter().filter_map(|parameter| match parameter.as_list()? {
            [name, positional, default @ ..] => {
                Some((interned(name.as_str()?), positional.is_truthy(), default.first().cloned()))
            }
            _ => None,
        });
        Signature::foreign(parameters, flag("takes_rest"), flag("takes_keywords"))
    }

    /// Gives its return and retcode. If it takes any keyword, it gets `publication` as `__pub_*`.
    pub fn call(
        &self,
        cx: &mut Context,
        args: &[Value],
        kwargs: &Map,
        publication: Map,
    ) -> Result<(Value, i32)> {
        let arguments = map! { "kind" => self.kind.name(), "publication" => publication };
        let mut answer = self.ask(cx, "call", args, kwargs, arguments)?;
        let retcode = part(&answer, "retcode");
        let retcode =
            retcode.as_int().and_then(|it| it.try_into().ok()).unwrap_or(retcode.is_truthy().into());
        let value = if let Value::Map(answer) = &mut answer { answer.remove_str("value") } else { None };
        Ok((value.unwrap_or_default(), retcode))
    }

    pub(super) fn ask(
        &self,
        cx: &mut Context,
        request: &str,
        args: &[Value],
        kwargs: &Map,
        mut arguments: Map,
    ) -> Result<Value> {
        let (interpreter, path, name) = match &self.home {
            Home::File(path) => {
                (Interpreter::Own, Some(path.to_string_lossy().into_owned()), self.function())
            }
            Home::Fallback => {
                log::info!("job {}: {} runs in the Salt of `salt_fallback`", cx.job.jid, self.name);
                (Interpreter::Fallback, None, self.name.as_str())
            }
            Home::Unloaded => return Ok(map! { "value" => "" }.into()),
        };
        let is_brief = matches!(self.kind, Kind::Beacons | Kind::Grains | Kind::Pillar | Kind::Returners);
        arguments.extend(
            map! { "path" => path, "name" => name, "args" => args.to_vec(), "kwargs" => kwargs.clone() },
        );
        cx.ask_python(
            interpreter,
            if is_brief { Patience::Short } else { Patience::Long },
            request,
            arguments,
        )
    }

    /// Its name within its module.
    pub(super) fn function(&self) -> &str {
        self.name.split_once('.').map_or("", |(_, function)| function)
    }
}

pub fn part<'a>(answer: &'a Value, key: &str) -> &'a Value {
    answer.as_map().and_then(|map| map.get_str(key)).unwrap_or(&Value::Null)
}

/// Signatures hold static names. Only the parameters in the operator's own code come here, each once.
fn interned(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
    names.insert(name);
    name
}
