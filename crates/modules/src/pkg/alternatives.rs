//! `alternatives`: which of several programs a generic name such as `editor` leads to.

use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Line, Plan, Report, Word, functions, states};
use crate::process::Tool;

const LINKS: &str = "/etc/alternatives";
/// Where Debian, Red Hat and SUSE keep a file for each name.
const RECORDS: [&str; 3] =
    ["/var/lib/dpkg/alternatives", "/var/lib/alternatives", "/var/lib/rpm/alternatives"];

/// A generic name, which leads nowhere but into [`LINKS`].
struct Name(String);

/// An absolute path.
struct Location(String);

functions!(
    /// Gives the system's own account of a generic name.
    ///
    /// CLI Example: `salt '*' alternatives.display editor`
    #[function("alternatives.display", Reads)]
    fn display(cx: &mut Context, name: Name) -> Result<String> {
        relay(cx, &["--display", &name.0])
    }

    /// Gives the path of the link that a generic name stands for, such as /usr/bin/editor, or False.
    ///
    /// CLI Example: `salt '*' alternatives.show_link editor`
    #[function("alternatives.show_link", Reads)]
    fn show_link(_: &mut Context, name: Name) -> Result<Value> {
        let record =
            RECORDS.iter().find_map(|folder| std::fs::read_to_string(format!("{folder}/{}", name.0)).ok());
        Ok(record.and_then(|text| text.lines().nth(1).map(Value::from)).unwrap_or(false.into()))
    }

    /// Gives the program that a generic name leads to, or False.
    ///
    /// CLI Example: `salt '*' alternatives.show_current editor`
    #[function("alternatives.show_current", Reads)]
    fn show_current(_: &mut Context, name: Name) -> Result<Value> {
        Ok(name.current().map_or(false.into(), Value::from))
    }

    /// Says whether a program is among a generic name's alternatives.
    ///
    /// CLI Example: `salt '*' alternatives.check_exists editor /usr/bin/vim.basic`
    #[function("alternatives.check_exists", Reads)]
    fn check_exists(cx: &mut Context, name: Name, path: String) -> Result<bool> {
        name.has(cx, &path)
    }

    /// Says whether a generic name leads to this program.
    ///
    /// CLI Example: `salt '*' alternatives.check_installed editor /usr/bin/vim.basic`
    #[function("alternatives.check_installed", Reads)]
    fn check_installed(_: &mut Context, name: Name, path: String) -> Result<bool> {
        Ok(name.current() == Some(path))
    }

    /// Adds a program to a generic name's alternatives. In auto mode, the highest priority is chosen.
    ///
    /// CLI Example: `salt '*' alternatives.install editor /usr/bin/editor /opt/bin/hx 50`
    #[function("alternatives.install", Changes)]
    fn install(
        cx: &mut Context,
        name: Name,
        link: Location,
        path: Location,
        priority: i32,
    ) -> Result<String> {
        relay(cx, &["--install", &link.0, &name.0, &path.0, &priority.to_string()])
    }

    /// Takes a program from a generic name's alternatives.
    ///
    /// CLI Example: `salt '*' alternatives.remove editor /opt/bin/hx`
    #[function("alternatives.remove", Changes)]
    fn remove(cx: &mut Context, name: Name, path: Location) -> Result<String> {
        relay(cx, &["--remove", &name.0, &path.0])
    }

    /// Lets a generic name follow the highest priority.
    ///
    /// CLI Example: `salt '*' alternatives.auto editor`
    #[function("alternatives.auto", Changes)]
    fn auto(cx: &mut Context, name: Name) -> Result<String> {
        relay(cx, &["--auto", &name.0])
    }

    /// Chooses one of a generic name's alternatives.
    ///
    /// CLI Example: `salt '*' alternatives.set editor /usr/bin/vim.basic`
    #[function("alternatives.set", Changes)]
    fn set(cx: &mut Context, name: Name, path: Location) -> Result<String> {
        relay(cx, &["--set", &name.0, &path.0])
    }
);

states!(
    /// Adds a program to a generic name's alternatives. One that is there keeps its priority.
    #[state("alternatives.install")]
    fn installed(
        cx: &mut Context,
        name: Name,
        link: Location,
        path: Location,
        priority: i32,
    ) -> Result<Plan> {
        let (generic, link, path) = (name.0.clone(), link.0, path.0);
        if name.has(cx, &path)? {
            return Ok(Plan::unchanged(format!("Alternative {path} for {generic} is already registered")));
        }
        let comment = format!("Alternative will be set for {generic} to {path} with priority {priority}");
        Ok(Plan::change(Report::pending(comment, Map::new()), move |cx| {
            run(cx, &["--install", &link, &generic, &path, &priority.to_string()])
                .map_err(|it| Error::Execution(format!("Alternative for {generic} not installed: {it}")))?;
            let comment = if name.current().as_ref() == Some(&path) {
                format!("Alternative for {generic} set to path {path} with priority {priority}")
            } else {
                format!(
                    "Alternative {path} for {generic} registered with priority {priority} and not set to default"
                )
            };
            Ok(Report::done(
                comment,
                map! { "name" => generic, "link" => link, "path" => path, "priority" => priority },
            ))
        }))
    }

    /// Takes a program from a generic name's alternatives.
    #[state("alternatives.remove")]
    fn removed(cx: &mut Context, name: Name, path: Location) -> Result<Plan> {
        let generic = name.0.clone();
        if !name.has(cx, &path.0)? {
            return Ok(Plan::unchanged(match name.current() {
                Some(current) => format!("Alternative for {generic} is set to it's default path {current}"),
                None => format!("Alternative for {generic} doesn't exist"),
            }));
        }
        let predicted = Report::pending(format!("Alternative for {generic} will be removed"), Map::new());
        Ok(Plan::change(predicted, move |cx| {
            run(cx, &["--remove", &generic, &path.0])?;
            let current = name.current();
            let fallback =
                current.as_ref().map(|it| format!(". Falling back to path {it}")).unwrap_or_default();
            Ok(Report::done(
                format!("Alternative for {generic} removed{fallback}"),
                map! { "path" => current },
            ))
        }))
    }

    /// Lets a generic name follow the highest priority.
    #[state("alternatives.auto")]
    fn automatic(cx: &mut Context, name: Name) -> Result<Plan> {
        let Name(name) = name;
        // A name that does not exist fails below, since in a dry run an earlier state may be about to add it.
        let account = command(&["--display", &name])?.run(cx)?.stdout;
        if account.lines().next().is_some_and(|it| it.ends_with(" auto mode") || it.ends_with(" is auto.")) {
            return Ok(Plan::unchanged(format!("{name} already in auto mode")));
        }
        Ok(Plan::change(Report::pending(format!("{name} will be put in auto mode"), Map::new()), move |cx| {
            Ok(Report::done("", map! { "result" => run(cx, &["--auto", &name])? }))
        }))
    }

    /// Chooses one of a generic name's alternatives.
    #[state("alternatives.set")]
    fn chosen(cx: &mut Context, name: Name, path: Location) -> Result<Plan> {
        let (generic, path) = (name.0.clone(), path.0);
        if name.current().as_ref() == Some(&path) {
            return Ok(Plan::unchanged(format!("Alternative for {generic} already set to {path}")));
        } else if !name.has(cx, &path)? {
            return Ok(Plan::failed(format!("Alternative {path} for {generic} doesn't exist")));
        }
        let comment = format!("Alternative for {generic} will be set to path {path}");
        Ok(Plan::change(Report::pending(comment, Map::new()), move |cx| {
            run(cx, &["--set", &generic, &path])?;
            Ok(Report::done(format!("Alternative for {generic} set to path {path}"), map! { "path" => path }))
        }))
    }
);

/// Red Hat's `alternatives` has this name too.
fn command(arguments: &[&str]) -> Result<Tool> {
    Ok(Tool::find("update-alternatives")?.args(arguments))
}

fn run(cx: &Context, arguments: &[&str]) -> Result<String> {
    command(arguments)?.run(cx)?.checked()
}

/// As in Salt, a complaint is the return of a job that has failed.
fn relay(cx: &mut Context, arguments: &[&str]) -> Result<String> {
    let output = command(arguments)?.run(cx)?;
    cx.retcode = output.code;
    Ok(output.complaint().unwrap_or(output.stdout))
}

impl Name {
    fn current(&self) -> Option<String> {
        std::fs::read_link(format!("{LINKS}/{}", self.0)).ok().map(|path| path.display().to_string())
    }

    fn has(&self, cx: &Context, path: &str) -> Result<bool> {
        let account = command(&["--display", &self.0])?.run(cx)?.stdout;
        Ok(account.lines().any(|line| line.strip_prefix(path).is_some_and(|rest| rest.starts_with(" - "))))
    }
}

impl FromValue for Name {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let word = Word::from_value(value).ok().filter(|word| !word.contains('/') && !word.starts_with('.'));
        word.map(|word| Self(word.0)).ok_or("a generic name, such as editor")
    }
}

impl FromValue for Location {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        Line::from_value(value)
            .ok()
            .filter(|it| it.starts_with('/'))
            .map(|it| Self(it.0))
            .ok_or("an absolute path")
    }
}
