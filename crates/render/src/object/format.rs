//! Python's `%` and its format specifications.

use super::arithmetic::truncate;
use super::{Obj, print};
use crate::error::{Result, bail, fault};
use crate::limits::{push, repeat};

/// Rust's formatter allows no more than 65,535.
const MAX_FLOAT_PRECISION: usize = 10_000;

#[derive(Default)]
struct Spec {
    fill: Option<char>,
    align: Option<char>,
    sign: Option<char>,
    is_alternate: bool,
    pads_with_zeros: bool,
    width: usize,
    grouping: Option<char>,
    precision: Option<usize>,
    kind: Option<char>,
}

struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn take(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        let c = self.0.chars().next().filter(|&c| wanted(c))?;
        self.0 = &self.0[c.len_utf8()..];
        Some(c)
    }

    fn any_of(&mut self, set: &str) -> Option<char> {
        self.take(|c| set.contains(c))
    }

    fn number(&mut self) -> usize {
        let digits = std::iter::from_fn(|| self.any_of("0123456789")?.to_digit(10));
        digits.fold(0, |number: usize, digit| number.saturating_mul(10).saturating_add(digit as usize))
    }
}

/// `pattern % operand`.
pub fn percent(pattern: &str, operand: &Obj) -> Result<String> {
    let mut values = match operand {
        Obj::Seq(seq) if seq.kind.is_tuple() => seq.to_vec(),
        _ => vec![operand.clone()],
    }
    .into_iter();
    let mut next = || values.next().ok_or_else(|| fault!("not enough arguments for format string"));
    let (mut out, mut rest) = (String::new(), Cursor(pattern));
    while let Some((text, directive)) = rest.0.split_once('%') {
        out.push_str(text);
        rest.0 = directive;
        if rest.any_of("%").is_some() {
            out.push('%');
            continue;
        }
        let mut named = None;
        if let Some((key, after)) = rest.0.strip_prefix('(').and_then(|text| text.split_once(')')) {
            named = Some(operand.expect_dict()?.get_str(key).ok_or_else(|| fault!("KeyError: '{key}'"))?);
            rest.0 = after;
        }
        let mut spec = Spec { align: Some('>'), ..Spec::default() };
        while let Some(flag) = rest.any_of("-+ #0") {
            match flag {
                '-' => spec.align = Some('<'),
                '#' => spec.is_alternate = true,
                '0' => spec.pads_with_zeros = true,
                _ => spec.sign = spec.sign.max(Some(flag)),
            }
        }
        let mut count = |rest: &mut Cursor| match rest.any_of("*") {
            Some(_) => next()?.expect_int(),
            None => Ok(rest.number() as i128),
        };
        let width = count(&mut rest)?;
        spec.width = usize::try_from(width.unsigned_abs()).unwrap_or(usize::MAX);
        spec.align = if width < 0 { Some('<') } else { spec.align };
        spec.precision =
            rest.any_of(".").map(|_| count(&mut rest).map(crate::limits::to_count)).transpose()?;
        rest.any_of("hlL");
        let kind = rest.take(|_| true).ok_or_else(|| fault!("incomplete format"))?;
        push(&mut out, &spec.convert(kind, &named.map_or_else(&mut next, Ok)?)?)?;
    }
    if values.next().is_some() && operand.as_dict().is_none() && operand.as_list().is_none() {
        bail!("not all arguments converted during string formatting");
    }
    Ok(out + rest.0)
}

/// Python's `format(value, spec)`.
pub fn with_spec(value: &Obj, text: &str) -> Result<String> {
    if text.is_empty() {
        return Ok(value.text()?.to_string());
    }
    let mut rest = Cursor(text);
    let spec = Spec {
        fill: rest.take(|_| text.chars().nth(1).is_some_and(|c| "<>=^".contains(c))),
        align: rest.any_of("<>=^"),
        sign: rest.any_of("+- "),
        is_alternate: rest.any_of("#").is_some(),
        pads_with_zeros: rest.any_of("0").is_some(),
        width: rest.number(),
        grouping: rest.any_of(",_"),
        precision: rest.any_of(".").map(|_| rest.number()),
        kind: rest.take(|_| true),
    };
    match (value.defined()?, spec.kind) {
        _ if !rest.0.is_empty() => bail!("Invalid format specifier '{text}'"),
        (Obj::Str(text) | Obj::Markup(text), None | Some('s')) => spec.string(text),
        (Obj::Int(_) | Obj::Bool(_), None | Some('d' | 'n' | 'b' | 'o' | 'x' | 'X' | 'c')) => {
            spec.integer(value.expect_int()?)
        }
        (
            Obj::Int(_) | Obj::Bool(_) | Obj::Float(_),
            None | Some('e' | 'E' | 'f' | 'F' | 'g' | 'G' | '%'),
        ) => spec.float(value.expect_float()?),
        _ => bail!("Unknown format code '{text}' for object of type '{}'", value.type_name()),
    }
}

impl Spec {
    /// For `%`, whose rules differ a little from those of `format`.
    fn convert(mut self, kind: char, value: &Obj) -> Result<String> {
        self.kind = Some(kind);
        self.pads_with_zeros &= self.align != Some('<') && !"srac".contains(kind);
        self.align = self.align.filter(|_| !self.pads_with_zeros);
        match (kind, value) {
            ('s', _) | ('c', Obj::Str(_)) => self.string(&value.text()?),
            ('r' | 'a', _) => self.string(&value.repr()?),
            ('d' | 'i' | 'u', Obj::Float(number)) => {
                self.integer(truncate(*number).ok_or_else(|| fault!("cannot convert float to integer"))?)
            }
            ('d' | 'i' | 'u' | 'o' | 'x' | 'X' | 'c', _) => self.integer(value.expect_int()?),
            ('e' | 'E' | 'f' | 'F' | 'g' | 'G', _) => self.float(value.expect_float()?),
            _ => bail!("unsupported format character '{kind}'"),
        }
    }

    fn string(&self, text: &str) -> Result<String> {
        self.pad("", &String::from_iter(text.chars().take(self.precision.unwrap_or(usize::MAX))), '<')
    }

    fn integer(&self, number: i128) -> Result<String> {
        let magnitude = number.unsigned_abs();
        let (prefix, digits) = match self.kind {
            Some('b') => ("0b", format!("{magnitude:b}")),
            Some('o') => ("0o", format!("{magnitude:o}")),
            Some('x') => ("0x", format!("{magnitude:x}")),
            Some('X') => ("0X", format!("{magnitude:X}")),
            Some('c') => {
                let c = u32::try_from(number).ok().and_then(char::from_u32);
                return self.pad("", &c.ok_or_else(|| fault!("%c arg not in range"))?.to_string(), '>');
            }
            _ => ("", magnitude.to_string()),
        };
        let digits = repeat("0", self.precision.unwrap_or(0) as i128 - digits.len() as i128)? + &digits;
        let digits = self.group(&digits, if prefix.is_empty() { 3 } else { 4 });
        self.pad(&(self.sign(number < 0) + if self.is_alternate { prefix } else { "" }), &digits, '>')
    }

    fn float(&self, number: f64) -> Result<String> {
        let (magnitude, precision) = (number.abs(), self.precision.unwrap_or(6));
        if precision > MAX_FLOAT_PRECISION {
            bail!("precision too big");
        }
        let mut text = match self.kind {
            _ if !number.is_finite() => print::float(magnitude),
            Some('f' | 'F') => format!("{magnitude:.precision$}"),
            Some('%') => format!("{:.precision$}%", magnitude * 100.0),
            Some('e' | 'E') => {
                let (mantissa, exponent) = scientific(magnitude, precision);
                format!("{mantissa}e{exponent:+03}")
            }
            None if self.precision.is_none() => print::float(magnitude),
            _ => self.general(magnitude, precision.max(1)),
        };
        if self.kind.is_some_and(char::is_uppercase) {
            text.make_ascii_uppercase();
        }
        let (whole, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        self.pad(
            &self.sign(number.is_sign_negative() && !number.is_nan()),
            &(self.group(whole, 3) + rest),
            '>',
        )
    }

    fn general(&self, magnitude: f64, digits: usize) -> String {
        let trim = |text: String| match text.contains('.') && !self.is_alternate {
            true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
            false => text,
        };
        let (mantissa, exponent) = scientific(magnitude, digits - 1);
        // Without a kind, a number in plain notation keeps a digit after its point.
        if exponent < -4 || exponent >= digits as i32 - i32::from(self.kind.is_none()) {
            return format!("{}e{exponent:+03}", trim(mantissa));
        }
        let text = trim(format!("{magnitude:.*}", (digits as i32 - 1 - exponent) as usize));
        if self.kind.is_none() && !text.contains('.') { text + ".0" } else { text }
    }

    fn sign(&self, is_negative: bool) -> String {
        if is_negative { "-".into() } else { self.sign.filter(|&sign| sign != '-').into_iter().collect() }
    }

    fn group(&self, digits: &str, size: usize) -> String {
        let separator =
            |index: usize| self.grouping.filter(|_| index > 0 && (digits.len() - index).is_multiple_of(size));
        digits.char_indices().flat_map(|(index, digit)| separator(index).into_iter().chain([digit])).collect()
    }

    fn pad(&self, prefix: &str, body: &str, usual_align: char) -> Result<String> {
        let missing = self.width.saturating_sub(prefix.len() + body.chars().count());
        let fill = self.fill.unwrap_or(if self.pads_with_zeros { '0' } else { ' ' }).to_string();
        let fill = |count: usize| repeat(&fill, count as i128);
        Ok(
            match self.align.unwrap_or(if self.pads_with_zeros && usual_align == '>' {
                '='
            } else {
                usual_align
            }) {
                '<' => format!("{prefix}{body}{}", fill(missing)?),
                '^' => format!("{}{prefix}{body}{}", fill(missing / 2)?, fill(missing - missing / 2)?),
                '=' => format!("{prefix}{}{body}", fill(missing)?),
                _ => format!("{}{prefix}{body}", fill(missing)?),
            },
        )
    }
}

fn scientific(magnitude: f64, precision: usize) -> (String, i32) {
    let text = format!("{magnitude:.precision$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.into(), exponent.parse().unwrap_or(0))
}
