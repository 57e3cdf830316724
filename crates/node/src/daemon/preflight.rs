//! Checks of a node's folders and keys, for its start and for `brine check`.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use brine_pki::PkiFolder;
use brine_proto::{Fingerprint, Role};
use brine_topology::{Config, Serving};
use fs_err::os::unix::fs::OpenOptionsExt;
use nix::unistd::{AccessFlags, User, eaccess};

use super::process;
use crate::{Front, enrolment, hub};

/// What would stop the node from starting, other than its config files and its port. It changes nothing.
pub fn check(config: &Config, front: Front) -> Vec<String> {
    let pki = PkiFolder::new(&config.pki_dir);
    let folders = [Some(config.pki_dir.as_path()), Some(&config.cache_dir), config.socket.parent()];
    let mut results: Vec<_> = folders.into_iter().flatten().map(check_writable).collect();
    results.extend(pki.secret_paths().iter().map(|path| check_private(path)));
    results.push(process::target_user(config.user.as_deref()).map(drop));
    results.push(pki.key().map(drop));
    results.push(pki.certificate().map(drop));
    results.push(check_ca(config, &pki));
    results.push(check_private(&config.pki_dir.join("stock.pem")));
    results.push(hub::check_site_key(config));
    results.push(crate::library::own_roots(config).map(drop));
    results.push(crate::access::Acl::read(config).map(drop));
    results.push((front.check)(config));
    results.push(crate::export::Plan::read(config).map(drop));
    results.push(crate::reactor::Rules::read(config).map(drop));
    results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect()
}

pub fn local_fingerprints(config: &Config) -> Result<Vec<(&'static str, Fingerprint)>> {
    let pki = PkiFolder::new(&config.pki_dir);
    let key = pki.key()?.map(|key| ("node.key", key.fingerprint()));
    let ca = pki.trust()?.map(|trust| ("ca.crt", trust.fingerprint()));
    Ok([key, ca, stock_fingerprint(config)?].into_iter().flatten().collect())
}

/// The name and fingerprint of the key that this relay's stock minions pin.
pub fn stock_fingerprint(config: &Config) -> Result<Option<(&'static str, Fingerprint)>> {
    let key = if config.stock.serving == Serving::No { None } else { hub::stored_site_key(config)? };
    Ok(key.map(|key| ("stock.pub", brine_pki::fingerprint(key.public().der()))))
}

/// Makes the folders that are missing, and hands the node's own to `owner`.
pub fn make_folders(config: &Config, owner: Option<&User>) -> Result<()> {
    let make = |folder: &Path, mode| {
        let made = DirBuilder::new().recursive(true).mode(mode).create(folder);
        made.with_context(|| format!("cannot make {}; run as root, or set root_dir", folder.display()))
    };
    let own = [Some(config.pki_dir.as_path()), Some(&config.cache_dir), config.socket.parent()];
    for folder in own.into_iter().flatten() {
        folder.parent().map(|parent| make(parent, 0o755)).transpose()?;
        make(folder, 0o700)?;
        owner.map(|owner| hand_over(folder, owner)).transpose()?;
    }
    let audit_log = Some(&config.audit_log_file).filter(|_| config.role.is_relay());
    for file in [&config.log_file, &config.pidfile].into_iter().chain(audit_log) {
        file.parent().map(|folder| make(folder, 0o755)).transpose()?;
    }
    for (log, mode) in [(&config.log_file, 0o666)].into_iter().chain(audit_log.map(|log| (log, 0o600))) {
        if let Some(owner) = owner.filter(|_| log.symlink_metadata().map_or(true, |it| it.is_file())) {
            fs_err::OpenOptions::new().create(true).append(true).mode(mode).open(log)?;
            hand_over(log, owner)?;
        }
    }
    Ok(())
}

/// A folder that is the owner's already is left alone: what is in it may be theirs to have planted.
fn hand_over(path: &Path, owner: &User) -> Result<()> {
    let metadata = fs_err::symlink_metadata(path)?;
    if metadata.uid() == owner.uid.as_raw() {
        return Ok(());
    }
    if metadata.is_dir() {
        fs_err::read_dir(path)?.try_for_each(|entry| hand_over(&entry?.path(), owner))?;
    }
    std::os::unix::fs::lchown(path, Some(owner.uid.as_raw()), Some(owner.gid.as_raw()))
        .with_context(|| format!("cannot give {} to `{}`", path.display(), owner.name))
}

fn check_writable(folder: &Path) -> Result<()> {
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(folder);
    ensure!(existing.is_dir(), "{} is not a folder", existing.display());
    eaccess(existing, AccessFlags::W_OK | AccessFlags::X_OK)
        .with_context(|| format!("cannot write in {}; run as root, or set root_dir", existing.display()))
}

fn check_private(secret: &Path) -> Result<()> {
    let is_exposed = secret.metadata().is_ok_and(|metadata| metadata.mode() & 0o007 != 0);
    ensure!(!is_exposed, "every user may read the private key {0}; run `chmod 600 {0}`", secret.display());
    Ok(())
}

fn check_ca(config: &Config, pki: &PkiFolder) -> Result<()> {
    if config.role == Role::Master {
        // Its minion file may still name the CA that it had under another master, so that is not compared.
        return pki.authority().map(drop);
    }
    let (expected, Some(pinned)) = (enrolment::expected_cas(config)?, pki.trust()?) else { return Ok(()) };
    for expected in expected {
        ensure!(
            pinned.number_of(expected).is_some(),
            "master_finger or join_token names the CA {expected}, but this node has pinned {}. \
             To join the other tree, or to skip to a later CA of this one, remove ca.crt and node.crt from {}",
            pinned.fingerprint(),
            pki.path().display()
        );
    }
    Ok(())
}
