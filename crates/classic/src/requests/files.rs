//! The file server's commands, as a master answers them that has one empty environment.

use brine_value::{Map, Value, map};

const ENVIRONMENT: &str = "base";

/// `None` if it is no such command. No path is looked at, so none can leave its folder.
pub(super) fn answer(command: &str) -> Option<Value> {
    let nothing = || Value::List(Vec::new());
    Some(match command {
        "_file_envs" => vec![ENVIRONMENT].into(),
        "_file_list" | "_dir_list" | "_file_list_emptydirs" => nothing(),
        "_symlink_list" => Map::new().into(),
        "_file_hash" => "".into(),
        "_file_find" => map! { "path" => "", "rel" => "" }.into(),
        "_serve_file" => map! { "data" => "", "dest" => "" }.into(),
        "_file_recv" => false.into(),
        "_master_opts" => map! {
            "renderer" => "jinja|yaml", "state_top" => "top.sls", "file_roots" => map! { ENVIRONMENT => nothing() },
        }
        .into(),
        _ => return None,
    })
}
