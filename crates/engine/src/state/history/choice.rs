//! Which revision a rollback goes to, and which are kept. Revisions are given oldest first.

use std::collections::BTreeSet;

use crate::revision::Revision;

/// The last good one of `revisions` before the number `before`.
///
/// The files of a partial one describe only its targets. It will do as long as no later
/// run has gone beyond those.
pub(crate) fn rollback_target<'a>(revisions: &[&'a Revision], before: u64) -> Option<&'a Revision> {
    let stays_within = |candidate: &Revision| {
        let mut later = revisions
            .iter()
            .filter(|it| it.revision > candidate.revision);
        later.all(|it| {
            !it.targets.is_empty() && it.targets.iter().all(|it| candidate.targets.contains(it))
        })
    };
    let mut candidates = revisions.iter().rev().copied();
    candidates
        .find(|it| it.revision < before && it.is_good() && (!it.is_partial || stays_within(it)))
}

/// The numbers of the last `count`, and of those that a rollback would go to, now or after
/// the next run has failed.
pub(super) fn kept(revisions: &[&Revision], count: usize) -> BTreeSet<u64> {
    let current = revisions.last().map_or(0, |it| it.revision);
    let newest = || revisions.iter().rev().copied();
    let targets = [current, current + 1].map(|before| rollback_target(revisions, before));
    let whole = newest().find(|it| it.is_good() && !it.is_partial);
    let all = newest().take(count).chain(targets.into_iter().flatten());
    all.chain(whole).map(|it| it.revision).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `+` succeeded, `-` failed, `d` is a destroy; `a` and `b` are partial, with that target.
    fn history(marks: &str) -> Vec<Revision> {
        let revision = |(mark, number): (char, u64)| {
            let is_partial = matches!(mark, 'a' | 'b');
            json!({
                "revision": number, "time": "2026-01-01T00:00:00Z", "actor": "", "isDirty": false,
                "command": if mark == 'd' { "destroy" } else { "apply" },
                "outcome": if mark == '-' { "failed" } else { "succeeded" },
                "targets": Vec::from_iter(is_partial.then_some(mark)), "isPartial": is_partial,
                "counts": {}, "vars": {},
            })
        };
        serde_json::from_value(marks.chars().zip(1..).map(revision).collect()).unwrap()
    }

    #[test]
    fn a_rollback_goes_to_the_last_revision_that_describes_what_has_changed_since() {
        for (marks, expected) in [
            ("+", None),
            ("--", None),
            ("++", Some(1)),
            ("++--", Some(2)),
            ("+-+", Some(1)),
            ("+d+", Some(1)),
            ("+aa", Some(2)),
            ("+ab", Some(1)),
            ("+a-", Some(1)),
        ] {
            let all = history(marks);
            let target = rollback_target(&Vec::from_iter(&all), all.len() as u64);
            assert_eq!(target.map(|it| it.revision), expected, "{marks}");
        }
    }

    #[test]
    fn failures_never_push_out_the_way_back() {
        for (marks, count, expected) in [
            ("++++", 2, &[3, 4][..]),
            ("++++", 1, &[3, 4]),
            ("++----", 2, &[2, 5, 6]),
            ("++---+", 2, &[2, 5, 6]),
            ("+aaaa", 2, &[1, 4, 5]),
        ] {
            let all = history(marks);
            let kept = kept(&Vec::from_iter(&all), count);
            assert_eq!(Vec::from_iter(kept), expected, "{marks}");
        }
    }
}
