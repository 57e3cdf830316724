//! `file.serialize`.

use brine_value::{Map, Value, json, map, text, yaml};

use super::access::{Access, Mode};
use super::encoding::Encoding;
use super::formats::Serializer;
use super::outcome::{refuse, refuse_unsupported};
use super::path::Name;
use super::placement::{Body, Options, Placement};
use super::{document, source};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Plan, argument_group, states};
use crate::merge::Strategy;

states!(
    /// Writes data to a file as yaml, json, toml, configparser, keyvalue, python or msgpack.
    #[state("file.serialize")]
    fn serialize(cx: &mut Context, name: Name, wanted: Wanted, options: Options) -> Result<Plan> {
        if let Some(plan) = options.skip(&name) {
            return Ok(plan);
        }
        name.require_absolute()?;
        let format = wanted.format()?;
        let mut dataset = wanted.dataset(cx)?;
        let mut difference = None;
        if wanted.merge_if_exists && name.is_file() {
            let existing = format.read(&document::read(&name)?)?;
            if existing.is_truthy()
                && existing != dataset
                && existing.as_map().and(dataset.as_map()).is_none()
            {
                refuse!("Cannot merge into {name}: both it and the dataset must be mappings");
            }
            if let (Value::Map(old), Value::Map(update)) = (&existing, &dataset) {
                let mut merged = old.clone();
                Strategy::DEEP.apply(&mut merged, update.clone());
                difference = options.shows_changes().then(|| differences(old, &merged));
                dataset = merged.into();
            }
            // Formats that hold only text read a number back as a string.
            if existing == dataset || format.is_same_text(&existing, &dataset) {
                return Ok(Plan::unchanged(format!("The file {name} is in the correct state")));
            }
        }
        let body = Body::Inline(match format.write(&dataset)? {
            Value::Bytes(bytes) => bytes,
            text => wanted
                .encoding
                .unwrap_or(Encoding::Utf8)
                .encode(&format!("{text}\n"), &wanted.encoding_errors)?,
        });
        let comment = format!("Dataset will be serialized and stored into {name}");
        let access = Access::new(wanted.user, wanted.group, wanted.mode);
        let placement = Placement {
            name,
            body,
            access,
            options,
            dir_mode: None,
            follow_symlinks: true,
            new_file_diff: false,
        };
        let plan = placement.plan(cx, comment)?;
        let Some(difference) = difference else { return Ok(plan) };
        Ok(super::outcome::map_reports(plan, move |report| {
            if let Some(diff) = report.changes.get_str_mut("diff") {
                *diff = difference.clone().into();
            }
        }))
    }
);

argument_group!(
    pub struct Wanted {
        dataset: Option<Value>,
        dataset_pillar: Option<String>,
        user: Option<Value>,
        group: Option<Value>,
        mode: Option<Mode>,
        #[default_to(false)]
        merge_if_exists: bool,
        encoding: Option<Encoding>,
        #[default_to("strict")]
        encoding_errors: String,
        serializer: Option<String>,
        formatter: Option<String>,
        serializer_opts: Option<Vec<Map>>,
        deserializer_opts: Option<bool>,
    }
);

impl Wanted {
    fn dataset(&self, cx: &mut Context) -> Result<Value> {
        match (&self.dataset, &self.dataset_pillar) {
            (Some(data), Some(_)) if data.is_truthy() => {
                refuse!("Only one of 'dataset' and 'dataset_pillar' is permitted")
            }
            (_, Some(path)) => match source::pillar_value(cx, path, ":")? {
                Some(data) => Ok(data),
                None => refuse!("Pillar {path} does not exist"),
            },
            (Some(data), None) => Ok(data.clone()),
            (None, None) => refuse!("Neither 'dataset' nor 'dataset_pillar' was defined"),
        }
    }

    fn format(&self) -> Result<Format> {
        if self.serializer.is_some() && self.formatter.is_some() {
            refuse!("Only one of serializer and formatter are allowed");
        }
        refuse_unsupported(&[(
            "deserializer_opts",
            self.merge_if_exists && self.deserializer_opts == Some(true),
        )])?;
        let name = self
            .serializer
            .as_ref()
            .or(self.formatter.as_ref())
            .map_or("yaml".into(), |name| name.to_lowercase());
        let mut format = match name.as_str() {
            "yaml" => Format::Yaml { style: yaml::Style::default(), marks_start: false },
            "json" => Format::Json(json::Style { indent: Some(2), sort_keys: true, ensure_ascii: false }),
            other => match Serializer::named(other) {
                Some(serializer) => Format::Other(serializer),
                None => refuse!("The {name} serializer is not supported"),
            },
        };
        for (key, value) in self.serializer_opts.iter().flatten().flatten() {
            let indent = u64::from_value(value.clone())
                .ok()
                .filter(|indent| *indent <= 64)
                .map(|indent| indent as usize);
            match (&mut format, key.to_string().as_str(), indent) {
                (Format::Yaml { style, .. }, "indent", Some(indent)) => style.indent = indent,
                (Format::Yaml { style, .. }, "default_flow_style", Some(flag)) => style.flow = flag != 0,
                (Format::Yaml { marks_start, .. }, "explicit_start", _) => *marks_start = value.is_truthy(),
                (Format::Json(style), "indent", Some(_)) => style.indent = indent,
                (Format::Json(style), "sort_keys", _) => style.sort_keys = value.is_truthy(),
                (Format::Json(style), "ensure_ascii", _) => style.ensure_ascii = value.is_truthy(),
                _ => refuse!("The {name} serializer does not support the option '{key}: {value}'"),
            }
        }
        Ok(format)
    }
}

enum Format {
    Yaml { style: yaml::Style, marks_start: bool },
    Json(json::Style),
    Other(Serializer),
}

impl Format {
    /// Text, which is yet to get its last newline, or bytes.
    fn write(&self, data: &Value) -> Result<Value> {
        Ok(match self {
            Self::Other(serializer) => serializer.write(data)?,
            Self::Json(style) => json::dump(data, style).into(),
            Self::Yaml { style, marks_start } => {
                let text = yaml::dump(data, style);
                let is_block =
                    !style.flow && data.is_truthy() && matches!(data, Value::Map(_) | Value::List(_));
                let start = if !marks_start {
                    ""
                } else if is_block {
                    "---\n"
                } else {
                    "--- "
                };
                format!(
                    "{start}{}",
                    text.strip_suffix("\n...\n").or(text.strip_suffix('\n')).unwrap_or(&text)
                )
                .into()
            }
        })
    }

    fn is_same_text(&self, old: &Value, new: &Value) -> bool {
        matches!(self, Self::Other(it) if it.write(old).is_ok_and(|old| it.write(new).is_ok_and(|new| old == new)))
    }

    fn read(&self, bytes: &[u8]) -> Result<Value> {
        let describe = |error: &dyn std::fmt::Display| {
            Error::Execution(format!("Failed to deserialize existing data: {error}"))
        };
        let text = || text::decode(bytes).map_err(|error| describe(&error));
        match self {
            Self::Other(serializer) => serializer.read(bytes).map_err(|error| describe(&error.into_text())),
            Self::Json(_) => json::parse(&text()?).map_err(|error| describe(&error)),
            Self::Yaml { .. } => yaml::load_to_rewrite(&text()?).map_err(|error| describe(&error)),
        }
    }
}

/// In the form of Salt's `recursive_diff`. A merge removes no key.
fn differences(old: &Map, new: &Map) -> Map {
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let describe = |(key, value): (&Value, &Value)| match (old.get(key), value) {
        (Some(Value::Map(old)), Value::Map(new)) => (key.clone(), differences(old, new)),
        (old, new) => {
            (key.clone(), map! { "old" => old.cloned().unwrap_or("<_null_>".into()), "new" => new.clone() })
        }
    };
    changed.map(describe).collect()
}
