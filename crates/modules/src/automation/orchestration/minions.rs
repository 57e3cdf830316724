//! The steps that run on minions.

use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
use crate::function::{Context, Keywords, Plan, Report, Unsupported, argument_group, functions, states};

argument_group!(
    /// Who runs a step, and at what pace.
    pub struct Audience {
        tgt: Value,
        #[default_to("glob")]
        tgt_type: String,
        timeout: Option<Value>,
        batch: Option<Value>,
        batch_wait: Option<Value>,
        subset: Option<Value>,
        sites: Option<Value>,
        ret: Option<String>,
        ret_config: Option<String>,
        ret_kwargs: Option<Map>,
        #[default_to(false)]
        failhard: bool,
        #[default_to(true)]
        expect_minions: bool,
        fail_minions: Option<Vec<String>>,
        _ssh: Unsupported,
        _roster: Unsupported,
    }
);

functions!(
    /// Runs a function on minions, from a relay, and gives each one's `ret`, `retcode` and `jid`.
    ///
    /// Other keywords, such as `batch` and `subset`, shape the job.
    ///
    /// CLI Example: `salt '*' saltutil.cmd 'web*' test.ping`
    #[function("saltutil.cmd", Changes)]
    fn cmd(
        cx: &mut Context,
        tgt: Value,
        fun: Value,
        arg: Option<Value>,
        timeout: Option<Value>,
        #[default_to("glob")] tgt_type: String,
        ret: Option<String>,
        kwarg: Option<Map>,
        _ssh: Unsupported,
        others: Keywords,
    ) -> Result<Map> {
        let wants_absent = others.0.get_str("expect_minions").is_some_and(Value::is_truthy);
        let mut low = others.0;
        low.extend(map! {
            "tgt" => tgt, "fun" => fun, "arg" => arg, "timeout" => timeout, "tgt_type" => tgt_type, "ret" => ret,
            "kwarg" => kwarg,
        });
        let Outcomes { jid, by_id } = publish(cx, low, true)?;
        let describe = |(id, outcome)| match outcome {
            Some((ret, retcode)) => {
                Some((id, map! { "ret" => ret, "retcode" => retcode, "jid" => jid.clone() }))
            }
            None => wants_absent.then(|| (id, map! { "failed" => true })),
        };
        Ok(by_id.into_iter().filter_map(describe).collect())
    }
);

states!(
    /// Applies states on the target: `sls`, the `highstate`, or another `top` file.
    ///
    /// batch, batch_wait, subset, sites, timeout: as for `exec`. With `failhard`, a batch stops at its first failure.
    /// fail_minions, allow_fail: the ids, and the number of others, that may fail.
    /// expect_minions: False overlooks minions that do not answer, and a target that matches none.
    /// saltenv, pillarenv, pillar, exclude, test, queue, concurrent: for the minions' runs.
    #[state("salt.state")]
    fn state(
        cx: &mut Context,
        _name: Value,
        audience: Audience,
        #[default_to(false)] highstate: bool,
        sls: Option<Vec<String>>,
        top: Option<String>,
        saltenv: Option<String>,
        test: Option<bool>,
        pillar: Option<Map>,
        pillarenv: Option<String>,
        exclude: Option<Value>,
        #[default_to(0)] allow_fail: u64,
        #[default_to(false)] concurrent: bool,
        #[default_to(false)] queue: Value,
    ) -> Result<Plan> {
        let (function, arg) = match (highstate, top, sls.filter(|names| !names.is_empty())) {
            (true, ..) => ("state.highstate", None),
            (_, Some(top), _) => ("state.top", Some(top)),
            (.., Some(names)) => ("state.sls", Some(names.join(","))),
            _ => return Ok(Plan::failed("No highstate or sls specified, no execution made")),
        };
        // Only the minions can say what would change, so a dry run goes to them too.
        let test = cx.is_test.then_some(true).or(test);
        let mut kwarg = map! {
            "test" => test, "pillar" => pillar, "pillarenv" => pillarenv, "saltenv" => saltenv, "exclude" => exclude,
            "queue" => queue, "concurrent" => concurrent,
        };
        kwarg.retain(|_, value| *value != Value::Null);
        let arg = Vec::from_iter(arg.map(Value::from));
        let outcomes = if cx.is_masterless() {
            let own = (cx.settings.id.to_string(), Some(cx.call_for_retcode(function, &arg, &kwarg)?));
            Outcomes { jid: None, by_id: vec![own] }
        } else {
            audience.run(cx, function, arg, kwarg)?
        };
        let mut report = judge_states(&audience, &outcomes, allow_fail);
        if test == Some(true) && report.result == Some(true) && !report.changes.is_empty() {
            report.result = None;
        }
        Ok(Plan::Settled(outcomes.stamp(report)))
    }

    /// Runs the function `name` on the target, with `arg` and `kwarg`. It takes the targeting arguments of `salt.state`.
    ///
    /// fail_function: a function that is given each return, and says whether it is good.
    #[state("salt.function")]
    fn function(
        _: &mut Context,
        name: String,
        audience: Audience,
        fail_function: Option<String>,
        arg: Option<Value>,
        kwarg: Option<Map>,
    ) -> Result<Plan> {
        let predicted = format!("Function {name} would be executed on target {}", audience.tgt);
        Ok(Plan::change(Report::pending(predicted, Map::new()), move |cx| {
            let is_text = matches!(arg, Some(Value::Str(_)));
            let arg = match arg {
                Some(Value::Str(words)) => words.split_whitespace().map(Value::from).collect(),
                Some(Value::List(items)) => items,
                other => Vec::from_iter(other),
            };
            let outcomes = audience.run(cx, &name, arg, kwarg.unwrap_or_default())?;
            let mut report = judge_returns(cx, &name, &audience, &outcomes, fail_function.as_deref())?;
            if is_text {
                report.extra.set("warnings", vec!["Please specify 'arg' as a list of arguments."]);
            }
            Ok(outcomes.stamp(report))
        }))
    }
);

struct Outcomes {
    jid: Option<Value>,
    /// In id order. Each is a return with its retcode, or `None` from a minion that gave none.
    by_id: Vec<(String, Option<(Value, i32)>)>,
}

impl Outcomes {
    fn stamp(self, mut report: Report) -> Report {
        report.extra.extend(self.jid.map(|jid| ("__jid__".into(), jid)));
        report
    }
}

impl Audience {
    fn run(&self, cx: &mut Context, function: &str, arg: Vec<Value>, kwarg: Map) -> Result<Outcomes> {
        cx.listen_ahead()?;
        let failhard = self.failhard || cx.options().get_str("failhard").is_some_and(Value::is_truthy);
        let low = map! {
            "fun" => function, "arg" => arg, "kwarg" => kwarg, "ret" => self.ret.clone(), "failhard" => failhard,
            "tgt" => self.tgt.clone(), "tgt_type" => self.tgt_type.as_str(), "sites" => self.sites.clone(),
            "ret_config" => self.ret_config.clone(), "ret_kwargs" => self.ret_kwargs.clone(),
            "timeout" => self.timeout.clone(), "subset" => self.subset.clone(),
            "batch" => self.batch.clone().filter(Value::is_truthy), "batch_wait" => self.batch_wait.clone(),
        };
        publish(cx, low, self.expect_minions)
    }

    fn may_fail(&self, id: &str) -> bool {
        self.fail_minions.iter().flatten().flat_map(|ids| ids.split(',')).any(|listed| listed.trim() == id)
    }
}

fn publish(cx: &Context, mut low: Map, expect_minions: bool) -> Result<Outcomes> {
    low.set("client", "local");
    let mut answers = cx.submit(low)?;
    let jid = answers.next(cx, None)?.and_then(|(started, _)| started.as_map()?.get_str("jid").cloned());
    let mut by_id = Vec::new();
    while let Some((answer, retcode)) = answers.next(cx, None)? {
        let Value::Map(mut answer) = answer else {
            return Err(Error::Exception("the node answered another question".into()));
        };
        let [id, ret, failed] = ["id", "ret", "failed"].map(|key| answer.remove_str(key).unwrap_or_default());
        // These two were there to answer, and the work is not done.
        let was_cut_short =
            matches!(answer.get_str("outcome").and_then(Value::as_str), Some("skipped" | "interrupted"));
        if expect_minions || was_cut_short || !failed.is_truthy() {
            by_id.push((id.to_string(), (!failed.is_truthy()).then_some((ret, retcode))));
        }
    }
    by_id.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(Outcomes { jid, by_id })
}

/// Whether this is the return of a state run in which no state failed.
pub fn states_succeeded(results: &Value) -> bool {
    let has_failed =
        |result: &Value| result.as_map().is_none_or(|it| it.get_str("result") == Some(&false.into()));
    results.as_map().is_some_and(|results| !results.is_empty() && !results.values().any(has_failed))
}

fn judge_states(audience: &Audience, outcomes: &Outcomes, allow_fail: u64) -> Report {
    if outcomes.by_id.is_empty() && audience.expect_minions {
        return Report::failed("No minions returned", Map::new());
    }
    let (mut changed, mut unchanged, mut failed, mut details) =
        (Map::new(), Vec::new(), Vec::new(), String::new());
    for (id, outcome) in &outcomes.by_id {
        let results = outcome.as_ref().map(|(results, _)| results);
        let has_succeeded = results.is_some_and(states_succeeded);
        let mut each =
            results.and_then(Value::as_map).into_iter().flatten().filter_map(|(_, it)| it.as_map());
        if has_succeeded && !each.any(|result| result.get_str("changes").is_some_and(Value::is_truthy)) {
            unchanged.push(id.as_str());
            continue;
        }
        changed.set(id.as_str(), results.cloned().unwrap_or(false.into()));
        if !has_succeeded && !audience.may_fail(id) {
            failed.push(id.as_str());
            details.extend(failure_detail(results).map(|detail| format!("\nMinion {id} {detail}")));
        }
    }
    let mut comment = "States ran successfully.".to_owned();
    if !changed.is_empty() {
        comment += &format!(" Updating {}.", joined(changed.keys(), ", "));
    }
    if !unchanged.is_empty() {
        comment += &format!(" No changes made to {}.", unchanged.join(", "));
    }
    let changes = if changed.is_empty() {
        changed
    } else {
        map! { "out" => "highstate", "ret" => changed }
    };
    match failed.len() as u64 > allow_fail {
        true => Report::failed(format!("Run failed on minions: {}{details}", failed.join(", ")), changes),
        false => Report::done(comment, changes),
    }
}

fn failure_detail(results: Option<&Value>) -> Option<String> {
    Some(match results {
        None => "did not return a state result.".into(),
        Some(Value::Map(_)) => return None,
        Some(Value::List(errors)) => format!("returned errors: {}", joined(errors.iter(), "; ")),
        Some(Value::Str(text)) => format!("returned '{text}' instead of a state result."),
        Some(other) => format!("returned {other} instead of a state result."),
    })
}

fn judge_returns(
    cx: &mut Context,
    name: &str,
    audience: &Audience,
    outcomes: &Outcomes,
    fail_function: Option<&str>,
) -> Result<Report> {
    if outcomes.by_id.is_empty() {
        return Ok(Report::failed("No minions responded", Map::new()));
    }
    let (mut returns, mut failed) = (Map::new(), Vec::new());
    for (id, outcome) in &outcomes.by_id {
        let (value, retcode) = outcome.clone().unwrap_or((false.into(), 1));
        let mut is_good = retcode == 0 && value != false.into();
        if let Some(judge) = fail_function.filter(|_| is_good) {
            is_good = cx.call(judge, std::slice::from_ref(&value), &Map::new())?.is_truthy();
        }
        failed.extend((!is_good && !audience.may_fail(id)).then_some(id.as_str()));
        returns.set(id.as_str(), value);
    }
    let ran = format!("Function {name} ran on {}.", joined(returns.keys(), ", "));
    let changes = map! { "ret" => returns };
    Ok(match failed.join(", ") {
        none if none.is_empty() => Report::done(format!("Function ran successfully. {ran}"), changes),
        ids => Report::failed(format!("Running function {name} failed on minions: {ids} {ran}"), changes),
    })
}

fn joined<'a>(values: impl Iterator<Item = &'a Value>, separator: &str) -> String {
    values.map(Value::to_string).collect::<Vec<_>>().join(separator)
}
