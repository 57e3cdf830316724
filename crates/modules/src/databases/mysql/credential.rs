//! How an account proves who it is.

use brine_value::{Map, Value};
use sha1::{Digest, Sha1};

use super::literal;
use super::server::Version;

pub const NATIVE: &str = "mysql_native_password";

pub enum Credential {
    Password(String),
    Hash(String),
    /// The system account of the same name, on the local socket.
    Socket,
    Nothing,
}

/// What `mysql.user` has for an account.
pub struct Stored {
    plugin: String,
    hash: String,
}

impl Stored {
    pub fn of(row: &Map, password_column: Option<&str>) -> Self {
        let text = |column: &str| {
            let mut cells = row.iter().filter(|(name, _)| name.to_string().eq_ignore_ascii_case(column));
            cells.find_map(|(_, value)| Value::as_str(value)).filter(|text| !text.is_empty())
        };
        let hash = password_column.and_then(text).or(text("authentication_string")).or(text("Password"));
        Self { plugin: text("plugin").unwrap_or(NATIVE).into(), hash: hash.unwrap_or_default().into() }
    }

    /// The plugin that checks its password, if any does.
    pub fn password_plugin(&self) -> Option<&str> {
        Some(self.plugin.as_str()).filter(|plugin| !matches!(*plugin, "unix_socket" | "auth_socket"))
    }
}

impl Credential {
    /// `None` if that cannot be told: only the native plugin's hash can be made here.
    pub fn is(&self, stored: &Stored) -> Option<bool> {
        Some(match (self, stored.password_plugin()) {
            (Self::Socket, plugin) => plugin.is_none(),
            // Such an account has no password either, and must not be opened to all.
            (Self::Nothing, None) => true,
            (Self::Nothing, _) => stored.hash.is_empty(),
            (_, None) => false,
            (Self::Hash(hash), Some(NATIVE)) => stored.hash.eq_ignore_ascii_case(hash),
            (Self::Hash(hash), _) => stored.hash == *hash,
            (Self::Password(password), Some(NATIVE)) => {
                stored.hash.eq_ignore_ascii_case(&native_hash(password))
            }
            (Self::Password(_), _) if stored.hash.is_empty() => false,
            (Self::Password(_), _) => return None,
        })
    }

    /// What follows the account in CREATE USER and ALTER USER.
    pub fn clause(&self, version: &Version, plugin: &str) -> String {
        let (is_native, plugin) = (plugin == NATIVE, literal(plugin));
        let rest = match (self, version.is_mariadb()) {
            (Self::Socket, true) => "VIA unix_socket".into(),
            (Self::Socket, false) => "WITH auth_socket".into(),
            (Self::Nothing, _) => "BY ''".into(),
            (Self::Password(password), true) if is_native => format!("BY {}", literal(password)),
            (Self::Password(password), true) => format!("VIA {plugin} USING PASSWORD({})", literal(password)),
            (Self::Password(password), false) => format!("WITH {plugin} BY {}", literal(password)),
            (Self::Hash(hash), _) => format!("WITH {plugin} AS {}", literal(hash)),
        };
        format!("IDENTIFIED {rest}")
    }
}

fn native_hash(password: &str) -> String {
    format!("*{}", hex::encode(Sha1::digest(Sha1::digest(password))))
}
