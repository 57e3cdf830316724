//! `cp`: files that come in a job's arguments, as `brine cp` sends them.

use std::io::Read;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use brine_value::{Map, Value};
use flate2::read::MultiGzDecoder;

use super::write;
use crate::error::{Error, Result};
use crate::file::write::Content;
use crate::function::{Context, functions};

const MAX_CHUNK_BYTES: usize = 64 << 20;

functions!(
    /// Writes `files`, a dictionary of names and contents, to a folder or a file. Says of each whether it worked.
    ///
    /// CLI Example: `salt '*' cp.recv '{motd: Hello}' /etc`
    #[function("cp.recv", Changes)]
    fn recv(cx: &mut Context, files: Map, dest: String) -> Result<Value> {
        let (dest, mut results) = (Path::new(&dest), Map::new());
        for (name, contents) in files {
            let name = name.to_string();
            let name = name.rsplit('/').next().unwrap_or_default();
            let place = if dest.is_dir() { dest.join(name) } else { dest.to_owned() };
            let is_available = !place.as_os_str().as_encoded_bytes().ends_with(b"/")
                && place.parent().is_some_and(Path::is_dir);
            if !is_available && !dest.ends_with(name) {
                cx.retcode = 1;
                return Ok("Destination unavailable".into());
            }
            let bytes =
                if let Value::Bytes(bytes) = contents { bytes } else { contents.to_string().into_bytes() };
            let written = write(&place, &Content::Bytes(bytes), None).map_err(|error| {
                log::error!("{error}");
                cx.retcode = 1;
            });
            results.set(&*place.to_string_lossy(), written.is_ok());
        }
        Ok(results.into())
    }

    /// Writes one chunk of a file, given in Base64 and by default gzipped. A chunk of None makes a folder.
    ///
    /// The first chunk replaces the file in one step and sets its `mode`, a number. The others have append=True.
    ///
    /// CLI Example: `salt '*' cp.recv_chunked /etc/motd SGVsbG8K compressed=False`
    #[function("cp.recv_chunked", Changes)]
    fn recv_chunked(
        cx: &mut Context,
        dest: String,
        chunk: Value,
        #[default_to(false)] append: bool,
        #[default_to(true)] compressed: bool,
        mode: Option<u64>,
    ) -> Result<Value> {
        let dest = Path::new(&dest);
        let written = match chunk {
            Value::Null if dest.is_file() => Err(Error::Execution("Path exists and is a file".into())),
            Value::Null => fs_err::create_dir_all(dest).map_err(Error::from),
            chunk => write_chunk(dest, decode(chunk, compressed)?, append, mode),
        };
        cx.retcode = written.is_err().into();
        Ok(written.map_or_else(|error| error.into_text().into(), |()| true.into()))
    }
);

fn decode(chunk: Value, compressed: bool) -> Result<Vec<u8>> {
    let mut text = if let Value::Bytes(bytes) = chunk { bytes } else { chunk.to_string().into_bytes() };
    text.retain(|byte| !byte.is_ascii_whitespace());
    let bytes = STANDARD.decode(text).map_err(|_| Error::Invocation("chunk must be Base64".into()))?;
    if !compressed || bytes.is_empty() {
        return Ok(bytes);
    }
    let mut plain = Vec::new();
    match MultiGzDecoder::new(&*bytes).take(MAX_CHUNK_BYTES as u64 + 1).read_to_end(&mut plain) {
        Ok(..=MAX_CHUNK_BYTES) => Ok(plain),
        Ok(_) => Err(Error::Invocation(format!("a chunk may hold at most {MAX_CHUNK_BYTES} bytes"))),
        Err(error) => Err(Error::Invocation(format!("chunk must be gzipped: {error}"))),
    }
}

fn write_chunk(dest: &Path, bytes: Vec<u8>, append: bool, mode: Option<u64>) -> Result<()> {
    dest.parent().map(fs_err::create_dir_all).transpose()?;
    if append {
        let mut file = fs_err::OpenOptions::new().append(true).create(true).open(dest)?;
        return Ok(std::io::Write::write_all(&mut file, &bytes)?);
    }
    write(dest, &Content::Bytes(bytes), mode.map(|mode| (mode & 0o7777) as u32))
}
