//! Whoever answers at a relay's address, and is no relay that the node obeys.

use brine_pki::Credentials;
use brine_proto::keys::Verdict;
use brine_proto::wire::{ALPN, Down, Up};

use super::peer::{Impostor, Peer};
use super::{AT_ANY_TIME, assert_answers, credentials_of, forged_job, take_over, under_foreign_ca};
use crate::fleet::{Fleet, Node};

/// `eu` has two relays. `eu-2` never runs, and its address is the impostor's.
struct Vacancy {
    syndic: Node,
    top: Node,
    fleet: Fleet,
}

impl Vacancy {
    fn start() -> Self {
        let fleet = Fleet::new()
            .site("global", None, &["top"])
            .site("eu", Some("global"), &["eu-2", "eu-1"])
            .site("us", Some("global"), &["us-1"])
            .site("lab", Some("eu"), &["lab-1"]);
        let [top, syndic] = ["top", "eu-1"].map(|id| fleet.relay(id).started());
        top.accept(&["eu-1"]);
        Self { syndic, top, fleet }
    }

    fn enrol(&self, node: Node) -> (Credentials, Node) {
        node.start();
        self.top.accept(&[&node.id]);
        (take_over(&node), node)
    }

    /// An enrolled minion of `eu`, stopped, that will dial the impostor first and `eu-1` next.
    fn victim(&self) -> (Credentials, Node) {
        let (credentials, node) = self.enrol(self.fleet.minion("web1", "eu-1"));
        node.set("master", ["eu-2", "eu-1"].map(|relay| self.fleet.address(relay)));
        (credentials, node)
    }

    fn impostor(&self, credentials: &Credentials, alpn: &[u8]) -> Impostor {
        Impostor::listen(self.fleet.port("eu-2"), credentials, alpn)
    }

    /// Starts the victim with only the impostor to turn to, until it has logged its reason to refuse.
    #[track_caller]
    fn assert_refused(&self, credentials: &Credentials, alpn: &[u8], reason: &str) {
        let (_, victim) = self.victim();
        self.syndic.stop();
        let _impostor = self.impostor(credentials, alpn);
        victim.set("master", self.fleet.address("eu-2")).start();
        victim.wait_for_log(reason);
        assert!(!victim.log().contains(&format!("at {}\n", self.fleet.address("eu-2"))), "it linked");

        victim.set("master", self.fleet.address("eu-1")).reload();
        self.syndic.start();
        self.top.wait_for_minions(&["web1"]);
    }
}

/// The next link on which a node speaks. It may only apply for a certificate there.
#[track_caller]
fn next_applicant(impostor: &mut Impostor) -> Peer<Up> {
    let (peer, first_word) = impostor.accept();
    assert!(matches!(first_word, Up::Apply(_)), "it took the impostor for its relay: {first_word:?}");
    peer
}

#[test]
fn a_minion_refuses_a_relay_under_a_foreign_ca() {
    let vacancy = Vacancy::start();
    vacancy.syndic.wait_for_log("received a certificate");
    let forged = under_foreign_ca(&credentials_of(&vacancy.syndic));
    vacancy.assert_refused(&forged, ALPN, "but this node has pinned");
}

#[test]
fn a_minion_refuses_a_forged_certificate_that_comes_with_the_real_ca() {
    let vacancy = Vacancy::start();
    vacancy.syndic.wait_for_log("received a certificate");
    let real = credentials_of(&vacancy.syndic);
    let forged = Credentials { trust: real.trust.clone(), ..under_foreign_ca(&real) };
    vacancy.assert_refused(&forged, ALPN, "the certificate of eu-1 is not from our CA");
}

#[test]
fn a_minion_refuses_another_minion_as_its_relay() {
    let vacancy = Vacancy::start();
    let (rogue, _) = vacancy.enrol(vacancy.fleet.minion("rogue", "eu-1"));
    vacancy.assert_refused(&rogue, ALPN, "rogue is a minion, and cannot act as a relay");
}

#[test]
fn a_minion_says_that_its_relay_has_another_wire_version() {
    let vacancy = Vacancy::start();
    vacancy.syndic.wait_for_log("received a certificate");
    vacancy.assert_refused(&credentials_of(&vacancy.syndic), b"brine/2", "it speaks another wire version");
}

#[test]
fn a_minion_does_not_obey_another_sites_relay_and_finds_its_own() {
    let vacancy = Vacancy::start();
    let (rogue, _) = vacancy.enrol(vacancy.fleet.relay("us-1"));
    let (_, victim) = vacancy.victim();
    let mut impostor = vacancy.impostor(&rogue, ALPN);
    victim.start();
    let mut peer = next_applicant(&mut impostor);
    peer.send(&Down::Order { parcel: forged_job("top", &victim), terms: AT_ANY_TIME });
    victim.wait_for_log("us-1 answered our application with something else");

    impostor.hang_up_on_all();
    vacancy.top.wait_for_minions(&["web1"]);
    assert!(!victim.path("obeyed").exists());
    vacancy.syndic.wait_for_log("neither this relay's site global/eu nor its parent");
}

#[test]
fn a_syndic_does_not_obey_another_sites_relay() {
    let vacancy = Vacancy::start();
    let (rogue, _) = vacancy.enrol(vacancy.fleet.relay("us-1"));
    let lab = vacancy.fleet.relay("lab-1").started();
    let victim = vacancy.fleet.minion("web1", "lab-1").started();
    vacancy.top.accept(&["lab-1"]);
    vacancy.top.admit(&["web1"]);

    let mut impostor = vacancy.impostor(&rogue, ALPN);
    let mut peer = next_applicant(&mut impostor);
    let (parcel, targets) = (forged_job("top", &victim), vec![credentials_of(&victim).identity.member()]);
    peer.send(&Down::Welcome { relays: Vec::new(), max_return_bytes: usize::MAX });
    peer.send(&Down::Dispatch { parcel, terms: AT_ANY_TIME, targets });
    lab.wait_for_log("us-1 answered our application with something else");
    assert_answers(&vacancy.top, "web1");
    assert!(!victim.path("obeyed").exists());
}

#[test]
fn a_relay_cannot_win_a_minion_back_with_its_old_certificate() {
    let fleet = Fleet::new().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]).site(
        "us",
        Some("global"),
        &["us-1"],
    );
    let [top, eu, us] = ["top", "eu-1", "us-1"].map(|id| fleet.relay(id).started());
    let victim = fleet.minion("web1", "eu-1").started();
    top.accept(&["eu-1", "us-1"]);
    top.admit(&["web1"]);
    let old = credentials_of(&victim);
    let fleet = fleet.claiming("us", &["web1"]);
    fleet.give_topology(&top);
    top.reload();
    us.wait_for_minions(&["web1"]);

    let mut impostor = Impostor::listen(fleet.port("spare"), &take_over(&eu), ALPN);
    victim.set("master", fleet.address("spare")).reload();
    let verdict = Verdict::Granted { certificate: old.certificate, relays: Vec::new() };
    let mut peer = next_applicant(&mut impostor);
    peer.send(&Down::Verdict { name: old.identity.key_name(), verdict });
    victim.wait_for_log("older than the one");
    assert_eq!(credentials_of(&victim).identity.site.as_str(), "global/us");

    victim.set("master", fleet.address("us-1")).reload();
    top.wait_for_minions(&["web1"]);
}
