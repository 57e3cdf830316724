//! What `environ.setenv` has changed. The daemon's own environment stays as it is, since its threads share it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Environment;
use crate::function::Context;

/// `None` unsets a variable.
pub type Variables = BTreeMap<OsString, Option<OsString>>;

/// A job has one, which lies over its minion's.
#[derive(Default)]
pub struct Overlay(Mutex<Variables>);

impl Overlay {
    pub fn variables(&self) -> MutexGuard<'_, Variables> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Context<'_> {
    /// What the job's commands inherit.
    pub fn environment(&self) -> Environment {
        let mut env: Environment = std::env::vars_os().collect();
        for (name, value) in self.changed_variables() {
            match value {
                Some(value) => env.insert(name, value),
                None => env.remove(&name),
            };
        }
        env
    }

    pub(super) fn changed_variables(&self) -> Variables {
        let mut variables = self.host.overlay.variables().clone();
        variables.extend(self.control.overlay.variables().clone());
        variables
    }
}
