//! Map files: the hosts of each profile, and the order in which they are made.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use brine_render::{Session, Source};
use brine_value::{Map, Value};

use crate::config::{Config, read_text};
use crate::host::Host;
use crate::settings::Settings;

pub struct MapFile {
    /// Each after those that it `requires`.
    pub hosts: Vec<Host>,
    /// One for each profile that is not defined, whose hosts are left out.
    pub errors: Vec<String>,
}

/// Where a template's imports are looked for.
struct Folders(Vec<PathBuf>);

impl MapFile {
    /// `options` are the master's.
    pub fn read(config: &Config, file: &str, options: &Map, grains: Map) -> Result<Self> {
        let rendered = render(file, options, grains)?;
        Self::parse(config, rendered).with_context(|| format!("the map {file}"))
    }

    fn parse(config: &Config, rendered: Value) -> Result<Self> {
        let Value::Map(profiles) = rendered else { bail!("expected profiles, each with a list of hosts") };
        ensure!(profiles.get_str("include").is_none(), "`include` is not read\nhint: use Jinja's include");
        let (mut hosts, mut errors, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for (profile, listed) in profiles {
            let entries = entries(listed).with_context(|| format!("profile {profile}"))?;
            if !config.has_profile(&profile.to_string()) {
                let names: Vec<_> = entries.into_iter().map(|(name, _)| name).collect();
                errors.push(format!(
                    "Profile {profile} is not defined, so these are left out: {}",
                    names.join(", ")
                ));
                continue;
            }
            for (name, overrides) in entries {
                ensure!(names.insert(name.clone()), "{name} is listed twice");
                hosts.push(config.host(&profile.to_string(), &name, overrides)?);
            }
        }
        Ok(Self { hosts: in_order(hosts)?, errors })
    }
}

fn render(file: &str, options: &Map, grains: Map) -> Result<Value> {
    let settings = Settings(options.clone());
    let mut roots = Settings(settings.dict("file_roots")?).texts("base")?;
    roots.extend(roots.is_empty().then(|| "/srv/salt".to_owned()));
    let mut folders = Folders(roots.into_iter().map(PathBuf::from).collect());
    let path = match file.strip_prefix("salt://") {
        Some(name) => folders.find(name).with_context(|| format!("{file} is not in `file_roots`"))?,
        None => std::path::absolute(file)?,
    };
    folders.0.splice(..0, path.parent().map(Path::to_owned));
    let (text, path) = (read_text(&path)?, path.to_string_lossy());
    let source =
        Source { saltenv: "base", path: &path, sls: None, bytes: text.as_bytes(), context: Map::new() };
    let session = Session::new(Arc::new(grains), Arc::default(), Arc::new(options.clone()));
    let pipeline = settings.text("renderer")?.unwrap_or_else(|| "jinja|yaml".into());
    Ok(session.render_data(&mut folders, source, &pipeline).map_err(|error| anyhow!("{error}"))?.value)
}

/// A name, a dict of names and their overrides, or a list of either.
fn entries(listed: Value) -> Result<Vec<(String, Map)>> {
    let mut found = Vec::new();
    for item in if let Value::List(items) = listed { items } else { vec![listed] } {
        let pairs = match item {
            Value::Null => Vec::new(),
            Value::Map(map) => map.into_iter().collect(),
            name => vec![(name, Value::Null)],
        };
        for (name, overrides) in pairs {
            let Value::Str(name) = name else { bail!("the name {name} is not text\nhint: put it in quotes") };
            let mut overrides = match overrides {
                Value::Map(overrides) => overrides,
                Value::Null | Value::Bool(_) => Map::new(),
                _ => bail!("{name} must hold keys and values\nhint: indent a host's settings below its name"),
            };
            for key in ["grains", "minion", "volumes", "requires"] {
                if let Some(value) = overrides.remove_str(&format!("map_{key}")) {
                    overrides.set(key, value);
                }
            }
            found.push((Settings(overrides.clone()).text("name")?.unwrap_or(name), overrides));
        }
    }
    Ok(found)
}

fn in_order(mut waiting: Vec<Host>) -> Result<Vec<Host>> {
    let names: HashSet<_> = waiting.iter().map(|host| host.name.clone()).collect();
    for host in &waiting {
        if let Some(missing) = host.settings.texts("requires")?.iter().find(|name| !names.contains(*name)) {
            bail!("{} requires {missing}, which is not in the map", host.name);
        }
    }
    let mut ordered = Vec::new();
    while let Some(first) = waiting.first().map(|host| host.name.clone()) {
        let ready = Host::take_ready(&mut waiting);
        ensure!(!ready.is_empty(), "`requires` has a loop, which holds up {first}");
        ordered.extend(ready);
    }
    Ok(ordered)
}

impl Folders {
    fn find(&self, name: &str) -> Option<PathBuf> {
        self.0.iter().map(|folder| folder.join(name)).find(|path| path.is_file())
    }
}

impl brine_render::Host for Folders {
    fn read(&mut self, _: &str, path: &str) -> Result<Option<Vec<u8>>, String> {
        let text = self.find(path).map(|path| read_text(&path)).transpose();
        text.map(|text| text.map(String::into_bytes)).map_err(|error| format!("{error:#}"))
    }

    fn has_function(&self, _: &str) -> bool {
        false
    }

    fn call(&mut self, name: &str, _: Vec<Value>, _: Map) -> Result<Value, String> {
        Err(format!("a map file cannot call {name}"))
    }

    fn decrypt(&mut self, _: &str) -> Result<Vec<u8>, String> {
        Err("a map file cannot be decrypted".into())
    }
}
