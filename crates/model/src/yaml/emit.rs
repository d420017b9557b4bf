//! Writes block YAML that means the same under versions 1.1 and 1.2.

use serde_json::Value;

use super::Scalar;

/// Readers look only 1024 characters ahead for the colon after a key.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// `value` as one document of block YAML, ending in a line break.
pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    write(value, 0, &mut out);
    out
}

/// Writes `value` where the cursor is; its further lines are indented by `indent`.
fn write(value: &Value, indent: usize, out: &mut String) {
    match value {
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                pad(indent, out);
                out.push_str("- ");
                write(item, indent + 2, out);
            }
        }
        Value::Object(fields) if !fields.is_empty() => {
            for (name, field) in fields {
                pad(indent, out);
                write_key(name, indent, out);
                let nests = field.as_array().is_some_and(|items| !items.is_empty())
                    || field.as_object().is_some_and(|fields| !fields.is_empty());
                out.push(if nests { '\n' } else { ' ' });
                write(field, indent + 2, out);
            }
        }
        Value::String(text) if fits_block(text) => write_block(text, indent.max(2), out),
        Value::String(text) => out.extend([&inline(text), "\n"]),
        other => out.extend([&other.to_string(), "\n"]),
    }
}

/// Indents, unless the line has begun.
fn pad(indent: usize, out: &mut String) {
    if out.ends_with('\n') {
        out.extend(std::iter::repeat_n(' ', indent));
    }
}

fn write_key(name: &str, indent: usize, out: &mut String) {
    let key = inline(name);
    if key.len() > LONGEST_SIMPLE_KEY {
        out.extend(["? ", &key, "\n"]);
        pad(indent, out);
    } else {
        out.push_str(&key);
    }
    out.push(':');
}

fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.chars().all(|character| matches!(character, '\n' | '\t') || is_printable(character))
        && text.lines().all(|line| line.is_empty() || !line.trim().is_empty())
}

fn write_block(text: &str, indent: usize, out: &mut String) {
    out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    for line in text.lines() {
        if !line.is_empty() {
            pad(indent, out);
        }
        out.extend([line, "\n"]);
    }
}

fn inline(text: &str) -> String {
    if fits_plain(text) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\n' => quoted.push_str("\\n"),
            '\t' => quoted.push_str("\\t"),
            _ if is_printable(character) => quoted.push(character),
            _ => quoted.push_str(&format!("\\u{:04X}", u32::from(character))),
        }
    }
    quoted + "\""
}

fn fits_plain(text: &str) -> bool {
    let is_flag = text.starts_with('-') && text.trim_start_matches('-').starts_with(char::is_alphabetic);
    let indicator = |first: char| first.is_whitespace() || "-?:,[]{}#&*!|>'\"%@`".contains(first);
    Scalar::plain(text).to_value().is_string()
        && (!text.starts_with(indicator) || is_flag)
        && !text.starts_with("...")
        && !text.ends_with(|last: char| last.is_whitespace() || last == ':')
        && !text.contains(": ")
        && !text.contains(" #")
        && text.chars().all(is_printable)
        && !is_special_elsewhere(text)
}

/// Text to us that other readers take for a date, a number in base 60 or out of range, or a keyword.
fn is_special_elsewhere(text: &str) -> bool {
    let unsigned = text.trim_start_matches(['+', '-']);
    let is_date = matches!(text.as_bytes(), [b'0'..=b'9', _, _, b'0'..=b'9', b'-', b'0'..=b'9', ..]);
    let is_base_60 = text.contains(':')
        && text.matches('.').count() < 2
        && unsigned.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.' | b'_'));
    is_date
        || is_base_60
        || unsigned.starts_with("0x")
        || text.parse::<f64>().is_ok()
        || ["<<", "=", ".inf", ".nan"].iter().any(|word| unsigned.eq_ignore_ascii_case(word))
}

/// Whether every YAML reader takes this character as it is, with no escape.
pub fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(character, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
}
