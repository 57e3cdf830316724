//! Storing, overriding and refreshing grains.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::Ordering;

use brine_modules::Host;
use brine_value::{Map, map};

use crate::debian_root::{expect, in_debian_root, replay, shell};
use crate::minion::{Minion, settings};

#[test]
fn concurrent_writers_lose_nothing_even_across_hosts() {
    let first = Minion::new();
    let second = Minion::new();
    second.host.reconfigure(settings(first.folder.path(), Map::new()));
    std::thread::scope(|scope| {
        for number in 0..16 {
            let minion = if number % 2 == 0 { &first } else { &second };
            scope.spawn(move || minion.text(&["grains.append", "numbers", &number.to_string()]));
        }
    });
    first.host.refresh_grains().unwrap();
    assert_eq!(first.call(&["grains.get", "numbers"]).0.as_list().unwrap().len(), 16);
    assert_eq!(first.daemon.grain_changes.load(Ordering::Relaxed), 8);
}

#[test]
fn the_file_keeps_its_link_and_mode_and_overrides_what_was_detected() {
    let minion = Minion::new();
    let target = minion.folder.path().join("target");
    std::fs::write(&target, "rack: 12\n").unwrap();
    std::fs::set_permissions(&target, PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&target, minion.folder.path().join("grains")).unwrap();

    minion.text(&["grains.setval", "kernel", "Hurd"]);
    assert_eq!(std::fs::read_to_string(&target).unwrap(), "kernel: Hurd\nrack: 12\n");
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(minion.text(&["grains.get", "kernel"]), "Hurd");
    minion.text(&["grains.delkey", "kernel"]);
    assert_eq!(minion.text(&["grains.get", "kernel"]), "Linux");
}

#[test]
fn a_broken_file_is_left_alone_and_the_old_grains_stay() {
    let minion = Minion::new();
    minion.text(&["grains.setval", "rack", "12"]);
    let file = minion.folder.path().join("grains");
    std::fs::write(&file, "rack: [").unwrap();
    assert_eq!(minion.call(&["grains.setval", "role", "web"]).1, 1);
    assert_eq!(minion.call(&["saltutil.refresh_grains"]).1, 1);
    minion.host.reconfigure(settings(minion.folder.path(), Map::new()));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "rack: [");
    assert_eq!(minion.text(&["grains.get", "rack"]), "12");
}

#[test]
fn a_grain_cannot_nest_without_bound() {
    let (value, retcode) = Minion::new().call(&["grains.set", &["a"; 100_000].join(":"), "1"]);
    assert!(value.to_string().contains("may nest at most") && retcode == 1);
}

#[test]
fn given_grains_replace_detection_and_merge_deeply_on_request() {
    let Minion { folder, daemon, .. } = Minion::new();
    std::fs::write(folder.path().join("grains"), "app: {b: 2}").unwrap();
    let settings = settings(folder.path(), map! { "grains_deep_merge" => true });
    let host = Host::with_detected(settings, daemon, map! { "app" => map! { "a" => 1 } });
    host.refresh_grains().unwrap();
    assert_eq!(*host.grains(), map! { "app" => map! { "a" => 1, "b" => 2 } });
}

#[test]
fn grains_that_the_minion_would_refuse_are_not_stored() {
    let minion = Minion::new();
    let file = minion.folder.path().join("grains");
    let mut settings = settings(minion.folder.path(), Map::new());
    let read = settings.static_grains;
    settings.static_grains =
        Box::new(move || read().ok().filter(|grains| grains.len() < 2).ok_or("too many".into()));
    minion.host.reconfigure(settings);
    minion.text(&["grains.setval", "rack", "12"]);
    assert_eq!(
        minion.call(&["grains.setval", "a", "b"]),
        ("ERROR: The grains were not stored: too many".into(), 1)
    );
    assert_eq!(std::fs::read_to_string(file).unwrap(), "rack: 12\n");
}

#[test]
fn the_states_do_what_salts_do() {
    replay("grains-states");
}

#[test]
fn the_states_converge_where_salts_do_not() {
    let minion = Minion::new();
    minion.text(&["grains.setvals", "{roles: [a, b, a], app: {port: 1}, gone: null}"]);
    expect(&minion, "grains.list_absent roles value=a", true, "was deleted");
    expect(&minion, "grains.append roles value=[b,c]", true, "was added");
    assert_eq!(expect(&minion, "grains.append roles value=[b,c]", true, "already"), "{}");
    assert_eq!(minion.text(&["grains.get", "roles"]), "['b', 'c']");
    expect(&minion, "grains.append app:port value=2 convert=True", true, "was added");
    assert_eq!(minion.text(&["grains.get", "app"]), "{'port': [1, 2]}");
    expect(&minion, "grains.absent gone test=True", true, "already");
    for state in ["present app:host value=a", "list_present app:tags value=[x,y]", "absent roles force=True"]
    {
        assert_ne!(expect(&minion, &format!("grains.{state}"), true, ""), "{}");
        assert_eq!(expect(&minion, &format!("grains.{state}"), true, "already"), "{}");
    }
}

#[test]
fn the_python_version_is_that_of_the_hosts_link() {
    in_debian_root(|minion| {
        let version = || {
            minion.host.refresh_grains().unwrap();
            minion.text(&["grains.get", "pythonversion"])
        };
        let minor = shell("/usr/bin/python3 -c 'import sys; print(sys.version_info[1], end=\"\")'");
        assert_eq!(version(), format!("[3, {minor}, 0, 'final', 0]"));
        shell(
            "touch /usr/libexec/platform-python3.6m; ln -sf /usr/libexec/platform-python3.6m /usr/bin/python3",
        );
        assert_eq!(version(), "[3, 6, 0, 'final', 0]");
        shell("rm /usr/bin/python3");
        assert_eq!(version(), "[3, 14, 0, 'final', 0]");
    });
}
