//! OpenPGP public keys, as bytes and as the text of RFC 4880. Apt tells the two apart by a file's extension.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
/// The first byte of a public key's packet, in each of its formats.
const PUBLIC_KEY_TAGS: [u8; 4] = [0x98, 0x99, 0x9a, 0xc6];
const BYTES_PER_LINE: usize = 48;

/// The bytes of keys in either form. `None` for anything else, such as a web server's error page.
pub fn to_binary(keys: &[u8]) -> Option<Vec<u8>> {
    let is_key = |bytes: &[u8]| bytes.first().is_some_and(|tag| PUBLIC_KEY_TAGS.contains(tag));
    if is_key(keys) {
        return Some(keys.to_vec());
    }
    let mut binary = Vec::new();
    for block in String::from_utf8_lossy(keys).split(BEGIN).skip(1) {
        // Neither a header nor the checksum.
        let lines = block
            .split_once(END)?
            .0
            .lines()
            .map(str::trim)
            .filter(|it| !it.contains(':') && !it.starts_with('='));
        binary.extend(STANDARD.decode(lines.collect::<String>()).ok().filter(|bytes| is_key(bytes))?);
    }
    Some(binary).filter(|binary| !binary.is_empty())
}

pub fn to_text(binary: &[u8]) -> Vec<u8> {
    let lines: String = binary.chunks(BYTES_PER_LINE).map(|chunk| STANDARD.encode(chunk) + "\n").collect();
    format!("{BEGIN}\n\n{lines}={}\n{END}\n", STANDARD.encode(&crc24(binary).to_be_bytes()[1..])).into_bytes()
}

fn crc24(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| if crc & 0x80_0000 == 0 { crc << 1 } else { (crc << 1) ^ 0x186_4cfb };
    bytes.iter().fold(0xb7_04ce, |crc, byte| (0..8).fold(crc ^ (u32::from(*byte) << 16), shift))
}
