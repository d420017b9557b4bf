//! What the history says about a run that has changed something. All of it is masked.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::report::{Action, Change};

/// One run in a project's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Revision {
    /// Its number, counted from 1.
    pub revision: u64,
    /// When it began.
    #[ts(type = "string")]
    pub time: Timestamp,
    /// What sort of run it was.
    pub command: Command,
    /// For a rollback, the revision that it went back to.
    pub rolled_back_to: Option<u64>,
    /// How it ended.
    pub outcome: RunOutcome,
    /// The instances that it was narrowed to.
    pub targets: Vec<String>,
    /// Whether the other instances were not as its files describe them.
    pub is_partial: bool,
    /// How many changes of each sort it made; if it is unfinished, how many it planned.
    pub counts: BTreeMap<Action, usize>,
    /// The `--var` values that held for it.
    pub vars: BTreeMap<String, String>,
    /// What the user said about it.
    pub message: Option<String>,
    /// Who ran it.
    pub actor: String,
    /// The commit that its files came from.
    pub commit: Option<String>,
    /// Whether they had changes that were not committed.
    pub is_dirty: bool,
}

impl Revision {
    /// Whether it left the project as its files describe it.
    pub fn is_good(&self) -> bool {
        matches!(self.outcome, RunOutcome::Succeeded | RunOutcome::Recovered)
            && self.command != Command::Destroy
    }
}

/// A revision and what it did.
#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RevisionDetails {
    /// The revision.
    #[serde(flatten)]
    pub summary: Revision,
    /// What it did; if it is unfinished, what it planned.
    pub changes: Vec<Change>,
    /// What it planned and did not do.
    pub not_reached: Vec<Change>,
    /// Why it failed.
    pub failures: Vec<String>,
}

/// The sorts of run that make a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Command {
    /// An apply of the project's files.
    Apply,
    /// An apply of an earlier revision's.
    Rollback,
    /// A destroy.
    Destroy,
}

/// How a whole run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum RunOutcome {
    /// Every instance reached its goal.
    Succeeded,
    /// One did not, or an error ended the run.
    Failed,
    /// It wrote everything and gave up waiting, and the next run found all of it ready.
    Recovered,
    /// The user stopped it.
    Interrupted,
    /// It is under way, or it was killed.
    Unfinished,
}
