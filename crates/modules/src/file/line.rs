//! `file.line`.

use brine_render::regex::{Flags, Regex};
use brine_value::{Map, Value};

use super::access::{Access, Mode};
use super::diff;
use super::document::{Backup, Document};
use super::outcome::{change, refuse};
use super::path::Name;
use crate::error::Result;
use crate::function::{Context, Plan, Report, argument_group, functions, states};

states!(
    /// Inserts, ensures, replaces or deletes one line of a file.
    #[state("file.line")]
    fn line(
        _: &mut Context,
        name: Name,
        edit: Edit,
        #[default_to(false)] create: bool,
        user: Option<Value>,
        group: Option<Value>,
        file_mode: Option<Mode>,
    ) -> Result<Plan> {
        if create {
            name.require_absolute()?
        } else {
            name.require_existing()?
        }
        let document = Document::open_or_new(&name)?;
        let (text, access) = (edit.apply(&document.text)?, Access::new(user, group, file_mode));
        let found = name.metadata().ok();
        let mut planned = Map::new();
        if text != document.text {
            planned.set("diff", document.describe(&text, edit.show_changes));
        } else if found.is_none() {
            planned.set("new", format!("file {name} created"));
        }
        let is_rewritten = !planned.is_empty();
        planned.extend(found.iter().flat_map(|found| access.differences(found)));
        if planned.is_empty() {
            return Ok(Plan::unchanged("No changes needed to be made"));
        }
        Ok(change(Report::pending("Changes would be made", planned.clone()), move |_, changes| {
            if is_rewritten {
                document.save_as(&text, &edit.backup(), &access)?;
                *changes = planned;
            } else {
                access.apply(&name, true, changes)?;
            }
            Ok("Changes were made".into())
        }))
    }
);

functions!(
    /// Inserts, ensures, replaces or deletes one line of a file, and returns the diff.
    ///
    /// CLI Example: `salt '*' file.line /etc/app.conf 'port 8080' match='^port' mode=replace`
    #[function("file.line", Changes)]
    fn line_now(cx: &mut Context, path: Name, edit: Edit) -> Result<Value> {
        match path.is_file() {
            false if edit.quiet => return Ok(false.into()),
            false => refuse!("File \"{path}\" does not exists or is not a file."),
            true => {}
        }
        let document = Document::open(&path, None)?;
        let text = edit.apply(&document.text)?;
        let shows = edit.show_changes && text != document.text;
        document.edit(&text, &edit.backup(), shows, cx.is_test)
    }
);

argument_group!(
    pub struct Edit {
        content: Option<String>,
        // `match` is a keyword.
        _match: Option<String>,
        mode: Option<String>,
        location: Option<String>,
        before: Option<String>,
        after: Option<String>,
        #[default_to(true)]
        show_changes: bool,
        #[default_to(false)]
        backup: bool,
        #[default_to(false)]
        quiet: bool,
        #[default_to(true)]
        indent: bool,
    }
);

impl Edit {
    fn backup(&self) -> Backup {
        Backup(self.backup.then(|| jiff::ZonedDateTime::now().strftime(".%Y-%m-%d-%H-%M-%S").to_string()))
    }

    fn apply(&self, old: &str) -> Result<String> {
        let Some(mode) = self.mode.as_deref().map(str::to_lowercase) else {
            refuse!("Mode was not defined. How to process the file?")
        };
        let content = match &self.content {
            None if mode != "delete" => refuse!("Content can only be empty if mode is ['delete']"),
            content => content.as_deref().unwrap_or_default(),
        };
        let mut lines: Vec<String> = diff::lines(old).into_iter().map(Into::into).collect();
        // Salt counts what follows the last line end as a line, which decides whether an added last line gets one.
        if !line_end(old).is_empty() {
            lines.push(String::new());
        }
        let is_anchored = self.before.is_some() || self.after.is_some();
        let target = self._match.as_deref().filter(|it| !it.is_empty()).or((!is_anchored).then_some(content));
        let (before, after) = (find(&lines, self.before.as_deref())?, find(&lines, self.after.as_deref())?);
        match mode.as_str() {
            "delete" | "replace" => match find(&lines, target)?.first() {
                Some(&at) if mode == "replace" => lines[at] = self.indented(&lines[at], content),
                Some(&at) => {
                    let doomed = lines[at].clone();
                    lines.retain(|line| *line != doomed);
                }
                None => {}
            },
            "insert" if self.location.is_some() => self.insert_at_edge(&mut lines, content)?,
            "insert" if !is_anchored => {
                refuse!("On insert either \"location\" or \"before/after\" conditions are required.")
            }
            "insert" | "ensure" => {
                let anchors = (only(&before, "before")?, only(&after, "after")?);
                self.insert_beside(&mut lines, content, anchors, mode == "ensure")?;
            }
            _ => refuse!("Unknown mode: \"{mode}\""),
        }
        for at in 0..lines.len().saturating_sub(1) {
            if line_end(&lines[at]).is_empty() {
                lines[at] = ended_like(&lines[if at == 0 { 1 } else { at - 1 }], &lines[at]);
            }
        }
        Ok(lines.concat())
    }

    fn insert_at_edge(&self, lines: &mut Vec<String>, content: &str) -> Result<()> {
        match (self.location.as_deref(), lines.last()) {
            (Some("start"), _) => {
                lines.insert(0, ended_like(lines.first().map_or("", String::as_str), content))
            }
            (Some("end"), Some(last)) => lines.push(self.indented(last, content)),
            (Some("end"), None) => lines.push(content.into()),
            _ => refuse!("location must be start or end"),
        }
        Ok(())
    }

    fn insert_beside(
        &self,
        lines: &mut Vec<String>,
        content: &str,
        anchors: (Option<usize>, Option<usize>),
        ensures: bool,
    ) -> Result<()> {
        let is_content = |at: usize| {
            lines.get(at).is_some_and(|line| {
                line.trim() == content.trim() && (self.indent || line.trim_end() == content.trim_end())
            })
        };
        // Where it goes, and the line whose indentation it takes.
        let (at, model) = match anchors {
            (Some(before), _) if before > 0 && is_content(before - 1) => return Ok(()),
            (None, Some(after)) if is_content(after + 1) => return Ok(()),
            (Some(before), Some(after)) if ensures => match before.checked_sub(after) {
                Some(1) => (before, after),
                Some(2) => {
                    lines[after + 1] = self.indented(&lines[after], content);
                    return Ok(());
                }
                _ => refuse!("Found more than one line between boundaries \"before\" and \"after\"."),
            },
            (Some(before), None) if ensures => (before, before.checked_sub(1).unwrap_or(lines.len() - 1)),
            (Some(before), _) => (before, before),
            (None, Some(after)) => (after + 1, after),
            (None, None) if ensures => {
                refuse!(
                    "Wrong conditions? Unable to ensure line without knowing where to put it before \
                     and/or after."
                )
            }
            (None, None) => refuse!("Neither before or after was found in file"),
        };
        lines.insert(at, self.indented(&lines[model], content));
        Ok(())
    }

    fn indented(&self, model: &str, content: &str) -> String {
        let margin = &model[..model.len() - model.trim_start_matches([' ', '\t']).len()];
        if self.indent { format!("{margin}{}", content.trim_start()) } else { content.into() }
    }
}

/// The lines that match `pattern`, as a regular expression or as plain text.
fn find(lines: &[String], pattern: Option<&str>) -> Result<Vec<usize>> {
    let Some(pattern) = pattern.filter(|pattern| !pattern.is_empty()) else { return Ok(Vec::new()) };
    let (regex, mut found) = (Regex::new(pattern, Flags::DOTALL)?, Vec::new());
    for (at, line) in lines.iter().enumerate() {
        if line.contains(pattern) || regex.search(line)?.is_some() {
            found.push(at);
        }
    }
    Ok(found)
}

fn only(found: &[usize], argument: &str) -> Result<Option<usize>> {
    if found.len() > 1 {
        refuse!("Found more than expected occurrences in \"{argument}\" expression");
    }
    Ok(found.first().copied())
}

fn line_end(line: &str) -> &'static str {
    ["\r\n", "\n", "\r"].into_iter().find(|end| line.ends_with(end)).unwrap_or("")
}

fn ended_like(model: &str, line: &str) -> String {
    let end = line_end(model);
    format!("{}{}", line.trim_end(), if end.is_empty() { "\n" } else { end })
}
