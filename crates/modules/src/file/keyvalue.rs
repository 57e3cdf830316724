//! `file.keyvalue`.

use brine_value::{Map, Value};

use super::diff;
use super::document::{self, Backup, Document};
use super::outcome::refuse;
use super::path::Name;
use crate::error::Result;
use crate::function::{Context, Plan, Report, argument_group, states};

states!(
    /// Sets the values of keys in a file of `key=value` lines.
    #[state("file.keyvalue")]
    fn keyvalue(
        _: &mut Context,
        name: Name,
        key: Option<String>,
        value: Option<Value>,
        key_values: Option<Value>,
        options: Options,
    ) -> Result<Plan> {
        const MISSING: &str = "file.keyvalue key and value not supplied and key_values";
        let wanted: Vec<_> = match (key.zip(value), key_values) {
            (Some(_), Some(Value::Map(_))) => {
                refuse!("file.keyvalue can not combine key_values with key and value")
            }
            (Some(pair), _) => vec![pair],
            (None, Some(Value::Map(map))) if !map.is_empty() => {
                map.into_iter().map(|(key, value)| (key.to_string(), value)).collect()
            }
            (None, Some(other)) if other.is_truthy() => refuse!("{MISSING} is not a dictionary"),
            _ => refuse!("{MISSING} is empty"),
        };
        let is_new = !name.exists();
        if !(name.is_file() || is_new && options.create_if_missing) {
            let comment = format!("unable to open {name}");
            return Ok(if options.ignore_if_missing {
                Plan::unchanged(comment)
            } else {
                Plan::failed(comment)
            });
        }
        let document = Document::open_or_new(&name)?;
        let Revision { text, diff, changed, deleted } = options.revise(&document.text, &wanted, is_new);
        if text == document.text || changed + deleted == 0 {
            return Ok(Plan::unchanged(""));
        }
        let mut comment =
            format!("File {name} is set to be changed ({changed} lines modified, {deleted} deleted)");
        let mut made = Map::new();
        if options.show_changes {
            made.set("diff", diff.concat());
            comment = format!("{comment}\nPredicted diff:\n\r\t\t{}", diff.join("\r\t\t"));
        }
        let predicted = Report::pending(comment, made.clone());
        Ok(document.plan_as(
            text,
            Backup(None),
            predicted,
            format!("Changed {changed}, deleted {deleted} lines"),
            made,
        ))
    }
);

argument_group!(
    pub struct Options {
        #[default_to("=")]
        separator: String,
        #[default_to(false)]
        append_if_not_found: bool,
        #[default_to(false)]
        prepend_if_not_found: bool,
        // Salt ignores it too.
        _search_only: Option<bool>,
        #[default_to(true)]
        show_changes: bool,
        #[default_to(false)]
        ignore_if_missing: bool,
        #[default_to(1)]
        count: i32,
        uncomment: Option<String>,
        #[default_to(false)]
        key_ignore_case: bool,
        #[default_to(false)]
        value_ignore_case: bool,
        #[default_to(false)]
        create_if_missing: bool,
        #[default_to(false)]
        prune: bool,
    }
);

#[derive(Default)]
struct Revision {
    text: String,
    /// In the state's own notation.
    diff: Vec<String>,
    changed: usize,
    deleted: usize,
}

impl Options {
    fn revise(&self, old: &str, wanted: &[(String, Value)], is_new: bool) -> Revision {
        let folded = |text: &str, ignores_case| if ignores_case { text.to_lowercase() } else { text.into() };
        let key_of = |text: &str| folded(text, self.key_ignore_case);
        let mut revision = Revision::default();
        // How many more lines each key may have; below zero, any number.
        let (mut allowances, mut pruned) = (vec![self.count; wanted.len()], Vec::new());
        for line in diff::lines(old) {
            let bare = line.trim_start_matches(|c: char| {
                self.uncomment.as_ref().map_or(c.is_whitespace(), |marks| marks.contains(c))
            });
            if self.prune && !wanted.iter().any(|(key, _)| key_of(bare).starts_with(&key_of(key))) {
                pruned.push(line);
                continue;
            }
            let pair = bare.split_once(&self.separator);
            let index =
                pair.and_then(|(key, _)| wanted.iter().position(|(other, _)| key_of(other) == key_of(key)));
            let Some(((key, current), index)) = pair.zip(index) else {
                revision.text += line;
                continue;
            };
            let (value, allowance) = (&wanted[index].1, allowances[index]);
            let is_equal = folded(current.trim(), self.value_ignore_case)
                == folded(value.to_string().trim(), self.value_ignore_case);
            let is_commented = bare.len() < line.len();
            if if is_commented { allowance > 0 } else { allowance == 0 || !is_equal } {
                revision.diff.push(format!("- {line}"));
                revision.changed += 1;
                if allowance != 0 {
                    let new = format!("{key}{}{value}\n", self.separator);
                    revision.diff.push(match value {
                        Value::Str(_) => format!("+ {new}"),
                        _ => format!("+ {} (from {} type)\n", new.trim_end(), value.type_name()),
                    });
                    revision.text += &new;
                }
            } else {
                revision.text += line;
            }
            allowances[index] -= i32::from(allowance > 0);
        }
        let absent = wanted.iter().zip(allowances).filter(|(_, allowance)| *allowance > 0);
        let absent: Vec<_> =
            absent.map(|((key, value), _)| format!("{key}{}{value}\n", self.separator)).collect();
        if self.append_if_not_found || is_new {
            revision.append(&absent);
        } else if self.prepend_if_not_found {
            revision.prepend(&absent);
        }
        revision.deleted = pruned.len();
        for line in pruned {
            revision.diff.insert(revision.diff.len().min(1), format!("- {line}"));
        }
        revision
    }
}

impl Revision {
    fn append(&mut self, lines: &[String]) {
        if !lines.is_empty() {
            self.text = document::with_final_newline(&self.text) + &lines.concat();
            self.diff.push("- <EOF>\n".into());
            self.diff.extend(lines.iter().map(|line| format!("+ {line}")));
            self.diff.push("+ <EOF>\n".into());
            self.changed += lines.len();
        }
    }

    fn prepend(&mut self, lines: &[String]) {
        if !lines.is_empty() {
            self.diff.insert(0, "  <SOF>\n".into());
        }
        for line in lines {
            self.text.insert_str(0, line);
            self.diff.insert(1, format!("+ {line}"));
            self.changed += 1;
        }
    }
}
