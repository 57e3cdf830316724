//! `mount`: file systems and swap, now and in `/etc/fstab`.

mod active;
mod fstab;
pub mod functions;
pub mod listed;
pub mod mounted;
mod options;
pub mod swap;
pub mod unmounted;

use std::fmt;
use std::path::Path;

use brine_value::Value;

use crate::error::Result;
use crate::file::access::Access;
use crate::file::tree;
use crate::function::{Context, FromValue, Line};
use crate::monitoring::readers::filesystems::{Mount, unescape};
use crate::process::Tool;

/// A device, a folder, a type or a list of options. `mount` cannot take it for one of its own options.
#[derive(Clone, PartialEq)]
pub struct Field(String);

/// One call of `mount`.
struct Mounting<'a> {
    name: &'a str,
    device: &'a str,
    fstype: &'a str,
    options: &'a [String],
    user: Option<&'a str>,
}

impl Mounting<'_> {
    /// Gives the complaint, if it failed.
    fn mount(&self, cx: &Context) -> Result<Option<String>> {
        self.run(cx, None)
    }

    fn remount(&self, cx: &Context) -> Result<Option<String>> {
        self.run(cx, Some("remount"))
    }

    fn run(&self, cx: &Context, further: Option<&str>) -> Result<Option<String>> {
        let options: Vec<_> = self.options.iter().map(String::as_str).chain(further).collect();
        let flags = [("-o", &*options.join(",")), ("-t", self.fstype)];
        let flags =
            flags.iter().filter(|(_, value)| !value.is_empty()).flat_map(|(flag, value)| [flag, value]);
        let mount = Tool::find("mount")?.run_as(self.user)?.args(flags);
        Ok(mount.operands([self.device, self.name]).run(cx)?.complaint())
    }
}

/// Mounts what `fstab` has for a folder, and gives the complaint if that failed.
fn mount_listed(cx: &Context, name: &str, fstab: &str, user: Option<&str>) -> Result<Option<String>> {
    let other_file = (fstab != fstab::PATH).then_some(["--fstab", fstab]).into_iter().flatten();
    Ok(Tool::find("mount")?.run_as(user)?.args(other_file).operands([name]).run(cx)?.complaint())
}

/// Gives the complaint, if it failed.
fn unmount(cx: &Context, name: &str, user: Option<&str>, is_lazy: bool) -> Result<Option<String>> {
    Ok(Tool::find("umount")?
        .run_as(user)?
        .args(is_lazy.then_some("-l"))
        .operands([name])
        .run(cx)?
        .complaint())
}

fn make_folder(name: &str, user: Option<&str>) -> Result<()> {
    tree::make_folders(Path::new(name), &Access::new(user.map(Value::from), None, None))
}

/// As the kernel's tables and `fstab` have it.
fn escape(text: &str) -> String {
    text.replace(' ', r"\040").replace('\t', r"\011").replace('\n', r"\012")
}

impl Field {
    /// Without a slash at its end.
    fn folder(&self) -> &str {
        Some(self.0.trim_end_matches('/')).filter(|it| !it.is_empty()).unwrap_or("/")
    }
}

impl FromValue for Field {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        // Salt needs a space written as `\ ` or `\040`.
        let text = unescape(&Line::from_value(value)?.replace(r"\ ", " "));
        let is_valid = !text.is_empty() && !text.starts_with(['-', '#']);
        is_valid.then_some(Self(text)).ok_or("text that is not empty and starts with neither '-' nor '#'")
    }
}

impl std::ops::Deref for Field {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Field {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
