//! Decrypts OpenPGP messages with the `gpg` program.

use std::time::Duration;

use crate::cmd::which;
use crate::error::{Error, Result};
use crate::function::Context;
use crate::process::{Account, Exchange, Program};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PLAIN_BYTES: usize = 16 << 20;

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
