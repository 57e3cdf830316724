//! `test`: functions for checking a minion and the path to it.

use std::fmt::Write;
use std::time::{Duration, Instant};

use brine_value::{Map, Value, map};
use sha2::Digest;

use crate::error::{Error, Result};
use crate::function::{Context, Keywords, Rest, functions};
use crate::merge::Strategy;
use crate::{BRINE_VERSION, SALT_VERSION};

/// The last Fibonacci number that fits our integers.
const MAX_FIBONACCI_INDEX: u64 = 184;

functions!(
    /// Answers True, to show that the minion is reachable. This is not an ICMP ping.
    ///
    /// CLI Example: `salt '*' test.ping`
    #[function("test.ping", Instant)]
    fn ping(_: &mut Context) -> Result<bool> {
        Ok(true)
    }

    /// Gives its argument back.
    ///
    /// CLI Example: `salt '*' test.echo 'hello there'`
    #[function("test.echo", Instant)]
    fn echo(_: &mut Context, text: Value) -> Result<Value> {
        Ok(text)
    }

    /// Gives its argument back, for trying an outputter.
    ///
    /// CLI Example: `salt '*' test.outputter '{a: [1, 2]}' --out=yaml`
    #[function("test.outputter", Instant)]
    fn outputter(_: &mut Context, data: Value) -> Result<Value> {
        Ok(data)
    }

    /// Answers True.
    ///
    /// CLI Example: `salt '*' test.true`
    #[function("test.true", Instant)]
    fn always_true(_: &mut Context) -> Result<bool> {
        Ok(true)
    }

    /// Answers False.
    ///
    /// CLI Example: `salt '*' test.false`
    #[function("test.false", Instant)]
    fn always_false(_: &mut Context) -> Result<bool> {
        Ok(false)
    }

    /// Answers True, with the given retcode.
    ///
    /// CLI Example: `salt '*' test.retcode 3`
    #[function("test.retcode", Instant)]
    fn retcode(cx: &mut Context, #[default_to(42)] code: i32) -> Result<bool> {
        cx.retcode = code;
        Ok(true)
    }

    /// Waits for a number of whole seconds.
    ///
    /// CLI Example: `salt '*' test.sleep 20`
    #[function("test.sleep", Reads)]
    fn sleep(cx: &mut Context, length: u64) -> Result<bool> {
        cx.control.sleep(Duration::from_secs(length));
        Ok(true)
    }

    /// Waits for a random number of seconds, up to `max`.
    ///
    /// CLI Example: `salt '*' test.rand_sleep 10`
    #[function("test.rand_sleep", Reads)]
    fn rand_sleep(cx: &mut Context, #[default_to(60)] max: u64) -> Result<bool> {
        sleep(cx, fastrand::u64(..=max))
    }

    /// Gives the Salt release that the minion follows. Brine's own is the `brineversion` grain.
    ///
    /// CLI Example: `salt '*' test.version`
    #[function("test.version", Instant)]
    fn version(_: &mut Context) -> Result<&'static str> {
        Ok(SALT_VERSION)
    }

    /// Gives the versions of Brine, of the Salt release it follows, and of the system.
    ///
    /// CLI Example: `salt '*' test.versions_information`
    #[function("test.versions_information", Instant)]
    fn versions_information(cx: &mut Context) -> Result<Map> {
        let grains = cx.host.grains();
        let join = |names: &[&str]| {
            let words = names.iter().filter_map(|name| grains.get_str(name)).map(Value::to_string);
            words.collect::<Vec<_>>().join(" ")
        };
        Ok(map! {
            "Salt Version" => map! { "Salt" => SALT_VERSION },
            "Brine Version" => map! { "Brine" => BRINE_VERSION },
            "System Versions" => map! {
                "dist" => join(&["os", "osrelease", "oscodename"]).to_lowercase(),
                "machine" => join(&["cpuarch"]),
                "release" => join(&["kernelrelease"]),
                "system" => join(&["kernel"]),
                "version" => join(&["osfullname", "osrelease", "oscodename"]),
            },
        })
    }

    /// Gives `test.versions_information` as text.
    ///
    /// CLI Example: `salt '*' test.versions_report`
    #[function("test.versions_report", Instant)]
    fn versions_report(cx: &mut Context) -> Result<String> {
        let mut report = String::new();
        for (heading, section) in versions_information(cx)? {
            let _ = writeln!(report, "{heading}:");
            for (name, version) in section.as_map().into_iter().flatten() {
                let _ = writeln!(report, "{:>14}: {version}", name.to_string());
            }
            report.push('\n');
        }
        Ok(report.trim_end().to_owned())
    }

    /// Another name for `test.versions_report`.
    ///
    /// CLI Example: `salt '*' test.versions`
    #[function("test.versions", Instant)]
    fn versions(cx: &mut Context) -> Result<String> {
        versions_report(cx)
    }

    /// Gives the config's `test.foo`.
    ///
    /// CLI Example: `salt '*' test.conf_test`
    #[function("test.conf_test", Instant)]
    fn conf_test(cx: &mut Context) -> Result<Value> {
        let grains = cx.host.grains();
        let value = cx.settings.options.get_str("test.foo").or_else(|| grains.get_str("test.foo"));
        Ok(value.cloned().unwrap_or_else(|| "unconfigured".into()))
    }

    /// Gives the minion's config as written, with its id and grains.
    ///
    /// CLI Example: `salt '*' test.get_opts`
    #[function("test.get_opts", Reads)]
    fn get_opts(cx: &mut Context) -> Result<Map> {
        let mut options = cx.settings.options.clone();
        Strategy::DEEP.apply(
            &mut options,
            map! { "id" => cx.settings.id.as_str(), "grains" => Map::clone(&cx.host.grains()) },
        );
        Ok(options)
    }

    /// Another name for `test.get_opts`.
    ///
    /// CLI Example: `salt '*' test.opts_pkg`
    #[function("test.opts_pkg", Reads)]
    fn opts_pkg(cx: &mut Context) -> Result<Map> {
        get_opts(cx)
    }

    /// Gives back its positional and keyword arguments, with the job's details as `__pub_` keywords.
    ///
    /// CLI Example: `salt '*' test.arg 1 two three=3`
    #[function("test.arg", Instant)]
    fn arg(cx: &mut Context, args: Rest, kwargs: Keywords) -> Result<Map> {
        Ok(map! { "args" => args.0, "kwargs" => kwarg(cx, kwargs)? })
    }

    /// Gives back its keyword arguments, with the job's details as `__pub_` keywords.
    ///
    /// CLI Example: `salt '*' test.kwarg size=3 colour=red`
    #[function("test.kwarg", Instant)]
    fn kwarg(cx: &mut Context, kwargs: Keywords) -> Result<Map> {
        let details =
            cx.publication(cx.job).into_iter().map(|(key, value)| (format!("__pub_{key}").into(), value));
        Ok(kwargs.0.into_iter().chain(details).collect())
    }

    /// Like `test.arg`, without the keywords that start with two underscores.
    ///
    /// CLI Example: `salt '*' test.arg_clean 1 two three=3`
    #[function("test.arg_clean", Instant)]
    fn arg_clean(_: &mut Context, args: Rest, kwargs: Keywords) -> Result<Map> {
        let public = kwargs.0.into_iter().filter(|(key, _)| !key.to_string().starts_with("__"));
        Ok(map! { "args" => args.0, "kwargs" => public.collect::<Map>() })
    }

    /// Like `test.arg`, with the Python type of each argument in its place.
    ///
    /// CLI Example: `salt '*' test.arg_type 1 '"1"' ratio=0.5`
    #[function("test.arg_type", Instant)]
    fn arg_type(cx: &mut Context, args: Rest, kwargs: Keywords) -> Result<Map> {
        let class = |value: Value| format!("<class '{}'>", value.type_name());
        Ok(map! {
            "args" => args.0.into_iter().map(class).collect::<Value>(),
            "kwargs" => kwarg(cx, kwargs)?.into_iter().map(|(key, value)| (key, class(value))).collect::<Map>(),
        })
    }

    /// Like `test.arg`, with the arguments written as Python would write them.
    ///
    /// CLI Example: `salt '*' test.arg_repr 1 two three=3`
    #[function("test.arg_repr", Instant)]
    fn arg_repr(cx: &mut Context, args: Rest, kwargs: Keywords) -> Result<Map> {
        let items: Vec<_> = args.0.iter().map(Value::repr).collect();
        let tuple = format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" });
        Ok(map! { "args" => tuple, "kwargs" => Value::Map(kwarg(cx, kwargs)?).to_string() })
    }

    /// Gives the Fibonacci number at an index up to 184, and the seconds that it took.
    ///
    /// CLI Example: `salt '*' test.fib 30`
    #[function("test.fib", Instant)]
    fn fib(_: &mut Context, num: u64) -> Result<Vec<Value>> {
        if num > MAX_FIBONACCI_INDEX {
            return Err(Error::Invocation(format!("num must be at most {MAX_FIBONACCI_INDEX}")));
        }
        let began = Instant::now();
        let (_, number) = (0..num).fold((1_i128, 0), |(previous, current), _| (current, previous + current));
        Ok(vec![number.into(), began.elapsed().as_secs_f64().into()])
    }

    /// Gives the Collatz sequence from a number, without its final 1, and the seconds that it took.
    ///
    /// CLI Example: `salt '*' test.collatz 27`
    #[function("test.collatz", Reads)]
    fn collatz(_: &mut Context, start: u64) -> Result<Vec<Value>> {
        if start == 0 {
            return Err(Error::Invocation("start must be 1 or more".into()));
        }
        let began = Instant::now();
        let next =
            |&step: &i128| if step % 2 == 0 { Some(step / 2) } else { step.checked_mul(3)?.checked_add(1) };
        let steps = std::iter::successors(Some(i128::from(start)), next).take_while(|&step| step != 1);
        Ok(vec![steps.collect(), began.elapsed().as_secs_f64().into()])
    }

    /// Gives the hash of a random number up to `size`. It is not fit for secrets.
    ///
    /// `hash_type` is md5, sha1, sha224, sha256, sha384 or sha512; by default the config's, else sha256.
    ///
    /// CLI Example: `salt '*' test.random_hash hash_type=sha512`
    #[function("test.random_hash", Instant)]
    fn random_hash(
        cx: &mut Context,
        #[default_to(9_999_999_999_u64)] size: u64,
        hash_type: Option<String>,
    ) -> Result<String> {
        let configured = cx.settings.options.get_str("hash_type").and_then(Value::as_str);
        let number = fastrand::u64(..=size).to_string();
        Ok(match hash_type.as_deref().or(configured).unwrap_or("sha256") {
            "md5" => hex::encode(md5::Md5::digest(number)),
            "sha1" => hex::encode(sha1::Sha1::digest(number)),
            "sha224" => hex::encode(sha2::Sha224::digest(number)),
            "sha256" => hex::encode(sha2::Sha256::digest(number)),
            "sha384" => hex::encode(sha2::Sha384::digest(number)),
            "sha512" => hex::encode(sha2::Sha512::digest(number)),
            other => {
                let known = "md5, sha1, sha224, sha256, sha384 or sha512";
                return Err(Error::Invocation(format!("hash_type must be {known}, not '{other}'")));
            }
        })
    }

    /// Another name for `test.random_hash`.
    ///
    /// CLI Example: `salt '*' test.rand_str`
    #[function("test.rand_str", Instant)]
    fn rand_str(
        cx: &mut Context,
        #[default_to(9_999_999_999_u64)] size: u64,
        hash_type: Option<String>,
    ) -> Result<String> {
        random_hash(cx, size, hash_type)
    }

    /// Calls another function with a list of arguments.
    ///
    /// CLI Example: `salt '*' test.cross_test test.echo '[hello]'`
    #[function("test.cross_test", Changes)]
    fn cross_test(cx: &mut Context, func: String, args: Option<Vec<Value>>) -> Result<Value> {
        call(cx, &func, &args.unwrap_or_default(), &Map::new())
    }

    /// Calls another function with keywords. If it fails, gives None, or the error with `return_try_exception`.
    ///
    /// CLI Example: `salt '*' test.try test.echo text=hello`
    #[function("test.try", Changes)]
    fn try_call(
        cx: &mut Context,
        module: String,
        #[default_to(false)] return_try_exception: bool,
        kwargs: Keywords,
    ) -> Result<Value> {
        Ok(call(cx, &module, &[], &kwargs.0)
            .unwrap_or_else(|error| return_try_exception.then(|| error.into_text()).into()))
    }

    /// Fails as a function with a bug does.
    ///
    /// CLI Example: `salt '*' test.exception 'Out of cheese'`
    #[function("test.exception", Instant)]
    fn exception(_: &mut Context, #[default_to("Test Exception")] message: Value) -> Result<Value> {
        Err(Error::Exception(format!("Exception: {message}")))
    }

    /// Fails unless its argument is true.
    ///
    /// CLI Example: `salt '*' test.assertion False`
    #[function("test.assertion", Instant)]
    fn assertion(_: &mut Context, assertion: bool) -> Result<Value> {
        if assertion { Ok(Value::Null) } else { Err(Error::Exception("AssertionError".into())) }
    }

    /// Fails as a function that raises the named Python exception does. Gives False for any other name.
    ///
    /// CLI Example: `salt '*' test.raise_exception salt.exceptions.CommandExecutionError 'No luck'`
    #[function("test.raise_exception", Instant)]
    fn raise_exception(
        _: &mut Context,
        name: String,
        args: Rest<String>,
        _ignored: Keywords,
    ) -> Result<bool> {
        let message = args.0.join(", ");
        Err(match name.as_str() {
            "TypeError" => Error::Signature(message),
            "salt.exceptions.CommandExecutionError" => Error::Execution(message),
            "salt.exceptions.SaltInvocationError" | "salt.exceptions.SaltClientError" => {
                Error::Invocation(message)
            }
            _ if name.ends_with("Error") || name.ends_with("Exception") => {
                Error::Exception(format!("{name}: {message}"))
            }
            _ => return Ok(false),
        })
    }
);

fn call(cx: &mut Context, name: &str, args: &[Value], kwargs: &Map) -> Result<Value> {
    let value;
    (value, cx.retcode) = cx.call_for_retcode(name, args, kwargs)?;
    Ok(value)
}
