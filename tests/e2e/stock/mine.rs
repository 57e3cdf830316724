//! Stock minions in the mine, as peers, and in an orchestration.

use serde_json::json;

use super::{IDS, Site, each};
use crate::fleet::Fleet;

#[test]
fn stock_minions_share_the_mine_ask_as_peers_and_are_orchestrated() {
    let site = Site::without_minions_running(Fleet::with_default_ports());
    let Site { top, fleet, .. } = &site.with_minions_running();
    let _native = fleet.minion("native", "top").started();
    top.admit(&["native"]);
    top.set("peer", json!({"s": ["test.echo"]})).set("peer_run", json!({"s": ["test.arg"]})).reload();

    top.exec("'*' mine.send test.ping");
    let everyone = each(&["native", IDS[0], IDS[1], IDS[2]], true);
    top.wait_for_json("run mine.get '*' test.ping", &everyone);
    assert_eq!(top.exec("'s*' mine.get '*' test.ping"), each(&IDS, everyone));
    top.exec("s3008 mine.send test.true allow_tgt=native");
    let restricted = json!({"native": {"s3008": true}, "s3006": {}});
    top.wait_for_json("exec --static -L native,s3006 mine.get '*' test.true", &restricted);
    top.exec("s3006 mine.delete test.ping");
    top.exec("s3007 mine.flush");
    top.wait_for_json("run mine.get 's*' test.ping", &json!({"s3008": true}));

    assert_eq!(
        top.exec("'s*' publish.publish native test.echo hello timeout=30"),
        each(&IDS, json!({"native": "hello"}))
    );
    assert_eq!(top.exec("'s*' publish.publish native test.ping"), each(&IDS, json!({})));
    assert_eq!(top.exec("'s*' publish.runner test.arg x"), each(&IDS, json!({"args": ["x"], "kwargs": {}})));

    top.write("srv/salt/fine.sls", "fine: test.succeed_with_changes");
    top.write("srv/salt/all.sls", "all: {salt.state: [{tgt: '*'}, {sls: fine}, {batch: 2}]}");
    top.brine("run state.orch all").succeeds().prints("Updating native, s3006, s3007, s3008.");
}
