//! Changing a fleet's CA, and seeing who has followed.

use brine_pki::{Identity, PkiFolder};

use super::{Node, names, wait_for, wait_until};

impl Node {
    #[track_caller]
    pub fn rotate_ca(&self) {
        self.brine("key -y --rotate-ca").succeeds();
    }

    /// Waits until this master shows exactly these nodes, in order of name, under older CAs.
    #[track_caller]
    pub fn wait_for_stragglers(&self, expected: &[&str]) {
        wait_for(&format!("only {expected:?} to be under older CAs at {}", self.id), || {
            let status = self.json("key --ca-status");
            let older = status["cas"].as_array().unwrap().iter().skip(1);
            let mut ids: Vec<_> = older.flat_map(|ca| names(&ca["nodes"])).collect();
            ids.sort();
            if ids == expected { Ok(()) } else { Err(status.to_string()) }
        });
    }

    /// The number of the CA that signed the certificate on this node's disk.
    pub fn ca_number(&self) -> u32 {
        Identity::claimed_by(&self.pki().certificate().unwrap().unwrap()).unwrap().ca
    }

    /// Waits until the node has it on disk that this CA is retired.
    #[track_caller]
    pub fn wait_for_retirement(&self, ca: u32) {
        wait_until(&format!("{} to retire CA {ca}", self.id), || {
            self.pki().trust().unwrap().unwrap().has_retired(ca)
        });
    }

    pub fn copy_ca_from(&self, master: &Node) {
        for (from, to) in master.pki().ca_paths().iter().zip(self.pki().ca_paths()) {
            let secret = fs_err::read(from).unwrap();
            brine_proto::file::replace(&to, &secret, 0o600).unwrap();
        }
    }

    pub fn pki(&self) -> PkiFolder {
        PkiFolder::new(&self.pki_dir())
    }
}
