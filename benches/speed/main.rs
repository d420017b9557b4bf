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
mod baseline;
mod delay;
mod measure;
mod plane;
mod report;
mod scenarios;
mod tools;

use self::{baseline::Comparison, report::Report, scenarios::SCENARIOS};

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
    let baseline = std::env::var_os("LODESTATE_BENCH_BASELINE");
    let baseline =
        baseline.map(|path| std::fs::canonicalize(path).expect("the baseline must exist"));
    let mut report = Report::begin();
    for (name, scenario) in SCENARIOS {
        if names.is_empty() || names.iter().any(|chosen| chosen == name) {
            match &baseline {
                Some(baseline) => Comparison {
                    report: &mut report,
                    baseline,
                }
                .run(name),
                None => scenario(&mut report),
            }
        }
    }
    report.end();
}
