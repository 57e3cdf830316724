//! What formulas rely on: what templates learn of the host and its config, and how their files combine.

use brine_value::map;

use crate::debian_root::{in_debian_root, minion_with, replay};

#[test]
fn templates_see_the_host_as_in_salt() {
    replay("templates");
}

#[test]
fn files_that_include_each_other_run_as_in_salt_3006() {
    replay("mutual-includes");
}

#[test]
fn an_sdb_address_is_never_taken_for_the_secret() {
    in_debian_root(|_| {
        let minion = minion_with(map! { "password" => "sdb://vault/db" });
        let template = "string=x {{ salt['config.get']('password') }}";
        for words in [["config.get", "password"], ["slsutil.renderer", template]] {
            let (value, retcode) = minion.call(&words);
            assert!(retcode == 1 && value.to_string().contains("password is an sdb:// address"), "{value}");
        }
    });
}
