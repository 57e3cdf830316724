//! What `check` has found, as text and as data.

use std::fmt;

use brine_proto::Role;
use brine_topology::{Config, Finding, Problem, Serving, Side, Survey, Verdict};
use brine_value::{Map, Value, map};

use super::kernel::{Kernel, Load};
use super::values;

/// What needs attention comes last, next to the prompt.
const VERDICTS: [(Verdict, &str); 4] = [
    (Verdict::Honoured, "honoured"),
    (Verdict::Irrelevant, "irrelevant"),
    (Verdict::Unknown, "unknown"),
    (Verdict::Unsupported, "unsupported"),
];
/// A longer key or path pushes its own line out, and not the whole column.
const MAX_COLUMN_WIDTH: usize = 32;

pub struct Report {
    survey: Survey,
    /// What is wrong outside the files' text: folders, keys and the like.
    host_errors: Vec<String>,
    host_warnings: Vec<String>,
}

impl Report {
    /// `minions` is how many a relay's kernel must allow for.
    pub fn new(mut survey: Survey, minions: u32) -> Self {
        let config = &survey.config;
        let host_errors = brine_node::check(config, brine_api::FRONT);
        let serves_stock = config.stock.serving != Serving::No;
        let load = Load { minions, serves_stock, max_open_files: config.max_open_files };
        let mut host_warnings =
            if config.role.is_relay() { Kernel::of_this_host().warnings(load) } else { Vec::new() };
        // The node does not read the cloud files, so nothing in them stops it.
        let cloud = brine_cloud::Config::load(&config.dir, Map::new());
        let of_cloud = cloud.map_or_else(|error| vec![format!("{error:#}")], |files| files.problems());
        host_warnings.extend(of_cloud.iter().map(|problem| format!("for `brine cloud`: {problem}")));
        for finding in survey.findings.iter_mut().filter(|it| it.verdict == Verdict::Honoured) {
            let error = host_errors.iter().find(|error| is_about(error, finding));
            finding.stops_node = error.is_some();
            if let Some(error) = error.filter(|error| is_hosts_fault(error, finding)) {
                finding.note.clone_from(error);
            } else if let Some(loss) = error.cloned().or_else(|| values::loss(config, finding)) {
                (finding.verdict, finding.note) = (Verdict::Unsupported, loss);
            }
        }
        Self { survey, host_errors, host_warnings }
    }

    /// Whether the node would start.
    pub fn is_valid(&self) -> bool {
        self.survey.errors.is_empty() && self.host_errors.is_empty()
    }

    pub fn has_losses(&self) -> bool {
        self.with(Verdict::Unsupported).chain(self.with(Verdict::Unknown)).next().is_some()
    }

    /// The warnings and then the errors, as the node would give them.
    pub fn complaints(&self) -> impl Iterator<Item = String> {
        let Survey { config, errors, .. } = &self.survey;
        let kinds =
            [("warning", &config.warnings, &self.host_warnings), ("error", errors, &self.host_errors)];
        kinds.into_iter().flat_map(|(kind, in_files, on_host)| {
            let texts = in_files.iter().map(Problem::to_string).chain(on_host.iter().cloned());
            texts.map(move |text| {
                format!("{kind}: {}", text.replace(|c: char| c.is_control() && c != '\n', "?"))
            })
        })
    }

    pub fn to_value(&self) -> Value {
        let Survey { config, errors, findings } = &self.survey;
        let key = |finding: &Finding| {
            map! {
                "key" => finding.key.as_str(),
                "file" => finding.file.display().to_string(),
                "line" => line_value(finding.line),
                "verdict" => VERDICTS.iter().find(|(it, _)| *it == finding.verdict).map(|(_, word)| *word),
                "note" => Some(finding.note.as_str()).filter(|note| !note.is_empty()),
                "stops_node" => finding.stops_node,
            }
        };
        Value::from(map! {
            "config_dir" => config.dir.display().to_string(),
            "id" => config.id.as_str(),
            "role" => config.role.as_str(),
            "valid" => self.is_valid(),
            "keys" => findings.iter().map(key).collect::<Vec<_>>(),
            "errors" => problems_value(errors, &self.host_errors),
            "warnings" => problems_value(&config.warnings, &self.host_warnings),
        })
    }

    fn with(&self, verdict: Verdict) -> impl Iterator<Item = &Finding> {
        self.survey.findings.iter().filter(move |finding| finding.verdict == verdict)
    }

    fn place(&self, Finding { file, line, .. }: &Finding) -> String {
        let file = file.strip_prefix(&self.survey.config.dir).unwrap_or(file).display();
        line.map_or_else(|| file.to_string(), |line| format!("{file}:{line}"))
    }

    fn write_keys(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let findings = &self.survey.findings;
        let width = |length: &dyn Fn(&Finding) -> usize| {
            findings.iter().map(length).filter(|length| *length <= MAX_COLUMN_WIDTH).max().unwrap_or(0)
        };
        let (keys, places) = (width(&|it| it.key.len()), width(&|it| self.place(it).len()));
        for (verdict, word) in VERDICTS {
            for finding @ Finding { key, note, stops_node, .. } in self.with(verdict) {
                let stop = if *stops_node { "stops the node: " } else { "" };
                let line = format!("{word:11}  {key:keys$}  {:places$}  {stop}{note}", self.place(finding));
                writeln!(out, "{}", line.trim_end().replace('\n', "; ").replace(char::is_control, "?"))?;
            }
        }
        let counts = VERDICTS.map(|(verdict, word)| (self.with(verdict).count(), word));
        let counts =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}"));
        writeln!(out, "\nKeys: {}.", counts.collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Survey { config, errors, findings } = &self.survey;
        if !findings.is_empty() {
            self.write_keys(out)?;
        } else if errors.is_empty() {
            writeln!(out, "No `master` or `minion` config here sets any key.")?;
        }
        // After an error, the id and the role may be stand-ins.
        if errors.is_empty() {
            write_role(config, out)?;
        }
        let ending = match errors.len() + self.host_errors.len() {
            0 => "is valid".to_owned(),
            1 => "has an error, which would stop the node".to_owned(),
            count => format!("has {count} errors, which would stop the node"),
        };
        write!(out, "The configuration in {} {ending}.", config.dir.display())
    }
}

/// The node reads these keys itself, so its errors have no place in a file.
fn is_about(error: &str, Finding { key, side, .. }: &Finding) -> bool {
    match key.as_str() {
        "user" => error.contains("check `user`"),
        "join_token" => error.starts_with("join_token "),
        // The first name in an error about one of a relay's blocks is the block's.
        block => *side == Side::Master && error.split('`').nth(1) == Some(block),
    }
}

/// A missing file or user says nothing against the key: the folder may be a copy from another host.
fn is_hosts_fault(error: &str, finding: &Finding) -> bool {
    finding.key == "user" || error.contains("(os error ")
}

fn write_role(config: &Config, out: &mut fmt::Formatter) -> fmt::Result {
    let Config { id, role, .. } = config;
    match config.topology.as_ref().and_then(|topology| topology.site_of_relay(id)) {
        Some(site) => writeln!(out, "{id} is a {role} of site {}.", site.path.name())?,
        None => writeln!(out, "{id} is a {role}.")?,
    }
    if *role != Role::Minion {
        writeln!(out, "It listens on UDP {}.", config.listen)?;
        let not = if config.runs_jobs { "" } else { "no " };
        writeln!(out, "It runs {not}jobs itself, since its folder has {not}`minion` config.")?;
    }
    if !config.masters.is_empty() {
        let parents: Vec<_> = config.masters.iter().map(ToString::to_string).collect();
        writeln!(out, "It dials {}.", parents.join(", "))?;
    }
    Ok(())
}

fn problems_value(in_files: &[Problem], on_host: &[String]) -> Value {
    let located = in_files.iter().map(|Problem { message, file, line, hint }| {
        let file = file.display().to_string();
        map! { "message" => message.as_str(), "file" => file, "line" => line_value(*line), "hint" => hint.as_str() }
    });
    let others = on_host.iter().map(|text| {
        let (message, hint) =
            text.split_once("\nhint: ").map_or((&**text, None), |(it, hint)| (it, Some(hint)));
        map! { "message" => message, "file" => Value::Null, "line" => Value::Null, "hint" => hint }
    });
    located.chain(others).collect::<Vec<_>>().into()
}

fn line_value(line: Option<usize>) -> Value {
    line.and_then(|line| i64::try_from(line).ok()).into()
}
