use std::fs;
use std::time::Duration;

use brine_classic::{Hash, KeyPair, Ports, SaltPki, Server, Settings};
use brine_proto::local::KeyState;

/// Made by Salt 3008.4.
const PUBLIC_KEY: &str = include_str!("fixtures/minion.pub");

#[test]
fn salts_lists_are_read_with_rejection_first_and_damage_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let crlf = PUBLIC_KEY.replace('\n', "\r\n");
    let files = [
        ("minions/a", PUBLIC_KEY.trim()),
        ("minions/b", PUBLIC_KEY),
        ("minions/damaged", "no key"),
        ("minions/.key_cache", PUBLIC_KEY),
        ("minions_rejected/b", PUBLIC_KEY),
        ("minions_pre/c", &crlf),
    ];
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }
    let listed = SaltPki(folder.path()).listed_keys().unwrap();
    let states: Vec<_> = listed.iter().map(|it| (it.id.as_str(), it.state)).collect();
    assert_eq!(states, [("b", KeyState::Rejected), ("a", KeyState::Accepted), ("c", KeyState::Pending)]);
    assert!(listed.iter().all(|it| it.key == listed[0].key));
}

#[test]
fn a_pair_is_found_behind_a_broken_link_and_must_match() {
    let (folder, pair) = (tempfile::tempdir().unwrap(), KeyPair::generate().unwrap());
    let (pki, path) = (SaltPki(folder.path()), |name| folder.path().join(name));
    assert!(pki.key_pair("master").unwrap().is_none());
    fs::write(path("top.pem"), pair.private_pem().unwrap()).unwrap();
    std::os::unix::fs::symlink("/moved/away/top.pem", path("master.pem")).unwrap();
    assert_eq!(pki.key_pair("master").unwrap().unwrap().public(), pair.public());
    fs::write(path("master.pub"), PUBLIC_KEY).unwrap();
    let error = format!("{:#}", pki.key_pair("master").err().unwrap());
    assert!(error.contains("master.pem") && error.contains("another key's"), "{error}");
}

#[tokio::test]
async fn secrets_of_a_newer_release_are_refused_and_kept() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("stock.secrets");
    fs::write(&path, b"\x02later").unwrap();
    let settings = Settings {
        publish_session: Duration::ZERO,
        publish_hash: Hash::Sha1,
        key_signatures: None,
        requires_signed_returns: false,
        drops_badly_signed_returns: false,
        max_request_age: Duration::ZERO,
        allows_resigning: false,
        poll_interval: Duration::from_secs(1),
        syndic_wait: Duration::ZERO,
        max_return_bytes: 1,
    };
    let ports = Ports::bind([127, 0, 0, 1].into(), 0, 0).unwrap();
    let error =
        Server::start(ports, KeyPair::generate().unwrap(), folder.path(), settings, drop).err().unwrap();
    assert!(format!("{error:#}").contains("upgrade Brine"), "{error:#}");
    assert_eq!(fs::read(path).unwrap(), b"\x02later");
}
