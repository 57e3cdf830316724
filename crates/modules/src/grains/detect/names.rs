//! The host's names and resolvers. `/etc/hosts` stands in for DNS, which could hang a minion's start.

use std::net::IpAddr;

use brine_value::{Map, Value, map};

use super::Root;
use super::network::texts;

pub fn detect(root: &Root, grains: &mut Map) {
    let hostname = grains.get_str("nodename").map_or_else(|| "localhost".to_owned(), Value::to_string);
    let hosts = root.read("etc/hosts").unwrap_or_default();
    let fqdn = qualified_name(&hosts, &hostname);
    let (host, domain) = fqdn.split_once('.').unwrap_or((fqdn, ""));
    let addresses = || entries_for(&hosts, fqdn).map(|(address, _)| address);
    grains.extend(map! {
        "localhost" => hostname.as_str(),
        "fqdn" => fqdn,
        "host" => host,
        "domain" => domain,
        "fqdn_ip4" => texts(addresses().filter(IpAddr::is_ipv4)),
        "fqdn_ip6" => texts(addresses().filter(IpAddr::is_ipv6)),
        "fqdns" => Value::List(Vec::new()),
    });
    if let Some(text) = root.read("run/systemd/resolve/resolv.conf").or_else(|| root.read("etc/resolv.conf"))
    {
        grains.set("dns", resolvers(&text));
    }
}

/// The words of each line, up to a comment.
fn lines(text: &str) -> impl Iterator<Item = Vec<&str>> {
    text.lines().map(|line| line.split(['#', ';']).next().unwrap_or_default().split_whitespace().collect())
}

/// The address and the canonical name on each line that lists `name`.
fn entries_for<'a>(hosts: &'a str, name: &'a str) -> impl Iterator<Item = (IpAddr, &'a str)> {
    lines(hosts).filter_map(move |words| {
        let (address, names) = words.split_first()?;
        names.iter().find(|listed| listed.eq_ignore_ascii_case(name))?;
        Some((address.parse().ok()?, *names.first()?))
    })
}

fn qualified_name<'a>(hosts: &'a str, hostname: &'a str) -> &'a str {
    let mut canonical = entries_for(hosts, hostname).map(|(_, name)| name);
    canonical.find(|name| name.contains('.') && !name.starts_with("localhost")).unwrap_or(hostname)
}

fn resolvers(text: &str) -> Map {
    let (mut servers, mut domain) = (Vec::<IpAddr>::new(), "");
    let (mut search, mut sortlist, mut options) = (Vec::new(), Vec::new(), Vec::new());
    for words in lines(text) {
        match &words[..] {
            ["nameserver", address, ..] => {
                let new = address.parse().ok().filter(|address| !servers.contains(address));
                servers.extend(new);
            }
            ["domain", name, ..] => domain = name,
            ["search", names @ ..] => search = names.to_vec(),
            ["sortlist", networks @ ..] => sortlist.extend_from_slice(networks),
            ["options", names @ ..] => options.extend_from_slice(names),
            _ => {}
        }
    }
    map! {
        "nameservers" => texts(servers.iter().copied()),
        "ip4_nameservers" => texts(servers.iter().copied().filter(IpAddr::is_ipv4)),
        "ip6_nameservers" => texts(servers.iter().copied().filter(IpAddr::is_ipv6)),
        "sortlist" => sortlist,
        "domain" => domain,
        "search" => search,
        "options" => options,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grains::detect::detect_in;

    #[test]
    fn the_hosts_file_qualifies_the_name() {
        let names = |hosts| {
            let grains = detect_in(&[("etc/hosts", hosts)], map! { "nodename" => "web1" }, detect);
            ["fqdn", "host", "domain", "fqdn_ip4"].map(|name| grains.get_str(name).unwrap().to_string())
        };
        let hosts = "127.0.0.1 localhost.localdomain web1\n192.0.2.7 web1.example.com web1 # ours\n";
        assert_eq!(names(hosts), ["web1.example.com", "web1", "example.com", "['192.0.2.7']"]);
        assert_eq!(names("# 192.0.2.7 web1.example.com web1"), ["web1", "web1", "", "[]"]);
    }
}
