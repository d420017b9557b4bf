//! What a run did: how each instance fared, then where to find it.

use std::time::Duration;

use anstyle::Style;
use lodestate_engine::{Action, Outcome, PlanView, Report};

use super::plan::{look, totals};
use crate::text::{self, Text, count};

const LABEL: usize = 11;
/// More names than this are counted instead.
const MOST_NAMES: usize = 12;

pub(crate) fn summary(plan: &PlanView, report: &Report, time: Duration) -> Text {
    let mut text = Text::default();
    let has_begun =
        !report.instances.is_empty() || !report.changes.is_empty() || report.error.is_none();
    let eventful = plan.has_changes
        || report
            .instances
            .iter()
            .any(|it| it.outcome != Outcome::Unchanged);
    if has_begun && eventful {
        text.end();
        headline(&mut text, plan, report, time);
        outcomes(&mut text, report);
    }
    for warning in report
        .warnings
        .iter()
        .filter(|warning| !plan.warnings.contains(warning))
    {
        text.append(Text::labelled(text::CAREFUL, "warning", warning));
    }
    if !plan.destroy {
        surfaces(&mut text, report);
    }
    text
}

fn headline(text: &mut Text, plan: &PlanView, report: &Report, time: Duration) {
    let ended = if report.is_interrupted() {
        "was interrupted"
    } else {
        "failed"
    };
    let (style, words) = match (report.succeeded(), plan.destroy) {
        (true, false) if let Some(number) = plan.rolls_back_to => (
            text::GOOD,
            format!("Rolled {} back to revision {number} in", plan.project),
        ),
        (false, false) if plan.rolls_back_to.is_some() => (
            text::BAD,
            format!("Rolling {} back {ended} after", plan.project),
        ),
        (true, false) => (text::GOOD, format!("Applied {} in", plan.project)),
        (true, true) if only_keeps(report) => (
            text::CAREFUL,
            format!("Destroyed nothing of {} in", plan.project),
        ),
        (true, true) if !plan.targets.is_empty() => {
            (text::GOOD, format!("Destroyed part of {} in", plan.project))
        }
        (true, true) => (text::GOOD, format!("Destroyed {} in", plan.project)),
        (false, false) => (
            text::BAD,
            format!("Applying {} {ended} after", plan.project),
        ),
        (false, true) => (
            text::BAD,
            format!("Destroying {} {ended} after", plan.project),
        ),
    };
    text.add(style, format!("{words} {}", text::elapsed(time)));
    if !report.changes.is_empty() {
        text.add(text::PLAIN, ": ");
        totals(text, &report.changes, |number, look| {
            format!("{number} {}", look.done)
        });
    }
    text.line(text::PLAIN, ".");
}

fn only_keeps(report: &Report) -> bool {
    let mut actions = report.changes.iter().map(|it| it.action);
    !report.changes.is_empty() && actions.all(|it| matches!(it, Action::Keep | Action::Retire))
}

fn outcomes(text: &mut Text, report: &Report) {
    let mut row = |style: Style, label: &str, words: &str| {
        text.indent(2)
            .add(style, format!("{label:LABEL$}"))
            .hanging(LABEL + 4, text::PLAIN, words);
    };
    for (outcome, style, label) in [
        (Outcome::Ready, text::GREEN, "ready"),
        (Outcome::Applied, text::GREEN, "applied"),
        (Outcome::Removed, text::GREEN, "removed"),
        (Outcome::Unchanged, text::DIM, "unchanged"),
    ] {
        let instances = report
            .instances
            .iter()
            .filter(|instance| instance.outcome == outcome);
        let names: Vec<_> = instances.map(|instance| instance.name.as_str()).collect();
        match names.len() {
            0 => {}
            1..=MOST_NAMES => row(style, label, &names.join(", ")),
            many => row(style, label, &count(many, "instance")),
        }
    }
    let mut kept = Vec::from_iter(
        report
            .changes
            .iter()
            .filter(|change| matches!(change.action, Action::Keep | Action::Retire)),
    );
    kept.sort_by_key(|change| (change.action == Action::Retire, &change.object));
    for change in &kept {
        let alike = || {
            kept.iter()
                .filter(|it| it.action == change.action && it.notes == change.notes)
        };
        let what = match alike().count() {
            ..=MOST_NAMES => change.object.clone(),
            many if alike()
                .next()
                .is_some_and(|first| std::ptr::eq(*first, *change)) =>
            {
                count(many, "object")
            }
            _ => continue,
        };
        let words = [&[what], &change.notes[..]].concat().join(": ");
        row(text::CYAN, look(change.action).done, &words);
    }
    for instance in &report.instances {
        if let Outcome::Skipped { reason } = &instance.outcome {
            row(
                text::CAREFUL,
                "skipped",
                &format!("{}: {reason}", instance.name),
            );
        }
    }
    for instance in &report.instances {
        if let Outcome::Failed { reason, .. } = &instance.outcome {
            row(text::BAD, "failed", &format!("{}: {reason}", instance.name));
        }
    }
}

fn surfaces(text: &mut Text, report: &Report) {
    let standing = || {
        let stands = |outcome: &Outcome| {
            matches!(
                outcome,
                Outcome::Ready | Outcome::Applied | Outcome::Unchanged
            )
        };
        report
            .instances
            .iter()
            .filter(move |instance| stands(&instance.outcome))
    };
    let reachable: Vec<_> = standing()
        .filter(|instance| !instance.surface.urls.is_empty())
        .collect();
    let width = text::widest(reachable.iter().map(|instance| &instance.name));
    if !reachable.is_empty() {
        text.end().line(text::BOLD, "URLs");
    }
    for instance in reachable {
        text.indent(2)
            .add(text::PLAIN, format!("{:width$}  ", instance.name));
        text.hanging(width + 4, text::CYAN, &instance.surface.urls.join("\n"));
    }
    for instance in standing().filter(|instance| instance.outcome != Outcome::Unchanged) {
        if let Some(notes) = instance
            .surface
            .notes
            .as_deref()
            .filter(|notes| !notes.trim().is_empty())
        {
            text.end()
                .line(text::BOLD, format!("Notes from {}", instance.name));
            text.indent(2).hanging(2, text::PLAIN, notes.trim());
        }
    }
}
