//! A known_hosts file. `ssh-keygen` matches and hashes its names, but only ever sees a copy.

use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};

use super::key::{Fingerprints, decode};
use crate::accounts::database::{Database, User};
use crate::accounts::home::{self, Fresh};
use crate::accounts::lock::take_turn;
use crate::error::{Error, Result};
use crate::file::shared::{end_line, lines};
use crate::function::{Context, FromValue, Word};
use crate::process::Tool;

pub struct KnownFile {
    owner: Option<User>,
    pub path: PathBuf,
}

/// A host's name or address, or several of them with commas between: no pattern or marker.
#[derive(Clone)]
pub struct Host(pub String);

#[derive(Clone)]
pub struct HostKey {
    /// As in the file, so it may be a hash or a list.
    pub hostname: String,
    pub enc: String,
    pub key: String,
    /// Counts from 1. It is 0 for a key that is in no file.
    pub line_number: usize,
}

pub fn default_config(user: Option<&str>) -> &'static str {
    if user.is_some() { ".ssh/known_hosts" } else { "/etc/ssh/ssh_known_hosts" }
}

impl KnownFile {
    pub fn of(user: Option<&str>, config: Option<&str>) -> Result<Self> {
        let config = Path::new(config.unwrap_or(default_config(user)));
        let owner = user.map(|name| {
            Database::default()
                .user(name)?
                .ok_or_else(|| Error::Execution(format!("User {name} does not exist")))
        });
        let owner = owner.transpose()?;
        let path = owner.as_ref().map_or(config.into(), |owner| Path::new(&owner.home).join(config));
        if !path.is_absolute() {
            return Err(Error::Execution("Cannot determine absolute path to file.".into()));
        }
        Ok(Self { owner, path })
    }

    pub fn keys_for(&self, cx: &Context, name: &str) -> Result<Vec<HostKey>> {
        find(cx, &home::read(&self.path)?.unwrap_or_default(), name)
    }

    /// Puts `new` in place of those of a host's keys that are `stale`.
    pub fn replace(
        &self,
        cx: &Context,
        name: &str,
        stale: impl Fn(&HostKey) -> bool,
        new: &[HostKey],
    ) -> Result<()> {
        let _turn = take_turn(cx)?;
        let old = home::read(&self.path)?.unwrap_or_default();
        let mut edited = without(&old, &find(cx, &old, name)?.into_iter().filter(stale).collect::<Vec<_>>());
        for key in new {
            end_line(&mut edited);
            edited.extend(key.line().bytes());
        }
        self.write(cx, &self.path, &edited)
    }

    /// Gives a report in the words of `ssh-keygen -R`.
    pub fn remove(&self, cx: &Context, name: &str) -> Result<String> {
        let _turn = take_turn(cx)?;
        let old = self.existing()?;
        let mut found = find(cx, &old, name)?;
        found.retain(|key| !key.is_pattern());
        if found.is_empty() {
            return Ok(format!("Host {name} not found in {}", self.path.display()));
        }
        let lines: String =
            found.iter().map(|key| format!("# Host {name} found: line {}\n", key.line_number)).collect();
        Ok(lines + &self.update_with_backup(cx, &old, &without(&old, &found))?)
    }

    /// Gives a report in the words of `ssh-keygen -H`.
    pub fn hash(&self, cx: &Context) -> Result<String> {
        let _turn = take_turn(cx)?;
        let old = self.existing()?;
        let hashed = hash_names(cx, &old)?;
        if hashed == old {
            return Ok(String::new());
        }
        Ok(self.update_with_backup(cx, &old, &hashed)?
            + &format!("\nWARNING: {}.old contains unhashed entries", self.path.display())
            + "\nDelete this file to ensure privacy of hostnames")
    }

    fn existing(&self) -> Result<Vec<u8>> {
        let missing = || Error::Execution(format!("Known hosts file {} does not exist", self.path.display()));
        home::read(&self.path)?.ok_or_else(missing)
    }

    fn update_with_backup(&self, cx: &Context, old: &[u8], new: &[u8]) -> Result<String> {
        let backup = format!("{}.old", self.path.display());
        self.write(cx, Path::new(&backup), old)?;
        self.write(cx, &self.path, new)?;
        Ok(format!("{} updated.\nOriginal contents retained as {backup}", self.path.display()))
    }

    /// The host's own file is of no use unless every user can read it.
    fn write(&self, cx: &Context, path: &Path, bytes: &[u8]) -> Result<()> {
        let (owner, is_folder_shared) = (self.owner.as_ref(), self.owner.is_none());
        let file_mode = if owner.is_some() { 0o600 } else { 0o644 };
        home::write(cx, path, bytes, Fresh { owner, file_mode, folder_mode: 0o700, is_folder_shared })
    }
}

/// Leaves out revoked keys and certificate authorities.
fn find(cx: &Context, file: &[u8], name: &str) -> Result<Vec<HostKey>> {
    if file.is_empty() {
        return Ok(Vec::new());
    }
    // A line that lists several names is found by the first.
    let name = name.split(',').next().unwrap_or(name);
    let output = Tool::find("ssh-keygen")?.args(["-F", name, "-f", "/dev/stdin"]).stdin(file).run(cx)?;
    // 1 says that nothing was found.
    let printed = if output.code == 1 { output.stdout } else { output.checked()? };
    let all: Vec<_> = lines(file).collect();
    let key = |report: &str| {
        let line_number: usize =
            report.strip_prefix("# Host ")?.rsplit_once(" found: line ")?.1.trim().parse().ok()?;
        let line = String::from_utf8_lossy(all.get(line_number.checked_sub(1)?)?);
        Some(HostKey { line_number, ..HostKey::parse(&line)? })
    };
    Ok(printed.lines().filter_map(key).collect())
}

/// A line with a pattern stays, since it is about other hosts too.
fn without(file: &[u8], unwanted: &[HostKey]) -> Vec<u8> {
    let is_kept = |number| !unwanted.iter().any(|key| key.line_number == number && !key.is_pattern());
    lines(file).zip(1..).filter(|(_, number)| is_kept(*number)).flat_map(|(line, _)| line).copied().collect()
}

pub fn hash_names(cx: &Context, file: &[u8]) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join("known_hosts");
    fs_err::write(&copy, file)?;
    Tool::find("ssh-keygen")?.args(["-H", "-f", &copy.to_string_lossy()]).run(cx)?.checked()?;
    Ok(fs_err::read(copy)?)
}

impl HostKey {
    pub fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace().map(String::from);
        let (hostname, enc, key) = (words.next()?, words.next()?, words.next()?);
        let is_key = !hostname.starts_with(['#', '@']) && decode(&key).is_some();
        is_key.then_some(Self { hostname, enc, key, line_number: 0 })
    }

    pub fn line(&self) -> String {
        format!("{} {} {}\n", self.hostname, self.enc, self.key)
    }

    pub fn is_pattern(&self) -> bool {
        self.hostname.contains(['*', '?', '!'])
    }
}

/// As Salt gives them: a list, or None for no keys.
pub fn describe(keys: &[HostKey], fingerprints: &Fingerprints) -> Result<Option<Vec<Map>>> {
    let entry = |HostKey { hostname, enc, key, .. }| {
        let fingerprint = fingerprints.of(&key)?;
        Ok(map! { "hostname" => hostname, "key" => key, "enc" => enc, "fingerprint" => fingerprint })
    };
    (!keys.is_empty()).then(|| keys.iter().cloned().map(entry).collect()).transpose()
}

impl Host {
    /// Its name in a file.
    pub fn on(&self, port: Option<u64>) -> String {
        port.filter(|port| ![0, 22].contains(port))
            .map_or_else(|| self.0.clone(), |port| format!("[{}]:{port}", self.0))
    }
}

impl FromValue for Host {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let name = Word::from_value(value)?.0;
        // With a slash, ssh-keyscan would scan a whole network.
        let is_valid = !name.starts_with(['#', '@', '|']) && !name.contains(['*', '?', '!', '/']);
        is_valid.then_some(Self(name)).ok_or("the name or address of a host")
    }
}
