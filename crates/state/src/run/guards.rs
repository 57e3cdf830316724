//! `onlyif`, `unless`, `creates` and `check_cmd`.

use brine_value::{Map, Value, map};

use super::{Host, slots};
use crate::Chunk;

/// The arguments of a state that apply to the commands of its guards too.
pub const COMMAND_OPTIONS: [&str; 8] =
    ["cwd", "runas", "env", "prepend_path", "umask", "timeout", "success_retcodes", "shell"];

/// The comment for a state that its guards keep from running. As in Salt, every guard is asked.
pub fn reason_to_skip(
    host: &mut dyn Host,
    chunk: &Chunk,
    warnings: &mut Vec<String>,
) -> Result<Option<String>, String> {
    let (mut skips, mut comments) = (false, Vec::new());
    for (guard, skips_if) in [("onlyif", false), ("unless", true)] {
        let Some(entries) = chunk.get(guard).map(Value::one_or_many).filter(|entries| !entries.is_empty())
        else {
            continue;
        };
        let mut holds = true;
        for entry in entries {
            holds = match entry {
                Value::Map(call) if call.get_str("fun").is_some() => function_holds(host, call.clone())?,
                Value::Str(_) if !host.has_function("cmd.retcode") => {
                    return Err("'cmd.retcode' is not available.".into());
                }
                Value::Str(_) => succeeds(host, entry, command_options(chunk)).unwrap_or_else(|error| {
                    warnings.push(format!("`{guard}` could not be run, so the state was skipped: {error}"));
                    skips_if
                }),
                _ => {
                    warnings.push(format!(
                        "`{guard}` was ignored: it takes commands, or dictionaries with `fun`\nhint: quote `true` and `false`"
                    ));
                    !skips_if
                }
            };
            if !holds {
                break;
            }
        }
        skips |= holds == skips_if;
        comments.push(format!("{guard} condition is {holds}"));
    }
    if let Some(creates) = chunk.get("creates") {
        let exists =
            creates.one_or_many().iter().all(|path| path.as_str().is_some_and(|path| host.path_exists(path)));
        skips |= exists;
        comments.push(match creates {
            _ if !exists => "Creates files not found".to_owned(),
            Value::Str(path) => format!("{path} exists"),
            _ => "All files in creates exist".to_owned(),
        });
    }
    Ok(skips.then(|| comments.join("\n")))
}

pub fn all_succeed(host: &mut dyn Host, commands: &Value) -> Result<bool, String> {
    for command in commands.one_or_many() {
        if !succeeds(host, command, Map::new())? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn succeeds(host: &mut dyn Host, command: &Value, mut options: Map) -> Result<bool, String> {
    options.extend(map! { "ignore_retcode" => true, "python_shell" => true });
    Ok(host.call("cmd.retcode", std::slice::from_ref(command), &options)?.0 == Value::Int(0))
}

fn command_options(chunk: &Chunk) -> Map {
    let excluded = chunk.get("cmd_opts_exclude").map(Value::one_or_many).unwrap_or_default();
    let wanted =
        COMMAND_OPTIONS.into_iter().filter(|key| !excluded.iter().any(|it| it.as_str() == Some(key)));
    wanted.filter_map(|key| Some((key, chunk.get(key)?.clone()))).collect()
}

fn function_holds(host: &mut dyn Host, mut kwargs: Map) -> Result<bool, String> {
    let [function, args, path] = ["fun", "args", "get_return"].map(|key| kwargs.remove_str(key));
    let mut args = args.as_ref().map(Value::one_or_many).unwrap_or_default().to_vec();
    slots::fill(host, args.iter_mut().chain(kwargs.values_mut()))?;
    let (value, retcode) = host.call(&function.unwrap_or_default().to_string(), &args, &kwargs)?;
    let part = path
        .filter(Value::is_truthy)
        .map_or(Some(&value), |path| slots::traverse(&value, &path.to_string(), ':'));
    Ok(retcode == 0 && part.is_some_and(Value::is_truthy))
}
