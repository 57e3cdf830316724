//! The settings of a repository, and a user's global ones.

use brine_value::{Map, Value, map};

use super::arguments::{Account, Logging, Utf8, split_list};
use super::inspect::append;
use super::run::Git;
use crate::error::{Error, Result};
use crate::file::outcome::{change, refuse};
use crate::function::{Context, Plan, Report, functions, states};

/// One file of settings.
struct Config {
    git: Git,
    scope: &'static str,
}

functions!(
    /// Gives the last value of a key, or with `all` each of them, or None. With `global` it is the user's.
    ///
    /// CLI Example: `salt '*' git.config_get user.name global=True`
    #[function("git.config_get", Reads)]
    fn config_get(
        cx: &mut Context,
        key: String,
        cwd: Option<String>,
        account: Account,
        _logging: Logging,
        #[default_to(false)] global: bool,
        #[default_to(false)] all: bool,
    ) -> Result<Value> {
        let values = Config::new(&account, cwd, global)?.get(cx, &key)?;
        Ok(if all { values.into() } else { values.and_then(|mut values| values.pop()).into() })
    }

    /// Gives the values of the keys that match a regular expression.
    ///
    /// CLI Example: `salt '*' git.config_get_regexp '^remote\.' cwd=/srv/app`
    #[function("git.config_get_regexp" | "git.config_get_regex", Reads)]
    fn config_get_regexp(
        cx: &mut Context,
        key: String,
        value_regex: Option<String>,
        cwd: Option<String>,
        account: Account,
        _logging: Logging,
        #[default_to(false)] global: bool,
    ) -> Result<Map> {
        Config::new(&account, cwd, global)?.find(cx, &key, value_regex.as_deref())
    }

    /// Sets a key to `value` or to the list `multivar`, or with `add` gives it one more. Gives its values.
    ///
    /// CLI Example: `salt '*' git.config_set user.name Ada global=True`
    #[function("git.config_set", Changes)]
    fn config_set(
        cx: &mut Context,
        key: String,
        value: Option<String>,
        multivar: Option<Value>,
        cwd: Option<String>,
        account: Account,
        _logging: Logging,
        #[default_to(false)] global: bool,
        #[default_to(false)] add: bool,
    ) -> Result<Option<Vec<String>>> {
        let config = Config::new(&account, cwd, global)?;
        config.set(cx, &key, &values(value, multivar)?, add)?;
        config.get(cx, &key)
    }

    /// Removes a key's value, or with `all` each that matches `value_regex`.
    ///
    /// CLI Example: `salt '*' git.config_unset user.name global=True`
    #[function("git.config_unset", Changes)]
    fn config_unset(
        cx: &mut Context,
        key: String,
        value_regex: Option<String>,
        cwd: Option<String>,
        account: Account,
        _logging: Logging,
        #[default_to(false)] global: bool,
        #[default_to(false)] all: bool,
    ) -> Result<bool> {
        Config::new(&account, cwd, global)?.unset(cx, &key, value_regex.as_deref(), all).map(|()| true)
    }
);

states!(
    /// Gives a key its `value`, or the list `multivar`, in `repo` or with `global` for the user.
    #[state("git.config_set" | "git.config")]
    fn key_set(
        cx: &mut Context,
        name: String,
        value: Option<String>,
        multivar: Option<Value>,
        repo: Option<String>,
        account: Account,
        _output_encoding: Option<Utf8>,
        #[default_to(false)] global: bool,
        #[default_to(false)] is_global: bool,
    ) -> Result<Plan> {
        let global = global || is_global;
        let (config, quoted) =
            (Config::for_state(&account, repo, global)?, value.as_ref().map(|it| format!("'{it}'")));
        let wanted = values(value, multivar)?;
        let shown = quoted.unwrap_or_else(|| Value::from(wanted.clone()).to_string());
        let key = format!("{}'{name}'", if global { "Global key " } else { "" });
        let old = config.get(cx, &name)?;
        if old.as_ref() == Some(&wanted) {
            return Ok(Plan::unchanged(format!("{key} is already set to {shown}")));
        }
        let action = format!("{} {shown}", if old.is_none() { "added as" } else { "set to" });
        let predicted = map! { "old" => old.clone(), "new" => wanted.clone() };
        Ok(change(Report::pending(format!("{key} would be {action}"), predicted), move |cx, changes| {
            let outcome = config.set(cx, &name, &wanted, false);
            let new = config.get(cx, &name).unwrap_or(old.clone());
            if new != old {
                changes.set(name, map! { "old" => old, "new" => new });
            }
            match outcome {
                Ok(()) => Ok(format!("{key} was {action}")),
                Err(error) => refuse!(
                    "Failed to set {} to {shown}: {}",
                    key.replacen("Global", "global", usize::from(global)),
                    error.into_text()
                ),
            }
        }))
    }

    /// Removes the keys that match the regular expression `name`. A key with several values needs `all`.
    #[state("git.config_unset")]
    fn key_unset(
        cx: &mut Context,
        name: String,
        value_regex: Option<String>,
        repo: Option<String>,
        account: Account,
        _output_encoding: Option<Utf8>,
        #[default_to(false)] global: bool,
        #[default_to(false)] all: bool,
    ) -> Result<Plan> {
        let config = Config::for_state(&account, repo, global)?;
        let pattern = format!("^{}$", name.trim_start_matches('^').trim_end_matches('$'));
        let found = config.find(cx, &pattern, value_regex.as_deref())?;
        let several = |(key, values): (&Value, &Value)| {
            let values: Vec<_> = values.as_list()?.iter().map(Value::to_string).collect();
            (values.len() > 1 && !all).then(|| format!("{key} ({})", values.join(", ")))
        };
        let several = found.iter().filter_map(several).collect::<Vec<_>>().join("; ");
        if found.is_empty() {
            return Ok(Plan::unchanged("No matching keys are set"));
        } else if !several.is_empty() {
            let problem = match value_regex {
                Some(_) => "Multiple values are matched by value_regex for the following keys",
                None => "Multivar(s) matched by the key expression",
            };
            refuse!("{problem} (set 'all' to True to force removal): {several}");
        }
        let predicted =
            Report::pending(format!("{} key(s) would have value(s) unset", found.len()), found.clone());
        Ok(change(predicted, move |cx, changes| {
            for (key, values) in found {
                config.unset(cx, &key.to_string(), value_regex.as_deref(), all)?;
                changes.insert(key, values);
            }
            Ok("Value(s) successfully unset".into())
        }))
    }
);

impl Config {
    fn new(account: &Account, cwd: Option<String>, global: bool) -> Result<Self> {
        match cwd {
            _ if global => Ok(Self { git: account.git("/"), scope: "--global" }),
            Some(cwd) => Ok(Self { git: account.git(&cwd), scope: "--local" }),
            None => Err(Error::Invocation("'cwd' argument required unless global=True".into())),
        }
    }

    fn for_state(account: &Account, repo: Option<String>, global: bool) -> Result<Self> {
        let Ok(config) = Self::new(account, repo.filter(|repo| !repo.is_empty()), global) else {
            refuse!("Non-global config options require the 'repo' argument to be set")
        };
        Ok(Self { git: config.git.terse(), ..config })
    }

    fn get(&self, cx: &Context, key: &str) -> Result<Option<Vec<String>>> {
        let printed = self.query(cx, "--get-all", key, None)?;
        Ok(printed.map(|printed| printed.split_terminator('\0').map(str::to_owned).collect()))
    }

    fn find(&self, cx: &Context, key: &str, value_regex: Option<&str>) -> Result<Map> {
        let mut found = Map::new();
        for entry in
            self.query(cx, "--get-regexp", key, value_regex)?.unwrap_or_default().split_terminator('\0')
        {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, ""));
            append(&mut found, key, value);
        }
        Ok(found)
    }

    fn query(
        &self,
        cx: &Context,
        action: &str,
        key: &str,
        value_regex: Option<&str>,
    ) -> Result<Option<String>> {
        // In a dry run, an earlier state may be about to add the user or the repository.
        if cx.is_test && !self.git.is_usable() {
            return Ok(None);
        }
        let line: Vec<_> =
            ["config", self.scope, "--null", action, "--", key].into_iter().chain(value_regex).collect();
        match self.git.attempt(cx, &line)? {
            output if output.code == 1 => Ok(None),
            output => Ok(Some(self.git.check(&line, output)?.stdout)),
        }
    }

    fn set(&self, cx: &Context, key: &str, values: &[String], adds: bool) -> Result<()> {
        for (index, value) in values.iter().enumerate() {
            let action = if adds || index > 0 { "--add" } else { "--replace-all" };
            // The value may be secret, so an error does not repeat the command.
            self.git.clone().terse().text(cx, &["config", self.scope, action, "--", key, value])?;
        }
        Ok(())
    }

    fn unset(&self, cx: &Context, key: &str, value_regex: Option<&str>, all: bool) -> Result<()> {
        let action = if all { "--unset-all" } else { "--unset" };
        let line: Vec<_> = ["config", self.scope, action, "--", key].into_iter().chain(value_regex).collect();
        let output = self.git.attempt(cx, &line)?;
        match output.code {
            1 => refuse!("Section or key is invalid"),
            5 if self.get(cx, key)?.is_none() => refuse!("Key '{key}' does not exist"),
            5 if value_regex.is_none() => refuse!("Multiple values exist for key '{key}'"),
            5 if output.stderr.is_empty() => refuse!("No value of key '{key}' matches value_regex"),
            5 => refuse!("Multiple values exist for key '{key}' and value_regex matches multiple values"),
            6 => refuse!("The value_regex is invalid"),
            _ => self.git.check(&line, output).map(drop),
        }
    }
}

fn values(value: Option<String>, multivar: Option<Value>) -> Result<Vec<String>> {
    match (value, split_list("multivar", multivar)?) {
        (Some(value), many) if many.is_empty() => Ok(vec![value]),
        (Some(_), _) => Err(Error::Invocation("Only one of 'value' and 'multivar' is permitted".into())),
        (None, many) if many.is_empty() => {
            Err(Error::Invocation("One of 'value' and 'multivar' is required".into()))
        }
        (None, many) => Ok(many),
    }
}
