//! A stock syndic below a Brine master.

use serde_json::json;

use super::adoption::{accept_with_salt_key, salts_files};
use super::{IDS, each, one_of_each, starts, wait_for_recovery};
use crate::fleet::{Fleet, HELD_JOB, Stock, names};

/// The syndic of 3008.4 hangs on Python 3.11.
const RELEASE: &str = "3007.16";

#[test]
fn jobs_pass_through_a_stock_syndic_until_brine_takes_its_place() {
    let fleet = Fleet::with_default_ports();
    let top = fleet.relay("top").with("stock_syndics", ["branch"]).with("syndic_wait", 10).started();
    let _native = fleet.minion("native", "top").started();
    top.admit(&["native"]);
    let syndic = fleet.stock_syndic("branch", RELEASE, "top").started();
    let minions = &one_of_each(&fleet, IDS, "branch").map(Stock::started);
    top.accept(&["branch"]);
    accept_with_salt_key(&syndic, minions);

    let everyone = each(&["native", IDS[0], IDS[1], IDS[2]], true);
    top.wait_for_json("exec --static '*' test.ping", &everyone);
    assert_eq!(names(&top.exec("-G 'saltversion:3007.*' test.ping")), ["s3007"]);
    let held = top.issue(&format!("'s*' {HELD_JOB}"));
    minions.iter().for_each(|minion| minion.node.wait_for_start());
    minions.iter().for_each(|minion| minion.node.release());
    top.wait_for_returns(&held, each(&IDS, "released"));

    syndic.stop();
    let before = salts_files(&syndic);
    syndic.node.start();
    // Having a `minion` file, it runs jobs too.
    top.wait_for_connected(5);
    wait_for_recovery(&top, minions);
    top.wait_for_minions(&["branch"]);
    assert_eq!(starts(minions), [1; 3]);
    assert_eq!(top.json("key -L")["minions_pre"], json!([]));
    assert_eq!(salts_files(&syndic), before);
}
