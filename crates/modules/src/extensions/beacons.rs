//! Users' `_beacons`.

use std::rc::Rc;

use brine_value::{Map, Value};

use super::{Kind, Session, outside_a_job};
use crate::Host;
use crate::error::Error;

/// It has a Python process of its own, which keeps `__context__` from one call to the next. Every method blocks.
pub struct PythonBeacon {
    module: String,
    session: Rc<Session>,
}

impl PythonBeacon {
    /// `None` if there is no such module.
    pub fn load(host: &Host, module: &str) -> Result<Option<Self>, String> {
        outside_a_job(host, "beacon", |cx| match cx.extension(Kind::Beacons, &format!("{module}.beacon")) {
            Ok(_) => Ok(Some(Self { module: module.to_owned(), session: cx.extensions.clone() })),
            Err(reason) => reason.map_or(Ok(None), Err),
        })
    }

    /// The error is the module's own complaint. A module without `validate` takes any config.
    pub fn validate(&self, host: &Host, config: &Value) -> Result<(), String> {
        let Some(answer) = self.call(host, "validate", config)? else { return Ok(()) };
        match answer.one_or_many() {
            [verdict, ..] if verdict.is_truthy() => Ok(()),
            [_, complaint] => Err(complaint.to_string()),
            _ => Err("its `validate` refuses the config".into()),
        }
    }

    /// Gives the data of each event. A `tag` in one is the end of that event's tag.
    pub fn poll(&self, host: &Host, config: &Value) -> Result<Vec<Map>, String> {
        let Some(answer) = self.call(host, "beacon", config)?.filter(Value::is_truthy) else {
            return Ok(Vec::new());
        };
        let events =
            answer.as_list().and_then(|events| events.iter().map(|it| it.as_map().cloned()).collect());
        events.ok_or_else(|| "`beacon` must return a list of dicts".into())
    }

    /// `None` if the module has no such function.
    fn call(&self, host: &Host, function: &str, config: &Value) -> Result<Option<Value>, String> {
        outside_a_job(host, "beacon", |cx| {
            cx.extensions = self.session.clone();
            let Ok(function) = cx.extension(Kind::Beacons, &format!("{}.{function}", self.module)) else {
                return Ok(None);
            };
            let result = function.call(cx, std::slice::from_ref(config), &Map::new(), Map::new());
            Ok(Some(result.map_err(Error::into_text)?.0))
        })
    }
}
