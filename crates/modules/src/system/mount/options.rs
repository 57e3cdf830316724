//! Whether a mount has the options that were asked for. The kernel leaves out some, and respells others.

use std::path::PathBuf;

use brine_value::{Map, Value};
use nix::unistd::{SysconfVar, sysconf};

use super::Mount;
use super::{Field, escape, unescape};
use crate::error::Result;
use crate::file::access::Owner;
use crate::file::shared::{self, push_line};
use crate::function::{Context, FromValue, argument_group};

/// Options that never reach the kernel, or that it does not list. So are those that start with `x-`.
const INVISIBLE: &str = "_netdev actimeo auto backup-volfile-servers bg bind comment credentials defaults \
    delay_connect direct-io-mode fg group intr loop noauto nobootwait nofail nointr nonempty nouser owner pass \
    password password2 port private rbind reconnect remount retry rprivate rshared rslave secret secretfile shared \
    slave soft transform_symlinks users";
/// What the kernel always lists, each with the option that means its absence.
const FLAGS: [(&str, &str); 7] = [
    ("ro", "rw"),
    ("noexec", "exec"),
    ("nosuid", "suid"),
    ("nodev", "dev"),
    ("sync", "async"),
    ("noatime", "atime"),
    ("nodiratime", "diratime"),
];

/// A list, or a text with commas between them.
#[derive(Clone)]
pub struct Options(pub Vec<String>);

argument_group!(
    /// The user's own knowledge of what the kernel lists.
    pub struct Hints {
        extra_mount_invisible_options: Option<Options>,
        extra_mount_invisible_keys: Option<Options>,
        extra_mount_ignore_fs_keys: Option<Map>,
        extra_mount_translate_options: Option<Map>,
        hidden_opts: Option<Options>,
    }
);

impl Options {
    pub fn is_bind(&self) -> bool {
        self.0.iter().any(|option| option == "bind" || option == "rbind")
    }
}

impl FromValue for Options {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let texts = if value.is_truthy() { Vec::<Field>::from_value(value)? } else { Vec::new() };
        let options: Vec<_> = texts
            .iter()
            .flat_map(|text| text.split(','))
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .collect();
        Ok(Self(
            if options.is_empty() { vec!["defaults"] } else { options }
                .into_iter()
                .map(String::from)
                .collect(),
        ))
    }
}

impl Hints {
    /// Those that the kernel may list, in its spelling. No password is among them.
    pub fn visible<'a>(&self, options: impl IntoIterator<Item = &'a str>, fstype: &str) -> Vec<String> {
        let of_type = self.extra_mount_ignore_fs_keys.as_ref().and_then(|types| types.get_str(fstype));
        let of_type = of_type.and_then(|keys| Options::from_value(keys.clone()).ok());
        let hidden = [
            &self.extra_mount_invisible_options,
            &self.extra_mount_invisible_keys,
            &self.hidden_opts,
            &of_type,
        ];
        let is_visible = |option: &&str| {
            let mut hidden = hidden
                .iter()
                .copied()
                .flatten()
                .flat_map(|it| &it.0)
                .map(String::as_str)
                .chain(INVISIBLE.split(' '));
            !hidden.any(|it| it == *option || it == key(option))
                && !option.to_lowercase().starts_with("x-")
                && *option != "user"
                && (fstype, key(option)) != ("ramfs", "size")
        };
        let respell =
            |option| match self.extra_mount_translate_options.as_ref().and_then(|it| it.get_str(option)) {
                Some(translated) => translated.to_string(),
                None => respell(option, fstype),
            };
        options.into_iter().filter(is_visible).map(respell).collect()
    }
}

/// The options that call for a remount: `wanted` ones that it lacks, and `earlier` ones that it should lose.
/// `applied` are those that it was last mounted with, which count unless the kernel plainly says otherwise.
pub fn differences(mount: &Mount, wanted: &[String], applied: &[String], earlier: &[String]) -> Vec<String> {
    let is_listed = |option: &str| mount.options.iter().chain(&mount.super_options).any(|it| it == option);
    let lacks = |option: &&String| match FLAGS.iter().find(|(_, opposite)| opposite == option) {
        Some((flag, _)) => is_listed(flag),
        None if FLAGS.iter().any(|(flag, _)| flag == option) => !is_listed(option),
        None if key(option) == "size" && option.ends_with('k') && has_key(mount, "size") => {
            !is_listed(option)
        }
        // `vers=4` is met by any minor version.
        None if key(option) == "vers" && mount.super_options.iter().any(|it| it.starts_with(*option)) => {
            false
        }
        None => !is_listed(option) && !is_default(mount, option) && !applied.contains(option),
    };
    let is_dropped = |option: &&String| {
        is_listed(option)
            && !["rw", "relatime"].contains(&option.as_str())
            && wanted.iter().all(|it| key(it) != key(option))
    };
    let mut all: Vec<_> =
        wanted.iter().filter(lacks).chain(earlier.iter().filter(is_dropped)).cloned().collect();
    all.sort();
    all.dedup();
    all
}

fn has_key(mount: &Mount, wanted: &str) -> bool {
    mount.super_options.iter().any(|option| key(option) == wanted)
}

/// tmpfs does not list these.
fn is_default(mount: &Mount, option: &str) -> bool {
    mount.kind == "tmpfs"
        && ["uid=0", "gid=0", "mode=1777", "size=50%"].contains(&option)
        && !has_key(mount, key(option))
}

fn key(option: &str) -> &str {
    option.split('=').next().unwrap_or(option)
}

fn respell(option: &str, fstype: &str) -> String {
    let id = |owner: Owner| owner.id.map_or(option.into(), |id| format!("{}={id}", key(option)));
    match option.split_once('=') {
        None if option == "tcp" || option == "udp" => format!("proto={option}"),
        Some(("uid", name)) => id(Owner::user(name.into())),
        Some(("gid", name)) => id(Owner::group(name.into())),
        Some(("user", name)) if fstype == "cifs" => format!("username={name}"),
        Some(("nfsvers", version)) => format!("vers={version}"),
        Some(("mode", mode)) => format!("mode={:0>3}", mode.trim_start_matches('0')),
        Some(("size", size)) => kibibytes(size).map_or(option.into(), |size| format!("size={size}k")),
        _ => option.into(),
    }
}

/// Rounded up to whole pages.
fn kibibytes(size: &str) -> Option<u64> {
    let power = "kmgt".find(size.chars().last()?.to_ascii_lowercase()).map_or(0, |at| at + 1);
    let bytes = size[..size.len() - power.min(1)].parse::<u64>().ok()?.checked_mul(1 << (10 * power))?;
    let page = sysconf(SysconfVar::PAGE_SIZE).ok()??.try_into().ok()?;
    Some(bytes.checked_next_multiple_of(page)? / 1024)
}

/// A line for each folder, with the visible options that it was last mounted with.
fn memory(cx: &Context) -> PathBuf {
    cx.settings.cache_dir.join("mount_options")
}

pub fn recall(cx: &Context, name: &str) -> Result<Vec<String>> {
    let (file, start) = (shared::read(memory(cx))?.unwrap_or_default(), format!("{} ", escape(name)));
    let file = String::from_utf8_lossy(&file);
    let options = file.lines().find_map(|line| line.strip_prefix(&start)).unwrap_or_default();
    Ok(options.split_terminator(',').map(unescape).collect())
}

/// With no options, forgets the folder.
pub fn remember(cx: &Context, name: &str, options: &[String]) -> Result<()> {
    let start = format!("{} ", escape(name));
    let change = |old: Option<&[u8]>| {
        let others =
            shared::lines(old.unwrap_or_default()).filter(|line| !line.starts_with(start.as_bytes()));
        let mut new = others.flatten().copied().collect();
        if !options.is_empty() {
            push_line(&mut new, format!("{start}{}", escape(&options.join(","))).as_bytes());
        }
        Ok(new)
    };
    shared::edit(memory(cx), change).map(drop)
}
