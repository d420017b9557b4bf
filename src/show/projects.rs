//! The projects of a cluster as a table.

use lodestate_engine::{Command, Listed, RunOutcome};

use super::{
    history,
    table::{self, Cell},
};
use crate::text::{self, Text};

pub(crate) fn table(projects: &[Listed]) -> Text {
    if projects.is_empty() {
        return Text::of(text::PLAIN, "No project has its state here.");
    }
    let row = |it: &Listed| {
        let plain = |words: Option<String>| (text::PLAIN, words.unwrap_or_default());
        [
            (text::BOLD, it.project.clone()),
            plain(it.environment.clone()),
            plain(it.created_at.map(text::age)),
            plain(it.revision.map(|number| number.to_string())),
            outcome(it),
            plain(it.applied_at.map(text::ago)),
            plain(Some(it.objects.to_string())),
            plain(Some(it.state_namespace.clone())),
        ]
    };
    let headings = [
        "PROJECT",
        "ENVIRONMENT",
        "AGE",
        "REVISION",
        "OUTCOME",
        "LAST RUN",
        "OBJECTS",
        "STATE IN",
    ];
    let mut text = table::table(headings, &Vec::from_iter(projects.iter().map(row)));
    for error in projects.iter().flat_map(|it| &it.error) {
        text.append(Text::labelled(text::CAREFUL, "warning", error));
    }
    text
}

fn outcome(project: &Listed) -> Cell {
    match project.command.zip(project.outcome) {
        None => (text::DIM, "unknown".to_owned()),
        Some((Command::Apply, outcome)) => history::outcome(outcome),
        Some((Command::Rollback, RunOutcome::Succeeded)) => {
            (text::YELLOW, "rolled back".to_owned())
        }
        Some((command, outcome)) => {
            let (style, word) = history::outcome(outcome);
            (style, format!("{} {word}", history::command(command)))
        }
    }
}
