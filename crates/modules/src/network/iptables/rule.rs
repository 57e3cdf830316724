//! Makes a rule's text from keywords, in Salt's order, since a match or a target must come before its options.

use brine_value::{Map, Value};

use super::program::Chain;
use crate::cmd::execute::split_words;
use crate::error::{Error, Result};
use crate::function::FromValue;

pub const NO_PROTOCOL: &str = "Error: protocol must be specified";

/// These belong to the state.
const NO_OPTIONS: [&str; 8] = ["name", "state", "fun", "order", "chain", "save", "table", "require"];

/// The jump, and the options of targets.
const TARGET_OPTIONS: &str = "j jump add-set and-mark and-tos checksum-fill clamp-mss-to-pmtu clustermac ctevents \
    ctmask del-set ecn-tcp-remove exist expevents gateway hash-init hashmode helper label local-node \
    log-ip-options log-level log-prefix log-tcp-options log-tcp-sequence log-uid map-set mask mss new nfmask \
    nflog-group nflog-prefix nflog-range nflog-size nflog-threshold nodst notrack on-ip on-port or-mark or-tos \
    persistent queue-balance queue-bypass queue-num random random-fully rateest-ewmalog rateest-interval \
    rateest-name reject-with restore restore-mark sack-perm save-mark selctx set-class set-dscp set-dscp-class \
    set-mark set-mss set-tos set-xmark strip-options timeout timestamp to to-destination to-ports to-source \
    total-nodes tproxy-mark ttl-dec ttl-inc ttl-set type ulog-cprange ulog-nlgroup ulog-prefix ulog-qthreshold \
    wscale xor-mark xor-tos zone zone-orig zone-reply dst-pfx hl-dec hl-inc hl-set hmark-dport-mask \
    hmark-dst-prefix hmark-mod hmark-offset hmark-proto-mask hmark-rnd hmark-spi-mask hmark-sport-mask \
    hmark-src-prefix hmark-tuple led-always-blink led-delay led-trigger-id queue-cpu-fanout src-pfx to-port addr \
    and-mask delude honeypot or-mask prefix reset reuse set-mac shift static tarpit tname ttl";

/// Whether an option's value is any one text, even one that looks like an option.
pub fn is_free_text(option: &str) -> bool {
    matches!(option, "comment" | "log-prefix" | "nflog-prefix" | "ulog-prefix")
}

/// `None` if there are several ports but no protocol.
pub fn build(mut keywords: Map) -> Result<Option<String>> {
    keywords
        .retain(|key, _| key.as_str().is_none_or(|it| !NO_OPTIONS.contains(&it) && !it.starts_with("__")));
    let is_policy = keywords.get_str("match").and_then(Value::as_str) == Some("policy");
    let mut rule = Builder { keywords, parts: Vec::new() };
    rule.rename("target", "jump");
    if !is_policy {
        rule.rename("proto", "protocol");
    }
    let has_protocol = rule.has("protocol");
    if !has_protocol && (rule.has("dports") || rule.has("sports")) {
        return Ok(None);
    }

    for (key, option) in [("if", "-i"), ("of", "-o"), ("protocol", "-p")] {
        rule.add(key, option)?;
    }
    for module in rule.take("match")?.join(",").split_terminator(',') {
        rule.push("match", "-m", module)?;
        if matches!(module.trim(), "pknock" | "quota2" | "recent") {
            rule.add("name_", "--name")?;
        }
    }
    rule.add("proto", "--proto")?;
    for set in rule.take("match-set")? {
        rule.parts.push("-m set".into());
        rule.push_negatable("match-set", "--match-set", &[set])?;
    }
    rule.load("state", &["connstate"]);
    for (key, option) in [("connstate", "--state"), ("dport", "--dport"), ("sport", "--sport")] {
        rule.add(key, option)?;
    }
    rule.load("multiport", &["dports", "sports"]);
    rule.add("dports", "--dports")?;
    rule.add("sports", "--sports")?;
    rule.load("comment", &["comment"]);
    if rule.has("comment") {
        let comment = rule.take("comment")?.join(",");
        rule.parts.push(format!("--comment {}", quoted(&comment)));
    }
    // Without a value, it is the flag of the `recent` match.
    if rule.keywords.get_str("set").is_some_and(Value::is_truthy) {
        rule.add("set", "--match-set")?;
    }

    let keys: Vec<_> = rule.keywords.keys().map(Value::to_string).collect();
    for key in keys.iter().filter(|key| !TARGET_OPTIONS.split(' ').any(|known| known == *key)) {
        if key.starts_with('-') || !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(Error::Invocation(format!("'{key}' is not the name of an iptables option")));
        }
        rule.add(key, &format!("{}{key}", if key.len() == 1 { "-" } else { "--" }))?;
    }
    for key in TARGET_OPTIONS.split(' ').filter(|known| keys.iter().any(|key| key == known)) {
        let value = rule.take(key)?.join(",");
        if is_free_text(key) && (value.contains(char::is_whitespace) || value.starts_with('-')) {
            rule.parts.push(format!("--{key} {}", quoted(&value)));
        } else {
            rule.push(key, &format!("--{key}"), &value)?;
        }
    }
    Ok(Some(rule.parts.join(" ")))
}

/// As Salt prints it, spaces included.
pub fn command_line(chain: &Chain, command: &str, position: &str, rule: &str) -> String {
    let (Chain { family, table, name }, dashes) = (chain, if command.len() == 1 { "-" } else { "--" });
    format!("{} --wait -t {table} {dashes}{command} {name} {position} {rule}", family.program_path())
}

struct Builder {
    /// Those not yet used.
    keywords: Map,
    parts: Vec<String>,
}

impl Builder {
    fn has(&self, key: &str) -> bool {
        self.keywords.get_str(key).is_some()
    }

    fn rename(&mut self, alias: &str, key: &str) {
        if let Some(value) = self.keywords.remove_str(alias) {
            self.keywords.set(key, value);
        }
    }

    fn take(&mut self, key: &str) -> Result<Vec<String>> {
        let items = Option::<Vec<String>>::from_value(self.keywords.remove_str(key).unwrap_or_default());
        Ok(items
            .map_err(|expected| Error::Invocation(format!("{key} must be {expected}")))?
            .unwrap_or_default())
    }

    /// Names a match, if any of `keys` needs it.
    fn load(&mut self, module: &str, keys: &[&str]) {
        let part = format!("-m {module}");
        if keys.iter().any(|key| self.has(key)) && !self.parts.contains(&part) {
            self.parts.push(part);
        }
    }

    fn add(&mut self, key: &str, option: &str) -> Result<()> {
        if !self.has(key) {
            return Ok(());
        }
        let items = self.take(key)?;
        self.push_negatable(key, option, &items)
    }

    fn push_negatable(&mut self, key: &str, option: &str, items: &[String]) -> Result<()> {
        fn negated(item: &str) -> Option<&str> {
            let after_not = item.strip_prefix("not").filter(|it| it.starts_with(|c: char| !c.is_lowercase()));
            item.strip_prefix('!').or(after_not).map(str::trim_start)
        }
        self.parts.extend(items.iter().any(|item| negated(item).is_some()).then(|| "!".into()));
        let items: Vec<_> = items.iter().map(|item| negated(item).unwrap_or(item)).collect();
        self.push(key, option, &items.join(","))
    }

    /// A value may be several words, as for `tcp-flags`, but none of them an option.
    fn push(&mut self, key: &str, option: &str, value: &str) -> Result<()> {
        let is_option = |word: &String| {
            word.strip_prefix('-').is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        if split_words(value)?.iter().any(is_option) {
            return Err(Error::Invocation(format!("{key} must not hold an option: give each as a keyword")));
        }
        self.parts.push(if value.is_empty() { option.into() } else { format!("{option} {value}") });
        Ok(())
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
