//! Top files: which SLS of which environments are meant for a minion.

use std::collections::HashSet;

use brine_value::{Map, Value};

use crate::{Catalog, Errors};

/// Salt's settings of the same names.
pub struct TopOptions {
    pub state_top: String,
    pub saltenv: Option<String>,
    pub state_top_saltenv: Option<String>,
    pub top_file_merging_strategy: String,
    pub env_order: Vec<String>,
    pub default_top: String,
}

/// SLS names and globs, by environment.
#[derive(Default)]
pub struct Matches(pub Vec<(String, Vec<String>)>);

impl Matches {
    pub fn to_map(&self) -> Map {
        self.0.iter().map(|(saltenv, names)| (saltenv.as_str(), names.clone())).collect()
    }

    fn of(&mut self, saltenv: &str) -> &mut Vec<String> {
        let index = self.0.iter().position(|(known, _)| known == saltenv).unwrap_or(self.0.len());
        if index == self.0.len() {
            self.0.push((saltenv.to_owned(), Vec::new()));
        }
        &mut self.0[index].1
    }
}

/// What one top file says about one environment.
struct Section {
    /// The environment that holds the file.
    home: String,
    saltenv: String,
    targets: Map,
}

impl Catalog<'_> {
    pub fn top(&mut self, options: &TopOptions) -> Result<Matches, Errors> {
        let homes = match options.saltenv.as_ref().or(options.state_top_saltenv.as_ref()) {
            Some(only) => vec![only.clone()],
            None if options.env_order.is_empty() => self.environments.clone(),
            None => options.env_order.iter().filter(|name| self.has_environment(name)).cloned().collect(),
        };
        let mut sections = Vec::new();
        for home in &homes {
            self.read_top(home, &options.state_top, &mut sections).map_err(|error| vec![error])?;
        }
        let (mut matches, mut errors) = (Matches::default(), Errors::new());
        for (saltenv, targets) in merge(sections, options) {
            if options.saltenv.as_ref().is_none_or(|only| *only == saltenv) {
                self.match_targets(&saltenv, &targets, &mut matches, &mut errors);
            }
        }
        if errors.is_empty() { Ok(matches) } else { Err(errors) }
    }

    fn read_top(&mut self, home: &str, state_top: &str, sections: &mut Vec<Section>) -> Result<(), String> {
        let path = state_top.trim_start_matches("salt://").trim_start_matches('/');
        if !self.tree.names(home)?.files.contains(path) {
            return Ok(());
        }
        let mut seen = HashSet::new();
        // As in Salt, an included file cannot include another.
        for pattern in self.read_sections(home, path, sections)? {
            for sls in self.expand(home, &pattern.to_string())? {
                if let Some(path) = self.path_of(home, &sls)?.filter(|_| seen.insert(sls)) {
                    self.read_sections(home, &path, sections)?;
                }
            }
        }
        Ok(())
    }

    /// Gives what the file includes.
    fn read_sections(
        &mut self,
        home: &str,
        path: &str,
        sections: &mut Vec<Section>,
    ) -> Result<Vec<Value>, String> {
        let document = self
            .tree
            .render(home, path, None)
            .map_err(|error| format!("Unable to render top file: {error}"))?;
        let Value::Map(mut top) = document.value else {
            return Err(format!("Top data was not formed as a dict\n  at salt://{path}, in `{home}`"));
        };
        let includes = top.remove_str("include");
        for (saltenv, targets) in top {
            let saltenv = saltenv.to_string();
            match targets {
                Value::Map(targets) if targets.is_empty() => {}
                Value::Map(targets) => sections.push(Section { home: home.to_owned(), saltenv, targets }),
                // A template often leaves an environment without targets.
                Value::Null => {}
                _ => {
                    let line = document.lines.of(&[&saltenv]).unwrap_or(1);
                    return Err(format!(
                        "The top file matches for saltenv {saltenv} are not formatted as a dict\n  at salt://{path}:{line}, \
                         in `{home}`\nhint: put the list under a target, such as `'*':`"
                    ));
                }
            }
        }
        Ok(includes.as_ref().and_then(Value::as_list).unwrap_or_default().to_vec())
    }

    fn match_targets(&mut self, saltenv: &str, targets: &Map, matches: &mut Matches, errors: &mut Errors) {
        for (target, items) in targets {
            let Value::List(items) = items else {
                errors.push(format!(
                    "Malformed topfile: state declarations for matcher {} in saltenv '{saltenv}' are not formed as a list \
                     (got {})\nhint: put each SLS on a line that starts with `- `",
                    target.repr(),
                    items.type_name()
                ));
                continue;
            };
            let matcher = matcher_of(items).and_then(|item| item.as_map()?.get_str("match")?.as_str());
            match self.tree.matches(&target.to_string(), matcher.unwrap_or("compound")) {
                Ok(true) => self.add_items(saltenv, items, matches, errors),
                Ok(false) => {}
                Err(error) => errors.push(format!(
                    "Invalid target '{target}' for saltenv '{saltenv}' in the top file: {error}"
                )),
            }
        }
    }

    fn add_items(&mut self, saltenv: &str, items: &[Value], matches: &mut Matches, errors: &mut Errors) {
        matches.of(saltenv);
        for item in items {
            match item {
                Value::Null => {}
                Value::Str(sls) if sls.is_empty() => {
                    errors.push(format!("Environment {saltenv} contains an empty sls index"))
                }
                Value::Map(entries) => {
                    for (key, value) in entries {
                        match (key.to_string().as_str(), value) {
                            ("subfilter", Value::Map(targets)) => {
                                self.match_targets(saltenv, targets, matches, errors)
                            }
                            ("match" | "order", _) => {}
                            (other, sls) if self.has_environment(other) => {
                                matches.of(other).push(sls.to_string())
                            }
                            _ => {}
                        }
                    }
                }
                sls => matches.of(saltenv).push(sls.to_string()),
            }
        }
    }
}

fn merge(mut sections: Vec<Section>, options: &TopOptions) -> Vec<(String, Map)> {
    let strategy = options.top_file_merging_strategy.as_str();
    if !matches!(strategy, "same" | "merge_all") {
        sections.sort_by_key(|section| section.home != "base");
    }
    let with_a_top: HashSet<_> = sections.iter().map(|section| section.home.clone()).collect();
    let mut top: Vec<(String, Map)> = Vec::new();
    for Section { home, saltenv, targets } in sections {
        let known = top.iter().position(|(known, _)| *known == saltenv);
        let counts = match strategy {
            "merge_all" => true,
            "same" => home == saltenv || (home == options.default_top && !with_a_top.contains(&saltenv)),
            _ => home == "base" || (home == saltenv && known.is_none()),
        };
        match known.map(|index| &mut top[index].1) {
            _ if !counts => {}
            None => top.push((saltenv, targets)),
            Some(known) if strategy == "merge_all" => {
                for (target, items) in targets {
                    let joined =
                        known.get(&target).and_then(|old| Some(join(old.as_list()?, items.as_list()?)));
                    known.insert(target, joined.unwrap_or(items));
                }
            }
            Some(known) => known.extend(targets),
        }
    }
    top
}

fn join(old: &[Value], new: &[Value]) -> Value {
    let mut seen = HashSet::new();
    let names = old.iter().chain(new).filter(|item| item.as_str().is_some_and(|name| seen.insert(name)));
    matcher_of(new).or(matcher_of(old)).into_iter().chain(names).cloned().collect()
}

fn matcher_of(items: &[Value]) -> Option<&Value> {
    items.iter().rfind(|item| item.as_map().is_some_and(|item| item.get_str("match").is_some()))
}
