//! The forms that a line can take.

use brine_proto::NodeId;
use brine_topology::{Config, LogStyle};
use brine_value::{Map, Value, json, map};

use super::entry::{Entry, Subject};
use super::template::{Template, local_time};

/// Salt's defaults for `%(asctime)s`.
const CONSOLE_DATE: &str = "%H:%M:%S";
const FILE_DATE: &str = "%Y-%m-%d %H:%M:%S";

#[derive(Clone)]
pub(super) enum Form {
    Plain,
    /// The same, with the time in this `strftime` format.
    Dated(String),
    /// With this node's id.
    Json(NodeId),
    Template(Box<Template>),
}

impl Form {
    pub fn for_console_and_file(Config { log_style: style, id, .. }: &Config) -> (Self, Self) {
        let form = |template: &Option<_>, date: &Option<String>, default_date| match (template, date) {
            (Some(template), _) => Self::Template(Box::new(Template::new(
                template,
                date.as_deref().unwrap_or(default_date),
                style,
            ))),
            _ if style.is_json => Self::Json(id.clone()),
            (_, Some(date)) => Self::Dated(date.clone()),
            (_, None) => Self::Plain,
        };
        let LogStyle { console, console_date, file, file_date, .. } = style;
        (form(console, console_date, CONSOLE_DATE), form(file, file_date, FILE_DATE))
    }

    pub fn is_json(&self) -> bool {
        match self {
            Self::Plain | Self::Dated(_) => false,
            Self::Json(_) => true,
            Self::Template(template) => template.is_json,
        }
    }

    pub fn line(&self, entry: &Entry) -> String {
        let (Entry { time, message, .. }, (level, _)) = (entry, entry.salt_level());
        match self {
            Self::Plain => format!("{time:.3} [{level:<7}] {message}\n"),
            Self::Dated(date) => format!("{} [{level:<7}] {message}\n", local_time(*time, date)),
            Self::Template(template) => template.fill(entry) + "\n",
            Self::Json(node) => {
                let mut object = map! {
                    "time" => format!("{time:.3}"),
                    "level" => level.to_lowercase(),
                    "node" => node.as_str(),
                    "name" => entry.name,
                    "message" => message.as_str(),
                };
                object.extend(match &entry.subject {
                    Some(Subject::Job(jid)) => map! { "jid" => jid.to_string() },
                    Some(Subject::Minion(id)) => map! { "minion_id" => id.as_str() },
                    None => Map::new(),
                });
                to_json(&object.into()) + "\n"
            }
        }
    }
}

/// In ASCII, since some readers also end a line at U+2028 or U+0085.
pub(super) fn to_json(value: &Value) -> String {
    json::dump(value, &json::Style { ensure_ascii: true, ..Default::default() })
}
