//! `shadow`: passwords and their ageing.

use brine_value::{Map, map};

use super::arguments::{Days, Field, Name};
use super::attempt::Attempt;
use super::crypt;
use super::database::Database;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Line, functions};

/// A field of the shadow file that counts days.
#[derive(Clone, Copy)]
pub enum Ageing {
    LastChange,
    Min,
    Max,
    Warn,
    Inactive,
    Expire,
}

/// A line of the shadow file.
pub struct Entry {
    name: String,
    pub hash: String,
    /// In the order of [`Ageing`], with -1 for an empty field.
    days: [i64; 6],
}

functions!(
    /// Gives a user's password hash and its ageing. For an unknown user, every value is empty.
    ///
    /// CLI Example: `salt '*' shadow.info ada`
    #[function("shadow.info", Reads)]
    fn info(_: &mut Context, name: String, root: Database) -> Result<Map> {
        let keys = ["name", "passwd"].into_iter().chain(Ageing::ALL.map(Ageing::key));
        Ok(Entry::find(&root, &name)?.map_or_else(|| keys.map(|key| (key, "")).collect(), |it| it.describe()))
    }

    /// Lists the users in the shadow file.
    ///
    /// CLI Example: `salt '*' shadow.list_users`
    #[function("shadow.list_users", Reads)]
    fn list_users(_: &mut Context, root: Database) -> Result<Vec<String>> {
        let mut names: Vec<_> = root.records("shadow", Entry::parse)?.into_iter().map(|it| it.name).collect();
        names.sort();
        Ok(names)
    }

    /// Gives what stands in place of the hash of a user who never had a password.
    ///
    /// CLI Example: `salt '*' shadow.default_hash`
    #[function("shadow.default_hash", Instant)]
    fn default_hash(_: &mut Context) -> Result<&'static str> {
        Ok("!")
    }

    /// Hashes a password with sha512, sha256, blowfish, md5 or crypt. Without `crypt_salt`, the salt is random.
    ///
    /// CLI Example: `salt '*' shadow.gen_password 'correct horse'`
    #[function("shadow.gen_password", Reads)]
    fn gen_password(
        _: &mut Context,
        password: String,
        crypt_salt: Option<String>,
        #[default_to("sha512")] algorithm: Option<String>,
    ) -> Result<String> {
        crypt::hash(&password, crypt_salt.as_deref(), algorithm.as_deref().unwrap_or("sha512"))
    }

    /// Sets a user's password hash, which is never put on a command line.
    ///
    /// CLI Example: `salt '*' shadow.set_password ada '$6$salt$hash'`
    #[function("shadow.set_password", Changes)]
    fn set_password(
        cx: &mut Context,
        name: Name,
        password: Line,
        #[default_to(false)] _use_usermod: bool,
        root: Database,
    ) -> Result<Attempt> {
        store_hash(cx, &root, &name, &password)
    }

    /// Empties a user's password, so that none is asked for.
    ///
    /// CLI Example: `salt '*' shadow.del_password ada`
    #[function("shadow.del_password", Changes)]
    fn del_password(cx: &mut Context, name: Name, root: Database) -> Result<Attempt> {
        clear_hash(cx, &root, &name)
    }

    /// Disables a user's password. Other ways to log in, such as SSH keys, still work.
    ///
    /// CLI Example: `salt '*' shadow.lock_password ada`
    #[function("shadow.lock_password", Changes)]
    fn lock_password(cx: &mut Context, name: Name, root: Database) -> Result<Attempt> {
        set_lock(cx, &root, &name, true)
    }

    /// Enables a user's password again, unless that would leave it empty.
    ///
    /// CLI Example: `salt '*' shadow.unlock_password ada`
    #[function("shadow.unlock_password", Changes)]
    fn unlock_password(cx: &mut Context, name: Name, root: Database) -> Result<Attempt> {
        set_lock(cx, &root, &name, false)
    }

    /// Sets the day of the last password change, as a date or as days since 1970. 0 forces a change.
    ///
    /// CLI Example: `salt '*' shadow.set_date ada 0`
    #[function("shadow.set_date", Changes)]
    fn set_date(cx: &mut Context, name: Name, date: Days, root: Database) -> Result<Attempt> {
        Ageing::LastChange.set(cx, &root, &name, date)
    }

    /// Sets the day on which the account expires, as a date or as days since 1970. -1 is never.
    ///
    /// CLI Example: `salt '*' shadow.set_expire ada 2030-12-31`
    #[function("shadow.set_expire", Changes)]
    fn set_expire(cx: &mut Context, name: Name, expire: Days, root: Database) -> Result<Attempt> {
        Ageing::Expire.set(cx, &root, &name, expire)
    }

    /// Sets for how many days an expired password can still be changed at login.
    ///
    /// CLI Example: `salt '*' shadow.set_inactdays ada 7`
    #[function("shadow.set_inactdays", Changes)]
    fn set_inactdays(cx: &mut Context, name: Name, inactdays: Days, root: Database) -> Result<Attempt> {
        Ageing::Inactive.set(cx, &root, &name, inactdays)
    }

    /// Sets after how many days a password expires.
    ///
    /// CLI Example: `salt '*' shadow.set_maxdays ada 90`
    #[function("shadow.set_maxdays", Changes)]
    fn set_maxdays(cx: &mut Context, name: Name, maxdays: Days, root: Database) -> Result<Attempt> {
        Ageing::Max.set(cx, &root, &name, maxdays)
    }

    /// Sets how many days must pass between two changes of a password.
    ///
    /// CLI Example: `salt '*' shadow.set_mindays ada 1`
    #[function("shadow.set_mindays", Changes)]
    fn set_mindays(cx: &mut Context, name: Name, mindays: Days, root: Database) -> Result<Attempt> {
        Ageing::Min.set(cx, &root, &name, mindays)
    }

    /// Sets how many days before a password expires its user is warned.
    ///
    /// CLI Example: `salt '*' shadow.set_warndays ada 7`
    #[function("shadow.set_warndays", Changes)]
    fn set_warndays(cx: &mut Context, name: Name, warndays: Days, root: Database) -> Result<Attempt> {
        Ageing::Warn.set(cx, &root, &name, warndays)
    }
);

pub fn as_field(hash: &str) -> Result<Field> {
    Field::from_value(hash.into()).map_err(|it| Error::Invocation(format!("password must be {it}")))
}

pub fn store_hash(cx: &Context, database: &Database, name: &Name, hash: &str) -> Result<Attempt> {
    let line = format!("{name}:{}\n", as_field(hash)?.0);
    Ok(database.tool("chpasswd")?.args(["--encrypted"]).stdin(line).run(cx)?.into())
}

pub fn clear_hash(cx: &Context, database: &Database, name: &Name) -> Result<Attempt> {
    Ok(database.run(cx, "passwd", &["-d".into()], name)?.into())
}

pub fn set_lock(cx: &Context, database: &Database, name: &Name, is_locked: bool) -> Result<Attempt> {
    let is_done =
        || Ok::<_, Error>(Entry::find(database, name)?.is_some_and(|it| it.is_locked() == is_locked));
    if is_done()? {
        return Ok(Attempt::DONE);
    }
    let output = database.run(cx, "passwd", &[if is_locked { "-l" } else { "-u" }.into()], name)?;
    Ok(if output.is_success && !is_done()? {
        Attempt::refused("passwd changed nothing")
    } else {
        output.into()
    })
}

impl Ageing {
    pub const ALL: [Self; 6] =
        [Self::LastChange, Self::Min, Self::Max, Self::Warn, Self::Inactive, Self::Expire];

    /// Its key in `shadow.info`, its argument in `user.present`, and the option of `chage`.
    fn names(self) -> [&'static str; 3] {
        match self {
            Self::LastChange => ["lstchg", "date", "--lastday"],
            Self::Min => ["min", "mindays", "--mindays"],
            Self::Max => ["max", "maxdays", "--maxdays"],
            Self::Warn => ["warn", "warndays", "--warndays"],
            Self::Inactive => ["inact", "inactdays", "--inactive"],
            Self::Expire => ["expire", "expire", "--expiredate"],
        }
    }

    fn key(self) -> &'static str {
        self.names()[0]
    }

    pub fn argument(self) -> &'static str {
        self.names()[1]
    }

    pub fn set(self, cx: &Context, database: &Database, name: &Name, Days(days): Days) -> Result<Attempt> {
        if Entry::find(database, name)?.is_some_and(|entry| entry.days(self) == days) {
            return Ok(Attempt::DONE);
        }
        Ok(database.run(cx, "chage", &[format!("{}={days}", self.names()[2])], name)?.into())
    }
}

impl Entry {
    pub fn find(database: &Database, name: &str) -> Result<Option<Self>> {
        Ok(database.records("shadow", Self::parse)?.into_iter().find(|entry| entry.name == name))
    }

    fn parse(fields: &[&str]) -> Option<Self> {
        let [name, hash, numbers @ ..] = fields else { return None };
        let days =
            std::array::from_fn(|index| numbers.get(index).and_then(|it| it.parse().ok()).unwrap_or(-1));
        Some(Self { name: (*name).into(), hash: (*hash).into(), days })
    }

    pub fn days(&self, field: Ageing) -> i64 {
        self.days[field as usize]
    }

    pub fn is_locked(&self) -> bool {
        self.hash.starts_with('!')
    }

    pub fn describe(&self) -> Map {
        let mut info = map! { "name" => self.name.as_str(), "passwd" => self.hash.as_str() };
        info.extend(Ageing::ALL.into_iter().map(|field| (field.key(), self.days(field))).collect::<Map>());
        info
    }
}
