//! Runs one command as its options say.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};
use nix::errno::Errno;

use super::options::{CommandLine, Options, Separated};
use super::which::{default_shell, is_executable};
use crate::error::{Error, Result};
use crate::function::Context;
use crate::process::{Account, Environment, Exchange, Finished, Program};

/// Set to `C`, so that output does not depend on the host's language.
const LOCALE_VARIABLES: [&str; 13] = [
    "LC_CTYPE",
    "LC_NUMERIC",
    "LC_TIME",
    "LC_COLLATE",
    "LC_MONETARY",
    "LC_MESSAGES",
    "LC_PAPER",
    "LC_NAME",
    "LC_ADDRESS",
    "LC_TELEPHONE",
    "LC_MEASUREMENT",
    "LC_IDENTIFICATION",
    "LANGUAGE",
];

#[derive(Default)]
pub struct Completed {
    pid: u32,
    /// `None` while it runs in the background.
    pub retcode: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Completed {
    pub fn into_map(self) -> Map {
        map! { "pid" => self.pid, "retcode" => self.retcode, "stdout" => self.stdout, "stderr" => self.stderr }
    }
}

/// Also sets the job's retcode.
pub fn execute(cx: &mut Context, line: &CommandLine, options: &Options) -> Result<Completed> {
    execute_holding(cx, line, options, ())
}

/// Keeps `held` until the command has exited, even in the background.
pub fn execute_holding(
    cx: &mut Context,
    line: &CommandLine,
    options: &Options,
    held: impl Send + 'static,
) -> Result<Completed> {
    options.check()?;
    let (line, cwd) = options.render(cx, line)?;
    if !cx.policy.permits_command(&line.words().join(" ")) {
        return Err(Error::Execution(format!("The shell command \"{}\" is not permitted", line.to_value())));
    }
    let (program, shown) = prepare(cx, &line, cwd, options)?;
    let cannot_run = |error| cannot_run(&program, &shown, options, &error);
    if options.bg {
        return Ok(Completed {
            pid: program.start_in_background(held).map_err(cannot_run)?,
            ..Completed::default()
        });
    }

    let stdin = options.stdin.as_ref().map(|stdin| match stdin {
        Value::Bytes(bytes) => bytes.clone(),
        text if options.stdin_raw_newlines => text.to_string().into_bytes(),
        text => text.to_string().replace("\\n", "\n").into_bytes(),
    });
    let exchange = Exchange {
        stdin: stdin.as_deref(),
        merge_stderr: options.redirect_stderr,
        timeout: options.timeout.as_ref().and_then(|timeout| timeout.duration),
        max_output_bytes: cx.max_output_bytes,
    };
    let finished = program.run(&exchange, cx.control).map_err(cannot_run)?;
    let mut completed = interpret(&finished, &shown, options, cx.max_output_bytes);
    if options.hide_output {
        (completed.stdout, completed.stderr) = Default::default();
    }
    cx.retcode = completed.retcode.filter(|_| !options.ignore_retcode).unwrap_or(0);
    if !options.is_quiet() {
        log::debug!("job {}: process {} ended with {:?}", cx.job.jid, completed.pid, completed.retcode);
    }
    if options.raise_err && cx.retcode != 0 {
        return Err(Error::Execution(completed.stdout));
    }
    Ok(completed)
}

/// Also gives the command as messages show it.
fn prepare(
    cx: &Context,
    line: &CommandLine,
    cwd: Option<String>,
    options: &Options,
) -> Result<(Program, Value)> {
    let shell = options.shell.clone().filter(|shell| !shell.is_empty()).unwrap_or_else(default_shell);
    if !is_executable(Path::new(&shell)) {
        return Err(Error::Execution(format!("The shell {shell} is not available")));
    }
    let account = Account::look_up(options.user(), options.group())?;
    let umask = options.umask()?;
    let cwd = cwd.filter(|cwd| !cwd.is_empty()).map_or_else(|| account.home(), PathBuf::from);
    if !cwd.is_absolute() || !cwd.is_dir() {
        let cwd = cwd.display();
        return Err(Error::Execution(format!("Specified cwd '{cwd}' either not absolute or does not exist")));
    }
    let env = environment(cx, options, &account, account.login_environment(Path::new(&shell), cx.control));
    let (argv, shown) = match line {
        _ if options.python_shell != Some(false) => {
            ([&[shell, "-c".to_owned()], line.words()].concat(), line.to_value())
        }
        CommandLine::Words(words) => (words.clone(), line.to_value()),
        CommandLine::Text(text) => {
            let words = split_words(text)?;
            (words.clone(), words.into())
        }
    };
    Ok((Program { argv, cwd, env, umask, credentials: account.credentials }, shown))
}

/// Python's `shlex.split`, which unlike the shlex crate takes `#` as an ordinary character.
pub fn split_words(text: &str) -> Result<Vec<String>> {
    // No command can hold a NUL, so it can stand in for `#`.
    let words = if text.contains('\0') { None } else { shlex::split(&text.replace('#', "\0")) };
    let words = words.ok_or_else(|| {
        Error::Invocation("The command has an unclosed quotation, a final backslash or a NUL".into())
    })?;
    Ok(words.iter().map(|word| word.replace('\0', "#")).collect())
}

fn environment(cx: &Context, options: &Options, account: &Account, login: Environment) -> Environment {
    let mut env: Environment = if options.clean_env { Environment::new() } else { cx.environment() };
    // With it, a child could report to systemd in the daemon's name.
    env.remove(&OsString::from("NOTIFY_SOCKET"));
    if options.reset_system_locale {
        env.extend(LOCALE_VARIABLES.map(|name| (name.into(), "C".into())));
    }
    env.extend(login);
    env.extend(
        options.env.iter().flat_map(|given| &given.0).map(|(name, value)| (name.into(), value.into())),
    );
    env.extend(account.identity());
    if let Some(front) = options.prepend_path.as_ref().filter(|front| !front.is_empty()) {
        let mut path = OsString::from(front);
        path.extend(
            env.get(&OsString::from("PATH")).into_iter().flat_map(|rest| [":".as_ref(), rest.as_os_str()]),
        );
        env.insert("PATH".into(), path);
    }
    env
}

fn interpret(finished: &Finished, shown: &Value, options: &Options, max_bytes: usize) -> Completed {
    let pid = finished.pid;
    let Some(code) = finished.code else {
        let seconds = options.timeout.as_ref().map_or("", |timeout| &timeout.seconds);
        let stdout = format!("{} : Timed out after {seconds} seconds", redact(shown, options));
        return Completed { pid, retcode: Some(1), stdout, stderr: String::new() };
    };
    let mut texts = options.output_encoding.unwrap_or_default().decode_both(
        &finished.stdout,
        &finished.stderr,
        max_bytes,
    );
    if options.rstrip {
        for text in &mut texts {
            text.truncate(text.trim_end_matches(brine_value::text::is_space).len());
        }
    }
    let [stdout, stderr] = texts;
    let holds_any = |text: &str, signs: &Option<Separated<String>>| {
        signs.iter().flat_map(|signs| &signs.0).any(|sign| text.contains(sign))
    };
    let succeeded = options.success_retcodes.as_ref().is_some_and(|codes| codes.0.contains(&code))
        || holds_any(&stdout, &options.success_stdout)
        || holds_any(&stderr, &options.success_stderr);
    Completed { pid, retcode: Some(if succeeded { 0 } else { code }), stdout, stderr }
}

fn cannot_run(program: &Program, shown: &Value, options: &Options, error: &io::Error) -> Error {
    let reason = match (error.raw_os_error(), program.argv.first()) {
        (Some(number), Some(name)) => {
            format!("[Errno {number}] {}: '{name}'", Errno::from_raw(number).desc())
        }
        _ => error.to_string(),
    };
    let context = Value::Map(map! { "cwd" => &*program.cwd.to_string_lossy() });
    let command = redact(shown, options);
    Error::Execution(format!(
        "Unable to run command '{command}' with the context '{context}', reason: {reason}"
    ))
}

fn redact(shown: &Value, options: &Options) -> String {
    if options.is_quiet() { "REDACTED".to_owned() } else { shown.to_string() }
}
