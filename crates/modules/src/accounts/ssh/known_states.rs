//! The `ssh_known_hosts` states.

use brine_value::{Map, Value, map};

use super::key::Fingerprints;
use super::known::Wanted;
use super::known_file::{Host, KnownFile, default_config, describe};
use crate::accounts::database::Database;
use crate::cmd::options::Blank;
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, states};

states!(
    /// Makes a host known to a user, or without one to all. The key is `key`, which needs `enc`; or the one that
    /// the host offers with `fingerprint`; or else, unchecked, whatever it offers on each run.
    #[state("ssh_known_hosts.present")]
    fn present(cx: &mut Context, name: Host, user: Blank<String>, wanted: Wanted) -> Result<Plan> {
        let (host, config) = (name.0.clone(), config_of(&user, &wanted.config)?);
        wanted.validate()?;
        let to_be_added =
            Report::pending(format!("Key for {host} is set to be added to {config}"), Map::new());
        // Under test=True, an earlier state may be about to create the user.
        if cx.is_test && is_missing(&user)? {
            return Ok(Plan::Settled(to_be_added));
        }
        let file = KnownFile::of(user.0.as_deref(), Some(&config))?;
        let stored = file.keys_for(cx, &name.on(wanted.port.0))?;
        // Or to make the host reachable.
        if cx.is_test && stored.is_empty() {
            return Ok(Plan::Settled(to_be_added));
        }
        let Some(new) = wanted.new_keys(cx, &name, &stored)? else {
            return Ok(Plan::unchanged(match cx.is_test {
                true => format!("Host {host} is already in {config}"),
                false => format!("{host} already exists in {config}"),
            }));
        };
        let key = new.first().map_or("", |first| &first.key);
        let comment = match (&wanted.key.0, &wanted.fingerprint.0, &wanted.enc.0) {
            (Some(_), ..) => format!("{host}'s key saved to {config} (key: {key})"),
            (_, Some(_), _) => {
                format!(
                    "{host}'s key saved to {config} (fingerprint: {})",
                    wanted.fingerprint_hash_type.of(key)?
                )
            }
            (.., Some(enc)) => format!("{host}'s {} key saved to {config} (key: {key})", enc.0),
            _ => format!("{host}'s key(s) saved to {config}"),
        };
        let predicted =
            Report::pending(format!("Key for {host} is set to be updated in {config}"), Map::new());
        Ok(Plan::change(predicted, move |cx| {
            Ok(Report::done(comment, wanted.store(cx, &file, &name, &stored, &new)?))
        }))
    }

    /// Forgets a host's keys. For a port other than 22, write its name as `[host]:port`.
    #[state("ssh_known_hosts.absent")]
    fn absent(cx: &mut Context, name: Host, user: Blank<String>, config: Blank<String>) -> Result<Plan> {
        const ABSENT: &str = "Host is already absent";
        let config = config_of(&user, &config)?;
        if is_missing(&user)? {
            return Ok(Plan::unchanged(ABSENT));
        }
        let file = KnownFile::of(user.0.as_deref(), Some(&config))?;
        let mut stored = file.keys_for(cx, &name.0)?;
        stored.retain(|key| !key.is_pattern());
        let Some(old) = describe(&stored, &Fingerprints::default())? else {
            return Ok(Plan::unchanged(ABSENT));
        };
        let comment = format!("Key for {} is set to be removed from {config}", name.0);
        Ok(Plan::change(Report::pending(comment, Map::new()), move |cx| {
            Ok(Report::done(file.remove(cx, &name.0)?, map! { "old" => old, "new" => Value::Null }))
        }))
    }
);

fn config_of(user: &Blank<String>, config: &Blank<String>) -> Result<String> {
    let config = config.0.as_deref().unwrap_or(default_config(user.0.as_deref()));
    if user.0.is_none() && !config.starts_with('/') {
        return Err(Error::Execution("If not specifying a \"user\", specify an absolute \"config\".".into()));
    }
    Ok(config.to_owned())
}

fn is_missing(user: &Blank<String>) -> Result<bool> {
    user.0.as_ref().map_or(Ok(false), |name| Ok(Database::default().user(name)?.is_none()))
}
