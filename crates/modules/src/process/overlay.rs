//! What `environ.setenv` has changed. The daemon's own environment stays as it is, since its threads share it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Environment, Program};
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

    pub fn changed_variables(&self) -> Variables {
        let mut variables = self.host.overlay.variables().clone();
        variables.extend(self.control.overlay.variables().clone());
        variables
    }
}

impl Program {
    /// For one that was made from the daemon's environment. What was set for it in particular stays, and it keeps
    /// the folders of its `PATH` behind any new ones. `None` if nothing has changed.
    pub(super) fn with_changed_variables(&self, cx: &Context) -> Option<Self> {
        let variables = Some(cx.changed_variables()).filter(|variables| !variables.is_empty())?;
        let Self { argv, cwd, env, umask, credentials } = self;
        let mut env = env.clone();
        for (name, value) in variables {
            let is_own = name == "LC_ALL" || env.get(&name) != std::env::var_os(&name).as_ref();
            match (value, env.get(&name)) {
                (Some(front), Some(own)) if name == "PATH" && !front.is_empty() => {
                    env.insert(name, [&*front, own].join(":".as_ref()));
                }
                _ if is_own => {}
                (Some(value), _) => drop(env.insert(name, value)),
                (None, _) => drop(env.remove(&name)),
            }
        }
        Some(Self {
            argv: argv.clone(),
            cwd: cwd.clone(),
            env,
            umask: *umask,
            credentials: credentials.clone(),
        })
    }
}
