//! The content of `file.managed` when it has no source.

use brine_value::{Map, Value, text};

use super::encoding::Encoding;
use super::outcome::refuse;
use super::source;
use crate::error::Result;
use crate::function::{Context, argument_group};

argument_group!(
    /// Content that comes from the state, the pillar or the grains.
    pub struct Inline {
        contents: Option<Value>,
        contents_pillar: Option<Value>,
        contents_grains: Option<Value>,
        #[default_to(true)]
        contents_newline: bool,
        #[default_to(":")]
        contents_delimiter: String,
        encoding: Option<Encoding>,
        #[default_to("strict")]
        encoding_errors: String,
        #[default_to(true)]
        allow_empty: bool,
    }
);

impl Inline {
    pub fn count(&self) -> usize {
        [&self.contents, &self.contents_pillar, &self.contents_grains].into_iter().flatten().count()
    }

    pub fn bytes(
        &self,
        cx: &mut Context,
        template: Option<&Value>,
        variables: &Map,
    ) -> Result<Option<Vec<u8>>> {
        let (value, origin) = match (&self.contents, &self.contents_pillar, &self.contents_grains) {
            (Some(value), ..) => (value.clone(), "'contents'".into()),
            (_, Some(paths), _) => {
                (self.look_up(&*cx.pillar()?, paths, "Pillar")?, format!("contents_pillar {paths}"))
            }
            (.., Some(paths)) => {
                (self.look_up(&cx.host.grains(), paths, "Grain")?, format!("contents_grains {paths}"))
            }
            _ => return Ok(None),
        };
        if !self.allow_empty && !value.is_truthy() {
            refuse!(
                "{origin} value would result in empty contents. Set allow_empty to True to allow \
                 the managed file to be empty."
            );
        }
        const GIVEN: &str = "Contents specified by contents/contents_pillar/contents_grains";
        let encoding = self.encoding.unwrap_or(Encoding::Utf8);
        let parts = match value {
            Value::Null => return Ok(None),
            Value::List(items) if items.is_empty() => {
                refuse!(
                    "{GIVEN} is not a string or list of strings, and is not binary data. SLS is \
                     likely malformed."
                )
            }
            Value::List(items) => items.iter().map(Value::to_string).collect(),
            Value::Bytes(bytes) => match encoding.decode(&bytes) {
                Some(text) => vec![text],
                None if template.is_some() => {
                    refuse!("{GIVEN} appears to be binary data, and cannot be a template.")
                }
                None => return Ok(Some(bytes)),
            },
            other => vec![other.to_string()],
        };
        let mut text: String =
            parts.iter().flat_map(|part| text::lines(part)).flat_map(|line| [line, "\n"]).collect();
        if !self.contents_newline {
            text.truncate(text.trim_end_matches('\n').len());
        }
        if let Some(template) = template {
            text = source::render(
                cx,
                &template.to_string(),
                &cx.saltenv(),
                "",
                text.as_bytes(),
                variables.clone(),
            )?;
        }
        encoding.encode(&text, &self.encoding_errors).map(Some)
    }

    /// The values of a list of paths are joined as lines.
    fn look_up(&self, data: &Map, paths: &Value, kind: &str) -> Result<Value> {
        let get =
            |path: &Value| match crate::grains::tree::find(data, &path.to_string(), &self.contents_delimiter)
            {
                Some(value) => Ok(value.clone()),
                None => refuse!("{kind} {path} does not exist"),
            };
        let Some(paths) = paths.as_list() else { return get(paths) };
        let lines = paths.iter().map(|path| get(path).map(|value| value.to_string()));
        Ok(lines.collect::<Result<Vec<_>>>()?.join("\n").into())
    }
}
