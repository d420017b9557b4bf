//! Everything that is printed passes through here, to lose its secrets and control characters.
//!
//! Data goes to stdout, and what is only for people to stderr.

use std::{
    fmt::Write as _,
    io::{self, IsTerminal, Write},
    sync::{Arc, OnceLock},
};

use anstream::{AutoStream, ColorChoice};
use clap::builder::StyledStr;
use indicatif::{MultiProgress, ProgressBar};
use lodestate_model::{Masker, project::Diagnostic};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    failure::{Failure, Result},
    text::{self, Text},
};

/// On a terminal narrower than this, margins would leave no room for words.
const NARROWEST: usize = 50;

#[derive(Clone)]
pub(crate) struct Output(Arc<Shared>);

struct Shared {
    json: bool,
    colored_stdout: bool,
    colored_stderr: bool,
    masker: Mutex<Masker>,
    /// For the commands that are suggested on stderr.
    repeated_flags: OnceLock<String>,
    bars: MultiProgress,
    shown: Mutex<Vec<ProgressBar>>,
    stdout_error: Mutex<Option<io::Error>>,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self(Arc::new(Shared {
            json,
            colored_stdout: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            colored_stderr: AutoStream::choice(&io::stderr()) != ColorChoice::Never,
            masker: Mutex::default(),
            repeated_flags: OnceLock::new(),
            bars: MultiProgress::new(),
            shown: Mutex::default(),
            stdout_error: Mutex::default(),
        }))
    }

    /// Hides whatever `masker` knows or learns, from now on.
    pub(crate) fn mask_with(&self, masker: &Masker) {
        *self.0.masker.lock() = masker.clone();
    }

    pub(crate) fn repeat_flags(&self, flags: String) {
        self.0.repeated_flags.get_or_init(|| flags);
    }

    /// `message` with the flags of this run in each command that it suggests.
    pub(crate) fn with_flags(&self, message: &str) -> String {
        lodestate_engine::with_flags(
            message,
            self.0.repeated_flags.get().map_or("", String::as_str),
        )
    }

    pub(crate) fn is_json(&self) -> bool {
        self.0.json
    }

    /// Whether progress can be redrawn in place.
    pub(crate) fn is_live(&self) -> bool {
        !self.0.bars.is_hidden()
    }

    /// Prints a command's result for people, or under `--json` for programs.
    pub(crate) fn result(&self, json: Value, text: impl FnOnce() -> Text) {
        if self.is_json() {
            self.json(json)
        } else {
            self.print(text())
        }
    }

    pub(crate) fn print(&self, text: Text) {
        self.stdout(&self.paint(&text, self.0.colored_stdout, io::stdout().is_terminal()));
    }

    /// Prints text that has its own line ends, such as a YAML document.
    pub(crate) fn document(&self, document: &str) {
        self.stdout(&self.clean(document));
    }

    /// Prints a value that a script may read: exactly, unless it goes to a terminal.
    pub(crate) fn value(&self, value: &str) {
        if io::stdout().is_terminal() {
            self.print(Text::of(
                text::PLAIN,
                value.strip_suffix('\n').unwrap_or(value),
            ));
        } else {
            self.stdout(&self.masker().text(value));
        }
    }

    pub(crate) fn json(&self, value: Value) {
        self.encode(value, |value| format!("{value:#}\n"));
    }

    /// Prints one item of a stream.
    pub(crate) fn json_line(&self, value: Value) {
        self.encode(value, |value| format!("{value}\n"));
    }

    /// Whether there is no point in printing more.
    pub(crate) fn is_closed(&self) -> bool {
        self.0.stdout_error.lock().is_some()
    }

    /// Tells the user something, on stderr.
    pub(crate) fn say(&self, text: Text) {
        self.stderr(&self.paint(&text, self.0.colored_stderr, io::stderr().is_terminal()));
    }

    pub(crate) fn warn(&self, message: &str) {
        self.say(Text::labelled(
            text::CAREFUL,
            "warning",
            self.with_flags(message),
        ));
    }

    pub(crate) fn diagnostic(&self, diagnostic: &Diagnostic) {
        let plain = diagnostic.render(false);
        let clean = self.clean(&plain);
        // The coloured form has escape codes of its own, so it is used only when there is
        // nothing to clean.
        let shown = if self.0.colored_stderr && clean == plain {
            diagnostic.render(true)
        } else {
            clean
        };
        self.stderr(&format!("{}\n\n", shown.trim_end()));
    }

    pub(crate) fn help(&self, help: &StyledStr) {
        self.stdout(&if self.0.colored_stdout {
            help.ansi().to_string()
        } else {
            help.to_string()
        });
    }

    pub(crate) fn usage(&self, usage: &StyledStr) {
        // Styles could hide escape codes from an argument that clap repeats.
        let hostile = std::env::args_os().any(|word| word.to_string_lossy().contains(is_unsafe));
        let colored = self.0.colored_stderr && !hostile;
        self.stderr(&if colored {
            usage.ansi().to_string()
        } else {
            self.clean(&usage.to_string())
        });
    }

    /// Shows a bar below what is printed, until it is finished.
    pub(crate) fn bar(&self, bar: ProgressBar) -> ProgressBar {
        let mut shown = self.0.shown.lock();
        shown.retain(|bar| !bar.is_finished());
        shown.push(bar.clone());
        self.0.bars.add(bar)
    }

    pub(crate) fn clear_bars(&self) {
        self.0
            .shown
            .lock()
            .drain(..)
            .for_each(|bar| bar.finish_and_clear());
    }

    /// `words` without secrets and control characters, for a bar.
    pub(crate) fn clean(&self, words: &str) -> String {
        escape(&self.masker().text(words), |code| {
            format!("\\u{{{code:x}}}")
        })
    }

    /// Fails if data was lost, as on a full disk. A reader that has seen enough is no failure.
    pub(crate) fn check(&self) -> Result<()> {
        match &*self.0.stdout_error.lock() {
            Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::new(format!("cannot write to stdout: {error}")))
            }
            _ => Ok(()),
        }
    }

    fn encode(&self, mut value: Value, format: fn(&Value) -> String) {
        self.masker().json(&mut value);
        self.stdout(&escape(&format(&value), |code| format!("\\u{code:04x}")));
    }

    fn masker(&self) -> Masker {
        self.0.masker.lock().clone()
    }

    /// Lines are wrapped only for a `terminal`, and after masking, which a break in a
    /// secret would defeat.
    fn paint(&self, text: &Text, colored: bool, terminal: bool) -> String {
        let size = terminal
            .then(crossterm::terminal::size)
            .and_then(io::Result::ok);
        let width = size
            .map(|(columns, _)| usize::from(columns))
            .filter(|width| *width >= NARROWEST);
        let mut painted = String::new();
        let mut column = 0;
        for span in text.spans() {
            let mut words = self.clean(&span.words);
            if let Some((margin, width)) = span.margin.zip(width) {
                words = text::wrap(&words, column, margin, width);
            }
            column = text::column_after(&words, column);
            let style = if colored { span.style } else { text::PLAIN };
            let _ = write!(painted, "{style}{words}{style:#}");
        }
        painted
    }

    fn stdout(&self, text: &str) {
        let written = self.0.bars.suspend(|| {
            let mut stdout = AutoStream::always(io::stdout().lock());
            stdout
                .write_all(text.as_bytes())
                .and_then(|()| stdout.flush())
        });
        if let Err(error) = written {
            *self.0.stdout_error.lock() = Some(error);
        }
    }

    fn stderr(&self, text: &str) {
        // There is nowhere left to report a failure to.
        let _ = self
            .0
            .bars
            .suspend(|| AutoStream::always(io::stderr().lock()).write_all(text.as_bytes()));
    }
}

/// Whether a terminal would obey the character, or reorder the text around it.
fn is_unsafe(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\t')
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, spell: fn(u32) -> String) -> String {
    if !text.contains(is_unsafe) {
        return text.to_owned();
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            escaped.push_str(&spell(character.into()))
        } else {
            escaped.push(character)
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_cannot_drive_the_terminal_or_show_a_secret() {
        let output = Output::new(false);
        let masker = Masker::default();
        output.mask_with(&masker);
        masker.add("hunter2");
        let text = Text::of(text::RED, "a\u{1b}[2J\r\u{9b}\u{202e}é\thunter2");
        assert_eq!(
            output.paint(&text, false, false),
            "a\\u{1b}[2J\\u{d}\\u{9b}\\u{202e}é\t(secret)\n"
        );
        assert!(
            output
                .paint(&text, true, false)
                .starts_with("\u{1b}[31ma\\u{1b}")
        );
    }
}
