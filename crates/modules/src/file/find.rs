//! `file.find`.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brine_render::regex::{Flags, Regex};
use brine_target::Glob;

use super::outcome::refuse;
use super::path::{Name, basename, is_taken, shown};
use super::tree;
use crate::error::Result;
use crate::function::{Context, argument_group, functions};

functions!(
    /// The paths at and under `path`, which may be a glob, that meet every criterion. `print` is `path` or `name`.
    ///
    /// CLI Example: `salt '*' file.find /var/log type=f name='*.gz' maxdepth=2`
    #[function("file.find", Reads)]
    fn find(
        _: &mut Context,
        path: Name,
        criteria: Criteria,
        #[default_to("path")] print: String,
    ) -> Result<Vec<String>> {
        if !matches!(print.as_str(), "path" | "name") {
            refuse!("print supports only 'path' and 'name'");
        }
        let globs = (
            criteria.name.as_deref().map(Glob::new),
            criteria.iname.as_ref().map(|it| Glob::new(&it.to_lowercase())),
        );
        let regexes = [(&criteria.regex, Flags::NONE), (&criteria.iregex, Flags::IGNORECASE)];
        let regexes = regexes.iter().filter_map(|(text, flags)| Some(Regex::new(text.as_ref()?, *flags)));
        let regexes = regexes.collect::<std::result::Result<Vec<_>, _>>()?;
        let mut found = Vec::new();
        for root in expand(&path) {
            let inner = if root.is_dir() { tree::walk(&root, criteria.maxdepth)? } else { Vec::new() };
            for (path, depth) in inner.iter().map(|entry| (&entry.path, entry.depth)).chain([(&root, 0)]) {
                let text = shown(path);
                let name = basename(&text);
                let is_match = depth >= criteria.mindepth
                    && globs.0.as_ref().is_none_or(|glob| glob.matches(name))
                    && globs.1.as_ref().is_none_or(|glob| glob.matches(&name.to_lowercase()))
                    && criteria
                        ._type
                        .as_ref()
                        .is_none_or(|letters| type_letter(path).is_some_and(|it| letters.contains(it)));
                if regexes
                    .iter()
                    .try_fold(is_match, |all, regex| regex.match_start(name).map(|it| all && it.is_some()))?
                {
                    found.push(if print == "name" { name.into() } else { text });
                }
            }
        }
        found.sort();
        Ok(found)
    }
);

argument_group!(
    pub struct Criteria {
        name: Option<String>,
        iname: Option<String>,
        regex: Option<String>,
        iregex: Option<String>,
        // `type` is a keyword.
        _type: Option<String>,
        #[default_to(0)]
        mindepth: u64,
        maxdepth: Option<u64>,
    }
);

/// As in Salt, a link counts as what it leads to, unless it is broken.
fn type_letter(path: &Path) -> Option<char> {
    let found: Metadata = path.metadata().or_else(|_| path.symlink_metadata()).ok()?;
    Some(match found.mode() & libc::S_IFMT {
        libc::S_IFDIR => 'd',
        libc::S_IFLNK => 'l',
        libc::S_IFCHR => 'c',
        libc::S_IFBLK => 'b',
        libc::S_IFIFO => 'p',
        libc::S_IFSOCK => 's',
        _ => 'f',
    })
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
