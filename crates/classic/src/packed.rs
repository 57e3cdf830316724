//! Reads MessagePack in place, in the old dialect that minions write: text and bytes are both "raw".
//!
//! Nothing here recurses or allocates by a claimed length, so no nesting or size in a message can hurt.

use rmp::Marker;
use rmp::encode::{self, ByteBuf};

/// Salt's own messages have about twenty.
const MAX_FIELDS: usize = 256;
/// Salt's extension type for a date and time, as `20200102T03:04:05.000006`.
const DATE_TIME: u8 = 78;

/// Exactly one well-formed value.
#[derive(Clone, Copy, Debug)]
pub struct Packed<'a>(&'a [u8]);

/// A map whose keys are text. As in Python, the last of two equal keys counts.
#[derive(Debug)]
pub struct Fields<'a>(Vec<(&'a [u8], Packed<'a>)>);

enum Token<'a> {
    Nil,
    Bool(bool),
    Int(i128),
    Float,
    Raw(&'a [u8]),
    Extension(u8, &'a [u8]),
    List(u64),
    Map(u64),
}

impl<'a> Packed<'a> {
    pub fn new(mut bytes: &'a [u8]) -> Option<Self> {
        Self::take(&mut bytes).filter(|_| bytes.is_empty())
    }

    pub fn is_nil(self) -> bool {
        matches!(self.head().0, Token::Nil)
    }

    pub fn bool(self) -> Option<bool> {
        if let Token::Bool(flag) = self.head().0 { Some(flag) } else { None }
    }

    pub fn int(self) -> Option<i128> {
        if let Token::Int(number) = self.head().0 { Some(number) } else { None }
    }

    pub fn raw(self) -> Option<&'a [u8]> {
        if let Token::Raw(bytes) = self.head().0 { Some(bytes) } else { None }
    }

    pub fn text(self) -> Option<&'a str> {
        str::from_utf8(self.raw()?).ok()
    }

    /// Nothing, unless it is a list.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let mut rest = if let (Token::List(_), rest) = self.head() { rest } else { &[] };
        std::iter::from_fn(move || Self::take(&mut rest))
    }

    /// Nothing, unless it is a map.
    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let mut rest = if let (Token::Map(_), rest) = self.head() { rest } else { &[] };
        std::iter::from_fn(move || Some((Self::take(&mut rest)?, Self::take(&mut rest)?)))
    }

    pub fn fields(self) -> Option<Fields<'a>> {
        let is_small_map = matches!(self.head().0, Token::Map(count) if count <= MAX_FIELDS as u64);
        let named = self.entries().filter_map(|(key, value)| Some((key.raw()?, value)));
        is_small_map.then(|| Fields(named.collect()))
    }

    /// The value as Brine packs it. By the minion's own rule, what is valid UTF-8 is text.
    pub fn to_modern(self) -> Vec<u8> {
        let mut out = ByteBuf::with_capacity(self.0.len());
        self.repack(&mut out, false);
        out.into_vec()
    }

    pub(crate) fn len(self) -> usize {
        self.0.len()
    }

    fn repack(self, out: &mut ByteBuf, keeps_extensions: bool) {
        let mut rest = self.0;
        loop {
            let before = rest;
            match token(&mut rest) {
                None => return,
                Some(Token::Raw(bytes)) => write_raw(out, bytes),
                Some(Token::Extension(DATE_TIME, text)) if !keeps_extensions => {
                    write_raw(out, &iso_date(text))
                }
                Some(Token::Extension(_, bytes)) if !keeps_extensions => write_raw(out, bytes),
                Some(_) => out.as_mut_vec().extend_from_slice(&before[..before.len() - rest.len()]),
            }
        }
    }

    fn head(self) -> (Token<'a>, &'a [u8]) {
        let mut rest = self.0;
        (token(&mut rest).unwrap_or(Token::Nil), rest)
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        let (start, mut missing) = (*input, 1u64);
        while missing > 0 {
            missing = match token(input)? {
                Token::List(count) => (missing - 1).checked_add(count)?,
                Token::Map(count) => (missing - 1).checked_add(2 * count)?,
                _ => missing - 1,
            };
        }
        Some(Self(&start[..start.len() - input.len()]))
    }
}

impl<'a> Fields<'a> {
    /// A field that is nil counts as absent.
    pub fn get(&self, name: &str) -> Option<Packed<'a>> {
        self.0.iter().rfind(|(key, _)| *key == name.as_bytes()).map(|(_, it)| *it).filter(|it| !it.is_nil())
    }

    pub fn raw(&self, name: &str) -> Option<&'a [u8]> {
        self.get(name)?.raw()
    }

    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.get(name)?.text()
    }

    pub fn items(&self, name: &str) -> impl Iterator<Item = Packed<'a>> + use<'a> {
        self.get(name).into_iter().flat_map(Packed::items)
    }

    /// The other fields as Python packs them in the new dialect, which is what a minion signs.
    pub(crate) fn repack_without(&self, names: &[&str]) -> Vec<u8> {
        let kept = || self.0.iter().filter(|(key, _)| names.iter().all(|name| name.as_bytes() != *key));
        let mut out = ByteBuf::new();
        let _ = encode::write_map_len(&mut out, kept().count() as u32);
        for (key, value) in kept() {
            write_raw(&mut out, key);
            value.repack(&mut out, true);
        }
        out.into_vec()
    }
}

fn write_raw(out: &mut ByteBuf, bytes: &[u8]) {
    // Writing to memory cannot fail.
    let _ = match str::from_utf8(bytes) {
        Ok(text) => encode::write_str(out, text),
        Err(_) => encode::write_bin(out, bytes),
    };
}

fn iso_date(compact: &[u8]) -> Vec<u8> {
    match compact.get(8) {
        Some(b'T') => [&compact[..4], &compact[4..6], &compact[6..]].join(&b'-'),
        _ => compact.to_vec(),
    }
}

fn token<'a>(input: &mut &'a [u8]) -> Option<Token<'a>> {
    let bytes = |input: &mut &'a [u8], count: u64| input.split_off(..usize::try_from(count).ok()?);
    let unsigned = |input: &mut &'a [u8], width| {
        Some(bytes(input, width)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    };
    let signed = |input: &mut &'a [u8], width| {
        let unused_bits = 64 - 8 * width;
        Some(Token::Int((((unsigned(input, width)? << unused_bits) as i64) >> unused_bits).into()))
    };
    let raw =
        |input: &mut &'a [u8], width| unsigned(input, width).and_then(|it| bytes(input, it)).map(Token::Raw);
    let extension =
        |input: &mut &'a [u8], count| Some(Token::Extension(*input.split_off_first()?, bytes(input, count)?));
    match Marker::from_u8(*input.split_off_first()?) {
        Marker::Null => Some(Token::Nil),
        Marker::True => Some(Token::Bool(true)),
        Marker::False => Some(Token::Bool(false)),
        Marker::FixPos(number) => Some(Token::Int(number.into())),
        Marker::FixNeg(number) => Some(Token::Int(number.into())),
        Marker::U8 => Some(Token::Int(unsigned(input, 1)?.into())),
        Marker::U16 => Some(Token::Int(unsigned(input, 2)?.into())),
        Marker::U32 => Some(Token::Int(unsigned(input, 4)?.into())),
        Marker::U64 => Some(Token::Int(unsigned(input, 8)?.into())),
        Marker::I8 => signed(input, 1),
        Marker::I16 => signed(input, 2),
        Marker::I32 => signed(input, 4),
        Marker::I64 => signed(input, 8),
        Marker::F32 => bytes(input, 4).map(|_| Token::Float),
        Marker::F64 => bytes(input, 8).map(|_| Token::Float),
        Marker::FixStr(count) => bytes(input, count.into()).map(Token::Raw),
        Marker::Str8 | Marker::Bin8 => raw(input, 1),
        Marker::Str16 | Marker::Bin16 => raw(input, 2),
        Marker::Str32 | Marker::Bin32 => raw(input, 4),
        Marker::FixArray(count) => Some(Token::List(count.into())),
        Marker::Array16 => unsigned(input, 2).map(Token::List),
        Marker::Array32 => unsigned(input, 4).map(Token::List),
        Marker::FixMap(count) => Some(Token::Map(count.into())),
        Marker::Map16 => unsigned(input, 2).map(Token::Map),
        Marker::Map32 => unsigned(input, 4).map(Token::Map),
        Marker::FixExt1 => extension(input, 1),
        Marker::FixExt2 => extension(input, 2),
        Marker::FixExt4 => extension(input, 4),
        Marker::FixExt8 => extension(input, 8),
        Marker::FixExt16 => extension(input, 16),
        Marker::Ext8 => unsigned(input, 1).and_then(|count| extension(input, count)),
        Marker::Ext16 => unsigned(input, 2).and_then(|count| extension(input, count)),
        Marker::Ext32 => unsigned(input, 4).and_then(|count| extension(input, count)),
        Marker::Reserved => None,
    }
}
