//! Salt's `rest_cherrypy:` block, which makes a relay serve HTTP.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use brine_value::Value;

use super::options::Options;
use super::settings::Settings;
use crate::problem::{Report, suggestion};

const BLOCK: &str = "rest_cherrypy";
const READ: [&str; 13] = [
    "api_acl",
    "authorized_ips",
    "disable_ssl",
    "enable_sessions",
    "host",
    "max_request_body_size",
    "port",
    "root_prefix",
    "ssl_chain",
    "ssl_crt",
    "ssl_key",
    "webhook_disable_auth",
    "webhook_url",
];
/// They tune CherryPy, or a feature whose main key gets a warning.
const IGNORED: [&str; 8] = [
    "app_path",
    "debug",
    "expire_responses",
    "queue_size",
    "socket_queue_size",
    "static_path",
    "stats_disable_auth",
    "thread_pool",
];
const NO_EFFECT: [&str; 6] =
    ["app", "collect_stats", "favicon", "log_access_file", "log_error_file", "static"];

#[derive(Clone, Debug)]
pub struct Http {
    pub listen: SocketAddr,
    /// `None` with `disable_ssl`.
    pub tls: Option<TlsFiles>,
    /// Empty, or a path that starts with `/` and does not end with one.
    pub root_prefix: String,
    /// In the same form, and never empty.
    pub hook_path: String,
    pub hook_needs_login: bool,
    pub has_sessions: bool,
    pub max_body_bytes: usize,
    /// Empty: any.
    pub authorized_ips: Vec<IpAddr>,
    /// From where each user may log in. `None` is anywhere.
    users_ips: Vec<(String, Option<Vec<IpAddr>>)>,
}

#[derive(Clone, Debug)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub chain: Option<PathBuf>,
    pub key: PathBuf,
}

impl Http {
    pub(super) fn read(options: &Options, interface: IpAddr, report: &mut Report) -> Option<Self> {
        let found = options.get(BLOCK).filter(|block| block.is_truthy())?;
        let mut settings = Settings::new(options, report);
        let Some(block) = found.as_map() else {
            return settings.wrong_type(BLOCK, found, "a dict", "indent `port` and the rest below it");
        };
        if block.get_str("port").is_none_or(|port| *port == Value::Null) {
            return settings.refuse(BLOCK, "has no `port`", "add `port: 8000` below it");
        }
        let mut settings = settings.within(BLOCK);
        for (key, value) in block {
            let key = &key.to_string()[..];
            if NO_EFFECT.contains(&key) && value.is_truthy() {
                settings.warn(key, "has no effect", "Brine does not have this feature of salt-api");
            } else if ![&READ[..], &IGNORED, &NO_EFFECT].iter().any(|known| known.contains(&key)) {
                settings.warn(key, "is an unknown key", suggestion(key, READ).unwrap_or("remove it".into()));
            }
        }
        let host = match settings.text("host").as_deref().map(|host| host.trim_matches(['[', ']'])) {
            None => Some(interface),
            Some("localhost") => Some(Ipv4Addr::LOCALHOST.into()),
            Some(host) => host.parse().ok().or_else(|| {
                settings.refuse(
                    "host",
                    "must be an IP address",
                    "give one of this host's, or 0.0.0.0 for all",
                )
            }),
        };
        let port = settings.integer("port", 1..=u16::MAX);
        let authorized_ips = settings.value("authorized_ips").and_then(|ips| {
            addresses(ips).or_else(|| settings.refuse("authorized_ips", NOT_ADDRESSES, "write `[192.0.2.1]`"))
        });
        Some(Self {
            tls: tls_files(&mut settings),
            root_prefix: url_path(&mut settings, "root_prefix").unwrap_or_default(),
            hook_path: url_path(&mut settings, "webhook_url").unwrap_or("/hook".into()),
            hook_needs_login: !settings.flag("webhook_disable_auth").unwrap_or(false),
            has_sessions: settings.flag("enable_sessions").unwrap_or(true),
            max_body_bytes: settings.integer("max_request_body_size", 1 << 10..=32 << 20).unwrap_or(8 << 20),
            authorized_ips: authorized_ips.unwrap_or_default(),
            users_ips: users_ips(&mut settings).unwrap_or_default(),
            listen: SocketAddr::new(host?, port?),
        })
    }

    /// By `api_acl`.
    pub fn admits(&self, user: &str, from: IpAddr) -> bool {
        let entry = |name| self.users_ips.iter().find(|(listed, _)| listed == name);
        let is_listed = |(_, ips): &(_, Option<Vec<_>>)| ips.as_ref().is_none_or(|ips| ips.contains(&from));
        self.users_ips.is_empty() || entry(user).or(entry("*")).is_some_and(is_listed)
    }
}

const NOT_ADDRESSES: &str = "must be a list of IP addresses";

fn addresses(listed: &Value) -> Option<Vec<IpAddr>> {
    let items = listed.one_or_many();
    items.iter().map(|item| Some(item.as_str()?.parse::<IpAddr>().ok()?.to_canonical())).collect()
}

fn users_ips(settings: &mut Settings) -> Option<Vec<(String, Option<Vec<IpAddr>>)>> {
    let acl = settings.value("api_acl").filter(|acl| acl.is_truthy())?;
    let entry = |(name, ips): (&Value, &Value)| {
        let is_anywhere = ips.one_or_many().contains(&"*".into());
        Some((name.to_string(), if is_anywhere { None } else { Some(addresses(ips)?) }))
    };
    let users = acl.as_map().and_then(|acl| acl.get_str("users")?.as_map()).filter(|users| !users.is_empty());
    users.and_then(|users| users.iter().map(entry).collect()).or_else(|| {
        let hint = "write `users: {fred: [192.0.2.1], '*': ['*']}`";
        settings.refuse("api_acl", "must list IP addresses for each of its `users`", hint)
    })
}

fn tls_files(settings: &mut Settings) -> Option<TlsFiles> {
    if settings.flag("disable_ssl").unwrap_or(false) {
        return None;
    }
    let [certificate, key] = ["ssl_crt", "ssl_key"].map(|name| {
        let hint = "name a PEM file, or set `disable_ssl: True` to send passwords in the clear";
        settings.text(name).or_else(|| settings.refuse(name, "is missing", hint))
    });
    let chain = settings.text("ssl_chain").map(PathBuf::from);
    Some(TlsFiles { certificate: certificate?.into(), chain, key: key?.into() })
}

fn url_path(settings: &mut Settings, key: &str) -> Option<String> {
    let text = settings.text(key)?;
    if !text.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.~".contains(c)) {
        return settings.refuse(key, "must be the path of a URL", "use letters, digits and / - _ . ~");
    }
    Some(text.trim_matches('/')).filter(|path| !path.is_empty()).map(|path| format!("/{path}"))
}
