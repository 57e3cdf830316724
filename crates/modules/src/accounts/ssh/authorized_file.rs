//! A user's authorized_keys file.

use std::path::{Path, PathBuf};

use super::key::AuthorizedKey;
use crate::accounts::database::{Database, User};
use crate::accounts::home::{self, Fresh};
use crate::accounts::lock::take_turn;
use crate::error::{Error, Result};
use crate::file::shared::{end_line, lines};
use crate::function::Context;

pub struct AuthorizedFile {
    user: User,
    path: PathBuf,
}

/// The content of such a file. Edits keep every other line byte for byte.
#[derive(Clone, Default, PartialEq)]
pub struct Keys(pub Vec<u8>);

/// What it takes for a file to have a key, from least to most.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Need {
    Nothing,
    Add,
    Update,
}

impl AuthorizedFile {
    /// `None` if there is no such user.
    pub fn of(user: &str, config: &str) -> Result<Option<Self>> {
        let Some(user) = Database::default().user(user)? else { return Ok(None) };
        Ok(Some(Self { path: Path::new(&user.home).join(expand(config, &user)?), user }))
    }

    /// Empty if there is no such user or file.
    pub fn keys_of(user: &str, config: &str) -> Result<Keys> {
        Ok(Self::of(user, config)?.map(|file| file.read()).transpose()?.flatten().unwrap_or_default())
    }

    pub fn read(&self) -> Result<Option<Keys>> {
        Ok(home::read(&self.path)?.map(Keys))
    }

    /// A missing home is not created for the sake of a key.
    pub fn lacks_home(&self) -> bool {
        self.path.starts_with(&self.user.home) && !Path::new(&self.user.home).is_dir()
    }

    pub fn edit<T>(&self, cx: &Context, change: impl FnOnce(&mut Keys) -> T) -> Result<T> {
        let _turn = take_turn(cx)?;
        let old = self.read()?.unwrap_or_default();
        let mut keys = old.clone();
        let outcome = change(&mut keys);
        if keys != old {
            // A folder that all users' files share, as in /etc/ssh/keys/%u, must not go to the first of them.
            let folder = self.path.parent().unwrap_or(&self.path);
            let is_own =
                folder.starts_with(&self.user.home) || folder.iter().any(|it| *it == *self.user.name);
            let fresh = Fresh {
                owner: Some(&self.user),
                file_mode: 0o600,
                is_folder_shared: !is_own,
                folder_mode: 0o700,
            };
            home::write(cx, &self.path, &keys.0, fresh)?;
        }
        Ok(outcome)
    }
}

/// The tokens of sshd's `AuthorizedKeysFile`.
fn expand(config: &str, user: &User) -> Result<String> {
    let invalid = |problem: &str| Error::Execution(format!("AuthorizedKeysFile path: {problem}"));
    let (mut path, mut chars) = (String::new(), config.chars());
    while let Some(c) = chars.next() {
        if c != '%' {
            path.push(c);
            continue;
        }
        match chars.next() {
            Some('%') => path.push('%'),
            Some('h') => path += &user.home,
            Some('u') => path += &user.name,
            Some('U') => path += &user.uid.to_string(),
            Some(other) => return Err(invalid(&format!("unknown token character \"%{other}\""))),
            None => return Err(invalid("Last character can't be escape character")),
        }
    }
    Ok(path)
}

impl Keys {
    pub fn iter(&self) -> impl Iterator<Item = AuthorizedKey> {
        lines(&self.0).filter_map(AuthorizedKey::in_line)
    }

    pub fn has(&self, key: &str) -> bool {
        self.iter().any(|listed| listed.key == key)
    }

    pub fn need(&self, wanted: &AuthorizedKey) -> Need {
        let listed = self.iter().filter(|listed| listed.key == wanted.key);
        let needs = listed.map(|listed| if listed.is_same_as(wanted) { Need::Nothing } else { Need::Update });
        needs.max().unwrap_or(Need::Add)
    }

    /// Gives what it took.
    pub fn set(&mut self, wanted: &AuthorizedKey) -> Need {
        let (need, line) = (self.need(wanted), wanted.line());
        match need {
            Need::Nothing => {}
            Need::Update => self.replace(&wanted.key, line.as_bytes()),
            Need::Add => {
                end_line(&mut self.0);
                self.0.extend(line.bytes());
            }
        }
        need
    }

    /// Says whether it was there.
    pub fn remove(&mut self, key: &str) -> bool {
        let length = self.0.len();
        self.replace(key, b"");
        self.0.len() != length
    }

    fn replace(&mut self, key: &str, new: &[u8]) {
        let has_key = |line| AuthorizedKey::in_line(line).is_some_and(|listed| listed.key == key);
        self.0 = lines(&self.0).flat_map(|line| if has_key(line) { new } else { line }).copied().collect();
    }
}
