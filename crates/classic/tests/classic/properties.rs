use brine_classic::packed::Packed;
use brine_classic::parse;
use brine_classic::seal::SealKey;
use brine_classic::zmtp;
use brine_value::{Map, Value, map, msgpack};
use fastrand::Rng;

use crate::decoders::exercise;

fn any_value(random: &mut Rng, depth: u32) -> Value {
    let length = [0, 1, 15, 16, 31, 32, 255, 256][random.usize(..8)];
    match random.u8(..if depth == 0 { 6 } else { 8 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => (random.i64(..) >> random.u32(..64)).into(),
        3 => random.f64().into(),
        4 => "é".repeat(length).into(),
        5 => Value::Bytes(vec![0xff; length + 1]),
        6 => (0..length % 17).map(|_| any_value(random, depth - 1)).collect(),
        _ => Map::from_iter((0..length % 17).map(|_| (any_value(random, 0), any_value(random, depth - 1))))
            .into(),
    }
}

/// As a minion packs: bytes go as text.
fn pack_old(value: &Value, out: &mut Vec<u8>) {
    let mut head =
        |marker: u8, count: usize| out.extend([marker].into_iter().chain((count as u32).to_be_bytes()));
    match value {
        Value::Bytes(bytes) => {
            head(0xdb, bytes.len());
            out.extend(bytes);
        }
        Value::List(items) => {
            head(0xdd, items.len());
            items.iter().for_each(|item| pack_old(item, out));
        }
        Value::Map(map) => {
            head(0xdf, map.len());
            map.iter().flat_map(|(key, value)| [key, value]).for_each(|item| pack_old(item, out));
        }
        other => out.extend(msgpack::pack(other)),
    }
}

#[test]
fn what_a_minion_packs_is_read_back_whole() {
    for seed in 0..500 {
        let (value, mut bytes) = (any_value(&mut Rng::with_seed(seed), 2), Vec::new());
        pack_old(&value, &mut bytes);
        let packed = Packed::new(&bytes).unwrap();
        assert_eq!(msgpack::unpack(&packed.to_modern()).unwrap(), value, "seed {seed}");
        assert_eq!((packed.int(), packed.text()), (value.as_int(), value.as_str()), "seed {seed}");
        assert!(Packed::new(&bytes[..bytes.len() - 1]).is_none(), "seed {seed}");
    }
}

#[test]
fn damaged_messages_never_panic() {
    let load = map! {
        "cmd" => "_return", "id" => "m", "nonce" => "n".repeat(32), "ts" => 1, "tok" => "t", "fun" => "a.b",
        "fun_args" => vec![map! { "__kwarg__" => true, "a" => 1 }], "return" => vec![1.5], "retcode" => 2, "tag" => "a/b",
    };
    let sealed = map! { "enc" => "aes", "version" => 3, "id" => "m", "load" => Value::Bytes(vec![0xff; 64]) };
    let sign_in = map! { "enc" => "clear", "version" => 3, "load" => map! { "cmd" => "_auth" } };
    let mut samples: Vec<_> = [load, sealed, sign_in].iter().map(msgpack::pack).collect();
    let mut stream = b"\xff\0\0\0\0\0\0\0\x01\x7f\x03\x01NULL".to_vec();
    stream.resize(64, 0);
    stream.extend(b"\x04\x19\x05READY\x0bSocket-Type\0\0\0\x03REQ\x04\x07\x04PING\0\0");
    samples.iter().for_each(|sample| stream.extend(zmtp::message(&[b""], sample)));
    samples.extend([stream, include_bytes!("fixtures/minion.pub").to_vec(), vec![0x91; 100_000]]);
    for seed in 0..6000 {
        let mut random = Rng::with_seed(seed);
        let mut bytes = samples[random.usize(..samples.len() - usize::from(seed > 50))].clone();
        for _ in 0..random.u8(..4) {
            let place = random.usize(..bytes.len());
            match random.u8(..4) {
                0 => bytes.insert(place, random.u8(0xc0..)),
                1 => bytes.truncate(place + 1),
                _ => bytes[place] = random.u8(..),
            }
        }
        exercise(&bytes);
    }
}

#[test]
fn a_job_of_several_functions_fails_if_any_does() {
    let retcode = |fields: Map| {
        parse::result(&Packed::new(&msgpack::pack(&fields)).unwrap().fields().unwrap(), 99).retcode
    };
    assert_eq!(retcode(map! { "retcode" => map! { "a" => 0, "b" => 3 } }), 3);
    assert_eq!(retcode(map! { "retcode" => vec![0, 0], "success" => vec![true, false] }), 1);
    assert_eq!(retcode(map! { "retcode" => 0, "success" => true }), 0);
    assert_eq!(retcode(map! { "retcode" => 0, "return" => "x".repeat(100) }), 1);
}

#[test]
fn a_date_becomes_text() {
    let packed = [&b"\xc7\x18\x4e"[..], b"20200102T03:04:05.000006"].concat();
    let value = msgpack::unpack(&Packed::new(&packed).unwrap().to_modern()).unwrap();
    assert_eq!(value, "2020-01-02T03:04:05.000006".into());
}

#[test]
fn a_box_of_salts_opens_unless_any_bit_is_changed() {
    let key = SealKey(std::array::from_fn(|index| index as u8));
    let sealed = hex::decode(
        "a0a1a2a3a4a5a6a7a8a9aaabacadaeaf1beb77c00ff5e35907bfa394ecd2d82a\
         120979d97948c1b0c013e6417bcf77e0caead54f636298ec69ae013d3b616cb5",
    )
    .unwrap();
    assert_eq!(key.open(&sealed).unwrap(), b"\x81\xa1a\x01");
    for bit in 0..sealed.len() * 8 {
        let mut changed = sealed.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(key.open(&changed), None);
    }
}
