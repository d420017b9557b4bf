//! The entries of `environments`. One with a `*` in its name is a pattern, and stands for
//! any number of previews.

use super::{Diagnostic, suggest};
use crate::names;

/// Whether `entry` is a pattern.
pub fn is_pattern(entry: &str) -> bool {
    entry.contains('*')
}

/// A name that `entry` stands for.
pub fn example(entry: &str) -> String {
    entry.replace('*', "1")
}

/// The one of `entries` that describes the environment `name`: itself, or else the longest
/// pattern that it matches.
pub fn entry_for<'a>(
    name: &str,
    entries: impl Iterator<Item = &'a str> + Clone,
) -> Result<&'a str, Diagnostic> {
    if is_pattern(name) {
        let problem = Diagnostic::new(format!("`{name}` is a pattern, and no environment"));
        return Err(problem.help(format!(
            "name one that matches it, such as `{}`",
            example(name)
        )));
    }
    if let Some(own) = entries.clone().find(|entry| *entry == name) {
        return Ok(own);
    }
    let lower = name.to_lowercase();
    let mut matching = Vec::from_iter(entries.clone().filter(|entry| matches(entry, &lower)));
    matching.sort_by_key(|pattern| std::cmp::Reverse(pattern.len()));
    match matching[..] {
        [] => Err(suggest::unknown(
            format!("the project has no environment `{name}`"),
            name,
            entries,
        )),
        _ if !names::is_label(name) => {
            let problem = Diagnostic::new(format!("`{name}` cannot be the name of an environment"));
            Err(problem.help(names::LABEL_RULE))
        }
        [first, second, ..] if first.len() == second.len() => {
            let problem = Diagnostic::new(format!(
                "the environment `{name}` matches both `{first}` and `{second}`"
            ));
            Err(problem.help("make one of them more specific"))
        }
        [best, ..] => Ok(best),
    }
}

/// A star stands for at least one character, so that `pr-$UNSET` matches nothing.
fn matches(pattern: &str, name: &str) -> bool {
    pattern.split_once('*').is_some_and(|(start, end)| {
        name.len() > start.len() + end.len() && name.starts_with(start) && name.ends_with(end)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gets_its_own_entry_or_the_longest_pattern_and_is_never_altered() {
        let entries = ["prod", "pr-*", "pr-eu-*", "pr-1", "*-qa"];
        let long = format!("pr-{}", "7".repeat(61));
        for (name, expected) in [
            ("prod", Ok("prod")),
            ("pr-1", Ok("pr-1")),
            ("pr-7", Ok("pr-*")),
            ("pr-eu-7", Ok("pr-eu-*")),
            ("pr-", Err("has no environment")),
            ("pr-*", Err("is a pattern")),
            ("PR-7", Err("cannot be the name")),
            ("pr-Fix/Login", Err("cannot be the name")),
            (&long, Err("cannot be the name")),
            ("pr-x-qa", Err("matches both")),
        ] {
            match (entry_for(name, entries.into_iter()), expected) {
                (Err(problem), Err(part)) => assert!(problem.message.contains(part), "{name}"),
                (found, expected) => assert_eq!(found.ok(), Some(expected.unwrap()), "{name}"),
            }
        }
    }
}
