//! `kmod`: the kernel's modules, and the file that loads them at boot.

pub mod states;

use std::collections::BTreeSet;
use std::path::PathBuf;

use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
use crate::file::shared::{self, push_line};
use crate::file::tree;
use crate::function::{Context, FromValue, Line, functions};
use crate::process::Tool;

/// A module, with any parameters after its name.
#[derive(Clone)]
struct Module {
    written: String,
    /// As the kernel has it, with `_` for `-`.
    name: String,
}

functions!(
    /// Lists the modules that the running kernel has built in or could load.
    ///
    /// CLI Example: `salt '*' kmod.available`
    #[function("kmod.available", Reads)]
    fn available(_: &mut Context) -> Result<Vec<String>> {
        let files = tree::walk(&folder()?, None)?;
        let mut names = built_in()?;
        names.extend(files.iter().filter_map(|file| name_of_file(file.path.to_str()?)));
        Ok(names.into_iter().collect())
    }

    /// Says whether the running kernel has a module built in or could load it.
    ///
    /// CLI Example: `salt '*' kmod.check_available kvm`
    #[function("kmod.check_available", Reads)]
    fn check_available(cx: &mut Context, _mod: Module) -> Result<bool> {
        Ok(available(cx)?.contains(&_mod.name))
    }

    /// Lists the loaded modules, each with its size and the modules that use it.
    ///
    /// CLI Example: `salt '*' kmod.lsmod`
    #[function("kmod.lsmod", Reads)]
    fn lsmod(cx: &mut Context) -> Result<Vec<Map>> {
        let table = Tool::find("lsmod")?.run(cx)?.checked()?;
        let describe = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [module, size, count, ref users @ ..] => {
                let users: Value = users.iter().take(1).flat_map(|users| users.split(',')).collect();
                Some(map! { "size" => size, "module" => module, "depcount" => count, "deps" => users })
            }
            _ => None,
        };
        Ok(table.lines().skip(1).filter_map(describe).collect())
    }

    /// Lists the names of the loaded modules, or with `only_persist` of those that Brine has loaded at boot.
    ///
    /// CLI Example: `salt '*' kmod.mod_list`
    #[function("kmod.mod_list", Reads)]
    fn mod_list(cx: &mut Context, #[default_to(false)] only_persist: bool) -> Result<Value> {
        Ok(if only_persist { persisted(cx)? } else { loaded(cx)? }.into_iter().collect())
    }

    /// Says whether a module is loaded.
    ///
    /// CLI Example: `salt '*' kmod.is_loaded kvm`
    #[function("kmod.is_loaded", Reads)]
    fn is_loaded(cx: &mut Context, _mod: Module) -> Result<bool> {
        Ok(loaded(cx)?.contains(&_mod.name))
    }

    /// Loads a module, and with `persist` has it loaded at boot. Lists the modules that this affected.
    ///
    /// CLI Example: `salt '*' kmod.load br_netfilter persist=True`
    #[function("kmod.load", Changes)]
    fn load(cx: &mut Context, _mod: Module, #[default_to(false)] persist: bool) -> Result<Value> {
        let mut affected = BTreeSet::new();
        let outcome = _mod.load(cx, persist, &mut affected);
        Ok(listing(cx, outcome, affected))
    }

    /// Unloads a module. With `persist` its line for the boot becomes a comment, or with comment=False goes.
    ///
    /// CLI Example: `salt '*' kmod.remove floppy persist=True`
    #[function("kmod.remove", Changes)]
    fn remove(
        cx: &mut Context,
        _mod: Module,
        #[default_to(false)] persist: bool,
        #[default_to(true)] comment: bool,
    ) -> Result<Value> {
        let mut affected = BTreeSet::new();
        let outcome = _mod.unload(cx, persist, comment, &mut affected);
        Ok(listing(cx, outcome, affected))
    }
);

/// As in Salt, a failure is returned as text.
fn listing(cx: &mut Context, outcome: Result<()>, affected: BTreeSet<String>) -> Value {
    cx.retcode = outcome.is_err().into();
    outcome.map_or_else(|error| error.into_text().into(), |()| affected.into_iter().collect())
}

impl Module {
    fn load(&self, cx: &mut Context, persist: bool, affected: &mut BTreeSet<String>) -> Result<()> {
        let before = loaded(cx)?;
        if let Some(complaint) =
            Tool::find("modprobe")?.args(self.written.split_whitespace()).run(cx)?.complaint()
        {
            return Err(Error::Execution(format!("Error loading module {}: {complaint}", self.written)));
        }
        affected.extend(&loaded(cx)? - &before);
        if persist && self.persist(cx)? {
            affected.insert(self.name.clone());
        }
        Ok(())
    }

    fn unload(
        &self,
        cx: &mut Context,
        persist: bool,
        comment: bool,
        affected: &mut BTreeSet<String>,
    ) -> Result<()> {
        let before = loaded(cx)?;
        if before.contains(&self.name) || !(persist && self.is_among(&persisted(cx)?)) {
            if let Some(complaint) = Tool::find("rmmod")?.args([&self.name]).run(cx)?.complaint() {
                return Err(Error::Execution(format!("Error removing module {}: {complaint}", self.written)));
            }
            affected.extend(&before - &loaded(cx)?);
        }
        if persist && self.forget(cx, comment)? {
            affected.insert(self.name.clone());
        }
        Ok(())
    }

    fn is_among(&self, names: &BTreeSet<String>) -> bool {
        names.iter().any(|name| name.replace('-', "_") == self.name)
    }

    fn is_on(&self, line: &[u8]) -> bool {
        listed_name(line).is_some_and(|name| name.replace('-', "_") == self.name)
    }

    /// Prefers to bring back a line that was made a comment.
    fn persist(&self, cx: &Context) -> Result<bool> {
        // systemd would take the parameters for part of the name.
        let ours =
            if has_systemd(cx) { self.written.split(' ').next().unwrap_or_default() } else { &self.written };
        let is_comment =
            |line: &&[u8]| line.strip_prefix(b"#").is_some_and(|it| it.trim_ascii() == ours.as_bytes());
        shared::edit(config(cx), |old| {
            let mut lines: Vec<_> = shared::lines(old.unwrap_or_default()).collect();
            if lines.iter().any(|line| self.is_on(line)) {
                return Ok(lines.concat());
            }
            if let Some(at) = lines.iter().position(is_comment) {
                lines[at] = lines[at][1..].trim_ascii_start();
                return Ok(lines.concat());
            }
            let mut new = lines.concat();
            push_line(&mut new, ours.as_bytes());
            Ok(new)
        })
    }

    fn forget(&self, cx: &Context, comment: bool) -> Result<bool> {
        let edited = |line: &[u8]| match self.is_on(line) {
            true if comment => [b"#", line].concat(),
            true => Vec::new(),
            false => line.into(),
        };
        shared::edit(config(cx), |old| Ok(shared::lines(old.unwrap_or_default()).flat_map(edited).collect()))
    }
}

impl FromValue for Module {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let line = Line::from_value(value)?;
        let words: Vec<_> = line.split_whitespace().collect();
        let is_name = |name: &&&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let name = words.first().filter(is_name).filter(|_| !words.iter().any(|word| word.starts_with('-')));
        let name = name.ok_or("that of a kernel module, such as br_netfilter")?.replace('-', "_");
        Ok(Self { written: words.join(" "), name })
    }
}

fn loaded(cx: &mut Context) -> Result<BTreeSet<String>> {
    Ok(lsmod(cx)?.iter().filter_map(|module| module.get_str("module")).map(Value::to_string).collect())
}

fn persisted(cx: &Context) -> Result<BTreeSet<String>> {
    Ok(shared::lines(&shared::read(config(cx))?.unwrap_or_default()).filter_map(listed_name).collect())
}

fn listed_name(line: &[u8]) -> Option<String> {
    let line = String::from_utf8_lossy(line);
    line.split_whitespace().next().filter(|name| !name.starts_with(['#', ';'])).map(String::from)
}

fn has_systemd(cx: &Context) -> bool {
    cx.host.grains().get_str("systemd").is_some()
}

fn config(cx: &Context) -> &'static str {
    if has_systemd(cx) { "/etc/modules-load.d/salt_managed.conf" } else { "/etc/modules" }
}

fn folder() -> Result<PathBuf> {
    let system = nix::sys::utsname::uname().map_err(std::io::Error::from)?;
    Ok(PathBuf::from("/lib/modules").join(system.release()))
}

fn built_in() -> Result<BTreeSet<String>> {
    let list = shared::read(folder()?.join("modules.builtin"))?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&list).lines().filter_map(name_of_file).collect())
}

/// The file may be compressed, as in `kvm-amd.ko.zst`.
fn name_of_file(path: &str) -> Option<String> {
    let (name, rest) = path.rsplit('/').next()?.split_once(".ko")?;
    (rest.is_empty() || rest.starts_with('.')).then(|| name.replace('-', "_"))
}
