//! Procedural languages.

use brine_value::{Map, map};

use super::server::{DbLogin, Login, Server};
use super::{extension, identifier, unless_no_database, unless_unprepared};
use crate::databases::outcome::{Change, or_empty};
use crate::error::Result;
use crate::function::{Context, Plan, functions, states};

functions!(
    /// Gives a database's languages, as a dictionary from each name to itself.
    ///
    /// CLI Example: `salt '*' postgres.language_list shop`
    #[function("postgres.language_list", Reads)]
    fn language_list(cx: &mut Context, maintenance_db: String, login: Login) -> Result<Map> {
        let server = login.open(cx, maintenance_db.as_str())?;
        or_empty(cx, |cx| list(cx, &server))
    }

    /// Says whether a database has a language.
    ///
    /// CLI Example: `salt '*' postgres.language_exists plpgsql shop`
    #[function("postgres.language_exists", Reads)]
    fn language_exists(cx: &mut Context, name: String, maintenance_db: String, login: Login) -> Result<bool> {
        Ok(language_list(cx, maintenance_db, login)?.get_str(&name).is_some())
    }

    /// Installs a language in a database.
    ///
    /// CLI Example: `salt '*' postgres.language_create plperl shop`
    #[function("postgres.language_create", Changes)]
    fn language_create(cx: &mut Context, name: String, maintenance_db: String, login: Login) -> Result<bool> {
        let server = login.open(cx, maintenance_db.as_str())?;
        or_empty(cx, |cx| Ok(!exists(cx, &server, &name)? && create(cx, &server, &name).map(|()| true)?))
    }

    /// Drops a language that no function uses.
    ///
    /// CLI Example: `salt '*' postgres.language_remove plperl shop`
    #[function("postgres.language_remove", Changes)]
    fn language_remove(cx: &mut Context, name: String, maintenance_db: String, login: Login) -> Result<bool> {
        let server = login.open(cx, maintenance_db.as_str())?;
        or_empty(cx, |cx| Ok(exists(cx, &server, &name)? && remove(cx, &server, &name).map(|()| true)?))
    }
);

states!(
    /// Installs a language in the database `maintenance_db`.
    #[state("postgres_language.present")]
    fn present(cx: &mut Context, name: String, maintenance_db: String, login: DbLogin) -> Result<Plan> {
        let server = login.open(cx, maintenance_db.as_str())?;
        if unless_unprepared(cx, exists(cx, &server, &name))? {
            return Ok(Plan::unchanged(format!("Language {name} is already installed")));
        }
        let change = Change {
            predicted: format!("Language {name} is set to be installed"),
            done: format!("Language {name} has been installed"),
            failed: format!("Failed to install language {name}"),
            changes: map! { name.as_str() => "Present" },
        };
        Ok(change.by(move |cx| create(cx, &server, &name)))
    }

    /// Drops a language that no function uses.
    #[state("postgres_language.absent")]
    fn absent(cx: &mut Context, name: String, maintenance_db: String, login: DbLogin) -> Result<Plan> {
        let server = login.open(cx, maintenance_db.as_str())?;
        if !unless_no_database(exists(cx, &server, &name))? {
            return Ok(Plan::unchanged(format!("Language {name} is not present so it cannot be removed")));
        }
        let change = Change {
            predicted: format!("Language {name} is set to be removed"),
            done: format!("Language {name} has been removed"),
            failed: format!("Failed to remove language {name}"),
            changes: map! { name.as_str() => "Absent" },
        };
        Ok(change.by(move |cx| remove(cx, &server, &name)))
    }
);

fn list(cx: &Context, server: &Server) -> Result<Map> {
    let rows = server.rows(cx, "SELECT lanname FROM pg_language")?;
    Ok(rows.iter().map(|row| (row.text("lanname"), row.text("lanname"))).collect())
}

fn exists(cx: &Context, server: &Server, name: &str) -> Result<bool> {
    Ok(list(cx, server)?.get_str(name).is_some())
}

fn create(cx: &Context, server: &Server, name: &str) -> Result<()> {
    server.execute(cx, &format!("CREATE LANGUAGE {}", identifier(name)))
}

/// Most languages belong to an extension of the same name, and go only with it.
fn remove(cx: &Context, server: &Server, name: &str) -> Result<()> {
    let kind = if extension::find(cx, server, name)?.is_some() { "EXTENSION" } else { "LANGUAGE" };
    server.execute(cx, &format!("DROP {kind} {}", identifier(name)))
}
