//! Lodestate beside bare applies, kubectl, Helm and Helmfile. `docs/performance.md` says
//! how to run it.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a panic is how it fails"
)]
#![allow(clippy::print_stdout, reason = "its output is the report")]

mod apps;
mod delay;
mod growth;
mod measure;
mod plane;
mod releases;
mod report;
mod scenarios;
mod tools;

use self::{report::Report, scenarios::SCENARIOS};

fn main() {
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this too, without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return;
    }
    let known = SCENARIOS.map(|(name, _)| name);
    for name in &names {
        assert!(
            known.contains(&name.as_str()),
            "there is no scenario `{name}`: choose from {known:?}"
        );
    }
    let mut report = Report::begin();
    for (name, scenario) in SCENARIOS {
        if names.is_empty() || names.iter().any(|chosen| chosen == name) {
            scenario(&mut report);
        }
    }
    report.end();
}
