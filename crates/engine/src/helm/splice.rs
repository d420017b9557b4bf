//! Finding the random parts of a text, and what stood in their places before.
//!
//! | Text | Is |
//! |---|---|
//! | `redis://:K3xq9@new` | The fresh render |
//! | `redis://:p0Zt7@new` | Its twin, which shows that `K3xq9` is random |
//! | `redis://:aB4c1@old` | In the cluster. `aB4c1` follows the same text |
//! | `redis://:aB4c1@new` | The result: the old password, and the new setting |

use std::ops::Range;

/// Random text agrees with other random text in so many places in a row at most, as two
/// uuids do around their version.
const LONGEST_COINCIDENCE: usize = 3;
const PEM_START: &str = "-----BEGIN ";
const PEM_END: &str = "-----END ";

/// The places of the PEM blocks in `text`.
pub(super) fn pem_blocks(text: &str) -> Vec<Range<usize>> {
    let block = |(start, _): (usize, &str)| {
        let label = start + text[start..].find(PEM_END)? + PEM_END.len();
        Some(start..label + text[label..].find("-----")? + "-----".len())
    };
    let mut blocks: Vec<_> = text.match_indices(PEM_START).filter_map(block).collect();
    blocks.dedup_by(|later, earlier| later.start < earlier.end);
    blocks
}

/// The parts of `fresh` that are random, in order. A PEM block is one part.
pub(super) fn random_parts(fresh: &str, twin: &str) -> Vec<Range<usize>> {
    // Blocks vary in length, so the twin gets those of `fresh` to keep the rest aligned.
    let mut aligned = twin.to_owned();
    let mut parts = Vec::new();
    for (ours, theirs) in pem_blocks(fresh).into_iter().zip(pem_blocks(twin)).rev() {
        if fresh[ours.clone()] != twin[theirs.clone()] {
            aligned.replace_range(theirs, &fresh[ours.clone()]);
            parts.push(ours);
        }
    }
    if fresh.lines().count() != aligned.lines().count() {
        return std::iter::once(0..fresh.len()).collect();
    }
    let mut offset = 0;
    for (line, other) in fresh.split('\n').zip(aligned.split('\n')) {
        let in_line = differences(line, other).into_iter();
        parts.extend(in_line.map(|part| offset + part.start..offset + part.end));
        offset += line.len() + 1;
    }
    parts.sort_by_key(|part| part.start);
    parts
}

/// Where two lines differ, in whole words.
fn differences(line: &str, other: &str) -> Vec<Range<usize>> {
    let pairs = line.bytes().zip(other.bytes()).enumerate();
    let mut spots: Vec<_> = pairs
        .filter(|(_, (one, other))| one != other)
        .map(|(at, _)| at..at + 1)
        .collect();
    if line.len() != other.len() {
        let start = spots
            .first()
            .map_or(line.len().min(other.len()), |it| it.start);
        let ends = line.bytes().rev().zip(other.bytes().rev());
        let same_end = ends.take_while(|(one, other)| one == other).count();
        spots = std::iter::once(start..start.max(line.len() - same_end)).collect();
    }
    let mut parts: Vec<Range<usize>> = Vec::new();
    for spot in spots {
        let before = &line[..line.floor_char_boundary(spot.start)];
        let after = &line[line.ceil_char_boundary(spot.end)..];
        let start = before.trim_end_matches(char::is_alphanumeric).len();
        let end = line.len() - after.trim_start_matches(char::is_alphanumeric).len();
        match parts.last_mut() {
            Some(last) if start <= last.end + LONGEST_COINCIDENCE => last.end = end,
            _ => parts.push(start..end),
        }
    }
    parts
}

/// For each of the `parts` of `fresh`, what `old` has in its place.
pub(super) fn counterparts<'a>(
    fresh: &str,
    parts: &[Range<usize>],
    old: &'a str,
) -> Vec<Option<&'a str>> {
    let blocks = pem_blocks(fresh);
    let old_blocks = pem_blocks(old);
    let mut found: Vec<Option<&str>> = Vec::new();
    let mut previous_end = 0;
    for part in parts {
        let counterpart = match blocks.iter().position(|block| block == part) {
            Some(nth) => old_blocks.get(nth).map(|block| &old[block.clone()]),
            None => {
                let before = &fresh[previous_end..part.start];
                let before = &before[before.rfind('\n').unwrap_or(0)..];
                let is_free = |it: &str| !fresh.contains(it) && !found.contains(&Some(it));
                locate(old, before, &fresh[part.start..], part.len(), is_free)
            }
        };
        found.push(counterpart);
        previous_end = part.end;
    }
    found
}

/// The text in `old` that follows the same as a random part, which has this `length` and
/// starts `rest`. A setting may stand `before` it, so ever less of that has to match.
fn locate<'a>(
    old: &'a str,
    before: &str,
    rest: &str,
    length: usize,
    is_free: impl Fn(&str) -> bool,
) -> Option<&'a str> {
    let next = rest[length..].chars().next().unwrap_or('\n');
    let up_to_word = before.trim_end_matches(|it: char| !it.is_alphanumeric());
    let last_word = &before[up_to_word.trim_end_matches(char::is_alphanumeric).len()..];
    let punctuation = &before[up_to_word.len()..];
    let after = |context: &'_ str| -> Vec<&'a str> {
        let starts = old.match_indices(context).map(|(at, _)| at + context.len());
        starts
            .filter(|at| !context.is_empty() || *at == 0)
            .map(|at| &old[at..])
            .collect()
    };
    let as_long = |rest: &'a str| {
        let (candidate, following) = rest.split_at_checked(length)?;
        let ends_alike = following.chars().next().unwrap_or('\n') == next;
        (ends_alike && !candidate.contains('\n') && is_free(candidate)).then_some(candidate)
    };
    let of_any_length = |rest: &'a str| rest.split([next, '\n']).next().filter(|it| is_free(it));
    let only = |candidates: Vec<&'a str>| (candidates.len() == 1).then(|| candidates[0]);
    (after(before).into_iter().find_map(as_long))
        .or_else(|| only(after(last_word).into_iter().filter_map(as_long).collect()))
        .or_else(|| only(after(punctuation).into_iter().filter_map(as_long).collect()))
        .or_else(|| {
            let candidates = after(before).into_iter().filter_map(of_any_length);
            only(candidates.collect()).filter(|_| !up_to_word.is_empty())
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is found for each `R` of `template`, in an `old` text.
    fn found<'a>(template: &str, old: &'a str) -> Vec<Option<&'a str>> {
        let fresh = template.replace('R', "aK3+xq9Zm");
        let twin = template.replace('R', "ap0Zt/7Lm");
        counterparts(&fresh, &random_parts(&fresh, &twin), old)
    }

    #[test]
    fn a_random_part_is_found_though_the_settings_around_it_change() {
        let old = Some("111111111");
        assert_eq!(found("redis://:R@new", "redis://:111111111@old"), [old]);
        assert_eq!(found("db://new:R@b:2", "db://old:111111111@a:1"), [old]);
        assert_eq!(found("a: 2\nkey: R\n", "key: 111111111\na: 1\n"), [old]);
        assert_eq!(found("key: R\n", "key: short\n"), [Some("short")]);
        assert_eq!(found("new: R\nkey: R", "other=1"), [None, None]);
        assert_eq!(
            found("one=R&two=R", "one=111111111&two=222222222"),
            [old, Some("222222222")]
        );
    }

    #[test]
    fn a_pem_block_is_one_part_whatever_its_length() {
        let with =
            |key: &str, port| format!("-----BEGIN KEY-----\n{key}\n-----END KEY-----\n{port}");
        let fresh = with("abc", 2);
        let parts = random_parts(&fresh, &with("de\nfg", 2));
        let old = with("old", 1);
        assert_eq!(
            counterparts(&fresh, &parts, &old),
            [old.strip_suffix("\n1")]
        );
    }
}
