//! This host's copy of a remote, and the record of its last good fetch.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use brine_files::content_of;
use brine_proto::file::{create_folder, replace};
use brine_proto::record::{self, Unreadable};
use serde::{Deserialize, Serialize};

use crate::config::Entry;
use crate::program::{Git, TIMED_OUT, check_program};
use crate::remote::{Remote, without_login};
use crate::store::{RETENTION, Store, age};
use crate::{Result, text};

/// How long after a node's start a reader waits for a remote's first fetch.
const FIRST_FETCH: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);
const RECORD: &str = "served";

#[derive(Clone, PartialEq)]
pub struct Repository {
    pub(crate) remote: Remote,
    pub(crate) store: Store,
    /// Entries that fetch the same refs from the same URL share one copy.
    pub(crate) key: String,
    /// The ref without which it adds nothing to gitfs's `base`.
    pub(crate) base: Option<String>,
    family: &'static str,
    name: Option<String>,
}

/// What came of a fetch. A failure has its message.
#[derive(Clone, PartialEq)]
pub enum Refreshed {
    Changed,
    Unchanged,
    /// The last commit stays in service.
    Stale(String),
    NeverFetched(String),
}

/// By name, the id of each one's object.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub struct Refs {
    pub branches: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Record {
    /// `None` until a fetch has succeeded.
    pub refs: Option<Refs>,
    /// Of the last fetch.
    pub failure: Option<String>,
    attempted: Option<SystemTime>,
    /// When a node set out to fetch it for the first time.
    expected: Option<SystemTime>,
    /// The commits that have gone out of service, and when. A run may still be reading them.
    retired: BTreeMap<String, SystemTime>,
    collected: Option<SystemTime>,
}

impl Record {
    fn was_tried(&self, since: SystemTime) -> bool {
        self.attempted.is_some_and(|at| at >= since && age(at).is_some())
    }
}

impl Refs {
    fn objects(&self) -> BTreeSet<&String> {
        self.branches.values().chain(self.tags.values()).collect()
    }
}

impl Repository {
    pub(crate) fn new(url: &str, entry: &Entry, cache_dir: &Path) -> Result<Self> {
        let remote = Remote::read(url, entry)?;
        let identity = format!("{}\n{}", remote.url, remote.refspecs.join("\n"));
        let key = content_of(identity.as_bytes()).map_err(text)?.0.to_string()[..32].to_owned();
        let (store, name) = (Store::new(cache_dir.join(entry.family)), entry.own.get_str("name"));
        Ok(Self { remote, store, key, base: None, family: entry.family, name: name.map(ToString::to_string) })
    }

    /// By its `name` or its URL.
    pub fn is_called(&self, name: &str) -> bool {
        self.name.as_deref() == Some(name) || self.remote.url == without_login(name)
    }

    pub(crate) fn interval(&self) -> Duration {
        self.remote.interval
    }

    pub(crate) fn was_tried(&self, since: SystemTime) -> bool {
        self.record().is_ok_and(|record| record.was_tried(since))
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.store.repositories().join(&self.key)
    }

    pub(crate) fn git(&self) -> Git {
        Git::at(&self.folder())
    }

    pub(crate) fn label(&self) -> String {
        format!("the {} remote {}", self.family, self.remote.url)
    }

    /// What to tell a run, if the last fetch has failed.
    pub(crate) fn warning(&self, record: &Record) -> Option<String> {
        let remote = format!("The {} remote {}", self.family, self.remote.url);
        match (&record.refs, &record.failure) {
            (Some(_), None) => None,
            (Some(_), Some(_)) => {
                Some(format!("{remote} is unreachable, so its last commit stays in service."))
            }
            (None, None) => Some(format!("{remote} has never been fetched; the first fetch is under way.")),
            (None, Some(why)) => Some(format!("{remote} has never been fetched: {why}")),
        }
    }

    /// A warning, if the last fetch has brought nothing for `base`, as when the first branch is `main`.
    pub fn missing_base(&self) -> Option<String> {
        let (base, refs) = (self.base.as_ref()?, self.record().ok()?.refs?);
        (!refs.branches.contains_key(base) && !refs.tags.contains_key(base)).then(|| {
            let example = if refs.branches.contains_key("main") { ", such as `main`" } else { "" };
            format!(
                "{} has no branch or tag '{base}', so it adds nothing to the environment `base`: \
                 set `gitfs_base` or its own `base` to one that it has{example}",
                self.label()
            )
        })
    }

    /// The record, once a first fetch that has just begun is over.
    pub(crate) fn served(&self) -> Result<Record> {
        loop {
            let record = self.record()?;
            if record.expected.and_then(age).is_none_or(|age| age >= FIRST_FETCH) {
                return Ok(record);
            }
            std::thread::sleep(POLL);
        }
    }

    /// The commit whose id starts with these digits.
    pub(crate) fn commit(&self, digits: &str) -> Result<Option<String>> {
        if !is_commit_id(digits) {
            return Ok(None);
        }
        let git = self.git().args(["cat-file", "--batch-check"]).input(format!("{digits}^{{commit}}\n"));
        let found = String::from_utf8_lossy(&git.output()?).into_owned();
        // A ref may have such a name too.
        Ok(found
            .split_once(" commit ")
            .map(|(id, _)| id.to_owned())
            .filter(|id| id.starts_with(&digits.to_lowercase())))
    }

    /// Makes readers wait a little, if there is nothing to serve yet.
    pub(crate) fn expect_first_fetch(&self) {
        if let Ok(lock) = self.open_lock()
            && lock.try_lock().is_ok()
            && self.record().is_ok_and(|record| record.refs.is_none())
        {
            // The fetch will meet the same error, and report it.
            let _ = self.write(&Record { expected: Some(SystemTime::now()), ..Record::default() });
        }
    }

    /// Fetches, unless that has been tried at `since` or later.
    pub(crate) fn refresh(&self, since: SystemTime) -> Refreshed {
        let (was_fetched, why) = match self.attempt(since) {
            Ok((Record { failure: Some(why), refs, .. }, _)) => (refs.is_some(), why),
            Ok((_, true)) => return Refreshed::Changed,
            Ok((_, false)) => return Refreshed::Unchanged,
            Err(why) => (self.record().is_ok_and(|record| record.refs.is_some()), why),
        };
        let label = self.label();
        match was_fetched {
            true => Refreshed::Stale(format!(
                "{label} is unreachable, so its last commit stays in service: {why}"
            )),
            false => Refreshed::NeverFetched(format!("{label} has never been fetched: {why}")),
        }
    }

    /// With whether the refs have changed.
    fn attempt(&self, since: SystemTime) -> Result<(Record, bool)> {
        let lock = self.open_lock().map_err(text)?;
        lock.lock().map_err(text)?;
        let (mut record, mut has_changed) = (self.record()?, false);
        if record.was_tried(since) {
            return Ok((record, false));
        }
        let now = SystemTime::now();
        (record.attempted, record.expected) = (Some(now), None);
        match self.fetch() {
            Ok(refs) => {
                let old = record.refs.take();
                has_changed = old.as_ref() != Some(&refs);
                let old = old.unwrap_or_default();
                record
                    .retired
                    .extend(old.objects().difference(&refs.objects()).map(|id| (id.to_string(), now)));
                (record.refs, record.failure) = (Some(refs), None);
            }
            Err(why) => {
                // Those who have queued behind a silent remote need not wait as long again.
                if why.starts_with(TIMED_OUT) {
                    record.attempted = Some(SystemTime::now());
                }
                record.failure = Some(self.remote.without_secrets(why));
            }
        }
        let is_due = record.failure.is_none()
            && age(*record.collected.get_or_insert(now)).is_none_or(|it| it > RETENTION);
        if is_due {
            record.collected = Some(now);
            record.retired.retain(|_, at| age(*at).is_none_or(|age| age < RETENTION));
        }
        self.write(&record)?;
        if is_due && let Err(why) = self.collect_garbage(&record) {
            log::warn!("cannot remove the old commits of {}: {why}", self.label());
        }
        Ok((record, has_changed))
    }

    fn fetch(&self) -> Result<Refs> {
        let folder = self.folder();
        remove_stale_locks(&folder).map_err(text)?;
        if !folder.join("objects").exists() {
            check_program()?;
            self.git().args(["init", "--quiet", "--bare", "--template="]).run()?;
        }
        self.remote.fetch(&folder)?.run()?;
        let format = "--format=%(objectname) %(objecttype)%(*objecttype) %(refname)";
        let (listed, mut refs) = (self.git().args(["for-each-ref", format]).output()?, Refs::default());
        for line in listed.split(|byte| *byte == b'\n').filter_map(|line| str::from_utf8(line).ok()) {
            let [id, kind, name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
            if let Some(branch) = name.strip_prefix("refs/remotes/origin/").filter(|name| *name != "HEAD") {
                refs.branches.insert(branch.into(), id.into());
            } else if let Some(tag) = name.strip_prefix("refs/tags/").filter(|_| !kind.ends_with("blob")) {
                refs.tags.insert(tag.into(), id.into());
            }
        }
        Ok(refs)
    }

    fn collect_garbage(&self, record: &Record) -> Result<()> {
        let update = |commands: String| self.git().args(["update-ref", "--stdin"]).input(commands).run();
        let kept = || record.retired.keys();
        update(kept().map(|id| format!("update refs/retired/{id} {id}\n")).collect())?;
        let collected = self.git().args(["gc", "--quiet", "--prune=now"]).run();
        update(kept().map(|id| format!("delete refs/retired/{id}\n")).collect())?;
        collected.map(drop)
    }

    pub(crate) fn record(&self) -> Result<Record> {
        let path = self.folder().join(RECORD);
        match fs_err::read(&path).map(|bytes| record::decode(&bytes)) {
            Ok(Ok(record)) => Ok(record),
            Ok(Err(newer @ Unreadable::Newer(_))) => Err(format!("cannot read {}: {newer}", path.display())),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.to_string()),
            _ => Ok(Record::default()),
        }
    }

    fn write(&self, record: &Record) -> Result<()> {
        replace(&self.folder().join(RECORD), &record::encode(record), 0o600).map_err(text)
    }

    /// Several `call --local` may fetch at once.
    fn open_lock(&self) -> io::Result<std::fs::File> {
        create_folder(&self.folder())?;
        fs_err::File::create(self.folder().join("turn")).map(Into::into)
    }
}

pub fn is_commit_id(text: &str) -> bool {
    (4..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Those of a `git` that was killed would stop every later one.
fn remove_stale_locks(folder: &Path) -> io::Result<()> {
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_stale_locks(&entry.path())?;
        } else if entry.path().extension().is_some_and(|ending| ending == "lock") {
            fs_err::remove_file(entry.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use brine_value::Map;

    use super::*;

    #[test]
    fn a_replaced_commit_is_kept_for_a_day_and_a_newer_record_for_good() {
        let (folder, options) = (tempfile::tempdir().unwrap(), Map::new());
        let origin = Git::at(folder.path());
        origin.args(["init", "--bare"]).run().unwrap();
        let force_push = |message: &str| {
            let commit = format!("commit refs/heads/master\ncommitter t <t> 0 +0000\ndata 1\n{message}\n");
            Git::at(folder.path()).args(["fast-import", "--force"]).input(commit).run().unwrap();
        };
        let entry = Entry { id: String::new(), own: Map::new(), options: &options, family: "gitfs" };
        let copy =
            Repository::new(folder.path().to_str().unwrap(), &entry, &folder.path().join("cache")).unwrap();
        let [first, second, _] = ["1", "2", "3"].map(|message| {
            force_push(message);
            assert!(copy.refresh(SystemTime::now()) == Refreshed::Changed);
            copy.record().unwrap().refs.unwrap().branches["master"].clone()
        });
        let (mut record, long_ago) = (copy.record().unwrap(), SystemTime::now() - 2 * RETENTION);
        record.collected = Some(long_ago);
        record.retired.insert(first.clone(), long_ago);
        copy.write(&record).unwrap();
        fs_err::write(copy.folder().join("packed-refs.lock"), "").unwrap();
        assert!(copy.refresh(SystemTime::now()) == Refreshed::Unchanged);
        assert_eq!([copy.commit(&first), copy.commit(&second)], [Ok(None), Ok(Some(second))]);

        fs_err::write(copy.folder().join(RECORD), [record::VERSION + 1]).unwrap();
        assert!(
            matches!(copy.refresh(SystemTime::now()), Refreshed::NeverFetched(why) if why.contains("upgrade"))
        );
        assert_eq!(fs_err::read(copy.folder().join(RECORD)).unwrap(), [record::VERSION + 1]);
    }
}
