//! The eauth `file`: passwords in a text file, which is read at each login.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{self, Algorithm};
use base64::prelude::{BASE64_STANDARD, Engine};
use brine_value::{Map, Value, text};
use md5::{Digest, Md5};

use super::is_same_secret;

pub struct PasswordFile {
    path: PathBuf,
    form: Form,
}

enum Form {
    /// Fields count from zero.
    Text {
        hash: Hash,
        separator: String,
        user_field: usize,
        password_field: usize,
    },
    Htpasswd,
    Htdigest {
        realm: String,
    },
}

enum Hash {
    Plain,
    Md5,
    Sha(&'static Algorithm),
}

impl PasswordFile {
    /// Takes its settings out.
    pub fn read(settings: &mut Map) -> Result<Self> {
        let mut take = |key: &str| {
            settings.remove_str(&format!("^{key}")).filter(|it| *it != Value::Null).map(|it| it.to_string())
        };
        let path = take("filename").context("`^filename` is missing")?.into();
        let hash = match take("hashtype").as_deref().unwrap_or("plaintext") {
            "plaintext" => Hash::Plain,
            "md5" => Hash::Md5,
            "sha256" => Hash::Sha(&digest::SHA256),
            "sha512" => Hash::Sha(&digest::SHA512),
            _ => bail!("`^hashtype` must be plaintext, md5, sha256 or sha512"),
        };
        let mut field = |key, default| match take(key) {
            None => Ok(default),
            Some(number) => (number.parse::<usize>().ok().and_then(|number| number.checked_sub(1)))
                .with_context(|| format!("`^{key}` must be a number, counted from 1")),
        };
        let (user_field, password_field) = (field("username_field", 0)?, field("password_field", 1)?);
        let (separator, realm) = (take("field_separator").unwrap_or(":".into()), take("realm"));
        ensure!(!separator.is_empty(), "`^field_separator` is empty");
        let form = match take("filetype").as_deref().unwrap_or("text") {
            "text" => Form::Text { hash, separator, user_field, password_field },
            "htpasswd" => Form::Htpasswd,
            "htdigest" => Form::Htdigest { realm: realm.context("htdigest needs a `^realm`")? },
            _ => bail!("`^filetype` must be text, htpasswd or htdigest"),
        };
        Ok(Self { path, form })
    }

    /// The user's first line counts.
    pub fn verify(&self, user: &str, password: &str) -> Result<bool> {
        let text = text::decode(&fs_err::read(&self.path)?);
        let text = text.with_context(|| format!("cannot read {}", self.path.display()))?;
        let mut lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.starts_with('#'));
        let stored = lines.find_map(|line| self.form.secret_in(line, user));
        Ok(stored.is_some_and(|stored| self.form.fits(stored, user, password)))
    }
}

impl Form {
    fn secret_in<'a>(&self, line: &'a str, user: &str) -> Option<&'a str> {
        let field = |separator: &str, index| line.split(separator).nth(index);
        let (name, secret) = match self {
            Self::Text { separator, user_field, password_field, .. } => {
                (field(separator, *user_field), field(separator, *password_field))
            }
            Self::Htpasswd => (field(":", 0), field(":", 1)),
            Self::Htdigest { realm } => {
                (field(":", 0), field(":", 2).filter(|_| field(":", 1) == Some(realm)))
            }
        };
        secret.filter(|_| name == Some(user))
    }

    fn fits(&self, stored: &str, user: &str, password: &str) -> bool {
        let is_in_hex = |hash: &[u8]| is_same_secret(&stored.to_ascii_lowercase(), &hex::encode(hash));
        let sha = |algorithm| digest::digest(algorithm, password.as_bytes());
        match self {
            Self::Text { hash: Hash::Plain, .. } => is_same_secret(stored, password),
            Self::Text { hash: Hash::Md5, .. } => is_in_hex(&Md5::digest(password)),
            Self::Text { hash: Hash::Sha(algorithm), .. } => is_in_hex(sha(algorithm).as_ref()),
            Self::Htdigest { realm } => is_in_hex(&Md5::digest(format!("{user}:{realm}:{password}"))),
            Self::Htpasswd => match stored.strip_prefix("{SHA}") {
                Some(hash) => {
                    is_same_secret(hash, &BASE64_STANDARD.encode(sha(&digest::SHA1_FOR_LEGACY_USE_ONLY)))
                }
                None if !stored.is_ascii() => false,
                None if stored.starts_with("$apr1$") => crypt3_rs::crypt::apr1::verify(password, stored),
                None => pwhash::unix::verify(password, stored),
            },
        }
    }
}
