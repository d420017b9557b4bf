//! Help for names that do not exist.

use super::Diagnostic;

/// More names than this are not worth reading through.
const LONGEST_LIST: usize = 12;

/// The candidate that `name` is most likely a misspelling of.
pub(crate) fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let tolerance = (name.len() / 3).clamp(1, 4);
    let score = |candidate: &'a str| {
        let lower = candidate.to_lowercase();
        let close = lower.len().abs_diff(name.len()) <= tolerance && name.len() < 256;
        let distance = close.then(|| strsim::osa_distance(&name, &lower)).filter(|edits| *edits <= tolerance);
        let partial = name.len().min(lower.len()) >= 3 && (lower.contains(&name) || name.starts_with(&lower));
        Some((distance.or(partial.then(|| tolerance + lower.len().abs_diff(name.len())))?, candidate))
    };
    candidates.into_iter().filter_map(score).min_by_key(|(score, _)| *score).map(|(_, candidate)| candidate)
}

/// `a`, `b` and `c`, cut short if there are many.
pub(crate) fn list<'a>(names: impl IntoIterator<Item = &'a str>, conjunction: &str) -> String {
    let mut names = names.into_iter();
    let mut words: Vec<_> = names.by_ref().take(LONGEST_LIST).map(|name| format!("`{name}`")).collect();
    words.extend(Some(names.count()).filter(|rest| *rest > 0).map(|rest| format!("{rest} more")));
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {conjunction} {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

/// An error about `name` whose help is the nearest of `known`, or else all of them.
pub(crate) fn unknown<'a>(
    message: String,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Diagnostic {
    let known: Vec<_> = known.into_iter().collect();
    let problem = Diagnostic::new(message);
    match (nearest(name, known.iter().copied()), known.len()) {
        (Some(nearest), _) => problem.help(format!("did you mean `{nearest}`?")),
        (None, 0) => problem,
        (None, 1) => problem.help(format!("there is only {}", list(known, "and"))),
        (None, _) => problem.help(format!("there are {}", list(known, "and"))),
    }
}

pub(crate) fn unknown_type<'a>(id: &str, known: impl IntoIterator<Item = &'a str>) -> Diagnostic {
    let help = nearest(id, known).map_or_else(
        || "`lodestate components` lists the types; composites are loaded through `components:`".to_owned(),
        |nearest| format!("did you mean `{nearest}`?"),
    );
    Diagnostic::new(format!("there is no component `{id}`")).help(help)
}
