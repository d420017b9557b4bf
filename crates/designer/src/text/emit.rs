//! Writes new values as YAML.

use std::fmt::Write;

use lodestate_model::yaml::is_printable;
use serde_json::Value;

use super::lines::hang;

/// How text of several lines is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strings {
    Literal,
    Quoted,
}

/// How a file is laid out.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub(super) indent: usize,
    pub(super) strings: Strings,
}

/// Lists of scalars up to this width stay on one line.
const SHORT_LIST: usize = 60;

/// `value` as a text of its own.
pub(super) fn document(value: &Value) -> String {
    block(value, Style { indent: 2, strings: Strings::Literal })
}

/// `value` at the left margin, on as many lines as suit it.
pub(super) fn block(value: &Value, style: Style) -> String {
    let lines: Vec<_> = match value {
        Value::Object(fields) if is_nested(value) => {
            fields.iter().map(|(name, field)| entry(Some(name), field, style)).collect()
        }
        Value::Array(items) if is_nested(value) => {
            items.iter().map(|item| entry(None, item, style)).collect()
        }
        Value::String(text) if style.strings == Strings::Literal && fits_literal(text) => {
            let header = if text.ends_with('\n') { "|" } else { "|-" };
            return hang(&format!("{header}\n{}", text.trim_end_matches('\n')), style.indent);
        }
        Value::String(text) => return string(text, false),
        _ => return flow(value),
    };
    lines.join("\n")
}

/// A field, or without a name a list item.
pub(super) fn entry(name: Option<&str>, value: &Value, style: Style) -> String {
    name.map_or_else(|| "-".to_owned(), key) + &body(name.is_some(), value, style)
}

/// What follows a key or a dash.
pub(super) fn body(keyed: bool, value: &Value, style: Style) -> String {
    let text = block(value, style);
    match (keyed, is_nested(value)) {
        (true, true) => hang(&format!(":\n{text}"), style.indent),
        (true, false) => format!(": {text}"),
        (false, true) => hang(&format!(" {text}"), 2),
        (false, false) => format!(" {text}"),
    }
}

/// `value` on one line, fit to stand between brackets.
pub(crate) fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => string(text, true),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|(name, field)| format!("{}: {}", key(name), flow(field))).collect();
            format!("{{{}}}", fields.join(", "))
        }
        scalar => scalar.to_string(),
    }
}

pub(super) fn key(name: &str) -> String {
    string(name, true)
}

fn is_nested(value: &Value) -> bool {
    match value {
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => {
            items.iter().any(|item| item.is_object() || item.is_array()) || flow(value).len() > SHORT_LIST
        }
        _ => false,
    }
}

fn string(text: &str, bracketed: bool) -> String {
    if fits_plain(text, bracketed) {
        return text.to_owned();
    }
    let mut quoted = String::new();
    for character in Value::from(text).to_string().chars() {
        if is_printable(character) {
            quoted.push(character);
        } else {
            let _ = write!(quoted, "\\u{:04x}", u32::from(character));
        }
    }
    quoted
}

/// Whether `text` is the same string to every YAML reader, those of YAML 1.1 included.
fn fits_plain(text: &str, bracketed: bool) -> bool {
    const WORDS: [&str; 11] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf"];
    let flag = text.trim_start_matches('-').starts_with(char::is_alphabetic) && !text.starts_with("---");
    let quantity = text.starts_with(|first: char| first.is_ascii_digit())
        && text.contains(|letter: char| {
            letter.is_alphabetic() && !"abcdefotxz".contains(letter.to_ascii_lowercase())
        });
    (flag || quantity || text.starts_with(['/', '$', '_']) || text.starts_with("./"))
        && !WORDS.contains(&text.to_lowercase().as_str())
        && text
            .chars()
            .all(|character| is_printable(character) && (character == ' ' || !character.is_whitespace()))
        && !(text.ends_with([' ', ':']) || text.contains(": ") || text.contains(" #"))
        && !(bracketed && (text.contains([',', '[', ']', '{', '}', '?']) || text.ends_with('-')))
}

fn fits_literal(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.strip_suffix('\n').unwrap_or(text).ends_with(char::is_whitespace)
        && text.chars().all(|character| character == '\n' || is_printable(character))
}
