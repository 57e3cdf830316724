//! The methods of numbers.

use crate::builtins::Builtin;
use crate::object::Obj;

pub const INT_METHODS: &[Builtin] = &[
    Builtin("bit_length", "", |_, number, _| {
        Ok(Obj::Int((u128::BITS - number.expect_int()?.unsigned_abs().leading_zeros()).into()))
    }),
    Builtin("bit_count", "", |_, number, _| {
        Ok(Obj::Int(number.expect_int()?.unsigned_abs().count_ones().into()))
    }),
];

pub const FLOAT_METHODS: &[Builtin] =
    &[Builtin("is_integer", "", |_, number, _| Ok((number.expect_float()?.fract() == 0.0).into()))];
