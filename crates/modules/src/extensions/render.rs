//! `#!py` files, and `template: py`.

use brine_render::Source;
use brine_value::{Map, Value, map};

use super::session::{Interpreter, Patience};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue};

impl Context<'_> {
    /// Gives what the `run` in `text` returns. The source's context is among its globals.
    pub fn run_python(&mut self, source: &Source, text: &str) -> Result<Value> {
        if self.settings.is_rehearsal {
            return Ok(Map::new().into());
        }
        let mut variables = source.context.clone();
        variables.entry("context".into()).or_insert_with(|| source.context.clone().into());
        let name = match source.path {
            "" => "template".to_owned(),
            path if path.starts_with('/') => path.to_owned(),
            path => format!("salt://{path}"),
        };
        let arguments = map! {
            "name" => name,
            "text" => text,
            "saltenv" => source.saltenv,
            "sls" => source.sls.unwrap_or_default(),
            "variables" => variables,
        };
        self.ask_python(Interpreter::Own, Patience::Short, "render", arguments)
    }

    /// Renders a file's content with the engine that a `template` argument names: `py`, or else Jinja.
    pub fn render_with(&mut self, engine: &str, source: Source) -> Result<String> {
        if engine != "py" {
            return self.render_text(source);
        }
        let fail =
            |why: &str| Error::Execution(format!("Rendering {} failed: {}", source.path, why.trim_end()));
        let text = std::str::from_utf8(source.bytes).map_err(|_| fail("it is not UTF-8"))?;
        match self.run_python(&source, text.trim_start_matches('\u{feff}')) {
            Ok(text @ (Value::Str(_) | Value::Bytes(_))) => {
                String::from_value(text).map_err(|_| fail("`run` must return UTF-8"))
            }
            Ok(other) => {
                Err(fail(&format!("`run` must return a string, and returned a {}", other.type_name())))
            }
            Err(error) => Err(fail(&error.into_text())),
        }
    }
}
