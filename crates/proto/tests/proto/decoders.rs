//! No input makes a decoder panic, overflow the stack, or allocate what a length merely claims.

use std::io::ErrorKind;

use brine_proto::frame::{self, HEADER_BYTES, Header};
use brine_proto::keys::{Application, KeyRecord};
use brine_proto::local::{self, Request, Response};
use brine_proto::record::{self, IssuedJob, JournalEntry, KnownMember};
use brine_proto::wire::{Down, Up};
use brine_proto::{Call, Return, codec, files};
use bytes::Bytes;

use crate::samples;

/// Says whether any decoder took the bytes.
fn decode_as_everything(bytes: &[u8]) -> bool {
    let down = codec::unpack::<Down>(bytes);
    if let Ok(Down::Order { parcel, .. } | Down::Dispatch { parcel, .. }) = &down {
        let _ = parcel.open().map(|job| (job.jid.to_string(), job.jid.start_time(), job.arguments_value()));
    }
    Return { retcode: 0, data: Bytes::copy_from_slice(bytes) }.value();
    [
        down.is_ok(),
        codec::unpack::<Up>(bytes).is_ok(),
        codec::unpack::<Application>(bytes).is_ok(),
        codec::unpack::<files::Query>(bytes).is_ok(),
        codec::unpack::<files::Answer>(bytes).is_ok(),
        codec::unpack::<IssuedJob>(bytes).is_ok(),
        codec::unpack::<JournalEntry>(bytes).is_ok(),
        codec::unpack::<KeyRecord>(bytes).is_ok(),
        codec::unpack::<Request>(bytes).is_ok(),
        frame::decode::<Up>(bytes).is_ok(),
        record::decode::<KnownMember>(bytes).is_ok(),
        local::receive(&mut &bytes[..]).is_ok(),
    ]
    .contains(&true)
}

fn valid_inputs() -> Vec<Vec<u8>> {
    let mut all =
        vec![codec::pack(&Request::Run(samples::call())), local::encode(&Response::Token("t".into()))];
    all.extend(samples::ups().iter().flat_map(|up| [codec::pack(up), frame::encode(up, 0)]));
    all.extend(samples::downs().iter().map(codec::pack));
    all.extend(samples::applications().iter().map(codec::pack));
    all.extend(samples::queries().iter().map(codec::pack));
    all.extend(samples::answers().iter().map(codec::pack));
    all.extend(samples::issued_jobs().iter().map(codec::pack));
    all.extend(samples::journal_entries().iter().map(codec::pack));
    all.extend(samples::key_records().iter().map(codec::pack));
    all.extend(samples::known_members().iter().map(record::encode));
    all
}

#[test]
fn mutated_and_random_input_never_panics() {
    let inputs = valid_inputs();
    assert!(inputs.iter().all(|bytes| decode_as_everything(bytes)));
    for seed in 0..20_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut bytes = rng.choice(&inputs).unwrap().clone();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..bytes.len());
            match rng.u8(..6) {
                0 => bytes.truncate(at + 1),
                1 => bytes.insert(at, rng.u8(..)),
                2 => rng.fill(&mut bytes),
                // A marker with a wide length or number, all ones.
                3 => drop(bytes.splice(at..=at, [rng.u8(0xc4..=0xdf)].into_iter().chain([0xff; 8]))),
                _ => bytes[at] = rng.u8(..),
            }
        }
        assert!(std::panic::catch_unwind(|| decode_as_everything(&bytes)).is_ok(), "seed {seed}");
    }
}

#[test]
fn a_message_cut_short_is_refused() {
    for bytes in samples::ups().iter().flat_map(|up| [frame::encode(up, 0), frame::encode(up, usize::MAX)]) {
        assert!((0..bytes.len()).all(|length| frame::decode::<Up>(&bytes[..length]).is_err()));
    }
}

#[test]
fn deep_nesting_is_refused() {
    // In an argument, and in a field of a struct that nobody reads.
    for (start, level) in
        [(&b"\x93\xa1f"[..], &b"\x91"[..]), (b"\x81\xa1?", b"\x91"), (b"\x81\xa1?", b"\x81\x00")]
    {
        let bytes = [start, &level.repeat(1_000_000), b"\xc0\x80"].concat();
        assert!(codec::unpack::<Call>(&bytes).is_err());
    }
    let bytes = [&b"\x93\xa1f\x91"[..], &b"\x91".repeat(brine_value::MAX_DEPTH), b"\xc0\x80"].concat();
    assert!(codec::unpack::<Call>(&bytes).is_ok());
}

#[test]
fn huge_declared_lengths_are_refused() {
    for marker in [0xc6, 0xc9, 0xdb, 0xdd, 0xdf] {
        for variant in b'1'..=b'8' {
            assert!(!decode_as_everything(&[0x81, 0xa1, variant, marker, 0xff, 0xff, 0xff, 0xff]));
        }
    }
    assert_eq!(local::receive(&mut &[0xff; 9][..]).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    assert!(Header::parse([0, 0, 0, 9, 0, 0, 0, 8], 100).is_err());
    assert!(Header::parse([0, 0, 0, 100, 0, 0, 0, 100], 100).is_ok());
    assert!(Header::parse([0, 0, 0, 1, 0, 0, 0, 101], 100).is_err());
}

#[test]
fn a_compression_bomb_is_refused_whatever_its_header_says() {
    let bomb = frame::encode(&Up::Grains(vec![0; 32 << 20].into()), 0);
    let (&(mut header), body) = bomb.split_first_chunk::<HEADER_BYTES>().unwrap();
    assert!(Header::parse(header, 1 << 20).unwrap_err().to_string().contains("above the limit"));
    header[4..].copy_from_slice(&(1u32 << 20).to_be_bytes());
    let error = Header::parse(header, 1 << 20).unwrap().decode::<Up>(body).unwrap_err();
    assert!(error.to_string().contains("bad compressed data"));
}

#[test]
fn an_error_is_safe_to_log() {
    let text = codec::unpack::<Up>(&codec::pack(&"\x1b[2J\n".repeat(1000))).unwrap_err().to_string();
    assert!(text.len() < 300 && !text.contains(char::is_control), "{text}");
}
