//! Lists, selects and fetches OpenPGP keys with `gpg`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use brine_value::{Map, Value, map};
use tempfile::TempDir;

use super::armor;
use super::keys::KeyId;
use crate::error::{Error, Result};
use crate::file::shared;
use crate::function::Context;
use crate::process::Tool;

const KEYSERVER_TIMEOUT: Duration = Duration::from_secs(120);

/// Gpg with a home of its own, so that it neither reads nor changes root's keys.
pub struct Gpg(TempDir);

impl Gpg {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir()?))
    }

    fn command(&self) -> Result<Tool> {
        Ok(Tool::find("gpg")?
            .env("GNUPGHOME", &self.0.path().to_string_lossy())
            .args(["--batch", "--no-tty"]))
    }

    /// Gives all the keys that it then has.
    pub fn import(&self, cx: &Context, file: &Path) -> Result<Vec<Map>> {
        if let Some(keys) = shared::read(file)?.and_then(|bytes| armor::to_binary(&bytes)) {
            self.command()?.args(["--no-autostart", "--import"]).stdin(keys).run(cx)?.checked()?;
        } else if file.metadata().is_ok_and(|it| it.len() > 0) {
            log::warn!("{} has no OpenPGP public key that apt could use", file.display());
        }
        self.keys(cx)
    }

    pub fn keys(&self, cx: &Context) -> Result<Vec<Map>> {
        Ok(parse(&self.command()?.args(["--list-keys", "--with-colons"]).run(cx)?.checked()?))
    }

    /// Of all, if there are no `ids`.
    pub fn export(&self, cx: &Context, ids: &[String]) -> Result<Vec<u8>> {
        let text = self.command()?.args(["--armor", "--export"]).operands(ids).run(cx)?.checked()?;
        armor::to_binary(text.as_bytes()).ok_or_else(|| Error::Execution("gpg exported no key".into()))
    }

    /// Gives all the keys that it then has.
    pub fn receive(&self, cx: &Context, server: &str, ids: &[&KeyId]) -> Result<Vec<u8>> {
        let proxy = cx
            .settings
            .proxy_url()
            .filter(|url| !url.contains('\n'))
            .map(|url| format!("http-proxy {url}\n"));
        fs_err::write(
            self.0.path().join("dirmngr.conf"),
            proxy.unwrap_or_else(|| "honor-http-proxy\n".into()),
        )?;
        let command = self.command()?.args(["--keyserver", server, "--recv-keys"]).timeout(KEYSERVER_TIMEOUT);
        let received = command.operands(ids.iter().map(|id| &id.0)).run(cx);
        // Its helpers would stay.
        Tool::find("gpgconf")?
            .env("GNUPGHOME", &self.0.path().to_string_lossy())
            .args(["--kill", "all"])
            .run(cx)?;
        let (received, keys) = (received?, self.keys(cx)?);
        if !ids.iter().all(|id| keys.iter().any(|key| id.is_of(key))) {
            return Err(Error::Execution(format!("Error: key retrieval failed: {}", received.stderr)));
        }
        self.export(cx, &[])
    }
}

/// Reads gpg's `--with-colons`. As in Salt, a key shows its last subkey and its last user id.
pub fn parse(listing: &str) -> Vec<Map> {
    let mut keys = Vec::<Map>::new();
    for line in listing.lines() {
        let columns: Vec<_> = line.split(':').collect();
        let text = |column: usize| Value::from(columns.get(column).copied().filter(|it| !it.is_empty()));
        let number = |column: usize| Value::from(columns.get(column).and_then(|it| it.parse::<i64>().ok()));
        let details = || {
            map! {
                "algorithm" => number(3),
                "bits" => number(2),
                "capability" => text(11),
                "date_creation" => number(5),
                "date_expiration" => number(6),
                "keyid" => text(4),
                "validity" => text(1),
            }
        };
        match (columns[0], keys.last_mut()) {
            ("pub", _) => keys.push(details()),
            ("sub", Some(key)) => key.set("subkey", details()),
            ("uid", Some(key)) => key.extend(map! { "uid" => text(9), "uid_hash" => text(7) }),
            ("fpr", Some(key)) => match key.get_str_mut("subkey") {
                Some(Value::Map(subkey)) => subkey.set("fingerprint", text(9)),
                _ => key.set("fingerprint", text(9)),
            },
            _ => {}
        }
    }
    keys
}
