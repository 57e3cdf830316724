//! Runs git in one folder, as one user, with one set of credentials.

use std::path::PathBuf;

use tempfile::NamedTempFile;

use super::arguments::Https;
use crate::content::http::redact;
use crate::error::{Error, Result};
use crate::file::access::Owner;
use crate::file::outcome::refuse;
use crate::file::path::{Name, shown};
use crate::file::write::Content;
use crate::function::{Context, SaltUrl};
use crate::process::{Output, Tool};

const SSH_COMMAND: &str = r#"ssh -oBatchMode=yes -oStrictHostKeyChecking=accept-new -i "$GIT_IDENTITY""#;
const CREDENTIAL_HELPER: &str = r#"!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "$GIT_HTTPS_USER" "$GIT_HTTPS_PASS"; }; f"#;

#[derive(Clone)]
pub struct Git {
    pub cwd: PathBuf,
    user: Option<String>,
    options: Vec<String>,
    /// SSH keys, to be tried in turn.
    identities: Vec<String>,
    saltenv: Option<String>,
    /// An origin, and the user and password for it.
    login: Option<[String; 3]>,
    /// Whether an error leaves out the command.
    is_terse: bool,
}

impl Git {
    /// A relative `cwd` is under the user's home.
    pub fn new(cwd: &str, user: Option<String>) -> Self {
        let user = user.filter(|user| !user.is_empty());
        let cwd = Name::new(&format!("~{}", user.as_deref().unwrap_or_default())).join(cwd);
        Self {
            cwd,
            user,
            options: Vec::new(),
            identities: Vec::new(),
            saltenv: None,
            login: None,
            is_terse: false,
        }
    }

    pub fn with_options(self, options: &[String]) -> Self {
        Self { options: options.into(), ..self }
    }

    pub fn with_identity(self, identity: Option<Vec<String>>, saltenv: Option<String>) -> Self {
        let identities = identity.into_iter().flatten().filter(|path| !path.is_empty()).collect();
        Self { identities, saltenv, ..self }
    }

    pub fn with_login(self, https: &Https, url: &str) -> Result<Self> {
        let login = https.login(url)?;
        let login = login.map(|(url, user, password)| {
            [format!("https://{}", url.authority), user.into(), password.into()]
        });
        Ok(Self { login, ..self })
    }

    pub fn terse(self) -> Self {
        Self { is_terse: true, ..self }
    }

    /// For a command that needs no repository, or makes one.
    pub fn outside(&self) -> Self {
        Self { cwd: "/".into(), ..self.clone() }
    }

    pub fn path(&self) -> String {
        shown(&self.cwd)
    }

    /// Whether the folder and the user exist.
    pub fn is_usable(&self) -> bool {
        self.cwd.is_dir() && self.user.as_deref().is_none_or(|user| Owner::user(user.into()).id.is_some())
    }

    /// Whatever its exit code.
    pub fn attempt(&self, cx: &Context, args: &[&str]) -> Result<Output> {
        self.tool(args)?.run(cx)
    }

    /// What it prints, if it succeeds.
    pub fn probe(&self, cx: &Context, args: &[&str]) -> Result<Option<String>> {
        let output = self.attempt(cx, args)?;
        Ok(output.is_success.then_some(output.stdout))
    }

    pub fn text(&self, cx: &Context, args: &[&str]) -> Result<String> {
        Ok(self.check(args, self.attempt(cx, args)?)?.stdout)
    }

    pub fn lines(&self, cx: &Context, args: &[&str]) -> Result<Vec<String>> {
        Ok(self.text(cx, args)?.lines().map(str::to_owned).collect())
    }

    /// Its stderr and its stdout.
    pub fn all_text(&self, cx: &Context, args: &[&str]) -> Result<String> {
        self.check(args, self.attempt(cx, args)?).map(|output| merged(&output))
    }

    /// For a command that may talk to a remote.
    pub fn connect(&self, cx: &Context, args: &[&str]) -> Result<Output> {
        if self.identities.is_empty() {
            return self.check(args, self.attempt(cx, args)?);
        }
        let (mut complaints, mut missing) = (Vec::new(), Vec::new());
        for identity in &self.identities {
            let copy = self.copy_from_master(cx, identity)?;
            let path =
                copy.as_ref().map_or_else(|| Name::new(identity).to_path_buf(), |copy| copy.path().into());
            if !path.is_file() {
                missing.push(identity.as_str());
                continue;
            }
            let tool =
                self.tool(args)?.env("GIT_SSH_COMMAND", SSH_COMMAND).env("GIT_IDENTITY", &shown(&path));
            let output = tool.run(cx)?;
            match output.complaint() {
                None => return Ok(output),
                Some(complaint) => complaints.push(redact(&complaint)),
            }
        }
        if !missing.is_empty() {
            complaints.push(format!("The following identity file(s) were not found: {}", missing.join(", ")));
        }
        refuse!("Unable to authenticate using identity file:\n\n{}", complaints.join("\n"))
    }

    pub fn check(&self, args: &[&str], output: Output) -> Result<Output> {
        let Some(complaint) = output.complaint() else { return Ok(output) };
        let words = self.options.iter().map(String::as_str).chain(args.iter().copied());
        Err(Error::Execution(redact(&match self.is_terse {
            true => complaint,
            false => format!("Command 'git {}' failed: {complaint}", words.collect::<Vec<_>>().join(" ")),
        })))
    }

    /// The full id of the commit that a revision names, if there is one.
    pub fn commit(&self, cx: &Context, rev: &str) -> Result<Option<String>> {
        self.probe(cx, &["rev-parse", "--quiet", "--verify", &format!("{rev}^{{commit}}")])
    }

    /// The names under a prefix such as `refs/tags/`.
    pub fn refs(&self, cx: &Context, prefix: &str) -> Result<Vec<String>> {
        let names = self.lines(cx, &["for-each-ref", "--format", "%(refname)", prefix])?;
        Ok(names.iter().filter_map(|name| name.strip_prefix(prefix)).map(str::to_owned).collect())
    }

    /// Whether a tracked file has uncommitted changes.
    pub fn is_dirty(&self, cx: &Context) -> Result<bool> {
        let status = self.tool(&["status", "--porcelain", "--untracked-files=no"])?;
        Ok(!self.check(&["status"], status.run(cx)?)?.stdout.is_empty())
    }

    fn tool(&self, args: &[&str]) -> Result<Tool> {
        // With optional locks, `status` would rewrite the index.
        let mut tool = Tool::find("git")?.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0");
        // A daemon may have been started without it.
        if let Some(home) = std::env::home_dir() {
            tool = tool.env("HOME", &shown(&home));
        }
        if let Some([origin, user, password]) = &self.login {
            // The empty value keeps the host's own helpers from answering, and from storing the password.
            let [reset, helper] =
                ["", CREDENTIAL_HELPER].map(|value| format!("credential.{origin}.helper={value}"));
            tool = tool
                .args(["-c", &reset, "-c", &helper])
                .env("GIT_HTTPS_USER", user)
                .env("GIT_HTTPS_PASS", password);
        }
        let tool = tool.run_as(self.user.as_deref())?;
        if !self.cwd.is_absolute() || !self.cwd.is_dir() {
            refuse!("Specified cwd '{}' either not absolute or does not exist", self.path());
        }
        Ok(tool.cwd(&self.cwd).args(&self.options).args(args))
    }

    /// A private copy of a key that is a salt:// URL.
    fn copy_from_master(&self, cx: &Context, identity: &str) -> Result<Option<NamedTempFile>> {
        let url = SaltUrl::parse(identity, &self.saltenv.clone().unwrap_or_else(|| cx.saltenv()));
        let Some(path) = url.map(|url| cx.fetch(&url)).transpose()?.flatten() else { return Ok(None) };
        let mut copy = NamedTempFile::new()?;
        Content::File(path).copy_to(copy.as_file_mut())?;
        std::os::unix::fs::fchown(
            &copy,
            self.user.as_deref().and_then(|user| Owner::user(user.into()).id),
            None,
        )?;
        Ok(Some(copy))
    }
}

pub fn merged(output: &Output) -> String {
    let parts = [output.stderr.as_str(), &output.stdout].into_iter().filter(|part| !part.is_empty());
    redact(&parts.collect::<Vec<_>>().join("\n"))
}
