//! The filters that read and write YAML, JSON and XML.

use brine_value::Value;

use super::{json, pretty, query, xml, yaml};
use crate::builtins::Builtin;
use crate::error::{Error, Kind, Result, bail};
use crate::interpreter::{Interpreter, Special};
use crate::object::print::yaml_double_quoted;
use crate::object::{Dict, Obj};

pub const FILTERS: &[Builtin] = &[
    Builtin("yaml", "flow_style", |_, value, args| {
        markup(yaml::dump(value, Some(&args.or("flow_style", true)).filter(|flow| !flow.is_none())))
    }),
    Builtin("json", "sort_keys indent", |_, value, args| {
        markup(json::dump(value, &json::Style::from_args(args, true, false)?))
    }),
    Builtin("tojson", "indent * sort_keys ensure_ascii separators", |_, value, args| {
        let text = json::dump(value, &json::Style::from_args(args, false, true)?)?;
        Ok("<>&'".chars().fold(text, |text, c| text.replace(c, &format!("\\u{:04x}", u32::from(c)))).into())
    }),
    Builtin("json_query", "expr", |_, value, args| query::search(value, args.str("expr")?)),
    Builtin("xml", "", |_, value, _| markup(xml::dump(value))),
    Builtin("python", "", |_, value, _| markup(pretty::format(value))),
    Builtin("pprint", "", |_, value, _| pretty::format(value).map(Obj::from)),
    Builtin("dict_to_sls_yaml_params", "flow_style", |_, value, args| {
        let parameters = value.expect_dict()?.to_vec().into_iter().map(|entry| Dict::of([entry])).collect();
        markup(yaml::dump(&parameters, Some(&args.or("flow_style", false))))
    }),
    Builtin("load_yaml", "", |cx, text, _| load_yaml(cx, text)),
    Builtin("load_json", "", |_, text, _| load_json(text)),
    Builtin("load_text", "", |_, text, _| Ok(module_text(text))),
    Builtin("yaml_dquote", "", |_, value, _| Ok(yaml_double_quoted(&value.text()?, false).into())),
    Builtin("yaml_squote", "", |_, value, _| Ok(single_quoted(&value.text()?).into())),
    Builtin("yaml_encode", "", |_, value, _| match value.defined()? {
        Obj::Str(text) => Ok(yaml_double_quoted(text, false).into()),
        Obj::None | Obj::Bool(_) | Obj::Int(_) | Obj::Float(_) => yaml::dump(value, None).map(Obj::from),
        _ => bail!("yaml_encode() only works with YAML scalar data; failed for {}", value.type_name()),
    }),
];

fn markup(text: Result<String>) -> Result<Obj> {
    Ok(Obj::Markup(text?.into()))
}

fn module_text(value: &Obj) -> Obj {
    match value {
        Obj::Special(special) if matches!(**special, Special::Module { .. }) => special.text().into(),
        _ => value.clone(),
    }
}

pub fn load_yaml(cx: &Interpreter, source: &Obj) -> Result<Obj> {
    let source = module_text(source);
    let text = source.expect_str()?;
    cx.spend(text.len() / 4)?;
    let value = cx.session.load_yaml(&source.text()?).map_err(|error| {
        let culprit: String =
            text.lines().nth(error.line.saturating_sub(1)).unwrap_or("").chars().take(200).collect();
        Error::new(Kind::Syntax, format!("Encountered error loading yaml: {}", error.message))
            .hint(format!("line {} of the YAML, after Jinja, reads `{culprit}`", error.line))
    })?;
    Ok(Obj::from(&*value))
}

pub fn load_json(source: &Obj) -> Result<Obj> {
    let value: Value = brine_value::json::parse(module_text(source).expect_str()?)
        .map_err(|error| Error::new(Kind::Syntax, format!("Unable to load json: {error}")))?;
    Ok(Obj::from(&value))
}

/// A run of line breaks gets one more, since YAML reads the first as a space.
fn single_quoted(text: &str) -> String {
    let (mut out, mut previous) = (String::from('\''), None);
    for c in text.chars() {
        if c == '\'' || (c == '\n' && previous != Some('\n')) {
            out.push(c);
        }
        out.push(c);
        previous = Some(c);
    }
    out + "'"
}
