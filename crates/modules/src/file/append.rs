//! `file.append` and `file.prepend`, and the functions that write lines.

use std::io::{Read, Seek, SeekFrom, Write};

use brine_render::regex::escape;
use brine_value::{Value, map, text};

use super::access::Access;
use super::document::{self, Backup, Document};
use super::outcome::{change, refuse};
use super::path::{Name, resolve};
use super::source::Texts;
use super::write::{self, Content};
use super::{diff, tree};
use crate::error::Result;
use crate::function::{Context, Plan, Report, Rest, argument_group, functions, states};

states!(
    /// Adds each text to the end of a file, unless the file has it somewhere.
    #[state("file.append")]
    fn append(
        cx: &mut Context,
        name: Name,
        addition: Addition,
        #[default_to(true)] ignore_whitespace: bool,
    ) -> Result<Plan> {
        name.require_absolute()?;
        let document = Document::open_or_new(&name)?;
        let mut lines = Vec::new();
        for chunk in addition.chunks(cx)? {
            // Without `ignore_whitespace` Salt takes the text for a regular expression, which may not match itself.
            let is_there = match ignore_whitespace {
                true => document.has(&loose_pattern(&chunk))?,
                false => document.text.contains(&chunk) || document.has(&chunk).unwrap_or(false),
            };
            lines.extend(text::lines(&chunk).filter(|_| !is_there).map(String::from));
        }
        let old: Vec<_> = text::lines(&document.text).collect();
        let new: Vec<_> = old.iter().copied().chain(lines.iter().map(String::as_str)).collect();
        let diff = diff::unified(&old, &new, ["", ""]).join("\n");
        Ok(addition.plan(name, "Appended", lines, diff, add_to_end))
    }

    /// Adds each text to the start of a file, unless the file has it somewhere, or with `header` at its start.
    #[state("file.prepend")]
    fn prepend(cx: &mut Context, name: Name, addition: Addition, header: Option<bool>) -> Result<Plan> {
        name.require_absolute()?;
        let (document, is_header) = (Document::open_or_new(&name)?, header == Some(true));
        let mut lines = Vec::new();
        for chunk in addition.chunks(cx)? {
            if is_header || !document.has(&loose_pattern(&chunk))? {
                lines.extend(text::lines(&chunk).map(String::from));
            }
        }
        if text::lines(&document.text).take(lines.len()).eq(&lines) {
            lines.clear();
        }
        let diff = diff::of_texts(&document.text, &(joined(&lines) + &document.text));
        Ok(addition.plan(name, "Prepended", lines, diff, move |_, lines| {
            document.save(&(joined(lines) + &document.text), &Backup(None))
        }))
    }
);

functions!(
    /// Adds lines to the end of a file. Give them as `args` if one looks like a keyword.
    ///
    /// CLI Example: `salt '*' file.append /etc/motd 'Maintenance on Friday'`
    #[function("file.append", Changes)]
    fn append_now(_: &mut Context, path: Name, lines: Lines) -> Result<String> {
        let lines = lines.into_list();
        fs_err::metadata(&path)?;
        add_to_end(&path, &lines).map(|()| format!("Wrote {} lines to \"{path}\"", lines.len()))
    }

    /// Adds lines to the start of a file.
    ///
    /// CLI Example: `salt '*' file.prepend /etc/motd 'Maintenance on Friday'`
    #[function("file.prepend", Changes)]
    fn prepend_now(_: &mut Context, path: Name, lines: Lines) -> Result<String> {
        let (lines, old) =
            (lines.into_list(), if path.exists() { document::read(&path)? } else { Vec::new() });
        let content = Content::Bytes([joined(&lines).into_bytes(), old].concat());
        write::replace(&resolve(&path)?, &content, &Access::default())?;
        Ok(format!("Prepended {} lines to \"{path}\"", lines.len()))
    }

    /// Replaces a file's content with lines.
    ///
    /// CLI Example: `salt '*' file.write /etc/motd 'Maintenance on Friday'`
    #[function("file.write", Changes)]
    fn write_now(_: &mut Context, path: Name, lines: Lines) -> Result<String> {
        let lines = lines.into_list();
        write::replace(&resolve(&path)?, &Content::Bytes(joined(&lines).into()), &Access::default())?;
        Ok(format!("Wrote {} lines to \"{path}\"", lines.len()))
    }
);

argument_group!(
    pub struct Lines {
        rest: Rest<Value>,
        args: Option<Vec<Value>>,
    }
);

impl Lines {
    fn into_list(self) -> Vec<String> {
        self.args.unwrap_or(self.rest.0).iter().map(Value::to_string).collect()
    }
}

argument_group!(
    pub struct Addition {
        text: Option<Vec<Value>>,
        #[default_to(false)]
        makedirs: bool,
        texts: Texts,
        #[default_to(true)]
        show_changes: bool,
    }
);

impl Addition {
    fn chunks(&self, cx: &mut Context) -> Result<Vec<String>> {
        match (self.texts.render(cx)?, &self.text) {
            (rendered, _) if !rendered.is_empty() => Ok(rendered),
            (_, Some(text)) => Ok(text.iter().map(Value::to_string).collect()),
            _ => refuse!("No text found to add: give 'text', 'source' or 'sources'"),
        }
    }

    fn plan(
        self,
        name: Name,
        verb: &'static str,
        lines: Vec<String>,
        diff: String,
        save: impl FnOnce(&Name, &[String]) -> Result<()> + 'static,
    ) -> Plan {
        if lines.is_empty() && name.exists() {
            return Plan::unchanged(format!("File {name} is in correct state"));
        }
        let created = map! { "new" => name.as_str() };
        let made = match self.show_changes {
            _ if lines.is_empty() => created.clone(),
            true => map! { "diff" => diff },
            false => map! { "diff" => diff::HIDDEN },
        };
        let predicted = match name.exists() {
            true => Report::pending(format!("File {name} is set to be updated"), made.clone()),
            false => Report::pending(format!("File {name} is set to be created"), created),
        };
        change(predicted, move |_, changes| {
            if !name.has_folder() && !self.makedirs {
                refuse!("{name}: file not found");
            }
            tree::make_folders(name.folder().as_ref(), &Access::default())?;
            save(&name, &lines)?;
            *changes = made;
            Ok(format!("{verb} {} lines", lines.len()))
        })
    }
}

fn joined(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

/// In place and in one write, so that other writers to the file lose nothing.
fn add_to_end(path: &Name, lines: &[String]) -> Result<()> {
    let mut file = fs_err::OpenOptions::new().read(true).append(true).create(true).open(path.as_str())?;
    let (length, mut last) = (file.metadata()?.len(), [b'\n']);
    if length > 0 {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
    }
    let text = if last == [b'\n'] { joined(lines) } else { format!("\n{}", joined(lines)) };
    if let Err(error) = file.write_all(text.as_bytes()) {
        file.set_len(length)?;
        return Err(error.into());
    }
    Ok(())
}

/// Matches whole lines with the same words, however they are spaced.
fn loose_pattern(chunk: &str) -> String {
    let words: Vec<_> = text::lines(chunk).flat_map(words).map(escape).collect();
    if chunk.is_empty() { "^$".into() } else { format!(r"^\s*{}\s*$", words.join(r"\s*")) }
}

/// As in Salt, a word that opens with `"` runs to its close, but only on a line that has an apostrophe.
fn words(line: &str) -> Vec<&str> {
    let quote = (line.contains('\'') && !line.contains("'\\\"")).then_some('"');
    let (mut words, mut rest) = (Vec::new(), line.trim_ascii_start());
    while !rest.is_empty() {
        let quoted = quote.and_then(|quote| Some(rest.strip_prefix(quote)?.find(quote)? + 2));
        let end = quoted.or(rest.find([' ', '\t'])).unwrap_or(rest.len());
        words.push(&rest[..end]);
        rest = rest[end..].trim_ascii_start();
    }
    words
}
