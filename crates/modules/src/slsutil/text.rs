//! `slsutil`: the functions that turn data into text, and back.

use brine_value::{Value, json, yaml};

use crate::error::{Error, Result};
use crate::file::formats::Serializer;
use crate::function::{Context, FromValue, Keywords, functions};

const MAX_BANNER_WIDTH: u64 = 10_000;
const MAX_INDENT: i128 = 100;
const TITLE: &str = "THIS FILE IS MANAGED BY SALT - DO NOT EDIT";
/// Salt's words, so that a move to Brine rewrites no file.
const NOTICE: &str = "The contents of this file are managed by Salt. Any changes to this file may be overwritten \
                      automatically and without warning.";

functions!(
    /// Writes data as yaml, json, toml, configparser, keyvalue, python or msgpack.
    ///
    /// yaml and json take indent. yaml takes default_flow_style, and json sort_keys and ensure_ascii.
    ///
    /// CLI Example: `salt '*' slsutil.serialize json '{a: [1, 2]}' indent=2`
    #[function("slsutil.serialize", Reads)]
    fn serialize(_: &mut Context, serializer: String, obj: Value, options: Keywords) -> Result<Value> {
        let mut options = options.0;
        options.retain(|name, _| !name.to_string().starts_with("__"));
        let mut take = |name| options.remove_str(name).filter(|value| *value != Value::Null);
        let indent = take("indent")
            .and_then(|indent| indent.as_int())
            .map(|indent| indent.clamp(0, MAX_INDENT) as usize);
        let mut flag = |name| take(name).map(|value| value.is_truthy());
        let text = match serializer.as_str() {
            "json" => {
                let (sort_keys, ensure_ascii) =
                    (flag("sort_keys") == Some(true), flag("ensure_ascii") == Some(true));
                json::dump(&obj, &json::Style { indent, sort_keys, ensure_ascii }).into()
            }
            "yaml" => {
                flag("allow_unicode");
                let flow = flag("default_flow_style");
                let style = yaml::Style { flow: flow == Some(true), indent: indent.unwrap_or(2) };
                let text = if flow.is_none() {
                    yaml::dump_with_flow_leaves(&obj, &style)
                } else {
                    yaml::dump(&obj, &style)
                };
                text.strip_suffix("\n...\n").or(text.strip_suffix('\n')).unwrap_or(&text).into()
            }
            _ if indent.is_some() => {
                return Err(Error::Invocation(format!("the option indent of {serializer} is not supported")));
            }
            _ => other(&serializer)?.write(&obj)?,
        };
        match options.keys().next() {
            Some(name) => {
                Err(Error::Invocation(format!("the option {name} of {serializer} is not supported")))
            }
            None => Ok(text),
        }
    }

    /// Reads yaml, json, toml, configparser, keyvalue or msgpack.
    ///
    /// CLI Example: `salt '*' slsutil.deserialize yaml "'a: [1, 2]'"`
    #[function("slsutil.deserialize", Reads)]
    fn deserialize(_: &mut Context, serializer: String, stream_or_string: Value) -> Result<Value> {
        let bytes = match stream_or_string {
            Value::Bytes(bytes) => bytes,
            text => String::from_value(text)
                .map_err(|it| Error::Invocation(format!("stream_or_string must be {it}")))?
                .into(),
        };
        let text = || str::from_utf8(&bytes).map_err(|error| Error::Execution(error.to_string()));
        match serializer.as_str() {
            "json" => json::parse(text()?).map_err(|error| Error::Execution(error.to_string())),
            "yaml" => yaml::load(text()?).map_err(|error| Error::Execution(error.to_string())),
            _ => other(&serializer)?.read(&bytes),
        }
    }

    /// Gives one of two words, by the truth of a value.
    ///
    /// CLI Example: `salt '*' slsutil.boolstr 1 true=on false=off`
    #[function("slsutil.boolstr", Instant)]
    fn boolstr(
        _: &mut Context,
        value: bool,
        #[default_to("true")] _true: Value,
        #[default_to("false")] _false: Value,
    ) -> Result<Value> {
        Ok(if value { _true } else { _false })
    }

    /// Gives a boxed comment which says that a file is managed.
    ///
    /// CLI Example: `salt '*' slsutil.banner width=60 commentchar=//`
    #[function("slsutil.banner", Reads)]
    fn banner(
        _: &mut Context,
        #[default_to(72)] width: u64,
        #[default_to("#")] commentchar: String,
        #[default_to("#")] borderchar: String,
        blockstart: Option<String>,
        blockend: Option<String>,
        title: Option<String>,
        text: Option<String>,
        #[default_to(false)] newline: bool,
    ) -> Result<String> {
        let (left, right, width) =
            (commentchar.trim_end(), commentchar.trim(), width.min(MAX_BANNER_WIDTH) as usize);
        let room = width.saturating_sub(length(left) + length(right) + 2);
        if room == 0 {
            return Err(Error::Invocation("Width is too small to render banner".into()));
        }
        let stroke: String = borderchar.chars().take(1).collect();
        let border = format!("{commentchar}{}{right}", stroke.repeat(room + 2));
        let gap = format!(
            "{commentchar}{}{commentchar}",
            " ".repeat(width.saturating_sub(2 * length(&commentchar)))
        );
        let boxed =
            |line: &str, margin| format!("{left} {}{line:1$} {right}", " ".repeat(margin), room - margin);
        // As Python centres: an odd space goes to the left if the width is odd.
        let centred = |line: &String| boxed(line, (room - length(line) + room % 2) / 2);
        let mut lines: Vec<_> = blockstart.into_iter().chain([border.clone(), gap.clone()]).collect();
        lines.extend(wrap(title.as_deref().unwrap_or(TITLE), room).iter().map(centred));
        lines.push(gap);
        lines.extend(wrap(text.as_deref().unwrap_or(NOTICE), room).iter().map(|line| boxed(line, 0)));
        lines.extend([border].into_iter().chain(blockend).chain(newline.then(String::new)));
        Ok(lines.join("\n"))
    }
);

fn other(serializer: &str) -> Result<Serializer> {
    Serializer::named(serializer)
        .ok_or_else(|| Error::Execution(format!("Serializer '{serializer}' not found.")))
}

fn length(text: &str) -> usize {
    text.chars().count()
}

/// Breaks after spaces and within hyphenated words, and anywhere in a word that is longer than a line.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let text = text.replace(|c: char| c.is_ascii_whitespace(), " ");
    let is_compound = |word: &str| {
        word.trim_end().split('-').all(|part| part.chars().filter(|c| c.is_alphabetic()).count() > 1)
    };
    let pieces = text.split_inclusive(' ').flat_map(|word| {
        let is_compound = is_compound(word);
        word.split_inclusive(move |c| is_compound && c == '-')
    });
    let (mut lines, mut line) = (Vec::new(), String::new());
    for piece in pieces {
        let needed = length(piece.trim_end());
        if needed > 0 && needed <= width && length(&line) + needed > width {
            lines.push(std::mem::take(&mut line));
        }
        for c in piece.chars() {
            if c != ' ' && length(&line) >= width {
                lines.push(std::mem::take(&mut line));
            }
            line.push(c);
        }
    }
    lines.push(line);
    lines.iter().map(|line| line.trim_end().to_owned()).filter(|line| !line.is_empty()).collect()
}
