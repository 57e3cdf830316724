//! What `user.present` wants of a user's line in the shadow file.

use brine_value::Map;

use crate::accounts::arguments::{Days, Name};
use crate::accounts::crypt;
use crate::accounts::database::Database;
use crate::accounts::shadow::{self, Ageing, Entry};
use crate::cmd::options::Blank;
use crate::error::Result;
use crate::function::{Context, argument_group};

pub const REDACTED: &str = "XXX-REDACTED-XXX";

argument_group!(
    pub struct Password {
        password: Blank<String>,
        #[default_to(false)]
        hash_password: bool,
        #[default_to(true)]
        enforce_password: bool,
        #[default_to(false)]
        empty_password: bool,
        password_lock: Option<bool>,
        date: Blank<Days>,
        mindays: Blank<Days>,
        maxdays: Blank<Days>,
        inactdays: Blank<Days>,
        warndays: Blank<Days>,
        expire: Blank<Days>,
    }
);

impl Password {
    /// Refuses, before anything is changed, a hash that cannot be stored.
    pub fn validate(&self) -> Result<()> {
        self.given().filter(|_| !self.hash_password).map(shadow::as_field).transpose().map(drop)
    }

    /// `None` also if nothing is wanted of it, so that such a state needs no right to read the file.
    pub fn entry(&self, name: &str) -> Result<Option<Entry>> {
        let wants_nothing = self.given().is_none()
            && !self.empty_password
            && self.password_lock.is_none()
            && self.ageing().next().is_none();
        if wants_nothing { Ok(None) } else { Entry::find(&Database::default(), name) }
    }

    pub fn differences(&self, entry: Option<&Entry>) -> Map {
        let mut differences = Map::new();
        if self.new_password(entry).is_some() {
            differences.set("passwd", REDACTED);
        }
        if self.must_empty(entry) {
            differences.set("empty_password", true);
        }
        for (field, Days(days)) in self.ageing() {
            if entry.is_none_or(|entry| entry.days(field) != days) {
                differences.set(field.argument(), days);
            }
        }
        if let Some(lock) = self.password_lock.filter(|lock| entry.is_some_and(Entry::is_locked) != *lock) {
            differences.set("password_lock", lock);
        }
        differences
    }

    /// The hash comes first, since setting it unlocks it and changes its date.
    pub fn converge(&self, cx: &Context, name: &Name) -> Result<()> {
        let (host, entry) = (Database::default(), self.entry(name)?);
        if let Some(password) = self.new_password(entry.as_ref()) {
            let hash = if self.hash_password { &crypt::hash(password, None, "sha512")? } else { password };
            // Locked at once, so that it never works.
            let lock = if self.password_lock == Some(true) && !hash.starts_with('!') { "!" } else { "" };
            shadow::store_hash(cx, &host, name, &format!("{lock}{hash}"))?.checked()?;
        }
        if self.must_empty(entry.as_ref()) {
            shadow::clear_hash(cx, &host, name)?.checked()?;
        }
        if let Some(lock) = self.password_lock {
            shadow::set_lock(cx, &host, name, lock)?.checked()?;
        }
        self.ageing().try_for_each(|(field, days)| field.set(cx, &host, name, days)?.checked())
    }

    /// What Salt adds to the changes of a new user, as far as it came true.
    pub fn describe_new(&self, entry: Option<&Entry>) -> Map {
        let left = self.differences(entry);
        let is_done = |key| left.get_str(key).is_none();
        let mut changes = Map::new();
        if self.given().is_some() && is_done("passwd") {
            changes.set("password", REDACTED);
        } else if self.empty_password && is_done("empty_password") {
            changes.set("password", "");
        }
        for (field, Days(days)) in self.ageing() {
            if is_done(field.argument()) && (days != 0 || matches!(field, Ageing::LastChange)) {
                changes.set(field.argument(), days);
            }
        }
        changes
    }

    fn given(&self) -> Option<&str> {
        self.password.0.as_deref().filter(|_| !self.empty_password)
    }

    fn ageing(&self) -> impl Iterator<Item = (Ageing, Days)> {
        let given = [
            (Ageing::LastChange, self.date.0),
            (Ageing::Min, self.mindays.0),
            (Ageing::Max, self.maxdays.0),
            (Ageing::Inactive, self.inactdays.0),
            (Ageing::Warn, self.warndays.0),
            // As in Salt, 0 leaves it alone. Some programs would read it as expired.
            (Ageing::Expire, self.expire.0.filter(|days| days.0 != 0)),
        ];
        given.into_iter().filter_map(|(field, days)| Some((field, days?)))
    }

    /// The hash, without the lock if that is wanted too.
    fn hash<'a>(&self, entry: &'a Entry) -> &'a str {
        if self.password_lock == Some(true) { entry.hash.trim_start_matches('!') } else { &entry.hash }
    }

    fn new_password(&self, entry: Option<&Entry>) -> Option<&str> {
        let password = self.given()?;
        let is_kept = |entry: &Entry| {
            let was_never_set = matches!(entry.hash.as_str(), "!" | "!!");
            if !self.enforce_password && !was_never_set {
                true
            } else if self.hash_password {
                crypt::is_hash_of(password, self.hash(entry))
            } else {
                entry.hash == password || self.hash(entry) == password
            }
        };
        (!entry.is_some_and(is_kept)).then_some(password)
    }

    fn must_empty(&self, entry: Option<&Entry>) -> bool {
        self.empty_password && entry.is_some_and(|entry| !self.hash(entry).is_empty())
    }
}
