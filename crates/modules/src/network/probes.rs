//! `network`: the functions that send packets.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::time::Duration;

use brine_value::{Map, Value, map};

use super::HostName;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, functions};
use crate::process::Tool;

const TRACEROUTE_TIMEOUT: Duration = Duration::from_secs(120);

functions!(
    /// Pings a host four times, and gives what `ping` prints. `timeout` is the seconds to wait for an answer.
    ///
    /// CLI Example: `salt '*' network.ping db1.example.com timeout=3 return_boolean=True`
    #[function("network.ping", Reads)]
    fn ping(
        cx: &mut Context,
        host: HostName,
        #[default_to(false)] timeout: Timeout,
        #[default_to(false)] return_boolean: bool,
    ) -> Result<Value> {
        let wait = timeout.0.into_iter().flat_map(|time| ["-W".into(), time.as_secs_f64().to_string()]);
        let output = Tool::find("ping")?.args(wait).args(["-c", "4", &host.0]).run(cx)?;
        cx.retcode = (!output.is_success).into();
        let printed = || format!("{}\n{}", output.stdout, output.stderr).trim().into();
        Ok(if return_boolean { output.is_success.into() } else { printed() })
    }

    /// Lists the hops to a host, each with up to three times in milliseconds.
    ///
    /// CLI Example: `salt '*' network.traceroute db1.example.com`
    #[function("network.traceroute", Reads)]
    fn traceroute(cx: &mut Context, host: HostName) -> Result<Value> {
        let printed =
            Tool::find("traceroute")?.args([host.0]).timeout(TRACEROUTE_TIMEOUT).run(cx)?.checked()?;
        Ok(printed.lines().filter_map(parse_hop).collect())
    }

    /// Tries to connect to a port. `proto` is tcp or udp, for which an answer must come, and `family` ipv4 or ipv6.
    ///
    /// CLI Example: `salt '*' network.connect db1.example.com 5432 timeout=3`
    #[function("network.connect", Reads)]
    fn connect(
        _: &mut Context,
        host: Option<String>,
        port: Option<u64>,
        #[default_to("tcp")] proto: String,
        #[default_to(5)] timeout: Timeout,
        family: Option<String>,
    ) -> Result<Map> {
        let answer = |result: bool, comment: String| Ok(map! { "result" => result, "comment" => comment });
        let Some(host) = host.filter(|host| !host.is_empty()) else {
            return answer(false, "Required argument, host, is missing.".into());
        };
        let Some(port) = port.filter(|port| *port != 0).map(port_number).transpose()? else {
            return answer(false, "Required argument, port, is missing.".into());
        };
        let (proto, attempt): (_, fn(_, _) -> _) =
            if proto == "udp" { ("udp", try_udp) } else { ("tcp", try_tcp) };
        let is_wanted = |address: &SocketAddr| match family.as_deref() {
            Some("ipv4") => address.is_ipv4(),
            Some("ipv6") => address.is_ipv6(),
            _ => true,
        };
        let Some(address) = (host.as_str(), port).to_socket_addrs().into_iter().flatten().find(is_wanted)
        else {
            return answer(false, format!("Unable to resolve host {host} on {proto} port {port}"));
        };
        let is_open = attempt(address, timeout.0.unwrap_or(Duration::from_secs(5))).is_ok();
        let outcome = if is_open { "Successfully connected" } else { "Unable to connect" };
        answer(is_open, format!("{outcome} to {host} ({}) on {proto} port {port}", address.ip()))
    }

    /// Sends the packet that wakes a host on the local network.
    ///
    /// CLI Example: `salt '*' network.wol 08:00:27:13:69:77`
    #[function("network.wol", Changes)]
    fn wol(
        _: &mut Context,
        mac: String,
        #[default_to("255.255.255.255")] bcast: HostName,
        #[default_to(9)] destport: u64,
    ) -> Result<bool> {
        let mac = hex::decode(mac.replace([':', '-', '.'], "")).ok().filter(|bytes| bytes.len() == 6);
        let mac = mac.ok_or_else(|| Error::Invocation("Invalid MAC address".into()))?;
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        socket.set_broadcast(true)?;
        socket.connect((bcast.0, port_number(destport)?))?;
        socket.send(&[vec![0xff; 6], mac.repeat(16)].concat())?;
        Ok(true)
    }
);

/// Seconds. Any false value is none.
struct Timeout(Option<Duration>);

impl FromValue for Timeout {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let seconds = value.is_truthy().then(|| f64::from_value(value)).transpose()?;
        seconds.map(Duration::try_from_secs_f64).transpose().map(Self).map_err(|_| "a number of seconds")
    }
}

fn port_number(number: u64) -> Result<u16> {
    number.try_into().map_err(|_| Error::Invocation("A port must be at most 65535".into()))
}

fn try_tcp(address: SocketAddr, timeout: Duration) -> io::Result<()> {
    TcpStream::connect_timeout(&address, timeout).map(drop)
}

fn try_udp(address: SocketAddr, timeout: Duration) -> io::Result<()> {
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.set_read_timeout(Some(timeout))?;
    socket.connect(address)?;
    socket.send(format!("{:032x}", fastrand::u128(..)).as_bytes())?;
    socket.recv(&mut [0]).map(drop)
}

/// Such as ` 2  * gate (192.0.2.1)  0.512 ms  0.498 ms`, where a star is a probe without an answer.
fn parse_hop(line: &str) -> Option<Map> {
    let words: Vec<_> = line.split_whitespace().filter(|word| *word != "*").collect();
    let mut hop = map! { "count" => words.first()?.parse::<u32>().ok()? };
    hop.set("hostname", words.get(1).copied().unwrap_or("*"));
    if let Some(address) = words.get(2) {
        hop.set("ip", address.trim_matches(['(', ')']));
    }
    let times =
        words.windows(2).filter(|pair| pair[1] == "ms").filter_map(|pair| pair[0].parse::<f64>().ok());
    (1..).zip(times).for_each(|(number, time)| hop.set(format!("ms{number}"), time));
    Some(hop)
}
