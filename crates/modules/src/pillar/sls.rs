//! Renders the pillar's SLS files, and merges in those that they include.

use std::collections::{HashMap, HashSet};

use brine_files::Files;
use brine_render::Source;
use brine_target::Glob;
use brine_value::{Map, Value, map};

use super::compile::MAX_PILLAR_DEPTH;
use crate::cp::list::sls_names;
use crate::error::{Error, Result};
use crate::function::Context;
use crate::merge::Strategy;

const MAX_INCLUDE_DEPTH: usize = 64;

/// The pillar roots, as one minion sees them.
pub struct Tree<'a, 'job> {
    pub cx: &'a mut Context<'job>,
    roots: &'a dyn Files,
    pub environments: Vec<String>,
    pub saltenv: String,
    pub pillarenv: Option<String>,
    pub strategy: Strategy,
    /// The environments and names that `ignore_missing` covers.
    pub optional: HashSet<(String, String)>,
    pub errors: Vec<String>,
    /// The current environment's files so far, without their includes. A second include gets this, so cycles end.
    rendered: HashMap<String, Option<Map>>,
}

impl<'a, 'job> Tree<'a, 'job> {
    pub fn new(cx: &'a mut Context<'job>, roots: &'a dyn Files) -> Result<Self> {
        let options = cx.options();
        let text = |key| options.get_str(key).filter(|value| value.is_truthy()).map(Value::to_string);
        let (saltenv, pillarenv) = (text("saltenv").unwrap_or_else(|| "base".into()), text("pillarenv"));
        let mut environments = roots.environments().map_err(Error::Execution)?;
        let wanted = pillarenv.as_ref().unwrap_or(&saltenv);
        let has_wildcard =
            options.get_str("pillar_roots").and_then(|it| it.as_map()?.get_str("__env__")).is_some();
        if has_wildcard && !environments.contains(wanted) {
            environments.push(wanted.clone());
            environments.sort_by_key(|name| name != "base");
        }
        let name = text("pillar_source_merging_strategy").unwrap_or_else(|| "smart".into());
        let strategy = Strategy::named(&name, cx.settings.flag("pillar_merge_lists"));
        let (optional, errors, rendered) = Default::default();
        Ok(Self { cx, roots, environments, saltenv, pillarenv, strategy, optional, errors, rendered })
    }

    pub fn fail(&mut self, error: String) {
        if !self.errors.contains(&error) {
            self.errors.push(error);
        }
    }

    /// `patterns` are a top file's names for one environment.
    pub fn render_into(&mut self, pillar: &mut Map, saltenv: &str, patterns: &[String]) -> Result<()> {
        if !self.environments.iter().any(|name| name == saltenv) {
            if saltenv != "base" && !patterns.is_empty() {
                self.fail(format!("No matching pillar environment for environment '{saltenv}' found"));
            }
            return Ok(());
        }
        self.rendered.clear();
        for pattern in patterns {
            let names = self.names_like(saltenv, pattern)?;
            for name in if names.is_empty() { vec![pattern.clone()] } else { names } {
                if let Some(data) = self.render_sls(saltenv, &name, Map::new(), 0)? {
                    self.strategy.apply(pillar, data);
                }
            }
        }
        Ok(())
    }

    /// The path of an SLS.
    pub fn locate(&self, saltenv: &str, name: &str) -> Result<Option<String>> {
        let stem = name.replace('.', "/");
        for path in [format!("{stem}.sls"), format!("{stem}/init.sls")] {
            if self.roots.fetch(saltenv, &path).map_err(Error::Execution)?.is_some() {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// A file that does not exist is `Null`.
    pub fn render_file(
        &mut self,
        saltenv: &str,
        path: &str,
        sls: Option<&str>,
        context: Map,
    ) -> Result<Value> {
        let Some(bytes) = self.cx.read_template(saltenv, path)? else { return Ok(Value::Null) };
        Ok(self.cx.render_data(Source { saltenv, path, sls, bytes: &bytes, context })?.value)
    }

    fn names_like(&self, saltenv: &str, pattern: &str) -> Result<Vec<String>> {
        if Glob::is_literal(pattern) {
            let exists = !pattern.contains('/') && self.locate(saltenv, pattern)?.is_some();
            return Ok(exists.then(|| pattern.to_owned()).into_iter().collect());
        }
        let all = sls_names(&*self.roots.names(saltenv).map_err(Error::Execution)?);
        let glob = Glob::new(pattern);
        Ok(all.into_iter().filter(|name| glob.matches(name)).collect())
    }

    /// `None` if the file gives nothing, or is at fault.
    fn render_sls(&mut self, saltenv: &str, name: &str, defaults: Map, depth: usize) -> Result<Option<Map>> {
        if depth > MAX_INCLUDE_DEPTH {
            return Err(Error::Execution(format!(
                "SLS '{name}' is included over {MAX_INCLUDE_DEPTH} levels deep"
            )));
        }
        let Some(path) = self.locate(saltenv, name)? else {
            if !self.optional.contains(&(saltenv.to_owned(), name.to_owned())) {
                self.fail(format!(
                    "Specified SLS '{name}' in environment '{saltenv}' is not available on the salt master"
                ));
            }
            return Ok(None);
        };
        let mut own = self.render_own(saltenv, name, &path, defaults.clone());
        let includes = own.as_mut().and_then(|own| self.take_includes(own, name, defaults));
        self.rendered.insert(name.to_owned(), own.clone());
        let Some(includes) = includes else { return Ok(own) };
        let mut layers = Vec::new();
        for Include { pattern, keys, defaults } in includes {
            for included in self.included_names(saltenv, &pattern, name, &path)? {
                let data = match self.rendered.get(&included) {
                    Some(known) => known.clone(),
                    None => self.render_sls(saltenv, &included, defaults.clone(), depth + 1)?,
                };
                let nest = |data| keys.iter().rev().fold(data, |inner, key| map! { key.as_str() => inner });
                layers.extend(data.filter(|data| !data.is_empty()).map(nest));
            }
        }
        let own_place = if self.cx.settings.flag("pillar_includes_override_sls") { 0 } else { layers.len() };
        layers.insert(own_place, own.unwrap_or_default());
        Ok(layers.into_iter().reduce(|below, above| self.strategy.merged(below, above)))
    }

    fn take_includes(&mut self, own: &mut Map, name: &str, defaults: Map) -> Option<Vec<Include>> {
        let includes = read_includes(own.get_str("include")?, defaults);
        match includes {
            Some(_) => drop(own.remove_str("include")),
            None => self.fail(format!("Include Declaration in SLS '{name}' is not formed as a list")),
        }
        includes
    }

    fn render_own(&mut self, saltenv: &str, name: &str, path: &str, defaults: Map) -> Option<Map> {
        let error = match self.render_file(saltenv, path, Some(name), defaults) {
            Ok(Value::Map(data)) => return Some(data),
            Ok(other) if !other.is_truthy() => return None,
            Ok(_) => format!("SLS '{name}' does not render to a dictionary"),
            Err(error) => {
                let details = format!("Rendering SLS '{name}' failed, render error:\n{error}");
                // The details may quote a line that is meant for another minion.
                if self.cx.settings.options.get_str("pillar_safe_render_error").is_none_or(Value::is_truthy) {
                    log::error!("in the pillar of {}: {details}", self.cx.settings.id);
                    format!("Rendering SLS '{name}' failed. Please see master log for details.")
                } else {
                    details
                }
            }
        };
        self.fail(error);
        None
    }

    /// As in Salt, a relative name also finds the SLS of that name at the root.
    fn included_names(
        &self,
        saltenv: &str,
        pattern: &str,
        includer: &str,
        path: &str,
    ) -> Result<Vec<String>> {
        let package = if path.ends_with("/init.sls") {
            Some(includer)
        } else {
            includer.rsplit_once('.').map(|it| it.0)
        };
        let absolute = match (pattern.strip_prefix('.'), package) {
            (Some(_), Some(package)) => format!("{package}{pattern}"),
            (Some(rest), None) => rest.to_owned(),
            (None, _) => pattern.to_owned(),
        };
        let mut names = self.names_like(saltenv, &pattern.trim_start_matches('.').replace('/', "."))?;
        names.extend(self.names_like(saltenv, &absolute)?);
        Ok(if names.is_empty() { vec![absolute] } else { names })
    }
}

struct Include {
    pattern: String,
    /// The keys to nest the data under.
    keys: Vec<String>,
    /// Variables for the template.
    defaults: Map,
}

/// As in Salt, a bare name takes the defaults of the entry before it, or else those of the includer.
fn read_includes(list: &Value, mut defaults: Map) -> Option<Vec<Include>> {
    let read = |entry: &Value| {
        let (mut name, mut keys) = (entry, Vec::new());
        if let Value::Map(entry) = entry {
            let (key, options) = entry.first()?;
            let option = |name| options.as_map()?.get_str(name).filter(|value| value.is_truthy());
            name = key;
            defaults = option("defaults").and_then(Value::as_map).cloned().unwrap_or_default();
            if let Some(path) = option("key") {
                keys.extend(path.to_string().split(':').take(MAX_PILLAR_DEPTH + 1).map(str::to_owned));
            }
        }
        Some(Include { pattern: name.to_string(), keys, defaults: defaults.clone() })
    };
    list.as_list()?.iter().map(read).collect()
}
