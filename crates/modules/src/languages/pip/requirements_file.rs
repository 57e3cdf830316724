//! Requirements files, made ready for pip to read.

use std::collections::BTreeMap;
use std::path::Path;

use tempfile::TempDir;

use super::Pip;
use crate::error::{Error, Result};
use crate::file::document;
use crate::function::{Context, SaltUrl};
use crate::languages::private_folder::PrivateFolder;

/// With those that they include.
const MAX_FILES: usize = 256;

pub struct RequirementsFiles {
    /// For pip.
    pub options: Vec<String>,
    /// Whether they name only packages of an index, so that pip's dry run builds in none of the host's folders.
    pub are_plain: bool,
    _copies: TempDir,
}

impl RequirementsFiles {
    /// A `salt://` file is copied, with those that it includes. A local one stays, and the user must be able to
    /// read it.
    pub fn gather(cx: &Context, pip: &Pip, sources: &[String], saltenv: &str) -> Result<Self> {
        let (mut folder, mut options, mut are_plain) = (PrivateFolder::new()?, Vec::new(), true);
        for (index, source) in sources.iter().enumerate() {
            let path = match SaltUrl::parse(source, saltenv) {
                Some(SaltUrl { saltenv, path }) => {
                    let files = with_includes(&resolve("", &path), |path| {
                        let url = SaltUrl { saltenv: saltenv.clone(), path: path.into() };
                        let missing =
                            || Error::Execution(format!("pip requirements file 'salt://{path}' not found"));
                        document::read(&cx.fetch(&url)?.ok_or_else(missing)?)
                    })?;
                    are_plain &= files.values().all(|bytes| is_plain(bytes));
                    let copies = files
                        .iter()
                        .map(|(name, bytes)| Ok((name, folder.write(&format!("{index}/{name}"), bytes)?)));
                    copies
                        .collect::<Result<BTreeMap<_, _>>>()?
                        .remove(&resolve("", &path))
                        .unwrap_or_default()
                }
                None => {
                    let path = Path::new(pip.cwd.as_deref().unwrap_or("/")).join(source);
                    are_plain &= cx.is_test && is_plain_on_disk(&path.to_string_lossy());
                    source.clone()
                }
            };
            options.push(format!("--requirement={path}"));
        }
        Ok(Self { options, are_plain, _copies: folder.hand_to(pip.user())? })
    }
}

fn is_plain_on_disk(path: &str) -> bool {
    let read = |path: &str| match Path::new("/").join(path) {
        path if path.is_file() => document::read(&path),
        _ => Err(Error::Execution("not a file".into())),
    };
    with_includes(&resolve("", path), read).is_ok_and(|files| files.values().all(|bytes| is_plain(bytes)))
}

fn with_includes(first: &str, read: impl Fn(&str) -> Result<Vec<u8>>) -> Result<BTreeMap<String, Vec<u8>>> {
    let (mut files, mut waiting) = (BTreeMap::new(), vec![first.to_owned()]);
    while let Some(path) = waiting.pop() {
        if files.len() >= MAX_FILES {
            return Err(Error::Execution(format!("{first} includes over {MAX_FILES} requirements files")));
        }
        if files.contains_key(&path) {
            continue;
        }
        let bytes = read(&path)?;
        let text = String::from_utf8_lossy(&bytes);
        let relative = lines(&text).filter_map(included).filter(|name| is_relative(name));
        waiting.extend(relative.map(|name| resolve(&path, name)));
        files.insert(path, bytes);
    }
    Ok(files)
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .map(|line| line.split(" #").next().unwrap_or(line).trim())
        .filter(|line| !line.starts_with('#'))
}

fn included(line: &str) -> Option<&str> {
    let name =
        ["--requirement", "--constraint", "-r", "-c"].iter().find_map(|option| line.strip_prefix(option))?;
    Some(name.trim_start_matches(['=', ' ', '\t']))
}

fn is_relative(name: &str) -> bool {
    !name.starts_with('/') && !name.contains("://")
}

fn is_plain(file: &[u8]) -> bool {
    lines(&String::from_utf8_lossy(file)).all(|line| match included(line) {
        Some(name) => is_relative(name),
        None if line.starts_with('-') => !line.starts_with("-e") && !line.starts_with("--editable"),
        None => !line.starts_with('.') && !line.contains('/'),
    })
}

/// `name` as the file `beside` means it. It never leads above the root.
fn resolve(beside: &str, name: &str) -> String {
    let mut parts: Vec<_> = beside.split('/').collect();
    parts.pop();
    for part in name.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
