//! Styled text. Styles are kept apart from the words, so that words can never act as escape codes.

use std::{fmt::Display, time::Duration};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
pub(crate) use lodestate_model::names::count;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const CYAN: Style = AnsiColor::Cyan.on_default();
pub(crate) const MAGENTA: Style = AnsiColor::Magenta.on_default();
pub(crate) const GOOD: Style = GREEN.bold();
pub(crate) const CAREFUL: Style = YELLOW.bold();
pub(crate) const BAD: Style = RED.bold();

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Text(Vec<Span>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Span {
    pub(crate) style: Style,
    pub(crate) words: String,
    /// For prose, the margin at which a line that is too long for the terminal goes on.
    pub(crate) margin: Option<usize>,
}

impl Text {
    /// One line in one style.
    pub(crate) fn of(style: Style, words: impl Display) -> Self {
        let mut text = Self::default();
        text.line(style, words);
        text
    }

    /// A message after a label such as `warning`.
    pub(crate) fn labelled(style: Style, label: &str, message: impl Display) -> Self {
        let mut text = Self::default();
        text.add(style, format!("{label}:"))
            .add(PLAIN, " ")
            .hanging(2, PLAIN, &message.to_string());
        text
    }

    pub(crate) fn add(&mut self, style: Style, words: impl Display) -> &mut Self {
        self.0.push(Span {
            style,
            words: words.to_string(),
            margin: None,
        });
        self
    }

    pub(crate) fn append(&mut self, other: Self) -> &mut Self {
        self.0.extend(other.0);
        self
    }

    pub(crate) fn indent(&mut self, width: usize) -> &mut Self {
        self.add(PLAIN, " ".repeat(width))
    }

    pub(crate) fn end(&mut self) -> &mut Self {
        self.add(PLAIN, "\n")
    }

    pub(crate) fn line(&mut self, style: Style, words: impl Display) -> &mut Self {
        self.add(style, words).end()
    }

    /// Ends the line with the first line of `words`, and indents the others.
    pub(crate) fn hanging(&mut self, indent: usize, style: Style, words: &str) -> &mut Self {
        let lines: Vec<_> = words.trim_end().lines().collect();
        self.0.push(Span {
            style,
            words: lines.join(&format!("\n{:indent$}", "")),
            margin: Some(indent),
        });
        self.end()
    }

    pub(crate) fn spans(&self) -> &[Span] {
        &self.0
    }

    pub(crate) fn plain(&self) -> String {
        self.0.iter().map(|span| span.words.as_str()).collect()
    }
}

/// Breaks lines between words at `width`, for text that starts at `column`.
pub(crate) fn wrap(words: &str, mut column: usize, margin: usize, width: usize) -> String {
    let mut wrapped = String::new();
    for word in words.split_inclusive([' ', '\n']) {
        let length = word.trim_end().chars().count();
        if length > 0 && column > margin && column + length > width {
            wrapped.truncate(wrapped.trim_end_matches(' ').len());
            wrapped.extend(["\n", &" ".repeat(margin)]);
            column = margin;
        }
        wrapped.push_str(word);
        column = column_after(word, column);
    }
    wrapped
}

pub(crate) fn column_after(words: &str, column: usize) -> usize {
    words.chars().fold(
        column,
        |column, character| if character == '\n' { 0 } else { column + 1 },
    )
}

/// A time that has passed, as precise as people care for.
pub(crate) fn elapsed(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1}s", time.as_secs_f32()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds => format!("{}m {}s", seconds / 60, seconds % 60),
    }
}

/// The time since `time`, such as `3 hours`.
pub(crate) fn age(time: Timestamp) -> String {
    let seconds = Timestamp::now().duration_since(time).as_secs();
    match usize::try_from(seconds).unwrap_or_default() {
        seconds @ 0..60 => count(seconds, "second"),
        seconds @ 60..7200 => count(seconds / 60, "minute"),
        seconds @ 7200..172_800 => count(seconds / 3600, "hour"),
        seconds => count(seconds / 86_400, "day"),
    }
}

pub(crate) fn ago(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_mins() {
        ..=0 => "just now".to_owned(),
        _ => format!("{} ago", age(time)),
    }
}

/// The width of a column that holds all of these.
pub(crate) fn widest<T: AsRef<str>>(cells: impl IntoIterator<Item = T>) -> usize {
    cells
        .into_iter()
        .map(|cell| cell.as_ref().chars().count())
        .max()
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn prose_wraps_at_its_margin_and_a_long_word_stays_whole() {
        let wrapped = super::wrap("one two\n  three https://example.com/long end", 6, 2, 12);
        assert_eq!(
            wrapped,
            "one\n  two\n  three\n  https://example.com/long\n  end"
        );
    }
}
