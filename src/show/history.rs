//! A project's revisions as a table, and one of them in full.

use jiff::tz::TimeZone;
use lodestate_engine::{Command, Revision, RevisionDetails, RunOutcome};

use super::{
    plan::{self, look},
    table::{self, Cell},
};
use crate::text::{self, Text};

/// In the table, the vars and the message are each cut to this many characters.
const WIDEST: usize = 60;
const LABEL: usize = 9;

pub(crate) fn table(project: &str, revisions: &[Revision]) -> Text {
    if revisions.is_empty() {
        return Text::of(
            text::PLAIN,
            format!("{project} has no revision yet: an apply with changes makes one."),
        );
    }
    let row = |revision: &Revision| {
        [
            (text::BOLD, revision.revision.to_string()),
            (text::PLAIN, time(revision, "%F %R")),
            (text::PLAIN, run(revision)),
            outcome(revision.outcome),
            (text::PLAIN, counts(revision)),
            (text::PLAIN, revision.actor.clone()),
            (text::PLAIN, commit(revision, 7)),
            (text::PLAIN, cut(&vars(revision).join(" "))),
            (
                text::PLAIN,
                cut(revision.message.as_deref().unwrap_or_default()),
            ),
        ]
    };
    let headings = [
        "REVISION", "TIME", "RUN", "OUTCOME", "CHANGES", "ACTOR", "COMMIT", "VARS", "MESSAGE",
    ];
    table::table(headings, &Vec::from_iter(revisions.iter().map(row)))
}

pub(crate) fn details(details: &RevisionDetails, verbose: bool) -> Text {
    let revision = &details.summary;
    let (style, word) = outcome(revision.outcome);
    let mut text = Text::default();
    text.add(text::BOLD, format!("Revision {}", revision.revision))
        .add(text::PLAIN, format!(": {}, ", run(revision)))
        .line(style, word);
    for (label, words) in [
        ("time", time(revision, "%F %T %Z")),
        ("actor", revision.actor.clone()),
        ("commit", commit(revision, usize::MAX)),
        ("vars", vars(revision).join("\n")),
        ("message", revision.message.clone().unwrap_or_default()),
    ] {
        if !words.is_empty() {
            text.indent(2).add(text::DIM, format!("{label:LABEL$}"));
            text.hanging(LABEL + 2, text::PLAIN, &words);
        }
    }
    text.end();
    if revision.outcome == RunOutcome::Unfinished {
        text.line(
            text::CAREFUL,
            "It is under way, or was killed. This is what it planned:",
        )
        .end();
    }
    plan::changes(&mut text, &details.changes, false, |_| true, verbose);
    if !details.not_reached.is_empty() {
        text.line(text::CAREFUL, "Planned, and not done:").end();
        plan::changes(&mut text, &details.not_reached, false, |_| verbose, verbose);
    }
    for failure in &details.failures {
        text.append(Text::labelled(text::BAD, "failed", failure));
    }
    text
}

pub(super) fn outcome(outcome: RunOutcome) -> Cell {
    let (style, word) = match outcome {
        RunOutcome::Succeeded => (text::GREEN, "succeeded"),
        RunOutcome::Recovered => (text::GREEN, "recovered"),
        RunOutcome::Failed => (text::BAD, "failed"),
        RunOutcome::Interrupted => (text::YELLOW, "interrupted"),
        _ => (text::YELLOW, "unfinished"),
    };
    (style, word.to_owned())
}

pub(super) fn command(command: Command) -> &'static str {
    match command {
        Command::Rollback => "rollback",
        Command::Destroy => "destroy",
        _ => "apply",
    }
}

fn run(revision: &Revision) -> String {
    let mut words = command(revision.command).to_owned();
    if !revision.targets.is_empty() {
        words += &format!(" of {}", revision.targets.join(", "));
    }
    words.extend(
        revision
            .rolled_back_to
            .map(|number| format!(" to {number}")),
    );
    words
}

fn time(revision: &Revision, format: &str) -> String {
    revision
        .time
        .to_zoned(TimeZone::system())
        .strftime(format)
        .to_string()
}

/// Such as `+2 ~1`.
fn counts(revision: &Revision) -> String {
    let mut by_sign = indexmap::IndexMap::<_, usize>::new();
    for (action, count) in &revision.counts {
        *by_sign.entry(look(*action).sign).or_default() += count;
    }
    Vec::from_iter(by_sign.iter().map(|(sign, count)| format!("{sign}{count}"))).join(" ")
}

fn commit(revision: &Revision, digits: usize) -> String {
    let commit = revision
        .commit
        .iter()
        .flat_map(|it| it.chars().take(digits));
    let dirty = if revision.is_dirty { "-dirty" } else { "" };
    String::from_iter(commit) + dirty
}

fn vars(revision: &Revision) -> Vec<String> {
    let vars = revision.vars.iter();
    vars.map(|(name, value)| format!("{name}={value}"))
        .collect()
}

fn cut(words: &str) -> String {
    match words.char_indices().nth(WIDEST) {
        Some((at, _)) => format!("{}…", &words[..at]),
        None => words.to_owned(),
    }
}
