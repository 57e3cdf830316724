//! The manual's reference.

use std::collections::BTreeMap;
use std::path::Path;

#[test]
fn the_reference_is_what_the_declarations_give() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference");
    let pages = BTreeMap::from_iter(brine_modules::reference());
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        fs_err::remove_dir_all(&folder).unwrap();
        fs_err::create_dir(&folder).unwrap();
        pages.iter().for_each(|(name, text)| fs_err::write(folder.join(name), text).unwrap());
    }
    assert_eq!(fs_err::read_dir(&folder).unwrap().count(), pages.len());
    for (name, text) in pages {
        let is_current = fs_err::read_to_string(folder.join(&name)).unwrap() == text;
        assert!(
            is_current,
            "docs/reference/{name} is out of date: run `UPDATE_REFERENCE=1 tests/run reference`"
        );
    }
}
