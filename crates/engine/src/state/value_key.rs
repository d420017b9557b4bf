//! What a stored value is called.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Who made a stored value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Section {
    /// The engine, for a secret that says `generate`.
    Secrets,
    /// A unit, for one instance. The name is `INSTANCE:NAME`.
    Instances,
    /// A unit, for all instances.
    Shared,
    /// Helm: a release's last render, with the passwords that the chart made at random.
    Charts,
    /// Helm: one of those passwords, once the render no longer has it. The name is
    /// `RENDER#PLACE`.
    Passwords,
    /// Helm: its own record of a release that was adopted.
    HelmRecords,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ValueKey {
    pub(crate) section: Section,
    pub(crate) name: String,
}

impl ValueKey {
    pub(crate) fn new(section: Section, name: impl Into<String>) -> Self {
        Self {
            section,
            name: name.into(),
        }
    }
}

impl fmt::Display for ValueKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A release's name starts with its cluster's id, which says nothing to people.
        let (release, place) = self.name.split_once('#').unwrap_or((&self.name, ""));
        let release = release.rsplit('/').next().unwrap_or_default();
        match self.section {
            Section::Secrets => write!(formatter, "generated secret {}", self.name),
            Section::Instances | Section::Shared => write!(formatter, "value {}", self.name),
            Section::Charts => write!(formatter, "render of the release {release}"),
            Section::Passwords => write!(formatter, "key {place} in the release {release}"),
            Section::HelmRecords => write!(formatter, "Helm record of the release {release}"),
        }
    }
}
