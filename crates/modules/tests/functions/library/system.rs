//! The host's own settings, and the parts of `file` and `service` that need a host.

mod files;
mod hosts;
mod machine;
mod mounts;
mod services;

/// Lines that are no entry of ours, with every kind of ending and some bytes that are not UTF-8.
fn strange_lines(seed: u64, pieces: &[&str]) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let common: [&[u8]; 8] = [b" ", b"\t", b"\n", b"\n", b"\r\n", b"#", b"\xe9", b"\\"];
    let all: Vec<_> = pieces.iter().map(|piece| piece.as_bytes()).chain(common).collect();
    (0..random.usize(..40)).flat_map(|_| all[random.usize(..all.len())]).copied().collect()
}

/// What adding a line and removing it leaves of a file.
fn ended(file: &[u8]) -> Vec<u8> {
    [file, if file.is_empty() || file.ends_with(b"\n") { b"" } else { b"\n" }].concat()
}
