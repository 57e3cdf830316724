//! The further working trees of a repository.

use std::path::Path;

use brine_value::{Map, map};

use super::arguments::{Account, Command, Logging, Operand, Utf8, flag};
use super::run::Git;
use crate::content::folder::Folder;
use crate::error::{Error, Result};
use crate::file::outcome::refuse;
use crate::file::path::basename;
use crate::file::write::Content;
use crate::function::{Context, functions};

/// How the `.git` file of an added tree begins. A submodule's has a relative path.
const POINTER: &[u8] = b"gitdir: /";

functions!(
    /// Says whether a folder is in a working tree that `git worktree` has added.
    ///
    /// CLI Example: `salt '*' git.is_worktree /srv/app`
    #[function("git.is_worktree", Reads)]
    fn is_worktree(
        cx: &mut Context,
        cwd: String,
        account: Account,
        _output_encoding: Option<Utf8>,
    ) -> Result<bool> {
        let git = account.git(&cwd);
        let top = if git.cwd.is_dir() { git.probe(cx, &["rev-parse", "--show-toplevel"])? } else { None };
        Ok(top.is_some_and(|top| is_added(Path::new(&top))))
    }

    /// Describes the working trees that exist, or with `stale` those that are gone, or `all`.
    ///
    /// CLI Example: `salt '*' git.list_worktrees /srv/app`
    #[function("git.list_worktrees", Reads)]
    fn list_worktrees(
        cx: &mut Context,
        cwd: String,
        #[default_to(false)] stale: bool,
        account: Account,
        _output_encoding: Option<Utf8>,
        #[default_to(false)] all: bool,
    ) -> Result<Map> {
        if all && stale {
            refuse!("'all' and 'stale' cannot both be set to True");
        }
        let (git, mut trees) = (account.git(&cwd), Map::new());
        for entry in git.text(cx, &["worktree", "list", "--porcelain"])?.split("\n\n") {
            let field = |label: &str| entry.lines().find_map(|line| line.strip_prefix(label));
            let Some((path, head)) = field("worktree ").zip(field("HEAD ")) else { continue };
            let (branch, is_stale) = (field("branch refs/heads/"), !Path::new(path).is_dir());
            let mut tree = map! { "stale" => is_stale, "HEAD" => head, "detached" => branch.is_none(), "branch" => branch };
            let tags =
                if branch.is_none() { git.lines(cx, &["tag", "--points-at", head])? } else { Vec::new() };
            if !tags.is_empty() {
                tree.set("tags", tags);
            }
            if all || is_stale == stale {
                trees.set(path, tree);
            }
        }
        Ok(trees)
    }

    /// Adds a working tree, on a new `branch` that is by default named after its folder.
    ///
    /// CLI Example: `salt '*' git.worktree_add /srv/app /srv/hotfix ref=v1.2`
    #[function("git.worktree_add", Changes)]
    fn worktree_add(
        cx: &mut Context,
        cwd: String,
        worktree_path: Operand,
        _ref: Option<Operand>,
        reset_branch: Option<bool>,
        force: Option<bool>,
        #[default_to(false)] detach: bool,
        command: Command,
        _logging: Logging,
        branch: Option<Operand>,
    ) -> Result<String> {
        let mut front = vec!["worktree", "add"];
        match branch.as_deref() {
            Some(_) if detach => {
                return Err(Error::Invocation("Only one of 'branch' and 'detach' is allowed".into()));
            }
            None if detach => front.push("--detach"),
            name => front.extend([
                if reset_branch == Some(true) { "-B" } else { "-b" },
                name.unwrap_or(basename(worktree_path.trim_end_matches('/'))),
            ]),
        }
        front.extend(flag(force == Some(true), "--force"));
        command
            .git(&cwd)
            .all_text(cx, &command.line(&front, [&*worktree_path].into_iter().chain(_ref.as_deref())))
    }

    /// Forgets the working trees that are gone.
    ///
    /// CLI Example: `salt '*' git.worktree_prune /srv/app`
    #[function("git.worktree_prune", Changes)]
    fn worktree_prune(
        cx: &mut Context,
        cwd: String,
        #[default_to(false)] dry_run: bool,
        #[default_to(true)] verbose: bool,
        expire: Option<Operand>,
        command: Command,
        _logging: Logging,
    ) -> Result<String> {
        let options = [
            flag(dry_run, "--dry-run"),
            flag(verbose, "--verbose"),
            flag(expire.is_some(), "--expire"),
            expire.as_deref(),
        ];
        command.git(&cwd).all_text(cx, &command.line(&["worktree", "prune"], options.into_iter().flatten()))
    }

    /// Deletes an added working tree, with any uncommitted changes.
    ///
    /// CLI Example: `salt '*' git.worktree_rm /srv/hotfix`
    #[function("git.worktree_rm", Changes)]
    fn worktree_rm(
        _: &mut Context,
        cwd: String,
        user: Option<String>,
        _output_encoding: Option<Utf8>,
    ) -> Result<bool> {
        let path = Git::new(&cwd, user).cwd;
        match path.parent().zip(path.file_name()) {
            _ if !path.exists() => refuse!("{} does not exist", path.display()),
            Some((above, name)) if is_added(&path) => Ok(Folder::open(above, None)?.remove(name)?),
            _ => refuse!("{} is not a git worktree", path.display()),
        }
    }
);

fn is_added(top: &Path) -> bool {
    let pointer = top.join(".git");
    pointer.is_file() && Content::File(pointer).head(POINTER.len()).is_ok_and(|start| start == POINTER)
}
