//! The config's `external_auth`: the ways to log in, and the rules of those who do.

mod file;
pub mod pam;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use brine_topology::Config;
use brine_value::{Map, Value};
use nix::unistd::User;

use self::file::PasswordFile;
use super::users::{Users, groups_of};

pub struct Method {
    pub name: String,
    pub users: Users,
    proof: Proof,
}

enum Proof {
    File(PasswordFile),
    Pam { service: String },
    SharedSecret(String),
}

impl Method {
    /// Among the users stand the method's settings, whose names start with `^`.
    pub fn read(name: String, entries: &Value, config: &Config) -> Result<Self> {
        let entries = if *entries == Value::Null { Some(Map::new()) } else { entries.as_map().cloned() };
        let (settings, users): (Vec<_>, Vec<_>) =
            (entries.context("it must be a dict of users")?.into_iter())
                .partition(|(key, _)| key.to_string().starts_with('^'));
        let mut settings: Map = settings.into_iter().collect();
        let option =
            |key| config.master_options.get_str(key).filter(|it| it.is_truthy()).map(Value::to_string);
        let proof = match &*name {
            "file" => Proof::File(PasswordFile::read(&mut settings)?),
            "pam" => Proof::Pam { service: option("auth.pam.service").unwrap_or("login".into()) },
            "sharedsecret" => {
                let secret = option("sharedsecret").context("set the key `sharedsecret` beside it")?;
                ensure!(
                    !secret.starts_with("sdb://"),
                    "Brine cannot look up an sdb:// value; write the secret"
                );
                Proof::SharedSecret(secret)
            }
            _ => bail!("Brine has only `pam`, `file` and `sharedsecret`; PAM can ask a directory server"),
        };
        if let Some((other, _)) = settings.first() {
            bail!("it has no setting `{other}`");
        }
        Ok(Self { name, users: Users::read(users.into_iter().collect(), config)?, proof })
    }

    /// The user's groups, if the password is right. It blocks.
    pub fn verify(&self, user: &str, password: &str) -> Result<Option<Vec<String>>> {
        Ok(match &self.proof {
            Proof::File(file) => file.verify(user, password)?.then(Vec::new),
            Proof::SharedSecret(secret) => is_same_secret(secret, password).then(Vec::new),
            Proof::Pam { service } => pam::verify(service, user, password)?
                .then(|| User::from_name(user).ok().flatten().as_ref().map(groups_of).unwrap_or_default()),
        })
    }

    /// Only PAM speaks for root, and whoever has the shared secret can give any name that a pattern admits.
    pub fn vouches_for(&self, user: &str) -> bool {
        match self.proof {
            Proof::Pam { .. } => true,
            _ if user == "root" || user.starts_with("sudo_") => false,
            Proof::File(_) => true,
            Proof::SharedSecret(_) => self.users.lists_literally(user),
        }
    }
}

/// Takes as long wherever they differ, and whatever their lengths.
fn is_same_secret(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|secret| digest(&SHA256, secret.as_bytes()));
    verify_slices_are_equal(one.as_ref(), other.as_ref()).is_ok()
}
