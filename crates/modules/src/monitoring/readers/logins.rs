//! Who is logged in, as utmp(5) has it.

use std::io::{self, ErrorKind};

/// glibc keeps 32-bit times where 32-bit programs may share the file.
const HAS_WIDE_TIMES: bool =
    cfg!(any(target_arch = "aarch64", target_arch = "s390x", target_arch = "loongarch64"));
const RECORD_BYTES: usize = if HAS_WIDE_TIMES { 400 } else { 384 };
const USER_PROCESS: i16 = 7;

pub struct Login {
    pub user: String,
    pub terminal: String,
    pub host: String,
    pub pid: i32,
    /// In seconds since 1970.
    pub started: i64,
}

pub fn logins() -> io::Result<Vec<Login>> {
    match fs_err::read("/var/run/utmp") {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        bytes => Ok(bytes?.as_chunks().0.iter().filter_map(parse).collect()),
    }
}

fn parse(record: &[u8; RECORD_BYTES]) -> Option<Login> {
    let text =
        |field: &[u8]| Some(String::from_utf8_lossy(field.split(|byte| *byte == 0).next()?).into_owned());
    let started = if HAS_WIDE_TIMES {
        i64::from_ne_bytes(*record[344..].first_chunk()?)
    } else {
        u32::from_ne_bytes(*record[340..].first_chunk()?).into()
    };
    (i16::from_ne_bytes(*record.first_chunk()?) == USER_PROCESS).then_some(Login {
        pid: i32::from_ne_bytes(*record[4..].first_chunk()?),
        terminal: text(&record[8..40])?,
        user: text(&record[44..76])?,
        host: text(&record[76..332])?,
        started,
    })
}
