#![no_main]

#[path = "../tests/classic/decoders.rs"]
mod decoders;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| decoders::exercise(bytes));
