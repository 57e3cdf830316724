//! What `opts` holds where the config says nothing.

use std::sync::LazyLock;

use brine_value::{Map, Value, map, yaml};
use nix::unistd::{Uid, User};

use crate::Settings;

/// Text, so that it takes no memory until a job needs it.
const DEFAULTS: &str = include_str!("options.yaml");
/// A master needs them for every minion's pillar.
static MASTERS_DEFAULTS: LazyLock<Map> = LazyLock::new(parse_defaults);

/// Salt's defaults, with its paths, since that is what trees expect.
pub fn default_options(settings: &Settings, is_master: bool) -> Map {
    let mut options = if is_master { MASTERS_DEFAULTS.clone() } else { parse_defaults() };
    let role = if is_master { "master" } else { "minion" };
    let rooted = |path: &str| settings.root_dir.join(path).to_string_lossy().into_owned();
    let user =
        Some(Uid::effective()).filter(|uid| !uid.is_root()).and_then(|uid| User::from_uid(uid).ok()?);
    options.extend(map! {
        "__role" => role,
        "user" => user.map_or_else(|| "root".into(), |user| user.name),
        "conf_file" => &*settings.config_dir.join(role).to_string_lossy(),
        "default_include" => format!("{role}.d/*.conf"),
        "extension_modules" => &*settings.cache_dir.join("extmods").to_string_lossy(),
        "file_roots" => map! { "base" => vec![rooted("srv/salt")] },
        "pillar_roots" => map! { "base" => vec![rooted("srv/pillar")] },
        "log_file" => rooted(&format!("var/log/salt/{role}")),
        "pidfile" => rooted(&format!("var/run/salt-{role}.pid")),
        "pki_dir" => rooted(&format!("etc/salt/pki/{role}")),
        "sock_dir" => rooted(&format!("var/run/salt/{role}")),
    });
    options
}

fn parse_defaults() -> Map {
    let Ok(Value::Map(options)) = yaml::load(DEFAULTS) else {
        unreachable!("the defaults are a YAML mapping")
    };
    options
}
