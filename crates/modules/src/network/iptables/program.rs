//! Runs `iptables` and `ip6tables`, whichever back end they have.

use std::fmt;

use brine_render::regex::{Flags, Regex};
use brine_value::{Map, Value};

use super::ruleset::Ruleset;
use crate::cmd::execute::split_words;
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::file::shared;
use crate::function::{Context, FromValue};
use crate::process::{Output, Tool};

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Family {
    V4,
    V6,
}

#[derive(Clone)]
pub struct Chain {
    pub family: Family,
    pub table: String,
    /// Empty for all of the table's chains.
    pub name: String,
}

impl Family {
    pub fn program(self) -> &'static str {
        if self == Self::V4 { "iptables" } else { "ip6tables" }
    }

    /// For messages.
    pub fn program_path(self) -> String {
        which::find(self.program()).unwrap_or_else(|| self.program().into())
    }

    pub fn running(self, cx: &Context) -> Result<Ruleset> {
        Ruleset::parse(&self.dump(cx, &[])?)
    }

    pub fn saved(self, cx: &Context, file: Option<String>) -> Result<Ruleset> {
        Ruleset::parse(&String::from_utf8_lossy(&fs_err::read(self.file(cx, file)?)?))
    }

    /// Gives what Salt's `file.write` says.
    pub fn save(self, cx: &mut Context, file: Option<String>) -> Result<String> {
        let (path, text) = (self.file(cx, file)?, self.text_to_save(cx)?);
        shared::edit(&path, |_| Ok(text.into()))?;
        Ok(format!("Wrote 1 lines to \"{path}\""))
    }

    /// Whether a save would leave the file's rules as they are.
    pub fn is_saved(self, cx: &mut Context, file: Option<String>) -> Result<bool> {
        let saved = shared::read(self.file(cx, file)?)?.unwrap_or_default();
        let running = Ruleset::parse(&self.text_to_save(cx)?)?;
        Ok(Ruleset::parse(&String::from_utf8_lossy(&saved)).is_ok_and(|saved| saved.has_rules_of(&running)))
    }

    /// The one given, or else the one from which the distribution restores the rules at boot.
    pub fn file(self, cx: &Context, given: Option<String>) -> Result<String> {
        if let Some(path) = given.filter(|path| !path.is_empty()) {
            return Ok(path);
        }
        let grains = cx.host.grains();
        let grain = |name| grains.get_str(name).and_then(Value::as_str).unwrap_or_default();
        let (ipv4, ipv6) = match grain("os_family") {
            "Debian" => ("/etc/iptables/rules.v4", "/etc/iptables/rules.v6"),
            "RedHat" => ("/etc/sysconfig/iptables", "/etc/sysconfig/ip6tables"),
            "Arch" | "Void" => ("/etc/iptables/iptables.rules", "/etc/iptables/ip6tables.rules"),
            "Alpine" => ("/etc/iptables/rules-save", "/etc/iptables/rules6-save"),
            "Gentoo" => ("/var/lib/iptables/rules-save", "/var/lib/ip6tables/rules-save"),
            _ => {
                let os = grain("os");
                return Err(Error::Execution(format!("{os} has no usual file for iptables rules: name one")));
            }
        };
        Ok(if self == Self::V4 { ipv4 } else { ipv6 }.into())
    }

    fn dump(self, cx: &Context, args: &[&str]) -> Result<String> {
        let text = Tool::find(&format!("{}-save", self.program()))?.args(args).run(cx)?.checked()?;
        // The output is cut at that size, and then loses its last line break.
        if text.len() + 1 >= cx.settings.max_output_bytes {
            return Err(Error::Execution("The rules are larger than the limit on a command's output".into()));
        }
        Ok(text)
    }

    fn text_to_save(self, cx: &mut Context) -> Result<String> {
        let invalid =
            |problem: &dyn fmt::Display| Error::Execution(format!("iptables.save_filters: {problem}"));
        let option = ["iptables.save_filters".into(), Value::List(Vec::new())];
        let patterns = Vec::<String>::from_value(cx.call("config.option", &option, &Map::new())?);
        let text = self.dump(cx, &[])?;
        let mut lines: Vec<_> = text.split('\n').collect();
        for pattern in patterns.map_err(|expected| invalid(&format!("each must be {expected}")))? {
            let filter = Regex::new(&pattern, Flags::NONE).map_err(|error| invalid(&error))?;
            lines.retain(|line| !matches!(filter.search(line), Ok(Some(_))));
        }
        Ok(lines.join("\n") + "\n")
    }
}

impl Chain {
    /// `command` is such as `-A`, and `rest` what follows the chain's name.
    pub fn run(&self, cx: &Context, command: &str, rest: &str) -> Result<Output> {
        let name = Some(&self.name).filter(|name| !name.is_empty());
        let tool = Tool::find(self.family.program())?.args(["--wait", "-t", &self.table, command]);
        tool.args(name).args(split_words(rest)?).run(cx)
    }

    pub fn has_rule(&self, cx: &Context, rule: &str) -> Result<bool> {
        match self.run(cx, "-C", rule)? {
            // The second is for a rule that could not be there, as when its target does not exist yet.
            Output { code: 1 | 2, .. } => Ok(false),
            output => output.checked().map(|_| true),
        }
    }

    /// `None` if there is no such chain.
    pub fn rule_count(&self, cx: &Context) -> Result<Option<usize>> {
        let table = Ruleset::parse(&self.family.dump(cx, &["-t", &self.table])?)?;
        let chains = table.chains.iter().filter(|chain| self.name.is_empty() || chain.name == self.name);
        Ok(chains.map(|chain| chain.rules.len()).reduce(usize::saturating_add))
    }

    /// A negative position counts from the end: -1 is that of the last rule.
    pub fn insert(&self, cx: &Context, position: i64, rule: &str) -> Result<Output> {
        let count = if position < 0 { self.rule_count(cx)?.unwrap_or(0) as i64 + 1 } else { 0 };
        self.run(cx, "-I", &format!("{} {rule}", (count + position).max(1)))
    }
}

impl FromValue for Family {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        match value.as_str() {
            Some("ipv4") => Ok(Self::V4),
            Some("ipv6") => Ok(Self::V6),
            _ => Err("ipv4 or ipv6"),
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if *self == Self::V4 { "ipv4" } else { "ipv6" })
    }
}
