//! Choosing among endpoints, and combining lists of them.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, HostType, Visibility};

/// The endpoints of the listed host types (with none listed, of any) that have one of the
/// listed visibilities (with none listed, the widest among them).
pub fn filter<E: AsRef<Endpoint> + Clone>(
    endpoints: &[E],
    visibilities: &[Visibility],
    types: &[HostType],
) -> Vec<E> {
    let typed = || {
        endpoints
            .iter()
            .filter(|e| types.is_empty() || types.contains(&e.as_ref().host.host_type()))
    };
    let widest = typed().map(|endpoint| endpoint.as_ref().visibility).max();
    let wanted = if visibilities.is_empty() {
        widest.as_slice()
    } else {
        visibilities
    };
    typed()
        .filter(|endpoint| wanted.contains(&endpoint.as_ref().visibility))
        .cloned()
        .collect()
}

/// The first endpoint for each host, port and protocol.
pub fn distinct<E: AsRef<Endpoint>>(endpoints: impl IntoIterator<Item = E>) -> Vec<E> {
    let mut seen = HashSet::new();
    let is_new = |endpoint: &E| {
        let Endpoint {
            host,
            port,
            protocol,
            ..
        } = endpoint.as_ref();
        seen.insert((host.clone(), *port, *protocol))
    };
    endpoints.into_iter().filter(is_new).collect()
}

/// How new endpoints combine with those that are there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PatchMode {
    /// The new ones come first, and the old ones stay.
    #[default]
    Prepend,
    /// Only the new ones remain.
    Replace,
}

impl PatchMode {
    /// Combines the two lists, without duplicates.
    pub fn apply<E: AsRef<Endpoint>>(self, current: Vec<E>, new: Vec<E>) -> Vec<E> {
        match self {
            Self::Prepend => distinct(new.into_iter().chain(current)),
            Self::Replace => distinct(new),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> Vec<Endpoint> {
        text.split(' ')
            .map(|endpoint| endpoint.parse().unwrap())
            .collect()
    }

    #[test]
    fn a_filter_keeps_the_most_visible_class_of_the_wanted_types() {
        let all = list("10.0.0.1 a.test fd00::1");
        assert_eq!(filter(&all, &[], &[]), list("a.test"));
        assert_eq!(filter(&all, &[], &[HostType::Ipv4]), list("10.0.0.1"));
        assert_eq!(
            filter(&all, &[Visibility::External], &[]),
            list("10.0.0.1 fd00::1")
        );
        assert_eq!(filter(&all, &[Visibility::Internal], &[]), []);
    }

    #[test]
    fn duplicates_are_judged_on_host_port_and_protocol() {
        let current = list("a:53 b:53 a:54");
        let new = list("udp://a:53 b:53");
        assert_eq!(
            PatchMode::Prepend.apply(current.clone(), new.clone()),
            list("udp://a:53 b:53 a:53 a:54")
        );
        assert_eq!(PatchMode::Replace.apply(current, new.clone()), new);
    }
}
