//! Tablespaces.

use brine_value::{Map, Value, map};

use super::server::{Connection, DbLogin, Row, Server};
use super::{clause, identifier, literal, removal, unless_unprepared};
use crate::databases::Given;
use crate::databases::outcome::{Change, or_empty, succeeds};
use crate::error::Result;
use crate::function::{Context, Plan, functions, states};

const LIST: &str = r#"SELECT spcname AS "Name", pg_get_userbyid(spcowner) AS "Owner", spcacl AS "ACL",
    spcoptions AS "Opts", pg_tablespace_location(oid) AS "Location" FROM pg_tablespace"#;

functions!(
    /// Gives each tablespace's owner, privileges, options and folder.
    ///
    /// CLI Example: `salt '*' postgres.tablespace_list`
    #[function("postgres.tablespace_list", Reads)]
    fn tablespace_list(cx: &mut Context, connection: Connection, runas: Given) -> Result<Map> {
        let server = connection.open(cx, runas)?;
        or_empty(cx, |cx| server.rows_by(cx, "Name", LIST))
    }

    /// Says whether a tablespace exists.
    ///
    /// CLI Example: `salt '*' postgres.tablespace_exists fast`
    #[function("postgres.tablespace_exists", Reads)]
    fn tablespace_exists(
        cx: &mut Context,
        name: String,
        connection: Connection,
        runas: Given,
    ) -> Result<bool> {
        Ok(tablespace_list(cx, connection, runas)?.get_str(&name).is_some())
    }

    /// Creates a tablespace in a folder that the server owns.
    ///
    /// CLI Example: `salt '*' postgres.tablespace_create fast /srv/fast options='{seq_page_cost: 0.5}'`
    #[function("postgres.tablespace_create", Changes)]
    fn tablespace_create(
        cx: &mut Context,
        name: String,
        location: String,
        options: Option<Map>,
        owner: Given,
        connection: Connection,
        runas: Given,
    ) -> Result<bool> {
        let server = connection.open(cx, runas)?;
        succeeds(cx, |cx| {
            server.execute(cx, &creation(&name, &location, &options.unwrap_or_default(), &owner))
        })
    }

    /// Changes a tablespace's name, owner or options.
    ///
    /// CLI Example: `salt '*' postgres.tablespace_alter fast new_owner=ada`
    #[function("postgres.tablespace_alter", Changes)]
    fn tablespace_alter(
        cx: &mut Context,
        name: String,
        connection: Connection,
        new_name: Given,
        new_owner: Given,
        set_option: Option<Map>,
        reset_option: Given,
        runas: Given,
    ) -> Result<bool> {
        let server = connection.open(cx, runas)?;
        let actions = [
            clause("OWNER TO", new_owner.get(), identifier),
            settings("SET", &set_option.unwrap_or_default()),
            clause("RESET", reset_option.get(), |option| format!("({})", identifier(option))),
            clause("RENAME TO", new_name.get(), identifier),
        ];
        succeeds(cx, |cx| alter(cx, &server, &name, &actions))
    }

    /// Drops an empty tablespace.
    ///
    /// CLI Example: `salt '*' postgres.tablespace_remove fast`
    #[function("postgres.tablespace_remove", Changes)]
    fn tablespace_remove(
        cx: &mut Context,
        name: String,
        connection: Connection,
        runas: Given,
    ) -> Result<bool> {
        let server = connection.open(cx, runas)?;
        succeeds(cx, |cx| remove(cx, &server, &name))
    }
);

states!(
    /// Creates a tablespace in `directory`, or corrects its owner and options.
    #[state("postgres_tablespace.present")]
    fn present(
        cx: &mut Context,
        name: String,
        directory: String,
        options: Option<Map>,
        owner: Given,
        maintenance_db: Given,
        login: DbLogin,
    ) -> Result<Plan> {
        let server = login.open(cx, maintenance_db)?;
        let mut options = options.unwrap_or_default();
        let Some(found) = Row::of(&unless_unprepared(cx, server.rows_by(cx, "Name", LIST))?, &name) else {
            let change = Change {
                predicted: format!("Tablespace {name} is set to be created"),
                done: format!("The tablespace {name} has been created"),
                failed: format!("Failed to create tablespace {name}"),
                changes: map! { name.as_str() => "Present" },
            };
            return Ok(
                change.by(move |cx| server.execute(cx, &creation(&name, &directory, &options, &owner)))
            );
        };
        if std::path::Path::new(found.text("Location")) != std::path::Path::new(&directory) {
            return Ok(Plan::failed(format!(
                "Tablespace {name} is not at the right location. This is unfixable without dropping and \
                 recreating the tablespace."
            )));
        }
        let owner = owner.0.filter(|owner| owner != found.text("Owner"));
        let listed: Vec<_> = found.text("Opts").trim_matches(['{', '}']).split(',').collect();
        options.retain(|key, value| !listed.contains(&format!("{key}={value}").as_str()));
        let actions = [clause("OWNER TO", owner.as_deref(), identifier), settings("SET", &options)];
        let (predicted, done) = match (&owner, options.is_empty()) {
            (None, true) => return Ok(Plan::unchanged(format!("Tablespace {name} is already present"))),
            (_, true) => ("owner", "owner"),
            (_, false) => ("options", "opts"),
        };
        let mut altered = map! { "owner" => owner, "options" => options };
        altered.retain(|_, value| Value::is_truthy(value));
        let change = Change {
            predicted: format!("Tablespace {name} {predicted} to be altered"),
            done: format!("Tablespace {name} {done} changed"),
            failed: format!("Failed to alter tablespace {name}"),
            changes: map! { name.as_str() => altered },
        };
        Ok(change.by(move |cx| alter(cx, &server, &name, &actions)))
    }

    /// Drops an empty tablespace.
    #[state("postgres_tablespace.absent")]
    fn absent(cx: &mut Context, name: String, maintenance_db: Given, login: DbLogin) -> Result<Plan> {
        let server = login.open(cx, maintenance_db)?;
        let exists = server.rows_by(cx, "Name", LIST)?.get_str(&name).is_some();
        Ok(removal("Tablespace", &name.clone(), exists, move |cx| remove(cx, &server, &name)))
    }
);

fn settings(keyword: &str, options: &Map) -> String {
    let pair = |(key, value): (&Value, &Value)| {
        format!("{} = {}", identifier(&key.to_string()), literal(&value.to_string()))
    };
    let pairs: Vec<_> = options.iter().map(pair).collect();
    if pairs.is_empty() { String::new() } else { format!(" {keyword} ({})", pairs.join(", ")) }
}

fn creation(name: &str, location: &str, options: &Map, owner: &Given) -> String {
    let (owner, options) = (clause("OWNER", owner.get(), identifier), settings("WITH", options));
    format!("CREATE TABLESPACE {}{owner} LOCATION {}{options}", identifier(name), literal(location))
}

fn alter(cx: &Context, server: &Server, name: &str, actions: &[String]) -> Result<()> {
    let actions = actions.iter().filter(|action| !action.is_empty());
    let statements: Vec<_> =
        actions.map(|action| format!("ALTER TABLESPACE {}{action};", identifier(name))).collect();
    server.execute(cx, &statements.concat())
}

fn remove(cx: &Context, server: &Server, name: &str) -> Result<()> {
    server.execute(cx, &format!("DROP TABLESPACE {}", identifier(name)))
}
