//! The other sources of `ext_pillar`, with ids and grains that are not plain words.

use serde_json::json;

use super::transports::{PASSWORD, web_server};
use super::{Repository, masterless};
use crate::fleet::Fleet;

const ITEMS: &str = "call pillar.items unmask=True";

#[test]
fn an_id_or_a_grain_stays_text_and_a_failure_is_an_error() {
    let (fleet, id) = (Fleet::new(), "a b;$(echo c)?&#");
    let (_server, address) = web_server(&fleet);
    let minion = masterless(&fleet, "a").with("id", id).with("ca_bundle", json!(fleet.path("web.crt")));
    minion.set("grains", json!({"site": {"name": "eu/west?"}, "sly": ".."}));
    minion.write(&format!("tree/hosts/{id}/key"), "own\n");
    for path in ["mine/key", "mine/group", "others/secret"] {
        minion.write(&format!("tree/nodegroups/{path}"), "of a group");
    }
    minion.set("nodegroups", json!({"mine": "a*", "others": "b*"}));
    let web = |path: &str, password: &str| {
        let url = format!("https://{address}/echo/{path}");
        json!({"http_json": {
            "url": url, "with_grains": true, "username": "me", "password": password,
            "header_dict": {"Team": "ops"}, "namespace": "web",
        }})
    };
    let sources = json!([
        {"cmd_yaml": r#"printf 'bare: "%b"\ndouble: "%b"\n' %s "%s""#},
        {"cmd_json": r#"echo '{"single": "%s"}'"#},
        {"file_tree": {"root_dir": minion.path("tree")}},
        web("<site:name>/%s", PASSWORD),
        web("<missing>", "never sent"),
    ]);
    let answer = json!({"path": "/echo/eu%2Fwest%3F/a%20b%3B%24%28echo%20c%29%3F%26%23", "team": "ops"});
    let expected =
        json!({"bare": id, "double": id, "single": id, "key": "own", "group": "of a group", "web": answer});
    assert_eq!(minion.set("ext_pillar", sources).json(ITEMS)["local"], expected);

    for (source, complaint) in [
        (json!({"cmd_yaml": "echo 'a: 1'; exit 3"}), "exited with 3"),
        (json!({"cmd_yaml": "echo '[a]'"}), "not a dict"),
        (json!({"cmd_json": "echo '{secret'"}), "not valid JSON"),
        (json!({"cmd_json": "sh -c 'echo %s'"}), "for code"),
        (json!({"file_tree": {"root_dir": minion.path("none")}}), "there is no folder"),
        (json!({"file_tree": {"root": "/"}}), "no argument `root`"),
        (web("%s", "wrong"), "401"),
        (web("<sly>", PASSWORD), "looks like a path"),
    ] {
        let ran = minion.set("ext_pillar", json!([source])).brine(ITEMS).exits(1).prints(complaint);
        assert!(!ran.to_string().contains("secret"), "{ran}");
    }

    minion.write("own/cmd_yaml.py", "def ext_pillar(minion_id, pillar, command): return {'own': command}\n");
    minion.set("pillar_dirs", json!([minion.path("own")])).set("ext_pillar", json!([{"cmd_yaml": "false"}]));
    assert_eq!(minion.json(ITEMS)["local"], json!({"own": "false"}));
}

#[test]
fn check_reads_the_files_of_each_pillar_remote() {
    let fleet = Fleet::new();
    let remotes = ["first", "second"].map(|name| {
        let unreached = format!("{{% if false %}}{{{{ salt['{name}.lacking']() }}}}{{% endif %}}\n");
        format!("master {}", Repository::new(&fleet, name, &[("data.sls", &unreached)]).url())
    });
    let minion = masterless(&fleet, "a").with("ext_pillar", json!([{"git": remotes}]));
    minion.write("states/empty.sls", "");
    let ran = minion.brine(&format!("check --states {}", minion.path("states").display()));
    ran.exits(1).prints("pillar://data.sls").prints("first.lacking").prints("second.lacking");
}
