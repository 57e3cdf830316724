//! `jinja_env` and `jinja_sls_env`.

use brine_value::{Map, Value, json};

/// How a template's text is read.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Options {
    /// Each is an opening and a closing mark, neither empty.
    pub block: [String; 2],
    pub variable: [String; 2],
    pub comment: [String; 2],
    pub line_statement_prefix: Option<String>,
    pub line_comment_prefix: Option<String>,
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
    pub keep_trailing_newline: bool,
    pub newline_sequence: String,
}

impl Options {
    /// Reads the option called `section`, and the two older ones that it replaced.
    pub fn from_opts(opts: &Map, section: &str) -> Self {
        let mut options = Self {
            block: ["{%", "%}"].map(String::from),
            variable: ["{{", "}}"].map(String::from),
            comment: ["{#", "#}"].map(String::from),
            line_statement_prefix: None,
            line_comment_prefix: None,
            trim_blocks: false,
            lstrip_blocks: false,
            keep_trailing_newline: false,
            newline_sequence: "\n".into(),
        };
        if let Some(Value::Map(settings)) = opts.get_str(section) {
            options.apply(settings);
        }
        options.trim_blocks |= opts.get_str("jinja_trim_blocks").is_some_and(Value::is_truthy);
        options.lstrip_blocks |= opts.get_str("jinja_lstrip_blocks").is_some_and(Value::is_truthy);
        options
    }

    /// Obeys a `#jinja2: {...}` line at the top or under the shebang, and returns the text without it.
    pub fn with_header(&self, text: &str) -> Option<(Self, String)> {
        let start = if text.starts_with("#!") && !text.starts_with("#!/") { text.find('\n')? + 1 } else { 0 };
        let header = text[start..].strip_prefix("#jinja2:")?;
        let (settings, rest) = header.split_once('\n').unwrap_or((header, ""));
        let mut options = self.clone();
        options.apply(json::parse(settings).ok()?.as_map()?);
        Some((options, format!("{}{rest}", &text[..start])))
    }

    fn apply(&mut self, settings: &Map) {
        for (key, value) in settings {
            let text = value.as_str().filter(|text| !text.is_empty()).map(String::from);
            match (key.to_string().to_lowercase().as_str(), text) {
                ("block_start_string", Some(text)) => self.block[0] = text,
                ("block_end_string", Some(text)) => self.block[1] = text,
                ("variable_start_string", Some(text)) => self.variable[0] = text,
                ("variable_end_string", Some(text)) => self.variable[1] = text,
                ("comment_start_string", Some(text)) => self.comment[0] = text,
                ("comment_end_string", Some(text)) => self.comment[1] = text,
                ("newline_sequence", Some(text)) if text.len() <= 2 => self.newline_sequence = text,
                ("line_statement_prefix", text) => self.line_statement_prefix = text,
                ("line_comment_prefix", text) => self.line_comment_prefix = text,
                ("trim_blocks", _) => self.trim_blocks = value.is_truthy(),
                ("lstrip_blocks", _) => self.lstrip_blocks = value.is_truthy(),
                ("keep_trailing_newline", _) => self.keep_trailing_newline = value.is_truthy(),
                _ => {}
            }
        }
    }
}
