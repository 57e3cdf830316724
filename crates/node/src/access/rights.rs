//! One user's list of rules, in the form of Salt's `publisher_acl` and `external_auth`.

use anyhow::{Context, Result, bail};
use brine_proto::Call;
use brine_value::{Map, Value, map};
use fancy_regex::Regex;

#[derive(Clone, Default)]
pub struct Rights(Vec<Rule>);

#[derive(Clone)]
struct Rule {
    scope: Scope,
    permits: Vec<Permit>,
    written: Value,
}

#[derive(Clone)]
enum Scope {
    AllMinions,
    /// A compound target.
    Minions(String),
    /// After `@`: `runner`, `wheel`, or a module of either.
    Relay(String),
}

#[derive(Clone)]
struct Permit {
    function: Regex,
    /// A call must fit one of them. `None`: any arguments.
    arguments: Option<Vec<Arguments>>,
}

/// Where a pattern is `None`, the argument must be there, with any value.
#[derive(Clone)]
struct Arguments {
    args: Vec<Option<Regex>>,
    kwargs: Vec<(Value, Option<Regex>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Runner,
    Wheel,
}

impl Family {
    pub fn name(self) -> &'static str {
        match self {
            Self::Runner => "runner",
            Self::Wheel => "wheel",
        }
    }
}

impl Rights {
    pub fn parse(rules: &Value) -> Result<Self> {
        let mut parsed = Vec::new();
        for rule in items(rules) {
            match rule {
                Value::Str(name) if name.starts_with('@') => parsed.push(Rule {
                    scope: scope(name),
                    permits: permits(&".*".into())?,
                    written: rule.clone(),
                }),
                Value::Str(_) => parsed.push(Rule {
                    scope: Scope::AllMinions,
                    permits: permits(rule)?,
                    written: rule.clone(),
                }),
                Value::Map(by_target) => {
                    for (target, listed) in by_target {
                        let written = map! { target.clone() => listed.clone() }.into();
                        parsed.push(Rule {
                            scope: scope(&target.to_string()),
                            permits: permits(listed)?,
                            written,
                        });
                    }
                }
                other => bail!("`{other}` is neither a function nor `TARGET: [FUNCTION, ...]`"),
            }
        }
        Ok(Self(parsed))
    }

    pub fn add(&mut self, more: &Self) {
        self.0.extend(more.0.iter().cloned());
    }

    /// In Salt's order: the texts, and then the dicts.
    pub fn written(&self) -> Vec<Value> {
        let mut rules: Vec<_> = self.0.iter().map(|rule| rule.written.clone()).collect();
        rules.sort_by_cached_key(|rule| (rule.as_map().is_some(), rule.to_string()));
        rules.dedup();
        rules
    }

    /// Whether the call is permitted on every minion that there may ever be.
    pub fn reach_all(&self, call: &Call) -> bool {
        self.targets_for(Some(call)).any(|target| target.is_none())
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|rule| rule.permits.is_empty())
    }

    /// The compound targets on which the call is permitted, or any call if there is none. `None` is every minion.
    pub fn targets_for<'a>(&'a self, call: Option<&'a Call>) -> impl Iterator<Item = Option<&'a str>> {
        let fits = move |permit: &Permit| call.is_none_or(|call| permit.covers(&call.function, call));
        self.0.iter().filter(move |rule| rule.permits.iter().any(fits)).filter_map(|rule| match &rule.scope {
            Scope::AllMinions => Some(None),
            Scope::Minions(target) => Some(Some(target.as_str())),
            Scope::Relay(_) => None,
        })
    }

    pub fn grants(&self, family: Family, call: &Call) -> bool {
        if family == Family::Runner {
            return self.grants_as_it_is(family, call);
        }
        let mut alike = call.clone();
        let keys = match_in(&mut alike).map(|all| parts(all));
        match keys.filter(|keys| !keys.is_empty()) {
            // Or a rule for `tmp.*` would let `tmp1,prod1` through.
            Some(keys) => keys.into_iter().all(|key| {
                match_in(&mut alike).into_iter().for_each(|place| *place = key.as_str().into());
                self.grants_as_it_is(family, &alike)
            }),
            None => self.grants_as_it_is(family, call),
        }
    }

    fn grants_as_it_is(&self, family: Family, call: &Call) -> bool {
        let Some((module, function)) = call.function.split_once('.') else { return false };
        self.0.iter().any(|Rule { scope, permits, .. }| {
            let name = match scope {
                Scope::Relay(name) if name.strip_suffix('s').unwrap_or(name) == family.name() => {
                    &call.function
                }
                Scope::Relay(name) if name == module => function,
                _ => return false,
            };
            permits.iter().any(|permit| permit.covers(name, call))
        })
    }
}

impl Permit {
    fn covers(&self, name: &str, call: &Call) -> bool {
        let fits = |pattern: &Option<Regex>, value: Option<&Value>| {
            value.is_some_and(|value| {
                pattern.as_ref().is_none_or(|pattern| matches(pattern, &value.to_string()))
            })
        };
        let all_fit = |Arguments { args, kwargs }: &Arguments| {
            args.iter().enumerate().all(|(index, pattern)| fits(pattern, call.args.get(index)))
                && kwargs.iter().all(|(name, pattern)| fits(pattern, call.kwargs.get(name)))
        };
        matches(&self.function, name) && self.arguments.as_ref().is_none_or(|forms| forms.iter().any(all_fit))
    }
}

/// The argument by which a wheel function chooses keys.
fn match_in(call: &mut Call) -> Option<&mut Value> {
    call.args.first_mut().or(call.kwargs.get_str_mut("match"))
}

fn parts(keys: &Value) -> Vec<String> {
    match keys {
        Value::Map(by_state) => by_state.values().flat_map(parts).collect(),
        Value::List(items) => items.iter().flat_map(parts).collect(),
        text => text.to_string().split(',').map(|part| part.trim().to_owned()).collect(),
    }
}

fn scope(name: &str) -> Scope {
    name.strip_prefix('@')
        .map_or_else(|| Scope::Minions(name.to_owned()), |name| Scope::Relay(name.to_owned()))
}

fn permits(listed: &Value) -> Result<Vec<Permit>> {
    let mut permits = Vec::new();
    for entry in items(listed) {
        match entry {
            Value::Map(by_function) => {
                for (function, forms) in by_function {
                    let forms = items(forms).iter().map(arguments).collect::<Result<_>>();
                    let forms = forms.with_context(|| format!("under `{function}`"))?;
                    permits.push(Permit { function: whole(function)?, arguments: Some(forms) });
                }
            }
            function => permits.push(Permit { function: whole(function)?, arguments: None }),
        }
    }
    Ok(permits)
}

fn arguments(form: &Value) -> Result<Arguments> {
    let mut form = form.as_map().cloned().context("there must be `args` or `kwargs`")?;
    let (args, kwargs) = (form.remove_str("args").unwrap_or_default(), form.remove_str("kwargs"));
    if let Some((other, _)) = form.first() {
        bail!("`{other}` is neither `args` nor `kwargs`");
    }
    let kwargs = kwargs
        .map_or(Some(Map::new()), |kwargs| kwargs.as_map().cloned())
        .context("`kwargs` must be a dict")?;
    let pattern = |pattern: &Value| (*pattern != Value::Null).then(|| whole(pattern)).transpose();
    Ok(Arguments {
        args: items(&args).iter().map(pattern).collect::<Result<_>>()?,
        kwargs: kwargs
            .iter()
            .map(|(name, value)| Ok((name.clone(), pattern(value)?)))
            .collect::<Result<_>>()?,
    })
}

/// Salt matches only the start of the text, so that `uptime` there permits `uptime; reboot`.
fn whole(pattern: &Value) -> Result<Regex> {
    let text = match pattern {
        Value::List(_) | Value::Map(_) | Value::Null => bail!("`{pattern}` is no regular expression"),
        scalar => scalar.to_string(),
    };
    // Alone first, so that it cannot close the group around it.
    let compiled = Regex::new(&text).and_then(|_| Regex::new(&format!(r"\A(?:{text})\z")));
    compiled.with_context(|| format!("`{text}` is no regular expression; `.*` is one that matches all"))
}

fn matches(pattern: &Regex, text: &str) -> bool {
    pattern.is_match(text).unwrap_or(false)
}

/// A lone value is a list of one.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::List(items) => items,
        Value::Null => &[],
        other => std::slice::from_ref(other),
    }
}
