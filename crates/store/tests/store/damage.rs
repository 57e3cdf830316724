//! A job cache that cannot be trusted.

use std::fs;
use std::path::Path;

use brine_proto::{Outcome, Return, record};
use brine_store::Change;

use crate::support::*;

/// A closed cache with twenty jobs.
fn used_disk() -> Disk {
    let disk = Disk::new();
    let (store, _) = disk.open();
    for number in 1..=20 {
        let outcome = Outcome::Returned(Return { retcode: 0, data: noise(3000) });
        commit(&store, vec![issue(number), note(number, "a"), end(number, "a", outcome)]);
    }
    disk
}

fn rewrite(path: &Path, change: fn(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Changes the cache behind the store's back.
fn put_raw(disk: &Disk, key: &[u8], value: &[u8]) {
    let path = disk.path("cache/jobs");
    // Waits for the threads of the last opening to let go.
    fs::File::open(path.join("db")).unwrap().lock().unwrap();
    let db = sled::Config::new().path(path).flush_every_ms(None).open().unwrap();
    db.insert(key, value).unwrap();
    db.flush().unwrap();
}

#[test]
fn a_damaged_cache_is_set_aside_and_an_empty_one_works() {
    type Harm = fn(&Path);
    let harms: [(&str, Harm); 7] = [
        ("truncated", |db| rewrite(db, |bytes| bytes.truncate(30_000))),
        ("emptied", |db| rewrite(db, Vec::clear)),
        ("garbage", |db| rewrite(db, |bytes| *bytes = noise(bytes.len()).into())),
        ("zeroed", |db| rewrite(db, |bytes| bytes.fill(0))),
        ("a hole", |db| rewrite(db, |bytes| bytes[20_000..30_000].fill(0))),
        ("missing", |db| fs::remove_file(db).unwrap()),
        ("bad settings", |db| fs::write(db.with_file_name("conf"), noise(60)).unwrap()),
    ];
    for (name, harm) in harms {
        let disk = used_disk();
        harm(&disk.path("cache/jobs/db"));
        let (store, contents) = disk.open();
        assert!(disk.path("cache/jobs.damaged-1").is_dir(), "{name}: {} jobs are left", contents.notes.len());
        assert_eq!((contents.notes.len(), contents.last_jid), (0, None), "{name}");
        commit(&store, vec![issue(21)]);
        drop(store);
        assert_eq!(disk.open().1.last_jid, Some(jid(21)), "{name}");
        assert!(!disk.path("cache/jobs.damaged-2").exists(), "{name}");
    }
}

#[test]
fn an_unreadable_record_counts_as_damage_and_no_earlier_copy_is_overwritten() {
    let disk = used_disk();
    for number in 1..=2 {
        put_raw(&disk, b"n-broken\0\0\0\0", &[record::VERSION, 0xff]);
        assert!(disk.open().1.notes.is_empty());
        assert!(disk.path(&format!("cache/jobs.damaged-{number}/db")).exists());
    }
}

#[test]
fn a_newer_cache_is_refused_and_left_alone() {
    let disk = used_disk();
    put_raw(&disk, b"\0format", &[record::VERSION + 1]);
    for _ in 0..2 {
        assert!(disk.refusal().contains("upgrade Brine"));
    }
    put_raw(&disk, b"\0format", &[record::VERSION]);
    assert_eq!(disk.open().1.notes.len(), 20);
}

#[test]
fn large_returns_live_in_segments_that_are_checked_and_go_with_their_jobs() {
    let returned = || Outcome::Returned(Return { retcode: 0, data: noise(100_000) });
    let fill = || {
        let disk = Disk::new();
        let (store, _) = disk.open();
        (1..=2).for_each(|number| commit(&store, vec![issue(number), end(number, "a", returned())]));
        disk
    };
    let segments = |disk: &Disk| -> Vec<_> {
        fs::read_dir(disk.path("cache/jobs/segments")).unwrap().map(|it| it.unwrap().path()).collect()
    };

    let disk = fill();
    fs::write(disk.path("cache/jobs/segments/999"), "left by a crash").unwrap();
    let (store, _) = disk.open();
    commit(&store, vec![Change::PruneJobs { oldest_kept: jid(2) }]);
    assert_eq!((outcomes(&store, 2), segments(&disk).len()), (vec![returned()], 1));
    assert!(store.used_bytes() > 200_000);
    commit(&store, vec![Change::PruneJobs { oldest_kept: jid(3) }]);
    assert!(segments(&disk).is_empty() && store.used_bytes() < 1000);

    let disk = fill();
    rewrite(&segments(&disk)[0], |bytes| bytes[500] ^= 1);
    let error =
        read(&disk.open().0, |cache| cache.outcomes(&cache.job(jid(1)).unwrap().unwrap()).unwrap_err());
    assert!(format!("{error:#}").contains("wrong checksum"), "{error:#}");
    rewrite(&segments(&disk)[0], |bytes| bytes.truncate(500));
    assert_eq!(disk.open().1.last_jid, None);
    assert!(disk.path("cache/jobs.damaged-1").is_dir());
}
