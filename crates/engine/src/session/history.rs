//! Reading a project's history.

use std::sync::Arc;

use super::{open::Connected, recipe::Log, setup::Setup, source::Source};
use crate::{
    code::Code,
    error::{Error, Result},
    revision::{Revision, RevisionDetails},
    state::{
        Parts, State,
        history::{Head, History},
    },
};

/// A project that has found its state and its revisions.
pub(super) struct OpenedHistory {
    pub(super) source: Source,
    pub(super) connected: Connected,
    pub(super) state: Arc<State>,
    pub(super) history: History,
}

impl OpenedHistory {
    pub(super) async fn read(source: &Source, setup: &Setup) -> Result<Self> {
        let (source, connected, state) = Connected::as_applied(source, setup, Parts::Whole).await?;
        let history = History::read(&connected.place).await?;
        for number in history.damaged() {
            setup
                .reporter
                .notice(format!("Revision {number} is damaged, and is left out"));
        }
        Ok(Self {
            source,
            connected,
            state,
            history,
        })
    }

    /// Oldest first.
    pub(super) fn heads(&self) -> Vec<&Head> {
        let lineage = self.state.inventory.lineage.as_deref();
        lineage.map(|it| self.history.of(it)).unwrap_or_default()
    }

    pub(super) fn find(&self, number: u64) -> Result<&Head> {
        let heads = self.heads();
        let found = heads.iter().find(|head| head.number() == number);
        found.copied().ok_or_else(|| {
            let numbers = Vec::from_iter(heads.iter().map(|head| head.number().to_string()));
            let kept = match numbers.is_empty() {
                true => "it has none".to_owned(),
                false => format!("these are kept: {}", numbers.join(", ")),
            };
            let project = self.source.project.id();
            Error::of(
                Code::NoRevision,
                format!("`{project}` has no revision {number}; {kept}"),
            )
        })
    }

    pub(super) async fn log(&self, head: &Head) -> Result<Log> {
        self.history.unpack(head.number(), &head.log).await
    }
}

pub(super) async fn all(source: &Source, setup: &Setup) -> Result<Vec<Revision>> {
    let past = OpenedHistory::read(source, setup).await?;
    Ok(past
        .heads()
        .iter()
        .map(|head| head.summary.clone())
        .collect())
}

pub(super) async fn one(source: &Source, setup: &Setup, number: u64) -> Result<RevisionDetails> {
    let past = OpenedHistory::read(source, setup).await?;
    let head = past.find(number)?;
    let log = past.log(head).await?;
    Ok(RevisionDetails {
        summary: head.summary.clone(),
        changes: log.changes,
        not_reached: log.not_reached,
        failures: log.failures,
    })
}
