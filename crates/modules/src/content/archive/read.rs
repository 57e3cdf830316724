//! Reads the members of tar and zip archives.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use tar::EntryType;
use zip::ZipArchive;

use crate::JobControl;
use crate::error::{Error, Result};
use crate::file::outcome::refuse;

const BUFFER_BYTES: usize = 128 << 10;
const MAX_DICTIONARY_KIB: u32 = 1 << 20;
/// Of one member, with its long names and attributes.
const MAX_HEADER_BYTES: u64 = 16 << 20;
const MAX_LINK_BYTES: u64 = 4096;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Format {
    Tar,
    Zip,
}

pub struct Archive {
    pub path: PathBuf,
    pub format: Format,
    pub password: Option<String>,
}

pub struct Member {
    /// As stored, and so not to be trusted.
    pub name: PathBuf,
    pub kind: Kind,
    pub mode: Option<u32>,
    /// The user and the group.
    pub owners: Option<[Account; 2]>,
    pub modified: Option<i64>,
    pub is_encrypted: bool,
}

#[derive(PartialEq)]
pub enum Kind {
    Folder,
    File,
    Symlink(PathBuf),
    HardLink(PathBuf),
    /// A pipe, or a device with its number.
    Node(FileType, u64),
}

/// The name counts if this host knows it.
#[derive(Clone, Eq, Hash, PartialEq)]
pub struct Account {
    pub name: String,
    pub id: u32,
}

/// Gets each member with its content.
type Visitor<'a> = &'a mut dyn FnMut(Member, &mut dyn Read) -> Result<()>;

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "tar" => Some(Self::Tar),
            "zip" => Some(Self::Zip),
            _ => None,
        }
    }

    /// Salt's name for the format that the end of a URL or path suggests.
    pub fn guess(url: &str) -> Option<&'static str> {
        let path = if url.contains("://") { url.split('?').next()? } else { url }.to_lowercase();
        match path.rsplit_once('.')? {
            (_, "tar" | "tgz" | "tbz" | "tbz2" | "txz" | "tlz" | "tzst") => Some("tar"),
            (stem, "gz" | "bz2" | "xz" | "lzma" | "zst") if stem.ends_with(".tar") => Some("tar"),
            (_, "zip") => Some("zip"),
            (_, "rar") => Some("rar"),
            _ => None,
        }
    }
}

impl Archive {
    /// With no password, what is encrypted has no content.
    pub fn visit(&self, control: &JobControl, visitor: Visitor) -> Result<()> {
        let file = BufReader::with_capacity(BUFFER_BYTES, fs_err::File::open(&self.path)?);
        let mut unless_stopped = |member, content: &mut dyn Read| match control.stopped_by() {
            Some(_) => refuse!("The job was stopped"),
            None => visitor(member, content),
        };
        match self.format {
            Format::Tar => visit_tar(decompressed(file)?, &mut unless_stopped),
            Format::Zip => self.visit_zip(file, &mut unless_stopped),
        }
    }

    fn visit_zip(&self, file: BufReader<fs_err::File>, visitor: Visitor) -> Result<()> {
        let not_zip = |_| Error::Execution(format!("{} is not a ZIP file", self.path.display()));
        let unreadable = |error: zip::result::ZipError| Error::Execution(error.to_string());
        let mut archive = ZipArchive::new(file).map_err(not_zip)?;
        for index in 0..archive.len() {
            let entry = archive.by_index_data(index).map_err(unreadable)?;
            // Many tools write UTF-8 and do not say so.
            let name = match str::from_utf8(entry.name_raw()) {
                Ok(name) => name.to_owned(),
                Err(_) => entry.name().map_err(unreadable)?.into_owned(),
            };
            let (mode, is_encrypted) = (entry.external_attributes() >> 16, entry.encrypted());
            let mut content: Box<dyn Read> = match &self.password {
                _ if !is_encrypted => Box::new(archive.by_index(index).map_err(unreadable)?),
                Some(password) => {
                    Box::new(archive.by_index_decrypt(index, password.as_bytes()).map_err(unreadable)?)
                }
                None => Box::new(io::empty()),
            };
            let kind = match FileType::from_raw_mode(mode) {
                _ if name.ends_with('/') => Kind::Folder,
                FileType::Directory => Kind::Folder,
                FileType::Symlink => {
                    let mut target = Vec::new();
                    content.by_ref().take(MAX_LINK_BYTES).read_to_end(&mut target)?;
                    Kind::Symlink(path_of(&target))
                }
                _ => Kind::File,
            };
            let mode = (mode != 0).then_some(mode & 0o7777);
            visitor(
                Member { name: name.into(), kind, mode, owners: None, modified: None, is_encrypted },
                &mut content,
            )?;
        }
        Ok(())
    }
}

/// The tar library reads a header into memory, however long it claims to be.
struct Rationed<'a> {
    input: Box<dyn Read>,
    left: &'a Cell<u64>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let left = self.left.get().checked_sub(length as u64);
        self.left.set(left.ok_or_else(|| io::Error::other("a member's header is too long"))?);
        Ok(length)
    }
}

fn visit_tar(input: Box<dyn Read>, visitor: Visitor) -> Result<()> {
    let left = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Rationed { input, left: &left });
    for entry in archive.entries()? {
        let mut entry = entry?;
        left.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        let (header, name) = (entry.header(), path_of(&entry.path_bytes()));
        let target = || path_of(&entry.link_name_bytes().unwrap_or_default());
        let device = || {
            let [major, minor] = [header.device_major(), header.device_minor()].map(|it| it.ok().flatten());
            rustix::fs::makedev(major.unwrap_or(0), minor.unwrap_or(0))
        };
        let kind = match header.entry_type() {
            EntryType::XGlobalHeader => continue,
            // GNU's label of a volume.
            other if other.as_byte() == b'V' => continue,
            EntryType::Symlink => Kind::Symlink(target()),
            EntryType::Link => Kind::HardLink(target()),
            EntryType::Fifo => Kind::Node(FileType::Fifo, 0),
            EntryType::Char => Kind::Node(FileType::CharacterDevice, device()),
            EntryType::Block => Kind::Node(FileType::BlockDevice, device()),
            other if other.is_dir() || name.as_os_str().as_bytes().ends_with(b"/") => Kind::Folder,
            _ => Kind::File,
        };
        let account = |name: Option<&[u8]>, id: io::Result<u64>| Account {
            name: String::from_utf8_lossy(name.unwrap_or_default()).into(),
            id: id.ok().and_then(|id| u32::try_from(id).ok()).filter(|id| *id != u32::MAX).unwrap_or(0),
        };
        let member = Member {
            name,
            kind,
            mode: header.mode().ok().map(|mode| mode & 0o7777),
            owners: Some([
                account(header.username_bytes(), header.uid()),
                account(header.groupname_bytes(), header.gid()),
            ]),
            modified: header.mtime().ok().and_then(|seconds| seconds.try_into().ok()),
            is_encrypted: false,
        };
        let is_sparse = |field: io::Result<tar::PaxExtension>| {
            field.is_ok_and(|it| it.key_bytes().starts_with(b"GNU.sparse."))
        };
        if entry.pax_extensions()?.is_some_and(|mut fields| fields.any(is_sparse)) {
            refuse!("sparse files in the pax format are not supported");
        }
        visitor(member, &mut entry)?;
    }
    // The compressor's checksum comes last. What follows that, such as padding, is no fault.
    match io::copy(&mut archive.into_inner().input, &mut io::sink()) {
        Err(error) if error.to_string().contains("checksum") => Err(error.into()),
        _ => Ok(()),
    }
}

/// By its first bytes, whatever its name says.
fn decompressed(mut file: BufReader<fs_err::File>) -> io::Result<Box<dyn Read>> {
    let decoder: Box<dyn Read> = match file.fill_buf()? {
        start if start.get(257..262) == Some(b"ustar") => return Ok(Box::new(file)),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(file, true, MAX_DICTIONARY_KIB))
        }
        [0x5d, 0, 0, ..] => Box::new(lzma_rust2::LzmaReader::new_mem_limit(file, MAX_DICTIONARY_KIB, None)?),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(file)?)
        }
        _ => return Ok(Box::new(file)),
    };
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, decoder)))
}

fn path_of(bytes: &[u8]) -> PathBuf {
    Path::new(OsStr::from_bytes(bytes)).into()
}
