//! The arguments that many `pkg` functions and states share, and the form in which a package manager gets them.

use std::time::Duration;

use brine_value::{Map, Value};

use super::{Family, require};
use crate::cmd::options::{Blank, Separated, Timeout, Variables};
use crate::error::{Error, Result};
use crate::function::{Context, Unsupported, argument_group};

argument_group!(
    /// Which repositories to ask. As in Salt, apt passes over all but the first two.
    pub struct Filter {
        fromrepo: Blank<String>,
        repo: Blank<String>,
        enablerepo: Blank<Vec<String>>,
        disablerepo: Blank<Vec<String>>,
        disableexcludes: Option<String>,
        setopt: Option<Separated<String>>,
        #[keyword_only(&["repo", "enablerepo", "disablerepo", "disableexcludes", "setopt", "branch"])]
        _branch: Unsupported,
    }
);

argument_group!(
    pub struct Repositories {
        filter: Filter,
        #[default_to(0)]
        #[keyword_only(&["cache_valid_time"])]
        cache_valid_time: Blank<u64>,
    }
);

argument_group!(
    /// How to run the package manager.
    pub struct Process {
        env: Option<Variables>,
        #[keyword_only(&["env", "timeout"])]
        timeout: Option<Timeout>,
    }
);

argument_group!(
    /// The options of every function and state that installs.
    pub struct Options {
        repositories: Repositories,
        #[default_to(false)]
        skip_verify: bool,
        debconf: Option<String>,
        install_recommends: Option<bool>,
        #[default_to(false)]
        only_upgrade: bool,
        #[default_to(false)]
        force_yes: bool,
        #[default_to(false)]
        force_conf_new: bool,
        #[default_to(false)]
        downloadonly: bool,
        #[default_to(false)]
        update_holds: bool,
        ignore_epoch: Option<bool>,
        #[default_to(true)]
        verify_ssl: bool,
        saltenv: Option<String>,
        _diff_attr: Unsupported,
        // Names are always normalized, and the other two do nothing on apt or dnf in Salt either.
        _normalize: Option<bool>,
        _skip_suggestions: Option<bool>,
        _resolve_capabilities: Option<bool>,
        process: Process,
    }
);

#[derive(Clone, Default)]
pub struct Scope {
    /// Apt's release, or dnf's only repository.
    pub repo: Option<String>,
    /// Apt's indexes are not fetched again while they are younger.
    pub max_age: Duration,
    pub dnf_options: Vec<String>,
}

/// How to install, upgrade or remove.
#[derive(Clone, Default)]
pub struct Transaction {
    pub scope: Scope,
    pub env: Vec<(String, String)>,
    pub timeout: Option<Duration>,
    /// The URL of answers to give debconf first.
    pub debconf: Option<String>,
    pub saltenv: Option<String>,
    pub recommends: Option<bool>,
    pub ignore_epoch: Option<bool>,
    pub verify_ssl: bool,
    pub skip_verify: bool,
    pub force_yes: bool,
    pub replace_config: bool,
    pub only_upgrade: bool,
    pub reinstall: bool,
    pub allow_downgrades: bool,
    pub download_only: bool,
    pub update_holds: bool,
    pub dist_upgrade: bool,
    pub minimal: bool,
    /// Such as `--security`.
    pub upgrade_options: Vec<String>,
}

impl Scope {
    pub fn names_repositories(&self) -> bool {
        self.repo.is_some() || !self.dnf_options.is_empty()
    }
}

impl Repositories {
    pub(super) fn scope(self) -> Scope {
        self.filter.scope(self.cache_valid_time.0.unwrap_or(0))
    }
}

impl Filter {
    pub(super) fn scope(self, max_age_seconds: u64) -> Scope {
        let repo = self.fromrepo.0.or(self.repo.0);
        let (disabled, enabled) = match &repo {
            Some(repo) => (Some(vec!["*".to_owned()]), Some(vec![repo.clone()])),
            None => (self.disablerepo.0, self.enablerepo.0),
        };
        let options = [
            ("disablerepo", disabled),
            ("enablerepo", enabled),
            ("disableexcludes", self.disableexcludes.map(|it| vec![it])),
            ("setopt", self.setopt.map(|it| it.0)),
        ];
        let dnf_options = options.into_iter().flat_map(|(option, values)| {
            let values = values.into_iter().flatten().filter(|value| !value.is_empty());
            values.map(move |value| format!("--{option}={value}"))
        });
        Scope { repo, max_age: Duration::from_secs(max_age_seconds), dnf_options: dnf_options.collect() }
    }
}

impl Process {
    pub(super) fn transaction(self) -> Transaction {
        Transaction {
            env: self.env.map(|env| env.0).unwrap_or_default(),
            timeout: self.timeout.and_then(|timeout| timeout.duration),
            ..Transaction::default()
        }
    }
}

impl Options {
    pub(super) fn transaction(self) -> Transaction {
        Transaction {
            scope: self.repositories.scope(),
            debconf: self.debconf.filter(|url| !url.is_empty()),
            saltenv: self.saltenv,
            recommends: self.install_recommends,
            ignore_epoch: self.ignore_epoch,
            verify_ssl: self.verify_ssl,
            skip_verify: self.skip_verify,
            force_yes: self.force_yes,
            replace_config: self.force_conf_new,
            only_upgrade: self.only_upgrade,
            download_only: self.downloadonly,
            update_holds: self.update_holds,
            ..self.process.transaction()
        }
    }
}

/// Makes dnf's long options of keywords such as `security=True` and `exclude=kernel*`.
pub fn upgrade_options(cx: &Context, keywords: Map) -> Result<Vec<String>> {
    let mut options = Vec::new();
    for (key, value) in keywords.into_iter().filter(|(_, value)| value.is_truthy()) {
        let key = key.to_string();
        // Apt would upgrade what the caller meant to leave out.
        require(cx, Family::Dnf, &format!("The option {key}"))?;
        if !key.starts_with(char::is_alphabetic) || !key.chars().all(|c| c.is_alphanumeric() || c == '-') {
            return Err(Error::Invocation(format!("'{key}' is not an option of dnf")));
        }
        match value {
            Value::Bool(_) => options.push(format!("--{key}")),
            Value::List(values) => options.extend(values.iter().map(|value| format!("--{key}={value}"))),
            value => options.push(format!("--{key}={value}")),
        }
    }
    Ok(options)
}
