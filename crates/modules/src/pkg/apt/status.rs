//! Reads dpkg's database, which takes a small part of the time that starting `dpkg-query` would.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::pkg::inventory::Inventory;

const STATUS: &str = "/var/lib/dpkg/status";
/// Numbered files, with the changes that a running or interrupted dpkg has yet to merge into [`STATUS`].
const JOURNAL: &str = "/var/lib/dpkg/updates";

pub fn stamp() -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    for path in [STATUS, JOURNAL] {
        let file = fs_err::metadata(path)?;
        (file.ino(), file.size(), file.ctime(), file.ctime_nsec()).hash(&mut hasher);
    }
    Ok(hasher.finish())
}

/// A package of another architecture than `native` is named `name:architecture`.
pub fn read(native: &str) -> io::Result<Inventory> {
    let mut inventory = Inventory::default();
    add(&mut inventory, &String::from_utf8_lossy(&fs_err::read(STATUS)?), native);
    for path in journal()? {
        match fs_err::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return read(native),
            bytes => add(&mut inventory, &String::from_utf8_lossy(&bytes?), native),
        }
    }
    Ok(inventory)
}

fn journal() -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs_err::read_dir(JOURNAL)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit) && entry.path().is_file() {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn add(inventory: &mut Inventory, text: &str, native: &str) {
    for stanza in text.split("\n\n") {
        let field =
            |label| stanza.lines().find_map(|line| line.strip_prefix(label)).unwrap_or_default().trim();
        let [selection, _, state] = *field("Status:").split(' ').collect::<Vec<_>>() else { continue };
        let name = match (field("Package:"), field("Architecture:")) {
            (name, architecture) if ["", "all", native].contains(&architecture) => name.to_owned(),
            (name, foreign) => format!("{name}:{foreign}"),
        };
        inventory.installed.remove(&name);
        inventory.remnants.remove(&name);
        inventory.broken.remove(&name);
        inventory.selections.insert(name.clone(), selection.to_owned());
        let versions = match state {
            "not-installed" => continue,
            "installed" | "triggers-pending" | "triggers-awaited" => &mut inventory.installed,
            "config-files" => &mut inventory.remnants,
            _ => {
                inventory.broken.insert(name.clone());
                &mut inventory.remnants
            }
        };
        versions.insert(name, field("Version:").to_owned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_stanzas_win_and_only_configured_packages_count_as_installed() {
        let stanza = |name, architecture, status, version| {
            format!(
                "Package: {name}\nDescription: x\n Version: 0\n .\nStatus: {status}\n\
                 Architecture: {architecture}\nVersion: {version}\n\n"
            )
        };
        let text = [
            stanza("libc6", "amd64", "hold ok installed", 1),
            stanza("libc6", "i386", "install ok triggers-pending", 2),
            stanza("cut-short", "all", "install ok installed", 3),
            stanza("cut-short", "all", "install reinstreq half-installed", 4),
            stanza("wanted", "all", "install ok not-installed", 5),
        ];
        let mut inventory = Inventory::default();
        add(&mut inventory, &text.concat(), "amd64");
        assert_eq!(format!("{:?}", inventory.installed), r#"{"libc6": "1", "libc6:i386": "2"}"#);
        assert_eq!(format!("{:?}", inventory.remnants), r#"{"cut-short": "4"}"#);
        assert!(inventory.is_marked("libc6", "hold") && !inventory.is_marked("libc6:i386", "hold"));
    }
}
