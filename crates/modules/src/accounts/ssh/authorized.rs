//! `ssh`: the keys with which a user may log in.

use brine_value::{Map, Value, map};

use super::authorized_file::{AuthorizedFile, Keys, Need};
use super::key::{AuthorizedKey, Fingerprints, decode, full_type};
use crate::accounts::home;
use crate::cmd::options::Blank;
use crate::error::{Error, Result};
use crate::file::source::Source;
use crate::function::{Context, Line, argument_group, functions};

pub const DEFAULT_CONFIG: &str = ".ssh/authorized_keys";

argument_group!(
    /// A file of keys, and whose keys they are.
    pub struct FromFile {
        user: String,
        source: String,
        #[default_to(DEFAULT_CONFIG)]
        config: Line,
        #[default_to("base")]
        saltenv: String,
        _fingerprint_hash_type: Fingerprints,
    }
);

functions!(
    /// Gives a user's authorized keys. For a list of users, or for none, which means all, it gives them by user.
    /// `config` is relative to the home, and may hold `%h` and `%u`.
    ///
    /// CLI Example: `salt '*' ssh.auth_keys ada`
    #[function("ssh.auth_keys", Reads)]
    fn auth_keys(
        cx: &mut Context,
        user: Option<Value>,
        #[default_to(DEFAULT_CONFIG)] config: Line,
        fingerprint_hash_type: Fingerprints,
    ) -> Result<Map> {
        if let Some(user) = user.as_ref().filter(|user| user.is_truthy() && user.as_list().is_none()) {
            return describe(&AuthorizedFile::keys_of(&user.to_string(), &config)?, &fingerprint_hash_type);
        }
        let mut by_user = Map::new();
        for user in super::users_or_all(cx, user)? {
            match AuthorizedFile::of(&user, &config)?.map_or(Ok(None), |file| file.read()) {
                Ok(Some(keys)) => by_user.set(user, describe(&keys, &fingerprint_hash_type)?),
                Ok(None) => {}
                // One user's odd file must not hide the keys of all others.
                Err(error) => log::warn!("{error}"),
            }
        }
        Ok(by_user)
    }

    /// Says what `ssh.set_auth_key` would have to do: `add`, `update`, or nothing, which is `exists`.
    ///
    /// CLI Example: `salt '*' ssh.check_key ada AAAAC3Nza ssh-ed25519 ada@laptop []`
    #[function("ssh.check_key", Reads)]
    fn check_key(
        _: &mut Context,
        user: String,
        key: String,
        enc: String,
        comment: Blank<String>,
        options: Blank<Vec<String>>,
        #[default_to(DEFAULT_CONFIG)] config: Line,
        _cache_keys: Option<Value>,
        _fingerprint_hash_type: Fingerprints,
    ) -> Result<&'static str> {
        Ok(status(AuthorizedFile::keys_of(&user, &config)?.need(&assemble(key, &enc, comment, options)?)))
    }

    /// Gives `ssh.check_key` for each key in a file.
    ///
    /// CLI Example: `salt '*' ssh.check_key_file ada salt://keys/ada.pub`
    #[function("ssh.check_key_file", Reads)]
    fn check_key_file(cx: &mut Context, from: FromFile) -> Result<Map> {
        let current = AuthorizedFile::keys_of(&from.user, &from.config)?;
        let wanted = read_source(cx, &from.source, &from.saltenv)?.unwrap_or_default();
        Ok(wanted.iter().map(|key| (key.key.as_str(), status(current.need(key)))).collect())
    }

    /// Authorizes a key, or changes its type, comment and options. Gives `new`, `replace` or `no change`, or
    /// `fail` if the user or their home is missing.
    ///
    /// CLI Example: `salt '*' ssh.set_auth_key ada AAAAC3Nza enc=ed25519 comment=ada@laptop`
    #[function("ssh.set_auth_key", Changes)]
    fn set_auth_key(
        cx: &mut Context,
        user: String,
        key: String,
        #[default_to("ssh-rsa")] enc: String,
        #[default_to("")] comment: Blank<String>,
        options: Blank<Vec<String>>,
        #[default_to(DEFAULT_CONFIG)] config: Line,
        _cache_keys: Option<Value>,
        _fingerprint_hash_type: Fingerprints,
    ) -> Result<&'static str> {
        if key.split_whitespace().count() > 1 {
            return Ok("invalid");
        }
        set_all(cx, &user, &config, &[assemble(key, &enc, comment, options)?])
    }

    /// Authorizes each key in a file. `options` replace those in the file.
    ///
    /// CLI Example: `salt '*' ssh.set_auth_key_from_file ada salt://keys/ada.pub`
    #[function("ssh.set_auth_key_from_file", Changes)]
    fn set_auth_key_from_file(
        cx: &mut Context,
        from: FromFile,
        options: Blank<Vec<String>>,
    ) -> Result<&'static str> {
        let keys = with_options(from.keys(cx)?, &options);
        if keys.is_empty() { Ok("fail") } else { set_all(cx, &from.user, &from.config, &keys) }
    }

    /// Takes a key out of a user's authorized keys.
    ///
    /// CLI Example: `salt '*' ssh.rm_auth_key ada AAAAC3Nza`
    #[function("ssh.rm_auth_key", Changes)]
    fn rm_auth_key(
        cx: &mut Context,
        user: String,
        key: String,
        #[default_to(DEFAULT_CONFIG)] config: Line,
        _fingerprint_hash_type: Fingerprints,
    ) -> Result<&'static str> {
        Ok(removal(remove_all(cx, &user, &config, &[key])?))
    }

    /// Takes each key in a file out of a user's authorized keys.
    ///
    /// CLI Example: `salt '*' ssh.rm_auth_key_from_file ada salt://keys/old.pub`
    #[function("ssh.rm_auth_key_from_file", Changes)]
    fn rm_auth_key_from_file(cx: &mut Context, from: FromFile) -> Result<&'static str> {
        let keys: Vec<_> = from.keys(cx)?.into_iter().map(|listed| listed.key).collect();
        Ok(if keys.is_empty() { "fail" } else { removal(remove_all(cx, &from.user, &from.config, &keys)?) })
    }
);

impl FromFile {
    fn keys(&self, cx: &Context) -> Result<Vec<AuthorizedKey>> {
        let missing = || Error::Execution("Failed to pull key file from salt file server".into());
        read_source(cx, &self.source, &self.saltenv)?.ok_or_else(missing)
    }
}

/// `None` if there is no such file.
pub fn read_source(cx: &Context, url: &str, saltenv: &str) -> Result<Option<Vec<AuthorizedKey>>> {
    let Some(source) = Source::find_in(cx, url, saltenv)? else { return Ok(None) };
    let listed = Keys(home::read(&std::path::absolute(source.fetch(cx)?)?)?.unwrap_or_default());
    Ok(Some(distinct(listed.iter())))
}

/// Keeps the last of several lines for one key, which would otherwise replace each other on every run.
pub fn distinct(listed: impl IntoIterator<Item = AuthorizedKey>) -> Vec<AuthorizedKey> {
    let mut keys: Vec<AuthorizedKey> = Vec::new();
    for key in listed {
        keys.retain(|earlier| earlier.key != key.key);
        keys.push(key);
    }
    keys
}

pub fn with_options(mut keys: Vec<AuthorizedKey>, options: &Blank<Vec<String>>) -> Vec<AuthorizedKey> {
    if let Some(options) = options.0.as_ref().filter(|options| !options.is_empty()) {
        keys.iter_mut().for_each(|key| key.options.clone_from(options));
    }
    keys
}

pub fn assemble(
    key: String,
    enc: &str,
    comment: Blank<String>,
    options: Blank<Vec<String>>,
) -> Result<AuthorizedKey> {
    let comment = comment.0.unwrap_or_default().trim().to_owned();
    Ok(AuthorizedKey {
        options: options.0.unwrap_or_default(),
        enc: full_type(enc)?,
        key: key.trim().into(),
        comment,
    })
}

pub fn status(need: Need) -> &'static str {
    match need {
        Need::Nothing => "exists",
        Need::Add => "add",
        Need::Update => "update",
    }
}

pub fn removal(was_there: bool) -> &'static str {
    if was_there { "Key removed" } else { "Key not present" }
}

pub fn remove_all(cx: &Context, user: &str, config: &str, unwanted: &[String]) -> Result<bool> {
    let Some(file) = AuthorizedFile::of(user, config)? else { return Ok(false) };
    file.edit(cx, |keys| unwanted.iter().filter(|key| keys.remove(key)).count() > 0)
}

fn set_all(cx: &Context, user: &str, config: &str, wanted: &[AuthorizedKey]) -> Result<&'static str> {
    let Some(file) = AuthorizedFile::of(user, config)?.filter(|file| !file.lacks_home()) else {
        return Ok("fail");
    };
    if let Some(invalid) = wanted.iter().find(|key| !key.is_valid()) {
        return Ok(if decode(&invalid.key).is_none() { "Invalid public key" } else { "invalid" });
    }
    Ok(match file.edit(cx, |keys| wanted.iter().map(|key| keys.set(key)).max())? {
        Some(Need::Update) => "replace",
        Some(Need::Add) => "new",
        Some(Need::Nothing) | None => "no change",
    })
}

fn describe(keys: &Keys, fingerprints: &Fingerprints) -> Result<Map> {
    let entry = |AuthorizedKey { options, enc, key, comment }| {
        let (comment, fingerprint) =
            (comment.split_whitespace().collect::<Vec<_>>().join(" "), fingerprints.of(&key)?);
        Ok((
            key,
            map! { "enc" => enc, "comment" => comment, "options" => options, "fingerprint" => fingerprint },
        ))
    };
    keys.iter().map(entry).collect()
}
