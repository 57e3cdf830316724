//! The manual's worked example, applied through a syndic to a native and a stock minion.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::fleet::{Fleet, Node, Running, in_repository, program, wait_for};

const IDS: [&str; 2] = ["lb-native", "lb-stock"];

#[test]
fn the_example_starts_haproxy_then_changes_nothing_and_an_edit_reloads_it() {
    let fleet =
        Fleet::with_default_ports().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
    let fleet = fleet.serving_stock("eu");
    let tree = install_example(&fleet);
    let top = fleet.relay("top");
    top.set("file_roots", json!({"base": [tree.join("base")], "prod": [tree.join("prod")]}));
    top.set("pillar_roots", json!({"base": [tree.join("pillar")]})).start();
    let _syndic = fleet.relay("eu-1").started();
    top.accept(&["eu-1"]);

    let (native, stock) = (fleet.minion(IDS[0], "eu-1"), fleet.stock_minion(IDS[1], "3008.4", "eu-1"));
    let hosts = [&native, &stock.node];
    hosts.into_iter().for_each(become_debian);
    stock.start();
    native.start_with_own_processes();
    top.accept(&IDS);
    top.wait_for_connected(2);
    top.wait_for_json("exec --static -t 10 'lb*' test.ping", &json!({IDS[0]: true, IDS[1]: true}));

    let [first, first_of_stock] = apply(&top);
    let expected = [
        "cmd lbctl-build",
        "file /etc/haproxy/balancer.cfg",
        "file /etc/init.d/balancer",
        "file lbctl-source",
        "pkg build-tools",
        "pkg haproxy",
        "service balancer",
        "service haproxy",
        "sysctl net.ipv4.ip_nonlocal_bind",
    ];
    assert_eq!(changed(&first), expected);
    let mut of_stock = changed(&first_of_stock);
    of_stock.retain(|state| state != "cmd update-rc.d balancer defaults");
    assert_eq!(of_stock, expected);
    for host in hosts {
        wait_for_health(host, "is up");
        assert!(shell(host, "/usr/local/bin/lbctl 'show servers state'").contains(" app2 127.0.0.1 "));
        assert_eq!(shell(host, "ls /etc/rc2.d"), "K01haproxy\nS01balancer\n");
        assert_eq!(shell(host, "cat /proc/sys/net/ipv4/ip_nonlocal_bind"), "1\n");
    }
    let written = hosts
        .map(|host| shell(host, "cat /etc/sysctl.conf /etc/haproxy/balancer.cfg").replace(&host.id, "ID"));
    assert_eq!(written[0], written[1]);
    let pids = || hosts.map(|host| shell(host, "cat /run/balancer.pid").trim().parse::<u32>().unwrap());
    let first_pids = pids();

    for second in apply(&top) {
        assert!(changed(&second).is_empty(), "{second:#}");
    }

    edit(&tree.join("prod/haproxy/balancer.cfg.jinja"), "is up", "is ready");
    for third in apply(&top) {
        assert_eq!(changed(&third), ["file /etc/haproxy/balancer.cfg", "service balancer"]);
        assert_eq!(third["service_|-balancer_|-balancer_|-running"]["comment"], "Service reloaded");
    }
    hosts.into_iter().for_each(|host| wait_for_health(host, "is ready"));
    assert_eq!(pids(), first_pids);
}

/// Follows the manual's steps, and then suits the pillar to a host that has only loopback and only root.
fn install_example(fleet: &Fleet) -> PathBuf {
    let tree = fleet.path("haproxy");
    let steps = r#"cp -R "$0" "$1"; cd "$1"; tar -czf prod/lbctl/lbctl-1.0.tar.gz lbctl-1.0"#;
    let mut command = program("sh".as_ref());
    command.args(["-ec", steps]).arg(in_repository("examples/haproxy")).arg(&tree);
    Running::start(&mut command).finish().succeeds();
    edit(&tree.join("pillar/balancer.sls"), "192.0.2.80", "127.0.0.1");
    edit(&tree.join("pillar/balancer.sls"), "user: haproxy", "user: null");
    tree
}

#[track_caller]
fn edit(path: &Path, old: &str, new: &str) {
    let text = fs_err::read_to_string(path).unwrap();
    assert!(text.contains(old), "{} lacks {old}", path.display());
    fs_err::write(path, text.replace(old, new)).unwrap();
}

fn become_debian(minion: &Node) {
    let packages = in_repository("target/haproxy");
    assert!(packages.is_dir(), "there is no {}; run tests/run", packages.display());
    let packages = shlex::try_quote(packages.to_str().unwrap()).unwrap();
    minion.host().run(&format!("packages={packages}\n{}", include_str!("haproxy/debian.sh")));
}

/// Each minion's results, of a highstate that must succeed.
#[track_caller]
fn apply(top: &Node) -> [Value; 2] {
    let returns = top.exec("'lb*' state.apply");
    IDS.map(|id| returns[id].clone())
}

/// The module and id of each state that has changes, in order of name.
#[track_caller]
fn changed(results: &Value) -> Vec<String> {
    let mut states = Vec::new();
    for (key, state) in results.as_object().unwrap() {
        assert_eq!(state["result"], true, "{key}: {state:#}");
        if state["changes"] != json!({}) {
            states.push(key.split("_|-").take(2).collect::<Vec<_>>().join(" "));
        }
    }
    states.sort();
    states
}

#[track_caller]
fn shell(minion: &Node, script: &str) -> String {
    Running::start(minion.host().command("bash".as_ref()).args(["-c", script])).finish().succeeds().stdout
}

#[track_caller]
fn wait_for_health(minion: &Node, text: &str) {
    let request = r"{ printf 'GET /health HTTP/1.0\r\n\r\n' >&3; cat <&3; } 3<>/dev/tcp/127.0.0.1/80 || true";
    wait_for(&format!("HAProxy on {} to answer {text:?}", minion.id), || {
        let reply = shell(minion, request);
        if reply.ends_with(&format!("{} {text}", minion.id)) { Ok(()) } else { Err(reply) }
    });
}
