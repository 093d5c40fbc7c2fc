#![no_main]
libfuzzer_sys::fuzz_target!(|input: &[u8]| moorage::fuzzing::git_references(input));
