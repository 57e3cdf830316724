//! A minion's standing orders: its schedule and its beacons. The node holds them, and functions ask it.

use std::path::{Path, PathBuf};

use brine_proto::{Call, Job, JobId, Work, file};
use brine_value::{Map, Value, map, yaml};

use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report};
use crate::{Host, JobControl, Settings};

/// What the node keeps of the pillar.
const PILLAR_KEYS: [&str; 6] =
    ["schedule_returner", "schedule", "whens", "beacons", "mine_functions", "mine_interval"];

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Table {
    Schedule,
    Beacons,
}

impl Table {
    pub const ALL: [Self; 2] = [Self::Schedule, Self::Beacons];

    /// In the config and in the pillar.
    pub fn key(self) -> &'static str {
        match self {
            Self::Schedule => "schedule",
            Self::Beacons => "beacons",
        }
    }

    /// Without the entries that a Salt minion writes for its own use.
    pub fn within(self, options: &Map) -> Map {
        let mut entries = match options.get_str(self.key()) {
            Some(Value::Map(entries)) => entries.clone(),
            Some(other) if other.is_truthy() => {
                log::error!("`{}` is left out: it must be a dict, by name", self.key());
                Map::new()
            }
            _ => Map::new(),
        };
        entries.retain(|name, _| !name.to_string().starts_with("__"));
        entries.into_iter().map(|(name, entry)| (name.to_string(), entry)).collect()
    }

    pub fn path(self, settings: &Settings) -> PathBuf {
        let pattern = settings.text("default_include").unwrap_or_else(|| "minion.d/*.conf".into());
        let name = match self {
            Self::Schedule => "_schedule.conf",
            Self::Beacons => "beacons.conf",
        };
        settings.config_dir.join(pattern).with_file_name(name)
    }

    /// `None` if there is no such file.
    pub fn load(self, path: &Path) -> std::result::Result<Option<Map>, String> {
        let Some(bytes) = crate::file::shared::read(path).map_err(Error::into_text)? else { return Ok(None) };
        let saved = yaml::load(&String::from_utf8_lossy(&bytes));
        let saved = saved.map_err(|error| format!("{}: {error}", path.display()))?;
        Ok(Some(saved.as_map().map(|saved| self.within(saved)).unwrap_or_default()))
    }

    /// For its owner alone, since arguments may be secret.
    pub fn save(self, settings: &Settings, entries: &Map) -> std::io::Result<()> {
        file::replace(&self.path(settings), self.to_yaml(entries.clone()).as_bytes(), 0o600)
    }

    pub(super) fn to_yaml(self, entries: impl Into<Value>) -> String {
        yaml::dump(&map! { self.key() => entries.into() }.into(), &yaml::Style::default())
    }

    pub(super) fn request(self, fun: &str, mut fields: Map) -> Map {
        fields.extend(map! { "client" => "standing", "table" => self.key(), "fun" => fun });
        fields
    }
}

/// One table, as a function finds it.
pub(super) struct Orders {
    table: Table,
    /// From the config and from functions.
    pub own: Map,
    pub pillar: Map,
    /// The file stands in for the node.
    is_offline: bool,
}

impl Orders {
    pub fn read(cx: &Context, table: Table, offline: bool) -> Result<Self> {
        let submitted = (!offline).then(|| cx.submit(table.request("list", Map::new())).ok()).flatten();
        let Some(mut submitted) = submitted else {
            let saved = table.load(&table.path(&cx.settings)).map_err(Error::Execution)?;
            let own = saved.unwrap_or_else(|| table.within(&cx.settings.options));
            return Ok(Self { table, own, pillar: Map::new(), is_offline: true });
        };
        let (answer, _) = submitted.next(cx, None)?.unwrap_or_default();
        let part =
            |key| answer.as_map().and_then(|it| it.get_str(key)?.as_map().cloned()).unwrap_or_default();
        Ok(Self { table, own: part("own"), pillar: part("pillar"), is_offline: false })
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.own.get_str(name).or_else(|| self.pillar.get_str(name))
    }

    pub fn is_from_pillar(&self, name: &str) -> bool {
        self.own.get_str(name).is_none() && self.pillar.get_str(name).is_some()
    }

    /// Plans to set an entry, or to delete it if `value` is `None`. The comments are for a dry run and a real one.
    pub fn set(self, name: &str, value: Value, persist: bool, comments: [String; 2], changes: Map) -> Plan {
        if self.is_offline && !persist {
            return Plan::failed(
                "This host's node is not running, so a change that is not saved has no effect.",
            );
        }
        let (name, [would, did]) = (name.to_owned(), comments);
        Plan::change(Report::pending(would, changes.clone()), move |cx| {
            let Self { table, mut own, is_offline, .. } = self;
            if is_offline {
                match value {
                    Value::Null => drop(own.remove_str(&name)),
                    value => own.set(name, value),
                }
                table.save(&cx.settings, &own)?;
            } else {
                cx.ask(
                    table.request("set", map! { "name" => name, "value" => value, "persist" => persist }),
                )?;
            }
            Ok(Report::done(did, changes))
        })
    }

    pub fn save(&self, cx: &Context) -> Result<()> {
        match self.is_offline {
            true => Ok(self.table.save(&cx.settings, &self.own)?),
            false => cx.ask(self.table.request("save", Map::new())).map(drop),
        }
    }
}

/// Carries out a plan for a function, whose dry run counts as a success.
pub(super) fn conclude(cx: &mut Context, plan: Plan, is_test: bool) -> Result<Map> {
    let Report { result, comment, changes, .. } = plan.carry_out(cx, is_test)?;
    Ok(map! { "comment" => comment, "result" => result != Some(false), "changes" => changes })
}

impl Context<'_> {
    /// Has the node read its part of the pillar again. False if there is no node to ask.
    pub fn renew_standing_orders(&self) -> bool {
        self.ask(map! { "client" => "standing", "fun" => "refresh" }).is_ok()
    }
}

/// The part of the minion's pillar that its node acts on. It blocks. The inner error: the pillar did not render.
pub fn standing_pillar(host: &Host) -> std::result::Result<std::result::Result<Map, String>, String> {
    let fetch = |cx: &mut Context| cx.fetch_pillar(None, None, Map::new());
    let mut pillar = without_a_job(host, fetch).map_err(Error::into_text)?;
    if let Some(errors) = pillar.get_str("_errors") {
        return Ok(Err(errors.to_string()));
    }
    pillar.retain(|key, _| key.as_str().is_some_and(|key| PILLAR_KEYS.contains(&key)));
    Ok(Ok(pillar))
}

/// The whole pillar, unless it has errors. They may quote secrets, and so are left out.
pub fn sound_pillar(host: &Host) -> std::result::Result<Map, String> {
    let pillar =
        without_a_job(host, |cx| cx.fetch_pillar(None, None, Map::new())).map_err(Error::into_text)?;
    match pillar.get_str("_errors") {
        Some(_) => Err("it has errors, which `pillar.items` shows".into()),
        None => Ok(pillar),
    }
}

pub(super) fn without_a_job<T>(host: &Host, work: impl FnOnce(&mut Context) -> T) -> T {
    let work_done = Work::Single(Call { function: String::new(), args: Vec::new(), kwargs: Map::new() });
    let origin = host.settings().id.clone();
    let job = Job { jid: JobId::next(None, 0, 0), origin, user: String::new(), work: work_done };
    work(&mut Context::new(host, &job, &JobControl::default()))
}
