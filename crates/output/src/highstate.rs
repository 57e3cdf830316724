//! Salt's outputter for state runs: a block or a line for each state, and a summary for each minion.

use std::str::FromStr;

use brine_value::{Map, Value, text};

use crate::nested;
use crate::paint::{Color, Page};

/// The column at which the values of a block start.
const MARGIN: usize = 14;
const WRAP_COLUMNS: usize = 80;

#[derive(Clone, Copy, Debug)]
pub struct StateStyle {
    pub output: StateOutput,
    /// Whether to show the states that succeeded without changes.
    pub verbose: bool,
    /// Whether to show times.
    pub profile: bool,
    /// Under `filter`, the results that get only a line, and those that are left out.
    pub terse: Results,
    pub excluded: Results,
}

impl Default for StateStyle {
    fn default() -> Self {
        Self {
            output: StateOutput::default(),
            verbose: true,
            profile: true,
            terse: Results::default(),
            excluded: Results::default(),
        }
    }
}

/// Some of `True`, `False` and `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Results([bool; 3]);

impl Results {
    /// From a list, or a text with commas.
    pub fn named_in(value: &Value) -> Self {
        let text = value.to_string();
        let is_named = |name| text.split(|c: char| !c.is_alphabetic()).any(|word| word == name);
        Self(["False", "True", "None"].map(is_named))
    }

    fn has(self, result: Option<bool>) -> bool {
        self.0[result.map_or(2, usize::from)]
    }
}

/// `--state-output`.
#[derive(Clone, Copy, Debug, Default)]
pub struct StateOutput {
    detail: Detail,
    /// The id stands in for the name.
    by_id: bool,
}

/// Which states get a block. The others get a line.
#[derive(Clone, Copy, Debug, Default)]
enum Detail {
    #[default]
    All,
    Filtered,
    Changed,
    Failed,
    None,
}

impl FromStr for StateOutput {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.to_lowercase();
        let detail = match name.trim_end_matches("_id") {
            "full" => Detail::All,
            "filter" => Detail::Filtered,
            "changes" => Detail::Changed,
            "mixed" => Detail::Failed,
            "terse" => Detail::None,
            _ => {
                return Err("choose full, changes, mixed, terse or filter, each with or without `_id`".into());
            }
        };
        Ok(Self { detail, by_id: name.ends_with("_id") })
    }
}

/// What Salt prints for state returns by minion. A return of any other shape is shown as `nested` shows it.
pub fn render_states(returns: &Value, style: &StateStyle, in_color: bool, failed: bool) -> String {
    let Value::Map(returns) = returns else { return nested::render(returns, in_color, failed) };
    let mut page = Page::new(in_color);
    for (minion, value) in returns {
        let (minion, states) = (minion.to_string(), value.as_map().and_then(State::all_in));
        match (value, states) {
            (_, Some(states)) => run(&mut page, &minion, &states, style),
            (Value::List(errors), _) => {
                page.line(0, Color::BoldRed, &[&minion, ":"]);
                page.line(4, Color::BoldRed, &["Data failed to compile:"]);
                for error in errors {
                    page.line(0, Color::BoldRed, &["----------\n    ", &error.to_string()]);
                }
            }
            _ => {
                page.text +=
                    &nested::render(&Map::from_iter([(minion, value.clone())]).into(), in_color, failed)
            }
        }
    }
    page.text
}

fn run(page: &mut Page, minion: &str, states: &[State], style: &StateStyle) {
    // Salt hides the warnings of a clean state, among which we put the age of cached files.
    let shown =
        || states.iter().filter(|state| style.verbose || !state.is_clean() || state.warnings().is_some());
    let worst = shown().rev().find(|state| state.result != Some(true));
    page.line(0, worst.map_or(Color::Green, State::color), &[minion, ":"]);
    let mut warned = 0;
    for state in shown() {
        let has_block = match style.output.detail {
            Detail::Filtered if style.terse.has(state.result) => false,
            Detail::Filtered if style.excluded.has(state.result) => continue,
            Detail::All | Detail::Filtered => true,
            Detail::Changed => !state.is_clean(),
            Detail::Failed => state.result == Some(false),
            Detail::None => false,
        };
        if has_block {
            warned += usize::from(state.warnings().is_some());
            state.block(page, style);
        } else {
            state.line(page, style);
        }
    }
    summary(page, minion, states, warned, style);
}

fn summary(page: &mut Page, minion: &str, states: &[State], warned: usize, style: &StateStyle) {
    let count = |result| states.iter().filter(|state| state.result == result).count();
    let (succeeded, pending, failed) = (count(Some(true)), count(None), count(Some(false)));
    let digits = succeeded.max(pending).max(failed).max(warned).checked_ilog10().map_or(0, |log| log + 1);
    let width = "Succeeded: ".len() + digits as usize;
    let tally = |label: &str, count: usize| format!("{label}: {count:>0$}", width - label.len() - 2);
    let rule = "-".repeat(width);
    page.line(0, Color::Cyan, &["\nSummary for ", minion, "\n", &rule]);

    page.paint(0, Color::Green, &[&tally("Succeeded", succeeded + pending)]);
    let changed = states.iter().filter(|state| state.changes().is_some()).count();
    let notes = [(Color::BoldYellow, "unchanged", pending), (Color::Green, "changed", changed)];
    for (index, (color, label, count)) in notes.into_iter().filter(|(.., count)| *count > 0).enumerate() {
        page.text += if index == 0 { " (" } else { ", " };
        page.paint(0, color, &[&format!("{label}={count}")]);
    }
    page.text += if pending + changed > 0 { ")\n" } else { "\n" };
    page.line(0, if failed > 0 { Color::Red } else { Color::Cyan }, &[&tally("Failed", failed)]);
    if warned > 0 {
        page.line(0, Color::BoldRed, &[&tally("Warnings", warned)]);
    }
    page.line(0, Color::Cyan, &[&format!("{rule}\nTotal states run: {:>1$}", states.len(), width - 7)]);

    if style.profile {
        let durations =
            |parallel| states.iter().filter(move |state| state.get("__parallel__").is_some() == parallel);
        let millis = durations(false).map(State::millis).sum::<f64>()
            + durations(true).map(State::millis).fold(0.0, f64::max);
        let (time, unit) = if millis > 999.0 { (millis / 1000.0, "s") } else { (millis, "ms") };
        page.line(0, Color::Cyan, &[&format!("Total run time: {time:>0$.3} {unit}", width - 5)]);
    }
}

/// One state's result in a run.
pub struct State<'a> {
    pub module: &'a str,
    pub id: &'a str,
    pub name: &'a str,
    pub function: &'a str,
    /// `None`: a dry run found something to do.
    pub result: Option<bool>,
    data: &'a Map,
}

impl<'a> State<'a> {
    /// In running order. `None` unless every entry is a state's result.
    pub fn all_in(results: &'a Map) -> Option<Vec<Self>> {
        let parse = |(tag, data): (&'a Value, &'a Value)| {
            let (module, rest) = tag.as_str()?.split_once("_|-")?;
            let (id, rest) = rest.split_once("_|-")?;
            let ((name, function), data) = (rest.rsplit_once("_|-")?, data.as_map()?);
            let result =
                Some(data.get_str("result")?).filter(|result| **result != Value::Null).map(Value::is_truthy);
            Some(Self { module, id, name, function, result, data })
        };
        let mut states = results.iter().map(parse).collect::<Option<Vec<_>>>()?;
        states.sort_by_key(|state| state.get("__run_num__").and_then(Value::as_int));
        Some(states)
    }

    fn block(&self, page: &mut Page, style: &StateStyle) {
        let color = self.color();
        let mut fields = vec![
            ("      ID", self.id.to_owned()),
            ("Function", format!("{}.{}", self.module, self.function)),
        ];
        if self.name != self.id && !style.output.by_id {
            fields.push(("    Name", self.name.to_owned()));
        }
        fields.push(("  Result", self.text("result")));
        let comment = self.text("comment");
        fields.push((
            " Comment",
            comment.trim_matches(text::is_space).replace('\n', &format!("\n{:MARGIN$}", "")),
        ));
        if style.profile && self.get("start_time").is_some() {
            fields
                .extend([(" Started", self.text("start_time")), ("Duration", self.text("duration") + " ms")]);
        }
        page.line(0, color, &["----------"]);
        for (label, value) in fields {
            page.line(4, color, &[label, ": ", &value]);
        }
        let changes = self.changes().map(|changes| match self.inner_runs() {
            Some(runs) => {
                let text = render_states(runs, style, page.in_color, false);
                text.lines().map(|line| format!("{:MARGIN$}{line}\n", "")).collect()
            }
            None => nested::render_within(changes, MARGIN, page.in_color),
        });
        page.start(color);
        page.text += "     Changes:   ";
        page.text.extend(changes.iter().flat_map(|changes| ["\n", changes.trim_end_matches(text::is_space)]));
        page.reset();
        page.text.push('\n');
        if let Some(warnings) = self.warnings() {
            page.line(3, Color::BoldRed, &[" Warnings: ", &wrap(&warnings)]);
        }
    }

    fn line(&self, page: &mut Page, style: &StateStyle) {
        let Self { module, function, .. } = self;
        let name = if style.output.by_id { self.id } else { self.name };
        let result = match self.result {
            Some(true) if self.is_clean() => "Clean",
            Some(true) => "Changed",
            Some(false) => "Failed",
            None => "Differs",
        };
        let mut line = format!(" Name: {name} - Function: {module}.{function} - Result: {result}");
        if style.profile && self.get("start_time").is_some() {
            line +=
                &format!(" - Started: {} - Duration: {} ms", self.text("start_time"), self.text("duration"));
        }
        if let Some(warnings) = self.warnings() {
            page.paint(0, Color::BoldRed, &["Warnings:\n", &warnings]);
        }
        page.line(1, self.color(), &[&line]);
    }

    fn color(&self) -> Color {
        match self.result {
            Some(true) if self.is_clean() => Color::Green,
            Some(true) => Color::Cyan,
            Some(false) => Color::Red,
            None => Color::BoldYellow,
        }
    }

    fn is_clean(&self) -> bool {
        self.result == Some(true) && self.changes().is_none()
    }

    pub fn changes(&self) -> Option<&'a Value> {
        self.get("changes").filter(|changes| changes.is_truthy())
    }

    /// The runs by minion of an orchestration's step, or of another orchestration that it called.
    fn inner_runs(&self) -> Option<&'a Value> {
        let under = |fields: &'a Value, marker, key| {
            fields.as_map().filter(|it| it.get_str(marker) == Some(&"highstate".into()))?.get_str(key)
        };
        let changes = self.changes()?;
        under(changes, "out", "ret")
            .or_else(|| under(changes.as_map()?.get_str("return")?, "outputter", "data"))
    }

    pub fn warnings(&self) -> Option<String> {
        let warnings = self.get("warnings")?;
        let lines: Vec<_> = warnings.one_or_many().iter().map(Value::to_string).collect();
        Some(lines.join("\n"))
    }

    fn millis(&self) -> f64 {
        self.text("duration").trim_end_matches(" ms").parse().unwrap_or_default()
    }

    fn get(&self, key: &str) -> Option<&'a Value> {
        self.data.get_str(key)
    }

    pub fn text(&self, key: &str) -> String {
        self.get(key).map(Value::to_string).unwrap_or_default()
    }
}

/// Unlike Salt it keeps line breaks and long words, so that a warning's place and hint stay whole.
fn wrap(warnings: &str) -> String {
    let mut lines = Vec::<String>::new();
    for given in warnings.lines() {
        let first = lines.len();
        for word in given.split(' ') {
            match lines[first..]
                .last_mut()
                .filter(|line| MARGIN + line.chars().count() + word.chars().count() < WRAP_COLUMNS)
            {
                Some(line) => line.extend([" ", word]),
                None => lines.push(word.to_owned()),
            }
        }
    }
    lines.join(&format!("\n{:MARGIN$}", ""))
}
