//! From a request's bytes to our own types. No I/O, and no state.

pub use brine_proto::event::may_fire;
use brine_proto::{Call, NodeId, Return, Work};
use brine_value::{Map, Value, msgpack};

use crate::Hash;
use crate::packed::{Fields, Packed};

/// Earlier ones use the publish key for requests, so any minion could speak for another.
const VERSION: i128 = 3;
/// Arguments are recorded only up to this size.
const MAX_ARGUMENT_BYTES: usize = 64 << 10;
const MAX_NAME_CHARS: usize = 256;

pub enum Envelope<'a> {
    SignIn(Fields<'a>),
    /// A minion's probe of a master, or a request of Salt's own command line, which we do not serve.
    Clear,
    Sealed(Sealed<'a>),
}

pub struct Sealed<'a> {
    pub id: NodeId,
    pub load: &'a [u8],
    pub wrapping: Hash,
    pub signing: Hash,
}

/// What every sealed load has.
pub struct Load<'a> {
    pub fields: Fields<'a>,
    pub command: &'a str,
    pub nonce: [u8; 32],
    pub unix_seconds: i64,
    pub token: &'a [u8],
}

impl<'a> Envelope<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, &'static str> {
        const MALFORMED: &str = "it is malformed";
        let envelope = Packed::new(bytes).and_then(Packed::fields).ok_or(MALFORMED)?;
        let is_current = envelope.get("version").and_then(Packed::int).is_some_and(|it| it >= VERSION);
        let clear = envelope.get("load").and_then(Packed::fields);
        match (envelope.text("enc"), clear) {
            (Some("clear"), Some(load)) if load.text("cmd") != Some("_auth") => Ok(Self::Clear),
            _ if !is_current => Err("its protocol is older than version 3; upgrade that minion's Salt"),
            (Some("clear"), Some(load)) => Ok(Self::SignIn(load)),
            (Some("aes"), None) => Ok(Self::Sealed(Sealed {
                id: envelope.text("id").and_then(|id| id.parse().ok()).ok_or("its id is not valid")?,
                load: envelope.raw("load").ok_or(MALFORMED)?,
                wrapping: Hash::named("OAEP", envelope.text("enc_algo")).ok_or(MALFORMED)?,
                signing: Hash::named("PKCS1v15", envelope.text("sig_algo")).ok_or(MALFORMED)?,
            })),
            _ => Err(MALFORMED),
        }
    }
}

impl<'a> Load<'a> {
    /// `None` unless it is complete, and in the name of `id`.
    pub fn parse(bytes: &'a [u8], id: &NodeId) -> Option<Self> {
        let fields = Packed::new(bytes)?.fields().filter(|it| it.text("id") == Some(id.as_str()))?;
        Some(Self {
            command: fields.text("cmd")?,
            nonce: fields.raw("nonce")?.try_into().ok()?,
            unix_seconds: fields.get("ts")?.int()?.try_into().ok()?,
            token: fields.raw("tok")?,
            fields,
        })
    }
}

/// The result in a `_return`, or in one of a syndic's entries.
pub fn result(fields: &Fields, max_bytes: usize) -> Return {
    let data = fields.get("return").map_or_else(|| msgpack::pack(&Value::Null), Packed::to_modern);
    if data.len() > max_bytes {
        let text = format!("ERROR: the return has {} bytes, which is above max_output_bytes", data.len());
        return Return::new(&text.into(), 1);
    }
    let code = each(fields, "retcode").filter_map(Packed::int).find(|code| *code != 0);
    let has_failed = each(fields, "success").any(|success| success.bool() == Some(false));
    Return { retcode: code.map_or(has_failed.into(), |code| code.try_into().unwrap_or(1)), data: data.into() }
}

/// What a minion says that it ran of its own accord.
pub fn work(fields: &Fields) -> Work {
    let arguments = fields.get("fun_args").or(fields.get("arg")).filter(|it| it.len() <= MAX_ARGUMENT_BYTES);
    let (mut args, mut kwargs) = (Vec::new(), Map::new());
    for argument in arguments.into_iter().flat_map(Packed::items) {
        match msgpack::unpack(&argument.to_modern()).unwrap_or_default() {
            Value::Map(mut keywords) if keywords.get_str("__kwarg__").is_some() => {
                keywords.remove_str("__kwarg__");
                kwargs.extend(keywords);
            }
            other => args.push(other),
        }
    }
    Work::Single(Call { function: name(fields.text("fun").unwrap_or_default()), args, kwargs })
}

/// A peer's word, made safe for a log or a listing.
pub fn name(text: &str) -> String {
    text.chars().filter(|it| !it.is_control()).take(MAX_NAME_CHARS).collect()
}

/// A job of several functions has a map or a list where others have one value.
fn each<'a>(fields: &Fields<'a>, name: &str) -> impl Iterator<Item = Packed<'a>> + use<'a> {
    let with_parts =
        |it: Packed<'a>| std::iter::once(it).chain(it.items()).chain(it.entries().map(|it| it.1));
    fields.get(name).into_iter().flat_map(with_parts)
}
