//! `git.latest`: its arguments, a new clone, and bare repositories.

use brine_value::{Map, Value};

use super::arguments::Operand;
use super::clone::{Credentials, Repository};
use super::goal::{Goal, Kind};
use super::progress::{Progress, prefixed};
use super::remote::list_refs;
use super::update::Update;
use crate::error::Result;
use crate::file::outcome::refuse;
use crate::function::{Context, FromValue, Plan, Report, argument_group, states};

const FETCH_FAILED: &str = "Fetch failed. Set 'force_fetch' to True to force the fetch if the failure was due to \
                            not being able to fast-forward. Output of the fetch command follows:\n\n";

states!(
    /// Clones the repository at `name` to `target`, and keeps it at `rev`: a branch, a tag or a commit.
    ///
    /// branch: the local branch to have checked out.
    /// force_reset: allows an update that is no fast-forward, and discards uncommitted changes. With
    /// remote-changes, it discards them only when there is an update.
    /// force_fetch: accepts a remote branch that has been rewritten.
    /// force_checkout: discards uncommitted changes to switch to `branch`.
    /// force_clone: empties a `target` that is no repository.
    /// sync_tags: deletes the tags that the remote lacks.
    /// identity: an SSH key, or a list to try in turn, here or on the master.
    #[state("git.latest")]
    fn latest(
        cx: &mut Context,
        name: Operand,
        target: String,
        wanted: Wanted,
        credentials: Credentials,
    ) -> Result<Plan> {
        let repository = Repository::new(name, target, &wanted.remote, credentials)?;
        let is_bare = wanted.bare || wanted.mirror;
        if is_bare && &*wanted.rev != "HEAD" {
            refuse!("'rev' is not compatible with the 'mirror' and 'bare' arguments");
        } else if cx.is_test && !repository.exists(is_bare) && !repository.git.outside().is_usable() {
            // An earlier state may be about to add the user.
            return repository.predict_clone(wanted.force_clone).map(Plan::Settled);
        }
        let refs = repository.remote_refs(cx)?;
        let goal = Goal::find(&refs, &wanted.rev, &wanted.remote).filter(|_| !is_bare);
        if wanted.depth.is_some()
            && !goal.as_ref().is_some_and(|goal| matches!(goal.kind, Kind::Branch | Kind::Tag))
        {
            refuse!(
                "When 'depth' is used, 'rev' must be set to the name of a branch or tag on the remote repository"
            );
        }
        match goal {
            None if &*wanted.rev != "HEAD" => {
                refuse!("No revision matching '{}' exists in the remote repository", &*wanted.rev)
            }
            goal if !repository.exists(is_bare) => wanted.plan_clone(repository, goal),
            Some(goal) => Update::look(cx, repository, wanted, goal, &refs)?.plan(cx),
            None if is_bare => wanted.plan_bare_update(cx, repository, &refs),
            None if repository.git.commit(cx, "HEAD")?.is_none() => {
                Ok(Plan::unchanged(up_to_date(&repository)))
            }
            None => {
                refuse!("Remote repository is empty, cannot update from a non-empty to an empty repository")
            }
        }
    }
);

argument_group!(
    pub struct Wanted {
        #[default_to("HEAD")]
        pub rev: Operand,
        pub branch: Option<Operand>,
        #[default_to(true)]
        pub update_head: bool,
        #[default_to(false)]
        pub force_checkout: bool,
        #[default_to(false)]
        force_clone: bool,
        #[default_to(false)]
        force_fetch: bool,
        #[default_to(false)]
        pub force_reset: Reset,
        #[default_to(false)]
        pub submodules: bool,
        #[default_to(false)]
        bare: bool,
        #[default_to(false)]
        mirror: bool,
        #[default_to("origin")]
        remote: Operand,
        #[default_to(true)]
        pub fetch_tags: bool,
        #[default_to(true)]
        pub sync_tags: bool,
        pub depth: Option<u64>,
        #[default_to("*")]
        refspec_branch: Operand,
        #[default_to("*")]
        pub refspec_tag: Operand,
    }
);

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Reset {
    Never,
    OnRemoteChanges,
    Always,
}

impl FromValue for Reset {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        match value {
            Value::Bool(true) | Value::Int(1) => Ok(Self::Always),
            Value::Bool(false) | Value::Int(0) => Ok(Self::Never),
            Value::Str(word) if word == "remote-changes" => Ok(Self::OnRemoteChanges),
            _ => Err("one of True, False, or 'remote-changes'"),
        }
    }
}

impl Wanted {
    /// Says whether any ref changed. A shallow clone gets only the ref that it is for.
    pub fn fetch(&self, cx: &Context, repository: &Repository, goal: Option<&Goal>) -> Result<bool> {
        let place =
            if self.bare { "refs/heads".into() } else { format!("refs/remotes/{}", repository.remote) };
        let branches = |name: &str| format!("refs/heads/{name}:{place}/{name}");
        let tags = |name: &str| format!("+refs/tags/{name}:refs/tags/{name}");
        let refspecs = match (goal.map(|goal| goal.kind), self.depth) {
            _ if self.mirror => Vec::new(),
            (Some(Kind::Branch), Some(_)) => vec![branches(&self.rev)],
            (Some(Kind::Tag), Some(_)) => vec![tags(&self.rev)],
            _ if self.fetch_tags => vec![branches(&self.refspec_branch), tags(&self.refspec_tag)],
            (Some(Kind::Tag), _) => vec![tags(&self.rev)],
            _ if self.bare => vec![branches(&self.refspec_branch)],
            _ => Vec::new(),
        };
        repository.fetch(cx, self.force_fetch, &refspecs).map_err(prefixed(FETCH_FAILED))
    }

    fn plan_clone(self, repository: Repository, goal: Option<Goal>) -> Result<Plan> {
        Ok(Progress::plan(repository.predict_clone(self.force_clone)?, move |cx, progress| {
            let depth = self.depth.map(|depth| format!("--depth={depth}"));
            let (mut options, kind) = match () {
                () if self.mirror => (vec!["--mirror"], " as mirror"),
                () if self.bare => (vec!["--bare"], " as bare repository"),
                () => (Vec::new(), ""),
            };
            options.extend(depth.iter().flat_map(|depth| [depth, "--branch", &self.rev]));
            repository.clone(cx, self.force_clone, &options, progress)?;
            progress.note(format!("{} cloned to {}{kind}", repository.shown, repository.target));
            let arranged = goal.map_or(Ok(()), |goal| self.arrange_clone(cx, &repository, &goal, progress));
            if let Some(commit) = repository.git.commit(cx, "HEAD")? {
                progress.moved("revision", Value::Null, commit);
            }
            arranged.map(|()| progress.summary())
        }))
    }

    fn arrange_clone(
        &self,
        cx: &Context,
        repository: &Repository,
        goal: &Goal,
        progress: &mut Progress,
    ) -> Result<()> {
        let git = &repository.git;
        if let Some(branch) = self.branch.as_deref()
            && git.commit(cx, &format!("refs/heads/{branch}"))?.is_none()
        {
            git.connect(cx, &["checkout", "-b", branch, &goal.name, "--"])?;
            progress
                .note(format!("Branch '{branch}' checked out, with {} as a starting point", goal.location));
        }
        if !goal.is(git.commit(cx, "HEAD")?.as_deref()) {
            git.connect(cx, &["reset", "--hard", &goal.commit])?;
            progress.note(format!("Repository was reset to {}", goal.location));
        }
        goal.track(cx, git, progress)?;
        if self.submodules {
            repository.update_submodules(cx)?;
        }
        Ok(())
    }

    fn plan_bare_update(self, cx: &Context, repository: Repository, refs: &Map) -> Result<Plan> {
        let list_own =
            |cx: &Context, repository: &Repository| list_refs(cx, &repository.git, &["ls-remote", "."]);
        let (own, stale_url) = (list_own(cx, &repository)?, repository.stale_url(cx)?);
        let is_wanted = |name: &str| match name.trim_end_matches("^{}").split_once("refs/tags/") {
            _ if self.mirror => name != "HEAD",
            Some((_, tag)) => self.fetch_tags && matches(&self.refspec_tag, tag),
            None => {
                name.strip_prefix("refs/heads/").is_some_and(|branch| matches(&self.refspec_branch, branch))
            }
        };
        let is_behind =
            refs.iter().any(|(name, id)| is_wanted(&name.to_string()) && own.get(name) != Some(id));
        let predicted = match is_behind || stale_url.is_some() {
            true => Report::pending(
                format!("Bare repository at {} would be fetched", repository.target),
                Map::new(),
            ),
            false => Report::done(up_to_date(&repository), Map::new()),
        };
        Ok(Progress::plan(predicted, move |cx, progress| {
            if let Some(old) = stale_url {
                repository.set_url(cx)?;
                progress.moved("remote", old, repository.shown.as_str());
            }
            let is_updated = self.fetch(cx, &repository, None)?;
            let outcome = if is_updated { ", resulting in updated refs" } else { "" };
            progress.note(format!("Bare repository at {} was fetched{outcome}", repository.target));
            let (old, new) = (own.get_str("HEAD").cloned(), list_own(cx, &repository)?.remove_str("HEAD"));
            if old != new {
                progress.moved("revision", old, new);
                return Ok(progress.summary());
            } else if is_updated {
                progress.changes.set("updated refs", true);
            }
            Ok(progress.after(up_to_date(&repository), "Changes made"))
        }))
    }
}

pub fn up_to_date(repository: &Repository) -> String {
    format!("Repository {} is up-to-date", repository.target)
}

/// As in a refspec, which has at most one `*`.
pub fn matches(pattern: &str, name: &str) -> bool {
    let around = |(front, back)| name.strip_prefix(front).is_some_and(|rest: &str| rest.ends_with(back));
    pattern.split_once('*').map_or(pattern == name, around)
}
