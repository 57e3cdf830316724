//! `file.find`.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brine_target::Glob;
use brine_value::{Value, map};

use super::access::{group_name, metadata, user_name};
use super::criteria::{Criteria, Types, type_letter, words};
use super::digest::hash;
use super::outcome::refuse;
use super::path::{Name, basename, is_taken, shown};
use super::tree;
use super::write::Content;
use crate::cmd::execute::split_words;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Rest, argument_group, functions};

const FIELDS: [&str; 9] = ["path", "name", "size", "type", "mode", "mtime", "user", "group", "md5"];

functions!(
    /// Finds the paths at and under `path`, which may be a glob, that meet every criterion.
    ///
    /// name, iname, regex, iregex, grep: a glob or regular expression of the name, or one of the content.
    /// type: letters of `bcdflps`. owner, group: names or ids. size: such as +10m. mtime: such as -1d12h.
    /// print: any of path, name, size, type, mode, mtime, user, group and md5.
    /// delete: removes those of these types, or `a` for all; with test=True, only lists them.
    /// exec: runs a command, without a shell, in which {} stands for the path.
    ///
    /// CLI Example: `salt '*' file.find /var/log type=f name='*.gz' mtime=+30d print=path,size`
    #[function("file.find", Changes)]
    fn find(
        cx: &mut Context,
        path: Name,
        switches: Rest<String>,
        criteria: Criteria,
        #[default_to(0)] mindepth: u64,
        maxdepth: Option<u64>,
        actions: Actions,
    ) -> Result<Vec<Value>> {
        let actions = actions.with(&switches.0)?;
        let filter = criteria.compile()?;
        let mut matches = Vec::new();
        for root in expand(&path) {
            let inner = if root.is_dir() { tree::walk(&root, maxdepth)? } else { Vec::new() };
            for (path, depth) in inner.into_iter().map(|entry| (entry.path, entry.depth)).chain([(root, 0)]) {
                // As in Salt, a link counts as what it leads to, unless it is broken.
                if let Ok(found) = metadata(&path, true)
                    && depth >= mindepth
                    && actions.delete.as_ref().is_none_or(|types| types.has(&found))
                    && filter.passes(&path, &found)?
                {
                    matches.push((path, found));
                }
            }
        }
        let mut results = Vec::new();
        for (path, found) in &matches {
            actions.perform(cx, path, found, &mut results)?;
        }
        results.sort_by_cached_key(sort_key);
        Ok(results)
    }
);

argument_group!(
    pub struct Actions {
        print: Option<String>,
        exec: Option<String>,
        delete: Option<Types>,
        #[default_to(false)]
        test: bool,
    }
);

impl Actions {
    fn with(mut self, switches: &[String]) -> Result<Self> {
        for switch in switches {
            match switch.as_str() {
                "delete" => self.delete = Types::from_value("f".into()).ok(),
                "print" => self.print = Some("path".into()),
                _ => return Err(Error::Invocation(format!("invalid option \"{switch}\""))),
            }
        }
        if self.delete.is_none() && self.exec.is_none() {
            self.print.get_or_insert_with(|| "path".into());
        }
        if self.print.iter().flat_map(|fields| words(fields)).any(|field| !FIELDS.contains(&field)) {
            return Err(Error::Invocation(format!("print takes any of {}", FIELDS.join(", "))));
        }
        Ok(self)
    }

    fn perform(
        &self,
        cx: &mut Context,
        path: &Path,
        found: &Metadata,
        results: &mut Vec<Value>,
    ) -> Result<()> {
        if let Some(fields) = &self.print {
            let mut values = words(fields).map(|it| field(it, path, found)).collect::<Result<Vec<_>>>()?;
            results.push(if values.len() == 1 { values.remove(0) } else { values.into() });
        }
        if let Some(command) = &self.exec {
            // Split first, so that a file's name cannot add arguments.
            let argv = split_words(command)?.into_iter().map(|word| word.replace("{}", &shown(path)));
            let options = map! { "python_shell" => false, "rstrip" => false };
            let output =
                if self.test { "".into() } else { cx.call("cmd.run_stdout", &[argv.collect()], &options)? };
            results.push(format!("{}:\n{output}\n", command.replace("{}", &shown(path))).into());
        }
        if self.delete.is_some() {
            if path.canonicalize().is_ok_and(|real| real.parent().is_none()) && !path.is_symlink() {
                refuse!("Refusing to delete \"/\"");
            }
            if !self.test {
                tree::remove(path)?;
            }
            results.push(shown(path).into());
        }
        Ok(())
    }
}

fn field(name: &str, path: &Path, found: &Metadata) -> Result<Value> {
    Ok(match name {
        "name" => basename(&shown(path)).into(),
        "size" => found.len().into(),
        "type" => type_letter(found).to_string().into(),
        "mode" => (found.mode() & 0o777).into(),
        "mtime" => found.mtime().into(),
        "user" => user_name(found.uid()),
        "group" => group_name(found.gid()),
        "md5" if found.is_file() => hash(&Content::File(path.into()), "md5")?.into(),
        "md5" => "".into(),
        _ => shown(path).into(),
    })
}

fn sort_key(result: &Value) -> Vec<(Option<i128>, String)> {
    let fields = result.one_or_many();
    fields.iter().map(|field| (field.as_int(), field.to_string())).collect()
}

/// Python's `glob.glob`: a wildcard matches no leading dot, and unreadable folders are passed over.
pub(super) fn expand(pattern: &Name) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for part in pattern.iter().map(|part| part.to_string_lossy()) {
        if Glob::is_literal(&part) {
            paths.iter_mut().for_each(|path| path.push(&*part));
            continue;
        }
        let glob = Glob::new(&part);
        let matches_in = |folder: &PathBuf| {
            let names = Path::new(".")
                .join(folder)
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name());
            let is_match =
                |name: &str| glob.matches(name) && (part.starts_with('.') || !name.starts_with('.'));
            names
                .filter(|name| is_match(&name.to_string_lossy()))
                .map(|name| folder.join(name))
                .collect::<Vec<_>>()
        };
        paths = paths.iter().flat_map(matches_in).collect();
    }
    paths.retain(|path| is_taken(path));
    paths
}
