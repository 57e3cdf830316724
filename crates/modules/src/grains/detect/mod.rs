//! Salt's core Linux grains, from system calls and files alone: no program is started, and no packet sent.

mod distribution;
mod hardware;
mod names;
mod network;
mod python;
mod system;
mod virtualization;

use std::io::Read;
use std::path::{Path, PathBuf};

use brine_proto::NodeId;
use brine_value::{Map, Value, map};
use sha2::{Digest, Sha256};

use crate::{BRINE_VERSION, SALT_VERSION};

/// Above the `/proc/cpuinfo` of the largest hosts, and most block lists in `/etc/hosts`.
const MAX_FILE_BYTES: u64 = 32 << 20;

/// Detects this host's grains. One that cannot be told is left out.
pub fn detect_grains(id: &NodeId, options: &Map) -> Map {
    let root = Root("/".into());
    let mut grains = identity(id, options);
    system::detect(&root, &mut grains);
    distribution::detect(&root, &mut grains);
    hardware::detect(&root, &mut grains);
    virtualization::detect(&root, &mut grains);
    network::detect(&root, &mut grains);
    names::detect(&root, &mut grains);
    python::detect(&root, &mut grains);
    grains
}

fn identity(id: &NodeId, options: &Map) -> Map {
    let [.., a, b, c, d]: [u8; 32] = Sha256::digest(id.as_str()).into();
    let mut grains = map! {
        "id" => id.as_str(),
        "server_id" => u32::from_be_bytes([a, b, c, d]) & 0x7fff_ffff,
        "master" => options.get_str("master").cloned().unwrap_or_else(|| "salt".into()),
        "saltversion" => SALT_VERSION,
        "saltversioninfo" => version_parts(SALT_VERSION),
        "brineversion" => BRINE_VERSION,
    };
    if let Some(domain) = options.get_str("append_domain") {
        grains.set("append_domain", domain.clone());
    }
    grains
}

/// `22.04` as `[22, 4]`. A part that is not a number stays text.
fn version_parts(version: &str) -> Vec<Value> {
    version.split('.').map(|part| part.parse::<u64>().map_or_else(|_| part.into(), Value::from)).collect()
}

/// The file system to inspect, which tests replace with a folder.
struct Root(PathBuf);

impl Root {
    fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.join(path)
    }

    fn has(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    /// A file's text, trimmed.
    fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        let mut bytes = Vec::new();
        std::fs::File::open(self.path(path)).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    /// The names in a folder, sorted.
    fn list(&self, folder: &str) -> Vec<String> {
        let entries = self.path(folder).read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }
}

/// Runs one detector on a file system that holds only `files`.
#[cfg(test)]
fn detect_in(files: &[(&str, &str)], mut grains: Map, detect: fn(&Root, &mut Map)) -> Map {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    detect(&Root(folder.path().into()), &mut grains);
    grains
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn garbled_files_still_give_the_basic_grains() {
        let paths = [
            "etc/os-release",
            "etc/lsb-release",
            "etc/hosts",
            "etc/resolv.conf",
            "etc/centos-release",
            "proc/cpuinfo",
            "proc/meminfo",
            "proc/cmdline",
            "proc/net/route",
            "proc/net/ipv6_route",
        ];
        let pieces = [
            "NAME=",
            "ID=",
            "VERSION=",
            "CPE_NAME=",
            "DISTRIB_ID=",
            "\"",
            "'",
            "\\",
            "\n",
            "\n",
            " ",
            ":",
            "(",
            ")",
            "é",
            "İ",
            " Linux",
            "00000000",
            "MemTotal",
            "nameserver",
            "1.2.3.4",
            "#",
            "suse",
            ".",
        ];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..100 {
            let texts =
                paths.map(|_| (0..40).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>());
            let files: Vec<_> = paths.into_iter().zip(texts.iter().map(String::as_str)).collect();
            let grains = detect_in(&files, Map::new(), |root, grains| {
                for detect in
                    [system::detect, distribution::detect, hardware::detect, network::detect, names::detect]
                {
                    detect(root, grains);
                }
            });
            for name in ["os", "os_family", "num_cpus", "mem_total", "fqdn", "ip_gw"] {
                assert!(grains.get_str(name).is_some(), "{name} is missing with {files:?}");
            }
        }
    }
}
