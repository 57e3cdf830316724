//! `ssh`: authorized keys, known hosts, and the key pairs of the host and its users.

pub mod auth_states;
pub mod authorized;
mod authorized_file;
mod key;
pub mod key_pairs;
pub mod known;
mod known_file;
pub mod known_states;

use brine_value::Value;

use super::database::Database;
use crate::error::Result;
use crate::function::Context;

/// A `user` argument that is one user, a list, or left out for all.
fn users_or_all(cx: &Context, given: Option<Value>) -> Result<Vec<String>> {
    Ok(match given.filter(Value::is_truthy) {
        Some(Value::List(users)) => users.iter().map(Value::to_string).collect(),
        Some(user) => vec![user.to_string()],
        None => Database::default().users(cx)?.into_iter().map(|user| user.name).collect(),
    })
}
