//! The `git` functions that only read a repository.

use brine_value::{Map, Value};

use super::arguments::{Account, Command, Logging, Operand, Utf8, flag, split_list};
use super::run::{Git, merged};
use crate::error::{Error, Result};
use crate::function::{Context, functions};

functions!(
    /// Gives git's version, as text or as a list of its parts.
    ///
    /// CLI Example: `salt '*' git.version`
    #[function("git.version", Reads)]
    fn version(cx: &mut Context, #[default_to(false)] versioninfo: bool) -> Result<Value> {
        let printed = Git::new("/", None).text(cx, &["--version"])?;
        let version = printed.split(' ').nth(2).unwrap_or("unknown");
        let part = |part: &str| part.parse::<u64>().map_or(part.into(), Value::from);
        Ok(if versioninfo { version.split('.').map(part).collect() } else { version.into() })
    }

    /// Gives the id of a revision.
    ///
    /// CLI Example: `salt '*' git.revision /srv/app`
    #[function("git.revision", Reads)]
    fn revision(
        cx: &mut Context,
        cwd: String,
        #[default_to("HEAD")] rev: Operand,
        #[default_to(false)] short: bool,
        account: Account,
        _logging: Logging,
    ) -> Result<String> {
        let line: Vec<_> = ["rev-parse"].into_iter().chain(flag(short, "--short")).chain([&*rev]).collect();
        account.git(&cwd).text(cx, &line)
    }

    /// Runs `git rev-parse`.
    ///
    /// CLI Example: `salt '*' git.rev_parse /srv/app HEAD opts=--abbrev-ref`
    #[function("git.rev_parse", Reads)]
    fn rev_parse(
        cx: &mut Context,
        cwd: String,
        rev: Option<Operand>,
        command: Command,
        _logging: Logging,
    ) -> Result<String> {
        command.git(&cwd).text(cx, &command.line(&["rev-parse"], rev.as_deref()))
    }

    /// Gives the branch that is checked out, or HEAD.
    ///
    /// CLI Example: `salt '*' git.current_branch /srv/app`
    #[function("git.current_branch", Reads)]
    fn current_branch(cx: &mut Context, cwd: String, account: Account, _logging: Logging) -> Result<String> {
        account.git(&cwd).text(cx, &["rev-parse", "--abbrev-ref", "HEAD"])
    }

    /// Names a revision by the nearest annotated tag, or else by its short id.
    ///
    /// CLI Example: `salt '*' git.describe /srv/app`
    #[function("git.describe", Reads)]
    fn describe(
        cx: &mut Context,
        cwd: String,
        #[default_to("HEAD")] rev: Operand,
        account: Account,
        _logging: Logging,
    ) -> Result<String> {
        account.git(&cwd).text(cx, &["describe", "--always", &rev])
    }

    /// Lists the files that are `modified`, `new`, `deleted` or `untracked`. Other states go by git's letters.
    ///
    /// CLI Example: `salt '*' git.status /srv/app`
    #[function("git.status", Reads)]
    fn status(cx: &mut Context, cwd: String, account: Account, _logging: Logging) -> Result<Map> {
        let printed = account.git(&cwd).text(cx, &["status", "-z", "--porcelain"])?;
        let (mut entries, mut files) = (printed.split('\0'), Map::new());
        while let Some((letters, name)) = entries.next().and_then(|entry| entry.get(..2).zip(entry.get(3..)))
        {
            // The old name follows.
            if letters.contains(['R', 'C']) {
                entries.next();
            }
            let state = match letters.trim() {
                "M" => "modified",
                "A" => "new",
                "D" => "deleted",
                "??" => "untracked",
                other => other,
            };
            append(&mut files, state, name);
        }
        Ok(files)
    }

    /// Lists the local branches, or the remote ones.
    ///
    /// CLI Example: `salt '*' git.list_branches /srv/app`
    #[function("git.list_branches", Reads)]
    fn list_branches(
        cx: &mut Context,
        cwd: String,
        #[default_to(false)] remote: bool,
        account: Account,
        _logging: Logging,
    ) -> Result<Vec<String>> {
        account.git(&cwd).refs(cx, if remote { "refs/remotes/" } else { "refs/heads/" })
    }

    /// Lists the tags.
    ///
    /// CLI Example: `salt '*' git.list_tags /srv/app`
    #[function("git.list_tags", Reads)]
    fn list_tags(cx: &mut Context, cwd: String, account: Account, _logging: Logging) -> Result<Vec<String>> {
        account.git(&cwd).refs(cx, "refs/tags/")
    }

    /// Runs `git diff`.
    ///
    /// CLI Example: `salt '*' git.diff /srv/app HEAD~1 HEAD paths=README`
    #[function("git.diff", Changes)]
    fn diff(
        cx: &mut Context,
        cwd: String,
        item1: Option<Operand>,
        item2: Option<Operand>,
        command: Command,
        #[default_to(false)] no_index: bool,
        #[default_to(false)] cached: bool,
        paths: Option<Value>,
        _output_encoding: Option<Utf8>,
    ) -> Result<String> {
        if no_index && cached {
            return Err(Error::Execution(
                "The 'no_index' and 'cached' options cannot be used together".into(),
            ));
        }
        let paths = split_list::<String>("paths", paths)?;
        let items =
            [item1.as_deref().filter(|_| !no_index), item2.as_deref().filter(|_| !no_index && !cached)];
        let mut line =
            command.line(&["diff"], flag(no_index, "--no-index").into_iter().chain(flag(cached, "--cached")));
        line.extend(
            items
                .into_iter()
                .flatten()
                .chain(flag(!paths.is_empty(), "--"))
                .chain(paths.iter().map(String::as_str)),
        );
        let git = command.git(&cwd);
        if no_index { Ok(merged(&git.attempt(cx, &line)?)) } else { git.text(cx, &line) }
    }

    /// Gives the best common ancestor of commits, or with `is_ancestor` says whether the first leads to the second.
    ///
    /// CLI Example: `salt '*' git.merge_base /srv/app HEAD,origin/main`
    #[function("git.merge_base", Reads)]
    fn merge_base(
        cx: &mut Context,
        cwd: String,
        refs: Option<Value>,
        #[default_to(false)] octopus: bool,
        #[default_to(false)] is_ancestor: bool,
        #[default_to(false)] independent: bool,
        fork_point: Option<Operand>,
        command: Command,
        _logging: Logging,
        #[default_to(false)] all: bool,
    ) -> Result<Value> {
        let refs = split_list::<Operand>("refs", refs)?;
        if is_ancestor && refs.len() != 2 {
            return Err(Error::Invocation("Two refs/commits are required if 'is_ancestor' is True".into()));
        }
        let modes = [
            flag(all, "--all"),
            flag(octopus, "--octopus"),
            flag(is_ancestor, "--is-ancestor"),
            flag(independent, "--independent"),
            flag(fork_point.is_some(), "--fork-point"),
            fork_point.as_deref(),
        ];
        let line =
            command.line(&["merge-base"], modes.into_iter().flatten().chain(refs.iter().map(|name| &**name)));
        let git = command.git(&cwd);
        Ok(match () {
            () if is_ancestor => git.attempt(cx, &line)?.is_success.into(),
            () if all => git.lines(cx, &line)?.into(),
            () => git.lines(cx, &line)?.into_iter().next().into(),
        })
    }
);

/// Adds to the list under `key`.
pub fn append(lists: &mut Map, key: &str, item: &str) {
    match lists.get_str_mut(key) {
        Some(Value::List(items)) => items.push(item.into()),
        _ => lists.set(key, vec![item]),
    }
}
