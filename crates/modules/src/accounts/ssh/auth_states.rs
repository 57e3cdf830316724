//! The `ssh_auth` states.

use brine_value::{Map, map};

use super::authorized::{
    DEFAULT_CONFIG, assemble, distinct, read_source, removal, remove_all, status, with_options,
};
use super::authorized_file::{AuthorizedFile, Keys, Need};
use super::key::{AuthorizedKey, Fingerprints, split_word};
use crate::cmd::options::Blank;
use crate::error::{Error, Result};
use crate::function::{Context, Line, Plan, Report, argument_group, states};

const INVALID: &str = "Invalid public ssh key, most likely has spaces or invalid syntax";

argument_group!(
    pub struct Given {
        user: String,
        #[default_to("ssh-rsa")]
        enc: String,
        #[default_to("")]
        comment: Blank<String>,
        #[default_to("")]
        source: Blank<String>,
        options: Blank<Vec<String>>,
        #[default_to(DEFAULT_CONFIG)]
        config: Line,
        _fingerprint_hash_type: Fingerprints,
    }
);

states!(
    /// Lets a user log in with a key. `name` is the key, alone or as a whole line of authorized_keys, unless
    /// `source` names a file of keys. `config` is relative to the home, and may hold `%h` and `%u`.
    #[state("ssh_auth.present")]
    fn present(cx: &mut Context, name: String, given: Given) -> Result<Plan> {
        let (name, wanted) = match &given.source.0 {
            Some(source) => (name, given.keys_in(cx, source, "add")?),
            None => given.key_in(&name).map(|key| (key.key.clone(), vec![key]))?,
        };
        require_valid(&wanted)?;
        let current = given.current()?;
        let need = wanted.iter().map(|key| current.need(key)).max().unwrap_or(Need::Nothing);
        let predicted = match &given.source.0 {
            Some(source) if need == Need::Nothing => {
                format!("All host keys in file {source} are already present")
            }
            Some(_) => {
                let needs = wanted.iter().map(|key| (current.need(key), &key.key));
                let needs = needs.filter(|(need, _)| *need != Need::Nothing);
                needs.map(|(need, key)| format!("Set to {}: {key}\n", status(need))).collect()
            }
            None => given.predict(&name, need),
        };
        if need == Need::Nothing {
            return Ok(Plan::unchanged(if cx.is_test { predicted } else { given.tell(&name, need) }));
        }
        Ok(Plan::change(Report::pending(predicted, Map::new()), move |cx| {
            let taken = given.file()?.edit(cx, |keys| wanted.iter().map(|key| keys.set(key)).max())?;
            let taken = taken.unwrap_or(Need::Nothing);
            Ok(Report::done(given.tell(&name, taken), change(&name, taken)))
        }))
    }

    /// Keeps a user from logging in with a key, or with any of those in `source`.
    #[state("ssh_auth.absent")]
    fn absent(cx: &mut Context, name: String, given: Given) -> Result<Plan> {
        let (name, mut unwanted) = match &given.source.0 {
            Some(source) => {
                (name, given.keys_in(cx, source, "remove")?.into_iter().map(|it| it.key).collect())
            }
            None if name.trim().contains('\n') => return Ok(Plan::failed(INVALID)),
            None => given.key_in(&name).map(|key| (key.key.clone(), vec![key.key]))?,
        };
        let current = given.current()?;
        unwanted.retain(|key| current.has(key));
        if unwanted.is_empty() {
            return Ok(Plan::unchanged(match &given.source.0 {
                _ if !cx.is_test => removal(false).into(),
                Some(source) => format!("All host keys in file {source} are already absent"),
                None => "Key is already absent".into(),
            }));
        }
        let predicted = match given.source.0 {
            Some(_) => unwanted.iter().map(|key| format!("Set to remove: {key}\n")).collect(),
            None => format!("Key {name} for user {} is set for removal", given.user),
        };
        Ok(Plan::change(Report::pending(predicted, Map::new()), move |cx| {
            let was_there = remove_all(cx, &given.user, &given.config, &unwanted)?;
            Ok(Report::done(
                removal(was_there),
                if was_there {
                    map! { name => "Removed" }
                } else {
                    Map::new()
                },
            ))
        }))
    }

    /// Makes `ssh_keys`, and those in `source`, the only keys with which a user can log in.
    #[state("ssh_auth.manage")]
    fn manage(cx: &mut Context, _name: String, ssh_keys: Vec<Option<String>>, given: Given) -> Result<Plan> {
        // A lookup that came out empty must not take every key away.
        let Some(ssh_keys) = ssh_keys.into_iter().collect::<Option<Vec<_>>>() else {
            return Ok(Plan::failed("ssh_keys must be a list of keys; write [] to remove them all"));
        };
        let mut wanted = ssh_keys.iter().map(|text| given.key_in(text)).collect::<Result<Vec<_>>>()?;
        if let Some(source) = &given.source.0 {
            wanted.extend(given.keys_in(cx, source, "add")?);
        }
        require_valid(&wanted)?;
        let wanted = distinct(wanted);
        let current = given.current()?;
        let removals =
            strangers(&current, &wanted).into_iter().map(|key| format!("{key} Key set for removal"));
        let needs = wanted.iter().map(|key| given.predict(&key.key, current.need(key)));
        let predicted = removals.chain(needs).collect::<Vec<_>>().join("\n");
        if given.make_exact(&mut current.clone(), &wanted).changes.is_empty() {
            return Ok(Plan::unchanged(predicted));
        }
        Ok(Plan::change(Report::pending(predicted, Map::new()), move |cx| {
            given.file()?.edit(cx, |keys| given.make_exact(keys, &wanted))
        }))
    }
);

impl Given {
    /// What the text itself says wins over the arguments.
    fn key_in(&self, text: &str) -> Result<AuthorizedKey> {
        let Some(mut found) = AuthorizedKey::parse(text) else {
            let (key, comment) = split_word(text);
            let comment = if comment.is_empty() { self.comment.clone() } else { Blank(Some(comment.into())) };
            return assemble(key.into(), &self.enc, comment, self.options.clone());
        };
        if found.options.is_empty() {
            found.options = self.options.0.clone().unwrap_or_default();
        }
        if found.comment.is_empty() {
            found.comment = self.comment.0.as_deref().unwrap_or_default().trim().into();
        }
        Ok(found)
    }

    fn keys_in(&self, cx: &Context, source: &str, verb: &str) -> Result<Vec<AuthorizedKey>> {
        let problem = match read_source(cx, source, &cx.saltenv())? {
            Some(keys) if !keys.is_empty() => return Ok(with_options(keys, &self.options)),
            Some(_) => format!("No keys detected in {source}. Is file properly formatted?"),
            None => format!("Failed to {verb} the ssh key. Source file {source} is missing"),
        };
        Err(Error::Execution(problem))
    }

    fn current(&self) -> Result<Keys> {
        AuthorizedFile::keys_of(&self.user, &self.config)
    }

    fn file(&self) -> Result<AuthorizedFile> {
        let problem =
            "Failed to add the ssh key. Is the home directory available, and/or does the key file exist?";
        let file = AuthorizedFile::of(&self.user, &self.config)?.filter(|file| !file.lacks_home());
        file.ok_or_else(|| Error::Execution(problem.into()))
    }

    fn make_exact(&self, keys: &mut Keys, wanted: &[AuthorizedKey]) -> Report {
        let (mut changes, mut comments) = (Map::new(), Vec::new());
        for key in strangers(keys, wanted) {
            keys.remove(&key);
            changes.set(key, removal(true));
        }
        for key in wanted {
            match keys.set(key) {
                Need::Nothing => comments.push(self.tell(&key.key, Need::Nothing)),
                taken => changes.extend(change(&key.key, taken)),
            }
        }
        Report::done(comments.join("\n"), changes)
    }

    fn predict(&self, name: &str, need: Need) -> String {
        match need {
            Need::Nothing => self.tell(name, need),
            Need::Add => format!("Key {name} for user {} is set to be added", self.user),
            Need::Update => format!("Key {name} for user {} is set to be updated", self.user),
        }
    }

    fn tell(&self, name: &str, taken: Need) -> String {
        let user = &self.user;
        match taken {
            Need::Nothing => format!("The authorized host key {name} is already present for user {user}"),
            Need::Add => format!("The authorized host key {name} for user {user} was added"),
            Need::Update => format!("The authorized host key {name} for user {user} was updated"),
        }
    }
}

fn require_valid(keys: &[AuthorizedKey]) -> Result<()> {
    if keys.iter().all(AuthorizedKey::is_valid) { Ok(()) } else { Err(Error::Execution(INVALID.into())) }
}

fn strangers(current: &Keys, wanted: &[AuthorizedKey]) -> Vec<String> {
    current.iter().map(|listed| listed.key).filter(|key| wanted.iter().all(|it| it.key != *key)).collect()
}

fn change(name: &str, taken: Need) -> Map {
    match taken {
        Need::Nothing => Map::new(),
        Need::Add => map! { name => "New" },
        Need::Update => map! { name => "Updated" },
    }
}
