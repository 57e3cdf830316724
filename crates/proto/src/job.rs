//! Jobs, and what becomes of them on each minion.

use std::fmt;

use brine_value::{Map, Value, args};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{JobId, NodeId};

/// One function to run, with its parsed arguments.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Call {
    pub function: String,
    pub args: Vec<Value>,
    pub kwargs: Map,
}

/// Salt's name for a job's returners. As a keyword of the first call, they cost other jobs no byte.
const RETURNERS_KEYWORD: &str = "__pub_ret";
/// The same for a dict of [`RETURNER_FIELDS`].
const RETURNER_FIELDS_KEYWORD: &str = "__pub_ret_fields";
/// What a job may give its returners beside the return.
const RETURNER_FIELDS: [&str; 4] = ["schedule", "metadata", "ret_config", "ret_kwargs"];

impl Call {
    /// From Salt's `arg`, where keywords stand in a dict marked `__kwarg__`, or as `name=value` texts.
    pub fn from_salt(function: String, arg: Vec<Value>) -> Self {
        let mut call = Self { function, args: Vec::new(), kwargs: Map::new() };
        for item in arg {
            match (item.as_str().and_then(args::split_keyword), &item) {
                (Some((name, value)), _) => call.kwargs.set(name, args::yamlify(value)),
                (_, Value::Map(keywords)) if keywords.get_str("__kwarg__") == Some(&true.into()) => {
                    call.kwargs.extend(keywords.clone());
                    call.kwargs.remove_str("__kwarg__");
                }
                _ => call.args.push(item),
            }
        }
        call
    }

    /// Those that are meant for the function.
    pub fn own_keywords(&self) -> Map {
        let mut keywords = self.kwargs.clone();
        keywords.remove_str(RETURNERS_KEYWORD);
        keywords.remove_str(RETURNER_FIELDS_KEYWORD);
        keywords
    }

    /// The reverse of [`Self::from_salt`].
    pub fn arguments_value(&self) -> Value {
        let mut keywords = self.own_keywords();
        let keywords = (!keywords.is_empty()).then(|| {
            keywords.set("__kwarg__", true);
            Value::Map(keywords)
        });
        self.args.iter().cloned().chain(keywords).collect()
    }
}

/// What to run.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Work {
    #[serde(rename = "1")]
    Single(Call),
    /// Salt's `fun1,fun2`: the calls run in order, and the return maps each function's name to its result.
    #[serde(rename = "2")]
    Multiple(Vec<Call>),
}

impl Work {
    /// Salt's `ret`: the returners that get the result too, with commas between them.
    pub fn returners(&self) -> &str {
        self.calls()
            .first()
            .and_then(|call| call.kwargs.get_str(RETURNERS_KEYWORD)?.as_str())
            .unwrap_or_default()
    }

    pub fn with_returners(mut self, names: Option<&str>) -> Self {
        if let Some((call, names)) = self.first_call().zip(names.filter(|names| !names.is_empty())) {
            call.kwargs.set(RETURNERS_KEYWORD, names);
        }
        self
    }

    /// Salt's `ret_config` and `ret_kwargs`, and a scheduled job's `schedule` and `metadata`.
    pub fn returner_fields(&self) -> Map {
        let given =
            self.calls().first().and_then(|call| call.kwargs.get_str(RETURNER_FIELDS_KEYWORD)?.as_map());
        RETURNER_FIELDS.into_iter().filter_map(|name| Some((name, given?.get_str(name)?.clone()))).collect()
    }

    /// Empty ones are left out. Any that were among the function's keywords are dropped.
    pub fn with_returner_fields(mut self, mut fields: Map) -> Self {
        fields.retain(|_, value| value.is_truthy());
        if let Some(call) = self.first_call() {
            call.kwargs.remove_str(RETURNER_FIELDS_KEYWORD);
            call.kwargs.extend((!fields.is_empty()).then(|| (RETURNER_FIELDS_KEYWORD.into(), fields.into())));
        }
        self
    }

    fn first_call(&mut self) -> Option<&mut Call> {
        match self {
            Self::Single(call) => Some(call),
            Self::Multiple(calls) => calls.first_mut(),
        }
    }

    pub fn calls(&self) -> &[Call] {
        match self {
            Self::Single(call) => std::slice::from_ref(call),
            Self::Multiple(calls) => calls,
        }
    }
}

/// Names the functions, and never the arguments, which may be secret.
impl fmt::Display for Work {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> =
            self.calls().iter().map(|call| call.function.escape_debug().to_string()).collect();
        formatter.write_str(&names.join(","))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetKind {
    Glob,
    Pcre,
    /// Ids separated by commas.
    List,
    Grain,
    GrainPcre,
    Ipcidr,
    Nodegroup,
    Compound,
    Pillar,
    PillarPcre,
}

impl TargetKind {
    pub const ALL: [Self; 10] = [
        Self::Glob,
        Self::Pcre,
        Self::List,
        Self::Grain,
        Self::GrainPcre,
        Self::Ipcidr,
        Self::Nodegroup,
        Self::Compound,
        Self::Pillar,
        Self::PillarPcre,
    ];

    /// Salt's `tgt_type`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Glob => "glob",
            Self::Pcre => "pcre",
            Self::List => "list",
            Self::Grain => "grain",
            Self::GrainPcre => "grain_pcre",
            Self::Ipcidr => "ipcidr",
            Self::Nodegroup => "nodegroup",
            Self::Compound => "compound",
            Self::Pillar => "pillar",
            Self::PillarPcre => "pillar_pcre",
        }
    }
}

/// A target as the operator wrote it.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct TargetSpec {
    pub expression: String,
    pub kind: TargetKind,
    /// Separates the levels of a grain's name; `:` by default.
    pub delimiter: String,
    /// Only minions in or below one of these sites match. Empty: no such limit.
    pub sites: Vec<String>,
}

impl TargetSpec {
    pub fn new(kind: TargetKind, expression: impl Into<String>) -> Self {
        Self { expression: expression.into(), kind, delimiter: ":".to_owned(), sites: Vec::new() }
    }

    /// Salt's `tgt`.
    pub fn value(&self) -> Value {
        match self.kind {
            TargetKind::List => self.expression.split(',').map(str::trim).collect(),
            _ => self.expression.as_str().into(),
        }
    }
}

/// A job as it travels. The target stays at the origin, since it may name other minions.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Job {
    pub jid: JobId,
    pub origin: NodeId,
    pub user: String,
    pub work: Work,
}

impl Job {
    /// Salt's `fun`: a name, or a list of names.
    pub fn function_value(&self) -> Value {
        match &self.work {
            Work::Single(call) => call.function.as_str().into(),
            Work::Multiple(calls) => calls.iter().map(|call| call.function.as_str()).collect(),
        }
    }

    /// Salt's `arg`: the arguments, then the keywords in a dict marked `__kwarg__`; or a list of such lists.
    pub fn arguments_value(&self) -> Value {
        match &self.work {
            Work::Single(call) => call.arguments_value(),
            Work::Multiple(calls) => calls.iter().map(Call::arguments_value).collect(),
        }
    }
}

/// A function's result. Relays never look inside `data`.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Return {
    /// Salt's `retcode`: 0 for success.
    pub retcode: i32,
    /// The value, in MessagePack.
    pub data: Bytes,
}

impl Return {
    pub fn new(value: &Value, retcode: i32) -> Self {
        Self { retcode, data: brine_value::msgpack::pack(value).into() }
    }

    /// The value, or a text that says why it cannot be read: one minion's bad data must not hide the rest.
    pub fn value(&self) -> Value {
        brine_value::msgpack::unpack(&self.data)
            .unwrap_or_else(|error| format!("ERROR: the minion's return cannot be read: {error}").into())
    }
}

/// Where a job stands on one minion. Every matched minion has exactly one.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Outcome {
    #[serde(rename = "1")]
    Returned(Return),
    #[serde(rename = "2")]
    Running,
    /// Waiting for the minion, within the TTL.
    #[serde(rename = "3")]
    Queued,
    /// Never started, and never will.
    #[serde(rename = "4")]
    Expired,
    /// Started, and the minion died before it finished.
    #[serde(rename = "5")]
    Interrupted,
    /// Withdrawn before it started.
    #[serde(rename = "6")]
    Cancelled,
    /// Passed on, and the minion is out of reach: it may have run.
    #[serde(rename = "7")]
    Unknown,
}

impl Outcome {
    pub fn is_final(&self) -> bool {
        !matches!(self, Self::Running | Self::Queued | Self::Unknown)
    }

    pub fn is_success(&self) -> bool {
        matches!(self, Self::Returned(Return { retcode: 0, .. }))
    }

    /// What stands in for a missing return. Scripts written for Salt look for its first four words.
    pub fn absence(&self) -> String {
        let meaning = match self {
            Self::Returned(_) => "Its return is left out.",
            Self::Running => "The job is still running there.",
            Self::Queued => {
                "The minion is not connected; the job will start if it comes back within the job's TTL."
            }
            Self::Expired => "The job did not reach the minion within its TTL, and will never start.",
            Self::Cancelled => "The job was withdrawn before it reached the minion, and will never start.",
            Self::Interrupted => "The job started, and the minion died before it finished.",
            Self::Unknown => "There is no news of the minion; the job may have run, or may still start.",
        };
        format!("Minion did not return. [{}]\n{meaning}", self.name())
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Returned(_) => "returned",
            Self::Running => "running",
            Self::Queued => "queued",
            Self::Expired => "expired",
            Self::Interrupted => "interrupted",
            Self::Cancelled => "cancelled",
            Self::Unknown => "unknown",
        }
    }
}
