//! The profiles and commands in `certs/`, run by the real `openssl`.

use std::fs;
use std::process::Command;
use std::time::UNIX_EPOCH;

use brine_pki::PkiFolder;
use brine_proto::Role;
use x509_parser::oid_registry::{OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER, OID_X509_EXT_SUBJECT_KEY_IDENTIFIER};

use crate::support::*;

const PROFILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../certs");
const README: &str = include_str!("../../../../certs/README.md");
const EC: &str = "-algorithm EC -pkeyopt ec_paramgen_curve:P-256";

/// A master's `pki_dir`, with an organisation's root CA beside its own files.
struct Workshop(tempfile::TempDir);

impl Workshop {
    fn new() -> Self {
        let workshop = Self(tempfile::tempdir().unwrap());
        workshop.run(&format!(
            "openssl genpkey {EC} -out root.key
             openssl req -x509 -config /dev/null -key root.key -subj /CN=Root -out root.crt \
                 -addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign"
        ));
        workshop
    }

    fn run(&self, script: &str) {
        let mut shell = Command::new("sh");
        let output =
            shell.args(["-ec", script]).env("PROFILES", PROFILES).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    }

    fn folder(&self) -> PkiFolder {
        PkiFolder::new(self.0.path())
    }

    /// Issues `node.crt`, which we and OpenSSL must both take.
    fn issue_and_verify(&self, role: Role) {
        let (ca, record) = (self.folder().authority().unwrap().unwrap(), record("web1", role, "top", &key()));
        let certificate = ca.issue(&record, UNIX_EPOCH.elapsed().unwrap().as_secs() - 60, YEAR).unwrap();
        assert_eq!(
            self.folder().trust().unwrap().unwrap().verify(&certificate).unwrap().key_name(),
            record.name
        );
        self.folder().save_certificate(&certificate).unwrap();
        self.run(readme_commands()[2]);
    }
}

/// Those that make an intermediate CA, make a root CA, and verify a node's certificate.
fn readme_commands() -> [&'static str; 3] {
    let blocks: Vec<_> = README.split("```").filter_map(|block| block.strip_prefix("sh\n")).collect();
    blocks.try_into().unwrap()
}

/// Each extension, with its value unless that is a hash of a key.
fn extensions(certificate: &[u8]) -> Vec<(String, bool, String)> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).unwrap();
    let mut all = Vec::new();
    for it in parsed.extensions() {
        let is_hash =
            [OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER, OID_X509_EXT_SUBJECT_KEY_IDENTIFIER].contains(&it.oid);
        let meaning = if is_hash { String::new() } else { format!("{:?}", it.parsed_extension()) };
        all.push((it.oid.to_id_string(), it.critical, meaning));
    }
    all.sort();
    all
}

#[test]
fn nodes_are_issued_under_an_intermediate_ca() {
    for algorithm in [EC, &EC.replace("256", "384"), "-algorithm RSA -pkeyopt rsa_keygen_bits:2048"] {
        let workshop = Workshop::new();
        workshop.run(&readme_commands()[0].replace(EC, algorithm));
        workshop.run("cat root.crt >> ca.crt");
        workshop.issue_and_verify(Role::Minion);
        workshop.issue_and_verify(Role::Syndic);
        workshop.run(&readme_commands()[2].replace("sslclient", "sslserver"));
    }
}

#[test]
fn a_cas_subject_is_kept_or_else_refused_at_the_start() {
    let workshop = Workshop::new();
    let make = |subject| {
        workshop.run(&readme_commands()[0].replace("req -new", &format!("req -new -subj {subject}")))
    };
    make("/C=DE/DC=example/O=Example/OU=Ops/CN=Brine/emailAddress=ops@example.com");
    workshop.issue_and_verify(Role::Minion);
    make("/DC=com/DC=example/CN=Brine");
    assert!(format!("{:#}", workshop.folder().authority().err().unwrap()).contains("only once"));
}

#[test]
fn the_profiles_match_what_a_master_makes() {
    let workshop = Workshop::new();
    workshop.run(&format!("mv root.key ca.key; {} cp ca.crt root.crt", readme_commands()[1]));
    let (folder, key) = (workshop.folder(), key());
    let ca = folder.authority().unwrap().unwrap();
    assert_eq!(extensions(ca.trust().certificate()), extensions(authority().trust().certificate()));
    workshop.issue_and_verify(Role::Master);

    fs::write(folder.path().join("node.der"), key.public_key()).unwrap();
    for (role, profile) in [(Role::Minion, "brine_minion"), (Role::Syndic, "brine_relay")] {
        workshop.run(&format!(
            "BRINE_NAME=brine:v1:{role}:top/eu:web%201:0:0 openssl x509 -new -subj /CN=web -force_pubkey node.der \
                 -CA ca.crt -CAkey ca.key -extfile \"$PROFILES/node.cnf\" -extensions {profile} -out node.crt"
        ));
        let theirs = folder.certificate().unwrap().unwrap();
        let ours = ca.issue(&record("web 1", role, "top/eu", &key), NOW, YEAR).unwrap();
        assert_eq!(extensions(&theirs), extensions(&ours));
        assert!(ca.trust().verify(&theirs).unwrap().is_same_node(&ca.trust().verify(&ours).unwrap()));
    }
}
