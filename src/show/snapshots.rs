//! An instance's backups.

use indicatif::HumanBytes;
use lodestate_engine::Snapshot;

use crate::text::{self, Text, ago};

fn time(snapshot: &Snapshot) -> String {
    snapshot.time.strftime("%F %T UTC").to_string()
}

/// Such as `snapshot 1a2b3c4d of 2030-01-02 03:00:05 UTC (2 hours ago)`.
pub(crate) fn describe(snapshot: &Snapshot) -> String {
    format!(
        "snapshot {:.8} of {} ({})",
        snapshot.id,
        time(snapshot),
        ago(snapshot.time)
    )
}

pub(crate) fn table(instance: &str, all: &[Snapshot]) -> Text {
    let Some(last) = all.last() else {
        return Text::of(text::PLAIN, format!("{instance} has no snapshot yet."));
    };
    let row = |it: &Snapshot| {
        let note = match it {
            _ if !it.is_complete => "incomplete",
            _ if it.origin != last.origin => "of earlier data; never expires",
            _ => "",
        };
        [
            (text::BOLD, format!("{:.8}", it.id)),
            (text::PLAIN, time(it)),
            (text::PLAIN, ago(it.time)),
            (
                text::PLAIN,
                it.size
                    .map(|it| HumanBytes(it).to_string())
                    .unwrap_or_default(),
            ),
            (text::YELLOW, note.to_owned()),
        ]
    };
    super::table::table(
        ["SNAPSHOT", "TIME", "AGE", "SIZE", "NOTE"],
        &Vec::from_iter(all.iter().map(row)),
    )
}
