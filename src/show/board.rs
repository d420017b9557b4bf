//! The instances that are busy, and on a terminal a live line for each of the first.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};

use crate::output::Output;

pub(super) const TICK: Duration = Duration::from_millis(120);
pub(super) const INSTANCE: &str = "{spinner:.cyan} {prefix:.bold} {elapsed:.dim}  {wide_msg}";
/// Every line is drawn again whenever something is printed above it.
const MOST_LINES: usize = 16;

pub(super) struct Board {
    output: Output,
    most_lines: usize,
    busy: HashMap<String, Busy>,
    /// Those that have no line.
    queue: BTreeSet<String>,
    /// The last line, which counts them.
    rest: Option<ProgressBar>,
}

struct Busy {
    start: Instant,
    step: String,
    line: Option<ProgressBar>,
}

impl Board {
    pub(super) fn new(output: &Output) -> Self {
        let most_lines = if output.is_live() { MOST_LINES } else { 0 };
        Self {
            output: output.clone(),
            most_lines,
            busy: HashMap::new(),
            queue: BTreeSet::new(),
            rest: None,
        }
    }

    pub(super) fn begin(&mut self, instance: &str) {
        if self.busy.contains_key(instance) {
            return;
        }
        let mut busy = Busy {
            start: Instant::now(),
            step: String::new(),
            line: None,
        };
        if self.busy.len() < self.most_lines {
            let line = self
                .output
                .bar(ProgressBar::no_length().with_style(style(INSTANCE)));
            busy.take(line.clone(), instance, &self.output);
            tick(line);
        } else {
            self.queue.insert(instance.to_owned());
        }
        self.busy.insert(instance.to_owned(), busy);
        self.count_rest();
    }

    /// Notes what an instance is doing.
    pub(super) fn note(&mut self, instance: &str, step: &str) {
        self.begin(instance);
        if let Some(busy) = self.busy.get_mut(instance).filter(|busy| busy.step != step) {
            step.clone_into(&mut busy.step);
            busy.show(&self.output);
        }
    }

    /// How long the instance was busy, if it was.
    pub(super) fn end(&mut self, instance: &str) -> Option<Duration> {
        let Busy { start, line, .. } = self.busy.remove(instance)?;
        match line {
            None => drop(self.queue.remove(instance)),
            Some(line) => {
                match self
                    .queue
                    .pop_first()
                    .and_then(|next| Some((self.busy.get_mut(&next)?, next)))
                {
                    Some((busy, next)) => busy.take(line, &next, &self.output),
                    None => line.finish_and_clear(),
                }
            }
        }
        self.count_rest();
        Some(start.elapsed())
    }

    fn count_rest(&mut self) {
        match self.queue.len() {
            0 => self
                .rest
                .take()
                .iter()
                .for_each(ProgressBar::finish_and_clear),
            _ if self.most_lines == 0 => {}
            count => {
                let line = || {
                    self.output
                        .bar(ProgressBar::no_length().with_style(style("  {msg:.dim}")))
                };
                self.rest
                    .get_or_insert_with(line)
                    .set_message(format!("and {count} more"));
            }
        }
    }
}

impl Busy {
    fn take(&mut self, line: ProgressBar, instance: &str, output: &Output) {
        line.set_elapsed(self.start.elapsed());
        line.set_prefix(output.clean(instance));
        self.line = Some(line);
        self.show(output);
    }

    fn show(&self, output: &Output) {
        if let Some(line) = &self.line {
            line.set_message(output.clean(&self.step).replace('\n', " "));
        }
    }
}

/// Animates a bar from a task. Its own ticker would be a thread for each instance.
fn tick(bar: ProgressBar) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async move {
            while !bar.is_finished() {
                bar.tick();
                tokio::time::sleep(TICK).await;
            }
        });
    }
}

pub(super) fn style(template: &str) -> ProgressStyle {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    style.progress_chars("=> ").tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_comes_free_goes_to_an_instance_that_has_none() {
        let mut board = Board {
            most_lines: 2,
            ..Board::new(&Output::new(false))
        };
        let lines = |board: &Board| {
            let lines = board.busy.values().filter_map(|busy| busy.line.as_ref());
            let mut lines: Vec<_> = lines
                .map(|line| format!("{} {}", line.prefix(), line.message()))
                .collect();
            lines.sort();
            lines
        };
        for instance in ["a", "b", "c", "d", "e"] {
            board.note(instance, "starts");
        }
        board.note("d", "waits");
        assert_eq!(lines(&board), ["a starts", "b starts"]);
        assert_eq!(board.rest.as_ref().unwrap().message(), "and 3 more");
        assert!(board.end("c").is_some() && board.end("a").is_some() && board.end("a").is_none());
        assert_eq!(lines(&board), ["b starts", "d waits"]);
        board.end("b");
        assert_eq!(lines(&board), ["d waits", "e starts"]);
        assert!(board.rest.is_none());
    }
}
