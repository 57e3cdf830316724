//! Hands a job's return to its returners: users' `_returners`, and through the node, the built-in ones.

use std::collections::BTreeSet;
use std::time::Duration;

use brine_proto::{Job, Return, Work};
use brine_value::{Map, Value, map};

use super::Kind;
use crate::function::{Context, FromValue};
use crate::{Host, JobControl, Settings};

/// How long a report waits for its event to be stored, which keeps the events in order.
const EVENT_PATIENCE: Duration = Duration::from_secs(1);

/// The returners that may take long, and so get a return only once it is on its way.
#[must_use]
pub struct LateReturners(Vec<String>);

#[derive(Clone, Copy)]
pub enum ReturnerNews {
    /// Its returns wait.
    Failing,
    Recovered,
    /// It will never get this return.
    Dropped,
}

/// Those that the job names, and those of the setting `return`. As in Salt, that is not for scheduled jobs.
pub fn of(settings: &Settings, work: &Work) -> BTreeSet<String> {
    let given = settings.options.get_str("return").filter(|it| it.is_truthy());
    let given = given.filter(|_| work.returner_fields().get_str("schedule").is_none()).cloned();
    let configured = given.and_then(|it| Vec::<String>::from_value(it).ok()).unwrap_or_default();
    let names = configured.iter().map(String::as_str).chain([work.returners()]).flat_map(|it| it.split(','));
    names.map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// Queues the return for the built-in returners that no file of a user's may replace.
pub fn queue(cx: &Context, result: &Return) -> LateReturners {
    let mut names = Vec::from_iter(of(&cx.settings, &cx.job.work));
    if !names.is_empty() {
        let (fields, files) = (fields(cx, result), cx.extension_files(Kind::Returners));
        names.retain(|name| {
            files.iter().any(|file| file.may_be_named(name)) || !cx.host.node().queue_return(name, &fields)
        });
    }
    LateReturners(names)
}

/// For a return that no execution function has given.
pub fn hand_to_returners(host: &Host, job: &Job, result: &Return) {
    queue(&Context::new(host, job, &JobControl::default()), result).run(host, job, result);
}

impl LateReturners {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One that fails is reported, and not called again: Python may have done half of its work.
    /// Gives the names of those, each with the reason.
    pub fn run(self, host: &Host, job: &Job, result: &Return) -> Vec<(String, String)> {
        let mut failures = Vec::new();
        if self.is_empty() {
            return failures;
        }
        let control = JobControl::default();
        let cx = &mut Context::new(host, job, &control);
        let fields = fields(cx, result);
        for name in self.0 {
            let delivered = match cx.extension(Kind::Returners, &format!("{name}.returner")) {
                Ok(returner) => returner
                    .call(cx, &[fields.clone().into()], &Map::new(), Map::new())
                    .map(drop)
                    .map_err(|error| error.into_text()),
                Err(Some(reason)) => Err(reason),
                Err(None) if host.node().queue_return(&name, &fields) => Ok(()),
                Err(None) => Err("it is neither built in nor among the synced `_returners`".into()),
            };
            if let Err(reason) = delivered {
                ReturnerNews::Dropped.report(host, &name, job.jid.to_string().into(), &reason);
                failures.push((name, reason));
            }
        }
        failures
    }
}

impl ReturnerNews {
    /// In the log, and by an event.
    pub fn report(self, host: &Host, returner: &str, jid: Value, reason: &str) {
        let name = returner.escape_debug();
        let word = match self {
            Self::Failing => {
                log::error!("job {jid}: the returner {name} failed, and its returns wait: {reason}");
                "failing"
            }
            Self::Recovered => {
                log::warn!("the returner {name} works again");
                "recovered"
            }
            Self::Dropped => {
                log::error!("job {jid}: the returner {name} failed, and the return is given up: {reason}");
                "dropped"
            }
        };
        let settings = host.settings();
        if settings.text("file_client").as_deref() == Some("local") {
            return;
        }
        let low = map! {
            "client" => "send",
            "tag" => format!("salt/minion/{}/returner/{word}", settings.id),
            "data" => map! { "returner" => returner, "jid" => jid.clone(), "error" => reason },
            "__cause__" => jid,
        };
        let _ = host.node().submit("", low).and_then(|mut replies| replies.next(EVENT_PATIENCE));
    }
}

/// In Salt's order.
fn fields(cx: &Context, result: &Return) -> Map {
    let mut fields = map! {
        "success" => result.retcode == 0,
        "return" => result.value(),
        "retcode" => result.retcode,
        "jid" => cx.job.jid.to_string(),
        "fun" => cx.job.function_value(),
        "fun_args" => cx.job.arguments_value(),
        "user" => cx.job.user.as_str(),
    };
    fields.extend(cx.job.work.returner_fields());
    fields.set("id", cx.settings.id.as_str());
    fields
}
