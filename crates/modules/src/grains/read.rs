//! `grains`: the functions that read them.

use brine_target::Glob;
use brine_value::{Map, Value};

use super::Delimiter;
use super::tree::find;
use crate::error::{Error, Result};
use crate::function::{Context, Keywords, Rest, functions};
use crate::merge::Strategy;

functions!(
    /// Gives all the grains. With sanitize=True, those that identify the host are masked.
    ///
    /// CLI Example: `salt '*' grains.items`
    #[function("grains.items", Instant)]
    fn items(cx: &mut Context, #[default_to(false)] sanitize: bool) -> Result<Map> {
        Ok(mask_if(sanitize, Map::clone(&cx.host.grains())))
    }

    /// Gives the named grains as a dictionary, with `default` for those that are missing.
    ///
    /// CLI Example: `salt '*' grains.item os osrelease ip4_interfaces:eth0`
    #[function("grains.item", Instant)]
    fn item(
        cx: &mut Context,
        keys: Rest,
        #[default_to("")] default: Value,
        #[default_to(":")] delimiter: Delimiter,
        #[default_to(false)] sanitize: bool,
        _ignored: Keywords,
    ) -> Result<Map> {
        let grains = cx.host.grains();
        let entries = keys.0.into_iter().map(|key| {
            let value = find(&grains, &key.to_string(), &delimiter.0).unwrap_or(&default).clone();
            (key, value)
        });
        Ok(mask_if(sanitize, entries.collect()))
    }

    /// Gives one grain, or `default`. In the key, `a:b` reaches into a dictionary and `a:0` into a list.
    ///
    /// CLI Example: `salt '*' grains.get ip4_interfaces:eth0:0`
    #[function("grains.get", Instant)]
    fn get(
        cx: &mut Context,
        key: String,
        #[default_to("")] default: Value,
        #[default_to(":")] delimiter: Delimiter,
        #[default_to(true)] _ordered: bool,
    ) -> Result<Value> {
        Ok(find(&cx.host.grains(), &key, &delimiter.0).cloned().unwrap_or(default))
    }

    /// Another name for `grains.get`.
    ///
    /// CLI Example: `salt '*' grains.fetch os`
    #[function("grains.fetch", Instant)]
    fn fetch(
        cx: &mut Context,
        key: String,
        #[default_to("")] default: Value,
        #[default_to(":")] delimiter: Delimiter,
        #[default_to(true)] ordered: bool,
    ) -> Result<Value> {
        get(cx, key, default, delimiter, ordered)
    }

    /// Lists the names of the grains.
    ///
    /// CLI Example: `salt '*' grains.ls`
    #[function("grains.ls", Instant)]
    fn ls(cx: &mut Context) -> Result<Vec<Value>> {
        let mut names: Vec<_> = cx.host.grains().keys().cloned().collect();
        names.sort_by_cached_key(Value::to_string);
        Ok(names)
    }

    /// Says whether a grain exists.
    ///
    /// CLI Example: `salt '*' grains.has_value roles:web`
    #[function("grains.has_value", Instant)]
    fn has_value(cx: &mut Context, key: String) -> Result<bool> {
        Ok(find(&cx.host.grains(), &key, ":").is_some())
    }

    /// Says whether a grain, written as text, is the given value.
    ///
    /// CLI Example: `salt '*' grains.equals osrelease 12`
    #[function("grains.equals", Instant)]
    fn equals(cx: &mut Context, key: String, value: Value) -> Result<bool> {
        Ok(find(&cx.host.grains(), &key, ":").map(Value::to_string).unwrap_or_default() == value.to_string())
    }

    /// Picks the entry of `lookup_dict` whose key, a glob, matches a grain; or else the entry named by `default`.
    ///
    /// The entry is laid over the one named by `base`, and the dictionary `merge` over both.
    ///
    /// CLI Example: `salt '*' grains.filter_by '{Debian: apache2, RedHat: httpd}'`
    #[function("grains.filter_by", Reads)]
    fn filter_by(
        cx: &mut Context,
        lookup_dict: Map,
        #[default_to("os_family")] grain: String,
        merge: Option<Value>,
        #[default_to("default")] default: Value,
        base: Option<Value>,
    ) -> Result<Value> {
        choose(&lookup_dict, find(&cx.host.grains(), &grain, ":"), merge, &default, base)
    }
);

/// `filter_by`, for the value `found`.
pub fn choose(
    lookup_dict: &Map,
    found: Option<&Value>,
    merge: Option<Value>,
    default: &Value,
    base: Option<Value>,
) -> Result<Value> {
    let candidates = found.map(Value::one_or_many);
    let entry_for = |candidate: &Value| {
        let candidate = candidate.to_string();
        let entry = lookup_dict.iter().find(|(key, _)| Glob::new(&key.to_string()).matches(&candidate));
        entry.map(|(_, value)| value).filter(|value| **value != Value::Null)
    };
    let entry = candidates.into_iter().flatten().find_map(entry_for).or_else(|| lookup_dict.get(default));
    let mut chosen = entry.cloned().unwrap_or_default();
    match base.and_then(|name| lookup_dict.get(&name)) {
        Some(base) if chosen == Value::Null || base.as_map().is_some() => {
            chosen = overlay(base.clone(), chosen)?
        }
        _ => {}
    }
    match merge.filter(Value::is_truthy) {
        None => Ok(chosen),
        Some(merge @ Value::Map(_)) => overlay(chosen, merge),
        Some(_) => Err(Error::Invocation("filter_by merge argument must be a dictionary.".into())),
    }
}

fn overlay(below: Value, above: Value) -> Result<Value> {
    match (below, above) {
        (Value::Null, only) | (only, Value::Null) => Ok(only),
        (Value::Map(below), Value::Map(above)) => Ok(Strategy::DEEP.merged(below, above).into()),
        _ => Err(Error::Invocation("filter_by default and look-up values must both be dictionaries.".into())),
    }
}

fn mask_if(sanitize: bool, mut grains: Map) -> Map {
    if sanitize {
        for (name, value) in grains.iter_mut() {
            *value = match name.as_str() {
                Some("fqdn" | "id") => "MINION.DOMAINNAME".into(),
                Some("host" | "localhost" | "nodename") => "MINION".into(),
                Some("domain") => "DOMAINNAME".into(),
                Some("serialnumber") => mask_last_quarter(&value.to_string()).into(),
                _ => continue,
            };
        }
    }
    grains
}

fn mask_last_quarter(serial: &str) -> String {
    let shown = serial.chars().count() * 3 / 4;
    serial.chars().enumerate().map(|(index, c)| if index < shown { c } else { 'X' }).collect()
}
