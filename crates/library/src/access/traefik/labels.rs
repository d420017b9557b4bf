//! Which Traefik a route of Traefik's own kinds is meant for.
//!
//! Every Traefik in a cluster reads those kinds. Each must skip the routes of the others,
//! and still serve those that people write by hand. A label selector cannot say "mine or
//! none", but it can say "not any of these". So a route has the digits of a hash of its
//! class as labels, and a Traefik excludes all the digits that are not its own.

use std::collections::BTreeMap;

use lodestate_model::names;

const DIGITS: usize = 4;

/// The labels of the routes for the GatewayClass `class`.
pub(super) fn of(class: &str) -> BTreeMap<String, String> {
    let digest = names::digest(&class.into());
    let digits = digest.chars().take(DIGITS).enumerate();
    digits
        .map(|(place, digit)| (format!("lodestate.dev/traefik-{place}"), digit.to_string()))
        .collect()
}

/// Selects the objects with those labels, and the objects with none.
pub(super) fn selector(class: &str) -> String {
    let exclusion = |(label, own): (String, String)| {
        let others = (0..16)
            .map(|digit| format!("{digit:x}"))
            .filter(|it| *it != own);
        format!("{label} notin ({})", Vec::from_iter(others).join(","))
    };
    Vec::from_iter(of(class).into_iter().map(exclusion)).join(",")
}
