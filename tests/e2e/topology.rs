//! Shapes of tree.

use serde_json::json;

use crate::fleet::Region;

#[test]
fn a_ping_passes_through_all_three_roles() {
    let region = Region::start(["web1"]);
    assert_eq!(region.top.exec("'*' test.ping"), json!({"web1": true}));
}
