//! Extensions.

use brine_value::{Map, Value, map};

use super::server::{Connection, DbLogin, Row, Server};
use super::{clause, identifier, literal, removal, unless_no_database, unless_unprepared};
use crate::databases::Given;
use crate::databases::outcome::{Change, or_empty, succeeds};
use crate::error::Result;
use crate::function::{Context, Plan, argument_group, functions, states};

const AVAILABLE: &str = "SELECT name AS key, * FROM pg_available_extensions()";
const INSTALLED: &str = "SELECT extname AS key, e.*, nspname AS schema_name
    FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace";

argument_group!(
    pub struct Wanted {
        _if_not_exists: Option<bool>,
        schema: Given,
        ext_version: Given,
        from_version: Given,
    }
);

argument_group!(
    pub struct Dropping {
        _if_exists: Option<bool>,
        restrict: Option<bool>,
        cascade: Option<bool>,
    }
);

functions!(
    /// Describes the extensions that the server could install.
    ///
    /// CLI Example: `salt '*' postgres.available_extensions`
    #[function("postgres.available_extensions", Reads)]
    fn available_extensions(cx: &mut Context, connection: Connection, runas: Given) -> Result<Map> {
        let server = connection.open(cx, runas)?;
        or_empty(cx, |cx| server.rows_by(cx, "key", AVAILABLE))
    }

    /// Describes the extensions in the database `maintenance_db`.
    ///
    /// CLI Example: `salt '*' postgres.installed_extensions maintenance_db=shop`
    #[function("postgres.installed_extensions", Reads)]
    fn installed_extensions(cx: &mut Context, connection: Connection, runas: Given) -> Result<Map> {
        let server = connection.open(cx, runas)?;
        or_empty(cx, |cx| server.rows_by(cx, "key", INSTALLED))
    }

    /// Gives one entry of `postgres.available_extensions`, or None.
    ///
    /// CLI Example: `salt '*' postgres.get_available_extension hstore`
    #[function("postgres.get_available_extension", Reads)]
    fn get_available(
        cx: &mut Context,
        name: String,
        connection: Connection,
        runas: Given,
    ) -> Result<Option<Value>> {
        Ok(available_extensions(cx, connection, runas)?.remove_str(&name))
    }

    /// Gives one entry of `postgres.installed_extensions`, or None.
    ///
    /// CLI Example: `salt '*' postgres.get_installed_extension hstore`
    #[function("postgres.get_installed_extension", Reads)]
    fn get_installed(
        cx: &mut Context,
        name: String,
        connection: Connection,
        runas: Given,
    ) -> Result<Option<Value>> {
        Ok(installed_extensions(cx, connection, runas)?.remove_str(&name))
    }

    /// Says whether the server could install an extension.
    ///
    /// CLI Example: `salt '*' postgres.is_available_extension hstore`
    #[function("postgres.is_available_extension", Reads)]
    fn is_available(cx: &mut Context, name: String, connection: Connection, runas: Given) -> Result<bool> {
        Ok(available_extensions(cx, connection, runas)?
            .keys()
            .any(|it| it.to_string().eq_ignore_ascii_case(&name)))
    }

    /// Says whether the database has an extension.
    ///
    /// CLI Example: `salt '*' postgres.is_installed_extension hstore`
    #[function("postgres.is_installed_extension", Reads)]
    fn is_installed(cx: &mut Context, name: String, connection: Connection, runas: Given) -> Result<bool> {
        Ok(get_installed(cx, name, connection, runas)?.is_some())
    }

    /// Says whether an extension is installed, and whether it would have to be upgraded or moved.
    ///
    /// CLI Example: `salt '*' postgres.create_metadata hstore ext_version=1.8`
    #[function("postgres.create_metadata", Reads)]
    fn create_metadata(
        cx: &mut Context,
        name: String,
        ext_version: Given,
        schema: Given,
        connection: Connection,
        runas: Given,
    ) -> Result<Vec<&'static str>> {
        let Some(found) = Row::of(&installed_extensions(cx, connection, runas)?, &name) else {
            return Ok(vec!["EXTENSION NOT INSTALLED"]);
        };
        let flags = [
            Some("EXTENSION INSTALLED"),
            newer_version(&found, &ext_version).and(Some("EXTENSION TO UPGRADE")),
            other_schema(&found, &schema).and(Some("EXTENSION TO MOVE")),
        ];
        Ok(flags.into_iter().flatten().collect())
    }

    /// Installs an extension, or upgrades it to `ext_version` and moves it to `schema`.
    ///
    /// CLI Example: `salt '*' postgres.create_extension hstore maintenance_db=shop`
    #[function("postgres.create_extension", Changes)]
    fn create_extension(
        cx: &mut Context,
        name: String,
        wanted: Wanted,
        connection: Connection,
        runas: Given,
    ) -> Result<bool> {
        let server = connection.open(cx, runas)?;
        succeeds(cx, |cx| server.execute(cx, &wanted.statements(&name, find(cx, &server, &name)?.as_ref())))
    }

    /// Drops an extension, and unless restrict=True or cascade=False, all that depends on it.
    ///
    /// CLI Example: `salt '*' postgres.drop_extension hstore`
    #[function("postgres.drop_extension", Changes)]
    fn drop_extension(
        cx: &mut Context,
        name: String,
        dropping: Dropping,
        connection: Connection,
        runas: Given,
    ) -> Result<bool> {
        let server = connection.open(cx, runas)?;
        succeeds(cx, |cx| server.execute(cx, &dropping.statement(&name)))
    }
);

states!(
    /// Installs an extension in the database `maintenance_db`, or upgrades it to `ext_version` and moves it to `schema`.
    #[state("postgres_extension.present")]
    fn present(
        cx: &mut Context,
        name: String,
        wanted: Wanted,
        maintenance_db: Given,
        login: DbLogin,
    ) -> Result<Plan> {
        let server = login.open(cx, maintenance_db)?;
        let found = unless_unprepared(cx, find(cx, &server, &name))?;
        let sql = wanted.statements(&name, found.as_ref());
        if sql.is_empty() {
            return Ok(Plan::unchanged(format!("Extension {name} is already present")));
        }
        let (verb, label) = if found.is_some() { ("upgrade", "Upgraded") } else { ("install", "Installed") };
        let change = Change {
            predicted: format!("Extension {name} is set to be {}", label.to_lowercase()),
            done: format!("The extension {name} has been {}", label.to_lowercase()),
            failed: format!("Failed to {verb} extension {name}"),
            changes: map! { name => label },
        };
        Ok(change.by(move |cx| server.execute(cx, &sql)))
    }

    /// Drops an extension, and unless restrict=True or cascade=False, all that depends on it.
    #[state("postgres_extension.absent")]
    fn absent(
        cx: &mut Context,
        name: String,
        dropping: Dropping,
        maintenance_db: Given,
        login: DbLogin,
    ) -> Result<Plan> {
        let server = login.open(cx, maintenance_db)?;
        let (exists, sql) =
            (unless_no_database(find(cx, &server, &name))?.is_some(), dropping.statement(&name));
        Ok(removal("Extension", &name, exists, move |cx| server.execute(cx, &sql)))
    }
);

impl Wanted {
    /// Empty if there is nothing to do.
    fn statements(&self, name: &str, found: Option<&Row>) -> String {
        let name = identifier(name);
        let Some(found) = found else {
            let clauses = [
                clause("SCHEMA", self.schema.get(), identifier),
                clause("VERSION", self.ext_version.get(), literal),
                clause("FROM", self.from_version.get(), literal),
            ];
            return format!("CREATE EXTENSION {name}{}", clauses.concat());
        };
        let actions = [
            clause("SET SCHEMA", other_schema(found, &self.schema), identifier),
            clause("UPDATE TO", newer_version(found, &self.ext_version), literal),
        ];
        let actions = actions.iter().filter(|action| !action.is_empty());
        actions.map(|action| format!("ALTER EXTENSION {name}{action};")).collect::<Vec<_>>().concat()
    }
}

impl Dropping {
    fn statement(&self, name: &str) -> String {
        let cascades = self.cascade != Some(false) && self.restrict != Some(true);
        format!(
            "DROP EXTENSION IF EXISTS {} {}",
            identifier(name),
            if cascades { "CASCADE" } else { "RESTRICT" }
        )
    }
}

pub fn find(cx: &Context, server: &Server, name: &str) -> Result<Option<Row>> {
    Ok(Row::of(&server.rows_by(cx, "key", INSTALLED)?, name))
}

fn other_schema<'a>(found: &Row, wanted: &'a Given) -> Option<&'a str> {
    wanted.get().filter(|wanted| found.flag("extrelocatable") && *wanted != found.text("schema_name"))
}

fn newer_version<'a>(found: &Row, wanted: &'a Given) -> Option<&'a str> {
    let numbers = |version: &str| -> Vec<u64> {
        version.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
    };
    wanted.get().filter(|wanted| numbers(wanted) > numbers(found.text("extversion")))
}
