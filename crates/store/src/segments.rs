//! Files for the bodies of returns. sled would write each byte several times over, so it keeps only their places.
//!
//! A segment is only ever appended to, and is removed with the last record that points into it.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use brine_proto::{codec, file};
use fs_err::File;
use serde::{Deserialize, Serialize};

use crate::damage::Damaged;

/// A larger segment takes no more. Small, because one record that is still needed keeps all of it.
const SEGMENT_BYTES: u64 = 4 << 20;
/// Starts a stored [`Place`], where a record would have its version.
const PLACE_MARK: u8 = 0;

pub(crate) struct Segments {
    folder: PathBuf,
    current: Option<(u64, File, u64)>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Place {
    pub segment: u64,
    pub offset: u64,
    pub length: u64,
    checksum: u32,
}

impl Place {
    pub fn encode(self) -> Vec<u8> {
        [&[PLACE_MARK], &codec::pack(&self)[..]].concat()
    }

    /// `None` if the bytes are the record itself.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        codec::unpack(bytes.strip_prefix(&[PLACE_MARK])?).ok()
    }
}

impl Segments {
    /// `known` has each segment that records point into, with its length. Any other is left over from a crash.
    pub fn open(cache: &Path, known: &[(u64, u64)]) -> Result<Self> {
        let segments = Self { folder: cache.join("segments"), current: None };
        file::create_folder(&segments.folder)?;
        for &(segment, length) in known {
            let is_whole = match fs_err::metadata(segments.path(segment)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => false,
                metadata => metadata?.len() >= length,
            };
            ensure!(is_whole, Damaged(format!("its segment {segment} is missing or cut short")));
        }
        for entry in fs_err::read_dir(&segments.folder)? {
            let number = entry?.file_name().to_str().and_then(|name| name.parse::<u64>().ok());
            if let Some(stray) =
                number.filter(|number| known.binary_search_by_key(number, |it| it.0).is_err())
            {
                segments.delete(stray)?;
            }
        }
        Ok(segments)
    }

    /// Writes and syncs the bodies. `unused_number` names a new segment, if one is needed.
    pub fn append(&mut self, unused_number: u64, bodies: &[&[u8]]) -> Result<Vec<Place>> {
        let (segment, mut file, mut end) = match self.current.take() {
            Some(current) => current,
            None => {
                let file = File::create(self.path(unused_number))?;
                File::open(&self.folder)?.sync_all()?;
                (unused_number, file, 0)
            }
        };
        file.write_all(&bodies.concat())?;
        file.sync_data()?;
        let place = |body: &&[u8]| {
            let (offset, length) = (end, body.len() as u64);
            end += length;
            Place { segment, offset, length, checksum: crc32fast::hash(body) }
        };
        let places = bodies.iter().map(place).collect();
        self.current = (end < SEGMENT_BYTES).then_some((segment, file, end));
        Ok(places)
    }

    pub fn read(&self, Place { segment, offset, length, checksum }: Place) -> Result<Vec<u8>> {
        let mut body = vec![0; length as usize];
        File::open(self.path(segment))?.file().read_exact_at(&mut body, offset)?;
        ensure!(
            crc32fast::hash(&body) == checksum,
            Damaged(format!("its segment {segment} has a wrong checksum"))
        );
        Ok(body)
    }

    pub fn remove(&mut self, segment: u64) -> Result<()> {
        self.current.take_if(|(current, ..)| *current == segment);
        self.delete(segment)
    }

    fn delete(&self, segment: u64) -> Result<()> {
        Ok(fs_err::remove_file(self.path(segment))?)
    }

    fn path(&self, segment: u64) -> PathBuf {
        self.folder.join(segment.to_string())
    }
}
