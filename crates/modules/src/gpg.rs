//! Decrypts OpenPGP messages with the `gpg` program.

use std::time::Duration;

use brine_render::Source;
use brine_value::{Map, Value, json};

use crate::cmd::which;
use crate::error::{Error, Result};
use crate::function::Context;
use crate::process::{Account, Exchange, Program};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PLAIN_BYTES: usize = 16 << 20;

/// Decrypts every message in the strings of `value`. `renderer` is what the operator has named for that.
pub fn decrypt_within(cx: &mut Context, value: &mut Value, renderer: &str) -> Result<()> {
    match value {
        _ if renderer != "gpg" => Err(Error::Invocation(format!(
            "'{renderer}' is not a valid decryption renderer. Valid choices are: gpg"
        ))),
        Value::List(items) => items.iter_mut().try_for_each(|item| decrypt_within(cx, item, renderer)),
        Value::Map(map) => map.values_mut().try_for_each(|item| decrypt_within(cx, item, renderer)),
        Value::Str(_) => {
            // As JSON, so that a text which starts with `#!` cannot choose its own renderers.
            let quoted =
                json::dump(value, &json::Style { indent: None, sort_keys: false, ensure_ascii: true });
            let source = Source {
                saltenv: "base",
                path: "",
                sls: None,
                bytes: quoted.as_bytes(),
                context: Map::new(),
            };
            *value = cx.render_through(source, "json|gpg")?.value;
            Ok(())
        }
        _ => Ok(()),
    }
}

pub fn decrypt(cx: &Context, armored: &str) -> Result<Vec<u8>> {
    let gpg = which::find("gpg").ok_or_else(|| Error::Execution("GPG unavailable; install gnupg".into()))?;
    let default = || cx.settings.config_dir.join("gpgkeys").to_string_lossy().into_owned();
    let keys = cx.settings.text("gpg_keydir").unwrap_or_else(default);
    let program = Program {
        argv: [&gpg, "--homedir", &keys, "--batch", "--no-tty", "--quiet", "--decrypt"]
            .map(String::from)
            .into(),
        cwd: "/".into(),
        env: std::env::vars_os().filter(|(name, _)| name != "NOTIFY_SOCKET").collect(),
        umask: None,
        credentials: Account::look_up(None, None)?.credentials,
    };
    let exchange = Exchange {
        stdin: Some(armored.as_bytes()),
        merge_stderr: false,
        timeout: Some(TIMEOUT),
        max_output_bytes: MAX_PLAIN_BYTES + 1,
    };
    let finished = program.run(&exchange, cx.control)?;
    let plain = finished.stdout.bytes;
    let why = match finished.code {
        None => "it timed out".into(),
        Some(_) if plain.len() > MAX_PLAIN_BYTES => format!("the text is over {MAX_PLAIN_BYTES} bytes"),
        Some(0) => return Ok(plain),
        Some(_) => String::from_utf8_lossy(&finished.stderr.bytes).trim().to_owned(),
    };
    Err(Error::Execution(format!("gpg failed with the keys in {keys}: {why}")))
}
