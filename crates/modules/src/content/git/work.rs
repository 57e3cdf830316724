//! The `git` functions that change a repository on this host.

use brine_value::Value;

use super::arguments::{Account, Command, Logging, Operand, Words, flag};
use super::run::Git;
use crate::error::{Error, Result};
use crate::function::{Context, argument_group, functions};

functions!(
    /// Makes an empty repository.
    ///
    /// CLI Example: `salt '*' git.init /srv/app.git bare=True`
    #[function("git.init", Changes)]
    fn init(
        cx: &mut Context,
        cwd: String,
        #[default_to(false)] bare: bool,
        layout: Layout,
        command: Command,
        _logging: Logging,
    ) -> Result<String> {
        layout.init(cx, &command.git(&cwd), bare, &command.opts.0)
    }

    /// Stages a file.
    ///
    /// CLI Example: `salt '*' git.add /srv/app README`
    #[function("git.add", Changes)]
    fn add(
        cx: &mut Context,
        cwd: String,
        filename: String,
        command: Command,
        _logging: Logging,
    ) -> Result<String> {
        command.git(&cwd).text(cx, &command.line(&["add", "--verbose"], ["--", &filename]))
    }

    /// Removes a file from the index and the working tree.
    ///
    /// CLI Example: `salt '*' git.rm /srv/app README`
    #[function("git.rm", Changes)]
    fn rm(
        cx: &mut Context,
        cwd: String,
        filename: String,
        command: Command,
        _logging: Logging,
    ) -> Result<String> {
        command.git(&cwd).text(cx, &command.line(&["rm"], ["--", &filename]))
    }

    /// Commits what is staged, or one file.
    ///
    /// CLI Example: `salt '*' git.commit /srv/app 'Raise the limit'`
    #[function("git.commit", Changes)]
    fn commit(
        cx: &mut Context,
        cwd: String,
        message: String,
        command: Command,
        filename: Option<String>,
        _logging: Logging,
    ) -> Result<String> {
        let file = filename.iter().flat_map(|name| ["--", name]);
        command.git(&cwd).text(cx, &command.line(&["commit", "-m", &message], file))
    }

    /// Checks out a revision.
    ///
    /// CLI Example: `salt '*' git.checkout /srv/app origin/main opts='-b main'`
    #[function("git.checkout", Changes)]
    fn checkout(
        cx: &mut Context,
        cwd: String,
        rev: Option<Operand>,
        #[default_to(false)] force: bool,
        command: Command,
        _logging: Logging,
    ) -> Result<String> {
        if rev.is_none() && !command.has(&["-b", "-B"]) {
            return Err(Error::Invocation("'rev' argument is required unless -b or -B in opts".into()));
        }
        let front: &[_] = if force { &["checkout", "--force"] } else { &["checkout"] };
        command.git(&cwd).all_text(cx, &command.line(front, rev.as_deref()))
    }

    /// Puts files back as the index has them.
    ///
    /// CLI Example: `salt '*' git.discard_local_changes /srv/app path=README`
    #[function("git.discard_local_changes", Changes)]
    fn discard_local_changes(
        cx: &mut Context,
        cwd: String,
        #[default_to(".")] path: String,
        account: Account,
        _logging: Logging,
    ) -> Result<String> {
        account.git(&cwd).all_text(cx, &["checkout", "--", &path])
    }

    /// Makes a branch, or with `opts` moves or deletes one.
    ///
    /// CLI Example: `salt '*' git.branch /srv/app old opts=-D`
    #[function("git.branch", Changes)]
    fn branch(
        cx: &mut Context,
        cwd: String,
        name: Option<Operand>,
        command: Command,
        _logging: Logging,
    ) -> Result<bool> {
        command.git(&cwd).text(cx, &command.line(&["branch"], name.as_deref())).map(|_| true)
    }

    /// Makes a tag, annotated if it has a message, or with `opts=-d` deletes one.
    ///
    /// CLI Example: `salt '*' git.tag /srv/app v1.2`
    #[function("git.tag", Changes)]
    fn tag(
        cx: &mut Context,
        cwd: String,
        name: Operand,
        #[default_to("HEAD")] _ref: Operand,
        message: Option<String>,
        command: Command,
        _logging: Logging,
    ) -> Result<String> {
        let front: Vec<_> =
            ["tag"].into_iter().chain(message.iter().flat_map(|text| ["-a", "-m", text])).collect();
        let rest = [&*name].into_iter().chain(flag(!command.has(&["-d", "--delete"]), &_ref));
        command.git(&cwd).all_text(cx, &command.line(&front, rest))
    }

    /// Runs `git reset`.
    ///
    /// CLI Example: `salt '*' git.reset /srv/app opts='--hard HEAD'`
    #[function("git.reset", Changes)]
    fn reset(
        cx: &mut Context,
        cwd: String,
        command: Command,
        identity: Option<Vec<String>>,
        _logging: Logging,
    ) -> Result<String> {
        command.text_with_identity(cx, &cwd, identity, "reset", None)
    }

    /// Merges a revision, or the upstream branch.
    ///
    /// CLI Example: `salt '*' git.merge /srv/app origin/main opts=--ff-only`
    #[function("git.merge", Changes)]
    fn merge(
        cx: &mut Context,
        cwd: String,
        rev: Option<Operand>,
        command: Command,
        identity: Option<Vec<String>>,
        _logging: Logging,
    ) -> Result<String> {
        command.text_with_identity(cx, &cwd, identity, "merge", rev.as_deref())
    }

    /// Rebases the current branch.
    ///
    /// CLI Example: `salt '*' git.rebase /srv/app origin/main`
    #[function("git.rebase", Changes)]
    fn rebase(
        cx: &mut Context,
        cwd: String,
        #[default_to("master")] rev: String,
        command: Command,
        _logging: Logging,
    ) -> Result<String> {
        if command.has(&["-i", "--interactive"]) {
            return Err(Error::Invocation("Interactive rebases are not supported".into()));
        } else if rev.split_whitespace().any(|word| word.starts_with('-')) {
            return Err(Error::Invocation("rev must not hold options; pass them in opts".into()));
        }
        command.git(&cwd).text(cx, &command.line(&["rebase"], rev.split_whitespace()))
    }

    /// Runs `git stash`.
    ///
    /// CLI Example: `salt '*' git.stash /srv/app pop`
    #[function("git.stash", Changes)]
    fn stash(
        cx: &mut Context,
        cwd: String,
        #[default_to("save")] action: Operand,
        command: Command,
        _logging: Logging,
    ) -> Result<String> {
        command.git(&cwd).text(cx, &command.line(&["stash", &action], None))
    }

    /// Reads or sets a symbolic ref.
    ///
    /// CLI Example: `salt '*' git.symbolic_ref /srv/app HEAD`
    #[function("git.symbolic_ref", Changes)]
    fn symbolic_ref(
        cx: &mut Context,
        cwd: String,
        _ref: Operand,
        value: Option<Operand>,
        command: Command,
        _logging: Logging,
    ) -> Result<String> {
        command
            .git(&cwd)
            .text(cx, &command.line(&["symbolic-ref"], [&*_ref].into_iter().chain(value.as_deref())))
    }

    /// Writes a revision to an archive, under `prefix` or else the name of the repository's folder.
    ///
    /// CLI Example: `salt '*' git.archive /srv/app /tmp/app.tar.gz`
    #[function("git.archive", Changes)]
    fn archive(
        cx: &mut Context,
        cwd: String,
        output: String,
        #[default_to("HEAD")] rev: Operand,
        prefix: Option<String>,
        #[default_to("")] git_opts: Words,
        account: Account,
        _logging: Logging,
        format: Option<String>,
    ) -> Result<bool> {
        let git = account.git(&cwd).with_options(&git_opts.0);
        let prefix =
            prefix.unwrap_or_else(|| format!("{}/", git.cwd.file_name().unwrap_or_default().display()));
        let output = account.git(&output).path();
        let mut line = vec!["archive", "--prefix", &prefix];
        line.extend(format.iter().flat_map(|format| ["--format", format]).chain(["--output", &output, &rev]));
        git.text(cx, &line).map(|_| true)
    }
);

argument_group!(
    pub struct Layout {
        pub template: Option<String>,
        pub separate_git_dir: Option<String>,
        shared: Option<Value>,
    }
);

impl Layout {
    pub fn init(&self, cx: &Context, git: &Git, bare: bool, options: &[String]) -> Result<String> {
        // YAML and the command line drop the zero of a mode.
        let shared = self.shared.as_ref().map(|shared| match shared {
            Value::Int(mode) => format!("0{mode}"),
            word => word.to_string().to_lowercase(),
        });
        let named =
            [("template", &self.template), ("separate-git-dir", &self.separate_git_dir), ("shared", &shared)];
        let named: Vec<_> =
            named.iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?))).collect();
        let (path, mut line) = (git.path(), vec!["init"]);
        line.extend(flag(bare, "--bare").into_iter().chain(named.iter().chain(options).map(String::as_str)));
        line.extend(["--", &path]);
        git.outside().text(cx, &line)
    }
}
