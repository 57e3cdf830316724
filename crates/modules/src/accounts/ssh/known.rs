//! `ssh`: the keys by which other hosts are known.

use brine_value::{Map, Value, map};

use super::key::{Fingerprints, full_type};
use super::known_file::{Host, HostKey, KnownFile, describe, hash_names};
use crate::cmd::options::Blank;
use crate::error::{Error, Result};
use crate::function::{Context, Word, argument_group, functions};
use crate::process::Tool;

/// A busy server drops some connections.
const SCAN_ATTEMPTS: usize = 3;

argument_group!(
    /// What is wanted of one host's keys.
    pub struct Wanted {
        pub fingerprint: Blank<String>,
        pub key: Blank<String>,
        pub port: Blank<u64>,
        pub enc: Blank<Word>,
        pub config: Blank<String>,
        #[default_to(true)]
        hash_known_hosts: bool,
        #[default_to(5)]
        timeout: u64,
        pub fingerprint_hash_type: Fingerprints,
    }
);

functions!(
    /// Gives a host's keys from a user's known hosts, or without a user from the system's. None if there are none.
    ///
    /// CLI Example: `salt '*' ssh.get_known_host_entries ada git.example.com`
    #[function("ssh.get_known_host_entries", Reads)]
    fn get_known_host_entries(
        cx: &mut Context,
        user: Blank<String>,
        hostname: Host,
        config: Blank<String>,
        port: Blank<u64>,
        fingerprint_hash_type: Fingerprints,
    ) -> Result<Value> {
        in_file(&user, &config, |file| {
            Ok(describe(&file.keys_for(cx, &hostname.on(port.0))?, &fingerprint_hash_type)?.into())
        })
    }

    /// Asks a host for its keys, or for those of the type `enc`. None if it gives none.
    ///
    /// CLI Example: `salt '*' ssh.recv_known_host_entries git.example.com enc=ed25519`
    #[function("ssh.recv_known_host_entries", Reads)]
    fn recv_known_host_entries(
        cx: &mut Context,
        hostname: Host,
        enc: Blank<Word>,
        port: Blank<u64>,
        #[default_to(true)] hash_known_hosts: bool,
        #[default_to(5)] timeout: u64,
        fingerprint_hash_type: Fingerprints,
    ) -> Result<Option<Vec<Map>>> {
        describe(
            &scan(cx, &hostname, enc.0.as_deref(), port.0, hash_known_hosts, timeout)?,
            &fingerprint_hash_type,
        )
    }

    /// Says whether a host is known by this key or fingerprint (`exists`), by another (`update`), or not (`add`).
    ///
    /// CLI Example: `salt '*' ssh.check_known_host ada git.example.com key=AAAAC3Nza`
    #[function("ssh.check_known_host", Reads)]
    fn check_known_host(
        cx: &mut Context,
        user: Blank<String>,
        hostname: Blank<Host>,
        key: Blank<String>,
        fingerprint: Blank<String>,
        config: Blank<String>,
        port: Blank<u64>,
        fingerprint_hash_type: Fingerprints,
    ) -> Result<Value> {
        in_file(&user, &config, |file| {
            let stored = file.keys_for(cx, &required(hostname)?.on(port.0))?;
            let is_known = !select(&stored, &key, &fingerprint, &fingerprint_hash_type)?.is_empty();
            Ok(if is_known {
                "exists"
            } else if stored.is_empty() {
                "add"
            } else {
                "update"
            }
            .into())
        })
    }

    /// Records a host's key: `key`, which needs `enc`, or else what the host offers, checked against `fingerprint`.
    ///
    /// CLI Example: `salt '*' ssh.set_known_host ada git.example.com enc=ed25519`
    #[function("ssh.set_known_host", Changes)]
    fn set_known_host(
        cx: &mut Context,
        user: Blank<String>,
        hostname: Blank<Host>,
        wanted: Wanted,
    ) -> Result<Value> {
        in_file(&user, &wanted.config, |file| {
            let host = required(hostname)?;
            wanted.validate()?;
            let stored = file.keys_for(cx, &host.on(wanted.port.0))?;
            let Some(new) = wanted.new_keys(cx, &host, &stored)? else {
                let keys: Value =
                    stored.into_iter().filter(|it| wanted.covers(it)).map(|it| it.key).collect();
                return Ok(map! { "status" => "exists", "keys" => keys }.into());
            };
            let mut answer = map! { "status" => "updated" };
            answer.extend(wanted.store(cx, file, &host, &stored, &new)?);
            Ok(answer.into())
        })
    }

    /// Forgets a host's keys. The old file is kept beside it, as `.old`.
    ///
    /// CLI Example: `salt '*' ssh.rm_known_host ada git.example.com`
    #[function("ssh.rm_known_host", Changes)]
    fn rm_known_host(
        cx: &mut Context,
        user: Blank<String>,
        hostname: Blank<Host>,
        config: Blank<String>,
        port: Blank<u64>,
    ) -> Result<Value> {
        in_file(&user, &config, |file| {
            Ok(map! { "status" => "removed", "comment" => file.remove(cx, &required(hostname)?.on(port.0))? }
                .into())
        })
    }

    /// Hashes every name in a file of known hosts. The old file is kept beside it, as `.old`.
    ///
    /// CLI Example: `salt '*' ssh.hash_known_hosts ada`
    #[function("ssh.hash_known_hosts", Changes)]
    fn hash_known_hosts(cx: &mut Context, user: Blank<String>, config: Blank<String>) -> Result<Value> {
        in_file(&user, &config, |file| Ok(map! { "status" => "updated", "comment" => file.hash(cx)? }.into()))
    }
);

/// These functions give a failure as their return.
fn in_file(
    user: &Blank<String>,
    config: &Blank<String>,
    act: impl FnOnce(&KnownFile) -> Result<Value>,
) -> Result<Value> {
    let answer = KnownFile::of(user.0.as_deref(), config.0.as_deref()).and_then(|file| act(&file));
    Ok(answer.unwrap_or_else(|error| map! { "status" => "error", "error" => error.into_text() }.into()))
}

fn required(hostname: Blank<Host>) -> Result<Host> {
    hostname.0.ok_or_else(|| Error::Execution("hostname argument required".into()))
}

fn scan(
    cx: &Context,
    host: &Host,
    enc: Option<&str>,
    port: Option<u64>,
    hash: bool,
    timeout: u64,
) -> Result<Vec<HostKey>> {
    let keyscan = Tool::find("ssh-keyscan")?
        .args(port.iter().flat_map(|port| ["-p".into(), port.to_string()]))
        .args(enc.into_iter().flat_map(|enc| ["-t", enc]))
        .args(hash.then_some("-H"))
        .args(["-T", &timeout.to_string()])
        .operands([&host.0]);
    let mut keys = Vec::new();
    for _ in 0..SCAN_ATTEMPTS {
        keys = keyscan.run(cx)?.stdout.lines().filter_map(HostKey::parse).collect();
        if !keys.is_empty() {
            break;
        }
    }
    Ok(keys)
}

/// Those with this key and this fingerprint, as far as either is given.
fn select(
    keys: &[HostKey],
    key: &Blank<String>,
    fingerprint: &Blank<String>,
    hash: &Fingerprints,
) -> Result<Vec<HostKey>> {
    let mut selected = Vec::new();
    for found in keys.iter().filter(|found| key.0.as_ref().is_none_or(|key| key.trim() == found.key)) {
        if fingerprint.0.as_ref().map_or(Ok(true), |it| hash.matches(&found.key, it.trim()))? {
            selected.push(found.clone());
        }
    }
    Ok(selected)
}

impl Wanted {
    pub fn validate(&self) -> Result<()> {
        let problem = if self.key.0.is_some() && self.enc.0.is_none() {
            "Required argument \"enc\" if using \"key\" argument."
        } else if self.hash_known_hosts && self.port.0.is_some_and(|port| port != 22) {
            "argument port can not be used in conjunction with argument hash_known_hosts"
        } else {
            return Ok(());
        };
        Err(Error::Execution(problem.into()))
    }

    /// Whether a stored key is of the type in question.
    fn covers(&self, stored: &HostKey) -> bool {
        let is_type = |enc: &str| {
            (enc == "ecdsa" && stored.enc.starts_with("ecdsa-"))
                || full_type(enc).is_ok_and(|it| it == stored.enc)
        };
        self.enc.0.as_ref().is_none_or(|types| types.split(',').any(is_type))
    }

    /// `None` if the stored keys will do. It asks the host unless they, or the arguments, settle that.
    pub fn new_keys(&self, cx: &Context, host: &Host, stored: &[HostKey]) -> Result<Option<Vec<HostKey>>> {
        let fail = |problem: &str| Error::Execution(problem.into());
        let chosen =
            |keys: &[HostKey]| select(keys, &self.key, &self.fingerprint, &self.fingerprint_hash_type);
        let stored: Vec<_> = stored.iter().filter(|key| self.covers(key)).cloned().collect();
        if (self.key.0.is_some() || self.fingerprint.0.is_some()) && !chosen(&stored)?.is_empty() {
            return Ok(None);
        }
        let offered = match (&self.key.0, &self.enc.0) {
            (Some(key), Some(enc)) => {
                let line = format!("{} {} {key}", host.on(self.port.0), full_type(enc)?);
                vec![
                    HostKey::parse(&line)
                        .filter(|it| it.key == key.trim())
                        .ok_or_else(|| fail("Invalid public key"))?,
                ]
            }
            _ => scan(cx, host, self.enc.0.as_deref(), self.port.0, self.hash_known_hosts, self.timeout)?,
        };
        if offered.is_empty() {
            return Err(fail("Unable to receive remote host keys"));
        }
        // A fingerprint vouches for one key. Whoever answered could have added any others.
        let new = chosen(&offered)?;
        if new.is_empty() && self.key.0.is_some() {
            return Err(fail("The key does not have the given fingerprint"));
        } else if new.is_empty() {
            return Err(fail(
                "Remote host public keys found but none of their fingerprints match the one you have provided",
            ));
        }
        let is_among = |keys: &[HostKey], key: &HostKey| keys.iter().any(|other| other.key == key.key);
        let is_same = new.iter().all(|key| is_among(&stored, key))
            && stored.iter().all(|key| key.is_pattern() || is_among(&new, key));
        Ok((!is_same).then_some(new))
    }

    /// Gives the `old` and `new` entries.
    pub fn store(
        &self,
        cx: &Context,
        file: &KnownFile,
        host: &Host,
        old: &[HostKey],
        new: &[HostKey],
    ) -> Result<Map> {
        let mut described = describe(new, &self.fingerprint_hash_type)?.unwrap_or_default();
        let changes_old = describe(old, &self.fingerprint_hash_type)?;
        let mut written = new.to_vec();
        if self.key.0.is_some() {
            // As in Salt, a given key is reported as it was given.
            for entry in &mut described {
                entry.remove_str("fingerprint");
                entry.set("hostname", host.0.as_str());
                entry.extend(self.port.0.filter(|port| *port != 22).map(|port| ("port".into(), port.into())));
            }
            if self.hash_known_hosts {
                let hashed = hash_names(cx, new.iter().map(HostKey::line).collect::<String>().as_bytes())?;
                written = String::from_utf8_lossy(&hashed).lines().filter_map(HostKey::parse).collect();
            }
        }
        file.replace(cx, &host.on(self.port.0), |key| self.covers(key), &written)?;
        Ok(map! { "old" => changes_old, "new" => described })
    }
}
