//! The arguments that the `git` functions and states share.

use brine_value::Value;

use super::run::Git;
use crate::content::http::{Url, quote};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Line, argument_group};

/// A revision, a URL or another name, which git cannot take for an option.
#[derive(Clone)]
pub struct Operand(pub String);

/// Options, as a list or as one text that is split as a shell would.
pub struct Words(pub Vec<String>);

/// `output_encoding`, of which there is one.
pub struct Utf8;

argument_group!(
    pub struct Account {
        pub user: Option<String>,
        // Only for Windows.
        _password: Option<Value>,
    }
);

argument_group!(
    /// The options of the subcommand and of git itself, and who runs it.
    pub struct Command {
        #[default_to("")]
        pub opts: Words,
        #[default_to("")]
        git_opts: Words,
        account: Account,
    }
);

argument_group!(
    pub struct Logging {
        // It only quietens Salt's log.
        #[default_to(false)]
        _ignore_retcode: bool,
        _output_encoding: Option<Utf8>,
    }
);

argument_group!(
    pub struct Https {
        pub https_user: Option<Line>,
        pub https_pass: Option<Line>,
    }
);

impl Account {
    pub fn git(&self, cwd: &str) -> Git {
        Git::new(cwd, self.user.clone())
    }
}

impl Command {
    pub fn git(&self, cwd: &str) -> Git {
        self.account.git(cwd).with_options(&self.git_opts.0)
    }

    /// The subcommand, then `opts`, then the rest.
    pub fn line<'a>(&'a self, front: &[&'a str], rest: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
        front.iter().copied().chain(self.opts.0.iter().map(String::as_str)).chain(rest).collect()
    }

    /// What a subcommand prints that may have to reach a remote, as one in a partial clone does.
    pub fn text_with_identity(
        &self,
        cx: &Context,
        cwd: &str,
        identity: Option<Vec<String>>,
        subcommand: &str,
        operand: Option<&str>,
    ) -> Result<String> {
        let git = self.git(cwd).with_identity(identity, None);
        Ok(git.connect(cx, &self.line(&[subcommand], operand))?.stdout)
    }

    pub fn has(&self, options: &[&str]) -> bool {
        self.opts.0.iter().any(|option| options.contains(&option.as_str()))
    }
}

impl Https {
    /// The user and the password, if there are any. They are for HTTPS only.
    pub fn login(&self, url: &str) -> Result<Option<(Url, &str, &str)>> {
        if self.https_user.is_none() && self.https_pass.is_none() {
            return Ok(None);
        }
        let url = Url::parse(url).ok().filter(|url| url.is_https);
        let url = url.ok_or_else(|| Error::Invocation("Basic Auth only supported for HTTPS".into()))?;
        Ok(Some((url, self.https_user.as_deref().unwrap_or(""), self.https_pass.as_deref().unwrap_or(""))))
    }

    /// The URL with the login in it, as Salt stores it.
    pub fn embed(&self, url: &str) -> Result<String> {
        Ok(self.login(url)?.map_or(url.into(), |(url, user, password)| {
            let password =
                if self.https_pass.is_some() { format!(":{}", quote(password)) } else { String::new() };
            format!("https://{}{password}@{}{}", quote(user), url.authority, url.target)
        }))
    }
}

impl FromValue for Operand {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let text = String::from_value(value)?;
        let is_valid = !text.is_empty() && !text.starts_with('-') && !text.contains(char::is_control);
        is_valid.then_some(Self(text)).ok_or("one line of text that does not begin with '-'")
    }
}

impl std::ops::Deref for Operand {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl FromValue for Words {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let mut words = match value {
            Value::Null => Vec::new(),
            Value::Str(text) => shlex::split(&text).ok_or("options with no unclosed quote")?,
            other => Vec::from_value(other)?,
        };
        words.pop_if(|last| last == "--");
        Ok(Self(words))
    }
}

impl FromValue for Utf8 {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let is_utf8 = value.to_string().to_lowercase().replace(['-', '_'], "") == "utf8";
        is_utf8.then_some(Self).ok_or("utf-8; no other is supported")
    }
}

/// A list, or one text with commas between the items.
pub fn split_list<T: FromValue>(name: &str, given: Option<Value>) -> Result<Vec<T>> {
    match given {
        None => Ok(Vec::new()),
        Some(Value::Str(text)) => text.split(',').map(|item| T::from_value(item.into())).collect(),
        Some(other) => Vec::from_value(other),
    }
    .map_err(|expected| Error::Invocation(format!("each of {name} must be {expected}")))
}

pub fn flag(is_set: bool, option: &str) -> Option<&str> {
    is_set.then_some(option)
}
