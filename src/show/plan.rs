//! A plan as a diff, grouped by instance.

use std::collections::BTreeMap;

use anstyle::Style;
use indexmap::IndexMap;
use lodestate_engine::{Action, Change, PlanView};

use super::field;
use crate::text::{self, Text, count};

/// How an action is shown.
pub(super) struct Look {
    pub(super) sign: &'static str,
    pub(super) style: Style,
    pub(super) verb: &'static str,
    pub(super) done: &'static str,
}

pub(super) fn look(action: Action) -> Look {
    let (sign, style, verb, done) = match action {
        Action::Create => ("+", text::GREEN, "create", "created"),
        Action::Update => ("~", text::YELLOW, "update", "updated"),
        Action::Replace => ("±", text::MAGENTA, "replace", "replaced"),
        Action::Adopt => ("<", text::CYAN, "adopt", "adopted"),
        Action::Patch => ("~", text::YELLOW, "patch", "patched"),
        Action::Unpatch => ("~", text::YELLOW, "unpatch", "unpatched"),
        Action::Run => (">", text::CYAN, "run", "run"),
        Action::Store => ("+", text::GREEN, "store", "stored"),
        Action::Record => ("=", text::CYAN, "record", "recorded"),
        Action::Delete => ("-", text::RED, "delete", "deleted"),
        Action::Retire => ("=", text::YELLOW, "retire", "retired"),
        Action::Drop => ("-", text::RED, "drop", "dropped"),
        Action::Keep => ("=", text::CYAN, "keep", "kept"),
        _ => ("~", text::YELLOW, "change", "changed"),
    };
    Look {
        sign,
        style,
        verb,
        done,
    }
}

pub(crate) fn plan(plan: &PlanView, verbose: bool) -> Text {
    let mut text = Text::default();
    let subject = match plan.clusters.as_slice() {
        [] => plan.project.clone(),
        clusters => format!("{} on {}", plan.project, clusters.join(", ")),
    };
    let is_brief = |change: &Change| is_brief(plan, change, verbose);
    changes(
        &mut text,
        &plan.changes,
        is_scattered(plan),
        |it| !is_brief(it),
        verbose,
    );
    if verbose && !plan.bookkeeping.is_empty() {
        text.line(text::BOLD, "Along with that, in state");
        plan.bookkeeping
            .iter()
            .for_each(|change| heading(&mut text, change, false));
        text.end();
    }
    for warning in &plan.warnings {
        text.append(Text::labelled(text::CAREFUL, "warning", warning));
    }
    for refusal in &plan.refusals {
        text.append(Text::labelled(text::BAD, "refused", refusal));
    }
    if !plan.warnings.is_empty() || !plan.refusals.is_empty() {
        text.end();
    }
    if plan.has_changes && !plan.changes.is_empty() {
        text.add(text::BOLD, format!("{}: ", title(plan, &subject)));
        planned_totals(&mut text, &plan.changes);
        if plan.unchanged > 0 {
            text.add(text::PLAIN, format!(", {} unchanged", plan.unchanged));
        }
        text.add(text::PLAIN, ".");
        let is_abridged = plan
            .changes
            .iter()
            .any(|it| is_brief(it) && !it.fields.is_empty());
        text.line(
            text::DIM,
            if is_abridged {
                " -v prints the new objects whole."
            } else {
                ""
            },
        );
    } else if !plan.refusals.is_empty() {
        text.line(
            text::BOLD,
            format!("The plan for {subject} cannot be applied."),
        );
    } else if plan.destroy {
        text.add(text::GOOD, "Nothing to destroy")
            .line(text::PLAIN, format!(" for {subject}."));
    } else {
        let objects = count(plan.unchanged, "object");
        let state = match plan.rolls_back_to {
            Some(number) if plan.warnings.is_empty() => format!("as in revision {number}"),
            Some(_) => "left as they are".to_owned(),
            None => "up to date".to_owned(),
        };
        text.add(text::GOOD, "No changes")
            .line(text::PLAIN, format!(" for {subject}: {objects} {state}."));
    }
    text
}

/// Where an object lives is worth saying only if there is a choice.
pub(super) fn is_scattered(plan: &PlanView) -> bool {
    let mut changes = plan.changes.iter();
    plan.clusters.len() > 1 || changes.any(|it| it.cluster != plan.changes[0].cluster)
}

/// Whether `change` is shown without its fields.
pub(super) fn is_brief(plan: &PlanView, change: &Change, verbose: bool) -> bool {
    plan.is_first && !verbose && change.action == Action::Create
}

pub(super) fn planned_totals(text: &mut Text, changes: &[Change]) {
    totals(text, changes, |number, look| {
        format!("{number} to {}", look.verb)
    });
}

fn title(plan: &PlanView, subject: &str) -> String {
    match plan.rolls_back_to {
        Some(number) => format!("Rollback of {subject} to revision {number}"),
        None => format!("Plan for {subject}"),
    }
}

/// Changes under the names of their instances. If they are `scattered`, each names its cluster.
pub(super) fn changes(
    text: &mut Text,
    all: &[Change],
    scattered: bool,
    has_fields: impl Fn(&Change) -> bool,
    verbose: bool,
) {
    let mut by_instance = IndexMap::<_, Vec<_>>::new();
    for change in all {
        by_instance
            .entry(&change.instance)
            .or_default()
            .push(change);
    }
    for (instance, changes) in by_instance {
        text.line(text::BOLD, instance);
        for change in changes {
            heading(text, change, scattered);
            if has_fields(change) {
                field::fields(text, change, verbose);
            }
        }
        text.end();
    }
}

fn heading(text: &mut Text, change: &Change, scattered: bool) {
    let Look {
        sign, style, verb, ..
    } = look(change.action);
    text.indent(2)
        .add(style.bold(), format!("{sign} {verb} "))
        .add(style, &change.object);
    if scattered {
        text.add(text::PLAIN, format!(" on {}", change.cluster));
    }
    if !change.notes.is_empty() {
        let routine = matches!(change.action, Action::Create | Action::Store);
        text.add(
            if routine { text::DIM } else { text::PLAIN },
            format!("  ({})", change.notes.join("; ")),
        );
    }
    text.end();
}

/// How many objects each action has, as a list.
pub(super) fn totals(text: &mut Text, changes: &[Change], phrase: fn(usize, &Look) -> String) {
    let mut totals = BTreeMap::<Action, usize>::new();
    changes
        .iter()
        .for_each(|change| *totals.entry(change.action).or_default() += 1);
    for (index, (action, number)) in totals.into_iter().enumerate() {
        let look = look(action);
        text.add(text::PLAIN, if index == 0 { "" } else { ", " })
            .add(look.style, phrase(number, &look));
    }
}
