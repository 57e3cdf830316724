//! Reads the format of `iptables-save`.

use std::collections::BTreeMap;

use brine_value::{Map, Value, map};

use crate::cmd::execute::split_words;
use crate::error::{Error, Result};

pub struct Ruleset {
    pub chains: Vec<ListedChain>,
}

pub struct ListedChain {
    table: String,
    pub name: String,
    policy: String,
    counters: String,
    /// Each without `-A` and the chain's name.
    pub rules: Vec<String>,
}

impl Ruleset {
    pub fn parse(text: &str) -> Result<Self> {
        let (mut chains, mut table) = (Vec::<ListedChain>::new(), "");
        let mut positions = BTreeMap::new();
        for line in text.lines().map(str::trim) {
            let without_counters = line.strip_prefix('[').and_then(|rest| Some(rest.split_once("] ")?.1));
            if let Some(name) = line.strip_prefix('*') {
                table = name;
            } else if let Some(declaration) = line.strip_prefix(':') {
                let mut words = declaration.split_whitespace();
                let [name, policy, counters] = ["", "-", "[0:0]"].map(|usual| words.next().unwrap_or(usual));
                positions.insert((table, name), chains.len());
                let [table, name, policy, counters] = [table, name, policy, counters].map(str::to_owned);
                chains.push(ListedChain { table, name, policy, counters, rules: Vec::new() });
            } else if let Some(rule) = without_counters.unwrap_or(line).strip_prefix("-A ") {
                let (name, rule) = rule.split_once(' ').unwrap_or((rule, ""));
                let position = positions.get(&(table, name));
                let position = position.ok_or_else(|| Error::Execution(format!("No such chain: {line}")))?;
                chains[*position].rules.push(rule.into());
            }
        }
        Ok(Self { chains })
    }

    pub fn policy(&self, table: &str, name: &str) -> Option<String> {
        let chain = self.chains.iter().find(|chain| chain.table == table && chain.name == name);
        chain.map(|chain| chain.policy.clone())
    }

    /// The order of tables and chains has no effect, and neither has a table that is merely loaded.
    pub fn has_rules_of(&self, other: &Self) -> bool {
        fn by_chain(ruleset: &Ruleset) -> BTreeMap<(&str, &str), &[String]> {
            let used = ruleset.chains.iter().filter(|chain| !chain.rules.is_empty());
            used.map(|chain| ((&*chain.table, &*chain.name), &*chain.rules)).collect()
        }
        by_chain(self) == by_chain(other)
    }

    pub fn describe(&self) -> Result<Map> {
        let mut tables = Map::new();
        for chain in &self.chains {
            if let Value::Map(table) = tables.entry(chain.table.as_str().into()).or_insert(Map::new().into())
            {
                table.set(chain.name.as_str(), chain.describe()?);
            }
        }
        Ok(tables)
    }
}

impl ListedChain {
    fn describe(&self) -> Result<Map> {
        let (packets, bytes) = self.counters.trim_matches(['[', ']']).split_once(':').unwrap_or_default();
        let rules = self.rules.iter().map(|rule| options(rule)).collect::<Result<Vec<_>>>()?;
        let commented =
            |rule: &Map| Some((rule.get_str("comment")?.as_list()?.first()?.clone(), rule.clone()));
        Ok(map! {
            "policy" => self.policy.as_str(),
            "packet count" => packets,
            "byte count" => bytes,
            "rules_comment" => rules.iter().filter_map(commented).collect::<Map>(),
            "rules" => rules,
        })
    }
}

/// Each option's values, since one may be repeated. A `!` goes before the value.
fn options(rule: &str) -> Result<Map> {
    let (mut options, mut words) = (Map::new(), split_words(rule)?.into_iter().peekable());
    while words.peek().is_some() {
        let mut value = Vec::from_iter(words.next_if_eq("!"));
        let Some(option) = words.next() else { break };
        value.extend(words.next_if(|_| super::rule::is_free_text(option.trim_start_matches('-'))));
        value.extend(std::iter::from_fn(|| words.next_if(|word| word != "!" && !word.starts_with('-'))));
        if let Value::List(values) =
            options.entry(salt_name(&option).into()).or_insert(Value::List(Vec::new()))
        {
            values.push(value.join(" ").into());
        }
    }
    Ok(options)
}

fn salt_name(option: &str) -> &str {
    match option {
        "-c" => "set-counters",
        "-d" => "destination",
        "-f" => "fragment",
        "-g" => "goto",
        "-i" => "in-interface",
        "-j" => "jump",
        "-m" => "match",
        "-o" => "out-interface",
        "-p" => "protocol",
        "-s" => "source",
        "--dport" | "--destination-port" => "destination_port",
        "--sport" | "--source-port" => "source_port",
        "--dports" => "destination-ports",
        "--sports" => "source-ports",
        "--dst-cc" => "destination-country",
        "--src-cc" => "source-country",
        _ => option.trim_start_matches('-'),
    }
}
