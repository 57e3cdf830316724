//! The kernel's settings and limits that are too low for a relay.

use std::path::{Path, PathBuf};

use brine_node::{SOCKET_BUFFER_BYTES, STOCK_LISTEN_BACKLOG, open_files_for_stock_minions};
use nix::sys::resource::{Resource, getrlimit};

/// About as many small packets as the socket's receive buffer holds.
const BACKLOG_PACKETS: u64 = 8192;
/// When minions reconnect, their old flows stay in the table for a while beside the new.
const CONNTRACK_HEADROOM: u64 = 2;
const SYSCTL_FILE: &str = "/etc/sysctl.d/90-brine.conf";

pub struct Kernel {
    /// Where `/proc` is.
    proc: PathBuf,
    /// The hard limit, which a node raises its soft one to.
    open_files: Option<u64>,
}

/// What a relay asks of its host.
#[derive(Clone, Copy)]
pub struct Load {
    pub minions: u32,
    pub serves_stock: bool,
    pub max_open_files: Option<u64>,
}

impl Kernel {
    pub fn of_this_host() -> Self {
        let open_files = getrlimit(Resource::RLIMIT_NOFILE).ok().map(|(_, hard)| hard);
        Self { proc: "/proc".into(), open_files }
    }

    /// A setting that cannot be read gives none: its module is not loaded, or a container hides it.
    pub fn warnings(&self, load: Load) -> Vec<String> {
        let (minions, buffer) = (u64::from(load.minions), SOCKET_BUFFER_BYTES as u64);
        let flows = minions * if load.serves_stock { 2 } else { 1 };
        let mut warnings = vec![
            self.below("net.core.rmem_max", buffer, "a burst of returns overflows the receive buffer"),
            self.below("net.core.wmem_max", buffer, "sending a job to many minions stalls"),
            self.below(
                "net.netfilter.nf_conntrack_max",
                CONNTRACK_HEADROOM * flows,
                &format!("{minions} minions may fill the table of connections, which then drops new ones"),
            ),
        ];
        // Most network cards bypass this queue, so the default is enough until it is seen to overflow.
        if self.backlog_has_overflowed() {
            let harm = "the kernel has dropped packets from this queue";
            warnings.push(self.below("net.core.netdev_max_backlog", BACKLOG_PACKETS, harm));
        }
        if load.serves_stock {
            let backlog = minions.min(STOCK_LISTEN_BACKLOG.unsigned_abs().into());
            let harm = "stock minions that connect all at once must try again";
            warnings.extend([self.below("net.core.somaxconn", backlog, harm), self.too_few_files(load)]);
        }
        warnings.into_iter().flatten().collect()
    }

    fn below(&self, setting: &str, wanted: u64, harm: &str) -> Option<String> {
        let value = self.setting(setting).filter(|value| *value < wanted)?;
        Some(format!(
            "{setting} is {value}, and should be at least {wanted}: {harm}\n\
             hint: put `{setting} = {wanted}` in {SYSCTL_FILE}, run `sysctl --system`, and restart the node"
        ))
    }

    fn too_few_files(&self, load: Load) -> Option<String> {
        let wanted = open_files_for_stock_minions(load.minions.into());
        let ceiling = self.setting("fs.nr_open").unwrap_or(u64::MAX);
        // The kernel refuses a request above its ceiling, and the limit stays as it was.
        let limit = self.open_files?.max(load.max_open_files.filter(|asked| *asked <= ceiling).unwrap_or(0));
        let first =
            if wanted > ceiling { format!("raise fs.nr_open from {ceiling}, then ") } else { "".into() };
        (limit < wanted).then(|| {
            format!(
                "the open-file limit is {limit}, and should be at least {wanted}: each of {} stock minions holds \
                 two connections\n\
                 hint: {first}set `max_open_files: {wanted}` if the node starts as root, or `LimitNOFILE={wanted}` \
                 in its systemd unit",
                load.minions
            )
        })
    }

    /// Each line is a CPU's, and its second column counts the packets dropped since boot, in hex.
    fn backlog_has_overflowed(&self) -> bool {
        let table = self.read("net/softnet_stat").unwrap_or_default();
        let mut counts = table.lines().filter_map(|line| line.split_whitespace().nth(1));
        counts.any(|count| u64::from_str_radix(count, 16).is_ok_and(|dropped| dropped > 0))
    }

    fn setting(&self, name: &str) -> Option<u64> {
        self.read(Path::new("sys").join(name.replace('.', "/")))?.trim().parse().ok()
    }

    fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        fs_err::read_to_string(self.proc.join(path)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NATIVE: Load = Load { minions: 5000, serves_stock: false, max_open_files: None };
    const STOCK: Load = Load { serves_stock: true, ..NATIVE };

    fn warnings(load: Load, open_files: u64, files: &[(&str, &str)]) -> Vec<String> {
        let proc = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = proc.path().join(path);
            fs_err::create_dir_all(path.parent().unwrap()).unwrap();
            fs_err::write(path, format!("{text}\n")).unwrap();
        }
        Kernel { proc: proc.path().into(), open_files: Some(open_files) }.warnings(load)
    }

    #[test]
    fn a_setting_is_named_with_its_value_and_its_fix_until_it_is_high_enough() {
        for (load, setting, wanted) in [
            (NATIVE, "net.core.rmem_max", 4_194_304),
            (NATIVE, "net.core.wmem_max", 4_194_304),
            (NATIVE, "net.netfilter.nf_conntrack_max", 10_000),
            (STOCK, "net.netfilter.nf_conntrack_max", 20_000),
            (STOCK, "net.core.somaxconn", 5000),
            (Load { minions: 50_000, ..STOCK }, "net.core.somaxconn", 8192),
        ] {
            let path = format!("sys/{}", setting.replace('.', "/"));
            let at = |value: u64| warnings(load, 1 << 20, &[(&path, &value.to_string())]).concat();
            let (low, text) = (wanted - 1, at(wanted - 1));
            assert!(
                text.starts_with(&format!("{setting} is {low}, and should be at least {wanted}")),
                "{text}"
            );
            assert!(
                text.contains(&format!("\nhint: put `{setting} = {wanted}` in /etc/sysctl.d/")),
                "{text}"
            );
            assert_eq!(at(wanted), "");
        }
    }

    #[test]
    fn what_is_missing_unreadable_or_unused_gives_no_warning() {
        let files = [("sys/net/core/rmem_max", "many"), ("sys/net/core/somaxconn", "128")];
        assert_eq!(warnings(NATIVE, 1024, &files).concat(), "");
    }

    #[test]
    fn the_backlog_is_too_short_only_once_it_has_overflowed() {
        let after = |table| {
            let files = [("sys/net/core/netdev_max_backlog", "1000"), ("net/softnet_stat", table)];
            warnings(NATIVE, 1024, &files).concat()
        };
        assert_eq!(after("0000f00d 00000000 00000007\n0000beef 00000000 00000000"), "");
        let text = after("0000f00d 00000000 00000007\n0000beef 000000a0 00000000");
        assert!(
            text.starts_with("net.core.netdev_max_backlog is 1000, and should be at least 8192"),
            "{text}"
        );
    }

    #[test]
    fn max_open_files_counts_if_the_kernel_would_grant_it() {
        let with = |max_open_files, ceiling| {
            warnings(Load { max_open_files, ..STOCK }, 4096, &[("sys/fs/nr_open", ceiling)]).concat()
        };
        let text = with(None, "1048576");
        assert!(text.starts_with("the open-file limit is 4096, and should be at least 11685"), "{text}");
        assert!(text.contains("hint: set `max_open_files: 11685`"), "{text}");
        assert_eq!(with(Some(11_685), "1048576"), "");
        assert!(with(Some(11_685), "8192").contains("hint: raise fs.nr_open from 8192, then set"));
    }
}
