//! Writing a whole file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use brine_proto::file;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_secret_is_private_even_after_a_stale_draft() {
    let root = tempfile::tempdir().unwrap();
    let (path, draft) = (root.path().join("a/b/key"), root.path().join("a/b/key.new"));
    file::replace(&path, b"the old one", 0o600).unwrap();
    fs::write(&draft, "stale").unwrap();
    fs::set_permissions(&draft, fs::Permissions::from_mode(0o666)).unwrap();
    file::replace(&path, b"new", 0o600).unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"new");
    assert_eq!((mode(&path), mode(&root.path().join("a")), draft.exists()), (0o600, 0o700, false));
}

#[test]
fn a_failure_names_the_file_and_leaves_no_draft() {
    let root = tempfile::tempdir().unwrap();
    let path = root.path().join("folder");
    fs::create_dir(&path).unwrap();
    assert!(file::replace(&path, b"", 0o600).unwrap_err().to_string().contains(path.to_str().unwrap()));
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
}
