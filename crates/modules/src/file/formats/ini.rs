//! Sections of keys, as Python's `configparser` has them. Nothing is interpolated, and `DEFAULT` stays a section.

use brine_value::{Map, Value};

use crate::error::Result;
use crate::file::outcome::refuse;

pub fn write(sections: &Map) -> Result<String> {
    let (defaults, others): (Vec<_>, Vec<_>) =
        sections.iter().partition(|(name, _)| name.as_str() == Some("DEFAULT"));
    let mut text = String::new();
    for (name, options) in defaults.into_iter().filter(|(_, it)| it.is_truthy()).chain(others) {
        let Value::Map(options) = options else { refuse!("The section {name} must be a dictionary") };
        let options: Map =
            options.iter().map(|(key, it)| (key.to_string().to_lowercase(), it.clone())).collect();
        if options.keys().chain([name]).any(|key| key.to_string().contains('\n')) {
            refuse!("The name of a section or an option cannot hold a newline");
        }
        text += &format!("[{name}]\n");
        for (key, value) in &options {
            if *value == Value::Null {
                refuse!("The option {key} of section {name} has no value");
            }
            text += &format!("{key} = {}\n", value.to_string().replace('\n', "\n\t"));
        }
        text.push('\n');
    }
    Ok(text)
}

pub fn read(text: &str) -> Result<Map> {
    let mut sections: Vec<(&str, Vec<(String, String)>)> = Vec::new();
    // A line that is indented further than the latest option continues its value.
    let mut option_indent = usize::MAX;
    for (number, raw) in (1..).zip(text.lines()) {
        let (line, indent) = (raw.trim(), raw.len() - raw.trim_start().len());
        if line.starts_with(['#', ';']) {
            continue;
        }
        if line.is_empty() || indent > option_indent {
            if let Some((_, value)) = sections.last_mut().and_then(|(_, options)| options.last_mut()) {
                value.extend(["\n", line]);
            }
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
            if sections.iter().any(|(earlier, _)| *earlier == name) {
                refuse!("line {number} repeats a section");
            }
            sections.push((name, Vec::new()));
            option_indent = usize::MAX;
        } else if let (Some((key, value)), Some((_, options))) =
            (line.split_once(['=', ':']), sections.last_mut())
        {
            let key = key.trim().to_lowercase();
            if options.iter().any(|(earlier, _)| *earlier == key) {
                refuse!("line {number} repeats an option");
            }
            options.push((key, value.trim().into()));
            option_indent = indent;
        } else {
            refuse!("line {number} is neither a section nor an option within one");
        }
    }
    let trimmed = |options: &[(String, String)]| -> Map {
        options.iter().map(|(key, value)| (key.as_str(), value.trim_end())).collect()
    };
    Ok(sections.iter().map(|(name, options)| (*name, trimmed(options))).collect())
}
