//! Python's binary operators.

use super::compare::position;
use super::print::escape_html;
use super::{Obj, SeqKind, format};
use crate::error::{Result, bail, fault};
use crate::limits::{self, check_items, check_text};

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Floor,
    Modulo,
    Power,
}

impl Operator {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Floor => "//",
            Self::Modulo => "%",
            Self::Power => "**",
        }
    }

    pub fn apply(self, left: &Obj, right: &Obj) -> Result<Obj> {
        if let (Self::Modulo, Some(pattern)) = (self, left.as_str()) {
            return Ok(left.like(format::percent(pattern, right)?));
        }
        let (left, right) = (left.defined()?, right.defined()?);
        if let (Some(a), Some(b)) = (left.as_int(), right.as_int())
            && self != Self::Divide
            && (self != Self::Power || b >= 0)
        {
            return self.on_integers(a, b).map(Obj::Int);
        }
        if let (Some(a), Some(b)) = (left.as_float(), right.as_float()) {
            return self.on_floats(a, b).map(Obj::Float);
        }
        let is_concatenable = |kind: SeqKind| kind == SeqKind::List || kind.is_tuple();
        Ok(match (self, left, right) {
            (Self::Add, Obj::Str(a), Obj::Str(b)) => {
                check_text(a.len() + b.len())?;
                [&**a, b].concat().into()
            }
            (Self::Add, Obj::Str(_) | Obj::Markup(_), Obj::Str(_) | Obj::Markup(_)) => {
                Obj::Markup([escape_html(left)?, escape_html(right)?].concat().into())
            }
            (Self::Add, Obj::Bytes(a), Obj::Bytes(b)) => Obj::Bytes([&**a, b].concat().into()),
            (Self::Add, Obj::Seq(a), Obj::Seq(b))
                if is_concatenable(a.kind) && a.kind.name() == b.kind.name() =>
            {
                Obj::seq(a.kind, [a.to_vec(), b.to_vec()].concat())
            }
            (Self::Subtract, Obj::Seq(a), Obj::Seq(b))
                if [a, b].iter().any(|seq| matches!(seq.kind, SeqKind::Set | SeqKind::Keys)) =>
            {
                let mut kept = Vec::new();
                for item in a.to_vec() {
                    kept.extend(position(&b.items.borrow(), &item)?.is_none().then_some(item));
                }
                Obj::seq(SeqKind::Set, kept)
            }
            (Self::Multiply, Obj::Int(_) | Obj::Bool(_), Obj::Str(_) | Obj::Markup(_) | Obj::Seq(_)) => {
                self.apply(right, left)?
            }
            (Self::Multiply, Obj::Str(text) | Obj::Markup(text), Obj::Int(_) | Obj::Bool(_)) => {
                left.like(limits::repeat(text, right.expect_int()?)?)
            }
            (Self::Multiply, Obj::Seq(seq), Obj::Int(_) | Obj::Bool(_)) if is_concatenable(seq.kind) => {
                let length = seq.len().saturating_mul(limits::to_count(right.expect_int()?));
                check_items(length)?;
                Obj::seq(seq.kind, seq.items.borrow().iter().cycle().take(length).cloned().collect())
            }
            (Self::Add, Obj::Str(_), _) => {
                let error = fault!("can only concatenate str (not \"{}\") to str", right.type_name());
                return Err(error.hint("`~` joins values of any type as text"));
            }
            _ => bail!(
                "unsupported operand type(s) for {}: '{}' and '{}'",
                self.symbol(),
                left.type_name(),
                right.type_name()
            ),
        })
    }

    fn on_integers(self, a: i128, b: i128) -> Result<i128> {
        // Python rounds a quotient down, where Rust rounds it towards zero.
        let rounds_up = |remainder: i128| remainder != 0 && (remainder < 0) != (b < 0);
        let result = match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Power => u32::try_from(b).ok().and_then(|exponent| a.checked_pow(exponent)),
            _ if b == 0 => bail!("integer division or modulo by zero"),
            Self::Modulo => {
                a.checked_rem(b).map(|remainder| remainder + if rounds_up(remainder) { b } else { 0 })
            }
            Self::Divide | Self::Floor => {
                a.checked_div(b).map(|quotient| quotient - i128::from(rounds_up(a % b)))
            }
        };
        result.ok_or_else(|| limits::exceeded("an integer is beyond 128 bits"))
    }

    fn on_floats(self, a: f64, b: f64) -> Result<f64> {
        let remainder = || match a % b {
            0.0 => 0f64.copysign(b),
            rest if (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest,
        };
        Ok(match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Power if a == 0.0 && b < 0.0 => bail!("0.0 cannot be raised to a negative power"),
            Self::Power => a.powf(b),
            _ if b == 0.0 => bail!("division by zero"),
            Self::Divide => a / b,
            Self::Floor => ((a - remainder()) / b).round(),
            Self::Modulo => remainder(),
        })
    }
}

/// Python's `int(text, base)`. Base 0 goes by the prefix.
pub fn parse_int(text: &str, base: u32) -> Option<i128> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.strip_prefix(['-', '+']).unwrap_or(&text);
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .filter(|&(_, radix)| base == 0 || base == radix)
        .find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.unwrap_or((digits, if base == 0 { 10 } else { base }));
    if !(2..=36).contains(&radix) || digits.starts_with(['-', '+']) {
        return None;
    }
    let magnitude = i128::from_str_radix(&without_underscores(digits)?, radix).ok()?;
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// Python's `float(text)`.
pub fn parse_float(text: &str) -> Option<f64> {
    without_underscores(text.trim())?.parse().ok()
}

fn without_underscores(digits: &str) -> Option<String> {
    digits.split('_').map(|group| (!group.is_empty()).then_some(group)).collect()
}

/// Python's `int(number)`.
pub fn truncate(number: f64) -> Option<i128> {
    (number.abs() < i128::MAX as f64).then_some(number as i128)
}
