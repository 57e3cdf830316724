//! `hosts`: names and addresses in `/etc/hosts`, or in the file that the option `hosts.file` names.

pub mod states;
mod table;

use brine_value::{Map, Value};

use self::table::Table;
use crate::error::Result;
use crate::function::{Context, FromValue, Line, Word, functions};

/// One name of a host.
#[derive(Clone)]
struct Alias(String);

/// A list of names, or a text of them with spaces between.
struct Aliases(Vec<String>);

functions!(
    /// Gives each address with its aliases and comment, and each line that is only a comment.
    ///
    /// CLI Example: `salt '*' hosts.list_hosts`
    #[function("hosts.list_hosts", Reads)]
    fn list_hosts(cx: &mut Context) -> Result<Map> {
        Ok(Table::read(cx)?.describe())
    }

    /// Gives the first address of a name, or an empty string.
    ///
    /// CLI Example: `salt '*' hosts.get_ip localhost`
    #[function("hosts.get_ip", Reads)]
    fn get_ip(cx: &mut Context, host: String) -> Result<String> {
        Ok(Table::read(cx)?.addresses(&host).into_iter().next().unwrap_or_default())
    }

    /// Lists the names of an address.
    ///
    /// CLI Example: `salt '*' hosts.get_alias 127.0.0.1`
    #[function("hosts.get_alias", Reads)]
    fn get_alias(cx: &mut Context, ip: String) -> Result<Vec<String>> {
        Ok(Table::read(cx)?.aliases(&ip))
    }

    /// Says whether an address has a name, or all of a list of names.
    ///
    /// CLI Example: `salt '*' hosts.has_pair 127.0.0.1 localhost`
    #[function("hosts.has_pair", Reads)]
    fn has_pair(cx: &mut Context, ip: String, alias: Vec<String>) -> Result<bool> {
        let listed = Table::read(cx)?.aliases(&ip);
        Ok(!listed.is_empty() && alias.iter().all(|alias| listed.contains(alias)))
    }

    /// Gives an address exactly these names, with spaces between. An empty string removes the address.
    ///
    /// CLI Example: `salt '*' hosts.set_host 192.0.2.7 'cache.example.com cache'`
    #[function("hosts.set_host", Changes)]
    fn set_host(cx: &mut Context, ip: Word, alias: Aliases, comment: Option<Line>) -> Result<bool> {
        Table::edit(cx, |table| table.set(&ip, alias.0, comment.as_deref().unwrap_or_default()))
            .map(|()| true)
    }

    /// Adds a name to an address.
    ///
    /// CLI Example: `salt '*' hosts.add_host 192.0.2.7 cache`
    #[function("hosts.add_host", Changes)]
    fn add_host(cx: &mut Context, ip: Word, alias: Aliases) -> Result<bool> {
        Table::edit(cx, |table| alias.0.iter().try_for_each(|alias| table.add(&ip, alias).map(drop)))
            .map(|()| true)
    }

    /// Takes a name from an address.
    ///
    /// CLI Example: `salt '*' hosts.rm_host 192.0.2.7 cache`
    #[function("hosts.rm_host", Changes)]
    fn rm_host(cx: &mut Context, ip: Word, alias: Alias) -> Result<bool> {
        Table::edit(cx, |table| Ok(table.remove(&ip, &alias.0))).map(|_| true)
    }

    /// Sets the comment on an address's line. Gives False if it has no line.
    ///
    /// CLI Example: `salt '*' hosts.set_comment 192.0.2.7 'The cache'`
    #[function("hosts.set_comment", Changes)]
    fn set_comment(cx: &mut Context, ip: Word, comment: Line) -> Result<bool> {
        Table::edit(cx, |table| Ok(table.set_comment(&ip, &comment).is_some()))
    }
);

impl FromValue for Alias {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let word = Word::from_value(value).ok().filter(|word| !word.contains('#'));
        word.map(|word| Self(word.0)).ok_or("the name of one host")
    }
}

impl FromValue for Aliases {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let texts = Vec::<Line>::from_value(value)?;
        let names = texts.iter().flat_map(|text| text.split_whitespace());
        let aliases = names.map(|name| Alias::from_value(name.into()).ok().map(|alias| alias.0));
        aliases.collect::<Option<_>>().map(Self).ok_or("names of hosts")
    }
}
