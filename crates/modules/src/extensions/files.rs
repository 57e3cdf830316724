//! Where extensions lie, and what can be told of one by reading it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Kind;
use crate::Settings;
use crate::function::{Context, FromValue};

/// Of a file, to guess what it defines.
const MAX_READ_BYTES: u64 = 4 << 20;

/// One module: `NAME.py`, or `NAME/__init__.py`.
pub struct File {
    pub stem: String,
    pub path: PathBuf,
    source: OnceCell<String>,
}

/// Where a node looks for its extensions.
#[derive(Clone, Copy)]
pub struct Folders<'a>(pub &'a Settings);

impl Folders<'_> {
    /// What `saltutil.sync_all` fills. A relay and its own minion each have one.
    pub fn synced(self) -> PathBuf {
        let Settings { root_dir, cache_dir, .. } = self.0;
        match self.0.text("extension_modules").map(PathBuf::from) {
            Some(named) if named.starts_with(root_dir) => named,
            Some(named) => root_dir.join(named.strip_prefix("/").unwrap_or(&named)),
            None => cache_dir.join("extmods"),
        }
    }

    /// In Salt's order of precedence.
    pub fn of(self, kind: Kind) -> Vec<PathBuf> {
        let (name, synced) = (kind.name(), self.synced());
        let general = self.listed("module_dirs").into_iter();
        let mut folders: Vec<_> =
            general.flat_map(|it| [it.join(name), it.join(format!("_{name}"))]).collect();
        folders.extend(self.listed(&kind.folders_setting()).into_iter().map(|it| synced.join(it)));
        folders.push(synced.join(name));
        folders
    }

    /// Of two with one name, only the first.
    pub fn files(self, kind: Kind) -> Vec<File> {
        let mut stems = BTreeSet::new();
        let all = self.of(kind).into_iter().flat_map(|folder| files_in(&folder));
        all.filter(|file| stems.insert(file.stem.clone())).collect()
    }

    fn listed(self, setting: &str) -> Vec<PathBuf> {
        let given = self.0.options.get_str(setting).filter(|it| it.is_truthy()).cloned();
        given
            .and_then(|it| Vec::<String>::from_value(it).ok())
            .into_iter()
            .flatten()
            .map(PathBuf::from)
            .collect()
    }
}

impl Context<'_> {
    pub(super) fn extension_folders(&self) -> Folders<'_> {
        Folders(&self.settings)
    }

    /// Whether a relay does this for itself, or for a minion's pillar.
    pub(super) fn is_relays_own(&self) -> bool {
        self.settings.options.get_str("__role") == Some(&"master".into())
    }

    /// Those that a sync would bring.
    pub(super) fn unsynced_files(&self, kind: Kind) -> Vec<File> {
        let Ok(sources) = self.sources() else { return Vec::new() };
        let (prefix, mut files) = (format!("_{}/", kind.name()), Vec::new());
        for saltenv in sources.environments().unwrap_or_default() {
            for path in &sources.names(&saltenv).unwrap_or_default().files {
                let stem = path.strip_prefix(&prefix).and_then(stem_of);
                files.extend(
                    stem.and_then(|stem| Some(File::new(stem, sources.fetch(&saltenv, path).ok()??))),
                );
            }
        }
        files
    }
}

impl File {
    fn new(stem: &str, path: PathBuf) -> Self {
        Self { stem: stem.to_owned(), path, source: OnceCell::new() }
    }

    /// Whether only running it can tell its module's name.
    pub fn is_virtual(&self) -> bool {
        self.source().contains("__virtual")
    }

    /// Its own name, and those written where it may choose another.
    pub fn likely_names(&self) -> impl Iterator<Item = &str> {
        let chooses = |line: &&str| line.contains("__virtual") || line.trim_start().starts_with("return");
        let lines = if self.is_virtual() { self.source() } else { "" }.lines().filter(chooses);
        lines.flat_map(quoted).chain([self.stem.as_str()])
    }

    pub fn may_be_named(&self, module: &str) -> bool {
        self.stem == module || self.likely_names().any(|name| name == module)
    }

    /// By `def`, by assignment or in `__func_alias__`.
    pub fn may_define(&self, function: &str) -> bool {
        let has_aliases = self.source().contains("__func_alias__");
        self.source().lines().map(str::trim_start).any(|line| {
            let defined = line.strip_prefix("def ").unwrap_or(line).trim_start().strip_prefix(function);
            defined.is_some_and(|rest| {
                rest.trim_start().starts_with(if line.starts_with("def ") { '(' } else { '=' })
            }) || (has_aliases && line.contains(':') && quoted(line).any(|name| name == function))
        })
    }

    /// Empty if it cannot be read, which loading it will report.
    fn source(&self) -> &str {
        self.source.get_or_init(|| {
            let mut bytes = Vec::new();
            let _ = std::fs::File::open(&self.path)
                .and_then(|it| it.take(MAX_READ_BYTES).read_to_end(&mut bytes));
            String::from_utf8_lossy(&bytes).into_owned()
        })
    }
}

fn quoted(line: &str) -> impl Iterator<Item = &str> {
    line.split(['\'', '"']).skip(1).step_by(2)
}

/// `path` is relative to its kind's folder.
fn stem_of(path: &str) -> Option<&str> {
    let stem = path.strip_suffix("/__init__.py").or(path.strip_suffix(".py"));
    stem.filter(|stem| !stem.starts_with('_') && !stem.contains(['.', '/']))
}

fn files_in(folder: &Path) -> Vec<File> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let names: BTreeSet<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let paths =
        names.into_iter().map(|name| if name.ends_with(".py") { name } else { name + "/__init__.py" });
    let files = paths.filter_map(|path| Some(File::new(stem_of(&path)?, folder.join(&path))));
    files.filter(|file| file.path.is_file()).collect()
}
