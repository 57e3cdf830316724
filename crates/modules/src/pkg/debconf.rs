//! `debconf`: the answers to the questions that Debian's packages ask when they are installed.

use std::collections::BTreeMap;

use brine_render::Source;
use brine_value::{Map, Value};

use super::repo::fields::truth;
use super::{Family, fetch, require};
use crate::error::{Error, Result};
use crate::function::{
    Context, FromValue, Keywords, Line, Plan, Report, Rest, SaltUrl, Word, functions, states,
};
use crate::process::Tool;

const TYPES: [&str; 10] =
    ["boolean", "error", "multiselect", "note", "password", "seen", "select", "string", "text", "title"];

#[derive(PartialEq)]
struct Answer {
    owner: String,
    question: String,
    kind: String,
    value: String,
}

functions!(
    /// Gives each package's questions, as lists of the name, the type and the answer.
    ///
    /// fetchempty: False leaves out those with no answer.
    ///
    /// CLI Example: `salt '*' debconf.get_selections`
    #[function("debconf.get_selections", Reads)]
    fn get_selections(cx: &mut Context, #[default_to(true)] fetchempty: bool) -> Result<Map> {
        let mut packages = BTreeMap::<_, Vec<_>>::new();
        for answer in current(cx)?.into_iter().filter(|answer| fetchempty || !answer.value.is_empty()) {
            packages.entry(answer.owner).or_default().push(vec![answer.question, answer.kind, answer.value]);
        }
        Ok(packages.into_iter().collect())
    }

    /// Gives one package's questions, or None if it has none.
    ///
    /// CLI Example: `salt '*' debconf.show tzdata`
    #[function("debconf.show", Reads)]
    fn show(cx: &mut Context, name: String) -> Result<Value> {
        Ok(get_selections(cx, true)?.remove_str(&name).unwrap_or_default())
    }

    /// Answers one question. Further arguments are further words of the answer.
    ///
    /// CLI Example: `salt '*' debconf.set postfix postfix/mailname string mail.example.com`
    #[function("debconf.set", Changes)]
    fn set(
        cx: &mut Context,
        package: Word,
        question: Word,
        _type: Word,
        value: Value,
        extra: Rest<String>,
    ) -> Result<bool> {
        let words = || std::iter::once(value.to_string()).chain(extra.0.iter().cloned()).collect::<Vec<_>>();
        let value = if extra.0.is_empty() { value.clone() } else { words().join(" ").into() };
        give(cx, Answer::new(&package, &question, &_type, value)?.to_line().into_bytes()).map(|()| true)
    }

    /// Gives the answers in a file of the form that `debconf-set-selections` reads. False if there is no such file.
    ///
    /// CLI Example: `salt '*' debconf.set_file salt://postfix/answers`
    #[function("debconf.set_file", Changes)]
    fn set_file(cx: &mut Context, path: String, saltenv: Option<String>) -> Result<bool> {
        let Some(file) = fetch(cx, &path, saltenv.as_deref(), true)? else { return Ok(false) };
        give(cx, fs_err::read(file)?).map(|()| true)
    }

    /// Like `debconf.set_file`, for a template, whose variables are context over defaults.
    ///
    /// CLI Example: `salt '*' debconf.set_template salt://postfix/answers jinja '{name: mail}' None`
    #[function("debconf.set_template", Changes)]
    fn set_template(
        cx: &mut Context,
        path: String,
        template: String,
        context: Option<Map>,
        defaults: Option<Map>,
        saltenv: Option<String>,
        others: Keywords,
    ) -> Result<bool> {
        let variables = [Some(others.0), defaults, context].into_iter().flatten().flatten().collect();
        let Some(text) = read(cx, &path, saltenv, Some(template), variables)? else { return Ok(false) };
        give(cx, text).map(|()| true)
    }
);

states!(
    /// Answers a package's questions.
    ///
    /// data: for each question, a dictionary of its `type` and its `value`.
    #[state("debconf.set")]
    fn answered(cx: &mut Context, name: Word, data: Map) -> Result<Plan> {
        let answer = |(question, details): (Value, Value)| {
            let field = |key| details.as_map().and_then(|details| details.get_str(key).cloned());
            match (Word::from_value(question.clone()), field("type"), field("value")) {
                (Ok(question), Some(kind), Some(value)) => {
                    Answer::new(&name, &question, &kind.to_string(), value)
                }
                _ => Err(Error::Invocation(format!(
                    "'{question}' must be one word, and have a type and a value"
                ))),
            }
        };
        let wanted = data.into_iter().map(answer).collect::<Result<Vec<_>>>()?;
        let current = current(cx)?;
        let (unchanged, pending): (Vec<_>, Vec<_>) = wanted.into_iter().partition(|it| current.contains(it));
        if pending.is_empty() {
            return Ok(Plan::unchanged("All specified answers are already set"));
        }
        let questions: String = unchanged.iter().map(|answer| format!("{} ", answer.question)).collect();
        let comment =
            if questions.is_empty() { questions } else { format!("Unchanged answers: {questions}") };
        let lines: String = pending.iter().map(Answer::to_line).collect();
        let predicted = Report::pending(&*comment, changes(&pending, "New value: "));
        Ok(Plan::change(predicted, move |cx| apply(cx, lines.into_bytes(), pending, comment)))
    }

    /// Gives the answers in a file of the form that `debconf-set-selections` reads, unless debconf has them all.
    #[state("debconf.set_file")]
    fn answered_from_file(
        cx: &mut Context,
        _name: String,
        source: String,
        template: Option<String>,
        context: Option<Map>,
        defaults: Option<Map>,
        saltenv: Option<String>,
        others: Keywords,
    ) -> Result<Plan> {
        let variables = [Some(others.0), defaults, context].into_iter().flatten().flatten().collect();
        let Some(text) = read(cx, &source, saltenv, template, variables)? else {
            return Ok(Plan::failed("Unable to set debconf selections from file."));
        };
        let (mut pending, current) =
            (parse(&String::from_utf8_lossy(&text).replace("\\\n", " ")), current(cx)?);
        // Debconf does not list whether a question was seen, so such a line counts only if no other does.
        let has_answers = pending.iter().any(|answer| answer.kind != "seen");
        pending.retain(|answer| if answer.kind == "seen" { !has_answers } else { !current.contains(answer) });
        if pending.is_empty() {
            return Ok(Plan::unchanged("All specified answers are already set"));
        }
        let predicted =
            Report::pending("Debconf selections would have been set.", changes(&pending, "New value: "));
        Ok(Plan::change(predicted, move |cx| apply(cx, text, pending, "Debconf selections were set.".into())))
    }
);

/// For `pkg.install`.
pub fn preseed(cx: &mut Context, url: &str, saltenv: Option<&str>) -> Result<()> {
    let was_found = set_file(cx, url.to_owned(), saltenv.map(str::to_owned))?;
    was_found.then_some(()).ok_or_else(|| Error::Execution(format!("Unable to cache {url}: file not found")))
}

impl Answer {
    fn new(owner: &str, question: &str, kind: &str, value: Value) -> Result<Self> {
        if !TYPES.contains(&kind) || owner.starts_with('#') {
            return Err(Error::Invocation(format!(
                "The type of {question} must be one of {}",
                TYPES.join(", ")
            )));
        }
        let value = match value {
            _ if kind == "boolean" || kind == "seen" => {
                value.as_str().and_then(truth).unwrap_or(value.is_truthy()).to_string()
            }
            Value::Null => String::new(),
            // A final backslash would join the next answer to this one.
            value => Vec::<Line>::from_value(value)
                .map(|items| super::list(items.iter().map(|item| item.trim())))
                .ok()
                .filter(|text| !text.ends_with('\\'))
                .ok_or_else(|| {
                    Error::Invocation(format!("The value of {question} must be one line, with no final \\"))
                })?,
        };
        Ok(Self { owner: owner.into(), question: question.into(), kind: kind.into(), value })
    }

    fn to_line(&self) -> String {
        format!("{} {} {} {}\n", self.owner, self.question, self.kind, self.value)
    }
}

fn changes(answers: &[Answer], prefix: &str) -> Map {
    let shown =
        |it: &Answer| if it.kind == "password" { "(password hidden)".to_owned() } else { it.value.clone() };
    answers.iter().map(|answer| (&*answer.question, format!("{prefix}{}", shown(answer)))).collect()
}

fn apply(cx: &Context, text: Vec<u8>, mut pending: Vec<Answer>, comment: String) -> Result<Report> {
    let Err(error) = give(cx, text) else { return Ok(Report::done(comment, changes(&pending, ""))) };
    let current = current(cx).unwrap_or_default();
    pending.retain(|answer| current.contains(answer));
    Ok(Report::failed(format!("Some settings failed to be applied: {error}"), changes(&pending, "")))
}

fn parse(text: &str) -> Vec<Answer> {
    fn split_word(text: &str) -> (String, &str) {
        let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
        (word.to_owned(), rest.trim())
    }
    let answer = |line: &str| {
        let (owner, rest) = split_word(line);
        let (question, rest) = split_word(rest);
        let (kind, value) = split_word(rest);
        (!kind.is_empty()).then(|| Answer { owner, question, kind, value: value.to_owned() })
    };
    text.lines().map(str::trim).filter(|line| !line.starts_with('#')).filter_map(answer).collect()
}

fn current(cx: &Context) -> Result<Vec<Answer>> {
    require(cx, Family::Apt, "debconf")?;
    let program = Tool::find("debconf-get-selections")
        .map_err(|error| Error::Execution(format!("{error}; install debconf-utils")))?;
    Ok(parse(&program.run(cx)?.checked()?))
}

/// Through stdin, since answers may be passwords.
fn give(cx: &Context, text: Vec<u8>) -> Result<()> {
    require(cx, Family::Apt, "debconf")?;
    let output = Tool::find("debconf-set-selections")?.stdin(text).run(cx)?;
    // It succeeds though it passes over a line, and may quote that line.
    let problems = output.stderr.lines().map(|line| line.split(": '").next().unwrap_or_default());
    let problems = problems.collect::<Vec<_>>().join("\n");
    if output.is_success && !problems.contains("skipping line") {
        Ok(())
    } else {
        Err(Error::Execution(problems))
    }
}

fn read(
    cx: &mut Context,
    url: &str,
    saltenv: Option<String>,
    template: Option<String>,
    context: Map,
) -> Result<Option<Vec<u8>>> {
    let saltenv = saltenv.unwrap_or_else(|| cx.saltenv());
    let Some(file) = fetch(cx, url, Some(&saltenv), true)? else { return Ok(None) };
    let bytes = fs_err::read(file)?;
    match template.as_deref() {
        None | Some("" | "False") => Ok(Some(bytes)),
        Some(engine @ ("jinja" | "py")) => {
            let SaltUrl { saltenv, path } =
                SaltUrl::parse(url, &saltenv).unwrap_or(SaltUrl { saltenv, path: String::new() });
            let source = Source { saltenv: &saltenv, path: &path, sls: None, bytes: &bytes, context };
            Ok(Some(cx.render_with(engine, source)?.into_bytes()))
        }
        Some(other) => {
            Err(Error::Invocation(format!("the template engine {other} is not supported; use jinja or py")))
        }
    }
}
