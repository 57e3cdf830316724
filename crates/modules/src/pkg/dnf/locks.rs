//! Versionlock, which is a plugin of dnf 4 and yum, and a part of dnf 5. Its list is read without starting either.

use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::{Program, dnf, program, split_architecture};
use crate::error::{Error, Result};
use crate::file::shared;
use crate::function::Context;
use crate::pkg::options::Scope;
use crate::pkg::repo::fields::Syntax;

const DNF5_LOCKS: &str = "/etc/dnf/versionlock.toml";

pub fn require_plugin() -> Result<()> {
    match plugin()? {
        Some((package, config)) if !Path::new(config).exists() => {
            Err(Error::Invocation(format!("Cannot proceed, {package} is not installed.")))
        }
        _ => Ok(()),
    }
}

/// Each locked package's name, and its lock.
pub fn read() -> Result<Vec<(String, String)>> {
    let Some((_, config)) = plugin()? else { return parse_toml(&text(DNF5_LOCKS)?) };
    let Some(list) = Syntax::Ini.get(text(config)?.as_bytes(), "locklist") else { return Ok(Vec::new()) };
    let list = text(list.strip_prefix("file://").unwrap_or(&list))?;
    // A `!` excludes one version, and holds nothing.
    let locks = list.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', '!']));
    Ok(locks.map(|lock| (locked_name(lock).to_owned(), lock.to_owned())).collect())
}

pub fn set(cx: &Context, names: &[&str], is_held: bool) -> Result<()> {
    let mut operands: Vec<_> = names.iter().map(|name| split_architecture(name).0.to_owned()).collect();
    if !is_held && program()? == Program::Yum {
        operands =
            read()?.into_iter().filter(|(name, _)| operands.contains(name)).map(|(_, lock)| lock).collect();
    }
    let command = dnf(&Scope::default())?.args(["versionlock", if is_held { "add" } else { "delete" }]);
    command.args(operands).run(cx)?.checked().map(drop)
}

/// Its package, and its config file.
fn plugin() -> Result<Option<(&'static str, &'static str)>> {
    Ok(match program()? {
        Program::Dnf5 => None,
        Program::Dnf4 => Some(("python3-dnf-plugin-versionlock", "/etc/dnf/plugins/versionlock.conf")),
        Program::Yum => Some(("yum-plugin-versionlock", "/etc/yum/pluginconf.d/versionlock.conf")),
    })
}

fn text(path: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(&shared::read(path)?.unwrap_or_default()).into_owned())
}

/// Dnf writes `name-0:1.2-3.*`, yum `0:name-1.2-3.*`, and people also `name-1.2*`.
fn locked_name(lock: &str) -> &str {
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let name = match lock.split_once(':') {
        Some((epoch, rest)) if is_number(epoch) => rest.rsplitn(3, '-').last(),
        Some((start, _)) => start.rsplitn(2, '-').last(),
        None => {
            let starts_version = |at: &usize| lock[at + 1..].starts_with(|c: char| c.is_ascii_digit());
            let count = if lock.ends_with(".*") { 2 } else { 1 };
            let dashes = lock.rmatch_indices('-').map(|(at, _)| at).take(count);
            dashes.take_while(starts_version).last().map(|at| &lock[..at])
        }
    };
    name.unwrap_or(lock)
}

/// A lock is a package with the condition that its version equals one.
fn parse_toml(text: &str) -> Result<Vec<(String, String)>> {
    fn field<'a>(table: &'a DeValue, key: &str) -> Option<&'a str> {
        table.get(key)?.get_ref().as_str()
    }
    fn tables<'a>(table: &'a DeValue<'a>, key: &str) -> impl Iterator<Item = &'a DeValue<'a>> {
        table.get(key).and_then(|it| it.get_ref().as_array()).into_iter().flatten().map(|it| it.get_ref())
    }
    let file = DeTable::parse(text)
        .map_err(|error| Error::Execution(format!("{DNF5_LOCKS}: {}", error.message())))?;
    let file = DeValue::Table(file.into_inner());
    let lock = |package| {
        let is_lock = |it: &&DeValue| field(it, "key") == Some("evr") && field(it, "comparator") == Some("=");
        let (name, version) =
            (field(package, "name")?, field(tables(package, "conditions").find(is_lock)?, "value")?);
        let epoch = if version.contains(':') { "" } else { "0:" };
        Some((name.to_owned(), format!("{name}-{epoch}{version}.*")))
    };
    Ok(tables(&file, "packages").filter_map(lock).collect())
}
