//! Reaches a server through the `mariadb` or `mysql` client.

use std::io::Write;

use super::options::option;
use super::table::{self, Table};
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::function::Context;
use crate::process::Tool;

/// Our quoting, and our reading of grants, need the default syntax. A GRANT must still make no account.
const PLAIN_SYNTAX: &str =
    "SET sql_mode = IF(FIND_IN_SET('NO_AUTO_CREATE_USER', @@sql_mode), 'NO_AUTO_CREATE_USER', '')";
/// Its answer also shows that no output was cut.
const COUNT_ROWS: &str = "SELECT ROW_COUNT() AS brine_row_count";

#[derive(Clone)]
pub struct Server {
    client: String,
    option_file: String,
}

/// What a request gave.
pub struct Answer {
    pub tables: Vec<Table>,
    /// By its last statement.
    pub rows_affected: u64,
}

/// `VERSION()`.
pub struct Version(pub String);

impl Server {
    pub fn new(option_file: String) -> Result<Self> {
        let client = ["mariadb", "mysql"].into_iter().find_map(which::find).ok_or_else(|| {
            Error::Execution(
                "Neither `mariadb` nor `mysql` was found\nhint: install the client's package".into(),
            )
        })?;
        Ok(Self { client, option_file })
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.option_file += &option(name, value);
        self
    }

    /// The account whose password a state has set may be the one that connects, with that password from then on.
    pub fn or_with_password(self, cx: &Context, password: Option<&str>) -> Self {
        let is_denied = |server: &Self| matches!(server.version(cx), Err(error) if is_denial(&error));
        let other =
            password.filter(|_| is_denied(&self)).map(|password| self.clone().with("password", password));
        other.filter(|other| !is_denied(other)).unwrap_or(self)
    }

    pub fn version(&self, cx: &Context) -> Result<Version> {
        Ok(Version(self.table(cx, "SELECT VERSION()")?.first_column().concat()))
    }

    pub fn execute(&self, cx: &Context, sql: &str) -> Result<()> {
        self.table(cx, sql).map(drop)
    }

    /// Runs SQL of our own making. An error does not quote it, as it may hold a password.
    pub fn table(&self, cx: &Context, sql: &str) -> Result<Table> {
        match self.request(cx, &[], &[PLAIN_SYNTAX, sql]) {
            Ok(mut answer) => Ok(answer.tables.pop().unwrap_or_default()),
            Err(Error::Execution(reason)) => {
                Err(Error::Execution(reason.split(" near '").next().unwrap_or_default().into()))
            }
            Err(other) => Err(other),
        }
    }

    /// Each text reaches the server whole, so that it may define a procedure.
    pub fn request(&self, cx: &Context, options: &[&str], texts: &[&str]) -> Result<Answer> {
        let mut delimiter = String::from("$end$");
        while texts.iter().any(|text| text.contains(&delimiter)) {
            delimiter = format!("${:08x}$", fastrand::u32(..));
        }
        let texts = texts.iter().chain(&[COUNT_ROWS]).map(|text| format!("{text}\n{delimiter}\n"));
        let script = texts.collect::<String>().into_bytes();
        let mut tables = table::parse(&self.run(
            cx,
            &[options, &[&format!("--delimiter={delimiter}")]].concat(),
            script,
        )?);
        let count = tables.pop().filter(|last| last.columns == ["brine_row_count"]);
        let count =
            count.ok_or_else(|| Error::Exception("The result is larger than max_output_bytes".into()))?;
        Ok(Answer { tables, rows_affected: count.first_column().concat().parse().unwrap_or(0) })
    }

    /// Binary mode turns off the client's own commands, such as `system` and `source`, all but `delimiter`.
    pub fn run(&self, cx: &Context, options: &[&str], script: Vec<u8>) -> Result<String> {
        let mut private = tempfile::NamedTempFile::new()?;
        private.write_all(self.option_file.as_bytes())?;
        let output = Tool::find(&self.client)?
            .with_clean_env()
            .args([format!("--defaults-file={}", private.path().display())])
            .args([
                "--batch",
                "--xml",
                "--binary-mode",
                "--skip-comments",
                "--skip-reconnect",
                "--local-infile=0",
            ])
            .args(["--default-character-set=utf8mb4"])
            .args(options)
            .stdin(script)
            .run(cx)?;
        if output.is_success { Ok(output.stdout) } else { Err(Error::Execution(reason(&output.stderr))) }
    }
}

impl Version {
    pub fn is_mariadb(&self) -> bool {
        self.0.contains("MariaDB")
    }
}

fn is_denial(error: &Error) -> bool {
    matches!(error, Error::Execution(reason) if reason.contains(": Access denied for user"))
}

/// Turns `ERROR 1064 (42000) at line 1: text` into Salt's words. Before it, the client may print the statement.
fn reason(stderr: &str) -> String {
    let start = stderr.rfind("\nERROR ").map_or(0, |newline| newline + 1);
    let parts = stderr[start..].strip_prefix("ERROR ").and_then(|rest| rest.split_once(": "));
    match parts.and_then(|(head, text)| Some((head.split(' ').next()?.parse::<u32>().ok()?, text))) {
        Some((code, text)) => format!("MySQL Error {code}: {text}"),
        None => format!("MySQL Error: {}", &stderr[start..]),
    }
}
