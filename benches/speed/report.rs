//! The report: a Markdown table of runs as they end, and then one of targets.

use crate::measure::{Figures, Pair};

pub(crate) const LODESTATE: &str = "Lodestate";

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtMost(f64),
    AtLeast(f64),
}

pub(crate) struct Report {
    verdicts: Vec<String>,
}

impl Report {
    pub(crate) fn begin() -> Self {
        println!(
            "| Run | Tool | Seconds | Range | Requests | Peak MB |\n|---|---|--:|--:|--:|--:|"
        );
        Self {
            verdicts: Vec::new(),
        }
    }

    pub(crate) fn row(&self, run: &str, tool: &str, figures: Figures) -> Figures {
        let Figures {
            seconds,
            fastest,
            slowest,
            requests,
            megabytes,
        } = figures;
        let range = if fastest < slowest {
            format!("{fastest:.2}–{slowest:.2}")
        } else {
            "one run".into()
        };
        println!("| {run} | {tool} | {seconds:.3} | {range} | {requests} | {megabytes:.0} |");
        figures
    }

    /// Judges how many times as long the first of `runs` has taken as the second.
    pub(crate) fn compare(&mut self, what: &str, [one, other]: Pair, target: Target) {
        self.judge(what, one.seconds / other.seconds, target);
    }

    pub(crate) fn judge(&mut self, what: &str, figure: f64, target: Target) {
        let (words, bound, met) = match target {
            Target::AtMost(bound) => ("at most", bound, figure <= bound),
            Target::AtLeast(bound) => ("at least", bound, figure >= bound),
        };
        let verdict = if met { "met" } else { "**missed**" };
        self.verdicts.push(format!(
            "| {what} | {figure:.2} | {words} {bound} | {verdict} |"
        ));
    }

    pub(crate) fn end(self) {
        println!(
            "\n| Measure | Figure | Target | |\n|---|--:|---|---|\n{}",
            self.verdicts.join("\n")
        );
    }
}
