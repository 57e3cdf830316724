//! `ssh`: the key pairs of the host and its users.

use std::path::Path;

use brine_value::{Map, Value};

use super::key::decode;
use crate::accounts::database::Database;
use crate::accounts::home;
use crate::cmd::options::Blank;
use crate::error::{Error, Result};
use crate::function::{Context, functions};

const USER_KEYS: [&str; 4] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
/// How OpenSSH's own format begins when its cipher is `none`.
const UNENCRYPTED: &[u8] = b"openssh-key-v1\0\0\0\0\x04none";

functions!(
    /// Gives the host's keys by type. They include the private ones unless `private` is False.
    ///
    /// CLI Example: `salt '*' ssh.host_keys private=False`
    #[function("ssh.host_keys", Reads)]
    fn host_keys(
        _: &mut Context,
        keydir: Blank<String>,
        #[default_to(true)] private: bool,
        #[default_to(true)] certs: bool,
    ) -> Result<Map> {
        let folder = std::path::absolute(keydir.0.as_deref().unwrap_or("/etc/ssh"))?;
        let mut paths = fs_err::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
        paths.sort();
        let key = |path: &Path| {
            let (kind, suffix) =
                path.file_name()?.to_str()?.strip_prefix("ssh_host_")?.rsplit_once("_key")?;
            let is_wanted =
                (suffix.is_empty() && private) || suffix == ".pub" || (suffix == "-cert.pub" && certs);
            is_wanted.then(|| (format!("{kind}{suffix}"), text_of(path).ok().flatten().unwrap_or_default()))
        };
        Ok(paths.iter().filter_map(|path| key(path)).collect())
    }

    /// Gives the key pairs in the `.ssh` folders of a user, a list of users, or all. `pubfile` and `prvfile` name
    /// another file than the usual ones, or with False leave that half out.
    ///
    /// CLI Example: `salt '*' ssh.user_keys ada prvfile=False`
    #[function("ssh.user_keys", Reads)]
    fn user_keys(
        cx: &mut Context,
        user: Option<Value>,
        pubfile: Option<Value>,
        prvfile: Option<Value>,
    ) -> Result<Map> {
        let names = |given: Option<Value>, suffix| match given {
            Some(Value::Bool(false)) => Vec::new(),
            Some(Value::Str(name)) if !name.is_empty() => vec![name],
            _ => USER_KEYS.map(|name| format!("{name}{suffix}")).into(),
        };
        let files = [names(pubfile, ".pub"), names(prvfile, "")].concat();
        let mut by_user = Map::new();
        for name in super::users_or_all(cx, user)? {
            let Some(user) = Database::default().user(&name)? else { continue };
            let key = |file: &String| {
                let shown = if file.starts_with('/') { file.rsplit('/').next()? } else { file };
                Some((shown.to_owned(), text_of(&Path::new(&user.home).join(".ssh").join(file)).ok()??))
            };
            let keys: Map = files.iter().filter_map(key).collect();
            if !keys.is_empty() {
                by_user.set(name, keys);
            }
        }
        Ok(by_user)
    }

    /// Says whether the private key in a file needs a passphrase.
    ///
    /// CLI Example: `salt '*' ssh.key_is_encrypted /root/.ssh/id_ed25519`
    #[function("ssh.key_is_encrypted", Reads)]
    fn key_is_encrypted(_: &mut Context, key: String) -> Result<bool> {
        let text =
            text_of(Path::new(&key))?.ok_or_else(|| Error::Execution(format!("{key} does not exist")))?;
        if !text.lines().any(|line| line.contains("BEGIN ") && line.contains("PRIVATE KEY")) {
            return Err(Error::Execution(format!("{key} is not a private key")));
        }
        if !text.contains("BEGIN OPENSSH PRIVATE KEY") {
            return Ok(text.contains("ENCRYPTED"));
        }
        let body: String = text.lines().filter(|line| !line.starts_with('-')).collect();
        Ok(!decode(&body).is_some_and(|bytes| bytes.starts_with(UNENCRYPTED)))
    }
);

fn text_of(path: &Path) -> Result<Option<String>> {
    Ok(home::read(path)?.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()))
}
