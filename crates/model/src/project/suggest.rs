//! Help for names that do not exist.

use super::Diagnostic;
pub(crate) use crate::names::nearest;

/// More names than this are not worth reading through.
const LONGEST_LIST: usize = 12;

/// `a`, `b` and `c`, cut short if there are many.
pub(crate) fn list<'a>(names: impl IntoIterator<Item = &'a str>, conjunction: &str) -> String {
    let mut names = names.into_iter();
    let mut words: Vec<_> = names
        .by_ref()
        .take(LONGEST_LIST)
        .map(|name| format!("`{name}`"))
        .collect();
    words.extend(
        Some(names.count())
            .filter(|rest| *rest > 0)
            .map(|rest| format!("{rest} more")),
    );
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => {
            format!("{} {conjunction} {last}", rest.join(", "))
        }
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
        || {
            "`lodestate components` lists the types; composites are loaded through `components:`"
                .to_owned()
        },
        |nearest| format!("did you mean `{nearest}`?"),
    );
    Diagnostic::new(format!("there is no component `{id}`")).help(help)
}
