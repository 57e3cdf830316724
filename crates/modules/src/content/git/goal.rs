//! The commit that `rev` stands for at the remote.

use brine_value::{Map, Value};

use super::progress::Progress;
use super::run::Git;
use crate::error::Result;
use crate::function::Context;

pub struct Goal {
    /// For `Kind::Commit`, as short as it was given.
    pub commit: String,
    pub kind: Kind,
    /// What git knows it by after a fetch.
    pub name: String,
    /// For comments.
    pub location: String,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Kind {
    Head,
    Branch,
    Tag,
    Commit,
}

impl Goal {
    pub fn find(refs: &Map, rev: &str, remote: &str) -> Option<Self> {
        let id = |name: String| refs.get_str(&name).map(Value::to_string);
        let tagged = || id(format!("refs/tags/{rev}^{{}}")).or_else(|| id(format!("refs/tags/{rev}")));
        let (commit, kind) = match rev {
            "HEAD" => (id(rev.into())?, Kind::Head),
            _ => (id(format!("refs/heads/{rev}")).map(|id| (id, Kind::Branch)))
                .or_else(|| tagged().map(|id| (id, Kind::Tag)))
                .or_else(|| is_hash(rev).then(|| (rev.to_lowercase(), Kind::Commit)))?,
        };
        let (name, location) = match (kind, short(&commit)) {
            (Kind::Head, id) => (commit.clone(), format!("remote HEAD ({id})")),
            (Kind::Branch, id) => (format!("{remote}/{rev}"), format!("{remote}/{rev} ({id})")),
            (Kind::Tag, id) => (rev.into(), format!("{rev} ({id})")),
            (Kind::Commit, id) => (commit.clone(), id.into()),
        };
        Some(Self { commit, kind, name, location })
    }

    pub fn is(&self, commit: Option<&str>) -> bool {
        commit.is_some_and(|commit| commit.starts_with(&self.commit))
    }

    /// What must become of a branch's upstream, in Salt's words: as in "set to origin/main".
    pub fn tracking_change(&self, cx: &Context, git: &Git, branch: &str) -> Result<Option<String>> {
        let upstream = git.probe(cx, &["rev-parse", "--abbrev-ref", &format!("{branch}@{{upstream}}")])?;
        Ok(match (self.kind, upstream) {
            (Kind::Branch, None) => Some(format!("set to {}", self.name)),
            (Kind::Branch, Some(old)) if old != self.name => Some(format!("updated to {}", self.name)),
            (Kind::Tag | Kind::Commit, Some(_)) => Some("unset".into()),
            _ => None,
        })
    }

    /// Has the current branch, if there is one, follow a remote branch and nothing else. Says whether that is new.
    pub fn track(&self, cx: &Context, git: &Git, progress: &mut Progress) -> Result<bool> {
        let Some(branch) = current_branch(cx, git)? else { return Ok(false) };
        let Some(change) = self.tracking_change(cx, git, &branch)? else { return Ok(false) };
        match self.kind {
            Kind::Branch => git.text(cx, &["branch", "--set-upstream-to", &self.name])?,
            _ => git.text(cx, &["branch", "--unset-upstream"])?,
        };
        progress.note(format!("Tracking branch was {change}"));
        Ok(true)
    }
}

/// `None` if HEAD is detached, or its branch has no commit yet.
pub fn current_branch(cx: &Context, git: &Git) -> Result<Option<String>> {
    let name = git.probe(cx, &["rev-parse", "--symbolic-full-name", "HEAD"])?;
    Ok(name.and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned)))
}

pub fn is_hash(rev: &str) -> bool {
    (4..=64).contains(&rev.len()) && rev.bytes().all(|digit| digit.is_ascii_hexdigit())
}

pub fn short(commit: &str) -> &str {
    commit.get(..7).unwrap_or(commit)
}
