//! `jobs.*`: the job cache.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use brine_proto::record::IssuedJob;
use brine_proto::wire::{Kind, Member};
use brine_proto::{JobId, NodeId, Outcome, Return, TargetKind, TargetSpec, codec};
use brine_store::{Cache, CachedJob};
use brine_target::Glob;
use brine_value::{Map, Value, map};
use jiff::civil::DateTime;

use super::arguments::{Arguments, Misuse};
use super::{Context, Runner, shared_jobs};
use crate::access::audit;
use crate::hub::Hub;
use crate::socket::Client;

/// These need a returner or the event bus.
const UNSUPPORTED: &[&str] = &["ext_source", "display_progress", "outputter", "metadata", "search_metadata"];

pub const RUNNERS: &[Runner] = &[
    Runner {
        name: "jobs.active",
        parameters: &["display_progress", "timeout"],
        doc: "Asks every minion which jobs it is running.\n\nCLI Example: `salt-run jobs.active`",
        body: |context, arguments| Box::pin(active(context, arguments)),
    },
    Runner {
        name: "jobs.exit_success",
        parameters: &["jid", "ext_source"],
        doc: "Whether each minion has returned, with the code 0.\n\n\
              CLI Example: `salt-run jobs.exit_success 20260102030405000123`",
        body: |context, arguments| Box::pin(exit_success(context, arguments)),
    },
    Runner {
        name: "jobs.last_run",
        parameters: &["ext_source", "outputter", "metadata", "function", "target", "display_progress"],
        doc: "`jobs.print_job` for the newest job that fits the globs `function` and `target`, or False.\n\n\
              CLI Example: `salt-run jobs.last_run function=state.apply`",
        body: |context, arguments| Box::pin(last_run(context, arguments)),
    },
    Runner {
        name: "jobs.list_job",
        parameters: &["jid", "ext_source", "display_progress"],
        doc: "A job's details and returns.\n\nCLI Example: `salt-run jobs.list_job 20260102030405000123`",
        body: |context, arguments| Box::pin(list_job(context, arguments)),
    },
    Runner {
        name: "jobs.list_jobs",
        parameters: &[
            "ext_source",
            "outputter",
            "search_metadata",
            "search_function",
            "search_target",
            "start_time",
            "end_time",
            "display_progress",
        ],
        doc: "The jobs issued at this relay or below it, and all in `master_job_cache`. `search_function` and `search_target` take globs; `start_time` and \
              `end_time` are in UTC.\n\nCLI Example: `salt-run jobs.list_jobs search_function='cmd.*'`",
        body: |context, arguments| Box::pin(list_jobs(context, arguments)),
    },
    Runner {
        name: "jobs.lookup_jid",
        parameters: &["jid", "ext_source", "returned", "missing", "display_progress"],
        doc: "Each minion's return. `missing=True` adds the minions that have none.\n\n\
              CLI Example: `salt-run jobs.lookup_jid 20260102030405000123`",
        body: |context, arguments| Box::pin(lookup_jid(context, arguments)),
    },
    Runner {
        name: "jobs.print_job",
        parameters: &["jid", "ext_source"],
        doc: "A job's details and returns, under its id.\n\n\
              CLI Example: `salt-run jobs.print_job 20260102030405000123`",
        body: |context, arguments| Box::pin(print_job(context, arguments)),
    },
    Runner {
        name: "jobs.status",
        parameters: &["jid"],
        doc: "The outcome for each minion that a job matched: returned, running, queued, expired, interrupted, \
              cancelled or unknown.\n\nCLI Example: `salt-run jobs.status 20260102030405000123`",
        body: |context, arguments| Box::pin(status(context, arguments)),
    },
];

/// A job, with an outcome for every minion that it matched.
pub struct Account {
    pub jid: JobId,
    /// The relay that issued it, if this is its own word.
    pub origin: Option<NodeId>,
    pub details: Map,
    pub outcomes: BTreeMap<NodeId, Outcome>,
}

impl Account {
    pub fn status(&self) -> Value {
        self.outcomes.iter().map(|(id, outcome)| (id.as_str(), outcome.name())).collect::<Map>().into()
    }
}

/// What a node below has told us gives way to another relay's own job of that id.
async fn account(context: &Context, jid: JobId) -> Result<Option<Account>> {
    match cached_account(context, jid).await? {
        None => shared_jobs::account(context, jid).await,
        Some((account, _)) if account.origin.is_some() => Ok(Some(account)),
        Some((account, teller)) => {
            let shared = shared_jobs::account(context, jid).await.ok().flatten();
            Ok(shared
                .filter(|it| it.origin.as_ref().is_some_and(|origin| *origin != teller))
                .or(Some(account)))
        }
    }
}

/// With the origin that the job names.
async fn cached_account(context: &Context, jid: JobId) -> Result<Option<(Account, NodeId)>> {
    let look =
        move |hub: &Hub| hub.open_outcomes(jid).map(|(id, outcome, _)| (id.clone(), outcome)).collect();
    let may_see = context.client.may_see();
    let read = move |cache: &Cache, mut known: BTreeMap<NodeId, Outcome>| {
        let Some(job) = cache.job(jid)? else { return Ok(None) };
        may_see(&job).then_some(()).ok_or(NotTheirs)?;
        known.extend(cache.outcomes(&job)?);
        let (mut outcomes, mut syndics) = (BTreeMap::new(), Vec::new());
        for member in cache.targets(&job)? {
            let outcome = known.remove(&member.id).unwrap_or(Outcome::Unknown);
            match member.kind {
                Kind::StockSyndic => syndics.push((member, outcome)),
                _ => drop(outcomes.insert(member.id, outcome)),
            }
        }
        // Minions that start jobs themselves at the same moment may choose the same id.
        for twin in cache.jobs_with(jid).filter(|_| job.started_by.is_some()) {
            outcomes.extend(cache.outcomes(&twin?)?);
        }
        add_guests(&mut outcomes, syndics, cache.guests(&job)?);
        let origin = job.issued_below.is_none().then(|| job.issued.job.origin.clone());
        Ok(Some((Account { jid, origin, details: details(&job.issued), outcomes }, job.issued.job.origin)))
    };
    match context.hub.read(look, read).await {
        Err(error) if error.is::<NotTheirs>() => Err(context.refuse_job(jid)),
        own => own,
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the job is another user's")]
struct NotTheirs;

impl Client {
    /// A user whose rights do not grant the runner sees only the jobs that they issued here.
    pub fn may_see(&self) -> impl Fn(&CachedJob) -> bool + use<> {
        let only = self.sees_only_jobs_of().map(|user| user.map(str::to_owned));
        move |job| {
            only.as_ref()
                .is_none_or(|user| user.as_ref() == Some(&job.issued.job.user) && job.issued_below.is_none())
        }
    }
}

impl Context {
    pub(super) fn refuse_job(&self, jid: JobId) -> anyhow::Error {
        anyhow::Error::msg(audit::refusal(&self.services.config(), &self.client, &format!("job {jid}")))
    }
}

/// A stock syndic gives way to its minions once it has listed them. Until then it stands for those not heard of.
fn add_guests(
    outcomes: &mut BTreeMap<NodeId, Outcome>,
    syndics: Vec<(Member, Outcome)>,
    returns: Vec<(Member, Return)>,
) {
    for (guest, result) in returns {
        if syndics.iter().any(|(syndic, _)| syndic.speaks_for(&guest)) {
            outcomes.entry(guest.id).or_insert(Outcome::Returned(result));
        }
    }
    for (Member { id, .. }, outcome) in syndics {
        if let Outcome::Returned(list) = &outcome {
            for guest in codec::unpack::<Vec<NodeId>>(&list.data).unwrap_or_default() {
                outcomes.entry(guest).or_insert(Outcome::Unknown);
            }
        } else {
            // The minion on its host has the same id.
            let apart = outcomes.contains_key(&id).then(|| format!("{id} (syndic)").parse().ok()).flatten();
            outcomes.insert(apart.unwrap_or(id), outcome);
        }
    }
}

pub async fn known_account(context: &Context, arguments: &Arguments) -> Result<Account> {
    arguments.unsupported(UNSUPPORTED)?;
    let jid = arguments.jid()?;
    account(context, jid).await?.with_context(|| not_cached(jid))
}

pub fn not_cached(jid: JobId) -> String {
    format!("job {jid} is not in this relay's cache: it was issued elsewhere, or is too old")
}

async fn status(context: Context, arguments: Arguments) -> Result<Value> {
    Ok(known_account(&context, &arguments).await?.status())
}

/// As in Salt, a job that is not in the cache has no returns.
async fn lookup_jid(context: Context, arguments: Arguments) -> Result<Value> {
    arguments.unsupported(UNSUPPORTED)?;
    let (returned, missing) = (arguments.flag("returned", true), arguments.flag("missing", false));
    let outcomes =
        account(&context, arguments.jid()?).await?.into_iter().flat_map(|account| account.outcomes);
    let shown = outcomes.filter_map(|(id, outcome)| match outcome {
        Outcome::Returned(result) => returned.then(|| (id.to_string(), result.value())),
        _ => missing.then(|| (id.to_string(), "Minion did not return".into())),
    });
    Ok(shown.collect::<Map>().into())
}

/// As in Salt, a job that is not in the cache has an `Error`, and no results.
async fn list_job(context: Context, arguments: Arguments) -> Result<Value> {
    arguments.unsupported(UNSUPPORTED)?;
    let jid = arguments.jid()?;
    let mut details = map! { "jid" => jid.to_string() };
    details.extend(account(&context, jid).await?.as_ref().map(details_and_returns).unwrap_or_else(|| {
        context.set_failed();
        map! { "Error" => not_cached(jid), "StartTime" => jid.start_time(), "Result" => Map::new() }
    }));
    Ok(details.into())
}

async fn print_job(context: Context, arguments: Arguments) -> Result<Value> {
    Ok(printed(&known_account(&context, &arguments).await?))
}

fn printed(account: &Account) -> Value {
    map! { account.jid.to_string() => details_and_returns(account) }.into()
}

async fn exit_success(context: Context, arguments: Arguments) -> Result<Value> {
    let Account { outcomes, .. } = known_account(&context, &arguments).await?;
    Ok(outcomes.iter().map(|(id, outcome)| (id.as_str(), outcome.is_success())).collect::<Map>().into())
}

async fn last_run(context: Context, arguments: Arguments) -> Result<Value> {
    let jobs = search(&context, &arguments, ["function", "target"]).await?;
    let Some(jid) = jobs.keys().filter_map(|jid| jid.to_string().parse().ok()).max() else {
        return Ok(false.into());
    };
    Ok(printed(&account(&context, jid).await?.with_context(|| not_cached(jid))?))
}

async fn list_jobs(context: Context, arguments: Arguments) -> Result<Value> {
    Ok(search(&context, &arguments, ["search_function", "search_target"]).await?.into())
}

/// `filters` names the arguments with the globs for functions and for targets.
async fn search(context: &Context, arguments: &Arguments, filters: [&str; 2]) -> Result<Map> {
    arguments.unsupported(UNSUPPORTED)?;
    let globs = |name| arguments.list(name).map(|all| all.iter().map(|it| Glob::new(it)).collect::<Vec<_>>());
    let [functions, targets] = filters.map(globs);
    let start = unix_millis(arguments, "start_time")?.unwrap_or(0);
    let end = unix_millis(arguments, "end_time")?.unwrap_or(u64::MAX);
    let is_wanted = move |(jid, details): &(JobId, Map)| {
        let matches = |globs: &Option<Vec<Glob>>, field| {
            let value = details.get_str(field).unwrap_or(&Value::Null);
            let texts = value.one_or_many();
            let any_text =
                |glob: &Glob| texts.iter().filter_map(Value::as_str).any(|text| glob.matches(text));
            globs.as_ref().is_none_or(|globs| globs.iter().any(any_text))
        };
        (start..=end).contains(&jid.unix_millis())
            && matches(&functions, "Function")
            && matches(&targets, "Target")
    };
    let shared = shared_jobs::between(context, [start, end]).await;
    let mut jobs: BTreeMap<_, _> = shared.into_iter().filter(|job| is_wanted(job)).collect();
    let may_see = context.client.may_see();
    let read = move |cache: &Cache, ()| {
        for job in cache.jobs() {
            let job = job?;
            let described = (job.issued.job.jid, details(&job.issued));
            let has_precedence = job.issued_below.is_none() || !jobs.contains_key(&described.0);
            jobs.extend((has_precedence && may_see(&job) && is_wanted(&described)).then_some(described));
        }
        Ok(jobs)
    };
    let jobs = context.hub.read(|_| (), read).await?;
    Ok(jobs.into_iter().map(|(jid, details)| (jid.to_string(), details)).collect())
}

async fn active(context: Context, arguments: Arguments) -> Result<Value> {
    arguments.unsupported(UNSUPPORTED)?;
    let mut jobs = BTreeMap::<JobId, (Map, Vec<Value>)>::new();
    for (id, running) in
        context.gather(TargetSpec::new(TargetKind::Glob, "*"), "saltutil.running", &arguments).await?
    {
        for job in running.iter().filter_map(Value::as_list).flatten().filter_map(Value::as_map) {
            let field = |name| job.get_str(name).cloned().unwrap_or_default();
            let Ok(jid) = field("jid").to_string().parse() else { continue };
            let as_told = || {
                let fields = ["fun", "arg", "tgt", "tgt_type", "user"].map(field);
                (described(jid, fields), Vec::new())
            };
            jobs.entry(jid).or_insert_with(as_told).1.push(map! { id.as_str() => field("pid") }.into());
        }
    }
    let (mut active, mut reads_database) = (Map::new(), true);
    for (jid, (as_told, running)) in jobs {
        let account = match cached_account(&context, jid).await? {
            // The minions' word will do while the database is away.
            None if reads_database => shared_jobs::account(&context, jid)
                .await
                .inspect_err(|_| reads_database = false)
                .ok()
                .flatten(),
            cached => cached.map(|(account, _)| account),
        };
        let outcomes = account.iter().flat_map(|account| &account.outcomes);
        let returned = outcomes.filter(|(_, outcome)| matches!(outcome, Outcome::Returned(_)));
        let mut job = account.as_ref().map_or(as_told, |account| account.details.clone());
        job.set("Running", running);
        job.set("Returned", returned.map(|(id, _)| id.as_str()).collect::<Value>());
        active.set(jid.to_string(), job);
    }
    Ok(active.into())
}

fn details(IssuedJob { job, target, .. }: &IssuedJob) -> Map {
    let (kind, user) = (target.kind.as_str().into(), job.user.as_str().into());
    described(job.jid, [job.function_value(), job.arguments_value(), target.value(), kind, user])
}

pub fn described(jid: JobId, fields: [Value; 5]) -> Map {
    let mut details: Map =
        ["Function", "Arguments", "Target", "Target-type", "User"].into_iter().zip(fields).collect();
    details.set("StartTime", jid.start_time());
    details
}

fn details_and_returns(Account { details, outcomes, .. }: &Account) -> Map {
    let returns = outcomes.iter().filter_map(|(id, outcome)| {
        let Outcome::Returned(result) = outcome else { return None };
        let entry = map! { "return" => result.value(), "retcode" => result.retcode, "success" => result.retcode == 0 };
        Some((id.as_str(), entry))
    });
    let mut details = details.clone();
    details.shift_insert(5, "Minions".into(), outcomes.keys().map(NodeId::as_str).collect());
    details.set("Result", returns.collect::<Map>());
    details
}

/// Reads a time as ISO 8601, or as the job cache shows one.
fn unix_millis(arguments: &Arguments, name: &str) -> Result<Option<u64>, Misuse> {
    const FORMATS: [&str; 4] =
        ["%Y, %b %d %H:%M:%S%.f", "%Y, %b %d %H:%M", "%b %d %Y %H:%M:%S", "%b %d %Y %H:%M"];
    let parse = |text: String| {
        let in_a_format = || FORMATS.iter().find_map(|format| DateTime::strptime(format, &text).ok());
        let in_utc = |time: DateTime| jiff::tz::Offset::UTC.to_timestamp(time).ok();
        let time = text
            .parse::<jiff::Timestamp>()
            .ok()
            .or_else(|| text.parse().ok().or_else(in_a_format).and_then(in_utc));
        let millis = time.map(|time| u64::try_from(time.as_millisecond()).unwrap_or(0));
        millis
            .ok_or_else(|| Misuse(format!("`{name}` must be a time such as '2026-01-31 17:45', not {text}")))
    };
    arguments.text(name).map(parse).transpose()
}
