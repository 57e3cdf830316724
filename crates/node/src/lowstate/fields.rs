//! The fields of a request. Each is taken out as it is read, so that one which is left can be refused.

use std::str::FromStr;
use std::time::Duration;

use brine_proto::{Call, JobId};
use brine_value::{Map, Value};

use crate::runners::Misuse;

type Result<T> = std::result::Result<T, Misuse>;

pub struct Fields(pub Map);

impl Fields {
    /// `None` counts as not given.
    pub fn take(&mut self, name: &str) -> Option<Value> {
        self.0.remove_str(name).filter(|value| *value != Value::Null)
    }

    pub fn required(&mut self, name: &str) -> Result<Value> {
        self.take(name).ok_or_else(|| Misuse(format!("`{name}` is missing")))
    }

    /// Clients send an empty text for a field that their user has left blank.
    pub fn parsed<T: FromStr<Err: std::fmt::Display>>(&mut self, name: &str) -> Result<Option<T>> {
        let parse =
            |value: Value| value.to_string().parse().map_err(|error| Misuse(format!("`{name}`: {error}")));
        self.take(name).filter(|value| value.as_str() != Some("")).map(parse).transpose()
    }

    pub fn seconds(&mut self, name: &str) -> Result<Option<Duration>> {
        const TEN_YEARS: f64 = 10.0 * 365.0 * 86_400.0;
        let convert = |seconds: f64| Duration::try_from_secs_f64(seconds.min(TEN_YEARS)).ok();
        let wrong = || Misuse(format!("`{name}` must be a number of seconds"));
        self.parsed(name)?.map(|seconds| convert(seconds).ok_or_else(wrong)).transpose()
    }

    /// A lone value is a list of one.
    pub fn list(&mut self, name: &str) -> Vec<Value> {
        match self.take(name) {
            Some(Value::List(items)) => items,
            other => other.into_iter().collect(),
        }
    }

    pub fn dict(&mut self, name: &str) -> Result<Map> {
        match self.take(name) {
            Some(Value::Map(map)) => Ok(map),
            Some(other) if other.is_truthy() => Err(Misuse(format!("`{name}` must be a dict"))),
            _ => Ok(Map::new()),
        }
    }

    pub fn cause(&mut self) -> Option<JobId> {
        self.parsed("__cause__").ok()?
    }

    /// For a runner or a caller, to whom all other fields are keywords.
    pub fn call(&mut self) -> Result<Call> {
        let mut call = Call::from_salt(self.required("fun")?.to_string(), self.list("arg"));
        call.kwargs.extend(self.dict("kwarg")?);
        call.kwargs.extend(std::mem::take(&mut self.0));
        Ok(call)
    }

    /// Refuses what is left, unless it asks for nothing.
    pub fn finish(self) -> Result<()> {
        match self.0.iter().find(|(_, value)| value.is_truthy()) {
            Some((name, _)) => Err(Misuse(format!("`{name}` is not supported in this request"))),
            None => Ok(()),
        }
    }
}
