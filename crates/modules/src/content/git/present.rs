//! `git.present` and `git.cloned`, which see that a repository exists and never update it.

use brine_value::{Map, map};

use super::arguments::{Account, Operand, Utf8};
use super::clone::{Credentials, Repository, contents, empty};
use super::goal::current_branch;
use super::progress::{Progress, prefixed};
use super::work::Layout;
use crate::error::Result;
use crate::file::outcome::refuse;
use crate::function::{Context, Plan, Report, states};

states!(
    /// Makes an empty repository, bare unless `bare` is False. `force` first empties a folder that is none.
    #[state("git.present")]
    fn present(
        _: &mut Context,
        name: String,
        #[default_to(false)] force: bool,
        #[default_to(true)] bare: bool,
        layout: Layout,
        account: Account,
        _output_encoding: Option<Utf8>,
    ) -> Result<Plan> {
        let (git, kind) = (account.git(&name).terse(), if bare { "bare repository" } else { "repository" });
        if git.cwd.join(if bare { "HEAD" } else { ".git" }).exists() {
            return Ok(Plan::unchanged(""));
        }
        let (empties, mut changes) = (force && git.cwd.is_dir(), map! { "new" => name.as_str() });
        let comment = if empties {
            changes.set("forced init", true);
            format!(
                "Target directory {name} exists. Since force=True, the contents of {name} would be deleted, and a \
                 {kind} would be initialized in its place."
            )
        } else if contents(&git.cwd)?.is_empty() {
            format!("New {kind} would be created")
        } else {
            refuse!(
                "Target '{name}' exists, is non-empty, and is not a git repository. Set the 'force' option to True \
                 to remove this directory's contents and proceed with initializing a repository"
            )
        };
        Ok(Progress::plan(Report::pending(comment, changes.clone()), move |cx, progress| {
            if empties {
                empty(&git.cwd, || progress.changes.set("forced init", true))?;
            }
            layout.init(cx, &git, bare, &[])?;
            progress.changes = changes;
            progress.note(format!("Initialized {kind} in {name}"));
            progress.steps.extend(layout.template.map(|path| format!("Template directory set to {path}")));
            progress.steps.extend(layout.separate_git_dir.map(|path| format!("Gitdir set to {path}")));
            Ok(progress.summary())
        }))
    }

    /// Clones the repository at `name` to `target` if there is none, and has `branch` checked out.
    #[state("git.cloned")]
    fn cloned(
        cx: &mut Context,
        name: Operand,
        target: String,
        branch: Option<Operand>,
        credentials: Credentials,
    ) -> Result<Plan> {
        let (repository, branch) =
            (Repository::new(name, target, "origin", credentials)?, branch.map(|name| name.0));
        let Repository { git, target, shown, .. } = &repository;
        if contents(&git.cwd)?.is_empty() {
            let with_branch =
                branch.as_ref().map(|name| format!(" with branch '{name}'")).unwrap_or_default();
            let comment = format!("{shown} cloned to {target}{with_branch}");
            let predicted = format!("{shown} would be cloned to {target}{with_branch}");
            let predicted = Report::pending(predicted, map! { "new" => format!("{shown} => {target}") });
            return Ok(Progress::plan(predicted, move |cx, progress| {
                let options: Vec<_> = branch.iter().flat_map(|name| ["--branch", name]).collect();
                repository.clone(cx, false, &options, progress).map(|()| comment)
            }));
        } else if !repository.exists(false) {
            refuse!("Target '{target}' exists, is non-empty and is not a git repository");
        }
        git.text(cx, &["rev-parse", "--git-dir"])?;
        let exists = format!("Repository already exists at {target}");
        let Some(branch) = branch else { return Ok(Plan::unchanged(exists)) };
        let old = current_branch(cx, git)?;
        // `branch` may name a tag, which leaves HEAD detached.
        let tagged = if old.is_none() { git.commit(cx, &format!("refs/tags/{branch}"))? } else { None };
        if old.as_ref() == Some(&branch) || (tagged.is_some() && tagged == git.commit(cx, "HEAD")?) {
            return Ok(Plan::unchanged(format!("{exists} and is checked out to branch '{branch}'")));
        }
        let changes: Map =
            map! { "branch" => map! { "old" => old.unwrap_or("HEAD".into()), "new" => branch.as_str() } };
        let predicted = Report::pending(format!("Branch would be changed to '{branch}'"), changes.clone());
        Ok(Progress::plan(predicted, move |cx, progress| {
            let switched = repository.git.connect(cx, &["checkout", &branch, "--"]);
            switched.map_err(prefixed(&format!("Failed to change branch to '{branch}': ")))?;
            progress.changes = changes;
            Ok(format!("Branch changed to '{branch}'"))
        }))
    }
);
