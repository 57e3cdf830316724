//! `brine check` on Salt's config: a verdict for each key.

use serde_json::{Value, json};

use super::Folder;
use crate::fleet::{RELEASES, Running, Stock, program};

/// `FILE KEY VERDICT` of each key but `root_dir`, in the order of reading.
fn verdicts(folder: &Folder) -> Vec<String> {
    let report = folder.check("--out=json").json();
    let keys = report["keys"].as_array().unwrap().iter().filter(|it| it["key"] != "root_dir");
    let line = |it: &Value| ["file", "key", "verdict"].map(|field| it[field].as_str().unwrap()).join(" ");
    keys.map(|it| line(it).replace(&format!("{folder}/"), "")).collect()
}

#[test]
fn every_key_is_named_with_its_file_even_if_one_stops_the_node() {
    let folder = Folder::of(&[
        (
            "master",
            "root_dir: ROOT\nid: top\nworker_threads: 9\nauto_acept: True\ntimeout: 7\ninclude: more/*\n",
        ),
        ("master.d/acl.conf", "# who may\nsudo_acl: True\ntimeout: 9\nnodegroups: {a: 'a*'}\n"),
        (
            "master.d/git.conf",
            "gitfs_remotes: ['https://me:hunter2@git.example.com/x']\ngitfs_password: hunter2\nnodegroups: {b: 'b*'}\n",
        ),
        ("more/db", "mysql.pass: hunter2\nmongo.password: hunter2\nkeep_jobs: hunter2\n"),
        ("minion", "root_dir: ROOT\nmine_interval: 5\n"),
    ]);
    let expected = [
        "master id honoured",
        "master worker_threads irrelevant",
        "master auto_acept unknown",
        "master timeout irrelevant",
        "master include honoured",
        "master.d/acl.conf sudo_acl unsupported",
        "master.d/acl.conf timeout honoured",
        "master.d/acl.conf nodegroups honoured",
        "master.d/git.conf gitfs_remotes unsupported",
        "master.d/git.conf gitfs_password honoured",
        "master.d/git.conf nodegroups honoured",
        "more/db mysql.pass honoured",
        "more/db mongo.password unknown",
        "more/db keep_jobs unsupported",
        "minion mine_interval honoured",
    ];
    assert_eq!(verdicts(&folder), expected);

    let text = folder.check("").exits(1).prints("has 2 errors").says("acl.conf:2");
    let lines: Vec<_> =
        text.stdout.lines().map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in [
        "honoured id master:2",
        "irrelevant timeout master:5 replaced by the value in master.d/acl.conf",
        "unknown auto_acept master:4 did you mean `auto_accept`?",
        "unsupported sudo_acl master.d/acl.conf:2 stops the node: give each user rights with `publisher_acl`, and remove this",
        "Keys: 10 honoured, 2 irrelevant, 2 unknown, 3 unsupported.",
    ] {
        assert!(lines.iter().any(|it| it == line), "{line}\n{text}");
    }
    let data = folder.check("--out=json").exits(1);
    assert_eq!((&data.json()["valid"], &data.json()["errors"][0]["line"]), (&json!(false), &json!(2)));
    assert!(!format!("{text}{data}").contains("hunter2"), "{text}{data}");
}

#[test]
fn a_key_that_names_what_this_host_lacks_is_honoured_and_stops_the_node() {
    for (side, line, verdict) in [
        ("master", "rest_cherrypy: {port: 8000, ssl_crt: ROOT/no.crt, ssl_key: ROOT/no.key}", "honoured"),
        ("master", "user: no-such-user", "honoured"),
        ("minion", "user: no-such-user", "honoured"),
        ("minion", "join_token: half", "unsupported"),
    ] {
        let folder = Folder::of(&[(side, &format!("root_dir: ROOT\n{line}\n"))]);
        let found = folder.check("--out=json").exits(1).json()["keys"][1].take();
        assert_eq!((&found["verdict"], &found["stops_node"]), (&json!(verdict), &json!(true)), "{found}");
        assert!(found["note"].is_string(), "{found}");
    }
}

#[test]
fn a_folder_without_config_is_said_to_set_no_key() {
    Folder::of(&[("minion.conf", "id: web1")]).check("").prints("No `master` or `minion` config");
}

#[test]
fn a_loss_fails_only_a_strict_check() {
    for (line, code) in [("engines: [{slack: {}}]", 1), ("my_key: 1", 1), ("engines: []", 0)] {
        let folder =
            Folder::of(&[("minion", &format!("root_dir: ROOT\nid: web1\nmaster: 127.0.0.1\n{line}\n"))]);
        folder.check("").succeeds().prints("is valid");
        folder.check("--strict").exits(code);
    }
}

#[test]
fn a_verdict_follows_the_value_the_file_and_the_role() {
    const MASTER: (&str, &str) = ("master", "root_dir: ROOT\nid: top\n");
    const SYNDIC: (&str, &str) = ("master", "root_dir: ROOT\nid: eu-1\nsyndic_master: 127.0.0.1\n");
    const MINION: (&str, &str) = ("minion", "root_dir: ROOT\n");
    let with_module =
        [("master", "root_dir: ROOT\nfile_roots: {base: [ROOT/srv]}\n"), ("srv/_pillar/vault.py", "")];
    let cases: &[(&[_], _, _, _)] = &[
        (&[MASTER], "master", "fileserver_backend: [roots, gitfs]", "honoured"),
        (&[MASTER], "master", "fileserver_backend: [roots, hgfs]", "unsupported"),
        (&[MASTER], "master", "gitfs_provider: pygit2", "irrelevant"),
        (&[MASTER], "master", "ext_pillar: [{git: [main /srv/pillar.git]}, {cmd_json: x}]", "honoured"),
        (&[MASTER], "master", "ext_pillar: [{git: [{main /srv/pillar.git: [rot: x]}]}]", "unsupported"),
        (&[MASTER], "master", "job_cache: True", "irrelevant"),
        (&[MASTER], "master", "job_cache: False", "unsupported"),
        (&[MASTER], "master", "max_minions: 0", "irrelevant"),
        (&[MASTER], "master", "tracing: {enabled: false}", "irrelevant"),
        (&[MASTER], "master", "transport: zeromq", "honoured"),
        (&[MASTER], "master", "transport: tcp", "unsupported"),
        (&[MASTER], "master", "ext_pillar: [{inventory: {}}]", "honoured"),
        (&[MASTER], "master", "ext_pillar: [{vault: path=secret}]", "unsupported"),
        (&with_module, "master", "ext_pillar: [{vault: path=secret}]", "honoured"),
        (&[MASTER], "master", "renderer: jinja | json", "honoured"),
        (&[MASTER], "master", "renderer: mako|yaml", "unsupported"),
        (&[MASTER], "master", "auth.ldap.server: ldap.example.com", "unsupported"),
        (&[MASTER], "master", "rest_cherrypy: {port: 8000, disable_ssl: True, static: /srv}", "honoured"),
        (&[MASTER], "master", "rest_cherrypy: {port: x, disable_ssl: True}", "unsupported"),
        (&[MASTER], "master", "external_auth: {pam: {fred: [test.ping]}}", "honoured"),
        (&[MASTER], "master", "external_auth: {ldap: {fred: [test.ping]}}", "unsupported"),
        (&[MASTER], "master", "netapi_enable_clients: [local, ssh]", "unsupported"),
        (&[MASTER], "master", "output: table", "unsupported"),
        (&[MASTER], "master", "jinja_env: {trim_blocks: True}", "honoured"),
        (&[MASTER], "master", "publisher_acl: {fred: 7}", "unsupported"),
        (&[MASTER], "master", "startup_states: highstate", "irrelevant"),
        (&[MASTER], "master", "auto_accept: True", "honoured"),
        (&[SYNDIC], "master", "auto_accept: True", "unsupported"),
        (&[MINION], "minion", "auto_accept: True", "irrelevant"),
        (&[MINION], "minion", "environment: prod", "unsupported"),
        (&[MINION], "minion", "reactor: [{a: [b.sls]}]", "unsupported"),
        (&[MINION], "minion", "mysql.pass: sdb://vault/db", "unsupported"),
        (&[MINION], "minion", "return: mine, kafka", "unsupported"),
        (&[MINION], "minion", "return: mine, redis", "honoured"),
        (&[MINION], "minion", "beacons: {load: [], mine: []}", "honoured"),
        (&[MINION], "minion", "beacons: {logins: [{beacon_module: wtmp}]}", "unsupported"),
        (&[MINION], "minion", "schedule: {a: {function: test.ping, hours: 1}}", "honoured"),
        (&[MINION], "minion", "schedule: {a: {function: test.ping, skip_function: b}}", "unsupported"),
        (&[MASTER, MINION], "minion", "id: top", "honoured"),
        (&[MASTER, MINION], "minion", "id: other", "unsupported"),
        (&[MASTER, MINION], "minion", "master: localhost", "irrelevant"),
        (&[MASTER, MINION], "minion", "master: 192.0.2.9", "unsupported"),
        (&[MASTER, MINION], "minion", "log_level: debug", "irrelevant"),
        (&[MASTER, MINION], "master", "user: nobody", "unsupported"),
        (&[MASTER], "minion", "grains: {rack: 1}", "unsupported"),
    ];
    for (files, side, line, verdict) in cases {
        let file = format!("{side}.d/case.conf");
        let found = verdicts(&Folder::of(&[files, &[(file.as_str(), *line)][..]].concat()));
        let expected = format!("{file} {} {verdict}", line.split(':').next().unwrap());
        assert!(found.contains(&expected), "{line}: {found:?}");
    }
}

#[test]
fn no_key_of_a_stock_release_is_unknown_and_each_loss_has_a_note() {
    let script = "import json, salt.config as c
keys = {*c.VALID_OPTS, *c.DEFAULT_MASTER_OPTS, *c.DEFAULT_MINION_OPTS, *c.DEFAULT_API_OPTS}
print(json.dumps(dict.fromkeys(keys - {'include', 'default_include', 'root_dir'}, 'x')))";
    let runs =
        RELEASES.map(|it| Running::start(program(&Stock::installed(it, "python")).args(["-c", script])));
    for mut run in runs {
        let keys = run.finish().succeeds();
        let folder = Folder::of(&[("master", "root_dir: ROOT"), ("master.d/all.conf", &keys.stdout)]);
        let report = folder.check("--out=json").json();
        let found = report["keys"].as_array().unwrap();
        assert_eq!(found.len(), keys.json().as_object().unwrap().len() + 1);
        let is_unexplained =
            |it: &&Value| it["verdict"] == "unknown" || it["verdict"] != "honoured" && it["note"].is_null();
        assert_eq!(found.iter().find(is_unexplained), None);
    }
}
