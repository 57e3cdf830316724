//! `dig`: DNS queries, by the program of that name. `dnsutil` has most of them too.

use std::net::{IpAddr, ToSocketAddrs};

use brine_value::Value;

use super::HostName;
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, functions};
use crate::process::Tool;

/// Ten times what RFC 7208 allows. It ends a loop of includes.
const MAX_SPF_RECORDS: usize = 100;

functions!(
    /// Lists a name's IPv4 addresses. Like the other queries, it gives an empty list if no server answers.
    ///
    /// CLI Example: `salt '*' dig.A www.example.com`
    #[function("dig.A" | "dig.a", Reads)]
    fn a(cx: &mut Context, host: String, nameserver: Option<HostName>) -> Result<Vec<String>> {
        Resolver { cx, nameserver }.addresses(&host, "A")
    }

    /// Lists a name's IPv6 addresses.
    ///
    /// CLI Example: `salt '*' dig.AAAA www.example.com`
    #[function("dig.AAAA" | "dig.aaaa", Reads)]
    fn aaaa(cx: &mut Context, host: String, nameserver: Option<HostName>) -> Result<Vec<String>> {
        Resolver { cx, nameserver }.addresses(&host, "AAAA")
    }

    /// Like `dig.A`. Without the program, it asks the system's resolver.
    ///
    /// CLI Example: `salt '*' dnsutil.A www.example.com`
    #[function("dnsutil.A", Reads)]
    fn dnsutil_a(cx: &mut Context, host: String, nameserver: Option<HostName>) -> Result<Value> {
        Resolver { cx, nameserver }.addresses_by_any_means(&host, "A")
    }

    /// Like `dig.AAAA`. Without the program, it asks the system's resolver.
    ///
    /// CLI Example: `salt '*' dnsutil.AAAA www.example.com`
    #[function("dnsutil.AAAA", Reads)]
    fn dnsutil_aaaa(cx: &mut Context, host: String, nameserver: Option<HostName>) -> Result<Value> {
        Resolver { cx, nameserver }.addresses_by_any_means(&host, "AAAA")
    }

    /// Gives the name that a name is an alias of, or an empty text.
    ///
    /// CLI Example: `salt '*' dig.CNAME www.example.com`
    #[function("dig.CNAME" | "dig.cname", Reads)]
    fn cname(cx: &mut Context, host: String, nameserver: Option<HostName>) -> Result<Value> {
        let answer = Resolver { cx, nameserver }.records(&host, "CNAME")?;
        Ok(answer.map_or(Value::List(Vec::new()), Value::from))
    }

    /// Lists an address's names.
    ///
    /// CLI Example: `salt '*' dig.PTR 192.0.2.7`
    #[function("dig.PTR" | "dig.ptr", Reads)]
    fn ptr(cx: &mut Context, host: HostName, nameserver: Option<HostName>) -> Result<Vec<String>> {
        Ok(lines(Resolver { cx, nameserver }.ask(&["-x", &host.0])?))
    }

    /// Lists a name's TXT records, each in quotes.
    ///
    /// CLI Example: `salt '*' dig.TXT example.com`
    #[function("dig.TXT", Reads)]
    fn txt(cx: &mut Context, host: String, nameserver: Option<HostName>) -> Result<Vec<String>> {
        Ok(lines(Resolver { cx, nameserver }.records(&host, "TXT")?))
    }

    /// Lists the IPv4 addresses of a domain's name servers, or with `resolve=False` their names.
    ///
    /// CLI Example: `salt '*' dig.NS example.com`
    #[function("dig.NS" | "dig.ns" | "dnsutil.NS", Reads)]
    fn ns(
        cx: &mut Context,
        domain: String,
        #[default_to(true)] resolve: bool,
        nameserver: Option<HostName>,
    ) -> Result<Vec<String>> {
        let resolver = Resolver { cx, nameserver };
        let names = lines(resolver.records(&domain, "NS")?);
        if !resolve {
            return Ok(names);
        }
        Ok(names.iter().map(|name| resolver.addresses(name, "A")).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Lists a domain's mail servers, each as its priority and its name. `resolve` puts an address for the name.
    ///
    /// CLI Example: `salt '*' dig.MX example.com`
    #[function("dig.MX" | "dig.mx" | "dnsutil.MX", Reads)]
    fn mx(
        cx: &mut Context,
        domain: String,
        #[default_to(false)] resolve: bool,
        nameserver: Option<HostName>,
    ) -> Result<Vec<Value>> {
        let (resolver, mut servers) = (Resolver { cx, nameserver }, Vec::new());
        for line in lines(resolver.records(&domain, "MX")?) {
            if !resolve {
                servers.push(line.split_whitespace().collect());
            } else if let Some((priority, name)) = line.split_once(' ') {
                let addresses = resolver.addresses(name, "A")?;
                servers.extend(addresses.first().map(|address| Value::from(vec![priority, address])));
            }
        }
        Ok(servers)
    }

    /// Lists the networks that may send a domain's mail, through includes and redirects. `record` is SPF, which
    /// falls back on TXT, or TXT.
    ///
    /// CLI Example: `salt '*' dig.SPF example.com`
    #[function("dig.SPF" | "dig.spf" | "dnsutil.SPF", Reads)]
    fn spf(
        cx: &mut Context,
        domain: String,
        #[default_to("SPF")] record: String,
        nameserver: Option<HostName>,
    ) -> Result<Vec<String>> {
        let record = record.to_uppercase();
        if !matches!(record.as_str(), "SPF" | "TXT") {
            return Err(Error::Invocation("record must be SPF or TXT".into()));
        }
        Resolver { cx, nameserver }.senders(&domain, &record, &mut 0)
    }

    /// Says whether a text is an address, alone or with a prefix length.
    ///
    /// CLI Example: `salt '*' dig.check_ip 192.0.2.0/24`
    #[function("dig.check_ip", Instant)]
    fn check_ip(_: &mut Context, addr: Value) -> Result<bool> {
        Ok(addr.as_str().is_some_and(is_address))
    }

    /// The same as `dig.check_ip`.
    ///
    /// CLI Example: `salt '*' dnsutil.check_ip 192.0.2.7`
    #[function("dnsutil.check_ip", Instant)]
    fn dnsutil_check_ip(cx: &mut Context, ip_addr: Value) -> Result<bool> {
        check_ip(cx, ip_addr)
    }

    /// Gives all that `dig` prints about a name.
    ///
    /// CLI Example: `salt '*' network.dig www.example.com`
    #[function("network.dig", Reads)]
    fn dig(cx: &mut Context, host: HostName) -> Result<String> {
        let output = Tool::find("dig")?.args([host.0]).run(cx)?;
        cx.retcode = (!output.is_success).into();
        Ok(output.stdout + &output.stderr)
    }
);

struct Resolver<'a, 'job> {
    cx: &'a Context<'job>,
    nameserver: Option<HostName>,
}

impl Resolver<'_, '_> {
    /// A line for each record, or `None` if no server answered.
    fn ask(&self, question: &[&str]) -> Result<Option<String>> {
        let server = self.nameserver.iter().map(|server| format!("@{}", server.0));
        let output = Tool::find("dig")?.args(server).args(["+short"]).args(question).run(self.cx)?;
        // It also prints there which servers it had to give up on.
        let records: Vec<_> = output.stdout.lines().filter(|line| !line.starts_with(';')).collect();
        Ok(output.is_success.then(|| records.join("\n")))
    }

    /// Names come from other records too, so a malformed one is no error: it has no records.
    fn records(&self, name: &str, kind: &str) -> Result<Option<String>> {
        HostName::from_value(name.into()).map_or(Ok(None), |name| self.ask(&["-q", &name.0, "-t", kind]))
    }

    fn addresses(&self, name: &str, kind: &str) -> Result<Vec<String>> {
        Ok(lines(self.records(name, kind)?).into_iter().filter(|line| is_address(line)).collect())
    }

    fn addresses_by_any_means(&self, name: &str, kind: &str) -> Result<Value> {
        if self.nameserver.is_some() || which::find("dig").is_some() {
            return Ok(self.addresses(name, kind)?.into());
        }
        let found =
            (name, 0).to_socket_addrs().into_iter().flatten().filter(|it| it.is_ipv4() == (kind == "A"));
        let addresses: Value = found.map(|address| address.ip().to_string()).collect();
        Ok(if addresses.is_truthy() { addresses } else { format!("Unable to resolve {name}").into() })
    }

    fn senders(&self, domain: &str, kind: &str, records_read: &mut usize) -> Result<Vec<String>> {
        *records_read += 1;
        if *records_read > MAX_SPF_RECORDS {
            return Err(Error::Execution(format!("SPF includes more than {MAX_SPF_RECORDS} records")));
        }
        let policy = |kind| -> Result<_> {
            // A long record comes in several strings, which may part in the middle of a word.
            let joined = |record: String| record.replace("\" \"", "").replace('"', "");
            Ok(lines(self.records(domain, kind)?)
                .into_iter()
                .map(joined)
                .find(|it| it.starts_with("v=spf1 ")))
        };
        let policy = match policy(kind)? {
            None if kind == "SPF" => policy("TXT")?,
            found => found,
        };
        let mut senders = Vec::new();
        for term in policy.unwrap_or_default().split_whitespace() {
            match term.trim_start_matches(['+', '~']).split_once([':', '=']) {
                Some(("include" | "redirect", other)) => {
                    senders.extend(self.senders(other, kind, records_read)?)
                }
                Some(("ip4" | "ip6", network)) if is_address(network) => senders.push(network.into()),
                _ => {}
            }
        }
        Ok(senders)
    }
}

/// An answer without records is one empty line, as in Salt, since templates take the first item unchecked.
fn lines(answer: Option<String>) -> Vec<String> {
    answer.iter().flat_map(|answer| answer.split('\n')).map(str::to_owned).collect()
}

fn is_address(text: &str) -> bool {
    let (address, length) = text.split_once('/').map_or((text, None), |(address, it)| (address, Some(it)));
    address.parse().is_ok_and(|address: IpAddr| {
        let lengths = if address.is_ipv4() { 1..=32 } else { 8..=128 };
        length.is_none_or(|length| length.parse().is_ok_and(|length: u8| lengths.contains(&length)))
    })
}
