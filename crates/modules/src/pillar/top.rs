//! Which SLS files the pillar's top files give to a minion.

use brine_value::{Map, Value};

use super::sls::Tree;
use crate::error::{Error, Result};

/// A target, and what is listed under it.
struct Entry {
    target: String,
    matcher: String,
    order: i128,
    names: Vec<String>,
}

/// By environment, in the order of first mention.
type Top = Vec<(String, Vec<Entry>)>;

impl Tree<'_, '_> {
    /// The names for each environment, in the order in which they merge.
    pub fn assigned(&mut self) -> Vec<(String, Vec<String>)> {
        let mut top = Top::new();
        for saltenv in self.environments_with_a_say() {
            if let Err(error) = self.read_tops(&saltenv, &mut top) {
                self.fail(error.into_text());
            }
        }
        top.retain(|(saltenv, _)| self.pillarenv.as_ref().is_none_or(|only| only == saltenv));
        let options = self.cx.options();
        let order = options.get_str("env_order").and_then(Value::as_list).unwrap_or_default();
        top.sort_by_key(|(saltenv, _)| {
            order.iter().position(|it| it.to_string() == *saltenv).unwrap_or(usize::MAX)
        });
        top.into_iter().map(|(saltenv, entries)| (saltenv, self.matching_names(entries))).collect()
    }

    fn environments_with_a_say(&self) -> Vec<String> {
        let never_merges = self.cx.settings.text("pillar_source_merging_strategy").as_deref() == Some("none");
        let only = self.pillarenv.as_ref().or(never_merges.then_some(&self.saltenv));
        self.environments.iter().filter(|name| only.is_none_or(|only| only == *name)).cloned().collect()
    }

    /// Reads an environment's top file, and then those that it includes.
    fn read_tops(&mut self, saltenv: &str, top: &mut Top) -> Result<()> {
        let configured = self.cx.settings.text("state_top").unwrap_or_else(|| "top.sls".into());
        let path = configured.trim_start_matches("salt://").trim_start_matches('/');
        let failed = |what: &str, error: Error| {
            Error::Execution(format!("Rendering {what} failed, render error:\n{error}"))
        };
        let mut file = self.render_top(saltenv, path).map_err(|error| failed("Primary Top file", error))?;
        let includes = file.remove_str("include").unwrap_or_default();
        self.add_entries(file, top)?;
        for name in includes.as_list().unwrap_or_default().iter().map(Value::to_string) {
            let Some(path) = self.locate(saltenv, &name)? else {
                log::warn!("the pillar top file of {saltenv:?} includes {name:?}, which does not exist");
                continue;
            };
            let file = self
                .render_top(saltenv, &path)
                .map_err(|error| failed(&format!("Top file {name}"), error))?;
            self.add_entries(file, top)?;
        }
        Ok(())
    }

    fn render_top(&mut self, saltenv: &str, path: &str) -> Result<Map> {
        match self.render_file(saltenv, path, None, Map::new())? {
            Value::Map(file) => Ok(file),
            other if other.is_truthy() => {
                Err(Error::Execution(format!("{path} does not render to a dictionary")))
            }
            _ => Ok(Map::new()),
        }
    }

    /// A target that an earlier file has keeps its place, and takes the later list.
    fn add_entries(&mut self, file: Map, top: &mut Top) -> Result<()> {
        for (saltenv, targets) in file.iter().filter(|(key, _)| key.as_str() != Some("include")) {
            let saltenv = saltenv.to_string();
            let targets =
                targets.as_map().ok_or_else(|| malformed(&format!("'{saltenv}' must hold targets")))?;
            let place = top.iter().position(|(name, _)| *name == saltenv).unwrap_or_else(|| {
                top.push((saltenv.clone(), Vec::new()));
                top.len() - 1
            });
            let entries = &mut top[place].1;
            for (target, items) in targets {
                let entry = self.read_entry(&saltenv, target.to_string(), items)?;
                match entries.iter_mut().find(|known| known.target == entry.target) {
                    Some(known) => *known = entry,
                    None => entries.push(entry),
                }
            }
        }
        Ok(())
    }

    fn read_entry(&mut self, saltenv: &str, target: String, items: &Value) -> Result<Entry> {
        let items = match items {
            Value::List(items) => items,
            Value::Str(_) => std::slice::from_ref(items),
            _ => return Err(malformed(&format!("'{target}' in '{saltenv}' must hold a list of SLS names"))),
        };
        let setting = |key| items.iter().rev().find_map(|item| item.as_map()?.get_str(key));
        let names: Vec<_> = items.iter().filter_map(Value::as_str).map(str::to_owned).collect();
        if setting("ignore_missing").is_some_and(Value::is_truthy) {
            self.optional.extend(names.iter().map(|name| (saltenv.to_owned(), name.clone())));
        }
        let matcher = setting("match").map_or_else(|| "compound".into(), Value::to_string);
        let order = setting("order").and_then(|order| order.to_string().parse().ok()).unwrap_or(0);
        Ok(Entry { target, matcher, order, names })
    }

    fn matching_names(&mut self, mut entries: Vec<Entry>) -> Vec<String> {
        entries.sort_by_key(|entry| entry.order);
        let mut names = Vec::new();
        for entry in entries {
            let matches = self.cx.top_matches(&entry.target, &entry.matcher).unwrap_or_else(|error| {
                self.fail(malformed(&error.into_text()).into_text());
                false
            });
            for name in entry.names {
                if matches && !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        names
    }
}

fn malformed(why: &str) -> Error {
    Error::Execution(format!("Error encountered while rendering pillar top file.\n{why}"))
}
