//! The `json_query` filter, whose language is JMESPath.

use std::fmt::Display;

use jpx_core::functions::Function;
use jpx_core::{Context, DEFAULT_RUNTIME, Runtime, SearchResult};
use serde_json::Value;

use crate::error::{Error, Result, fault};
use crate::object::Obj;

pub fn search(value: &Obj, expression: &str) -> Result<Obj> {
    let mut runtime = Runtime::new();
    runtime.register_builtin_functions();
    for (name, rounds) in
        [("abs", false), ("sum", false), ("to_number", false), ("ceil", true), ("floor", true)]
    {
        if let Some(function) = DEFAULT_RUNTIME.get_function(name) {
            runtime.register_function(name, Box::new(KeepingIntegers { function, rounds }));
        }
    }
    let data = serde_json::to_value(value.defined()?.to_value()?).map_err(failed)?;
    let found = runtime.compile(expression).and_then(|query| query.search(&data)).map_err(failed)?;
    Ok(Obj::from(&brine_value::json::parse(&found.to_string()).map_err(failed)?))
}

fn failed(error: impl Display) -> Error {
    fault!("json_query: {error}")
}

/// The library's arithmetic gives floats. Python's gives an integer for integers, and the two print differently.
struct KeepingIntegers {
    function: &'static dyn Function,
    /// It gives an integer for a float too.
    rounds: bool,
}

impl Function for KeepingIntegers {
    fn evaluate(&self, args: &[Value], cx: &mut Context) -> SearchResult {
        let result = self.function.evaluate(args, cx)?;
        let had_float = args.iter().any(|arg| arg.to_string().contains(['.', 'e', 'E']));
        let whole = result.as_f64().filter(|_| result.is_f64() && (self.rounds || !had_float));
        Ok(whole.and_then(|number| number.to_string().parse::<i64>().ok()).map_or(result, Value::from))
    }
}
