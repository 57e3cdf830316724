//! Stock minions count as native ones do.

use serde_json::json;

use super::{serving, wait_for_values};
use crate::fleet::{Fleet, RELEASES};

#[test]
fn a_stock_minion_its_jobs_and_its_files_are_counted() {
    let fleet = serving(Fleet::with_default_ports());
    let top = fleet.relay("top").started();
    let minion = fleet.stock_minion("old", RELEASES[2], "top");
    minion.start();
    top.accept(&["old"]);
    wait_for_values(&top, &[("brine_minions_connected{site=global}", 1), ("brine_minions_attached", 1)]);
    // It comes in three chunks.
    top.write("srv/salt/large", &"large\n".repeat(200_000));
    top.wait_for_json("exec --static -t 10 old test.ping", &json!({"old": true}));
    top.exec("old cp.cache_file salt://large");
    top.brine("exec old cmd.run false").exits(1);
    wait_for_values(
        &top,
        &[
            ("brine_file_cache_requests_total{result=own}", 1),
            ("brine_job_outcomes_total{outcome=failed}", 1),
        ],
    );
    drop(minion);
    wait_for_values(
        &top,
        &[("brine_minions_known{site=global}", 1), ("brine_minions_connected{site=global}", 0)],
    );
}
