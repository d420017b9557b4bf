//! Lines and columns of a text, by byte offset.

use std::ops::Range;

/// Where the line starts.
pub(super) fn start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

/// Where the line ends, before its break.
pub(super) fn end(text: &str, at: usize) -> usize {
    text[at..]
        .find(['\r', '\n'])
        .map_or(text.len(), |length| at + length)
}

/// Where the next line starts.
pub(super) fn next(text: &str, at: usize) -> usize {
    text[at..]
        .find('\n')
        .map_or(text.len(), |length| at + length + 1)
}

/// What is on the line before `at`.
pub(super) fn before(text: &str, at: usize) -> &str {
    &text[start(text, at)..at]
}

/// The line above the one that starts at `at`, with its break.
pub(super) fn above(text: &str, at: usize) -> Option<&str> {
    (at > 0).then(|| &text[start(text, at - 1)..at])
}

/// How many spaces a line starts with.
pub(super) fn margin(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// `text` with every line but the first moved right.
pub(super) fn hang(text: &str, columns: usize) -> String {
    let indent = |(index, line): (usize, &str)| {
        if index == 0 || line.is_empty() {
            line.to_owned()
        } else {
            " ".repeat(columns) + line
        }
    };
    text.split('\n')
        .enumerate()
        .map(indent)
        .collect::<Vec<_>>()
        .join("\n")
}

/// `text` with every line moved left, by `columns` at most.
pub(super) fn dedent(text: &str, columns: usize) -> String {
    text.lines()
        .map(|line| &line[margin(line).min(columns)..])
        .collect::<Vec<_>>()
        .join("\n")
}

/// `new` with the kind of line break that `existing` uses.
pub(super) fn with_breaks_of(existing: &str, new: &str) -> String {
    if existing.contains("\r\n") {
        new.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        new.to_owned()
    }
}

/// The one range of `old` that `new` has replaced, and what with.
pub(super) fn difference<'a>(old: &str, new: &'a str) -> (Range<usize>, &'a str) {
    let is_same = |(one, other): &(u8, u8)| one == other;
    let start = old.floor_char_boundary(old.bytes().zip(new.bytes()).take_while(is_same).count());
    let ends = old[start..].bytes().rev().zip(new[start..].bytes().rev());
    let end = old.ceil_char_boundary(old.len() - ends.take_while(is_same).count());
    (start..end, &new[start..new.len() - (old.len() - end)])
}
