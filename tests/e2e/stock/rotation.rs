//! A change of CA, of which a stock minion notices nothing.

use serde_json::json;

use super::wait_for_answers;
use crate::fleet::{Fleet, RELEASES};

#[test]
fn a_stock_minion_notices_no_change_of_ca() {
    let fleet = Fleet::with_default_ports().impatient().site("global", None, &["top"]);
    let fleet =
        fleet.site("eu", Some("global"), &["eu-1"]).site("lab", Some("eu"), &["lab-1"]).serving_stock("lab");
    let [top, eu, lab] = ["top", "eu-1", "lab-1"].map(|id| fleet.relay(id).started());
    top.accept(&["eu-1", "lab-1"]);
    let _minion = fleet.stock_minion("salted", RELEASES[2], "lab-1").started();
    top.accept(&["salted"]);
    wait_for_answers(&top, &["salted"]);
    let sign_ins = || lab.log().matches("stock minion salted signed in").count();
    let before = sign_ins();

    fleet.network().cut(&["lab-1"], &["eu-1"]);
    top.rotate_ca();
    top.wait_for_stragglers(&["lab-1"]);
    top.brine("key -y --retire-ca --force").succeeds();
    assert_eq!(lab.exec("salted test.ping"), json!({"salted": true}));
    eu.wait_for_retirement(0);

    // A syndic that has forgotten the minion believes only a certificate of the new CA.
    eu.stop();
    fs_err::remove_dir_all(eu.cache_dir()).unwrap();
    eu.start();
    fleet.network().heal();
    wait_for_answers(&top, &["salted"]);
    assert_eq!((sign_ins(), top.json("key -L")["minions_pre"].clone()), (before, json!([])));
}
