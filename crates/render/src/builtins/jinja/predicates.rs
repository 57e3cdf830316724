//! The tests that follow `is`.

use crate::builtins::python::strings::is_cased_as;
use crate::builtins::{Args, Builtin, FILTERS};
use crate::error::Result;
use crate::interpreter::Interpreter;
use crate::object::Obj;
use crate::object::arithmetic::Operator;
use crate::syntax::ast::Comparison;

macro_rules! is {
    ($name:literal, $pattern:pat $(if $guard:expr)?) => {
        Builtin($name, "", |_, value, _| Ok(matches!(value, $pattern $(if $guard)?).into()))
    };
}

pub const TESTS: &[Builtin] = &[
    Builtin("defined", "", |cx, value, _| Ok(cx.is_defined(value).into())),
    Builtin("undefined", "", |cx, value, _| Ok((!cx.is_defined(value)).into())),
    is!("none", Obj::None),
    is!("boolean", Obj::Bool(_)),
    is!("true", Obj::Bool(true)),
    is!("false", Obj::Bool(false)),
    is!("integer", Obj::Int(_)),
    is!("float", Obj::Float(_)),
    is!("number", Obj::Bool(_) | Obj::Int(_) | Obj::Float(_)),
    is!("string", Obj::Str(_) | Obj::Markup(_)),
    is!("escaped", Obj::Markup(_)),
    is!("mapping", Obj::Dict(_)),
    is!("list", value if value.as_list().is_some()),
    Builtin("sequence", "", |_, value, _| {
        Ok(if let Obj::Seq(seq) = value { seq.kind.is_indexed() } else { value.length().is_ok() }.into())
    }),
    Builtin("iterable", "", |_, value, _| match value {
        Obj::Undefined(undefined) => undefined.tolerate().map(|()| true.into()),
        _ => Ok(value.is_iterable().into()),
    }),
    Builtin("callable", "", |_, value, _| {
        Ok(if let Obj::Special(special) = value { special.is_callable() } else { value.is_undefined() }
            .into())
    }),
    Builtin("lower", "", |_, value, _| Ok(is_cased_as(&value.text()?, str::to_lowercase).into())),
    Builtin("upper", "", |_, value, _| Ok(is_cased_as(&value.text()?, str::to_uppercase).into())),
    Builtin("odd", "", |_, value, _| leaves(value, &Obj::Int(2), 1)),
    Builtin("even", "", |_, value, _| leaves(value, &Obj::Int(2), 0)),
    Builtin("divisibleby", "num", |_, value, args| leaves(value, args.required("num")?, 0)),
    Builtin("filter", "", |_, name, _| Ok(name.as_str().and_then(|name| FILTERS.get(name)).is_some().into())),
    Builtin("test", "", |_, name, _| {
        Ok(name.as_str().and_then(|name| crate::builtins::TESTS.get(name)).is_some().into())
    }),
    Builtin("sameas", "other", |_, value, args| {
        let other = args.required("other")?;
        let is_alike = !value.is_undefined()
            && value.type_name() == other.type_name()
            && value.address() == other.address();
        Ok((is_alike && value.equals(other)?).into())
    }),
    Builtin("eq == equalto", "other", |cx, value, args| compare(cx, value, Comparison::Equal, args)),
    Builtin("ne !=", "other", |cx, value, args| compare(cx, value, Comparison::NotEqual, args)),
    Builtin("lt < lessthan", "other", |cx, value, args| compare(cx, value, Comparison::Less, args)),
    Builtin("le <=", "other", |cx, value, args| compare(cx, value, Comparison::LessOrEqual, args)),
    Builtin("gt > greaterthan", "other", |cx, value, args| compare(cx, value, Comparison::Greater, args)),
    Builtin("ge >=", "other", |cx, value, args| compare(cx, value, Comparison::GreaterOrEqual, args)),
    Builtin("in", "seq", |cx, value, args| {
        cx.compares(value, Comparison::In, args.required("seq")?).map(Obj::Bool)
    }),
];

fn compare(cx: &Interpreter, value: &Obj, comparison: Comparison, args: &Args) -> Result<Obj> {
    cx.compares(value, comparison, args.required("other")?).map(Obj::Bool)
}

fn leaves(value: &Obj, divisor: &Obj, remainder: i128) -> Result<Obj> {
    Operator::Modulo.apply(value, divisor)?.equals(&Obj::Int(remainder)).map(Obj::Bool)
}
