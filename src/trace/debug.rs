//! `--debug`: a line on stderr for each request and decision.

use std::io;

use lodestate_model::Masker;
use tracing_subscriber::{Layer, Registry, fmt};

use crate::{
    output::Output,
    text::{self, Text},
};

pub(super) fn layer(output: Output, masker: Masker) -> impl Layer<Registry> {
    let line = move || Line {
        output: output.clone(),
        masker: masker.clone(),
        bytes: Vec::new(),
    };
    fmt::layer()
        .with_timer(fmt::time::uptime())
        .with_target(false)
        .with_writer(line)
}

/// One event. It is masked as a whole, also under `--show-secrets`, since traces get
/// pasted into bug reports.
struct Line {
    output: Output,
    masker: Masker,
    bytes: Vec<u8>,
}

impl io::Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let line = self
            .masker
            .text(String::from_utf8_lossy(&self.bytes).trim());
        self.output.say(Text::of(text::DIM, line));
    }
}
