//! Shebang lines, and the renderers that they chain.

use brine_value::yaml::{self, Lines};
use brine_value::{Map, Value, json, text};

use crate::error::{Error, Kind, Result};
use crate::{Host, Session, Source};

pub(crate) const RENDERERS: [&str; 5] = ["jinja", "yaml", "json", "gpg", "py"];
const ARMOR_BEGIN: &str = "-----BEGIN PGP MESSAGE-----";
const ARMOR_END: &str = "-----END PGP MESSAGE-----";

/// The data that a file stands for.
#[derive(Debug)]
pub struct Rendered {
    /// An empty dict for an empty file, and a string if the pipeline has no `yaml` or `json`.
    pub value: Value,
    pub lines: Lines,
    /// Jinja has changed the text, and `lines` refer to the result.
    pub was_templated: bool,
}

impl Session {
    /// Passes a file through the renderers that its shebang line names, or else those of `default_pipeline`.
    pub fn render_data(
        &self,
        host: &mut dyn Host,
        source: Source,
        default_pipeline: &str,
    ) -> Result<Rendered> {
        let file = source.name();
        let text = decode(source.bytes, &file)?;
        if text.trim().is_empty() {
            return Ok(Rendered { value: Map::new().into(), lines: Lines::default(), was_templated: false });
        }
        let names = renderers(&text, default_pipeline);
        if let Some(name) = names.iter().find(|name| !RENDERERS.contains(&name.as_str())) {
            let error = Error::new(Kind::Data, format!("The renderer \"{name}\" is not available"));
            return Err(error
                .at(&file, shebang(&text).map_or(0, |_| 1))
                .hint("Brine has jinja, yaml, json, gpg and py"));
        }
        let mut rendered = Rendered { value: text.into(), lines: Lines::default(), was_templated: false };
        for name in names {
            match (name.as_str(), &mut rendered.value) {
                ("gpg", value) => decrypt_within(host, value).map_err(|error| error.at(&file, 0))?,
                ("jinja", Value::Str(text)) => {
                    let output = self.run_jinja(host, &source, text)?;
                    rendered.was_templated |= output != *text;
                    *text = output;
                }
                ("yaml", Value::Str(text)) => {
                    let (value, lines) = yaml::load_located(text).map_err(|error| {
                        bad_data(error.message, error.line, text, &file, rendered.was_templated)
                    })?;
                    rendered.value = if value.is_truthy() { value } else { Map::new().into() };
                    rendered.lines = lines;
                }
                ("py", Value::Str(text)) => {
                    let returned = host.run_python(&source, text);
                    let value =
                        returned.map_err(|why| Error::new(Kind::Data, why.trim_end()).at(&file, 0))?;
                    rendered.value = if value == Value::Null { Map::new().into() } else { value };
                }
                ("json", Value::Str(text)) => {
                    rendered.value = load_json(text, &file, rendered.was_templated)?
                }
                _ => {
                    let message =
                        format!("The renderer \"{name}\" needs text, but follows one that gives data");
                    return Err(Error::new(Kind::Data, message)
                        .at(&file, 0)
                        .hint("the usual order is `jinja|yaml`"));
                }
            }
        }
        Ok(rendered)
    }
}

fn shebang(text: &str) -> Option<&str> {
    text.strip_prefix("#!").filter(|rest| !rest.starts_with('/'))?.lines().next()
}

pub(crate) fn renderers(text: &str, default_pipeline: &str) -> Vec<String> {
    let pipeline = match shebang(text).unwrap_or(default_pipeline).trim() {
        "yaml_jinja" => "jinja|yaml",
        "json_jinja" => "jinja|json",
        pipeline => pipeline,
    };
    pipeline.split('|').map(|stage| stage.split_whitespace().next().unwrap_or("").to_owned()).collect()
}

pub(crate) fn decode(bytes: &[u8], file: &str) -> Result<String> {
    text::decode(bytes).map_err(|error| {
        Error::new(Kind::Data, error.message).at(file, error.line).hint("save the file as UTF-8")
    })
}

fn load_json(text: &str, file: &str, was_templated: bool) -> Result<Value> {
    // The shebang's newline stays, so that lines keep their numbers.
    let body = if text.starts_with("#!") { text.trim_start_matches(|c| c != '\n') } else { text };
    if body.trim().is_empty() {
        return Ok(Map::new().into());
    }
    json::parse(body)
        .map_err(|error| bad_data(format!("Invalid JSON: {error}"), error.line(), text, file, was_templated))
}

fn bad_data(message: String, line: usize, text: &str, file: &str, was_templated: bool) -> Error {
    let error = Error::new(Kind::Data, message).at(file, line);
    if !was_templated {
        return error;
    }
    let culprit: String = text.lines().nth(line.saturating_sub(1)).unwrap_or("").chars().take(200).collect();
    error.hint(format!("that is line {line} of what Jinja wrote, which reads `{culprit}`"))
}

fn decrypt_within(host: &mut dyn Host, value: &mut Value) -> Result<()> {
    match value {
        Value::Str(text) if text.contains(ARMOR_BEGIN) => *value = decrypt(host, text)?,
        Value::List(items) => items.iter_mut().try_for_each(|item| decrypt_within(host, item))?,
        Value::Map(map) => map.values_mut().try_for_each(|item| decrypt_within(host, item))?,
        _ => {}
    }
    Ok(())
}

fn decrypt(host: &mut dyn Host, text: &str) -> Result<Value> {
    let (mut plain, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.find(ARMOR_BEGIN)
        && let Some(length) = rest[start..].find(ARMOR_END)
    {
        let end = start + length + ARMOR_END.len();
        plain.extend(rest[..start].bytes());
        // Messages are often pasted on one line, with their newlines spelt out.
        let message = host.decrypt(&rest[start..end].replace("\\n", "\n"));
        plain.extend(
            message.map_err(|why| Error::new(Kind::Data, format!("Could not decrypt cipher: {why}")))?,
        );
        rest = &rest[end..];
    }
    plain.extend(rest.bytes());
    while rest.len() < text.len() && plain.pop_if(|byte| *byte == b'\n').is_some() {}
    Ok(String::from_utf8(plain).map_or_else(|error| Value::Bytes(error.into_bytes()), Value::Str))
}
