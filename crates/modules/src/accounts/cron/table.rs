//! The text of a crontab. Only lines below Salt's marker are ever changed, and of those only the one in question.

use crate::file::shared::{end_line, lines};

const MARKER: &str = "# Lines below here are managed by Salt, do not edit";
const IDENTIFIER: &str = "SALT_CRON_IDENTIFIER";
const DISABLED: &str = "#DISABLED#";

pub struct Table {
    /// All that is above the marker.
    head: Vec<u8>,
    items: Vec<Item>,
}

/// A line, or a job with its comment.
struct Item {
    text: Vec<u8>,
    meaning: Meaning,
}

enum Meaning {
    Variable { name: String, value: String },
    Job(Job),
    Other,
}

#[derive(Clone, PartialEq)]
pub struct Job {
    pub when: When,
    pub cmd: String,
    pub identifier: Option<String>,
    pub comment: Option<String>,
    pub is_disabled: bool,
}

#[derive(Clone, PartialEq)]
pub enum When {
    /// Minute, hour, day of the month, month and day of the week.
    Times([String; 5]),
    /// Such as `@reboot`.
    Special(String),
}

impl Table {
    pub fn parse(text: &[u8]) -> Self {
        let mut rest = lines(text);
        let head = rest
            .by_ref()
            .take_while(|line| line.trim_ascii_end() != MARKER.as_bytes())
            .flatten()
            .copied()
            .collect();
        let (mut items, mut notes) = (Vec::new(), Vec::new());
        for text in rest {
            let line = String::from_utf8_lossy(text);
            let line = line.trim_end_matches(['\n', '\r']);
            let meaning = Meaning::of(line);
            // A blank line parts a comment from the job below, unless the comment identifies that job.
            let is_note = || {
                line.starts_with('#')
                    || (line.trim().is_empty() && String::from_utf8_lossy(&notes).contains(IDENTIFIER))
            };
            match meaning {
                Meaning::Job(job) => {
                    let meaning = Meaning::Job(job.with_notes(&String::from_utf8_lossy(&notes)));
                    items.push(Item { text: [&std::mem::take(&mut notes), text].concat(), meaning });
                }
                Meaning::Other if is_note() => notes.extend(text),
                meaning => {
                    items.push(Item { text: std::mem::take(&mut notes), meaning: Meaning::Other });
                    items.push(Item { text: text.into(), meaning });
                }
            }
        }
        items.push(Item { text: notes, meaning: Meaning::Other });
        Self { head, items }
    }

    /// cron ignores, or refuses, a last line without a newline.
    pub fn render(&self) -> Vec<u8> {
        let mut text = Vec::new();
        for part in
            [&self.head[..], MARKER.as_bytes()].into_iter().chain(self.items.iter().map(|it| &it.text[..]))
        {
            text.extend(part);
            end_line(&mut text);
        }
        text
    }

    pub fn head(&self) -> Vec<String> {
        String::from_utf8_lossy(&self.head).lines().map(String::from).collect()
    }

    /// Each with its position.
    pub fn jobs(&self) -> impl Iterator<Item = (usize, &Job)> + Clone {
        self.items.iter().enumerate().filter_map(|(index, item)| match &item.meaning {
            Meaning::Job(job) => Some((index, job)),
            _ => None,
        })
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.items.iter().filter_map(|item| match &item.meaning {
            Meaning::Variable { name, value } => Some((name.as_str(), value.as_str())),
            _ => None,
        })
    }

    pub fn remove_job(&mut self, position: usize) {
        self.items.remove(position);
    }

    /// Says whether it was there.
    pub fn remove_variable(&mut self, unwanted: &str) -> bool {
        let count = self.items.len();
        self.items
            .retain(|item| !matches!(&item.meaning, Meaning::Variable { name, .. } if name == unwanted));
        self.items.len() != count
    }

    /// Above all jobs, since a variable holds only for those below it.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let first_job = self.jobs().next().map_or(self.items.len(), |(position, _)| position);
        let position = after_last(&self.items[..first_job], |it| matches!(it, Meaning::Variable { .. }));
        let meaning = Meaning::Variable { name: name.into(), value: value.into() };
        self.items.insert(position, Item { text: format!("{name}={value}\n").into(), meaning });
    }

    /// In Salt's order: variables, timed jobs, special jobs. Never below a stray comment, which would become its own.
    pub fn add_job(&mut self, job: Job) {
        let position = after_last(&self.items, |earlier| match earlier {
            Meaning::Job(earlier) => job.is_special() || !earlier.is_special(),
            Meaning::Variable { .. } => true,
            Meaning::Other => false,
        });
        self.items.insert(position, Item { text: job.text().into(), meaning: Meaning::Job(job) });
    }
}

fn after_last(items: &[Item], is_earlier: impl Fn(&Meaning) -> bool) -> usize {
    items.iter().rposition(|item| is_earlier(&item.meaning)).map_or(0, |last| last + 1)
}

impl Meaning {
    fn of(line: &str) -> Self {
        let (is_disabled, line) = line.strip_prefix(DISABLED).map_or((false, line), |rest| (true, rest));
        let line = line.trim_start();
        if let Some((name, value)) =
            line.split_once('=').filter(|(name, _)| is_variable_name(name.trim_end()))
        {
            let variable =
                || Self::Variable { name: name.trim_end().into(), value: value.trim_start().into() };
            return if is_disabled { Self::Other } else { variable() };
        }
        let mut cmd = line;
        let mut word = || {
            let (word, rest) = cmd.split_once([' ', '\t']).unwrap_or((cmd, ""));
            cmd = rest.trim_start();
            word.to_owned()
        };
        let when = if line.starts_with('@') {
            When::Special(word())
        } else {
            When::Times(std::array::from_fn(|_| word()))
        };
        if cmd.is_empty() || line.starts_with('#') {
            return Self::Other;
        }
        Self::Job(Job { when, cmd: cmd.trim_end().into(), identifier: None, comment: None, is_disabled })
    }
}

pub fn is_variable_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with(['#', '@'])
        && !name.contains(|c: char| c == '=' || c.is_whitespace())
}

/// A comment as it will be read back.
pub fn normal_comment(comment: &str) -> String {
    let lines = comment.trim_end().lines().map(|line| line.split(IDENTIFIER).next().unwrap_or(line));
    lines
        .map(|line| line.trim_start_matches(['#', ' ']).trim_end())
        .collect::<Vec<_>>()
        .join("\n")
        .trim_end()
        .into()
}

impl Job {
    pub fn is_special(&self) -> bool {
        matches!(self.when, When::Special(_))
    }

    fn with_notes(self, notes: &str) -> Self {
        let tagged = notes.lines().filter_map(|line| line.split_once(IDENTIFIER)?.1.strip_prefix(':'));
        let identifier = tagged.map(str::trim).rfind(|name| !name.is_empty()).map(String::from);
        Self { identifier, comment: (!notes.is_empty()).then(|| normal_comment(notes)), ..self }
    }

    fn text(&self) -> String {
        let comment = self
            .comment
            .iter()
            .filter(|it| !it.is_empty())
            .map(|it| format!(" {}", it.replace('\n', "\n# ")));
        let notes: String =
            comment.chain(self.identifier.iter().map(|it| format!(" {IDENTIFIER}:{it}"))).collect();
        let notes =
            if self.comment.is_some() || self.identifier.is_some() { format!("#{notes}\n") } else { notes };
        let when = match &self.when {
            When::Times(times) => &times.join(" "),
            When::Special(special) => special,
        };
        format!("{notes}{}{when} {}\n", if self.is_disabled { DISABLED } else { "" }, self.cmd)
    }
}
