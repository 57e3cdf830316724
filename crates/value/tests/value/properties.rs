//! Seeded random input: what is written reads back, and nothing panics.

use brine_value::{Value, args, json, text, yaml};
use fastrand::Rng;

const PIECES: &[&str] = &[
    "a",
    "long word ",
    "0",
    "1",
    "0x",
    "e+",
    "_",
    ".",
    "-",
    "- ",
    ":",
    ": ",
    "? ",
    ",",
    "[",
    "]",
    "{",
    "}",
    "&a ",
    "*a",
    "<<",
    "=",
    "!",
    "!!int ",
    "!!float ",
    "!!binary ",
    "|",
    ">",
    "'",
    "\"",
    "\\",
    "#",
    "%",
    " ",
    "  ",
    "\n",
    "\r",
    "\t",
    "---",
    "no",
    "~",
    "é",
    "🧂",
    "\u{a0}",
    "\u{85}",
    "\u{2028}",
    "\u{feff}",
    "\0",
];

fn random_text(rng: &mut Rng) -> String {
    let most = if rng.bool() { 4 } else { 30 };
    (0..rng.usize(..most)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
}

fn random_value(rng: &mut Rng, depth: usize) -> Value {
    match rng.u8(..if depth == 0 { 5 } else { 9 }) {
        0 => rng.bool().then(|| rng.bool()).into(),
        1 => rng.i64(..).into(),
        2 => Some(f64::from_bits(rng.u64(..))).filter(|number| number.is_finite()).into(),
        3 | 4 => random_text(rng).into(),
        5 | 6 => (0..rng.u8(..4)).map(|_| random_value(rng, depth - 1)).collect(),
        _ => Value::Map((0..rng.u8(..4)).map(|_| (random_text(rng), random_value(rng, depth - 1))).collect()),
    }
}

#[test]
fn what_is_written_reads_back() {
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let value = random_value(rng, 3);
        let text = yaml::dump(&value, &yaml::Style { flow: rng.bool(), indent: rng.usize(..6) });
        assert_eq!(yaml::load(&text).as_ref(), Ok(&value), "seed {seed}: {text:?}");
        let style =
            json::Style { indent: rng.bool().then_some(2), sort_keys: rng.bool(), ensure_ascii: rng.bool() };
        assert_eq!(json::parse(&json::dump(&value, &style)).unwrap(), value, "seed {seed}");
    }
}

#[test]
fn any_text_gives_a_value_or_an_error() {
    for seed in 0..10_000 {
        let rng = &mut Rng::with_seed(seed);
        let text = random_text(rng);
        let loaded = yaml::load(&text);
        assert_eq!(yaml::load_located(&text).map(|(value, _)| value), loaded, "seed {seed}");
        if loaded.is_err() {
            assert_eq!(args::yamlify(&text).as_str(), Some(&*text), "seed {seed}");
        }
        if let Ok(decoded) = text::decode(&text.as_bytes()[..rng.usize(..=text.len())]) {
            assert!(!decoded.contains(['\r', '\0']), "seed {seed}");
        }
    }
}

#[test]
fn json_keeps_integers_as_long_as_a_job_id_among_any_other_values() {
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let long = Value::Int(rng.i128(..) >> rng.u32(..70));
        let value =
            Value::List(vec![random_value(rng, 2), long.clone(), 1e30.into(), long.to_string().into(), long]);
        assert_eq!(json::parse(&json::dump(&value, &Default::default())).unwrap(), value, "seed {seed}");
    }
}
