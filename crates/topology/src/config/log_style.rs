//! How the log's lines look: `log_format`, and Salt's `log_fmt_*` templates in Python's `%(name)s` style.

use std::str::FromStr;

use super::settings::Settings;

/// Of a field's padding, and of its precision.
const MAX_WIDTH: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct LogStyle {
    /// `log_format: json`. It holds wherever there is no template.
    pub is_json: bool,
    pub console: Option<LogTemplate>,
    pub file: Option<LogTemplate>,
    /// `strftime` formats for `%(asctime)s`.
    pub console_date: Option<String>,
    pub file_date: Option<String>,
    /// What `%(jid)s` and `%(minion_id)s` stand for, where there is one.
    pub jid: Option<LogTemplate>,
    pub minion_id: Option<LogTemplate>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogTemplate(pub Vec<LogPiece>);

#[derive(Clone, Debug, PartialEq)]
pub enum LogPiece {
    Text(String),
    Field(LogField, LogLayout),
}

/// What follows `%(name)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogLayout {
    pub is_left: bool,
    pub pads_with_zeros: bool,
    pub width: usize,
    pub precision: Option<usize>,
    /// `s`, `r`, `d` or `f`.
    pub conversion: char,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum LogField {
    Time,
    Created,
    Milliseconds,
    SinceStart,
    Level,
    LevelNumber,
    Name,
    Module,
    Path,
    File,
    Line,
    Process,
    ProcessName,
    Thread,
    ThreadName,
    Message,
    Jid,
    MinionId,
    BracketLevel,
    BracketName,
    BracketProcess,
    /// Python's `None`.
    Nothing,
}

/// The attributes of Salt's log records. Brine writes no colours, and does not know a record's function.
const FIELDS: [(&str, LogField); 31] = [
    ("asctime", LogField::Time),
    ("created", LogField::Created),
    ("msecs", LogField::Milliseconds),
    ("relativeCreated", LogField::SinceStart),
    ("levelname", LogField::Level),
    ("levelno", LogField::LevelNumber),
    ("name", LogField::Name),
    ("module", LogField::Module),
    ("funcName", LogField::Module),
    ("pathname", LogField::Path),
    ("filename", LogField::File),
    ("lineno", LogField::Line),
    ("process", LogField::Process),
    ("processName", LogField::ProcessName),
    ("thread", LogField::Thread),
    ("threadName", LogField::ThreadName),
    ("message", LogField::Message),
    ("msg", LogField::Message),
    ("colormsg", LogField::Message),
    ("jid", LogField::Jid),
    ("minion_id", LogField::MinionId),
    ("bracketlevel", LogField::BracketLevel),
    ("colorlevel", LogField::BracketLevel),
    ("bracketname", LogField::BracketName),
    ("colorname", LogField::BracketName),
    ("bracketprocess", LogField::BracketProcess),
    ("colorprocess", LogField::BracketProcess),
    ("exc_info", LogField::Nothing),
    ("exc_text", LogField::Nothing),
    ("stack_info", LogField::Nothing),
    ("taskName", LogField::Nothing),
];

impl LogStyle {
    pub(super) fn read(settings: &mut Settings) -> Self {
        let is_json = match settings.text("log_format").map(|name| name.to_lowercase()).as_deref() {
            None | Some("text") => Some(false),
            Some("json") => Some(true),
            Some(other) => {
                settings.refuse("log_format", format!("cannot be `{other}`"), "use `text` or `json`")
            }
        };
        let mut template =
            |key| settings.parsed(key, "write it like `[%(levelname)-8s] %(message)s`, with `%%` for `%`");
        Self {
            is_json: is_json.unwrap_or_default(),
            console: template("log_fmt_console"),
            file: template("log_fmt_logfile"),
            jid: template("log_fmt_jid"),
            minion_id: template("log_fmt_minion_id"),
            console_date: settings.text("log_datefmt_console").or(settings.text("log_datefmt")),
            file_date: settings.text("log_datefmt_logfile"),
        }
    }
}

impl LogField {
    fn is_number(self) -> bool {
        use LogField::*;
        matches!(self, Created | Milliseconds | SinceStart | LevelNumber | Line | Process | Thread)
    }
}

impl FromStr for LogTemplate {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let (mut pieces, mut text) = (Vec::new(), String::new());
        while let Some((before, after)) = rest.split_once('%') {
            text.push_str(before);
            if let Some(after) = after.strip_prefix('%') {
                text.push('%');
                rest = after;
                continue;
            }
            let named = after.strip_prefix('(').and_then(|after| after.split_once(')'));
            let (name, after) = named.ok_or("a `%` is not followed by `(name)`")?;
            let known = FIELDS.iter().find(|(known, _)| *known == name);
            let &(_, field) = known.ok_or_else(|| format!("a log record has no `{name}`"))?;
            let (layout, after) = layout(after).ok_or_else(|| {
                format!("`%({name})` must end in `s`, `r`, `d` or `f`, with a width of at most {MAX_WIDTH}")
            })?;
            if matches!(layout.conversion, 'd' | 'f') && !field.is_number() {
                return Err(format!("`{name}` is not a number"));
            }
            pieces.extend([LogPiece::Text(std::mem::take(&mut text)), LogPiece::Field(field, layout)]);
            rest = after;
        }
        pieces.push(LogPiece::Text(text + rest));
        Ok(Self(pieces))
    }
}

/// Reads `-8s`, `03d` or `.3f`, and returns what follows it.
fn layout(text: &str) -> Option<(LogLayout, &str)> {
    let (flags, text) = text.split_at(text.find(|letter| !"-0#+ ".contains(letter))?);
    let (numbers, text) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit() && letter != '.')?);
    let number =
        |digits: &str| format!("0{digits}").parse::<usize>().ok().filter(|number| *number <= MAX_WIDTH);
    let (width, precision) = match numbers.split_once('.') {
        Some((width, precision)) => (number(width)?, Some(number(precision)?)),
        None => (number(numbers)?, None),
    };
    let conversion = match text.chars().next()? {
        's' => 's',
        'r' | 'a' => 'r',
        'd' | 'i' | 'u' => 'd',
        'f' | 'F' => 'f',
        _ => return None,
    };
    let (is_left, pads_with_zeros) = (flags.contains('-'), flags.contains('0'));
    Some((LogLayout { is_left, pads_with_zeros, width, precision, conversion }, &text[1..]))
}
