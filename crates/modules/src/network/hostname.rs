//! `network`: this host's names.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::net::{IpAddr, ToSocketAddrs};

use brine_value::{Map, Value, map};
use nix::unistd::{gethostname, sethostname};

use super::hosts_line::rewrite_names;
use super::interfaces::own_addresses;
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::file::shared;
use crate::function::{Context, functions};
use crate::process::Tool;
use crate::service::is_systemd_running;

/// The kernel's limit.
const MAX_HOSTNAME_BYTES: usize = 64;
const MAX_HOST_ENTRY_BYTES: usize = 64 << 10;
/// How many addresses are looked up at once, since each may wait for a timeout.
const MAX_PARALLEL_LOOKUPS: usize = 16;

functions!(
    /// Gives the kernel's host name.
    ///
    /// CLI Example: `salt '*' network.get_hostname`
    #[function("network.get_hostname", Instant)]
    fn get_hostname(_: &mut Context) -> Result<String> {
        Ok(gethostname().map_err(std::io::Error::from)?.to_string_lossy().into_owned())
    }

    /// Gives the host's name with its domain, as the resolver knows it.
    ///
    /// CLI Example: `salt '*' network.get_fqdn`
    #[function("network.get_fqdn", Reads)]
    fn get_fqdn(cx: &mut Context) -> Result<String> {
        let name = get_hostname(cx)?;
        let address = (name.as_str(), 0).to_socket_addrs().into_iter().flatten().next();
        Ok(address.and_then(|address| qualified_name(address.ip())).unwrap_or(name))
    }

    /// Gives the names that the host's addresses resolve to, apart from loopback.
    ///
    /// CLI Example: `salt '*' network.fqdns`
    #[function("network.fqdns", Reads)]
    fn fqdns(_: &mut Context) -> Result<Map> {
        let mut names = BTreeSet::new();
        for batch in own_addresses(None, false)?.chunks(MAX_PARALLEL_LOOKUPS) {
            std::thread::scope(|scope| {
                let start = |address| {
                    std::thread::Builder::new().spawn_scoped(scope, move || qualified_name(address))
                };
                let lookups = batch.iter().map(|net| start(net.addr())).collect::<std::io::Result<Vec<_>>>();
                lookups.map(|lookups| names.extend(lookups.into_iter().filter_map(|it| it.join().ok()?)))
            })?;
        }
        Ok(map! { "fqdns" => names.into_iter().collect::<Value>() })
    }

    /// Renames the host, now and for the next boot, and replaces its old name in `/etc/hosts`.
    ///
    /// CLI Example: `salt '*' network.mod_hostname web2.example.com`
    #[function("network.mod_hostname", Changes)]
    fn mod_hostname(cx: &mut Context, hostname: Option<String>) -> Result<bool> {
        let Some(new) = hostname else { return Ok(false) };
        let is_valid = new.len() <= MAX_HOSTNAME_BYTES
            && new.starts_with(|c: char| c.is_ascii_alphanumeric())
            && new.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if !is_valid {
            return Err(Error::Invocation(
                "hostname must be up to 64 letters, digits, dots and hyphens".into(),
            ));
        }
        let old = get_hostname(cx)?;
        if is_systemd_running() && which::find("hostnamectl").is_some() {
            Tool::find("hostnamectl")?.args(["set-hostname", &new]).run(cx)?.checked()?;
        } else {
            sethostname(&new)
                .map_err(|error| Error::Execution(format!("Cannot set the host name: {error}")))?;
            shared::edit("/etc/hostname", |_| Ok(format!("{new}\n").into()))?;
        }
        // Programs need this name, whatever the host is called.
        if !matches!(old.as_str(), "localhost" | "localhost.localdomain") {
            shared::edit("/etc/hosts", |hosts| {
                let rename = |name| Some(if name == old.as_bytes() { new.as_bytes() } else { name });
                Ok(rewrite_names(hosts.unwrap_or_default(), rename))
            })?;
        }
        rename_in_sysconfig(&new)?;
        Ok(true)
    }
);

/// The RHEL family's older place for the name. On SUSE it is a folder.
fn rename_in_sysconfig(name: &str) -> Result<()> {
    let (path, ours) = (std::path::Path::new("/etc/sysconfig/network"), format!("HOSTNAME={name}\n"));
    if path.is_file() {
        shared::edit(path, |old| {
            let lines = shared::lines(old.unwrap_or_default());
            Ok(lines
                .flat_map(|it| if it.starts_with(b"HOSTNAME=") { ours.as_bytes() } else { it })
                .copied()
                .collect())
        })?;
    }
    Ok(())
}

unsafe extern "C" {
    /// Unlike `getnameinfo`, it gives the aliases too.
    fn gethostbyaddr_r(
        address: *const c_void,
        length: libc::socklen_t,
        family: c_int,
        entry: *mut libc::hostent,
        buffer: *mut c_char,
        buffer_length: usize,
        found: *mut *mut libc::hostent,
        error: *mut c_int,
    ) -> c_int;
}

/// The first of an address's names that has a dot, or else its first.
fn qualified_name(address: IpAddr) -> Option<String> {
    let (family, octets) = match address {
        IpAddr::V4(address) => (libc::AF_INET, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6, address.octets().to_vec()),
    };
    let mut buffer: Vec<c_char> = vec![0; MAX_HOST_ENTRY_BYTES];
    // SAFETY: each pointer is valid for the length given with it. On success, the entry's names are C strings in
    // `buffer`, and a null pointer ends its aliases.
    let names: Vec<_> = unsafe {
        let (mut entry, mut found, mut error) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
        let (address, length) = (octets.as_ptr().cast(), octets.len() as libc::socklen_t);
        let room = buffer.len();
        let code = gethostbyaddr_r(
            address,
            length,
            family,
            &mut entry,
            buffer.as_mut_ptr(),
            room,
            &mut found,
            &mut error,
        );
        if code != 0 || found.is_null() {
            return None;
        }
        let aliases = (0..).map(|index| entry.h_aliases.add(index).read_unaligned());
        let pointers = [entry.h_name].into_iter().chain(aliases).take_while(|name| !name.is_null());
        pointers.map(|name| CStr::from_ptr(name).to_string_lossy().into_owned()).collect()
    };
    names.iter().find(|name| name.contains('.')).or(names.first()).cloned()
}
