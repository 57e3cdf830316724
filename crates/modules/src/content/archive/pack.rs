//! Writes zip archives, and works on files as another user.

use std::io::{self, BufWriter};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{User, geteuid, setfsgid, setfsuid};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::error::{Error, Result};
use crate::file::outcome::refuse;
use crate::file::path::{normpath, shown};
use crate::file::tree;

/// Gives the members' names. As in Salt, a link to a file is stored as that file, and a missing source is left out.
pub fn write_zip(file: &str, root: &Path, sources: &[String]) -> Result<Vec<String>> {
    let failure = |error| Error::Execution(format!("Exception encountered creating zipfile: {error}"));
    let output = fs_err::File::create(file)?;
    let own = output.metadata()?;
    let (mut archive, mut names) = (ZipWriter::new(BufWriter::new(output)), Vec::new());
    for source in sources.iter().map(|source| normpath(&shown(&root.join(source)))) {
        let inner =
            if Path::new(&source).is_dir() { tree::walk(Path::new(&source), None)? } else { Vec::new() };
        let inner = inner.into_iter().filter(|entry| !entry.found.is_symlink() || entry.path.is_file());
        for path in [source.into()].into_iter().chain(inner.map(|entry| entry.path)) {
            let Ok(found) = path.metadata() else { continue };
            let name = shown(path.strip_prefix(root).or_else(|_| path.strip_prefix("/")).unwrap_or(&path));
            let options = SimpleFileOptions::default()
                .compression_method(CompressionMethod::Deflated)
                .unix_permissions(found.mode())
                .last_modified_time(local_time(found.mtime()).unwrap_or_default())
                .large_file(found.len() > u64::from(u32::MAX / 2));
            if found.is_dir() && !name.is_empty() {
                archive.add_directory(name.as_str(), options).map_err(failure)?;
                names.push(format!("{name}/"));
            } else if found.is_file() && (found.dev(), found.ino()) != (own.dev(), own.ino()) {
                archive.start_file(name.as_str(), options).map_err(failure)?;
                io::copy(&mut fs_err::File::open(&path)?, &mut archive)?;
                names.push(name);
            }
        }
    }
    archive.finish().map_err(failure)?.into_inner().map_err(io::IntoInnerError::into_error)?;
    Ok(names)
}

/// Does `work` on a thread that has only this user's access to files.
pub fn as_user<T: Send>(name: Option<&str>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let Some(name) = name else { return work() };
    let user = User::from_name(name).ok().flatten();
    let user = user.ok_or_else(|| Error::Invocation(format!("User '{name}' does not exist")))?;
    if user.uid == geteuid() {
        return work();
    }
    let assume_and_work = || {
        // SAFETY: with a count of 0 the kernel reads no memory. libc's wrapper would change every thread.
        let has_no_groups = unsafe { libc::syscall(libc::SYS_setgroups, 0_usize, 0_usize) } == 0;
        setfsgid(user.gid);
        setfsuid(user.uid);
        // These calls report no failure, only the id that was in force.
        if !has_no_groups || setfsgid(user.gid) != user.gid || setfsuid(user.uid) != user.uid {
            refuse!("Only a minion that runs as root can run as '{name}'");
        }
        work()
    };
    let joined = std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, assume_and_work).map(|thread| thread.join())
    });
    joined?.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn local_time(seconds: i64) -> Option<DateTime> {
    let time = jiff::tz::TimeZone::system().to_datetime(jiff::Timestamp::from_second(seconds).ok()?);
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i8::cast_unsigned);
    DateTime::from_date_and_time(time.year().try_into().ok()?, month, day, hour, minute, second).ok()
}
