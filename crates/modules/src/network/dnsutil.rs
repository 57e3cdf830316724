//! `dnsutil`: hosts files, and a zone's serial number.

use brine_value::{Map, Value};

use super::addresses::Ip;
use super::hosts_line::rewrite_names;
use crate::error::{Error, Result};
use crate::file::shared;
use crate::function::{Context, FromValue, Word, functions};

functions!(
    /// Gives the names of each address in a hosts file, or in the text `hosts`.
    ///
    /// CLI Example: `salt '*' dnsutil.parse_hosts`
    #[function("dnsutil.parse_hosts", Reads)]
    fn parse_hosts(
        _: &mut Context,
        #[default_to("/etc/hosts")] hostsfile: String,
        hosts: Option<String>,
    ) -> Result<Value> {
        let given = hosts.filter(|text| !text.is_empty()).map(String::into_bytes);
        let text = given.or_else(|| shared::read(hostsfile).ok().flatten());
        Ok(text.map_or("Error: hosts data was not found".into(), |text| names_by_address(&text).into()))
    }

    /// Adds a line to a hosts file, with those of `entries` that the address lacks. They are parted by commas.
    ///
    /// CLI Example: `salt '*' dnsutil.hosts_append /etc/hosts 192.0.2.7 db1,db1.example.com`
    #[function("dnsutil.hosts_append", Changes)]
    fn hosts_append(
        _: &mut Context,
        #[default_to("/etc/hosts")] hostsfile: String,
        ip_addr: Word,
        entries: Names,
    ) -> Result<String> {
        Ip::from_value(ip_addr.clone().into())
            .map_err(|it| Error::Invocation(format!("ip_addr must be {it}")))?;
        let mut outcome = format!("No additional hosts were added to {hostsfile}");
        shared::edit(&hostsfile, |old| {
            let (mut hosts, mut names) = (old.unwrap_or_default().to_vec(), entries.0);
            let listed = names_by_address(&hosts).remove_str(&ip_addr).unwrap_or_default();
            names.retain(|name| !listed.as_list().unwrap_or_default().contains(&name.as_str().into()));
            if !names.is_empty() {
                let line = format!("{ip_addr} {}", names.join(" "));
                hosts.extend(hosts.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
                hosts.extend(format!("{line}\n").bytes());
                outcome = format!("The following line was added to {hostsfile}:\n{line}");
            }
            Ok(hosts)
        })?;
        Ok(outcome)
    }

    /// Removes names, parted by commas, from a hosts file. A line that has none left goes too.
    ///
    /// CLI Example: `salt '*' dnsutil.hosts_remove /etc/hosts db1,db1.example.com`
    #[function("dnsutil.hosts_remove", Changes)]
    fn hosts_remove(
        _: &mut Context,
        #[default_to("/etc/hosts")] hostsfile: String,
        entries: Names,
    ) -> Result<Value> {
        fs_err::metadata(&hostsfile)?;
        let keep = |name: &[u8]| entries.0.iter().all(|entry| entry.as_bytes() != name);
        shared::edit(hostsfile, |old| {
            Ok(rewrite_names(old.unwrap_or_default(), |it| keep(it).then_some(it)))
        })?;
        Ok(Value::Null)
    }

    /// Gives a zone's serial number, made of the date and a count. `update` advances it, and keeps it in a grain.
    ///
    /// CLI Example: `salt '*' dnsutil.serial example.com update=True`
    #[function("dnsutil.serial", Changes)]
    fn serial(
        cx: &mut Context,
        #[default_to("")] zone: String,
        #[default_to(false)] update: bool,
    ) -> Result<Value> {
        let key = if zone.is_empty() { "dnsserial".into() } else { format!("dnsserial_{zone}") };
        let stored = cx.host.grains().get_str(&key).filter(|stored| stored.is_truthy()).cloned();
        let first_of_today = jiff::ZonedDateTime::now().strftime("%Y%m%d01").to_string();
        if !update {
            return Ok(stored.unwrap_or(first_of_today.into()));
        }
        let number =
            |value| u64::from_value(value).map_err(|it| Error::Execution(format!("{key} must be {it}")));
        let following = number(stored.unwrap_or(0.into()))?.saturating_add(1);
        let next = Value::from(following.max(number(first_of_today.into())?).to_string());
        cx.call("grains.setval", &[key.into(), next.clone()], &Map::new())?;
        Ok(next)
    }
);

struct Names(Vec<String>);

impl FromValue for Names {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let texts = Option::<Vec<String>>::from_value(value)?.ok_or("given")?;
        let names = texts.iter().flat_map(|text| text.split(','));
        let checked = |name: &str| Word::from_value(name.trim().into()).ok().filter(|it| !it.contains('#'));
        names
            .map(|name| Some(checked(name)?.0))
            .collect::<Option<_>>()
            .map(Self)
            .ok_or("names, parted by commas")
    }
}

fn names_by_address(hosts: &[u8]) -> Map {
    let mut found = Map::new();
    for line in String::from_utf8_lossy(hosts).lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace().map(Value::from);
        if let Some(address) = words.next()
            && let Value::List(names) = found.entry(address).or_insert(Value::List(Vec::new()))
        {
            names.extend(words);
        }
    }
    found
}
