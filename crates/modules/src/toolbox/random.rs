//! `random`: passwords, and numbers that a seed repeats.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use brine_render::random::Random;
use brine_value::{Map, Value};

use super::Data;
use crate::error::{Error, Result};
use crate::file::digest;
use crate::file::write::Content;
use crate::function::{Context, FromValue, functions};

const MAX_STRING_CHARS: u64 = 1 << 20;
const PASSWORD_CHARS: u64 = 20;

functions!(
    /// Gives a number from 0 to below `range`. It is always the same for one `hash`, by default the minion's id.
    ///
    /// CLI Example: `salt '*' random.seed 60`
    #[function("random.seed", Reads)]
    fn seed(cx: &mut Context, #[default_to(10)] range: u64, hash: Option<Random>) -> Result<u64> {
        let last = range.checked_sub(1).ok_or_else(|| Error::Invocation("range must be above 0".into()))?;
        let mut random = hash.unwrap_or_else(|| Random::from_text(cx.settings.id.as_str().as_bytes()));
        Ok(random.up_to(last))
    }

    /// Gives a number from `start` to `end`, both included.
    ///
    /// CLI Example: `salt '*' random.rand_int 1 6`
    #[function("random.rand_int", Reads)]
    fn rand_int(
        _: &mut Context,
        #[default_to(1)] start: i64,
        #[default_to(10)] end: i64,
        seed: Option<Random>,
    ) -> Result<i64> {
        if end < start {
            return Err(Error::Invocation("end must not be below start".into()));
        }
        Ok(start.wrapping_add_unsigned(seed.unwrap_or_else(Random::unseeded).up_to(end.abs_diff(start))))
    }

    /// Picks `size` of a list's items.
    ///
    /// CLI Example: `salt '*' random.sample '[a, b, c]' 2 seed=web1`
    #[function("random.sample", Reads)]
    fn sample(_: &mut Context, value: Population, size: u64, seed: Option<Data>) -> Result<Vec<Value>> {
        let mut random = seed.map_or_else(Random::unseeded, |seed| Random::from_hash_of(&seed.0));
        let picked = usize::try_from(size).ok().and_then(|size| random.sample(&value.0, size));
        picked.ok_or_else(|| Error::Invocation("Sample larger than population".into()))
    }

    /// Gives a list's items in a random order.
    ///
    /// CLI Example: `salt '*' random.shuffle '[a, b, c]' seed=web1`
    #[function("random.shuffle", Reads)]
    fn shuffle(cx: &mut Context, value: Population, seed: Option<Data>) -> Result<Vec<Value>> {
        let size = value.0.len() as u64;
        sample(cx, value, size, seed)
    }

    /// Gives a string that is fit for a password, of `chars` or else of the classes that are turned on.
    ///
    /// CLI Example: `salt '*' random.get_str 32 punctuation=False`
    #[function("random.get_str", Reads)]
    fn get_str(
        _: &mut Context,
        #[default_to(PASSWORD_CHARS)] length: u64,
        chars: Option<String>,
        #[default_to(true)] lowercase: bool,
        #[default_to(true)] uppercase: bool,
        #[default_to(true)] digits: bool,
        #[default_to(true)] punctuation: bool,
        #[default_to(false)] whitespace: bool,
        #[default_to(false)] printable: bool,
    ) -> Result<String> {
        let is_wanted = |c: &char| match c {
            'a'..='z' => printable || lowercase,
            'A'..='Z' => printable || uppercase,
            '0'..='9' => printable || digits,
            ' ' | '\t'..='\r' => printable || whitespace,
            _ => (printable || punctuation) && c.is_ascii_punctuation(),
        };
        let alphabet = match chars.filter(|chars| !chars.is_empty() && !printable) {
            Some(chars) => chars.chars().collect(),
            None => ('\0'..='~').filter(is_wanted).collect(),
        };
        secret(alphabet, length)
    }

    /// Gives a value's digest in hex: md5, sha1, sha224, sha256, sha384 or sha512.
    ///
    /// CLI Example: `salt '*' random.hash 'some text' sha256`
    #[function("random.hash", Reads)]
    fn hash(_: &mut Context, value: Data, #[default_to("sha512")] algorithm: String) -> Result<String> {
        digest::hash(&Content::Bytes(value.0), &algorithm)
    }

    /// Encodes a value as Base64.
    ///
    /// CLI Example: `salt '*' random.str_encode 'some text'`
    #[function("random.str_encode", Reads)]
    fn str_encode(_: &mut Context, value: Data, #[default_to("base64")] encoder: String) -> Result<String> {
        if encoder != "base64" {
            return Err(Error::Invocation("encoder must be base64".into()));
        }
        Ok(STANDARD.encode(value.0))
    }

    /// Hashes a password for `/etc/shadow`. The salt and the password are random unless given.
    ///
    /// CLI Example: `salt '*' random.shadow_hash password=secret`
    #[function("random.shadow_hash", Reads)]
    fn shadow_hash(
        cx: &mut Context,
        crypt_salt: Option<String>,
        password: Option<String>,
        #[default_to("sha512")] algorithm: String,
    ) -> Result<Value> {
        let password = password.map_or_else(|| secret(('!'..='~').collect(), PASSWORD_CHARS), Ok)?;
        cx.call("shadow.gen_password", &[password.into(), crypt_salt.into(), algorithm.into()], &Map::new())
    }
);

fn secret(mut alphabet: Vec<char>, length: u64) -> Result<String> {
    alphabet.sort_unstable();
    alphabet.dedup();
    if alphabet.is_empty() {
        return Err(Error::Invocation("There are no characters to choose from".into()));
    } else if length > MAX_STRING_CHARS {
        return Err(Error::Invocation(format!("length must be at most {MAX_STRING_CHARS}")));
    }
    // With 64 bits for each character, the remainder's bias is too small to tell.
    let mut draws = vec![[0; 8]; length as usize];
    aws_lc_rs::rand::fill(draws.as_flattened_mut())
        .map_err(|_| Error::Execution("The system gives no random bytes".into()))?;
    let pick = |draw| alphabet[(u64::from_ne_bytes(draw) % alphabet.len() as u64) as usize];
    Ok(draws.into_iter().map(pick).collect())
}

/// A list's items, or a string's characters.
struct Population(Vec<Value>);

impl FromValue for Population {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        match value {
            Value::List(items) => Ok(Self(items)),
            Value::Str(text) => Ok(Self(text.chars().map(|c| c.to_string().into()).collect())),
            _ => Err("a list"),
        }
    }
}

impl FromValue for Random {
    fn from_value(seed: Value) -> std::result::Result<Self, &'static str> {
        match seed {
            Value::Int(number) => Ok(Self::from_number(number.unsigned_abs())),
            Value::Bool(flag) => Ok(Self::from_number(flag.into())),
            Value::Str(text) => Ok(Self::from_text(text.as_bytes())),
            Value::Bytes(bytes) => Ok(Self::from_text(&bytes)),
            _ => Err("a string or an integer"),
        }
    }
}
