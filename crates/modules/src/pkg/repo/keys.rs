//! The keys with which apt verifies repositories: in a keyring file of their own, or among those of `apt-key`.

use std::path::{Path, PathBuf};

use brine_value::{Map, Value};

use super::gpg::{Gpg, parse};
use super::{armor, files_in};
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::file::shared;
use crate::function::{Context, FromValue, Line, Word, argument_group, functions};
use crate::pkg::{Family, fetch, require};
use crate::process::Tool;

/// A fingerprint or the end of one, in capitals.
#[derive(Clone)]
pub struct KeyId(pub String);

pub enum Origin {
    /// With its saltenv.
    Url(String, Option<String>),
    Text(String),
    Server(String, Vec<KeyId>),
}

pub struct Key {
    pub origin: Origin,
    /// `None` stands for apt-key's.
    pub keyring: Option<PathBuf>,
}

argument_group!(
    pub struct Keyrings {
        #[default_to(true)]
        aptkey: bool,
        #[default_to("/etc/apt/keyrings")]
        keydir: Option<Line>,
    }
);

functions!(
    /// Describes the keys of apt-key, or with aptkey=False or no such program, those of the files in keydir.
    ///
    /// CLI Example: `salt '*' pkg.get_repo_keys aptkey=False`
    #[function("pkg.get_repo_keys", Reads)]
    fn get_repo_keys(cx: &mut Context, keyrings: Keyrings) -> Result<Map> {
        require(cx, Family::Apt, "pkg.get_repo_keys")?;
        let by_id = |key: Map| (key.get_str("keyid").cloned().unwrap_or_default(), key);
        Ok(keyrings.keys(cx)?.into_iter().map(by_id).collect())
    }

    /// Gives apt a key from a path or URL, from text, or from a keyserver. With aptkey=False or no such program,
    /// it goes to keyfile in keydir.
    ///
    /// CLI Example: `salt '*' pkg.add_repo_key salt://apt/example.asc aptkey=False keyfile=example.gpg`
    #[function("pkg.add_repo_key", Changes)]
    fn add_repo_key(
        cx: &mut Context,
        path: Option<String>,
        text: Option<String>,
        keyserver: Option<Word>,
        keyid: Option<KeyId>,
        saltenv: Option<String>,
        keyrings: Keyrings,
        keyfile: Option<Line>,
    ) -> Result<bool> {
        require(cx, Family::Apt, "pkg.add_repo_key")?;
        if let Some(id) = &keyid
            && keyrings.keys(cx)?.iter().any(|key| id.is_of(key))
        {
            return Ok(true);
        }
        let refuse = |problem: String| Err(Error::Invocation(problem));
        let own_name =
            path.as_deref().and_then(|url| url.split('?').next()?.rsplit('/').next().map(str::to_owned));
        let origin = match (path, text, keyserver, keyid) {
            (Some(url), ..) => Origin::Url(url, saltenv),
            (_, Some(text), ..) => Origin::Text(text),
            (_, _, Some(server), Some(id)) => Origin::Server(server.0, vec![id]),
            (_, _, Some(server), _) => {
                return refuse(format!("No keyid or keyid too short for keyserver: {}", server.0));
            }
            (.., Some(id)) => return refuse(format!("No keyserver specified for keyid: {}", id.0)),
            _ => return refuse("One of path, text or keyserver must be specified.".into()),
        };
        let keyring = match (keyrings.folder(), keyfile.map(|it| it.0).or(own_name)) {
            (None, _) => None,
            (Some(folder), Some(name)) => Some(folder.join(name)),
            (Some(_), None) => return refuse("keyfile is needed when apt-key is not used".into()),
        };
        Key { origin, keyring }.install(cx, &mut Vec::new()).map(|()| true)
    }

    /// Takes a key from apt, and gives its id, or False if there is none such.
    ///
    /// CLI Example: `salt '*' pkg.del_repo_key keyid=0123ABCD`
    #[function("pkg.del_repo_key", Changes)]
    fn del_repo_key(
        cx: &mut Context,
        _name: Option<String>,
        keyrings: Keyrings,
        keyid: Option<KeyId>,
    ) -> Result<Value> {
        require(cx, Family::Apt, "pkg.del_repo_key")?;
        let id = keyid.ok_or_else(|| Error::Invocation("keyid must be passed".into()))?;
        Ok(if keyrings.delete(cx, &id)? { id.0.into() } else { false.into() })
    }
);

pub fn has_apt_key() -> bool {
    which::find("apt-key").is_some()
}

fn apt_key() -> Result<Tool> {
    Ok(Tool::find("apt-key")?.env("APT_KEY_DONT_WARN_ON_DANGEROUS_USAGE", "1"))
}

impl Key {
    pub fn file(&self) -> Option<String> {
        self.keyring.as_ref().map(|path| path.display().to_string())
    }

    pub fn is_missing(&self) -> bool {
        self.keyring.as_ref().is_some_and(|path| !path.metadata().is_ok_and(|file| file.len() > 0))
    }

    /// A keyserver's keys join those in the file, and others replace them.
    pub fn install(self, cx: &mut Context, written: &mut Vec<PathBuf>) -> Result<()> {
        let keys = match &self.origin {
            Origin::Text(text) => text.clone().into_bytes(),
            Origin::Url(url, saltenv) => fetch(cx, url, saltenv.as_deref(), true)?
                .map_or(Ok(None), shared::read)?
                .ok_or_else(|| Error::Execution(format!("Error: file not found: {url}")))?,
            Origin::Server(server, ids) => {
                let gpg = Gpg::new()?;
                let known = match &self.keyring {
                    Some(path) => gpg.import(cx, path)?,
                    None => Keyrings { aptkey: true, keydir: None }.keys(cx)?,
                };
                let missing: Vec<_> =
                    ids.iter().filter(|id| !known.iter().any(|key| id.is_of(key))).collect();
                if missing.is_empty() {
                    return Ok(());
                }
                gpg.receive(cx, server, &missing)?
            }
        };
        let binary = armor::to_binary(&keys).ok_or_else(|| {
            Error::Execution("Error: what was given as a key is no OpenPGP public key".into())
        })?;
        let Some(path) = self.keyring else {
            apt_key()?.args(["add", "-"]).stdin(binary).run(cx)?.checked()?;
            written.push("/etc/apt/trusted.gpg".into());
            return Ok(());
        };
        let contents =
            if is_text(&path) && keys.starts_with(b"-----") { keys } else { in_form_of(&path, binary) };
        written.extend(shared::edit(&path, |_| Ok(contents))?.then_some(path));
        Ok(())
    }
}

impl Keyrings {
    /// `None` if apt-key is to be used.
    fn folder(&self) -> Option<&Path> {
        let folder = self.keydir.as_deref().unwrap_or("/etc/apt/keyrings");
        (!self.aptkey || !has_apt_key()).then(|| Path::new(folder))
    }

    fn keys(&self, cx: &Context) -> Result<Vec<Map>> {
        let Some(folder) = self.folder() else {
            let options = [
                "adv",
                "--batch",
                "--list-public-keys",
                "--with-fingerprint",
                "--with-fingerprint",
                "--with-colons",
            ];
            return Ok(parse(&apt_key()?.args(options).run(cx)?.checked()?));
        };
        let gpg = Gpg::new()?;
        keyring_files(folder).iter().try_for_each(|path| gpg.import(cx, path).map(drop))?;
        gpg.keys(cx)
    }

    /// Says whether it was there. A file that has other keys keeps them.
    pub fn delete(&self, cx: &Context, id: &KeyId) -> Result<bool> {
        let Some(folder) = self.folder() else {
            let is_known = self.keys(cx)?.iter().any(|key| id.is_of(key));
            if is_known {
                apt_key()?.args(["del", &id.0]).run(cx)?.checked()?;
            }
            return Ok(is_known);
        };
        let mut was_found = false;
        for path in keyring_files(folder) {
            let gpg = Gpg::new()?;
            let (doomed, kept): (Vec<_>, Vec<_>) =
                gpg.import(cx, &path)?.into_iter().partition(|key| id.is_of(key));
            if doomed.is_empty() {
                continue;
            }
            was_found = true;
            let kept: Vec<_> =
                kept.iter().filter_map(|key| Some(key.get_str("keyid")?.to_string())).collect();
            if kept.is_empty() {
                fs_err::remove_file(path)?;
            } else {
                let rest = in_form_of(&path, gpg.export(cx, &kept)?);
                shared::edit(&path, |_| Ok(rest))?;
            }
        }
        Ok(was_found)
    }
}

fn keyring_files(folder: &Path) -> Vec<PathBuf> {
    files_in(folder, &["gpg", "asc", "pgp", "key"])
}

fn is_text(keyring: &Path) -> bool {
    keyring.extension().is_some_and(|extension| extension == "asc")
}

fn in_form_of(keyring: &Path, binary: Vec<u8>) -> Vec<u8> {
    if is_text(keyring) { armor::to_text(&binary) } else { binary }
}

impl KeyId {
    pub fn is_of(&self, key: &Map) -> bool {
        let keys = [Some(key), key.get_str("subkey").and_then(Value::as_map)].into_iter().flatten();
        keys.filter_map(|key| key.get_str("fingerprint")?.as_str()).any(|it| it.ends_with(&self.0))
    }
}

impl FromValue for KeyId {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        // YAML makes a number of `0x0123ABCD`.
        let text = match value {
            Value::Int(number) if number > i128::from(u32::MAX) => format!("{number:016X}"),
            Value::Int(number) => format!("{number:08X}"),
            other => String::from_value(other)?.replace(' ', "").to_uppercase(),
        };
        let id = text.trim_start_matches("0X");
        let is_valid = [8, 16, 40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_valid
            .then(|| Self(id.to_owned()))
            .ok_or("a key's fingerprint, or its last 8 or 16 hexadecimal digits")
    }
}
