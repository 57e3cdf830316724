//! PostgreSQL and MySQL servers, through their own client programs.

mod mysql;
mod outcome;
mod postgres;

use brine_value::{Map, Value};

use crate::error::Result;
use crate::function::{Context, FromValue, Subject};

pub const SUBJECT: Subject = Subject {
    title: "Databases",
    functions: &[
        postgres::query::FUNCTIONS,
        postgres::database::FUNCTIONS,
        postgres::role::FUNCTIONS,
        postgres::schema::FUNCTIONS,
        postgres::tablespace::FUNCTIONS,
        postgres::extension::FUNCTIONS,
        postgres::language::FUNCTIONS,
        postgres::privileges::FUNCTIONS,
        postgres::cluster::FUNCTIONS,
        mysql::query::FUNCTIONS,
        mysql::status::FUNCTIONS,
        mysql::database::FUNCTIONS,
        mysql::user::FUNCTIONS,
        mysql::grants::FUNCTIONS,
    ],
    states: &[
        postgres::database::STATES,
        postgres::role_states::STATES,
        postgres::schema::STATES,
        postgres::tablespace::STATES,
        postgres::extension::STATES,
        postgres::language::STATES,
        postgres::privileges::STATES,
        postgres::cluster::STATES,
        mysql::database::STATES,
        mysql::user::STATES,
        mysql::grants::STATES,
        mysql::query_states::STATES,
    ],
};

/// Text that may be left out. As in Salt, an empty or false value counts as left out.
#[derive(Clone, Default)]
pub struct Given(pub Option<String>);

impl FromValue for Given {
    const OPTIONAL: bool = true;

    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        value.is_truthy().then(|| String::from_value(value)).transpose().map(Self)
    }
}

impl From<&str> for Given {
    fn from(text: &str) -> Self {
        Self(Some(text.to_owned()).filter(|text| !text.is_empty()))
    }
}

impl Given {
    fn get(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// Falls back on a key of the config, the grains or the pillar.
    fn or_setting(self, cx: &mut Context, key: &str) -> Result<Option<String>> {
        self.0.map_or_else(|| setting(cx, key), |given| Ok(Some(given)))
    }
}

fn setting(cx: &mut Context, key: &str) -> Result<Option<String>> {
    let value = cx.call("config.option", &[key.into()], &Map::new())?;
    Ok(value.is_truthy().then(|| value.to_string()))
}
