use std::io::{self, Read};

use aws_lc_rs::digest::{Context, SHA256};
use brine_proto::files::ContentId;

/// Reads to the end, and gives the hash and the length.
pub fn content_of(mut input: impl Read) -> io::Result<(ContentId, u64)> {
    let (mut hash, mut buffer, mut size) = (Context::new(&SHA256), [0; 32 << 10], 0);
    loop {
        match input.read(&mut buffer) {
            Ok(0) => {
                return Ok((
                    ContentId(hash.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")),
                    size,
                ));
            }
            Ok(count) => {
                hash.update(&buffer[..count]);
                size += count as u64;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
