//! What the `file` states promise beyond Salt's behaviour.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use brine_modules::Host;
use brine_value::{Map, Value};
use rustix::fs::{IFlags, XattrFlags};

use crate::minion::{Minion, field, settings, wait_for};
use crate::observed::Observed;

#[test]
fn an_unchanged_file_is_not_fetched() {
    let (mut minion, fetches) = (Minion::new(), Arc::<AtomicUsize>::default());
    minion.host = Host::new(
        settings(minion.folder.path(), Map::new()),
        Arc::new(Observed { fetches: fetches.clone(), staleness: None }),
    );
    put(&minion, "srv/salt/motd", "hello\n");
    let path = minion.folder.path().join("motd");
    for changes in [true, false] {
        let result = apply(&minion, "managed", &path, &["source=salt://motd"]);
        assert_eq!(field(&result, "changes").is_truthy(), changes, "{result}");
        assert_eq!(fetches.swap(0, Ordering::Relaxed) > 0, changes);
    }
}

#[test]
fn a_reader_of_the_old_file_sees_all_of_it_and_none_of_the_new() {
    let minion = Minion::new();
    let edits: [(_, &[_]); 4] = [
        ("managed", &["contents=new"]),
        ("replace", &["pattern=old", "repl=new"]),
        ("line", &["mode=replace", "match=old", "content=new"]),
        ("prepend", &["text=new"]),
    ];
    for (state, arguments) in edits {
        let path = put(&minion, state, "old\n");
        let (mut reader, mut seen) = (File::open(&path).unwrap(), String::new());
        apply(&minion, state, &path, arguments);
        reader.read_to_string(&mut seen).unwrap();
        assert_eq!(seen, "old\n", "{state}");
        assert!(fs::read_to_string(path).unwrap().starts_with("new\n"), "{state}");
    }
}

#[test]
fn new_content_is_private_until_it_has_its_group() {
    let minion = Minion::new();
    let source = put(&minion, "source", &"secret\n".repeat(1 << 20));
    let folder = put(&minion, "watched/f", "").with_file_name("");
    let source = format!("source={}", source.display());
    wait_for(|| {
        put(&minion, "watched/f", "");
        let mut has_seen_staging = false;
        std::thread::scope(|scope| {
            let run = scope.spawn(|| {
                apply(
                    &minion,
                    "managed",
                    &folder.join("f"),
                    &[&source, "mode=640", "group=adm", "show_changes=False"],
                )
            });
            while !run.is_finished() {
                for entry in fs::read_dir(&folder).unwrap().map(Result::unwrap) {
                    let Some(found) = entry.metadata().ok().filter(|found| found.len() > 0) else { continue };
                    let allowed = if found.gid() == 4 { 0o640 } else { 0o600 };
                    assert_eq!(found.mode() & 0o777 & !allowed, 0, "{entry:?}");
                    has_seen_staging |= found.gid() != 4;
                }
            }
            assert_eq!(field(&run.join().unwrap(), "result"), &true.into());
        });
        has_seen_staging.then_some(())
    });
}

#[test]
fn a_large_file_is_copied_without_a_diff() {
    let minion = Minion::new();
    let source = put(&minion, "srv/salt/large", &"line\n".repeat(2 << 20));
    let path = put(&minion, "large", "old\n");
    let result = apply(&minion, "managed", &path, &["source=salt://large"]);
    assert_eq!(field(field(&result, "changes"), "diff"), &"Replace text file of more than 8 MiB".into());
    assert!(fs::read(path).unwrap() == fs::read(source).unwrap());
}

#[test]
fn a_failure_halfway_reports_what_was_removed() {
    let minion = Minion::new();
    let (first, stuck) = (put(&minion, "d/a", ""), File::open(put(&minion, "d/b", "")).unwrap());
    let flags = rustix::fs::ioctl_getflags(&stuck).unwrap();
    rustix::fs::ioctl_setflags(&stuck, flags | IFlags::IMMUTABLE).unwrap();
    let result = apply(&minion, "directory", first.parent().unwrap(), &["clean=True"]);
    rustix::fs::ioctl_setflags(&stuck, flags).unwrap();
    assert_eq!(field(&result, "result"), &false.into());
    let changes = field(&result, "changes");
    assert_eq!(field(changes, "removed"), &vec![first.to_str().unwrap()].into());
    assert!(!changes.to_string().contains("d/b"), "{changes}");
}

#[test]
fn a_replaced_file_keeps_its_attributes_and_can_be_backed_up() {
    let minion = Minion::new();
    let path = put(&minion, "f", "old\n");
    rustix::fs::setxattr(&path, "user.note", b"kept", XattrFlags::empty()).unwrap();
    apply(&minion, "managed", &path, &["contents=new", "backup=minion"]);
    let mut note = [0; 4];
    rustix::fs::getxattr(&path, "user.note", &mut note[..]).unwrap();
    assert_eq!((&note, fs::read_to_string(&path).unwrap().as_str()), (b"kept", "new\n"));

    let folder = format!("{0}/cache/file_backup{0}", minion.folder.path().canonicalize().unwrap().display());
    let backups: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect();
    assert_eq!(backups, [b"old\n"]);
}

#[test]
fn a_merge_that_would_lose_or_alter_data_is_refused() {
    let minion = Minion::new();
    let path = minion.folder.path().join("f");
    for (original, reason) in [("- 1\n", "mappings"), ("mode: 0644\n", "octal"), ("d: 2024-01-02\n", "date")]
    {
        fs::write(&path, original).unwrap();
        let result = apply(&minion, "serialize", &path, &["dataset={a: 1}", "merge_if_exists=True"]);
        assert!(field(&result, "comment").to_string().contains(reason), "{result}");
        assert_eq!(fs::read_to_string(&path).unwrap(), original);
    }
}

#[test]
fn show_diff_hides_a_secret() {
    let minion = Minion::new();
    let path = minion.folder.path().join("f");
    fs::write(&path, "old\n").unwrap();
    let result = apply(&minion, "managed", &path, &["contents=secret", "show_diff=False"]);
    assert!(!result.to_string().contains("secret"), "{result}");
    assert_eq!(fs::read_to_string(&path).unwrap(), "secret\n");
}

#[test]
fn what_cannot_be_honoured_is_an_error_and_changes_nothing() {
    let minion = Minion::new();
    let path = minion.folder.path().join("f");
    let original = b"caf\xe9 au lait\n";
    fs::write(&path, original).unwrap();
    let inside = format!("source={}", minion.folder.path().display());
    let refusals: [(_, &[_], _); 7] = [
        ("managed", &["source=ftp://ada:secret@127.0.0.1:1/f"], "ftp:// sources are not supported"),
        ("managed", &["contents=a", "selinux={setype: etc_t}"], "selinux must be left out"),
        ("managed", &["contents=a", "mode=u+x"], "mode must be up to four octal digits"),
        ("managed", &["contents=a", "encoding=koi8-r"], "no other is supported"),
        ("serialize", &["dataset={a: 1}", "serializer=plist"], "plist serializer is not supported"),
        ("replace", &["pattern=(", "repl=a"], "bad regular expression"),
        ("copy", &[&inside, "force=True"], "one is, or is inside, the other"),
    ];
    for (state, arguments, reason) in refusals {
        let result = apply(&minion, state, &path, arguments);
        let comment = field(&result, "comment").to_string();
        assert_eq!(field(&result, "result"), &false.into(), "{result}");
        assert!(comment.contains(reason) && !comment.contains("secret"), "{comment}");
        assert_eq!(fs::read(&path).unwrap(), original);
    }
}

#[test]
fn no_spelling_of_the_root_is_set_for_removal() {
    let minion = Minion::new();
    for root in ["/", "//", "/.", "/etc/.."] {
        let result = apply(&minion, "absent", root.as_ref(), &["test=True"]);
        assert_eq!(field(&result, "comment"), &"Refusing to make \"/\" absent".into());
    }
}

fn put(minion: &Minion, name: &str, text: &str) -> PathBuf {
    let path = minion.folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

fn apply(minion: &Minion, state: &str, name: &Path, arguments: &[&str]) -> Value {
    let (function, name) = (format!("file.{state}"), format!("name={}", name.display()));
    let (returned, _) = minion.call(&[&["state.single", &function, &name], arguments].concat());
    returned
        .as_map()
        .and_then(|results| results.values().next())
        .unwrap_or_else(|| panic!("{returned}"))
        .clone()
}
