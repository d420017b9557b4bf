//! Writes YAML that means the same under versions 1.1 and 1.2.

use serde_json::Value;

use super::Scalar;

/// Readers look only 1024 characters ahead for the colon after a key.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// `value` as one document of block YAML, ending in a line break.
pub fn to_string(value: &Value) -> String {
    let mut text = Style::GENERATED.block(value);
    text.push('\n');
    text
}

/// The entries of the map `value`, from `column` on, as someone would write them by hand.
pub(crate) fn for_people(value: &Value, column: usize) -> String {
    let style = Style {
        inline_map_width: 60,
        ..Style::HANDWRITTEN
    };
    let mut text = String::new();
    for (key, field) in crate::json::entries(value) {
        text += &" ".repeat(column);
        write_key(key, column, &mut text);
        style.write_after_key(field, column, &mut text);
        text.push('\n');
    }
    text
}

/// `value` on one line, fit to stand between brackets.
pub fn inline(value: &Value) -> String {
    Style::GENERATED.flow(value)
}

/// The choices that YAML leaves to the writer.
///
/// What its methods return starts at the left margin and has no final line break.
#[derive(Clone, Copy)]
pub(super) struct Style {
    /// How far a value is indented under its key.
    pub(super) indent: usize,
    /// Whether text of several lines is a `|` block, as opposed to a quoted line.
    pub(super) literal_blocks: bool,
    /// A list of scalars stays on one line if it is at most this wide.
    pub(super) inline_list_width: usize,
    /// Likewise a map of scalars.
    pub(super) inline_map_width: usize,
    /// Whether all text between brackets is quoted, which makes it JSON.
    pub(super) json: bool,
}

impl Style {
    /// For renders and lock files, where one item a line makes the best diffs.
    const GENERATED: Self = Self {
        indent: 2,
        literal_blocks: true,
        inline_list_width: 0,
        inline_map_width: 0,
        json: false,
    };
    /// For what is added to files that people write.
    pub(super) const HANDWRITTEN: Self = Self {
        inline_list_width: 60,
        ..Self::GENERATED
    };

    /// `value` on as many lines as suit it.
    pub(super) fn block(self, value: &Value) -> String {
        let mut out = String::new();
        self.write(value, 0, &mut out);
        out
    }

    /// A map's entry, or without a key a list's item.
    pub(super) fn child(self, key: Option<&str>, value: &Value) -> String {
        let mut out = String::new();
        match key {
            Some(key) => write_key(key, 0, &mut out),
            None => out.push('-'),
        }
        out + &self.after_head(key.is_some(), value)
    }

    /// What follows a key, from its colon on, or else what follows a dash.
    pub(super) fn after_head(self, keyed: bool, value: &Value) -> String {
        let mut out = String::new();
        if keyed {
            self.write_after_key(value, 0, &mut out);
        } else {
            self.write_after_dash(value, 0, &mut out);
        }
        out
    }

    /// `value` on one line, fit to stand between brackets.
    pub(super) fn flow(self, value: &Value) -> String {
        match value {
            Value::String(text) => self.flow_text(text),
            Value::Array(items) => {
                let items: Vec<_> = items.iter().map(|item| self.flow(item)).collect();
                format!("[{}]", items.join(", "))
            }
            Value::Object(fields) => {
                let fields: Vec<_> = fields
                    .iter()
                    .map(|(key, field)| self.flow_child(Some(key), field))
                    .collect();
                format!("{{{}}}", fields.join(", "))
            }
            scalar => scalar.to_string(),
        }
    }

    /// Like [`Self::child`], between brackets.
    pub(super) fn flow_child(self, key: Option<&str>, value: &Value) -> String {
        match key {
            Some(key) => format!("{}: {}", self.flow_text(key), self.flow(value)),
            None => self.flow(value),
        }
    }

    /// A key or a string, fit to stand between brackets.
    pub(super) fn flow_text(self, text: &str) -> String {
        let clashes_with_brackets =
            text.contains([',', '[', ']', '{', '}', '?']) || text.ends_with('-');
        if self.json || clashes_with_brackets {
            quoted(text)
        } else {
            plain_or_quoted(text)
        }
    }

    /// Continues the current line of `out` with `value`, whose further lines start at `column`.
    fn write(self, value: &Value, column: usize, out: &mut String) {
        match value {
            Value::Array(items) if self.is_block_collection(value) => {
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        new_line(column, out);
                    }
                    out.push('-');
                    self.write_after_dash(item, column, out);
                }
            }
            Value::Object(fields) if self.is_block_collection(value) => {
                for (index, (key, field)) in fields.iter().enumerate() {
                    if index > 0 {
                        new_line(column, out);
                    }
                    write_key(key, column, out);
                    self.write_after_key(field, column, out);
                }
            }
            Value::String(text) if self.literal_blocks && fits_literal(text) => {
                write_literal(text, if column == 0 { self.indent } else { column }, out);
            }
            Value::String(text) => out.push_str(&plain_or_quoted(text)),
            _ => out.push_str(&self.flow(value)),
        }
    }

    fn write_after_dash(self, value: &Value, dash_column: usize, out: &mut String) {
        out.push(' ');
        self.write(value, dash_column + "- ".len(), out);
    }

    fn write_after_key(self, value: &Value, key_column: usize, out: &mut String) {
        let column = key_column + self.indent;
        out.push(':');
        if self.is_block_collection(value) {
            new_line(column, out);
        } else {
            out.push(' ');
        }
        self.write(value, column, out);
    }

    fn is_block_collection(self, value: &Value) -> bool {
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                fields.len() > self.inline_map_width
                    || fields.values().any(|it| it.is_object() || it.is_array())
                    || self.flow(value).len() > self.inline_map_width
            }
            Value::Array(items) if !items.is_empty() => {
                items.len() > self.inline_list_width
                    || items.iter().any(|item| item.is_object() || item.is_array())
                    || self.flow(value).len() > self.inline_list_width
            }
            _ => false,
        }
    }
}

fn new_line(column: usize, out: &mut String) {
    out.push('\n');
    out.extend(std::iter::repeat_n(' ', column));
}

fn write_key(key: &str, column: usize, out: &mut String) {
    let key = plain_or_quoted(key);
    if key.len() > LONGEST_SIMPLE_KEY {
        out.extend(["? ", &key]);
        new_line(column, out);
    } else {
        out.push_str(&key);
    }
}

fn fits_literal(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text
            .chars()
            .all(|character| matches!(character, '\n' | '\t') || is_printable(character))
        && text
            .lines()
            .all(|line| line.is_empty() || !line.trim().is_empty())
}

fn write_literal(text: &str, column: usize, out: &mut String) {
    out.push_str(if text.ends_with('\n') { "|" } else { "|-" });
    for line in text.lines() {
        new_line(if line.is_empty() { 0 } else { column }, out);
        out.push_str(line);
    }
}

fn plain_or_quoted(text: &str) -> String {
    if fits_plain(text) {
        text.to_owned()
    } else {
        quoted(text)
    }
}

/// One line of `text` in the quotes of the scalar `source`, if that has any.
pub(super) fn quoted_like(source: &str, text: &str) -> Option<String> {
    match source.chars().next()? {
        _ if text.contains('\n') => None,
        '\'' if text.chars().all(is_printable) => Some(format!("'{}'", text.replace('\'', "''"))),
        '\'' | '"' => Some(quoted(text)),
        _ => None,
    }
}

/// Uses only the escapes that JSON has too.
fn quoted(text: &str) -> String {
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
    let is_flag = text.starts_with('-')
        && text
            .trim_start_matches('-')
            .starts_with(char::is_alphabetic);
    let indicator = |first: char| first.is_whitespace() || "-?:,[]{}#&*!|>'\"%@`".contains(first);
    Scalar::plain(text).to_value().is_string()
        && (!text.starts_with(indicator) || is_flag)
        && !text.starts_with("...")
        && !text.ends_with(|last: char| last.is_whitespace() || last == ':')
        && !(text.contains(' ') && (text.contains(": ") || text.contains(" #")))
        && text.chars().all(is_printable)
        && !is_typed_by_other_readers(text)
}

/// Text in go-yaml that other readers take for a date, a number in base 60 or out of
/// range, or a keyword.
fn is_typed_by_other_readers(text: &str) -> bool {
    let unsigned = text.trim_start_matches(['+', '-']);
    let is_date = matches!(
        text.as_bytes(),
        [b'0'..=b'9', _, _, b'0'..=b'9', b'-', b'0'..=b'9', ..]
    );
    let is_base_60 = text.contains(':')
        && text.matches('.').count() < 2
        && unsigned
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.' | b'_'));
    is_date
        || is_base_60
        || unsigned.starts_with("0x")
        || text.parse::<f64>().is_ok()
        || ["<<", "=", ".inf", ".nan"]
            .iter()
            .any(|word| unsigned.eq_ignore_ascii_case(word))
}

/// Whether every YAML reader takes this character as it is, with no escape.
fn is_printable(character: char) -> bool {
    !character.is_control()
        && !matches!(
            character,
            '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}'
        )
}
