//! `network`: open sockets.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};

use brine_value::{Map, Value, map};

use crate::error::Result;
use crate::file::shared;
use crate::function::{Context, functions};
use crate::monitoring::readers::processes::{Process, pids};

/// In the order of the kernel's numbers, from 1.
const TCP_STATES: &str =
    "ESTABLISHED SYN_SENT SYN_RECV FIN_WAIT1 FIN_WAIT2 TIME_WAIT CLOSE CLOSE_WAIT LAST_ACK LISTEN CLOSING";
const ESTABLISHED: usize = 1;

functions!(
    /// Lists the TCP and UDP sockets, with the processes that hold them.
    ///
    /// CLI Example: `salt '*' network.netstat`
    #[function("network.netstat", Reads)]
    fn netstat(_: &mut Context) -> Result<Value> {
        let (sockets, programs) = (read(&["tcp", "tcp6", "udp", "udp6"])?, programs_by_inode()?);
        Ok(sockets.iter().map(|socket| socket.describe(programs.get(&socket.inode))).collect())
    }

    /// Gives the established TCP connections, numbered from 0.
    ///
    /// CLI Example: `salt '*' network.active_tcp`
    #[function("network.active_tcp", Reads)]
    fn active_tcp(_: &mut Context) -> Result<Map> {
        let describe = |Socket { local, remote, .. }| {
            map! {
                "local_addr" => local.ip().to_canonical().to_string(),
                "local_port" => local.port(),
                "remote_addr" => remote.ip().to_canonical().to_string(),
                "remote_port" => remote.port(),
            }
        };
        let established = read(&["tcp", "tcp6"])?.into_iter().filter(|socket| socket.state == ESTABLISHED);
        Ok(established.map(describe).enumerate().collect())
    }
);

struct Socket {
    protocol: &'static str,
    local: SocketAddr,
    remote: SocketAddr,
    state: usize,
    unsent_bytes: u64,
    unread_bytes: u64,
    uid: String,
    inode: String,
}

impl Socket {
    fn parse(protocol: &'static str, line: &str) -> Option<Self> {
        let [_, local, remote, state, queues, _, _, uid, _, inode, ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (unsent, unread) = queues.split_once(':')?;
        Some(Self {
            protocol,
            local: parse_endpoint(local)?,
            remote: parse_endpoint(remote)?,
            state: usize::from_str_radix(state, 16).ok()?,
            unsent_bytes: u64::from_str_radix(unsent, 16).ok()?,
            unread_bytes: u64::from_str_radix(unread, 16).ok()?,
            uid: uid.into(),
            inode: inode.into(),
        })
    }

    fn describe(&self, program: Option<&String>) -> Map {
        let endpoint = |address: SocketAddr| match address.port() {
            0 => format!("{}:*", address.ip().to_canonical()),
            port => format!("{}:{port}", address.ip().to_canonical()),
        };
        let mut described = map! {
            "proto" => self.protocol,
            "recv-q" => self.unread_bytes.to_string(),
            "send-q" => self.unsent_bytes.to_string(),
            "local-address" => endpoint(self.local),
            "remote-address" => endpoint(self.remote),
            "user" => self.uid.as_str(),
            "inode" => self.inode.as_str(),
            "program" => program.map_or("-", String::as_str),
        };
        if self.protocol.starts_with("tcp") {
            described
                .set("state", TCP_STATES.split(' ').nth(self.state.wrapping_sub(1)).unwrap_or("UNKNOWN"));
        }
        described
    }
}

fn read(protocols: &[&'static str]) -> Result<Vec<Socket>> {
    let mut sockets = Vec::new();
    for protocol in protocols {
        let table = shared::read(format!("/proc/net/{protocol}"))?.unwrap_or_default();
        sockets.extend(String::from_utf8_lossy(&table).lines().filter_map(|it| Socket::parse(protocol, it)));
    }
    Ok(sockets)
}

/// The kernel prints each 32 bits of the address as a number of this processor.
fn parse_endpoint(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let bytes = hex::decode(address).ok()?;
    let words = bytes.as_chunks().0.iter().map(|word| u32::from_be_bytes(*word).to_ne_bytes());
    let address = match words.collect::<Vec<_>>()[..] {
        [word] => IpAddr::from(word),
        ref words => IpAddr::from(<[u8; 16]>::try_from(words.as_flattened()).ok()?),
    };
    Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
}

/// Each as `PID/NAME`, of the first process that has the socket open.
fn programs_by_inode() -> Result<HashMap<String, String>> {
    let mut programs = HashMap::new();
    for process in pids()?.into_iter().filter_map(Process::read) {
        for target in process.open_files() {
            if let Some(inode) = target.strip_prefix("socket:[").and_then(|rest| rest.strip_suffix(']')) {
                programs
                    .entry(inode.to_owned())
                    .or_insert_with(|| format!("{}/{}", process.pid, process.name));
            }
        }
    }
    Ok(programs)
}
