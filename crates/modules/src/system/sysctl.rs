//! `sysctl`: the kernel's settings, in `/proc/sys` and in the file that restores them at boot.

use std::io::Write;
use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
use crate::file::shared::{self, lines, push_line};
use crate::function::{Context, FromValue, Plan, Report, functions, states};
use crate::service::is_systemd_running;

const KERNEL_SETTINGS: &str = "/proc/sys";
/// As Salt begins a new file, so that hosts under either have the same one.
const NEW_CONFIG: &[u8] = b"#\n# Kernel sysctl configuration\n#\n";

/// The name of a setting, which leads nowhere but into [`KERNEL_SETTINGS`].
struct Key {
    name: String,
    path: PathBuf,
}

/// A value that fits on one line of a config file.
struct Setting {
    text: String,
    written: Value,
}

functions!(
    /// Gives the running kernel's value of a setting.
    ///
    /// CLI Example: `salt '*' sysctl.get net.ipv4.ip_forward`
    #[function("sysctl.get", Reads)]
    fn get(_: &mut Context, name: Key) -> Result<String> {
        name.read()
    }

    /// Gives all of the running kernel's settings, or those in a config file.
    ///
    /// CLI Example: `salt '*' sysctl.show config_file=/etc/sysctl.conf`
    #[function("sysctl.show", Reads)]
    fn show(_: &mut Context, #[default_to(false)] config_file: Value) -> Result<Value> {
        if !config_file.is_truthy() {
            let mut settings = Map::new();
            collect_settings(Path::new(KERNEL_SETTINGS), &mut settings)?;
            return Ok(settings.into());
        }
        let config = shared::read(Path::new(&config_file.to_string()))?;
        Ok(config
            .map_or(Value::List(Vec::new()), |bytes| lines(&bytes).filter_map(parse).collect::<Map>().into()))
    }

    /// Changes a setting until the next boot.
    ///
    /// CLI Example: `salt '*' sysctl.assign net.ipv4.ip_forward 1`
    #[function("sysctl.assign", Changes)]
    fn assign(_: &mut Context, name: Key, value: Setting) -> Result<Map> {
        name.write(&value)?;
        Ok(map! { name.name => value.text })
    }

    /// Changes a setting, and records it in a config file. Gives `Updated` or `Already set`.
    ///
    /// CLI Example: `salt '*' sysctl.persist net.ipv4.ip_forward 1`
    #[function("sysctl.persist", Changes)]
    fn persist(_: &mut Context, name: Key, value: Setting, config: Option<String>) -> Result<&'static str> {
        Ok(if converge(&name, &value, &config_path(config)?)? { "Updated" } else { "Already set" })
    }

    /// Gives the file that `sysctl.persist` writes to.
    ///
    /// CLI Example: `salt '*' sysctl.default_config`
    #[function("sysctl.default_config", Reads)]
    fn default_config(_: &mut Context) -> Result<String> {
        Ok(config_path(None)?.display().to_string())
    }
);

states!(
    /// Gives a kernel setting its value, now and in a config file.
    #[state("sysctl.present")]
    fn present(_: &mut Context, name: Key, value: Setting, config: Option<String>) -> Result<Plan> {
        let path = config_path(config)?;
        let config = shared::read(&path)?.unwrap_or_default();
        let is_live = name.has(&value);
        let (key, text) = (name.name.clone(), value.text.clone());
        if is_live && with_setting(&config, &name, &value) == config {
            return Ok(Plan::unchanged(format!("Sysctl value {key} = {text} is already set")));
        }
        let comment = if lines(&config).filter_map(parse).any(|(listed, _)| name.is(&listed)) {
            format!("Sysctl option {key} would be changed to {text}")
        } else if is_live {
            format!(
                "Sysctl value is currently set on the running system but not in a config file. \
                 Sysctl option {key} set to be changed to {text} in config file."
            )
        } else {
            format!("Sysctl option {key} set to be changed to {text}")
        };
        Ok(Plan::change(Report::pending(comment, Map::new()), move |_| {
            let changes = map! { key.as_str() => value.written.clone() };
            Ok(match converge(&name, &value, &path) {
                Ok(_) => Report::done(format!("Updated sysctl value {key} = {text}"), changes),
                Err(error) => Report::failed(
                    format!("Failed to set {key} to {text}: {error}"),
                    // The kernel may have it, though the file does not.
                    if !is_live && name.has(&value) { changes } else { Map::new() },
                ),
            })
        }))
    }
);

/// Says whether anything changed. The kernel comes first, so that a value it refuses is not kept for the boot.
fn converge(key: &Key, value: &Setting, config: &Path) -> Result<bool> {
    let is_live = key.has(value);
    if !is_live {
        key.write(value)?;
    }
    let is_edited = shared::edit(config, |old| Ok(with_setting(old.unwrap_or(NEW_CONFIG), key, value)))?;
    Ok(!is_live || is_edited)
}

fn config_path(given: Option<String>) -> Result<PathBuf> {
    match given {
        Some(path) if path.starts_with('/') => Ok(path.into()),
        Some(_) => Err(Error::Invocation("config must be an absolute path".into())),
        None if is_systemd_running() => Ok("/etc/sysctl.d/99-salt.conf".into()),
        None => Ok("/etc/sysctl.conf".into()),
    }
}

fn parse(line: &[u8]) -> Option<(String, String)> {
    let line = String::from_utf8_lossy(line);
    let (name, value) = line.trim().split_once('=').filter(|(name, _)| !name.starts_with(['#', ';']))?;
    Some((name.trim().to_owned(), value.trim().to_owned()))
}

/// Keeps every other line byte for byte, and one of ours too if it has the value.
fn with_setting(config: &[u8], key: &Key, value: &Setting) -> Vec<u8> {
    let ours = format!("{} = {}\n", key.name, value.text);
    let (mut edited, mut is_listed) = (Vec::new(), false);
    for line in lines(config) {
        let listed = parse(line).filter(|(name, _)| key.is(name));
        is_listed |= listed.is_some();
        edited.extend(if listed.is_some_and(|(_, old)| !value.is(&old)) { ours.as_bytes() } else { line });
    }
    if !is_listed {
        push_line(&mut edited, ours.trim_end_matches('\n').as_bytes());
    }
    edited
}

/// Leaves out what cannot be read, as some settings are only for writing.
fn collect_settings(folder: &Path, settings: &mut Map) -> Result<()> {
    let mut paths = fs_err::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    // Reading that one has the kernel do work.
    for path in paths.iter().filter(|path| !path.ends_with("vm/stat_refresh")) {
        if path.is_dir() {
            collect_settings(path, settings)?;
        } else if let (Ok(text), Ok(inner)) =
            (std::fs::read_to_string(path), path.strip_prefix(KERNEL_SETTINGS))
        {
            settings.set(swap_separators(&inner.to_string_lossy()), text.trim_end());
        }
    }
    Ok(())
}

/// In a name with dots between its parts, a slash stands for a dot, as in `net.ipv4.conf.eth0/100.forwarding`.
fn swap_separators(text: &str) -> String {
    text.split('.').map(|part| part.replace('/', ".")).collect::<Vec<_>>().join("/")
}

impl Key {
    fn existing_path(&self) -> Result<&Path> {
        let path = Some(self.path.as_path()).filter(|path| path.is_file());
        path.ok_or_else(|| Error::Execution(format!("sysctl {} does not exist", self.name)))
    }

    fn read(&self) -> Result<String> {
        Ok(fs_err::read_to_string(self.existing_path()?)?.trim_end().to_owned())
    }

    fn has(&self, value: &Setting) -> bool {
        self.read().is_ok_and(|current| value.is(&current))
    }

    /// Under either spelling, and with the `-` that makes a failure at boot silent.
    fn is(&self, listed: &str) -> bool {
        Self::from_value(listed.trim_start_matches('-').into()).is_ok_and(|other| other.path == self.path)
    }

    fn write(&self, value: &Setting) -> Result<()> {
        let file = std::fs::OpenOptions::new().write(true).open(self.existing_path()?);
        let written = file.and_then(|mut file| file.write_all(format!("{}\n", value.text).as_bytes()));
        written.map_err(|error| {
            Error::Execution(format!("sysctl -w failed: setting key \"{}\": {error}", self.name))
        })
    }
}

impl FromValue for Key {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let name = String::from_value(value)?;
        let is_path = name.chars().find(|c| "./".contains(*c)) == Some('/');
        let inner = if is_path { name.clone() } else { swap_separators(&name) };
        let is_valid = inner.split('/').all(|part| !matches!(part, "" | "." | ".."))
            && !name.contains(|c: char| c == '=' || c.is_whitespace() || c.is_control());
        let path = Path::new(KERNEL_SETTINGS).join(inner);
        is_valid.then_some(Self { name, path }).ok_or("that of a sysctl, such as net.ipv4.ip_forward")
    }
}

impl Setting {
    /// The kernel puts tabs between the numbers of a list, and shows in decimal what it was given in hexadecimal.
    fn is(&self, other: &str) -> bool {
        let decimal = |word: &str| {
            let number = word.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
            number.map_or(word.into(), |number| number.to_string())
        };
        self.text.split_whitespace().map(decimal).eq(other.split_whitespace().map(decimal))
    }
}

impl FromValue for Setting {
    fn from_value(written: Value) -> std::result::Result<Self, &'static str> {
        let text = Option::<String>::from_value(written.clone()).ok().flatten();
        let text = text.map(|text| text.trim().to_owned()).filter(|text| !text.contains(['\n', '\r', '\0']));
        Ok(Self { text: text.ok_or("a number or one line of text")?, written })
    }
}
