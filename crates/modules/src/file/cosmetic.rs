//! Changes to a file that are made, and yet set off no `watch`, `onchanges` or `prereq`.

use super::document;
use super::outcome::map_reports;
use super::placement::Placement;
use crate::error::Result;
use crate::function::{Context, Plan, argument_group};

/// A larger file's change always counts.
const MAX_COMPARED_BYTES: usize = 8 << 20;

argument_group!(
    pub struct Cosmetic {
        #[default_to(false)]
        ignore_ordering: bool,
        #[default_to(false)]
        ignore_whitespace: bool,
        ignore_comment_characters: Option<Vec<String>>,
    }
);

impl Cosmetic {
    pub fn plan(&self, cx: &mut Context, placement: Placement, comment: String) -> Result<Plan> {
        let is_cosmetic = self.covers(cx, &placement)?;
        Ok(map_reports(placement.plan(cx, comment)?, move |report| {
            if is_cosmetic && report.changes.len() == 1 && report.changes.get_str("diff").is_some() {
                report.extra.set("skip_req", true);
            }
        }))
    }

    fn covers(&self, cx: &Context, placement: &Placement) -> Result<bool> {
        let is_on = self.ignore_ordering || self.ignore_whitespace || self.comment_marks().next().is_some();
        let is_small = |found: std::fs::Metadata| found.is_file() && found.len() <= MAX_COMPARED_BYTES as u64;
        if !is_on || !placement.name.metadata().is_ok_and(is_small) {
            return Ok(false);
        }
        let (old, new) =
            (document::read(&placement.name)?, placement.content(cx)?.head(MAX_COMPARED_BYTES + 1)?);
        Ok(match (str::from_utf8(&old), str::from_utf8(&new)) {
            (Ok(old), Ok(new)) => new.len() <= MAX_COMPARED_BYTES && self.essence(old) == self.essence(new),
            _ => false,
        })
    }

    fn comment_marks(&self) -> impl Iterator<Item = &String> {
        self.ignore_comment_characters.iter().flatten().filter(|mark| !mark.is_empty())
    }

    /// The lines that count.
    fn essence<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let significant = |line: &'a str| {
            let comment = self.comment_marks().filter_map(|mark| line.find(mark)).min();
            let line = comment.map_or(line, |start| line[..start].trim_end());
            let line = if self.ignore_whitespace { line.trim() } else { line };
            (!line.is_empty() || !(self.ignore_whitespace || comment.is_some())).then_some(line)
        };
        let mut lines: Vec<_> = text.split_terminator('\n').filter_map(significant).collect();
        if self.ignore_ordering {
            lines.sort_unstable();
        }
        lines
    }
}
