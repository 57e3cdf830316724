//! `mysql` and the `mysql_*` states, for MySQL and MariaDB.

mod credential;
pub mod database;
pub mod grants;
mod options;
mod privileges;
pub mod query;
pub mod query_states;
mod server;
pub mod status;
mod table;
pub mod user;

use crate::function::Line;

fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('\0', r"\0"))
}

struct Account {
    user: String,
    host: Line,
}

impl Account {
    fn sql(&self) -> String {
        format!("{}@{}", literal(&self.user), literal(&self.host))
    }

    /// Selects its row of `mysql.user`. The server keeps hosts in lower case.
    fn query(&self) -> String {
        let (user, host) = (literal(&self.user), literal(&self.host.to_lowercase()));
        format!("SELECT * FROM mysql.user WHERE User = {user} AND Host = {host}")
    }
}

impl std::fmt::Display for Account {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}@{}", self.user, self.host)
    }
}
