//! `file_roots` and `pillar_roots`: folders on this host, of which the first that has a path wins.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use brine_proto::files::{Catalogue, ContentId, FileInfo, Names};
use brine_target::Glob;
use brine_value::{Map, Value};
use fancy_regex::Regex;

use crate::{Files, content_of};

/// In one environment.
const MAX_NAMES: usize = 1_000_000;
const MAX_FOLDER_DEPTH: usize = 128;
/// Stands for any environment that is not listed, in a name and in its folders.
const ANY: &str = "__env__";
/// A file this young may change again within the resolution of its times, so its hash is not remembered.
const SETTLING: Duration = Duration::from_millis(50);

pub struct Roots {
    environments: Vec<(String, Vec<String>)>,
    ignored_globs: Vec<Glob>,
    ignored_patterns: Vec<Regex>,
    hashes: Mutex<HashMap<PathBuf, (Stamp, ContentId)>>,
}

#[derive(Default)]
struct Listing {
    names: Names,
    /// Each file, and where it really is.
    places: Vec<(String, PathBuf)>,
}

/// Changes whenever the file may have.
type Stamp = (u64, u64, [i64; 4]);

/// Whether a path stays below the folder that it is joined to.
pub fn is_relative_path(path: &str) -> bool {
    !path.contains('\0') && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

impl Roots {
    /// Reads `key` of a config, with its `file_ignore_glob` and `file_ignore_regex`.
    pub fn new(options: &Map, key: &str, default: &[PathBuf]) -> Result<Self, String> {
        let texts = |value: &Value| -> Vec<String> {
            let items = value.one_or_many();
            items.iter().filter(|it| it.is_truthy()).map(Value::to_string).collect()
        };
        let mut environments = match options.get_str(key) {
            None | Some(Value::Null) => {
                vec![("base".into(), default.iter().map(|it| it.display().to_string()).collect())]
            }
            Some(Value::Map(listed)) => {
                listed.iter().map(|(name, folders)| (name.to_string(), texts(folders))).collect()
            }
            Some(_) => return Err(format!("`{key}` must map each environment to a list of folders")),
        };
        environments.sort_by_key(|(name, _)| name != "base");
        let listed = |key| options.get_str(key).map(texts).unwrap_or_default();
        let pattern = |text: &String| {
            Regex::new(text).map_err(|error| format!("`file_ignore_regex` is wrong: {error}"))
        };
        Ok(Self {
            environments,
            ignored_globs: listed("file_ignore_glob").iter().map(|it| Glob::new(it)).collect(),
            ignored_patterns: listed("file_ignore_regex").iter().map(pattern).collect::<Result<_, _>>()?,
            hashes: Mutex::default(),
        })
    }

    pub fn exists(&self, saltenv: &str) -> bool {
        !self.folders(saltenv).is_ok_and(|folders| folders.is_empty())
    }

    pub fn any_exists(&self) -> bool {
        self.environments.iter().any(|(name, _)| name == ANY || self.exists(name))
    }

    /// Every file's hash, and where each content is. A file that cannot be read is logged, and has no hash.
    pub fn catalogue(&self, saltenv: &str) -> Result<(Catalogue, HashMap<ContentId, PathBuf>), String> {
        let (Listing { names, places }, mut by_content) = (self.list(saltenv)?, HashMap::new());
        let mut catalogue = Catalogue { names, infos: Default::default() };
        for (path, real) in places {
            match unless_absent(fs_err::metadata(&real).and_then(|it| self.info(real.clone(), &it))) {
                Ok(Some(info)) => {
                    catalogue.infos.insert(path, info);
                    by_content.insert(info.content, real);
                }
                Ok(None) => drop(catalogue.names.files.remove(&path)),
                Err(error) => log::warn!("cannot serve a file: {error}"),
            }
        }
        Ok((catalogue, by_content))
    }

    fn list(&self, saltenv: &str) -> Result<Listing, String> {
        let list = || {
            let (folders, mut listing) = (self.folders(saltenv)?, Listing::default());
            folders.iter().try_for_each(|it| self.walk(&mut vec![it.clone()], "", &folders, &mut listing))?;
            Ok(listing)
        };
        list().map_err(|error: io::Error| format!("cannot list the environment '{saltenv}': {error}"))
    }

    /// The environment's folders that exist, in order, with links resolved.
    fn folders(&self, saltenv: &str) -> io::Result<Vec<PathBuf>> {
        let named = |wanted: &str| self.environments.iter().find(|(name, _)| name == wanted);
        let is_one_name = is_relative_path(saltenv) && !saltenv.contains(['/', '*', '?', '[']);
        let patterns = named(saltenv).or(named(ANY).filter(|_| is_one_name)).into_iter().flat_map(|it| &it.1);
        let mut folders = Vec::new();
        for pattern in patterns.map(|pattern| pattern.replace(ANY, saltenv)) {
            let matches = pattern.contains(['*', '?', '[']).then(|| glob::glob(&pattern).ok()).flatten();
            for folder in matches.map_or_else(|| vec![pattern.into()], |found| found.flatten().collect()) {
                folders.extend(unless_absent(fs_err::canonicalize(folder))?.filter(|it| it.is_dir()));
            }
        }
        Ok(folders)
    }

    /// Where a link may lead: into the folders of any environment.
    fn is_inside(&self, real: &Path, own: &[PathBuf]) -> bool {
        let holds = |folders: &[PathBuf]| folders.iter().any(|folder| real.starts_with(folder));
        holds(own) || self.environments.iter().any(|(name, _)| self.folders(name).is_ok_and(|it| holds(&it)))
    }

    fn is_ignored(&self, path: &str) -> bool {
        self.ignored_globs.iter().any(|glob| glob.matches(path))
            || self.ignored_patterns.iter().any(|pattern| pattern.is_match(path).unwrap_or(true))
    }

    fn find(&self, saltenv: &str, path: &str) -> io::Result<Option<(PathBuf, Metadata)>> {
        if !is_relative_path(path) || self.is_ignored(path) {
            return Ok(None);
        }
        let folders = self.folders(saltenv)?;
        for folder in &folders {
            let Some(real) = unless_absent(fs_err::canonicalize(folder.join(path)))? else { continue };
            let metadata = fs_err::metadata(&real)?;
            if metadata.is_file() && self.is_inside(&real, &folders) {
                return Ok(Some((real, metadata)));
            }
        }
        Ok(None)
    }

    /// `open` has the real folders that led here, so that a loop of links ends.
    fn walk(
        &self,
        open: &mut Vec<PathBuf>,
        prefix: &str,
        own: &[PathBuf],
        listing: &mut Listing,
    ) -> io::Result<()> {
        let folder = open.last().cloned().unwrap_or_default();
        for entry in unless_absent(fs_err::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            let Some(path) = entry.file_name().to_str().map(|name| format!("{prefix}{name}")) else {
                continue;
            };
            if self.is_ignored(&path) {
                continue;
            }
            let (mut real, mut kind, names) = (entry.path(), entry.file_type()?, &mut listing.names);
            if kind.is_symlink() {
                let target = fs_err::read_link(&real)?.to_string_lossy().into_owned();
                names.links.entry(path.clone()).or_insert(target);
                let Some(inside) = real.canonicalize().ok().filter(|it| self.is_inside(it, own)) else {
                    continue;
                };
                (kind, real) = (fs_err::metadata(&inside)?.file_type(), inside);
            }
            if names.files.len() + names.folders.len() >= MAX_NAMES || open.len() > MAX_FOLDER_DEPTH {
                return Err(io::Error::other(format!(
                    "it has over {MAX_NAMES} files, or {MAX_FOLDER_DEPTH} levels"
                )));
            }
            if kind.is_file() {
                if names.files.insert(path.clone()) {
                    listing.places.push((path, real));
                }
            } else if kind.is_dir() && !open.contains(&real) {
                open.push(real);
                self.walk(open, &format!("{path}/"), own, listing)?;
                open.pop();
                listing.names.folders.insert(path);
            }
        }
        Ok(())
    }

    fn info(&self, real: PathBuf, metadata: &Metadata) -> io::Result<FileInfo> {
        let times = [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()];
        let (stamp, mode) = ((metadata.ino(), metadata.len(), times), metadata.mode() & 0o7777);
        let hashes = || self.hashes.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, content)) = hashes().get(&real).filter(|(known, _)| *known == stamp) {
            return Ok(FileInfo { content, size: metadata.len(), mode });
        }
        let changed = SystemTime::UNIX_EPOCH + Duration::new(times[2].max(0) as u64, times[3] as u32);
        let is_settled = changed.elapsed().is_ok_and(|age| age > SETTLING);
        let (content, size) = content_of(fs_err::File::open(&real)?)?;
        if is_settled {
            let mut hashes = hashes();
            if hashes.len() >= 2 * MAX_NAMES {
                hashes.clear();
            }
            hashes.insert(real, (stamp, content));
        }
        Ok(FileInfo { content, size, mode })
    }
}

impl Files for Roots {
    fn environments(&self) -> Result<Vec<String>, String> {
        Ok(self.environments.iter().map(|(name, _)| name.clone()).filter(|name| name != ANY).collect())
    }

    fn names(&self, saltenv: &str) -> Result<Arc<Names>, String> {
        Ok(Arc::new(self.list(saltenv)?.names))
    }

    fn describe(&self, saltenv: &str, path: &str) -> Result<Option<FileInfo>, String> {
        let describe =
            || self.find(saltenv, path)?.map(|(real, metadata)| self.info(real, &metadata)).transpose();
        describe().map_err(|error| error.to_string())
    }

    fn fetch(&self, saltenv: &str, path: &str) -> Result<Option<PathBuf>, String> {
        Ok(self.find(saltenv, path).map_err(|error| error.to_string())?.map(|(real, _)| real))
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}
