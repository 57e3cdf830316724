//! Where a node keeps its files.

use std::path::{Path, PathBuf};

use super::settings::Settings;

pub(super) struct Paths {
    pub autosign_file: Option<PathBuf>,
    pub autoreject_file: Option<PathBuf>,
    pub log_file: PathBuf,
    pub audit_log_file: PathBuf,
    pub pidfile: PathBuf,
    pub root_dir: PathBuf,
    pub pki_dir: PathBuf,
    pub cache_dir: PathBuf,
    pub socket: PathBuf,
}

impl Paths {
    pub fn read(settings: &mut Settings) -> Self {
        let root = root_dir(settings);
        let mut log_file = settings.text("log_file");
        if log_file.take_if(|log_file| log_file.contains("://")).is_some() {
            settings.warn(
                "log_file",
                "has no effect: Brine does not log to syslog",
                "give the path of a file",
            );
        }
        let mut path = |key| settings.text(key).map(|path| under(&root, &path));
        // A folder that the config names is Salt's, and Salt's own files in it must stay untouched.
        let mut folder =
            |key, default| path(key).map_or_else(|| under(&root, default), |salts| salts.join("brine"));
        Self {
            pki_dir: folder("pki_dir", "/etc/brine/pki"),
            cache_dir: folder("cachedir", "/var/cache/brine"),
            socket: folder("sock_dir", "/var/run/brine").join("node.sock"),
            autosign_file: path("autosign_file"),
            autoreject_file: path("autoreject_file"),
            audit_log_file: path("audit_log_file")
                .unwrap_or_else(|| under(&root, "/var/log/brine/audit.log")),
            pidfile: path("pidfile").unwrap_or_else(|| under(&root, "/var/run/brine.pid")),
            log_file: under(&root, log_file.as_deref().unwrap_or("/var/log/brine/node.log")),
            root_dir: root,
        }
    }
}

/// Where Salt's master or minion on this host has its keys, if there is one.
pub(super) fn salt_pki_dir(settings: &mut Settings, config_dir: &Path, role: &str) -> PathBuf {
    let (root, beside_config) = (root_dir(settings), config_dir.join("pki").join(role));
    let default = under(&root, "/etc/salt/pki").join(role);
    match settings.text("pki_dir") {
        Some(named) => under(&root, &named),
        None if !default.exists() && beside_config.exists() => beside_config,
        None => default,
    }
}

pub(super) fn root_dir(settings: &mut Settings) -> PathBuf {
    let absolute = settings.text("root_dir").and_then(|root| {
        std::path::absolute(root).map_or_else(
            |error| {
                settings.refuse("root_dir", format!("cannot be resolved: {error}"), "give an absolute path")
            },
            Some,
        )
    });
    absolute.unwrap_or_else(|| "/".into())
}

/// Salt moves even an absolute path under the root, unless it is there already.
fn under(root: &Path, path: &str) -> PathBuf {
    if Path::new(path).starts_with(root) { path.into() } else { root.join(path.trim_start_matches('/')) }
}
