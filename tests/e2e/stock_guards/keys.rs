//! Signing in, and what becomes of keys.

use brine_stock_client::Admission;
use brine_value::{Map, map};
use serde_json::json;

use super::{KEY, OTHER_KEY, Site, ask, changed, done, is_served, wait_for_admission};
use crate::fleet::{Node, wait_until};

const ROTATED: &str = "rotated the publish key";
const MAX_DENIED_KEYS_PER_ID: usize = 8;

#[test]
fn an_id_that_could_leave_its_folder_is_refused() {
    let site = Site::start();
    for id in ["", ".", "..", "../web1", "/web1", "a/b", "a\\b", "a\0b", "a\nb", &"a".repeat(1000)] {
        assert_eq!(done(site.client(id, &KEY).sign_in()), Admission::Refused, "{id:?}");
    }
    site.signed_in("web1", &KEY);
    let keys = site.top.json("key -L");
    assert_eq!(
        keys,
        json!({"minions": ["web1"], "minions_pre": [], "minions_rejected": [], "minions_denied": []})
    );
}

#[test]
fn a_key_is_served_only_while_it_is_accepted() {
    let site = Site::start_with(|top| top.with("auto_accept", false));
    let mut web1 = site.client("web1", &KEY);
    assert_eq!(done(web1.sign_in()), Admission::Pending);
    site.top.wait_for_key("minions_pre", "web1");
    assert_eq!(done(web1.sign_in()), Admission::Pending);
    site.top.accept(&["web1"]);
    wait_for_admission(&mut web1, Admission::Accepted);
    assert!(is_served(&mut web1));

    site.top.brine("key -y --include-accepted -r web1").succeeds();
    assert!(!is_served(&mut web1));
    assert_eq!(done(web1.sign_in()), Admission::Refused);
}

#[test]
fn signing_in_under_a_taken_id_disturbs_nobody() {
    let site = Site::start();
    let mut web1 = site.signed_in("web1", &KEY);
    wait_for_admission(&mut site.client("web1", &OTHER_KEY), Admission::Refused);
    site.top.wait_for_key("minions_denied", "web1");

    // Anyone who knows the public key can ask this much.
    assert_eq!(site.signed_in("web1", &KEY).session().unwrap(), web1.session().unwrap());
    assert!(is_served(&mut web1));
    assert_eq!(site.top.json("run manage.up"), json!([]));
}

/// The bound on all unaccepted keys is too high to reach here, and is tested beside the registry.
#[test]
fn the_keys_that_wait_under_one_id_are_bounded() {
    let site = Site::start_with(|top| top.with("auto_accept", false));
    let mut stranger = site.client("web1", &KEY);
    for letter in 'a'..='t' {
        // Another modulus is another key, and signing in needs no private half.
        let mut pem = KEY.public_pem.clone();
        pem.replace_range(200..201, &letter.to_string());
        let load = changed(stranger.sign_in_load(), map! { "pub" => pem });
        done(stranger.exchange(map! { "enc" => "clear", "version" => 3, "load" => load }));
    }
    site.top.wait_for_log("too many unaccepted keys");
    assert_eq!(site.top.log().matches("this key is denied").count(), MAX_DENIED_KEYS_PER_ID);
    assert_eq!(site.top.json("key -L")["minions_pre"], json!(["web1"]));
}

#[test]
fn a_deleted_key_reads_no_later_job() {
    let site = Site::start();
    let (mut web1, mut gone) = (site.puppet("web1", &KEY), site.puppet("gone", &OTHER_KEY));
    let old = gone.client().session().unwrap().publish_key.clone();
    assert_eq!(web1.client().session().unwrap().publish_key, old);

    site.top.brine("key -y -d gone").succeeds();
    assert!(!is_served(gone.client()));
    site.top.wait_for_log(ROTATED);
    site.assert_answers(&mut web1);
    assert_ne!(web1.client().session().unwrap().publish_key, old);
    assert_eq!(done(gone.client().sign_in()), Admission::Pending);
}

#[test]
fn a_key_that_is_accepted_anew_does_not_revive_the_old_session() {
    let site = Site::start();
    let mut old = site.signed_in("web1", &KEY);
    site.top.brine("key -y -d web1").succeeds();
    let mut new = site.signed_in("web1", &OTHER_KEY);
    assert!(is_served(&mut new) && !is_served(&mut old));
    assert_ne!(new.session().unwrap().key, old.session().unwrap().key);
}

#[test]
fn rotate_aes_key_false_keeps_the_publish_key() {
    let site = Site::start_with(|top| top.with("rotate_aes_key", false));
    let (mut web1, mut gone) = (site.puppet("web1", &KEY), site.signed_in("gone", &OTHER_KEY));
    site.top.brine("key -y -d gone").succeeds();
    assert!(!is_served(&mut gone));
    site.assert_answers(&mut web1);
    assert_eq!(web1.client().session().unwrap().publish_key, gone.session().unwrap().publish_key);
}

#[test]
fn the_publish_key_rotates_every_publish_session() {
    let site = Site::start_with(|top| top.with("publish_session", 1));
    let mut web1 = site.signed_in("web1", &KEY);
    for _ in 0..2 {
        let old = web1.session().unwrap().publish_key.clone();
        wait_until("another publish key", || {
            done(web1.sign_in());
            web1.session().unwrap().publish_key != old
        });
    }
}

#[test]
fn a_minion_may_revoke_its_own_key_if_that_is_allowed() {
    for is_allowed in [true, false] {
        let site = Site::start_with(|top| top.with("allow_minion_key_revoke", is_allowed));
        let (mut web1, mut web2) = (site.signed_in("web1", &KEY), site.signed_in("web2", &KEY));
        assert_eq!(ask(&mut web1, "revoke_auth", Map::new()), Some(is_allowed.into()));
        let left = if is_allowed { json!(["web2"]) } else { json!(["web1", "web2"]) };
        site.top.wait_for_json("key -l accepted", &json!({ "minions": left }));
        assert_eq!([is_served(&mut web1), is_served(&mut web2)], [!is_allowed, true]);
    }
}

#[test]
fn a_restart_needs_no_new_sign_in() {
    let site = Site::start();
    let mut web1 = site.puppet("web1", &KEY);
    site.assert_answers(&mut web1);
    let (session, logged) = (web1.client().session().unwrap().clone(), site.top.log().len());
    assert!(site.top.log().contains("web1 signed in"));

    for end in [Node::stop, Node::kill] {
        end(&site.top);
        site.start_top();
        assert!(is_served(web1.client()));
        web1.subscription = done(web1.minion.subscribe());
        // It drops a job whose serial number is not above the last, as a stock minion does.
        site.assert_answers(&mut web1);
    }
    assert_eq!(*web1.client().session().unwrap(), session);
    assert!(!site.top.log()[logged..].contains("signed in"));
}
