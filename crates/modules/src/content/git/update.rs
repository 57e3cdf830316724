//! `git.latest` on a working tree that exists.

use std::collections::BTreeSet;

use brine_value::{Map, Value};

use super::clone::Repository;
use super::goal::{Goal, Kind, current_branch, short};
use super::latest::{Reset, Wanted, matches, up_to_date};
use super::progress::Progress;
use crate::error::Result;
use crate::file::outcome::refuse;
use crate::function::{Context, Plan, Report};

pub struct Update {
    repository: Repository,
    wanted: Wanted,
    goal: Goal,
    head: Option<String>,
    branch: Option<String>,
    /// The branch to switch to, and whether it is new.
    switch: Option<(String, bool)>,
    /// The commit from which the update starts, after any switch. `None` if it starts at the goal or at nothing.
    base: Option<String>,
    is_dirty: bool,
    /// Whether the goal is here already, under its name.
    is_fetched: bool,
    stale_url: Option<Option<String>>,
    new_tags: Vec<String>,
    gone_tags: Vec<String>,
    /// The remote's.
    default_branch: Option<String>,
}

impl Update {
    pub fn look(
        cx: &Context,
        repository: Repository,
        wanted: Wanted,
        goal: Goal,
        refs: &Map,
    ) -> Result<Self> {
        let git = &repository.git;
        // This one fails aloud if git refuses the repository.
        let own_tags: BTreeSet<_> = git.refs(cx, "refs/tags/")?.into_iter().collect();
        let (head, branch) = (git.commit(cx, "HEAD")?, current_branch(cx, git)?);
        let other = wanted.branch.as_deref().filter(|name| Some(*name) != branch.as_deref());
        let base = other.map_or(Ok(head.clone()), |name| git.commit(cx, &format!("refs/heads/{name}")))?;
        let known = git.commit(
            cx,
            &if goal.kind == Kind::Tag { format!("refs/tags/{}", goal.name) } else { goal.name.clone() },
        )?;
        if let Some(old) = known.as_deref().filter(|old| goal.kind == Kind::Tag && !goal.is(Some(old)))
            && wanted.force_reset == Reset::Never
        {
            refuse!(
                "'{}' is a tag, but the remote SHA1 for this tag ({}) doesn't match the local SHA1 ({}). Set \
                 'force_reset' to True to force this update.",
                goal.name,
                short(&goal.commit),
                short(old)
            );
        }
        let under = |prefix| {
            refs.iter().filter_map(move |(name, id)| Some((name.as_str()?.strip_prefix(prefix)?, id)))
        };
        let tags: BTreeSet<_> =
            under("refs/tags/").map(|(name, _)| name.trim_end_matches("^{}").to_owned()).collect();
        let is_fetchable =
            |tag: &&String| wanted.fetch_tags && wanted.depth.is_none() && matches(&wanted.refspec_tag, tag);
        Ok(Self {
            switch: other.map(|name| (name.into(), base.is_none())),
            is_dirty: head.is_some() && git.is_dirty(cx)?,
            is_fetched: goal.is(known.as_deref()),
            stale_url: repository.stale_url(cx)?,
            new_tags: tags.difference(&own_tags).filter(is_fetchable).cloned().collect(),
            gone_tags: own_tags.difference(&tags).filter(|_| wanted.sync_tags).cloned().collect(),
            default_branch: under("refs/heads/")
                .find(|(_, id)| refs.get_str("HEAD") == Some(id))
                .map(|(name, _)| name.into()),
            repository,
            wanted,
            goal,
            head,
            branch,
            base,
        })
    }

    pub fn plan(self, cx: &Context) -> Result<Plan> {
        let is_there = self.goal.is(self.head.as_deref());
        if self.is_dirty && !(self.switch.is_some() && self.wanted.force_checkout) {
            match self.wanted.force_reset {
                Reset::Never | Reset::OnRemoteChanges if is_there && self.switch.is_none() => {
                    return Ok(Plan::unchanged(format!(
                        "{}, but with uncommitted changes. Set 'force_reset' to True to purge uncommitted changes.",
                        up_to_date(&self.repository)
                    )));
                }
                Reset::Never if !is_there && self.moves_head() => return self.refuse_reset(true),
                _ if self.switch.is_some() => refuse!(
                    "Local branch '{}' has uncommitted changes. Set 'force_checkout' to True to discard them and proceed.",
                    self.branch.as_deref().unwrap_or("HEAD")
                ),
                _ => {}
            }
        }
        let resets = (self.is_fetched && self.moves_head()).then(|| self.needs_reset(cx)).transpose()?;
        let predicted = self.predict(cx, resets)?;
        Ok(Progress::plan(predicted, move |cx, progress| {
            let applied = self.apply(cx, progress);
            let head = self.repository.git.commit(cx, "HEAD")?;
            if head != self.head {
                progress.moved("revision", self.head.clone(), head);
                return applied.map(|()| progress.summary());
            }
            applied.map(|()| progress.after(self.settled_comment(), "Changes made"))
        }))
    }

    fn moves_head(&self) -> bool {
        self.wanted.update_head
            || self.switch.is_some()
            || self.head.is_none()
            || self.goal.is(self.head.as_deref())
    }

    fn settled_comment(&self) -> String {
        match self.head.as_deref().filter(|_| !self.moves_head()) {
            None => up_to_date(&self.repository),
            Some(head) => format!(
                "{} is already present and local HEAD ({}) does not match, but update_head=False. HEAD has not been \
                 updated locally.",
                self.goal.location.replace("remote HEAD", "Remote head"),
                short(head)
            ),
        }
    }

    /// Once the goal has been fetched. It fails if a reset is needed and not allowed.
    fn needs_reset(&self, cx: &Context) -> Result<bool> {
        let Some(base) = self.base.as_deref() else { return Ok(false) };
        let is_forward = self.goal.is(Some(base))
            || self
                .repository
                .git
                .probe(cx, &["merge-base", "--is-ancestor", base, &self.goal.commit])?
                .is_some();
        match self.wanted.force_reset {
            Reset::Never if !is_forward => self.refuse_reset(false),
            reset => Ok(!is_forward || (self.is_dirty && self.is_fetched && reset == Reset::Always)),
        }
    }

    fn refuse_reset<T>(&self, is_for_changes: bool) -> Result<T> {
        let (rev, local) = (&*self.wanted.rev, self.branch.as_deref().unwrap_or("HEAD"));
        let hint = match &self.default_branch {
            _ if self.wanted.branch.is_some() => String::new(),
            Some(default) if rev == "HEAD" && default != local => format!(
                " The default remote branch ({default}) differs from the local branch ({local}). To follow that \
                 branch without a forced update, set the 'branch' argument to '{default}'."
            ),
            _ if rev == "HEAD" || rev == local => String::new(),
            _ => format!(
                " The desired rev ({rev}) differs from the name of the local branch ({local}), if the desired rev is \
                 a branch name then a forced update could possibly be avoided by setting the 'branch' argument to \
                 '{rev}' instead."
            ),
        };
        let (to, base) = (short(&self.goal.commit), self.base.as_deref().filter(|_| is_for_changes));
        let from = base.map(|base| format!("from {} ", short(base))).unwrap_or_default();
        let switch =
            self.switch.as_ref().map(|(name, _)| format!(" (after checking out local branch '{name}')"));
        let obstacle = match is_for_changes {
            true => {
                "there are uncommitted changes. Set 'force_reset' to True (or 'remote-changes') to force this \
                     update and discard these changes"
            }
            false => "this is not a fast-forward merge. Set 'force_reset' to True to force this update",
        };
        refuse!(
            "Repository would be updated {from}to {to}{}, but {obstacle}.{hint}",
            switch.unwrap_or_default()
        )
    }

    /// `resets` is `None` if only a fetch will tell.
    fn predict(&self, cx: &Context, resets: Option<bool>) -> Result<Report> {
        let (Self { repository, goal, .. }, mut forecast) = (self, Progress::default());
        let (remote, to) = (&repository.remote, short(&goal.commit));
        if let Some(old) = &self.stale_url {
            let from = old.as_deref().unwrap_or("None");
            forecast.note(format!("Remote '{remote}' would be changed from {from} to {}", repository.shown));
            forecast.moved("remote", old.clone(), repository.shown.as_str());
        }
        if !self.is_fetched || !self.new_tags.is_empty() {
            forecast.note(format!("Remote '{remote}' would be fetched"));
        }
        if !self.gone_tags.is_empty() {
            forecast.note(format!(
                "The following tags would be removed from the local checkout: {}",
                self.gone_tags.join(", ")
            ));
        }
        let tags = [("new_tags", &self.new_tags), ("deleted_tags", &self.gone_tags)];
        forecast.changes.extend(
            tags.into_iter()
                .filter(|(_, it)| !it.is_empty())
                .map(|(key, it)| (key.into(), it.clone().into())),
        );
        let moves = self.moves_head() && !goal.is(self.head.as_deref());
        if moves {
            forecast.moved("revision", self.head.clone(), goal.commit.as_str());
        }
        let verb = resets.map_or("updated", |resets| if resets { "hard-reset" } else { "fast-forwarded" });
        match &self.switch {
            Some((name, true)) => {
                forecast.note(format!(
                    "New branch '{name}' would be checked out, with {} as a starting point",
                    goal.location
                ));
            }
            Some((name, false)) => {
                forecast.note(format!("Branch '{name}' would be checked out and {verb} to {to}"))
            }
            None if moves => {
                let from = self.head.as_deref().map_or("None", short);
                forecast.note(format!("Repository would be {verb} from {from} to {to}"));
            }
            None if resets == Some(true) => {
                forecast.changes.set("forced update", true);
                forecast.note(format!(
                    "{} is up-to-date, but with uncommitted changes. Since 'force_reset' is set to True, these local \
                     changes would be reset. To only reset when there are changes in the remote repository, set \
                     'force_reset' to 'remote-changes'.",
                    repository.target
                ));
            }
            None => {}
        }
        let tracking = match self.switch.as_ref().map_or(self.branch.as_ref(), |(name, _)| Some(name)) {
            Some(branch) if self.moves_head() => goal.tracking_change(cx, &repository.git, branch)?,
            _ => None,
        };
        forecast.steps.extend(tracking.map(|change| format!("Tracking branch would be {change}")));
        if self.wanted.submodules && self.moves_head() && repository.has_stale_submodules(cx)? {
            forecast.note("Submodules would be updated");
        }
        Ok(if forecast.steps.is_empty() {
            Report::done(self.settled_comment(), Map::new())
        } else {
            forecast.pending()
        })
    }

    fn apply(&self, cx: &Context, progress: &mut Progress) -> Result<()> {
        self.bring_refs(cx, progress)?;
        if !self.moves_head() {
            return Ok(());
        }
        let (Self { goal, wanted, .. }, git) = (self, &self.repository.git);
        let resets = self.needs_reset(cx)?;
        // Salt reports these only as part of a new revision.
        let is_staying = goal.is(self.head.as_deref());
        if let Some((name, is_new)) = &self.switch {
            let target: &[&str] = if *is_new { &["-b", name, &goal.name] } else { &[name] };
            let force: &[&str] = if wanted.force_checkout { &["--force"] } else { &[] };
            git.connect(cx, &[&["checkout"], force, target, &["--"]].concat())?;
            progress.note(match is_new {
                true => {
                    format!("New branch '{name}' was checked out, with {} as a starting point", goal.location)
                }
                false => format!("'{name}' was checked out"),
            });
            if is_staying {
                progress.moved("branch", self.branch.clone(), name.as_str());
            }
        }
        if resets || (self.is_dirty && self.switch.is_none()) {
            git.connect(cx, &["reset", "--hard", if resets { &goal.commit } else { "HEAD" }])?;
            progress.steps.extend(self.is_dirty.then(|| "Uncommitted changes were discarded".into()));
        }
        if resets {
            progress.changes.set("forced update", true);
            progress.note(format!("Repository was hard-reset to {}", goal.location));
        }
        if goal.track(cx, git, progress)? && is_staying {
            progress.changes.set("upstream", (goal.kind == Kind::Branch).then_some(goal.name.as_str()));
        }
        if !goal.is(git.commit(cx, "HEAD")?.as_deref()) {
            git.connect(cx, &["merge", "--ff-only", &goal.commit])?;
            progress.note(match goal.kind {
                Kind::Head | Kind::Branch => format!("Repository was fast-forwarded to {}", goal.location),
                Kind::Tag | Kind::Commit => format!("Repository was reset to {} (fast-forward)", goal.name),
            });
            if self.head.is_none() {
                goal.track(cx, git, progress)?;
            }
        }
        if wanted.submodules && self.repository.update_submodules(cx)? && is_staying {
            progress.changes.set("submodules", "updated");
        }
        Ok(())
    }

    fn bring_refs(&self, cx: &Context, progress: &mut Progress) -> Result<()> {
        let (Self { repository, goal, wanted, .. }, git) = (self, &self.repository.git);
        let Repository { remote, shown, .. } = repository;
        if let Some(old) = &self.stale_url {
            repository.set_url(cx)?;
            progress.moved("remote", old.clone(), shown.as_str());
            progress.note(match old {
                Some(old) => format!("Remote '{remote}' changed from {old} to {shown}"),
                None => format!("Remote '{remote}' set to {shown}"),
            });
        }
        if !self.gone_tags.is_empty() {
            let tags = self.gone_tags.iter().map(String::as_str);
            git.text(cx, &["tag", "--delete", "--"].into_iter().chain(tags.clone()).collect::<Vec<_>>())?;
            progress.changes.set("deleted_tags", tags.collect::<Value>());
            progress.note(format!(
                "The following tags were removed from the local checkout: {}",
                self.gone_tags.join(", ")
            ));
        }
        if self.is_fetched && self.new_tags.is_empty() {
            return Ok(());
        }
        // A shallow clone follows one branch, and git lets a local branch track no other.
        if wanted.depth.is_some() && goal.kind == Kind::Branch && git.commit(cx, &goal.name)?.is_none() {
            git.text(cx, &["remote", "set-branches", "--add", remote, &wanted.rev])?;
        }
        if wanted.fetch(cx, repository, Some(goal))? {
            progress.note(format!("{shown} was fetched, resulting in updated refs"));
        }
        if !self.new_tags.is_empty() {
            progress.changes.set("new_tags", self.new_tags.clone());
        }
        if git.commit(cx, &goal.commit)?.is_none() {
            refuse!("Fetch did not successfully retrieve rev '{}' from {shown}", &*wanted.rev);
        }
        Ok(())
    }
}
