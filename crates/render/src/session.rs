//! What the files of one run share.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::hash::Hash;
use std::net::IpAddr;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use brine_value::{Map, Value, yaml};

use crate::error::{Result, fault};
use crate::interpreter::Interpreter;
use crate::limits::Budget;
use crate::object::{Dict, Obj, Seq};
use crate::pipeline::decode;
use crate::regex::{Flags, Regex};
use crate::syntax::ast::Template;
use crate::syntax::{self, Options};

/// A cache of texts that templates compute starts afresh when it holds this many bytes of them.
const MAX_CACHED_BYTES: usize = 16 << 20;
/// What a compiled pattern counts for.
const REGEX_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Everything that a template can reach beyond its variables.
pub trait Host {
    /// A file under the roots, or `None` if there is none. `path` is relative and has no `..`.
    fn read(&mut self, saltenv: &str, path: &str) -> Result<Option<Vec<u8>>, String>;
    fn has_function(&self, name: &str) -> bool;
    /// Whether a function, or any of a module, can work here. Templates ask with `in salt` and `is defined`.
    fn can_run(&self, name: &str) -> bool {
        self.has_function(name)
    }
    fn call(&mut self, name: &str, args: Vec<Value>, kwargs: Map) -> Result<Value, String>;
    /// Decrypts one OpenPGP message.
    fn decrypt(&mut self, armored: &str) -> Result<Vec<u8>, String>;

    /// What the `run` of a `#!py` file returns.
    fn run_python(&mut self, _source: &Source, _text: &str) -> Result<Value, String> {
        Err("The renderer \"py\" is not available".into())
    }

    /// For `dns_check`: the first of a name's addresses that accepts a connection, or else the first of all.
    fn choose_address(&mut self, name: &str, _port: u16, _ipv6: Option<bool>) -> Result<IpAddr, String> {
        Err(format!("cannot look up '{name}' here"))
    }
}

/// A file or string to render.
pub struct Source<'a> {
    pub saltenv: &'a str,
    /// Relative to the roots; absolute for a local file; empty for a string.
    pub path: &'a str,
    /// Gives `sls`, `slspath`, `tpldir` and their kin.
    pub sls: Option<&'a str>,
    pub bytes: &'a [u8],
    /// Further variables.
    pub context: Map,
}

impl Source<'_> {
    pub(crate) fn name(&self) -> String {
        match self.path {
            "" => "<string>".into(),
            path if path.starts_with('/') => path.into(),
            path => format!("salt://{path}"),
        }
    }
}

/// One run. It reads and parses each file once, and what one template changes in `pillar` the next one sees.
///
/// [`Host::call`] may render with the same session.
pub struct Session {
    pub(crate) grains: Shared,
    pub(crate) pillar: Shared,
    pub(crate) opts: Shared,
    pub(crate) budget: Budget,
    pub(crate) allows_undefined: bool,
    file_options: Rc<Options>,
    sls_options: Rc<Options>,
    files: Cache<(String, String), Option<Rc<str>>>,
    templates: Cache<TemplateKey, Rc<Template>>,
    documents: Cache<Rc<str>, Rc<Value>>,
    patterns: Cache<(String, Flags), Rc<Regex>>,
    /// The containers that may have come to hold themselves, by address.
    changed: RefCell<HashMap<usize, Changed>>,
}

/// The options, the text and the number of its first line.
type TemplateKey = (Rc<Options>, Rc<str>, usize);

/// Salt gives templates one copy of the grains or pillar, and execution functions another.
pub(crate) struct Shared {
    original: Arc<Map>,
    is_ordered: bool,
    variable: OnceCell<Obj>,
    for_functions: OnceCell<Obj>,
}

impl Shared {
    fn new(original: Arc<Map>, is_ordered: bool) -> Self {
        Self { original, is_ordered, variable: OnceCell::new(), for_functions: OnceCell::new() }
    }

    pub fn variable(&self) -> &Obj {
        self.variable.get_or_init(|| self.copy())
    }

    pub fn for_functions(&self) -> &Obj {
        self.for_functions.get_or_init(|| self.copy())
    }

    /// The outermost dict is never an ordered one.
    fn copy(&self) -> Obj {
        let copy = Obj::from_map(&self.original, self.is_ordered);
        let entries = copy.as_dict().map(|dict| dict.entries.take()).unwrap_or_default();
        Dict { is_ordered: false, entries: entries.into() }.into()
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.original.get_str(key).is_some_and(Value::is_truthy)
    }
}

enum Changed {
    List(Weak<Seq>),
    Dict(Weak<Dict>),
}

impl Session {
    pub fn new(grains: Arc<Map>, pillar: Arc<Map>, opts: Arc<Map>) -> Self {
        // Salt's pillar is made of ordered dicts until it crosses the network.
        let is_remote = opts.get_str("file_client").and_then(Value::as_str) == Some("remote");
        Self {
            grains: Shared::new(grains, false),
            pillar: Shared::new(pillar, !is_remote),
            opts: Shared::new(opts.clone(), false),
            budget: Budget::default(),
            allows_undefined: opts.get_str("allow_undefined").is_some_and(Value::is_truthy),
            file_options: Options::from_opts(&opts, "jinja_env").into(),
            sls_options: Options::from_opts(&opts, "jinja_sls_env").into(),
            files: Cache::default(),
            templates: Cache::default(),
            documents: Cache::default(),
            patterns: Cache::default(),
            changed: RefCell::default(),
        }
    }

    /// Renders with Jinja alone, as `template: jinja` does. A final newline and a byte order mark stay.
    pub fn render_text(&self, host: &mut dyn Host, source: Source) -> Result<String> {
        let text = self.run_jinja(host, &source, &decode(source.bytes, &source.name())?)?;
        let has_mark = source.bytes.starts_with(BYTE_ORDER_MARK.as_bytes());
        Ok(if has_mark { format!("{BYTE_ORDER_MARK}{text}") } else { text })
    }

    pub(crate) fn run_jinja(&self, host: &mut dyn Host, source: &Source, text: &str) -> Result<String> {
        let file = source.name();
        let usual = if source.sls.is_some_and(|sls| !sls.is_empty()) {
            &self.sls_options
        } else {
            &self.file_options
        };
        let (options, body, first_line) = match usual.with_header(text) {
            Some((options, body)) => (options.into(), body.into(), 2),
            None => (usual.clone(), text.into(), 1),
        };
        let template = self.parse(&body, &file, first_line, &options)?;
        let output =
            self.budget.nested(|| Interpreter::new(self, host, source, options).render(&template, &file));
        // Jinja drops the final newline, and Salt puts one back whether or not it did.
        Ok(output.map_err(|error| error.at(&file, 0))? + if text.ends_with('\n') { "\n" } else { "" })
    }

    pub(crate) fn parse(
        &self,
        text: &Rc<str>,
        file: &str,
        first_line: usize,
        options: &Rc<Options>,
    ) -> Result<Rc<Template>> {
        let key = (options.clone(), text.clone(), first_line);
        self.templates.get(&key, text.len(), || Ok(syntax::parse(text, file, first_line, options)?.into()))
    }

    pub(crate) fn read(&self, host: &mut dyn Host, saltenv: &str, path: &str) -> Result<Option<Rc<str>>> {
        self.files.get(&(saltenv.to_owned(), path.to_owned()), saltenv.len() + path.len(), || {
            let bytes = host.read(saltenv, path).map_err(|why| fault!("cannot read salt://{path}: {why}"))?;
            bytes.map(|bytes| Ok(decode(&bytes, &format!("salt://{path}"))?.into())).transpose()
        })
    }

    pub(crate) fn load_yaml(&self, text: &Rc<str>) -> Result<Rc<Value>, yaml::Error> {
        self.documents.get(text, text.len(), || yaml::load(text).map(Rc::new))
    }

    pub(crate) fn regex(&self, pattern: &str, flags: Flags) -> Result<Rc<Regex>> {
        let key = (pattern.to_owned(), flags);
        self.patterns.get(&key, REGEX_BYTES + pattern.len(), || Ok(Regex::new(pattern, flags)?.into()))
    }

    /// Notes that a container has changed in place, which is the only way to make a cycle.
    pub(crate) fn note_change(&self, container: &Obj) {
        let (address, changed) = match container {
            Obj::Seq(list) => (Rc::as_ptr(list).addr(), Changed::List(Rc::downgrade(list))),
            Obj::Dict(dict) => (Rc::as_ptr(dict).addr(), Changed::Dict(Rc::downgrade(dict))),
            _ => return,
        };
        self.changed.borrow_mut().insert(address, changed);
    }
}

/// Breaks the cycles that counting references would leak.
impl Drop for Session {
    fn drop(&mut self) {
        for changed in self.changed.take().into_values() {
            match changed {
                Changed::List(list) => drop(list.upgrade().map(|list| list.items.take())),
                Changed::Dict(dict) => drop(dict.upgrade().map(|dict| dict.entries.take())),
            }
        }
    }
}

/// Entries, and the bytes that they count for.
struct Cache<K, V>(RefCell<(HashMap<K, V>, usize)>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    fn get<E>(&self, key: &K, bytes: usize, make: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        if let Some(value) = self.0.borrow().0.get(key) {
            return Ok(value.clone());
        }
        let value = make()?;
        let (entries, used) = &mut *self.0.borrow_mut();
        if *used > MAX_CACHED_BYTES {
            entries.clear();
            *used = 0;
        }
        *used += bytes;
        entries.insert(key.clone(), value.clone());
        Ok(value)
    }
}
