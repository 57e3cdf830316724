//! `brine cp`.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::fleet::{Fleet, Node, Region, Running, binary, names, program, wait_until};

/// The minions share a disk, and this is another folder for each: the one that it was started in.
const OWN: &str = "/proc/self/cwd";

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn put(node: &Node, name: &str, bytes: &[u8], mode: u32) {
    node.write(name, "");
    fs_err::write(node.path(name), bytes).unwrap();
    fs_err::set_permissions(node.path(name), PermissionsExt::from_mode(mode)).unwrap();
}

#[track_caller]
fn read(path: &Path) -> Vec<u8> {
    fs_err::read(path).unwrap()
}

/// Copies text and a tree to one minion, and checks the output and what arrives.
fn copy_everything(top: &Node, minion: &Node) {
    let (id, there) = (&minion.id, minion.path("there"));
    let shown = there.display();
    fs_err::create_dir(&there).unwrap();
    top.write("a=b", "k=v: é\n");
    top.write("blank", "");
    top.brine(&format!("cp {id} a=b {shown}/renamed"))
        .succeeds()
        .prints(&format!("{id}:\n    ----------\n    {shown}/renamed:\n        True\n"));
    let expected = json!({id: {format!("{shown}/a=b"): true, format!("{shown}/blank"): true}});
    assert_eq!(top.json(&format!("cp -L {id} a=b blank {shown}")), expected);
    for (name, text) in [("renamed", "k=v: é\n"), ("a=b", "k=v: é\n"), ("blank", "")] {
        assert_eq!(read(&there.join(name)), text.as_bytes());
    }
    top.brine(&format!("cp {id} a=b blank {shown}/absent")).exits(1).prints("Destination unavailable");
    assert!(!there.join("absent").exists());

    // The Base64 of `hello` looks like a keyword argument.
    let files =
        [("bin/tool", noise(200_000), 0o750), ("empty", vec![], 0o600), ("word", b"hello".into(), 0o644)];
    files.iter().for_each(|(name, bytes, mode)| put(top, &format!("tree/{name}"), bytes, *mode));
    fs_err::create_dir_all(top.path("tree/hollow")).unwrap();
    for (flags, folder) in [("-C", "packed"), ("-Cn", "bare")] {
        let copy = there.join(folder).join("tree");
        let paths = ["bin/tool", "empty", "hollow", "word"].map(|name| format!("{}/{name}", copy.display()));
        let paths: Value = paths.into_iter().map(|path| (path, true)).collect();
        assert_eq!(top.json(&format!("cp {flags} -G id:{id} tree {shown}/{folder}")), json!({id: paths}));
        assert!(copy.join("hollow").is_dir());
        for (name, bytes, mode) in &files {
            assert!(read(&copy.join(name)) == *bytes, "{name} differs");
            assert_eq!(fs_err::metadata(copy.join(name)).unwrap().permissions().mode() & 0o7777, *mode);
        }
    }

    // A file that cannot be written fails the command, and the next is still copied.
    minion.write("there/blocked/a=b/occupant", "");
    let ran = top.brine(&format!("cp -C {id} a=b tree/word {shown}/blocked --out=json")).exits(1);
    assert!(ran.json()[id][format!("{shown}/blocked/a=b")].is_string(), "{ran}");
    assert_eq!(ran.json()[id][format!("{shown}/blocked/word")], true);
}

#[test]
fn files_and_folders_reach_a_native_minion_through_a_syndic() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    copy_everything(top, minion);

    symlink(binary(), top.path("salt-cp")).unwrap();
    let defaults = json!({"config_dir": top.dir(), "chunked": true, "gzip": false, "output": "txt"});
    top.write("Saltfile", &json!({"salt-cp": defaults}).to_string());
    let (mut command, copy) = (program(&top.path("salt-cp")), minion.path("tool"));
    command.env("SALT_SALTFILE", top.path("Saltfile")).arg("*").arg(top.path("tree/bin/tool")).arg(&copy);
    Running::start(&mut command).finish().succeeds().prints(&format!("web1: {{'{}': True}}", copy.display()));
    assert!(read(&copy) == noise(200_000));
}

#[test]
fn files_and_folders_reach_a_stock_minion() {
    let fleet = Fleet::with_default_ports();
    let top = fleet.relay("top").started();
    let minion = fleet.stock_minion("s3008", "3008.4", "top").started();
    top.accept(&["s3008"]);
    top.wait_for_connected(1);
    top.wait_for_json("exec --static -t 10 s3008 test.ping", &json!({"s3008": true}));
    copy_everything(&top, &minion.node);
}

#[test]
fn a_stopped_minion_is_named_and_gets_nothing_later() {
    let Region { top, minions: [up, down], .. } = &Region::start(["up", "down"]);
    down.stop();
    top.wait_for_connected(1);
    top.write("one", "1");
    top.write("two", "2");

    let ran = top.brine(&format!("cp '*' one {OWN}/plain --out=json")).exits(1);
    assert_eq!(ran.absence("down"), "expired");
    let report = top.brine(&format!("cp -C '*' one two {OWN} --out=json")).exits(1).json();
    assert_eq!(report["up"], json!({format!("{OWN}/one"): true, format!("{OWN}/two"): true}));
    let said = |name| report["down"][format!("{OWN}/{name}")].as_str().unwrap();
    assert!(said("one").starts_with("Minion did not return.") && said("two").starts_with("Not sent"));

    // Jobs start in the order issued, so a queued one would run before this.
    down.start();
    down.assert_starts(top, 0);
    for name in ["plain", "one", "two"] {
        assert!(up.path(name).exists() && !down.path(name).exists(), "{name}");
    }
}

#[test]
fn a_minion_that_misses_a_chunk_gets_no_later_one() {
    let Region { top, minions: [steady, shaky], .. } = &Region::start(["steady", "shaky"]);
    let bytes = noise(100_000);
    put(top, "large", &bytes, 0o644);
    top.set("salt_cp_chunk_size", 500);
    let length = |minion: &Node| fs_err::metadata(minion.path("copy")).map_or(0, |file| file.len());

    let mut copying = top.spawn(&format!("cp -C '*' large {OWN}/copy --out=json"));
    wait_until("a second chunk to arrive", || length(shaky) > 500);
    copying.signal(Signal::SIGSTOP);
    shaky.stop();
    top.wait_for_connected(1);
    let before = length(steady);
    copying.signal(Signal::SIGCONT);
    wait_until("more chunks to be sent", || length(steady) > before + 1500);
    copying.signal(Signal::SIGSTOP);
    shaky.start();
    top.wait_for_minions(&["shaky"]);
    copying.signal(Signal::SIGCONT);

    let ran = copying.finish().exits(1).prints("cut short");
    assert_eq!(ran.json()["steady"][format!("{OWN}/copy")], true);
    assert!(read(&steady.path("copy")) == bytes);
    let part = read(&shaky.path("copy"));
    assert!(part.len() < bytes.len() && bytes.starts_with(&part));
}

#[test]
fn an_id_with_a_comma_does_not_stand_for_other_minions() {
    let fleet = Fleet::new();
    let top = fleet.relay("top").with("auto_accept", true).with("salt_cp_chunk_size", 2).started();
    let [odd, plain, other] = ["web 1,db", "web2", "db"].map(|id| fleet.minion(id, "top").started());
    top.wait_for_connected(3);
    top.write("secret", "abcdef");
    assert_eq!(names(&top.json(&format!("cp -C 'web*' secret {OWN}/copy"))), ["web 1,db", "web2"]);
    assert_eq!([odd, plain].map(|minion| read(&minion.path("copy"))), [b"abcdef"; 2]);
    assert!(!other.path("copy").exists());
}

#[test]
fn bad_sources_are_refused_before_any_job() {
    let fleet = Fleet::new();
    let top = fleet.relay("top").started();
    let minion = fleet.minion("web1", "top").started();
    top.admit(&["web1"]);
    top.write("folder/text", "one");
    top.write("text", "other");
    put(&top, "binary", b"\xff\xfe", 0o644);
    put(&top, "huge", &vec![b'a'; 16 << 20], 0o644);
    symlink(".", top.path("folder/again")).unwrap();
    symlink("knot", top.path("knot")).unwrap();
    nix::unistd::mkfifo(&top.path("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();

    let copy = |arguments: &str| top.brine(&format!("cp {arguments} {}/", minion.dir().display()));
    for flag in ["", "-C"] {
        copy(&format!("{flag} web1 text absent")).exits(42).says("absent does not exist");
        copy(&format!("{flag} web1 text knot")).exits(1).says("form a loop at knot");
        copy(&format!("{flag} web1 text pipe")).exits(1).says("neither a regular file");
        copy(&format!("{flag} web1 text folder/text")).exits(1).says("two different sources");
        copy(&format!("{flag} nobody text")).exits(2).says("no minions matched");
    }
    copy("web1 text folder").exits(1).says("is a folder").says("--chunked");
    copy("web1 text binary").exits(1).says("not UTF-8").says("--chunked");
    copy("web1 text huge").exits(1).says("more than one job may hold").says("--chunked");
    copy("-C web1 text folder").exits(1).says("form a loop").says("folder/again");
    copy("web1").exits(2).says("a source");
    top.set("salt_cp_chunk_size", 0);
    copy("-C web1 text").exits(2).says("salt_cp_chunk_size");
    assert!(!minion.path("text").exists());
}
