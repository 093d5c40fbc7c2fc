//! Tests of what others rely on: the released interface, the reference that describes it, and the order of the modules.

mod breaks;
mod interface;
mod layers;
mod reference;

use std::path::{Path, PathBuf};

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Holds a committed file to what the code says. `make generated` rewrites it instead.
#[track_caller]
fn assert_current(path: &str, expected: &str) {
    if std::env::var_os("MOORAGE_TEST_GENERATE").is_some() {
        std::fs::write(in_checkout(path), expected).unwrap();
    }
    let committed = std::fs::read_to_string(in_checkout(path)).unwrap_or_default();
    assert!(committed == expected, "{path} is out of date; run `make generated`");
}
