//! git_pillar: which commits are the pillar roots of which environment.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brine_files::Files;
use brine_proto::files::{FileInfo, Names};
use brine_value::{Map, Value};

use crate::config::{Entry, text_of};
use crate::listing::Cut;
use crate::refresh::refresh_for_job;
use crate::remote::without_login;
use crate::repository::Refs;
use crate::trees::{Tree, Trees};
use crate::{Repository, Result};

/// As a branch or an `env`, it stands for the environment that the minion asks for.
const ANY: &str = "__env__";
/// Salt takes the last two for pillar as well, where they mean nothing.
const SETTINGS: &str = "env disable_saltenv_mapping ref_types";

pub struct PillarRemote {
    /// As it is written, without a login.
    pub id: String,
    pub branch: String,
    pub repository: Repository,
    base: String,
    env: Option<String>,
    root: String,
    mountpoint: String,
    all_saltenvs: Option<String>,
    fallback: Option<String>,
}

/// One compile of one minion's pillar. It reads each repository's refs once.
pub struct PillarRun<'a> {
    options: &'a Map,
    cache_dir: &'a Path,
    fetches_for_call: Option<bool>,
    seen: HashMap<String, Refs>,
}

/// The pillar roots of one remote, which have a top file of their own.
pub struct PillarTree {
    pub saltenv: String,
    trees: Trees,
}

impl PillarRemote {
    /// Those of every `git` in `ext_pillar`.
    pub fn configured(options: &Map, cache_dir: &Path) -> Result<Vec<Self>> {
        let all: Result<Vec<_>> = entries(options).map(|it| Self::read_all(it, options, cache_dir)).collect();
        Ok(all
            .map_err(|why| format!("`git` in `ext_pillar` is wrong: {why}"))?
            .into_iter()
            .flatten()
            .collect())
    }

    /// The same, or none if the config is wrong.
    pub fn repositories(options: &Map, cache_dir: &Path) -> Vec<Repository> {
        Self::configured(options, cache_dir).into_iter().flatten().map(|it| it.repository).collect()
    }

    fn read_all(given: &Value, options: &Map, cache_dir: &Path) -> Result<Vec<Self>> {
        let read = |given| {
            let entry = Entry::read(given, options, "git_pillar", SETTINGS)?;
            Self::read(&entry, cache_dir).map_err(|why| format!("{}: {why}", without_login(&entry.id)))
        };
        given.one_or_many().iter().map(read).collect()
    }

    fn read(entry: &Entry, cache_dir: &Path) -> Result<Self> {
        let or_master = |key| entry.text(key).unwrap_or_else(|| "master".into());
        // No branch has a colon in its name.
        let (branch, url) = match entry.id.split_once(char::is_whitespace).filter(|it| !it.0.contains(':')) {
            Some((branch, url)) => (branch.to_owned(), url.trim_start()),
            None => (or_master("branch"), entry.id.as_str()),
        };
        Ok(Self {
            id: without_login(&entry.id),
            branch,
            repository: Repository::new(url, entry, cache_dir)?,
            base: or_master("base"),
            env: entry.text("env"),
            root: entry.folder("root")?,
            mountpoint: entry.folder("mountpoint")?,
            all_saltenvs: entry.own.get_str("all_saltenvs").and_then(text_of),
            fallback: entry.text("fallback"),
        })
    }

    /// Its branch or tag, and its environment, for a minion that asks for `asked`.
    fn target<'a>(&'a self, asked: &'a str) -> (&'a str, &'a str) {
        let reference = match (self.branch.as_str(), &self.all_saltenvs) {
            (ANY, Some(always)) => return (always, asked),
            (ANY, None) if asked == "base" => &self.base,
            (ANY, None) => asked,
            (branch, _) => branch,
        };
        match self.env.as_deref() {
            Some(ANY) => (reference, asked),
            Some(env) => (reference, env),
            None => (reference, if reference == self.base { "base" } else { reference }),
        }
    }

    /// Only `__env__` may find nothing.
    fn tree(&self, refs: &Refs, reference: &str) -> Result<Option<Tree>> {
        let mut names = [reference].into_iter().chain(self.fallback.as_deref());
        let commit = names.find_map(|name| refs.branches.get(name).or(refs.tags.get(name)));
        let (root, mountpoint) = (self.root.clone(), self.mountpoint.clone());
        let cut = commit.map(|commit| Cut { commit: commit.clone(), root, mountpoint, enters_links: true });
        let label = self.repository.label();
        match cut.map(|cut| Tree::of(&self.repository, cut)).transpose()? {
            found if self.branch == ANY => Ok(found),
            None => Err(format!("{label} has no branch or tag '{reference}'")),
            Some(tree) if tree.is_empty() && !self.root.is_empty() => {
                Err(format!("{label} has no folder '{}' in '{reference}'", self.root))
            }
            found => Ok(found),
        }
    }
}

impl<'a> PillarRun<'a> {
    /// A masterless minion does its own fetching, and `fetches_for_call` then says whether this is a `call`.
    pub fn new(options: &'a Map, cache_dir: &'a Path, fetches_for_call: Option<bool>) -> Self {
        Self { options, cache_dir, fetches_for_call, seen: HashMap::new() }
    }

    /// What one `git` of `ext_pillar` gives, in the order in which it merges.
    pub fn trees(
        &mut self,
        given: &Value,
        saltenv: Option<String>,
        pillarenv: Option<String>,
    ) -> Result<Vec<PillarTree>> {
        let remotes = PillarRemote::read_all(given, self.options, self.cache_dir)?;
        let asked = pillarenv.clone().or(saltenv).unwrap_or_else(|| "base".into());
        let is_wanted =
            |it: &&PillarRemote| pillarenv.as_ref().is_none_or(|only| only == it.target(&asked).1);
        let wanted: Vec<_> = remotes.iter().filter(is_wanted).collect();
        if let Some(is_call) = self.fetches_for_call {
            let needed: Vec<_> = wanted.iter().map(|it| it.repository.clone()).collect();
            refresh_for_job(&needed, &PillarRemote::repositories(self.options, self.cache_dir), is_call);
        }
        let mut found = Vec::new();
        for remote in wanted {
            let (reference, saltenv) = remote.target(&asked);
            found.extend(
                remote.tree(self.refs(&remote.repository)?, reference)?.map(|it| (remote, saltenv, it)),
            );
        }
        let includes = self.options.get_str("git_pillar_includes").is_none_or(Value::is_truthy);
        let mut all = Vec::new();
        // A mounted remote only lends its files to the others.
        for (remote, saltenv, tree) in found.iter().filter(|(it, ..)| it.mountpoint.is_empty()) {
            let others =
                found.iter().filter(|it| includes && it.1 == *saltenv && !std::ptr::eq(it.0, *remote));
            let trees = Trees([tree].into_iter().chain(others.map(|it| &it.2)).cloned().collect());
            all.push(PillarTree { saltenv: saltenv.to_string(), trees });
        }
        Ok(all)
    }

    /// Those of every `git` in `ext_pillar` that can be read.
    pub fn readable_trees(&mut self, saltenv: Option<String>, pillarenv: Option<String>) -> Vec<PillarTree> {
        entries(self.options)
            .flat_map(|given| self.trees(given, saltenv.clone(), pillarenv.clone()).unwrap_or_default())
            .collect()
    }

    fn refs(&mut self, repository: &Repository) -> Result<&Refs> {
        if !self.seen.contains_key(&repository.key) {
            let record = repository.served()?;
            let warning = repository.warning(&record).unwrap_or_default();
            self.seen.insert(repository.key.clone(), record.refs.ok_or(warning)?);
        }
        Ok(&self.seen[&repository.key])
    }
}

/// What stands under each `git` in `ext_pillar`.
fn entries(options: &Map) -> impl Iterator<Item = &Value> {
    let list = |key| options.get_str(key).and_then(Value::as_list).unwrap_or_default();
    let is_used = !list("exclude_ext_pillar").contains(&"git".into());
    list("ext_pillar").iter().filter_map(move |it| it.as_map()?.get_str("git").filter(|_| is_used))
}

impl PillarTree {
    fn find(&self, saltenv: &str, path: &str) -> Option<(FileInfo, PathBuf)> {
        self.trees.find(path).filter(|_| saltenv == self.saltenv)
    }
}

impl Files for PillarTree {
    fn environments(&self) -> Result<Vec<String>> {
        Ok(vec![self.saltenv.clone()])
    }

    fn names(&self, saltenv: &str) -> Result<Arc<Names>> {
        Ok(if saltenv == self.saltenv { self.trees.catalogue().names.into() } else { Arc::default() })
    }

    fn describe(&self, saltenv: &str, path: &str) -> Result<Option<FileInfo>> {
        Ok(self.find(saltenv, path).map(|(info, _)| info))
    }

    fn fetch(&self, saltenv: &str, path: &str) -> Result<Option<PathBuf>> {
        Ok(self.find(saltenv, path).map(|(_, place)| place))
    }
}
