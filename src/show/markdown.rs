//! A plan as a comment on a pull request.
//!
//! Whatever comes from the project or the cluster stands in a code block or a code span, where
//! no markup, link or mention acts. When all does not fit, the diffs give way first, and then
//! the changes that risk least.

use lodestate_engine::{Action, Change, PlanView};

use super::plan::{self, look};
use crate::text::{Text, count};

/// In bytes. GitHub takes 65,536 characters, and a pipeline may add a line of its own.
const LIMIT: usize = 60_000;
/// The most that the refusals, the warnings, and the list of what is lost may each take.
const SHARE: usize = 8_000;
/// For the markup of one block, and the remark on what it leaves out.
const MARGIN: usize = 400;

/// `clean` takes secrets and control characters out of text.
pub(crate) fn plan(plan: &PlanView, verbose: bool, clean: &dyn Fn(&str) -> String) -> String {
    let lines = |text: Text| clean(&text.plain());
    let mut page = headline(plan, clean);
    let sentences = |all: &[String]| clean(&all.join("\n"));
    page += &section("Refused", "text", &sentences(&plan.refusals), SHARE);
    let risky = plan.changes.iter().filter(|it| is_risky(it));
    let risky = risky.map(|it| {
        format!(
            "{} {} {}",
            look(it.action).sign,
            look(it.action).verb,
            it.object
        )
    });
    page += &section(
        "Deleted, replaced or taken over",
        "diff",
        &sentences(&Vec::from_iter(risky)),
        SHARE,
    );
    page += &section("Warnings", "text", &sentences(&plan.warnings), SHARE);

    let groups = plan
        .changes
        .chunk_by(|one, next| one.instance == next.instance);
    let folded = |changes: &[Change], has_fields: bool, room: usize| {
        let mut text = Text::default();
        let shows_fields = |it: &Change| has_fields && !plan::is_brief(plan, it, verbose);
        plan::changes(
            &mut text,
            changes,
            plan::is_scattered(plan),
            shows_fields,
            verbose,
        );
        let mut totals = Text::default();
        plan::planned_totals(&mut totals, changes);
        format!(
            "\n<details><summary><code>{}</code>: {}</summary>\n\n{}\n</details>\n",
            html(&clean(&changes[0].instance)),
            totals.plain(),
            block("diff", &as_diff(&lines(text)), room),
        )
    };
    // Each gets its headings if they fit, and then its diffs, the smallest first.
    let mut room = LIMIT.saturating_sub(page.len() + MARGIN);
    let mut shown = Vec::new();
    let mut left_out = 0;
    for changes in groups {
        let brief = folded(changes, false, room.min(LIMIT / 4).saturating_sub(MARGIN));
        if left_out == 0 && brief.len() <= room {
            room -= brief.len();
            shown.push((brief, changes));
        } else {
            left_out += 1;
        }
    }
    let mut by_size = Vec::from_iter(shown.iter_mut());
    by_size.sort_by_cached_key(|(_, changes)| folded(changes, true, LIMIT).len());
    let mut is_abridged = false;
    let mut waiting = by_size.len();
    for (text, changes) in by_size {
        let share = text.len() + room / waiting;
        waiting -= 1;
        let whole = folded(changes, true, LIMIT);
        is_abridged |= whole.len() > share;
        let best = match whole.len() <= share {
            true => whole,
            false if share >= SHARE => folded(changes, true, share - 2 * MARGIN),
            false => continue,
        };
        if best.len() <= share {
            room = room + text.len() - best.len();
            *text = best;
        }
    }
    page.extend(shown.into_iter().map(|(text, _)| text));
    match left_out {
        0 if !is_abridged => {}
        0 => page += "\nSome diffs are left out, to fit a comment. `lodestate plan` shows them.\n",
        _ => {
            page += &format!(
                "\n{} more are left out, to fit a comment. `lodestate plan` shows them.\n",
                count(left_out, "instance")
            )
        }
    }
    page
}

fn headline(plan: &PlanView, clean: &dyn Fn(&str) -> String) -> String {
    let code = |words: &String| span(&clean(words));
    let mut subject = code(&plan.project);
    if !plan.clusters.is_empty() {
        subject += &format!(
            " on {}",
            Vec::from_iter(plan.clusters.iter().map(code)).join(", ")
        );
    }
    let mut totals = Text::default();
    plan::planned_totals(&mut totals, &plan.changes);
    let summary = match totals.plain() {
        totals if plan.has_changes && !totals.is_empty() => {
            format!("**{totals}**, {} unchanged.", plan.unchanged)
        }
        _ if !plan.refusals.is_empty() => "**It cannot be applied.**".to_owned(),
        _ if plan.destroy => "**Nothing to destroy.**".to_owned(),
        _ => format!(
            "**No changes:** {} up to date.",
            count(plan.unchanged, "object")
        ),
    };
    format!("### Plan for {subject}\n\n{summary}\n")
}

fn is_risky(change: &Change) -> bool {
    matches!(
        change.action,
        Action::Delete | Action::Replace | Action::Drop | Action::Adopt
    )
}

/// Nothing if there is no `text`.
fn section(title: &str, language: &str, text: &str, room: usize) -> String {
    match text.is_empty() {
        true => String::new(),
        false => format!("\n**{title}**\n\n{}", block(language, text, room)),
    }
}

/// A code block of about `room` bytes at most. Its fence is longer than any in the text.
fn block(language: &str, text: &str, room: usize) -> String {
    let mut shown = text.trim_end();
    let fence = |text| "`".repeat(longest_run(text).max(2) + 1);
    let size = |text: &str| text.len() + 2 * (longest_run(text) + 3);
    while size(shown) > room && !shown.is_empty() {
        let start = &shown[..shown.floor_char_boundary(room.min(shown.len() * 9 / 10))];
        shown = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
    }
    let rest = match text.trim_end()[shown.len()..]
        .trim_start_matches('\n')
        .lines()
        .count()
    {
        0 => String::new(),
        lines => format!("\n… {} more", count(lines, "line")),
    };
    format!("{0}{language}\n{shown}{rest}\n{0}\n", fence(shown))
}

fn span(text: &str) -> String {
    let ticks = "`".repeat(longest_run(text) + 1);
    let gap = if text.contains('`') { " " } else { "" };
    format!("{ticks}{gap}{}{gap}{ticks}", text.replace('\n', " "))
}

fn longest_run(text: &str) -> usize {
    text.split(|it| it != '`').map(str::len).max().unwrap_or(0)
}

fn html(text: &str) -> String {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;");
    escaped.replace('>', "&gt;").replace('\n', " ")
}

/// The changes of one instance without its name. A diff is coloured by the first column, so
/// each line's sign moves there.
fn as_diff(text: &str) -> String {
    let mut diff = String::new();
    let mut is_created = false;
    for line in text.lines().skip(1) {
        let words = line.trim_start_matches(' ');
        let indent = line.len() - words.len();
        if indent == 2 {
            is_created = words.starts_with('+');
        }
        // Further in, a sign may be a list's dash or the user's own text.
        let is_signed = indent == 2 || indent == 6 || (indent == 10 && !is_created);
        diff += &match words.split_at_checked(2).filter(|_| is_signed) {
            Some((sign @ ("+ " | "- "), rest)) => format!("{sign}{:1$}{rest}\n", "", indent - 2),
            _ => format!("{}\n", line.strip_prefix("  ").unwrap_or(line)),
        };
    }
    diff
}
