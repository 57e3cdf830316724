//! `hashutil`: digests, HMACs and Base64.

use std::path::Path;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use brine_value::Value;

use super::Data;
use crate::error::{Error, Result};
use crate::file::access::Access;
use crate::file::digest::hash;
use crate::file::write::{Content, replace};
use crate::function::{Context, functions};

/// They make the 76 letters of a line in MIME.
const BYTES_PER_LINE: usize = 57;

functions!(
    /// Gives a string's md5, sha256 or sha512 digest, in hex.
    ///
    /// CLI Example: `salt '*' hashutil.digest 'some text' sha256`
    #[function("hashutil.digest", Reads)]
    fn digest(_: &mut Context, instr: Data, #[default_to("md5")] checksum: String) -> Result<String> {
        digest_of(&Content::Bytes(instr.0), &checksum)
    }

    /// Gives a file's md5, sha256 or sha512 digest, in hex.
    ///
    /// CLI Example: `salt '*' hashutil.digest_file /etc/hosts sha256`
    #[function("hashutil.digest_file", Reads)]
    fn digest_file(_: &mut Context, infile: String, #[default_to("md5")] checksum: String) -> Result<String> {
        digest_of(&existing_file(&infile)?, &checksum)
    }

    /// Gives a string's MD5 digest, in hex.
    ///
    /// CLI Example: `salt '*' hashutil.md5_digest 'some text'`
    #[function("hashutil.md5_digest", Reads)]
    fn md5_digest(_: &mut Context, instr: Data) -> Result<String> {
        hash(&Content::Bytes(instr.0), "md5")
    }

    /// Gives a string's SHA-256 digest, in hex.
    ///
    /// CLI Example: `salt '*' hashutil.sha256_digest 'some text'`
    #[function("hashutil.sha256_digest", Reads)]
    fn sha256_digest(_: &mut Context, instr: Data) -> Result<String> {
        hash(&Content::Bytes(instr.0), "sha256")
    }

    /// Gives a string's SHA-512 digest, in hex.
    ///
    /// CLI Example: `salt '*' hashutil.sha512_digest 'some text'`
    #[function("hashutil.sha512_digest", Reads)]
    fn sha512_digest(_: &mut Context, instr: Data) -> Result<String> {
        hash(&Content::Bytes(instr.0), "sha512")
    }

    /// Encodes a string as one line of Base64.
    ///
    /// CLI Example: `salt '*' hashutil.base64_b64encode 'some text'`
    #[function("hashutil.base64_b64encode", Reads)]
    fn base64_b64encode(_: &mut Context, instr: Data) -> Result<String> {
        Ok(STANDARD.encode(instr.0))
    }

    /// Encodes a string as Base64, in lines of 76 letters.
    ///
    /// CLI Example: `salt '*' hashutil.base64_encodestring 'some text'`
    #[function("hashutil.base64_encodestring", Reads)]
    fn base64_encodestring(_: &mut Context, instr: Data) -> Result<String> {
        Ok(encode_lines(&instr.0))
    }

    /// Encodes a file as Base64, in lines of 76 letters.
    ///
    /// CLI Example: `salt '*' hashutil.base64_encodefile /etc/krb5.keytab`
    #[function("hashutil.base64_encodefile", Reads)]
    fn base64_encodefile(cx: &mut Context, fname: String) -> Result<String> {
        let encoded = encode_lines(&existing_file(&fname)?.head(cx.max_output_bytes)?);
        if encoded.len() > cx.max_output_bytes {
            return Err(Error::Execution(format!("{fname} is too large for a job's return")));
        }
        Ok(encoded)
    }

    /// Decodes Base64, to text if it is UTF-8 and to bytes otherwise.
    ///
    /// CLI Example: `salt '*' hashutil.base64_b64decode instr='aGk='`
    #[function("hashutil.base64_b64decode" | "hashutil.base64_decodestring", Reads)]
    fn base64_b64decode(_: &mut Context, instr: Data) -> Result<Value> {
        let text = String::from_utf8(decode(instr)?);
        Ok(text.map_or_else(|error| Value::Bytes(error.into_bytes()), Value::from))
    }

    /// Decodes Base64 into a file.
    ///
    /// CLI Example: `salt '*' hashutil.base64_decodefile instr='aGk=' outfile=/srv/greeting`
    #[function("hashutil.base64_decodefile", Changes)]
    fn base64_decodefile(_: &mut Context, instr: Data, outfile: String) -> Result<bool> {
        let path = Path::new(&outfile).canonicalize().or_else(|_| std::path::absolute(&outfile))?;
        replace(&path, &Content::Bytes(decode(instr)?), &Access::default())?;
        Ok(true)
    }

    /// Gives a string's HMAC-SHA256, in hex.
    ///
    /// CLI Example: `salt '*' hashutil.hmac_compute 'some text' secret`
    #[function("hashutil.hmac_compute", Reads)]
    fn hmac_compute(_: &mut Context, string: Data, shared_secret: Data) -> Result<String> {
        Ok(hex::encode(sign(hmac::HMAC_SHA256, &shared_secret, &string)))
    }

    /// Says whether `challenge_hmac` is the string's HMAC-SHA256, in Base64.
    ///
    /// CLI Example: `salt '*' hashutil.hmac_signature 'some text' secret challenge_hmac='eBWf...'`
    #[function("hashutil.hmac_signature", Reads)]
    fn hmac_signature(
        _: &mut Context,
        string: Data,
        shared_secret: Data,
        challenge_hmac: Data,
    ) -> Result<bool> {
        let expected = STANDARD.encode(sign(hmac::HMAC_SHA256, &shared_secret, &string));
        Ok(verify_slices_are_equal(expected.as_bytes(), &challenge_hmac.0).is_ok())
    }

    /// Says whether `challenge_hmac`, as in the header of a GitHub webhook, is the string's HMAC.
    ///
    /// CLI Example: `salt '*' hashutil.github_signature 'a body' secret challenge_hmac='sha256=9f2c...'`
    #[function("hashutil.github_signature", Reads)]
    fn github_signature(
        _: &mut Context,
        string: Data,
        shared_secret: Data,
        challenge_hmac: String,
    ) -> Result<bool> {
        let (algorithm, digits) = match challenge_hmac.split_once('=') {
            Some(("sha1", digits)) => (hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, digits),
            Some(("sha224", digits)) => (hmac::HMAC_SHA224, digits),
            Some(("sha256", digits)) => (hmac::HMAC_SHA256, digits),
            Some(("sha384", digits)) => (hmac::HMAC_SHA384, digits),
            Some(("sha512", digits)) => (hmac::HMAC_SHA512, digits),
            _ => return Err(Error::Invocation("challenge_hmac must start with sha1= or sha256=".into())),
        };
        let expected = hex::encode(sign(algorithm, &shared_secret, &string));
        Ok(verify_slices_are_equal(expected.as_bytes(), digits.as_bytes()).is_ok())
    }
);

fn digest_of(content: &Content, checksum: &str) -> Result<String> {
    if !matches!(checksum, "md5" | "sha256" | "sha512") {
        return Err(Error::Execution(format!("Hash func '{checksum}' is not supported.")));
    }
    hash(content, checksum)
}

fn existing_file(path: &str) -> Result<Content> {
    let file = Path::new(path).is_file().then(|| Content::File(path.into()));
    file.ok_or_else(|| Error::Execution(format!("File path '{path}' not found.")))
}

fn encode_lines(bytes: &[u8]) -> String {
    bytes.chunks(BYTES_PER_LINE).map(|line| STANDARD.encode(line) + "\n").collect()
}

/// Like Python, skips whatever is not in the alphabet.
fn decode(Data(mut letters): Data) -> Result<Vec<u8>> {
    letters.retain(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte));
    STANDARD.decode(letters).map_err(|_| Error::Invocation("instr must be Base64".into()))
}

fn sign(algorithm: hmac::Algorithm, secret: &Data, message: &Data) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(algorithm, &secret.0), &message.0)
}
