//! Privileges, and membership of groups.

use brine_value::{Map, Value, map};

use super::object::{Kind, Object};
use super::server::{DbLogin, Login, Server};
use super::{Names, identifier, literal, unless_no_database, unless_unprepared};
use crate::databases::Given;
use crate::databases::outcome::{Change, or_empty};
use crate::error::{Error, Result};
use crate::function::{Context, Plan, argument_group, functions, states};

/// A role's privileges on an object.
struct Grant {
    role: String,
    object: Object,
    privileges: Vec<String>,
    with_option: bool,
    /// How comments name it.
    label: String,
}

argument_group!(
    pub struct Request {
        name: String,
        object_name: String,
        object_type: Kind,
        privileges: Names,
    }
);

argument_group!(
    pub struct Place {
        #[default_to("public")]
        prepend: String,
        maintenance_db: Given,
    }
);

functions!(
    /// Gives each role's privileges on an object, and for each whether the role may pass it on.
    ///
    /// prepend: the schema of a table, sequence or function.
    ///
    /// CLI Example: `salt '*' postgres.privileges_list orders table maintenance_db=shop`
    #[function("postgres.privileges_list", Reads)]
    fn privileges_list(
        cx: &mut Context,
        name: String,
        object_type: Kind,
        place: Place,
        login: Login,
    ) -> Result<Map> {
        let server = login.open(cx, place.maintenance_db)?;
        or_empty(cx, |cx| list(cx, &server, &Object { kind: object_type, name, schema: place.prepend }))
    }

    /// Says whether a role itself has all of some privileges on an object, or is a member of a group.
    ///
    /// CLI Example: `salt '*' postgres.has_privileges ada orders table SELECT,INSERT maintenance_db=shop`
    #[function("postgres.has_privileges", Reads)]
    fn has_privileges(
        cx: &mut Context,
        request: Request,
        grant_option: Option<bool>,
        place: Place,
        login: Login,
    ) -> Result<bool> {
        let (grant, server) =
            (request.check(place.prepend, grant_option)?, login.open(cx, place.maintenance_db)?);
        or_empty(cx, |cx| grant.is_held(cx, &server))
    }

    /// Grants privileges. Gives False if the role had them.
    ///
    /// CLI Example: `salt '*' postgres.privileges_grant ada orders table SELECT maintenance_db=shop`
    #[function("postgres.privileges_grant", Changes)]
    fn privileges_grant(
        cx: &mut Context,
        request: Request,
        grant_option: Option<bool>,
        place: Place,
        login: Login,
    ) -> Result<bool> {
        let (grant, server) =
            (request.check(place.prepend, grant_option)?, login.open(cx, place.maintenance_db)?);
        or_empty(cx, |cx| Ok(!grant.is_held(cx, &server)? && grant.give(cx, &server).map(|()| true)?))
    }

    /// Revokes privileges. Gives False if the role did not have them.
    ///
    /// CLI Example: `salt '*' postgres.privileges_revoke ada orders table SELECT maintenance_db=shop`
    #[function("postgres.privileges_revoke", Changes)]
    fn privileges_revoke(cx: &mut Context, request: Request, place: Place, login: Login) -> Result<bool> {
        let (grant, server) = (request.check(place.prepend, None)?, login.open(cx, place.maintenance_db)?);
        or_empty(cx, |cx| Ok(grant.is_revocable(cx, &server)? && grant.revoke(cx, &server).map(|()| true)?))
    }
);

states!(
    /// Grants the role `name` privileges on an object, or with object_type=group makes it a member.
    ///
    /// object_name: ALL stands for every table, sequence or function in the schema `prepend`.
    #[state("postgres_privileges.present")]
    fn present(
        cx: &mut Context,
        request: Request,
        grant_option: Option<bool>,
        place: Place,
        login: DbLogin,
    ) -> Result<Plan> {
        let (grant, server) =
            (request.check(place.prepend, grant_option)?, login.open(cx, place.maintenance_db)?);
        if unless_unprepared(cx, grant.is_held(cx, &server))? {
            return Ok(Plan::unchanged("The requested privilege(s) are already set"));
        }
        let Grant { role, label, .. } = &grant;
        let change = Change {
            predicted: format!("The privilege(s): {label} are set to be granted to {role}"),
            done: format!("The privilege(s): {label} have been granted to {role}"),
            failed: format!("Failed to grant privilege(s): {label} to {role}"),
            changes: map! { role.as_str() => "Present" },
        };
        Ok(change.by(move |cx| grant.give(cx, &server)))
    }

    /// Revokes privileges, or membership of a group, from the role `name`.
    #[state("postgres_privileges.absent")]
    fn absent(cx: &mut Context, request: Request, place: Place, login: DbLogin) -> Result<Plan> {
        let (grant, server) = (request.check(place.prepend, None)?, login.open(cx, place.maintenance_db)?);
        if !unless_no_database(grant.is_revocable(cx, &server))? {
            return Ok(Plan::unchanged("The requested privilege(s) are not set so cannot be revoked"));
        }
        let Grant { role, label, .. } = &grant;
        let change = Change {
            predicted: format!("The privilege(s): {label} are set to be revoked from {role}"),
            done: format!("The privilege(s): {label} have been revoked from {role}"),
            failed: format!("Failed to revoke privilege(s): {label} from {role}"),
            changes: map! { role.as_str() => "Absent" },
        };
        Ok(change.by(move |cx| grant.revoke(cx, &server)))
    }
);

impl Request {
    fn check(self, schema: String, with_option: Option<bool>) -> Result<Grant> {
        let (kind, written) = (self.object_type, self.privileges.0.join(","));
        let privileges: Vec<_> = written.split_terminator(',').map(|it| it.trim().to_uppercase()).collect();
        if kind == Kind::Group && !privileges.is_empty() {
            return Err(Error::Invocation(
                "The privileges option should not be set for object_type group".into(),
            ));
        }
        if kind != Kind::Group && (privileges.is_empty() || !privileges.iter().all(|it| kind.allows(it))) {
            let kind = kind.word();
            return Err(Error::Invocation(format!(
                "Invalid privilege(s): {written} provided for object {kind}"
            )));
        }
        Ok(Grant {
            role: self.name,
            label: if kind == Kind::Group { self.object_name.clone() } else { written },
            object: Object { kind, name: self.object_name, schema },
            privileges,
            with_option: with_option == Some(true),
        })
    }
}

impl Grant {
    fn is_held(&self, cx: &Context, server: &Server) -> Result<bool> {
        let objects = self.holdings(cx, server)?;
        Ok((self.object.is_all() || !objects.is_empty()) && objects.iter().all(|(all, _)| *all))
    }

    /// As in Salt, ALL is there to revoke only if the role has all, so that another state can grant a part.
    fn is_revocable(&self, cx: &Context, server: &Server) -> Result<bool> {
        Ok(self.holdings(cx, server)?.iter().any(|(all, any)| if self.is_for_all() { *all } else { *any }))
    }

    fn is_for_all(&self) -> bool {
        self.privileges.iter().any(|privilege| privilege == "ALL")
    }

    fn is_for_public(&self) -> bool {
        self.role.eq_ignore_ascii_case("public")
    }

    /// For each object, whether the role has all of the privileges, and whether it has any. The server says what
    /// ALL is, by what it gives an owner.
    fn holdings(&self, cx: &Context, server: &Server) -> Result<Vec<(bool, bool)>> {
        if self.object.kind == Kind::Group {
            let member = list(cx, server, &self.object)?.remove_str(&self.role);
            return Ok(member
                .map(|is_admin| (is_admin.is_truthy() || !self.with_option, true))
                .into_iter()
                .collect());
        }
        let named = format!("(SELECT oid FROM pg_roles WHERE rolname = {})", literal(&self.role));
        let query = format!(
            "SELECT bool_and(held) AS has_all, bool_or(held) AS has_any FROM (
                SELECT id, EXISTS (SELECT FROM aclexplode(coalesce(acl, initial)) a
                    WHERE a.grantee = {role} AND a.privilege_type = p.privilege_type
                    AND (a.is_grantable OR a.grantee = owner OR NOT {with_option})) AS held
                FROM {catalog} o, aclexplode(initial) p
                WHERE p.grantee = owner AND ({is_for_all} OR p.privilege_type IN ('{privileges}'))) h
            GROUP BY id",
            role = if self.is_for_public() { "0" } else { &named },
            with_option = self.with_option,
            catalog = self.object.catalog(),
            is_for_all = self.is_for_all(),
            privileges = self.privileges.join("', '"),
        );
        Ok(server.rows(cx, &query)?.iter().map(|row| (row.flag("has_all"), row.flag("has_any"))).collect())
    }

    fn give(&self, cx: &Context, server: &Server) -> Result<()> {
        let option = match (self.with_option, self.object.kind) {
            (false, _) => "",
            (true, Kind::Group) => " WITH ADMIN OPTION",
            (true, _) => " WITH GRANT OPTION",
        };
        server.execute(cx, &format!("GRANT {} TO {}{option}", self.subject(cx, server)?, self.grantee()))?;
        took_effect(self.is_held(cx, server)?)
    }

    fn revoke(&self, cx: &Context, server: &Server) -> Result<()> {
        server.execute(cx, &format!("REVOKE {} FROM {}", self.subject(cx, server)?, self.grantee()))?;
        took_effect(!self.is_revocable(cx, server)?)
    }

    fn subject(&self, cx: &Context, server: &Server) -> Result<String> {
        if self.object.kind == Kind::Group {
            return Ok(identifier(&self.object.name));
        }
        let privileges = if self.is_for_all() { "ALL".into() } else { self.privileges.join(", ") };
        Ok(format!("{privileges} ON {}", self.object.target(cx, server)?))
    }

    fn grantee(&self) -> String {
        if self.is_for_public() { "PUBLIC".into() } else { identifier(&self.role) }
    }
}

/// The server only warns of a GRANT or REVOKE that does nothing.
fn took_effect(is_done: bool) -> Result<()> {
    let reason = "it had no effect: the connection's role may not grant this, or another role granted it";
    is_done.then_some(()).ok_or_else(|| Error::Execution(reason.into()))
}

fn list(cx: &Context, server: &Server, object: &Object) -> Result<Map> {
    if object.kind == Kind::Group {
        let query = format!(
            "SELECT pg_get_userbyid(member) AS name, bool_or(admin_option) AS is_admin FROM pg_auth_members
            WHERE pg_get_userbyid(roleid) = {} GROUP BY 1 ORDER BY 1",
            literal(&object.name)
        );
        return Ok(server
            .rows(cx, &query)?
            .iter()
            .map(|row| (row.text("name"), row.flag("is_admin")))
            .collect());
    }
    let query = format!(
        "SELECT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END AS name, privilege_type,
        is_grantable FROM {} o, aclexplode(acl)",
        object.catalog()
    );
    let mut roles = Map::new();
    for row in server.rows(cx, &query)? {
        if let Value::Map(held) = roles.entry(row.text("name").into()).or_insert_with(|| Map::new().into()) {
            let had_option = held.get_str(row.text("privilege_type")).is_some_and(Value::is_truthy);
            held.set(row.text("privilege_type"), had_option || row.flag("is_grantable"));
        }
    }
    Ok(roles)
}
