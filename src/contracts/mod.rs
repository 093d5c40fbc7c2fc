//! Tests of the repository as a whole. `interface` and `breaks` keep the released interface from breaking, `reference`
//! and `manual` keep the docs true, `layers` checks the imports between modules, and `dry_run` checks that every change
//! can be previewed.

mod breaks;
mod dry_run;
mod interface;
mod layers;
mod manual;
mod reference;

use std::path::{Path, PathBuf};

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Asserts that a committed file has the expected content. Under `make generated`, rewrites the file instead.
#[track_caller]
fn assert_current(path: &str, expected: &str) {
    if std::env::var_os("MOORAGE_TEST_GENERATE").is_some() {
        std::fs::write(in_checkout(path), expected).unwrap();
    }
    let committed = std::fs::read_to_string(in_checkout(path)).unwrap_or_default();
    assert!(committed == expected, "{path} is out of date; run `make generated`");
}
