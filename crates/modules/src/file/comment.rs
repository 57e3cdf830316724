//! `file.comment` and `file.uncomment`.

use brine_value::{Value, map};

use super::diff;
use super::document::{self, Backup, Document};
use super::outcome::refuse;
use super::path::Name;
use crate::error::Result;
use crate::function::{Context, Plan, Report, argument_group, functions, states};

states!(
    /// Comments out the lines that start with a match of `regex`.
    #[state("file.comment")]
    fn comment(
        _: &mut Context,
        name: Name,
        lines: Lines,
        #[default_to(".bak")] backup: Backup,
        #[default_to(false)] ignore_missing: bool,
    ) -> Result<Plan> {
        name.require_existing()?;
        let document = Document::open(&name, None)?;
        let (flags, bare) = lines.parts();
        let mark = &lines.char;
        if document.has(&format!(r"{flags}^(?!\s*{mark})\s*{bare}"))? {
            let text = lines.toggle(&document.text, true)?.concat();
            return plan(&name, document, text, backup, "Commented");
        }
        if document.has(&format!("{flags}{mark}{bare}"))? {
            Ok(Plan::unchanged("Pattern already commented"))
        } else if ignore_missing {
            Ok(Plan::unchanged("Pattern not found and ignore_missing set to True"))
        } else {
            refuse!("{bare}: Pattern not found")
        }
    }

    /// Uncomments the lines that start with the comment character and a match of `regex`.
    #[state("file.uncomment")]
    fn uncomment(
        _: &mut Context,
        name: Name,
        lines: Lines,
        #[default_to(".bak")] backup: Backup,
    ) -> Result<Plan> {
        name.require_existing()?;
        let document = Document::open(&name, None)?;
        let (flags, bare) = lines.parts();
        let (text, tail) = (lines.toggle(&document.text, false)?.concat(), lines.final_anchor());
        if text == document.text && document.has(&format!("{flags}^[ \t]*{bare}{tail}"))? {
            Ok(Plan::unchanged("Pattern already uncommented"))
        } else if text != document.text
            || document.has(&format!("{flags}{}[ \t]*{bare}{tail}", lines.char))?
        {
            plan(&name, document, text, backup, "Uncommented")
        } else {
            refuse!("{}: Pattern not found", lines.regex)
        }
    }
);

functions!(
    /// Comments or uncomments the lines that match, and returns a diff of those lines, or false.
    ///
    /// CLI Example: `salt '*' file.comment_line /etc/modules '^pcspkr'`
    #[function("file.comment_line", Changes)]
    fn comment_line(
        _: &mut Context,
        path: Name,
        lines: Lines,
        #[default_to(true)] cmnt: bool,
        #[default_to(".bak")] backup: Backup,
    ) -> Result<Value> {
        let document = Document::open(&path, None)?;
        let toggled = lines.toggle(&document.text, cmnt)?;
        let pairs = document.text.split_inclusive('\n').zip(toggled.iter().map(String::as_str));
        let (old, new): (Vec<_>, Vec<_>) = pairs.filter(|(old, new)| old != new).unzip();
        if old.is_empty() {
            return Ok(false.into());
        }
        document.save(&toggled.concat(), &backup)?;
        Ok(diff::unified(&old, &new, ["", ""]).concat().into())
    }

    /// Comments out the lines that match.
    ///
    /// CLI Example: `salt '*' file.comment /etc/modules pcspkr`
    #[function("file.comment", Changes)]
    fn comment_now(
        cx: &mut Context,
        path: Name,
        lines: Lines,
        #[default_to(".bak")] backup: Backup,
    ) -> Result<Value> {
        comment_line(cx, path, lines, true, backup)
    }

    /// Uncomments the lines that match.
    ///
    /// CLI Example: `salt '*' file.uncomment /etc/modules pcspkr`
    #[function("file.uncomment", Changes)]
    fn uncomment_now(
        cx: &mut Context,
        path: Name,
        lines: Lines,
        #[default_to(".bak")] backup: Backup,
    ) -> Result<Value> {
        comment_line(cx, path, lines, false, backup)
    }
);

argument_group!(
    pub struct Lines {
        regex: String,
        #[default_to("#")]
        char: String,
    }
);

impl Lines {
    /// Any leading flag such as `(?i)`, and the rest without its anchors.
    fn parts(&self) -> (&str, &str) {
        let has_flag = matches!(self.regex.as_bytes(), [b'(', b'?', b'a'..=b'z', b')', ..]);
        let (flags, rest) = self.regex.split_at(if has_flag { 4 } else { 0 });
        (flags, rest.trim_start_matches('^').trim_end_matches(self.final_anchor()))
    }

    fn final_anchor(&self) -> &'static str {
        if self.regex.ends_with('$') && !self.regex.ends_with(r"\$") { "$" } else { "" }
    }

    /// Every line of the text, changed or not.
    fn toggle(&self, text: &str, comments: bool) -> Result<Vec<String>> {
        let ((flags, bare), mark) = (self.parts(), &self.char);
        let head = if comments {
            format!("(?!{})", brine_render::regex::escape(mark))
        } else {
            format!(r"{mark}\s*")
        };
        let regex = document::pattern(&format!("{flags}{head}({bare}){}", self.final_anchor()))?;
        let toggle = |line: &str| {
            Ok(match regex.match_start(line)? {
                None => line.into(),
                Some(_) if comments => format!("{mark}{line}"),
                Some(_) => line.trim_start_matches(|c| mark.contains(c)).into(),
            })
        };
        text.split_inclusive('\n').map(toggle).collect()
    }
}

fn plan(name: &Name, document: Document, text: String, backup: Backup, verb: &str) -> Result<Plan> {
    if text == document.text {
        refuse!("Expected {} lines not found", verb.to_lowercase());
    }
    let made = map! { "diff" => diff::of_texts(&document.text, &text) };
    let predicted =
        Report::pending(format!("File {name} is set to be updated"), map! { name.as_str() => "updated" });
    Ok(document.plan_as(text, backup, predicted, format!("{verb} lines successfully"), made))
}
