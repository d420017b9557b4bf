//! A run's events as they happen: a live line for each busy instance on a terminal, else a log.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use indicatif::{HumanBytes, ProgressBar};
use lodestate_engine::{Event, Events, Outcome};
use parking_lot::Mutex;

use super::{
    board::{Board, INSTANCE, TICK, style},
    plan::look,
};
use crate::{
    output::Output,
    text::{self, Text},
};

const DOWNLOAD: &str = "  {msg} [{bar:24.cyan}] {bytes} of {total_bytes}";
const ENDLESS_DOWNLOAD: &str = "  {msg} {bytes}";

pub(crate) fn events(output: &Output) -> Events {
    let progress = Mutex::new(Progress::new(output));
    Arc::new(move |event| progress.lock().show(event))
}

pub(crate) fn downloads(output: &Output) -> lodestate_download::Progress {
    let progress = Mutex::new(Progress::new(output));
    Arc::new(move |what, done, total| progress.lock().download(what, done, total))
}

/// Shows that something is going on while `work` runs, if there is a terminal to show it on.
pub(crate) async fn during<T>(
    output: &Output,
    what: &'static str,
    work: impl Future<Output = T>,
) -> T {
    let bar = output.bar(
        ProgressBar::no_length()
            .with_style(style(INSTANCE))
            .with_prefix(what),
    );
    bar.enable_steady_tick(TICK);
    let result = work.await;
    output.clear_bars();
    result
}

struct Progress {
    output: Output,
    board: Board,
    downloads: HashMap<String, ProgressBar>,
    troubles: HashSet<(String, String)>,
    /// The steps that the log has of each busy instance.
    logged: HashMap<String, HashSet<String>>,
}

impl Progress {
    fn new(output: &Output) -> Self {
        let board = Board::new(output);
        let output = output.clone();
        Self {
            output,
            board,
            downloads: HashMap::new(),
            troubles: HashSet::new(),
            logged: HashMap::new(),
        }
    }

    fn show(&mut self, event: Event) {
        match event {
            Event::Notice { message } => {
                self.output
                    .say(Text::labelled(text::CYAN.bold(), "note", message))
            }
            Event::Download { what, done, total } => self.download(&what, done, total),
            Event::Started { instance } => self.board.begin(&instance),
            Event::Wrote {
                instance,
                object,
                action,
            } => {
                self.step(instance, format!("{} {object}", look(action).done));
            }
            Event::Waiting { instance, reason } => {
                self.step(instance, format!("waiting for {reason}"))
            }
            Event::Trouble { instance, cause }
                if self.troubles.insert((instance.clone(), cause.clone())) =>
            {
                let mut line = Text::default();
                line.add(text::CAREFUL, "! ")
                    .add(text::BOLD, instance)
                    .add(text::PLAIN, ": ");
                line.hanging(4, text::PLAIN, &cause);
                self.output.say(line);
            }
            Event::Finished { instance, outcome } => self.finish(&instance, &outcome),
            _ => {}
        }
    }

    /// An instance with several objects turns from one to another and back. A log has each step once.
    fn step(&mut self, instance: String, step: String) {
        self.board.note(&instance, &step);
        if self.output.is_live() {
            return;
        }
        let line = format!("  {instance}: {step}");
        if self.logged.entry(instance).or_default().insert(step) {
            self.output.say(Text::of(text::PLAIN, line));
        }
    }

    fn finish(&mut self, instance: &str, outcome: &Outcome) {
        self.logged.remove(instance);
        let time = self
            .board
            .end(instance)
            .map(|time| format!(" ({})", text::elapsed(time)));
        // The reasons come in the summary.
        let (style, sign, word) = match outcome {
            Outcome::Unchanged => return,
            Outcome::Ready => (text::GOOD, "✓ ", "ready"),
            Outcome::Removed => (text::GOOD, "✓ ", "removed"),
            Outcome::Failed { .. } => (text::BAD, "✗ ", "failed"),
            Outcome::Skipped { .. } => (text::CAREFUL, "- ", "skipped"),
            _ => (text::GOOD, "✓ ", "applied"),
        };
        let mut line = Text::default();
        line.add(style, sign)
            .add(text::BOLD, instance)
            .add(text::PLAIN, format!(": {word}"));
        line.line(text::DIM, time.unwrap_or_default());
        self.output.say(line);
    }

    fn download(&mut self, what: &str, done: u64, total: Option<u64>) {
        let start = || {
            let message = format!("Downloading {what}");
            if !self.output.is_live() {
                let size = total
                    .map(|total| format!(" ({})", HumanBytes(total)))
                    .unwrap_or_default();
                self.output
                    .say(Text::of(text::PLAIN, format!("{message}{size}")));
            }
            let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
            let template = if total.is_some() {
                DOWNLOAD
            } else {
                ENDLESS_DOWNLOAD
            };
            self.output.bar(
                bar.with_style(style(template))
                    .with_message(self.output.clean(&message)),
            )
        };
        let bar = self.downloads.entry(what.to_owned()).or_insert_with(start);
        bar.set_position(done);
        if total == Some(done) {
            bar.finish_and_clear();
        }
    }
}
