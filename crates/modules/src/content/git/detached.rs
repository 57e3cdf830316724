//! `git.detached`.

use brine_value::Map;

use super::arguments::Operand;
use super::clone::{Credentials, Repository};
use super::goal::{Goal, is_hash};
use super::progress::{Progress, prefixed};
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, argument_group, states};

const SETTLED: &str = "Already checked out at correct revision";

states!(
    /// Clones the repository at `name` to `target`, and checks out the commit of `rev` with no local branch.
    ///
    /// hard_reset: discards uncommitted changes.
    /// fetch_remote: False looks for `rev` only among what has been fetched.
    #[state("git.detached")]
    fn detached(
        cx: &mut Context,
        name: Operand,
        target: String,
        wanted: Wanted,
        credentials: Credentials,
    ) -> Result<Plan> {
        let repository = Repository::new(name, target, &wanted.remote, credentials)?;
        if repository.exists(false) {
            return wanted.plan_update(cx, repository);
        }
        let predicted = Report { changes: Map::new(), ..repository.predict_clone(wanted.force_clone)? };
        Ok(Progress::plan(predicted, move |cx, progress| {
            repository.clone(cx, wanted.force_clone, &["--no-checkout"], progress)?;
            progress.note(format!("{} cloned to {}", repository.shown, repository.target));
            wanted.check_out(cx, &repository, None, progress)?;
            // Salt leaves it out, as HEAD says as much.
            progress.changes.remove_str("new");
            Ok(progress.summary())
        }))
    }
);

argument_group!(
    pub struct Wanted {
        rev: Operand,
        #[default_to("origin")]
        remote: Operand,
        #[default_to(false)]
        force_clone: bool,
        #[default_to(false)]
        force_checkout: bool,
        #[default_to(true)]
        fetch_remote: bool,
        #[default_to(false)]
        hard_reset: bool,
        #[default_to(false)]
        submodules: bool,
    }
);

impl Wanted {
    fn plan_update(self, cx: &Context, repository: Repository) -> Result<Plan> {
        let (git, remote) = (&repository.git, &repository.remote);
        let discards = git.is_dirty(cx)? && self.hard_reset;
        // A clone that got no further has a HEAD, but no files.
        let is_unfilled = git.cwd.join(".git").is_dir() && !git.cwd.join(".git/index").exists();
        let head = git.commit(cx, "HEAD")?.filter(|_| !is_unfilled);
        let (known, stale_url) = (self.resolve(cx, &repository)?, repository.stale_url(cx)?);
        let commit = match known
            .clone()
            .filter(|known| !self.fetch_remote || known.starts_with(&self.rev.to_lowercase()))
        {
            None if self.fetch_remote => {
                Goal::find(&repository.remote_refs(cx)?, &self.rev, remote).map(|goal| goal.commit)
            }
            known => known,
        };
        let commit = commit.ok_or_else(|| self.missing())?;
        let fetches = known.as_ref() != Some(&commit);
        let mut forecast = Progress::default();
        let steps = [
            (stale_url.is_some(), format!("Remote {remote} would be set to {}", repository.shown)),
            (fetches, format!("Repository remote {remote} would be fetched")),
            (discards, format!("Hard reset to HEAD would be performed on {}", repository.target)),
        ];
        forecast.steps.extend(steps.into_iter().filter(|(is_due, _)| *is_due).map(|(_, step)| step));
        if head.as_ref() != Some(&commit) {
            forecast.note(format!("Commit ID {commit} would be checked out at {}", repository.target));
            forecast.moved("HEAD", head.clone(), commit);
        }
        if self.submodules && repository.has_stale_submodules(cx)? {
            forecast.note("Submodules would be updated");
        }
        let predicted =
            if forecast.steps.is_empty() { Report::done(SETTLED, Map::new()) } else { forecast.pending() };
        Ok(Progress::plan(predicted, move |cx, progress| {
            let Repository { remote, shown, .. } = &repository;
            if let Some(old) = stale_url {
                repository.set_url(cx)?;
                progress.note(format!(
                    "Remote {remote} updated from '{}' to '{shown}'",
                    old.as_deref().unwrap_or("None")
                ));
                progress.moved("remote", old, shown.as_str());
            }
            let refspecs =
                [format!("refs/heads/*:refs/remotes/{remote}/*"), "+refs/tags/*:refs/tags/*".into()];
            if fetches && repository.fetch(cx, true, &refspecs).map_err(prefixed("Fetch failed:\n\n"))? {
                progress.note(format!("Remote {remote} was fetched, resulting in updated refs"));
            }
            if discards {
                repository.git.connect(cx, &["reset", "--hard", "HEAD"])?;
                progress.note("Repository was reset to HEAD before checking out revision");
                progress.changes.set("forced update", true);
            }
            self.check_out(cx, &repository, head, progress).map(|()| progress.summary())
        }))
    }

    /// Among what has been fetched.
    fn resolve(&self, cx: &Context, repository: &Repository) -> Result<Option<String>> {
        let rev = &*self.rev;
        let names = [format!("refs/remotes/{}/{rev}", repository.remote), format!("refs/tags/{rev}")];
        let mut names = names.into_iter().chain(is_hash(rev).then(|| rev.into()));
        names.find_map(|name| repository.git.commit(cx, &name).transpose()).transpose()
    }

    fn check_out(
        &self,
        cx: &Context,
        repository: &Repository,
        head: Option<String>,
        progress: &mut Progress,
    ) -> Result<()> {
        let commit = self.resolve(cx, repository)?.ok_or_else(|| self.missing())?;
        let is_there = head.as_ref() == Some(&commit);
        if !is_there {
            let force: &[&str] = if self.force_checkout { &["--force"] } else { &[] };
            repository.git.connect(cx, &[&["checkout", "--detach"], force, &[&commit, "--"]].concat())?;
            progress.note(format!("Commit ID {commit} was checked out at {}", repository.target));
            progress.moved("HEAD", head, commit);
        }
        if self.submodules {
            if repository.update_submodules(cx)? && is_there {
                progress.changes.set("submodules", "updated");
            }
            progress.note("Submodules were updated");
        }
        progress.steps.extend(is_there.then(|| SETTLED.into()));
        Ok(())
    }

    fn missing(&self) -> Error {
        Error::Execution(format!("Revision '{}' does not exist", &*self.rev))
    }
}
