//! `sys`: the functions that describe the functions.

use std::collections::{BTreeMap, BTreeSet};

use brine_target::Glob;
use brine_value::{Map, Value};

use crate::error::Result;
use crate::extensions::Kind;
use crate::function::{Context, Function, Keywords, Rest, Signature, State, functions};

functions!(
    /// Gives the documentation of the named functions, modules or globs, or of every function.
    ///
    /// CLI Example: `salt '*' sys.doc cmd.run 'grains.*'`
    #[function("sys.doc", Reads)]
    fn doc(cx: &mut Context, names: Rest<String>) -> Result<Map> {
        Ok(docs(functions(cx, &names.0)))
    }

    /// Lists the functions of the named modules or globs, or all of them.
    ///
    /// CLI Example: `salt '*' sys.list_functions cmd`
    #[function("sys.list_functions", Reads)]
    fn list_functions(cx: &mut Context, names: Rest<String>, _ignored: Keywords) -> Result<Value> {
        Ok(functions(cx, &names.0).into_keys().collect())
    }

    /// Lists the modules that match the given names or globs, or all of them.
    ///
    /// CLI Example: `salt '*' sys.list_modules 's*'`
    #[function("sys.list_modules", Reads)]
    fn list_modules(cx: &mut Context, names: Rest<String>) -> Result<Value> {
        Ok(modules(functions(cx, &names.0)))
    }

    /// Gives the positional parameters and defaults of a function, a module or a glob, or of every function.
    ///
    /// CLI Example: `salt '*' sys.argspec cmd.run`
    #[function("sys.argspec", Reads)]
    fn argspec(cx: &mut Context, #[default_to("")] module: String) -> Result<Map> {
        Ok(functions(cx, &[module])
            .into_iter()
            .map(|(name, entry)| (name, entry.signature.report()))
            .collect())
    }

    /// Gives the documentation of the named states, modules or globs, or of every state.
    ///
    /// CLI Example: `salt '*' sys.state_doc file.managed`
    #[function("sys.state_doc", Reads)]
    fn state_doc(cx: &mut Context, names: Rest<String>) -> Result<Map> {
        Ok(docs(states(cx, &names.0)))
    }

    /// Lists the state functions of the named modules or globs, or all of them.
    ///
    /// CLI Example: `salt '*' sys.list_state_functions file`
    #[function("sys.list_state_functions", Reads)]
    fn list_state_functions(cx: &mut Context, names: Rest<String>, _ignored: Keywords) -> Result<Value> {
        Ok(states(cx, &names.0).into_keys().collect())
    }

    /// Lists the state modules that match the given names or globs, or all of them.
    ///
    /// CLI Example: `salt '*' sys.list_state_modules`
    #[function("sys.list_state_modules", Reads)]
    fn list_state_modules(cx: &mut Context, names: Rest<String>) -> Result<Value> {
        Ok(modules(states(cx, &names.0)))
    }
);

struct Entry {
    doc: Value,
    signature: Signature,
}

/// By name.
type Entries = BTreeMap<String, Entry>;

/// Of native functions alone, so that a mistyped name starts no Python.
pub fn docs_beginning(cx: &Context, prefix: &str) -> Map {
    let functions = cx.functions().filter(|function| function.name.starts_with(prefix));
    functions.map(|function| (function.name, function.doc())).collect()
}

fn docs(entries: Entries) -> Map {
    entries.into_iter().map(|(name, entry)| (name, entry.doc)).collect()
}

fn modules(entries: Entries) -> Value {
    entries.keys().filter_map(|name| name.split('.').next()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn functions(cx: &Context, names: &[String]) -> Entries {
    select(cx, Kind::Modules, cx.functions(), names)
}

fn states(cx: &Context, names: &[String]) -> Entries {
    select(cx, Kind::States, State::all_states(), names)
}

/// Those that any of the names stands for. No name stands for all.
fn select<T: 'static>(
    cx: &Context,
    kind: Kind,
    native: impl Iterator<Item = &'static Function<T>>,
    names: &[String],
) -> Entries {
    let pattern = |name: &String| match name.trim_end_matches('.') {
        "" => Glob::new("*"),
        name if name.contains(['*', '.']) => Glob::new(name),
        module => Glob::new(&format!("{module}.*")),
    };
    let patterns: Vec<_> = names.iter().map(pattern).collect();
    let is_named = |name: &str| names.is_empty() || patterns.iter().any(|pattern| pattern.matches(name));
    let native = native.filter(|function| is_named(function.name));
    let native =
        native.map(|it| (it.name.to_owned(), Entry { doc: it.doc().into(), signature: it.signature() }));
    let extensions = cx.all_extensions(kind).into_iter().filter(|(name, _)| is_named(name));
    native
        .chain(extensions.map(|(name, it)| (name, Entry { doc: it.doc(), signature: it.signature() })))
        .collect()
}
