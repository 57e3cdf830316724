//! A main config file, merged with the files that it includes.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use brine_value::yaml::Lines;
use brine_value::{Map, Value};

use super::include;
use crate::problem::Report;
use crate::{Problem, document};

const MAX_INCLUDE_DEPTH: usize = 32;
const MAX_FILES: usize = 10_000;

pub(super) struct Options {
    pub main_file: PathBuf,
    pub has_main_file: bool,
    pub values: Map,
    /// In the order they were read: the last one to set a key wins.
    files: Vec<File>,
}

struct File {
    path: PathBuf,
    lines: Lines,
    keys: Vec<String>,
    layer: Layer,
    /// How many files' includes led to it.
    depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Layer {
    Main,
    DefaultInclude,
    Include,
}

/// A key in one file.
pub(super) struct Mention {
    pub key: String,
    pub file: PathBuf,
    pub line: Option<usize>,
    /// The file whose value counts instead.
    pub replaced_by: Option<PathBuf>,
}

impl Options {
    pub fn empty(main_file: PathBuf) -> Self {
        Self { main_file, has_main_file: false, values: Map::new(), files: Vec::new() }
    }

    /// As in Salt, a key of `master.d/` replaces the main file's whole, and one of `include` replaces both.
    pub fn read(main_file: PathBuf, report: &mut Report) -> Self {
        let options = Self::empty(main_file.clone());
        let mut loader = Loader { options, open_files: Vec::new(), layer: Layer::Main, report };
        let main = loader.file(&main_file);
        loader.options.has_main_file = main.is_some();
        let mut values = main.unwrap_or_default();

        let default_include = loader.patterns(&values, "default_include").unwrap_or_else(|| {
            vec![format!("{}.d/*.conf", main_file.file_name().unwrap_or_default().display())]
        });
        let include = loader.included_by(&main_file, &values);
        let default_include = loader.expand(&main_file, &default_include, None);
        loader.open_files.extend(fs::canonicalize(&main_file));
        loader.layer = Layer::DefaultInclude;
        values.extend(loader.merged(default_include));
        loader.layer = Layer::Include;
        values.extend(loader.merged(include));
        Self { values, ..loader.options }
    }

    pub fn exists(&self) -> bool {
        self.has_main_file || !self.files.is_empty()
    }

    /// A key with no value counts as not set.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.values.get_str(key).filter(|value| **value != Value::Null)
    }

    /// A problem at the line that set a key, or a key within a key.
    pub fn problem(&self, keys: &[&str], message: impl Into<String>, hint: impl Into<String>) -> Problem {
        let place = self.files.iter().rev().find_map(|file| Some((&file.path, file.lines.of(keys)?)));
        let (file, line) = place.map_or((&self.main_file, None), |(file, line)| (file, Some(line)));
        Problem::new(file, message, hint).at(line)
    }

    /// In the order of reading. A file that is included twice counts the second time.
    pub fn mentions(&self) -> Vec<Mention> {
        let last_reading: HashMap<_, _> = self.files.iter().zip(0..).map(|(it, at)| (&it.path, at)).collect();
        let (mut mentions, mut later) = (Vec::new(), HashMap::new());
        for (at, file) in self.files.iter().enumerate().rev().filter(|(at, it)| last_reading[&it.path] == *at)
        {
            for key in file.keys.iter().rev() {
                let (next, last) = later.entry(key).or_insert((at, at));
                let winner =
                    [std::mem::replace(next, at), *last].into_iter().rfind(|by| self.replaces(*by, at, key));
                mentions.push(Mention {
                    key: key.clone(),
                    file: file.path.clone(),
                    line: file.lines.of(&[key.as_str()]),
                    replaced_by: winner.map(|by| self.files[by].path.clone()),
                });
            }
        }
        mentions.reverse();
        mentions
    }

    /// Whether the key of the file at `later` takes the place of that at `earlier`, and is not merged with it.
    fn replaces(&self, later: usize, earlier: usize, key: &str) -> bool {
        let file = &self.files[earlier];
        let is_merged = || {
            matches!(self.values.get_str(key), Some(Value::Map(_) | Value::List(_)))
                && self.files[later].layer == file.layer
                && self.files[earlier + 1..=later].iter().any(|it| it.depth <= file.depth)
        };
        later != earlier && !matches!(key, "include" | "default_include") && !is_merged()
    }
}

struct Loader<'a> {
    options: Options,
    /// The chain of includes that led here.
    open_files: Vec<PathBuf>,
    layer: Layer,
    report: &'a mut Report,
}

/// A file to include, and the error to give if it turns out to include itself.
type Included = (PathBuf, Problem);

impl Loader<'_> {
    /// `None` if there is no such file. A file with errors counts as empty.
    fn file(&mut self, path: &Path) -> Option<Map> {
        let parsed = document::read(path).transpose()?.and_then(|text| document::parse(&text, path));
        let Some((values, lines)) = self.report.keep(parsed) else { return Some(Map::new()) };
        let keys = values.iter().map(|(key, _)| key.to_string()).collect();
        let (layer, depth) = (self.layer, self.open_files.len());
        self.options.files.push(File { path: path.to_owned(), lines, keys, layer, depth });
        Some(values)
    }

    /// Among files included together, dicts and lists are merged.
    fn merged(&mut self, files: Vec<Included>) -> Map {
        let mut merged = Map::new();
        for (path, mut endless) in files {
            let real_path = fs::canonicalize(&path).unwrap_or_else(|_| path.clone());
            if self.open_files.len() > MAX_INCLUDE_DEPTH || self.options.files.len() >= MAX_FILES {
                endless.message = format!("includes exceed {MAX_INCLUDE_DEPTH} levels or {MAX_FILES} files");
                self.report.errors.push(endless);
                break;
            }
            if self.open_files.contains(&real_path) {
                self.report.errors.push(endless);
                continue;
            }
            let mut values = self.file(&path).unwrap_or_default();
            let nested = self.included_by(&path, &values);
            self.open_files.push(real_path);
            values.extend(self.merged(nested));
            self.open_files.pop();
            merge(&mut merged, values);
        }
        merged
    }

    fn included_by(&mut self, file: &Path, values: &Map) -> Vec<Included> {
        let patterns = self.patterns(values, "include").unwrap_or_default();
        self.expand(file, &patterns, Some("include"))
    }

    /// `None` if the key is absent. With no value, it includes nothing.
    fn patterns(&mut self, values: &Map, key: &str) -> Option<Vec<String>> {
        let value = values.get_str(key)?;
        let items = value.one_or_many();
        let patterns: Option<_> = items
            .iter()
            .filter(|item| item.is_truthy())
            .map(|item| item.as_str().map(str::to_owned))
            .collect();
        if patterns.is_none() {
            let message = format!("`{key}` must be a path or a list of paths");
            self.report.errors.push(self.options.problem(&[key], message, "for example `extra.d/*.conf`"));
        }
        Some(patterns.unwrap_or_default())
    }

    /// Patterns that were asked for by `key` get a warning if they match nothing.
    fn expand(&mut self, file: &Path, patterns: &[String], key: Option<&str>) -> Vec<Included> {
        let at = [key.unwrap_or("default_include")];
        let mut included = Vec::new();
        for pattern in patterns {
            let Some(paths) = self.report.keep(include::expand(file, pattern)) else { continue };
            if paths.is_empty() && key.is_some() {
                let hint = "a relative path starts at the folder of the file that includes it";
                self.report.warnings.push(self.options.problem(
                    &at,
                    format!("`{pattern}` matches no file"),
                    hint,
                ));
            }
            included.extend(paths.into_iter().map(|path| {
                let message = format!("{} includes itself", path.display());
                (path, self.options.problem(&at, message, "remove an include, or narrow its pattern"))
            }));
        }
        included
    }
}

fn merge(into: &mut Map, from: Map) {
    for (key, new) in from {
        match (into.entry(key).or_default(), new) {
            (Value::Map(old), Value::Map(new)) => merge(old, new),
            (Value::List(old), Value::List(mut new)) => {
                new.retain(|item| !old.contains(item));
                old.append(&mut new);
            }
            (old, new) => *old = new,
        }
    }
}
