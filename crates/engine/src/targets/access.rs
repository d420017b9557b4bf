//! How far a run reaches. Only this file turns that into what a target can do, and the
//! rest of the engine asks the target.

use lodestate_model::Target;

use crate::options::Options;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// Local files only.
    Files,
    /// Downloads and tools too, but no cluster.
    Downloads,
    /// Local control planes in place of clusters, and no provider.
    Sandbox,
    Everything,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Capabilities {
    /// Whether it can be read and written. If not, its objects are only planned.
    pub(crate) reachable: bool,
    /// Whether pods run in it. If not, nothing that needs one becomes ready or is assigned.
    pub(crate) has_nodes: bool,
    /// Whether it is thrown away afterwards, so that placeholders may be written to it.
    pub(crate) disposable: bool,
}

impl Access {
    /// For a command that needs a cluster.
    pub(crate) fn for_run(options: &Options) -> Self {
        if options.sandbox {
            Self::Sandbox
        } else {
            Self::Everything
        }
    }

    pub(crate) fn may_download(self) -> bool {
        self != Self::Files
    }

    pub(crate) fn reaches_servers(self) -> bool {
        self == Self::Everything
    }

    pub(crate) fn of(self, target: &Target) -> Capabilities {
        if target.is_cluster() {
            self.clusters()
        } else {
            self.providers()
        }
    }

    pub(crate) fn clusters(self) -> Capabilities {
        Capabilities {
            reachable: matches!(self, Self::Sandbox | Self::Everything),
            has_nodes: self != Self::Sandbox,
            disposable: self == Self::Sandbox,
        }
    }

    pub(crate) fn providers(self) -> Capabilities {
        Capabilities {
            reachable: self == Self::Everything,
            has_nodes: false,
            disposable: self == Self::Sandbox,
        }
    }
}
