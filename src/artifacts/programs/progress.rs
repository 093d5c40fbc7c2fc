//! Download progress on standard error: bars on a terminal, plain lines elsewhere.

use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};

#[derive(Default)]
pub(super) struct Display(MultiProgress);

pub(super) struct Bar(ProgressBar);

impl Display {
    pub(super) fn add(&self, name: &str, size: u64) -> Bar {
        let style = ProgressStyle::with_template("{prefix:38} [{bar:20}] {total_bytes:>10} {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("=> ");
        let bar = self.0.add(ProgressBar::new(size).with_style(style).with_prefix(name.to_owned()));
        if bar.is_hidden() {
            eprintln!("Downloading {name} ({})", HumanBytes(size));
        }
        Bar(bar)
    }
}

impl Bar {
    pub(super) fn reached(&self, bytes: u64) {
        self.0.set_position(bytes);
    }

    pub(super) fn unpacking(&self) {
        self.0.set_message("unpacking");
    }

    pub(super) fn done(&self) {
        self.0.finish_with_message("verified");
        if self.0.is_hidden() {
            eprintln!("Verified {}", self.0.prefix());
        }
    }
}
