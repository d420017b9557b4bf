//! `--timings`: where a run's time went, by step, by instance and by request.

use std::{
    cmp::Reverse,
    fmt::Debug,
    sync::Arc,
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use parking_lot::Mutex;
use tracing::{
    Subscriber,
    field::{Field, Visit},
    span::{Attributes, Id},
};
use tracing_subscriber::{Layer, layer::Context, registry::LookupSpan};

use crate::text::{self, Text};

/// So many of the slowest instances are listed.
const MOST_INSTANCES: usize = 5;
/// The step in which an instance's span is the time that it took to be applied.
const APPLY_STEP: &str = "write and wait";

#[derive(Clone)]
pub(crate) struct Timings {
    began: Instant,
    totals: Arc<Mutex<IndexMap<(Group, String), Total>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    Steps,
    Instances,
    Requests,
}

#[derive(Clone, Copy, Default)]
struct Total {
    count: usize,
    time: Duration,
    longest: Duration,
}

/// A span that is being timed.
struct Timed {
    row: (Group, String),
    began: Instant,
}

/// Finds what a span is listed as.
#[derive(Default)]
struct Label(String);

impl Visit for Label {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        match field.name() {
            "name" | "method" => self.0 = format!("{value:?}"),
            "dry_run" => self.0.push_str(" (dry run)"),
            _ => {}
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Timings {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let mut label = Label::default();
        attributes.record(&mut label);
        let is_applied = || {
            let parent = span.parent();
            parent.is_some_and(|it| {
                it.extensions()
                    .get::<Timed>()
                    .is_some_and(|it| it.row.1 == APPLY_STEP)
            })
        };
        let group = match span.name() {
            "step" => Group::Steps,
            "instance" if is_applied() => Group::Instances,
            // A watch lasts as long as anybody waits.
            "request" if label.0 != "WATCH" => Group::Requests,
            _ => return,
        };
        let row = (group, label.0);
        self.totals.lock().entry(row.clone()).or_default();
        span.extensions_mut().insert(Timed {
            row,
            began: Instant::now(),
        });
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let Some(timed) = context
            .span(&id)
            .and_then(|span| span.extensions_mut().remove::<Timed>())
        else {
            return;
        };
        let time = timed.began.elapsed();
        let mut totals = self.totals.lock();
        let total = totals.entry(timed.row).or_default();
        total.count += 1;
        total.time += time;
        total.longest = total.longest.max(time);
    }
}

impl Timings {
    pub(super) fn new() -> Self {
        Self {
            began: Instant::now(),
            totals: Arc::default(),
        }
    }

    pub(crate) fn table(&self) -> Text {
        let totals = self.totals.lock();
        let rows = |group| {
            let rows = totals
                .iter()
                .filter(move |((of, _), total)| *of == group && total.count > 0);
            Vec::from_iter(rows.map(|((_, label), total)| (label, total)))
        };
        let mut instances = rows(Group::Instances);
        instances.sort_by_key(|(_, total)| Reverse(total.time));
        instances.truncate(MOST_INSTANCES);
        let sections = [
            ("Steps, some of them inside others", rows(Group::Steps)),
            ("Slowest instances", instances),
            ("Requests, many of them at once", rows(Group::Requests)),
        ];
        let width = text::widest(
            sections
                .iter()
                .flat_map(|(_, rows)| rows)
                .map(|(label, _)| *label),
        );
        let mut table = Text::default();
        table.end().line(
            text::BOLD,
            format!("Timings: {} in all", seconds(self.began.elapsed())),
        );
        for (heading, rows) in sections.iter().filter(|(_, rows)| !rows.is_empty()) {
            table.indent(2).line(text::BOLD, heading);
            for (
                label,
                Total {
                    count,
                    time,
                    longest,
                },
            ) in rows
            {
                table.indent(4).add(
                    text::PLAIN,
                    format!("{label:width$}  {:>9}", seconds(*time)),
                );
                if *count > 1 {
                    table.add(
                        text::DIM,
                        format!("  {count} times, the longest {}", seconds(*longest)),
                    );
                }
                table.end();
            }
        }
        table
    }
}

fn seconds(time: Duration) -> String {
    format!("{:.3} s", time.as_secs_f64())
}
