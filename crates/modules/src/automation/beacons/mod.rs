//! `beacons`: what a minion watches on its host, and fires events about.

mod beacon;
mod inotify;
mod processes;
pub mod states;
mod usage;

use std::collections::BTreeSet;

use brine_value::{Map, Value, map};

pub use self::beacon::Beacon;
use self::beacon::{KINDS, flatten};
use super::schedule::outcome;
use super::standing::{Orders, Table, conclude};
use crate::error::Result;
use crate::extensions::Kind;
use crate::function::{Context, Plan, argument_group, functions};

argument_group!(
    /// `timeout` is how long Salt waits for its own daemon. Ours answers at once.
    pub struct Manner {
        #[default_to(false)]
        test: bool,
        _timeout: Option<Value>,
    }
);

functions!(
    /// Lists the configured beacons, as YAML text or as a dictionary.
    ///
    /// CLI Example: `salt '*' beacons.list`
    #[function("beacons.list", Reads)]
    fn list(
        cx: &mut Context,
        #[default_to(true)] return_yaml: bool,
        #[default_to(true)] include_pillar: bool,
        #[default_to(true)] include_opts: bool,
        _manner: Manner,
    ) -> Result<Value> {
        let Orders { own, pillar, .. } = read(cx)?;
        let all: Map = include_pillar
            .then_some(pillar)
            .into_iter()
            .chain(include_opts.then_some(own))
            .flatten()
            .collect();
        Ok(if return_yaml { Table::Beacons.to_yaml(all).into() } else { all.into() })
    }

    /// Lists the kinds of beacon: those that are built in, and the synced `_beacons`.
    ///
    /// CLI Example: `salt '*' beacons.list_available`
    #[function("beacons.list_available", Reads)]
    fn list_available(
        cx: &mut Context,
        #[default_to(true)] return_yaml: bool,
        _manner: Manner,
    ) -> Result<Value> {
        let custom = cx.all_extensions(Kind::Beacons);
        let custom = custom.keys().filter_map(|name| name.strip_suffix(".beacon"));
        let kinds: Value = custom.chain(KINDS).collect::<BTreeSet<_>>().into_iter().collect();
        Ok(if return_yaml { Table::Beacons.to_yaml(kinds).into() } else { kinds })
    }

    /// Starts a beacon. It lasts until the node stops, unless `beacons.save` follows.
    ///
    /// CLI Example: `salt '*' beacons.add memusage '[{percent: 90}, {interval: 60}]'`
    #[function("beacons.add", Changes)]
    fn add(cx: &mut Context, name: String, beacon_data: Value, manner: Manner) -> Result<Map> {
        let orders = read(cx)?;
        if orders.get(&name).is_some() {
            return Ok(outcome(true, format!("Beacon {name} is already configured.")));
        }
        let plan = configure(cx, orders, &name, beacon_data, false, format!("Added beacon: {name}."));
        manner.conclude(cx, plan)
    }

    /// Replaces a beacon's settings.
    ///
    /// CLI Example: `salt '*' beacons.modify memusage '[{percent: 95}]'`
    #[function("beacons.modify", Changes)]
    fn modify(cx: &mut Context, name: String, beacon_data: Value, manner: Manner) -> Result<Map> {
        let orders = read(cx)?;
        if orders.get(&name).is_none() {
            return Ok(outcome(true, format!("Beacon {name} is not configured.")));
        }
        let plan = configure(cx, orders, &name, beacon_data, false, format!("Modified beacon: {name}."));
        conclude(cx, plan, manner.test)
    }

    /// Stops a beacon and forgets it.
    ///
    /// CLI Example: `salt '*' beacons.delete memusage`
    #[function("beacons.delete", Changes)]
    fn delete(cx: &mut Context, name: String, manner: Manner) -> Result<Map> {
        let plan = remove(read(cx)?, &name, false, format!("Deleted beacon: {name}."));
        manner.conclude(cx, plan)
    }

    /// Deletes every beacon that is not from the pillar.
    ///
    /// CLI Example: `salt '*' beacons.reset`
    #[function("beacons.reset", Changes)]
    fn reset(cx: &mut Context, manner: Manner) -> Result<Map> {
        if manner.test {
            return Ok(outcome(true, "Beacons would be reset."));
        }
        for (name, _) in read(cx)?.own {
            cx.ask(Table::Beacons.request("set", map! { "name" => name }))?;
        }
        Ok(outcome(true, "Beacon configuration reset."))
    }

    /// Writes the beacons that are not from the pillar to `minion.d/beacons.conf`.
    ///
    /// CLI Example: `salt '*' beacons.save`
    #[function("beacons.save", Changes)]
    fn save(cx: &mut Context, manner: Manner) -> Result<Map> {
        if manner.test {
            return Ok(outcome(true, "Beacons would be saved."));
        }
        read(cx)?.save(cx)?;
        Ok(outcome(true, format!("Beacons saved to {}.", Table::Beacons.path(&cx.settings).display())))
    }

    /// Enables beacons as a whole.
    ///
    /// CLI Example: `salt '*' beacons.enable`
    #[function("beacons.enable", Changes)]
    fn enable(cx: &mut Context, manner: Manner) -> Result<Map> {
        let comments = ["Beacons would be enabled.", "Enabled beacons on minion."].map(String::from);
        let plan = read(cx)?.set("enabled", true.into(), false, comments, Map::new());
        manner.conclude(cx, plan)
    }

    /// Disables beacons as a whole, with those from the pillar.
    ///
    /// CLI Example: `salt '*' beacons.disable`
    #[function("beacons.disable", Changes)]
    fn disable(cx: &mut Context, manner: Manner) -> Result<Map> {
        let comments = ["Beacons would be disabled.", "Disabled beacons on minion."].map(String::from);
        let plan = read(cx)?.set("enabled", false.into(), false, comments, Map::new());
        manner.conclude(cx, plan)
    }

    /// Enables one beacon.
    ///
    /// CLI Example: `salt '*' beacons.enable_beacon memusage`
    #[function("beacons.enable_beacon", Changes)]
    fn enable_beacon(cx: &mut Context, name: String, manner: Manner) -> Result<Map> {
        let plan = switch(read(cx)?, &name, true, format!("Enabled beacon {name} on minion."));
        manner.conclude(cx, plan)
    }

    /// Disables one beacon.
    ///
    /// CLI Example: `salt '*' beacons.disable_beacon memusage`
    #[function("beacons.disable_beacon", Changes)]
    fn disable_beacon(cx: &mut Context, name: String, manner: Manner) -> Result<Map> {
        let plan = switch(read(cx)?, &name, false, format!("Disabled beacon {name} on minion."));
        manner.conclude(cx, plan)
    }
);

impl Manner {
    /// For the functions that list no changes.
    fn conclude(&self, cx: &mut Context, plan: Plan) -> Result<Map> {
        let mut answer = conclude(cx, plan, self.test)?;
        answer.remove_str("changes");
        Ok(answer)
    }
}

fn read(cx: &Context) -> Result<Orders> {
    Orders::read(cx, Table::Beacons, false)
}

/// Plans to add a beacon, or to modify it.
fn configure(cx: &Context, orders: Orders, name: &str, config: Value, save: bool, done: String) -> Plan {
    let old = orders.get(name).cloned();
    if old.as_ref().is_some_and(|old| flatten(old).is_some_and(|old| Some(old) == flatten(&config))) {
        return Plan::unchanged(format!("Job {name} in correct state"));
    }
    if let Err(reason) = Beacon::new(cx.host, name, &config) {
        let doing = if old.is_some() { "modifying" } else { "adding" };
        return Plan::failed(format!("Beacon {name} configuration invalid, not {doing}.\n{reason}"));
    }
    let (verb, changes) = match old {
        Some(old) => ("modified", map! { "diff" => diff(&old, &config) }),
        None => ("added", map! { name => "added" }),
    };
    let comments = [format!("Beacon: {name} would be {verb}."), done];
    from_pillar(&orders, name, "modify").unwrap_or_else(|| orders.set(name, config, save, comments, changes))
}

fn remove(orders: Orders, name: &str, save: bool, done: String) -> Plan {
    let (comments, changes) =
        ([format!("Beacon: {name} would be deleted."), done], map! { name => "removed" });
    from_pillar(&orders, name, "delete")
        .unwrap_or_else(|| orders.set(name, Value::Null, save, comments, changes))
}

fn switch(orders: Orders, name: &str, is_on: bool, done: String) -> Plan {
    let Some(mut config) = orders.get(name).and_then(flatten) else {
        return Plan::failed(format!("Beacon {name} is not currently configured."));
    };
    config.set("enabled", is_on);
    let verb = if is_on { "enable" } else { "disable" };
    let (comments, changes) =
        ([format!("Beacon {name} would be {verb}d."), done], map! { name => format!("{verb}d") });
    from_pillar(&orders, name, verb)
        .unwrap_or_else(|| orders.set(name, as_list(config), false, comments, changes))
}

fn from_pillar(orders: &Orders, name: &str, verb: &str) -> Option<Plan> {
    let refusal = || Plan::failed(format!("Cannot {verb} beacon item {name}, it is configured in pillar."));
    orders.is_from_pillar(name).then(refusal)
}

fn as_list(config: Map) -> Value {
    config.into_iter().map(|(key, value)| map! { key => value }).collect()
}

fn diff(old: &Value, new: &Value) -> String {
    let lines = |config| -> Vec<String> {
        flatten(config).unwrap_or_default().iter().map(|(key, value)| format!("{key}:{value}\n")).collect()
    };
    let (old, new) = (lines(old), lines(new));
    let [old, new] = [&old, &new].map(|lines| lines.iter().map(String::as_str).collect::<Vec<_>>());
    crate::file::diff::unified(&old, &new, ["", ""]).concat()
}
