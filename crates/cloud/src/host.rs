//! One wanted host, and those of its settings that mean the same at every provider.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use brine_value::{Map, Value};

use crate::config::Provider;
use crate::settings::Settings;
use crate::{driver, user_data};

const DEFAULT_TOKEN_SECONDS: u64 = 3600;
const MAX_TOKEN_SECONDS: u64 = 7 * 86_400;

const BY_STATE: &str = "do this in `userdata`, or in a state";
const AT_START: &str = "set `startup_states` in `minion`, or react to salt/minion/*/start";
const LACKING: &[(&str, &str)] = &[
    ("file_map", BY_STATE),
    ("filter_events", "remove it; events carry Salt's default fields"),
    ("inline_script", BY_STATE),
    ("instance_id", "enrol a host that exists with `brine key --create-token`"),
    ("make_master", "create the host with `deploy: False`, and set the relay up by hand"),
    ("make_syndic", "create the host with `deploy: False`, and set the relay up by hand"),
    ("preflight_cmds", BY_STATE),
    ("priv_key", "remove it; a host makes its own key"),
    ("pub_key", "remove it; a host makes its own key"),
    ("start_action", AT_START),
    ("userdata_template", "give `userdata` in a map file, which is rendered"),
    ("win_installer", "native minions run on Linux; set `deploy: False`"),
];
/// The host is the same without these.
const IGNORED: [(&str, &str); 3] = [
    ("diff_cache_events", "no cache of hosts is kept"),
    ("sync_after_install", AT_START),
    ("update_cachedir", "no cache of hosts is kept"),
];
const MAY_INSTALL: [&str; 4] = ["brine_install_command", "brine_package_url", "userdata", "userdata_file"];

#[derive(Clone)]
pub struct Host {
    pub name: String,
    pub(crate) profile: String,
    pub(crate) provider: Provider,
    pub(crate) settings: Settings,
}

impl Host {
    /// All that can be judged without asking the provider or the master.
    pub(crate) fn check(&self) -> Result<()> {
        let check = || {
            // The provider's filters and the token would read these as wildcards.
            for name in [&self.name, &self.minion_id()?] {
                let is_odd = |c: char| c.is_control() || "*?[\\/".contains(c);
                let is_plain = (1..=255).contains(&name.len()) && !name.contains(is_odd);
                ensure!(is_plain, "the name {name:?} must have 1 to 255 bytes, and none of * ? [ \\ /");
            }
            self.settings.refuse(LACKING)?;
            self.token_lifetime()?;
            let minion = self.joins()?.then(|| self.minion_config()).transpose()?;
            user_data::compose(&self.settings, minion.as_ref())?;
            driver::open(&self.provider, &self.settings)?.check(self)
        };
        check().with_context(|| format!("profile {}", self.profile))
    }

    /// What may surprise, but is no reason to stop.
    pub(crate) fn warnings(&self) -> Result<Vec<String>> {
        let is_set = |key: &str| self.settings.get(key).is_some_and(Value::is_truthy);
        let ignored = IGNORED.into_iter().filter(|(key, _)| is_set(key));
        let mut all = Vec::from_iter(ignored.map(|(key, hint)| format!("`{key}` is ignored: {hint}")));
        if self.joins()? && !MAY_INSTALL.into_iter().any(is_set) {
            all.push(format!(
                "hosts of the profile {} will join only if their image has Brine\n\
                 hint: set `brine_package_url` or `brine_install_command`",
                self.profile
            ));
        }
        Ok(all)
    }

    pub(crate) fn joins(&self) -> Result<bool> {
        Ok(self.settings.flag("deploy")? != Some(false) && self.settings.flag("make_minion")? != Some(false))
    }

    pub(crate) fn minion_id(&self) -> Result<String> {
        minion_id(&self.settings, &self.name)
    }

    pub(crate) fn token_lifetime(&self) -> Result<Duration> {
        let seconds = self.settings.count("join_token_ttl", MAX_TOKEN_SECONDS)?;
        Ok(Duration::from_secs(seconds.unwrap_or(DEFAULT_TOKEN_SECONDS)))
    }

    /// Without the token, and without `master` unless the user gave one.
    pub(crate) fn minion_config(&self) -> Result<Map> {
        let mut minion = Settings(self.settings.dict("minion")?);
        let mut grains = minion.dict("grains")?;
        grains.extend(self.settings.dict("grains")?);
        // The id has its domain already, and the token pins the CA.
        for key in ["append_domain", "master_finger", "grains"] {
            minion.0.remove_str(key);
        }
        minion.0.set("id", self.minion_id()?);
        if !grains.is_empty() {
            minion.0.set("grains", Value::Map(grains));
        }
        Ok(minion.0)
    }

    pub(crate) fn requires(&self) -> Vec<String> {
        self.settings.texts("requires").unwrap_or_default()
    }

    /// Removes those that require none of the others.
    pub(crate) fn take_ready(waiting: &mut Vec<Self>) -> Vec<Self> {
        let names: HashSet<_> = waiting.iter().map(|host| host.name.clone()).collect();
        waiting.extract_if(.., |host| !host.requires().iter().any(|name| names.contains(name))).collect()
    }
}

pub(crate) fn minion_id(settings: &Settings, name: &str) -> Result<String> {
    let minion = Settings(settings.dict("minion")?);
    let id = minion.text("id")?.unwrap_or_else(|| name.to_owned());
    let fqdn = if settings.flag("use_fqdn")? == Some(true) { settings.text("domain")? } else { None };
    Ok(match fqdn.or(minion.text("append_domain")?) {
        Some(domain) if !id.ends_with(&format!(".{domain}")) => format!("{id}.{domain}"),
        _ => id,
    })
}
