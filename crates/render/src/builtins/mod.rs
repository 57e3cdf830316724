//! Filters, tests, methods and functions, by name.

mod args;
mod jinja;
mod python;
mod salt;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use args::Args;

use crate::error::{Error, Kind, Result};
use crate::interpreter::{Interpreter, Special};
use crate::object::{Obj, SeqKind};

pub static FILTERS: LazyLock<Table> = LazyLock::new(|| {
    Table::new(
        "filter",
        &[
            jinja::numbers::FILTERS,
            jinja::sequences::FILTERS,
            jinja::text::FILTERS,
            jinja::web::FILTERS,
            salt::collections::FILTERS,
            salt::combinations::FILTERS,
            salt::dates::FILTERS,
            salt::digests::FILTERS,
            salt::host::FILTERS,
            salt::network::FILTERS,
            salt::serializers::FILTERS,
            salt::text::FILTERS,
            salt::trees::FILTERS,
        ],
    )
});
pub static TESTS: LazyLock<Table> =
    LazyLock::new(|| Table::new("test", &[jinja::predicates::TESTS, salt::text::TESTS]));
pub static GLOBALS: LazyLock<Table> = LazyLock::new(|| Table::new("function", &[jinja::globals::GLOBALS]));
/// The execution functions that run here, because they share values with the template.
pub static FUNCTIONS: LazyLock<Table> =
    LazyLock::new(|| Table::new("function", &[salt::functions::FUNCTIONS]));

/// Its names, its parameters and its body, which gets the filter's input or the method's receiver first.
///
/// Names and parameters are separated by spaces. `*` takes any further positional arguments, and `**` any
/// further named ones.
pub struct Builtin(&'static str, &'static str, fn(&mut Interpreter, &Obj, &Args) -> Result<Obj>);

impl Builtin {
    pub fn name(&self) -> &'static str {
        self.0.split(' ').next().unwrap_or_default()
    }

    pub fn call(&self, cx: &mut Interpreter, subject: &Obj, args: Args) -> Result<Obj> {
        let result = self.2(cx, subject, &args.bound_to(self.name(), self.1)?)?;
        cx.charge(result)
    }
}

pub struct Table {
    kind: &'static str,
    members: HashMap<&'static str, &'static Builtin>,
}

impl Table {
    fn new(kind: &'static str, groups: &[&'static [Builtin]]) -> Self {
        let named = |builtin: &'static Builtin| builtin.0.split(' ').map(move |name| (name, builtin));
        Self { kind, members: groups.iter().copied().flatten().flat_map(named).collect() }
    }

    pub fn get(&self, name: &str) -> Option<&'static Builtin> {
        self.members.get(name).copied()
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.members.keys().copied()
    }

    pub fn unknown(&self, name: &str) -> Error {
        Error::new(Kind::Syntax, format!("No {} named '{name}'.", self.kind))
            .suggest(name, self.members.keys())
    }
}

pub fn method(receiver: &Obj, name: &str) -> Option<&'static Builtin> {
    macro_rules! among {
        ($($group:expr),*) => {{
            static METHODS: LazyLock<Table> = LazyLock::new(|| Table::new("method", &[$($group),*]));
            METHODS.get(name)
        }};
    }
    match receiver {
        Obj::Str(_) | Obj::Markup(_) => among!(python::strings::METHODS),
        Obj::Bytes(_) => among!(python::strings::BYTES_METHODS),
        Obj::Int(_) | Obj::Bool(_) => among!(python::numbers::INT_METHODS),
        Obj::Float(_) => among!(python::numbers::FLOAT_METHODS),
        Obj::Dict(_) => among!(python::containers::DICT_METHODS),
        Obj::Seq(seq) if seq.kind == SeqKind::List => {
            among!(python::containers::SEQUENCE_METHODS, python::containers::LIST_METHODS)
        }
        Obj::Seq(seq) if seq.kind.is_indexed() => among!(python::containers::SEQUENCE_METHODS),
        Obj::Special(special) => match **special {
            Special::Loop(_) => among!(jinja::globals::LOOP_METHODS),
            Special::Cycler { .. } => among!(jinja::globals::CYCLER_METHODS),
            Special::Salt(_) => among!(salt::functions::LOADER_METHODS),
            Special::Method(_, class) if matches!(class.name(), "dict" | "odict") && name == "fromkeys" => {
                among!(python::containers::DICT_METHODS)
            }
            _ => None,
        },
        _ => None,
    }
}
