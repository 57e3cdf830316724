//! Reads and writes parts of a file in place.

use std::io::{Read, Seek, SeekFrom, Write};

use brine_value::Value;

use super::outcome::refuse;
use super::path::Name;
use crate::error::Result;
use crate::function::{Context, functions};

functions!(
    /// Gives up to `size` bytes of a file, from `offset` on.
    ///
    /// CLI Example: `salt '*' file.seek_read /var/log/syslog 4096 0`
    #[function("file.seek_read", Reads)]
    fn seek_read(cx: &mut Context, path: Name, size: u64, offset: u64) -> Result<Value> {
        let (mut file, mut bytes) = (fs_err::File::open(&*path)?, Vec::new());
        file.seek(SeekFrom::Start(offset))?;
        if file.take(size.min(cx.max_output_bytes as u64 + 1)).read_to_end(&mut bytes)? > cx.max_output_bytes
        {
            refuse!("size is above the {} bytes that a job may return", cx.max_output_bytes);
        }
        Ok(Value::Bytes(bytes))
    }

    /// Overwrites a file with `data` from `offset` on, and gives the number of bytes.
    ///
    /// CLI Example: `salt '*' file.seek_write /srv/disk.img 'label' 4096`
    #[function("file.seek_write", Changes)]
    fn seek_write(_: &mut Context, path: Name, data: Value, offset: u64) -> Result<usize> {
        let bytes = match data {
            Value::Bytes(bytes) => bytes,
            text => text.to_string().into_bytes(),
        };
        let mut file = fs_err::OpenOptions::new().write(true).open(&*path)?;
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(&bytes)?;
        file.sync_all()?;
        Ok(bytes.len())
    }

    /// Cuts a file to `length` bytes, or pads it with zeros.
    ///
    /// CLI Example: `salt '*' file.truncate /var/log/app.log 0`
    #[function("file.truncate", Changes)]
    fn truncate(_: &mut Context, path: Name, length: u64) -> Result<Value> {
        fs_err::OpenOptions::new().read(true).write(true).open(&*path)?.set_len(length)?;
        Ok(Value::Null)
    }
);
