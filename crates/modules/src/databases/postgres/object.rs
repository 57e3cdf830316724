//! The things on which a role can have privileges.

use brine_value::Value;

use super::server::Server;
use super::{identifier, literal};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Table,
    Sequence,
    Function,
    Schema,
    Tablespace,
    Language,
    Database,
    /// Its one privilege is to be a member.
    Group,
}

pub struct Object {
    pub kind: Kind,
    pub name: String,
    pub schema: String,
}

impl FromValue for Kind {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        use Kind::*;
        let kinds = [Table, Sequence, Function, Schema, Tablespace, Language, Database, Group];
        let found = kinds.into_iter().find(|kind| kind.word().eq_ignore_ascii_case(&value.to_string()));
        found.ok_or("table, sequence, function, schema, tablespace, language, database or group")
    }
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::Sequence => "sequence",
            Self::Function => "function",
            Self::Schema => "schema",
            Self::Tablespace => "tablespace",
            Self::Language => "language",
            Self::Database => "database",
            Self::Group => "group",
        }
    }

    pub fn allows(self, privilege: &str) -> bool {
        let all = match self {
            Self::Table => "ALL INSERT SELECT UPDATE DELETE TRUNCATE REFERENCES TRIGGER MAINTAIN",
            Self::Sequence => "ALL SELECT UPDATE USAGE",
            Self::Function => "ALL EXECUTE",
            Self::Schema => "ALL USAGE CREATE",
            Self::Tablespace => "ALL CREATE",
            Self::Language => "ALL USAGE",
            Self::Database => "ALL CREATE TEMPORARY CONNECT",
            Self::Group => "",
        };
        all.split_whitespace().any(|allowed| allowed == privilege)
    }
}

impl Object {
    /// Whether it stands for all of its kind in the schema.
    pub fn is_all(&self) -> bool {
        matches!(self.kind, Kind::Table | Kind::Sequence | Kind::Function)
            && self.name.eq_ignore_ascii_case("all")
    }

    /// A subquery with each matching object's `id`, `acl`, `owner`, and the privileges that a new one has (`initial`).
    pub fn catalog(&self) -> String {
        let (code, table, prefix, owner, filter) = match self.kind {
            Kind::Table => ('r', "pg_class", "rel", "relowner", "relkind IN ('r', 'p', 'v', 'm', 'f')"),
            Kind::Sequence => ('s', "pg_class", "rel", "relowner", "relkind = 'S'"),
            // Procedures have no result.
            Kind::Function => ('f', "pg_proc", "pro", "proowner", "pg_get_function_result(oid) IS NOT NULL"),
            Kind::Schema => ('n', "pg_namespace", "nsp", "nspowner", "true"),
            Kind::Tablespace => ('t', "pg_tablespace", "spc", "spcowner", "true"),
            Kind::Language => ('l', "pg_language", "lan", "lanowner", "true"),
            Kind::Database | Kind::Group => ('d', "pg_database", "dat", "datdba", "true"),
        };
        let named = format!("{prefix}name = {}", literal(&self.name));
        let in_schema = format!(
            "{prefix}namespace = (SELECT oid FROM pg_namespace WHERE nspname = {})",
            literal(&self.schema)
        );
        let chosen = match (self.kind, self.name.split_once('(')) {
            _ if self.is_all() => in_schema,
            (Kind::Function, Some((function, _))) => {
                let schema =
                    if function.contains('.') { String::new() } else { identifier(&self.schema) + "." };
                format!("oid = to_regprocedure({})", literal(&(schema + &self.name)))
            }
            (Kind::Table | Kind::Sequence | Kind::Function, _) => format!("{named} AND {in_schema}"),
            _ => named,
        };
        format!(
            "(SELECT oid AS id, {prefix}acl AS acl, {owner} AS owner, acldefault('{code}', {owner}) AS initial
            FROM {table} WHERE {filter} AND {chosen})"
        )
    }

    /// What follows ON in a GRANT.
    pub fn target(&self, cx: &Context, server: &Server) -> Result<String> {
        let (kind, schema, name) = (self.kind.word(), identifier(&self.schema), identifier(&self.name));
        Ok(match self.kind {
            _ if self.is_all() => format!("ALL {kind}s IN SCHEMA {schema}"),
            Kind::Table | Kind::Sequence => format!("{kind} {schema}.{name}"),
            Kind::Function => {
                let query =
                    format!("SELECT string_agg(id::regprocedure::text, ', ') FROM {} o", self.catalog());
                let signatures = Some(server.value(cx, &query)?).filter(|found| !found.is_empty());
                let missing = || Error::Execution(format!("function {} does not exist", self.name));
                format!("{kind} {}", signatures.ok_or_else(missing)?)
            }
            _ => format!("{kind} {name}"),
        })
    }
}
