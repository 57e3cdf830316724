use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use brine_files::{Cache, Files, Roots, content_of};
use brine_proto::files::FileInfo;
use brine_value::{Value, map};

fn write(folder: &Path, path: &str, text: &str) {
    let path = folder.join(path);
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
}

fn info(text: &str) -> FileInfo {
    let (content, size) = content_of(text.as_bytes()).unwrap();
    FileInfo { content, size, mode: 0o644 }
}

#[test]
fn the_first_root_wins_and_nothing_leads_out() {
    let folder = tempfile::tempdir().unwrap();
    let top = folder.path();
    for (path, text) in
        [("a/x", "first"), ("b/x", "second"), ("b/d/y", "y"), ("b/z.swp", ""), ("secret", "s")]
    {
        write(top, path, text);
    }
    for (target, link) in [("../secret", "a/out"), ("..", "a/up"), ("../b/d/y", "a/in"), ("..", "b/d/loop")] {
        symlink(target, top.join(link)).unwrap();
    }
    let folders: Value = ["a", "b", "missing"].iter().map(|it| top.join(it).display().to_string()).collect();
    let options = map! { "file_roots" => map! { "base" => folders }, "file_ignore_glob" => vec!["*.swp"] };
    let roots = Roots::new(&options, "file_roots", &[]).unwrap();

    let (catalogue, places) = roots.catalogue("base").unwrap();
    assert_eq!(Vec::from_iter(&catalogue.names.files), ["d/y", "in", "x"]);
    assert_eq!(catalogue.names, *roots.names("base").unwrap());
    assert_eq!(fs::read_to_string(&places[&catalogue.infos["x"].content]).unwrap(), "first");
    assert_eq!(roots.describe("base", "x").unwrap().unwrap().content, info("first").content);
    let absolute = top.join("secret").display().to_string();
    for path in ["out", "up/secret", "../secret", "d/../../secret", &absolute, "z.swp", "d", "", "x\0"] {
        assert_eq!(roots.fetch("base", path).unwrap(), None, "{path}");
    }
    assert!(roots.names("other").unwrap().files.is_empty());

    write(top, "a/x", "FIRST");
    assert_eq!(roots.describe("base", "x").unwrap().unwrap().content, info("FIRST").content);
}

#[test]
fn a_dynamic_environment_is_one_folder_name() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "envs/dev/x", "");
    write(folder.path(), "x", "");
    let pattern = format!("{}/envs/__env__", folder.path().display());
    let roots =
        Roots::new(&map! { "file_roots" => map! { "__env__" => vec![pattern] } }, "file_roots", &[]).unwrap();
    let found = ["dev", "..", "*", "dev/../.."].map(|saltenv| roots.fetch(saltenv, "x").unwrap().is_some());
    assert_eq!(found, [true, false, false, false]);
}

#[test]
fn a_download_resumes_is_checked_and_makes_room() {
    let folder = tempfile::tempdir().unwrap();
    let (room, cache) = (9000, Cache::open(folder.path()).unwrap());
    cache.start(&info("hello"), room).unwrap().append(b"he").unwrap();
    let cache = Cache::open(folder.path()).unwrap();
    let mut download = cache.start(&info("hello"), room).unwrap();
    assert_eq!((download.offset, cache.get(&info("hello"))), (2, None));
    download.append(b"llo and more").unwrap();
    assert_eq!(fs::read_to_string(cache.finish(download).unwrap().unwrap()).unwrap(), "hello");

    let add = |wanted, sent: &str| {
        let mut download = cache.start(&info(wanted), room).unwrap();
        download.append(sent.as_bytes()).unwrap();
        cache.finish(download).unwrap().is_some()
    };
    assert!(!add("right", "wrong") && add("right", "right"));
    assert!(cache.get(&info("hello")).is_some() && add("third", "third"));
    assert_eq!(["hello", "right", "third"].map(|it| cache.get(&info(it)).is_some()), [true, false, true]);
    assert!(cache.start(&info("hello"), 4).is_err());
}
