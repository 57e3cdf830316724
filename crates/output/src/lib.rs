//! Salt's outputters: a value in, the text that Salt prints for it out. Also the folding of a large
//! job's returns into [`Groups`].
//!
//! Nothing here does I/O or fails. Data that doesn't suit a format is shown as `nested` shows it.

mod format;
mod groups;
mod highstate;
mod incidentals;
mod key;
mod lines;
mod nested;
mod paint;
mod pprint;
mod ranges;

use brine_value::{Value, json, text, yaml};

pub use format::{Format, UnknownFormat};
pub use groups::{Ending, Group, Groups, Heading, MAX_HEADING_ID_BYTES};
pub use highstate::{Results, State, StateOutput, StateStyle, render_states};
pub use incidentals::remove as remove_incidentals;
pub use ranges::{HostRange, host_ranges, patterns};

/// A wider `--out-indent` is narrowed to this.
pub const MAX_INDENT_COLUMNS: usize = 256;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub color: bool,
    /// `--out-indent`, for `json`, `yaml` and `pprint`. A negative one asks for the compact form.
    pub indent: Option<i32>,
}

impl Options {
    /// `None` for the compact form.
    fn indent_or(&self, default: usize) -> Option<usize> {
        let Some(indent) = self.indent else { return Some(default) };
        usize::try_from(indent).ok().map(|indent| indent.min(MAX_INDENT_COLUMNS))
    }
}

/// What Salt prints for `value`, with its final newline. Empty where Salt prints nothing.
pub fn render(format: Format, value: &Value, options: &Options) -> String {
    render_as(format, value, options, false)
}

/// As [`render`], for the return of a job that failed: `nested` shows its keys in red.
pub fn render_failed(format: Format, value: &Value, options: &Options) -> String {
    render_as(format, value, options, true)
}

/// What `salt-key` prints for a dict of `minions`, `minions_pre` and so on.
pub fn render_keys(value: &Value, options: &Options) -> String {
    render(Format::Key, value, options)
}

fn render_as(format: Format, value: &Value, options: &Options, failed: bool) -> String {
    let nested = || nested::render(value, options.color, failed);
    let mut output = match format {
        Format::Nested => nested(),
        Format::Json => {
            json::dump(value, &json::Style { indent: options.indent_or(4), ..Default::default() })
        }
        Format::Yaml => {
            let indent = options.indent_or(2);
            yaml::dump(value, &yaml::Style { flow: indent.is_none(), indent: indent.unwrap_or_default() })
        }
        Format::Txt => lines::txt(value),
        Format::Raw => value.to_string(),
        Format::Quiet => String::new(),
        Format::Key => key::render(value, options.color).unwrap_or_else(nested),
        Format::NewlineValuesOnly => value.as_map().map_or_else(nested, lines::values_only),
        Format::Pprint => pprint::render(value, options.indent_or(1).unwrap_or(1)),
    };
    output.truncate(output.trim_end_matches(text::is_space).len());
    if !output.is_empty() {
        output.push('\n');
    }
    output
}
