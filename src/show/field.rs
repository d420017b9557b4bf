//! The fields of one change.

use anstyle::Style;
use lodestate_engine::{Action, Change};
use lodestate_model::{MASK, unknown, yaml};
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use crate::text::{self, Text};

const INDENT: usize = 6;
/// A value of more lines than this is abridged.
const MOST_LINES: usize = 200;
/// What is left of an abridged value.
const FIRST_LINES: usize = 12;
/// A line of more characters than this is cut.
const LONGEST_LINE: usize = 240;
/// The same, if it is the very thing that differs.
const LONGEST_CHANGED_LINE: usize = 2000;
/// An old and a new value share a line up to this width.
const SHORT: usize = 100;
const CONTEXT: usize = 2;

pub(super) fn fields(text: &mut Text, change: &Change, verbose: bool) {
    // Nobody reviews a new CRD's schema in a plan, however short it is.
    let schema = change.action == Action::Create && change.kind == "CustomResourceDefinition";
    let mut page = Page {
        text,
        verbose,
        most_lines: if schema { FIRST_LINES } else { MOST_LINES },
    };
    let shown = if verbose || change.fields.len() <= MOST_LINES {
        change.fields.len()
    } else {
        FIRST_LINES
    };
    for field in &change.fields[..shown] {
        let path = &field.path;
        match (&field.before, &field.after) {
            // One that takes the place of another has changes inside its fields.
            (None, Some(after))
                if change.action == Action::Create && !path.contains(['.', '[']) =>
            {
                if let Some(after) = news(path, after) {
                    page.whole("", text::PLAIN, path, &after);
                }
            }
            (None, Some(after)) => page.whole("+ ", text::GREEN, path, after),
            (Some(before), None) => page.whole("- ", text::RED, path, before),
            (Some(before), Some(after)) => page.changed(path, before, after),
            (None, None) => {}
        }
    }
    page.rest(INDENT, change.fields.len() - shown, "fields");
}

/// A new object's field without what its heading already says.
fn news(path: &str, value: &Value) -> Option<Value> {
    match (path, value) {
        ("apiVersion" | "kind", _) => None,
        ("metadata", Value::Object(metadata)) => {
            let mut rest = metadata.clone();
            rest.retain(|key, _| key != "name" && key != "namespace");
            (!rest.is_empty()).then(|| rest.into())
        }
        _ => Some(value.clone()),
    }
}

struct Page<'a> {
    text: &'a mut Text,
    verbose: bool,
    most_lines: usize,
}

impl Page<'_> {
    fn whole(&mut self, sign: &str, style: Style, path: &str, value: &Value) {
        // Written under a key, a value gets the indentation that YAML would give it.
        let document = format!("{path}{}", &yaml::to_string(&json!({"v": value}))[1..]);
        let lines: Vec<_> = document.lines().collect();
        let shown = if self.verbose || lines.len() <= self.most_lines {
            lines.len()
        } else {
            FIRST_LINES
        };
        for line in &lines[..shown] {
            let cut = line
                .char_indices()
                .nth(LONGEST_LINE)
                .filter(|_| !self.verbose)
                .map(|(at, _)| at);
            self.text.indent(INDENT).add(
                style,
                format!("{sign}{}", &line[..cut.unwrap_or(line.len())]),
            );
            self.text.line(
                text::DIM,
                if cut.is_some() {
                    "… (--verbose shows the rest)"
                } else {
                    ""
                },
            );
        }
        self.rest(INDENT + sign.len() + 2, lines.len() - shown, "lines");
    }

    fn rest(&mut self, indent: usize, count: usize, things: &str) {
        if count > 0 {
            let rest = format!("… {count} more {things} (--verbose shows them)");
            self.text.indent(indent).line(text::DIM, rest);
        }
    }

    fn changed(&mut self, path: &str, before: &Value, after: &Value) {
        self.text
            .indent(INDENT)
            .add(text::YELLOW, "~ ")
            .add(text::PLAIN, format!("{path}:"));
        let old = brief(before);
        let new = brief(after);
        let is_text = |value: &Value| {
            value
                .as_str()
                .is_some_and(|text| text.trim_end().contains('\n'))
        };
        let is_nested = |value: &Value| value.is_object() || value.is_array();
        let fits = path.len() + old.len() + new.len() <= SHORT;
        match (before, after) {
            _ if before == after => {
                // The engine masked both sides.
                self.text.line(text::YELLOW, " (secret changed)");
            }
            (Value::String(old), Value::String(new)) if is_text(before) || is_text(after) => {
                self.lines(old, new)
            }
            _ if fits => {
                self.text
                    .indent(1)
                    .add(text::RED, old)
                    .add(text::PLAIN, " → ")
                    .line(text::GREEN, new);
            }
            _ if is_nested(before) || is_nested(after) => {
                self.lines(&yaml::to_string(before), &yaml::to_string(after));
            }
            _ => self.lines(&format!("{old}\n"), &format!("{new}\n")),
        }
    }

    fn lines(&mut self, old: &str, new: &str) {
        let diff = TextDiff::configure()
            .timeout(std::time::Duration::from_secs(1))
            .diff_lines(old, new);
        let end_differs = old.ends_with('\n') != new.ends_with('\n');
        self.text.end();
        let hunks = diff.grouped_ops(CONTEXT);
        let mut left = hunks
            .iter()
            .flatten()
            .flat_map(|it| diff.iter_changes(it))
            .count();
        let hidden = if self.verbose {
            0
        } else {
            left.saturating_sub(self.most_lines)
        };
        for (index, hunk) in hunks.iter().enumerate() {
            if index > 0 && left > hidden {
                self.text.indent(INDENT + 6).line(text::DIM, "…");
            }
            for line in hunk
                .iter()
                .flat_map(|operation| diff.iter_changes(operation))
                .take(left - hidden)
            {
                left -= 1;
                let (sign, style) = match line.tag() {
                    ChangeTag::Delete => ('-', text::RED),
                    ChangeTag::Insert => ('+', text::GREEN),
                    ChangeTag::Equal => (' ', text::DIM),
                };
                let mut words = line.value().trim_end_matches('\n').to_owned();
                if let Some((at, _)) = words
                    .char_indices()
                    .nth(LONGEST_CHANGED_LINE)
                    .filter(|_| !self.verbose)
                {
                    words.replace_range(at.., "… (--verbose shows the rest)");
                }
                self.text
                    .indent(INDENT + 4)
                    .add(style, format!("{sign} {words}"));
                let unended = end_differs && line.missing_newline();
                self.text
                    .line(text::DIM, if unended { "  (no line end)" } else { "" });
            }
        }
        self.rest(INDENT + 6, hidden, "lines");
    }
}

/// A value on one line. Text is quoted, so that `"1"` and `1` differ, unless it only
/// stands for a value.
fn brief(value: &Value) -> String {
    match value.as_str() {
        Some(placeholder @ (MASK | unknown::SHOWN)) => placeholder.to_owned(),
        _ => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(verbose: bool, write: impl FnOnce(&mut Page<'_>)) -> String {
        let mut text = Text::default();
        write(&mut Page {
            text: &mut text,
            verbose,
            most_lines: MOST_LINES,
        });
        text.plain()
    }

    #[test]
    fn short_values_share_a_line_and_keep_their_types() {
        assert_eq!(
            shown(false, |page| page.changed("a.b", &json!("1"), &json!(1))),
            "      ~ a.b: \"1\" → 1\n"
        );
        assert_eq!(
            shown(false, |page| page.changed("a", &json!(MASK), &json!(MASK))),
            "      ~ a: (secret changed)\n"
        );
    }

    #[test]
    fn text_is_compared_by_line() {
        let old: String = (1..=20).map(|number| format!("line {number}\n")).collect();
        let new = old
            .replace("line 2\n", "two\n")
            .replace("line 20\n", "line 20");
        insta::assert_snapshot!(shown(false, |page| page.changed("data.conf", &json!(old), &json!(new))), @r"
        ~ data.conf:
              line 1
            - line 2
            + two
              line 3
              line 4
              …
              line 18
              line 19
            - line 20
            + line 20  (no line end)
        ");
    }

    #[test]
    fn a_large_change_is_abridged_unless_verbose() {
        let [old, new] =
            ["old", "new"].map(|word| json!(format!("{word}\n").repeat(500) + &word.repeat(9000)));
        let [short, whole] =
            [false, true].map(|verbose| shown(verbose, |page| page.changed("a", &old, &new)));
        assert!(
            short.ends_with("… 802 more lines (--verbose shows them)\n"),
            "{short}"
        );
        assert_eq!(whole.lines().count(), 1003);
        let line = shown(false, |page| {
            page.changed("a", &json!("a".repeat(90_000)), &json!("b"))
        });
        assert!(line.len() < 2200);
    }

    #[test]
    fn a_large_value_is_abridged_unless_verbose() {
        let value = json!((0..500).collect::<Vec<_>>());
        let short = shown(false, |page| page.whole("", text::PLAIN, "spec", &value));
        assert!(
            short.ends_with("… 489 more lines (--verbose shows them)\n"),
            "{short}"
        );
        assert_eq!(
            shown(true, |page| page.whole("", text::PLAIN, "spec", &value))
                .lines()
                .count(),
            501
        );
    }
}
