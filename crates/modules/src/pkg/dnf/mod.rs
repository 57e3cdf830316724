//! Dnf or yum, and rpm, on Red Hat's systems and their kin.

pub mod groups;
pub mod inspect;
pub mod locks;
pub mod verify;
mod version;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::inventory::{Inventory, Versions};
use super::options::{Scope, Transaction};
use super::{Item, Manager, Removal, Step, grain, stamp_of, transaction, with_extension};
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::function::Context;
use crate::process::Tool;

const ARCHITECTURES: &str = "noarch x86_64 x86_64_v2 x86_64_v3 amd64 athlon geode ia32e ia64 i386 i486 i586 i686 \
    aarch64 armv5tel armv5tejl armv6l armv6hl armv7l armv7hl armv7hnl ppc ppc64 ppc64le s390 s390x riscv64";
/// The files that hold the packages, in each of rpm's formats.
const DATABASE_FILES: [&str; 4] = ["rpmdb.sqlite", "rpmdb.sqlite-wal", "Packages", "Packages.db"];
const VERSION_FORMAT: &str = "%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}";
/// The exit code of `check-update` when there are upgrades.
const HAS_UPGRADES: i32 = 100;

pub struct Dnf;

#[derive(Clone, Copy, PartialEq)]
enum Program {
    Dnf5,
    Dnf4,
    Yum,
}

/// A line of a list of packages.
struct Row {
    name: String,
    version: String,
    /// `None` for an installed package.
    repo: Option<String>,
}

impl Manager for Dnf {
    fn stamp(&self, cx: &Context) -> Result<u64> {
        let folder = match cx.packages.rpm_database.get() {
            Some(folder) => folder,
            None => {
                let folder = Tool::find("rpm")?.args(["--eval", "%{_dbpath}"]).run(cx)?.checked()?;
                cx.packages.rpm_database.get_or_init(|| folder.into())
            }
        };
        Ok(stamp_of(DATABASE_FILES.map(|file| folder.join(file))))
    }

    fn read_inventory(&self, cx: &Context) -> Result<Inventory> {
        let output =
            query(&format!("%{{NAME}} %{{ARCH}} {VERSION_FORMAT}\n"))?.args(["--all"]).run(cx)?.checked()?;
        let native = grain(cx, "osarch");
        let row = |line: &str| {
            let [name, architecture, version] = *line.split(' ').collect::<Vec<_>>() else { return None };
            Some(Row { name: qualified(name, architecture, &native), version: plain(version), repo: None })
        };
        let join =
            |(name, versions): (_, Vec<_>)| (name, Vec::from_iter(versions.into_iter().rev()).join(","));
        let installed = by_name(output.lines().filter_map(row)).into_iter().map(join).collect();
        Ok(Inventory { installed, ..Inventory::default() })
    }

    fn normalize<'a>(&self, cx: &Context, name: &'a str) -> &'a str {
        match split_architecture(name) {
            (bare, Some(architecture)) if is_native(architecture, &grain(cx, "osarch")) => bare,
            _ => name,
        }
    }

    fn compare(&self, left: &str, right: &str) -> Ordering {
        version::compare(left, right)
    }

    fn refresh(&self, cx: &Context, scope: &Scope) -> Result<()> {
        dnf(scope)?.args(["clean", "expire-cache"]).run(cx)?.checked().map(drop)
    }

    fn candidates(&self, cx: &Context, names: &[&str], scope: &Scope) -> Result<Versions> {
        let packages = by_name(list(cx, &[], names, scope)?).into_iter();
        Ok(packages.filter_map(|(name, versions)| Some((name, versions.into_iter().next()?))).collect())
    }

    fn offers(&self, cx: &Context, names: &[&str], scope: &Scope) -> Result<BTreeMap<String, Vec<String>>> {
        Ok(by_name(list(cx, &["--showduplicates"], names, scope)?))
    }

    /// Unlike `list --upgrades`, `check-update` leaves out what is held.
    fn upgrades(&self, cx: &Context, how: &Transaction) -> Result<Versions> {
        let output = dnf(&how.scope)?.args(["check-update"]).args(&how.upgrade_options).run(cx)?;
        if let Some(complaint) = output.complaint().filter(|_| output.code != HAS_UPGRADES) {
            return Err(Error::Execution(format!("Failed to get upgrades: {complaint}")));
        }
        let upgrades = output.stdout.split("Obsoleting ").next().unwrap_or_default();
        Ok(rows(cx, upgrades).into_iter().map(|row| (row.name, row.version)).collect())
    }

    fn version_of_file(&self, cx: &Context, path: &Path) -> Result<String> {
        let query = query(VERSION_FORMAT)?.args(["--nomanifest", "--package"]);
        Ok(plain(&query.operands([path.to_string_lossy()]).run(cx)?.checked()?))
    }

    fn install(&self, cx: &Context, items: &[Item], how: &Transaction) -> Result<()> {
        let (program, copies) = (program()?, tempfile::Builder::new().prefix("brine-packages-").tempdir()?);
        let mut commands = BTreeMap::<_, Vec<_>>::new();
        for (number, item) in items.iter().enumerate() {
            let verb = match item.step {
                Step::Reinstall => "reinstall",
                // Dnf's `install` goes down as well as up. Kernels are installed side by side.
                Step::Downgrade if program == Program::Yum && !item.name.starts_with("kernel") => "downgrade",
                Step::Downgrade | Step::Install => "install",
            };
            commands.entry(verb).or_default().push(match &item.file {
                Some(file) => with_extension(file, "rpm", copies.path(), number)?,
                None => specification(item.name, item.version.as_deref()),
            });
        }
        commands.into_iter().try_for_each(|(verb, operands)| {
            let options: &[_] = match (program, verb) {
                (Program::Yum, _) => &["--setopt=skip_missing_names_on_install=False"],
                (_, "install") => &["--best", "--allowerasing"],
                _ => &[],
            };
            transact(cx, verb, options, &operands, how)
        })
    }

    fn upgrade(&self, cx: &Context, names: &[String], how: &Transaction) -> Result<()> {
        let verb = if how.minimal { "upgrade-minimal" } else { "upgrade" };
        transact(cx, verb, &super::strings(&how.upgrade_options), names, how)
    }

    fn remove(&self, cx: &Context, targets: &[Removal], _: bool, how: &Transaction) -> Result<()> {
        // A bare name would take the package's other architectures with it.
        let installed = query("%{NAME} %{ARCH}\n")?.args(["--all"]).run(cx)?.checked()?;
        let native = grain(cx, "osarch");
        let mut operands = BTreeSet::new();
        for (name, architecture) in installed.lines().filter_map(|line| line.split_once(' ')) {
            let known_as = qualified(name, architecture, &native);
            for Removal { version, .. } in targets.iter().filter(|target| target.name == known_as) {
                operands.insert(specification(&format!("{name}.{architecture}"), version.as_deref()));
            }
        }
        if operands.is_empty() { Ok(()) } else { transact(cx, "remove", &[], &Vec::from_iter(operands), how) }
    }

    fn held(&self, _: &mut Context, names: &[&str]) -> Result<BTreeSet<String>> {
        let locks = locks::read()?;
        let is_held = |name: &&&str| locks.iter().any(|(locked, _)| locked == split_architecture(name).0);
        Ok(names.iter().filter(is_held).map(|&name| name.into()).collect())
    }

    fn set_held(&self, cx: &Context, names: &[&str], is_held: bool) -> Result<()> {
        locks::set(cx, names, is_held)
    }
}

/// Whether there are upgrades is `Some(true)` or `None`, as in Salt, and an error is `Some(false)`.
pub(super) fn refresh_db(cx: &Context, scope: &Scope, check_update: bool) -> Result<Option<bool>> {
    Dnf.refresh(cx, scope)?;
    if !check_update {
        return Ok(Some(true));
    }
    let output = dnf(scope)?.args(["check-update"]).run(cx)?;
    Ok((!output.is_success).then_some(output.code == HAS_UPGRADES))
}

pub fn unneeded(cx: &Context) -> Result<Vec<String>> {
    if program()? == Program::Yum {
        return Err(Error::Execution("pkg.autoremove is available only with apt or dnf".into()));
    }
    Ok(list(cx, &["--autoremove"], &[], &Scope::default())?.into_iter().map(|row| row.name).collect())
}

pub fn enable_copr(cx: &Context, project: &str) -> Result<()> {
    dnf(&Scope::default())?.args(["copr", "enable", project]).run(cx)?.checked().map(drop)
}

pub fn split_architecture(name: &str) -> (&str, Option<&str>) {
    match name.rsplit_once('.') {
        Some((bare, suffix)) if ARCHITECTURES.split(' ').any(|it| it == suffix) => (bare, Some(suffix)),
        _ => (name, None),
    }
}

fn is_native(architecture: &str, native: &str) -> bool {
    let kinds: [fn(&str) -> bool; 3] = [
        |it| it.starts_with("x86_64"),
        |it| it.starts_with('i') && it.ends_with("86"),
        |it| it.starts_with("armv"),
    ];
    ["noarch", native].contains(&architecture) || kinds.iter().any(|is| is(architecture) && is(native))
}

/// A package of a foreign architecture is named `name.architecture`.
fn qualified(name: &str, architecture: &str, native: &str) -> String {
    if is_native(architecture, native) { name.to_owned() } else { format!("{name}.{architecture}") }
}

fn plain(version: &str) -> String {
    version.strip_prefix("0:").unwrap_or(version).to_owned()
}

/// `name[-version][.architecture]`.
fn specification(name: &str, version: Option<&str>) -> String {
    match (split_architecture(name), version) {
        (_, None) => name.to_owned(),
        ((bare, None), Some(version)) => format!("{bare}-{version}"),
        ((bare, Some(architecture)), Some(version)) => format!("{bare}-{version}.{architecture}"),
    }
}

fn program() -> Result<Program> {
    let mut programs = [Program::Dnf5, Program::Dnf4, Program::Yum].into_iter();
    let found = programs.find(|program| which::find(program.name()).is_some());
    found.ok_or_else(|| Error::Execution("Neither dnf nor yum can be found".into()))
}

impl Program {
    fn name(self) -> &'static str {
        match self {
            Self::Dnf5 => "dnf5",
            Self::Dnf4 => "dnf",
            Self::Yum => "yum",
        }
    }
}

/// Its operands are names that were checked, as dnf5 takes no `--` before them.
fn dnf(scope: &Scope) -> Result<Tool> {
    Ok(Tool::find(program()?.name())?.args(["--quiet", "--assumeyes"]).args(&scope.dnf_options))
}

fn query(format: &str) -> Result<Tool> {
    Ok(Tool::find("rpm")?.args(["--query", "--nodigest", "--nosignature", "--queryformat", format]))
}

fn transact(
    cx: &Context,
    verb: &str,
    options: &[&str],
    operands: &[String],
    how: &Transaction,
) -> Result<()> {
    let tool = dnf(&how.scope)?.args(how.skip_verify.then_some("--nogpgcheck")).args([verb]).args(options);
    let tool = tool.args(how.download_only.then_some("--downloadonly")).args(operands);
    transaction(cx, tool, how)?.run(cx)?.checked().map(drop)
}

fn list(cx: &Context, options: &[&str], names: &[&str], scope: &Scope) -> Result<Vec<Row>> {
    // Without `all`, dnf would read a package named `updates` or `recent` as what to list.
    let all = match program()? {
        Program::Dnf4 if !options.contains(&"--autoremove") => Some("all"),
        Program::Yum => Some("all"),
        _ => None,
    };
    let output = dnf(scope)?.args(["list"]).args(options).args(all).args(names).run(cx)?;
    if output.stderr.to_lowercase().contains("no matching packages") {
        return Ok(Vec::new());
    }
    Ok(rows(cx, &output.checked()?))
}

/// A row is three words, which yum spreads over several lines if the first is long.
fn rows(cx: &Context, output: &str) -> Vec<Row> {
    let (native, mut rows, mut words, mut is_installed) =
        (grain(cx, "osarch"), Vec::new(), Vec::new(), false);
    for line in output.lines() {
        if line.to_lowercase().ends_with(" packages") {
            is_installed = line.starts_with("Installed");
        }
        if !line.starts_with(' ') {
            words.clear();
        }
        words.extend(line.split_whitespace());
        if let [package, version, repo] = *words
            && let (name, Some(architecture)) = split_architecture(package)
        {
            let (name, repo) =
                (qualified(name, architecture, &native), (!is_installed).then(|| repo.to_owned()));
            rows.push(Row { name, version: plain(version), repo });
            words.clear();
        }
    }
    rows
}

/// Each name's versions, highest first.
fn by_name(rows: impl IntoIterator<Item = Row>) -> BTreeMap<String, Vec<String>> {
    let mut packages = BTreeMap::<_, Vec<_>>::new();
    rows.into_iter().for_each(|row| packages.entry(row.name).or_default().push(row.version));
    for versions in packages.values_mut() {
        versions.sort_by(|left, right| version::compare(right, left));
        versions.dedup();
    }
    packages
}
