//! Reaches a server through `psql`.

use std::time::Duration;

use brine_value::{Map, Value};

use super::literal;
use crate::cmd::which;
use crate::databases::{Given, setting};
use crate::error::{Error, Result};
use crate::function::{Context, argument_group};
use crate::process::Tool;

/// The system account that owns a local server.
pub const OWNER: &str = "postgres";
/// Ends the output, so that it shows if any was cut.
const END: &str = "end-of-output";

pub struct Server {
    program: Program,
    variables: Vec<(&'static str, String)>,
}

/// One of PostgreSQL's programs, as the settings have it.
#[derive(Clone)]
pub struct Program {
    path: String,
    runas: Option<String>,
    timeout: Option<Duration>,
}

/// Each column's name and text. NULL is empty.
pub struct Row(pub Map);

argument_group!(
    /// How most functions name a server.
    pub struct Connection {
        user: Given,
        host: Given,
        port: Given,
        maintenance_db: Given,
        password: Given,
    }
);

argument_group!(
    /// For the functions that name the database elsewhere.
    pub struct Login {
        user: Given,
        host: Given,
        port: Given,
        password: Given,
        runas: Given,
    }
);

argument_group!(
    /// For states and schemas, where `user` is the system account.
    pub struct DbLogin {
        user: Given,
        db_user: Given,
        db_password: Given,
        db_host: Given,
        db_port: Given,
    }
);

impl Connection {
    pub fn open(self, cx: &mut Context, runas: Given) -> Result<Server> {
        let Self { user, host, port, maintenance_db, password } = self;
        Login { user, host, port, password, runas }.open(cx, maintenance_db)
    }
}

impl DbLogin {
    pub fn open(self, cx: &mut Context, database: impl Into<Given>) -> Result<Server> {
        let Self { user: runas, db_user: user, db_password: password, db_host: host, db_port: port } = self;
        Login { user, host, port, password, runas }.open(cx, database)
    }
}

impl Login {
    pub fn open(self, cx: &mut Context, database: impl Into<Given>) -> Result<Server> {
        let host = self.host.or_setting(cx, "postgres.host")?;
        let is_socket = host.as_ref().is_none_or(|host| host.starts_with('/'));
        let runas = self.runas.0.or_else(|| is_socket.then(|| OWNER.into()));
        let database = database.into().or_setting(cx, "postgres.maintenance_db")?;
        // Not as options: others can read those, and `--dbname` takes a whole connection string too.
        let variables = [
            ("PGHOST", host),
            ("PGPORT", self.port.or_setting(cx, "postgres.port")?),
            ("PGUSER", self.user.or_setting(cx, "postgres.user")?),
            ("PGPASSWORD", self.password.or_setting(cx, "postgres.pass")?),
            ("PGDATABASE", database.or_else(|| Some("postgres".into()))),
            ("PGCLIENTENCODING", Some("UTF8".into())),
        ];
        let variables = variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        Ok(Server { program: Program::find(cx, "psql", runas)?, variables })
    }
}

impl Program {
    pub fn find(cx: &mut Context, name: &str, runas: Option<String>) -> Result<Self> {
        let configured =
            setting(cx, "postgres.bins_dir")?.and_then(|it| which::find(&format!("{it}/{name}")));
        let path = configured.or_else(|| which::find(name)).ok_or_else(|| {
            Error::Execution(format!("{name} was not found\nhint: install it, or set `postgres.bins_dir`"))
        })?;
        let timeout = setting(cx, "postgres.timeout")?.map(|text| {
            let seconds = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
            seconds.ok_or_else(|| Error::Invocation("postgres.timeout must be a number of seconds".into()))
        });
        Ok(Self { path, runas, timeout: timeout.transpose()?.filter(|it| !it.is_zero()) })
    }

    pub fn tool(&self) -> Result<Tool> {
        let tool = Tool::find(&self.path)?.with_clean_env().run_as(self.runas.as_deref())?;
        Ok(self.timeout.into_iter().fold(tool, Tool::timeout))
    }
}

impl Server {
    /// The same login to another database.
    pub fn in_database(&self, name: &str) -> Self {
        let variables = self.variables.iter().cloned().chain([("PGDATABASE", name.to_owned())]).collect();
        Self { program: self.program.clone(), variables }
    }

    /// Several statements are one transaction.
    pub fn execute(&self, cx: &Context, sql: &str) -> Result<()> {
        self.send(cx, sql).map(drop)
    }

    /// Reads the catalog. With the usual search path, a database's owner could have a superuser call their functions.
    pub fn rows(&self, cx: &Context, query: &str) -> Result<Vec<Row>> {
        self.rows_after(cx, "SET search_path = pg_catalog; ", query)
    }

    pub fn rows_after(&self, cx: &Context, preamble: &str, query: &str) -> Result<Vec<Row>> {
        let query = query.trim().trim_end_matches(';');
        let csv = self.send(cx, &format!("{preamble}COPY ({query}\n) TO STDOUT WITH CSV HEADER"))?;
        let mut records = parse_csv(&csv).into_iter();
        let header = records.next().unwrap_or_default();
        Ok(records.map(|record| Row(header.iter().cloned().zip(record).collect())).collect())
    }

    /// The rows by their column `key`, which is taken out of them.
    pub fn rows_by(&self, cx: &Context, key: &str, query: &str) -> Result<Map> {
        let rows = self.rows(cx, query)?.into_iter();
        Ok(rows.map(|Row(mut row)| (row.remove_str(key).unwrap_or_default(), row)).collect())
    }

    /// The first column of the first row.
    pub fn value(&self, cx: &Context, query: &str) -> Result<String> {
        let first = self.rows(cx, query)?.into_iter().flat_map(|row| row.0).next();
        Ok(first.map(|(_, value)| value.to_string()).unwrap_or_default())
    }

    /// `\gexec` hands the text to the server as it is, so none of it can be a command of psql's own, such as `\!`.
    fn send(&self, cx: &Context, sql: &str) -> Result<String> {
        if sql.contains('\0') {
            return Err(Error::Invocation("PostgreSQL takes no NUL character".into()));
        }
        let script = format!("SET datestyle = 'ISO, MDY';\nSELECT {} \\gexec\n\\echo {END}\n", literal(sql));
        let tool =
            self.variables.iter().fold(self.program.tool()?, |tool, (name, value)| tool.env(name, value));
        // A terse error does not quote the statement, which may hold a password.
        let output = tool
            .args(["--no-psqlrc", "--no-password", "--no-readline", "--quiet"])
            .args(["--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse"])
            .stdin(script.into_bytes())
            .run(cx)?
            .checked()?;
        let whole = output.strip_suffix(END).map(str::to_owned);
        whole.ok_or_else(|| Error::Exception("The result is larger than max_output_bytes".into()))
    }
}

impl Row {
    pub fn of(listing: &Map, name: &str) -> Option<Self> {
        listing.get_str(name).and_then(Value::as_map).cloned().map(Self)
    }

    pub fn text(&self, column: &str) -> &str {
        self.0.get_str(column).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn flag(&self, column: &str) -> bool {
        self.text(column) == "t"
    }
}

/// As in Salt, a row that is a lone NULL is no row.
fn parse_csv(text: &str) -> Vec<Vec<String>> {
    let (mut records, mut record, mut field) = (Vec::new(), Vec::new(), String::new());
    let (mut is_quoted, mut previous) = (false, '\n');
    for c in text.chars() {
        match c {
            '"' => {
                field.extend((!is_quoted && previous == '"').then_some('"'));
                is_quoted = !is_quoted;
            }
            '\n' if !is_quoted && previous == '\n' => {}
            ',' | '\n' if !is_quoted => {
                record.push(std::mem::take(&mut field));
                records.extend((c == '\n').then(|| std::mem::take(&mut record)));
            }
            _ => field.push(c),
        }
        previous = c;
    }
    records
}
