//! Hashes, Base64 and random strings.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use crate::builtins::python::strings::bytes_of;
use crate::builtins::{Args, Builtin};
use crate::error::{Result, bail, fault};
use crate::limits::{check_text, to_count};
use crate::object::Obj;

/// The namespace of Salt's UUIDs.
const UUID_NAMESPACE: u128 = 0x91633ebf_1c86_5e33_935a_28061f4b480e;
const SHA256_BLOCK_BYTES: usize = 64;

pub const FILTERS: &[Builtin] = &[
    Builtin("md5", "", |_, data, _| digest("md5", bytes_of(data)?)),
    Builtin("sha1", "", |_, data, _| digest("sha1", bytes_of(data)?)),
    Builtin("sha256", "", |_, data, _| digest("sha256", bytes_of(data)?)),
    Builtin("sha512", "", |_, data, _| digest("sha512", bytes_of(data)?)),
    Builtin("hmac_compute", "shared_secret", |_, data, args| Ok(hex::encode(hmac(data, args)?).into())),
    Builtin("hmac", "shared_secret challenge_hmac", |_, data, args| {
        Ok((STANDARD.encode(hmac(data, args)?).as_bytes() == bytes_of(args.required("challenge_hmac")?)?)
            .into())
    }),
    Builtin("base64_encode", "", |_, data, _| Ok(STANDARD.encode(bytes_of(data)?).into())),
    Builtin("base64_decode", "", |_, data, _| {
        // Python skips whatever is not in the alphabet.
        let letters = bytes_of(data)?
            .iter()
            .copied()
            .filter(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte));
        let bytes =
            STANDARD.decode(Vec::from_iter(letters)).map_err(|error| fault!("invalid Base64: {error}"))?;
        Ok(String::from_utf8(bytes).map_or_else(|error| Obj::Bytes(error.into_bytes().into()), Obj::from))
    }),
    Builtin("uuid", "", |_, name, _| {
        let mut bytes = Sha1::new()
            .chain_update(UUID_NAMESPACE.to_be_bytes())
            .chain_update(bytes_of(name)?)
            .finalize()
            .to_vec();
        bytes[6] = bytes[6] & 0x0f | 0x50;
        bytes[8] = bytes[8] & 0x3f | 0x80;
        Ok([0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-").into())
    }),
    Builtin("random_str", "", |_, size, _| {
        let size = to_count(size.expect_int()?);
        Ok(STANDARD.encode(random_bytes(size)?)[..size].into())
    }),
    Builtin("random_hash rand_str", "hash_type", |_, _, args| {
        digest(args.str_or("hash_type", "md5")?, &random_bytes(32)?)
    }),
    Builtin("gen_mac", "", |_, prefix, _| {
        Ok(random_bytes(3)?
            .iter()
            .fold(prefix.text()?.to_string(), |mac, byte| format!("{mac}:{byte:02X}"))
            .into())
    }),
];

fn digest(algorithm: &str, data: &[u8]) -> Result<Obj> {
    Ok(Obj::from(match algorithm {
        "md5" => hex::encode(Md5::digest(data)),
        "sha1" => hex::encode(Sha1::digest(data)),
        "sha224" => hex::encode(Sha224::digest(data)),
        "sha256" => hex::encode(Sha256::digest(data)),
        "sha384" => hex::encode(Sha384::digest(data)),
        "sha512" => hex::encode(Sha512::digest(data)),
        _ => bail!("Invalid hash type: {algorithm}"),
    }))
}

/// HMAC-SHA256.
fn hmac(message: &Obj, args: &Args) -> Result<Vec<u8>> {
    let secret = bytes_of(args.required("shared_secret")?)?;
    let mut key =
        if secret.len() > SHA256_BLOCK_BYTES { Sha256::digest(secret).to_vec() } else { secret.to_vec() };
    key.resize(SHA256_BLOCK_BYTES, 0);
    let hash = |pad: u8, data: &[u8]| {
        Sha256::new()
            .chain_update(Vec::from_iter(key.iter().map(|byte| byte ^ pad)))
            .chain_update(data)
            .finalize()
            .to_vec()
    };
    Ok(hash(0x5c, &hash(0x36, bytes_of(message)?)))
}

/// From the system, since templates make passwords of them.
fn random_bytes(count: usize) -> Result<Vec<u8>> {
    check_text(count)?;
    let mut bytes = vec![0; count];
    getrandom::fill(&mut bytes).map_err(|error| fault!("cannot get random bytes: {error}")).map(|()| bytes)
}
