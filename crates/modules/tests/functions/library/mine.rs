//! The mine of a minion with no master.

use crate::debian_root::replay;

#[test]
fn definitions_and_answers_match_salt() {
    replay("mine");
}
