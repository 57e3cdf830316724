//! The functions that only look, which templates use most.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};
use nix::unistd::AccessFlags;

use super::access::{Mode, group_name, metadata, user_name};
use super::digest::{Checksum, hash};
use super::outcome::refuse;
use super::path::{self, Name, shown};
use super::source::Source;
use super::write::Content;
use super::{diff, document, tree};
use crate::error::{Error, Result};
use crate::function::{Context, Rest, functions};

functions!(
    /// A path without its last part.
    ///
    /// CLI Example: `salt '*' file.dirname /etc/ssh/sshd_config`
    #[function("file.dirname", Instant)]
    fn dirname(_: &mut Context, path: String) -> Result<String> {
        Ok(path::dirname(&path).into())
    }

    /// The last part of a path.
    ///
    /// CLI Example: `salt '*' file.basename /etc/ssh/sshd_config`
    #[function("file.basename", Instant)]
    fn basename(_: &mut Context, path: String) -> Result<String> {
        Ok(path::basename(&path).into())
    }

    /// A path without `.`, `..` and doubled slashes.
    ///
    /// CLI Example: `salt '*' file.normpath /etc/ssh/../hosts`
    #[function("file.normpath", Instant)]
    fn normpath(_: &mut Context, path: String) -> Result<String> {
        Ok(path::normpath(&path))
    }

    /// Joins paths. An absolute one discards those before it.
    ///
    /// CLI Example: `salt '*' file.join /etc ssh sshd_config`
    #[function("file.join", Instant)]
    fn join(_: &mut Context, parts: Rest<String>) -> Result<String> {
        Ok(shown(&parts.0.iter().collect::<PathBuf>()))
    }

    /// Whether a path leads to a regular file.
    ///
    /// CLI Example: `salt '*' file.file_exists /etc/passwd`
    #[function("file.file_exists", Reads)]
    fn file_exists(_: &mut Context, path: Name) -> Result<bool> {
        Ok(path.is_file())
    }

    /// Whether a path leads to a folder.
    ///
    /// CLI Example: `salt '*' file.directory_exists /etc`
    #[function("file.directory_exists", Reads)]
    fn directory_exists(_: &mut Context, path: Name) -> Result<bool> {
        Ok(path.is_dir())
    }

    /// Whether a path is a symbolic link.
    ///
    /// CLI Example: `salt '*' file.is_link /etc/localtime`
    #[function("file.is_link", Reads)]
    fn is_link(_: &mut Context, path: Name) -> Result<bool> {
        Ok(path.is_symlink())
    }

    /// Whether a file has more than one name.
    ///
    /// CLI Example: `salt '*' file.is_hardlink /usr/bin/perl`
    #[function("file.is_hardlink", Reads)]
    fn is_hardlink(_: &mut Context, path: Name) -> Result<bool> {
        Ok(path.metadata().is_ok_and(|found| found.nlink() > 1))
    }

    /// Whether a glob matches any path.
    ///
    /// CLI Example: `salt '*' file.path_exists_glob '/etc/pam*/*.conf'`
    #[function("file.path_exists_glob", Reads)]
    fn path_exists_glob(_: &mut Context, path: Name) -> Result<bool> {
        Ok(!super::find::expand(&path).is_empty())
    }

    /// Whether the minion can find (`f`), read (`r`), write (`w`) or run (`x`) a file.
    ///
    /// CLI Example: `salt '*' file.access /etc/shadow r`
    #[function("file.access", Reads)]
    fn access(_: &mut Context, path: Name, mode: String) -> Result<bool> {
        path.require_absolute_argument()?;
        let flags = match mode.as_str() {
            "f" => AccessFlags::F_OK,
            "r" => AccessFlags::R_OK,
            "w" => AccessFlags::W_OK,
            "x" => AccessFlags::X_OK,
            _ => return Err(Error::Invocation("Invalid mode specified.".into())),
        };
        Ok(nix::unistd::access(path.as_str(), flags).is_ok())
    }

    /// The target of a symbolic link, or with `canonicalize` where it ends.
    ///
    /// CLI Example: `salt '*' file.readlink /etc/localtime`
    #[function("file.readlink", Reads)]
    fn readlink(_: &mut Context, path: Name, #[default_to(false)] canonicalize: bool) -> Result<String> {
        if !path.is_absolute() {
            return Err(Error::Invocation(format!("Path to link must be absolute: {path}")));
        }
        if !path.is_symlink() {
            return Err(Error::Invocation(format!("A valid link was not specified: {path}")));
        }
        if canonicalize { real_path(&path) } else { Ok(shown(&fs_err::read_link(path)?)) }
    }

    /// The names in a folder, after `.` and `..`.
    ///
    /// CLI Example: `salt '*' file.readdir /etc/cron.d`
    #[function("file.readdir", Reads)]
    fn readdir(_: &mut Context, path: Name) -> Result<Vec<String>> {
        if !path.is_absolute() {
            return Err(Error::Invocation("Dir path must be absolute.".into()));
        }
        if !path.is_dir() {
            return Err(Error::Invocation(format!("A valid directory was not specified: {path}")));
        }
        let entries = tree::walk(&path, Some(1))?;
        let names = entries.iter().map(|entry| path::basename(&shown(&entry.path)).to_owned());
        Ok([".".into(), "..".into()].into_iter().chain(names).collect())
    }

    /// A file's text, or with `binary` its bytes.
    ///
    /// CLI Example: `salt '*' file.read /etc/hostname`
    #[function("file.read", Reads)]
    fn read(_: &mut Context, path: Name, #[default_to(false)] binary: bool) -> Result<Value> {
        match document::read(&path)? {
            bytes if binary => Ok(Value::Bytes(bytes)),
            bytes => String::from_utf8(bytes)
                .map(Value::from)
                .map_err(|_| Error::Execution(format!("{path} is not UTF-8 text; pass binary=True"))),
        }
    }

    /// A file's type, size, owner, mode and times, and with `hash_type` its hash.
    ///
    /// CLI Example: `salt '*' file.stats /etc/passwd`
    #[function("file.stats", Reads)]
    fn stats(
        _: &mut Context,
        path: Name,
        hash_type: Option<String>,
        #[default_to(true)] follow_symlinks: bool,
    ) -> Result<Map> {
        let found = metadata(&path, follow_symlinks)?;
        let time = |seconds: i64, nanoseconds: i64| seconds as f64 + nanoseconds as f64 * 1e-9;
        let mut stats = map! {
            "inode" => found.ino(),
            "uid" => found.uid(),
            "gid" => found.gid(),
            "group" => group_name(found.gid()),
            "user" => user_name(found.uid()),
            "atime" => time(found.atime(), found.atime_nsec()),
            "mtime" => time(found.mtime(), found.mtime_nsec()),
            "ctime" => time(found.ctime(), found.ctime_nsec()),
            "size" => found.len(),
            "mode" => Mode::of(&found).to_string(),
        };
        if let Some(kind) = hash_type {
            stats.set("sum", hash(&Content::File(path.to_path_buf()), &kind)?);
        }
        stats.set(
            "type",
            match found.mode() & libc::S_IFMT {
                libc::S_IFDIR => "dir",
                libc::S_IFCHR => "char",
                libc::S_IFBLK => "block",
                libc::S_IFLNK => "link",
                libc::S_IFIFO => "pipe",
                libc::S_IFSOCK => "socket",
                _ => "file",
            },
        );
        stats.set(
            "target",
            if follow_symlinks {
                real_path(&path)?
            } else {
                path::normpath(&shown(&std::path::absolute(&path)?))
            },
        );
        Ok(stats)
    }

    /// A file's hash: md5, sha1, sha224, sha256, sha384 or sha512.
    ///
    /// CLI Example: `salt '*' file.get_hash /etc/passwd`
    #[function("file.get_hash", Reads)]
    fn get_hash(
        _: &mut Context,
        path: Name,
        #[default_to("sha256")] form: String,
        #[default_to(65536)] _chunk_size: Value,
    ) -> Result<String> {
        hash(&Content::File(path.to_path_buf()), &form)
    }

    /// A file's hash, or `File not found`.
    ///
    /// CLI Example: `salt '*' file.get_sum /etc/passwd sha512`
    #[function("file.get_sum", Reads)]
    fn get_sum(_: &mut Context, path: Name, #[default_to("sha256")] form: String) -> Result<String> {
        if path.is_file() {
            hash(&Content::File(path.to_path_buf()), &form)
        } else {
            Ok("File not found".into())
        }
    }

    /// Whether a file has a hash, given alone or as `md5:...`.
    ///
    /// CLI Example: `salt '*' file.check_hash /etc/fstab md5:d41d8cd98f00b204e9800998ecf8427e`
    #[function("file.check_hash", Reads)]
    fn check_hash(_: &mut Context, path: Name, file_hash: String) -> Result<bool> {
        let named = file_hash.split_once([':', '=']).map(|(kind, digits)| (kind, digits.to_owned()));
        let Some((kind, digits)) =
            named.or_else(|| Checksum::parse(&file_hash).map(|it| (it.kind, it.digits)))
        else {
            return Err(Error::Invocation(format!(
                "Hash {file_hash} could not be matched to a supported hash type"
            )));
        };
        Ok(hash(&Content::File(path.to_path_buf()), kind)? == digits)
    }

    /// The diff of two files, local or from the master.
    ///
    /// CLI Example: `salt '*' file.get_diff /etc/motd salt://motd`
    #[function("file.get_diff", Reads)]
    fn get_diff(
        cx: &mut Context,
        file1: String,
        file2: String,
        #[default_to("base")] saltenv: String,
        #[default_to(true)] show_filenames: bool,
        #[default_to(true)] show_changes: bool,
    ) -> Result<String> {
        let fetch = |url: &str| match Source::find_in(cx, url, &saltenv)? {
            Some(source) => source.fetch(cx),
            None => refuse!("File {url} not found"),
        };
        let (old, new) = (Content::File(fetch(&file1)?), Content::File(fetch(&file2)?));
        match show_changes {
            _ if hash(&old, "sha256")? == hash(&new, "sha256")? => Ok(String::new()),
            true => diff::of_contents(&old, &new, if show_filenames { [&file1, &file2] } else { ["", ""] }),
            false => Ok(diff::HIDDEN.into()),
        }
    }
);

/// A broken link has one too.
fn real_path(path: &Path) -> Result<String> {
    let resolved = path::resolve(path)?;
    Ok(path::normpath(&shown(&resolved.canonicalize().unwrap_or(resolved))))
}
