//! Where a repository is fetched from, and how `git` is let in.

use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::Result;
use crate::config::{Entry, seconds, text_of};
use crate::program::Git;

const SCHEMES: [&str; 7] = ["file", "git", "git+ssh", "http", "https", "ssh", "ssh+git"];
const REFSPECS: [&str; 2] = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"];
const CREDENTIAL_HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$BRINE_GIT_USER" "$BRINE_GIT_PASSWORD"; }; f"#;
const MISPLACED_PASSWORD: &str =
    "a URL cannot hold that password: give it as `password`, or use `privkey` for SSH";
const ASKPASS: &str = "#!/bin/sh\nprintf '%s\\n' \"$BRINE_GIT_PASSPHRASE\"\n";

#[derive(Clone, PartialEq)]
pub struct Remote {
    /// Without a login.
    pub url: String,
    pub refspecs: Vec<String>,
    pub interval: Duration,
    /// How long a fetch may make no progress.
    pub patience: Duration,
    login: Option<(String, String)>,
    verifies: bool,
    ca_bundle: Option<String>,
    proxy: Option<String>,
    privkey: Option<String>,
    passphrase: Option<String>,
    known_hosts: Option<String>,
}

impl Remote {
    pub fn read(written: &str, entry: &Entry) -> Result<Self> {
        let (url, inline) = split_login(written);
        check_url(&url)?;
        // The login ended at a slash in the password.
        if inline.is_some() && url.contains('@') {
            return Err(MISPLACED_PASSWORD.into());
        }
        let configured = match (entry.text("user"), entry.text("password")) {
            _ if origin(&url).is_none() => None,
            (user, Some(password)) => {
                let user = user.or_else(|| inline.clone().map(|(user, _)| user));
                Some((user.ok_or("`password` needs a `user`")?, password))
            }
            (Some(_), None) if inline.is_none() => return Err("`user` needs a `password`".into()),
            _ => None,
        };
        if configured.is_some()
            && scheme(&url).as_deref() == Some("http")
            && !entry.flag("insecure_auth", false)?
        {
            return Err(
                "its password would travel unencrypted: use https, or set `insecure_auth: True`".into()
            );
        }
        let login =
            inline.filter(|(_, password)| !password.is_empty() || configured.is_none()).or(configured);
        if login
            .iter()
            .any(|(user, password)| user.contains(char::is_control) || password.contains(char::is_control))
        {
            return Err("`user` and `password` must each be one line".into());
        }
        let global = |key| entry.options.get_str(key).and_then(text_of);
        // As in Salt, 0 stands for the default.
        let interval = entry.get("update_interval").filter(|it| it.is_truthy());
        Ok(Self {
            url,
            refspecs: entry.list("refspecs").unwrap_or_else(|| REFSPECS.map(Into::into).into()),
            interval: seconds("update_interval", interval, 60)?,
            patience: seconds("git_timeout", entry.options.get_str("git_timeout"), 30)?,
            login,
            verifies: entry.flag("ssl_verify", true)?,
            ca_bundle: global("ca_bundle").or_else(|| std::env::var("SSL_CERT_FILE").ok()),
            proxy: entry.text("proxy"),
            privkey: entry.text("privkey"),
            passphrase: entry.text("passphrase"),
            known_hosts: global("git_known_hosts"),
        })
    }

    /// The command that brings the repository in `folder` up to date.
    pub fn fetch(&self, folder: &Path) -> Result<Git> {
        let mut git = Git::at(folder).patience(self.patience);
        git = git.args(["fetch", "--progress", "--prune", "--force", "--no-tags", "--update-shallow"]);
        // Only a pack that is kept whole reports its progress.
        git = git.config("fetch.unpackLimit", "1");
        if let Some(origin) = origin(&self.url) {
            git = self.over_http(git, origin);
        } else if self.url.starts_with('/') || scheme(&self.url).as_deref() == Some("file") {
            // The operator has named it, whoever owns it.
            git = git.args(["--upload-pack=git -c 'safe.directory=*' upload-pack"]);
        } else {
            git = self.over_ssh(git, folder)?;
        }
        Ok(git.args(["--", &self.url]).args(&self.refspecs))
    }

    /// For what `git` has said, which a server may have had a hand in.
    pub fn without_secrets(&self, mut said: String) -> String {
        let proxy = self.proxy.as_deref().and_then(|proxy| split_login(proxy).1);
        for (user, password) in self.login.iter().chain(&proxy) {
            // A login without a password is a token.
            let secret = if password.is_empty() { user } else { password };
            if !secret.is_empty() {
                said = said.replace(secret, "<redacted>");
            }
        }
        said
    }

    fn over_http(&self, mut git: Git, origin: &str) -> Git {
        git = git.config("http.sslVerify", &self.verifies.to_string());
        // So that the helper ends by itself, should the node die first.
        let seconds = (2 * self.patience.as_secs() + 1).to_string();
        git = git.config("http.lowSpeedLimit", "1").config("http.lowSpeedTime", &seconds);
        for (key, value) in [("http.sslCAInfo", &self.ca_bundle), ("http.proxy", &self.proxy)] {
            git = value.iter().fold(git, |git, value| git.config(key, value));
        }
        let Some((user, password)) = &self.login else { return git };
        // For this origin alone, so that a redirect gets nothing.
        git.config(&format!("credential.{origin}.helper"), CREDENTIAL_HELPER)
            .env("BRINE_GIT_USER", user)
            .env("BRINE_GIT_PASSWORD", password)
    }

    fn over_ssh(&self, mut git: Git, folder: &Path) -> Result<Git> {
        let seconds = 2 * self.patience.as_secs() + 1;
        let mut options = vec![
            "StrictHostKeyChecking=yes".into(),
            "PreferredAuthentications=publickey".into(),
            "ControlPath=none".into(),
            format!("ConnectTimeout={seconds}"),
            format!("ServerAliveInterval={seconds}"),
            format!("BatchMode={}", if self.passphrase.is_some() { "no" } else { "yes" }),
        ];
        // `ssh` takes its home from the user database, and Salt from `HOME`.
        let at_home = std::env::var_os("HOME").map(|home| PathBuf::from(home).join(".ssh/known_hosts"));
        match (&self.known_hosts, at_home.filter(|file| file.exists())) {
            (Some(file), _) => options.push(format!("UserKnownHostsFile={file:?}")),
            (None, Some(file)) => {
                options.push(format!("GlobalKnownHostsFile=/etc/ssh/ssh_known_hosts {file:?}"))
            }
            (None, None) => {}
        }
        if let Some(key) = &self.privkey {
            options.extend([format!("IdentityFile={key:?}"), "IdentitiesOnly=yes".into()]);
        }
        if let Some(passphrase) = &self.passphrase {
            let askpass = folder.join("askpass");
            if !askpass.exists() {
                brine_proto::file::replace(&askpass, ASKPASS.as_bytes(), 0o700).map_err(crate::text)?;
            }
            git = git.env("SSH_ASKPASS", askpass).env("SSH_ASKPASS_REQUIRE", "force");
            git = git.env("BRINE_GIT_PASSPHRASE", passphrase);
        }
        let words = options.iter().flat_map(|option| ["-o", option.as_str()]);
        Ok(git.env("GIT_SSH_COMMAND", format!("ssh {}", shlex::try_join(words).map_err(crate::text)?)))
    }
}

/// A URL, or a text that ends in one, as it may be shown.
pub fn without_login(text: &str) -> String {
    let Some((front, rest)) = text.split_once("://") else { return text.to_owned() };
    let is_web = front.to_lowercase().contains("http");
    let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    match place.split_once('?') {
        // The `@` is in the query.
        _ if login.split_once('?').is_some_and(|(path, _)| path.contains('/')) => format!("{front}://..."),
        Some((place, _)) if is_web => format!("{front}://{place}?..."),
        _ if is_web || login.contains(':') => format!("{front}://{place}"),
        _ => text.to_owned(),
    }
}

/// Takes the user and the password out of a web URL.
fn split_login(url: &str) -> (String, Option<(String, String)>) {
    let split = origin(url).and_then(|origin| origin.split_once("://")?.1.rsplit_once('@'));
    let Some((login, _)) = split else { return (url.to_owned(), None) };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    (url.replacen(&format!("://{login}@"), "://", 1), Some((decoded(user), decoded(password))))
}

fn scheme(url: &str) -> Option<String> {
    url.split_once("://").map(|(scheme, _)| scheme.to_lowercase())
}

/// A web URL up to its path.
fn origin(url: &str) -> Option<&str> {
    let (_, rest) =
        url.split_once("://").filter(|_| matches!(scheme(url).as_deref(), Some("http" | "https")))?;
    Some(&url[..url.len() - rest.len() + rest.find('/').unwrap_or(rest.len())])
}

fn check_url(url: &str) -> Result<()> {
    let is_known = match scheme(url) {
        Some(scheme) => SCHEMES.contains(&scheme.as_str()),
        None => url.starts_with('/') || url.split_once(':').is_some_and(|(_, path)| !path.starts_with(':')),
    };
    if !is_known || url.starts_with('-') || url.contains(char::is_control) {
        return Err(
            "it must be a file, git, http, https or ssh URL, USER@HOST:PATH, or an absolute path".into()
        );
    }
    let front = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    if front.is_some_and(|(front, _)| front.contains(':')) {
        return Err(MISPLACED_PASSWORD.into());
    }
    // `git` would put its own path after the query, and have a token there in its arguments and errors.
    if origin(url).is_some() && url.contains('?') {
        return Err("it cannot have a query; give a token as `password`, with a `user`".into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use brine_value::Map;

    use super::*;

    #[test]
    fn no_password_stays_in_a_url_or_an_error() {
        let (mut random, options) = (fastrand::Rng::with_seed(1), Map::new());
        let entry = Entry { id: String::new(), own: Map::new(), options: &options, family: "gitfs" };
        for _ in 0..2000 {
            let mut noise = || -> String {
                let pieces = ["@", ":", "/", "%", "é", "a", "://", " ", "#", "?"];
                (0..random.usize(..4)).map(|_| pieces[random.usize(..pieces.len())]).collect()
            };
            let (before, after) = (noise(), noise());
            for url in [
                format!("https://me:{before}secret{after}@example.com/states.git"),
                format!("ssh://me:{before}secret{after}@example.com/states.git"),
                format!("HTTPS://example.com/states.git?token={before}secret{after}"),
            ] {
                assert!(!without_login(&url).contains("secret"), "{url}");
                let kept = Remote::read(&url, &entry).map_or_else(|error| error, |remote| remote.url);
                assert!(!kept.contains("secret"), "{url}");
            }
        }
    }
}
