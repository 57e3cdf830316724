//! What this master last asked a provider for, under each name.
//!
//! A provider shows a new instance only after a while. Until then, this is how a second command knows of it.

use std::io::Read;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use brine_value::{Value, json, map};

use crate::settings::Settings;

const VERSION: i128 = 1;
/// The longest that AWS advises waiting for a change to show.
const UNSEEN_FOR: Duration = Duration::from_secs(300);

/// One name's file. No other command can open it while this one lives.
pub struct Page {
    file: std::fs::File,
    path: PathBuf,
}

#[derive(Clone)]
pub struct Attempt {
    pub id: String,
    pub place: String,
    pub minion_id: String,
    unix_seconds: u64,
    /// Kept until the host is complete, since a repeated request must be the same.
    pub join_token: Option<String>,
    /// Set once the host is complete.
    pub instance_id: Option<String>,
}

impl Page {
    /// Waits for any other command that has it.
    pub fn open(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(hex::encode(digest(&SHA256, name.as_bytes())));
        let open = || {
            std::fs::create_dir_all(folder.parent().unwrap_or(folder))?;
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let file = std::fs::File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(&path)?;
            file.lock().map(|()| file)
        };
        Ok(Self { file: open().with_context(|| format!("cannot open {}", path.display()))?, path })
    }

    pub fn read(&mut self) -> Result<Option<Attempt>> {
        let mut bytes = Vec::new();
        self.file.read_to_end(&mut bytes).with_context(|| format!("cannot read {}", self.path.display()))?;
        // A torn write was never acted on.
        let Ok(Value::Map(fields)) = json::parse(&String::from_utf8_lossy(&bytes)) else { return Ok(None) };
        let is_known = fields.get_str("version").and_then(Value::as_int) == Some(VERSION);
        ensure!(is_known, "{} is from a newer release of Brine\nhint: upgrade", self.path.display());
        let fields = Settings(fields);
        Ok(Some(Attempt {
            id: fields.required("id")?,
            place: fields.required("place")?,
            minion_id: fields.required("minion_id")?,
            unix_seconds: fields.count("time", u64::MAX)?.unwrap_or(0),
            join_token: fields.text("join_token")?,
            instance_id: fields.text("instance_id")?,
        }))
    }

    pub fn write(&self, attempt: Option<Attempt>) -> Result<()> {
        let text = attempt.map_or_else(String::new, |it| {
            let fields = map! {
                "version" => VERSION,
                "id" => it.id,
                "place" => it.place,
                "minion_id" => it.minion_id,
                "time" => it.unix_seconds,
                "join_token" => it.join_token,
                "instance_id" => it.instance_id,
            };
            json::dump(&fields.into(), &json::Style::default())
        });
        let written = self.file.set_len(0).and_then(|()| self.file.write_all_at(text.as_bytes(), 0));
        written
            .and_then(|()| self.file.sync_all())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

impl Attempt {
    pub fn new(place: String, minion_id: String) -> Result<Self> {
        let mut id = [0; 16];
        aws_lc_rs::rand::fill(&mut id).ok().context("the system gives no random numbers")?;
        Ok(Self {
            id: hex::encode(id),
            place,
            minion_id,
            unix_seconds: now(),
            join_token: None,
            instance_id: None,
        })
    }

    pub fn completed(self, instance_id: String) -> Self {
        Self { join_token: None, instance_id: Some(instance_id), ..self }
    }

    pub fn age(&self) -> Duration {
        Duration::from_secs(now().abs_diff(self.unix_seconds))
    }

    pub fn may_be_unseen(&self) -> bool {
        self.age() < UNSEEN_FOR
    }
}

fn now() -> u64 {
    jiff::Timestamp::now().as_second().unsigned_abs()
}
