//! Finds the config folder, and reads the files in it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use brine_proto::Role;

use super::options::Options;
use super::{grains, keys};
use crate::problem::Report;
use crate::{Problem, Topology, document};

const TOPOLOGY_FILE: &str = "topology.yaml";

/// `flag`, else `SALT_CONFIG_DIR`, else `/etc/brine`, else `/etc/salt`.
pub fn config_dir(flag: Option<&Path>) -> PathBuf {
    let named = || env::var_os("SALT_CONFIG_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let default = || default_dir(Path::new("/etc/brine"), Path::new("/etc/salt")).to_owned();
    flag.map(Path::to_owned).or_else(named).unwrap_or_else(default)
}

/// Our folder must hold config to count, because a node that runs from Salt's creates it for its keys.
fn default_dir<'a>(ours: &'a Path, salts: &'a Path) -> &'a Path {
    let names = ["master", "minion", "master.d", "minion.d", TOPOLOGY_FILE];
    let may_hold_config = names.iter().any(|name| ours.join(name).try_exists().unwrap_or(true));
    if may_hold_config || !salts.is_dir() { ours } else { salts }
}

pub(super) struct Folder {
    pub dir: PathBuf,
    pub master: Options,
    pub minion: Options,
    pub topology: Option<Topology>,
    /// Also set when the file has errors.
    pub has_topology_file: bool,
}

impl Folder {
    /// Fails only if there is no folder to read; other errors go to `report`.
    pub fn read(dir: &Path, expect: Option<Role>, report: &mut Report) -> Result<Self, Problem> {
        let dir = fs::metadata(dir.join(".")).and_then(|_| std::path::absolute(dir)).map_err(|error| {
            let message = format!("cannot open the config folder {}: {error}", dir.display());
            Problem::new(dir, message, "name the folder that holds `master` or `minion` with -c DIR")
        })?;
        let text = document::read(&dir.join(TOPOLOGY_FILE));
        let has_topology_file = text != Ok(None);
        let topology = report.keep(text).flatten().and_then(|text| {
            let (topology, warnings) = report.keep(Topology::parse(&text, &dir.join(TOPOLOGY_FILE)))?;
            report.warnings.extend(warnings);
            Some(topology)
        });
        let misnamed = dir.join("topology.yml");
        if !has_topology_file && misnamed.exists() {
            let hint = format!("rename it to {TOPOLOGY_FILE}");
            report.warnings.push(Problem::new(&misnamed, "this file is not read", hint));
        }

        // Without a topology, `salt-minion` is a minion whatever else the folder holds, as in Salt.
        let master = match expect {
            Some(Role::Minion) if !has_topology_file => Options::empty(dir.join("master")),
            _ => Options::read(dir.join("master"), report),
        };
        let minion = Options::read(dir.join("minion"), report);
        keys::check(&master, report);
        keys::check(&minion, report);
        grains::check_options(&minion, report);
        Ok(Self { dir, master, minion, topology, has_topology_file })
    }

    /// Where a role takes the keys that both files may have: its own file, or the only one there is.
    pub fn options_for(&self, role: Role) -> &Options {
        let (own, other) =
            if role.is_relay() { (&self.master, &self.minion) } else { (&self.minion, &self.master) };
        if !own.exists() && other.exists() { other } else { own }
    }

    pub fn topology_file(&self) -> PathBuf {
        self.dir.join(TOPOLOGY_FILE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_folder_wins_only_once_it_holds_config() {
        let root = tempfile::tempdir().unwrap();
        let (ours, salts) = (root.path().join("brine"), root.path().join("salt"));
        assert_eq!(default_dir(&ours, &salts), ours);
        fs::create_dir(&salts).unwrap();
        fs::create_dir_all(ours.join("pki")).unwrap();
        assert_eq!(default_dir(&ours, &salts), salts);
        fs::write(ours.join("minion"), "").unwrap();
        assert_eq!(default_dir(&ours, &salts), ours);
        assert_eq!(config_dir(Some(&salts)), salts);
    }
}
