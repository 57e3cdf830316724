//! The arguments of `pip.install`, which its states take too.

use brine_value::Value;

use super::requirements_file::RequirementsFiles;
use super::{Items, Pip, Terminal};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Unsupported, argument_group};
use crate::languages::Variables;
use crate::process::Tool;

argument_group!(
    /// In Salt's order. Those that are unsupported left pip long ago.
    pub struct Install {
        pub requirements: Items,
        pub bin_env: Option<String>,
        _use_wheel: Unsupported,
        _no_use_wheel: Unsupported,
        pub network: Network,
        pub editable: Items,
        pub find_links: Items,
        pub index_url: Option<String>,
        pub extra_index_url: Items,
        #[default_to(false)]
        pub no_index: bool,
        _mirrors: Unsupported,
        _build: Unsupported,
        pub target: Option<String>,
        _download: Unsupported,
        pub download_cache: Option<String>,
        pub source: Option<String>,
        #[default_to(false)]
        pub upgrade: bool,
        #[default_to(false)]
        pub force_reinstall: bool,
        #[default_to(false)]
        pub ignore_installed: bool,
        pub exists_action: Option<String>,
        #[default_to(false)]
        pub no_deps: bool,
        _no_install: Unsupported,
        _no_download: Unsupported,
        pub global_options: Items,
        pub install_options: Items,
        pub user: Option<String>,
        pub cwd: Option<String>,
        #[default_to(false)]
        pub pre_releases: bool,
        pub cert: Option<String>,
        _allow_all_external: Unsupported,
        _allow_external: Unsupported,
        _allow_unverified: Unsupported,
        _process_dependency_links: Unsupported,
        pub saltenv: Option<String>,
        pub env_vars: Variables,
        _terminal: Terminal,
        pub trusted_host: Items,
        #[default_to(false)]
        pub no_cache_dir: bool,
        pub extra_args: ExtraArgs,
        pub cache_dir: Option<String>,
        pub no_binary: Items,
        _disable_version_check: Option<bool>,
    }
);

argument_group!(
    pub struct Network {
        log: Option<String>,
        proxy: Option<Value>,
        timeout: Option<u64>,
    }
);

/// Options of the caller's own: each a text, or a dictionary from an option to its value.
pub struct ExtraArgs(pub Vec<String>);

impl FromValue for ExtraArgs {
    const OPTIONAL: bool = true;

    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let items = if value.is_truthy() { Vec::<Value>::from_value(value)? } else { Vec::new() };
        let words = items.into_iter().flat_map(|item| match item {
            Value::Map(pairs) => pairs.into_iter().flat_map(<[Value; 2]>::from).collect(),
            word => vec![word],
        });
        words.map(String::from_value).collect::<std::result::Result<_, _>>().map(Self)
    }
}

impl Install {
    pub fn pip(&self) -> Pip {
        Pip { bin_env: self.bin_env.clone(), user: self.user.clone(), cwd: self.cwd.clone() }
    }

    pub fn files(&self, cx: &Context) -> Result<RequirementsFiles> {
        let saltenv = self.saltenv.clone().unwrap_or_else(|| cx.saltenv());
        RequirementsFiles::gather(cx, &self.pip(), &self.requirements.0, &saltenv)
    }

    /// `pip install` with all of its options, and without its packages.
    pub fn command(&self, cx: &Context, files: &RequirementsFiles) -> Result<Tool> {
        if self.no_index && (self.index_url.is_some() || !self.extra_index_url.0.is_empty()) {
            return Err(Error::Execution(
                "'no_index' and ('index_url' or 'extra_index_url') are mutually exclusive.".into(),
            ));
        }
        let switches = [
            ("--no-index", self.no_index),
            ("--upgrade", self.upgrade),
            ("--force-reinstall", self.force_reinstall),
            ("--ignore-installed", self.ignore_installed),
            ("--no-deps", self.no_deps),
            ("--pre", self.pre_releases),
            ("--no-cache-dir", self.no_cache_dir),
        ];
        let tool = self.pip().tool(&self.env_vars)?.args(["install"]).args(&files.options);
        let mut tool =
            self.network.apply(cx, tool).args(switches.iter().filter(|(_, is_on)| *is_on).map(|it| it.0));
        for (name, values) in [
            ("index-url", self.index_url.as_slice()),
            ("extra-index-url", &self.extra_index_url.0),
            ("find-links", &self.find_links.0),
        ] {
            tool = with_urls(tool, name, values);
        }
        for (name, values) in [
            ("editable", self.editable.0.as_slice()),
            ("target", self.target.as_slice()),
            ("cache-dir", self.download_cache.as_slice()),
            ("cache-dir", self.cache_dir.as_slice()),
            ("src", self.source.as_slice()),
            ("exists-action", self.exists_action.as_slice()),
            ("global-option", &self.global_options.0),
            ("install-option", &self.install_options.0),
            ("cert", self.cert.as_slice()),
            ("trusted-host", &self.trusted_host.0),
            ("no-binary", &self.no_binary.0),
        ] {
            tool = with_values(tool, name, values);
        }
        Ok(tool.args(&self.extra_args.0))
    }
}

impl Network {
    /// proxy=False turns off the minion's `proxy_host`.
    pub fn apply(&self, cx: &Context, tool: Tool) -> Tool {
        let proxy = match &self.proxy {
            Some(given) => given.is_truthy().then(|| given.to_string()),
            None => cx.settings.proxy_url(),
        };
        let tool = with_values(with_urls(tool, "proxy", proxy.as_slice()), "log", self.log.as_slice());
        tool.args(self.timeout.map(|seconds| format!("--timeout={seconds}")))
    }
}

fn with_values(tool: Tool, name: &str, values: &[String]) -> Tool {
    tool.args(values.iter().filter(|value| !value.is_empty()).map(|value| format!("--{name}={value}")))
}

/// One with a password goes into the environment, which other users cannot read.
pub fn with_urls(tool: Tool, name: &str, urls: &[String]) -> Tool {
    if urls.iter().any(|url| url.contains('@')) {
        tool.env(&format!("PIP_{}", name.to_uppercase().replace('-', "_")), &urls.join(" "))
    } else {
        with_values(tool, name, urls)
    }
}
