//! The arguments of a call, found by their parameters' names.

use std::rc::Rc;

use crate::error::{Result, bail, fault};
use crate::object::{Dict, Obj};

#[derive(Clone, Default)]
pub struct Args {
    pub positional: Vec<Obj>,
    pub keywords: Vec<(Rc<str>, Obj)>,
    callee: &'static str,
    parameters: &'static str,
}

impl Args {
    pub fn new(positional: &[Obj], keywords: &[(Rc<str>, Obj)]) -> Self {
        Self { positional: positional.into(), keywords: keywords.into(), ..Self::default() }
    }

    pub(super) fn bound_to(self, callee: &'static str, parameters: &'static str) -> Result<Self> {
        let names = || parameters.split_ascii_whitespace();
        if self.positional.len() > names().take_while(|name| !name.starts_with('*')).count()
            && !names().any(|name| name == "*")
        {
            bail!("{callee}() got too many arguments");
        }
        for (keyword, _) in &self.keywords {
            match names().take_while(|name| *name != "*").position(|name| *name == **keyword) {
                Some(index) if index < self.positional.len() => {
                    bail!("{callee}() got multiple values for argument '{keyword}'")
                }
                None if !names().any(|name| name == "**" || *name == **keyword) => {
                    return Err(fault!("{callee}() got an unexpected keyword argument '{keyword}'")
                        .suggest(keyword, names()));
                }
                _ => {}
            }
        }
        Ok(Self { callee, parameters, ..self })
    }

    pub fn get(&self, name: &str) -> Option<&Obj> {
        let leading = self.parameters.split_ascii_whitespace().take_while(|name| !name.starts_with('*'));
        let positional =
            leading.zip(&self.positional).find(|(parameter, _)| *parameter == name).map(|(_, value)| value);
        positional
            .or_else(|| self.keywords.iter().find(|(keyword, _)| **keyword == *name).map(|(_, value)| value))
    }

    /// `None` also where the argument is Python's `None`.
    pub fn given(&self, name: &str) -> Option<&Obj> {
        self.get(name).filter(|value| !value.is_none())
    }

    pub fn required(&self, name: &str) -> Result<&Obj> {
        self.get(name).ok_or_else(|| fault!("{}() missing required argument '{name}'", self.callee))
    }

    pub fn or(&self, name: &str, default: impl Into<Obj>) -> Obj {
        self.get(name).cloned().unwrap_or_else(|| default.into())
    }

    pub fn str(&self, name: &str) -> Result<&str> {
        self.required(name)?.expect_str()
    }

    pub fn optional_str(&self, name: &str) -> Result<Option<&str>> {
        self.given(name).map(Obj::expect_str).transpose()
    }

    pub fn str_or<'a>(&'a self, name: &str, default: &'a str) -> Result<&'a str> {
        Ok(self.optional_str(name)?.unwrap_or(default))
    }

    pub fn int(&self, name: &str) -> Result<i128> {
        self.required(name)?.expect_int()
    }

    pub fn int_or(&self, name: &str, default: i128) -> Result<i128> {
        self.given(name).map_or(Ok(default), Obj::expect_int)
    }

    /// A count that is unlimited if it is missing or negative.
    pub fn limit(&self, name: &str) -> Result<usize> {
        Ok(usize::try_from(self.int_or(name, -1)?).unwrap_or(usize::MAX))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.flag_or(name, false)
    }

    pub fn flag_or(&self, name: &str, default: bool) -> Result<bool> {
        self.get(name).map_or(Ok(default), Obj::is_true)
    }

    /// What Python's `dict(...)` makes of these arguments.
    pub fn update(&self, dict: &Dict) -> Result<()> {
        self.positional.iter().try_for_each(|source| dict.update(source))?;
        self.keywords.iter().for_each(|(name, value)| dict.set(name.clone(), value.clone()));
        Ok(())
    }
}
