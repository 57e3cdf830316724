//! `file.blockreplace`.

use brine_value::Value;

use super::document::{self, Backup, Document};
use super::outcome::refuse;
use super::path::Name;
use super::source::Texts;
use super::{diff, requisites};
use crate::error::{Error, Result};
use crate::function::{Context, Plan, argument_group, functions, states};

states!(
    /// Keeps the text between two marker lines of a file.
    #[state("file.blockreplace")]
    fn blockreplace(
        cx: &mut Context,
        name: Name,
        block: Block,
        #[default_to(true)] show_changes: bool,
        placing: Placing,
        texts: Texts,
    ) -> Result<Plan> {
        name.require_existing()?;
        let reader = requisites::current(cx).and_then(|own| own.get_str("__id__"));
        let mut parts = cx.accumulators.lines(name.as_str(), reader);
        parts.splice(..0, Some(block.content.clone()).filter(|content| !content.is_empty()));
        let content = parts.join("\n") + &texts.render(cx)?.concat();
        let edit = || {
            let document = Document::open(&name, None)?;
            Ok((block.apply(&document.text, &content, &placing)?, document))
        };
        let (text, document) = edit().map_err(|error: Error| {
            Error::Execution(format!("Encountered error managing block: {error}. See the log for details."))
        })?;
        Ok(document.plan(text, block.backup, show_changes, "Changes would be made"))
    }
);

functions!(
    /// Replaces the text between two marker lines of a file, and returns the diff.
    ///
    /// CLI Example: `salt '*' file.blockreplace /etc/hosts '# start' '# end' '192.0.2.7 db' True`
    #[function("file.blockreplace", Changes)]
    fn blockreplace_now(
        _: &mut Context,
        path: Name,
        block: Block,
        #[default_to(false)] dry_run: bool,
        #[default_to(true)] show_changes: bool,
        #[default_of("append_newline", false)] placing: Placing,
    ) -> Result<Value> {
        let document = Document::open(&path, None)?;
        let text = block.apply(&document.text, &block.content, &placing)?;
        document.edit(&text, &block.backup, show_changes, dry_run)
    }
);

argument_group!(
    pub struct Block {
        #[default_to("#-- start managed zone --")]
        marker_start: String,
        #[default_to("#-- end managed zone --")]
        marker_end: String,
        #[default_to("")]
        content: String,
        #[default_to(false)]
        append_if_not_found: bool,
        #[default_to(false)]
        prepend_if_not_found: bool,
        #[default_to(".bak")]
        backup: Backup,
    }
);

argument_group!(
    pub struct Placing {
        append_newline: Option<bool>,
        insert_before_match: Option<String>,
        insert_after_match: Option<String>,
    }
);

impl Block {
    fn apply(&self, old: &str, content: &str, placing: &Placing) -> Result<String> {
        let [before, after] = [&placing.insert_before_match, &placing.insert_after_match]
            .map(|it| it.as_deref().filter(|it| !it.is_empty()));
        if [self.append_if_not_found, self.prepend_if_not_found, before.is_some(), after.is_some()]
            .iter()
            .filter(|is_set| **is_set)
            .count()
            > 1
        {
            refuse!(
                "Only one of append_if_not_found, prepend_if_not_found, insert_before_match, and \
                 insert_after_match is permitted"
            );
        }
        let lines = diff::lines(old);
        let end = if lines.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
        let mut body = content.replace("\r\n", "\n").replace('\n', end);
        if placing.append_newline.unwrap_or(!content.ends_with('\n')) {
            body += end;
        }
        if let Some(text) = self.refill(&lines, &body, end)? {
            return Ok(text);
        }
        let mut at =
            if self.prepend_if_not_found { Some(0) } else { self.append_if_not_found.then_some(lines.len()) };
        if let Some(anchor) = before.or(after) {
            let regex = document::pattern(anchor)?;
            let found = lines
                .iter()
                .enumerate()
                .find_map(|(at, line)| regex.search(line).map(|it| it.and(Some(at))).transpose());
            at = found.transpose()?.map(|at| at + usize::from(after.is_some()));
        }
        let Some(at) = at else { refuse!("Cannot edit marked block. Markers were not found in file.") };
        let (head, tail) = (lines[..at].concat(), lines[at..].concat());
        let gap = if head.is_empty() || head.ends_with('\n') { "" } else { end };
        Ok([
            &head,
            gap,
            &self.marker_start,
            end,
            &body,
            self.marker_end.trim_end_matches(['\r', '\n']),
            end,
            &tail,
        ]
        .concat())
    }

    /// `None` if the file has no block.
    fn refill(&self, lines: &[&str], body: &str, end: &str) -> Result<Option<String>> {
        let (mut text, mut is_inside, mut is_found) = (String::new(), false, false);
        for line in lines {
            if !is_inside || line.contains(&self.marker_start) {
                is_inside = line.contains(&self.marker_start);
                text += line;
            } else if let Some(at) = line.find(&self.marker_end) {
                (is_inside, is_found) = (false, true);
                text.extend([body, line[at..].trim_end_matches(['\r', '\n']), end]);
            }
        }
        if is_inside {
            refuse!("Unterminated marked block. End of file reached before marker_end.");
        }
        Ok(is_found.then_some(text))
    }
}
