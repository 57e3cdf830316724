//! The kernel, the init system, and the minion's own process.

use std::ffi::{CStr, OsStr};

use brine_value::{Map, Value, map};
use nix::sys::utsname::uname;
use nix::unistd::{Group, User, getegid, geteuid};

use super::Root;
use crate::cmd::which;

pub fn detect(root: &Root, grains: &mut Map) {
    if let Ok(names) = uname() {
        grains.extend(map! {
            "kernel" => lossy(names.sysname()),
            "nodename" => lossy(names.nodename()),
            "kernelrelease" => lossy(names.release()),
            "kernelversion" => lossy(names.version()),
            "cpuarch" => lossy(names.machine()),
        });
    }
    let path = lossy(std::env::var_os("PATH").unwrap_or_default());
    let (uid, gid) = (geteuid(), getegid());
    let optional = map! {
        "machine_id" => root.read("etc/machine-id").or_else(|| root.read("var/lib/dbus/machine-id")),
        "kernelparams" => root.read("proc/cmdline").map(|line| kernel_parameters(&line)),
        "systemd" => systemd(root),
        "selinux" => selinux(root),
        "cwd" => std::env::current_dir().ok().map(lossy),
        "username" => User::from_uid(uid).ok().flatten().map(|user| user.name),
        "groupname" => Group::from_gid(gid).ok().flatten().map(|group| group.name),
    };
    grains.extend(optional.into_iter().filter(|(_, value)| *value != Value::Null));
    grains.extend(map! {
        "init" => init_system(root),
        "uid" => uid.as_raw(),
        "gid" => gid.as_raw(),
        "pid" => std::process::id(),
        "shell" => which::default_shell(),
        "systempath" => path.split(':').collect::<Value>(),
        "path" => path,
        "ps" => "ps -efHww",
        "locale_info" => locale(),
        "transactional" => which::find("transactional-update").is_some(),
    });
}

fn lossy(text: impl AsRef<OsStr>) -> String {
    text.as_ref().to_string_lossy().into_owned()
}

/// Pairs of a name and its value or None.
fn kernel_parameters(line: &str) -> Value {
    let words = shlex::split(line).unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect());
    let pair = |word: &String| match word.split_once('=') {
        Some((name, value)) => vec![Some(name), Some(value)].into(),
        None => Value::from(vec![Some(word.as_str()), None]),
    };
    words.iter().map(pair).collect()
}

fn init_system(root: &Root) -> &'static str {
    if root.has("run/systemd/system") {
        return "systemd";
    }
    let command = root.read("proc/1/cmdline").unwrap_or_default();
    let named = command.split(['\0', ' ']).find_map(|word| match word.rsplit('/').next()? {
        "supervisord" => Some("supervisord"),
        "dumb-init" => Some("dumb-init"),
        "tini" => Some("tini"),
        "runit" | "my_init" => Some("runit"),
        "init" if root.has("sbin/initctl") => Some("upstart"),
        "init" if root.has("run/initctl") => Some("sysvinit"),
        _ => None,
    });
    named.unwrap_or("unknown")
}

/// The version is in the name of systemd's private library. Only `systemctl` knows the features.
fn systemd(root: &Root) -> Option<Map> {
    let multiarch = format!("usr/lib/{}-linux-gnu/systemd", std::env::consts::ARCH);
    let files = [&multiarch, "usr/lib64/systemd", "usr/lib/systemd", "lib/systemd"].into_iter();
    files.flat_map(|folder| root.list(folder)).find_map(|name| {
        let version = name.strip_prefix("libsystemd-shared-")?.split(['.', '-']).next()?;
        Some(map! { "version" => version, "features" => "" })
    })
}

fn selinux(root: &Root) -> Option<Map> {
    let mode = match root.read("sys/fs/selinux/enforce").as_deref() {
        Some("1") => "Enforcing",
        Some(_) => "Permissive",
        None => root.has("usr/sbin/selinuxenabled").then_some("Disabled")?,
    };
    Some(map! { "enabled" => mode != "Disabled", "enforced" => mode })
}

fn locale() -> Map {
    let set = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
    let (language, encoding) = locale.split_once('.').unwrap_or((&locale, "UTF-8"));
    map! {
        // Python's reading of the C locale.
        "defaultlanguage" => if matches!(language, "" | "C" | "POSIX") { "en_US" } else { language },
        "defaultencoding" => if encoding.eq_ignore_ascii_case("utf8") { "UTF-8" } else { encoding },
        "detectedencoding" => "utf-8",
        "timezone" => time_zone().unwrap_or_else(|| "unknown".to_owned()),
    }
}

/// The abbreviation in force now, such as `CEST`.
fn time_zone() -> Option<String> {
    // SAFETY: zeroes are a valid `tm`, and libc sets `tm_zone` to null or to a string that it never frees.
    unsafe {
        let mut local: libc::tm = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut local);
        (!local.tm_zone.is_null()).then(|| CStr::from_ptr(local.tm_zone).to_string_lossy().into_owned())
    }
}
