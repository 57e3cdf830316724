//! The `git` functions that name or talk to other repositories.

use brine_value::{Map, Value, map};

use super::arguments::{Account, Command, Https, Logging, Operand, Utf8, flag, split_list};
use super::inspect::append;
use super::run::Git;
use crate::content::http::redact;
use crate::error::{Error, Result};
use crate::file::outcome::refuse;
use crate::function::{Context, Line, argument_group, functions};

functions!(
    /// Clones a repository to `cwd`, or to `name` under it.
    ///
    /// identity: an SSH key, or a list to try in turn, here or on the master.
    /// https_user, https_pass: a login, which is not stored.
    ///
    /// CLI Example: `salt '*' git.clone /srv/app https://git.example.com/app.git`
    #[function("git.clone", Changes)]
    fn clone(
        cx: &mut Context,
        cwd: String,
        url: Option<Operand>,
        name: Option<String>,
        command: Command,
        identity: Option<Vec<String>>,
        https: Https,
        #[default_to(false)] _ignore_retcode: bool,
        saltenv: Option<String>,
        _output_encoding: Option<Utf8>,
    ) -> Result<bool> {
        let url = url.ok_or_else(|| Error::Invocation("Missing 'url' argument".into()))?;
        let mut git = command.git(&cwd).with_identity(identity, saltenv).with_login(&https, &url)?;
        git.cwd.extend(name);
        git.outside().connect(cx, &command.line(&["clone"], ["--", &url, &git.path()])).map(|_| true)
    }

    /// Fetches, and gives the `new branches`, `new tags`, `updated branches` and `updated tags`.
    ///
    /// CLI Example: `salt '*' git.fetch /srv/app origin`
    #[function("git.fetch", Changes)]
    fn fetch(
        cx: &mut Context,
        cwd: String,
        remote: Option<Operand>,
        #[default_to(false)] force: bool,
        refspecs: Option<Value>,
        command: Command,
        connection: Connection,
    ) -> Result<Map> {
        let refspecs = split_list::<Operand>("refspecs", refspecs)?;
        let front: &[_] = if force { &["fetch", "--force"] } else { &["fetch"] };
        let line = command.line(front, remote.iter().chain(&refspecs).map(|name| &**name));
        Ok(fetched(&connection.of(command.git(&cwd)).connect(cx, &line)?.stderr))
    }

    /// Fetches and merges the upstream branch.
    ///
    /// CLI Example: `salt '*' git.pull /srv/app opts=--ff-only`
    #[function("git.pull", Changes)]
    fn pull(cx: &mut Context, cwd: String, command: Command, connection: Connection) -> Result<String> {
        Ok(connection.of(command.git(&cwd)).connect(cx, &command.line(&["pull"], None))?.stdout)
    }

    /// Pushes a ref.
    ///
    /// CLI Example: `salt '*' git.push /srv/app origin main`
    #[function("git.push", Changes)]
    fn push(
        cx: &mut Context,
        cwd: String,
        remote: Option<Operand>,
        _ref: Option<Operand>,
        command: Command,
        connection: Connection,
    ) -> Result<String> {
        let line = command.line(&["push"], remote.as_deref().into_iter().chain(_ref.as_deref()));
        Ok(redact(&connection.of(command.git(&cwd)).connect(cx, &line)?.stdout))
    }

    /// Runs `git submodule`.
    ///
    /// CLI Example: `salt '*' git.submodule /srv/app update opts='--init --recursive'`
    #[function("git.submodule", Changes)]
    fn submodule(
        cx: &mut Context,
        cwd: String,
        command: Operand,
        options: Command,
        connection: Connection,
    ) -> Result<String> {
        Ok(connection
            .of(options.git(&cwd))
            .connect(cx, &options.line(&["submodule", &command], None))?
            .stdout)
    }

    /// Gives the ids of a remote's refs. Without `cwd`, the remote is a URL.
    ///
    /// CLI Example: `salt '*' git.ls_remote /srv/app origin main`
    #[function("git.ls_remote", Changes)]
    fn ls_remote(
        cx: &mut Context,
        cwd: Option<String>,
        #[default_to("origin")] remote: Operand,
        _ref: Option<Operand>,
        command: Command,
        identity: Option<Vec<String>>,
        https: Https,
        _logging: Logging,
        saltenv: Option<String>,
    ) -> Result<Map> {
        let git = command
            .git(cwd.as_deref().unwrap_or("/"))
            .with_identity(identity, saltenv)
            .with_login(&https, &remote)?;
        list_refs(cx, &git, &command.line(&["ls-remote"], [&*remote].into_iter().chain(_ref.as_deref())))
    }

    /// Gives the ids of the refs at a URL: all, or its `heads` or `tags`, or those that match `filter`.
    ///
    /// CLI Example: `salt '*' git.remote_refs https://git.example.com/app.git tags=True`
    #[function("git.remote_refs", Reads)]
    fn remote_refs(
        cx: &mut Context,
        url: Operand,
        #[default_to(false)] heads: bool,
        #[default_to(false)] tags: bool,
        account: Account,
        identity: Option<Vec<String>>,
        https: Https,
        _logging: Logging,
        saltenv: Option<String>,
        filter: Option<Operand>,
    ) -> Result<Map> {
        let git = account.git("/").with_identity(identity, saltenv).with_login(&https, &url)?;
        let line =
            [Some("ls-remote"), flag(heads, "--heads"), flag(tags, "--tags"), Some(&url), filter.as_deref()];
        list_refs(cx, &git, &line.into_iter().flatten().collect::<Vec<_>>())
    }

    /// Gives the `fetch` and `push` URL of each remote.
    ///
    /// CLI Example: `salt '*' git.remotes /srv/app`
    #[function("git.remotes", Reads)]
    fn remotes(
        cx: &mut Context,
        cwd: String,
        account: Account,
        #[default_to(true)] redact_auth: bool,
        _logging: Logging,
    ) -> Result<Map> {
        list_remotes(cx, &account.git(&cwd), redact_auth)
    }

    /// Gives the `fetch` and `push` URL of one remote.
    ///
    /// CLI Example: `salt '*' git.remote_get /srv/app origin`
    #[function("git.remote_get", Reads)]
    fn remote_get(
        cx: &mut Context,
        cwd: String,
        #[default_to("origin")] remote: String,
        account: Account,
        #[default_to(true)] redact_auth: bool,
        _logging: Logging,
    ) -> Result<Value> {
        describe_remote(cx, &account.git(&cwd), &remote, redact_auth)
    }

    /// Adds a remote or changes its URLs, and gives them. A login is stored in the URL.
    ///
    /// CLI Example: `salt '*' git.remote_set /srv/app https://git.example.com/app.git`
    #[function("git.remote_set", Changes)]
    fn remote_set(
        cx: &mut Context,
        cwd: String,
        url: Operand,
        #[default_to("origin")] remote: Operand,
        account: Account,
        https: Https,
        push_url: Option<Operand>,
        push_https_user: Option<Line>,
        push_https_pass: Option<Line>,
        _logging: Logging,
    ) -> Result<Value> {
        let (git, key) = (account.git(&cwd), format!("remote.{}.pushurl", &*remote));
        let push_login = Https { https_user: push_https_user, https_pass: push_https_pass };
        let push_url = push_url.map(|url| push_login.embed(&url)).transpose()?;
        set_url(cx, &git, &remote, &https.embed(&url)?)?;
        // It fails if there is none.
        git.attempt(cx, &["config", "--local", "--unset-all", &key])?;
        if let Some(url) = push_url {
            git.text(cx, &["remote", "set-url", "--push", &remote, &url])?;
        }
        describe_remote(cx, &git, &remote, true)
    }
);

argument_group!(
    pub struct Connection {
        identity: Option<Vec<String>>,
        #[default_to(false)]
        _ignore_retcode: bool,
        saltenv: Option<String>,
        _output_encoding: Option<Utf8>,
    }
);

impl Connection {
    fn of(self, git: Git) -> Git {
        git.with_identity(self.identity, self.saltenv)
    }
}

/// Runs `ls-remote`, and gives the ids by name.
pub fn list_refs(cx: &Context, git: &Git, line: &[&str]) -> Result<Map> {
    let printed = git.connect(cx, line)?.stdout;
    if printed.len() + 1 >= cx.settings.max_output_bytes {
        refuse!("The list of refs is over max_output_bytes");
    }
    Ok(printed.lines().filter_map(|line| line.split_once('\t')).map(|(id, name)| (name, id)).collect())
}

pub fn url_of(cx: &Context, git: &Git, remote: &str) -> Result<Option<String>> {
    // Not as `git remote` prints it, after any `insteadOf`.
    git.probe(cx, &["config", "--get", &format!("remote.{remote}.url")])
}

pub fn set_url(cx: &Context, git: &Git, remote: &str, url: &str) -> Result<()> {
    let action = if url_of(cx, git, remote)?.is_some() { "set-url" } else { "add" };
    git.text(cx, &["remote", action, remote, url]).map(drop)
}

/// Reads what `git fetch` reports.
pub fn fetched(report: &str) -> Map {
    let (mut changes, mut updated) = (Map::new(), Map::new());
    for (summary, _) in report.lines().filter_map(|line| line.get(3..)?.split_once(" -> ")) {
        let Some((what, name)) = summary.trim().rsplit_once(' ') else { continue };
        match (what.trim(), what.trim().split_once("..")) {
            ("[new branch]", _) => append(&mut changes, "new branches", name),
            ("[new tag]", _) => append(&mut changes, "new tags", name),
            ("[tag update]", _) => append(&mut changes, "updated tags", name),
            (_, Some((old, new))) => {
                updated.set(name, map! { "old" => old, "new" => new.trim_start_matches('.') })
            }
            _ => {}
        }
    }
    if !updated.is_empty() {
        changes.set("updated branches", updated);
    }
    changes
}

fn list_remotes(cx: &Context, git: &Git, redacts: bool) -> Result<Map> {
    let mut remotes = Map::new();
    for line in git.lines(cx, &["remote", "--verbose"])? {
        let Some((name, (url, purpose))) =
            line.split_once('\t').and_then(|(name, rest)| Some((name, rest.rsplit_once(" (")?)))
        else {
            continue;
        };
        let mut urls = remotes.get_str(name).and_then(Value::as_map).cloned().unwrap_or_default();
        urls.set(purpose.split(')').next(), if redacts { redact(url) } else { url.into() });
        remotes.set(name, urls);
    }
    Ok(remotes)
}

fn describe_remote(cx: &Context, git: &Git, remote: &str, redacts: bool) -> Result<Value> {
    list_remotes(cx, git, redacts)?.remove_str(remote).ok_or_else(|| {
        Error::Execution(format!("Remote '{remote}' not present in git checkout located at {}", git.path()))
    })
}
