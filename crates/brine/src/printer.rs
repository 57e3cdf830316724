//! Where output goes, and in what form.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use brine_output::{Format, Group, Options, Results, StateOutput, StateStyle};
use brine_proto::{NodeId, Work};
use brine_topology::Config;
use brine_value::{Map, Value, map};

/// The functions whose returns the highstate outputter shows, unless another is asked for.
const STATE_RUNS: [&str; 10] =
    ["apply", "highstate", "pkg", "single", "sls", "sls_id", "template", "template_str", "test", "top"];

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// The outputter: nested, highstate, json, yaml, txt, raw, pprint, newline_values_only or quiet
    #[arg(long = "out", alias = "output", value_name = "FORMAT")]
    output: Option<String>,
    /// Indent by this many spaces; a negative number asks for the most compact form
    #[arg(long = "out-indent", alias = "output-indent", value_name = "N", allow_negative_numbers = true)]
    output_indent: Option<i32>,
    /// Write the data to this file instead of stdout
    #[arg(long = "out-file", alias = "output-file", value_name = "FILE")]
    output_file: Option<PathBuf>,
    /// Add to that file instead of replacing it
    #[arg(long = "out-file-append", alias = "output-file-append")]
    output_file_append: bool,
    /// Which states to show in full, and not as a line: full, changes, mixed (failures) or terse (none)
    #[arg(long, alias = "state_output", value_name = "MODE")]
    state_output: Option<StateOutput>,
    /// False hides the states that succeeded without changes
    #[arg(long, alias = "state_verbose", value_name = "BOOL", value_parser = clap::builder::BoolishValueParser::new())]
    state_verbose: Option<bool>,
    /// The same as --state-verbose=False
    #[arg(long = "output-diff", alias = "state-output-diff")]
    state_output_diff: bool,
    /// Never use colour; NO_COLOR does the same
    #[arg(long, alias = "no-colour", overrides_with = "force_color")]
    no_color: bool,
    /// Use colour even when not writing to a terminal
    #[arg(long, alias = "force-colour")]
    force_color: bool,
}

impl OutputArgs {
    fn state_style(&self, config: &Map) -> Result<StateStyle> {
        let flag = |key| config.get_str(key).map(Value::is_truthy);
        let configured = || config.get_str("state_output").map(|name| name.to_string().parse()).transpose();
        let output = self.state_output.map_or_else(configured, |output| Ok(Some(output)));
        let output =
            output.map_err(|error| crate::usage(format!("`state_output` in the config: {error}")))?;
        let is_diff = self.state_output_diff || flag("state_output_diff") == Some(true);
        Ok(StateStyle {
            output: output.unwrap_or_default(),
            verbose: self.state_verbose.or(flag("state_verbose")).unwrap_or(true) && !is_diff,
            profile: flag("state_output_profile").unwrap_or(true),
            terse: config.get_str("state_output_terse").map(Results::named_in).unwrap_or_default(),
            excluded: config.get_str("state_output_exclude").map(Results::named_in).unwrap_or_default(),
        })
    }
}

/// Collects data and notes until [`Printer::flush`], so that a frame of returns costs one write.
pub struct Printer {
    /// `None`: the command's own way of showing things.
    format: Option<Format>,
    /// Set if the data are the returns of state runs.
    states: Option<StateStyle>,
    options: Options,
    file: Option<fs_err::File>,
    for_file: String,
    for_stdout: String,
    for_stderr: String,
}

impl Printer {
    /// Opens the output file now, so that a bad path is found before anything is done.
    pub fn new(args: &OutputArgs, config: &Config) -> Result<Self> {
        let format = match args.output.as_deref().or(config.output.as_deref()) {
            // In Salt too, this leaves the choice to the command.
            None | Some("highstate") => None,
            Some(name) => Some(name.parse().map_err(|error| {
                let source = if args.output.is_some() { "--out" } else { "`output` in the config" };
                crate::usage(format!("{source}: {error}, highstate"))
            })?),
        };
        let open = |path| {
            let append = args.output_file_append;
            fs_err::OpenOptions::new().create(true).write(true).append(append).truncate(!append).open(path)
        };
        let file = args.output_file.as_ref().map(open).transpose()?;
        let color_by_default = || {
            config.color
                && file.is_none()
                && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                && is_smart_terminal(&io::stdout())
        };
        let color = args.force_color || (!args.no_color && color_by_default());
        let wants_states = args.output.as_deref() == Some("highstate");
        let states = wants_states.then(|| args.state_style(&config.master_options)).transpose()?;
        Ok(Self { file, states, ..Self::plain(format, Options { color, indent: args.output_indent }) })
    }

    pub fn plain(format: Option<Format>, options: Options) -> Self {
        let [for_file, for_stdout, for_stderr] = Default::default();
        Self { format, states: None, options, file: None, for_file, for_stdout, for_stderr }
    }

    /// Chooses the outputter that suits the work, if the operator chose none. `config` may tune it.
    pub fn expect(&mut self, work: &Work, args: &OutputArgs, config: &Map) -> Result<()> {
        let runs_states = matches!(work, Work::Single(call)
            if call.function.strip_prefix("state.").is_some_and(|name| STATE_RUNS.contains(&name)));
        if self.states.is_some() || (runs_states && !self.has_format()) {
            self.states = Some(args.state_style(config)?);
        }
        Ok(())
    }

    /// What a runner gave. State runs in it are shown as such, unless the operator chose another outputter.
    pub fn of_runner(&mut self, name: &str, value: &Value, args: &OutputArgs, config: &Map) -> Result<()> {
        let marked = value.as_map().filter(|it| it.get_str("outputter") == Some(&"highstate".into()));
        let is_bare = matches!(name, "state.orchestrate_single" | "state.orchestrate_high");
        let runs = marked.and_then(|it| it.get_str("data")).or(is_bare.then_some(value));
        let runs = runs.filter(|_| self.states.is_some() || !self.has_format());
        if runs.is_some() {
            self.states = Some(args.state_style(config)?);
        }
        self.value(runs.unwrap_or(value));
        Ok(())
    }

    /// Whether the operator chose an outputter.
    pub fn has_format(&self) -> bool {
        self.format.is_some()
    }

    pub fn is_for_programs(&self) -> bool {
        use Format::{Json, NewlineValuesOnly, Pprint, Raw, Yaml};
        matches!(self.format, Some(Json | Yaml | Raw | Pprint | NewlineValuesOnly))
    }

    pub fn value(&mut self, value: &Value) {
        self.result(value, true);
    }

    /// A return, which is coloured by whether it `succeeded`.
    pub fn result(&mut self, value: &Value, succeeded: bool) {
        if let Some(style) = &self.states {
            return self.text(&brine_output::render_states(value, style, self.options.color, !succeeded));
        }
        let render = if succeeded { brine_output::render } else { brine_output::render_failed };
        self.text(&render(self.format.unwrap_or_default(), value, &self.options));
    }

    /// Folded returns: one list of records, or each return under a heading where its id would be. Says whether
    /// a heading that is shown leaves out ids, which none does if it `lists_all`.
    pub fn groups(&mut self, groups: Vec<Group<NodeId>>, lists_all: bool) -> bool {
        if matches!(self.format, Some(Format::Json | Format::Yaml | Format::Raw | Format::Pprint)) {
            self.value(&groups.into_iter().map(Group::into_record).collect());
            return false;
        }
        // A group has no times.
        self.states.iter_mut().for_each(|style| style.profile = false);
        let mut is_cut = false;
        for group in groups {
            let (heading, succeeded) = (group.heading(lists_all), group.succeeded());
            is_cut |= heading.is_cut;
            self.result(&map! { heading.text => group.value }.into(), succeeded);
        }
        is_cut && !matches!(self.format, Some(Format::Quiet | Format::NewlineValuesOnly))
    }

    /// Lists of keys under their states.
    pub fn keys(&mut self, keys: &Value) {
        self.text(&brine_output::render(self.format.unwrap_or(Format::Key), keys, &self.options));
    }

    /// What `sys.doc` returns: each function's name, and its text.
    pub fn docs(&mut self, docs: &Value) {
        match docs {
            Value::Map(docs) if !self.has_format() => {
                let mut docs: Vec<_> = docs.iter().map(|(name, text)| (name.to_string(), text)).collect();
                docs.sort_by(|a, b| a.0.cmp(&b.0));
                for (name, text) in docs {
                    // The text comes from minions, which must not steer the operator's terminal.
                    let is_unsafe = |c: char| c.is_control() && c != '\n' && c != '\t';
                    self.text(&format!("{name}:\n{text}\n\n").replace(is_unsafe, "?"));
                }
            }
            other => self.value(other),
        }
    }

    /// Data that is already laid out, with its final newline.
    pub fn text(&mut self, text: &str) {
        if self.file.is_some() { &mut self.for_file } else { &mut self.for_stdout }.push_str(text);
    }

    /// Words for the operator: on stdout as in Salt, unless a program is reading the data there.
    pub fn note(&mut self, text: &str) {
        let buffer = if self.is_for_programs() { &mut self.for_stderr } else { &mut self.for_stdout };
        buffer.push_str(text);
        buffer.push('\n');
    }

    pub fn has_screen_output(&self) -> bool {
        !self.for_stdout.is_empty() || !self.for_stderr.is_empty()
    }

    pub fn flush(&mut self) -> Result<()> {
        let _ = io::stderr().write_all(self.for_stderr.as_bytes());
        let written = write_stdout(&self.for_stdout).and_then(|()| match &mut self.file {
            Some(file) => Ok(file.write_all(self.for_file.as_bytes())?),
            None => Ok(()),
        });
        for buffer in [&mut self.for_file, &mut self.for_stdout, &mut self.for_stderr] {
            buffer.clear();
        }
        written
    }

    /// What is waiting for stdout and for stderr.
    #[cfg(test)]
    pub fn pending(&self) -> (&str, &str) {
        (&self.for_stdout, &self.for_stderr)
    }
}

pub fn is_smart_terminal(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub fn to_stdout(line: impl Display) -> Result<()> {
    write_stdout(&format!("{line}\n"))
}

/// There is nowhere to report a failure of stderr.
pub fn to_stderr(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// A reader that has seen enough (`| head`) is no error: the command goes on, and its exit code stays true.
fn write_stdout(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}
