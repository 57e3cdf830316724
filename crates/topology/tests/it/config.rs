use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use brine_proto::Role::{self, Master, Minion, Syndic};
use brine_proto::{Address, ORIGIN_TAGS};
use brine_topology::{Config, Problem, Problems};
use brine_value::{Value, yaml};
use tempfile::TempDir;

use crate::{assert_problems, id};

type Files<'a> = &'a [(&'a str, &'a str)];

const TOPOLOGY: (&str, &str) = (
    "topology.yaml",
    "sites:
  global: {relays: {top-1: 'top1:5001', top-2: top2}}
  eu: {parent: global, relays: {eu-1: 'eu1:5002'}}",
);

fn folder(files: Files) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    dir
}

fn load_as(expect: Option<Role>, files: Files) -> Result<Config, Problems> {
    Config::load(folder(files).path(), expect)
}

fn load(files: Files) -> Config {
    load_as(None, files).unwrap()
}

fn errors(files: Files) -> Vec<Problem> {
    load_as(None, files).unwrap_err().0
}

fn masters(config: &Config) -> String {
    config.masters.iter().map(Address::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn defaults() {
    let config = load(&[("minion", "id: web1\nuser:\nmaster_finger: ''")]);
    assert_eq!(
        (config.role, config.runs_jobs, config.auto_accept, config.color),
        (Minion, true, false, true)
    );
    assert_eq!((masters(&config), config.listen.to_string()), ("salt:4507".into(), "0.0.0.0:4507".into()));
    let Config { acceptance_wait_time, timeout, keep_jobs, keepalive_interval, link_timeout, .. } = config;
    let times = [acceptance_wait_time, timeout, keep_jobs, keepalive_interval, link_timeout];
    assert_eq!(times, [10, 5, 86_400, 4, 9].map(Duration::from_secs));
    assert_eq!((config.certificate_lifetime.as_secs(), config.max_output_bytes), (90 * 86_400, 64 << 20));
    assert_eq!((config.user, config.master_finger, &*config.log_level), (None, None, "warning"));
    let paths = [config.pki_dir, config.cache_dir, config.socket, config.log_file, config.pidfile];
    let expected =
        "/etc/brine/pki /var/cache/brine /var/run/brine/node.sock /var/log/brine/node.log /var/run/brine.pid";
    assert_eq!(paths.map(|path| path.display().to_string()).join(" "), expected);
    assert_problems(&config.warnings, &[]);
}

#[test]
fn salts_keys_imply_a_role() {
    let (master, minion) = (("master", "id: m"), ("minion", "id: w"));
    let syndic = ("master", "id: s\nsyndic_master: top");
    let cases: [(Files, _, _); 8] = [
        (&[master], None, ("m", Master, false)),
        (&[("master.d/id.conf", "id: m")], None, ("m", Master, false)),
        (&[("master", "syndic_master: ''"), minion], None, ("w", Master, true)),
        (&[syndic], None, ("s", Syndic, false)),
        (&[syndic], Some(Master), ("s", Syndic, false)),
        (&[minion], Some(Master), ("w", Master, true)),
        (&[("master", "id: m\nmax_minions: 5"), minion], Some(Minion), ("w", Minion, true)),
        (&[("minion_id", "cached\n"), ("minion", "append_domain: eu")], None, ("cached.eu", Minion, true)),
    ];
    for (files, expect, expected) in cases {
        let config = load_as(expect, files).unwrap();
        assert_eq!((config.id.as_str(), config.role, config.runs_jobs), expected, "{files:?}");
    }
    assert_problems(
        &load_as(Some(Syndic), &[master]).unwrap_err().0,
        &[("/master", "`syndic_master` is not set")],
    );
}

#[test]
fn without_an_id_it_takes_salts_cached_one_or_the_hosts_name() {
    let root = folder(&[("etc/salt/minion_id", "\u{feff}cached\r\n")]);
    let rooted = format!("root_dir: {}\n", root.path().display());
    assert_eq!(load(&[("minion", &rooted)]).id, id("cached"));
    let guessed = load(&[("minion", &(rooted + "minion_id_caching: False"))]).id;
    assert!(guessed.as_str().starts_with(nix::unistd::gethostname().unwrap().to_str().unwrap()));
}

#[test]
fn the_topology_gives_role_port_and_parents() {
    let top = load(&[TOPOLOGY, ("master", "id: top-1\nsyndic_master: old\ninterface: '::1'")]);
    assert_eq!(
        (top.role, top.listen.to_string(), masters(&top)),
        (Master, "[::1]:5001".into(), String::new())
    );
    let eu = load(&[TOPOLOGY, ("minion", "id: eu-1\nroot_dir: /srv/eu")]);
    assert_eq!((eu.role, eu.listen.port(), masters(&eu)), (Syndic, 5002, "top1:5001 top2:4507".into()));
    assert_eq!(eu.cache_dir, Path::new("/srv/eu/var/cache/brine"));

    let stray = load(&[TOPOLOGY, ("master", "id: eu-9")]);
    assert_eq!(stray.role, Minion);
    assert_problems(&stray.warnings, &[("topology.yaml", "`eu-9` is not among the relays")]);
    let contradicted = load_as(Some(Minion), &[TOPOLOGY, ("master", "id: eu-1")]).unwrap_err();
    assert_problems(&contradicted.0, &[("topology.yaml", "a syndic, but it was started as salt-minion")]);
    let misnamed = load(&[("topology.yml", TOPOLOGY.1), ("master", "id: eu-1")]);
    assert_problems(&misnamed.warnings, &[("topology.yml", "rename it to topology.yaml")]);
}

#[test]
fn masters_are_read_in_every_form() {
    for (settings, expected) in [
        ("master: a, b:4506,c:9", "a:4507 b:4507 c:9"),
        ("master: [a, 'b:4507', a]\nquic_port: 99", "a:99 b:4507"),
        ("master: ['2001:db8::1', '[::1]', '[::2]:7']\nquic_port: 99", "[2001:db8::1]:99 [::1]:99 [::2]:7"),
    ] {
        assert_eq!(masters(&load(&[("minion", &format!("id: w\n{settings}"))])), expected);
    }
}

#[test]
fn a_syndic_finds_its_pin_in_either_file() {
    let finger = ["ab"; 32].join(":");
    let (master, pin) = ("id: s\nsyndic_master: top\n", format!("master_finger: '{finger}'"));
    let in_master = load(&[("master", &format!("{master}syndic_finger: '{finger}'"))]);
    let in_minion = load(&[("master", master), ("minion", &pin)]);
    assert_eq!([in_master.master_finger, in_minion.master_finger], [finger.parse().ok(); 2]);
}

#[test]
fn paths_stand_under_the_root_and_beside_salts_own() {
    let text = "id: m\nroot_dir: /r\npki_dir: /etc/salt/pki\ncachedir: /r/cache\nsock_dir: run\n\
                autosign_file: /rr/auto\nlog_file: file:///dev/log";
    let config = load(&[("master", text), ("minion", "root_dir: /other")]);
    let paths =
        [config.pki_dir, config.cache_dir, config.socket, config.autosign_file.unwrap(), config.log_file];
    let expected =
        "/r/etc/salt/pki/brine /r/cache/brine /r/run/brine/node.sock /r/rr/auto /r/var/log/brine/node.log";
    assert_eq!(paths.map(|path| path.display().to_string()).join(" "), expected);
    assert_problems(&config.warnings, &[("master:7", "syslog")]);
}

#[test]
fn retention_is_read_in_either_unit() {
    for (settings, seconds) in [("keep_jobs: 0.5", 1800), ("keep_jobs: 1\nkeep_jobs_seconds: 0", 0)] {
        assert_eq!(load(&[("master", &format!("id: m\n{settings}"))]).keep_jobs.as_secs(), seconds);
    }
}

#[test]
fn includes_merge_as_in_salt() {
    let config = load(&[
        ("minion", "id: w\ngrains: {lost: 1}\ntimeout: 1\ninclude: [extra/*, absent]"),
        ("minion.d/a.conf", "grains: {roles: [web], rack: 1}\ntimeout: 2\nuser: a"),
        ("minion.d/b.conf", "grains: {roles: [web, db], rack: 2}\nuser: b\ninclude: b.inc"),
        ("minion.d/b.inc", "user: nested"),
        ("minion.d/.hidden.conf", "color: False"),
        ("minion.d/c.conf.bak", "color: False"),
        ("extra/one", "timeout: 3"),
    ]);
    assert_eq!(
        config.minion_options.get_str("grains"),
        yaml::load("{roles: [web, db], rack: 2}").ok().as_ref()
    );
    assert_eq!((config.timeout.as_secs(), config.user.as_deref(), config.color), (3, Some("nested"), true));
    assert_problems(&config.warnings, &[("minion:4", "`absent` matches no file")]);

    let moved = load(&[("minion", "default_include: x/*"), ("x/a", "id: x"), ("minion.d/a.conf", "id: d")]);
    assert_eq!(moved.id, id("x"));
}

#[test]
fn endless_includes_are_refused() {
    let cycle = errors(&[("minion", "id: w\ninclude: a"), ("a", "\ninclude: ./minion")]);
    assert_problems(&cycle, &[("/a:2", "includes itself")]);
    let dir = folder(&[("minion", "id: w\ninclude: f0")]);
    for n in 0..40 {
        fs::write(dir.path().join(format!("f{n}")), format!("include: f{}", n + 1)).unwrap();
    }
    assert_problems(&Config::load(dir.path(), None).unwrap_err().0, &[("f31:1", "exceed 32 levels")]);
}

#[test]
fn keys_are_ignored_warned_about_or_refused() {
    let text = "id: m\nworker_threads: 9\nmysql.host: db\nauto_acept: True\nengines: [x]\nopen_mode: False\n\
                client_acl: {}\nmax_minions: 0\nmodule_executors: [direct_call]\nmy_own_setting: 1";
    let expected = [
        ("master:4", "did you mean `auto_accept`?"),
        ("master:5", "has no effect"),
        ("master:10", "unknown key"),
    ];
    assert_problems(&load(&[("master", text)]).warnings, &expected);

    let refused = errors(&[
        ("grains", "rack: 1\nminion_blackout: True"),
        ("master", "id: m"),
        ("master.d/acl.conf", "# who may run what\nclient_acl: {bob: [test.ping]}"),
        ("minion", "sudo_user: bob\ngrains:\n  minion_blackout: True"),
    ]);
    let places = ["grains:2", "acl.conf:2", "minion:1", "minion:3"];
    assert_problems(&refused, &places.map(|place| (place, "restricts access")));
}

#[test]
fn every_wrong_value_is_reported_at_its_line_in_one_run() {
    let lines = [
        ("id: a/b", "not a valid id"),
        ("auto_accept: 'False'", "true or false"),
        ("timeout: 5s", "must be a number"),
        ("keep_jobs: -1", "not negative"),
        ("quic_port: 70000", "from 1 to 65535"),
        ("max_output_bytes: 10", "from 1024 to 1073741824"),
        ("certificate_lifetime: 0", "at least 1"),
        ("link_timeout: 8", "must exceed twice"),
        ("log_level: debgu", "did you mean `debug`?"),
        ("interface: 'eth0'", "must be an IP address"),
        ("master_finger: ab:cd", "not a valid fingerprint"),
        ("master: [a, 'b:x']", "not a valid address"),
        ("nodegroups: web*", "must map names to targets"),
        ("grains: [a]", "must be a dict"),
        ("include: {a: b}", "a path or a list"),
        ("user: sdb://vault/user", "cannot look up"),
    ];
    let problems = errors(&[("minion", &lines.map(|(line, _)| line).join("\n"))]);
    let places: Vec<_> = (1..=lines.len()).map(|line| format!("minion:{line}")).collect();
    let expected: Vec<_> =
        places.iter().zip(lines).map(|(place, (_, text))| (place.as_str(), text)).collect();
    assert_problems(&problems, &expected);
}

#[test]
fn unreadable_files_and_folders_are_errors() {
    let problems = errors(&[("grains/x", ""), ("master", "# note\nid:m"), ("minion", "id: w\n\tuser: x")]);
    let expected = [
        ("grains", "not a regular file"),
        ("master:2", "a space after the colon"),
        ("minion:2", "invalid YAML"),
    ];
    assert_problems(&problems, &expected);

    let dir = folder(&[("minion", "id: w")]);
    for name in ["absent", "minion"] {
        let problems = Config::load(&dir.path().join(name), None).unwrap_err().0;
        assert_problems(&problems, &[(name, "cannot open the config folder")]);
    }
    std::os::unix::fs::symlink("absent", dir.path().join("master")).unwrap();
    fs::File::create(dir.path().join("grains")).unwrap().set_len(65 << 20).unwrap();
    let problems = Config::load(dir.path(), None).unwrap_err().0;
    assert_problems(&problems, &[("grains", "larger than 64 MiB"), ("master", "cannot read")]);
}

#[test]
fn the_join_token_is_never_shown() {
    let config = load(&[("minion", "id: w\njoin_token: s3cret")]);
    assert_eq!(config.join_token.as_deref(), Some("s3cret"));
    assert!(!format!("{config:?}").contains("s3cret"));
    assert!(!format!("{:?}", errors(&[("minion", "id: w\njoin_token: [s3cret]")])).contains("s3cret"));
}

#[test]
fn static_grains_are_read_afresh_and_the_config_wins() {
    let dir = folder(&[("minion", "id: w\ngrains: {app: {a: 1}}"), ("grains", "rack: 1")]);
    let config = Config::load(dir.path(), None).unwrap();
    fs::write(dir.path().join("grains"), "rack: 2\napp: {b: 2}").unwrap();
    assert_eq!(Value::Map(config.static_grains().unwrap()), yaml::load("{rack: 2, app: {a: 1}}").unwrap());
    fs::write(dir.path().join("grains"), "- rack").unwrap();
    assert_problems(&config.static_grains().unwrap_err().0, &[("grains:1", "holds a list")]);
}

#[test]
fn no_two_relays_share_an_origin_tag() {
    let relays: String = (0..200).map(|n| format!("r{n}: h{n}, ")).collect();
    let topology = format!("sites: {{global: {{relays: {{{relays}}}}}}}");
    let mut config = load(&[("topology.yaml", &topology), ("master", "id: r0")]);
    let mut tags = HashSet::new();
    for n in 0..200 {
        config.id = id(&format!("r{n}"));
        assert!(config.origin_tag() < ORIGIN_TAGS && tags.insert(config.origin_tag()));
    }
    // The published FNV-1a hash of "a" is 12638187200555641996.
    assert_eq!(load(&[("master", "id: a")]).origin_tag(), 996);
}
