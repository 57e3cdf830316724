//! The files `cloud`, `cloud.providers` and `cloud.profiles`, with their folders.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use brine_modules::Strategy;
use brine_value::{Map, Value, map, text, yaml};

use crate::Master;
use crate::host::Host;
use crate::settings::{Settings, variable};

const MAX_FILE_BYTES: u64 = 16 << 20;
/// Of `extends` and of `include`.
const MAX_CHAIN: usize = 32;

pub struct Config {
    pub(crate) main: Settings,
    pub(crate) providers: Vec<Provider>,
    profiles: Map,
    /// From the command line, which wins over every file.
    forced: Map,
}

#[derive(Clone)]
pub(crate) struct Provider {
    pub alias: String,
    pub driver: String,
    own: Map,
}

impl Config {
    pub fn load(dir: &Path, forced: Map) -> Result<Self> {
        let file = variable("SALT_CLOUD_CONFIG").map_or_else(|| dir.join("cloud"), PathBuf::from);
        let mut main = Settings(read_with_includes(&file, Some("cloud.conf.d/*.conf"), 0)?);
        main.0.extend(forced.clone());
        let mut section = |name: &str| {
            let file = main.text(&format!("{name}_config"))?.unwrap_or_else(|| format!("cloud.{name}"));
            let mut all = main.dict(name)?;
            main.0.remove_str(name);
            all.extend(read_with_includes(&dir.join(file), Some(&format!("cloud.{name}.d/*.conf")), 0)?);
            all.remove_str("user");
            anyhow::Ok(all)
        };
        let (written, profiles) = (section("providers")?, section("profiles")?);
        let mut providers = Vec::new();
        for (alias, entries) in &written {
            // An alias has one entry, or a list with one for each driver.
            for entry in entries.one_or_many() {
                let own = extend_provider(&written, entry, 0).with_context(|| format!("provider {alias}"))?;
                // One without a driver is there only to be extended.
                if let Some(driver) = driver_of(&own) {
                    providers.push(Provider { alias: alias.to_string(), driver, own });
                }
            }
        }
        let profiles = profiles.into_iter().map(|(name, it)| (name.to_string(), it)).collect();
        Ok(Self { main, providers, profiles, forced })
    }

    /// What would keep a profile from being used, found without asking any provider.
    pub fn problems(&self) -> Vec<String> {
        let check = |profile: &Value| self.host(&profile.to_string(), "example", Map::new())?.check();
        self.profiles.keys().filter_map(|profile| Some(format!("{:#}", check(profile).err()?))).collect()
    }

    pub fn list_providers(&self) -> Result<Map> {
        let mut listing = Map::new();
        for Provider { alias, driver, .. } in self.matching("all")? {
            Strategy::DEEP
                .apply(&mut listing, map! { alias.as_str() => map! { driver.as_str() => Map::new() } });
        }
        Ok(listing)
    }

    pub fn list_profiles(&self, lookup: &str, master: &dyn Master) -> Result<Map> {
        ensure!(!self.profiles.is_empty(), "There are no cloud profiles configured.");
        let mut listing = Map::new();
        for name in self.profiles.keys() {
            let host = self.host(&name.to_string(), "example", Map::new());
            let Ok(host) = host.inspect_err(|error| master.warn(&format!("{error:#}"))) else { continue };
            if host.provider.is_named(lookup) {
                let shown = if host.provider.driver == lookup { lookup } else { &host.provider.alias };
                listing.set(name.clone(), map! { shown => Map::new() });
            }
        }
        Ok(listing)
    }

    pub(crate) fn has_profile(&self, name: &str) -> bool {
        self.profiles.get_str(name).is_some()
    }

    /// `overrides` are a map file's.
    pub fn host(&self, profile: &str, name: &str, overrides: Map) -> Result<Host> {
        let own = Settings(Strategy::DEEP.merged(self.profile(profile, 0)?, overrides));
        let provider = own.required("provider").and_then(|lookup| Ok(self.matching(&lookup)?[0]));
        let provider = provider.with_context(|| format!("profile {profile}"))?;
        let settings = self.settings(provider, own.0);
        Ok(Host { name: name.into(), profile: profile.into(), provider: provider.clone(), settings })
    }

    pub(crate) fn settings(&self, provider: &Provider, own: Map) -> Settings {
        let layers = [provider.own.clone(), own, self.forced.clone()];
        Settings(layers.into_iter().fold(self.main.0.clone(), |all, layer| Strategy::DEEP.merged(all, layer)))
    }

    /// At least one.
    pub(crate) fn matching(&self, lookup: &str) -> Result<Vec<&Provider>> {
        ensure!(
            !self.providers.is_empty(),
            "There are no cloud providers configured.\nhint: add one to cloud.providers in the config folder"
        );
        let found: Vec<_> = self.providers.iter().filter(|provider| provider.is_named(lookup)).collect();
        let all = || self.providers.iter().map(Provider::label).collect::<Vec<_>>().join(", ");
        ensure!(!found.is_empty(), "No cloud providers matched '{lookup}'. Available selections: {}", all());
        Ok(found)
    }

    fn profile(&self, name: &str, depth: usize) -> Result<Map> {
        ensure!(depth < MAX_CHAIN, "profile {name} extends itself, or a chain of over {MAX_CHAIN}");
        let own = self.profiles.get_str(name).ok_or_else(|| anyhow!("Profile {name} is not defined"))?;
        let mut own =
            own.as_map().with_context(|| format!("profile {name} must hold keys and values"))?.clone();
        Ok(match own.remove_str("extends") {
            Some(base) => Strategy::DEEP.merged(self.profile(&base.to_string(), depth + 1)?, own),
            None => own,
        })
    }
}

impl Provider {
    pub fn label(&self) -> String {
        format!("{}:{}", self.alias, self.driver)
    }

    fn is_named(&self, lookup: &str) -> bool {
        ["all", &self.alias, &self.driver, &self.label()].contains(&lookup)
    }
}

fn driver_of(entry: &Map) -> Option<String> {
    entry.get_str("driver").or(entry.get_str("provider")).map(Value::to_string)
}

fn extend_provider(all: &Map, entry: &Value, depth: usize) -> Result<Map> {
    ensure!(depth < MAX_CHAIN, "it extends itself, or a chain of over {MAX_CHAIN}");
    let mut own = entry.as_map().context("it must hold keys and values, indented below its name")?.clone();
    let Some(lookup) = own.remove_str("extends").map(|it| it.to_string()) else { return Ok(own) };
    let (alias, driver) = lookup.split_once(':').map_or((&*lookup, None), |(alias, it)| (alias, Some(it)));
    let is_other = |base: &&Value| !std::ptr::eq(*base, entry);
    for base in all.get_str(alias).map(Value::one_or_many).unwrap_or_default().iter().filter(is_other) {
        let base = extend_provider(all, base, depth + 1)?;
        if driver.is_none() || driver_of(&base).as_deref() == driver {
            return Ok(Strategy::DEEP.merged(base, own));
        }
    }
    bail!("it extends {lookup}, which is not defined")
}

/// As in Salt, included files merge deeply with each other, and then replace the including file's keys.
fn read_with_includes(file: &Path, by_default: Option<&str>, depth: usize) -> Result<Map> {
    ensure!(depth < MAX_CHAIN, "{} includes itself", file.display());
    let mut own = Settings(if file.exists() || file.is_symlink() { read_yaml(file)? } else { Map::new() });
    let mut patterns = Vec::from_iter(own.text("default_include")?.or(by_default.map(String::from)));
    patterns.extend(own.texts("include")?);
    own.0.remove_str("default_include");
    own.0.remove_str("include");
    let folder = PathBuf::from(glob::Pattern::escape(&file.parent().unwrap_or(file).to_string_lossy()));
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let mut included = Map::new();
    for pattern in patterns {
        let paths = glob::glob_with(&folder.join(&pattern).to_string_lossy(), options);
        for path in paths.with_context(|| format!("{}: cannot include {pattern}", file.display()))? {
            Strategy::Recurse { lists: true }
                .apply(&mut included, read_with_includes(&path?, None, depth + 1)?);
        }
    }
    own.0.extend(included);
    Ok(own.0)
}

fn read_yaml(file: &Path) -> Result<Map> {
    match yaml::load(&read_text(file)?).with_context(|| file.display().to_string())? {
        Value::Map(map) => Ok(map),
        empty if !empty.is_truthy() => Ok(Map::new()),
        other => bail!("{}: expected keys and values, but found a {}", file.display(), other.type_name()),
    }
}

pub(crate) fn read_text(file: &Path) -> Result<String> {
    let (found, shown) = (fs_err::metadata(file)?, file.display());
    let is_fit = found.is_file() && found.len() <= MAX_FILE_BYTES;
    ensure!(is_fit, "{shown} is not a regular file of at most {} MiB", MAX_FILE_BYTES >> 20);
    text::decode(&fs_err::read(file)?)
        .map_err(|error| anyhow!("{shown}: line {}: {}\nhint: save it as UTF-8", error.line, error.message))
}
