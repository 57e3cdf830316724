//! The files that states are compiled from.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use brine_proto::files::Names;
use brine_target::Glob;
use brine_value::Value;
use brine_value::yaml::Lines;

use crate::hint::did_you_mean;

/// The file server and the renderers, as one minion sees them. An error is a message for the operator.
pub trait Tree {
    fn environments(&mut self) -> Result<Vec<String>, String>;
    fn names(&mut self, saltenv: &str) -> Result<Arc<Names>, String>;
    /// `sls` is `None` for a top file.
    fn render(&mut self, saltenv: &str, path: &str, sls: Option<&str>) -> Result<Document, String>;
    /// Whether a top file's target matches the minion.
    fn matches(&mut self, target: &str, matcher: &str) -> Result<bool, String>;
}

/// A rendered file.
pub struct Document {
    pub value: Value,
    pub lines: Lines,
    /// `lines` refer to what a template wrote.
    pub was_templated: bool,
}

/// A tree, with what has been learnt of its SLS names.
pub struct Catalog<'a> {
    pub(crate) tree: &'a mut dyn Tree,
    pub(crate) environments: Vec<String>,
    sls_names: HashMap<String, BTreeSet<String>>,
}

impl<'a> Catalog<'a> {
    pub fn new(tree: &'a mut dyn Tree) -> Result<Self, String> {
        Ok(Self { environments: tree.environments()?, tree, sls_names: HashMap::new() })
    }

    pub(crate) fn has_environment(&self, saltenv: &str) -> bool {
        saltenv == "base" || self.environments.iter().any(|known| known == saltenv || known == "__env__")
    }

    pub(crate) fn path_of(&mut self, saltenv: &str, sls: &str) -> Result<Option<String>, String> {
        let names = self.tree.names(saltenv)?;
        let stem = sls.split(['.', '/']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
        Ok([format!("{stem}.sls"), format!("{stem}/init.sls")]
            .into_iter()
            .find(|path| names.files.contains(path)))
    }

    /// The SLS names that a glob matches, in order. Failing any, the pattern itself.
    pub(crate) fn expand(&mut self, saltenv: &str, pattern: &str) -> Result<Vec<String>, String> {
        let mut found = Vec::new();
        if !Glob::is_literal(pattern) {
            let glob = Glob::new(pattern);
            found.extend(self.sls_names(saltenv)?.iter().filter(|name| glob.matches(name)).cloned());
        }
        if found.is_empty() {
            found.push(pattern.to_owned());
        }
        Ok(found)
    }

    /// A line that says where a missing SLS may be found, or nothing.
    pub(crate) fn hint_for_missing(&mut self, saltenv: &str, sls: &str) -> String {
        for other in self.environments.clone() {
            if matches!(self.path_of(&other, sls), Ok(Some(_))) {
                return format!(
                    "\nhint: it is in the environment `{other}`: pass saltenv={other}, or list it as `- {other}: {sls}`"
                );
            }
        }
        let Ok(known) = self.sls_names(saltenv) else { return String::new() };
        match sls.strip_suffix(".sls").map(|stem| stem.trim_end_matches("/init").replace('/', ".")) {
            Some(stem) if known.contains(&stem) => format!("\nhint: leave out `.sls`, and write `{stem}`"),
            _ => did_you_mean(sls, known.iter().map(String::as_str)),
        }
    }

    fn sls_names(&mut self, saltenv: &str) -> Result<&BTreeSet<String>, String> {
        if !self.sls_names.contains_key(saltenv) {
            let names = self.tree.names(saltenv)?;
            let stems = names
                .files
                .iter()
                .filter_map(|path| path.strip_suffix("/init.sls").or(path.strip_suffix(".sls")));
            self.sls_names.insert(saltenv.to_owned(), stems.map(|stem| stem.replace('/', ".")).collect());
        }
        Ok(&self.sls_names[saltenv])
    }
}
