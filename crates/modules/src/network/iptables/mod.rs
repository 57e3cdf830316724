//! `iptables`: the packet filter, for IPv4 and IPv6.

mod program;
mod rule;
mod rule_state;
mod ruleset;
pub mod states;

use brine_value::{Map, Value};

use self::program::{Chain, Family};
use crate::error::Result;
use crate::function::{Context, FromValue, Keywords, Word, functions};
use crate::process::{Output, Tool};

/// Salt returns these complaints, and does not raise them.
macro_rules! required {
    ($value:expr, $what:literal) => {
        match $value {
            Some(value) => value,
            None => return Ok(concat!("Error: ", $what, " needs to be specified").into()),
        }
    };
}

functions!(
    /// Gives the program's version.
    ///
    /// CLI Example: `salt '*' iptables.version`
    #[function("iptables.version", Reads)]
    fn version(cx: &mut Context, #[default_to("ipv4")] family: Family) -> Result<Option<String>> {
        let printed = Tool::find(family.program())?.args(["--version"]).run(cx)?.checked()?;
        Ok(printed.split_whitespace().nth(1).map(str::to_owned))
    }

    /// Makes a rule from keywords, which are iptables' long options. `if` and `of` are the interfaces, and
    /// `connstate` is `--state`. A leading `!` or `not` negates a value. `full` gives the whole command.
    ///
    /// CLI Example: `salt '*' iptables.build_rule protocol=tcp dport=22 connstate=NEW jump=ACCEPT`
    #[function("iptables.build_rule", Reads)]
    fn build_rule(
        _: &mut Context,
        #[default_to("filter")] table: Optional<Word>,
        chain: Optional<Word>,
        command: Optional<Word>,
        #[default_to("")] position: String,
        full: Option<bool>,
        #[default_to("ipv4")] family: Family,
        keywords: Keywords,
    ) -> Result<String> {
        let Some(rule) = rule::build(keywords.0)? else { return Ok(rule::NO_PROTOCOL.into()) };
        if full != Some(true) {
            return Ok(rule);
        }
        let chain = Chain::new(family, required!(table.0, "Table"), required!(chain.0, "Chain"));
        Ok(rule::command_line(&chain, &required!(command.0, "Command"), &position, &rule))
    }

    /// Gives the running rules, by table and chain.
    ///
    /// CLI Example: `salt '*' iptables.get_rules family=ipv6`
    #[function("iptables.get_rules", Reads)]
    fn get_rules(cx: &mut Context, #[default_to("ipv4")] family: Family) -> Result<Map> {
        family.running(cx)?.describe()
    }

    /// Gives the rules in a file, by default the one that `iptables.save` writes.
    ///
    /// CLI Example: `salt '*' iptables.get_saved_rules`
    #[function("iptables.get_saved_rules", Reads)]
    fn get_saved_rules(
        cx: &mut Context,
        conf_file: Option<String>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Map> {
        family.saved(cx, conf_file)?.describe()
    }

    /// Gives a chain's running policy.
    ///
    /// CLI Example: `salt '*' iptables.get_policy filter INPUT`
    #[function("iptables.get_policy", Reads)]
    fn get_policy(
        cx: &mut Context,
        #[default_to("filter")] table: Word,
        chain: Optional<Word>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Value> {
        let name = required!(chain.0, "Chain");
        Ok(family.running(cx)?.policy(&table, &name).into())
    }

    /// Gives a chain's saved policy.
    ///
    /// CLI Example: `salt '*' iptables.get_saved_policy filter INPUT`
    #[function("iptables.get_saved_policy", Reads)]
    fn get_saved_policy(
        cx: &mut Context,
        #[default_to("filter")] table: Word,
        chain: Optional<Word>,
        conf_file: Option<String>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Value> {
        let name = required!(chain.0, "Chain");
        Ok(family.saved(cx, conf_file)?.policy(&table, &name).into())
    }

    /// Sets a chain's policy. Gives an empty text, or what went wrong.
    ///
    /// CLI Example: `salt '*' iptables.set_policy filter FORWARD DROP`
    #[function("iptables.set_policy", Changes)]
    fn set_policy(
        cx: &mut Context,
        #[default_to("filter")] table: Word,
        chain: Optional<Word>,
        policy: Optional<Word>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Value> {
        let chain = Chain::new(family, table, required!(chain.0, "Chain"));
        let output = chain.run(cx, "-P", &required!(policy.0, "Policy"))?;
        Ok(complaint_or(cx, output, ""))
    }

    /// Writes the running rules to a file, by default the one that the distribution restores at boot. Lines that
    /// match a regular expression in the setting `iptables.save_filters` are left out.
    ///
    /// CLI Example: `salt '*' iptables.save`
    #[function("iptables.save", Changes)]
    fn save(
        cx: &mut Context,
        filename: Option<String>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<String> {
        family.save(cx, filename)
    }

    /// Says whether a chain has a rule.
    ///
    /// CLI Example: `salt '*' iptables.check filter INPUT rule='-p tcp --dport 22 -j ACCEPT'`
    #[function("iptables.check", Reads)]
    fn check(
        cx: &mut Context,
        #[default_to("filter")] table: Word,
        chain: Optional<Word>,
        rule: Optional<String>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Value> {
        let chain = Chain::new(family, table, required!(chain.0, "Chain"));
        let is_there = chain.has_rule(cx, &required!(rule.0, "Rule"))?;
        cx.retcode = (!is_there).into();
        Ok(is_there.into())
    }

    /// Says whether a table has a chain.
    ///
    /// CLI Example: `salt '*' iptables.check_chain filter INPUT`
    #[function("iptables.check_chain", Reads)]
    fn check_chain(
        cx: &mut Context,
        #[default_to("filter")] table: Word,
        chain: Optional<Word>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Value> {
        Ok(Chain::new(family, table, required!(chain.0, "Chain")).rule_count(cx)?.is_some().into())
    }

    /// Makes a chain. Gives True, or what went wrong.
    ///
    /// CLI Example: `salt '*' iptables.new_chain filter WEB`
    #[function("iptables.new_chain", Changes)]
    fn new_chain(
        cx: &mut Context,
        #[default_to("filter")] table: Word,
        chain: Optional<Word>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Value> {
        let output = Chain::new(family, table, required!(chain.0, "Chain")).run(cx, "-N", "")?;
        Ok(complaint_or(cx, output, true))
    }

    /// Deletes an empty chain. Gives True, or what went wrong.
    ///
    /// CLI Example: `salt '*' iptables.delete_chain filter WEB`
    #[function("iptables.delete_chain", Changes)]
    fn delete_chain(
        cx: &mut Context,
        #[default_to("filter")] table: Word,
        chain: Optional<Word>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Value> {
        let output = Chain::new(family, table, required!(chain.0, "Chain")).run(cx, "-X", "")?;
        Ok(complaint_or(cx, output, true))
    }

    /// Adds a rule at the end of a chain, unless the chain has it. Says whether it was added.
    ///
    /// CLI Example: `salt '*' iptables.append filter INPUT rule='-p tcp --dport 22 -j ACCEPT'`
    #[function("iptables.append", Changes)]
    fn append(
        cx: &mut Context,
        #[default_to("filter")] table: Word,
        chain: Optional<Word>,
        rule: Optional<String>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Value> {
        let (chain, rule) =
            (Chain::new(family, table, required!(chain.0, "Chain")), required!(rule.0, "Rule"));
        if chain.has_rule(cx, &rule)? {
            return Ok(false.into());
        }
        let output = chain.run(cx, "-A", &rule)?;
        cx.retcode = output.code;
        Ok(output.is_success.into())
    }

    /// Adds a rule at a position: 1 is first, and -1 before the last rule. Gives False if the chain has the rule,
    /// and otherwise an empty text or what went wrong.
    ///
    /// CLI Example: `salt '*' iptables.insert filter INPUT position=1 rule='-i lo -j ACCEPT'`
    #[function("iptables.insert", Changes)]
    fn insert(
        cx: &mut Context,
        #[default_to("filter")] table: Word,
        chain: Optional<Word>,
        position: Optional<i64>,
        rule: Optional<String>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Value> {
        let chain = Chain::new(family, table, required!(chain.0, "Chain"));
        let Some(position) = position.0 else { return Ok(NO_POSITION.into()) };
        let rule = required!(rule.0, "Rule");
        if chain.has_rule(cx, &rule)? {
            return Ok(false.into());
        }
        let output = chain.insert(cx, position, &rule)?;
        Ok(complaint_or(cx, output, ""))
    }

    /// Deletes a rule, given by its position or its text. Gives an empty text, or what went wrong.
    ///
    /// CLI Example: `salt '*' iptables.delete filter INPUT position=3`
    #[function("iptables.delete", Changes)]
    fn delete(
        cx: &mut Context,
        table: Word,
        chain: Optional<Word>,
        position: Optional<u64>,
        rule: Optional<String>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Value> {
        if position.0.is_some() && rule.0.is_some() {
            return Ok("Error: Only specify a position or a rule, not both".into());
        }
        let chain = Chain::new(family, table, required!(chain.0, "Chain"));
        let output =
            chain.run(cx, "-D", &required!(position.0.map(|it| it.to_string()).or(rule.0), "Rule"))?;
        Ok(complaint_or(cx, output, ""))
    }

    /// Deletes the rules of a chain, or of a whole table. Gives an empty text, or what went wrong.
    ///
    /// CLI Example: `salt '*' iptables.flush filter INPUT`
    #[function("iptables.flush", Changes)]
    fn flush(
        cx: &mut Context,
        #[default_to("filter")] table: Word,
        #[default_to("")] chain: Optional<Word>,
        #[default_to("ipv4")] family: Family,
    ) -> Result<Value> {
        let output = Chain::or_all(family, table, chain).run(cx, "-F", "")?;
        Ok(complaint_or(cx, output, ""))
    }
);

const NO_POSITION: &str = "Error: Position needs to be specified or use append (-A)";

/// Left out if it is false in Python, as an empty text is.
struct Optional<T>(Option<T>);

impl<T: FromValue> FromValue for Optional<T> {
    const OPTIONAL: bool = true;

    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        value.is_truthy().then(|| T::from_value(value)).transpose().map(Self)
    }
}

impl Chain {
    fn new(family: Family, table: Word, name: Word) -> Self {
        Self { family, table: table.0, name: name.0 }
    }

    fn or_all(family: Family, table: Word, name: Optional<Word>) -> Self {
        Self { family, table: table.0, name: name.0.map(|name| name.0).unwrap_or_default() }
    }
}

fn complaint_or(cx: &mut Context, output: Output, success: impl Into<Value>) -> Value {
    cx.retcode = output.code;
    output.complaint().map_or(success.into(), Value::from)
}
