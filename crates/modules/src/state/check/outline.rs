//! Finds the states in the outline of an SLS file, by indentation, since an outline is not valid YAML.

use brine_render::COMPUTED;
use brine_value::{Value, yaml};

pub struct Declaration {
    pub line: usize,
    /// `module.function`, or the module alone if the function is not named.
    pub function: String,
    /// Each with its line, and its value if that is written out on the line.
    pub arguments: Vec<(usize, String, Option<Value>)>,
}

/// What a line opens.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Extend,
    Id,
    Declaration,
    Other,
}

pub fn declarations(outline: &[(usize, String)]) -> Vec<Declaration> {
    let (mut found, mut open) = (Vec::<Declaration>::new(), Vec::<(usize, Level)>::new());
    for (line, text) in outline {
        let content = text.trim();
        if content.starts_with('#') || content.chars().all(|c| c == COMPUTED || c.is_whitespace()) {
            continue;
        }
        let item = content.strip_prefix("- ");
        // A list may stand in its key's own column.
        let indent = text.len() - text.trim_start().len() + usize::from(item.is_some());
        open.retain(|(outer, _)| *outer < indent);
        let (key, rest) = split(item.unwrap_or(content));
        let parent = open.last().map(|(_, level)| *level).or((indent > 0).then_some(Level::Other));
        let mut declare = |function: &str| {
            found.push(Declaration { line: *line, function: function.to_owned(), arguments: Vec::new() })
        };
        let level = match (parent, item, rest) {
            (None, None, _) if key == "extend" => Level::Extend,
            (None | Some(Level::Extend), None, Some(rest)) if !matches!(key, "include" | "exclude") => {
                if is_name(rest) && rest.contains('.') {
                    declare(rest);
                }
                Level::Id
            }
            (Some(Level::Id), None, _) if is_name(key) => {
                declare(key);
                Level::Declaration
            }
            (Some(Level::Declaration), Some(_), _) if is_name(key) => {
                found.last_mut().into_iter().for_each(|declaration| declaration.add(*line, key, rest));
                Level::Other
            }
            _ => Level::Other,
        };
        open.push((indent, level));
    }
    found.retain(|declaration| declaration.function.contains('.'));
    found
}

impl Declaration {
    fn add(&mut self, line: usize, key: &str, rest: Option<&str>) {
        match rest {
            Some(rest) => {
                let written = Some(rest).filter(|rest| !rest.is_empty() && !rest.contains(COMPUTED));
                self.arguments.push((line, key.to_owned(), written.and_then(|rest| yaml::load(rest).ok())));
            }
            None if !self.function.contains('.') => self.function = format!("{}.{key}", self.function),
            None => {}
        }
    }
}

/// Into a key, and what follows its colon.
fn split(content: &str) -> (&str, Option<&str>) {
    let content = content.split(" #").next().unwrap_or_default().trim();
    match content
        .strip_suffix(':')
        .map(|key| (key, ""))
        .filter(|_| !content.contains(": "))
        .or(content.split_once(": "))
    {
        Some((key, rest)) => (key.trim().trim_matches(['"', '\'']), Some(rest.trim())),
        None => (content, None),
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-'))
}
