//! What accounts may do.

use brine_value::{Map, Value, map};

use super::options::Connection;
use super::privileges::{ALL, GRANT_OPTION, Privileges, Target, parse_grant};
use super::server::Server;
use super::{Account, literal, user};
use crate::databases::outcome::{Change, failure, or_empty, succeeds};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Line, Plan, Report, Switch, argument_group, functions, states};

struct Grant {
    privileges: Privileges,
    target: Target,
    account: Account,
}

/// What follows REQUIRE, if anything.
struct Tls(Vec<String>);

argument_group!(
    pub struct Request {
        grant: Vec<String>,
        database: String,
        user: String,
        #[default_to("localhost")]
        host: Line,
        #[default_to(false)]
        grant_option: Switch,
        #[default_to(true)]
        escape: bool,
    }
);

functions!(
    /// Gives an account's grants as SQL, without its password, or False if there is no such account.
    ///
    /// CLI Example: `salt '*' mysql.user_grants ada localhost`
    #[function("mysql.user_grants", Reads)]
    fn user_grants(
        cx: &mut Context,
        user: String,
        #[default_to("localhost")] host: Line,
        connection: Connection,
    ) -> Result<Value> {
        let server = connection.open(cx)?;
        Ok(or_empty(cx, |cx| show(cx, &server, &Account { user, host }))?.map_or(false.into(), Value::from))
    }

    /// Says whether an account has privileges on `database`, which is DATABASE.TABLE with * for any.
    ///
    /// CLI Example: `salt '*' mysql.grant_exists SELECT,INSERT 'shop.*' ada localhost`
    #[function("mysql.grant_exists", Reads)]
    fn grant_exists(cx: &mut Context, request: Request, connection: Connection) -> Result<bool> {
        let server = connection.open(cx)?;
        or_empty(cx, |cx| {
            let grant = request.parse()?;
            Ok(grant.held(cx, &server)?.is_some_and(|held| held.covers(&grant.privileges)))
        })
    }

    /// Grants privileges. With escape=False, `database` is written as in SQL, and its _ is a wildcard.
    ///
    /// CLI Example: `salt '*' mysql.grant_add SELECT,INSERT 'shop.*' ada localhost`
    #[function("mysql.grant_add", Changes)]
    fn grant_add(
        cx: &mut Context,
        request: Request,
        ssl_option: Tls,
        connection: Connection,
    ) -> Result<bool> {
        let server = connection.open(cx)?;
        succeeds(cx, |cx| request.parse()?.give(cx, &server, &ssl_option))
    }

    /// Revokes privileges, and with grant_option=True the right to pass them on.
    ///
    /// CLI Example: `salt '*' mysql.grant_revoke INSERT 'shop.*' ada localhost`
    #[function("mysql.grant_revoke", Changes)]
    fn grant_revoke(cx: &mut Context, request: Request, connection: Connection) -> Result<bool> {
        let server = connection.open(cx)?;
        or_empty(cx, |cx| {
            let grant = request.parse()?;
            let sql = grant.revocation(cx, &server, |held| match grant.privileges.has(ALL) {
                true => grant.privileges.among(held),
                false => held.among(&grant.privileges),
            })?;
            Ok(!sql.is_empty() && server.execute(cx, &sql).map(|()| true)?)
        })
    }
);

states!(
    /// Grants an account privileges on `database`, which is DATABASE.TABLE with * for any.
    ///
    /// revoke_first: also takes away the account's other privileges there. ssl_option: a list such as
    /// `[{SSL: True}]`, set along with the grant. escape: False reads `database` as SQL, where _ is a wildcard.
    #[state("mysql_grants.present")]
    fn present(
        cx: &mut Context,
        name: String,
        request: Request,
        #[default_to(false)] revoke_first: bool,
        ssl_option: Tls,
        connection: Connection,
    ) -> Result<Plan> {
        let (server, grant) = (connection.open(cx)?, request.parse()?);
        let (privileges, database, account) =
            (request.grant.join(","), request.database, grant.account.to_string());
        let held = grant.held(cx, &server)?;
        let has_surplus = revoke_first && held.as_ref().is_some_and(|held| !grant.privileges.covers(held));
        if !has_surplus && held.is_some_and(|held| held.covers(&grant.privileges)) {
            return Ok(Plan::unchanged(format!(
                "Grant {privileges} on {database} to {account} is already present"
            )));
        }
        Ok(Plan::change(
            Report::pending(format!("MySQL grant {name} is set to be created"), Map::new()),
            move |cx| {
                let mut changes = Map::new();
                // The first GRANT shows that the server takes it, before anything is revoked.
                let outcome = grant.give(cx, &server, &ssl_option).and_then(|()| {
                    changes.set(name, "Present");
                    if !has_surplus {
                        return Ok(());
                    }
                    let revocation = grant.revocation(cx, &server, Privileges::clone)?;
                    server.execute(cx, &(revocation + &grant.statement("")))
                });
                Ok(match outcome {
                    Ok(()) => Report::done(
                        format!("Grant {privileges} on {database} to {account} has been added"),
                        changes,
                    ),
                    Err(error) => failure(
                        &format!("Failed to execute: \"GRANT {privileges} ON {database} TO {account}\""),
                        error,
                        changes,
                    ),
                })
            },
        ))
    }

    /// Revokes those of the privileges that an account has. ALL is revoked only from one that has all.
    #[state("mysql_grants.absent")]
    fn absent(cx: &mut Context, name: String, request: Request, connection: Connection) -> Result<Plan> {
        let (server, grant) = (connection.open(cx)?, request.parse()?);
        let (privileges, database, account) = (request.grant.join(","), request.database, &grant.account);
        let sql = grant.revocation(cx, &server, |held| held.among(&grant.privileges))?;
        if sql.is_empty() {
            return Ok(Plan::unchanged(format!(
                "Grant {privileges} on {database} to {account} is not present, so it cannot be revoked"
            )));
        }
        let change = Change {
            predicted: format!("MySQL grant {name} is set to be revoked"),
            done: format!("Grant {privileges} on {database} for {account} has been revoked"),
            failed: format!("Unable to revoke grant {privileges} on {database} for {account}"),
            changes: map! { name => "Absent" },
        };
        Ok(change.by(move |cx| server.execute(cx, &sql)))
    }
);

impl Request {
    fn parse(&self) -> Result<Grant> {
        let (grant, database) = (self.grant.join(","), &self.database);
        let mut privileges = Privileges::parse(&grant)
            .ok_or_else(|| Error::Execution(format!("Invalid grant : '{grant}'")))?;
        if self.grant_option.0 {
            privileges.add(GRANT_OPTION);
        }
        let target = if self.escape { Target::from_names(database) } else { Target::from_sql(database) };
        let target = target.ok_or_else(|| {
            Error::Execution(format!("database must be like shop.* or shop.orders, not {database}"))
        })?;
        Ok(Grant {
            privileges,
            target,
            account: Account { user: self.user.clone(), host: self.host.clone() },
        })
    }
}

impl Grant {
    /// All that the account has on the target, or `None` if there is no such account.
    fn held(&self, cx: &Context, server: &Server) -> Result<Option<Privileges>> {
        let merge = |mut all: Privileges, (privileges, _)| {
            all.extend(privileges);
            all
        };
        Ok(self.listed(cx, server)?.map(|listed| listed.into_iter().fold(Privileges::default(), merge)))
    }

    /// The account's grants on the target, with each spelling of it that the server has.
    fn listed(&self, cx: &Context, server: &Server) -> Result<Option<Vec<(Privileges, Target)>>> {
        let Some(lines) = show(cx, server, &self.account)? else { return Ok(None) };
        let grants = lines.iter().filter_map(|line| parse_grant(line));
        let mut listed: Vec<_> = grants.filter(|(_, target)| target.is(&self.target)).collect();
        // MySQL 8 spells a global ALL out, on two lines.
        if self.target.is_global() && self.privileges.has(ALL) && listed.len() > 1 {
            let known = server.table(cx, "SHOW PRIVILEGES")?.first_column();
            let known = known.iter().map(|name| name.to_uppercase());
            let mut needed = known.filter(|name| !matches!(name.as_str(), "USAGE" | "PROXY" | GRANT_OPTION));
            if needed.all(|name| listed.iter().any(|(privileges, _)| privileges.has(&name))) {
                let mut all = Privileges::default();
                all.add(ALL);
                listed.iter().filter(|(it, _)| it.has(GRANT_OPTION)).for_each(|_| all.add(GRANT_OPTION));
                listed = vec![(all, self.target.clone())];
            }
        }
        Ok(Some(listed))
    }

    fn statement(&self, require: &str) -> String {
        let option = if self.privileges.has(GRANT_OPTION) { " WITH GRANT OPTION" } else { "" };
        let list = self.privileges.list().unwrap_or_else(|| "USAGE".into());
        format!("GRANT {list} ON {} TO {}{require}{option}", self.target.sql(), self.account.sql())
    }

    fn give(&self, cx: &Context, server: &Server, tls: &Tls) -> Result<()> {
        let require = format!(" REQUIRE {}", tls.0.join(" AND "));
        let sql = if tls.0.is_empty() {
            self.statement("")
        } else if server.version(cx)?.is_mariadb() {
            self.statement(&require)
        } else {
            format!("ALTER USER {}{require}; {}", self.account.sql(), self.statement(""))
        };
        server.execute(cx, &sql)
    }

    /// The statements that revoke what `choose` picks of each listed grant. Empty if it picks nothing.
    fn revocation(
        &self,
        cx: &Context,
        server: &Server,
        choose: impl Fn(&Privileges) -> Privileges,
    ) -> Result<String> {
        let mut sql = String::new();
        for (held, target) in self.listed(cx, server)?.unwrap_or_default() {
            let chosen = choose(&held);
            let lists = [chosen.has(GRANT_OPTION).then(|| GRANT_OPTION.into()), chosen.list()];
            let (target, account) = (target.sql(), self.account.sql());
            sql.extend(
                lists.iter().flatten().map(|list| format!("REVOKE {list} ON {target} FROM {account};")),
            );
        }
        Ok(sql)
    }
}

impl FromValue for Tls {
    const OPTIONAL: bool = true;

    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        const EXPECTED: &str = "a list of one-key dictionaries: SSL, X509, CIPHER, ISSUER or SUBJECT";
        let options =
            if value.is_truthy() { Vec::<Map>::from_value(value).or(Err(EXPECTED))? } else { Vec::new() };
        let mut parts = Vec::new();
        for (key, value) in options.iter().flatten() {
            let key = key.to_string().trim().to_uppercase();
            match key.as_str() {
                "SSL" | "X509" => parts.extend(value.is_truthy().then_some(key)),
                "CIPHER" | "ISSUER" | "SUBJECT" => {
                    parts.push(format!("{key} {}", literal(&value.to_string())))
                }
                _ => return Err(EXPECTED),
            }
        }
        Ok(Self(parts))
    }
}

fn show(cx: &Context, server: &Server, account: &Account) -> Result<Option<Vec<String>>> {
    if !user::exists(cx, server, account)? {
        return Ok(None);
    }
    let without_secret = |line: String| match line.split_once(" IDENTIFIED ") {
        Some((grant, rest)) if rest.contains(" WITH GRANT OPTION") => format!("{grant} WITH GRANT OPTION"),
        Some((grant, _)) => grant.into(),
        None => line,
    };
    let lines = server.table(cx, &format!("SHOW GRANTS FOR {}", account.sql()))?.first_column();
    Ok(Some(lines.into_iter().map(without_secret).collect()))
}
