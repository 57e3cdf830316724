//! Hashes by Python's names for them.

use std::io::{BufRead, BufReader};

use sha2::Digest;

use super::write::Content;
use crate::error::{Error, Result};

/// Each with its length in hex digits.
const KINDS: [(&str, usize); 6] =
    [("md5", 32), ("sha1", 40), ("sha224", 56), ("sha256", 64), ("sha384", 96), ("sha512", 128)];

/// An expected hash.
#[derive(Clone)]
pub struct Checksum {
    pub kind: &'static str,
    pub digits: String,
}

impl Checksum {
    /// Hex digits, alone or after `kind=` or `kind:`.
    pub fn parse(text: &str) -> Option<Self> {
        let (named, digits) = text.split_once(['=', ':']).unwrap_or(("", text));
        let (named, digits) = (named.trim(), digits.trim().to_ascii_lowercase());
        let &(kind, _) = KINDS.iter().find(|(_, length)| *length == digits.len())?;
        let is_valid = ["", kind].contains(&named) && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_valid.then_some(Self { kind, digits })
    }

    pub fn is_of(&self, path: &std::path::Path) -> Result<bool> {
        Ok(hash(&Content::File(path.into()), self.kind)? == self.digits)
    }

    /// `source` names the file in the complaint.
    pub fn verify(&self, path: &std::path::Path, source: &str) -> Result<()> {
        let (Self { kind, digits }, actual) = (self, hash(&Content::File(path.into()), self.kind)?);
        if actual != *digits {
            return Err(Error::Execution(format!(
                "Specified {kind} checksum for {source} ({digits}) does not match actual checksum ({actual})"
            )));
        }
        Ok(())
    }
}

pub fn hash(content: &Content, kind: &str) -> Result<String> {
    match kind {
        "md5" => stream::<md5::Md5>(content),
        "sha1" => stream::<sha1::Sha1>(content),
        "sha224" => stream::<sha2::Sha224>(content),
        "sha256" => Ok(brine_files::content_of(content.open()?)?.0.to_string()),
        "sha384" => stream::<sha2::Sha384>(content),
        "sha512" => stream::<sha2::Sha512>(content),
        _ => Err(Error::Invocation(format!("Invalid hash type: {kind}"))),
    }
}

fn stream<D: Digest>(content: &Content) -> Result<String> {
    let (mut digest, mut input) = (D::new(), BufReader::with_capacity(64 << 10, content.open()?));
    while let chunk @ [_, ..] = input.fill_buf()? {
        digest.update(chunk);
        let length = chunk.len();
        input.consume(length);
    }
    Ok(hex::encode(digest.finalize()))
}
