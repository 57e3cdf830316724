//! Public keys as OpenSSH writes them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use brine_value::Value;

use crate::error::{Error, Result};
use crate::file::digest;
use crate::file::write::Content;
use crate::function::FromValue;

/// A line of an authorized_keys file.
#[derive(Clone)]
pub struct AuthorizedKey {
    pub options: Vec<String>,
    pub enc: String,
    pub key: String,
    pub comment: String,
}

/// The argument `fingerprint_hash_type`.
#[derive(Clone)]
pub struct Fingerprints(String);

impl AuthorizedKey {
    /// `[options] type key [comment]`. The key itself is not checked.
    pub fn parse(line: &str) -> Option<Self> {
        let line = Some(line.trim()).filter(|line| !line.starts_with('#'))?;
        let (first, after_first) = split_unquoted(line, char::is_whitespace);
        let (mut options, rest) =
            if is_key_type(first) { ("", line) } else { (first, after_first.trim_start()) };
        let (enc, rest) = rest.split_once(char::is_whitespace).filter(|(enc, _)| is_key_type(enc))?;
        let (key, comment) = split_word(rest);
        let mut list = Vec::new();
        while !options.is_empty() {
            let (option, more) = split_unquoted(options, |c| c == ',');
            list.push(option.to_owned());
            options = more;
        }
        Some(Self { options: list, enc: enc.into(), key: key.into(), comment: comment.into() })
    }

    pub fn in_line(line: &[u8]) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(line)).filter(|found| decode(&found.key).is_some())
    }

    /// With a space before even an empty comment, so that the file is the same as under Salt.
    pub fn line(&self) -> String {
        let options = if self.options.is_empty() { String::new() } else { self.options.join(",") + " " };
        format!("{options}{} {} {}\n", self.enc, self.key, self.comment)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.key == other.key
            && self.enc == other.enc
            && self.options.join(",") == other.options.join(",")
            && self.comment.split_whitespace().eq(other.comment.split_whitespace())
    }

    /// Whether its line is one line, and means just this.
    pub fn is_valid(&self) -> bool {
        let line = self.line();
        !line[..line.len() - 1].contains(['\n', '\r', '\0'])
            && Self::in_line(line.as_bytes()).is_some_and(|read| read.is_same_as(self))
    }
}

/// The first word, and the rest.
pub fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn split_unquoted(text: &str, is_separator: fn(char) -> bool) -> (&str, &str) {
    let (mut is_quoted, mut previous) = (false, ' ');
    for (index, c) in text.char_indices() {
        if !is_quoted && is_separator(c) {
            return (&text[..index], &text[index + c.len_utf8()..]);
        }
        is_quoted ^= c == '"' && previous != '\\';
        previous = c;
    }
    (text, "")
}

fn is_key_type(word: &str) -> bool {
    ["ssh-", "ecdsa-", "sk-", "rsa-sha2-"].iter().any(|prefix| word.starts_with(prefix))
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "@.-_".contains(c))
}

/// OpenSSH's name of a type of key, for which Salt takes short names too.
pub fn full_type(enc: &str) -> Result<String> {
    Ok(match enc {
        "r" | "rsa" => "ssh-rsa",
        "d" | "dsa" | "dss" => "ssh-dss",
        "e" | "ecdsa" => "ecdsa-sha2-nistp256",
        "ed25519" => "ssh-ed25519",
        _ if is_key_type(enc) => enc,
        _ => return Err(Error::Execution(format!("Incorrect encryption key type '{enc}'."))),
    }
    .to_owned())
}

pub fn decode(key: &str) -> Option<Vec<u8>> {
    STANDARD.decode(key).ok().filter(|bytes| !bytes.is_empty())
}

impl Fingerprints {
    /// Pairs of hex digits with colons between them.
    pub fn of(&self, key: &str) -> Result<String> {
        let pairs: Vec<_> = self.hash(key)?.iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(pairs.join(":"))
    }

    /// `fingerprint` may also be what `ssh-keygen -l` prints.
    pub fn matches(&self, key: &str, fingerprint: &str) -> Result<bool> {
        if let Some(encoded) = fingerprint.strip_prefix("SHA256:") {
            let ours = STANDARD.encode(Self::default().hash(key)?);
            return Ok(ours.trim_end_matches('=') == encoded.trim_end_matches('='));
        }
        match fingerprint.strip_prefix("MD5:") {
            Some(pairs) => Ok(Self("md5".into()).of(key)?.eq_ignore_ascii_case(pairs)),
            None => Ok(self.of(key)?.eq_ignore_ascii_case(fingerprint)),
        }
    }

    fn hash(&self, key: &str) -> Result<Vec<u8>> {
        let digits = digest::hash(&Content::Bytes(decode(key).unwrap_or_default()), &self.0);
        let unsupported =
            || Error::Execution(format!("The fingerprint_hash_type {} is not supported.", self.0));
        digits.ok().and_then(|digits| hex::decode(digits).ok()).ok_or_else(unsupported)
    }
}

impl Default for Fingerprints {
    fn default() -> Self {
        Self("sha256".into())
    }
}

impl FromValue for Fingerprints {
    const OPTIONAL: bool = true;

    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        Ok(if value.is_truthy() { Self(String::from_value(value)?.to_lowercase()) } else { Self::default() })
    }
}
