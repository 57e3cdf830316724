//! Paths as Python's `os.path` treats them, since they appear in Salt's comments and changes.

use std::path::{Path, PathBuf};

use nix::unistd::User;

use super::outcome::refuse;
use crate::error::{Error, Result};
use crate::function::FromValue;

const MAX_LINK_HOPS: usize = 40;

/// A path argument, with `~` and `~user` expanded.
#[derive(Clone)]
pub struct Name(String);

impl Name {
    pub fn new(path: &str) -> Self {
        let expanded = path.strip_prefix('~').and_then(|rest| {
            let (user, tail) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let home = match user {
                "" => std::env::home_dir()?,
                user => User::from_name(user).ok()??.dir,
            };
            let path = format!("{}{tail}", home.to_str()?.trim_end_matches('/'));
            Some(if path.is_empty() { "/".into() } else { path })
        });
        Self(expanded.unwrap_or_else(|| path.into()))
    }

    /// Expands `$NAME` and `${NAME}`, where the environment has them.
    pub fn with_variables(&self) -> Result<Self> {
        let (mut expanded, mut copied) = (String::new(), 0);
        for found in super::document::pattern(r"\$(\w+|\{[^}]*\})")?.find_iter(&self.0) {
            let range = found?.range();
            if let Ok(value) = std::env::var(self.0[range.clone()].trim_matches(['$', '{', '}'])) {
                expanded.extend([&self.0[copied..range.start], &value]);
                copied = range.end;
            }
        }
        Ok(Self(expanded + &self.0[copied..]))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn folder(&self) -> &str {
        dirname(&self.0)
    }

    pub fn has_folder(&self) -> bool {
        Path::new(self.folder()).is_dir()
    }

    /// The check that a state makes of its `name`.
    pub fn require_absolute(&self) -> Result<()> {
        if !self.is_absolute() {
            refuse!("Specified file {self} is not an absolute path");
        }
        Ok(())
    }

    /// The check that an execution function makes.
    pub fn require_absolute_argument(&self) -> Result<()> {
        if self.is_absolute() { Ok(()) } else { Err(Error::Invocation("File path must be absolute.".into())) }
    }

    /// The check that a state makes of the file that it edits.
    pub fn require_existing(&self) -> Result<()> {
        self.require_absolute()?;
        if !self.exists() {
            refuse!("{self}: file not found");
        }
        Ok(())
    }
}

impl FromValue for Name {
    fn from_value(value: brine_value::Value) -> std::result::Result<Self, &'static str> {
        String::from_value(value).map(|path| Self::new(&path))
    }
}

impl std::ops::Deref for Name {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl AsRef<Path> for Name {
    fn as_ref(&self) -> &Path {
        self
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

pub fn shown(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

pub fn dirname(path: &str) -> &str {
    let head = &path[..path.len() - basename(path).len()];
    match head.trim_end_matches('/') {
        "" => head,
        trimmed => trimmed,
    }
}

pub fn basename(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn normpath(path: &str) -> String {
    let root = match path.len() - path.trim_start_matches('/').len() {
        0 => "",
        2 => "//",
        _ => "/",
    };
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match (part, parts.last()) {
            ("..", None) if !root.is_empty() => {}
            ("..", Some(&last)) if last != ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    if root.is_empty() && parts.is_empty() { ".".into() } else { format!("{root}{}", parts.join("/")) }
}

/// Where `path` leads, even if nothing is there yet.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    let mut current = path.to_owned();
    for _ in 0..MAX_LINK_HOPS {
        let Ok(target) = std::fs::read_link(&current) else { return Ok(current) };
        current.pop();
        current.push(target);
    }
    refuse!("Too many levels of symbolic links: {}", path.display())
}

/// Whether anything is there, even a broken link.
pub fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
