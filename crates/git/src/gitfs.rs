//! `gitfs_remotes`: which branch, tag or commit of each remote is which environment.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use brine_files::content_of;
use brine_proto::record;
use brine_target::Glob;
use brine_value::{Map, Value};
use fancy_regex::Regex;

use crate::config::{Entry, flatten, folder, text_of};
use crate::listing::Cut;
use crate::remote::without_login;
use crate::repository::{Refs, is_commit_id};
use crate::trees::{Tree, Trees};
use crate::{Repository, Result, Standing, text};

const SETTINGS: &str = "disable_saltenv_mapping env_blacklist env_whitelist ref_types saltenv saltenv_blacklist saltenv_whitelist";
const REF_TYPES: [&str; 3] = ["branch", "tag", "sha"];
const PIN_DIGITS: usize = 16;

pub struct Source {
    pub repository: Repository,
    base: String,
    root: String,
    mountpoint: String,
    saltenvs: BTreeMap<String, Saltenv>,
    all_saltenvs: Option<String>,
    fallback: Option<String>,
    whitelist: Vec<Pattern>,
    blacklist: Vec<Pattern>,
    /// Whether a ref is the environment of its own name.
    maps_refs: bool,
    ref_types: Vec<String>,
}

#[derive(Default)]
struct Saltenv {
    reference: Option<String>,
    root: Option<String>,
    mountpoint: Option<String>,
}

/// As in Salt, it matches as a name, a glob or a regular expression.
struct Pattern(String, Glob, Option<Regex>);

/// The refs of every remote at one moment, by the repository's key. One that was never fetched is left out.
#[derive(Default)]
pub struct Snapshot(BTreeMap<String, Refs>);

impl Source {
    pub fn read_all(options: &Map, cache_dir: &Path) -> Result<Vec<Self>> {
        let Some(listed) = options.get_str("gitfs_remotes").filter(|it| it.is_truthy()) else {
            return Ok(Vec::new());
        };
        let read = |given| {
            let entry = Entry::read(given, options, "gitfs", SETTINGS)?;
            Self::read(&entry, cache_dir).map_err(|why| format!("{}: {why}", without_login(&entry.id)))
        };
        let all = listed.as_list().ok_or("`gitfs_remotes` must be a list")?.iter().map(read);
        all.collect::<Result<_>>().map_err(|why| format!("`gitfs_remotes` is wrong: {why}"))
    }

    fn read(entry: &Entry, cache_dir: &Path) -> Result<Self> {
        let (mut saltenvs, mut base) = (BTreeMap::new(), entry.text("base"));
        read_saltenvs(entry.options.get_str("gitfs_saltenv"), &mut saltenvs)?;
        let global_base = saltenvs.get_mut("base").and_then(|it| it.reference.take());
        base = global_base.filter(|_| entry.own.get_str("base").is_none()).or(base);
        read_saltenvs(entry.own.get_str("saltenv"), &mut saltenvs)?;
        base = saltenvs.get("base").and_then(|it| it.reference.clone()).or(base);
        let patterns = |kind: &str| -> Vec<_> {
            let keys = [format!("saltenv_{kind}"), format!("env_{kind}")];
            let own = keys.iter().find(|key| entry.own.get_str(key).is_some());
            let listed =
                own.map_or_else(|| keys.iter().find_map(|key| entry.list(key)), |key| entry.list(key));
            listed.into_iter().flatten().map(Pattern::new).collect()
        };
        let ref_types = entry.list("ref_types").unwrap_or_else(|| REF_TYPES.map(Into::into).into());
        let ref_types: Vec<_> = ref_types.iter().map(|it| it.to_lowercase()).collect();
        if let Some(other) = ref_types.iter().find(|it| !REF_TYPES.contains(&it.as_str())) {
            return Err(format!("`ref_types` takes branch, tag and sha, not `{other}`"));
        }
        let mut source = Self {
            repository: Repository::new(&entry.id, entry, cache_dir)?,
            base: base.unwrap_or_else(|| "master".into()),
            root: entry.folder("root")?,
            mountpoint: entry.folder("mountpoint")?,
            saltenvs,
            all_saltenvs: entry.own.get_str("all_saltenvs").and_then(text_of),
            fallback: entry.text("fallback"),
            whitelist: patterns("whitelist"),
            blacklist: patterns("blacklist"),
            maps_refs: !entry.flag("disable_saltenv_mapping", false)?,
            ref_types,
        };
        let needs_base = source.exposes("base") && source.all_saltenvs.is_none() && source.fallback.is_none();
        source.repository.base = Some(source.base.clone()).filter(|base| needs_base && !is_commit_id(base));
        Ok(source)
    }

    fn exposes(&self, saltenv: &str) -> bool {
        let lists = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(saltenv));
        !lists(&self.blacklist) && (self.whitelist.is_empty() || lists(&self.whitelist))
    }

    fn environments<'a>(&'a self, refs: &'a Refs) -> impl Iterator<Item = &'a str> {
        let kinds = [("branch", &refs.branches), ("tag", &refs.tags)].into_iter();
        let usable = kinds.filter(|(kind, _)| self.ref_types.iter().any(|it| it == kind));
        let is_renamed = |name| self.saltenvs.values().any(|it| it.reference.as_ref() == Some(name));
        let of_refs =
            usable.flat_map(|(_, refs)| refs.keys()).filter_map(move |name| match *name == self.base {
                true => Some("base"),
                false => (self.maps_refs && !is_renamed(name)).then_some(name.as_str()),
            });
        let named =
            self.saltenvs.iter().filter(|(_, it)| it.reference.is_some()).map(|(name, _)| name.as_str());
        of_refs
            .chain(named)
            .chain(is_commit_id(&self.base).then_some("base"))
            .filter(|name| self.exposes(name))
    }

    fn tree(&self, refs: &Refs, saltenv: &str) -> Result<Option<Tree>> {
        let unset = Saltenv::default();
        let own = self.saltenvs.get(saltenv).unwrap_or(&unset);
        let mapped = match saltenv {
            "base" => Some(self.base.as_str()),
            _ => own.reference.as_deref().or(self.maps_refs.then_some(saltenv)),
        };
        let Some(wanted) = self.all_saltenvs.as_deref().or(mapped) else { return Ok(None) };
        for name in [wanted].into_iter().chain(self.fallback.as_deref()) {
            for kind in &self.ref_types {
                let found = match kind.as_str() {
                    "branch" => refs.branches.get(name).cloned(),
                    "tag" => refs.tags.get(name).cloned(),
                    _ => self.repository.commit(name)?,
                };
                let Some(commit) = found else { continue };
                let root = own.root.as_ref().unwrap_or(&self.root).clone();
                let mountpoint = own.mountpoint.as_ref().unwrap_or(&self.mountpoint).clone();
                return Tree::of(&self.repository, Cut { commit, root, mountpoint, enters_links: false })
                    .map(Some);
            }
        }
        Ok(None)
    }
}

impl Snapshot {
    /// What is in service now. It can be had again by the pin that this adds to `standing`.
    pub fn take(sources: &[Source], standing: &mut Standing) -> Result<Self> {
        let Some(first) = sources.first() else { return Ok(Self::default()) };
        let mut all = BTreeMap::new();
        for Source { repository, .. } in sources {
            if !all.contains_key(&repository.key) {
                let record = repository.served()?;
                standing.note(repository.warning(&record), record.refs.is_none());
                all.extend(record.refs.map(|refs| (repository.key.clone(), refs)));
            }
        }
        let bytes = record::encode(&all);
        let pin = content_of(&bytes[..]).map_err(text)?.0.to_string()[..PIN_DIGITS].to_owned();
        if let Err(error) = first.repository.store.keep_pin(&pin, &bytes) {
            log::warn!("a run will fail if gitfs changes while it lasts: {error}");
        }
        standing.pins.push(pin);
        Ok(Self(all))
    }

    pub fn pinned(sources: &[Source], pin: &str) -> Result<Self> {
        let stored = sources.first().and_then(|it| it.repository.store.pin(pin));
        if let Some(all) = stored.and_then(|bytes| record::decode(&bytes).ok()) {
            return Ok(Self(all));
        }
        // Another master may have given it out, for the same commits.
        let mut standing = Standing::default();
        let now = Self::take(sources, &mut standing)?;
        match standing.pins == [pin] {
            true => Ok(now),
            false => Err("the commits that this run began with are not here; run it again".into()),
        }
    }

    pub fn environments<'a>(&'a self, sources: &'a [Source]) -> BTreeSet<&'a str> {
        let of = |source: &'a Source| Some(source.environments(self.0.get(&source.repository.key)?));
        sources.iter().filter_map(of).flatten().collect()
    }

    pub fn trees(&self, sources: &[Source], saltenv: &str) -> Result<Trees> {
        let (is_known, mut trees) =
            (is_commit_id(saltenv) || self.environments(sources).contains(saltenv), Vec::new());
        for source in sources.iter().filter(|it| (is_known || it.fallback.is_some()) && it.exposes(saltenv)) {
            if let Some(refs) = self.0.get(&source.repository.key) {
                trees.extend(source.tree(refs, saltenv)?);
            }
        }
        Ok(Trees(trees))
    }

    /// Fails if a remote that was never fetched might have files in the environment.
    pub fn require_whole(&self, sources: &[Source], saltenv: &str) -> Result<()> {
        let unfetched =
            sources.iter().find(|it| !self.0.contains_key(&it.repository.key) && it.exposes(saltenv));
        let Some(Source { repository, .. }) = unfetched else { return Ok(()) };
        let fetched_since = || format!("{} had not been fetched yet; try again", repository.label());
        Err(repository.warning(&repository.record()?).unwrap_or_else(fetched_since))
    }
}

impl Pattern {
    fn new(text: String) -> Self {
        let (glob, regex) = (Glob::new(&text), Regex::new(&format!(r"\A(?:{text})\z")).ok());
        Self(text, glob, regex)
    }

    fn matches(&self, name: &str) -> bool {
        self.0 == name || self.1.matches(name) || self.2.iter().any(|it| it.is_match(name).unwrap_or(false))
    }
}

/// Each setting takes the place of an earlier one.
fn read_saltenvs(given: Option<&Value>, saltenvs: &mut BTreeMap<String, Saltenv>) -> Result<()> {
    let malformed = || "`saltenv` must list environments, each with a list of `ref`, `root` and `mountpoint`";
    for (name, settings) in flatten(given.unwrap_or(&Value::Null)).ok_or_else(malformed)? {
        let saltenv = saltenvs.entry(name.to_string()).or_default();
        for (key, value) in flatten(&settings).ok_or_else(malformed)? {
            match key.as_str() {
                Some("ref") => saltenv.reference = text_of(&value),
                Some("root") => saltenv.root = Some(folder("root", &value)?),
                Some("mountpoint") => saltenv.mountpoint = Some(folder("mountpoint", &value)?),
                _ => return Err(format!("{}, not `{key}`", malformed())),
            }
        }
    }
    Ok(())
}
