//! MessagePack as minions write it: text and bytes both in the str family, and never str8.

use anyhow::{Context, Result, bail};
use brine_value::{Map, Value, msgpack};
use rmp::Marker;
use rmp::encode::{self, ByteBuf};

pub fn pack(value: &Value) -> Vec<u8> {
    let mut out = ByteBuf::new();
    write(&mut out, value);
    out.into_vec()
}

fn write(out: &mut ByteBuf, value: &Value) {
    let is_written = match value {
        Value::Null => encode::write_nil(out).is_ok(),
        Value::Bool(flag) => encode::write_bool(out, *flag).is_ok(),
        Value::Int(number) => i64::try_from(*number).is_ok_and(|it| encode::write_sint(out, it).is_ok()),
        Value::Float(number) => encode::write_f64(out, *number).is_ok(),
        Value::Str(text) => return write_raw(out.as_mut_vec(), text.as_bytes()),
        Value::Bytes(bytes) => return write_raw(out.as_mut_vec(), bytes),
        Value::List(items) => encode::write_array_len(out, items.len() as u32)
            .map(|_| items.iter().for_each(|item| write(out, item)))
            .is_ok(),
        Value::Map(map) => encode::write_map_len(out, map.len() as u32)
            .map(|_| map.iter().flat_map(|(key, value)| [key, value]).for_each(|item| write(out, item)))
            .is_ok(),
    };
    assert!(is_written, "cannot pack {value:?}");
}

fn write_raw(out: &mut Vec<u8>, bytes: &[u8]) {
    let length = (bytes.len() as u32).to_be_bytes();
    let (marker, length) = match bytes.len() {
        0..32 => (Marker::FixStr(length[3]), &[][..]),
        32..0x1_0000 => (Marker::Str16, &length[2..]),
        _ => (Marker::Str32, &length[..]),
    };
    out.push(marker.to_u8());
    out.extend_from_slice(length);
    out.extend_from_slice(bytes);
}

pub fn unpack_map(bytes: &[u8]) -> Result<Map> {
    match msgpack::unpack(bytes)? {
        Value::Map(map) => Ok(map),
        other => bail!("expected a map, not {other:?}"),
    }
}

/// The wire does not tell text from bytes.
pub fn raw(value: &Value) -> Option<&[u8]> {
    match value {
        Value::Str(text) => Some(text.as_bytes()),
        Value::Bytes(bytes) => Some(bytes),
        _ => None,
    }
}

pub fn field<'a>(map: &'a Map, name: &str) -> Result<&'a [u8]> {
    map.get_str(name).and_then(raw).with_context(|| format!("no string `{name}` in {map:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_bytes_use_the_old_dialect() {
        assert_eq!(pack(&Value::Bytes(vec![0xff])), [0xa1, 0xff]);
        assert_eq!(pack(&"x".repeat(32).into())[..3], [0xda, 0, 32]);
        assert_eq!(pack(&Value::Bytes(vec![0; 0x1_0000]))[..5], [0xdb, 0, 1, 0, 0]);
    }
}
