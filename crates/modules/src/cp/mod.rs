//! `cp`: files from the master.

pub mod get;
pub mod list;
pub mod push;
pub mod receive;

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brine_proto::files::{FileInfo, Names};

use crate::error::{Error, Result};
use crate::file::access::{Access, Mode};
use crate::file::write::{Content, replace};
use crate::function::{Context, SaltUrl};

/// Where a file comes from.
pub enum Origin {
    Master(SaltUrl),
    /// An absolute path.
    Local(String),
}

impl Origin {
    pub fn parse(url: &str, saltenv: &str) -> Result<Self> {
        if let Some(url) = SaltUrl::parse(url, saltenv) {
            return Ok(Self::Master(url));
        }
        let path = url.strip_prefix("file://").unwrap_or(url);
        match path.split_once("://") {
            _ if path.starts_with('/') => Ok(Self::Local(path.to_owned())),
            Some((scheme, _)) => {
                Err(Error::Execution(format!("{scheme}:// is not supported; serve the file from salt://")))
            }
            None => Err(Error::Execution(format!("Path '{path}' is not absolute"))),
        }
    }

    pub fn path(&self) -> &str {
        let (Self::Master(SaltUrl { path, .. }) | Self::Local(path)) = self;
        path
    }

    /// `None` if there is no such file.
    pub fn read(&self, cx: &Context) -> Result<Option<Vec<u8>>> {
        let found = match self {
            Self::Master(url) => cx.fetch(url)?,
            Self::Local(path) => Some(PathBuf::from(path)),
        };
        let file = match found.map(fs_err::File::open) {
            None => return Ok(None),
            Some(Err(error)) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Some(opened) => opened?,
        };
        let (mut bytes, limit) = (Vec::new(), cx.settings.max_output_bytes);
        if file.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
            return Err(Error::Execution(format!("{} is over max_output_bytes ({limit})", self.path())));
        }
        Ok(Some(bytes))
    }
}

impl Context<'_> {
    pub fn names(&self, saltenv: &str) -> Result<Arc<Names>> {
        self.sources()?.names(saltenv).map_err(Error::Execution)
    }
}

fn describe(cx: &Context, url: &SaltUrl) -> Result<Option<FileInfo>> {
    cx.sources()?.describe(&url.saltenv, &url.path).map_err(Error::Execution)
}

/// The environment that an argument names, or else the job's.
fn environment(cx: &Context, saltenv: Option<String>) -> String {
    saltenv.filter(|name| !name.is_empty()).unwrap_or_else(|| cx.saltenv())
}

fn salt_url(url: &str, saltenv: &str) -> Result<SaltUrl> {
    SaltUrl::parse(url, saltenv).ok_or_else(|| Error::Execution(format!("Unsupported path: {url}")))
}

/// Replaces the file, or the one behind a link, in one step. With no `mode` it keeps the old one.
fn write(path: &Path, content: &Content, mode: Option<u32>) -> Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    replace(&path, content, &Access { user: None, group: None, mode: mode.map(Mode) }).map(drop)
}
