//! `brine check --write-topology`.

use super::Folder;

const TOP: &str = "root_dir: ROOT\nid: top\norder_masters: True\n";

fn syndic(id: &str, master: &str) -> Folder {
    Folder::of(&[("master", &format!("root_dir: ROOT\n{master}")), ("minion_id", id)])
}

fn written(folder: &Folder) -> String {
    fs_err::read_to_string(folder.path().join("topology.yaml")).unwrap()
}

#[test]
fn a_master_alone_is_one_site_and_its_file_is_replaced_only_by_force() {
    let top = Folder::of(&[("master", "root_dir: ROOT\nid: top\ninterface: 127.0.0.1\nquic_port: 4600\n")]);
    let expected = "sites:\n  global:\n    relays:\n      top: \"127.0.0.1:4600\"\n    stock_minions: true\n";
    assert_eq!(top.check("--write-topology -").succeeds().stdout, expected);
    assert!(!top.path().join("topology.yaml").exists());
    top.check("--write-topology").succeeds();
    assert_eq!(written(&top), expected);
    top.check("--strict").succeeds().prints("top is a master of site global");

    fs_err::write(top.path().join("topology.yaml"), "half: [an edit").unwrap();
    top.check("--write-topology").exits(1).says("--force");
    assert_eq!(written(&top), "half: [an edit");
    top.check("--write-topology --force --address top=::1").succeeds();
    assert_eq!(written(&top), expected.replace("127.0.0.1", "[::1]"));
}

#[test]
fn syndics_come_from_salts_cache_from_their_folders_and_from_the_command_line() {
    let top = Folder::of(&[
        ("master", &format!("{TOP}sudo_acl: True\n")),
        ("var/cache/salt/master/syndics/us-1", ""),
        ("var/cache/salt/master/syndics/deleted", ""),
        ("etc/salt/pki/master/minions/us-1", ""),
    ]);
    let middle =
        syndic("eu-1", "syndic_master: salt.example.com\norder_masters: True\ninterface: 192.0.2.2\n");
    let lowest = syndic("no", "syndic_master: 192.0.2.2\n");
    let relays = format!("--write-topology --relay {lowest} --relay {middle} --syndic 007=192.0.2.7:4600");
    top.check(&relays).exits(1).says("eu-1 dials salt.example.com").says("--address");
    let ran =
        top.check(&format!("{relays} --address top=salt.example.com --address no=192.0.2.3")).succeeds();
    assert_eq!(ran.stderr.matches("warning").count(), 1, "{ran}");
    ran.says("--address us-1=HOST");

    let site = |id: &str, parent: &str, address: &str| {
        format!(
            "  {id}:\n    parent: {parent}\n    relays:\n      {id}: \"{address}\"\n    stock_minions: true\n"
        )
    };
    let expected = [
        "sites:\n  global:\n    relays:\n      top: \"salt.example.com:4507\"\n    stock_minions: true\n"
            .into(),
        site("'no'", "eu-1", "192.0.2.3:4507"),
        site("eu-1", "global", "192.0.2.2:4507"),
        site("us-1", "global", "us-1:4507"),
        site("'007'", "global", "192.0.2.7:4600"),
    ];
    assert_eq!(written(&top), expected.concat());
    for (relay, role) in [(&middle, "It dials salt.example.com:4507"), (&lowest, "no is a syndic of site no")]
    {
        fs_err::write(relay.path().join("topology.yaml"), written(&top)).unwrap();
        relay.check("").succeeds().prints(role);
    }
}

#[test]
fn masters_share_a_site_and_a_lone_one_has_the_name_that_its_syndic_dials() {
    let (top, other) =
        (Folder::of(&[("master", TOP)]), Folder::of(&[("master", "root_dir: ROOT\nid: top-2\n")]));
    let below = syndic("eu-1", "syndic_master: salt.example.com\n");
    top.check(&format!("--write-topology - --relay {below}"))
        .succeeds()
        .prints("top: \"salt.example.com:4507\"")
        .says("eu-1 dials salt.example.com, which is taken for top");
    top.check("--write-topology - --syndic global=192.0.2.7")
        .succeeds()
        .prints("  below-global:\n    parent: global\n");
    let pair = top.check(&format!("--write-topology - --relay {other}")).succeeds();
    pair.prints("      top: \"top:4507\"\n      top-2: \"top-2:4507\"\n").says("no syndic below it is known");
}

#[test]
fn nothing_is_written_from_folders_that_do_not_give_a_tree() {
    let (top, below) = (Folder::of(&[("master", TOP)]), syndic("eu-1", "syndic_master: top\n"));
    let nameless = Folder::of(&[("master", "root_dir: ROOT\nsyndic_master: top\n")]);
    let (minion, broken) =
        (Folder::of(&[("minion", "root_dir: ROOT\n")]), Folder::of(&[("master", "id: [")]));
    for (folder, arguments, code, complaint) in [
        (&below, String::new(), 1, "run this on the master"),
        (&minion, String::new(), 1, "a minion needs no topology"),
        (&broken, String::new(), 1, "invalid YAML"),
        (&top, format!("--relay {nameless}"), 1, "minion_id"),
        (&top, format!("--relay {below} --relay {below}"), 1, "second folder with the id eu-1"),
        (&top, "--syndic a=192.0.2.1 --syndic b=192.0.2.1".into(), 1, "the same address"),
        (&top, "--address eu-9=192.0.2.1".into(), 2, "no relay here"),
        (&top, "--address top".into(), 2, "expected ID=HOST"),
    ] {
        folder.check(&format!("--write-topology {arguments}")).exits(code).says(complaint);
        assert!(!folder.path().join("topology.yaml").exists());
    }
}
