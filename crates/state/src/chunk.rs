//! Low data: one function of one state, for one name.

use brine_value::{Map, Value};

use crate::high::text;

/// The requisites that order states, by Salt's ranking of them.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Requisite {
    Onfail,
    OnfailAny,
    OnfailAll,
    Require,
    RequireAny,
    Onchanges,
    OnchangesAny,
    Watch,
    WatchAny,
    Prereq,
}

impl Requisite {
    /// In the order in which Salt resolves them.
    pub const ALL: [Self; 10] = [
        Self::Require,
        Self::RequireAny,
        Self::Watch,
        Self::WatchAny,
        Self::Prereq,
        Self::Onfail,
        Self::OnfailAny,
        Self::OnfailAll,
        Self::Onchanges,
        Self::OnchangesAny,
    ];

    pub fn key(self) -> &'static str {
        match self {
            Self::Onfail => "onfail",
            Self::OnfailAny => "onfail_any",
            Self::OnfailAll => "onfail_all",
            Self::Require => "require",
            Self::RequireAny => "require_any",
            Self::Onchanges => "onchanges",
            Self::OnchangesAny => "onchanges_any",
            Self::Watch => "watch",
            Self::WatchAny => "watch_any",
            Self::Prereq => "prereq",
        }
    }
}

/// Whether the argument lists the states that this one depends on.
pub fn is_requisite(key: &str) -> bool {
    key == "listen" || Requisite::ALL.iter().any(|requisite| requisite.key() == key)
}

/// The arguments that any state may have, apart from those of [`is_requisite`].
pub const GLOBAL_ARGUMENTS: &[&str] = &[
    "aggregate",
    "check_cmd",
    "cmd_opts_exclude",
    "creates",
    "failhard",
    "fire_event",
    "force_reload_modules",
    "fun",
    "listen_in",
    "no_log",
    "onchanges_in",
    "onfail_in",
    "onfail_stop",
    "onlyif",
    "order",
    "parallel",
    "prereq_in",
    "reload_grains",
    "reload_modules",
    "reload_pillar",
    "require_in",
    "retry",
    "runas",
    "runas_password",
    "saltenv",
    "state",
    "umask",
    "unless",
    "use",
    "use_in",
    "watch_in",
];

/// A state's arguments, with `state`, `fun`, `name`, `__id__` and their kin.
#[derive(Clone)]
pub struct Chunk(pub Map);

impl Chunk {
    pub fn module(&self) -> &str {
        text(&self.0, "state")
    }

    /// `module.function`.
    pub fn function(&self) -> String {
        format!("{}.{}", self.module(), text(&self.0, "fun"))
    }

    pub fn id(&self) -> &str {
        text(&self.0, "__id__")
    }

    pub fn name(&self) -> String {
        self.value("name").to_string()
    }

    pub fn sls(&self) -> &str {
        text(&self.0, "__sls__")
    }

    /// The key of its result.
    pub fn tag(&self) -> String {
        format!("{}_|-{}_|-{}_|-{}", self.module(), self.id(), self.name(), text(&self.0, "fun"))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Value> {
        self.0.get_str(key)
    }

    pub(crate) fn value(&self, key: &str) -> Value {
        self.get(key).cloned().unwrap_or_default()
    }

    pub(crate) fn flag(&self, key: &str) -> bool {
        self.get(key).is_some_and(Value::is_truthy)
    }

    pub(crate) fn list(&self, key: &str) -> &[Value] {
        self.get(key).and_then(Value::as_list).unwrap_or_default()
    }

    /// The call of its module's `mod_watch` on its behalf.
    pub(crate) fn watcher(&self) -> Self {
        let mut watcher = self.0.clone();
        watcher.set("sfun", self.value("fun"));
        watcher.set("fun", "mod_watch");
        Self(watcher)
    }
}
