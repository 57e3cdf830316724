//! A job cache of format 1, with a record of every kind. Never regenerate it.

use std::fs;

use brine_proto::Outcome;
use brine_proto::wire::Batch;

use crate::support::*;

const CACHE_1: [(&str, &[u8]); 3] = [
    ("db", include_bytes!("fixtures/cache-1/db")),
    ("conf", include_bytes!("fixtures/cache-1/conf")),
    ("commits", include_bytes!("fixtures/cache-1/commits")),
];

#[test]
fn format_1_is_read() {
    let disk = Disk::new();
    fs::create_dir_all(disk.path("cache/jobs")).unwrap();
    CACHE_1.iter().for_each(|(name, bytes)| fs::write(disk.path("cache/jobs").join(name), bytes).unwrap());
    let (store, contents) = disk.open();
    assert_eq!((contents.last_jid, contents.undelivered), (Some(jid(1)), vec![(5, id("top-1"))]));
    assert_eq!(contents.notes, [(jid(1), vec![notes("a")])].into());
    let known = store.members().next().unwrap().unwrap();
    assert_eq!((known.member, known.grains), (member("a"), Some(noise(5000))));
    let rollout = &contents.rollouts[0];
    assert_eq!((&rollout.issued.batch, &rollout.targets), (&Some(one_by_one()), &vec![member("a")]));
    assert_eq!([1, 2].map(|number| outcomes(&store, number)), [[Outcome::Expired], [Outcome::Cancelled]]);
    let batch = Batch { serial: 5, origin: id("top-1"), reports: Vec::new(), only_via: None };
    assert_eq!(read(&store, |cache| cache.batch(5).unwrap()), Some(batch));
    let history = read(&store, |cache| ["top-1", "top-2"].map(|it| cache.history_for(&id(it)).unwrap()));
    assert_eq!(history.map(|it| it.map(|(_, entries)| entries)), [None, Some(vec![issued_in("top/eu", 2)])]);
}
