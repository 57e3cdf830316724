//! The `http` states, which check what a server answers.

use brine_value::{Map, Value, map};

use super::query::{Query, has_no_error};
use super::redact;
use crate::error::{Error, Result};
use crate::file::document::pattern;
use crate::function::{Argument, Context, Keywords, Plan, Report, Signature, argument_group, states};

states!(
    /// Makes a request, and succeeds if the answer has this text and status. Takes the arguments of `http.query`.
    ///
    /// match_type: string or pcre.
    /// status_type: string, list or pcre.
    /// wait_for: how many seconds to try for while the request fails.
    #[state("http.query")]
    fn query(
        cx: &mut Context,
        name: String,
        wanted: Wanted,
        wait_for: Option<f64>,
        arguments: Keywords,
    ) -> Result<Plan> {
        wanted.plan(cx, name, arguments, wait_for.unwrap_or(0.0), |_, answer| has_no_error(answer))
    }

    /// Repeats the state `http.query` until it succeeds, for up to `wait_for` seconds.
    #[state("http.wait_for_successful_query")]
    fn wait_for_successful_query(
        cx: &mut Context,
        name: String,
        #[default_to(300)] wait_for: f64,
        wanted: Wanted,
        arguments: Keywords,
    ) -> Result<Plan> {
        wanted.plan(cx, name, arguments, wait_for, |wanted, answer| {
            wanted.judge(answer).is_ok_and(|(is_met, _)| is_met)
        })
    }
);

argument_group!(
    pub struct Wanted {
        _match: Option<String>,
        #[default_to("string")]
        match_type: String,
        status: Option<Value>,
        #[default_to("string")]
        status_type: String,
    }
);

impl Wanted {
    fn plan(
        self,
        cx: &mut Context,
        url: String,
        arguments: Keywords,
        seconds: f64,
        is_final: fn(&Self, &Map) -> bool,
    ) -> Result<Plan> {
        if self._match.is_none() && self.status.is_none() {
            return Ok(Plan::failed(" Either match text (match) or a status code (status) is required."));
        }
        let mut signature = Signature::default();
        Query::declare("", &mut signature);
        let mut query = Query::take("", &mut signature.bind("http.query", &[], &arguments.0)?)?;
        (query.text, query.status) = (true, true);
        // Any request may change something, so a dry run asks only `test_url`.
        query.test |= cx.is_test;
        let trial = if cx.is_test { query.run(cx, &url)? } else { Map::new() };
        let asked =
            query.test_url.as_ref().map(|url| format!(", TEST URL WAS: {}", redact(url))).unwrap_or_default();
        let mut predicted =
            Report::pending(format!("{} (TEST MODE{asked})", self.judge(&trial)?.1), Map::new());
        predicted.extra.set("data", trial);
        Ok(Plan::change(predicted, move |cx| {
            let answer = query.repeat(cx, &url, seconds, |answer| is_final(&self, answer))?;
            let (is_met, comment) = self.judge(&answer)?;
            Ok(Report {
                result: Some(is_met),
                comment,
                changes: Map::new(),
                extra: map! { "data" => answer },
            })
        }))
    }

    fn judge(&self, answer: &Map) -> Result<(bool, String)> {
        let field = |key| answer.get_str(key).map(Value::to_string).unwrap_or_default();
        let search = |wanted: &str, key| Ok::<_, Error>(pattern(wanted)?.search(&field(key))?.is_some());
        let mut findings = Vec::new();
        let mut note = |what: String, is_found| {
            let verb = if what.starts_with("Statuses") { "were" } else { "was" };
            findings.push((is_found, format!("{what} {verb} {}found.", if is_found { "" } else { "not " })));
        };
        match (&self._match, self.match_type.as_str()) {
            (None, _) => {}
            (Some(text), "string") => note(format!("Match text \"{text}\""), field("text").contains(text)),
            (Some(text), "pcre") => note(format!("Match pattern \"{text}\""), search(text, "text")?),
            _ => return Err(Error::Invocation("match_type must be string or pcre".into())),
        }
        let status = field("status");
        match (&self.status, self.status_type.as_str()) {
            (None, _) => {}
            (Some(all @ Value::List(items)), "list" | "string") => {
                let is_found = items.iter().any(|item| item.to_string() == status);
                note(if is_found { format!("Status {status}") } else { format!("Statuses {all}") }, is_found);
            }
            (Some(code), "list" | "string") => note(format!("Status {code}"), code.to_string() == status),
            (Some(code), "pcre") => {
                note(format!("Status pattern \"{code}\""), search(&code.to_string(), "status")?)
            }
            _ => return Err(Error::Invocation("status_type must be string, list or pcre".into())),
        }
        let (verdicts, sentences): (Vec<_>, Vec<_>) = findings.into_iter().unzip();
        Ok((!verdicts.contains(&false), sentences.join(" ")))
    }
}
