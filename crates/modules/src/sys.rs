//! `sys`: the functions that describe the functions.

use std::collections::BTreeSet;

use brine_target::Glob;
use brine_value::{Map, Value};

use crate::error::Result;
use crate::function::{Context, Function, Keywords, Rest, State, functions};

functions!(
    /// Gives the documentation of the named functions, modules or globs, or of every function.
    ///
    /// CLI Example: `salt '*' sys.doc cmd.run 'grains.*'`
    #[function("sys.doc", Reads)]
    fn doc(cx: &mut Context, names: Rest<String>) -> Result<Map> {
        Ok(docs(select(cx, &names.0)))
    }

    /// Lists the functions of the named modules or globs, or all of them.
    ///
    /// CLI Example: `salt '*' sys.list_functions cmd`
    #[function("sys.list_functions", Reads)]
    fn list_functions(cx: &mut Context, names: Rest<String>, _ignored: Keywords) -> Result<Value> {
        Ok(select(cx, &names.0).map(|function| function.name).collect())
    }

    /// Lists the modules that match the given names or globs, or all of them.
    ///
    /// CLI Example: `salt '*' sys.list_modules 's*'`
    #[function("sys.list_modules", Reads)]
    fn list_modules(cx: &mut Context, names: Rest<String>) -> Result<Value> {
        Ok(select(cx, &names.0).map(Function::module).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// Gives the positional parameters and defaults of a function, a module or a glob, or of every function.
    ///
    /// CLI Example: `salt '*' sys.argspec cmd.run`
    #[function("sys.argspec", Reads)]
    fn argspec(cx: &mut Context, #[default_to("")] module: String) -> Result<Map> {
        Ok(select(cx, &[module]).map(|function| (function.name, function.signature().report())).collect())
    }

    /// Gives the documentation of the named states, modules or globs, or of every state.
    ///
    /// CLI Example: `salt '*' sys.state_doc file.managed`
    #[function("sys.state_doc", Reads)]
    fn state_doc(_: &mut Context, names: Rest<String>) -> Result<Map> {
        Ok(select_among(State::all_states(), &names.0).map(|state| (state.name, state.doc())).collect())
    }

    /// Lists the state functions of the named modules or globs, or all of them.
    ///
    /// CLI Example: `salt '*' sys.list_state_functions file`
    #[function("sys.list_state_functions", Reads)]
    fn list_state_functions(_: &mut Context, names: Rest<String>, _ignored: Keywords) -> Result<Value> {
        Ok(select_among(State::all_states(), &names.0).map(|state| state.name).collect())
    }

    /// Lists the state modules that match the given names or globs, or all of them.
    ///
    /// CLI Example: `salt '*' sys.list_state_modules`
    #[function("sys.list_state_modules", Reads)]
    fn list_state_modules(_: &mut Context, names: Rest<String>) -> Result<Value> {
        let states = select_among(State::all_states(), &names.0);
        Ok(states.map(State::module).collect::<BTreeSet<_>>().into_iter().collect())
    }
);

pub fn docs(functions: impl Iterator<Item = &'static Function>) -> Map {
    functions.map(|function| (function.name, function.doc())).collect()
}

fn select(cx: &Context, names: &[String]) -> std::vec::IntoIter<&'static Function> {
    select_among(cx.functions(), names)
}

/// Those that any of the names stands for, in alphabetical order. No name stands for all.
fn select_among<T>(
    all: impl Iterator<Item = &'static Function<T>>,
    names: &[String],
) -> std::vec::IntoIter<&'static Function<T>> {
    let pattern = |name: &String| match name.trim_end_matches('.') {
        "" => Glob::new("*"),
        name if name.contains(['*', '.']) => Glob::new(name),
        module => Glob::new(&format!("{module}.*")),
    };
    let patterns: Vec<_> = names.iter().map(pattern).collect();
    let is_named = |name| names.is_empty() || patterns.iter().any(|pattern| pattern.matches(name));
    let mut functions: Vec<_> = all.filter(|function| is_named(function.name)).collect();
    functions.sort_by_key(|function| function.name);
    functions.into_iter()
}
