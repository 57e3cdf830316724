//! Binds arguments to parameters by Python's rules, and fails in Python's words.

use brine_value::{Map, Value, map};

use crate::error::{Error, Result};

/// The parameters of one function.
#[derive(Default)]
pub struct Signature {
    parameters: Vec<Parameter>,
    pub(super) takes_rest: bool,
    pub(super) takes_keywords: bool,
}

struct Parameter {
    name: &'static str,
    default: Option<Value>,
    positional: bool,
    is_refused: bool,
    null_is_default: bool,
}

/// The arguments of one call: a value for every parameter, and those left over.
pub struct Bound {
    named: Vec<(&'static str, Value)>,
    pub(super) rest: Vec<Value>,
    pub(super) keywords: Map,
}

impl Signature {
    /// As in Python, a parameter after `*args` is keyword-only.
    pub(super) fn add(&mut self, name: &'static str, default: Option<Value>, is_refused: bool) {
        self.parameters.push(Parameter {
            name: public_name(name),
            default,
            positional: !self.takes_rest,
            is_refused,
            null_is_default: false,
        });
    }

    /// That of a Python function. Each parameter has its name, whether it is positional, and any default.
    pub fn foreign(
        parameters: impl Iterator<Item = (&'static str, bool, Option<Value>)>,
        takes_rest: bool,
        takes_keywords: bool,
    ) -> Self {
        let parameter = |(name, positional, default)| Parameter {
            name,
            default,
            positional,
            is_refused: false,
            null_is_default: false,
        };
        Self { parameters: parameters.map(parameter).collect(), takes_rest, takes_keywords }
    }

    /// Of the latest parameter.
    pub(super) fn null_is_default(&mut self) {
        self.parameters.last_mut().into_iter().for_each(|parameter| parameter.null_is_default = true);
    }

    /// Gives the latest parameter a default.
    pub fn default_to(&mut self, value: impl Into<Value>) {
        if let Some(parameter) = self.parameters.last_mut() {
            parameter.default = Some(value.into());
        }
    }

    /// Changes the default of a group's parameter.
    pub fn default_of(&mut self, name: &str, value: impl Into<Value>) {
        if let Some(parameter) = self.parameters.iter_mut().find(|parameter| parameter.name == name) {
            parameter.default = Some(value.into());
        }
    }

    /// Takes some of a group's parameters out of the positional order.
    pub fn keyword_only(&mut self, names: &[&str]) {
        for parameter in &mut self.parameters {
            parameter.positional &= !names.contains(&parameter.name);
        }
    }

    /// Makes the parameters after `name` keyword-only.
    pub fn last_positional(&mut self, name: &str) {
        for parameter in self.parameters.iter_mut().skip_while(|parameter| parameter.name != name).skip(1) {
            parameter.positional = false;
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.parameters.iter().map(|parameter| parameter.name)
    }

    pub fn required(&self) -> impl Iterator<Item = &'static str> {
        self.parameters.iter().filter(|parameter| parameter.default.is_none()).map(|parameter| parameter.name)
    }

    /// The arguments of Salt's that are errors here.
    pub fn refused(&self) -> impl Iterator<Item = &'static str> {
        self.parameters.iter().filter(|parameter| parameter.is_refused).map(|parameter| parameter.name)
    }

    /// As Python would write it, without the arguments that are refused.
    pub fn written(&self) -> String {
        let write = |parameter: &Parameter| match &parameter.default {
            Some(default) => format!("{}={}", parameter.name, default.repr()),
            None => parameter.name.to_owned(),
        };
        let taken = self.parameters.iter().filter(|parameter| !parameter.is_refused);
        let (positional, named): (Vec<_>, Vec<_>) = taken.partition(|parameter| parameter.positional);
        let mut parts: Vec<_> = positional.into_iter().map(write).collect();
        parts.extend(
            (self.takes_rest || !named.is_empty())
                .then(|| if self.takes_rest { "*args" } else { "*" }.to_owned()),
        );
        parts.extend(named.into_iter().map(write).chain(self.takes_keywords.then(|| "**kwargs".to_owned())));
        parts.join(", ")
    }

    pub fn takes_keywords(&self) -> bool {
        self.takes_keywords
    }

    /// An entry of `sys.argspec`.
    pub fn report(&self) -> Map {
        let or_none = |list: Value| list.is_truthy().then_some(list);
        map! {
            "args" => or_none(self.positional().map(|parameter| parameter.name).collect()),
            "defaults" => or_none(self.positional().filter_map(|parameter| parameter.default.clone()).collect()),
            "varargs" => self.takes_rest.then_some(true),
            "kwargs" => self.takes_keywords.then_some(true),
        }
    }

    pub fn bind(self, function: &str, args: &[Value], kwargs: &Map) -> Result<Bound> {
        let mismatch = |problem: String| {
            let name = function.split_once('.').map_or(function, |(_, name)| name);
            Error::Signature(format!("{name}() {problem}"))
        };
        let unknown = kwargs.iter().filter(|(key, _)| !self.has_parameter(key));
        let keywords: Map = unknown.map(|(key, value)| (key.clone(), value.clone())).collect();
        if !self.takes_keywords && !keywords.is_empty() {
            let pairs: Vec<_> = keywords.iter().map(|(key, value)| format!("{key}={value}")).collect();
            let pairs = pairs.join(", ");
            let means_saltenv = keywords.get_str("env").is_some() && self.has_parameter(&"saltenv".into());
            let hint = if means_saltenv { "\nhint: did you mean `saltenv`?" } else { "" };
            return Err(Error::Invocation(format!(
                "The following keyword arguments are not valid: {pairs}{hint}"
            )));
        }

        let (mut named, mut missing) = (Vec::new(), Vec::new());
        let mut unused = args.iter();
        for parameter in &self.parameters {
            let by_position = if parameter.positional { unused.next() } else { None };
            let by_name = kwargs.get_str(parameter.name);
            if by_position.is_some() && by_name.is_some() {
                return Err(mismatch(format!("got multiple values for argument '{}'", parameter.name)));
            }
            let is_blank = |value: &Value| {
                *value == Value::Null && parameter.null_is_default && parameter.default.is_some()
            };
            match by_position.or(by_name).filter(|value| !is_blank(value)).or(parameter.default.as_ref()) {
                Some(value) => named.push((parameter.name, value.clone())),
                None => missing.push(parameter.name),
            }
        }
        if !self.takes_rest && unused.len() > 0 {
            return Err(mismatch(self.describe_surplus(args.len())));
        }
        if !missing.is_empty() {
            return Err(mismatch(describe_missing(&missing, &keywords)));
        }
        Ok(Bound { named, rest: unused.cloned().collect(), keywords })
    }

    fn has_parameter(&self, key: &Value) -> bool {
        self.parameters.iter().any(|parameter| key.as_str() == Some(parameter.name))
    }

    fn positional(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.positional)
    }

    fn describe_surplus(&self, given: usize) -> String {
        let most = self.positional().count();
        let least = self.positional().filter(|parameter| parameter.default.is_none()).count();
        let takes = match most {
            _ if least < most => format!("from {least} to {most} positional arguments"),
            1 => "1 positional argument".to_owned(),
            _ => format!("{most} positional arguments"),
        };
        format!("takes {takes} but {given} {} given", if given == 1 { "was" } else { "were" })
    }
}

/// A parameter that the body has no use for is declared with a leading underscore, as anywhere in Rust.
fn public_name(name: &str) -> &str {
    name.trim_start_matches('_')
}

fn describe_missing(missing: &[&str], stray_keywords: &Map) -> String {
    let names = match missing {
        [first, second] => format!("s: '{first}' and '{second}'"),
        [rest @ .., last] if !rest.is_empty() => format!("s: '{}', and '{last}'", rest.join("', '")),
        _ => format!(": '{}'", missing.concat()),
    };
    // The usual cause: `cmd.run 'LANG=C date'` has no positional argument.
    let hint = stray_keywords.keys().next().zip(missing.first()).map(|(key, name)| {
        format!("\nhint: '{key}=...' was read as a keyword; if it is the value of {name}, write {name}='{key}=...'")
    });
    format!("missing {} required positional argument{names}{}", missing.len(), hint.unwrap_or_default())
}

impl Bound {
    pub(super) fn take(&mut self, name: &str) -> Value {
        let entry = self.named.iter_mut().find(|(bound, _)| *bound == public_name(name));
        entry.map(|(_, value)| std::mem::take(value)).unwrap_or_default()
    }
}
