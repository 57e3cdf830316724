//! A remote repository and the folder for its clone, as the states see them.

use std::ffi::OsString;
use std::path::Path;

use brine_value::Map;

use super::arguments::{Account, Https, Operand, Utf8};
use super::progress::{Progress, prefixed};
use super::remote::{fetched, list_refs, set_url, url_of};
use super::run::Git;
use crate::content::folder::Folder;
use crate::content::http::redact;
use crate::error::Result;
use crate::file::outcome::refuse;
use crate::function::{Context, Report, argument_group};

argument_group!(
    pub struct Credentials {
        account: Account,
        identity: Option<Vec<String>>,
        https: Https,
        _output_encoding: Option<Utf8>,
    }
);

pub struct Repository {
    pub git: Git,
    pub target: String,
    /// The URL without any password.
    pub shown: String,
    pub remote: String,
    url: String,
    /// As Salt would have stored it, which will do as well.
    url_with_login: String,
}

impl Repository {
    pub fn new(url: Operand, target: String, remote: &str, credentials: Credentials) -> Result<Self> {
        let Credentials { account, identity, https, .. } = credentials;
        if !target.starts_with('/') {
            refuse!("target '{target}' is not an absolute path");
        } else if Path::new(&target).is_file() {
            refuse!("Target '{target}' exists and is a regular file, cannot proceed");
        }
        let is_relative = |path: &&String| {
            !path.is_empty() && !path.starts_with(['/', '~']) && !path.starts_with("salt://")
        };
        if let Some(path) = identity.iter().flatten().find(is_relative) {
            refuse!("identity '{path}' is not an absolute path");
        }
        let git = account.git(&target).terse().with_identity(identity, None).with_login(&https, &url)?;
        Ok(Self {
            git,
            target,
            shown: redact(&url),
            remote: remote.into(),
            url_with_login: https.embed(&url)?,
            url: url.0,
        })
    }

    pub fn exists(&self, is_bare: bool) -> bool {
        self.git.cwd.join(if is_bare { "refs" } else { ".git" }).exists()
    }

    /// The remote's HEAD, branches and tags.
    pub fn remote_refs(&self, cx: &Context) -> Result<Map> {
        list_refs(cx, &self.git.outside(), &["ls-remote", &self.url, "HEAD", "refs/heads/*", "refs/tags/*"])
            .map_err(prefixed("Failed to check remote refs: "))
    }

    /// If the remote is not at our URL, where it is, if anywhere.
    pub fn stale_url(&self, cx: &Context) -> Result<Option<Option<String>>> {
        let url = url_of(cx, &self.git, &self.remote)?;
        let is_ours = url.as_ref().is_some_and(|url| [&self.url, &self.url_with_login].contains(&url));
        Ok((!is_ours).then(|| url.as_deref().map(redact)))
    }

    pub fn set_url(&self, cx: &Context) -> Result<()> {
        set_url(cx, &self.git, &self.remote, &self.url)
    }

    /// Says whether any ref changed.
    pub fn fetch(&self, cx: &Context, force: bool, refspecs: &[String]) -> Result<bool> {
        let mut line = vec!["fetch"];
        line.extend(
            force
                .then_some("--force")
                .into_iter()
                .chain(["--", &self.remote])
                .chain(refspecs.iter().map(String::as_str)),
        );
        Ok(!fetched(&self.git.connect(cx, &line)?.stderr).is_empty())
    }

    /// Whether a submodule is missing, or at another commit than is recorded for it.
    pub fn has_stale_submodules(&self, cx: &Context) -> Result<bool> {
        let status = self.git.probe(cx, &["submodule", "status", "--recursive"])?;
        Ok(status.is_none_or(|status| status.lines().any(|line| !line.starts_with(' '))))
    }

    /// Says whether any changed.
    pub fn update_submodules(&self, cx: &Context) -> Result<bool> {
        let updated = self.git.connect(cx, &["submodule", "update", "--init", "--recursive"]);
        Ok(!updated.map_err(prefixed("Failed to update submodules: "))?.stdout.is_empty())
    }

    /// What a dry run says of `clone`, unless something is in the way.
    pub fn predict_clone(&self, force: bool) -> Result<Report> {
        let Self { target, shown, .. } = self;
        let mut changes = Map::new();
        let comment = if force && self.git.cwd.is_dir() {
            changes.set("forced clone", true);
            format!(
                "Target directory {target} exists. Since force_clone=True, the contents of {target} would be \
                 deleted, and {shown} would be cloned into this directory."
            )
        } else if contents(&self.git.cwd)?.is_empty() {
            format!("Repository {shown} would be cloned to {target}")
        } else {
            refuse!(
                "Target '{target}' exists, is non-empty and is not a git repository. Set the 'force_clone' option to \
                 True to remove this directory's contents and proceed with cloning the remote repository"
            )
        };
        changes.set("new", format!("{shown} => {target}"));
        Ok(Report::pending(comment, changes))
    }

    pub fn clone(&self, cx: &Context, force: bool, options: &[&str], progress: &mut Progress) -> Result<()> {
        let Self { target, shown, .. } = self;
        if force && self.git.cwd.is_dir() {
            empty(&self.git.cwd, || progress.changes.set("forced clone", true))?;
            progress.changes.set("forced clone", true);
        }
        let origin: &[_] = if self.remote == "origin" { &[] } else { &["--origin", self.remote.as_str()] };
        let line = [&["clone"], options, origin, &["--", &self.url, target]].concat();
        self.git.outside().connect(cx, &line).map_err(prefixed("Clone failed: "))?;
        progress.changes.set("new", format!("{shown} => {target}"));
        Ok(())
    }
}

pub fn contents(folder: &Path) -> Result<Vec<OsString>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    fs_err::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

/// Removes what a folder holds, and calls `note` for each.
pub fn empty(path: &Path, mut note: impl FnMut()) -> Result<()> {
    if fs_err::canonicalize(path)?.parent().is_none() {
        refuse!("Refusing to empty the root directory");
    }
    let folder = Folder::open(path, None)?;
    contents(path)?.iter().try_for_each(|name| Ok(folder.remove(name).map(|_| note())?))
}
