//! MessagePack, read in place. Unpacking a host's grains takes some 500 allocations, and few are ever needed.

use std::borrow::Cow;

use brine_value::{MAX_DEPTH, msgpack};
use rmp::Marker;

/// A packed dict that is known to unpack, cut into its names and values.
#[derive(Debug)]
pub struct PackedMap<'a>(pub(crate) Vec<Entry<'a>>);

/// A name and its value, each packed.
pub(crate) type Entry<'a> = (&'a [u8], &'a [u8]);

#[derive(Debug, thiserror::Error)]
#[error("malformed dict, or nested more than {MAX_DEPTH} levels deep")]
pub struct MalformedMap;

impl<'a> PackedMap<'a> {
    pub fn new(mut packed: &'a [u8]) -> Result<Self, MalformedMap> {
        let Some(Token::Map(count)) = Token::take(&mut packed) else { return Err(MalformedMap) };
        let mut entries = Vec::with_capacity(count.min(packed.len() / 2));
        let mut next = || take_value(&mut packed, MAX_DEPTH - 1).ok_or(MalformedMap);
        for _ in 0..count {
            entries.push((next()?, next()?));
        }
        Ok(Self(entries))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

/// What [`PackedMap::new`] undoes.
pub(crate) fn join(entries: &[Entry]) -> Vec<u8> {
    const MAX_HEADER_BYTES: usize = 5;
    let bytes: usize = entries.iter().map(|(name, value)| name.len() + value.len()).sum();
    let mut packed = Vec::with_capacity(MAX_HEADER_BYTES + bytes);
    rmp::encode::write_map_len(&mut packed, entries.len() as u32).expect("memory can always be written");
    for (name, value) in entries {
        packed.extend_from_slice(name);
        packed.extend_from_slice(value);
    }
    packed
}

pub(crate) fn as_str(mut packed: &[u8]) -> Option<&str> {
    let Token::Str(text) = Token::take(&mut packed)? else { return None };
    str::from_utf8(text).ok()
}

/// Python's `str` of every key and item at any depth that is no list or dict, or of the value itself.
pub(crate) fn scalars(mut packed: &[u8]) -> impl Iterator<Item = Cow<'_, str>> {
    std::iter::from_fn(move || {
        loop {
            let start = packed;
            match Token::take(&mut packed)? {
                Token::List(_) | Token::Map(_) => {}
                Token::Str(text) if let Ok(text) = str::from_utf8(text) => return Some(text.into()),
                _ => return Some(msgpack::unpack(start).ok()?.to_string().into()),
            }
        }
    })
}

fn take_value<'a>(packed: &mut &'a [u8], levels_left: usize) -> Option<&'a [u8]> {
    let start = *packed;
    let items = match Token::take(packed)? {
        Token::List(_) | Token::Map(_) if levels_left == 0 => return None,
        Token::List(count) => count,
        Token::Map(count) => count.checked_mul(2)?,
        Token::Str(_) | Token::OtherScalar => 0,
    };
    for _ in 0..items {
        take_value(packed, levels_left - 1)?;
    }
    Some(&start[..start.len() - packed.len()])
}

/// A whole scalar, or the head of a list or dict.
enum Token<'a> {
    Str(&'a [u8]),
    OtherScalar,
    List(usize),
    Map(usize),
}

impl<'a> Token<'a> {
    /// `None` at the end, and for an extension type, which no value has.
    fn take(packed: &mut &'a [u8]) -> Option<Self> {
        use Marker::*;
        let marker = Marker::from_u8(*packed.split_off_first()?);
        let mut read = |bytes: usize| {
            Some(packed.split_off(..bytes)?.iter().fold(0, |size, &byte| (size << 8) | usize::from(byte)))
        };
        let size = match marker {
            FixStr(size) | FixArray(size) | FixMap(size) => size.into(),
            Str8 | Bin8 => read(1)?,
            Str16 | Bin16 | Array16 | Map16 => read(2)?,
            Str32 | Bin32 | Array32 | Map32 => read(4)?,
            Null | True | False | FixPos(_) | FixNeg(_) => 0,
            U8 | I8 => 1,
            U16 | I16 => 2,
            U32 | I32 | F32 => 4,
            U64 | I64 | F64 => 8,
            FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 | Reserved => {
                return None;
            }
        };
        match marker {
            FixArray(_) | Array16 | Array32 => Some(Self::List(size)),
            FixMap(_) | Map16 | Map32 => Some(Self::Map(size)),
            FixStr(_) | Str8 | Str16 | Str32 => packed.split_off(..size).map(Self::Str),
            _ => packed.split_off(..size).map(|_| Self::OtherScalar),
        }
    }
}

#[cfg(test)]
mod tests {
    use brine_proto::codec;
    use brine_value::{Map, Value, map};

    use super::*;

    fn assert_agrees_with_unpacking(packed: &[u8]) -> bool {
        let rejoined = PackedMap::new(packed).ok().map(|map| codec::unpack::<Map>(&join(&map.0)).unwrap());
        assert_eq!(rejoined, codec::unpack(packed).ok(), "{packed:x?}");
        rejoined.is_some()
    }

    #[test]
    fn takes_exactly_the_bytes_that_unpack() {
        let sound = msgpack::pack(&map! {
            "a" => vec![1, -200, 70_000], 2 => map! { true => 0.5, "b" => Value::Null },
            "c" => "x".repeat(40), "d" => Value::Bytes(vec![0xff; 3]), "e" => vec![u64::MAX; 2],
        });
        let mut random = fastrand::Rng::with_seed(1);
        let mut taken = 0;
        for _ in 0..20_000 {
            let mut packed = sound.clone();
            (0..random.u8(1..4)).for_each(|_| packed[random.usize(..sound.len())] = random.u8(..));
            packed.truncate(random.usize(..sound.len() * 8));
            taken += usize::from(assert_agrees_with_unpacking(&packed));
        }
        assert!((2000..18_000).contains(&taken), "{taken}");
    }

    #[test]
    fn nesting_has_the_limit_of_a_value() {
        let nested = |levels: usize| [&b"\x81\xa1a"[..], &vec![0x91; levels - 2], b"\x90"].concat();
        assert!(assert_agrees_with_unpacking(&nested(MAX_DEPTH)));
        assert!(!assert_agrees_with_unpacking(&nested(MAX_DEPTH + 1)));
    }
}
