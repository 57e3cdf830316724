//! The arguments that the `cmd` functions share.

use std::time::Duration;

use brine_value::{Map, Value};

use super::decode::Encoding;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Keywords, argument_group};

argument_group!(
    /// In the positional order of `cmd.run`, from which the other functions only leave some out.
    pub struct Options {
        pub cwd: Option<String>,
        pub stdin: Option<Value>,
        runas: Option<String>,
        group: Option<String>,
        pub shell: Option<String>,
        pub python_shell: Option<bool>,
        pub env: Option<Variables>,
        #[default_to(false)]
        pub clean_env: bool,
        template: Option<String>,
        #[default_to(true)]
        pub rstrip: bool,
        umask: Option<String>,
        pub output_encoding: Option<Encoding>,
        #[default_to("debug")]
        output_loglevel: String,
        log_callback: Option<bool>,
        #[default_to(false)]
        pub hide_output: bool,
        pub timeout: Option<Timeout>,
        #[default_to(true)]
        pub reset_system_locale: bool,
        #[default_to(false)]
        pub ignore_retcode: bool,
        // Only for `template`.
        saltenv: Option<String>,
        #[default_to(false)]
        use_vt: bool,
        #[default_to(false)]
        pub redirect_stderr: bool,
        #[default_to(false)]
        pub bg: bool,
        // These two mean something only on Windows.
        _password: Option<Value>,
        #[default_to(false)]
        _encoded_cmd: bool,
        #[default_to(false)]
        pub raise_err: bool,
        pub prepend_path: Option<String>,
        pub success_retcodes: Option<Separated<i32>>,
        pub success_stdout: Option<Separated<String>>,
        pub success_stderr: Option<Separated<String>>,
        #[default_to(false)]
        #[last_positional("success_stderr")]
        pub stdin_raw_newlines: bool,
        others: Keywords,
    }
);

impl Options {
    /// Refuses what Salt honours and we cannot. Keywords that Salt ignores only get a warning.
    pub fn check(&self) -> Result<()> {
        let unsupported = [
            (self.log_callback == Some(true), "log_callback is not supported; output is never logged"),
            (self.use_vt, "use_vt is not supported; for a terminal, run the command under script(1)"),
        ];
        if let Some((_, reason)) = unsupported.into_iter().find(|(given, _)| *given) {
            return Err(Error::Invocation(reason.into()));
        }
        for name in self.others.0.keys().filter_map(Value::as_str).filter(|name| !name.starts_with("__")) {
            log::warn!("ignoring the unknown argument {name:?} of a command");
        }
        Ok(())
    }

    /// The command and its `cwd`, rendered if `template` asks for that.
    pub fn render(&self, cx: &mut Context, line: &CommandLine) -> Result<(CommandLine, Option<String>)> {
        let saltenv = self.saltenv.clone().unwrap_or_else(|| cx.saltenv());
        let mut render = |text: &String| cx.render_argument(text, self.template.as_deref(), &saltenv);
        let line = match line {
            CommandLine::Text(text) => CommandLine::Text(render(text)?),
            CommandLine::Words(words) => {
                CommandLine::Words(words.iter().map(&mut render).collect::<Result<_>>()?)
            }
        };
        Ok((line, self.cwd.as_ref().map(render).transpose()?))
    }

    pub fn user(&self) -> Option<&str> {
        self.runas.as_deref().filter(|name| !name.is_empty())
    }

    pub fn group(&self) -> Option<&str> {
        self.group.as_deref().filter(|name| !name.is_empty())
    }

    pub fn is_quiet(&self) -> bool {
        self.output_loglevel.eq_ignore_ascii_case("quiet")
    }

    /// The digits are octal even when they came as a number: `umask=22` is 022.
    pub fn umask(&self) -> Result<Option<u32>> {
        let parse = |text: &String| match u32::from_str_radix(text.trim_start_matches("0o"), 8) {
            Ok(0) => Err(Error::Execution("Zero umask is not allowed.".into())),
            Ok(mask) => Ok(mask & 0o777),
            Err(_) => Err(Error::Execution(format!("Invalid umask: '{text}'"))),
        };
        self.umask.as_ref().map(parse).transpose()
    }
}

type Converted<T> = std::result::Result<T, &'static str>;

pub enum CommandLine {
    Text(String),
    Words(Vec<String>),
}

impl FromValue for CommandLine {
    fn from_value(value: Value) -> Converted<Self> {
        match value {
            Value::List(_) => Vec::from_value(value).map(Self::Words),
            // The command line reads the commands `true` and `false` as booleans.
            Value::Bool(flag) => Ok(Self::Text(flag.to_string())),
            _ => String::from_value(value).map(Self::Text),
        }
    }
}

impl CommandLine {
    /// As Salt's messages show it.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::Words(words) => words.iter().map(String::as_str).collect(),
        }
    }

    pub fn words(&self) -> &[String] {
        match self {
            Self::Text(text) => std::slice::from_ref(text),
            Self::Words(words) => words,
        }
    }
}

/// Environment variables, from a dictionary or a list of dictionaries.
pub struct Variables(pub Vec<(String, String)>);

impl FromValue for Variables {
    fn from_value(value: Value) -> Converted<Self> {
        const EXPECTED: &str = "a dictionary of variables, as in env='{LANG: C}'";
        let maps =
            if value.is_truthy() { Vec::<Map>::from_value(value).map_err(|_| EXPECTED)? } else { Vec::new() };
        let variable = |(name, value): (Value, Value)| {
            let name = name.to_string();
            let value = if value == Value::Null { String::new() } else { value.to_string() };
            if name.is_empty() || name.contains('=') { Err(EXPECTED) } else { Ok((name, value)) }
        };
        maps.into_iter().flatten().map(variable).collect::<Converted<_>>().map(Self)
    }
}

/// An argument for which formulas also write `''` or `False` to mean none.
#[derive(Clone)]
pub struct Blank<T>(pub Option<T>);

impl<T: FromValue> FromValue for Blank<T> {
    const OPTIONAL: bool = true;

    fn from_value(value: Value) -> Converted<Self> {
        let is_blank = matches!(value, Value::Null | Value::Bool(false)) || value.as_str() == Some("");
        (!is_blank).then(|| T::from_value(value)).transpose().map(Self)
    }
}

pub struct Timeout {
    /// `None` for 0, which means no limit.
    pub duration: Option<Duration>,
    /// As given, for the message.
    pub seconds: String,
}

impl FromValue for Timeout {
    fn from_value(value: Value) -> Converted<Self> {
        let seconds = if value.is_truthy() { value.to_string() } else { "0".to_owned() };
        let duration = seconds.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let duration = duration.ok_or("a number of seconds")?;
        Ok(Self { duration: (!duration.is_zero()).then_some(duration), seconds })
    }
}

/// A list, or a text with commas between the items.
pub struct Separated<T>(pub Vec<T>);

impl<T: FromValue> FromValue for Separated<T> {
    fn from_value(value: Value) -> Converted<Self> {
        let list = match value {
            Value::Str(text) => text.split(',').map(str::trim).collect(),
            other => other,
        };
        Vec::from_value(list).map(Self)
    }
}
