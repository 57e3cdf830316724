//! The `ini` states.

use brine_value::{Map, Value, map};

use super::{Dialect, Ini, difference, section_name, update};
use crate::error::Result;
use crate::function::{Context, FromValue, Plan, Report, states};

states!(
    /// Gives keys their values, as `ini.set_option` does. With `strict`, it removes all other keys and sections.
    #[state("ini.options_present")]
    fn options_present(
        _: &mut Context,
        name: String,
        sections: Option<Map>,
        dialect: Dialect,
        #[default_to(false)] strict: bool,
        #[default_to(false)] no_spaces: bool,
    ) -> Result<Plan> {
        let sections = sections.unwrap_or_default();
        plan(name, dialect, no_spaces, move |ini, forecast| {
            let (nested, plain): (Vec<_>, Vec<_>) =
                sections.iter().partition(|(_, body)| body.as_map().is_some());
            let plain: Map = plain.into_iter().map(|(key, value)| (key.clone(), value.clone())).collect();
            let mut changes = update(ini, &plain)?;
            foretell(forecast, &plain, "", |key| changes.contains_key(key));
            if strict && !sections.is_empty() {
                for (key, change) in remove_others(ini, "", &plain)? {
                    forecast.push(format!("Removed key {key}."));
                    changes.insert(key, change);
                }
                let is_listed =
                    |section: &String| nested.iter().any(|(name, _)| section_name(name) == *section);
                for section in ini.sections().into_iter().filter(|section| !is_listed(section)) {
                    forecast.push(format!("Removed section {section}."));
                    changes.set(section.as_str(), difference(ini.remove_section(&section), Value::Null));
                }
            }
            for (name, options) in nested.iter().filter_map(|(name, body)| Some((*name, body.as_map()?))) {
                let section = section_name(name);
                let mut inner = if strict { remove_others(ini, &section, options)? } else { Map::new() };
                forecast.extend(inner.keys().map(|key| format!("Deleted key {key}{}.", within(&section))));
                let is_new = !ini.has_section(&section);
                let updated = update(ini, &map! { name.clone() => options.clone() })?;
                inner.extend(updated.values().filter_map(Value::as_map).flat_map(Map::clone));
                foretell(forecast, options, &section, |key| is_new || inner.contains_key(key));
                changes.extend((!inner.is_empty()).then(|| (name.clone(), inner.into())));
            }
            Ok(changes)
        })
    }

    /// Removes keys. `sections` gives a list of them for each section; a name with no list is a key above the first.
    #[state("ini.options_absent")]
    fn options_absent(
        _: &mut Context,
        name: String,
        sections: Option<Map>,
        dialect: Dialect,
    ) -> Result<Plan> {
        plan(name, dialect, false, move |ini, forecast| {
            let mut changes = Map::new();
            for (name, listed) in sections.iter().flatten() {
                let mut remove = |section: &str, key: &Value| {
                    let (old, place) = (ini.remove(section, &key.to_string())?, within(section));
                    forecast.push(match old {
                        Some(_) => format!("Deleted key {key}{place}."),
                        None => format!("Key {key}{place} does not exist."),
                    });
                    Result::Ok(old.map(|old| (key.clone(), Value::from(old))))
                };
                let keys: Vec<_> = match listed {
                    Value::List(keys) => keys.iter().collect(),
                    Value::Map(options) => options.keys().collect(),
                    _ => {
                        changes.extend(remove("", name)?);
                        continue;
                    }
                };
                let removed = keys.into_iter().filter_map(|key| remove(&section_name(name), key).transpose());
                let removed = removed.collect::<Result<Map>>()?;
                changes.extend((!removed.is_empty()).then(|| (name.clone(), removed.into())));
            }
            Ok(changes)
        })
    }

    /// Adds empty sections where there are none of these names.
    #[state("ini.sections_present")]
    fn sections_present(
        _: &mut Context,
        name: String,
        sections: Option<Names>,
        dialect: Dialect,
    ) -> Result<Plan> {
        plan(name, dialect, false, move |ini, forecast| {
            let mut changes = Map::new();
            for section in sections.iter().flat_map(|names| &names.0) {
                let verb = if ini.has_section(section) { "Section unchanged" } else { "Created new section" };
                forecast.push(format!("{verb} {section}."));
                changes.extend(update(ini, &map! { section.as_str() => Map::new() })?);
            }
            Ok(changes)
        })
    }

    /// Removes sections, with all that they hold.
    #[state("ini.sections_absent")]
    fn sections_absent(
        _: &mut Context,
        name: String,
        sections: Option<Names>,
        dialect: Dialect,
    ) -> Result<Plan> {
        plan(name, dialect, false, move |ini, forecast| {
            let mut changes = Map::new();
            for section in sections.iter().flat_map(|names| &names.0) {
                let old = ini.remove_section(section);
                forecast.push(match old {
                    Some(_) => format!("Deleted section {section}."),
                    None => format!("Section {section} does not exist."),
                });
                changes.extend(old.map(|old| (section.as_str().into(), old.into())));
            }
            Ok(changes)
        })
    }
);

/// A list, or the keys of a dictionary.
struct Names(Vec<String>);

impl FromValue for Names {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        match value {
            Value::Map(map) => Ok(Self(map.keys().map(Value::to_string).collect())),
            other => Vec::from_value(other).map(Self),
        }
    }
}

/// `edit` gives the changes, and adds the lines of a dry run's comment. It is first tried on a copy.
fn plan(
    path: String,
    dialect: Dialect,
    no_spaces: bool,
    edit: impl Fn(&mut Ini, &mut Vec<String>) -> Result<Map> + 'static,
) -> Result<Plan> {
    let mut forecast = Vec::new();
    let is_settled = edit(&mut dialect.read(&path)?, &mut forecast)?.is_empty();
    let comment =
        if forecast.is_empty() { "No changes detected.".into() } else { forecast.join("\n") + "\n" };
    let predicted = Report { result: is_settled.then_some(true), ..Report::done(comment, Map::new()) };
    Ok(Plan::change(predicted, move |_| {
        let changes = match is_settled {
            true => Map::new(),
            false => dialect.edit(&path, no_spaces, |ini| edit(ini, &mut Vec::new()))?,
        };
        Ok(Report::done(
            if changes.is_empty() { "No anomaly detected" } else { "Changes take effect" },
            changes,
        ))
    }))
}

fn foretell(forecast: &mut Vec<String>, options: &Map, section: &str, is_changed: impl Fn(&Value) -> bool) {
    let verb = |key| if is_changed(key) { "Changed" } else { "Unchanged" };
    forecast.extend(options.keys().map(|key| format!("{} key {key}{}.", verb(key), within(section))));
}

fn remove_others(ini: &mut Ini, section: &str, kept: &Map) -> Result<Map> {
    let present = ini.section(section).into_iter().map(|(key, _)| key.to_string());
    let others = present.filter(|key| !kept.keys().any(|listed| listed.to_string() == *key));
    others.map(|key| Ok((key.clone(), difference(ini.remove(section, &key)?, Value::Null)))).collect()
}

fn within(section: &str) -> String {
    if section.is_empty() { String::new() } else { format!(" in section {section}") }
}
