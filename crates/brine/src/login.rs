//! `-a`: using the rights of `external_auth` in place of one's own.

use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use brine_proto::local::{Credentials, Password, Request, Response};
use brine_topology::Config;
use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};
use nix::unistd::{Uid, User};

use crate::{client, usage};

const DEFAULT_TOKEN_SECONDS: f64 = 12.0 * 3600.0;

#[derive(clap::Args)]
#[command(next_help_heading = "External authentication")]
pub struct LoginArgs {
    /// Log in by this method of `external_auth`: pam, file or sharedsecret
    #[arg(short = 'a', long, value_name = "METHOD", aliases = ["auth", "external-auth"])]
    eauth: Option<String>,
    /// Keep a token in ~/.salt_token, so that later commands need no password
    #[arg(short = 'T', long = "make-token", alias = "mktoken")]
    mktoken: bool,
    /// The name to log in with [default: ask]
    #[arg(long, value_name = "NAME")]
    username: Option<String>,
    /// The password, which other users can see in the process list [default: ask]
    #[arg(long, allow_hyphen_values = true)]
    password: Option<String>,
}

impl LoginArgs {
    /// Settles the credentials for every request of this command.
    pub fn apply(&self, config: &Config) -> Result<()> {
        let is_explicit = self.mktoken || self.username.is_some() || self.password.is_some();
        let credentials = match (&self.eauth, kept_token(config).filter(|_| !is_explicit)) {
            (_, Some(token)) => Credentials::Token(token),
            (None, None) if is_explicit => {
                return Err(usage("-T, --username and --password need --eauth METHOD"));
            }
            (None, None) => return Ok(()),
            (Some(eauth), None) if self.mktoken => Credentials::Token(make_token(config, self.ask(eauth)?)?),
            (Some(eauth), None) => Credentials::Password(self.ask(eauth)?),
        };
        client::act_as(credentials);
        Ok(())
    }

    fn ask(&self, eauth: &str) -> Result<Password> {
        let mut username = self.username.clone().map_or_else(|| prompt("username"), Ok)?;
        if username.is_empty() {
            username = User::from_uid(Uid::current())?.context("give a --username")?.name;
        }
        let password = self.password.clone().map_or_else(|| without_echo(|| prompt("password")), Ok)?;
        Ok(Password { eauth: eauth.to_owned(), username, password })
    }
}

impl std::fmt::Debug for LoginArgs {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("LoginArgs").field("eauth", &self.eauth).finish_non_exhaustive()
    }
}

fn make_token(config: &Config, password: Password) -> Result<String> {
    let path = token_file(config).context("there is no home folder for the token; set `token_file`")?;
    let Response::Token(token) = client::ask(config, &Request::LogIn(password))? else {
        return Err(client::unexpected());
    };
    brine_proto::file::replace(&path, token.as_bytes(), 0o600)?;
    Ok(token)
}

/// As in Salt, root and the node's own user need none, and one that is past its time is passed over.
fn kept_token(config: &Config) -> Option<String> {
    let uid = Uid::effective();
    if uid.is_root() || config.socket.metadata().ok()?.uid() == uid.as_raw() {
        return None;
    }
    let (path, lifetime) = (token_file(config)?, config.master_options.get_str("token_expire"));
    let lifetime = lifetime.and_then(|seconds| seconds.to_string().parse().ok());
    let age = path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
    let token = std::fs::read_to_string(path).ok()?.trim().to_owned();
    (age.as_secs_f64() < lifetime.unwrap_or(DEFAULT_TOKEN_SECONDS)).then_some(token)
}

fn token_file(config: &Config) -> Option<PathBuf> {
    let path = config.master_options.get_str("token_file").and_then(|path| path.as_str());
    let path = path.unwrap_or("~/.salt_token");
    path.strip_prefix("~/").map_or(Some(path.into()), |rest| Some(std::env::home_dir()?.join(rest)))
}

fn prompt(name: &str) -> Result<String> {
    let _ = write!(io::stderr(), "{name}: ");
    let line = io::stdin().lines().next().ok_or_else(|| usage(format!("no {name} was given")))?;
    line.with_context(|| format!("cannot read the {name}"))
}

/// Ctrl-C is off meanwhile, since it would leave the terminal without its echo.
fn without_echo(read: impl FnOnce() -> Result<String>) -> Result<String> {
    if !io::stdin().is_terminal() {
        return read();
    }
    let before = tcgetattr(io::stdin())?;
    let mut hidden = before.clone();
    hidden.local_flags = (before.local_flags - LocalFlags::ECHO - LocalFlags::ISIG) | LocalFlags::ECHONL;
    tcsetattr(io::stdin(), SetArg::TCSANOW, &hidden)?;
    let text = read();
    tcsetattr(io::stdin(), SetArg::TCSANOW, &before)?;
    text
}
