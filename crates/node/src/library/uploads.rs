//! Files that minions send up. The first relay on the way that has `file_recv` keeps them.

use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use brine_files::is_relative_path;
use brine_proto::files::{Answer, Piece, Query};
use brine_proto::wire::Member;
use brine_proto::{Role, file};
use brine_value::Value;
use fs_err::os::unix::fs::OpenOptionsExt;

use super::uplinks::PATIENT;
use super::{Library, blocking};

const DEFAULT_MAX_MEBIBYTES: i128 = 100;

impl Library {
    pub(super) async fn upload(&self, member: Option<Member>, piece: Piece) -> Result<()> {
        let config = self.setup().config.clone();
        let option = |key| config.master_options.get_str(key);
        if !config.role.is_relay() || !option("file_recv").is_some_and(Value::is_truthy) {
            ensure!(config.role != Role::Master, "{} takes no files: set `file_recv: True` there", config.id);
            return match self.uplinks.ask(&Query::Upload { member, piece }, PATIENT).await? {
                (Answer::Done, _) => Ok(()),
                _ => bail!("the parent answered another question"),
            };
        }
        ensure!(is_relative_path(&piece.path), "the path must not lead out of the minion's folder");
        let most = option("file_recv_max_size").and_then(Value::as_int).unwrap_or(DEFAULT_MAX_MEBIBYTES);
        ensure!(
            i128::from(piece.offset) + piece.bytes.len() as i128 <= most.saturating_mul(1 << 20),
            "it is above the {most} MiB of `file_recv_max_size` at {}",
            config.id
        );
        let id = member.context("this relay is not serving yet")?.id;
        let path = config.cache_dir.join("minions").join(id.as_str()).join("files").join(&piece.path);
        blocking(move || write(&path, &piece)).await
    }
}

/// A piece may come twice, but none may be skipped.
fn write(path: &Path, piece: &Piece) -> Result<()> {
    path.parent().map(file::create_folder).transpose()?;
    let mut options = fs_err::File::options();
    options.write(true).create(true).truncate(piece.offset == 0).mode(0o600).custom_flags(libc::O_NOFOLLOW);
    let mut file = options.open(path)?;
    ensure!(piece.offset <= file.metadata()?.len(), "its start went elsewhere: send it again");
    file.seek(SeekFrom::Start(piece.offset))?;
    file.write_all(&piece.bytes)?;
    Ok(file.sync_data()?)
}
