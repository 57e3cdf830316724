//! Password hashes as crypt(3) makes them.

use crate::error::{Error, Result};

const SALT_ALPHABET: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// libxcrypt's limit. The work grows with the square of the length.
const MAX_PASSWORD_BYTES: usize = 511;
const BLOWFISH_COST: &str = "12$";

/// `salt` may start with the algorithm's settings, such as `rounds=10000$`.
pub fn hash(password: &str, salt: Option<&str>, algorithm: &str) -> Result<String> {
    let (prefix, salt_length) = match algorithm {
        "sha512" => ("$6$", 16),
        "sha256" => ("$5$", 16),
        "blowfish" => ("$2b$", 22),
        "md5" => ("$1$", 8),
        "crypt" => ("", 2),
        _ => {
            return Err(Error::Invocation(format!(
                "Cannot hash using '{algorithm}' hash algorithm. Use sha512, sha256, blowfish, md5 or crypt."
            )));
        }
    };
    if password.len() > MAX_PASSWORD_BYTES || password.contains('\0') {
        return Err(Error::Invocation(format!(
            "A password has at most {MAX_PASSWORD_BYTES} bytes, and no NUL"
        )));
    }
    let salt = salt.map_or_else(|| random_salt(salt_length), |salt| Ok(salt.to_owned()))?;
    let cost = if algorithm == "blowfish" && !salt.contains('$') { BLOWFISH_COST } else { "" };
    let hashed =
        salt.is_ascii().then(|| pwhash::unix::crypt(password, &format!("{prefix}{cost}{salt}")).ok());
    hashed.flatten().ok_or_else(|| Error::Invocation(format!("crypt_salt is not valid for {algorithm}")))
}

/// False for a kind of hash that we cannot make, and for DES, which sees only eight characters.
pub fn is_hash_of(password: &str, hash: &str) -> bool {
    let is_comparable = password.len() <= MAX_PASSWORD_BYTES && hash.is_ascii() && hash.starts_with('$');
    is_comparable && pwhash::unix::verify(password, hash)
}

fn random_salt(length: usize) -> Result<String> {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).map_err(|error| Error::Execution(format!("No random salt: {error}")))?;
    Ok(bytes
        .into_iter()
        .map(|byte| char::from(SALT_ALPHABET[usize::from(byte) % SALT_ALPHABET.len()]))
        .collect())
}
