//! Issuing and verifying, and the files that hold the results.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use brine_pki::{Authority, Credentials, Identity, PkiFolder, Trust};
use brine_proto::Role::{self, Master, Minion, Syndic};
use brine_proto::keys::{Generation, KeyRecord};
use rcgen::{CertificateParams, Issuer, KeyPair, SanType};

use crate::support::*;

fn identity(id: &str, role: Role, site: &str) -> Identity {
    Identity::claimed_by(&authority().issue(&record(id, role, site, &key()), NOW, YEAR).unwrap()).unwrap()
}

#[test]
fn a_certificate_says_what_the_record_did_however_odd_the_names() {
    let (ca, key, long) = (authority(), key(), "é".repeat(127));
    let ids = ["web1.eu", "a:master:top:b:0:0", "100%3A", "a b,CN=c", "北京", "*", "..x", &long];
    for (id, role) in ids.into_iter().zip([Master, Syndic, Minion].into_iter().cycle()) {
        let generation = Generation { epoch: u32::MAX, moves: 7 };
        let record = KeyRecord { generation, ..record(id, role, &format!("top/{id}"), &key) };
        let identity = ca.trust().verify(&ca.issue(&record, NOW, YEAR).unwrap()).unwrap();
        assert_eq!(identity.renew_at(), NOW + YEAR.as_secs() / 2);
        assert_eq!(
            (identity.key_name(), identity.role, identity.site, identity.generation),
            (record.name, role, record.site, generation)
        );
    }
}

#[test]
fn a_foreign_ca_of_the_same_name_is_refused() {
    let certificate = authority().issue(&record("a", Master, "top", &key()), NOW, YEAR).unwrap();
    assert!(authority().trust().verify(&certificate).unwrap_err().to_string().contains("not from our CA"));
}

#[test]
fn a_nodes_certificate_is_no_ca_and_the_cas_is_no_node() {
    let (ca, key) = (authority(), key());
    let certificate = ca.issue(&record("eu-1", Syndic, "top/eu", &key), NOW, YEAR).unwrap();
    assert!(Trust::new(certificate.clone().into()).unwrap_err().to_string().contains("not a CA"));
    assert!(ca.trust().verify(ca.trust().certificate()).is_err());

    let issuer = Issuer::from_ca_cert_der(&certificate.into(), KeyPair::try_from(&key.for_tls()).unwrap());
    let mut params = CertificateParams::default();
    params.subject_alt_names = vec![SanType::URI("brine:v1:master:top:top-9:0:0".try_into().unwrap())];
    let forged = params.signed_by(&KeyPair::generate().unwrap(), &issuer.unwrap()).unwrap();
    assert_eq!(Identity::claimed_by(forged.der()).unwrap().role, Master);
    assert!(ca.trust().verify(forged.der()).is_err());
}

#[test]
fn neither_expiry_nor_a_wrong_clock_voids_a_certificate() {
    let (ca, record) = (authority(), record("a", Minion, "top", &key()));
    let verify = |issued| ca.trust().verify(&ca.issue(&record, issued, YEAR).unwrap()).unwrap();
    let [expired, future] = [0, NOW * 3].map(verify);
    assert_eq!((expired.expires, future.issued), (YEAR.as_secs(), NOW * 3));
    assert!(expired.is_same_node(&future) && !expired.is_same_node(&Identity { role: Syndic, ..future }));
    assert!(ca.issue(&record, u64::MAX, YEAR).is_err());
}

#[test]
fn no_altered_certificate_is_taken() {
    let ca = authority();
    let certificate = ca.issue(&record("a", Minion, "top", &key()), NOW, YEAR).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for at in 0..certificate.len() {
        let mut altered = certificate.clone();
        altered[at] ^= rng.u8(1..);
        assert!(
            ca.trust().verify(&altered).is_err() && ca.trust().verify(&certificate[..at]).is_err(),
            "byte {at}"
        );
    }
}

#[test]
fn a_node_obeys_only_the_relays_just_above_it() {
    let nodes = [
        identity("top-1", Master, "top"),
        identity("top-2", Master, "top"),
        identity("eu-1", Syndic, "top/eu"),
        identity("us-1", Syndic, "top/us"),
        identity("paris-1", Syndic, "top/eu/paris"),
        identity("a", Minion, "top/eu"),
        identity("b", Minion, "top/eu"),
    ];
    let pairs = |relation: fn(&Identity, &Identity) -> bool| {
        let all = nodes.iter().flat_map(|one| nodes.iter().map(move |other| (one, other)));
        let related = all.filter(|(one, other)| relation(one, other));
        related.map(|(one, other)| format!("{}>{}", one.id, other.id)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        pairs(Identity::obeys),
        "eu-1>top-1 eu-1>top-2 us-1>top-1 us-1>top-2 paris-1>eu-1 a>eu-1 b>eu-1"
    );
    assert_eq!(pairs(Identity::is_sibling_of), "top-1>top-2 top-2>top-1");
}

#[test]
fn a_folder_keeps_credentials_and_its_secrets_are_private() {
    let root = tempfile::tempdir().unwrap();
    let folder = PkiFolder::new(&root.path().join("pki"));
    assert!(folder.authority().unwrap().is_none() && folder.key().unwrap().is_none());
    let (ca, own_key) = (folder.create_authority(NOW).unwrap(), folder.key_or_new().unwrap());
    folder.save_certificate(&ca.issue(&record("a", Master, "top", &own_key), NOW, YEAR).unwrap()).unwrap();

    let (certificate, trust) =
        (folder.certificate().unwrap().unwrap(), Arc::new(folder.trust().unwrap().unwrap()));
    assert!(
        Credentials::new(folder.key_or_new().unwrap().into(), certificate.clone(), trust.clone()).is_ok()
    );
    assert!(Credentials::new(key().into(), certificate, trust).is_err());
    assert_eq!(
        folder.secret_paths().map(|it| it.metadata().unwrap().permissions().mode() & 0o777),
        [0o600; 2]
    );

    (0..2).for_each(|_| folder.discard_certificate().unwrap());
    assert_eq!(folder.certificate().unwrap(), None);
    fs::write(&folder.secret_paths()[0], "damaged").unwrap();
    assert!(folder.key_or_new().err().unwrap().to_string().contains("node.key"));
}

#[test]
fn half_of_a_ca_is_never_overwritten() {
    for index in 0..2 {
        let root = tempfile::tempdir().unwrap();
        let folder = PkiFolder::new(root.path());
        fs::write(&folder.ca_paths()[index], "the operator's").unwrap();
        assert!(folder.create_authority(NOW).is_err());
        assert_eq!(fs::read_to_string(&folder.ca_paths()[index]).unwrap(), "the operator's");
    }
}

#[test]
fn a_ca_needs_its_own_key() {
    let [(certificate, _), (_, other_key)] = [NOW; 2].map(|now| Authority::generate(now).unwrap());
    assert!(
        Authority::from_pem(&certificate, &other_key).err().unwrap().to_string().contains("does not belong")
    );
}

#[test]
fn a_stock_key_has_salts_fingerprint_and_its_certificate_opens_no_link() {
    let public_key = pem::parse(include_str!("../../../classic/tests/classic/fixtures/minion.pub"))
        .unwrap()
        .into_contents();
    let key = brine_pki::fingerprint(&public_key);
    let by_salt =
        "44:89:33:f3:fe:ef:26:2a:eb:b7:7b:a0:35:5d:1f:61:e8:85:ce:f2:4c:49:07:cc:bf:6e:0e:d2:cb:6f:f6:a1";
    assert_eq!(key.to_string(), by_salt);
    let (authority, mut record) =
        (authority(), record("old", Role::Syndic, "top/eu", &crate::support::key()));
    (record.name.key, record.public_key) = (key, public_key.into());
    let certificate = authority.issue(&record, NOW, std::time::Duration::from_secs(60)).unwrap();
    let stock = authority.trust().verify(&certificate).unwrap();
    assert_eq!(stock.member(), brine_pki::member_of(&record));
    assert!(!stock.obeys(&identity("top", Role::Master, "top")));
    assert!(!identity("web", Role::Minion, "top/eu").obeys(&stock));
    assert!(!identity("eu-1", Role::Syndic, "top/eu").is_sibling_of(&stock));
}
