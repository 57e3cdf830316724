//! Fills in `log_fmt_console` and `log_fmt_logfile`, as Python's `logging` does.

use std::sync::LazyLock;

use brine_topology::{LogField, LogLayout, LogPiece, LogStyle, LogTemplate};
use brine_value::Value;
use jiff::Timestamp;
use jiff::fmt::strtime::{self, BrokenDownTime, PosixCustom};

use super::entry::{Entry, Subject};
use super::form::to_json;

static STARTED: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);

#[derive(Clone)]
pub(super) struct Template {
    line: LogTemplate,
    date: String,
    jid: Option<LogTemplate>,
    minion_id: Option<LogTemplate>,
    /// It spells out a JSON object. Salt would let a quote in a message break that; we escape each field.
    pub is_json: bool,
}

impl Template {
    pub fn new(line: &LogTemplate, date: &str, style: &LogStyle) -> Self {
        LazyLock::force(&STARTED);
        let opens_object = |piece: &LogPiece| match piece {
            LogPiece::Text(text) => text.split('{').skip(1).any(|after| after.trim_start().starts_with('"')),
            LogPiece::Field(..) => false,
        };
        Self {
            line: line.clone(),
            date: date.to_owned(),
            jid: style.jid.clone(),
            minion_id: style.minion_id.clone(),
            is_json: line.0.iter().any(opens_object),
        }
    }

    pub fn fill(&self, entry: &Entry) -> String {
        let line = fill(&self.line, self.is_json, |field| self.value(field, entry));
        // YAML's block styles leave line ends in the template itself.
        if self.is_json { line.trim_end().replace('\n', " ") } else { line }
    }

    fn value(&self, field: LogField, entry: &Entry) -> Value {
        let ((level, level_number), process) = (entry.salt_level(), std::process::id());
        let file = entry.path.rsplit('/').next().unwrap_or_default();
        let wrap = |template: &LogTemplate, text: &str| fill(template, false, |_| text.into());
        match (field, &entry.subject) {
            (LogField::Time, _) => local_time(entry.time, &self.date).into(),
            (LogField::Created, _) => (entry.time.as_microsecond() as f64 / 1e6).into(),
            (LogField::Milliseconds, _) => f64::from(entry.time.subsec_millisecond()).into(),
            (LogField::SinceStart, _) => {
                ((entry.time.as_microsecond() - STARTED.as_microsecond()) as f64 / 1e3).into()
            }
            (LogField::Level, _) => level.into(),
            (LogField::LevelNumber, _) => level_number.into(),
            (LogField::Name, _) => entry.name.into(),
            (LogField::Module, _) => file.trim_end_matches(".rs").into(),
            (LogField::Path, _) => entry.path.into(),
            (LogField::File, _) => file.into(),
            (LogField::Line, _) => entry.line.into(),
            (LogField::Process, _) => process.into(),
            (LogField::ProcessName, _) => "MainProcess".into(),
            (LogField::Thread, _) => nix::unistd::gettid().as_raw().into(),
            (LogField::ThreadName, _) => std::thread::current().name().unwrap_or_default().into(),
            (LogField::Message, _) => entry.message.as_str().into(),
            (LogField::Jid, Some(Subject::Job(jid))) => self
                .jid
                .as_ref()
                .map_or_else(|| format!("[JID: {jid}]"), |it| wrap(it, &jid.to_string()))
                .into(),
            (LogField::MinionId, Some(Subject::Minion(id))) => {
                self.minion_id.as_ref().map_or_else(|| format!("[{id}]"), |it| wrap(it, id.as_str())).into()
            }
            (LogField::Jid | LogField::MinionId, _) => "".into(),
            (LogField::Nothing, _) => Value::Null,
            (LogField::BracketLevel, _) => format!("[{level:<8}]").into(),
            (LogField::BracketName, _) => format!("[{:<17}]", entry.name).into(),
            (LogField::BracketProcess, _) => format!("[{process:>5}]").into(),
        }
    }
}

pub(super) fn local_time(time: Timestamp, format: &str) -> String {
    let local = BrokenDownTime::from(&time.to_zoned_datetime(jiff::tz::TimeZone::system()));
    let as_in_c = strtime::Config::new().custom(PosixCustom::new()).lenient(true);
    local.to_string_with_config(&as_in_c, format).unwrap_or_else(|_| format.to_owned())
}

fn fill(template: &LogTemplate, is_json: bool, value: impl Fn(LogField) -> Value) -> String {
    let (mut line, mut is_in_string) = (String::new(), false);
    for piece in &template.0 {
        match piece {
            LogPiece::Text(text) => {
                is_in_string ^= text.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1;
                line.push_str(text);
            }
            LogPiece::Field(field, layout) => match value(*field) {
                value if !is_json => line.push_str(&lay_out(&value, *layout)),
                value if is_in_string => {
                    let quoted = to_json(&lay_out(&value, *layout).into());
                    line.push_str(&quoted[1..quoted.len() - 1]);
                }
                // Text that stands outside quotes gets its own, as `%(message)r` is meant to.
                text @ Value::Str(_) => {
                    line.push_str(&to_json(&lay_out(&text, LogLayout { conversion: 's', ..*layout }).into()))
                }
                Value::Null => line.push_str("null"),
                number => line.push_str(&lay_out(&number, LogLayout { pads_with_zeros: false, ..*layout })),
            },
        }
    }
    line
}

fn lay_out(
    value: &Value,
    LogLayout { is_left, pads_with_zeros, width, precision, conversion }: LogLayout,
) -> String {
    let number = match *value {
        Value::Int(number) => number as f64,
        Value::Float(number) => number,
        _ => 0.0,
    };
    let cut = |text: String| text.chars().take(precision.unwrap_or(usize::MAX)).collect();
    let text: String = match conversion {
        'd' => format!("{:01$}", number as i64, precision.unwrap_or(0)),
        'f' => format!("{number:.0$}", precision.unwrap_or(6)),
        'r' => cut(value.repr()),
        _ => cut(value.to_string()),
    };
    match conversion {
        _ if is_left => format!("{text:<width$}"),
        'd' | 'f' if pads_with_zeros => format!("{text:0>width$}"),
        _ => format!("{text:>width$}"),
    }
}
