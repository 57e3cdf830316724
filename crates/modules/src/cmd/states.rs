//! The `cmd` states.

use brine_value::{Map, Value, json, map};

use super::execute::split_words;
use crate::error::{Error, Result};
use crate::function::{Argument, Bound, Context, Plan, Report, Signature, argument_group, states};

states!(
    /// Runs the command `name` through a shell. Takes the options of the function `cmd.run`.
    ///
    /// stateful: the command says itself whether it changed anything, in JSON or in a last line such as
    /// `changed=yes comment='Rebuilt'`. As a list, its `test_name` is the command to run under test=True.
    /// ignore_timeout: True counts a timeout as success.
    #[state("cmd.run")]
    fn run(cx: &mut Context, name: String, command: Command) -> Result<Plan> {
        command.plan(cx, name, None)
    }

    /// Like `cmd.run`, but only when a `watch` or `listen` fires.
    #[state("cmd.wait")]
    fn wait(_: &mut Context, _name: String, _command: Command) -> Result<Plan> {
        Ok(Plan::unchanged(""))
    }

    /// Another name for `cmd.wait`.
    #[state("cmd.watch")]
    fn watch(cx: &mut Context, name: String, command: Command) -> Result<Plan> {
        wait(cx, name, command)
    }

    /// Runs the script `source`, or `name`. Takes the options of `cmd.run`.
    ///
    /// args: its arguments; by default, what follows the first word of `name`.
    /// template: jinja renders it first, with the variables in `defaults` and `context`.
    #[state("cmd.script")]
    fn script(cx: &mut Context, name: String, command: Command, script: Script) -> Result<Plan> {
        command.plan(cx, name, Some(script))
    }

    /// Like `cmd.script`, but only when a `watch` or `listen` fires.
    #[state("cmd.wait_script")]
    fn wait_script(_: &mut Context, _name: String, _command: Command, _script: Script) -> Result<Plan> {
        Ok(Plan::unchanged(""))
    }

    /// Runs the command or script.
    #[state("cmd.mod_watch")]
    fn mod_watch(
        cx: &mut Context,
        name: String,
        sfun: String,
        command: Command,
        script: Script,
    ) -> Result<Plan> {
        command.plan(cx, name, sfun.ends_with("script").then_some(script))
    }
);

argument_group!(
    pub struct Command {
        options: Forwarded,
        stateful: Option<Value>,
        ignore_timeout: Option<bool>,
        root: Option<String>,
        // In Salt it streams the output to the log, where we never put it.
        _use_vt: Option<Value>,
    }
);

argument_group!(
    pub struct Script {
        source: Option<String>,
        args: Option<Value>,
        defaults: Option<Map>,
        context: Option<Map>,
    }
);

/// The options that go to the function as they are.
struct Forwarded(Map);

const FORWARDED: &[&str] = &[
    "bg",
    "clean_env",
    "cwd",
    "env",
    "group",
    "hide_output",
    "ignore_retcode",
    "output_encoding",
    "output_loglevel",
    "password",
    "prepend_path",
    "redirect_stderr",
    "reset_system_locale",
    "rstrip",
    "runas",
    "shell",
    "stdin",
    "stdin_raw_newlines",
    "success_retcodes",
    "success_stderr",
    "success_stdout",
    "template",
    "timeout",
    "umask",
];

impl Argument for Forwarded {
    fn declare(_: &'static str, signature: &mut Signature) {
        FORWARDED.iter().for_each(|name| Option::<Value>::declare(name, signature));
    }

    fn take(_: &'static str, bound: &mut Bound) -> Result<Self> {
        let mut options = Map::new();
        for &name in FORWARDED {
            options.extend(<Option<Value> as Argument>::take(name, bound)?.map(|value| (name.into(), value)));
        }
        Ok(Self(options))
    }
}

impl Command {
    fn plan(self, cx: &mut Context, name: String, script: Option<Script>) -> Result<Plan> {
        if self.root.is_some() {
            return Err(Error::Invocation("root is not supported; start the command with chroot".into()));
        }
        if self.options.0.get_str("env").is_some_and(|env| !matches!(env, Value::List(_) | Value::Map(_))) {
            return Ok(Plan::failed(
                "Invalidly-formatted 'env' parameter. See documentation.\nhint: `env` holds variables; an environment is `saltenv`",
            ));
        }
        let test_name =
            self.stateful.as_ref().and_then(|it| it.as_list()?.first()?.as_map()?.get_str("test_name"));
        if let Some(test_name) = test_name.filter(|_| cx.is_test) {
            let mut report = self.execute(cx, &test_name.to_string(), script)?;
            report.result = report.result.filter(|succeeded| !succeeded || report.changes.is_empty());
            return Ok(Plan::Settled(report));
        }
        let predicted = match script {
            _ if self.is_stateful() => Report::pending("", Map::new()),
            Some(_) => Report::pending(format!("Command '{name}' would have been executed"), Map::new()),
            None => Report::pending(
                format!("Command \"{name}\" would have been executed"),
                map! { "cmd" => name.as_str() },
            ),
        };
        Ok(Plan::change(predicted, move |cx| self.execute(cx, &name, script)))
    }

    fn is_stateful(&self) -> bool {
        matches!(self.stateful, Some(Value::Bool(true) | Value::List(_)))
    }

    fn execute(&self, cx: &mut Context, name: &str, script: Option<Script>) -> Result<Report> {
        let mut options = self.options.0.clone();
        if let Some(cwd) = options.get_str("cwd").and_then(Value::as_str)
            && !cwd.is_empty()
            && !std::path::Path::new(cwd).is_dir()
        {
            return Err(Error::Execution(format!("Desired working directory \"{cwd}\" is not available")));
        }
        let (function, subject, mut comment) = match script {
            Some(Script { source, args, defaults, context }) => {
                let (first, rest) =
                    name.split_once(' ').map_or((name, None), |(first, rest)| (first, Some(rest.into())));
                let context: Map = defaults.into_iter().chain(context).flatten().collect();
                let args = args.filter(Value::is_truthy).or(rest);
                options.extend(map! { "args" => args, "context" => context });
                ("cmd.script", source.unwrap_or_else(|| first.to_owned()), format!("Command '{name}' run"))
            }
            None => {
                // A function that is called by name gets no shell unless it is asked for.
                if options.get_str("python_shell").is_none_or(|it| *it == Value::Null) {
                    options.set("python_shell", true);
                }
                ("cmd.run_all", name.to_owned(), format!("Command \"{name}\" run"))
            }
        };
        let mut changes =
            cx.call(function, &[subject.as_str().into()], &options)?.as_map().cloned().unwrap_or_default();
        if changes.get_str("cache_error").is_some() {
            comment = format!("Unable to cache script {subject} from saltenv '{}'", cx.saltenv());
        }
        if self.ignore_timeout == Some(true)
            && changes.get_str("retcode") == Some(&1.into())
            && text(&changes, "stdout").contains("Timed out after")
        {
            changes.set("retcode", 0);
        }
        let result = Some(!changes.get_str("retcode").is_some_and(Value::is_truthy));
        let report = Report { result, ..Report::done(comment, changes) };
        Ok(if self.is_stateful() && report.changes.get_str("cache_error").is_none() {
            interpret(report)
        } else {
            report
        })
    }
}

/// Takes the changes and the comment from what a stateful command printed.
fn interpret(Report { result, changes: process, .. }: Report) -> Report {
    let stdout = text(&process, "stdout");
    if stdout.is_empty() {
        return Report { result, comment: text(&process, "stderr").to_owned(), ..Report::default() };
    }
    let (rest, mut said) = match json::parse(stdout) {
        Ok(Value::Map(said)) => ("", said),
        Ok(_) => return Report::failed("script JSON output must be a JSON object (e.g., {})!", Map::new()),
        Err(_) => {
            let (rest, last) = stdout.trim_end().rsplit_once('\n').unwrap_or(("", stdout));
            let pair =
                |word: &String| word.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
            let Some(said) =
                split_words(last).ok().and_then(|words| words.iter().map(pair).collect::<Option<Map>>())
            else {
                return Report::failed(
                    "Failed parsing script output! Stdout must be JSON or a line of name=value pairs.",
                    process,
                );
            };
            (rest, said)
        }
    };
    let comment = said.remove_str("comment").map(|comment| comment.to_string()).unwrap_or_default();
    match said.get_str("changed").map_or("no".into(), Value::to_string).to_lowercase().as_str() {
        "true" | "yes" | "1" => {
            for (key, value) in &process {
                said.entry(key.clone()).or_insert_with(|| value.clone());
            }
            said.set("stdout", rest);
            Report { result, ..Report::done(comment, said) }
        }
        "false" | "no" | "0" => Report { result, comment, ..Report::default() },
        other => Report::failed(format!("Failed parsing boolean value: {other}"), process),
    }
}

fn text<'a>(process: &'a Map, stream: &str) -> &'a str {
    process.get_str(stream).and_then(Value::as_str).unwrap_or_default()
}
