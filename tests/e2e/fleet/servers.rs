//! Debian's database servers, which `tests/run` has unpacked and not installed.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{in_repository, program};

pub fn unpacked(path: &str) -> PathBuf {
    let path = in_repository("target/servers").join(path);
    fs_err::canonicalize(&path).unwrap_or_else(|error| panic!("{error}; tests/run unpacks it"))
}

/// The program takes itself for `nobody`, since some refuse to run as root, and yet owns the test's files.
pub fn server_program(path: &str) -> Command {
    let libraries = ["usr/lib", "lib"].map(|lib| format!("{lib}/{}-linux-gnu", std::env::consts::ARCH));
    let mut command = program(Path::new("unshare"));
    command.args(["--user", "--map-user=65534", "--map-group=65534"]).arg(unpacked("").join(path));
    command.env("LD_LIBRARY_PATH", std::env::join_paths(libraries.map(|it| unpacked("").join(it))).unwrap());
    command
}
